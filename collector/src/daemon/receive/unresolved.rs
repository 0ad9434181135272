//! Events that refer to a text which the dictionary lacks, as after a loss or a restart.
//!
//! They wait as sums, so that their memory does not grow with their rate. Only those that the
//! statement log wants are also kept one by one.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use cmdstat_protocol::datagram::{Digest, Event, SenderId};

use super::datagram::Datagram;
use crate::daemon::aggregate::{Aggregator, Batch, EventSink};
use crate::daemon::aggregate::{DeferredFigures, DeferredRecord, FiguresKey, OwnedLabels};
use crate::sys::clock::SECOND;

/// Senders define a text again within about three seconds, and up to three times.
const MAX_WAIT: u64 = 10 * SECOND;
/// The memory of an entry in each map, with the room that a map keeps free.
const TEXT_SIZE: usize = 2 * size_of::<(Digest, Waiting)>() + 256;
const FIGURES_SIZE: usize = size_of::<DeferredFigures>() + 80;
const SENDER_SIZE: usize = 64;

/// The events that wait for one text.
#[derive(Default)]
pub struct Waiting {
    /// When the first came, on the awake clock.
    since: u64,
    figures: AHashMap<FiguresKey, Box<DeferredFigures>>,
    logged: Vec<DeferredRecord>,
    /// How many of them each sender sent.
    pub senders: AHashMap<SenderId, u64>,
    figure_bytes: usize,
    logged_bytes: usize,
}

impl Waiting {
    /// Counts the events under their text, or in `other` if there is none.
    pub fn count(
        &mut self,
        text: Option<&[u8]>,
        aggregator: &mut Aggregator,
        log: &mut impl EventSink,
    ) {
        let figures = self.figures.drain().map(|(_, figures)| *figures);
        match text {
            Some(text) => aggregator.count_deferred(text, figures, &self.logged, log),
            None => {
                figures.for_each(|figures| aggregator.count_in_other(&figures));
                self.logged.iter().for_each(|event| event.show(None, log));
            }
        }
    }
}

/// What became of a datagram's unresolved events.
#[derive(Default)]
pub struct Outcome {
    pub waiting: u64,
    /// These are counted in `other`.
    pub without_room: u64,
}

pub struct Unresolved {
    texts: AHashMap<Digest, Waiting>,
    labels: AHashSet<Arc<OwnedLabels>>,
    figure_bytes: usize,
    logged_bytes: usize,
    /// For the figures, and again for the log's events.
    max_bytes: usize,
}

impl Unresolved {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            texts: AHashMap::new(),
            labels: AHashSet::new(),
            figure_bytes: 0,
            logged_bytes: 0,
            max_bytes,
        }
    }

    /// Takes the events of a datagram whose references were not resolved.
    pub fn hold(
        &mut self,
        datagram: &Datagram<'_>,
        aggregator: &mut Aggregator,
        log: &mut impl EventSink,
        now: u64,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        let mut all_labels = vec![None; datagram.labels_len()];
        for event in datagram.records.events() {
            let Some(digest) = datagram.missing(event.text) else {
                continue;
            };
            let labels = all_labels[usize::from(event.labels)]
                .get_or_insert_with(|| self.share(OwnedLabels::new(datagram.labels(event.labels))));
            let mut logged = (log.wants(event.duration_ns, event.error.is_some()))
                .then(|| DeferredRecord::new(datagram, &event, Arc::clone(labels)));
            if self.figure_bytes < self.max_bytes {
                let has_room = self.logged_bytes < self.max_bytes;
                self.add(
                    digest,
                    datagram,
                    (&event, labels),
                    logged.take_if(|_| has_room),
                    now,
                );
                outcome.waiting += 1;
            } else {
                let mut figures = DeferredFigures::new(Arc::clone(labels), event.nested);
                figures.add(datagram, &event, labels);
                aggregator.count_in_other(&figures);
                outcome.without_room += 1;
            }
            logged.inspect(|event| event.show(None, log));
        }
        outcome
    }

    /// The one copy of these labels, if there is room to keep any.
    fn share(&mut self, labels: OwnedLabels) -> Arc<OwnedLabels> {
        if let Some(shared) = self.labels.get(&labels) {
            return Arc::clone(shared);
        }
        let labels = Arc::new(labels);
        if self.figure_bytes < self.max_bytes {
            self.figure_bytes += labels.size();
            self.labels.insert(Arc::clone(&labels));
        }
        labels
    }

    fn add(
        &mut self,
        digest: Digest,
        datagram: &Datagram<'_>,
        (event, labels): (&Event<'_>, &Arc<OwnedLabels>),
        logged: Option<DeferredRecord>,
        now: u64,
    ) {
        let mut grown = 0;
        let waiting = self.texts.entry(digest).or_insert_with(|| {
            grown += TEXT_SIZE;
            Waiting {
                since: now,
                ..Waiting::default()
            }
        });
        *waiting
            .senders
            .entry(datagram.header.sender)
            .or_insert_with(|| {
                grown += SENDER_SIZE;
                0
            }) += 1;
        let figures = waiting
            .figures
            .entry(FiguresKey::new(labels, event))
            .or_insert_with(|| {
                grown += FIGURES_SIZE;
                Box::new(DeferredFigures::new(Arc::clone(labels), event.nested))
            });
        grown += figures.add(datagram, event, labels);
        waiting.figure_bytes += grown;
        self.figure_bytes += grown;

        if let Some(logged) = logged {
            let (capacity, heap_size) = (waiting.logged.capacity(), logged.heap_size());
            waiting.logged.push(logged);
            let grown =
                (waiting.logged.capacity() - capacity) * size_of::<DeferredRecord>() + heap_size;
            waiting.logged_bytes += grown;
            self.logged_bytes += grown;
        }
    }

    /// Takes out the events that wait for a text.
    pub fn take(&mut self, digest: &Digest) -> Option<Waiting> {
        let waiting = self.texts.remove(digest)?;
        self.figure_bytes -= waiting.figure_bytes;
        self.logged_bytes -= waiting.logged_bytes;
        Some(waiting)
    }

    /// The texts that have been awaited too long at `now`. It also frees labels that are unused.
    pub fn overdue(&mut self, now: u64) -> Vec<Digest> {
        for labels in self
            .labels
            .extract_if(|labels| Arc::strong_count(labels) == 1)
        {
            self.figure_bytes -= labels.size();
        }
        if self.texts.is_empty() {
            self.texts.shrink_to_fit();
        }
        let overdue = self
            .texts
            .iter()
            .filter(|(_, waiting)| now - waiting.since >= MAX_WAIT);
        overdue.map(|(&digest, _)| digest).collect()
    }
}
