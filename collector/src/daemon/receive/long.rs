//! Events whose text comes in chunks, and the thread that normalises the longest texts: 16 MiB
//! takes it longer than a socket's buffer can bridge.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, iter, thread};

use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::{Counter, Encoder, Event, HEADER_LEN, Header, Records, Text};
use cmdstat_protocol::datagram::{MAX_COUNTER_NAME, cut};

use crate::daemon::aggregate::{Lexed, Settings};
use crate::normalize::Normalizer;
use crate::sys::memory::BlockReuse;

/// Texts up to this length are normalised by the receiver itself.
pub const INLINE: usize = 64 << 10;
/// The thread keeps its buffers this long for the next text, since fresh memory is slow.
const KEEP_WARM: Duration = Duration::from_secs(3);

/// An event taken out of its datagram. It is kept as the records of a datagram of its own, so
/// that it is later counted by the same code as any other.
pub struct DeferredEvent {
    pub header: Header,
    pub syntax: Syntax,
    pub nested: bool,
    pub parameters_at: Option<u32>,
    pub records: Box<[u8]>,
}

impl DeferredEvent {
    pub fn new(
        header: &Header,
        records: Records<'_>,
        event: &Event<'_>,
        encoder: &mut Encoder,
    ) -> Self {
        let labels = records.labels(event.labels);
        encoder.restart(0);
        let head = Text {
            cut: true,
            ..records.text(event.text)
        };
        let (labels_position, text) = (encoder.labels(&labels), encoder.text(head));
        let rename = |counter: &[u8; Counter::LEN]| {
            let (name, value) = Counter::unpack(counter);
            let bytes = cut(records.text(name).bytes, MAX_COUNTER_NAME);
            Counter::pack(encoder.text(Text { bytes, cut: false }), value)
        };
        let counters: Vec<_> = event.counters.iter().map(rename).collect();
        let tags = event
            .tags
            .map(|position| encoder.tags(records.tags(position)));
        encoder.event(&Event {
            tags,
            labels: labels_position,
            text,
            counters: &counters,
            transfer: None,
            // A long text's parameters are part of that text.
            parameters: &[],
            ..*event
        });
        Self {
            header: *header,
            syntax: labels.syntax,
            nested: event.nested,
            parameters_at: event.parameters_at,
            records: encoder.bytes()[HEADER_LEN..].into(),
        }
    }
}

/// A whole text on its way to the thread, and back.
pub struct Job {
    pub held: DeferredEvent,
    pub pieces: Vec<Vec<u8>>,
    /// What the pieces are charged to the reassembly.
    pub bytes: usize,
}

pub struct Finished {
    pub held: DeferredEvent,
    pub text: Vec<u8>,
    pub lexed: Lexed,
    pub bytes: usize,
}

fn work(settings: &Settings, inbox: &Receiver<Job>, outbox: &Sender<Finished>, wake: &dyn Fn()) {
    for first in inbox {
        let mut normalizer = Normalizer::new(settings.grouping);
        let mut reuse = None;
        for job in iter::once(first).chain(iter::from_fn(|| inbox.recv_timeout(KEEP_WARM).ok())) {
            reuse = reuse.or_else(|| BlockReuse::for_blocks_of(job.bytes));
            let (held, text) = (job.held, join(job.pieces));
            let end = held
                .parameters_at
                .map_or(text.len(), |at| text.len().min(at as usize));
            let finished = Finished {
                lexed: Lexed::new(
                    &mut normalizer,
                    &text[..end],
                    (held.syntax, held.nested),
                    &settings.tag_keys,
                ),
                held,
                text,
                bytes: job.bytes,
            };
            if outbox.send(finished).is_err() {
                return;
            }
            wake();
        }
    }
}

/// The thread. Its queues are bounded by the reassembly's bytes.
pub struct Worker {
    jobs: Sender<Job>,
    finished: Receiver<Finished>,
    outstanding: usize,
}

impl Worker {
    /// The thread calls `wake` after each text.
    pub fn start(settings: Settings, wake: Arc<dyn Fn() + Send + Sync>) -> io::Result<Self> {
        let (jobs, inbox) = mpsc::channel::<Job>();
        let (outbox, finished) = mpsc::channel();
        thread::Builder::new()
            .name("long-texts".into())
            .spawn(move || work(&settings, &inbox, &outbox, &*wake))?;
        Ok(Self {
            jobs,
            finished,
            outstanding: 0,
        })
    }

    /// Gives the job back if the thread is gone.
    pub fn submit(&mut self, job: Job) -> Option<Job> {
        let refused = self.jobs.send(job).err().map(|error| error.0);
        self.outstanding += usize::from(refused.is_none());
        refused
    }

    /// The next text that is ready; with `wait`, the next one at all.
    pub fn next(&mut self, wait: bool) -> Option<Finished> {
        let finished = match (self.outstanding, wait) {
            (0, _) => None,
            (_, true) => self.finished.recv().ok(),
            (_, false) => self.finished.try_recv().ok(),
        };
        finished.inspect(|_| self.outstanding -= 1)
    }
}

/// Frees each piece as it is copied.
pub fn join(pieces: Vec<Vec<u8>>) -> Vec<u8> {
    let mut text = Vec::with_capacity(pieces.iter().map(Vec::len).sum());
    pieces
        .into_iter()
        .for_each(|piece| text.extend_from_slice(&piece));
    text
}
