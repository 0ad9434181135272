//! Events with a `time`: the lines of cmdstat's own `jsonl` log, and those that `send` takes.

use ahash::AHashMap;
use cmdstat_protocol::{Dialect, Syntax};

use crate::logs::event_line::{Record, SyntaxDefaults};
use crate::logs::{Entry, Output, Skip, scaled, split_once};
use crate::normalize::{Normalizer, Options};
use crate::sys::clock::SECOND;

const MAX_KNOWN: usize = 100_000;

pub struct EventLines {
    defaults: SyntaxDefaults,
    normalizer: Normalizer,
    /// The statement log names no dialect, so each fingerprint's is found by trying them.
    dialects: AHashMap<u64, Syntax>,
}

impl EventLines {
    pub fn new(defaults: SyntaxDefaults) -> Self {
        Self {
            defaults,
            normalizer: Normalizer::new(Options::default()),
            dialects: AHashMap::new(),
        }
    }

    /// Returns false if the object is no valid JSON.
    pub fn take(&mut self, object: &[u8], offset: u64, out: &mut Output<'_>) -> bool {
        let Ok(record) = Record::parse(object) else {
            return false;
        };
        if let Err(why) = self.count(&record, offset, out) {
            out.summary.skip(Skip::Damaged, 1);
            (out.summary.damage).get_or_insert(format!("line {}: {why}", out.summary.lines));
        }
        true
    }

    /// The syntax in which a command has this fingerprint, or else the one that is `given`.
    fn syntax(&mut self, command: &[u8], fingerprint: u64, given: Syntax) -> Syntax {
        if self.dialects.len() > MAX_KNOWN {
            self.dialects.clear();
        }
        let all = [given]
            .into_iter()
            .chain(Dialect::ALL.iter().map(|&dialect| dialect.into()));
        let gives_it = |syntax: &Syntax| {
            self.normalizer.normalize(command, *syntax).fingerprint == fingerprint
        };
        *(self.dialects.entry(fingerprint))
            .or_insert_with(|| { all }.find(gives_it).unwrap_or(given))
    }

    fn count(
        &mut self,
        record: &Record<'_>,
        offset: u64,
        out: &mut Output<'_>,
    ) -> Result<(), String> {
        let Some(time) = record.time().map(str::as_bytes) else {
            out.summary.skip(Skip::NoTime, 1);
            return Ok(());
        };
        let time = (out
            .calendar
            .date_time(time)
            .or_else(|| scaled(time, SECOND)))
        .filter(|(ns, rest)| rest.is_empty() && (1..1 << 62).contains(ns));
        let (ended_ns, _) =
            time.ok_or("`time` must be as in 2030-01-02T03:04:05Z, or seconds since 1970")?;
        record.with_entry(&{ self.defaults }, |entry| {
            let (mut entry, path) = (entry, as_request(entry.text, record.fingerprint()));
            let kept = Entry::of(entry.text, entry.labels.syntax);
            (entry.ended_ns, entry.text, entry.cut) = (ended_ns, kept.text, kept.cut);
            match record.fingerprint() {
                Some(fingerprint) => {
                    match path.as_ref().filter(|path| {
                        self.normalizer
                            .normalize(path, Dialect::Http.into())
                            .fingerprint
                            == fingerprint
                    }) {
                        Some(path) => {
                            (entry.text, entry.labels.syntax) = (path, Dialect::Http.into())
                        }
                        None => {
                            entry.labels.syntax =
                                self.syntax(entry.text, fingerprint, entry.labels.syntax)
                        }
                    }
                    // The statement log can have every failure beside the slow statements.
                    if entry.error.is_none() {
                        out.summary.note_duration(entry.duration_ns);
                    }
                }
                // `send`'s lines have passed no threshold.
                None => out.summary.note_duration(0),
            }
            out.summary.is_sampled |= record.is_sampled();
            out.entry(offset, &entry);
        })
    }
}

/// A request's normalised text with a number in place of each `?`, which would begin a query string.
fn as_request(command: &[u8], fingerprint: Option<u64>) -> Option<Vec<u8>> {
    let (_, path) = split_once(command, b" ").filter(|_| fingerprint.is_some())?;
    let is_normalised = fingerprint == Some(twox_hash::XxHash3_64::oneshot(command));
    let numbered = command
        .iter()
        .map(|&byte| if byte == b'?' { b'1' } else { byte });
    (path.starts_with(b"/") && is_normalised).then(|| numbered.collect())
}
