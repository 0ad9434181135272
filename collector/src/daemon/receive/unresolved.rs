//! Events that refer to a text which the dictionary lacks, as after a loss or a restart.
//!
//! They wait as sums, so that their memory does not grow with their rate. Only those that the
//! statement log wants are also kept one by one. When the sums fill their room, further events
//! give up their details, and then their labels, before any loses its command.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use cmdstat_protocol::datagram::{Digest, Event, Sample, SenderId};

use super::datagram::Datagram;
use crate::daemon::aggregate::{Aggregator, Batch, EventSink};
use crate::daemon::aggregate::{DeferredFigures, DeferredRecord, FiguresKey, Folding, OwnedLabels};
use crate::sys::clock::SECOND;

/// Senders define a text again within about three seconds, and up to three times.
const MAX_WAIT: u64 = 10 * SECOND;
/// The memory of an entry in each map, with the room that a map keeps free.
const TEXT_SIZE: usize = 2 * size_of::<(Digest, Waiting)>() + 256;
const FIGURES_SIZE: usize = 80;
const SENDER_SIZE: usize = 64;
/// The kinds of sums, finest first, each with its own room in eighths of the limit.
const FOLDINGS: [(Folding, usize); 3] = [
    (Folding::Nothing, 7),
    (Folding::Details, 2),
    (Folding::All, 1),
];

/// Bytes for each of [`FOLDINGS`].
type FigureBytes = [usize; FOLDINGS.len()];

/// Labels, and the bytes that each holder must count for them: none if they are shared.
type HeldLabels = (Arc<OwnedLabels>, usize);

/// The events that wait for one text.
#[derive(Default)]
pub struct Waiting {
    /// When the first came, on the awake clock.
    since: u64,
    figures: AHashMap<FiguresKey, Box<DeferredFigures>>,
    logged: Vec<DeferredRecord>,
    /// How many of them each sender sent.
    pub senders: AHashMap<SenderId, u64>,
    figure_bytes: FigureBytes,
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
    /// These wait, but their records found no room and are logged without their text.
    pub logged_without_text: u64,
}

pub struct Unresolved {
    texts: AHashMap<Digest, Waiting>,
    labels: AHashSet<Arc<OwnedLabels>>,
    label_bytes: usize,
    figure_bytes: FigureBytes,
    logged_bytes: usize,
    /// For the exact figures with their labels, and again for the log's events.
    max_bytes: usize,
}

impl Unresolved {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            texts: AHashMap::new(),
            labels: AHashSet::new(),
            label_bytes: 0,
            figure_bytes: FigureBytes::default(),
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
            let held = &*all_labels[usize::from(event.labels)]
                .get_or_insert_with(|| self.share(OwnedLabels::new(datagram.labels(event.labels))));
            let (labels, label_bytes) = held;
            let mut logged = (log.wants(event.duration_ns, event.error.is_some()))
                .then(|| DeferredRecord::new(datagram, &event, Arc::clone(labels)));
            let add = |figures: &mut DeferredFigures| figures.add(datagram, &event, labels);
            if let Some(place) = self.add(datagram, (&event, held), aggregator, now, add) {
                let has_room = self.logged_bytes < self.max_bytes;
                let kept = logged.take_if(|_| has_room);
                self.note_event(place, datagram.header.sender, kept, *label_bytes);
                outcome.waiting += 1;
                outcome.logged_without_text += u64::from(logged.is_some());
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
        let held = self.share(OwnedLabels::new(datagram.labels(command.labels)));
        let add = |figures: &mut DeferredFigures| figures.add_sample(sample);
        if (self.add(datagram, (command, &held), aggregator, now, add)).is_none() {
            let mut figures = DeferredFigures::new(datagram, command, held.0);
            add(&mut figures);
            aggregator.count_in_other(&figures);
        }
    }

    /// The one copy of these labels, if there is room to keep any.
    fn share(&mut self, labels: OwnedLabels) -> HeldLabels {
        if let Some(shared) = self.labels.get(&labels) {
            return (Arc::clone(shared), 0);
        }
        let (size, labels) = (labels.size(), Arc::new(labels));
        if self.label_bytes >= self.max_bytes / 8 {
            return (labels, size);
        }
        self.label_bytes += size;
        self.labels.insert(Arc::clone(&labels));
        (labels, 0)
    }

    /// Lets `add` add to the finest sum that the event's text has or has room for. Returns that
    /// text's digest and the sum's index in [`FOLDINGS`]; `None` if there is no room at all. `add`
    /// returns by how many bytes the sum grew.
    fn add(
        &mut self,
        datagram: &Datagram<'_>,
        (event, (labels, label_bytes)): (&Event<'_>, &HeldLabels),
        aggregator: &mut Aggregator,
        now: u64,
        add: impl FnOnce(&mut DeferredFigures) -> usize,
    ) -> Option<(Digest, usize)> {
        let digest = datagram.digest(event.text)?;
        let (kind, key) =
            FOLDINGS
                .into_iter()
                .enumerate()
                .find_map(|(kind, (folding, eighths))| {
                    let (bytes, room) = (self.figure_bytes[kind], self.max_bytes / 8 * eighths);
                    let key = aggregator.figures_key(datagram, labels, event, folding);
                    let exists = || {
                        (self.texts.get(&digest))
                            .is_some_and(|text| text.figures.contains_key(&key))
                    };
                    // Sums grow too, with their histograms and error codes, so that has a bound as well.
                    (bytes < room || bytes < 2 * room && exists()).then_some((kind, key))
                })?;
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
            grown += FIGURES_SIZE + figures.size() + label_bytes;
            Box::new(figures.with_folding(FOLDINGS[kind].0))
        });
        grown += add(figures);
        waiting.figure_bytes[kind] += grown;
        self.figure_bytes[kind] += grown;
        Some((digest, kind))
    }

    /// Notes whose event has just been added, and keeps it for the log.
    fn note_event(
        &mut self,
        (digest, kind): (Digest, usize),
        sender: SenderId,
        logged: Option<DeferredRecord>,
        label_bytes: usize,
    ) {
        let waiting = self.texts.get_mut(&digest).expect("it has just been added");
        *waiting.senders.entry(sender).or_insert_with(|| {
            waiting.figure_bytes[kind] += SENDER_SIZE;
            self.figure_bytes[kind] += SENDER_SIZE;
            0
        }) += 1;
        if let Some(logged) = logged {
            let (capacity, heap_size) =
                (waiting.logged.capacity(), logged.heap_size() + label_bytes);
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
        for (all, freed) in self.figure_bytes.iter_mut().zip(waiting.figure_bytes) {
            *all -= freed;
        }
        self.logged_bytes -= waiting.logged_bytes;
        Some(waiting)
    }

    /// The texts that have been awaited too long at `now`. It also frees labels that are unused.
    pub fn overdue(&mut self, now: u64) -> Vec<Digest> {
        for labels in self
            .labels
            .extract_if(|labels| Arc::strong_count(labels) == 1)
        {
            self.label_bytes -= labels.size();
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
