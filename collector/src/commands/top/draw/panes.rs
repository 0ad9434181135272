//! The main page: the commands, and under them the backends at work.

use cmdstat_protocol::State as BackendState;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span, Text};
use unicode_width::UnicodeWidthStr;

use super::section;
use super::text::{BOLD, CHOSEN, DIM, cell, colour, rate, short, sparkline};
use crate::commands::top::COLUMNS;
use crate::commands::top::state::State;
use crate::model::human::{count, duration, percent};
use crate::model::{Figure, Stats, Unit};
use crate::query::activity::Totals;

/// Within the window, a count is shown as a rate.
fn column_heading(figure: Figure, lifetime: bool) -> String {
    match (figure, figure.unit()) {
        (Figure::Total, _) => "TIME".into(),
        (Figure::Errors, _) if !lifetime => "ERR/S".into(),
        (_, Unit::Count(_)) if !lifetime => figure.heading() + "/S",
        _ => figure.heading(),
    }
}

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

    let is_shown = |&&(figure, needs): &&(Figure, usize)| needs <= width || figure == state.sort;
    let columns: Vec<_> = COLUMNS.iter().filter(is_shown).collect();
    let size = |figure| match figure {
        Figure::Total => 6,
        _ => 8,
    };
    let trend = if width < 60 { 0 } else { (width / 8).min(30) };
    let mut heading = Line::default().style(BOLD);
    for &&(figure, _) in &columns {
        let (mark, style) = match (figure == state.sort, state.reversed) {
            (false, _) => ("", Style::new()),
            (true, false) => ("▼", colour(Color::Cyan)),
            (true, true) => ("▲", colour(Color::Cyan)),
        };
        let (name, size) = (
            mark.to_owned() + &column_heading(figure, lifetime),
            size(figure),
        );
        heading.push_span(Span::styled(format!("{name:>size$} "), style));
    }
    heading.push_span(format!(" {:trend$.trend$} COMMAND", "TREND"));

    let mut lines = vec![heading];
    for at in shown {
        let rates = &state.view.commands[state.order[at]];
        let (stats, chosen) = (rates.stats(lifetime), at == state.commands.at);
        let chosen = chosen && !state.in_activity;
        let tint = |shade| if chosen { Style::new() } else { colour(shade) };
        let mut line = Line::default();
        for &&(figure, _) in &columns {
            let style = match figure {
                Figure::Errors if stats.errors() > 0 => tint(Color::Red),
                _ => Style::new(),
            };
            let (text, size) = (value(state, stats, figure), size(figure));
            line.push_span(Span::styled(format!("{text:>size$} "), style));
        }
        let bars = format!(" {} ", sparkline(&state.view.trend_of(rates.id()), trend));
        // Reversed bars would read as their opposite.
        line.push_span(Span::styled(bars, colour(Color::Cyan).not_reversed()));
        for (applies, tag) in [
            (rates.id().nested, "[nested] "),
            (rates.command().incomplete, "[incomplete] "),
        ] {
            line.extend(applies.then(|| Span::styled(tag, tint(Color::Magenta))));
        }
        line.push_span(padded(
            &rates.command().text,
            width.saturating_sub(line.width()),
        ));
        lines.push(match (chosen, stats.calls) {
            (true, _) => line.style(CHOSEN),
            (false, 0) => line.style(DIM),
            (false, _) => line,
        });
    }
    if state.order.is_empty() {
        lines.push(match state.view.lifetime.totals.calls {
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
        let all = count(view.commands.len() as u64);
        note += &format!(" of {all} with \"{}\"", cell(&state.filter, 20));
    }
    note += &format!(
        ", by {}",
        if state.sort == Figure::Total {
            "time"
        } else {
            state.sort.name()
        }
    );
    let listed =
        (state.order.iter().map(|&at| &view.commands[at])).filter(|rates| !rates.id().nested);
    let listed_ns: u128 = listed.map(|rates| rates.stats(lifetime).total_ns).sum();
    let all_ns = view.flow(lifetime).totals.total_ns;
    if all_ns > listed_ns {
        let rest = percent(all_ns - listed_ns, all_ns);
        note += &format!("; {rest} of the time is in others");
    }
    note
}

fn value(state: &State, stats: &Stats, figure: Figure) -> String {
    let (flow, value) = (state.view.flow(state.lifetime()), figure.value(stats));
    match figure.unit() {
        _ if stats.is_empty() => "-".into(),
        _ if figure == Figure::Total => percent(stats.total_ns, flow.totals.total_ns),
        Unit::Duration(_) => duration(value),
        _ if !state.lifetime() => rate(value as u64, flow.len_ns),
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
    let totals = Totals::of(&state.view.collector().status.backends);
    let [active, open, idle] = [totals.active, totals.idle_in_transaction, totals.idle].map(count);
    let note = format!("{active} active, {open} idle in transaction, {idle} idle");
    let area = section(frame, area, "Activity", &note);
    let width = usize::from(area.width);
    let (rows, mut place) = (state.busy_backends(), state.backends);
    let shown = place.fit(rows.len(), usize::from(area.height).saturating_sub(1));
    let headings = [
        "PID", "STATE", "RUNNING", "IN TX", "WAIT", "SERVICE", "USER", "COMMAND",
    ];
    let mut lines = vec![backend_line(headings, width).style(BOLD)];
    for at in shown {
        let backend = &rows[at];
        let age = |ns: Option<u64>| ns.map(|ns| duration(ns as f64)).unwrap_or_default();
        let active = backend.state == BackendState::Active;
        let cells = [
            &*backend.pid.to_string(),
            if active { "active" } else { "idle in tx" },
            &age(active.then_some(backend.running_ns)),
            &age(backend.transaction_ns),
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
