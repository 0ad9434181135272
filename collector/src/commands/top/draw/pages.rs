//! The pages that scroll: a command, a backend, the warnings and the help.

use std::collections::{BTreeMap, BTreeSet};

use cmdstat_protocol::snapshot::Backend;
use compact_str::CompactString;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span, Text};

use super::section;
use super::text::{BOLD, colour, rate, sparkline, wrapped};
use crate::commands::top::state::{Page, State};
use crate::model::human::{self, bar, count, duration, percent, plural};
use crate::model::value::Fingerprint;
use crate::model::{Dimension, Stats};
use crate::query::activity;
use crate::query::meter::{CommandRates, View};

const HELP: [(&str, &str); 17] = [
    ("↑ ↓ j k", "move; also PgUp, PgDn, Home and End"),
    ("Enter", "details of the command or the backend"),
    ("s S ← →", "sort by the next or the previous figure"),
    ("r", "reverse the order"),
    ("/", "filter by text, in any case; Esc clears it"),
    ("t", "totals since the start, or back to the window"),
    ("p Space", "pause the screen; measuring goes on"),
    ("Tab", "go to the other pane"),
    ("a", "hide or show the activity pane"),
    ("w", "all warnings"),
    ("q Ctrl-C", "quit; Ctrl-Z suspends, and Ctrl-L redraws"),
    ("", ""),
    ("TIME", "the command's share of the time of all commands"),
    ("P99", "99 in 100 of its calls took no longer"),
    ("TREND", "its time in each interval, scaled to its own peak"),
    ("load", "how many commands ran at once, on average"),
    ("lost", "events that were sent and never counted"),
];
const NAME_WIDTH: usize = 12;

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
        Page::Command(id) => {
            match view.commands.iter().find(|rates| rates.id() == id) {
                Some(rates) => command(&mut sheet, view, rates),
                None => sheet.paragraph("It has been evicted, or the statistics were reset."),
            }
            format!("Command {}", Fingerprint(id.fingerprint))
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
    // A long text comes last, where it hides no figure.
    let is_long = rates.command().text.len() > 4 * sheet.width;
    match is_long {
        true => sheet.paragraph(&super::text::cell(&rates.command().text, 3 * sheet.width)),
        false => sheet.paragraph(&rates.command().text),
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
            percent(stats.total_ns, flow.totals.total_ns),
            count(stats.errors()),
            duration(stats.mean_ns()),
        ];
        cells.extend([50.0, 95.0, 99.0].map(|percent| duration(stats.percentile_ns(percent))));
        cells.truncate(if stats.calls == 0 { 1 } else { usize::MAX });
        let cells = cells.iter().map(|cell| aligned(cell));
        sheet.row(name, cells.collect(), String::new());
    }
    let trend = sparkline(&view.trend_of(rates.id()), sheet.width - NAME_WIDTH);
    sheet.row("trend", String::new(), trend);
    sheet.lines.push(Line::default());
    totals(sheet, view, rates);
    sheet.lines.push(Line::default());
    match rates.stats(false).calls {
        0 => histogram(sheet, "in total", rates.stats(true)),
        _ => histogram(sheet, "in window", rates.stats(false)),
    }
    if is_long {
        sheet.lines.push(Line::default());
        sheet.paragraph(&rates.command().text);
    }
}

fn totals(sheet: &mut TextPage, view: &View, rates: &CommandRates) {
    let (stats, run) = (rates.stats(true), &rates.stats(true).extras().slowest);
    let named = |sums: &[(CompactString, u64)]| {
        let each = (sums.iter()).map(|(name, sum)| format!("{name}: {}", count(*sum)));
        each.collect::<Vec<_>>().join(", ")
    };
    let (longest, ended) = (
        duration(stats.max_ns as f64),
        human::time(stats.slowest_ended_ns),
    );
    sheet.fact(
        "slowest",
        &format!("{longest} at {ended}, pid {}", stats.slowest_pid),
    );
    sheet.fact("route", &run.route);
    sheet.fact("trace", &run.traceparent);
    sheet.fact("rows", &count(stats.rows));
    sheet.field(
        "errors",
        &named(&stats.extras().errors_by_code),
        colour(Color::Red),
    );
    sheet.fact("counters", &named(&stats.extras().counters));
    let own = (view.dataset.groups.list.iter()).filter(|group| group.key().command() == rates.id());
    for label in Dimension::LABELS {
        let mut values: BTreeSet<_> = own
            .clone()
            .map(|group| group.dimensions().get(label))
            .collect();
        values.remove("");
        sheet.fact(label.name(), &Vec::from_iter(values).join(", "));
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
    sheet.fact("state", backend.state.name());
    sheet.fact("running", &age(backend.running_ns));
    sheet.fact("transaction", &age(backend.transaction_ns.unwrap_or(0)));
    sheet.fact("wait", &backend.wait);
    for label in Dimension::LABELS {
        sheet.fact(label.name(), label.of_backend(backend).unwrap_or_default());
    }
    sheet.fact("application", &backend.application);
    sheet.lines.push(Line::default());
    sheet.paragraph(&backend.command);
}
