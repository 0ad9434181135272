//! What each backend is doing, by its latest report.

use std::sync::Arc;

use ahash::AHashMap;
use cmdstat_protocol::datagram::{LASTING_NS, SenderId};
use cmdstat_protocol::snapshot::Backend;
use cmdstat_protocol::{State, Syntax};

use super::datagram::Datagram;
use super::{Time, lossy};
use crate::daemon::aggregate::{Batch, Lexer, UNRESOLVED};
use crate::model::age_backend;
use crate::model::human::shortened;
use crate::sys::clock::SECOND;

/// Senders repeat each report within five seconds.
const EXPIRES_AFTER: u64 = 13 * SECOND;
/// The most of a normalised command that is shown.
const MAX_TEXT: usize = 8192;

struct LastReport {
    /// Its ages are those at `at`. `None` once closed, so that a late report cannot bring it back.
    backend: Option<Backend>,
    version: u64,
    /// When the last report came, on the monotonic and on the awake clock.
    at: u64,
    heard: u64,
}

impl LastReport {
    fn size(&self) -> usize {
        let texts = self.backend.iter().flat_map(|backend| {
            [
                &backend.service,
                &backend.database,
                &backend.user,
                &backend.application,
                &backend.command,
                &backend.wait,
                &backend.kind,
                &backend.client,
            ]
        });
        let blockers = self
            .backend
            .as_ref()
            .map_or(0, |backend| 4 * backend.blocked_by.len());
        size_of::<Self>() + blockers + texts.map(|text| text.len()).sum::<usize>()
    }
}

pub struct Activity {
    entries: AHashMap<(SenderId, u64), LastReport>,
    bytes: usize,
    max_bytes: usize,
    changed: bool,
}

impl Activity {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            entries: AHashMap::new(),
            bytes: 0,
            max_bytes,
            changed: false,
        }
    }

    /// Takes in a datagram's reports, and returns how many found no room.
    pub fn update(&mut self, datagram: &Datagram<'_>, lexer: &mut Lexer, time: Time) -> u64 {
        let Datagram {
            header, records, ..
        } = *datagram;
        let mut commands = None::<AHashMap<(u16, Syntax), (u64, Arc<str>)>>;
        let mut refused = 0;
        for report in records.activity() {
            let key = (header.sender, report.backend);
            let mut freed = 0;
            if let Some(known) = self.entries.get_mut(&key) {
                known.heard = time.awake;
                if let Some(shown) = known
                    .backend
                    .as_mut()
                    .filter(|_| report.version == known.version)
                {
                    // Both say "at least", and the first report may have waited in the socket.
                    let passed = time.now.monotonic.saturating_sub(known.at);
                    age_backend(shown, passed);
                    shown.running_ns = shown.running_ns.max(report.running_ns);
                    shown.transaction_ns = shown.transaction_ns.max(report.transaction_ns);
                    known.at = time.now.monotonic;
                }
                // A repeat may bring the text that the first report lacked.
                let lacks_text =
                    (known.backend.as_ref()).is_some_and(|shown| *shown.command == *UNRESOLVED);
                if report.version < known.version
                    || (report.version == known.version && !lacks_text)
                {
                    continue;
                }
                freed = known.size();
            }

            let labels = records.labels(report.labels);
            let mut backend = Backend::default();
            (backend.sender, backend.id) = key;
            backend.pid = if labels.pid == 0 {
                header.pid
            } else {
                labels.pid
            };
            backend.service = lossy(labels.service);
            backend.database = lossy(labels.database);
            backend.user = lossy(labels.user);
            backend.application = lossy(labels.application);
            backend.state = report.state;
            backend.running_ns = report.running_ns * u64::from(report.state == State::Active);
            backend.lasting = backend.running_ns >= LASTING_NS;
            backend.transaction_ns = report.transaction_ns;
            backend.wait = lossy(report.wait);
            backend.aborted = report.aborted;
            backend.waiting_ns = report.details.waiting_ns;
            (backend.kind, backend.client) =
                (lossy(report.details.kind), lossy(report.details.client));
            backend.blocked_by = Vec::from_iter(
                report
                    .details
                    .blocked_by
                    .iter()
                    .map(|&pid| u32::from_le_bytes(pid)),
            );

            let text = datagram.text(report.text);
            backend.cut = text.cut && !text.bytes.is_empty();
            let commands = commands.get_or_insert_default();
            if let Some(known) = commands.get(&(report.text, labels.syntax)) {
                (backend.fingerprint, backend.command) = known.clone();
            } else if !datagram.has_text(report.text) {
                backend.command = UNRESOLVED.into();
            } else if !text.bytes.is_empty()
                && !report.closed
                && let Some(normalized) = lexer.normalize(text.bytes, labels.syntax, !text.cut)
            {
                // The start of a command does not tell which group it will be counted in.
                backend.fingerprint = if text.cut { 0 } else { normalized.fingerprint };
                backend.command = shortened(normalized.text(), MAX_TEXT).into();
                let command = (backend.fingerprint, Arc::clone(&backend.command));
                commands.insert((report.text, labels.syntax), command);
            }
            // A state that is out of date is worse than a missing text.
            if self.bytes + backend.command.len() > self.max_bytes + freed {
                backend.command = "…".into();
            }

            let entry = LastReport {
                backend: (!report.closed).then_some(backend),
                version: report.version,
                at: time.now.monotonic,
                heard: time.awake,
            };
            if self.bytes + entry.size() > self.max_bytes + freed {
                refused += 1;
                self.changed |= self.entries.remove(&key).is_some();
            } else {
                self.bytes += entry.size();
                self.entries.insert(key, entry);
                self.changed = true;
            }
            self.bytes -= freed;
        }
        refused
    }

    /// Drops the backends that are no longer reported, or whose sender has ended.
    pub fn sweep(&mut self, time: Time, is_live: impl Fn(&SenderId) -> bool) {
        self.entries.retain(|(sender, _), entry| {
            let keep = time.awake - entry.heard <= EXPIRES_AFTER && is_live(sender);
            if !keep {
                self.bytes -= entry.size();
                self.changed |= entry.backend.is_some();
            }
            keep
        });
    }

    /// The backends as of `time`, if any has changed since the last call.
    pub fn take_change(&mut self, time: Time) -> Option<Vec<Backend>> {
        let aged = |entry: &LastReport| {
            let mut backend = entry.backend.clone()?;
            age_backend(&mut backend, time.now.monotonic.saturating_sub(entry.at));
            Some(backend)
        };
        std::mem::take(&mut self.changed).then(|| self.entries.values().filter_map(aged).collect())
    }
}
