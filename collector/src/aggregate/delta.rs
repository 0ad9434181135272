//! The groups of one interval, private to the thread that holds it.

use std::mem::offset_of;
use std::sync::Arc;

use ahash::AHashMap;
use cmdstat_protocol::snapshot::{Group, Stats};

use super::pending::Pending;
use super::texts::Text;
use super::{GroupKey, Settings, size_without_text};
use crate::sys::prefetch;

#[repr(C, align(64))]
pub(super) struct Slot {
    pub key: GroupKey,
    pub pending: Pending,
    pub group: Group,
}

impl Slot {
    /// Begins to fetch what every event touches.
    #[inline(always)]
    pub fn prefetch(&self) {
        const { assert!(offset_of!(Self, group.stats.histogram) <= 128) };
        prefetch(&self.key);
        prefetch(&self.group.stats.last_seen_ns);
    }

    pub fn into_group(mut self) -> (GroupKey, Group) {
        self.pending.flush(&mut self.group.stats.histogram);
        (self.key, self.group)
    }
}

/// The events of one interval, added up.
#[derive(Default)]
pub struct Delta {
    pub(super) slots: Vec<Slot>,
    pub(super) index: AHashMap<GroupKey, u32>,
    /// The texts that the table lacks, by fingerprint.
    pub(super) new_texts: AHashMap<u64, Text>,
    /// Service, database and user by scope, so that groups share them.
    pub(super) labels: AHashMap<u64, [Arc<str>; 3]>,
    /// Top-level and nested events that found no slot.
    pub(super) other: [Stats; 2],
    /// All that the slots hold, but for texts that they share with the table.
    pub(super) bytes: usize,
    /// The part of that which came with new texts.
    new_bytes: usize,
    /// Events in `other`.
    pub overflowed: u64,
    /// Events with only the start of their text.
    pub incomplete: u64,
}

/// How much a delta may hold. It asks to be handed over well before it refuses anything.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    new_texts: usize,
    slots: usize,
    pub bytes: usize,
}

/// How good an event's claim to a new slot is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
    New,
    Known,
    Slow,
}

impl Limits {
    pub fn new(settings: &Settings) -> Self {
        // At least what a few full datagrams hold, however small the table is.
        let new_texts = settings.max_commands.max(8192);
        Self {
            new_texts,
            slots: 4 * new_texts,
            bytes: settings.max_bytes.max(24 << 20),
        }
    }
}

impl Delta {
    #[inline]
    pub(super) fn is_full(&self, limits: &Limits) -> bool {
        self.new_texts.len() >= limits.new_texts / 2
            || self.new_bytes >= limits.bytes / 8
            || self.slots.len() >= limits.slots / 2
            || self.bytes >= limits.bytes / 4 * 3
    }

    /// When the writer is behind, new groups are refused first, then known ones, and slow events last.
    pub(super) fn has_room(&self, limits: &Limits, claim: Claim) -> bool {
        let within = |eighths: usize| {
            self.slots.len() < limits.slots / 8 * eighths && self.bytes < limits.bytes / 8 * eighths
        };
        match claim {
            Claim::New => {
                self.new_texts.len() < 2 * limits.new_texts
                    && self.new_bytes < limits.bytes / 8 * 3
                    && within(7)
            }
            Claim::Known => within(7),
            Claim::Slow => within(8),
        }
    }

    pub(super) fn open(&mut self, key: GroupKey, group: Group, text_is_new: bool) -> u32 {
        let mut size = size_without_text(&group);
        if text_is_new {
            let text = (Arc::clone(&group.command), group.cut);
            self.new_texts.insert(key.fingerprint, text);
            size += group.command.len();
            self.new_bytes += size;
        }
        self.bytes += size;
        let slot = self.slots.len() as u32;
        let pending = Pending::default();
        self.slots.push(Slot {
            key,
            pending,
            group,
        });
        self.index.insert(key, slot);
        slot
    }

    /// Whether it holds no event.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.overflowed == 0
    }

    /// Keeps the room of its tables for the next interval.
    pub(super) fn clear(&mut self) {
        self.slots.clear();
        self.index.clear();
        self.new_texts.clear();
        self.labels.clear();
        self.other = Default::default();
        (self.bytes, self.new_bytes, self.overflowed, self.incomplete) = (0, 0, 0, 0);
    }
}
