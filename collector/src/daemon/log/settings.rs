//! What the operator chose for the log.

use std::time::Duration;

use super::{Format, Target};
use crate::model::Usage;
use crate::model::units::size;

/// A total size may be this many times the size of a file. Each rotation renames every file.
const MAX_FILES: u64 = 1000;
/// A chunk and its header must fit in a datagram.
const MAX_DATAGRAM_CHUNK: u64 = 60 << 10;

/// Each is the flag of its name in `docs/reference/log.md`. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub targets: Vec<Target>,
    pub min_duration: Duration,
    pub failures: bool,
    pub sample_rate: Option<f64>,
    pub format: Format,
    pub window: Duration,
    pub queue: u64,
    pub rotate_size: Option<u64>,
    pub total_size: Option<u64>,
    pub fsync: bool,
    /// The number that RFC 5424 gives it.
    pub facility: u8,
    pub tag: String,
    pub chunk_size: Option<u64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            targets: Vec::new(),
            min_duration: Duration::from_millis(100),
            failures: false,
            sample_rate: None,
            format: Format::Jsonl,
            window: Duration::from_millis(750),
            queue: 64 << 20,
            rotate_size: None,
            total_size: None,
            fsync: false,
            facility: 16,
            tag: "cmdstat".into(),
            chunk_size: None,
        }
    }
}

impl Settings {
    /// Refuses settings that contradict each other.
    pub(super) fn check(&self) -> Result<(), Usage> {
        let wrong = |what: String| Err(Usage(what));
        let targets = &self.targets;
        for (at, target) in targets.iter().enumerate() {
            if let Some(first) = targets[..at]
                .iter()
                .find(|earlier| earlier.is_same_as(target))
            {
                return wrong(format!(
                    "--log {first} and --log {target} name one destination twice"
                ));
            }
        }
        if self.min_duration.is_zero() && self.sample_rate.is_some_and(|rate| rate < 1.0) {
            return wrong(
                "--log-sample-rate thins the commands that are faster than --log-min-duration, \
                 and none is faster than 0: raise --log-min-duration"
                    .into(),
            );
        }
        if let Some(total) = self.total_size
            && (self.rotate_size).is_none_or(|file| !(2..=MAX_FILES).contains(&(total / file)))
        {
            return wrong(format!(
                "--log-total-size must be 2 to {MAX_FILES} times --log-rotate-size"
            ));
        }
        match targets.iter().find(|target| target.takes_datagrams()) {
            Some(target) if self.chunk_size > Some(MAX_DATAGRAM_CHUNK) => wrong(format!(
                "--syslog-chunk-size can be at most {} for {target}",
                size(MAX_DATAGRAM_CHUNK)
            )),
            _ => Ok(()),
        }
    }
}
