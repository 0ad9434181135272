//! Tells what each message says, and gives it to its session.

use ahash::AHashMap;
use twox_hash::XxHash3_64;

use super::locks::{Locks, Notice};
use super::prefix::Prefix;
use super::session::{Key, Session, Spill, Step};
use super::{Message, Severity, Template, Who, plan};
use crate::logs::{Output, Skip, number, scaled, split_once};
use crate::sys::clock::{MILLISECOND, SECOND};

/// A call is held for so long, by the log's time, for what may still be added to it.
const HELD: u64 = 60 * SECOND;
/// A session is forgotten once it has been quiet for so long.
const QUIET: u64 = 3600 * SECOND;
const MAX_SESSIONS: usize = 20_000;
/// The most bytes of texts in all sessions.
const MAX_BYTES: usize = 64 << 20;
const MAX_SPILLS: usize = 4096;

pub struct Sessions {
    pub prefix: Prefix,
    sessions: AHashMap<Key, Box<Session>>,
    locks: Locks,
    /// The temporary files of statements that have not ended, by a hash of their text. They may be
    /// those of a parallel worker, which has a session of its own.
    spills: AHashMap<u64, Spill>,
    swept_ns: u64,
    /// The bytes of the messages since then.
    unswept: usize,
    /// The latest message of a client's session had its user.
    names_users: bool,
}

/// Reads `statement: TEXT`, `execute NAME/PORTAL: TEXT` and the like.
#[inline]
fn step_of(text: &[u8]) -> Option<(Step<'_>, &[u8])> {
    if let Some(statement) = text.strip_prefix(b"statement: ") {
        return Some((Step::Statement, statement));
    }
    let (verb, rest) = split_once(text, b" ")
        .filter(|(verb, _)| matches!(*verb, b"execute" | b"bind" | b"parse"))?;
    let (name, statement) =
        split_once(rest, b": ").or_else(|| Some((rest.strip_suffix(b":")?, &b""[..])))?;
    let step = match verb {
        b"parse" => Step::Parse,
        b"bind" => Step::Bind,
        _ if name.starts_with(b"fetch from ") => Step::Fetch,
        _ => Step::Execute(split_once(name, b"/").unwrap_or_default().1),
    };
    Some((step, statement))
}

/// Whether a function has written what looks like a statement's record, as with `RAISE LOG`.
/// The server's own have no `STATEMENT`.
#[inline]
fn is_raised(message: &Message) -> bool {
    message.has_context
        && !message.statement.is_empty()
        && message.severity == Severity::Log
        && (message.text.starts_with(b"duration: ") || step_of(&message.text).is_some())
}

/// Whether a message begins as one of a duration does in any language: `Dauer: 0.123 ms`.
fn is_translated_duration(text: &[u8]) -> bool {
    let start = &text[..text.len().min(64)];
    let after = split_once(start, b": ").filter(|(word, _)| !word.trim_ascii_end().contains(&b' '));
    let fraction = after.and_then(|(_, rest)| number(rest)?.1.strip_prefix(b"."));
    fraction.and_then(|digits| Some(digits.len() - number(digits)?.1.len())) == Some(3)
}

/// Reads `user=NAME database=NAME application_name=NAME SSL enabled (…)`.
fn login_of(text: &[u8]) -> Option<Who> {
    let (user, rest) = split_once(text.strip_prefix(b"user=")?, b" database=")?;
    let before = |text, end: &[u8]| split_once(text, end).map_or(text, |(before, _)| before);
    let rest = before(before(rest, b" SSL enabled"), b" GSS (");
    let (database, application) = split_once(rest, b" application_name=").unwrap_or((rest, b""));
    let mut who = Who::default();
    who.set([user, database, application]);
    Some(who)
}

impl Sessions {
    pub fn new(template: Option<Template>) -> Self {
        Self {
            prefix: Prefix::new(template),
            sessions: AHashMap::new(),
            locks: Locks::new(),
            spills: AHashMap::new(),
            swept_ns: 0,
            unswept: 0,
            names_users: false,
        }
    }

