//! Lays out a frame: the heading, a banner, the page, and the keys.

mod pages;
mod panes;
mod text;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Color;
use ratatui::text::{Line, Span, Text};

use super::state::{Page, State};
use crate::model::human;
use text::{BOLD, CHOSEN, DIM, cell, colour, rate, short, sparkline, wrapped};

const MIN_SIZE: (u16, u16) = (40, 10);
const BANNER_LINES: usize = 2;

pub fn all(frame: &mut Frame<'_>, state: &mut State) {
    let area = frame.area();
    let width = usize::from(area.width);
    if area.width < MIN_SIZE.0 || area.height < MIN_SIZE.1 {
        let message = format!("Too small: top needs {}×{}", MIN_SIZE.0, MIN_SIZE.1);
        return frame.render_widget(Text::from(wrapped(&message, width, BOLD)), area);
    }
    let banner = banner(state, width);
    let [title, load, banner_area, body, keys] = area.layout(&Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(1),
        Constraint::Length(banner.len() as u16),
        Constraint::Fill(1),
        Constraint::Length(1),
    ]));
    frame.render_widget(title_line(state, width), title);
    frame.render_widget(load_line(state, width), load);
    frame.render_widget(Text::from(banner), banner_area);
    match state.page {
        Page::Main => panes::draw(frame, state, body),
        _ => pages::draw(frame, state, body),
    }
    key_line(frame, state, keys);
}

fn title_line(state: &State, width: usize) -> Line<'static> {
    let (view, collector) = (&state.view, state.view.collector());
    let (condition, shade) = match collector.is_current() && state.unreadable.is_none() {
        true => ("live", Color::Green),
        false if collector.is_current() => ("unreadable", Color::Red),
        false => (collector.condition.name(), Color::Red),
    };
    let period = match (state.lifetime(), view.recent.len_ns) {
        (true, _) => format!("since {}", human::time(collector.status.collector.since_ns)),
        (false, 0) => "measuring…".into(),
        (false, ns) => format!("last {}", human::age(ns + 499_999_999)),
    };
    let mut line = Line::from(Span::styled("cmdstat top  ", BOLD));
    if state.paused {
        line.extend([Span::styled(" PAUSED ", CHOSEN.bold()), "  ".into()]);
    }
    line.push_span(Span::styled(condition, colour(shade)));
    line.push_span(format!("  {period}"));
    let listen = cell(&collector.status.collector.listen, 48);
    let clock = human::time(collector.now.wall);
    for right in [format!("{listen}  {clock}"), clock] {
        if let Some(room) = (width.checked_sub(line.width())).filter(|&room| room > right.len() + 1)
        {
            line.push_span(Span::styled(format!("{right:>room$}"), DIM));
        }
    }
    line
}

fn load_line(state: &State, width: usize) -> Line<'static> {
    let (flow, of_requests) = (state.view.flow(state.lifetime()), state.view.of_requests);
    let (totals, lost, ns) = (
        flow.totals.of_same_kind(of_requests),
        flow.lost,
        flow.len_ns,
    );
    let alarm = |count: u64| match count {
        0 => BOLD,
        _ => colour(Color::Red).bold(),
    };
    let requests = (state.view.lifetime.totals.is_mixed())
        .then(|| (rate(flow.totals.requests.calls, ns), " requests/s  ", BOLD));
    let mut line = Line::default();
    let figures = [
        (rate(totals.calls, ns), " calls/s  ", BOLD),
        (rate(totals.errors, ns), " errors/s  ", alarm(totals.errors)),
        (rate(lost, ns), " lost/s  ", alarm(lost)),
        (short(flow.load(of_requests)), " load  ", BOLD),
    ];
    for (figure, name, style) in figures.into_iter().chain(requests) {
        let figure = if ns == 0 { "-".into() } else { figure };
        if line.width() + figure.len() + name.trim_end().len() <= width {
            line.extend([Span::styled(figure, style), name.into()]);
        }
    }
    let trend = sparkline(&state.view.trend, width.saturating_sub(line.width()));
    line.push_span(Span::styled(trend, colour(Color::Cyan)));
    line
}

/// The gravest warning, which comes first.
fn banner(state: &State, width: usize) -> Vec<Line<'static>> {
    let warnings = (state.view.warnings.0.iter()).filter(|warning| warning.kind != "reset");
    let mut messages = (state.unreadable.iter()).chain(warnings.map(|warning| &warning.message));
    let Some(first) = messages.next().filter(|_| state.page != Page::Warnings) else {
        return Vec::new();
    };
    let is_down = state.unreadable.is_some() || !state.view.collector().is_current();
    let style = colour(if is_down { Color::Red } else { Color::Yellow }).reversed();
    let message = match messages.count() {
        0 => format!("! {first}"),
        more => format!("! (w: {more} more) {first}"),
    };
    let mut lines = wrapped(&message, width, style);
    lines.truncate(BANNER_LINES);
    for line in &mut lines {
        line.push_span(" ".repeat(width.saturating_sub(line.width())));
    }
    lines
}

fn key_line(frame: &mut Frame<'_>, state: &State, area: Rect) {
    let width = usize::from(area.width);
    let mut line = Line::default();
    if state.typing {
        line.push_span(format!("filter: {}", cell(&state.filter, width - 10)));
        frame.set_cursor_position((area.x + line.width() as u16, area.y));
        line.push_span("   ");
    }
    let pause = ("p", if state.paused { "resume" } else { "pause" });
    let period = ("t", if state.lifetime() { "now" } else { "totals" });
    let keys: &[_] = match state.page {
        _ if state.typing => &[("Enter", "keep"), ("Esc", "clear")],
        Page::Main => &[
            ("q", "quit"),
            ("?", "help"),
            ("Enter", "details"),
            ("s", "sort"),
            ("/", "filter"),
            pause,
            period,
            ("Tab", "pane"),
        ],
        _ => &[("Esc", "back"), ("↑↓", "scroll"), pause],
    };
    for (key, does) in keys {
        if line.width() + key.len() + 1 + does.len() <= width {
            line.push_span(Span::styled(*key, colour(Color::Cyan).bold()));
            line.push_span(format!(" {does}  "));
        }
    }
    frame.render_widget(line, area);
}

/// Draws a rule with a title, and returns the room under it.
fn section(frame: &mut Frame<'_>, area: Rect, title: &str, note: &str) -> Rect {
    let mut line = Line::from(vec![
        Span::styled("─ ", DIM),
        Span::styled(title.to_owned(), BOLD),
        format!(" {note}").trim_end().to_owned().into(),
    ]);
    let rest = usize::from(area.width).saturating_sub(line.width());
    line.push_span(Span::styled(format!(" {}", "─".repeat(rest)), DIM));
    let [rule, under] = area.layout(&Layout::vertical([
        Constraint::Length(1),
        Constraint::Fill(1),
    ]));
    frame.render_widget(line, rule);
    under
}
