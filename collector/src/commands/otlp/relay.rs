//! The events that have been accepted, and the thread that sends them on.

use std::fmt;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use ahash::AHashMap;
use cmdstat_client::{Backend, Dialect, Event, Labels, Stats};

use super::join::{Counts, Join};
use super::span::{Export, SpanEvent};
use crate::commands::send::link::Link;
use crate::model::human::{count, plural};
use crate::sys::message::say;

/// What is sent between two looks at the collector's queue: a small part of a stock buffer.
const BURST_BYTES: usize = 32 << 10;
/// The most sets of labels that are kept ready. Beyond that they are all made anew.
const MAX_BACKENDS: usize = 4096;
const TICK: Duration = Duration::from_millis(100);
const NAP: Duration = Duration::from_millis(1);
/// A collector that takes nothing for this long is warned of. At the end, it is waited for no longer.
const PATIENCE: Duration = Duration::from_secs(5);
const SUMMARY_EVERY: Duration = Duration::from_secs(600);

pub struct Relay {
    state: Mutex<State>,
    changed: Condvar,
    max_ready_bytes: usize,
}

struct State {
    join: Join,
    rejected: u64,
    refused: u64,
    is_closed: bool,
    /// When the summary was last printed.
    summarized: Option<Instant>,
}

/// Why no spans are taken for now.
pub enum Unavailable {
    Full,
    Closed,
}

pub struct Summary {
    counts: Counts,
    rejected: u64,
    refused: u64,
}

impl State {
    fn summary(&self) -> Summary {
        Summary {
            counts: self.join.counts,
            rejected: self.rejected,
            refused: self.refused,
        }
    }
}

impl Relay {
    pub fn new(wait: Duration, max_held_bytes: usize) -> Self {
        Self {
            state: Mutex::new(State {
                join: Join::new(wait, max_held_bytes / 2, Instant::now()),
                rejected: 0,
                refused: 0,
                is_closed: false,
                summarized: None,
            }),
            changed: Condvar::new(),
            max_ready_bytes: max_held_bytes / 2,
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_full(&self) -> bool {
        self.lock().join.ready.bytes() >= self.max_ready_bytes
    }

    /// Takes all of a request's spans or none, since an exporter repeats a refused request whole.
    pub fn accept(&self, export: Export) -> Result<(), Unavailable> {
        let (mut state, now) = (self.lock(), Instant::now());
        if state.is_closed {
            return Err(Unavailable::Closed);
        }
        if state.join.ready.bytes() >= self.max_ready_bytes {
            return Err(Unavailable::Full);
        }
        let has_spans = !export.spans.is_empty() || export.rejected > 0;
        state.rejected += export.rejected;
        state.join.add(export.spans, now);
        if has_spans && (state.summarized).is_none_or(|last| now - last >= SUMMARY_EVERY) {
            state.summarized = Some(now);
            say!("so far: {}", state.summary());
        }
        self.changed.notify_one();
        Ok(())
    }

    pub fn count_refusal(&self) {
        self.lock().refused += 1;
    }

    pub fn summary(&self) -> Summary {
        self.lock().summary()
    }

    /// Takes no more spans, and has [`forward`](Self::forward) return once all are sent.
    pub fn close(&self) {
        let mut state = self.lock();
        state.is_closed = true;
        state.join.finish();
        self.changed.notify_one();
    }

    /// Waits for events that are ready. `None` once the last has been given out.
    fn next_burst(&self) -> Option<Vec<SpanEvent>> {
        let mut state = self.lock();
        loop {
            state.join.expire(Instant::now());
            let (mut burst, mut bytes) = (Vec::new(), 0);
            while bytes < BURST_BYTES
                && let Some(event) = state.join.ready.pop()
            {
                bytes += event.size();
                burst.push(event);
            }
            if !burst.is_empty() || state.is_closed {
                return Some(burst).filter(|burst| !burst.is_empty());
            }
            let woken = self.changed.wait_timeout(state, TICK);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Sends events as the collector has room for them, until the relay is closed and empty.
    pub fn forward(&self, mut link: Link, dialect: Dialect, to: &str) -> Stats {
        let (mut backends, mut has_given_up) = (AHashMap::new(), false);
        while let Some(burst) = self.next_burst() {
            has_given_up = has_given_up || !self.wait_for_room(&link, to);
            for event in burst {
                send(&event, dialect, &mut backends, &mut link);
            }
        }
        link.close()
    }

    /// Returns false if the relay is closed and the collector has had its time.
    fn wait_for_room(&self, link: &Link, to: &str) -> bool {
        let (began, mut closed_since, mut has_warned) = (Instant::now(), None, false);
        while !link.has_room() {
            if self.lock().is_closed
                && closed_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
            {
                return false;
            }
            if !has_warned && began.elapsed() > PATIENCE {
                say!("warning: no collector is reading at {to}, so events are held until one is");
                has_warned = true;
            }
            thread::sleep(began.elapsed().clamp(NAP, TICK));
        }
        if has_warned {
            say!("the collector at {to} is reading");
        }
        true
    }
}

fn send(
    span: &SpanEvent,
    dialect: Dialect,
    backends: &mut AHashMap<Labels, Backend>,
    link: &mut Link,
) {
    let labels = (Labels::new().unlisted())
        .service(&*span.service)
        .database(&*span.database)
        .user(&*span.user)
        .dialect(span.syntax.unwrap_or(dialect.into()));
    if backends.len() >= MAX_BACKENDS {
        backends.clear();
    }
    let backend =
        (backends.entry(labels)).or_insert_with_key(|labels| link.backend(labels.clone()));

    let traceparent = span.key.map(|key| {
        let (trace, span) = (u128::from_be_bytes(key.trace), u64::from_be_bytes(key.span));
        format!("00-{trace:032x}-{span:016x}-01")
    });
    let trace_tag = traceparent.as_deref().map(|value| ("traceparent", value));
    let tags = Vec::from_iter(span.caller.tag().into_iter().chain(trace_tag));
    // The application's clock may be ahead of this host's.
    let ended = (UNIX_EPOCH + Duration::from_nanos(span.end_ns)).min(SystemTime::now());
    let mut event = Event::new(&*span.text, Duration::from_nanos(span.duration_ns))
        .ended_at(ended)
        .rows(span.rows)
        .tags(&tags);
    if let Some(code) = &span.error {
        event = event.error(code);
    }
    link.send(backend, event, span.size());
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.counts;
        let (statements, requests) = (
            plural(counts.statements, "statement"),
            plural(counts.requests, "request"),
        );
        write!(
            f,
            "{statements}, {requests}, {} skipped",
            plural(counts.skipped, "other span")
        )?;
        let shortfalls = [
            (
                counts.timed_out,
                "statements whose route did not come in time (--wait)",
            ),
            (
                counts.crowded_out,
                "statements with no room to wait for their route (--max-held)",
            ),
            (self.rejected, "invalid spans rejected"),
            (self.refused, "exports refused"),
        ];
        for (number, what) in shortfalls.into_iter().filter(|&(number, _)| number > 0) {
            write!(f, "; {what}: {}", count(number))?;
        }
        Ok(())
    }
}
