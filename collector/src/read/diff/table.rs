//! A diff as a table.

use cmdstat_protocol::snapshot::Stats;

use super::change::{Change, Kind};
use super::{Diff, Scale};
use crate::read::labels::Labels;
use crate::read::print::human::{count, duration, plural};
use crate::read::print::table::{ALWAYS, Table, paragraph};
use crate::read::print::value::Fingerprint;
use crate::read::report::marked_command;
use crate::read::scope::words;

fn signed(ns: f64) -> String {
    match ns.round() {
        0.0 => "0".into(),
        ..0.0 => format!("-{}", duration(-ns)),
        _ => format!("+{}", duration(ns)),
    }
}

pub fn render(diff: &Diff<'_>, width: Option<usize>) -> String {
    let lines = |texts: Vec<String>, indent| -> String {
        (texts.iter().map(|it| paragraph(it, indent, width))).collect()
    };
    let blocks = [
        lines(heading(diff), 8),
        rows(diff).render(width),
        lines(notes(diff), 2),
    ];
    let blocks: Vec<_> = blocks.into_iter().filter(|it| !it.is_empty()).collect();
    blocks.join("\n")
}

fn heading(diff: &Diff<'_>) -> Vec<String> {
    let side = |name: &str, at: usize| {
        let totals = diff.totals[at];
        let (calls, time) = (
            plural(totals.calls, "call"),
            duration(totals.total_ns as f64),
        );
        format!(
            "{name} {calls}, {time}, {}",
            words(diff.sides[at].covered())
        )
    };
    let mut added = format!("added:  {}", signed(diff.added_ns()));
    if diff.baseline.total_ns > 0.0 {
        added += &format!(
            " ({:+.1}%)",
            100.0 * diff.added_ns() / diff.baseline.total_ns
        );
    }
    if (diff.baseline.factor - 1.0).abs() >= 0.005 {
        let same = if diff.scale == Scale::Time {
            "length"
        } else {
            "number of calls"
        };
        let decimals = (2.0 - diff.baseline.factor.log10().floor()).clamp(0.0, 9.0) as usize;
        added += &format!(
            ", with before scaled {:.decimals$}× to the same {same}",
            diff.baseline.factor
        );
    }
    vec![side("before:", 0), side("after: ", 1), added]
}

/// As in `120 → 600`.
fn both(change: &Change<'_>, figure: impl Fn(&Stats) -> String) -> String {
    let [before, after] = change.stats().map(|it| it.map_or("-".into(), &figure));
    format!("{before} → {after}")
}

fn kind(change: &Change<'_>, factor: f64) -> String {
    let calls = || {
        let [before, after] = change
            .stats()
            .map(|it| it.map_or(0.0, |it| it.calls as f64));
        after / (before * factor)
    };
    let times = match change.kind {
        Kind::Slower | Kind::Faster => change.slowdown().unwrap_or(1.0),
        Kind::MoreFrequent | Kind::LessFrequent => calls(),
        _ => return change.kind.name().into(),
    };
    let times = times.max(times.recip());
    let decimals = usize::from(times < 9.95);
    format!("{times:.decimals$}× {}", change.kind.name())
}

fn rows<'a>(diff: &'a Diff<'a>) -> Table<'a, Change<'a>> {
    let mut table = Table::new(&diff.changes);
    table.figure("ADDED", ALWAYS, |it| signed(it.added_ns()));
    table.figure("CHANGE", ALWAYS, |it| kind(it, diff.baseline.factor));
    table.figure("CAUSE", 1, |it| it.cause.unwrap_or("-").into());
    table.figure("BY CALLS", 6, |it| signed(it.by_calls_ns));
    table.figure("BY LATENCY", 6, |it| signed(it.by_latency_ns));
    table.figure("CALLS", 3, |it| both(it, |stats| count(stats.calls)));
    table.figure("MEAN", 2, |it| both(it, |stats| duration(stats.mean_ns())));
    table.figure("P99", 5, |it| {
        both(it, |stats| duration(stats.percentile_ns(99.0)))
    });
    if diff.totals.iter().any(|it| it.errors > 0) {
        table.figure("ERRORS", 4, |it| both(it, |stats| count(stats.errors)));
    }
    table.figure("FINGERPRINT", 7, |it| {
        Fingerprint(it.row().key.fingerprint).to_string()
    });
    Labels::add_columns(&mut table, |it| it.row().key.labels);
    table.text("COMMAND", ALWAYS, |it| marked_command(it.row()));
    table
}

fn notes(diff: &Diff<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    if diff.changes.is_empty() {
        notes.push(
            if diff.steady > 0 {
                "No command changed."
            } else {
                "No command matches."
            }
            .into(),
        );
    }
    let hidden = [
        (diff.beyond_limit, "smaller change"),
        (diff.steady, "steady command"),
    ];
    let hidden = hidden.into_iter().filter(|(number, _)| *number > 0);
    let hidden: Vec<_> = hidden
        .map(|(number, noun)| plural(number as u64, noun))
        .collect();
    if !hidden.is_empty() {
        notes.push(format!("{}; --limit 0 shows all", hidden.join(" and ")));
    }
    if diff.other.iter().any(|it| it.calls > 0) {
        let [before, after] = diff.other.map(|it| duration(it.total_ns as f64));
        notes.push(format!(
            "other: {before} → {after}, of groups that found no room; \
             a command that shows as new or gone may be among them"
        ));
    }
    notes
}
