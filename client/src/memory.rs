//! A client's events kept in memory, for the tests of programs that use it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{Event, Labels};

/// Holds the events of a [`Client::in_memory`](crate::Client::in_memory).
#[derive(Clone, Debug)]
pub struct Recorder(Arc<Mutex<Recording>>);

#[derive(Debug, Default)]
struct Recording {
    events: Vec<Recorded>,
    total: u64,
}

/// An event as it was reported, not normalised. Bytes that are not UTF-8 are replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recorded {
    /// The command's text.
    pub command: String,
    /// How long it took.
    pub duration: Duration,
    /// The rows that it returned or changed.
    pub rows: u64,
    /// Its error code, if it failed.
    pub error: Option<String>,
    /// Its counters.
    pub counters: Vec<(String, u64)>,
    /// Whether the host had only the start of the text.
    pub cut: bool,
    /// Whether it ran inside another command.
    pub nested: bool,
    /// The host's own id for the command.
    pub query_id: Option<u64>,
    /// Its bind parameters.
    pub parameters: String,
    /// Its tags, as keys and values.
    pub tags: Vec<(String, String)>,
    /// The outline of its plan.
    pub plan: Option<String>,
    /// The labels of its backend.
    pub labels: Labels,
}

impl Recorder {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    fn lock(&self) -> MutexGuard<'_, Recording> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes and returns the events so far, oldest first.
    pub fn take(&self) -> Vec<Recorded> {
        std::mem::take(&mut self.lock().events)
    }

    pub(crate) fn total(&self) -> u64 {
        self.lock().total
    }

    #[cold]
    pub(crate) fn record(&self, labels: &Labels, event: Event<'_>) {
        let (counters, tags) = (event.counters.iter(), event.tags.iter());
        let recorded = Recorded {
            command: String::from_utf8_lossy(event.command.text()).into(),
            duration: Duration::from_nanos(event.duration_ns),
            rows: event.rows,
            error: event.error.map(String::from),
            counters: counters.map(|&(name, sum)| (name.into(), sum)).collect(),
            cut: event.cut,
            nested: event.nested,
            query_id: event.query_id,
            parameters: String::from_utf8_lossy(event.parameters).into(),
            tags: tags
                .map(|&(key, value)| (key.into(), value.into()))
                .collect(),
            plan: (event.plan).map(|plan| String::from_utf8_lossy(&plan.outline).into()),
            labels: labels.clone(),
        };
        let mut recording = self.lock();
        recording.events.push(recorded);
        recording.total += 1;
    }
}
