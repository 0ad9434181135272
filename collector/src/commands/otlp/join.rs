//! Gives each statement the route or job of the nearest server's or consumer's span above it.
//!
//! A span is exported when it ends, so as a rule a statement comes before the spans above it, and
//! often in an earlier request. It then waits for the lowest ancestor that has not come yet.
//! This reads no clock and sends nothing.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::time::{Duration, Instant};

use ahash::{AHashMap, RandomState};

use super::recent::Recent;
use super::span::{Caller, Span, SpanEvent, SpanKey};

/// The most ancestors that are followed at once. It also ends a cycle.
const MAX_DEPTH: usize = 256;
/// The memory for spans that have come: for at least the last 170,000 or so.
const MAX_SEEN_BYTES: usize = 32 << 20;
const MAX_WRAPPER_BYTES: usize = 8 << 20;
/// What a group of waiting statements takes beside them, in the map and among the deadlines.
const GROUP_BYTES: usize = 256;

/// What the statements below a span need of it.
enum Ancestor {
    Caller(Caller),
    ChildOf([u8; 8]),
}

/// The statements that wait for one span.
struct Waiting {
    statements: Vec<SpanEvent>,
    deadline: Instant,
}

/// What has become of the spans so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub statements: u64,
    pub requests: u64,
    pub skipped: u64,
    /// Statements that went without a route because their wait ended.
    pub timed_out: u64,
    /// Those that did because too many others waited.
    pub crowded_out: u64,
}

/// The events that can be sent, oldest first.
#[derive(Default)]
pub struct Ready {
    events: VecDeque<SpanEvent>,
    bytes: usize,
}

impl Ready {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn push(&mut self, event: SpanEvent) {
        self.bytes += event.size();
        self.events.push_back(event);
    }

    pub fn pop(&mut self) -> Option<SpanEvent> {
        let event = self.events.pop_front()?;
        self.bytes -= event.size();
        Some(event)
    }
}

pub struct Join {
    pub ready: Ready,
    pub counts: Counts,
    seen: Recent<SpanKey, Ancestor>,
    /// The hashes that [`wrapper`](Self::wrapper) gives for the parents of events.
    wrappers: Recent<u64, ()>,
    hasher: RandomState,
    waiting: AHashMap<SpanKey, Waiting>,
    deadlines: BTreeSet<(Instant, SpanKey)>,
    waiting_bytes: usize,
    max_waiting_bytes: usize,
    wait: Duration,
}

/// Gives an event the error and the route that only the span around it has, since that one will
/// not count. The two end together, so as a rule they come in one request.
fn complete_from_wrappers(spans: &mut [Span]) {
    let tells_more = |event: &SpanEvent| event.error.is_some() || event.has_template;
    let telling = (spans.iter().enumerate()).filter_map(|(at, span)| {
        Some((
            span.event
                .as_deref()
                .filter(|event| tells_more(event))?
                .key?,
            at,
        ))
    });
    let telling = AHashMap::from_iter(telling);
    for at in 0..spans.len() {
        let outer = spans[at].parent.and_then(|parent| telling.get(&parent));
        let Some(Ok([inner, outer])) = outer.map(|&outer| spans.get_disjoint_mut([at, outer]))
        else {
            continue;
        };
        let (Some(event), Some(wrapper)) = (&mut inner.event, &outer.event) else {
            continue;
        };
        if event.kind() != wrapper.kind() {
            continue;
        }
        event.error = event.error.take().or_else(|| wrapper.error.clone());
        if wrapper.has_template && !event.has_template {
            (event.text, event.caller) = (wrapper.text.clone(), wrapper.caller.clone());
            inner.caller = outer.caller.clone();
        }
    }
}

impl Join {
    pub fn new(wait: Duration, max_waiting_bytes: usize, now: Instant) -> Self {
        // Even with no wait, the spans of one request must find each other.
        let lifetime = wait.max(Duration::from_secs(10));
        Self {
            ready: Ready::default(),
            counts: Counts::default(),
            seen: Recent::new(lifetime, MAX_SEEN_BYTES, now),
            wrappers: Recent::new(lifetime, MAX_WRAPPER_BYTES, now),
            hasher: RandomState::new(),
            waiting: AHashMap::new(),
            deadlines: BTreeSet::new(),
            waiting_bytes: 0,
            max_waiting_bytes,
            wait,
        }
    }

