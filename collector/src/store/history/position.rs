//! How far the database had got, in a file of its own.
//!
//! SQLite takes a cut or overwritten write-ahead log for one that a crash left unfinished, and
//! drops its transactions in silence. This file shows that, and that there was a database at all.
//! It is written after each commit, so it is never ahead of a sound database.

use std::fs;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::schema::{self, Result};
use super::{Span, Watermark};
use crate::store::dir::Dir;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub id: String,
    /// The newest period's number, and its span unless retention has taken it.
    pub last_number: u64,
    pub span: Option<Span>,
    pub mark: Watermark,
}

impl Position {
    pub fn of(db: &Connection) -> Result<Self> {
        Ok(Self {
            id: schema::get(db, "id")?,
            last_number: schema::number(db, "last_number")?,
            span: schema::newest(db, false)?.map(|period| period.span),
            mark: schema::mark(db)?.unwrap_or_default(),
        })
    }

    pub fn read(dir: &Dir) -> Option<Self> {
        serde_json::from_slice(&fs::read(dir.history_position()).ok()?).ok()
    }

    /// What is wrong, if the database at `found` has lost periods since it was here.
    pub fn loss(&self, found: &Self) -> Option<String> {
        (self.id == found.id && self.last_number > found.last_number).then(|| {
            format!(
                "lacks its periods {} to {}: its write-ahead log was damaged or removed, or it is an older copy",
                found.last_number + 1,
                self.last_number
            )
        })
    }
}
