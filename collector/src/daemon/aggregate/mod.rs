//! From batches of events to intervals: the collector's hot path. It knows neither sockets nor
//! clocks, so any source can drive it by its own times.
//!
//! ```text
//! batch ─▶ recognizer ─▶ slab ─▶ interval
//!            ▼    ▲       └────▶ event sink
//!             lexer
//! ```

mod batch;
mod cache;
mod deferred;
mod lexer;
mod open;
mod recognizer;
mod slab;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use cmdstat_protocol::datagram::{Counter, Event, Labels, MAX_COUNTER_NAME, cut};

pub use batch::{Batch, Raw};
pub use deferred::{DeferredFigures, DeferredRecord, FiguresKey, OwnedLabels};
pub use lexer::{Lexed, Lexer};

use self::recognizer::{Known, Recognizer, Rules};
use self::slab::Slab;
use crate::model::{self, Command, CommandId, Dimension, Dimensions, GroupKey};
use crate::model::{Interval, Limits, Registry, RunTexts, Stats};
use crate::normalize;

/// The most raw text that is kept of a slowest run.
const MAX_RUN_TEXT: usize = 4096;
/// So many events are looked up together: what is fetched for them fits the nearest cache.
const BLOCK: usize = 64;
/// Stands for the text of an event whose batch has used up its budget for normalising.
const UNREAD: &str = "(not normalised)";

/// What the operator chose.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The limits of the table that the intervals go to.
    pub limits: Limits,
    /// Keep the raw text of each group's slowest run.
    pub keep_literals: bool,
    pub grouping: normalize::Options,
}

/// Is shown single events once they are counted, as the statement log is.
pub trait EventSink {
    /// Whether to show it this event. It is asked once for each.
    fn wants(&mut self, duration_ns: u64, failed: bool) -> bool;
    fn take(&mut self, event: &model::Event<'_>);
}

impl<S: EventSink> EventSink for Option<S> {
    #[inline(always)]
    fn wants(&mut self, duration_ns: u64, failed: bool) -> bool {
        (self.as_mut()).is_some_and(|sink| sink.wants(duration_ns, failed))
    }

    fn take(&mut self, event: &model::Event<'_>) {
        self.iter_mut().for_each(|sink| sink.take(event));
    }
}

/// What each event needs of its labels.
#[derive(Clone, Copy)]
struct LabelsInUse {
    /// The id of its dimensions.
    dimensions: u64,
    rules: Rules,
    pid: u32,
}

/// The dimensions that labels give.
fn values<'a>(labels: Labels<'a>) -> impl Fn(Dimension) -> Cow<'a, str> {
    move |dimension| String::from_utf8_lossy(dimension.of_labels(&labels))
}

pub struct Aggregator {
    slab: Slab,
    recognizer: Recognizer,
    lexer: Lexer,
    keep_literals: bool,
    /// When the interval began.
    since_ns: u64,
    /// One for each labels record of the batch at hand.
    origins: Vec<LabelsInUse>,
    /// The slots that the texts of the block at hand were last found in.
    found_slots: Vec<u32>,
    /// The commands that the sink was shown of that batch's events in `other`.
    unplaced: ahash::AHashMap<u64, Command>,
    /// Events that went to `other` for lack of room, or of a budget for normalising.
    pub overflowed: u64,
    /// The part of `overflowed` for which the budget was the cause.
    pub over_budget: u64,
}

impl Aggregator {
    /// `registry` is that of the table that the intervals go to. The first begins at `now_ns`.
    pub fn new(settings: Settings, registry: Arc<Registry>, now_ns: u64) -> Self {
        Self {
            slab: Slab::new(settings.limits, registry),
            recognizer: Recognizer::new(settings.limits.groups),
            lexer: Lexer::new(settings.grouping),
            keep_literals: settings.keep_literals,
            since_ns: now_ns,
            origins: Vec::new(),
            found_slots: Vec::new(),
            unplaced: ahash::AHashMap::new(),
            overflowed: 0,
            over_budget: 0,
        }
    }