    /// Takes the spans of one request, in any order.
    pub fn add(&mut self, mut spans: Vec<Span>, now: Instant) {
        complete_from_wrappers(&mut spans);
        for span in &spans {
            self.remember(span, now);
        }
        for span in spans {
            if let Some(waiting) = span.key.and_then(|key| self.take_waiting(key)) {
                self.place(waiting, span.key);
            }
            match span.event.filter(|event| !self.is_wrapper(event)) {
                None => self.counts.skipped += 1,
                Some(request) if request.is_request() => {
                    self.counts.requests += 1;
                    self.ready.push(*request);
                }
                Some(statement) => {
                    self.counts.statements += 1;
                    self.waiting_bytes += statement.size();
                    let waiting = Waiting {
                        statements: vec![*statement],
                        deadline: now + self.wait,
                    };
                    self.place(waiting, span.parent);
                }
            }
        }
        while self.waiting_bytes + self.waiting.len() * GROUP_BYTES > self.max_waiting_bytes {
            self.counts.crowded_out += self.release_oldest();
        }
    }

    /// Ends the waits that are over.
    pub fn expire(&mut self, now: Instant) {
        while (self.deadlines.first()).is_some_and(|&(deadline, _)| deadline <= now) {
            self.counts.timed_out += self.release_oldest();
        }
        self.seen.expire(now);
        self.wrappers.expire(now);
    }

    /// Ends every wait.
    pub fn finish(&mut self) {
        while !self.deadlines.is_empty() {
            self.counts.timed_out += self.release_oldest();
        }
    }

    fn remember(&mut self, span: &Span, now: Instant) {
        if let (Some(event), Some(parent)) = (&span.event, span.parent) {
            (self.wrappers).insert(self.wrapper(parent, event), (), 0, now);
        }
        let ancestor = match (&span.caller, span.parent) {
            (Some(caller), _) => Ancestor::Caller(caller.clone()),
            (None, Some(parent)) => Ancestor::ChildOf(parent.span),
            (None, None) => Ancestor::Caller(Caller::Unknown),
        };
        if let Some(key) = span.key {
            let tag = span.caller.as_ref().and_then(Caller::tag);
            let heap_bytes = tag.map_or(0, |(_, value)| value.len());
            self.seen.insert(key, ancestor, heap_bytes, now);
        }
    }

    fn wrapper(&self, span: SpanKey, event: &SpanEvent) -> u64 {
        (self.hasher).hash_one((span, event.kind()))
    }

    /// Whether its child is an event of the same kind, as when both an ORM and its driver are
    /// instrumented, or a framework and its server. Only the inner one counts.
    fn is_wrapper(&self, event: &SpanEvent) -> bool {
        (event.key).is_some_and(|key| self.wrappers.get(&self.wrapper(key, event)).is_some())
    }

    /// The caller at or above a span, or else the span that must come first.
    fn caller_of(&self, mut key: SpanKey) -> Result<Caller, SpanKey> {
        for _ in 0..MAX_DEPTH {
            match self.seen.get(&key).ok_or(key)? {
                Ancestor::Caller(caller) => return Ok(caller.clone()),
                Ancestor::ChildOf(parent) => key.span = *parent,
            }
        }
        Ok(Caller::Unknown)
    }

    /// Makes the statements below `ancestor` ready, or has them wait for the next span.
    fn place(&mut self, mut waiting: Waiting, ancestor: Option<SpanKey>) {
        match ancestor.map_or(Ok(Caller::Unknown), |key| self.caller_of(key)) {
            Ok(caller) => self.release(waiting, &caller),
            Err(missing) => {
                if let Some(mut others) = self.take_waiting(missing) {
                    // The shorter list is the one that moves.
                    if others.statements.len() > waiting.statements.len() {
                        mem::swap(&mut others, &mut waiting);
                    }
                    waiting.statements.append(&mut others.statements);
                    waiting.deadline = waiting.deadline.min(others.deadline);
                }
                self.deadlines.insert((waiting.deadline, missing));
                self.waiting.insert(missing, waiting);
            }
        }
    }

    fn take_waiting(&mut self, key: SpanKey) -> Option<Waiting> {
        let waiting = self.waiting.remove(&key)?;
        self.deadlines.remove(&(waiting.deadline, key));
        Some(waiting)
    }

    fn release(&mut self, waiting: Waiting, caller: &Caller) {
        for mut statement in waiting.statements {
            self.waiting_bytes -= statement.size();
            statement.caller = caller.clone();
            self.ready.push(statement);
        }
    }

    /// Returns how many statements that was.
    fn release_oldest(&mut self) -> u64 {
        let oldest = self.deadlines.first().map(|&(_, key)| key);
        let waiting = oldest.and_then(|key| self.take_waiting(key));
        let waiting = waiting.expect("statements wait, and each group has its deadline");
        let statements = waiting.statements.len() as u64;
        self.release(waiting, &Caller::Unknown);
        statements
    }
}
