//! What becomes of a datagram. It takes bytes and a time, and touches no socket and no clock.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use cmdstat_protocol::Key;
use cmdstat_protocol::datagram::{self, CutReason, Decoder, Encoder, Header, Records, SenderId};
use cmdstat_protocol::snapshot::{self, Health, LogDestination, SenderState};

use super::Time;
use super::activity::Activity;
use super::datagram::Datagram;
use super::dictionary::Dictionary;
use super::ledger::{Ledger, Refusal};
use super::long::{self, DeferredEvent, Job, Worker};
use super::reassembly::{AbandonReason, Reassembled, Reassembly};
use super::unresolved::{Unresolved, Waiting};
use crate::daemon::aggregate::{Aggregator, Batch, EventSink, Lexed, Raw, Settings};
use crate::daemon::handover::ReceiverStatus;
use crate::daemon::log::Log;
use crate::model::{Event, Interval, Status};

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
    state: IngestState,
    /// The log's last counts, once it is closed.
    closed_log: Vec<LogDestination>,
}

/// The part that a decoded datagram changes.
struct IngestState {
    ledger: Ledger,
    aggregator: Aggregator,
    log: Option<Log>,
    activity: Activity,
    dictionary: Dictionary,
    unresolved: Unresolved,
    reassembly: Reassembly<DeferredEvent>,
    worker: Worker,
    encoder: Encoder,
}

impl Intake {
    /// Carries on from `stored`. `wake` is called when [`collect_long`](Self::collect_long) has work.
    pub fn new(
        stored: &Status,
        settings: Settings,
        aggregator: Aggregator,
        keys: Vec<Key>,
        log: Option<Log>,
        wake: Arc<dyn Fn() + Send + Sync>,
    ) -> io::Result<Self> {
        let since_ns = stored.collector.since_ns;
        let max_senders = (settings.limits.bytes / 2048).clamp(1024, 1 << 17);
        // At least what one client keeps of its texts, with their overhead.
        let text_bytes = (settings.limits.bytes / 2).max(12 << 20);
        Ok(Self {
            state: IngestState {
                ledger: Ledger::resume(
                    stored.ledger.clone(),
                    since_ns,
                    !keys.is_empty(),
                    max_senders,
                ),
                aggregator,
                log,
                activity: Activity::new((settings.limits.bytes / 2).max(8 << 20)),
                dictionary: Dictionary::new(text_bytes),
                unresolved: Unresolved::new(text_bytes),
                reassembly: Reassembly::new(),
                worker: Worker::start(settings, wake)?,
                encoder: Encoder::new(0),
            },
            keys,
            health: stored.health.clone(),
            decoder: Decoder::default(),
            closed_log: Vec::new(),
        })
    }

    /// The statement log, if there is one.
    pub fn log(&mut self) -> Option<&mut Log> {
        self.state.log.as_mut()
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
        let state = &mut self.state;
        let transfers = records.transfers_len() as u64;
        let account = state.ledger.admit(&header, (events, transfers), time)?;
        let address = || {
            source().map_or("unknown".into(), |address| {
                address.ip().to_canonical().to_string()
            })
        };
        let service = (records.labels_len() > 0).then(|| records.labels(0).service);
        account.name(address, service);

        state.definitions(records, time);
        state.events(&header, records, &mut self.health, time);
        for chunk in records.chunks() {
            state.reassembly.chunk(header.sender, &chunk, time.awake);
        }
        let (header, dictionary) = (&header, &state.dictionary);
        let datagram = Datagram {
            header,
            records,
            dictionary,
        };
        for sample in records.samples() {
            match datagram.has_text(sample.command.text) {
                true => state.aggregator.count_sample(&datagram, &sample),
                false => (state.unresolved).hold_sample(
                    &datagram,
                    &sample,
                    &mut state.aggregator,
                    time.awake,
                ),
            }
        }
        let lexer = state.aggregator.lexer();
        self.health.backends_refused += state.activity.update(&datagram, lexer, time);
        Ok(())
    }

