//! A datagram as a batch of events.

use cmdstat_protocol::datagram::{Digest, Event, Header, Labels, Records, Text};

use super::dictionary::Dictionary;
use crate::daemon::aggregate::Batch;

pub struct Datagram<'a> {
    pub header: &'a Header,
    pub records: Records<'a>,
    /// The bytes of each text, or `None` for a reference that was not resolved. It is empty if the
    /// datagram has no references.
    resolved: Vec<Option<&'a [u8]>>,
    referenced_bytes: usize,
    /// Some reference was not resolved.
    pub lacks_texts: bool,
}

impl<'a> Datagram<'a> {
    /// Looks up the references in `records`. `now` is on the awake clock.
    #[inline]
    pub fn new(
        header: &'a Header,
        records: Records<'a>,
        dictionary: &'a Dictionary,
        now: u64,
    ) -> Self {
        let (mut referenced_bytes, mut lacks_texts) = (0, false);
        let resolve = |position| {
            let Some(digest) = records.reference(position) else {
                return Some(records.text(position).bytes);
            };
            let text = dictionary.get(&digest, now);
            referenced_bytes += text.map_or(0, <[u8]>::len);
            lacks_texts |= text.is_none();
            text
        };
        let resolved = match records.references_len() {
            0 => Vec::new(),
            _ => (0..records.texts_len() as u16).map(resolve).collect(),
        };
        Self {
            header,
            records,
            resolved,
            referenced_bytes,
            lacks_texts,
        }
    }

    /// The digest at a position, if its text is not known.
    #[inline(always)]
    pub fn missing(&self, position: u16) -> Option<Digest> {
        let is_missing = self.lacks_texts && self.resolved[usize::from(position)].is_none();
        is_missing
            .then(|| self.records.reference(position))
            .flatten()
    }
}

impl Batch for Datagram<'_> {
    #[inline(always)]
    fn base_ns(&self) -> u64 {
        self.header.base_ns
    }

    fn labels_len(&self) -> usize {
        self.records.labels_len()
    }

    fn labels(&self, position: u16) -> Labels<'_> {
        let mut labels = self.records.labels(position);
        if labels.pid == 0 {
            labels.pid = self.header.pid;
        }
        labels
    }

    fn texts_len(&self) -> usize {
        self.records.texts_len()
    }

    #[inline(always)]
    fn text(&self, position: u16) -> Text<'_> {
        let text = self.records.text(position);
        match self.resolved.get(usize::from(position)) {
            Some(&Some(bytes)) => Text { bytes, ..text },
            _ => text,
        }
    }

    #[inline(always)]
    fn digest(&self, position: u16) -> Option<Digest> {
        self.records.reference(position)
    }

    fn referenced_bytes(&self) -> usize {
        self.referenced_bytes
    }

    #[inline(always)]
    fn has_text_of(&self, event: &Event<'_>) -> bool {
        event.transfer.is_none() && self.missing(event.text).is_none()
    }

    #[inline(always)]
    fn events_len(&self) -> usize {
        self.records.events_len()
    }

    #[inline(always)]
    fn event(&self, position: usize) -> Event<'_> {
        self.records.event(position)
    }
}
