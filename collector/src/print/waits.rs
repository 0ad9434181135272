//! Waits and episodes of blocking as tables, and as CSV.

use cmdstat_protocol::State;

use super::table::{ALWAYS, TextTable, paragraph};
use super::{blocks, command_columns, command_line, trend};
use crate::model::human::{self, bar, cut, duration, percent, plural};
use crate::model::value::known;
use crate::model::{Stats, escape};
use crate::query::Blocking;
use crate::query::waits::{Waits, longest_first};

/// The most commands that an episode lists.
const VICTIMS: usize = 5;

pub fn csv(waits: &Waits<'_>) -> anyhow::Result<String> {
    super::csv(&["wait", "ms", "share", "load"], &waits.sums())
}

pub fn table(waits: &Waits<'_>, width: Option<usize>) -> String {
    let (sampled_ns, period) = (waits.all.sampled_ns(), waits.dataset.period());
    let heading = match sampled_ns {
        0 => format!(
            "No sample found a command running {period}. Backends are sampled ten times a second by the PostgreSQL extension, and by a client that times its commands."
        ),
        _ => format!(
            "{} sampled, a load of {:.2}, {period}",
            duration(sampled_ns as f64),
            waits.load(sampled_ns)
        ),
    };
    let omitted = (waits
        .omitted
        .into_iter()
        .zip(["more command", "more episode"]))
    .filter(|(number, _)| *number > 0);
    let omitted =
        Vec::from_iter(omitted.map(|(number, noun)| plural(number as u64, noun))).join(" and ");
    blocks([
        paragraph(&heading, 0, width),
        by_wait(&waits.all, width),
        episodes(&waits.blocking, width),
        commands(waits, width),
        over_time(waits, width),
        known(&omitted)
            .map(|omitted| paragraph(&format!("{omitted}; --limit 0 shows all"), 2, width))
            .unwrap_or_default(),
    ])
}

/// The sampled time of some figures, wait by wait.
pub(super) fn by_wait(stats: &Stats, width: Option<usize>) -> String {
    let waits = longest_first(stats);
    let mut table = TextTable::new(&waits);
    table.figure("SAMPLED", ALWAYS, |(_, ns)| duration(*ns as f64));
    table.figure("SHARE", ALWAYS, |(_, ns)| {
        percent((*ns).into(), stats.sampled_ns().into())
    });
    table.text("WAIT", ALWAYS, |(wait, _)| (*wait).into());
    table.render(width)
}

fn commands(waits: &Waits<'_>, width: Option<usize>) -> String {
    let mut table = TextTable::new(&waits.commands);
    table.figure("SAMPLED", ALWAYS, |row| {
        duration(row.stats().sampled_ns() as f64)
    });
    table.figure("SHARE", 2, |row| {
        percent(
            row.stats().sampled_ns().into(),
            waits.all.sampled_ns().into(),
        )
    });
    for (place, (heading, rank)) in [("MAIN WAIT", ALWAYS), ("NEXT", 3)].into_iter().enumerate() {
        table.figure(heading, rank, |row| {
            let share = |ns: u64| 100.0 * ns as f64 / row.stats().sampled_ns() as f64;
            let wait = longest_first(row.stats()).get(place).copied();
            wait.map(|(wait, ns)| format!("{} {:3.0}%", cut(wait, 28), share(ns)))
                .unwrap_or_default()
        });
    }
    command_columns(&mut table, width);
    table.render(width)
}

/// Each episode: who blocked, with what, and whom.
pub(super) fn episodes(all: &[Blocking], width: Option<usize>) -> String {
    let episode = |blocking: &Blocking| {
        let (episode, blocker) = (&blocking.episode, &blocking.episode.blocker);
        let mut out = paragraph(
            &format!(
                "{}, for {}{}: {} blocked {}, {} in all",
                human::time(episode.since_ns),
                duration(episode.until_ns.saturating_sub(episode.since_ns) as f64),
                if episode.ongoing { " so far" } else { "" },
                blocking.who(),
                plural(episode.blocked, "backend"),
                duration(episode.blocked_ns as f64)
            ),
            2,
            width,
        );
        if !blocker.command.is_empty() {
            let doing = if blocker.state == State::Active {
                "it ran"
            } else {
                "its last command"
            };
            out += &command_line(&format!("  {doing}: "), &blocker.command, width);
        }
        let mut victims = Vec::from_iter(&episode.victims);
        victims.sort_by_key(|victim| (!victim.direct, std::cmp::Reverse(victim.blocked_ns)));
        for victim in victims.iter().take(VICTIMS) {
            let who = match &victim.pids[..] {
                [pid] => format!("pid {pid}"),
                pids => plural(pids.len() as u64, "backend"),
            };
            let application = known(&victim.application).map(|name| format!(" ({name})"));
            let (place, waited) = (
                if victim.direct {
                    "blocked"
                } else {
                    "queued behind"
                },
                duration(victim.blocked_ns as f64),
            );
            let start = format!(
                "  {place}: {who}{}, {waited}: ",
                application.unwrap_or_default()
            );
            out += &command_line(&start, &victim.command, width);
        }
        if let more @ 1.. = victims.len().saturating_sub(VICTIMS) {
            out += &format!("  and {}\n", plural(more as u64, "more command"));
        }
        out
    };
    match all.is_empty() {
        true => String::new(),
        false => all
            .iter()
            .map(episode)
            .fold("BLOCKING\n".into(), |all: String, one| all + &one),
    }
}

/// The load in each step: in all, and of the main waits.
fn over_time(waits: &Waits<'_>, width: Option<usize>) -> String {
    let (edges, lines) = (&waits.trend.timeline.edges, &waits.trend.lines);
    let steps = trend::steps(edges, |step| lines.iter().any(|line| line.values[step] > 0));
    let load = |ns: u64, step: usize| ns as f64 / (edges[step + 1].0 - edges[step].0).max(1) as f64;
    let all = |step: usize| {
        lines
            .iter()
            .map(|line| load(line.values[step], step))
            .sum::<f64>()
    };
    let most = steps.iter().map(|&step| all(step)).fold(0.0, f64::max);
    let mut table = trend::table(edges, &steps);
    table.figure("LOAD", ALWAYS, |&step| format!("{:.2}", all(step)));
    for (rank, line) in (1..).zip(lines.iter().take(4)) {
        table.figure(&escape::for_terminal(&line.name), rank, |&step| {
            format!("{:.2}", load(line.values[step], step))
        });
    }
    table.text("", ALWAYS, |&step| {
        bar(all(step) / most.max(f64::MIN_POSITIVE), 20)
    });
    table.render(width)
}
