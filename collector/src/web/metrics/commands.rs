//! The series of a capped set of commands, and of `other`.
//!
//! Between two snapshots, a member rises by what its command gained, and `other` by the rest of
//! what the total gained. The total is conserved when commands are evicted, so each event is in
//! exactly one series, and nothing moves from one series to another.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use ahash::AHashMap;
use serde::{Deserialize, Serialize};

use super::Continuity;
use super::command_counters::CommandCounters;
use super::ranking::Ranking;
use super::text::{Exposition, label};
use crate::model::value::Fingerprint;
use crate::model::{Group, Groups};

/// Characters of a command in its label.
const LABEL_LEN: usize = 120;
/// A former member goes on from where it left. One that is forgotten starts from zero, which
/// Prometheus also reads rightly.
const MAX_FORMER: usize = 1000;

/// A fingerprint, and whether the commands are nested.
pub type Key = (u64, bool);
type ByCommand<'a> = AHashMap<Key, Vec<&'a Group>>;

#[derive(Default, Serialize, Deserialize)]
pub struct Commands {
    members: Vec<Member>,
    former: VecDeque<Member>,
    /// The first is for top-level commands, the second for nested ones.
    other: [CommandCounters; 2],
    /// The totals of the last snapshot, likewise.
    seen: [CommandCounters; 2],
    seen_at_ns: u64,
    /// Some commands of the last snapshot had no series of their own.
    crowded: bool,
    #[serde(skip)]
    ranking: Ranking,
}

#[derive(Serialize, Deserialize)]
struct Member {
    key: Key,
    command: String,
    shown: CommandCounters,
    /// Its figures in the last snapshot, in parts that add up: when each was first seen, and its
    /// figures. The file of the first release has a part for each group.
    groups: BTreeMap<u64, (u64, CommandCounters)>,
}

fn total_ns(groups: &[&Group]) -> u128 {
    let totals = groups.iter().map(|group| group.stats.total_ns);
    totals.fold(0, u128::saturating_add)
}

impl Member {
    /// Takes note of its groups, and returns what they gained together: folding moves events
    /// between them. A command that has begun again is new, unless that was before `new_from_ns`.
    fn follow(&mut self, groups: &[&Group], new_from_ns: u64) -> CommandCounters {
        let sum = |(first, mut sum): (u64, CommandCounters),
                   (first_seen_ns, part): (u64, CommandCounters)| {
            sum.add(&part);
            (first.min(first_seen_ns), sum)
        };
        let before = std::mem::take(&mut self.groups).into_values().reduce(sum);
        let parts = (groups.iter())
            .map(|group| (group.stats.first_seen_ns, CommandCounters::of(&group.stats)));
        let Some((first_seen_ns, tally)) = parts.reduce(sum) else {
            return CommandCounters::default();
        };
        self.groups.insert(0, (first_seen_ns, tally));
        match before {
            // A late event moves that time back; only an eviction moves it on.
            Some((first, earlier))
                if first_seen_ns == first || (first_seen_ns < first && new_from_ns == 0) =>
            {
                tally.over(&earlier)
            }
            _ if first_seen_ns >= new_from_ns => tally,
            _ => CommandCounters::default(),
        }
    }
}

impl Commands {
    pub fn advance(
        &mut self,
        all: &Groups,
        taken_ns: u64,
        continuity: Continuity,
        cap: usize,
        now: u64,
    ) {
        let mut groups = ByCommand::new();
        let mut totals = all.other.each_ref().map(CommandCounters::of);
        for group in all.list.iter().filter(|group| group.stats.calls > 0) {
            let id = group.key().command();
            totals[usize::from(id.nested)].add(&CommandCounters::of(&group.stats));
            let key = (id.fingerprint, id.nested);
            groups.entry(key).or_default().push(group);
        }
        if continuity == Continuity::Anew {
            (self.seen, self.crowded) = Default::default();
            self.members
                .iter_mut()
                .for_each(|member| member.groups.clear());
        }
        while self.members.len() > cap {
            self.retire(self.members.len() - 1);
        }
        self.fill(&groups, cap);
        // Before the count, so that what a leaving member gained is shown, in `other`.
        self.review(&groups, now);
        self.count(&groups, totals, continuity);
        let present = |member: &&Member| groups.contains_key(&member.key);
        self.crowded = self.members.iter().filter(present).count() < groups.len();
        (self.seen, self.seen_at_ns) = (totals, taken_ns);
    }

