//! A datagram as a batch of events.

use cmdstat_protocol::datagram::{Event, Header, Labels, Records, Text};

use crate::daemon::aggregate::Batch;

pub struct Datagram<'a> {
    pub header: &'a Header,
    pub records: Records<'a>,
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
        self.records.text(position)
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
