//! The thresholds of `diff` and `run`.

use crate::model::units;
use crate::query::diff::{Amount, Gate};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Thresholds")]
pub struct GateFlags {
    /// Fail if a command's calls grew to more than this multiple, as in 1.5x; a new command is
    /// taken to have had one call; see --min-calls
    #[arg(long, value_name = "FACTOR", value_parser = factor)]
    max_calls: Option<f64>,
    /// Fail if the share of a command's calls that fail rose by more than this, as in 1%
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_errors: Option<f64>,
    /// Fail if a command added more time than this: 500ms, or 10% of all the time before
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    threshold: Option<Amount>,
    /// Fail if a command's mean grew to more than this multiple, as in 2x; see --min-calls
    #[arg(long, value_name = "FACTOR", value_parser = factor)]
    max_slowdown: Option<f64>,
}

impl From<GateFlags> for Gate {
    fn from(flags: GateFlags) -> Self {
        Self {
            threshold: flags.threshold,
            max_slowdown: flags.max_slowdown,
            max_calls: flags.max_calls,
            max_errors: flags.max_errors,
        }
    }
}

fn number(text: &str, least: f64) -> Option<f64> {
    (text.trim().parse().ok()).filter(|number: &f64| number.is_finite() && *number >= least)
}

fn amount(text: &str) -> Result<Amount, &'static str> {
    let amount = match text.strip_suffix('%') {
        Some(percent) => number(percent, 0.0).map(Amount::Percent),
        None => (units::parse_duration(text).ok())
            .map(|time| Amount::Nanoseconds(time.as_nanos() as f64)),
    };
    amount.ok_or("write a duration or a share, as in 500ms or 10%")
}

fn factor(text: &str) -> Result<f64, &'static str> {
    number(text.trim_end_matches(['x', '×']), 1.0).ok_or("write a factor from 1 up, as in 1.5x")
}

fn share(text: &str) -> Result<f64, &'static str> {
    // Without its sign, 0.01 could mean either of two things.
    let percent = text
        .strip_suffix('%')
        .or(Some(text).filter(|text| *text == "0"));
    (percent
        .and_then(|percent| number(percent, 0.0))
        .filter(|percent| *percent <= 100.0))
    .ok_or("write a percentage, as in 1% or 0%")
}
