//! Durations and sizes as people type them.

use std::time::Duration;

const SECOND: f64 = 1e9;
const DURATIONS: &[(&str, f64)] = &[
    ("ns", 1.0),
    ("us", 1e3),
    ("µs", 1e3),
    ("ms", 1e6),
    ("s", SECOND),
    ("m", 60.0 * SECOND),
    ("min", 60.0 * SECOND),
    ("h", 3600.0 * SECOND),
    ("d", 86_400.0 * SECOND),
];
const SIZES: &[(&str, f64)] = &[
    ("", 1.0),
    ("B", 1.0),
    ("kB", 1e3),
    ("MB", 1e6),
    ("GB", 1e9),
    ("KiB", 1024.0),
    ("MiB", 1024.0 * 1024.0),
    ("GiB", 1024.0 * 1024.0 * 1024.0),
];

fn scaled(text: &str, units: &[(&str, f64)]) -> Option<u64> {
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text[..text.len() - unit.len()].parse().ok()?;
    if number == 0.0 && unit.is_empty() {
        return Some(0);
    }
    let named = |(name, _): &&(&str, f64)| name.eq_ignore_ascii_case(unit.trim_start());
    let value = (number * units.iter().find(named)?.1).round();
    (value < u64::MAX as f64).then_some(value as u64)
}

/// `250ms`, `1.5s`, `15m`; `0` needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    (scaled(text, DURATIONS).map(Duration::from_nanos))
        .ok_or_else(|| "write a number and a unit (ns, us, ms, s, m, h, d), as in 250ms".into())
}

/// `208KiB`, `4MB`, or plain bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    scaled(text, SIZES).ok_or_else(|| {
        "write a number and a unit (B, kB, MB, GB, KiB, MiB, GiB), as in 208KiB".into()
    })
}

/// A size in the largest binary unit that it fills.
pub fn size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) if bytes.trailing_zeros() >= shift => {
            format!("{} {unit}", bytes >> shift)
        }
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / f64::from(1 << shift)),
        None => format!("{bytes} B"),
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, parse_duration, parse_size, size};

    #[test]
    fn a_duration_needs_a_unit_unless_it_is_zero() {
        assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
        assert_eq!(parse_duration("1.5 s"), Ok(Duration::from_millis(1500)));
        assert_eq!(parse_duration("15m"), Ok(Duration::from_secs(900)));
        for bad in ["250", "", "ms", "-1s", "1x", "1.2.3s", "999999999999d"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_printed_size_can_be_typed_back() {
        for bytes in [0, 512, 212_992, 4 << 20, 3 << 29] {
            assert_eq!(parse_size(&size(bytes)), Ok(bytes));
        }
        assert_eq!(parse_size("2kb"), Ok(2000));
    }
}
