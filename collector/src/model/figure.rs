//! The catalogue of figures. Sorts, columns, JSON and CSV are all made from it.

use serde::{Serialize, Serializer};

use super::value::{Millis, Time};
use super::{Stats, human};

/// What a figure's value is.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Count(fn(&Stats) -> u64),
    /// Nanoseconds.
    Duration(fn(&Stats) -> f64),
    /// Nanoseconds since 1970.
    Instant(fn(&Stats) -> u64),
}

/// Declares each figure: its name in `--sort`, its name in JSON, its column in a terminal and on
/// the web page, and its value.
macro_rules! figures {
    ($($figure:ident $name:literal $field:literal $column:expr, $page:expr, $unit:expr;)*) => {
        /// One number that can be had from a [`Stats`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Figure { $($figure),* }

        impl Figure {
            /// In the order of JSON and CSV. Points in time come last.
            pub const ALL: &[Self] = &[$(Self::$figure),*];

            /// What it is sorted by.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$figure => $name),* }
            }

            /// Its field in JSON and CSV, which it can be sorted by too.
            pub const fn field(self) -> &'static str {
                match self { $(Self::$figure => $field),* }
            }

            /// Its place from the left in a report, and how soon a narrow terminal drops it:
            /// never at 0, and always unless it is the sort at `None`.
            pub const fn column(self) -> (u8, Option<u8>) {
                match self { $(Self::$figure => $column),* }
            }

            /// Its place from the left in the web page's tables, if they show it.
            pub const fn place_on_page(self) -> Option<u8> {
                match self { $(Self::$figure => $page),* }
            }

            pub const fn unit(self) -> Unit {
                use Unit::{Count, Duration, Instant};
                match self { $(Self::$figure => $unit),* }
            }
        }
    };
}

figures! {
    Calls    "calls"     "calls"     (1, Some(0)),  Some(1), Count(|stats| stats.calls);
    Errors   "errors"    "errors"    (2, Some(7)),  Some(7), Count(Stats::errors);
    Rows     "rows"      "rows"      (10, Some(6)), Some(6), Count(|stats| stats.rows);
    Total    "total"     "total_ms"  (0, Some(0)),  Some(0), Duration(|stats| stats.total_ns as f64);
    Min      "min"       "min_ms"    (3, None),     None,    Duration(|stats| stats.min_ns as f64);
    Max      "max"       "max_ms"    (9, Some(5)),  Some(5), Duration(|stats| stats.max_ns as f64);
    Mean     "mean"      "mean_ms"   (4, Some(1)),  Some(2), Duration(Stats::mean_ns);
    Stddev   "stddev"    "stddev_ms" (5, None),     None,    Duration(Stats::stddev_ns);
    P50      "p50"       "p50_ms"    (6, None),     None,    Duration(percentile::<50>);
    P95      "p95"       "p95_ms"    (7, None),     Some(3), Duration(percentile::<95>);
    P99      "p99"       "p99_ms"    (8, Some(3)),  Some(4), Duration(percentile::<99>);
    LastSeen "last-seen" "last_seen" (11, None),    None,    Instant(|stats| stats.last_seen_ns);
}

fn percentile<const PERCENT: u8>(stats: &Stats) -> f64 {
    stats.percentile_ns(PERCENT.into()).round()
}

impl Figure {
    /// All figures, in the order of a report's columns.
    pub fn by_column() -> Vec<Self> {
        let mut figures = Self::ALL.to_vec();
        figures.sort_by_key(|figure| figure.column());
        figures
    }

    /// Those that measure the events, which is all but points in time.
    pub fn measures() -> &'static [Self] {
        let is_measure = |figure: &Self| !matches!(figure.unit(), Unit::Instant(_));
        &Self::ALL[..Self::ALL.partition_point(is_measure)]
    }

    /// What else it may be called in `--sort`.
    pub fn aliases(self) -> impl Iterator<Item = &'static str> {
        (self == Self::Total)
            .then_some("time")
            .into_iter()
            .chain([self.field()])
    }

    /// By any of its names, in any case.
    pub fn named(name: &str) -> Option<Self> {
        let names = |figure: Self| figure.aliases().chain([figure.name()]);
        (Self::ALL.iter().copied())
            .find(|&figure| names(figure).any(|n| n.eq_ignore_ascii_case(name)))
    }

    /// The heading of its column.
    pub fn heading(self) -> String {
        self.name().replace('-', " ").to_uppercase()
    }

    /// A count, or nanoseconds.
    pub fn value(self, stats: &Stats) -> f64 {
        match self.unit() {
            Unit::Count(value) | Unit::Instant(value) => value(stats) as f64,
            Unit::Duration(value) => value(stats),
        }
    }

    /// Its value as people read it. A point in time is given as its age at `now_ns`.
    pub fn text(self, stats: &Stats, now_ns: u64) -> String {
        match self.unit() {
            Unit::Count(value) => human::count(value(stats)),
            Unit::Duration(value) => human::duration(value(stats)),
            Unit::Instant(value) => human::age(now_ns.saturating_sub(value(stats))) + " ago",
        }
    }
}

/// Some figures of a [`Stats`], as the fields of a JSON object.
pub struct Figures<'a>(pub &'a Stats, pub &'static [Figure]);

impl Serialize for Figures<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut object = serializer.serialize_map(None)?;
        for figure in self.1 {
            let field = figure.field();
            match figure.unit() {
                Unit::Count(value) => object.serialize_entry(field, &value(self.0)),
                Unit::Duration(value) => {
                    object.serialize_entry(field, &Millis::from(value(self.0)))
                }
                Unit::Instant(value) => object.serialize_entry(field, &Time(value(self.0))),
            }?;
        }
        object.end()
    }
}
