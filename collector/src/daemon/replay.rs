//! Counts the entries of logs as the receiver counts datagrams, but by their own times.
//!
//! ```text
//! entries ─▶ a batch for each open period ─▶ aggregator ─▶ that period's table ─▶ archive
//! ```

use std::ops::Range;
use std::sync::Arc;

use cmdstat_protocol::datagram::{
    Counter, Digest, Event, Labels, MAX_COUNTERS, Sample, Tags, Text,
};
use cmdstat_protocol::datagram::{
    MAX_CODE, MAX_COUNTER_NAME, MAX_LABEL, MAX_TAG_KEY, MAX_TAG_VALUE, MAX_TAGS, cut,
};
use cmdstat_protocol::snapshot::Episode;

use super::aggregate::{Aggregator, Batch, EventSink, Settings};
use crate::logs::{Entry, Sink};
use crate::model::{self, Limits, Table};
use crate::store::history::Span;
use crate::store::history::write::Archive;

const BATCH_EVENTS: usize = 512;
const BATCH_BYTES: usize = 64 << 10;
/// A log is nearly in order. An entry of a period that has been closed opens another for that time.
const OPEN_PERIODS: usize = 4;

/// An event whose strings lie in [`EntryBatch::bytes`].
struct StoredEvent {
    event: Event<'static>,
    labels: Labels<'static>,
    /// Service, database, user, application, tags, and error code.
    strings: [Range<u32>; 6],
    has_failed: bool,
    counters: Range<u32>,
}

/// A batch in which each event has labels and tags of its own.
#[derive(Default)]
struct EntryBatch {
    bytes: Vec<u8>,
    texts: Vec<(Range<u32>, bool)>,
    counters: Vec<[u8; Counter::LEN]>,
    events: Vec<StoredEvent>,
    /// The events that have tags.
    tagged: Vec<u16>,
}

impl EntryBatch {
    #[inline]
    fn keep(&mut self, bytes: &[u8]) -> Range<u32> {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(bytes);
        start..self.bytes.len() as u32
    }

    #[inline]
    fn get(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    #[inline]
    fn add_text(&mut self, text: &[u8], is_cut: bool) -> u16 {
        let range = self.keep(text);
        self.texts.push((range, is_cut));
        self.texts.len() as u16 - 1
    }

    #[inline]
    fn push(&mut self, entry: &Entry<'_>, plan: Option<u64>) {
        let (position, first_counter) = (self.events.len() as u16, self.counters.len() as u32);
        for (name, value) in entry.counters.iter().take(MAX_COUNTERS) {
            let name = self.add_text(cut(name.as_bytes(), MAX_COUNTER_NAME), false);
            self.counters.push(Counter::pack(name, *value));
        }
        let tags_start = self.bytes.len() as u32;
        for (key, value) in entry.tags.iter().take(MAX_TAGS) {
            for string in [
                cut(key.as_bytes(), MAX_TAG_KEY),
                cut(value.as_bytes(), MAX_TAG_VALUE),
            ] {
                self.bytes.push(string.len() as u8);
                self.bytes.extend_from_slice(string);
            }
        }
        let tags = tags_start..self.bytes.len() as u32;
        let event = Event {
            text: self.add_text(entry.text, entry.cut),
            labels: position,
            end_us: (entry.ended_ns / 1000) as i64,
            duration_ns: entry.duration_ns,
            rows: entry.rows,
            nested: entry.nested,
            query_id: entry.query_id,
            tags: (!tags.is_empty()).then_some(self.tagged.len() as u16),
            plan,
            ..Event::default()
        };
        self.tagged.extend(event.tags.map(|_| position));
        let Labels {
            syntax,
            pid,
            service,
            database,
            user,
            application,
        } = entry.labels;
        let [service, database, user, application] =
            [service, database, user, application].map(|label| self.keep(cut(label, MAX_LABEL)));
        let error = self.keep(cut(entry.error.unwrap_or("").as_bytes(), MAX_CODE));
        self.events.push(StoredEvent {
            event,
            labels: Labels {
                syntax,
                pid,
                ..Labels::default()
            },
            strings: [service, database, user, application, tags, error],
            has_failed: entry.error.is_some(),
            counters: first_counter..self.counters.len() as u32,
        });
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(2 * BATCH_BYTES);
        self.texts.clear();
        self.counters.clear();
        self.events.clear();
        self.tagged.clear();
    }
}

impl Batch for EntryBatch {
    fn base_ns(&self) -> u64 {
        0
    }

    fn labels_len(&self) -> usize {
        self.events.len()
    }

    #[inline]
    fn labels(&self, position: u16) -> Labels<'_> {
        let stored = &self.events[usize::from(position)];
        let [service, database, user, application] =
            [0, 1, 2, 3].map(|at| self.get(&stored.strings[at]));
        Labels {
            service,
            database,
            user,
            application,
            ..stored.labels
        }
    }

    fn texts_len(&self) -> usize {
        self.texts.len()
    }

    #[inline]
    fn text(&self, position: u16) -> Text<'_> {
        let (range, cut) = &self.texts[usize::from(position)];
        Text {
            bytes: self.get(range),
            cut: *cut,
        }
    }

    fn tags_len(&self) -> usize {
        self.tagged.len()
    }

    fn tags(&self, position: u16) -> Tags<'_> {
        let event = self.tagged[usize::from(position)];
        Tags(self.get(&self.events[usize::from(event)].strings[4]))
    }

    fn events_len(&self) -> usize {
        self.events.len()
    }

    #[inline]
    fn event(&self, position: usize) -> Event<'_> {
        let stored = &self.events[position];
        Event {
            error: stored.has_failed.then(|| self.get(&stored.strings[5])),
            counters: &self.counters[stored.counters.start as usize..stored.counters.end as usize],
            ..stored.event
        }
    }
}

