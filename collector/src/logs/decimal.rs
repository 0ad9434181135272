//! JSON numbers as integers, without the rounding errors of a detour through floating point.

#[derive(Debug, PartialEq, Eq)]
pub struct Scaled {
    /// The nearest integer; a half goes up.
    pub rounded: u64,
    pub exact: bool,
}

/// A JSON value times 10^`power`; `None` if it is no number, is negative or is too large.
pub fn scaled(json: &str, power: i64) -> Option<Scaled> {
    let unsigned = json.strip_prefix('-').unwrap_or(json);
    if !unsigned.starts_with(|letter: char| letter.is_ascii_digit()) {
        return None;
    }
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    // How many of the digits stand before the point, once it has moved.
    let point = whole.len() as i64 + power + i64::from(exponent.parse::<i32>().ok()?);

    let (mut value, mut round_up, mut exact) = (0u64, false, true);
    for (at, digit) in (0..).zip(whole.bytes().chain(fraction.bytes())) {
        let digit = char::from(digit).to_digit(10)?;
        if at < point {
            value = value.checked_mul(10)?.checked_add(digit.into())?;
        } else {
            round_up |= at == point && digit >= 5;
            exact &= digit == 0;
        }
    }
    let zeroes = point - (whole.len() + fraction.len()) as i64;
    if zeroes > 0 && value > 0 {
        value = value.checked_mul(10u64.checked_pow(zeroes.try_into().ok()?)?)?;
    }
    let negative = json.starts_with('-') && (value > 0 || !exact);
    let rounded = value.checked_add(round_up.into())?;
    (!negative).then_some(Scaled { rounded, exact })
}

#[cfg(test)]
mod tests {
    use super::scaled;

    #[test]
    fn milliseconds_become_the_nearest_nanosecond() {
        for (json, ns) in [
            ("0", 0),
            ("-0.0", 0),
            ("1.25", 1_250_000),
            ("0.000001", 1),
            ("0.0000005", 1),
            ("0.00000049999999999999999", 0),
            ("1e-07", 0),
            ("5e-8", 0),
            ("2.5E+3", 2_500_000_000),
            ("0.30000000000000004", 300_000),
            ("31535999999.999999", 31_535_999_999_999_999),
            ("0e999999", 0),
        ] {
            assert_eq!(
                scaled(json, 6).map(|number| number.rounded),
                Some(ns),
                "{json}"
            );
        }
    }

    #[test]
    fn what_is_negative_huge_or_no_number_is_refused() {
        for json in ["-1", "-1e-30", "1e14", "1e999", "\"1\"", "true", "[1]"] {
            assert_eq!(scaled(json, 6), None, "{json}");
        }
    }
}
