//! A record's forms. They are appended to a buffer without `fmt` and without allocating.

mod csv;
mod escape;
mod json;
mod numbers;
mod text;

pub use self::escape::flatten;
use self::numbers::Time;
pub use self::numbers::{Calendar, integer};
use super::batch::{PackedLabels, Record, flag};

/// The marks that a record may carry.
const MARKS: [(u16, &str); 5] = [
    (flag::NESTED, "nested"),
    (flag::INCOMPLETE, "incomplete"),
    (flag::CUT, "cut"),
    (flag::LATE, "late"),
    (flag::EARLY, "early"),
];
/// The flags that most records lack, so that one test passes over them all.
const UNUSUAL: u16 =
    flag::NESTED | flag::INCOMPLETE | flag::CUT | flag::LATE | flag::EARLY | flag::SAMPLED;
/// Sets of labels whose formatted form is remembered.
const REMEMBERED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jsonl,
    Csv,
    Csv2,
    Text,
}

impl Format {
    /// What a file begins with.
    pub fn header(self) -> &'static [u8] {
        match self {
            Self::Csv => csv::HEADER,
            Self::Csv2 => csv::HEADER_2,
            Self::Jsonl | Self::Text => &[],
        }
    }
}

pub struct Formatter {
    format: Format,
    calendar: Calendar,
    sample_rate: String,
    /// Packed labels and their formatted form, by hash.
    labels: Vec<(Vec<u8>, Vec<u8>)>,
}

/// The parts of a record that were formatted before.
struct FormattedParts<'a> {
    time: Time<'a>,
    labels: &'a [u8],
    sample_rate: &'a [u8],
}

impl Formatter {
    pub fn new(format: Format, sample_rate: f64) -> Self {
        Self {
            format,
            calendar: Calendar::new(if format == Format::Text { b' ' } else { b'T' }),
            sample_rate: sample_rate.to_string(),
            labels: vec![Default::default(); REMEMBERED],
        }
    }

    /// Appends a record and its newline.
    #[inline]
    pub fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) {
        let PackedLabels(packed) = record.labels;
        let (known, labels) = &mut self.labels[record.labels.quick_hash() % REMEMBERED];
        if known != packed {
            packed.clone_into(known);
            labels.clear();
            let (pid, names) = record.labels.unpack();
            match self.format {
                Format::Jsonl => json::labels(pid, names, labels),
                Format::Csv | Format::Csv2 => csv::labels(pid, names, labels),
                Format::Text => text::labels(pid, names, labels),
            }
        }
        // Grown once and to size, since doubling would copy a long text and waste a queue's room.
        let texts = record.command.len() + record.parameters.len();
        if out.capacity() - out.len() < texts {
            out.reserve_exact(texts + texts / 8 + 4096);
        }
        let parts = FormattedParts {
            time: self.calendar.time(record.head.end_ns),
            labels,
            sample_rate: self.sample_rate.as_bytes(),
        };
        match self.format {
            Format::Jsonl => json::record(record, &parts, out),
            Format::Csv => csv::record(record, &parts, out),
            Format::Csv2 => {
                csv::record(record, &parts, out);
                csv::extend(Some(record), out);
            }
            Format::Text => text::record(record, &parts, out),
        }
    }

    /// Appends the notice that records are missing here.
    pub fn missing(&mut self, records: u64, time_ns: u64, out: &mut Vec<u8>) {
        let time = self.calendar.time(time_ns);
        match self.format {
            Format::Jsonl => json::missing(records, time, out),
            Format::Csv => csv::missing(records, time, out),
            Format::Csv2 => {
                csv::missing(records, time, out);
                csv::extend(None, out);
            }
            Format::Text => text::missing(records, time, out),
        }
    }
}

fn marks(flags: u16) -> impl Iterator<Item = &'static [u8]> {
    let set = MARKS.into_iter().filter(move |mark| flags & mark.0 != 0);
    set.map(|mark| mark.1.as_bytes())
}

/// Appends each of the slices.
macro_rules! put {
    ($out:expr, $($bytes:expr),+) => {{ $($out.extend_from_slice($bytes);)+ }};
}
use put;
