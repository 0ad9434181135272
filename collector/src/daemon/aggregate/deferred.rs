//! Events that are counted later, because their text is not here yet.

use std::borrow::Cow;
use std::sync::Arc;

use ahash::AHashMap;
use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::{Event, Labels, Sample, Tags, cut};

use super::open::Scope;
use super::record::{MAX_RUN_PARAMETERS, add_named, add_sample, growth, run_texts};
use super::slab::{NO_SLOT, Newcomer};
use super::{Aggregator, Batch, EventSink, Lexed, Raw, tags};
use crate::model::{self, Dimension, Dimensions, FOLDED, GroupKey, Stats, Totals};

/// Stands for the text of an event that was counted without it.
pub const UNRESOLVED: &str = "(text not received)";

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
            dimensions: Dimensions::id_of(tags::of_labels(labels)),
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

/// Which dimensions a sum gives up, so that it can stand for more events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Folding {
    Nothing,
    /// Application, tags and plan.
    Details,
    /// The labels too. Only the command is exact.
    All,
}

impl Folding {
    fn folds(self, dimension: Dimension, value: &str) -> bool {
        let is_covered = self == Self::All || self == Self::Details && dimension.is_detail();
        is_covered && dimension != Dimension::Dialect && !value.is_empty()
    }
}

/// Events of one text that have the same key end up in the same group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FiguresKey {
    dimensions: u64,
    /// The id of the tags in their own comments, unless those are folded.
    comment: u64,
    syntax: Syntax,
    nested: bool,
    folding: Folding,
}

/// The sum of the events and samples of one text and one [`FiguresKey`].
pub struct DeferredFigures {
    labels: Arc<OwnedLabels>,
    /// Those of its slowest event, which differ from the others' only in their trace.
    tags: Box<[u8]>,
    /// The comment and the bind parameters of its slowest event.
    comment: Box<[u8]>,
    parameters: Box<[u8]>,
    plan: Option<u64>,
    nested: bool,
    folding: Folding,
    query_id: Option<u64>,
    stats: Stats,
}

impl DeferredFigures {
    /// For events like this one.
    pub fn new(batch: &impl Batch, event: &Event<'_>, labels: Arc<OwnedLabels>) -> Self {
        Self {
            labels,
            tags: batch.tags_of(event).0.into(),
            comment: event.comment.into(),
            parameters: Box::default(),
            plan: event.plan,
            nested: event.nested,
            folding: Folding::Nothing,
            query_id: None,
            stats: Stats::default(),
        }
    }

    /// For events that are like it but for what is folded.
    pub fn with_folding(self, folding: Folding) -> Self {
        Self { folding, ..self }
    }

    /// The memory that they take while they are empty.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.tags.len() + self.comment.len()
    }

    /// Returns by how many bytes they grew.
    pub fn add_sample(&mut self, sample: &Sample<'_>) -> usize {
        add_sample(&mut self.stats, sample)
    }

    /// Adds an event that ran in the process `labels.pid`. Returns by how many bytes they grew.
    pub fn add(&mut self, batch: &impl Batch, event: &Event<'_>, labels: &OwnedLabels) -> usize {
        let (stats, ended_ns) = (&mut self.stats, batch.ended_ns(event));
        self.query_id = event.query_id.or(self.query_id);
        let mut grown = stats.histogram.record(event.duration_ns);
        if stats.record(event.duration_ns, event.rows, ended_ns, labels.pid) {
            for (kept, bytes) in [
                (&mut self.tags, batch.tags_of(event).0),
                (&mut self.comment, event.comment),
                (
                    &mut self.parameters,
                    cut(event.parameters, MAX_RUN_PARAMETERS),
                ),
            ] {
                grown += bytes.len().saturating_sub(kept.len());
                *kept = bytes.into();
            }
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
    comment: Box<[u8]>,
    parameters: Box<[u8]>,
    tags: Box<[u8]>,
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
            comment: event.comment.into(),
            parameters: event.parameters.into(),
            tags: batch.tags_of(event).0.into(),
        }
    }

    /// The memory that it holds beyond its own size.
    pub fn heap_size(&self) -> usize {
        let blocks = self
            .error
            .iter()
            .chain([&self.comment, &self.parameters, &self.tags])
            .filter(|bytes| !bytes.is_empty());
        blocks.map(|bytes| bytes.len() + 24).sum()
    }
}

impl Aggregator {
    /// The key of one of the events of the batch that was counted last.
    pub fn figures_key(
        &mut self,
        batch: &impl Batch,
        labels: &OwnedLabels,
        event: &Event<'_>,
        folding: Folding,
    ) -> FiguresKey {
        let (dimensions, comment) = if folding == Folding::Nothing {
            (
                labels.dimensions ^ self.own_details_id(event),
                self.own_comment(event).0,
            )
        } else {
            let tags = (self.comments).with_own(0..0, event.comment, batch.tags_of(event));
            let values = tags.dimensions(labels.labels(), event.plan);
            let id =
                Dimensions::id_of(values.map(|(one, value)| match folding.folds(one, &value) {
                    true => (one, Cow::from(FOLDED)),
                    false => (one, value),
                }));
            (id, 0)
        };
        FiguresKey {
            dimensions,
            comment,
            syntax: labels.syntax,
            nested: event.nested,
            folding,
        }
    }

