//! Prometheus' text format 0.0.4. prometheus-client writes only OpenMetrics, whose counters
//! `promtool check metrics` reports as having no help text.

use std::fmt::{Display, Write};

use crate::model::escape;

#[derive(Default)]
pub struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    /// Begins the family `cmdstat_{name}`.
    pub fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.family = name;
        let _ = writeln!(self.text, "# HELP cmdstat_{name} {help}");
        let _ = writeln!(self.text, "# TYPE cmdstat_{name} {kind}");
        self
    }

    /// `labels` are made by [`label`], and joined by commas.
    pub fn sample(&mut self, labels: &str, value: impl Display) {
        self.part("", labels, value);
    }

    /// A sample whose name has an ending, as those of a histogram do.
    pub fn part(&mut self, ending: &str, labels: &str, value: impl Display) {
        let (text, name) = (&mut self.text, self.family);
        let _ = match labels {
            "" => writeln!(text, "cmdstat_{name}{ending} {value}"),
            _ => writeln!(text, "cmdstat_{name}{ending}{{{labels}}} {value}"),
        };
    }

    pub fn finish(self) -> String {
        self.text
    }
}

pub fn label(name: &str, value: &str) -> String {
    let value = escape::for_terminal(value);
    let value = value.replace('\\', r"\\").replace('"', "\\\"");
    format!("{name}=\"{value}\"")
}
