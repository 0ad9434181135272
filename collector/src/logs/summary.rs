//! What was read from one log, what was used and what was skipped; and why a log gave nothing.

use super::Entry;
use crate::model::Range;
use crate::model::human::{self, count, duration, plural};
use crate::sys::clock::MILLISECOND;

/// Why something in a log was not counted.
#[derive(Clone, Copy, Debug)]
pub enum Skip {
    /// A line that is no part of any record.
    Line,
    /// A record that says nothing of a statement, such as a checkpoint's.
    Other,
    Damaged,
    CutEnd,
    NoDuration,
    NoText,
    /// A message of PostgreSQL's that is not in English.
    Translated,
    /// An event in JSON that does not say when it happened.
    NoTime,
    /// The time of a fetch whose statement had been counted already.
    LateFetch,
    /// A `STATEMENT` or `DETAIL` line that follows a message of another process.
    Stray,
    /// A plan of auto_explain's that is neither text nor JSON.
    UnreadPlan,
}

/// What is skipped for each reason: a noun, and the words after it.
const SKIPPED: [(&str, &str); 11] = [
    ("line", " of no known form"),
    ("record", " about other things"),
    ("damaged record", ""),
    ("last record", " that is cut short"),
    ("statement", " with no duration"),
    ("duration", " with no statement"),
    ("record", " in another language"),
    ("event", " with no `time`"),
    ("late fetch", " from a portal"),
    ("line", " with no message of the same process"),
    ("plan", " in a form that is not read"),
];

#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// `None` if it is not known.
    pub format: Option<String>,
    pub lines: u64,
    pub calls: u64,
    pub errors: u64,
    pub lock_waits: u64,
    pub plans: u64,
    /// The calls that an earlier import has counted.
    pub known: u64,
    /// From the first entry to the last.
    pub range: Option<Range>,
    /// The shortest duration that the log gives, also for what was not counted.
    pub(super) shortest_ns: Option<u64>,
    /// Only a random part of the statements was logged.
    pub(super) is_sampled: bool,
    pub(super) has_unnamed_fields: bool,
    /// It has calls of several records, and no pid that says which belong together.
    pub(super) lacks_pids: bool,
    /// The user has given the prefix.
    pub(super) has_template: bool,
    /// Not all of the file could be unpacked, which is why it may seem empty.
    pub is_damaged: bool,
    /// What is wrong with the first damaged record, if that is known.
    pub(super) damage: Option<String>,
    pub(super) guesses: Vec<String>,
    skipped: [u64; SKIPPED.len()],
}

impl Summary {
    #[inline]
    pub(super) fn count(&mut self, entry: &Entry<'_>) {
        let (since_ns, until_ns) = (entry.ended_ns, entry.ended_ns + 1);
        let range = self.range.get_or_insert(Range { since_ns, until_ns });
        (range.since_ns, range.until_ns) =
            (range.since_ns.min(since_ns), range.until_ns.max(until_ns));
        self.lock_waits += u64::from(entry.wait.is_some());
        self.calls += u64::from(entry.wait.is_none());
        self.errors += u64::from(entry.error.is_some());
        self.plans += u64::from(!entry.plan.is_empty());
    }

    #[inline]
    pub(super) fn note_duration(&mut self, ns: u64) {
        self.shortest_ns = Some(self.shortest_ns.map_or(ns, |shortest| shortest.min(ns)));
    }

    /// A server that logs every statement logs some that take under a millisecond, and the least
    /// threshold that PostgreSQL can be given is one.
    #[inline]
    pub(super) fn is_only_slow(&self) -> bool {
        self.shortest_ns.is_some_and(|ns| ns >= MILLISECOND)
    }

    #[inline]
    pub(super) fn skip(&mut self, why: Skip, number: u64) {
        self.skipped[why as usize] += number;
    }

    pub(super) fn skip_line(&mut self, text: &[u8]) {
        self.skip(Skip::Line, u64::from(!text.trim_ascii().is_empty()));
    }

    fn has(&self, why: Skip) -> bool {
        self.skipped[why as usize] > 0
    }

    fn is_mysql(&self) -> bool {
        self.format
            .as_ref()
            .is_some_and(|name| name.contains("MySQL"))
    }