    /// Ends the interval at `now_ns`, and begins the next.
    pub fn end_interval(&mut self, now_ns: u64) -> Interval {
        let (since_ns, until_ns) = (std::mem::replace(&mut self.since_ns, now_ns), now_ns);
        Interval {
            range: model::Range { since_ns, until_ns },
            groups: self.slab.take_active(),
        }
    }

    /// Whether the interval should end before its time. If it does not, events soon go to `other`.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.slab.is_full()
    }

    /// Groups that had no room under their own labels, since the last call.
    pub fn take_folded(&mut self) -> u64 {
        std::mem::take(&mut self.slab.folded)
    }

    /// The normaliser, with what is left of the last batch's budget.
    pub fn lexer(&mut self) -> &mut Lexer {
        &mut self.lexer
    }

    fn begin(&mut self, batch: &impl Batch) {
        self.lexer.renew(batch.referenced_bytes());
        self.unplaced.clear();
        self.recognizer.begin(batch.texts_len());
        self.origins.clear();
        let all = (0..batch.labels_len()).map(|position| batch.labels(position as u16));
        self.origins.extend(all.map(|labels| LabelsInUse {
            dimensions: Dimensions::id_of(values(labels)),
            rules: Rules::new(labels.syntax),
            pid: labels.pid,
        }));
    }

    /// Counts the events of a batch, but for those whose texts are still to come. Returns how
    /// many had only the start of their text.
    pub fn count(&mut self, batch: &impl Batch, sink: &mut impl EventSink) -> u64 {
        self.begin(batch);
        let blocks = (0..batch.events_len()).step_by(BLOCK);
        let blocks = blocks.map(|start| start..batch.events_len().min(start + BLOCK));
        blocks
            .map(|block| self.count_block(batch, block, sink))
            .sum()
    }

    #[inline(always)]
    fn count_block(
        &mut self,
        batch: &impl Batch,
        block: Range<usize>,
        sink: &mut impl EventSink,
    ) -> u64 {
        for position in block.clone() {
            let event = batch.event(position);
            if batch.has_text_of(&event) {
                let rules = self.origins[usize::from(event.labels)].rules;
                (self.recognizer).expect(batch, event.text, batch.raw(&event), rules);
            }
        }
        self.recognizer.look_up(batch, |known| {
            self.slab.prefetch(known.slot);
            self.found_slots.push(known.slot);
        });
        // The slots have arrived by now, and say where their histograms are.
        (self.found_slots.drain(..)).for_each(|slot| self.slab.prefetch_histogram(slot));
        let mut incomplete = 0;
        for position in block {
            let event = batch.event(position);
            if batch.has_text_of(&event) {
                let raw = batch.raw(&event);
                incomplete += u64::from(!raw.whole);
                self.count_event(batch, &event, raw, sink);
            }
        }
        incomplete
    }

    /// Counts the only event of a batch, with a text that came apart from it.
    pub fn count_with_text(&mut self, batch: &impl Batch, raw: Raw<'_>, sink: &mut impl EventSink) {
        self.begin(batch);
        self.count_event(batch, &batch.event(0), raw, sink);
    }

    /// Adds one event whose text was normalised ahead. The caller shows it to the sink.
    pub fn count_lexed(&mut self, batch: &impl Batch, raw: Raw<'_>, lexed: &Lexed) {
        self.begin(batch);
        let event = batch.event(0);
        let slot = self.open_lexed(batch, &event, lexed);
        self.record(batch, &event, raw, slot, |_| lexed.tags.clone());
    }

    #[inline(always)]
    fn count_event(
        &mut self,
        batch: &impl Batch,
        event: &Event<'_>,
        raw: Raw<'_>,
        sink: &mut impl EventSink,
    ) {
        let origin = self.origins[usize::from(event.labels)];
        let recalled = self.recognizer.recall(event.text, raw, origin.rules);
        let is_in_slot = |known: &Known| self.slab.holds(known.slot, key(known, event, origin));
        let known = match recalled.filter(is_in_slot) {
            Some(known) => known,
            None => self.open(batch, *event, raw, recalled),
        };
        if sink.wants(event.duration_ns, event.error.is_some()) {
            self.show(batch, *event, raw, known, sink);
        }
        self.record(batch, event, raw, known.slot, |lexer| {
            (known
                .tagged
                .then(|| lexer.tags(raw.command, origin.rules.syntax)))
            .flatten()
        });
    }

    /// Adds an event to the figures of a slot, or else to `other`.
    #[inline(always)]
    fn record(
        &mut self,
        batch: &impl Batch,
        event: &Event<'_>,
        raw: Raw<'_>,
        slot: u32,
        tags: impl FnOnce(&mut Lexer) -> Option<normalize::Tags>,
    ) {
        let ended_ns = batch.ended_ns(event);
        let stats = match self.slab.activate(slot) {
            Some(group) => {
                if event.query_id.is_some() {
                    group.query_id = event.query_id;
                }
                &mut group.stats
            }
            None => {
                self.overflowed += 1;
                &mut self.slab.other[usize::from(event.nested)]
            }
        };
        let mut grown = stats.histogram.record(event.duration_ns);
        if stats.record(event.duration_ns, event.rows, ended_ns) {
            let pid = self.origins[usize::from(event.labels)].pid;
            match (tags(&mut self.lexer), self.keep_literals) {
                (None, false) => stats.set_slowest(ended_ns, pid, None),
                (tags, keep_literals) => {
                    let texts = run_texts(tags, Some(raw.command).filter(|_| keep_literals));
                    grown += growth(stats, |stats| stats.set_slowest(ended_ns, pid, Some(texts)));
                }
            }
        }
        if event.error.is_some() || !event.counters.is_empty() {
            grown += add_named(stats, batch, event.error, event.counters);
        }
        self.slab.figure_bytes += grown;
    }

    #[inline(never)]
    fn show(
        &mut self,
        batch: &impl Batch,
        event: Event<'_>,
        raw: Raw<'_>,
        known: Known,
        sink: &mut impl EventSink,
    ) {
        let mut shown = batch.describe(&event, raw);
        let command = self.slab.command(known.slot).or_else(|| {
            // The event goes to `other`, which has no text. Normalised anew for each of its events, a
            // text could use up the batch's budget.
            if !self.unplaced.contains_key(&known.fingerprint) {
                let found = (self.lexer).normalize(raw.command, shown.labels.syntax, raw.whole)?;
                let command = lexer::command(found, event.nested, raw.whole);
                self.unplaced.insert(found.fingerprint, command);
            }
            self.unplaced.get(&known.fingerprint)
        });
        shown.fingerprint = known.fingerprint;
        (shown.text, shown.cut) = command.map_or((UNREAD, false), |one| (&one.text, one.cut));
        sink.take(&shown);
    }
}

