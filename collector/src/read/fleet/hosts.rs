//! Whose events a window of the fleet holds, and whose it lacks.

use std::sync::Arc;

use serde::Serialize;

use crate::read::print::human::{self, plural};
use crate::read::print::value::Time;
use crate::read::warnings::Warnings;
use crate::sys::clock::SECOND;

/// A host is behind if its last period ended this long before the window does.
const BEHIND: u64 = 300 * SECOND;
const NAMED: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct Host {
    pub host: String,
    /// Within the window.
    pub calls: u64,
    pub lost: u64,
    /// The end of the last period that it has ever shipped.
    pub shipped_until: Time,
}

#[derive(Clone, Debug, Default)]
pub struct Hosts {
    /// Those that were asked for, or that shipped in the window or just before it, by name.
    pub list: Vec<Host>,
    /// Periods that retention took from a host before they were shipped.
    pub expired: u64,
    /// Events of the periods whose samples ClickHouse lacks.
    pub missing: u64,
    /// The host of each of the window's groups; empty where hosts are merged.
    pub of_groups: Vec<Arc<str>>,
}

impl Hosts {
    /// As in "on web1" or "on 3 hosts".
    pub fn words(&self) -> String {
        match &self.list[..] {
            [only] => format!("on {}", only.host),
            all => format!("on {}", plural(all.len() as u64, "host")),
        }
    }

    /// `until_ns` is the end of the window, or the present if that is earlier.
    pub fn warn(&self, warnings: &mut Warnings, until_ns: u64) {
        let is_behind = |it: &&Host| it.shipped_until.0.saturating_add(BEHIND) < until_ns;
        let behind: Vec<_> = self.list.iter().filter(is_behind).collect();
        let last = |it: &&Host| format!("{} (until {})", it.host, human::time(it.shipped_until.0));
        let named: Vec<_> = behind.iter().take(NAMED).map(last).collect();
        let rest = format!(
            "shipped nothing of the window's end, being idle, down or behind: {}{}",
            named.join(", "),
            if behind.len() > NAMED { ", …" } else { "" }
        );
        warnings.count("hosts_behind", behind.len() as u64, "host", &rest);
        let rest = "left a host's history unshipped: keep `cmdstat ship` running, \
                    or raise --history-detail";
        warnings.count("expired", self.expired, "period", rest);
        let rest = "shipped but not found in ClickHouse: a replica is behind, or rows were lost";
        warnings.count("missing", self.missing, "event", rest);
    }
}