    fn count(
        &mut self,
        groups: &ByCommand<'_>,
        totals: [CommandCounters; 2],
        continuity: Continuity,
    ) {
        // An older snapshot brings back groups that were evicted since.
        let new_from_ns = match continuity {
            Continuity::Restarted => self.seen_at_ns,
            _ => 0,
        };
        let mut rest = [0, 1].map(|at| totals[at].over(&self.seen[at]));
        for member in &mut self.members {
            let own = groups.get(&member.key).map_or(&[][..], Vec::as_slice);
            let gain = member.follow(own, new_from_ns);
            if continuity != Continuity::Restored {
                member.shown.add(&gain);
                let rest = &mut rest[usize::from(member.key.1)];
                *rest = rest.over(&gain);
            }
        }
        if continuity != Continuity::Restored {
            (self.other.iter_mut().zip(&rest)).for_each(|(other, rest)| other.add(rest));
        }
    }

    /// Gives the free places to the commands that have taken the most time.
    fn fill(&mut self, groups: &ByCommand<'_>, cap: usize) {
        let free = cap - self.members.len();
        if free == 0 {
            return;
        }
        let is_new = |key: &Key| self.members.iter().all(|member| member.key != *key);
        let waiting = groups.iter().filter(|(key, _)| is_new(key));
        let mut waiting: Vec<_> =
            (waiting.map(|(key, groups)| (Reverse(total_ns(groups)), *key))).collect();
        waiting.sort_unstable();
        for (_, key) in waiting.into_iter().take(free) {
            // If every command had a series, a newcomer's events are all new.
            self.admit(key, &groups[&key], !self.crowded);
        }
    }

    /// Replaces members that were outdone.
    fn review(&mut self, groups: &ByCommand<'_>, now: u64) {
        let totals = groups.iter().map(|(key, own)| (*key, total_ns(own)));
        let members: Vec<_> = self.members.iter().map(|member| member.key).collect();
        let changes = self.ranking.review(totals, &members, now);
        for (leaves, enters) in &changes {
            let at = self.members.iter().position(|member| member.key == *leaves);
            self.retire(at.expect("the ranking names members"));
            self.admit(*enters, &groups[enters], false);
        }
    }

    /// Unless its events are `all_new`, some may be in `other` already, and it counts from now.
    fn admit(&mut self, key: Key, groups: &[&Group], all_new: bool) {
        let at = self.former.iter().position(|member| member.key == key);
        let (former, command) = (
            at.and_then(|at| self.former.remove(at)),
            &*groups[0].command().text,
        );
        let mut member = former.unwrap_or_else(|| Member {
            key,
            command: match command.char_indices().nth(LABEL_LEN) {
                Some((end, _)) => format!("{}…", &command[..end]),
                None => command.into(),
            },
            shown: CommandCounters::default(),
            groups: BTreeMap::new(),
        });
        if !all_new {
            member.follow(groups, 0);
        }
        self.members.push(member);
    }

    fn retire(&mut self, at: usize) {
        let mut member = self.members.remove(at);
        member.groups.clear();
        self.former.push_front(member);
        self.former.truncate(MAX_FORMER);
    }

    pub fn write(&self, out: &mut Exposition) {
        let labels = |fingerprint: &str, nested: bool, command: &str| {
            let (fingerprint, command) =
                (label("fingerprint", fingerprint), label("command", command));
            format!("{fingerprint},nested=\"{nested}\",{command}")
        };
        let own = self.members.iter().map(|member| {
            let fingerprint = Fingerprint(member.key.0).to_string();
            (
                labels(&fingerprint, member.key.1, &member.command),
                &member.shown,
            )
        });
        let other = [false, true].map(|nested| labels("other", nested, "other"));
        let series: Vec<_> = own.chain(other.into_iter().zip(&self.other)).collect();

        let mut counter = |name, help, value: fn(&CommandCounters) -> u64| {
            out.family(name, "counter", help);
            (series.iter()).for_each(|(labels, tally)| out.sample(labels, value(tally)));
        };
        counter(
            "command_calls_total",
            "Finished commands.",
            CommandCounters::calls,
        );
        counter("command_errors_total", "Failed commands.", |counts| {
            counts.errors
        });
        counter(
            "command_rows_total",
            "Rows returned or changed.",
            |counts| counts.rows,
        );
        let help = "How long commands took. Nested time is part of top-level time.";
        out.family("command_duration_seconds", "histogram", help);
        for (labels, tally) in &series {
            for (bound, calls) in tally.cumulative() {
                out.part("_bucket", &format!("{labels},le=\"{bound}\""), calls);
            }
            out.part("_bucket", &format!("{labels},le=\"+Inf\""), tally.calls());
            out.part("_sum", labels, tally.total_ns as f64 / 1e9);
            out.part("_count", labels, tally.calls());
        }
    }
}
