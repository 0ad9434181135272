//! Makes calls of one session's messages.
//!
//! A call can be spread over several: `parse`, `bind` and `execute` each have a duration, a portal
//! is fetched from again, the text may come before the duration, and a plan or a temporary file
//! is logged before or after it. So a session holds its last call until the next one begins.

use cmdstat_protocol::Dialect;

use super::{Message, Who, errors};
use crate::logs::{Entry, Output, Skip, redact, set};
use crate::sys::clock::{MILLISECOND, SECOND};

/// A server, and a process of it.
pub type Key = (u64, u32);

/// The most statements that have been parsed and not yet run.
const MAX_PARSED: usize = 64;
/// A bind that took so long may be in the log for being slow, though the log has quick statements too.
const SLOW_BIND: u64 = 10 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'a> {
    /// A simple query.
    Statement,
    Parse,
    Bind,
    /// With the name of its portal.
    Execute(&'a [u8]),
    Fetch,
}

/// Temporary files: their bytes, and their number.
pub type Spill = [u64; 2];

#[derive(Default)]
pub struct Call {
    /// It has yet to be counted.
    is_held: bool,
    offset: u64,
    ended_ns: u64,
    duration_ns: u64,
    query_id: u64,
    who: Who,
    text: Vec<u8>,
    plan: String,
    spill: Spill,
    nested: bool,
    /// It ran by the extended protocol; and in a portal with a name, which others may run beside.
    is_extended: bool,
    has_portal: bool,
}

impl Call {
    #[inline]
    fn begin(&mut self, message: &Message, text: &[u8], duration_ns: u64) {
        (self.is_held, self.offset, self.ended_ns) = (true, message.offset, message.time_ns);
        (self.duration_ns, self.query_id) = (duration_ns, message.query_id);
        (self.spill, self.nested, self.is_extended, self.has_portal) =
            ([0; 2], false, false, false);
        self.who.names.clone_from(&message.who.names);
        (self.who.ends, self.who.backslash_escapes) =
            (message.who.ends, message.who.backslash_escapes);
        set(&mut self.text, text);
        self.plan.clear();
    }

    #[inline]
    fn holds(&self, text: &[u8]) -> bool {
        self.is_held && self.text == text
    }

    #[inline]
    fn count(&mut self, pid: u32, error: Option<&str>, out: &mut Output<'_>) {
        if !std::mem::take(&mut self.is_held) {
            return;
        }
        let counters = [("temp_bytes", self.spill[0]), ("temp_files", self.spill[1])];
        let entry = Entry {
            ended_ns: self.ended_ns,
            duration_ns: self.duration_ns,
            labels: self.who.labels(pid),
            error,
            nested: self.nested,
            query_id: Some(self.query_id).filter(|&id| id != 0),
            counters: if self.spill[1] > 0 { &counters } else { &[] },
            plan: &self.plan,
            ..Entry::of(&self.text, Dialect::Postgres.into())
        };
        out.entry(self.offset, &entry);
    }
}

#[derive(Default)]
pub struct Session {
    pub pid: u32,
    /// Its labels as `log_connections` gave them.
    pub login: Option<Who>,
    pub seen_ns: u64,
    /// The server has warned that a backslash escapes in its strings.
    pub backslash_escapes: bool,
    /// Its last call, which has the last statement's text also once it is counted.
    last: Call,
    /// An earlier call whose portal may be fetched from again.
    suspended: Call,
    /// A statement that has been parsed or bound, and which of the two.
    prepared: Call,
    is_bound: bool,
    /// The hashes of statements that were only parsed, with the time that this took.
    parsed: Vec<(u64, u64)>,
    /// A statement that `log_statement` has logged, whose duration may follow; and whether it is a fetch.
    started: Call,
    is_fetch: bool,
    /// The last two durations that had no text: those of a parse and a bind, if an execute follows.
    bare_ns: [u64; 2],
    /// A plan whose statement's duration may follow.
    explained: Call,
}

fn hash(text: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(text)
}

