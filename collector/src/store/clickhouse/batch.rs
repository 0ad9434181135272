//! Periods as rows, gathered so that a backlog takes few inserts.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use cmdstat_protocol::snapshot::Episode;
use serde_json::{Value, json};

use super::schema::Tables;
use super::server::Server;
use crate::model::value::Fingerprint;
use crate::model::{Dimension, Dimensions, Group, Stats};
use crate::store::history::{Finished, incidents};
use crate::sys::clock::SECOND;

/// A batch takes no further period once it has this much.
const BYTES: usize = 8 << 20;
const PERIODS: u64 = 500;
/// Beyond this many, the texts that were sent are forgotten, and so sent again.
const TEXTS: usize = 200_000;

/// The texts that ClickHouse has: a command's by its fingerprint and normaliser, and an outline by
/// its plan. Forget it if a batch fails.
pub type Texts = HashSet<(u64, Option<u16>)>;

#[derive(Default)]
pub struct InsertBatch {
    commands: Vec<u8>,
    samples: Vec<u8>,
    parts: Vec<u8>,
    plans: Vec<u8>,
    episodes: Vec<u8>,
    periods: Vec<u8>,
    pub len: u64,
    pub calls: u64,
}

/// Who ships, and the id of its history.
#[derive(Clone, Copy)]
pub struct PeriodSource<'a> {
    pub host: &'a str,
    pub source: &'a str,
}

/// Writes the fields of some objects as one row.
fn push(rows: &mut Vec<u8>, parts: &[&Value]) {
    let mut before = b'{';
    for part in parts {
        let text = part.to_string();
        rows.push(std::mem::replace(&mut before, b','));
        rows.extend(&text.as_bytes()[1..text.len() - 1]);
    }
    rows.extend(b"}\n");
}

impl InsertBatch {
    pub fn is_full(&self) -> bool {
        self.len >= PERIODS || self.commands.len() + self.parts.len() >= BYTES
    }

    /// `expired` periods before this one can no longer be shipped.
    pub fn add(
        &mut self,
        from: PeriodSource<'_>,
        period: &Finished,
        expired: u64,
        sent: &mut Texts,
    ) {
        let (span, gaps, groups) = (period.span, period.gaps, &period.groups);
        let calls = groups.totals().calls;
        let key = json!({
            "start": span.start_ns / SECOND, "host": from.host, "source": from.source,
            "first_number": period.first_number, "last_number": period.last_number,
        });
        if sent.len() > TEXTS {
            sent.clear();
        }
        for group in &groups.list {
            let command = group.command();
            if sent.insert((command.id.fingerprint, Some(command.normalizer))) {
                let text = json!({
                    "fingerprint": Fingerprint(command.id.fingerprint),
                    "normalizer": command.normalizer, "cut": u8::from(command.cut),
                    "command": command.text,
                });
                push(&mut self.commands, &[&text]);
            }
            let (names, whole) = (names(group), figures(&group.stats));
            if group.stats.calls > 0 {
                push(&mut self.samples, &[&key, &names, &whole]);
            }
            for part in group.parts() {
                let own = group.is_split().then(|| figures(&part.stats));
                let (figures, details) =
                    (own.as_ref().unwrap_or(&whole), details(part.dimensions()));
                push(
                    &mut self.parts,
                    &[&key, &names, figures, &details, &waits(&part.stats)],
                );
            }
        }
        for (nested, stats) in groups.other.iter().enumerate() {
            let (names, figures) = (json!({"other": 1, "nested": nested}), figures(stats));
            if stats.calls > 0 {
                push(&mut self.samples, &[&key, &names, &figures]);
            }
            if !stats.is_empty() {
                push(&mut self.parts, &[&key, &names, &figures, &waits(stats)]);
            }
        }
        for (plan, outline) in groups
            .outlines
            .iter()
            .filter(|(plan, _)| sent.insert((*plan, None)))
        {
            push(
                &mut self.plans,
                &[&json!({"plan": Fingerprint(plan), "outline": &**outline})],
            );
        }
        (period.episodes.iter())
            .for_each(|blocking| push(&mut self.episodes, &[&episode(from, blocking)]));
        let account = json!({
            "start_ns": span.start_ns, "end_ns": span.end_ns, "first_ns": span.first_ns,
            "last_ns": span.last_ns, "calls": calls, "lost": gaps.lost,
            "unrecorded": gaps.unrecorded, "folded": gaps.folded, "expired": expired,
        });
        push(&mut self.periods, &[&key, &account]);
        self.len += 1;
        self.calls = self.calls.saturating_add(calls);
    }

