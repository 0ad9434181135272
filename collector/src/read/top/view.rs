//! The figures of one refresh. A pause keeps them, while the meter goes on.

use std::rc::Rc;
use std::sync::Arc;

use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::Stats;

use super::change::{Id, Load};
use crate::read::activity;
use crate::read::reading::Reading;
use crate::read::rows::{Sort, Subject};
use crate::read::warnings::Warnings;

/// The columns that can be sorted by, from left to right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Figure {
    #[default]
    #[value(alias = "total")]
    Time,
    Calls,
    Mean,
    P50,
    P99,
    Errors,
    Rows,
}

impl Figure {
    pub fn name(self) -> &'static str {
        ["time", "calls", "mean", "p50", "p99", "errors", "rows"][self as usize]
    }

    pub fn value(self, stats: &Stats) -> f64 {
        let sort = match self {
            Self::Time => Sort::Total,
            Self::Calls => Sort::Calls,
            Self::Mean => Sort::Mean,
            Self::P50 => Sort::P50,
            Self::P99 => Sort::P99,
            Self::Errors => Sort::Errors,
            Self::Rows => Sort::Rows,
        };
        sort.value(stats)
    }
}

pub struct Entry {
    pub id: Id,
    pub command: Arc<str>,
    /// Within the window.
    pub recent: Stats,
    pub lifetime: Stats,
    /// Its time for each unit of time, step by step, the newest first.
    pub trend: Vec<f32>,
}

impl Entry {
    pub fn stats(&self, lifetime: bool) -> &Stats {
        if lifetime {
            &self.lifetime
        } else {
            &self.recent
        }
    }
}

pub struct View {
    pub reading: Rc<Reading>,
    pub entries: Vec<Entry>,
    /// 0 until two readings have been compared.
    pub window_ns: u64,
    pub recent: Load,
    pub lifetime: Load,
    pub trend: Vec<f32>,
    pub warnings: Warnings,
    pub subject: Subject,
}

impl View {
    /// The load, and the time that it took to gather.
    pub fn load(&self, lifetime: bool) -> (Load, u64) {
        let collector = &self.reading.snapshot.collector;
        let until_ns = collector.taken_ns.saturating_add(self.reading.elapsed_ns());
        match lifetime {
            true => (self.lifetime, until_ns.saturating_sub(collector.since_ns)),
            false => (self.recent, self.window_ns),
        }
    }

    /// The backends that are not idle and have `text`, in lower case, in a command or a label.
    pub fn busy_backends(&self, text: &str) -> Vec<activity::Row<'_>> {
        let mut rows = activity::rows(&self.reading);
        rows.retain(|activity::Row { backend, .. }| {
            let labels = [&*backend.service, &backend.database, &backend.user];
            let mut texts = labels.into_iter().chain([&*backend.command]);
            backend.state != State::Idle
                && (self.subject).admits(labels, &backend.command, backend.fingerprint)
                && texts.any(|it| contains(it, text))
        });
        rows
    }
}

pub fn contains(text: &str, lower_case: &str) -> bool {
    lower_case.is_empty() || text.to_lowercase().contains(lower_case)
}
