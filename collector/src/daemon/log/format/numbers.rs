//! Numbers and times.

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::sys::clock::{MILLISECOND, SECOND};

/// The digits of 0 to 999, the first in the lowest byte. Digits are put together in registers:
/// reading back what was just stored in smaller pieces stalls the processor.
static TRIPLES: [u32; 1000] = {
    let mut table = [0; 1000];
    let mut n = 0;
    while n < 1000 {
        table[n] = u32::from_le_bytes([digit(n / 100), digit(n / 10), digit(n), 0]);
        n += 1;
    }
    table
};

const fn digit(number: usize) -> u8 {
    b'0' + (number % 10) as u8
}

/// A point, the six digits of a number below a million, and a spare byte.
#[inline(always)]
fn decimals(number: u32) -> [u8; 8] {
    let triple = |number: u32| u64::from(TRIPLES[number as usize]);
    (u64::from(b'.') | triple(number / 1000) << 8 | triple(number % 1000) << 32).to_le_bytes()
}

/// Appends the start of an array. A copy of a fixed size needs no call.
#[inline(always)]
fn put_start<const N: usize>(bytes: &[u8; N], len: usize, out: &mut Vec<u8>) {
    let end = out.len() + len;
    out.extend_from_slice(bytes);
    out.truncate(end);
}

#[inline(always)]
pub fn integer(number: u64, out: &mut Vec<u8>) {
    if number >= 1000 {
        return large(number, out);
    }
    let zeroes = usize::from(number < 10) + usize::from(number < 100);
    let digits = TRIPLES[number as usize] >> (8 * zeroes);
    put_start(&digits.to_le_bytes(), 3 - zeroes, out);
}

fn large(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// A query id as PostgreSQL shows it: signed.
pub fn query_id(id: u64, out: &mut Vec<u8>) {
    large(id.cast_signed(), out);
}

/// Milliseconds, exactly: with three decimals, or six if those are needed.
#[inline(always)]
pub fn milliseconds(nanoseconds: u64, out: &mut Vec<u8>) {
    integer(nanoseconds / MILLISECOND, out);
    let fraction = (nanoseconds % MILLISECOND) as u32;
    let len = if fraction.is_multiple_of(1000) { 4 } else { 7 };
    put_start(&decimals(fraction), len, out);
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

/// A time to the microsecond, without its zone.
#[derive(Clone, Copy)]
pub struct Time<'a> {
    to_the_second: &'a [u8; 19],
    microseconds: u32,
}

impl Time<'_> {
    #[inline(always)]
    pub fn put(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.to_the_second);
        put_start(&decimals(self.microseconds), 7, out);
    }
}

/// Writes times in UTC, and works out the date once for each second.
pub struct Calendar {
    second: u64,
    text: [u8; 19],
}

impl Calendar {
    /// The separator stands between the date and the time.
    pub fn new(separator: u8) -> Self {
        let mut text = *b"1970-01-01T00:00:00";
        text[10] = separator;
        Self { second: 0, text }
    }

    #[inline]
    pub fn time(&mut self, time_ns: u64) -> Time<'_> {
        if time_ns / SECOND != self.second {
            self.turn_to(time_ns / SECOND);
        }
        Time {
            to_the_second: &self.text,
            microseconds: (time_ns % SECOND / 1000) as u32,
        }
    }

    #[cold]
    fn turn_to(&mut self, second: u64) {
        // 64 bits of nanoseconds end in the year 2554, well within jiff's range.
        let time =
            Offset::UTC.to_datetime(Timestamp::from_second(second as i64).unwrap_or_default());
        self.second = second;
        self.text[..4].copy_from_slice(&decimals(time.year() as u32)[3..7]);
        let fields = [
            time.month(),
            time.day(),
            time.hour(),
            time.minute(),
            time.second(),
        ];
        for (at, field) in (5..).step_by(3).zip(fields) {
            self.text[at..at + 2].copy_from_slice(&decimals(field as u32)[5..7]);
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
        for number in scattered.chain([1000, 1_250_000, 10_000_000, 100_000_000, u64::MAX]) {
            assert_eq!(hex(number), format!("{number:016x}").as_bytes());

            let time = Timestamp::from_nanosecond(number.into()).unwrap();
            let mut out = Vec::new();
            calendar.time(number).put(&mut out);
            assert_eq!(out, format!("{time:.6}").as_bytes()[..26]);

            let exact = format!("{}.{:06}", number / 1_000_000, number % 1_000_000);
            out.clear();
            milliseconds(number, &mut out);
            assert_eq!(out, exact.strip_suffix("000").unwrap_or(&exact).as_bytes());
        }
    }
}
