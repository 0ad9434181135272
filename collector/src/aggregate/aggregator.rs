//! Finds each event's group in the delta, and adds the event to it: the collector's hot path.

mod offer;
mod place;

use std::ops::Range;
use std::sync::Arc;

use cmdstat_protocol::datagram::{self, Counter, Event, Header, MAX_COUNTER_NAME, Records, cut};
use cmdstat_protocol::snapshot::{Run, Stats};

use super::delta::Limits;
use super::recognizer::{Known, Recognizer, Rules};
use super::texts::Text;
use super::{Delta, GroupKey, Lexed, Lexer, Settings, Texts, scope};
use crate::log::Log;
use crate::normalize;

/// The most raw text that is kept of a slowest run.
const MAX_RUN_TEXT: usize = 4096;
/// So many events are looked up together: what is fetched for them fits the nearest cache.
const BLOCK: usize = 64;

/// An event's text, as it ran.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    /// The command.
    pub command: &'a [u8],
    /// Its bind parameters.
    pub parameters: &'a [u8],
    /// `command` is all of it.
    pub whole: bool,
}

impl<'a> Raw<'a> {
    /// Splits a text where its event says.
    #[inline]
    pub fn new(text: datagram::Text<'a>, event: &Event<'_>) -> Self {
        let split = event
            .parameters_at
            .and_then(|at| text.bytes.split_at_checked(at as usize));
        let (command, parameters) = split.unwrap_or((text.bytes, &[]));
        Self {
            command,
            parameters,
            whole: !text.cut || split.is_some(),
        }
    }
}

/// What is wanted of a labels record for each event.
#[derive(Clone, Copy)]
struct Backend {
    scope: u64,
    rules: Rules,
    pid: u32,
}

/// The receiver's side of aggregation.
pub struct Aggregator {
    pub(crate) log: Option<Log>,
    delta: Delta,
    limits: Limits,
    recognizer: Recognizer,
    lexer: Lexer,
    texts: Arc<Texts>,
    keep_literals: bool,
    /// Of the datagram at hand.
    base_ns: u64,
    backends: Vec<Backend>,
    /// The texts that were logged of its events in `other`, by fingerprint.
    unplaced: ahash::AHashMap<u64, Text>,
}

impl Aggregator {
    pub(crate) fn new(settings: Settings, texts: Arc<Texts>) -> Self {
        Self {
            log: None,
            delta: Delta::default(),
            limits: Limits::new(&settings),
            recognizer: Recognizer::new(settings.max_commands),
            lexer: Lexer::new(settings.grouping),
            texts,
            keep_literals: settings.keep_literals,
            base_ns: 0,
            backends: Vec::new(),
            unplaced: ahash::AHashMap::new(),
        }
    }

    /// Gets ready for the events of one datagram.
    pub(crate) fn begin(&mut self, header: &Header, records: Records<'_>) {
        self.base_ns = header.base_ns;
        self.lexer.renew();
        self.unplaced.clear();
        self.recognizer.begin(records.texts_len());
        self.backends.clear();
        self.backends
            .extend((0..records.labels_len()).map(|position| {
                let labels = records.labels(position as u16);
                let [service, database, user] =
                    [labels.service, labels.database, labels.user].map(String::from_utf8_lossy);
                Backend {
                    scope: scope(&service, &database, &user),
                    rules: Rules::new(labels.syntax),
                    pid: if labels.pid == 0 {
                        header.pid
                    } else {
                        labels.pid
                    },
                }
            }));
    }

    /// Counts the events of a datagram, but for those whose texts come in chunks.
    pub(crate) fn count_all(&mut self, header: &Header, records: Records<'_>) {
        self.begin(header, records);
        for start in (0..records.events_len()).step_by(BLOCK) {
            self.count_block(records, start..records.events_len().min(start + BLOCK));
        }
    }

    #[inline(always)]
    fn count_block(&mut self, records: Records<'_>, block: Range<usize>) {
        for position in block.clone() {
            let event = records.event(position);
            if event.transfer.is_none() {
                let raw = Raw::new(records.text(event.text), &event);
                let rules = self.backends[usize::from(event.labels)].rules;
                self.recognizer.expect(event.text, raw, rules);
            }
        }
        self.recognizer.look_up(records, |known| {
            (self.delta.slots.get(known.slot as usize)).inspect(|slot| slot.prefetch());
        });
        for position in block {
            let event = records.event(position);
            if event.transfer.is_none() {
                let raw = Raw::new(records.text(event.text), &event);
                self.count(records, &event, raw, None);
            }
        }
    }

