//! `/metrics`.
//!
//! Prometheus takes any fall of a counter for a restart from zero, and so reports the counter's
//! whole value as new events. The collector's figures do fall: by late datagrams, evictions,
//! crashes and resets. So the counters here are the sums of those figures' rises, and they are
//! saved before they are shown.

mod breakdown;
mod command_counters;
mod commands;
mod counters;
mod gauges;
mod ranking;
mod state;
mod sums;
#[cfg(test)]
mod tests;
mod text;

use std::path::PathBuf;

pub use self::state::default_path as default_state;
use self::state::{State, StateFile};
use self::text::Exposition;
use crate::query::Dataset;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// How a snapshot follows on the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Continuity {
    /// The same collector process wrote this snapshot and the last.
    Next,
    /// Another process carried on, perhaps from an older snapshot.
    Restarted,
    /// The statistics began anew, so all that they hold is new.
    Anew,
    /// Older statistics were put back. What is new in them cannot be told.
    Restored,
}

pub struct Exporter {
    state: State,
    file: StateFile,
    max_commands: usize,
    /// The state comes from the file, and has not yet been held against a snapshot.
    resumed: bool,
}

impl Exporter {
    pub fn resume(max_commands: usize, path: Option<PathBuf>) -> Self {
        let mut file = StateFile::new(path);
        Self {
            state: file.load(),
            file,
            max_commands,
            resumed: true,
        }
    }

    /// Without a dataset, the counters stand still and the gauges are left out.
    pub fn scrape(&mut self, dataset: Option<&Dataset>) -> String {
        let collector = dataset.and_then(Dataset::live_source);
        if let (Some(dataset), Some(collector)) = (dataset, collector) {
            let (status, now) = (&collector.status, collector.now.monotonic);
            if std::mem::take(&mut self.resumed) && !self.state.belongs_to(status) {
                self.state = State::default();
            }
            // The checkpoint stands in for a snapshot that may be back with the next scrape.
            if collector.fallback.is_none() || self.state.is_before(status) {
                (self.state).advance(status, &dataset.groups, self.max_commands, now);
            }
        }
        let saved = self.file.save(&self.state);
        let mut out = Exposition::default();
        gauges::write(&mut out, collector, saved);
        self.state.write(&mut out);
        out.finish()
    }
}
