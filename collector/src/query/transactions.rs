//! The long and the idle transactions of a period.

use std::cmp::Reverse;

use ahash::AHashMap;
use cmdstat_protocol::snapshot::Spell;
use serde::Serialize;

use super::activity::Row;
use super::{Dataset, Filter};
use crate::model::value::Time;
use crate::sys::clock::SECOND;

/// A transaction as it was last seen.
#[derive(Serialize)]
pub struct Transaction {
    began: Time,
    last_seen: Time,
    ongoing: bool,
    #[serde(flatten)]
    backend: Row,
}

impl Transaction {
    /// Those that a collector kept and that reach into a dataset's time, the oldest first.
    pub fn of(dataset: &Dataset, filter: &Filter) -> anyhow::Result<Vec<Self>> {
        let Some(collector) = &dataset.collector else {
            return Ok(Vec::new());
        };
        let age_ns = |spell: &Spell| spell.backend.transaction_ns.unwrap_or(0);
        let began_ns = |spell: &Spell| spell.until_ns.saturating_sub(age_ns(spell));
        let mut spells = collector.incidents(dataset.covered)?.spells;
        spells.retain(|spell| age_ns(spell) >= SECOND && filter.admits_backend(&spell.backend));
        // A transaction has a spell for each state that it was in. Its last one stands for it.
        spells.sort_by_key(|spell| Reverse(spell.until_ns));
        let mut later_began = AHashMap::new();
        spells.retain(|spell| {
            let backend = (spell.backend.sender, spell.backend.id);
            let began = later_began.entry(backend).or_insert(u64::MAX);
            let is_another = spell.until_ns <= *began;
            if is_another {
                *began = began_ns(spell);
            }
            is_another
        });
        spells.sort_by_key(|spell| (Reverse(age_ns(spell)), spell.id));
        let transaction = |spell: Spell| Self {
            began: Time(began_ns(&spell)),
            last_seen: Time(spell.until_ns),
            ongoing: spell.ongoing && collector.is_current(),
            backend: Row(spell.backend),
        };
        Ok(spells.into_iter().map(transaction).collect())
    }
}
