//! The main page: the commands, and under them the backends at work.

use cmdstat_protocol::State as Doing;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span, Text};
use unicode_width::UnicodeWidthStr;

use super::section;
use super::text::{BOLD, CHOSEN, DIM, cell, colour, rate, short, sparkline};
use crate::read::activity::Row;
use crate::read::print::human::{count, duration, percent};
use crate::read::top::state::State;
use crate::read::top::view::{Entry, Figure};

/// Each column, its headings for the window and for totals, and the screen width that it needs.
const COLUMNS: [(Figure, [&str; 2], usize); 7] = [
    (Figure::Time, ["TIME", "TIME"], 0),
    (Figure::Calls, ["CALLS/S", "CALLS"], 0),
    (Figure::Mean, ["MEAN", "MEAN"], 76),
    (Figure::P50, ["P50", "P50"], 132),
    (Figure::P99, ["P99", "P99"], 50),
    (Figure::Errors, ["ERR/S", "ERRORS"], 100),
    (Figure::Rows, ["ROWS/S", "ROWS"], 144),
];

pub fn draw(frame: &mut Frame<'_>, state: &mut State, area: Rect) {
    // The split does not depend on the rows, so that nothing jumps as backends come and go.
    let height = match (state.show_activity, state.in_activity) {
        (_, true) => area.height * 2 / 3,
        (true, _) if area.height >= 14 => (area.height / 3).min(12),
        _ => 0,
    };
    let [upper, lower] = area.layout(&Layout::vertical([
        Constraint::Fill(1),
        Constraint::Length(height),
    ]));
    commands(frame, state, upper);
    if height > 0 {
        activity(frame, state, lower);
    }
}

fn commands(frame: &mut Frame<'_>, state: &mut State, area: Rect) {
    let (width, lifetime) = (usize::from(area.width), state.lifetime());
    let room = usize::from(area.height).saturating_sub(2);
    let shown = state.commands.fit(state.order.len(), room);
    let area = section(frame, area, "Commands", &commands_note(state));

    let is_shown = |it: &&(Figure, _, usize)| it.2 <= width || it.0 == state.sort;
    let columns: Vec<_> = COLUMNS.iter().filter(is_shown).collect();
    let size = |figure| match figure {
        Figure::Time => 6,
        _ => 8,
    };
    let trend = if width < 60 { 0 } else { (width / 8).min(30) };
    let mut heading = Line::default().style(BOLD);
    for &&(figure, names, _) in &columns {
        let (mark, style) = match (figure == state.sort, state.reversed) {
            (false, _) => ("", Style::new()),
            (true, false) => ("▼", colour(Color::Cyan)),
            (true, true) => ("▲", colour(Color::Cyan)),
        };
        let (name, size) = (mark.to_owned() + names[usize::from(lifetime)], size(figure));
        heading.push_span(Span::styled(format!("{name:>size$} "), style));
    }
    heading.push_span(format!(" {:trend$.trend$} COMMAND", "TREND"));

    let mut lines = vec![heading];
    for at in shown {
        let entry = &state.view.entries[state.order[at]];
        let (stats, chosen) = (entry.stats(lifetime), at == state.commands.at);
        let chosen = chosen && !state.in_activity;
        let tint = |shade| if chosen { Style::new() } else { colour(shade) };
        let mut line = Line::default();
        for &&(figure, ..) in &columns {
            let style = match figure {
                Figure::Errors if stats.errors > 0 => tint(Color::Red),
                _ => Style::new(),
            };
            let (text, size) = (value(state, entry, figure), size(figure));
            line.push_span(Span::styled(format!("{text:>size$} "), style));
        }
        let bars = format!(" {} ", sparkline(&entry.trend, trend));
        // Reversed bars would read as their opposite.
        line.push_span(Span::styled(bars, colour(Color::Cyan).not_reversed()));
        for (applies, tag) in [
            (entry.id.nested, "[nested] "),
            (entry.id.incomplete, "[incomplete] "),
        ] {
            line.extend(applies.then(|| Span::styled(tag, tint(Color::Magenta))));
        }
        line.push_span(padded(&entry.command, width.saturating_sub(line.width())));
        lines.push(match (chosen, stats.calls) {
            (true, _) => line.style(CHOSEN),
            (false, 0) => line.style(DIM),
            (false, _) => line,
        });
    }
    if state.order.is_empty() {
        lines.push(match state.view.lifetime.calls {
            0 => "  No commands yet: point a backend at the collector.".into(),
            _ => "  No command passes the filter.".into(),
        });
    }
    frame.render_widget(Text::from(lines), area);
}

