//! Numbers and times.

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::sys::clock::{MILLISECOND, SECOND};

/// The digits of 0 to 999.
static TRIPLES: [[u8; 3]; 1000] = {
    let mut table = [[0; 3]; 1000];
    let mut n = 0;
    while n < 1000 {
        table[n] = [digit(n / 100), digit(n / 10), digit(n)];
        n += 1;
    }
    table
};

const fn digit(number: usize) -> u8 {
    b'0' + (number % 10) as u8
}

#[inline]
fn six_digits(number: u64) -> [u8; 6] {
    let [a, b, c] = TRIPLES[(number / 1000 % 1000) as usize];
    let [d, e, f] = TRIPLES[(number % 1000) as usize];
    [a, b, c, d, e, f]
}

#[inline]
pub fn integer(number: u64, out: &mut Vec<u8>) {
    match number {
        ..10 => out.push(digit(number as usize)),
        _ => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
    }
}

/// A query id as PostgreSQL shows it: signed.
pub fn query_id(id: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(id.cast_signed()).as_bytes());
}

/// Milliseconds, exactly: with three decimals, or six if those are needed.
#[inline]
pub fn milliseconds(nanoseconds: u64, out: &mut Vec<u8>) {
    integer(nanoseconds / MILLISECOND, out);
    let [a, b, c, d, e, f] = six_digits(nanoseconds);
    out.extend_from_slice(&[b'.', a, b, c, d, e, f]);
    out.truncate(out.len() - 3 * usize::from(nanoseconds.is_multiple_of(1000)));
}

#[inline]
pub fn hex(number: u64) -> [u8; 16] {
    let eight = |half: u64| {
        // Each nibble moves into a byte of its own; those over 9 then skip to the letters.
        let spread = (half | half << 16) & 0x0000_ffff_0000_ffff;
        let spread = (spread | spread << 8) & 0x00ff_00ff_00ff_00ff;
        let spread = (spread | spread << 4) & 0x0f0f_0f0f_0f0f_0f0f;
        let letters = (spread + 0x0606_0606_0606_0606) >> 4 & 0x0101_0101_0101_0101;
        u128::from(spread + 0x3030_3030_3030_3030 + letters * u64::from(b'a' - b'9' - 1))
    };
    (eight(number >> 32) << 64 | eight(number & 0xffff_ffff)).to_be_bytes()
}

/// Writes times in UTC, and works out the date once for each second.
pub struct Calendar {
    second: u64,
    text: [u8; 26],
}

impl Calendar {
    /// The separator stands between the date and the time.
    pub fn new(separator: u8) -> Self {
        let mut text = *b"1970-01-01T00:00:00.000000";
        text[10] = separator;
        Self { second: 0, text }
    }

    #[inline]
    pub fn time(&mut self, time_ns: u64) -> [u8; 26] {
        if time_ns / SECOND != self.second {
            self.turn_to(time_ns / SECOND);
        }
        let mut text = self.text;
        text[20..].copy_from_slice(&six_digits(time_ns % SECOND / 1000));
        text
    }

    #[cold]
    fn turn_to(&mut self, second: u64) {
        // 64 bits of nanoseconds end in the year 2554, well within jiff's range.
        let it = Offset::UTC.to_datetime(Timestamp::from_second(second as i64).unwrap_or_default());
        self.second = second;
        self.text[..4].copy_from_slice(&six_digits(it.year() as u64)[2..]);
        let fields = [it.month(), it.day(), it.hour(), it.minute(), it.second()];
        for (at, field) in (5..).step_by(3).zip(fields) {
            self.text[at..at + 2].copy_from_slice(&TRIPLES[field as usize][1..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Calendar, Timestamp, hex, milliseconds};

    #[test]
    fn numbers_and_times_equal_those_of_the_libraries() {
        let mut calendar = Calendar::new(b'T');
        let scattered = (0..5000u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (n % 64));
        for number in scattered.chain([1000, 1_250_000, u64::MAX]) {
            assert_eq!(hex(number), format!("{number:016x}").as_bytes());

            let time = Timestamp::from_nanosecond(number.into()).unwrap();
            assert_eq!(calendar.time(number), format!("{time:.6}").as_bytes()[..26]);

            let exact = format!("{}.{:06}", number / 1_000_000, number % 1_000_000);
            let mut out = Vec::new();
            milliseconds(number, &mut out);
            assert_eq!(out, exact.strip_suffix("000").unwrap_or(&exact).as_bytes());
        }
    }
}
