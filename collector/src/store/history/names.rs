//! The ids of groups and of *scopes*, which are sets of details, and what those ids stand for.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use ahash::AHashMap;
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, OptionalExtension, Row, Statement, ToSql};

use super::sample::OTHER;
use super::schema::{self, Result};
use crate::model::value::Fingerprint;
use crate::model::{Command, CommandId, Dimension, Dimensions, Group, Interner, Limits, Outlines};

/// The `scope_id` of events with no details, which are all that the first release recorded.
pub const NO_SCOPE: i64 = 0;
/// The details that have a column in `scopes`. The tags are together in a JSON object.
const SCOPE_COLUMNS: [Dimension; 3] = [Dimension::Plan, Dimension::Dialect, Dimension::Application];

/// Enters the names of one period's groups. Each is held once more, until the period is removed.
pub struct NameWriter<'a> {
    find_command: Statement<'a>,
    enter_command: Statement<'a>,
    find_group: Statement<'a>,
    enter_group: Statement<'a>,
    hold_group: Statement<'a>,
    hold_scope: Statement<'a>,
    enter_plan: Statement<'a>,
    /// By the id of their details.
    scopes: AHashMap<u64, i64>,
    outlines: &'a Outlines,
}

impl<'a> NameWriter<'a> {
    pub fn new(db: &'a Connection, outlines: &'a Outlines) -> Result<Self> {
        let (labels, places) = (
            schema::label_columns(),
            ", ?".repeat(Dimension::LABELS.len()),
        );
        Ok(Self {
            find_command: db
                .prepare("SELECT id FROM commands WHERE fingerprint = ? AND normalizer = ?")?,
            enter_command: db.prepare("INSERT INTO commands VALUES (NULL, ?, ?, ?, ?)")?,
            // One upsert that returns the id takes SQLite longer than two of these.
            find_group: db.prepare(&format!(
                "SELECT id FROM groups WHERE (command_id, nested, incomplete, {labels}) = (?, ?, ?{places})"
            ))?,
            enter_group: db.prepare(&format!(
                "INSERT INTO groups (samples, query_id, command_id, nested, incomplete, {labels})
                 VALUES (1, ?, ?, ?, ?{places})"
            ))?,
            hold_group: db.prepare(
                "UPDATE groups SET samples = samples + 1, query_id = coalesce(?, query_id) WHERE id = ?",
            )?,
            hold_scope: db.prepare(
                "INSERT INTO scopes VALUES (NULL, ?, ?, ?, ?, 1)
                 ON CONFLICT DO UPDATE SET periods = periods + 1 RETURNING id",
            )?,
            enter_plan: db.prepare("INSERT OR IGNORE INTO plans VALUES (?, ?)")?,
            scopes: AHashMap::from([(0, NO_SCOPE)]),
            outlines,
        })
    }

    pub fn group(&mut self, group: &Group) -> Result<i64> {
        let command = group.command();
        let (fingerprint, version) = (
            Fingerprint(command.id.fingerprint).to_string(),
            command.normalizer,
        );
        let known = (self.find_command).query_row((&fingerprint, version), |row| row.get(0));
        let known: Option<i64> = known.optional()?;
        let command_id = match known {
            Some(id) => id,
            None => {
                (self.enter_command).insert((&fingerprint, version, command.cut, &command.text))?
            }
        };
        let query_id = group.query_id.map(u64::cast_signed);
        let labels = Dimension::LABELS.map(|label| group.dimensions().get(label));
        let mut row: Vec<&dyn ToSql> = vec![
            &query_id,
            &command_id,
            &command.id.nested,
            &command.incomplete,
        ];
        row.extend(labels.iter().map(|label| label as &dyn ToSql));
        let found = known.map(|_| {
            self.find_group
                .query_row(&row[1..], |row| row.get(0))
                .optional()
        });
        Ok(match found.transpose()?.flatten() {
            Some(id) => self.hold_group.execute((query_id, id)).map(|_| id)?,
            None => self.enter_group.insert(&*row)?,
        })
    }

    pub fn scope(&mut self, dimensions: &Dimensions) -> Result<i64> {
        if let Some(&id) = self.scopes.get(&dimensions.details_id()) {
            return Ok(id);
        }
        let [plan, dialect, application] = SCOPE_COLUMNS.map(|detail| dimensions.get(detail));
        let row = (plan, dialect, application, dimensions.tags_json());
        let id = self.hold_scope.query_row(row, |row| row.get(0))?;
        if let Some(outline) = dimensions.plan().and_then(|id| self.outlines.get(id)) {
            self.enter_plan.execute((plan, &**outline))?;
        }
        self.scopes.insert(dimensions.details_id(), id);
        Ok(id)
    }
}

/// Makes groups from ids, and remembers as many as a reader may hold.
pub struct NameReader<'a> {
    find_group: Statement<'a>,
    find_scope: Statement<'a>,
    interner: Interner,
    /// By the ids of the group and the scope. They have no figures.
    known: AHashMap<[i64; 2], Group>,
    limits: Limits,
}

