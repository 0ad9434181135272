//! The pages that scroll: a command, a backend, the warnings and the help.

use std::collections::{BTreeMap, BTreeSet};

use cmdstat_protocol::snapshot::Backend;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span, Text};

use super::section;
use super::text::{BOLD, colour, laid_out, rate, sparkline, wrapped};
use crate::commands::top::state::{Page, State};
use crate::model::human::{self, bar, count, duration, percent, plural};
use crate::model::value::Fingerprint;
use crate::model::{Dimension, Stats, counter, statement};
use crate::query::meter::{CommandRates, View};
use crate::query::waits::longest_first;
use crate::query::{ErrorSum, PlanUse, Row, activity};

const HELP: [(&str, &str); 17] = [
    ("↑ ↓ j k", "move; also PgUp, PgDn, Home and End"),
    ("Enter", "details of the command or the backend"),
    ("s S ← →", "sort by the next or the previous figure"),
    ("r", "reverse the order"),
    ("/", "filter by words or a pasted statement; Esc clears it"),
    ("t", "totals since the start, or back to the window"),
    ("p Space", "pause the screen; measuring goes on"),
    ("Tab", "go to the other pane"),
    ("a", "hide or show the activity pane"),
    ("w", "all warnings"),
    ("q Ctrl-C", "quit; Ctrl-Z suspends, and Ctrl-L redraws"),
    ("", ""),
    (
        "TIME",
        "its share of the time of all statements, or all requests",
    ),
    ("P99", "99 in 100 of its calls took no longer"),
    ("TREND", "its time in each interval, scaled to its own peak"),
    ("load", "how many commands ran at once, on average"),
    ("lost", "events that were sent and never counted"),
];
const NAME_WIDTH: usize = 12;
/// The most callers of one kind, and the most waits, that are named.
const NAMED: usize = 5;
/// A text of more lines comes last, where it hides no figure.
const TEXT_LINES: usize = 6;

struct TextPage {
    lines: Vec<Line<'static>>,
    width: usize,
}

impl TextPage {
    fn paragraph(&mut self, text: &str) {
        self.lines.extend(wrapped(text, self.width, Style::new()));
        self.lines.push(Line::default());
    }

    /// A name and its value, unless that is empty.
    fn field(&mut self, mut name: &str, value: &str, style: Style) {
        for mut line in wrapped(value, self.width - NAME_WIDTH, Style::new()) {
            line.spans.iter_mut().for_each(|span| span.style = style);
            let name = std::mem::take(&mut name);
            (line.spans).insert(0, Span::styled(format!("{name:NAME_WIDTH$}"), BOLD));
            self.lines.extend((!value.is_empty()).then_some(line));
        }
    }

    fn fact(&mut self, name: &str, value: &str) {
        self.field(name, value, Style::new());
    }

    /// A row that is not broken at its spaces.
    fn row(&mut self, name: &str, value: String, drawing: String) {
        self.lines.push(Line::from(vec![
            Span::styled(format!("{name:NAME_WIDTH$}"), BOLD),
            value.into(),
            Span::styled(drawing, colour(Color::Cyan)),
        ]));
    }
}