fn commands_note(state: &State) -> String {
    let (view, lifetime) = (&state.view, state.lifetime());
    let mut note = count(state.order.len() as u64);
    if !state.filter.is_empty() {
        let all = count(view.entries.len() as u64);
        note += &format!(" of {all} with \"{}\"", cell(&state.filter, 20));
    }
    note += &format!(", by {}", state.sort.name());
    let listed = (state.order.iter().map(|&at| &view.entries[at])).filter(|it| !it.id.nested);
    let listed_ns: u128 = listed.map(|it| it.stats(lifetime).total_ns).sum();
    let all_ns = view.load(lifetime).0.total_ns;
    if all_ns > listed_ns {
        let rest = percent(all_ns - listed_ns, all_ns);
        note += &format!("; {rest} of the time is in others");
    }
    note
}

fn value(state: &State, entry: &Entry, figure: Figure) -> String {
    let lifetime = state.lifetime();
    let (stats, (load, ns)) = (entry.stats(lifetime), state.view.load(lifetime));
    let value = figure.value(stats);
    match figure {
        _ if stats.calls == 0 => "-".into(),
        Figure::Time => percent(stats.total_ns, load.total_ns),
        Figure::Mean | Figure::P50 | Figure::P99 => duration(value),
        _ if !lifetime => rate(value as u64, ns),
        _ if value < 1e6 => count(value as u64),
        _ => short(value),
    }
}

/// A text in exactly `width` columns.
fn padded(text: &str, width: usize) -> String {
    let text = cell(text, width);
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

fn activity(frame: &mut Frame<'_>, state: &mut State, area: Rect) {
    let all = &state.view.reading.snapshot.backends;
    let are = |doing| count(all.iter().filter(|it| it.state == doing).count() as u64);
    let note = format!(
        "{} active, {} idle in transaction, {} idle",
        are(Doing::Active),
        are(Doing::IdleInTransaction),
        are(Doing::Idle)
    );
    let area = section(frame, area, "Activity", &note);
    let width = usize::from(area.width);
    let (rows, mut place) = (state.busy_backends(), state.backends);
    let shown = place.fit(rows.len(), usize::from(area.height).saturating_sub(1));
    let headings = [
        "PID", "STATE", "RUNNING", "IN TX", "WAIT", "SERVICE", "USER", "COMMAND",
    ];
    let mut lines = vec![backend_line(headings, width).style(BOLD)];
    for at in shown {
        let Row { backend, .. } = rows[at];
        let age = |ns: Option<u64>| ns.map(|ns| duration(ns as f64)).unwrap_or_default();
        let active = backend.state == Doing::Active;
        let cells = [
            &*backend.pid.to_string(),
            if active { "active" } else { "idle in tx" },
            &age(active.then_some(rows[at].running_ns)),
            &age(rows[at].transaction_ns),
            &backend.wait,
            &backend.service,
            &backend.user,
            &backend.command,
        ];
        lines.push(backend_line(cells, width).style(match () {
            () if state.in_activity && at == place.at => CHOSEN,
            () if !active || !backend.wait.is_empty() => colour(Color::Yellow),
            () => Style::new(),
        }));
    }
    if rows.is_empty() {
        lines = vec![Line::styled("  No backend at work to show.", DIM)];
    }
    frame.render_widget(Text::from(lines), area);
    state.backends = place;
}

fn backend_line(cells: [&str; 8], width: usize) -> Line<'static> {
    let [pid, doing, running, open, wait, service, user, command] = cells;
    let mut line = Line::from(format!("{pid:>7} {doing:10} {running:>8} "));
    line.extend((width >= 76).then(|| format!("{open:>8} ").into()));
    for (text, size, needs) in [(wait, width / 7, 60), (service, 10, 100), (user, 10, 132)] {
        line.extend((width >= needs).then(|| format!(" {}", padded(text, size)).into()));
    }
    line.push_span(" ");
    line.push_span(padded(command, width.saturating_sub(line.width())));
    line
}