impl Session {
    pub fn last_statement(&self) -> (&Who, &[u8]) {
        (
            self.login
                .as_ref()
                .filter(|_| self.last.text.is_empty())
                .unwrap_or(&self.last.who),
            &self.last.text,
        )
    }

    /// A message with a duration and a text.
    #[inline]
    pub fn timed(
        &mut self,
        message: &Message,
        step: Step<'_>,
        text: &[u8],
        duration_ns: u64,
        out: &mut Output<'_>,
    ) {
        self.drop_started(out);
        match step {
            Step::Parse | Step::Bind => {
                self.prepare(message, step == Step::Bind, text, duration_ns, out)
            }
            _ => self.run(message, step, text, duration_ns, out),
        }
    }

    fn prepare(
        &mut self,
        message: &Message,
        is_bind: bool,
        text: &[u8],
        mut duration_ns: u64,
        out: &mut Output<'_>,
    ) {
        let mut offset = message.offset;
        if is_bind && !self.is_bound && self.prepared.holds(text) {
            (offset, duration_ns) = (
                self.prepared.offset,
                duration_ns.saturating_add(self.prepared.duration_ns),
            );
        } else {
            self.drop_prepared(out);
        }
        self.prepared.begin(message, text, duration_ns);
        (self.prepared.offset, self.is_bound) = (offset, is_bind);
    }

    /// Whether the parse or bind at hand is a call even if no execute follows, since that may have
    /// been too quick to be logged. Each session can have a threshold of its own.
    #[inline]
    fn counts_without_execute(&self, out: &Output<'_>) -> bool {
        out.summary.is_only_slow() || (self.is_bound && self.prepared.duration_ns >= SLOW_BIND)
    }

    /// No execute has followed a parse or a bind.
    #[inline]
    fn drop_prepared(&mut self, out: &mut Output<'_>) {
        if self.counts_without_execute(out) {
            self.prepared.count(self.pid, None, out);
        } else if std::mem::take(&mut self.prepared.is_held)
            && !self.is_bound
            && self.parsed.len() < MAX_PARSED
        {
            self.parsed
                .push((hash(&self.prepared.text), self.prepared.duration_ns));
        }
    }

    #[inline]
    fn drop_started(&mut self, out: &mut Output<'_>) {
        out.summary.skip(
            Skip::NoDuration,
            std::mem::take(&mut self.started.is_held).into(),
        );
    }

    #[inline]
    fn run(
        &mut self,
        message: &Message,
        step: Step<'_>,
        text: &[u8],
        mut duration_ns: u64,
        out: &mut Output<'_>,
    ) {
        if step == Step::Fetch {
            if let Some(call) = [&mut self.last, &mut self.suspended]
                .into_iter()
                .find(|call| call.holds(text))
            {
                (call.ended_ns, call.duration_ns) = (
                    message.time_ns,
                    call.duration_ns.saturating_add(duration_ns),
                );
                return;
            }
            // In a log of slow statements, its first execute may have been too quick.
            if !out.summary.is_only_slow() || self.last.text == text {
                return out.summary.skip(Skip::LateFetch, 1);
            }
        }
        // A record that would have counted by itself gives the call its offset.
        let mut offset = message.offset;
        if step != Step::Statement && self.prepared.holds(text) {
            duration_ns = duration_ns.saturating_add(self.prepared.duration_ns);
            offset = if self.counts_without_execute(out) {
                self.prepared.offset
            } else {
                offset
            };
            self.prepared.is_held = false;
        }
        self.drop_prepared(out);
        if !self.parsed.is_empty() {
            let own = hash(text);
            let parsed = self.parsed.extract_if(.., |(known, _)| *known == own);
            duration_ns = parsed.fold(duration_ns, |sum, (_, ns)| sum.saturating_add(ns));
        }
        self.end_last(out);
        self.last.begin(message, text, duration_ns);
        self.last.is_extended = step != Step::Statement;
        self.last.has_portal = matches!(step, Step::Execute([_, ..]) | Step::Fetch);
        // The plan of an `EXECUTE` has the text of its `PREPARE`.
        let executes_it =
            || redact::verb(text) == b"EXECUTE" && redact::verb(&self.explained.text) == b"PREPARE";
        if self.explained.is_held && (self.explained.text == text || executes_it()) {
            (self.explained.is_held, offset) = (false, offset.min(self.explained.offset));
            std::mem::swap(&mut self.last.plan, &mut self.explained.plan);
        }
        self.explained.count(self.pid, None, out);
        self.last.offset = offset;
    }

