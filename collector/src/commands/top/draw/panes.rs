//! The main page: the commands, and under them the backends at work.

use cmdstat_protocol::State as BackendState;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span, Text};

use super::section;
use super::text::{BOLD, CHOSEN, DIM, cell, colour, command_cells, padded, rate, short, sparkline};
use crate::commands::top::COLUMNS;
use crate::commands::top::state::State;
use crate::model::human::{count, duration, percent, width_of};
use crate::model::{CPU, Figure, Stats, Unit};
use crate::print::activity::{indented_pid, short_state};
use crate::query::activity::Totals;
use crate::query::meter::CommandRates;
use crate::query::waits::longest_first;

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
    heading.push_span(format!(" {:trend$.trend$} ", "TREND"));
    let label_width = (width / 4 / state.view.by.iter().len().max(1)).clamp(6, 24);
    for dimension in state.view.by.iter() {
        heading.push_span(padded(&dimension.name().to_uppercase(), label_width) + " ");
    }
    heading.push_span("COMMAND");

    let (mut lines, mut texts) = (vec![heading], Vec::new());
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
            let (text, size) = (value(state, rates, figure), size(figure));
            line.push_span(Span::styled(format!("{text:>size$} "), style));
        }
        let bars = format!(" {} ", sparkline(&state.view.trend_of(rates.key), trend));
        // Reversed bars would read as their opposite.
        line.push_span(Span::styled(bars, colour(Color::Cyan).not_reversed()));
        for (_, value) in state.view.labels(rates).iter() {
            line.push_span(padded(if value.is_empty() { "-" } else { value }, label_width) + " ");
        }
        for (applies, tag) in [
            (rates.command().id.nested, "[nested] "),
            (rates.command().incomplete, "[incomplete] "),
        ] {
            line.extend(applies.then(|| Span::styled(tag, tint(Color::Magenta))));
        }
        if let Some(wait) = main_wait(stats).filter(|_| !lifetime) {
            line.push_span(Span::styled(
                format!("[{}] ", cell(wait, width / 5)),
                tint(Color::Yellow),
            ));
        }
        texts.push((&*rates.command().text, width.saturating_sub(line.width())));
        lines.push(match (chosen, stats.is_empty()) {
            (true, _) => line.style(CHOSEN),
            (false, true) => line.style(DIM),
            (false, false) => line,
        });
    }
    (lines[1..].iter_mut().zip(command_cells(&texts)))
        .for_each(|(line, text)| line.push_span(text));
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
    let listed_ns = state.listed_ns;
    let all_ns = view.flow(lifetime).load_ns(view.of_requests);
    if all_ns > listed_ns {
        let rest = percent(all_ns - listed_ns, all_ns);
        note += &format!("; {rest} of the time is in others");
    }
    note
}

/// The wait that has held a command up for a second or more, and for most of its time.
fn main_wait(stats: &Stats) -> Option<&str> {
    let (wait, ns) = *longest_first(stats).first()?;
    (wait != CPU && ns >= 1_000_000_000 && ns > stats.sampled_ns() / 2).then_some(wait)
}

fn value(state: &State, rates: &CommandRates, figure: Figure) -> String {
    let (flow, stats) = (
        state.view.flow(state.lifetime()),
        rates.stats(state.lifetime()),
    );
    let value = figure.value(stats);
    match figure.unit() {
        _ if stats.is_empty() => "-".into(),
        _ if figure == Figure::Total => percent(
            rates.load_ns(state.lifetime()),
            flow.load_ns(rates.is_request()),
        ),
        Unit::Duration(_) if stats.calls == 0 => "-".into(),
        Unit::Duration(_) => duration(value),
        _ if !state.lifetime() => rate(value as u64, flow.len_ns),
        _ if value < 1e6 => count(value as u64),
        _ => short(value),
    }
}

fn activity(frame: &mut Frame<'_>, state: &mut State, area: Rect) {
    let totals = Totals::of(&state.view.collector().status.backends);
    let [active, open, idle] = [totals.active, totals.idle_in_transaction, totals.idle].map(count);
    let mut note = format!("{active} active, {open} idle in transaction, {idle} idle");
    note.extend((totals.blocked > 0).then(|| format!("; {} blocked", count(totals.blocked))));
    let area = section(frame, area, "Activity", &note);
    let width = usize::from(area.width);
    let (rows, mut place) = (state.busy_backends(), state.backends);
    let shown = place.fit(rows.len(), usize::from(area.height).saturating_sub(1));
    let pids = Vec::from_iter(
        rows[shown.clone()]
            .iter()
            .map(|(one, depth)| indented_pid(one, *depth)),
    );
    let pid_width = pids.iter().map(|pid| width_of(pid)).fold(7, usize::max);
    let headings = [
        "PID",
        "STATE",
        "RUNNING",
        "IN TX",
        "WAIT",
        "WAITED",
        "APPLICATION",
        "SERVICE",
        "USER",
    ];
    let mut heading = backend_line(headings, pid_width, width).style(BOLD);
    heading.push_span("COMMAND");
    let (mut lines, mut texts) = (vec![heading], Vec::new());
    for (at, pid) in shown.zip(&pids) {
        let backend = &rows[at].0;
        let age = |ns: Option<u64>| ns.map(|ns| duration(ns as f64)).unwrap_or_default();
        let active = backend.state == BackendState::Active;
        let cells = [
            &**pid,
            short_state(backend),
            &age(active.then_some(backend.running_ns)),
            &age(backend.transaction_ns),
            &backend.wait,
            &age(Some(backend.waiting_ns).filter(|&ns| ns > 0)),
            if backend.application.is_empty() {
                &backend.kind
            } else {
                &backend.application
            },
            &backend.service,
            &backend.user,
        ];
        let mut line = backend_line(cells, pid_width, width);
        line.extend(backend.cut.then(|| "[cut] ".into()));
        texts.push((&*backend.command, width.saturating_sub(line.width())));
        lines.push(line.style(match () {
            () if state.in_activity && at == place.at => CHOSEN,
            () if !active || !backend.wait.is_empty() => colour(Color::Yellow),
            () => Style::new(),
        }));
    }
    (lines[1..].iter_mut().zip(command_cells(&texts)))
        .for_each(|(line, text)| line.push_span(text));
    if rows.is_empty() {
        lines = vec![Line::styled("  No backend at work to show.", DIM)];
    }
    frame.render_widget(Text::from(lines), area);
    state.backends = place;
}

/// All of a backend's line but its command.
fn backend_line(cells: [&str; 9], pid_width: usize, width: usize) -> Line<'static> {
    let [
        pid,
        doing,
        running,
        open,
        wait,
        waited,
        application,
        service,
        user,
    ] = cells;
    let mut line = format!("{pid:pid_width$} {doing:10} {running:>8} ");
    line.extend((width >= 76).then(|| format!("{open:>8} ")));
    line.extend((width >= 60).then(|| format!(" {}", padded(wait, (width / 7).max(13)))));
    line.extend((width >= 100).then(|| format!(" {waited:>8} ")));
    for (text, size, needs) in [(application, 11, 110), (service, 10, 132), (user, 10, 160)] {
        line.extend((width >= needs).then(|| format!(" {}", padded(text, size))));
    }
    Line::from(line + " ")
}