pub fn draw(frame: &mut Frame<'_>, state: &mut State, area: Rect) {
    let mut sheet = TextPage {
        lines: Vec::new(),
        width: area.width.into(),
    };
    let view = &state.view;
    let title = match state.page {
        Page::Command(key) => {
            match view.commands.iter().find(|rates| rates.key == key) {
                Some(rates) => command(&mut sheet, view, rates),
                None => sheet.paragraph("It has been evicted, or the statistics were reset."),
            }
            format!("Command {}", Fingerprint(key.command().fingerprint))
        }
        Page::Backend(sender, id) => {
            let rows = activity::backends(view.collector());
            match (rows.iter()).find(|backend| (backend.sender, backend.id) == (sender, id)) {
                Some(row) => backend(&mut sheet, row),
                None => sheet.paragraph("It has ended."),
            }
            "Backend".into()
        }
        Page::Warnings => {
            let warnings = view.warnings.0.iter().map(|warning| &warning.message);
            (state.unreadable.iter().chain(warnings)).for_each(|message| sheet.paragraph(message));
            if sheet.lines.is_empty() {
                sheet.paragraph("None: the collector is live, and nothing has been lost.");
            }
            "Warnings".into()
        }
        Page::Help | Page::Main => {
            for (name, meaning) in HELP {
                sheet.row(name, meaning.into(), String::new());
            }
            "Help".into()
        }
    };
    let (len, height) = (
        sheet.lines.len(),
        usize::from(area.height).saturating_sub(1),
    );
    let top = state.text.at.min(len.saturating_sub(height));
    (state.text.at, state.text.height) = (top, height);
    let note = match len > height {
        true => format!("lines {}-{} of {len}", top + 1, top + height),
        false => String::new(),
    };
    let area = section(frame, area, &title, &note);
    frame.render_widget(Text::from(sheet.lines.split_off(top)), area);
}