    #[inline]
    fn end_last(&mut self, out: &mut Output<'_>) {
        if self.last.is_held && self.last.has_portal {
            std::mem::swap(&mut self.last, &mut self.suspended);
        }
        self.last.count(self.pid, None, out);
    }

    /// A statement's text, as it starts.
    pub fn start(&mut self, message: &Message, step: Step<'_>, text: &[u8], out: &mut Output<'_>) {
        self.drop_started(out);
        let bare_ns = std::mem::take(&mut self.bare_ns);
        let before_ns = if step == Step::Statement {
            0
        } else {
            bare_ns[0].saturating_add(bare_ns[1])
        };
        out.summary.skip(
            Skip::NoText,
            bare_ns
                .iter()
                .filter(|&&ns| ns > 0 && before_ns == 0)
                .count() as u64,
        );
        self.started.begin(message, text, before_ns);
        (self.started.is_extended, self.is_fetch) = (step != Step::Statement, step == Step::Fetch);
        self.started.has_portal = matches!(step, Step::Execute([_, ..]));
    }

    /// A duration with no text. Returns whether it has ended a statement.
    pub fn duration(&mut self, message: &Message, duration_ns: u64, out: &mut Output<'_>) -> bool {
        if !std::mem::take(&mut self.started.is_held) {
            out.summary
                .skip(Skip::NoText, u64::from(self.bare_ns[0] > 0));
            self.bare_ns = [self.bare_ns[1], duration_ns.max(1)];
            return false;
        }
        let step = match (self.is_fetch, self.started.is_extended) {
            (true, _) => Step::Fetch,
            (_, true) => Step::Execute(if self.started.has_portal {
                b"named"
            } else {
                b""
            }),
            (_, false) => Step::Statement,
        };
        let text = std::mem::take(&mut self.started.text);
        self.run(
            message,
            step,
            &text,
            duration_ns.saturating_add(self.started.duration_ns),
            out,
        );
        self.started.text = text;
        true
    }

    /// The call that has just ended, if what is logged when its portal is closed may still follow.
    fn closing(&mut self, time_ns: u64) -> Option<&mut Call> {
        let is_next_bound = self.prepared.is_held && self.is_bound;
        let is_closing = self.last.is_held && self.last.is_extended && !is_next_bound;
        (is_closing && time_ns.abs_diff(self.last.ended_ns) <= 10 * SECOND)
            .then_some(&mut self.last)
    }

    /// What auto_explain has logged. It is a call of its own, unless its statement's duration is logged too.
    pub fn explain(
        &mut self,
        message: &Message,
        text: &[u8],
        plan: String,
        duration_ns: u64,
        out: &mut Output<'_>,
    ) {
        let is_its = |call: &&mut Call| {
            call.text == text
                && call.plan.is_empty()
                && duration_ns <= call.duration_ns.saturating_add(MILLISECOND)
        };
        if let Some(call) = self.closing(message.time_ns).filter(is_its) {
            call.plan = plan;
            return;
        }
        // A cursor's plan comes when it is closed, with the time that its fetches have already.
        if !self.last.text.is_empty() && redact::verb(text) == b"DECLARE" {
            return out.summary.skip(Skip::Other, 1);
        }
        // Each statement of a string of several has a plan, with the text of them all.
        let has_several = text
            .trim_ascii_end()
            .split_last()
            .is_some_and(|(_, start)| start.contains(&b';'));
        if has_several && self.explained.holds(text) {
            self.explained.duration_ns = self.explained.duration_ns.saturating_add(duration_ns);
            return;
        }
        self.explained.count(self.pid, None, out);
        self.explained.begin(message, text, duration_ns);
        (self.explained.plan, self.explained.nested) = (plan, message.has_context);
    }

