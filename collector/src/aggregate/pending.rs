//! Durations that wait beside a group's hot figures, and enter its histogram together. With many
//! groups the histogram is seldom in the processor's cache, and this fetches it once for many.

use cmdstat_protocol::snapshot::Histogram;

/// Only for durations between two that the histogram holds, so that it need not grow for them.
#[derive(Default)]
pub(super) struct Pending {
    slots: [u16; 15],
    len: u16,
}

impl Pending {
    #[inline(always)]
    pub fn push(&mut self, duration_ns: u64, histogram: &mut Histogram) {
        if usize::from(self.len) >= self.slots.len() {
            self.flush(histogram);
        }
        self.slots[usize::from(self.len)] = Histogram::slot_of(duration_ns);
        self.len += 1;
    }

    pub fn flush(&mut self, histogram: &mut Histogram) {
        for &slot in &self.slots[..std::mem::take(&mut self.len).into()] {
            histogram.record_in(slot);
        }
    }
}
