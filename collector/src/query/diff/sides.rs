//! The two datasets to compare.

use std::path::PathBuf;
use std::slice;

use anyhow::bail;

use super::Scale;
use crate::model::{Range, Usage, human};
use crate::query::warnings::outside;
use crate::query::{CollectorState, Dataset, Query, Source, Window};
use crate::store::history::History;
use crate::store::snapshot::Part;
use crate::sys::clock::{Now, SECOND};

const USUAL_LENGTH: u64 = 15 * 60 * SECOND;

/// What a query's figures are compared with.
pub enum Before {
    /// A saved snapshot.
    File(PathBuf),
    /// Another window of the same source. A bound that is not given follows from the later window.
    Window(Window),
}

/// Before and after, and the scale that suits them.
pub fn read_sides(query: &Query, before: &Before) -> anyhow::Result<([Dataset; 2], Scale)> {
    query.check()?;
    let windows = match (before, &query.source) {
        (Before::File(path), _) => return with_file(query, path),
        (Before::Window(before), Source::Fleet(fleet)) => {
            let read = |range| Dataset::of_fleet(fleet, range, &query.by);
            windows([before, &query.window], fleet.extent(), read)?
        }
        (Before::Window(before), Source::Collector(dir)) => {
            let collector = CollectorState::read(dir, Part::Status)?.0;
            let history = History::open(dir, &collector.status)?;
            let read = |range| Dataset::window(collector.clone(), &history, range);
            windows([before, &query.window], history.extent()?, read)?
        }
        (Before::Window(_), Source::Files(_)) => {
            bail!(Usage("a saved snapshot has no windows".into()))
        }
    };
    query.check_names(&windows.each_ref())?;
    Ok((windows, Scale::Time))
}

fn with_file(query: &Query, path: &PathBuf) -> anyhow::Result<([Dataset; 2], Scale)> {
    let (before, after) = (Dataset::of_files(slice::from_ref(path))?, query.dataset()?);
    let Some((old, new)) = (before.collector.as_ref().zip(after.collector.as_ref()))
        .map(|(old, new)| (&old.status, &new.status))
        .filter(|(old, new)| old.has_same_statistics(new))
    else {
        return Ok(([before, after], Scale::Calls));
    };
    let path = path.display();
    if new.collector.serial < old.collector.serial {
        bail!("{path} is the later of two snapshots of one collector: name it last");
    }
    let after = after.since(&before);
    if after.covered.len_ns() == 0 {
        bail!("{path} is compared with itself: name a later snapshot too");
    }
    Ok(([before, after], Scale::Time))
}

/// `known` is the time that history reaches over.
fn windows(
    [before, after]: [&Window; 2],
    known: Range,
    read: impl Fn(Range) -> anyhow::Result<Dataset>,
) -> anyhow::Result<[Dataset; 2]> {
    let now_ns = Now::read().wall;
    let mut range = after.range(now_ns)?.unwrap_or(Range::since(0));
    if after.since.is_none() {
        let until_ns = range.until_ns.min(now_ns).min(known.until_ns);
        let middle_ns = known.since_ns.midpoint(until_ns);
        range.since_ns = until_ns.saturating_sub(USUAL_LENGTH).max(middle_ns);
    }
    let later_side = read(range)?;
    let later = later_side.covered;
    if later.len_ns() == 0 {
        bail!(outside(range, later));
    }

    let mut range = before.range(now_ns)?.unwrap_or_default();
    if before.until.is_none() {
        range.until_ns = later.since_ns;
    }
    if before.since.is_none() {
        range.since_ns = range.until_ns.min(now_ns).saturating_sub(later.len_ns());
    }
    if range.len_ns() == 0 && before.since.is_some() {
        let start = human::time(later.since_ns);
        bail!(Usage(format!(
            "--before-since must be earlier than the later period, which starts at {start}"
        )));
    }
    let earlier_side = read(range)?;
    let earlier = earlier_side.covered;
    if earlier.len_ns() == 0 && before.until.is_some() {
        bail!(outside(range, earlier));
    }
    if earlier.len_ns() == 0 {
        bail!(
            "history has nothing to compare with before {}: each side needs a period of its \
             own, which is a minute by default; choose a later --since, or wait",
            human::time(range.until_ns.min(now_ns))
        );
    }
    if earlier.until_ns > later.since_ns && later.until_ns > earlier.since_ns {
        bail!(
            "the two windows overlap: in whole periods of history, they are {} and {}",
            human::range(earlier),
            human::range(later)
        );
    }
    Ok([earlier_side, later_side])
}