    /// Shows an event to the sink, with its raw and its normalised text if they are known.
    pub fn show_deferred(
        &mut self,
        event: &DeferredRecord,
        text: Option<(&[u8], &Lexed)>,
        sink: &mut impl EventSink,
    ) {
        let command = text.map(|(_, lexed)| &lexed.command);
        let comments = text.map_or(Tags::default(), |(_, lexed)| Tags(&lexed.tags));
        let (keys, mut own_comment) = (&self.comments.keys, Vec::new());
        keys.write_own_comment(&event.comment, &mut own_comment);
        let tags = keys.read([comments, Tags(&own_comment), Tags(&event.tags)]);
        let raw = text.map(|(raw, _)| Raw {
            comment: if self.keep_literals {
                &event.comment
            } else {
                &[]
            },
            ..Raw::whole(raw)
        });
        sink.take(&model::Event {
            end_ns: event.end_ns,
            duration_ns: event.duration_ns,
            rows: event.rows,
            error: event.error.as_deref(),
            nested: event.nested,
            incomplete: text.is_none(),
            query_id: event.query_id,
            labels: event.labels.labels(),
            fingerprint: command.map_or(0, |command| command.id.fingerprint),
            text: command.map_or(UNRESOLVED, |command| &command.text),
            cut: command.is_some_and(|command| command.cut),
            raw: raw.map_or(UNRESOLVED.as_bytes(), |raw| raw.joined(&mut self.shown_raw)),
            parameters: &event.parameters,
            tags: tags.write(&mut self.shown_tags),
        });
    }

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
            let how = (figures.labels.syntax, figures.nested);
            match (readings.entry(how))
                .or_insert_with(|| self.lexer.lexed(raw, how, &self.comments.keys))
            {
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
            self.show_deferred(event, lexed.map(|lexed| (raw, lexed)), sink);
        }
    }

    /// Counts figures whose text will not be known.
    pub fn count_in_other(&mut self, figures: &DeferredFigures) {
        let other = &mut self.slab.other[usize::from(figures.nested)];
        let are_requests = tags::is_request(&figures.labels.labels());
        other.merge(&figures.stats);
        other.mark_requests(Totals::of_kind(&figures.stats, figures.nested, are_requests).requests);
    }

    fn add_figures(&mut self, mut figures: DeferredFigures, raw: &[u8], lexed: &Lexed) {
        let (keys, mut own_comment) = (&self.comments.keys, Vec::new());
        keys.write_own_comment(&figures.comment, &mut own_comment);
        let own_layers @ [of_comment, own] = [Tags(&own_comment), Tags(&figures.tags)];
        let scope = Scope {
            labels: figures.labels.labels(),
            labels_id: figures.labels.dimensions,
            tags: keys.read([Tags(&lexed.tags), of_comment, own]),
            plan: figures.plan,
            duration_ns: figures.stats.max_ns,
        };
        // Tags in the text's comments are the same for all its events, and so stay exact.
        let own_tags = keys.read(own_layers);
        let folded = Vec::from_iter(
            (own_tags.dimensions(scope.labels, scope.plan))
                .filter_map(|(one, value)| figures.folding.folds(one, &value).then_some(one)),
        );
        let values = (scope.tags.dimensions(scope.labels, scope.plan)).map(|(one, value)| {
            match folded.contains(&one) {
                true => (one, Cow::from(FOLDED)),
                false => (one, value),
            }
        });
        let newcomer = Newcomer {
            key: GroupKey::new(lexed.command.id, Dimensions::id_of(values.clone())),
            values,
            is_slow: scope.newcomer(lexed.command.id).is_slow,
        };
        let slot = (self.slab).find_or_open(newcomer, || Some(Arc::clone(&lexed.command)));
        let Some(group) = self.slab.activate(slot.unwrap_or(NO_SLOT)) else {
            self.overflowed += figures.stats.calls;
            return self.count_in_other(&figures);
        };
        let stats = &mut figures.stats;
        let raw = Raw {
            comment: &figures.comment,
            parameters: &figures.parameters,
            ..Raw::whole(raw)
        };
        let literals = self.keep_literals.then_some(raw);
        stats.set_slowest_texts(run_texts(&scope.tags.traceparent(), literals));
        group.query_id = figures.query_id.or(group.query_id);
        self.slab.figure_bytes += growth(&mut group.stats, |sum| sum.merge(stats));
    }
}
