//! What a fleet's tables have of some periods: groups, their texts and outlines, and episodes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use cmdstat_protocol::snapshot::Episode;
use cmdstat_protocol::snapshot::codec::Field;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Fleet;
use super::schema::Tables;
use super::sums::{self, Sum};
use super::window::ChosenPeriods;
use crate::model::value::Fingerprint;
use crate::model::{Command, CommandId, Group, Interner, Outlines, Range, Steps, Table};
use crate::store::history::READER_LIMITS;

/// So many ids keep a query well within the server's usual limit of 256 KiB.
const IDS_AT_ONCE: usize = 5000;
/// The most episodes that are read, the worst first.
const MAX_EPISODES: usize = 10_000;

/// Which rows a series is made of. All rows in all steps would be too many to fetch.
#[derive(Clone, Copy)]
pub enum SeriesOf {
    Command(CommandId),
    Waits,
    Errors,
}

impl Fleet {
    /// Shows `take` the sums of the rows that meet `only`, apart by step if there is a `step_ns`.
    ///
    /// A period is read from `parts` if that has all its calls. It has not if an older `ship` sent
    /// the period, or if rows were lost, and then `samples` serves.
    fn each_sum(
        &self,
        periods: &ChosenPeriods,
        (by_host, step_ns): (bool, Option<u64>),
        only: [&str; 2],
        mut take: impl FnMut(Sum) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let ChosenPeriods {
            within, condition, ..
        } = periods;
        let period = "source, first_number, last_number";
        let [samples, parts, periods] =
            ["samples", "parts", "periods"].map(|name| self.server.table(name));
        let chosen = format!(
            "SELECT {period} FROM {periods} FINAL WHERE {within} AND {} AND {condition}",
            self.chosen
        );
        let whole = format!(
            "({period}, calls) GLOBAL IN \
             (SELECT {period}, sum(calls) AS events FROM {parts} FINAL WHERE {within} GROUP BY {period})"
        );
        let sources = match self.tables {
            Tables::All => vec![
                (samples, format!("{chosen} AND NOT ({whole})")),
                (parts, format!("{chosen} AND {whole}")),
            ],
            _ => vec![(samples, chosen)],
        };
        let (step, by_step) = step_ns.map_or_else(Default::default, |ns| {
            let start_ns = "toUInt64(toUInt32(start)) * 1000000000";
            (
                format!(", intDiv({start_ns}, {ns}) * {ns} AS step_ns"),
                ", step_ns",
            )
        });
        for ((table, chosen), (only, of_parts)) in
            sources.iter().zip(only.into_iter().zip([false, true]))
        {
            let ([key, selected], columns) =
                (sums::key(by_host, of_parts), sums::columns(of_parts));
            let sql = format!(
                "SELECT {selected}{step}, {columns} FROM {table} FINAL \
                 WHERE {within} AND {only} AND ({period}) GLOBAL IN ({chosen}) GROUP BY {key}{by_step}"
            );
            self.server.each(&sql, &mut take)?;
        }
        Ok(())
    }

    /// The groups of these periods, without their texts.
    pub(super) fn add_up(
        &self,
        periods: Option<&ChosenPeriods>,
        by_host: bool,
    ) -> anyhow::Result<Table> {
        let (mut table, mut interner) = (Table::new(READER_LIMITS), Interner::default());
        let Some(periods) = periods else {
            return Ok(table);
        };
        self.each_sum(periods, (by_host, None), ["1 = 1"; 2], |sum| {
            let (is_other, group) = (sum.is_other(), sum.into_group(&mut interner)?);
            match is_other {
                true => table.add_other(&group.stats, group.command().id.nested),
                false => table.add(&group),
            }
            Ok(())
        })?;
        Ok(table)
    }

