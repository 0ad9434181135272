//! The warnings that concern a window, a fleet, saved snapshots, or the way that rows are split.

use std::sync::Arc;

use ahash::AHashSet;
use cmdstat_protocol::Dialect;

use super::Warnings;
use crate::model::human::{self, percent};
use crate::model::{Command, Dimension, FOLDED, Group, Range};
use crate::normalize::{self, Normalizer, Options};
use crate::query::filter::Unattributed;
use crate::query::{CollectorState, Dataset, Scope};
use crate::store::clickhouse::{Host, Hosts};
use crate::store::{history, literals, notices};
use crate::sys::clock::SECOND;

/// A host is behind if its last period ended this long before the window does.
const BEHIND: u64 = 300 * SECOND;
/// A bound that has moved by a tenth of the window is noted.
const NOTICEABLE: u64 = 10;
/// The most hosts that a warning names.
const NAMED: usize = 5;

/// Why a window covers no time.
pub fn outside(asked: Range, covered: Range) -> String {
    let edge = match asked.until_ns <= covered.since_ns {
        true => "begins",
        false => "ends",
    };
    let time = human::time(covered.since_ns);
    format!("history has nothing of that time: it {edge} at {time}")
}

impl Warnings {
    pub(super) fn of_scope(&mut self, dataset: &Dataset) {
        match &dataset.scope {
            Scope::Whole => return,
            Scope::Files { skipped, .. } => {
                let why = "another file has the same collector's statistics, and all its \
                           events; `cmdstat diff` compares the two";
                for path in skipped {
                    self.add(
                        "same_statistics",
                        format!("{} is left out: {why}", path.display()),
                    );
                }
                return;
            }
            Scope::History {
                asked,
                error,
                damage,
            } => {
                self.of_window(*asked, dataset);
                self.of_history_error(error.as_deref());
                (damage.iter()).for_each(|damage| self.add("history_damaged", damage.clone()));
            }
            Scope::Fleet { asked, hosts, .. } => {
                self.of_window(*asked, dataset);
                self.of_hosts(hosts, asked.until_ns.min(dataset.now_ns));
            }
        }
        let rest = "found lost in this period: `cmdstat status` shows where";
        self.count("lost", dataset.gaps.lost, "event", rest);
    }

    fn of_window(&mut self, asked: Range, dataset: &Dataset) {
        let Dataset {
            covered,
            gaps,
            now_ns,
            ..
        } = *dataset;
        // Every heading gives the bounds, so a note is only for those that would surprise.
        let asked_ns = asked.until_ns.min(now_ns).saturating_sub(asked.since_ns);
        let asked_ns = if asked.since_ns == 0 {
            covered.len_ns()
        } else {
            asked_ns
        };
        let margin_ns = (asked_ns / NOTICEABLE).max(SECOND);
        let begins_early = asked.since_ns.saturating_sub(covered.since_ns) >= margin_ns;
        let ends_late = covered.until_ns.saturating_sub(asked.until_ns) >= margin_ns;
        let began_ns = dataset
            .collector
            .as_ref()
            .map_or(0, |state| state.status.collector.since_ns);
        // A collector that began within the window has left nothing out.
        let begins_late = asked.since_ns > 0
            && covered
                .since_ns
                .saturating_sub(asked.since_ns.max(began_ns.min(covered.since_ns)))
                >= margin_ns;
        let ends_early =
            asked.until_ns < now_ns && asked.until_ns.saturating_sub(covered.until_ns) >= margin_ns;
        if covered.len_ns() == 0 {
            self.add("window", outside(asked, covered));
        } else if begins_early || begins_late || ends_early || ends_late {
            let why = "the nearest to what was asked that history has in whole periods";
            self.add(
                "window",
                format!("the figures are {}, {why}", human::range(covered)),
            );
        }
        let rest = "counted but missing from history: \
                    the collector crashed, was behind or did not record, or a file was damaged";
        self.count("unrecorded", gaps.unrecorded, "event", rest);
        let rest = "moved to `other` by history, for lack of room in a period: \
                    raise --max-commands or --max-memory, or try --fold-suffixes";
        self.count("folded", gaps.folded, "event", rest);
    }

