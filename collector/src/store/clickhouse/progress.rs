//! What ClickHouse has of one history. It is the only record, so it cannot disagree with another.

use std::collections::HashMap;

use serde::Deserialize;

use super::server::{Number, Server, literal};

/// How many of the latest periods are checked. A server acknowledges an insert before it is on
/// disk, so a power cut can take recent rows from one table and leave those of another.
const AUDITED: u64 = 120;

/// The number of the last period that was shipped; 0 if none was.
pub fn last_number(server: &Server, source: &str) -> anyhow::Result<u64> {
    #[derive(Deserialize)]
    struct Row {
        number: Number,
    }
    let (periods, source) = (server.table("periods"), literal(source));
    let sql = format!("SELECT max(last_number) AS number FROM {periods} WHERE source = {source}");
    let rows: Vec<Row> = server.all(&sql)?;
    Ok(rows.first().map_or(0, |row| row.number.0))
}

#[derive(Deserialize)]
struct ShippedPeriod {
    first_number: Number,
    last_number: Number,
    events: Number,
    #[serde(default)]
    start_ns: Number,
}

impl ShippedPeriod {
    fn numbers(&self) -> (u64, u64) {
        (self.first_number.0, self.last_number.0)
    }
}

/// The first and last numbers of the recent periods, up to `last`, that are missing or not whole.
pub fn damaged(server: &Server, source: &str, last: u64) -> anyhow::Result<Vec<(u64, u64)>> {
    let oldest = last.saturating_sub(AUDITED) + 1;
    let ours = format!("source = {} AND last_number >= {oldest}", literal(source));
    let periods: Vec<ShippedPeriod> = server.all(&format!(
        "SELECT first_number, last_number, calls AS events, start_ns FROM {} FINAL WHERE {ours}",
        server.table("periods")
    ))?;
    let Some(start_ns) = periods.iter().map(|period| period.start_ns.0).min() else {
        return Ok(Vec::new());
    };
    let samples: Vec<ShippedPeriod> = server.all(&format!(
        "SELECT first_number, last_number, sum(calls) AS events FROM {} FINAL \
         WHERE start >= toDateTime({}) AND {ours} GROUP BY first_number, last_number",
        server.table("samples"),
        start_ns / 1_000_000_000,
    ))?;
    let events: HashMap<_, _> = (samples
        .iter()
        .map(|sample| (sample.numbers(), sample.events.0)))
    .collect();
    let is_short =
        |period: &&ShippedPeriod| events.get(&period.numbers()).unwrap_or(&0) < &period.events.0;
    let is_held = |number| {
        (periods.iter())
            .any(|period| (period.first_number.0..=period.last_number.0).contains(&number))
    };
    let missing = (oldest..=last).filter(|&number| !is_held(number));
    let short = periods.iter().filter(is_short).map(ShippedPeriod::numbers);
    Ok(short
        .chain(missing.map(|number| (number, number)))
        .collect())
}