    fn finish_transfers(&mut self) {
        while let Some(Reassembled {
            event: held,
            pieces,
            bytes,
        }) = self.state.reassembly.next_done()
        {
            let job = match pieces {
                Ok(pieces) if bytes > long::INLINE => self.state.worker.submit(Job {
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
                        let name = self.state.cause_of(why, &held.header);
                        self.state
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
                self.state.reassembly.release(bytes);
            }
        }
    }

    /// Counts the events whose long texts have been normalised; with `wait`, all of them.
    pub fn collect_long(&mut self, wait: bool) {
        while let Some(finished) = self.state.worker.next(wait) {
            self.count_held(&finished.held, Some(finished.text), Some(&finished.lexed));
            self.state.reassembly.release(finished.bytes);
        }
    }

    /// Counts an event with its whole text, or else with the start that came with it.
    /// Returns whether its command is whole, as it is if only parameters are missing.
    fn count_held(
        &mut self,
        held: &DeferredEvent,
        whole: Option<Vec<u8>>,
        lexed: Option<&Lexed>,
    ) -> bool {
        let records = (self.decoder.decode(&held.records)).expect("the encoder wrote them");
        let (header, event, state) = (&held.header, records.event(0), &mut self.state);
        let dictionary = &state.dictionary;
        let batch = Datagram {
            header,
            records,
            dictionary,
        };
        let text = (whole.as_deref()).map(|bytes| datagram::Text { bytes, cut: false });
        let raw = Raw::new(text.unwrap_or(records.text(event.text)), &event);
        let is_whole = raw.whole;
        let mut tags = datagram::Tags::default();
        match lexed {
            None => (state.aggregator).count_with_text(&batch, raw, &mut state.log),
            Some(lexed) => tags = state.aggregator.count_lexed(&batch, raw, lexed),
        }
        // The log takes such a text over, since it is too long to copy.
        if let (Some(text), Some(Lexed { command, .. }), Some(log)) = (whole, lexed, &mut state.log)
            && log.wants(event.duration_ns, event.error.is_some())
        {
            let logged = Event {
                fingerprint: command.id.fingerprint,
                text: &command.text,
                cut: command.cut,
                tags,
                ..batch.describe(&event, Raw::new(datagram::Text::default(), &event))
            };
            let parameters_at = event.parameters_at.map_or(text.len(), |at| at as usize);
            log.log_owned(&logged, text, parameters_at);
        }
        self.state.ledger.settle(&held.header.sender, 1);
        is_whole
    }

    /// Lets go of what has been silent for too long.
    pub fn sweep(&mut self, time: Time) {
        let state = &mut self.state;
        state.ledger.sweep(time);
        state
            .activity
            .sweep(time, |sender| state.ledger.is_live(sender));
        state.dictionary.sweep(time.awake);
        state.give_up_texts(time.awake, "timed_out", &mut self.health);
        state.reassembly.sweep(time.awake);
        self.finish_transfers();
    }

    /// Counts every event that still waits for its text, and closes the log.
    pub fn finish(&mut self) {
        (self.state).give_up_texts(u64::MAX, "stopped", &mut self.health);
        self.state.reassembly.abandon_all();
        self.finish_transfers();
        self.collect_long(true);
        self.closed_log = self.state.log.take().map(Log::close).unwrap_or_default();
    }

    /// Begins the statistics anew.
    pub fn reset(&mut self, time: Time) {
        self.state.ledger.reset(time);
        // These events, and what is counted of them, belong to the old statistics.
        self.end_interval(time);
        self.state.aggregator.take_folded();
        self.health = Health::default();
    }

    /// The ledger as it stands.
    pub fn ledger(&self) -> snapshot::Ledger {
        self.state.ledger.view()
    }

    /// Whether the interval should go to the writer before its time.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.state.aggregator.is_full()
    }

    /// Takes out the events since the last call.
    pub fn end_interval(&mut self, time: Time) -> Interval {
        let aggregator = &mut self.state.aggregator;
        self.health.overflowed += std::mem::take(&mut aggregator.overflowed);
        if let events @ 1.. = std::mem::take(&mut aggregator.over_budget) {
            self.health.cause("overflowed", "over_budget").count += events;
        }
        aggregator.end_interval(time.now.monotonic)
    }

    /// All else that a snapshot needs. Call it just after [`end_interval`](Self::end_interval).
    pub fn status(&mut self, time: Time) -> ReceiverStatus {
        let state = &mut self.state;
        self.health.senders_evicted += std::mem::take(&mut state.ledger.evicted);
        self.health.senders_evicted_closed += std::mem::take(&mut state.ledger.evicted_closed);
        self.health.chunks_refused += std::mem::take(&mut state.reassembly.refused);
        self.health.chunks_refused += std::mem::take(&mut state.dictionary.refused);
        ReceiverStatus {
            now: time.now,
            health: self.health.clone(),
            folded: state.aggregator.take_folded(),
            ledger: state.ledger.take_change(),
            backends: state.activity.take_change(time),
            logs: (state.log.as_mut()).map_or_else(|| self.closed_log.clone(), Log::destinations),
        }
    }
}

/// Counts events that waited for a text in the ledger, and returns how many they are.
fn settle(ledger: &mut Ledger, waiting: &Waiting) -> u64 {
    (waiting.senders.iter()).for_each(|(sender, &events)| ledger.settle(sender, events));
    waiting.senders.values().sum()
}

impl IngestState {
    /// Learns the texts that a datagram defines, and counts the events that waited for them.
    fn definitions(&mut self, records: Records<'_>, time: Time) {
        for piece in records.definitions() {
            if let Some(text) = self.dictionary.define(&piece, time.awake)
                && let Some(mut waiting) = self.unresolved.take(&piece.digest)
            {
                waiting.count(Some(text), &mut self.aggregator, &mut self.log);
                settle(&mut self.ledger, &waiting);
            }
            let (plan, outlines) = (piece.digest.plan_id(), &mut self.aggregator.outlines);
            if piece.is_outline
                && !outlines.has(plan)
                && let Some(outline) = self.dictionary.get(&piece.digest)
            {
                outlines.define(plan, outline);
            }
        }
    }