impl<'a> NameReader<'a> {
    pub fn new(db: &'a Connection, limits: Limits) -> Result<Self> {
        Ok(Self {
            find_group: db.prepare(&format!(
                "SELECT fingerprint, nested, normalizer, cut, incomplete, command, query_id, {}
                 FROM groups g JOIN commands c ON c.id = g.command_id WHERE g.id = ?",
                schema::label_columns()
            ))?,
            find_scope: db
                .prepare("SELECT plan, dialect, application, tags FROM scopes WHERE id = ?")?,
            interner: Interner::default(),
            known: AHashMap::new(),
            limits,
        })
    }

    /// A group with no figures. For `other`, it has a command with no text.
    pub fn get(&mut self, ids @ [group_id, scope_id]: [i64; 2]) -> Result<&mut Group> {
        if self.known.len() > 2 * self.limits.groups || self.interner.size() > self.limits.bytes {
            self.known.clear();
            self.interner.clear();
        }
        let place = match self.known.entry(ids) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(place) => place,
        };
        let mut values = match scope_id {
            NO_SCOPE => Vec::new(),
            _ => self.find_scope.query_row([scope_id], take_scope)?,
        };
        let (command, query_id) = match OTHER.contains(&group_id) {
            true => (Arc::default(), None),
            false => self.find_group.query_row([group_id], |row| {
                for (column, label) in (7..).zip(Dimension::LABELS) {
                    values.push((label, row.get(column)?));
                }
                let query_id = row.get::<_, Option<i64>>(6)?.map(i64::cast_unsigned);
                Ok((take_command(row, &mut self.interner)?, query_id))
            })?,
        };
        let values = values.iter().map(|(dimension, value)| (*dimension, value));
        let group = place.insert(Group::new(command, self.interner.dimensions(values)));
        group.query_id = query_id;
        Ok(group)
    }
}

fn take_scope(row: &Row<'_>) -> rusqlite::Result<Vec<(Dimension, String)>> {
    let tags = serde_json::from_slice::<BTreeMap<String, String>>(row.get_ref(3)?.as_bytes()?);
    let mut values = Vec::from_iter(Dimension::of_tags(tags.map_err(FromSqlError::other)?));
    for (column, detail) in SCOPE_COLUMNS.into_iter().enumerate() {
        values.push((detail, row.get(column)?));
    }
    Ok(values)
}

fn take_command(row: &Row<'_>, interner: &mut Interner) -> rusqlite::Result<Arc<Command>> {
    let fingerprint = u64::from_str_radix(row.get_ref(0)?.as_str()?, 16);
    let id = CommandId {
        fingerprint: fingerprint.map_err(FromSqlError::other)?,
        nested: row.get(1)?,
    };
    if let Some(known) = interner.known_command(id) {
        return Ok(Arc::clone(known));
    }
    let command = Command {
        id,
        normalizer: row.get(2)?,
        cut: row.get(3)?,
        incomplete: row.get(4)?,
        text: row.get(5)?,
    };
    Ok(interner.command(id, || Arc::new(command)))
}

/// The stored outlines of these groups' plans.
pub fn outlines_of(db: &Connection, groups: &[Group]) -> Result<Outlines> {
    let mut find = db.prepare("SELECT outline FROM plans WHERE plan = ?")?;
    let mut outlines = Outlines::default();
    for plan in ahash::AHashSet::from_iter(Outlines::used_by(groups)) {
        let found = find.query_row([Fingerprint(plan).to_string()], |row| {
            row.get::<_, String>(0)
        });
        (found.optional()?.into_iter()).for_each(|outline| outlines.add(plan, &outline.into()));
    }
    Ok(outlines)
}

/// Lets go of the names that a period holds, and removes those that no other holds.
pub fn release(db: &Connection, period: i64) -> Result<()> {
    let its_groups = "id IN (SELECT group_id FROM samples WHERE period_id = ?1
                      UNION SELECT group_id FROM parts WHERE period_id = ?1)";
    let its_scopes = "id IN (SELECT scope_id FROM parts WHERE period_id = ?1)";
    for (table, count, held, (column, named, key)) in [
        (
            "groups",
            "samples",
            its_groups,
            ("command_id", "commands", "id"),
        ),
        ("scopes", "periods", its_scopes, ("plan", "plans", "plan")),
    ] {
        db.execute(
            &format!("UPDATE {table} SET {count} = {count} - 1 WHERE {held}"),
            [period],
        )?;
        let sql = format!("DELETE FROM {table} WHERE {count} <= 0 AND {held} RETURNING {column}");
        let unused: Vec<rusqlite::types::Value> = (db.prepare(&sql)?)
            .query_map([period], |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?;
        let mut forget = db.prepare(&format!(
            "DELETE FROM {named}
             WHERE {key} = ?1 AND NOT EXISTS (SELECT 1 FROM {table} t WHERE t.{column} = ?1)"
        ))?;
        (unused.iter()).try_for_each(|id| forget.execute([id]).map(drop))?;
    }
    Ok(())
}