#[inline(always)]
fn key(known: &Known, event: &Event<'_>, origin: LabelsInUse) -> GroupKey {
    let (fingerprint, nested) = (known.fingerprint, event.nested);
    GroupKey::new(
        CommandId {
            fingerprint,
            nested,
        },
        origin.dimensions,
    )
}

#[inline(never)]
fn run_texts(tags: Option<normalize::Tags>, raw: Option<&[u8]>) -> RunTexts {
    let tags = tags.unwrap_or_default();
    RunTexts {
        route: tags.route.into(),
        controller: tags.controller.into(),
        traceparent: tags.traceparent.into(),
        text: String::from_utf8_lossy(cut(raw.unwrap_or_default(), MAX_RUN_TEXT)).into(),
    }
}

/// Makes a change, and returns by how many bytes the figures grew.
fn growth(stats: &mut Stats, change: impl FnOnce(&mut Stats)) -> usize {
    let before = stats.heap_size();
    change(stats);
    stats.heap_size().saturating_sub(before)
}

#[inline(never)]
fn add_named(
    stats: &mut Stats,
    batch: &impl Batch,
    error: Option<&[u8]>,
    counters: &[[u8; Counter::LEN]],
) -> usize {
    growth(stats, |stats| {
        error.into_iter().for_each(|code| stats.add_errors(code, 1));
        for (hint, counter) in counters.iter().enumerate() {
            let (name, value) = Counter::unpack(counter);
            stats.add_counter(hint, cut(batch.text(name).bytes, MAX_COUNTER_NAME), value);
        }
    })
}