    /// Groups with their steps, and whether each stands for `other`.
    pub fn series(
        &self,
        periods: &ChosenPeriods,
        steps: Steps,
        of: SeriesOf,
    ) -> anyhow::Result<Vec<(usize, bool, Group)>> {
        let of_command;
        let only = match of {
            SeriesOf::Command(CommandId {
                fingerprint,
                nested,
            }) => {
                of_command = format!(
                    "fingerprint = '{}' AND nested = {}",
                    Fingerprint(fingerprint),
                    u8::from(nested)
                );
                [&*of_command; 2]
            }
            SeriesOf::Waits => ["1 = 0", "notEmpty(wait_names)"],
            SeriesOf::Errors => ["errors > 0"; 2],
        };
        let (mut places, mut groups, mut interner) = (Vec::new(), Vec::new(), Interner::default());
        self.each_sum(periods, (false, Some(steps.step_ns)), only, |sum| {
            ensure!(
                groups.len() < READER_LIMITS.groups,
                "there are too many groups: ask for a shorter period"
            );
            places.push((steps.at(sum.step_ns.0), sum.is_other()));
            groups.push(sum.into_group(&mut interner)?);
            Ok(())
        })?;
        self.add_texts(&mut groups)?;
        let placed = places.into_iter().zip(groups);
        Ok(placed
            .map(|((step, is_other), group)| (step, is_other, group))
            .collect())
    }

    /// The rows of a table whose `column` is one of `ids`.
    fn each_with_id<Row: DeserializeOwned>(
        &self,
        [table, column]: [&str; 2],
        ids: impl Iterator<Item = u64>,
        mut take: impl FnMut(Row),
    ) -> anyhow::Result<()> {
        let quoted = BTreeSet::from_iter(ids)
            .into_iter()
            .map(|id| format!("'{}'", Fingerprint(id)));
        for some in Vec::from_iter(quoted).chunks(IDS_AT_ONCE) {
            let (table, ids) = (self.server.table(table), some.join(", "));
            self.server.each(
                &format!("SELECT * FROM {table} FINAL WHERE {column} IN ({ids})"),
                |row| {
                    take(row);
                    Ok(())
                },
            )?;
        }
        Ok(())
    }

    /// Gives groups that are not split the texts of their commands.
    pub(super) fn add_texts(&self, groups: &mut [Group]) -> anyhow::Result<()> {
        #[derive(Deserialize)]
        struct Text {
            fingerprint: String,
            cut: u8,
            command: String,
        }
        let mut texts: HashMap<String, (Box<str>, bool)> = HashMap::new();
        let wanted = groups.iter().map(|group| group.command().id.fingerprint);
        self.each_with_id(["commands", "fingerprint"], wanted, |row: Text| {
            texts.insert(row.fingerprint, (row.command.into(), row.cut != 0));
        })?;
        let unknown = (Box::from("(text not found in ClickHouse)"), false);
        let mut interner = Interner::default();
        for group in groups {
            let bare = group.command();
            let command = interner.command(bare.id, || {
                let found = texts.get(&Fingerprint(bare.id.fingerprint).to_string());
                let (text, cut) = found.unwrap_or(&unknown).clone();
                Arc::new(Command {
                    text,
                    cut,
                    ..**bare
                })
            });
            let mut named = Group::new(command, Arc::clone(group.dimensions()));
            (named.stats, named.query_id) = (std::mem::take(&mut group.stats), group.query_id);
            *group = named;
        }
        Ok(())
    }

    pub(super) fn outlines(&self, groups: &[Group]) -> anyhow::Result<Outlines> {
        #[derive(Deserialize)]
        struct Plan {
            plan: String,
            outline: String,
        }
        let mut outlines = Outlines::default();
        self.each_with_id(["plans", "plan"], Outlines::used_by(groups), |row: Plan| {
            if let Some(Fingerprint(plan)) = Fingerprint::parse(&row.plan) {
                outlines.add(plan, &row.outline.into());
            }
        })?;
        Ok(outlines)
    }

    /// The episodes that reach into a range, each with its host.
    pub fn episodes(
        &self,
        Range { since_ns, until_ns }: Range,
    ) -> anyhow::Result<Vec<(String, Episode)>> {
        #[derive(Deserialize)]
        struct Row {
            host: String,
            record: String,
        }
        if self.tables != Tables::All {
            return Ok(Vec::new());
        }
        let rows: Vec<Row> = self.server.all(&format!(
            "SELECT host, record FROM {} FINAL WHERE {} AND until_ns >= {since_ns} \
             AND since_ns < {until_ns} ORDER BY blocked_ns DESC LIMIT {MAX_EPISODES}",
            self.server.table("episodes"),
            self.chosen
        ))?;
        let episode = |Row { host, record }| {
            let mut episode = Episode::take(&mut &BASE64_STANDARD.decode(record).ok()?[..])?;
            episode.ongoing = false;
            Some((host, episode))
        };
        let episodes = rows.into_iter().map(episode).collect::<Option<_>>();
        episodes.context("ClickHouse holds an episode that cannot be read")
    }
}