    /// Gives a temporary file to the call that has just ended, if it is that call's.
    pub fn take_spill(&mut self, message: &Message, bytes: u64) -> bool {
        let is_its =
            |call: &&mut Call| message.statement.is_empty() || message.statement == call.text;
        let call = self.closing(message.time_ns).filter(is_its);
        call.map(|call| call.spill = [call.spill[0].saturating_add(bytes), call.spill[1] + 1])
            .is_some()
    }

    /// Gives the last call the temporary files that `spill_of` has for its text.
    pub fn claim_spill(&mut self, spill_of: impl FnOnce(&[u8]) -> Option<Spill>) {
        if let Some([bytes, files]) = self
            .last
            .is_held
            .then(|| spill_of(&self.last.text))
            .flatten()
        {
            self.last.spill = [
                self.last.spill[0].saturating_add(bytes),
                self.last.spill[1] + files,
            ];
        }
    }

    /// An error with its statement. No duration is logged for that, so it has only the time that is
    /// known otherwise: since its start was logged, or what it has waited for a lock.
    pub fn fail(&mut self, message: &Message, waited_ns: u64, spill: Spill, out: &mut Output<'_>) {
        let own_code = message
            .code
            .as_ref()
            .and_then(|code| str::from_utf8(code).ok());
        let code = own_code.unwrap_or_else(|| errors::code_of(&message.text));
        let mut duration_ns = waited_ns;
        // An earlier record of the same text may be of an earlier run, with the session idle since.
        // It is this run's if it is a simple query's start, or if every run's end is logged.
        let logs_every_end = out.summary.shortest_ns.is_some() && !out.summary.is_only_slow();
        let is_this_run = [
            self.is_bound && logs_every_end,
            !self.started.is_extended || logs_every_end,
        ];
        let earlier = [&mut self.prepared, &mut self.started];
        for (before, is_this_run) in earlier.into_iter().zip(is_this_run) {
            if before.holds(&message.statement) {
                let since_ns = match is_this_run {
                    true => message.time_ns.saturating_sub(before.ended_ns),
                    false => 0,
                };
                before.is_held = false;
                duration_ns = duration_ns.max(since_ns.saturating_add(before.duration_ns));
            }
        }
        self.explained.is_held &= self.explained.text != message.statement;
        self.end_last(out);
        let text = match errors::is_of_parser(code, &message.text) {
            true => redact::verb(&message.statement),
            false => &message.statement,
        };
        self.last.begin(message, text, duration_ns);
        self.last.spill = spill;
        self.last.count(self.pid, Some(code), out);
    }

    /// Counts the calls that ended before a time.
    pub fn release(&mut self, before_ns: u64, out: &mut Output<'_>) {
        for call in [&mut self.suspended, &mut self.last, &mut self.explained] {
            if call.ended_ns < before_ns {
                call.count(self.pid, None, out);
            }
        }
    }

    /// Whether the end of a statement is still to come.
    pub fn is_running(&self) -> bool {
        self.prepared.is_held || self.started.is_held
    }

    /// The bytes of its texts.
    pub fn size(&self) -> usize {
        let calls = [
            &self.last,
            &self.suspended,
            &self.prepared,
            &self.started,
            &self.explained,
        ];
        calls
            .iter()
            .map(|call| call.text.capacity() + call.plan.capacity())
            .sum()
    }

    pub fn finish(&mut self, out: &mut Output<'_>) {
        self.release(u64::MAX, out);
        self.drop_prepared(out);
        self.drop_started(out);
        out.summary.skip(
            Skip::NoText,
            self.bare_ns.iter().filter(|&&ns| ns > 0).count() as u64,
        );
    }
}
