//! A datagram as a batch of events.

use cmdstat_protocol::datagram::{Digest, Event, Header, Labels, Records, Tags, Text};

use super::dictionary::Dictionary;
use crate::daemon::aggregate::Batch;

pub struct Datagram<'a> {
    pub header: &'a Header,
    pub records: Records<'a>,
    /// Has the texts that are named by their digest. Most events are counted without a look at it.
    pub dictionary: &'a Dictionary,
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
        match self.records.reference(position) {
            Some(digest) => Text {
                bytes: self.dictionary.get(&digest).unwrap_or_default(),
                cut: false,
            },
            None => self.records.text(position),
        }
    }

    fn tags_len(&self) -> usize {
        self.records.tags_len()
    }

    #[inline(always)]
    fn tags(&self, position: u16) -> Tags<'_> {
        self.records.tags(position)
    }

    #[inline(always)]
    fn digest(&self, position: u16) -> Option<Digest> {
        self.records.reference(position)
    }

    fn references_len(&self) -> usize {
        self.records.references_len()
    }

    #[inline(always)]
    fn has_text(&self, position: u16) -> bool {
        (self.digest(position)).is_none_or(|digest| self.dictionary.get(&digest).is_some())
    }

    #[inline(always)]
    fn events_len(&self) -> usize {
        self.records.events_len()
    }

    #[inline(always)]
    fn event(&self, position: usize) -> Event<'_> {
        self.records.event(position)
    }

    #[inline(always)]
    fn plain_event(&self, position: usize) -> Option<Event<'_>> {
        self.records.plain_event(position)
    }
}
