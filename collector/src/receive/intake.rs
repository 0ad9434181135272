//! What becomes of a datagram. It takes bytes and a time, and touches no socket and no clock.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use cmdstat_protocol::Key;
use cmdstat_protocol::datagram::{self, CutReason, Decoder, Encoder, Header, Records};
use cmdstat_protocol::snapshot::{self, Health, LogDestination, SenderState};

use super::Time;
use super::activity::Activity;
use super::ledger::{Ledger, Refusal};
use super::long::{self, Held, Job, Worker};
use super::reassembly::{Done, GivenUp, Reassembly};
use crate::aggregate::{Aggregator, Delta, Interval, Lexed, Raw, Settings, Texts};
use crate::log::Log;

/// Why a datagram changed nothing but a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    #[error(transparent)]
    Format(#[from] datagram::Error),
    #[error(transparent)]
    Ledger(#[from] Refusal),
}

/// All that the receiver thread knows.
pub struct Intake {
    pub keys: Vec<Key>,
    pub health: Health,
    decoder: Decoder,
    books: Books,
    /// The log's last counts, once it is closed.
    closed_log: Vec<LogDestination>,
}

/// The part that a decoded datagram changes.
struct Books {
    ledger: Ledger,
    aggregator: Aggregator,
    activity: Activity,
    reassembly: Reassembly<Held>,
    worker: Worker,
    encoder: Encoder,
}

impl Intake {
    /// Carries on from `stored`. `wake` is called when [`collect_long`](Self::collect_long) has work.
    pub fn new(
        stored: &snapshot::Snapshot,
        settings: Settings,
        texts: Arc<Texts>,
        keys: Vec<Key>,
        wake: Arc<dyn Fn() + Send + Sync>,
    ) -> io::Result<Self> {
        let since_ns = stored.collector.since_ns;
        let max_senders = (settings.max_bytes / 2048).clamp(1024, 1 << 17);
        Ok(Self {
            books: Books {
                ledger: Ledger::resume(
                    stored.ledger.clone(),
                    since_ns,
                    !keys.is_empty(),
                    max_senders,
                ),
                aggregator: Aggregator::new(settings, texts),
                activity: Activity::new((settings.max_bytes / 2).max(8 << 20)),
                reassembly: Reassembly::new(),
                worker: Worker::start(settings.grouping, wake)?,
                encoder: Encoder::new(0),
            },
            keys,
            health: stored.health.clone(),
            decoder: Decoder::default(),
            closed_log: Vec::new(),
        })
    }

    /// The statement log, if there is one.
    pub fn log(&mut self) -> &mut Option<Log> {
        &mut self.books.aggregator.log
    }

    /// Takes in one datagram.
    pub fn datagram(
        &mut self,
        bytes: &mut [u8],
        source: impl Fn() -> Option<SocketAddr>,
        time: Time,
    ) -> Result<(), Refused> {
        self.health.datagrams += 1;
        self.health.bytes += bytes.len() as u64;
        let outcome = self.admit(bytes, &source, time);
        match outcome {
            Ok(()) => self.finish_transfers(),
            Err(why) => self.count_refusal(why, source()),
        }
        outcome
    }

    fn count_refusal(&mut self, why: Refused, source: Option<SocketAddr>) {
        use Refused::{Format, Ledger};
        use datagram::Error;
        let (counter, name) = match why {
            Ledger(Refusal::Duplicate) => return self.health.duplicates += 1,
            Ledger(Refusal::Stale) => ("stale", "late"),
            Ledger(Refusal::Ahead) => ("stale", "ahead"),
            Ledger(Refusal::Behind) => ("stale", "behind"),
            Ledger(Refusal::CrowdedAhead) => ("stale", "crowded_ahead"),
            Ledger(Refusal::Predated) => ("stale", "predated"),
            Ledger(Refusal::ClockSetBack) => ("stale", "clock_set_back"),
            Format(Error::Version(_)) => ("unsupported", "version"),
            Format(Error::Unsealed) => ("unauthenticated", "unsealed"),
            Format(Error::UnknownKey) if self.keys.is_empty() => ("unauthenticated", "no_key"),
            Format(Error::UnknownKey) => ("unauthenticated", "unknown_key"),
            Format(Error::Forged) => ("unauthenticated", "forged"),
            Format(Error::Foreign) => ("malformed", "foreign"),
            Format(Error::Length) => ("malformed", "length"),
            Format(Error::Reference) => ("malformed", "reference"),
            Format(Error::Range) => ("malformed", "range"),
        };
        let health = &mut self.health;
        match counter {
            "stale" => health.stale += 1,
            "unsupported" => health.unsupported += 1,
            "unauthenticated" => health.unauthenticated += 1,
            _ => health.malformed += 1,
        }
        let cause = health.cause(counter, name);
        cause.count += 1;
        cause.last_from = source.map(|from| from.to_string()).unwrap_or_default();
    }

    fn admit(
        &mut self,
        bytes: &mut [u8],
        source: impl FnOnce() -> Option<SocketAddr>,
        time: Time,
    ) -> Result<(), Refused> {
        let (header, records) = datagram::open(bytes, &self.keys)?;
        let records = self.decoder.decode(records)?;
        let events = records.events_len() as u64;
        if events > header.events - header.dropped {
            return Err(datagram::Error::Range.into());
        }
        let books = &mut self.books;
        let transfers = records.transfers_len() as u64;
        let account = books.ledger.admit(&header, (events, transfers), time)?;
        let address = || source().map_or("unknown".into(), |it| it.ip().to_canonical().to_string());
        let service = (records.labels_len() > 0).then(|| records.labels(0).service);
        account.name(address, service);

        books.events(&header, records, &mut self.health, time);
        for chunk in records.chunks() {
            books.reassembly.chunk(header.sender, &chunk, time.awake);
        }
        let lexer = books.aggregator.lexer();
        self.health.backends_refused += books.activity.update(&header, records, lexer, time);
        Ok(())
    }

    fn finish_transfers(&mut self) {
        while let Some(Done {
            event: held,
            pieces,
            bytes,
        }) = self.books.reassembly.next_done()
        {
            let job = match pieces {
                Ok(pieces) if bytes > long::INLINE => self.books.worker.submit(Job {
                    held,
                    pieces,
                    bytes,
                }),
                Ok(pieces) => Some(Job {
                    held,
                    pieces,
                    bytes,
                }),
                Err(why) => {
                    if !self.count_held(&held, None, None) {
                        let name = self.books.cause_of(why, &held.header);
                        self.books
                            .note_incomplete(&held.header, name, &mut self.health);
                    }
                    None
                }
            };
            if let Some(Job {
                held,
                pieces,
                bytes,
            }) = job
            {
                self.count_held(&held, Some(long::join(pieces)), None);
                self.books.reassembly.release(bytes);
            }
        }
    }

    /// Counts the events whose long texts have been normalised; with `wait`, all of them.
    pub fn collect_long(&mut self, wait: bool) {
        while let Some(finished) = self.books.worker.next(wait) {
            self.count_held(&finished.held, Some(finished.text), Some(&finished.lexed));
            self.books.reassembly.release(finished.bytes);
        }
    }

    /// Counts an event with its whole text, or else with the start that came with it.
    /// Returns whether its command is whole, as it is if only parameters are missing.
    fn count_held(&mut self, held: &Held, whole: Option<Vec<u8>>, lexed: Option<&Lexed>) -> bool {
        let records = (self.decoder.decode(&held.records)).expect("the encoder wrote them");
        let (event, aggregator) = (records.event(0), &mut self.books.aggregator);
        let text = whole
            .as_deref()
            .map(|bytes| datagram::Text { bytes, cut: false });
        let raw = Raw::new(text.unwrap_or(records.text(event.text)), &event);
        let is_whole = raw.whole;
        aggregator.begin(&held.header, records);
        aggregator.count(records, &event, raw, lexed);
        if let (Some(text), Some(lexed)) = (whole, lexed) {
            aggregator.offer_long(records, &event, text, lexed);
        }
        self.books.ledger.settle(&held.header.sender);
        is_whole
    }

    /// Lets go of what has been silent for too long.
    pub fn sweep(&mut self, time: Time) {
        let books = &mut self.books;
        books.ledger.sweep(time);
        books
            .activity
            .sweep(time, |sender| books.ledger.is_live(sender));
        books.reassembly.sweep(time.awake);
        self.finish_transfers();
    }

    /// Counts every event that still waits for its text, and closes the log.
    pub fn finish(&mut self) {
        self.books.reassembly.abandon_all();
        self.finish_transfers();
        self.collect_long(true);
        self.closed_log = self.log().take().map(Log::close).unwrap_or_default();
    }

    /// Begins the statistics anew.
    pub fn reset(&mut self, time: Time) {
        self.books.ledger.reset(time);
        self.books.aggregator.discard();
        self.health = Health::default();
    }

    /// The ledger as it stands.
    pub fn ledger(&self) -> snapshot::Ledger {
        self.books.ledger.view()
    }

    /// Whether the delta should go to the writer before its time.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.books.aggregator.is_full()
    }

    /// Ends the delta, and goes on in `spare`.
    pub fn swap(&mut self, spare: Delta) -> Delta {
        let delta = self.books.aggregator.swap(spare);
        self.health.overflowed += delta.overflowed;
        self.health.incomplete += delta.incomplete;
        delta
    }

    /// The same, with all else that a snapshot of this instant needs.
    pub fn interval(&mut self, spare: Delta, time: Time) -> (Delta, Interval) {
        let delta = self.swap(spare);
        let books = &mut self.books;
        self.health.senders_evicted += std::mem::take(&mut books.ledger.evicted);
        self.health.senders_evicted_closed += std::mem::take(&mut books.ledger.evicted_closed);
        self.health.chunks_refused += std::mem::take(&mut books.reassembly.refused);
        let interval = Interval {
            now: time.now,
            health: self.health.clone(),
            ledger: books.ledger.take_change(),
            backends: books.activity.take_change(time),
            logs: (books.aggregator.log.as_mut())
                .map_or_else(|| self.closed_log.clone(), Log::destinations),
        };
        (delta, interval)
    }
}

