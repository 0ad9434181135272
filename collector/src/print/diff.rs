//! A diff as a table, and as CSV.

use super::table::{ALWAYS, TextTable, paragraph};
use super::{
    apart, blocks, command_fields, command_line, id_column, label_columns, marked, short_id,
};
use crate::model::human::{self, duration, plural};
use crate::model::{DimensionSet, Figure, Totals};
use crate::query::diff::{Change, Diff, Kind, Reason, Scale};

const FIELDS: &str = "change cause added_ms by_calls_ms by_latency_ms over_threshold nested \
    incomplete before.calls after.calls before.errors after.errors before.total_ms after.total_ms \
    before.mean_ms after.mean_ms before.p99_ms after.p99_ms";

/// From this width on, the command is shortened before its cause is left out.
const ROOM_FOR_CAUSE: usize = 72;

pub fn csv(diff: &Diff<'_>, by: &DimensionSet) -> anyhow::Result<String> {
    super::csv(&command_fields(by, FIELDS.split(' ')), &diff.changes)
}

fn signed(ns: f64) -> String {
    match ns.round() {
        0.0 => "0".into(),
        ..0.0 => format!("-{}", duration(-ns)),
        _ => format!("+{}", duration(ns)),
    }
}

pub fn table(diff: &Diff<'_>, width: Option<usize>) -> String {
    let lines = |texts: Vec<String>, indent| -> String {
        (texts.iter().map(|text| paragraph(text, indent, width))).collect()
    };
    blocks([
        lines(heading(diff), 8),
        rows(diff, width).render(width),
        reasons(diff, width),
        lines(notes(diff), 2),
    ])
}

fn heading(diff: &Diff<'_>) -> Vec<String> {
    let side = |name: &str, at: usize| {
        let sums = apart(diff.sides[at].totals, |part, _| {
            format!(", {}", duration(part.total_ns as f64))
        });
        format!("{name} {sums}, {}", human::range(diff.sides[at].covered))
    };
    let added_to = |(before_ns, added_ns): (f64, f64)| {
        let share = (before_ns > 0.0).then(|| format!(" ({:+.1}%)", 100.0 * added_ns / before_ns));
        signed(added_ns) + &share.unwrap_or_default()
    };
    let [statements, requests] = diff.before_and_added_ns();
    let is_mixed = (diff.sides.iter().map(|side| side.totals).sum::<Totals>()).is_mixed();
    let mut added = match is_mixed {
        true => format!(
            "added:  {} to statements, {} to requests",
            added_to(statements),
            added_to(requests)
        ),
        false => format!(
            "added:  {}",
            added_to((statements.0 + requests.0, statements.1 + requests.1))
        ),
    };
    if diff.unfinished_ns.iter().any(|&ns| ns > 0.0) {
        added += ", counting calls that have not finished";
    }
    let times = |factor: f64| {
        let decimals = (2.0 - factor.log10().floor()).clamp(0.0, 9.0) as usize;
        format!("{factor:.decimals$}×")
    };
    let (factor, request_factor) = (diff.baseline.factor, diff.baseline.request_factor);
    if [factor, request_factor]
        .iter()
        .any(|factor| (factor - 1.0).abs() >= 0.005)
    {
        let same = if diff.scale == Scale::Time {
            "length"
        } else {
            "number of calls"
        };
        added += &format!(", with before scaled {} to the same {same}", times(factor));
        if times(request_factor) != times(factor) {
            added += &format!(" (its requests {})", times(request_factor));
        }
    }
    vec![side("before:", 0), side("after: ", 1), added]
}

fn kind(change: &Change<'_>) -> String {
    let calls = || {
        let [before, after] = change
            .stats()
            .map(|side| side.map_or(0.0, |stats| stats.calls as f64));
        after / (before * change.factor)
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

fn rows<'a>(diff: &'a Diff<'a>, width: Option<usize>) -> TextTable<'a, Change<'a>> {
    let mut table = TextTable::new(&diff.changes);
    table.figure("ADDED", ALWAYS, |change| signed(change.added_ns()));
    table.figure("CHANGE", ALWAYS, kind);
    let is_narrow = width.is_some_and(|width| width < ROOM_FOR_CAUSE);
    table.figure("CAUSE", if is_narrow { 1 } else { ALWAYS }, |change| {
        let reason = change.reasons.first().map(|reason| reason.summary);
        reason.or(change.cause).unwrap_or("-").into()
    });
    table.figure("BY CALLS", 6, |change| signed(change.by_calls_ns));
    table.figure("BY LATENCY", 6, |change| signed(change.by_latency_ns));
    let has_errors = diff.sides.iter().any(|side| side.totals.errors > 0);
    let errors = has_errors.then_some((Figure::Errors, 4));
    for (figure, rank) in [
        (Figure::Calls, 3),
        (Figure::Mean, 2),
        (Figure::P99, 5),
        (Figure::Max, 5),
    ]
    .into_iter()
    .chain(errors)
    {
        table.figure(&figure.heading(), rank, |change| {
            let [before, after] =
                (change.stats()).map(|side| side.map_or("-".into(), |stats| figure.text(stats, 0)));
            format!("{before} → {after}")
        });
    }
    id_column(&mut table, width, |change| {
        change.row().command().id.fingerprint
    });
    label_columns(&mut table, |change| change.row().labels());
    table.commands("COMMAND", |change| marked(change.row().command()));
    table
}

/// For each change whose reasons say more than the table does: the command, and those reasons.
fn reasons(diff: &Diff<'_>, width: Option<usize>) -> String {
    let is_plain = |reason: &Reason<'_>| reason.kind == "calls" && !reason.text.contains(" from ");
    let explained = (diff.changes.iter()).filter(|change| !change.reasons.iter().all(is_plain));
    let block = |change: &Change<'_>| {
        let (row, labels) = (change.row(), change.row().labels().words());
        let labels = if labels.is_empty() {
            labels
        } else {
            format!(" ({labels})")
        };
        let start = format!("{}{labels} ", short_id(row.command().id.fingerprint));
        let name = command_line(&start, &row.command().text, width);
        let reasons = change
            .reasons
            .iter()
            .map(|reason| paragraph(&format!("  {}", reason.text), 4, width));
        name + &reasons.collect::<String>()
    };
    explained.map(block).collect()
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
        (diff.beyond_limit - diff.one_offs, "smaller change"),
        (diff.one_offs, "one-off command"),
        (diff.steady, "steady command"),
    ];
    let hidden = hidden.into_iter().filter(|(number, _)| *number > 0);
    let hidden: Vec<_> = hidden
        .map(|(number, noun)| plural(number as u64, noun))
        .collect();
    if !hidden.is_empty() {
        notes.push(format!("{}; --limit 0 shows all", hidden.join(" and ")));
    }
    let other = diff.sides.each_ref().map(|side| side.groups.other_totals());
    if other.iter().any(|side| side.calls > 0) {
        let [before, after] = other.map(|side| duration(side.main().total_ns as f64));
        notes.push(format!(
            "other: {before} → {after}, of groups that found no room; \
             a command that shows as new or gone may be among them"
        ));
    }
    notes
}
