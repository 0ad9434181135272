//! Every reader's questions, and their answers.
//!
//! ```text
//! Query ─▶ Dataset ─┬─▶ Report, Details, Load    rows and series
//!                   ├─▶ Waits, Errors            sums by wait and by code, and who blocked whom
//!                   ├─▶ Diff                     changes between two datasets
//!                   └─▶ Meter                    rates from one dataset to the next
//! CollectorState ─────▶ Activity, StatusReport
//! ```
//!
//! An answer has its warnings, and serialises as the JSON that the commands and the API give.

pub mod activity;
mod callers;
mod collector;
mod dataset;
mod details;
pub mod diff;
mod errors;
mod filter;
mod incidents;
mod load;
pub mod meter;
mod report;
mod routes;
mod rows;
mod search;
mod sort;
pub mod status;
mod timeline;
mod transactions;
pub mod waits;
mod warnings;
mod when;

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::bail;

pub use callers::Callers;
pub use collector::{CollectorState, Condition};
pub use dataset::{Dataset, Scope};
pub use details::{Details, PlanUse, find_command};
pub use errors::{ErrorSum, Errors};
pub use filter::Filter;
pub use incidents::Blocking;
pub use load::{Load, Stack};
pub use report::{Report, RowSum};
pub use routes::{NPlusOne, PerRequest};
pub use rows::{CommandFields, Labels, Row};
pub use search::Search;
pub use sort::Sort;
pub use timeline::{Lines, Period, STEPS};
pub use transactions::Transaction;
pub use warnings::{Warning, Warnings};
pub use when::{When, Window};

use crate::model::{Dimension, DimensionSet, Range, Usage, escape};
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
    Fleet(Rc<Fleet>),
}

/// Which figures to read, and how to make rows of them.
pub struct Query {
    pub source: Source,
    pub window: Window,
    pub filter: Filter,
    /// The dimensions that rows are kept apart by. Over the others, a command's groups are merged.
    pub by: DimensionSet,
    /// Largest first.
    pub sort: Sort,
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
            sort: Sort::default(),
            limit: usize::MAX,
        }
    }

    /// Reads the source, within the window.
    pub fn dataset(&self) -> anyhow::Result<Dataset> {
        self.check()?;
        let dataset = match (&self.source, self.window.range(Now::read().wall)?) {
            (Source::Collector(dir), None) => Dataset::whole(dir),
            (Source::Collector(dir), Some(range)) => {
                let collector = CollectorState::read(dir, Part::Status)?.0;
                let history = History::open(dir, &collector.status)?;
                Dataset::window(collector, &history, range)
            }
            (Source::Files(paths), _) => Dataset::of_files(paths),
            (Source::Fleet(fleet), range) => {
                Dataset::of_fleet(fleet, range.unwrap_or(Range::since(0)), &self.by)
            }
        }?;
        self.check_names(&[&dataset])?;
        Ok(dataset)
    }

    /// A tag or a counter that the figures know nothing of is most likely misspelt.
    fn check_names(&self, datasets: &[&Dataset]) -> anyhow::Result<()> {
        let groups = || datasets.iter().flat_map(|dataset| &dataset.groups.list);
        let collectors = datasets
            .iter()
            .filter_map(|dataset| dataset.collector.as_ref());
        let keys = Vec::from_iter(collectors.flat_map(|state| &state.status.collector.tag_keys));
        let filtered = self.filter.values.iter().map(|(dimension, _)| dimension);
        for tag in (self.by.iter().chain(filtered))
            .filter(|dimension| matches!(dimension, Dimension::Tag(_)))
        {
            let is_known = keys.iter().any(|key| *key == tag.name())
                || groups().any(|group| !group.dimensions().get(*tag).is_empty());
            if !is_known {
                let known = Dimension::FIXED
                    .iter()
                    .map(Dimension::name)
                    .chain(keys.iter().map(|key| &***key));
                bail!(Usage(format!(
                    "{0} is no dimension: write one of {1}, or start the collector with --tag-key {0}",
                    tag.name(),
                    Vec::from_iter(known).join(", ")
                )));
            }
        }
        Ok(self.sort.check(groups())?)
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
