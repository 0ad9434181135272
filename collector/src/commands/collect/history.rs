//! History's flags.

use crate::model::{HOUR, Limits, units};
use crate::store::history::Settings;
use crate::sys::clock::SECOND;

#[derive(Debug, clap::Args)]
#[group(id = "history")]
#[command(next_help_heading = "History")]
pub struct Flags {
    /// Record no history; what is there stays
    #[arg(long)]
    no_history: bool,

    /// The length of a period, the finest step of a window; it must divide an hour
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = period)]
    history_period: u64,

    /// How long single periods are kept; after that, only their hours are
    #[arg(long, value_name = "DURATION", default_value = "2d", value_parser = age)]
    history_detail: u64,

    /// How long anything is kept
    #[arg(long, value_name = "DURATION", default_value = "35d", value_parser = age)]
    history_max_age: u64,

    /// The size of the database beyond which the oldest periods go early
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = size)]
    history_max_size: u64,
}

pub fn period(text: &str) -> Result<u64, String> {
    let ns = units::parse_duration(text)?.as_nanos() as u64;
    match ns.is_multiple_of(SECOND) && HOUR.is_multiple_of(ns) {
        true => Ok(ns),
        false => Err("write whole seconds that divide an hour, as in 10s, 1m or 5m".into()),
    }
}

fn age(text: &str) -> Result<u64, String> {
    match units::parse_duration(text)?.as_nanos() as u64 {
        0 => Err("it must be more than 0; --no-history turns history off".into()),
        ns => Ok(ns),
    }
}

fn size(text: &str) -> Result<u64, String> {
    (Some(units::parse_size(text)?).filter(|&size| size >= 1 << 20))
        .ok_or("it must be at least 1MiB; --no-history turns history off".into())
}

impl Flags {
    /// `None` if history is off.
    pub fn settings(&self, limits: Limits) -> Option<Settings> {
        (!self.no_history).then_some(Settings {
            period_ns: self.history_period,
            detail_ns: self.history_detail,
            max_age_ns: self.history_max_age,
            max_bytes: self.history_max_size,
            limits,
        })
    }
}