    #[inline]
    pub fn take(&mut self, message: &mut Message, out: &mut Output<'_>) {
        if !matches!(message.severity, Severity::Log | Severity::Error) {
            if message.text.starts_with(b"nonstandard use of \\") {
                let session = self.sessions.entry((message.server, message.pid));
                let session = session.or_default();
                (session.backslash_escapes, session.seen_ns) =
                    (true, out.calendar.or_last(message.time_ns));
            }
            let is_translated = message.severity == Severity::Unknown;
            return out.summary.skip(
                if is_translated {
                    Skip::Translated
                } else {
                    Skip::Other
                },
                1,
            );
        }
        if self.is_of_worker(message) || is_raised(message) {
            return out.summary.skip(Skip::Other, 1);
        }
        message.time_ns = out.calendar.or_last(message.time_ns);
        self.unswept += message.text.len() + 256;
        if message.time_ns.abs_diff(self.swept_ns) >= HELD / 4
            || self.unswept > MAX_BYTES / 4
            || self.sessions.len() > MAX_SESSIONS
        {
            self.sweep(message.time_ns, out);
        }
        let key = (message.server, message.pid);
        let session = self.sessions.entry(key).or_default();
        (session.pid, session.seen_ns) = (message.pid, message.time_ns);
        message.who.backslash_escapes = out.backslash_escapes.unwrap_or(session.backslash_escapes);
        if let Some(login) = session
            .login
            .as_ref()
            .filter(|_| message.who.get().contains(&&b""[..]))
        {
            let (own, known) = (message.who.clone(), login.get());
            message.who.set(std::array::from_fn(|at| {
                Some(own.get()[at])
                    .filter(|name| !name.is_empty())
                    .unwrap_or(known[at])
            }));
        }
        let timed = (message
            .text
            .strip_prefix(b"duration: ")
            .filter(|_| message.severity == Severity::Log))
        .and_then(|rest| scaled(rest, MILLISECOND))
        .and_then(|(ns, rest)| Some((ns, rest.strip_prefix(b" ms")?.trim_ascii_start())));
        let Some((duration_ns, rest)) = timed else {
            return self.take_other(message, out);
        };
        if !self.locks.is_empty() {
            self.locks.end(key, None, out);
        }
        let has_run = match step_of(rest) {
            Some((step, text)) => {
                out.summary.note_duration(duration_ns);
                out.summary.lacks_pids |= message.pid == 0 && step == Step::Bind;
                session.timed(message, step, text, duration_ns, out);
                !matches!(step, Step::Parse | Step::Bind)
            }
            None if rest.is_empty() => {
                let has_run = session.duration(message, duration_ns, out);
                has_run
                    .then(|| out.summary.note_duration(duration_ns))
                    .is_some()
            }
            None => {
                match rest.strip_prefix(b"plan:").and_then(plan::read) {
                    Some((text, outline)) => {
                        out.summary
                            .note_duration(duration_ns.max(out.summary.shortest_ns.unwrap_or(0)));
                        session.explain(message, &text, outline, duration_ns, out);
                    }
                    None if rest.starts_with(b"plan:") => out.summary.skip(Skip::UnreadPlan, 1),
                    None => out.summary.skip(Skip::Other, 1),
                }
                false
            }
        };
        if has_run && !self.spills.is_empty() {
            session.claim_spill(|text| self.spills.remove(&XxHash3_64::oneshot(text)));
        }
    }

    /// Whether it is a parallel worker's error, which its leader reports too. A worker has no user.
    #[inline]
    fn is_of_worker(&mut self, message: &Message) -> bool {
        let has_user = !message.who.get()[0].is_empty();
        if message.severity == Severity::Error && !has_user {
            return self.names_users || message.text.starts_with(b"terminating background worker");
        }
        if has_user || message.text.starts_with(b"duration: ") {
            self.names_users = has_user;
        }
        false
    }

    /// A message that has no duration.
    fn take_other(&mut self, message: &Message, out: &mut Output<'_>) {
        let (key, text) = ((message.server, message.pid), &*message.text);
        let Some(session) = self.sessions.get_mut(&key) else {
            return;
        };
        let own_spill = XxHash3_64::oneshot(&message.statement);
        if message.severity == Severity::Error {
            let waited_ns = self.locks.end(key, Some(message), out);
            match message.statement.is_empty() {
                true => out.summary.skip(Skip::Other, 1),
                false => session.fail(
                    message,
                    waited_ns,
                    self.spills.remove(&own_spill).unwrap_or_default(),
                    out,
                ),
            }
        } else if let Some((step, statement)) = step_of(text) {
            session.start(message, step, statement, out);
        } else if let Some(notice) = Notice::read(text) {
            let last_of = |key| {
                self.sessions
                    .get(&key)
                    .map(|session| session.last_statement())
            };
            self.locks.take(&notice, message, last_of, out);
        } else if let Some(file) = text.strip_prefix(b"temporary file: ") {
            let size = split_once(file, b"\", size ").and_then(|(_, size)| number(size));
            let bytes = size.map_or(0, |(bytes, _)| bytes);
            if !session.take_spill(message, bytes) {
                if self.spills.len() >= MAX_SPILLS {
                    self.spills.clear();
                }
                let spill = self.spills.entry(own_spill).or_default();
                *spill = [spill[0].saturating_add(bytes), spill[1] + 1];
            }
        } else {
            if let Some(login) = text.strip_prefix(b"connection authorized: ") {
                // An earlier session may have had the same pid.
                session.finish(out);
                **session = Session::default();
                (session.login, session.seen_ns) = (login_of(login), message.time_ns);
            } else if text.starts_with(b"disconnection: ") {
                session.finish(out);
                self.sessions.remove(&key);
            }
            out.summary.skip(
                if is_translated_duration(text) {
                    Skip::Translated
                } else {
                    Skip::Other
                },
                1,
            );
        }
    }

    /// Counts the calls that have been held for long enough, and forgets sessions to stay within limits.
    #[cold]
    fn sweep(&mut self, now_ns: u64, out: &mut Output<'_>) {
        (self.swept_ns, self.unswept) = (now_ns, 0);
        let mut sessions = Vec::from_iter(self.sessions.drain());
        sessions.sort_unstable_by_key(|(key, session)| (std::cmp::Reverse(session.seen_ns), *key));
        let mut bytes = 0;
        for (key, mut session) in sessions {
            session.release(now_ns.saturating_sub(HELD), out);
            let has_room =
                self.sessions.len() < MAX_SESSIONS / 2 && bytes + session.size() < MAX_BYTES;
            if has_room && (session.is_running() || now_ns.abs_diff(session.seen_ns) < QUIET) {
                bytes += session.size();
                self.sessions.insert(key, session);
            } else {
                session.finish(out);
            }
        }
    }

    /// Counts all calls that have ended.
    pub fn release(&mut self, out: &mut Output<'_>) {
        (self.sessions.values_mut()).for_each(|session| session.release(u64::MAX, out));
    }

    pub fn finish(&mut self, out: &mut Output<'_>) {
        self.locks.finish(out);
        let mut sessions = Vec::from_iter(self.sessions.drain());
        sessions.sort_unstable_by_key(|(key, session)| (session.seen_ns, *key));
        sessions
            .iter_mut()
            .for_each(|(_, session)| session.finish(out));
    }
}
