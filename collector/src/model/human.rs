//! Figures as people read them.

use jiff::tz::TimeZone;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::Range;
use super::value::Time;
use crate::sys::clock::SECOND;

/// Three significant digits below a minute, as in `1.25 ms`, and two units above, as in `2h 05m`.
pub fn duration(ns: f64) -> String {
    if ns == 0.0 {
        return "0".into();
    }
    if ns < 999.5 {
        return format!("{ns:.0} ns");
    }
    for (unit, scale, end) in [("µs", 1e3, 999.5), ("ms", 1e6, 999.5), ("s", 1e9, 59.95)] {
        let value = ns / scale;
        if value < end {
            let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
            return format!("{value:.decimals$} {unit}");
        }
    }
    whole_seconds((ns / 1e9).round() as u64)
}

fn whole_seconds(seconds: u64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 => format!("{minutes}m {:02}s", seconds % 60),
        3600..86_400 => format!("{hours}h {:02}m", minutes % 60),
        _ => format!("{}d {:02}h", count(days), hours % 24),
    }
}

/// A period for which fractions of a second matter only while it is shorter than one.
pub fn age(ns: u64) -> String {
    match ns < SECOND {
        true => format!("{} ms", ns / 1_000_000),
        false => whole_seconds(ns / SECOND),
    }
}

/// The first `bytes` of a text, and `…` if there is more.
pub fn shortened(text: &str, bytes: usize) -> std::borrow::Cow<'_, str> {
    match text.len() > bytes {
        true => format!("{}…", &text[..text.floor_char_boundary(bytes)]).into(),
        false => text.into(),
    }
}

/// The columns that a text takes on a terminal.
pub fn width_of(text: &str) -> usize {
    match text.is_ascii() {
        true => text.len(),
        false => text.graphemes(true).map(UnicodeWidthStr::width).sum(),
    }
}

/// The text within `width` columns, ending in `…` if that is not all of it.
pub fn cut(text: &str, width: usize) -> String {
    if text.len() <= width {
        return text.into();
    }
    let (mut used, mut end) = (0, 0);
    for (at, grapheme) in text.grapheme_indices(true) {
        used += grapheme.width();
        if used > width {
            return format!("{}…", &text[..end]);
        }
        if used < width {
            end = at + grapheme.len();
        }
    }
    text.into()
}

/// An exact count, as in `1,234,567`.
pub fn count(number: u64) -> String {
    let mut text = number.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// `1 group`, `2 groups`.
pub fn plural(number: u64, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", count(number))
}

/// A share that is never rounded to nothing or to all.
pub fn percent(part: u128, whole: u128) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        _ if part == 0 => "0%".into(),
        _ if part >= whole => "100%".into(),
        ..0.1 => "<0.1%".into(),
        99.9.. => "99.9%".into(),
        share => format!("{share:.1}%"),
    }
}

/// A bar that fills a share of `width` columns, in eighths of one.
pub fn bar(share: f64, width: usize) -> String {
    let eighths = (share.clamp(0.0, 1.0) * width as f64 * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// An instant in the reader's time zone.
pub fn time(wall_ns: u64) -> String {
    let local = Time(wall_ns)
        .timestamp()
        .to_zoned_datetime(TimeZone::system());
    local.strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

/// An instant, and how long before `now_ns` it was.
pub fn time_and_age(wall_ns: u64, now_ns: u64) -> String {
    let age = age(now_ns.saturating_sub(wall_ns));
    format!("{} ({age} ago)", time(wall_ns))
}

/// As in "from 2030-01-02 14:05:00 to 14:20:00 UTC (15m 00s)".
pub fn range(range: Range) -> String {
    let (start, end, length) = (
        time(range.since_ns),
        time(range.until_ns),
        age(range.len_ns()),
    );
    let parts = |time: &'_ str| time.splitn(3, ' ').map(String::from).collect::<Vec<_>>();
    match (&parts(&start)[..], &parts(&end)[..]) {
        ([day, from, zone], [end_day, to, end_zone]) if (day, zone) == (end_day, end_zone) => {
            format!("from {day} {from} to {to} {zone} ({length})")
        }
        _ => format!("from {start} to {end} ({length})"),
    }
}

#[cfg(test)]
mod tests {
    use super::{count, duration, percent};

    #[test]
    fn a_duration_moves_to_the_next_unit_when_it_rounds_up() {
        for (ns, text) in [
            (999.0, "999 ns"),
            (999.6, "1.00 µs"),
            (9_996.0, "10.0 µs"),
            (1_250_000.0, "1.25 ms"),
            (999_700_000.0, "1.00 s"),
            (59.97e9, "1m 00s"),
            (7_500e9, "2h 05m"),
            (90_000e9, "1d 01h"),
        ] {
            assert_eq!(duration(ns), text);
        }
    }

    #[test]
    fn counts_are_exact_and_shares_never_round_to_none_or_all() {
        let counts = [0, 999, 1000, 123_456, 1_234_567].map(count);
        assert_eq!(counts, ["0", "999", "1,000", "123,456", "1,234,567"]);
        let shares = [0, 1, 25_000, 99_999, 100_000].map(|part| percent(part, 100_000));
        assert_eq!(shares, ["0%", "<0.1%", "25.0%", "99.9%", "100%"]);
    }
}