    /// Counts an event of the datagram that was begun, in its group or else in `other`.
    #[inline(always)]
    pub(crate) fn count(
        &mut self,
        records: Records<'_>,
        event: &Event<'_>,
        raw: Raw<'_>,
        lexed: Option<&Lexed>,
    ) {
        let backend = self.backends[usize::from(event.labels)];
        let known = match lexed {
            None => self.find(records, event, raw, backend),
            Some(lexed) => self.find_lexed(records, event, backend, lexed),
        };
        if lexed.is_none() && self.log_wants(event) {
            self.offer(records, *event, raw, known);
        }
        let ended_ns = self.ended_ns(event);
        let delta = &mut self.delta;
        delta.incomplete += u64::from(!raw.whole);
        let (stats, pending) = match delta.slots.get_mut(known.slot as usize) {
            Some(slot) if delta.bytes < self.limits.bytes => {
                if event.query_id.is_some() {
                    slot.group.query_id = event.query_id;
                }
                (&mut slot.group.stats, Some(&mut slot.pending))
            }
            _ => {
                delta.overflowed += 1;
                (&mut delta.other[usize::from(event.nested)], None)
            }
        };
        let covered = stats.calls > 0 && (stats.min_ns..=stats.max_ns).contains(&event.duration_ns);
        match pending.filter(|_| covered) {
            Some(pending) => pending.push(event.duration_ns, &mut stats.histogram),
            None => delta.bytes += stats.histogram.record(event.duration_ns),
        }
        if stats.record(event.duration_ns, event.rows, ended_ns) {
            delta.bytes -= stats.slowest.heap_size();
            let run = &mut stats.slowest;
            *run = Run::default();
            (run.ended_ns, run.pid) = (ended_ns, backend.pid);
            let tags = match lexed {
                Some(lexed) => lexed.tags.clone(),
                None if known.tagged => self.lexer.tags(raw.command, backend.rules.syntax),
                None => None,
            };
            describe(run, tags, Some(raw.command).filter(|_| self.keep_literals));
            delta.bytes += run.heap_size();
        }
        if event.error.is_some() || !event.counters.is_empty() {
            delta.bytes += add_named(stats, records, event.error, event.counters);
        }
    }

    #[inline(always)]
    fn ended_ns(&self, event: &Event<'_>) -> u64 {
        (self.base_ns).saturating_add_signed(event.end_us.saturating_mul(1000))
    }

    #[inline(always)]
    fn find(
        &mut self,
        records: Records<'_>,
        event: &Event<'_>,
        raw: Raw<'_>,
        backend: Backend,
    ) -> Known {
        let known = self.recognizer.recall(event.text, raw, backend.rules);
        let scope = backend.scope | u64::from(event.nested);
        let is_placed = |known: &Known| {
            let fingerprint = known.fingerprint;
            let slot = self.delta.slots.get(known.slot as usize);
            slot.is_some_and(|slot| slot.key == GroupKey { fingerprint, scope })
        };
        match known.filter(is_placed) {
            Some(known) => known,
            None => self.find_slowly(records, *event, raw, backend, known),
        }
    }

    /// The normaliser, with what is left of the datagram's budget.
    pub(crate) fn lexer(&mut self) -> &mut Lexer {
        &mut self.lexer
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.delta.is_full(&self.limits)
    }

    pub(crate) fn swap(&mut self, spare: Delta) -> Delta {
        std::mem::replace(&mut self.delta, spare)
    }

    pub(crate) fn discard(&mut self) {
        self.delta.clear();
    }
}

fn describe(run: &mut Run, tags: Option<normalize::Tags>, raw: Option<&[u8]>) {
    if let Some(tags) = tags {
        run.route = tags.route.into();
        run.controller = tags.controller.into();
        run.traceparent = tags.traceparent.into();
    }
    if let Some(raw) = raw {
        run.text = String::from_utf8_lossy(cut(raw, MAX_RUN_TEXT)).into();
    }
}

/// Returns by how many bytes the figures grew.
#[inline(never)]
fn add_named(
    stats: &mut Stats,
    records: Records<'_>,
    error: Option<&[u8]>,
    counters: &[[u8; Counter::LEN]],
) -> usize {
    let mut grown = error.map_or(0, |code| stats.add_errors(code, 1));
    for (hint, counter) in counters.iter().enumerate() {
        let (name, value) = Counter::unpack(counter);
        grown += stats.add_counter(hint, cut(records.text(name).bytes, MAX_COUNTER_NAME), value);
    }
    grown
}