    /// Counts in `other` the events whose text is overdue at `now`.
    fn give_up_texts(&mut self, now: u64, cause: &str, health: &mut Health) {
        for digest in self.unresolved.overdue(now) {
            let mut waiting = self.unresolved.take(&digest).expect("it was just listed");
            waiting.count(None, &mut self.aggregator, &mut self.log);
            let events = settle(&mut self.ledger, &waiting);
            if events > 0 {
                self.note_unresolved(waiting.senders.keys().next(), events, cause, health);
            }
        }
    }

    fn note_unresolved(
        &self,
        sender: Option<&SenderId>,
        events: u64,
        name: &str,
        health: &mut Health,
    ) {
        health.unresolved += events;
        let cause = health.cause("unresolved", name);
        cause.count += events;
        if let Some(account) = sender.and_then(|sender| self.ledger.account(sender)) {
            cause.last_from = format!("pid {} at {}", account.sender.pid, account.sender.address);
        }
    }

    fn events(&mut self, header: &Header, records: Records<'_>, health: &mut Health, time: Time) {
        let dictionary = &self.dictionary;
        let datagram = Datagram {
            header,
            records,
            dictionary,
        };
        self.aggregator.count(&datagram, &mut self.log);
        if !self.aggregator.lacking_text.is_empty() {
            let held =
                (self.unresolved).hold(&datagram, &mut self.aggregator, &mut self.log, time.awake);
            self.ledger.defer(&header.sender, held.waiting);
            if held.logged_without_text > 0 {
                health.cause("log_without_text", "no_room").count += held.logged_without_text;
            }
            if held.without_room > 0 {
                self.note_unresolved(Some(&header.sender), held.without_room, "no_room", health);
            }
        }
        if records.transfers_len() == 0 && !records.has_cut_text() {
            return;
        }
        for event in records.events() {
            if let Some(transfer) = event.transfer {
                let held = DeferredEvent::new(header, records, &event, &mut self.encoder);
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
    fn cause_of(&self, why: AbandonReason, header: &Header) -> &'static str {
        match (why, self.ledger.account(&header.sender)) {
            (AbandonReason::NoRoom, _) => "no_room",
            (AbandonReason::Contradicted, _) => "contradicted",
            (AbandonReason::TooSlow, _) => "too_slow",
            (_, Some(account)) if account.has_gap_after(header.sequence) => "chunks_lost",
            (_, Some(account)) if account.sender.state == SenderState::Closed => "client_closed",
            (AbandonReason::Stalled, _) => "stalled",
            (AbandonReason::Stopped, _) => "stopped",
        }
    }

    /// Counts an event that has only the start of its text, with its cause.
    fn note_incomplete(&self, header: &Header, name: &str, health: &mut Health) {
        health.incomplete += 1;
        let cause = health.cause("incomplete", name);
        cause.count += 1;
        cause.last_from = match self.ledger.account(&header.sender) {
            Some(account) => format!("pid {} at {}", header.pid, account.sender.address),
            None => format!("pid {}", header.pid),
        };
    }
}
