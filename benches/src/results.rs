//! Judges figures, and keeps them for the table and the chart that end `benches/run`.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use crate::Samples;

fn keep(file: &str, line: &str) {
    if let Some(dir) = std::env::var_os("CMDSTAT_RESULTS") {
        let path = Path::new(&dir).join(file);
        let file = File::options().create(true).append(true).open(path);
        writeln!(file.unwrap(), "{line}").unwrap();
    }
}

/// Adds a panel to the chart, with a bar for each contender.
pub fn chart(title: &str, bars: &[(&str, &Samples)]) {
    for (name, figure) in bars {
        keep("bars", &format!("{title}\t{name}\t{}", figure.median()));
    }
}

/// Prints how figures stand against their targets, and remembers a miss.
#[derive(Debug, Default)]
pub struct Targets {
    missed: bool,
    lost: Option<u64>,
}

impl Targets {
    /// Notes the events that cmdstat lost, for the figures that are judged from now on.
    pub fn lost(&mut self, events: u64) {
        self.lost = Some(events);
    }

    /// The median must not be above `target`.
    pub fn at_most(&mut self, what: &str, figure: &Samples, target: f64) {
        self.judge(what, figure, &format!("≤ {target}"), |value| {
            value <= target
        });
    }

    /// The median must not be below `target`.
    pub fn at_least(&mut self, what: &str, figure: &Samples, target: f64) {
        self.judge(what, figure, &format!("≥ {target}"), |value| {
            value >= target
        });
    }

    fn judge(&mut self, what: &str, figure: &Samples, target: &str, meets: impl Fn(f64) -> bool) {
        let (low, high) = figure.median_range();
        let verdict = match (meets(low), meets(high)) {
            (true, true) => "met",
            (false, false) => "MISSED",
            _ => "within noise",
        };
        self.missed |= !meets(low) && !meets(high);
        println!("{what}: {figure:.3}; target {target} {verdict}");
        let lost = self.lost.map(|lost| lost.to_string()).unwrap_or_default();
        let row = format!(
            "| {} | {figure:.3} | {target} | {verdict} | {lost} |",
            what.trim()
        );
        keep("rows", &row);
    }

    /// For `main` to return.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(u8::from(self.missed))
    }
}
