//! Events that refer to a text which the dictionary lacks, as after a loss or a restart.
//!
//! They wait as sums, so that their memory does not grow with their rate. Only those that the
//! statement log wants are also kept one by one.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use cmdstat_protocol::datagram::{Digest, Event, Sample, SenderId};

use super::datagram::Datagram;
use crate::daemon::aggregate::{Aggregator, Batch, EventSink};
use crate::daemon::aggregate::{DeferredFigures, DeferredRecord, FiguresKey, OwnedLabels};
use crate::sys::clock::SECOND;

/// Senders define a text again within about three seconds, and up to three times.
const MAX_WAIT: u64 = 10 * SECOND;
/// The memory of an entry in each map, with the room that a map keeps free.
const TEXT_SIZE: usize = 2 * size_of::<(Digest, Waiting)>() + 256;
const FIGURES_SIZE: usize = 80;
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
                self.logged
                    .iter()
                    .for_each(|event| aggregator.show_deferred(event, None, log));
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

    /// Takes the events that the aggregator has just left out of a datagram.
    pub fn hold(
        &mut self,
        datagram: &Datagram<'_>,
        aggregator: &mut Aggregator,
        log: &mut impl EventSink,
        now: u64,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        let mut all_labels = vec![None; datagram.labels_len()];
        for position in std::mem::take(&mut aggregator.lacking_text) {
            let event = datagram.event(position);
            let labels = all_labels[usize::from(event.labels)]
                .get_or_insert_with(|| self.share(OwnedLabels::new(datagram.labels(event.labels))));
            let mut logged = (log.wants(event.duration_ns, event.error.is_some()))
                .then(|| DeferredRecord::new(datagram, &event, Arc::clone(labels)));
            let key = aggregator.figures_key(labels, &event);
            let add = |figures: &mut DeferredFigures| figures.add(datagram, &event, labels);
            if let Some(digest) = self.add(datagram, (&event, labels, key), now, add) {
                let has_room = self.logged_bytes < self.max_bytes;
                self.note_event(digest, datagram.header.sender, logged.take_if(|_| has_room));
                outcome.waiting += 1;
            } else {
                let mut figures = DeferredFigures::new(datagram, &event, Arc::clone(labels));
                add(&mut figures);
                aggregator.count_in_other(&figures);
                outcome.without_room += 1;
            }
            logged.inspect(|event| aggregator.show_deferred(event, None, log));
        }
        outcome
    }

    /// Takes a sample whose text is lacking. With no room it goes to `other`.
    pub fn hold_sample(
        &mut self,
        datagram: &Datagram<'_>,
        sample: &Sample<'_>,
        aggregator: &mut Aggregator,
        now: u64,
    ) {
        let command = &sample.command;
        let labels = self.share(OwnedLabels::new(datagram.labels(command.labels)));
        let key = aggregator.figures_key(&labels, command);
        if (self.add(datagram, (command, &labels, key), now, |figures| {
            figures.add_sample(sample)
        }))
        .is_none()
        {
            let mut figures = DeferredFigures::new(datagram, command, labels);
            figures.add_sample(sample);
            aggregator.count_in_other(&figures);
        }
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

    /// Lets `add` add to the figures that wait for the event's text, and returns that text's
    /// digest; `None` if there is no room. `add` returns by how many bytes they grew.
    fn add(
        &mut self,
        datagram: &Datagram<'_>,
        (event, labels, key): (&Event<'_>, &Arc<OwnedLabels>, FiguresKey),
        now: u64,
        add: impl FnOnce(&mut DeferredFigures) -> usize,
    ) -> Option<Digest> {
        let digest =
            (datagram.digest(event.text)).filter(|_| self.figure_bytes < self.max_bytes)?;
        let mut grown = 0;
        let waiting = self.texts.entry(digest).or_insert_with(|| {
            grown += TEXT_SIZE;
            Waiting {
                since: now,
                ..Waiting::default()
            }
        });
        let figures = waiting.figures.entry(key).or_insert_with(|| {
            let figures = DeferredFigures::new(datagram, event, Arc::clone(labels));
            grown += FIGURES_SIZE + figures.size();
            Box::new(figures)
        });
        grown += add(figures);
        waiting.figure_bytes += grown;
        self.figure_bytes += grown;
        Some(digest)
    }

    /// Notes whose event has just been added, and keeps it for the log.
    fn note_event(&mut self, digest: Digest, sender: SenderId, logged: Option<DeferredRecord>) {
        let waiting = self.texts.get_mut(&digest).expect("it has just been added");
        *waiting.senders.entry(sender).or_insert_with(|| {
            waiting.figure_bytes += SENDER_SIZE;
            self.figure_bytes += SENDER_SIZE;
            0
        }) += 1;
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
