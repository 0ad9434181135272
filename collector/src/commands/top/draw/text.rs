//! Styles, figures and sparklines. Every backend's text reaches the screen through this file.

use std::sync::LazyLock;

use ratatui::style::{Color, Style};
use ratatui::text::Line;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::model::{escape, human, statement};
use crate::print::table;

static COLOURS: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()));

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const CHOSEN: Style = Style::new().reversed();

/// One of the terminal's own colours, which suit its background. No meaning rests on it alone.
pub fn colour(colour: Color) -> Style {
    match *COLOURS {
        true => Style::new().fg(colour),
        false => Style::new(),
    }
}

/// A text as one line of at most `width` columns.
pub fn cell(text: &str, width: usize) -> String {
    let start = &text[..text.floor_char_boundary(16 * (width + 1))];
    human::cut(&escape::for_terminal(start), width)
}

/// Commands as lines, each in exactly its width, shortened to what tells them apart.
pub fn command_cells(commands: &[(&str, usize)]) -> Vec<String> {
    let escaped = Vec::from_iter(commands.iter().map(|(text, _)| escape::for_terminal(text)));
    let texts = (escaped.iter().zip(commands)).map(|(text, (_, width))| (&**text, *width));
    let short = statement::tell_apart(&Vec::from_iter(texts));
    (short
        .iter()
        .zip(commands)
        .map(|(text, (_, width))| padded(text, *width)))
    .collect()
}

/// A text in exactly `width` columns.
pub fn padded(text: &str, width: usize) -> String {
    let text = cell(text, width);
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

/// A whole command over indented lines.
pub fn laid_out(command: &str, width: usize) -> Vec<Line<'static>> {
    let text = statement::lay_out(&escape::for_terminal(command), width);
    text.lines()
        .flat_map(|line| wrapped(line, width, Style::new()))
        .collect()
}

/// A text as lines of at most `width` columns, broken at spaces where it has them.
pub fn wrapped(text: &str, width: usize, style: Style) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for line in table::paragraph(text, 0, Some(width)).lines() {
        let (mut start, mut used) = (0, 0);
        for (at, grapheme) in line.grapheme_indices(true) {
            if used + grapheme.width() > width && at > start {
                lines.push(Line::styled(line[start..at].to_owned(), style));
                (start, used) = (at, 0);
            }
            used += grapheme.width();
        }
        lines.push(Line::styled(line[start..].to_owned(), style));
    }
    lines
}

/// Three significant digits, as in `0.25`, `12.5` and `1.25k`.
pub fn short(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    if value < 0.005 {
        return "<0.01".into();
    }
    let mut value = value;
    for unit in ["", "k", "M", "G", "T"] {
        if value < 999.5 {
            let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
            return format!("{value:.decimals$}{unit}");
        }
        value /= 1e3;
    }
    ">999T".into()
}

/// A count for each second of a time.
pub fn rate(count: u64, ns: u64) -> String {
    short(count as f64 * 1e9 / ns.max(1) as f64)
}

/// The first `width` values from right to left, scaled to their largest. Only 0 is a blank.
pub fn sparkline(newest_first: &[f32], width: usize) -> String {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let values = &newest_first[..width.min(newest_first.len())];
    let most = values.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    // Short of a full block, so that the bars of one row do not join those of the next.
    let bar = |value: &f32| BARS[((value / most * 7.0).ceil() as usize).min(7)];
    let bars: String = values.iter().rev().map(bar).collect();
    format!("{bars:>width$}")
}

#[cfg(test)]
mod tests {
    use super::{BOLD, short, sparkline, wrapped};

    #[test]
    fn a_sparkline_ends_with_the_newest_and_shows_the_least_load() {
        assert_eq!(sparkline(&[7.0, 0.0, 0.001, 3.5], 5), " ▄▁ ▇");
        assert_eq!(sparkline(&[1.0, 1.0, 900.0], 2), "▇▇");
    }

    #[test]
    fn a_figure_fits_five_columns() {
        let figures = [0.0, 0.001, 0.25, 99.96, 999.6, 1.25e6, 1e30].map(short);
        let expected = ["0", "<0.01", "0.25", "100", "1.00k", "1.25M", ">999T"];
        assert_eq!(figures, expected);
    }

    #[test]
    fn a_word_wider_than_the_screen_is_broken_and_kept_whole() {
        let lines = wrapped("a 表表表\u{1b}", 5, BOLD);
        let lines: Vec<_> = lines.iter().map(ToString::to_string).collect();
        assert_eq!(lines, ["a", "表表", r"表\u{", "1b}"]);
    }
}