fn command(sheet: &mut TextPage, view: &View, rates: &CommandRates) {
    let text = laid_out(&rates.command().text, sheet.width);
    let is_long = text.len() > TEXT_LINES;
    match is_long {
        true => sheet.paragraph(&statement::abridge(&rates.command().text, 2 * sheet.width)),
        false => sheet
            .lines
            .extend(text.iter().cloned().chain([Line::default()])),
    }
    let headings = "calls calls/s time errors mean p50 p95 p99".split(' ');
    let aligned = |cell: &str| format!("{cell:>8}");
    let mut line = " ".repeat(NAME_WIDTH + 4);
    line.extend(headings.map(|heading| aligned(&heading.to_uppercase())));
    sheet.lines.push(Line::styled(line, BOLD));
    for (name, lifetime) in [("window", false), ("total", true)] {
        let (stats, flow) = (rates.stats(lifetime), view.flow(lifetime));
        let mut cells = vec![
            format!("{:>12}", count(stats.calls)),
            rate(stats.calls, flow.len_ns),
            percent(rates.load_ns(lifetime), flow.load_ns(rates.is_request())),
            count(stats.errors()),
            duration(stats.mean_ns()),
        ];
        cells.extend([50.0, 95.0, 99.0].map(|percent| duration(stats.percentile_ns(percent))));
        cells.truncate(if stats.calls == 0 { 1 } else { usize::MAX });
        let cells = cells.iter().map(|cell| aligned(cell));
        sheet.row(name, cells.collect(), String::new());
    }
    let trend = sparkline(&view.trend_of(rates.key), sheet.width - NAME_WIDTH);
    sheet.row("trend", String::new(), trend);
    sheet.lines.push(Line::default());
    let sampled = [false, true].map(|lifetime| rates.stats(lifetime));
    waits(sheet, sampled[usize::from(sampled[0].sampled_ns() == 0)]);
    if let Some(row) = view.row_of(rates) {
        totals(sheet, view, &row);
    }
    sheet.lines.push(Line::default());
    match rates.stats(false).calls {
        0 => histogram(sheet, "in total", rates.stats(true)),
        _ => histogram(sheet, "in window", rates.stats(false)),
    }
    if is_long {
        sheet.lines.push(Line::default());
        sheet.lines.extend(text);
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

fn waits(sheet: &mut TextPage, stats: &Stats) {
    let share = |(wait, ns): (&str, u64)| {
        format!("{wait} {}", percent(ns.into(), stats.sampled_ns().into()))
    };
    sheet.fact(
        "waits",
        &list(longest_first(stats).into_iter().take(NAMED).map(share)),
    );
}

fn totals(sheet: &mut TextPage, view: &View, row: &Row<'_>) {
    let (stats, extras) = (row.stats(), row.stats().extras());
    if stats.calls > 0 {
        let (longest, ended) = (
            duration(stats.max_ns as f64),
            human::time(stats.slowest_ended_ns),
        );
        sheet.fact(
            "slowest",
            &format!("{longest} at {ended}, pid {}", stats.slowest_pid),
        );
        sheet.fact("trace", &extras.slowest.traceparent);
        sheet.fact("rows", &count(stats.rows));
    }
    let errors = (extras.errors_by_code.iter())
        .map(|(code, calls)| format!("{}: {}", ErrorSum::words(code), count(*calls)));
    sheet.field("errors", &list(errors), colour(Color::Red));
    let counters = (extras.counters.iter().filter(|(_, sum)| *sum > 0))
        .map(|(name, sum)| format!("{name}: {}", counter::text(name, *sum as f64)));
    sheet.fact("counters", &list(counters));

    let details = row
        .groups()
        .iter()
        .flat_map(|group| group.dimensions().details());
    let callers = details
        .map(|(one, _)| one)
        .filter(|dimension| dimension.is_tag() || *dimension == Dimension::Application);
    for dimension in Dimension::LABELS
        .into_iter()
        .chain(BTreeSet::from_iter(callers))
    {
        let parts = row.split([dimension]);
        let named = parts.iter().filter_map(|part| {
            let value = part
                .labels()
                .get(dimension)
                .filter(|value| !value.is_empty())?;
            let share = percent(part.stats().calls.into(), stats.calls.into());
            Some(if parts.len() > 1 {
                format!("{value} {share}")
            } else {
                value.into()
            })
        });
        sheet.fact(dimension.name(), &list(named.take(NAMED)));
    }
    for plan in PlanUse::of(row, &view.dataset).iter().take(NAMED) {
        let (calls, mean) = (
            plural(plan.row.stats().calls, "call"),
            duration(plan.row.stats().mean_ns()),
        );
        sheet.fact("plan", &format!("{}: {calls}, mean {mean}", plan.plan));
        plan.outline
            .unwrap_or_default()
            .lines()
            .for_each(|node| sheet.fact("", node));
    }
}

/// A bar for each doubling of the duration.
fn histogram(sheet: &mut TextPage, mut name: &str, stats: &Stats) {
    let mut counts = BTreeMap::<i32, u64>::new();
    for bucket in stats.histogram.buckets() {
        let sum = counts
            .entry((bucket.index + 15).div_euclid(16))
            .or_default();
        *sum = sum.saturating_add(bucket.count);
    }
    let (Some(first), Some(last)) = (counts.keys().next(), counts.keys().last()) else {
        return;
    };
    let most = counts.values().copied().max().unwrap_or(1) as f64;
    for doubling in *first..=*last {
        let calls = counts.get(&doubling).copied().unwrap_or(0);
        let upper = duration(1e9 * f64::from(doubling).exp2());
        let figures = format!("≤ {upper:>8} {:>15} ", plural(calls, "call"));
        let bar = bar(calls as f64 / most, sheet.width - NAME_WIDTH - 27);
        sheet.row(std::mem::take(&mut name), figures, bar);
    }
}

fn backend(sheet: &mut TextPage, backend: &Backend) {
    let age = |ns: u64| {
        if ns > 0 {
            duration(ns as f64)
        } else {
            String::new()
        }
    };
    sheet.fact("pid", &backend.pid.to_string());
    sheet.fact("state", activity::describe_state(backend));
    sheet.fact("running", &age(backend.running_ns));
    sheet.fact("transaction", &age(backend.transaction_ns.unwrap_or(0)));
    sheet.fact("wait", &backend.wait);
    sheet.fact("waited", &age(backend.waiting_ns));
    sheet.fact(
        "blocked by",
        &list(backend.blocked_by.iter().map(u32::to_string)),
    );
    for label in Dimension::LABELS {
        sheet.fact(label.name(), label.of_backend(backend).unwrap_or_default());
    }
    sheet.fact("application", &backend.application);
    sheet.fact("kind", &backend.kind);
    sheet.fact("client", &backend.client);
    sheet.fact(
        "text",
        if backend.cut {
            "only its start is known"
        } else {
            ""
        },
    );
    sheet.lines.push(Line::default());
    sheet.lines.extend(laid_out(&backend.command, sheet.width));
}