    /// The periods go last, since they make the rest count.
    pub fn send(&self, server: &Server, tables: Tables) -> anyhow::Result<()> {
        server.insert("commands", &self.commands)?;
        server.insert("samples", &self.samples)?;
        if tables == Tables::All {
            server.insert("plans", &self.plans)?;
            server.insert("parts", &self.parts)?;
            server.insert("episodes", &self.episodes)?;
        }
        server.insert("periods", &self.periods)
    }
}

fn names(group: &Group) -> Value {
    let command = group.command();
    let mut names = json!({
        "fingerprint": Fingerprint(command.id.fingerprint), "normalizer": command.normalizer,
        "nested": u8::from(command.id.nested), "incomplete": u8::from(command.incomplete),
        "query_id": group.query_id.unwrap_or(0),
    });
    for label in Dimension::LABELS {
        names[label.name()] = group.dimensions().get(label).into();
    }
    names
}

fn details(dimensions: &Dimensions) -> Value {
    json!({
        "dialect": dimensions.get(Dimension::Dialect), "plan": dimensions.get(Dimension::Plan),
        "application": dimensions.get(Dimension::Application), "tags": dimensions.tags_json(),
    })
}

fn waits(stats: &Stats) -> Value {
    let (names, ns): (Vec<_>, Vec<_>) = stats.extras().waits.iter().cloned().unzip();
    json!({"wait_names": names, "wait_ns": ns})
}

fn episode(from: PeriodSource<'_>, episode: &Episode) -> Value {
    let blocker = &episode.blocker;
    json!({
        // The id is a time that never changes, so every version of the row is in one partition.
        "start": episode.id / SECOND, "host": from.host, "source": from.source, "id": episode.id,
        "since_ns": episode.since_ns, "until_ns": episode.until_ns, "pid": blocker.pid,
        "application": &*blocker.application, "state": blocker.state.name(),
        "command": &*blocker.command, "blocked": episode.blocked, "blocked_ns": episode.blocked_ns,
        "record": BASE64_STANDARD.encode(incidents::to_bytes(episode)),
    })
}

/// The slowest run's raw text is left out: literals stay on their host.
fn figures(stats: &Stats) -> Value {
    let (extras, buckets) = (stats.extras(), stats.histogram.buckets());
    let buckets = buckets.iter().map(|bucket| (bucket.index, bucket.count));
    let (buckets, bucket_calls): (Vec<_>, Vec<_>) = buckets.unzip();
    let (codes, errors): (Vec<_>, Vec<_>) = extras.errors_by_code.iter().cloned().unzip();
    let (counters, sums): (Vec<_>, Vec<_>) = extras.counters.iter().cloned().unzip();
    let halves = |wide: u128| (wide as u64, (wide >> 64) as u64);
    let (total, squares, run) = (
        halves(stats.total_ns),
        halves(stats.squares),
        &extras.slowest,
    );
    json!({
        "calls": stats.calls, "errors": extras.errors, "rows": stats.rows,
        "total_ns": total.0, "total_ns_high": total.1,
        "squares": squares.0, "squares_high": squares.1,
        "min_ns": stats.min_ns, "max_ns": stats.max_ns,
        "first_seen_ns": stats.first_seen_ns, "last_seen_ns": stats.last_seen_ns,
        "buckets": buckets, "bucket_calls": bucket_calls,
        "error_codes": codes, "error_calls": errors,
        "counter_names": counters, "counter_sums": sums,
        "counters_omitted": extras.counters_omitted,
        "slowest_ended_ns": stats.slowest_ended_ns, "slowest_pid": stats.slowest_pid,
        "slowest_route": run.route, "slowest_controller": run.controller,
        "slowest_traceparent": run.traceparent.as_str(),
    })
}