    /// What was read, used and skipped.
    pub fn account(&self) -> String {
        let mut text = format!("read {}", plural(self.lines, "line"));
        text.extend(self.format.iter().map(|format| format!(" of {format}")));
        text += &format!("; used {}", plural(self.calls, "statement"));
        let parts = [(self.errors, "failed"), (self.plans, "with a plan")];
        let parts = parts.into_iter().filter(|(number, _)| *number > 0);
        text.extend(parts.map(|(number, what)| format!(", {} {what}", count(number))));
        text.extend(
            (self.lock_waits > 0)
                .then(|| format!(", and {}", plural(self.lock_waits, "lock wait"))),
        );
        text.extend(self.range.map(|range| format!(", {}", human::range(range))));
        let known = [(self.known, ("statement", " imported before"))];
        let skipped = known
            .into_iter()
            .chain(self.skipped.into_iter().zip(SKIPPED));
        let skipped = skipped.filter(|(number, _)| *number > 0);
        let skipped =
            Vec::from_iter(skipped.map(|(number, (noun, rest))| plural(number, noun) + rest));
        text.extend((!skipped.is_empty()).then(|| format!("; skipped {}", skipped.join(", "))));
        text
    }

    /// What every report on this log must say, since the log does not have every statement.
    pub fn limits(&self) -> Vec<String> {
        let setting = match &self.format {
            _ if self.is_mysql() => "long_query_time",
            Some(name) if name.contains("PostgreSQL") => "log_min_duration_statement",
            _ => "--log-min-duration",
        };
        let only_slow = self.shortest_ns.filter(|_| self.is_only_slow()).map(|ns| {
            format!(
                "only slow statements seem to be logged, the fastest of {}, so the figures cover only those: {setting} = 0 logs all",
                duration(ns as f64)
            )
        });
        let only_errors = (self.shortest_ns.is_none() && self.errors > 0).then(|| {
            format!("the log has no durations, so the figures cover only failed statements: set {setting}, to 0 for all")
        });
        let sampled = (self.is_sampled).then(|| {
            "the log has only a sample of the statements, so the figures cover only that".into()
        });
        [only_slow, only_errors, sampled]
            .into_iter()
            .flatten()
            .collect()
    }

    /// What the user should know or change.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.has(Skip::Translated) {
            warnings.push(
                "its messages are not in English: set lc_messages = 'C' on the server".into(),
            );
        } else if self.calls + self.known == 0 {
            warnings.extend((self.lines > 0 || !self.is_damaged).then(|| self.why_empty().into()));
        } else if self.has(Skip::NoText) || self.has(Skip::NoDuration) {
            warnings.push("some statements lack their text or their duration: log_min_duration_statement = 0 logs both for all".into());
        }
        let hints = [
            (
                self.has(Skip::UnreadPlan),
                "its plans cannot be read: set auto_explain.log_format to text or json",
            ),
            (
                self.has(Skip::Stray),
                "some lines follow a message of another process, so errors may be missing: if the pid has been mistaken, give --log-line-prefix",
            ),
            (
                self.lacks_pids,
                "its lines have no pid, so a call may lack its parse and bind times: add %p to log_line_prefix",
            ),
        ];
        warnings.extend(
            hints
                .into_iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, hint)| hint.into()),
        );
        if self.has(Skip::CutEnd) && !(self.has_template && self.format.is_none()) {
            warnings.push("it ends in the middle of a record or with no line feed, so its last record is left out".into());
        }
        warnings.extend(
            self.damage
                .iter()
                .map(|why| format!("it has damaged records; the first: {why}")),
        );
        if self.calls > 0 {
            warnings.extend((self.has_unnamed_fields).then(|| {
                "its lines begin with names that could be users or databases: --log-line-prefix says which they are".into()
            }));
            warnings.extend(self.guesses.iter().cloned());
        }
        warnings
    }

    fn why_empty(&self) -> &'static str {
        match &self.format {
            _ if self.has(Skip::NoTime) => {
                "its events have no `time`: `cmdstat send` reports such lines to a collector"
            }
            None if self.lines == 0 && !self.has(Skip::CutEnd) => "it is empty",
            None if self.has_template => {
                "no line begins as --log-line-prefix says: copy the setting from the server, or leave the flag out"
            }
            None => {
                "it is no log that import knows: those are PostgreSQL's, the slow log of MySQL and MariaDB, and \
                 cmdstat's own in jsonl"
            }
            _ if self.is_mysql() => {
                "it has no statement with a Query_time: if it is a slow log, lower long_query_time; a general log has no durations"
            }
            _ if self.has(Skip::NoText) => {
                "its durations have no statements: set log_min_duration_statement = 0 on the server, rather than log_duration"
            }
            Some(name) if name.contains("PostgreSQL") => {
                "it has no statement with a duration: set log_min_duration_statement on the server, to 0 for all"
            }
            Some(_) => "it has no usable event",
        }
    }
}