impl Books {
    fn events(&mut self, header: &Header, records: Records<'_>, health: &mut Health, time: Time) {
        self.aggregator.count_all(header, records);
        if records.transfers_len() == 0 && !records.has_cut_text() {
            return;
        }
        for event in records.events() {
            if let Some(transfer) = event.transfer {
                let held = Held::new(header, records, &event, &mut self.encoder);
                let (head, size) = (records.text(event.text).bytes, held.records.len());
                (self.reassembly).announce(header.sender, transfer, head, held, size, time.awake);
            } else if !Raw::new(records.text(event.text), &event).whole {
                let name = match records.cut_reason(event.text) {
                    Some(CutReason::Host) => "host_cut",
                    Some(CutReason::TooLong) => "too_long",
                    Some(CutReason::ClientFull) => "client_full",
                    _ => "sender_cut",
                };
                self.note_incomplete(header, name, health);
            }
        }
    }

    /// Names the cause of a text that was given up, whose event came under `header`.
    fn cause_of(&self, why: GivenUp, header: &Header) -> &'static str {
        match (why, self.ledger.account(&header.sender)) {
            (GivenUp::NoRoom, _) => "no_room",
            (GivenUp::Contradicted, _) => "contradicted",
            (GivenUp::TooSlow, _) => "too_slow",
            (_, Some(account)) if account.has_gap_after(header.sequence) => "chunks_lost",
            (_, Some(account)) if account.sender.state == SenderState::Closed => "client_closed",
            (GivenUp::Stalled, _) => "stalled",
            (GivenUp::Stopped, _) => "stopped",
        }
    }

    /// Records the cause of an event that the aggregator counts as incomplete.
    fn note_incomplete(&self, header: &Header, name: &str, health: &mut Health) {
        let cause = health.cause("incomplete", name);
        cause.count += 1;
        cause.last_from = match self.ledger.account(&header.sender) {
            Some(account) => format!("pid {} at {}", header.pid, account.sender.address),
            None => format!("pid {}", header.pid),
        };
    }
}
