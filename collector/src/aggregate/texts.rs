//! The normalised texts of the table's groups, by fingerprint.
//!
//! The writer keeps it in step with the table. The receiver only reads it, to name a group
//! without normalising its command again, and to tell known groups from new ones.

use std::sync::Arc;

use dashmap::DashMap;

/// A normalised text, and whether it was cut.
pub type Text = (Arc<str>, bool);

/// Each text is held with the number of groups that have it.
#[derive(Default)]
pub struct Texts(DashMap<u64, (Text, usize), ahash::RandomState>);

impl Texts {
    /// Never waits: while the writer holds the shard, the text counts as unknown.
    pub(super) fn get(&self, fingerprint: u64) -> Option<Text> {
        let entry = self.0.try_get(&fingerprint).try_unwrap()?;
        Some(entry.0.clone())
    }

    pub(super) fn hold(&self, fingerprint: u64, text: &Arc<str>, cut: bool) {
        let new = || ((Arc::clone(text), cut), 0);
        self.0.entry(fingerprint).or_insert_with(new).1 += 1;
    }

    pub(super) fn release(&self, fingerprint: u64) {
        self.0.remove_if_mut(&fingerprint, |_, (_, groups)| {
            *groups -= 1;
            *groups == 0
        });
    }
}