    /// `until_ns` is the end of the window, or the present if that is earlier.
    fn of_hosts(&mut self, hosts: &Hosts, until_ns: u64) {
        let is_behind = |host: &&Host| host.shipped_until.0.saturating_add(BEHIND) < until_ns;
        let behind: Vec<_> = hosts.list.iter().filter(is_behind).collect();
        let last = |host: &&Host| {
            format!(
                "{} (until {})",
                host.host,
                human::time(host.shipped_until.0)
            )
        };
        let named: Vec<_> = behind.iter().take(NAMED).map(last).collect();
        let rest = format!(
            "shipped nothing of the window's end, being idle, down or behind: {}{}",
            named.join(", "),
            if behind.len() > NAMED { ", …" } else { "" }
        );
        self.count("hosts_behind", behind.len() as u64, "host", &rest);
        let rest = "left a host's history unshipped: keep `cmdstat ship` running, \
                    or raise --history-detail";
        self.count("expired", hosts.expired, "period", rest);
        let rest = "shipped but not found in ClickHouse: a replica is behind, or rows were lost";
        self.count("missing", hosts.missing, "event", rest);
    }

    pub(super) fn of_attribution(&mut self, unattributed: Unattributed, dataset: &Dataset) {
        let names = Vec::from_iter(unattributed.dimensions.iter().map(Dimension::name));
        let is_of_details = unattributed.dimensions.iter().all(Dimension::is_detail);
        let mend = match is_of_details {
            true => "a command keeps its most frequent 128, or fewer if --max-memory is short",
            false => "raise --max-commands or --max-memory",
        };
        let (names, calls) = (names.join(" or "), unattributed.totals.calls);
        let rest = format!(
            "({} of all) cannot be attributed to a {names}: rare ones found no room, and are \
             together under the name {FOLDED}; {mend}",
            percent(calls.into(), dataset.totals.calls.into())
        );
        self.count("unattributed", calls, "call", &rest);
    }

    /// Finds the commands that an earlier version of the grouping rules wrote in another way than
    /// today's, and that are here in both ways.
    pub fn of_normalizers<'a>(&mut self, groups: impl Iterator<Item = &'a Group> + Clone) {
        let commands = groups.map(Group::command);
        let is_old = |command: &&Arc<Command>| command.normalizer < normalize::VERSION;
        if !commands.clone().any(|command| is_old(&command)) {
            return;
        }
        let current = commands.clone().filter(|command| !is_old(command));
        let current = AHashSet::from_iter(current.map(|command| command.id.fingerprint));
        let (mut normalizer, mut seen) = (Normalizer::new(Options::default()), current.clone());
        let old =
            commands.filter(|command| !current.is_empty() && seen.insert(command.id.fingerprint));
        let split = old.filter(|command| {
            let dialects = [
                Dialect::Postgres,
                Dialect::Mysql,
                Dialect::Sqlite,
                Dialect::Http,
            ];
            dialects.into_iter().any(|dialect| {
                let today = normalizer.normalize(command.text.as_bytes(), dialect.into());
                current.contains(&today.fingerprint)
            })
        });
        let rest = "of an earlier version of the grouping rules went on under another text, \
                    so one command may show as two";
        self.count("normalizers", split.count() as u64, "group", rest);
    }

    fn of_history_error(&mut self, error: Option<&str>) {
        if let Some(error) = error {
            let rest = "its open period grows longer until that is mended";
            self.add(
                "history_error",
                format!("history is failing ({error}); {rest}"),
            );
        }
    }

    /// Adds what `status` tells of history and the other files, without reading them.
    pub fn of_files(&mut self, state: &CollectorState) {
        let error = history::write_error(&state.dir).filter(|_| state.is_current());
        self.of_history_error(error.as_deref());
        for (time_ns, message) in notices::recent(&state.dir) {
            self.add(
                "repaired",
                format!("at {}, {message}", human::time(time_ns)),
            );
        }
        if !state.status.collector.keep_literals && state.dir.literals().exists() {
            self.add("literals_on_disk", literals::warning(&state.dir));
        }
    }
}
