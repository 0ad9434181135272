//! Adds an event to the figures in its slot, and shows it to the sink.

use std::sync::Arc;

use cmdstat_protocol::datagram::{Counter, Event, MAX_COUNTER_NAME, Sample, Tags, cut};

use super::comments::CommentFacts;
use super::open::Scope;
use super::slab::NO_SLOT;
use super::{Aggregator, Batch, EventSink, Lexed, Raw, lexer};
use crate::model::{CPU, Requests, RunTexts, Stats};

/// The most raw text that is kept of a slowest run.
const MAX_RUN_TEXT: usize = 4096;
/// The most that is kept of its bind parameters.
pub(super) const MAX_RUN_PARAMETERS: usize = 4096;
/// Stands for the text of an event whose batch has used up its budget for normalising.
const UNREAD: &str = "(not normalised)";

/// Where an event is to be counted, and what is known of its text.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    /// It may be [`NO_SLOT`].
    pub slot: u32,
    pub fingerprint: u64,
    pub comments: CommentFacts,
}

impl Aggregator {
    /// `raw` gives the event's text, which is seldom needed.
    #[inline(always)]
    pub(super) fn count_in_slot<'a>(
        &mut self,
        batch: &impl Batch,
        event: &Event<'_>,
        raw: impl Fn() -> Raw<'a>,
        placement: Placement,
        sink: &mut impl EventSink,
    ) {
        if sink.wants(event.duration_ns, event.error.is_some()) {
            self.show(batch, *event, raw(), placement, sink);
        }
        let (slot, true) = self.record(batch, event, placement.slot) else {
            return;
        };
        let may_have_trace = placement.comments.has_trace()
            || event.tags.is_some() && self.has_traces
            || !event.comment.is_empty();
        match self.keep_literals || may_have_trace {
            true => self.describe_slowest(batch, *event, raw, Placement { slot, ..placement }),
            false => (self.slab).describe_slowest(slot, event.nested, RunTexts::default()),
        }
    }

    /// Adds an event to the figures of a slot, or else to `other`. Returns the slot that it is in,
    /// and whether it is the slowest there, which the caller must then describe.
    #[inline(always)]
    fn record(&mut self, batch: &impl Batch, event: &Event<'_>, mut slot: u32) -> (u32, bool) {
        let (ended_ns, origin) = (
            batch.ended_ns(event),
            &self.origins[usize::from(event.labels)],
        );
        let stats = match self.slab.activate(slot) {
            Some(group) => {
                if event.query_id.is_some() {
                    group.query_id = event.query_id;
                }
                &mut group.stats
            }
            None => {
                (slot, self.overflowed) = (NO_SLOT, self.overflowed + 1);
                let other = &mut self.slab.other[usize::from(event.nested)];
                if origin.is_request && !event.nested {
                    mark_request(other, event.error.is_some(), event.duration_ns);
                }
                other
            }
        };
        let mut grown = stats.histogram.record(event.duration_ns);
        let is_slowest = stats.record(event.duration_ns, event.rows, ended_ns, origin.pid);
        if event.error.is_some() || !event.counters.is_empty() {
            grown += add_named(stats, batch, event.error, event.counters);
        }
        self.slab.figure_bytes += grown;
        (slot, is_slowest)
    }

    #[inline(never)]
    fn describe_slowest<'a>(
        &mut self,
        batch: &impl Batch,
        event: Event<'_>,
        raw: impl Fn() -> Raw<'a>,
        Placement { slot, comments, .. }: Placement,
    ) {
        let (seen_in, seen_at) = match event.comment {
            [] => (raw().command, self.recognizer.trace(event.text)),
            comment => (comment, self.comments.recognize_own(comment).1),
        };
        let seen = (seen_at.filter(|_| !self.has_traces))
            .and_then(|at| str::from_utf8(&seen_in[at.start.into()..at.end.into()]).ok());
        let literals = self.keep_literals.then(&raw);
        let texts = match seen {
            Some(trace) => run_texts(trace, literals),
            None => {
                let rules = self.origins[usize::from(event.labels)].rules;
                let text = (raw(), rules, comments.places());
                let of_text = self.comments.read(event.text, text, &mut self.lexer);
                let (of_text, own) = (of_text.unwrap_or_default(), batch.tags_of(&event));
                let tags = self.comments.with_own(of_text, event.comment, own);
                run_texts(&tags.traceparent(), literals)
            }
        };
        self.slab.describe_slowest(slot, event.nested, texts);
    }

    /// Adds the only event of a batch, whose text was normalised ahead. Returns its tags, for the
    /// caller to show it to the sink.
    pub fn count_lexed(&mut self, batch: &impl Batch, raw: Raw<'_>, lexed: &Lexed) -> Tags<'_> {
        self.begin(batch);
        let (event, keys) = (batch.event(0), self.comments.keys);
        let scope = Scope {
            labels: batch.labels(event.labels),
            labels_id: self.origins[usize::from(event.labels)].dimensions,
            tags: keys.read([Tags(&lexed.tags), batch.tags_of(&event)]),
            plan: event.plan,
            duration_ns: event.duration_ns,
        };
        let newcomer = scope.newcomer(lexed.command.id);
        let slot = (self.slab).find_or_open(newcomer, || Some(Arc::clone(&lexed.command)));
        if let (slot, true) = self.record(batch, &event, slot.unwrap_or(NO_SLOT)) {
            let texts = run_texts(&scope.tags.traceparent(), self.keep_literals.then_some(raw));
            self.slab.describe_slowest(slot, event.nested, texts);
        }
        scope.tags.write(&mut self.shown_tags)
    }

    #[inline(never)]
    fn show(
        &mut self,
        batch: &impl Batch,
        event: Event<'_>,
        raw: Raw<'_>,
        placement: Placement,
        sink: &mut impl EventSink,
    ) {
        let (mut shown, fingerprint) = (batch.describe(&event, raw), placement.fingerprint);
        if self.keep_literals {
            shown.raw = raw.joined(&mut self.shown_raw);
        }
        let places = placement.comments.places();
        if event.tags.is_some() || !places.is_empty() || !event.comment.is_empty() {
            let text = (raw, self.origins[usize::from(event.labels)].rules, places);
            let of_text = self.comments.read(event.text, text, &mut self.lexer);
            let (of_text, own) = (of_text.unwrap_or_default(), batch.tags_of(&event));
            let tags = self.comments.with_own(of_text, event.comment, own);
            shown.tags = tags.write(&mut self.shown_tags);
        }
        let command = self.slab.command(placement.slot).or_else(|| {
            // The event goes to `other`, which has no text. Normalised anew for each of its events, a
            // text could use up the batch's budget.
            if !self.unplaced.contains_key(&fingerprint) {
                let found = (self.lexer).normalize(raw.command, shown.labels.syntax, raw.whole)?;
                let command = lexer::command(found, event.nested, raw.whole);
                self.unplaced.insert(found.fingerprint, command);
            }
            self.unplaced.get(&fingerprint)
        });
        shown.fingerprint = fingerprint;
        (shown.text, shown.cut) =
            command.map_or((UNREAD, false), |command| (&command.text, command.cut));
        sink.take(&shown);
    }
}

