//! From batches of events to intervals: the collector's hot path. It knows neither sockets nor
//! clocks, so any source can drive it by its own times.
//!
//! ```text
//! batch ─▶ recognizer ─▶ shortcuts ─▶ slab ─▶ interval
//!            ▼    ▲                    └────▶ event sink
//!             lexer
//! ```

mod batch;
mod cache;
mod comments;
mod count;
mod deferred;
mod lexer;
mod open;
mod outlines;
mod recognizer;
mod record;
mod shortcuts;
mod slab;
mod tags;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use cmdstat_protocol::datagram::{Labels, Sample};

pub use batch::{Batch, Raw};
pub use deferred::{DeferredFigures, DeferredRecord, FiguresKey, Folding, OwnedLabels, UNRESOLVED};
pub use lexer::{Lexed, Lexer};
pub use tags::{MAX_NAMED_KEYS, TagKeys};

use self::comments::CommentTags;
use self::outlines::KnownOutlines;
use self::recognizer::{Recognizer, Rules};
use self::shortcuts::Shortcut;
use self::slab::Slab;
use crate::model::{self, Command, Dimensions, Interval, Limits, Registry};
use crate::normalize;

/// What the operator chose.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The limits of the table that the intervals go to.
    pub limits: Limits,
    /// Keep the raw text of each group's slowest run.
    pub keep_literals: bool,
    pub grouping: normalize::Options,
    pub tag_keys: TagKeys,
}

/// Is shown single events once they are counted, as the statement log is.
pub trait EventSink {
    /// Whether it may want any event.
    fn is_on(&self) -> bool {
        true
    }
    /// Whether to show it this event. It is asked once for each.
    fn wants(&mut self, duration_ns: u64, failed: bool) -> bool;
    fn take(&mut self, event: &model::Event<'_>);
}

impl<S: EventSink> EventSink for Option<S> {
    #[inline(always)]
    fn is_on(&self) -> bool {
        self.is_some()
    }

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
    /// Secret hashes of those two, for the keys of events.
    context: [u64; 2],
    pid: u32,
    is_request: bool,
}

impl LabelsInUse {
    fn new(labels: Labels<'_>, hasher: &ahash::RandomState) -> Self {
        let dimensions = Dimensions::id_of(tags::of_labels(labels));
        let rules = Rules::new(labels.syntax);
        Self {
            dimensions,
            rules,
            context: [hasher.hash_one(dimensions), hasher.hash_one(rules)],
            pid: labels.pid,
            is_request: tags::is_request(&labels),
        }
    }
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
    /// What each of its tags records adds to the id of an event's dimensions.
    tag_ids: Vec<u64>,
    /// One of them has a trace context.
    has_traces: bool,
    comments: CommentTags,
    /// One for each of its events.
    lookups: Vec<Shortcut>,
    /// For the labels' part of their keys.
    hasher: ahash::RandomState,
    /// Memory for the tags and the raw text that the sink is shown.
    shown_tags: Vec<u8>,
    shown_raw: Vec<u8>,
    /// What is being counted is a sample, and no event.
    is_sampling: bool,
    /// The positions of the last batch's events that were not counted, for lack of their text.
    pub lacking_text: Vec<usize>,
    pub outlines: KnownOutlines,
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
            tag_ids: Vec::new(),
            has_traces: false,
            comments: CommentTags::new(settings.tag_keys),
            lookups: Vec::new(),
            hasher: ahash::RandomState::new(),
            shown_tags: Vec::new(),
            shown_raw: Vec::new(),
            is_sampling: false,
            lacking_text: Vec::new(),
            outlines: KnownOutlines::default(),
            unplaced: ahash::AHashMap::new(),
            overflowed: 0,
            over_budget: 0,
        }
    }

    /// Ends the interval at `now_ns`, and begins the next.
    pub fn end_interval(&mut self, now_ns: u64) -> Interval {
        let (since_ns, until_ns) = (std::mem::replace(&mut self.since_ns, now_ns), now_ns);
        let mut groups = self.slab.take_active();
        groups.outlines = self.outlines.of_interval(&groups.list);
        let range = model::Range { since_ns, until_ns };
        Interval { range, groups }
    }

    /// Whether the interval should end before its time. If it does not, events soon go to `other`.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.slab.is_full()
    }

    /// Groups that had no room under their own labels, and under their own details, since the last call.
    pub fn take_folded(&mut self) -> [u64; 2] {
        [&mut self.slab.folded, &mut self.slab.folded_parts].map(std::mem::take)
    }

    /// The normaliser, with what is left of the last batch's budget.
    pub fn lexer(&mut self) -> &mut Lexer {
        &mut self.lexer
    }

    fn begin(&mut self, batch: &impl Batch) {
        self.lexer.renew(batch.references_len());
        self.comments.begin();
        self.lacking_text.clear();
        self.unplaced.clear();
        self.recognizer.begin(batch.texts_len());
        self.origins.clear();
        let all = (0..batch.labels_len()).map(|position| batch.labels(position as u16));
        // Neighbours often differ only in their pid, and comparing is faster than hashing.
        let mut last = None::<(Labels<'_>, LabelsInUse)>;
        self.origins.extend(all.map(|labels| {
            let (pid, labels) = (labels.pid, Labels { pid: 0, ..labels });
            last.take_if(|(known, _)| *known != labels);
            let (_, origin) =
                last.get_or_insert_with(|| (labels, LabelsInUse::new(labels, &self.hasher)));
            LabelsInUse { pid, ..*origin }
        }));
        self.tag_ids.clear();
        self.has_traces = false;
        for position in 0..batch.tags_len() {
            let tags = self.comments.keys.read([batch.tags(position as u16)]);
            self.has_traces |= tags.has_trace();
            self.tag_ids.push(tags.id());
        }
    }

    /// Counts the only event of a batch, with a text that came apart from it.
    pub fn count_with_text(&mut self, batch: &impl Batch, raw: Raw<'_>, sink: &mut impl EventSink) {
        self.begin(batch);
        let event = batch.event(0);
        let found = self.open(batch, &event, raw);
        self.count_in_slot(batch, &event, || raw, found, sink);
    }

    /// Adds a sample, and none of the events of its batch.
    pub fn count_lone_sample(&mut self, batch: &impl Batch, sample: &Sample<'_>) {
        self.begin(batch);
        self.count_sample(batch, sample);
    }

    /// Adds a sample of the batch that was counted last. The batch must have its text.
    pub fn count_sample(&mut self, batch: &impl Batch, sample: &Sample<'_>) {
        let command = &sample.command;
        self.is_sampling = true;
        let slot = self.open(batch, command, batch.raw(command)).slot;
        self.is_sampling = false;
        let stats = match self.slab.activate(slot) {
            Some(group) => {
                group.query_id = command.query_id.or(group.query_id);
                &mut group.stats
            }
            None => &mut self.slab.other[usize::from(command.nested)],
        };
        self.slab.figure_bytes += record::add_sample(stats, sample);
    }
}
