//! Failures by code as tables, and as CSV.

use super::table::{ALWAYS, TextTable, paragraph};
use super::{blocks, id_column, trend};
use crate::model::escape;
use crate::model::human::{count, percent, plural};
use crate::query::{ErrorSum, Errors};

pub fn csv(errors: &Errors<'_>) -> anyhow::Result<String> {
    super::csv(
        &["code", "name", "errors", "calls", "fingerprint", "command"],
        &errors.commands,
    )
}

pub fn table(errors: &Errors<'_>, width: Option<usize>) -> String {
    let all: u64 = errors
        .errors
        .iter()
        .fold(0, |all, sum| all.saturating_add(sum.calls));
    let heading = paragraph(
        &format!("{} failed {}", plural(all, "call"), errors.dataset.period()),
        0,
        width,
    );
    if all == 0 {
        return heading;
    }
    let mut codes = TextTable::new(&errors.errors);
    codes.figure("CALLS", ALWAYS, |sum| count(sum.calls));
    codes.figure("SHARE", 1, |sum| percent(sum.calls.into(), all.into()));
    codes.text("ERROR", ALWAYS, |sum| ErrorSum::words(&sum.code));

    let mut commands = TextTable::new(&errors.commands);
    commands.figure("ERRORS", ALWAYS, |failure| count(failure.errors));
    commands.figure("OF ITS CALLS", 1, |failure| {
        percent(failure.errors.into(), failure.calls.into())
    });
    commands.text("CODE", ALWAYS, |failure| failure.code.clone());
    id_column(&mut commands, width, |failure| {
        failure.command.fingerprint.0
    });
    commands.commands("COMMAND", |failure| (String::new(), failure.command.text));
    let more = (errors.omitted > 0).then(|| {
        format!(
            "and {} more; --limit 0 shows all\n",
            count(errors.omitted as u64)
        )
    });

    let (edges, lines) = (&errors.trend.timeline.edges, &errors.trend.lines);
    let steps = trend::steps(edges, |step| lines.iter().any(|line| line.values[step] > 0));
    let mut over_time = trend::table(edges, &steps);
    for (rank, line) in (0..).zip(lines) {
        over_time.figure(&escape::for_terminal(&line.name), rank, |&step| {
            count(line.values[step])
        });
    }
    blocks([
        heading,
        codes.render(width),
        commands.render(width) + &more.unwrap_or_default(),
        over_time.render(width),
    ])
}
