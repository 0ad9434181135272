//! The commands that the benchmarks send.

use std::ops::Range;
use std::time::Duration;

/// A statement of 76 bytes on average, in one of eight forms. `shape` decides its group, and
/// `literal` only its text.
pub fn statement(shape: usize, literal: usize) -> String {
    let [table, id, small] = [shape / 8, literal * 7919 % 10_000_000, literal % 997];
    let word = ["web", "store", "phone", "partner", "api"][literal % 5];
    match shape % 8 {
        0 => format!(
            "SELECT id, total FROM orders_{table} WHERE customer = {id} AND kind = '{word}'"
        ),
        1 => format!(
            "UPDATE accounts_{table} SET balance = balance + {small}.50 WHERE account_id = {id}"
        ),
        2 => format!(
            "INSERT INTO visits_{table} (user_id, source, pages) VALUES ({id}, '{word}', {small})"
        ),
        3 => format!(
            "DELETE FROM sessions_{table} WHERE token = 'f{id:x}c{small}' AND expires_at < now()"
        ),
        4 => format!(
            "SELECT name, price FROM items_{table} WHERE shop = {id} ORDER BY price LIMIT {small}"
        ),
        5 => format!(
            "select count(*) from tickets_{table} where queue in ({small}, {id}) and state <> '{word}'"
        ),
        6 => format!(
            "SELECT u.email FROM users_{table} u JOIN teams t ON t.id = u.team WHERE t.id = {id}"
        ),
        _ => format!(
            "UPDATE jobs_{table} SET runner = '{word}-{small}', tries = tries + 1 WHERE id = {id}"
        ),
    }
}

/// A fixed sequence of numbers below `bound` that no branch predictor or prefetcher can follow.
pub fn scattered(bound: usize) -> impl Iterator<Item = usize> {
    let step = |state: &u64| {
        Some(
            state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1),
        )
    };
    std::iter::successors(Some(1), step).map(move |state| (state >> 33) as usize % bound)
}

/// Events of some groups, in a scattered order, which take from 1 to 5 ms.
pub struct Workload {
    texts: String,
    events: Vec<(Range<u32>, u16)>,
}

impl Workload {
    /// The events before it repeats: far more than any cache in the collector holds.
    pub const LEN: usize = 1_000_000;

    /// With one text for each group.
    pub fn repeated(groups: usize) -> Self {
        Self::of(groups, false, statement)
    }

    /// With new literals in every event.
    pub fn fresh(groups: usize) -> Self {
        Self::of(groups, true, statement)
    }

    /// With texts made from a shape and a literal, as by [`statement`].
    pub fn of(groups: usize, fresh: bool, text: impl Fn(usize, usize) -> String) -> Self {
        let mut texts = String::new();
        let mut add = |shape, literal| {
            let start = texts.len() as u32;
            texts.push_str(&text(shape, literal));
            start..texts.len() as u32
        };
        let fixed: Vec<_> = (0..groups).map(|shape| add(shape, shape)).collect();
        let events = (scattered(groups * 4000).take(Self::LEN).enumerate())
            .map(|(n, random)| {
                let (shape, micros) = (random / 4000, 1000 + (random % 4000) as u16);
                match fresh {
                    true => (add(shape, n), micros),
                    false => (fixed[shape].clone(), micros),
                }
            })
            .collect();
        Self { texts, events }
    }

    /// Texts and durations, without end.
    pub fn events(&self) -> impl Iterator<Item = (&str, Duration)> {
        self.events.iter().cycle().map(|(range, micros)| {
            let text = &self.texts[range.start as usize..range.end as usize];
            (text, Duration::from_micros((*micros).into()))
        })
    }
}