#[cold]
fn mark_request(other: &mut Stats, failed: bool, duration_ns: u64) {
    other.mark_requests(Requests {
        calls: 1,
        errors: failed.into(),
        total_ns: duration_ns.into(),
    });
}

/// Its route and controller are left out: the table takes them from the dimensions. `literals` is
/// its text, if that is to be kept.
pub(super) fn run_texts(traceparent: &str, literals: Option<Raw<'_>>) -> RunTexts {
    let mut text = String::new();
    if let Some(raw) = literals {
        let command = cut(raw.command, MAX_RUN_TEXT);
        text += &String::from_utf8_lossy(command);
        let room = MAX_RUN_TEXT.saturating_sub(raw.command.len());
        text += &String::from_utf8_lossy(cut(raw.comment, room));
        if !raw.parameters.is_empty() {
            text += RunTexts::BEFORE_PARAMETERS;
            text += &String::from_utf8_lossy(cut(raw.parameters, MAX_RUN_PARAMETERS));
        }
    }
    RunTexts {
        traceparent: traceparent.into(),
        text: text.into(),
        ..RunTexts::default()
    }
}

/// Makes a change, and returns by how many bytes the figures grew.
pub(super) fn growth(stats: &mut Stats, change: impl FnOnce(&mut Stats)) -> usize {
    let before = stats.heap_size();
    change(stats);
    stats.heap_size().saturating_sub(before)
}

#[inline(never)]
pub(super) fn add_named(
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

pub(super) fn add_sample(stats: &mut Stats, sample: &Sample<'_>) -> usize {
    let wait = if sample.wait.is_empty() {
        CPU.as_bytes()
    } else {
        sample.wait
    };
    growth(stats, |stats| {
        stats.add_wait(wait, sample.command.duration_ns.max(1))
    })
}
