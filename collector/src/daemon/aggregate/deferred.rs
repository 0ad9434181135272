//! Events that are counted later, because their text is not here yet.

use std::sync::Arc;

use ahash::AHashMap;
use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::{Event, Labels};

use super::open::SLOW;
use super::slab::{NO_SLOT, Newcomer};
use super::{Aggregator, Batch, EventSink, Lexed, add_named, run_texts, values};
use crate::model::{self, Dimensions, GroupKey, Stats};

/// Stands for the text of an event that was counted without it.
const UNRESOLVED: &str = "(text not received)";

/// Labels that outlive their batch.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct OwnedLabels {
    syntax: Syntax,
    pid: u32,
    strings: [Box<[u8]>; 4],
    /// The id of their dimensions.
    dimensions: u64,
}

impl OwnedLabels {
    pub fn new(labels: Labels<'_>) -> Self {
        let strings = [
            labels.service,
            labels.database,
            labels.user,
            labels.application,
        ];
        Self {
            syntax: labels.syntax,
            pid: labels.pid,
            strings: strings.map(Box::from),
            dimensions: Dimensions::id_of(values(labels)),
        }
    }

    fn labels(&self) -> Labels<'_> {
        let [service, database, user, application] = self.strings.each_ref().map(|text| &**text);
        let (syntax, pid) = (self.syntax, self.pid);
        Labels {
            syntax,
            pid,
            service,
            database,
            user,
            application,
        }
    }

    /// The memory that they take, with the allocator's share.
    pub fn size(&self) -> usize {
        2 * size_of::<Self>() + self.labels().size()
    }
}

/// Events of one text that have the same key end up in the same group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FiguresKey {
    dimensions: u64,
    syntax: Syntax,
    nested: bool,
}

impl FiguresKey {
    pub fn new(labels: &OwnedLabels, event: &Event<'_>) -> Self {
        Self {
            dimensions: labels.dimensions,
            syntax: labels.syntax,
            nested: event.nested,
        }
    }
}

/// The sum of the events of one text and one [`FiguresKey`].
pub struct DeferredFigures {
    labels: Arc<OwnedLabels>,
    nested: bool,
    query_id: Option<u64>,
    stats: Stats,
}

impl DeferredFigures {
    pub fn new(labels: Arc<OwnedLabels>, nested: bool) -> Self {
        Self {
            labels,
            nested,
            query_id: None,
            stats: Stats::default(),
        }
    }

    /// Adds an event that ran in the process `labels.pid`. Returns by how many bytes they grew.
    pub fn add(&mut self, batch: &impl Batch, event: &Event<'_>, labels: &OwnedLabels) -> usize {
        let (stats, ended_ns) = (&mut self.stats, batch.ended_ns(event));
        self.query_id = event.query_id.or(self.query_id);
        let grown = stats.histogram.record(event.duration_ns);
        if stats.record(event.duration_ns, event.rows, ended_ns) {
            stats.set_slowest(ended_ns, labels.pid, None);
        }
        grown + add_named(stats, batch, event.error, event.counters)
    }
}

/// What the sink is to be told of an event, but for its text.
pub struct DeferredRecord {
    labels: Arc<OwnedLabels>,
    end_ns: u64,
    duration_ns: u64,
    rows: u64,
    nested: bool,
    query_id: Option<u64>,
    error: Option<Box<[u8]>>,
    parameters: Box<[u8]>,
}

impl DeferredRecord {
    pub fn new(batch: &impl Batch, event: &Event<'_>, labels: Arc<OwnedLabels>) -> Self {
        Self {
            labels,
            end_ns: batch.ended_ns(event),
            duration_ns: event.duration_ns,
            rows: event.rows,
            nested: event.nested,
            query_id: event.query_id,
            error: event.error.map(Box::from),
            parameters: event.parameters.into(),
        }
    }

    /// The memory that it holds beyond its own size.
    pub fn heap_size(&self) -> usize {
        let blocks = self
            .error
            .iter()
            .chain([&self.parameters])
            .filter(|bytes| !bytes.is_empty());
        blocks.map(|bytes| bytes.len() + 24).sum()
    }

    /// Shows it to the sink, with its raw and its normalised text if they are known.
    pub fn show(&self, text: Option<(&[u8], &Lexed)>, sink: &mut impl EventSink) {
        let command = text.map(|(_, lexed)| &lexed.command);
        sink.take(&model::Event {
            end_ns: self.end_ns,
            duration_ns: self.duration_ns,
            rows: self.rows,
            error: self.error.as_deref(),
            nested: self.nested,
            incomplete: text.is_none(),
            query_id: self.query_id,
            labels: self.labels.labels(),
            fingerprint: command.map_or(0, |command| command.id.fingerprint),
            text: command.map_or(UNRESOLVED, |command| &command.text),
            cut: command.is_some_and(|command| command.cut),
            raw: text.map_or(UNRESOLVED.as_bytes(), |(raw, _)| raw),
            parameters: &self.parameters,
        });
    }
}

impl Aggregator {
    /// Counts the figures that have waited for the text `raw`, and shows their events to the sink.
    pub fn count_deferred(
        &mut self,
        raw: &[u8],
        all_figures: impl Iterator<Item = DeferredFigures>,
        events: &[DeferredRecord],
        sink: &mut impl EventSink,
    ) {
        self.lexer.renew(0);
        let mut readings = AHashMap::new();
        for figures in all_figures {
            let (syntax, nested) = (figures.labels.syntax, figures.nested);
            let lexed = (readings.entry((syntax, nested)))
                .or_insert_with(|| self.lexer.lexed(raw, syntax, nested));
            match lexed {
                Some(lexed) => self.add_figures(figures, raw, lexed),
                None => {
                    self.over_budget += figures.stats.calls;
                    self.overflowed += figures.stats.calls;
                    self.count_in_other(&figures);
                }
            }
        }
        for event in events {
            let lexed = readings
                .get(&(event.labels.syntax, event.nested))
                .and_then(Option::as_ref);
            event.show(lexed.map(|lexed| (raw, lexed)), sink);
        }
    }

    /// Counts figures whose text will not be known.
    pub fn count_in_other(&mut self, figures: &DeferredFigures) {
        self.slab.other[usize::from(figures.nested)].merge(&figures.stats);
    }

    fn add_figures(&mut self, mut figures: DeferredFigures, raw: &[u8], lexed: &Lexed) {
        let (labels, stats) = (&figures.labels, &mut figures.stats);
        let newcomer = Newcomer {
            key: GroupKey::new(lexed.command.id, labels.dimensions),
            values: || values(labels.labels()),
            is_slow: stats.max_ns >= SLOW,
        };
        let slot = (self.slab).find_or_open(newcomer, || Some(Arc::clone(&lexed.command)));
        let Some(group) = self.slab.activate(slot.unwrap_or(NO_SLOT)) else {
            self.overflowed += stats.calls;
            return self.count_in_other(&figures);
        };
        let texts = run_texts(lexed.tags.clone(), Some(raw).filter(|_| self.keep_literals));
        stats.set_slowest(stats.slowest_ended_ns, stats.slowest_pid, Some(texts));
        group.query_id = figures.query_id.or(group.query_id);
        self.slab.figure_bytes += super::growth(&mut group.stats, |sum| sum.merge(stats));
    }
}
