//! Every reader's questions, and their answers.
//!
//! ```text
//! Query ─▶ Dataset ─┬─▶ Report, Details, Load    rows and series
//!                   ├─▶ Diff                     changes between two datasets
//!                   └─▶ Meter                    rates from one dataset to the next
//! CollectorState ─────▶ Activity, StatusReport
//! ```
//!
//! An answer has its warnings, and serialises as the JSON that the commands and the API give.

pub mod activity;
mod collector;
mod dataset;
mod details;
pub mod diff;
mod filter;
mod load;
pub mod meter;
mod report;
mod rows;
pub mod status;
mod timeline;
mod warnings;
mod when;

use std::path::PathBuf;

use anyhow::bail;

pub use collector::{CollectorState, Condition};
pub use dataset::{Dataset, Scope};
pub use details::{Details, find_command};
pub use filter::Filter;
pub use load::Load;
pub use report::Report;
pub use rows::{Labels, Row};
pub use timeline::{Period, STEPS};
pub use warnings::{Warning, Warnings};
pub use when::{When, Window};

use crate::model::{Dimension, DimensionSet, Figure, Range, Usage, escape};
use crate::store::clickhouse::Fleet;
use crate::store::dir::Dir;
use crate::store::history::History;
use crate::store::snapshot::Part;
use crate::sys::clock::Now;

/// Where figures come from.
pub enum Source {
    /// Its snapshot, or its history if there is a window.
    Collector(Dir),
    /// Saved snapshots, added up. A collector's directory stands for its snapshot.
    Files(Vec<PathBuf>),
    Fleet(Box<Fleet>),
}

/// Which figures to read, and how to make rows of them.
pub struct Query {
    pub source: Source,
    pub window: Window,
    pub filter: Filter,
    /// The dimensions that rows are kept apart by. Over the others, a command's groups are merged.
    pub by: DimensionSet,
    /// Largest first.
    pub sort: Figure,
    /// The most rows.
    pub limit: usize,
}

impl Query {
    /// For every command of a source, the costliest first.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            window: Window::default(),
            filter: Filter::default(),
            by: DimensionSet::default(),
            sort: Figure::Total,
            limit: usize::MAX,
        }
    }

    /// Reads the source, within the window.
    pub fn dataset(&self) -> anyhow::Result<Dataset> {
        self.check()?;
        match (&self.source, self.window.range(Now::read().wall)?) {
            (Source::Collector(dir), None) => Dataset::whole(dir),
            (Source::Collector(dir), Some(range)) => {
                let collector = CollectorState::read(dir, Part::Status)?.0;
                let history = History::open(dir, &collector.status)?;
                Dataset::window(collector, &history, range)
            }
            (Source::Files(paths), _) => Dataset::of_files(paths),
            (Source::Fleet(fleet), range) => {
                Dataset::of_fleet(fleet, range.unwrap_or(Range::since(0)), self.by)
            }
        }
    }

    fn check(&self) -> anyhow::Result<()> {
        if self.by.contains(Dimension::Host) && !matches!(self.source, Source::Fleet(_)) {
            let message = "only a fleet, read with --clickhouse, has hosts to keep apart";
            bail!(Usage(message.into()));
        }
        Ok(())
    }
}

/// An answer as a JSON document, safe to print on a terminal.
pub fn json(answer: &impl serde::Serialize) -> anyhow::Result<String> {
    let mut text = serde_json::to_string_pretty(answer)?;
    text.push('\n');
    Ok(match escape::in_json(&text) {
        std::borrow::Cow::Borrowed(_) => text,
        std::borrow::Cow::Owned(escaped) => escaped,
    })
}