/// An import has no statement log.
struct NoLog;

impl EventSink for NoLog {
    fn is_on(&self) -> bool {
        false
    }

    fn wants(&mut self, _duration_ns: u64, _failed: bool) -> bool {
        false
    }

    fn take(&mut self, _event: &model::Event<'_>) {}
}

struct Period {
    span: Span,
    batch: EntryBatch,
    table: Table,
}

pub struct Replay {
    aggregator: Aggregator,
    limits: Limits,
    /// `None` if only the sum is wanted. All entries are then in one period.
    archive: Option<Archive>,
    /// The one that was used last is first.
    periods: Vec<Period>,
    /// The start of the period whose events the aggregator holds.
    counting: Option<u64>,
    /// The first failure to store.
    error: Option<anyhow::Error>,
}

impl Replay {
    pub fn new(settings: Settings, archive: Option<Archive>) -> Self {
        let mut aggregator = Aggregator::new(settings, Arc::default(), 0);
        aggregator.lexer().lift_budget();
        Self {
            aggregator,
            limits: settings.limits,
            archive,
            periods: Vec::new(),
            counting: None,
            error: None,
        }
    }

    /// Puts the period of a time first.
    #[cold]
    fn open(&mut self, time_ns: u64) {
        let has_it =
            |period: &Period| (period.span.start_ns..period.span.end_ns).contains(&time_ns);
        let at = self.periods.iter().position(has_it).unwrap_or_else(|| {
            if self.periods.len() == OPEN_PERIODS {
                self.close_last();
            }
            let len_ns = self.archive.as_ref().map_or(u64::MAX, Archive::period_ns);
            let start_ns = time_ns - time_ns % len_ns;
            self.periods.push(Period {
                span: Span {
                    start_ns,
                    end_ns: start_ns.saturating_add(len_ns),
                    first_ns: time_ns,
                    last_ns: time_ns,
                },
                batch: EntryBatch::default(),
                table: Table::new(self.limits),
            });
            self.periods.len() - 1
        });
        self.periods[..=at].rotate_right(1);
    }

    /// Has the aggregator count for a period from now on.
    fn switch_to(&mut self, at: usize) {
        let start_ns = self.periods[at].span.start_ns;
        if self.counting != Some(start_ns) || self.aggregator.is_full() {
            self.end_interval();
            self.counting = Some(start_ns);
        }
    }

    fn end_interval(&mut self) {
        let counting = self.counting.take();
        if let Some(period) =
            (self.periods.iter_mut()).find(|period| Some(period.span.start_ns) == counting)
        {
            period
                .table
                .add_all(&self.aggregator.end_interval(0).groups);
        }
    }

    fn count(&mut self, at: usize) {
        if !self.periods[at].batch.events.is_empty() {
            self.switch_to(at);
            self.aggregator.count(&self.periods[at].batch, &mut NoLog);
            self.periods[at].batch.clear();
        }
    }

    /// Stores the period that was used longest ago; with no archive, it returns that period's table.
    fn close_last(&mut self) -> Option<Table> {
        self.count(self.periods.len().checked_sub(1)?);
        self.end_interval();
        let Period { span, table, .. } = self.periods.pop()?;
        let Some(archive) = &mut self.archive else {
            return Some(table);
        };
        let stored = archive.add(span, &table);
        self.error = self.error.take().or(stored.err());
        None
    }

    /// Fails if something could not be stored.
    pub fn check(&mut self) -> anyhow::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    /// Returns the archive with all periods in it, or else the sum of all entries.
    pub fn finish(mut self) -> anyhow::Result<(Option<Archive>, Table)> {
        self.periods
            .sort_unstable_by_key(|period| std::cmp::Reverse(period.span.start_ns));
        let sum = (0..self.periods.len())
            .filter_map(|_| self.close_last())
            .last();
        self.check()?;
        Ok((self.archive, sum.unwrap_or_else(|| Table::new(self.limits))))
    }
}

impl Sink for Replay {
    #[inline]
    fn entry(&mut self, entry: &Entry<'_>) {
        let time_ns = entry.ended_ns;
        if !(self.periods.first())
            .is_some_and(|period| (period.span.start_ns..period.span.end_ns).contains(&time_ns))
        {
            self.open(time_ns);
        }
        let span = &mut self.periods[0].span;
        (span.first_ns, span.last_ns) = (span.first_ns.min(time_ns), span.last_ns.max(time_ns));
        if let Some(wait) = entry.wait {
            let mut one = EntryBatch::default();
            one.push(entry, None);
            self.switch_to(0);
            let sample = Sample {
                wait: wait.as_bytes(),
                command: one.event(0),
            };
            return self.aggregator.count_lone_sample(&one, &sample);
        }
        let plan = (!entry.plan.is_empty()).then(|| Digest::of(entry.plan.as_bytes()).plan_id());
        if let Some(plan) = plan.filter(|&plan| !self.aggregator.outlines.has(plan)) {
            self.aggregator.outlines.define(plan, entry.plan.as_bytes());
        }
        let batch = &mut self.periods[0].batch;
        batch.push(entry, plan);
        if batch.events.len() == BATCH_EVENTS || batch.bytes.len() >= BATCH_BYTES {
            self.count(0);
        }
    }

    fn episode(&mut self, episode: Episode) {
        self.archive
            .iter_mut()
            .for_each(|archive| archive.add_episode(episode.clone()));
    }
}
