//! Reports and samples of commands that are running.
//!
//! Each carries its command's whole text, so that it leads to the group in which the command will
//! be counted. A text that fits in no datagram is defined, and named by a reference.

use cmdstat_protocol::datagram::{self, Digest, MAX_CODE, MAX_DEFINED, Sample, Text, cut};

use super::Sender;
use crate::labels::KeyedLabels;
use crate::send::long::MIN_HEAD;
use crate::{Command, Event};

impl Sender {
    /// Adds a report of a backend, and returns the bytes that it took.
    pub fn activity(
        &mut self,
        labels: &KeyedLabels,
        mut record: datagram::Activity<'_>,
        command: Command<'_>,
        is_cut: bool,
    ) -> usize {
        let (before, size) = (self.bytes_written(), record.size() + labels.size);
        let whole = (!is_cut).then(|| self.whole_text(command, size));
        record.text = whole.flatten().unwrap_or_else(|| {
            let room = self
                .encoder
                .capacity()
                .saturating_sub(size + Text::OVERHEAD);
            let bytes = cut(command.text(), room);
            self.text_with_room(Text { bytes, cut: true }, size)
        });
        record.labels = self.labels_position(labels);
        self.encoder.activity(&record);
        self.bytes_written().wrapping_sub(before)
    }

    /// Adds a sample, and returns the bytes that it took.
    pub fn sample(&mut self, labels: &KeyedLabels, sample: &Event<'_>, wait: &[u8]) -> usize {
        let before = self.bytes_written();
        self.use_plan(sample.plan);
        let size = Self::overhead(sample) + labels.size + 1 + wait.len().min(MAX_CODE);
        let whole = (!sample.cut).then(|| {
            if let Some(key) = self.dictionary.key(sample.command)
                && self.dictionary.get(key).is_none()
            {
                self.sight(key, sample.command.text());
            }
            self.whole_text(sample.command, size)
        });
        let position = whole.flatten().unwrap_or_else(|| {
            // The same start as the event of a cut command has, and so the same group.
            let head = self.head(labels, sample, sample.command.text());
            let room = self.encoder.capacity().saturating_sub(size);
            let bytes = cut(head, room.max(MIN_HEAD));
            self.text_with_room(Text { bytes, cut: true }, size)
        });
        let command = self.shared_fields(labels, sample, position);
        self.encoder.sample(&Sample { wait, command });
        self.bytes_written().wrapping_sub(before)
    }

    /// Adds the command or a reference to it, and leaves room for `size` more bytes. Returns its
    /// position, or `None` if it cannot be sent whole.
    fn whole_text(&mut self, command: Command<'_>, size: usize) -> Option<u16> {
        let bytes = command.text();
        if bytes.len() > MAX_DEFINED {
            return None;
        }
        let room = self
            .encoder
            .capacity()
            .saturating_sub(size + Text::OVERHEAD);
        let fits = bytes.len() <= room.max(MIN_HEAD);
        let key = self.dictionary.exact_key(command);
        if !fits && self.dictionary.get(key).is_none() {
            self.dictionary.keep_running(key, bytes);
        }
        self.reference(key, bytes, size + Digest::REFERENCE_LEN)
            .or_else(|| fits.then(|| self.text_with_room(Text { bytes, cut: false }, size)))
    }

    /// The position of a text in a batch that has room for `size` more bytes.
    fn text_with_room(&mut self, text: Text<'_>, size: usize) -> u16 {
        if size + Text::OVERHEAD + text.bytes.len() > self.encoder.room() {
            self.send_full();
        }
        self.text(text)
    }
}
