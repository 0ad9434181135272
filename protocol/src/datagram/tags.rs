//! The tags of events, such as their route.

use super::cursor::Cursor;
use super::record::FRAME_LEN;
use super::{Error, MAX_TAG_KEY, MAX_TAG_VALUE, MAX_TAGS, cut};

/// The body of a tags record: a key and a value in turn, each a string. It yields them as pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tags<'a>(pub &'a [u8]);

impl Tags<'_> {
    /// The bytes that the record of these tags takes, at most.
    #[inline]
    pub fn size(tags: &[(&str, &str)]) -> usize {
        let size = |(key, value): &(&str, &str)| {
            2 + key.len().min(MAX_TAG_KEY) + value.len().min(MAX_TAG_VALUE)
        };
        FRAME_LEN + tags.iter().take(MAX_TAGS).map(size).sum::<usize>()
    }

    #[inline]
    pub(super) fn check(self) -> Result<(), Error> {
        let mut fields = Cursor(self.0);
        for _ in 0..MAX_TAGS {
            if fields.0.is_empty() {
                break;
            }
            fields.string().and_then(|_| fields.string())?;
        }
        fields.0.is_empty().then_some(()).ok_or(Error::Range)
    }
}

impl<'a> Iterator for Tags<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let mut fields = Cursor(self.0);
        let (key, value) = (fields.string().ok()?, fields.string().ok()?);
        self.0 = fields.0;
        Some((cut(key, MAX_TAG_KEY), cut(value, MAX_TAG_VALUE)))
    }
}
