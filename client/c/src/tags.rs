//! Tags, and how they become the Rust client's.

use std::array;
use std::borrow::Cow;

use crate::boundary::{array, cmdstat_text};

/// The most tags on one event. Any more are ignored.
pub const CMDSTAT_MAX_TAGS: usize = 8;

/// Says who ran a command, as `route` and `/cart` do.
#[repr(C)]
pub struct cmdstat_tag {
    /// Cut at 32 bytes.
    pub key: cmdstat_text,
    /// Cut at 200 bytes. It is stored as it is, so pass a route's template and not its path.
    pub value: cmdstat_text,
}

/// The tags that count, of a C array.
#[inline]
pub(crate) unsafe fn tag_array<'a>(tags: *const cmdstat_tag, len: usize) -> &'a [cmdstat_tag] {
    // SAFETY: by the contract.
    unsafe { array(tags, len.min(CMDSTAT_MAX_TAGS)) }
}

/// Gives `work` the tags of a [`tag_array`] as strings.
#[inline(never)]
pub(crate) unsafe fn with_strings(given: &[cmdstat_tag], work: impl FnOnce(&[(&str, &str)])) {
    // SAFETY: by the contract.
    let strings = |tag: &cmdstat_tag| unsafe { (tag.key.string(), tag.value.string()) };
    if let [only] = given {
        let (key, value) = strings(only);
        return work(&[(&key, &value)]);
    }
    let owned: [(Cow<str>, Cow<str>); CMDSTAT_MAX_TAGS] =
        array::from_fn(|at| given.get(at).map(strings).unwrap_or_default());
    work(&owned.each_ref().map(|(key, value)| (&**key, &**value))[..given.len()]);
}
