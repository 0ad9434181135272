//! Reports entries, from lines of JSON or from a log, as the events of backends with their labels.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use cmdstat_client::{Backend, Event, Labels, Plan};

use super::link::Link;
use crate::logs::Entry;
use crate::model::human::{count, plural};
use crate::sys::message::say;

/// The most sets of labels that are kept ready. Beyond that they are all made anew.
const MAX_BACKENDS: usize = 4096;
/// The most bytes of outlines whose plans are kept ready. Beyond that they are all made anew.
const MAX_OUTLINE_BYTES: usize = 4 << 20;
/// About what a datagram needs for an event, beside its texts.
const EVENT_BYTES: usize = 48;

/// The plans that entries have named, by their outlines.
#[derive(Default)]
struct Plans {
    by_outline: HashMap<String, Plan, ahash::RandomState>,
    bytes: usize,
}

impl Plans {
    fn get(&mut self, outline: &str) -> &Plan {
        if !self.by_outline.contains_key(outline) {
            if self.bytes > MAX_OUTLINE_BYTES {
                *self = Self::default();
            }
            self.bytes += outline.len() + size_of::<(String, Plan)>();
            (self.by_outline).insert(outline.into(), Plan::new(outline));
        }
        &self.by_outline[outline]
    }
}

pub struct Reporter {
    backends: HashMap<Labels, Backend, ahash::RandomState>,
    plans: Plans,
    pub link: Link,
}

impl Reporter {
    pub fn new(link: Link) -> Self {
        let (backends, plans) = Default::default();
        Self {
            backends,
            plans,
            link,
        }
    }

    /// An entry with no time has ended now.
    pub fn send(&mut self, entry: &Entry<'_>) {
        let mut event = Event::new(entry.text, Duration::from_nanos(entry.duration_ns))
            .cut(entry.cut)
            .rows(entry.rows)
            .nested(entry.nested)
            .counters(entry.counters)
            .tags(entry.tags);
        if entry.ended_ns > 0 {
            let ended = SystemTime::UNIX_EPOCH + Duration::from_nanos(entry.ended_ns);
            event = event.ended_at(ended.min(SystemTime::now()));
        }
        if !entry.plan.is_empty() {
            event = event.plan(self.plans.get(entry.plan));
        }
        if let Some(code) = entry.error {
            event = event.error(code);
        }
        if let Some(id) = entry.query_id {
            event = event.query_id(id);
        }

        let own = entry.labels;
        let labels = (Labels::new().unlisted())
            .service(own.service)
            .database(own.database)
            .user(own.user)
            .application(own.application)
            .pid(own.pid)
            .dialect(own.syntax);
        if self.backends.len() >= MAX_BACKENDS {
            self.backends.clear();
        }
        let backend = (self.backends.entry(labels))
            .or_insert_with_key(|labels| self.link.backend(labels.clone()));
        if let Some(wait) = entry.wait {
            return self.link.send_sample(backend, event, wait);
        }
        let extras = [
            own.size(),
            entry.error.map_or(0, str::len),
            entry.plan.len(),
        ]
        .into_iter()
        .chain(
            entry
                .tags
                .iter()
                .map(|(key, value)| key.len() + value.len() + 2),
        )
        .chain(entry.counters.iter().map(|(name, _)| name.len() + 16));
        self.link.send(
            backend,
            event,
            EVENT_BYTES + entry.text.len() + extras.sum::<usize>(),
        );
    }

    /// It fails if an event could not be sent to the collector, whose address is `to`.
    pub fn close(self, to: &str) -> anyhow::Result<()> {
        let stats = self.link.close();
        if stats.incomplete > 0 {
            let commands = plural(stats.incomplete, "command");
            say!("warning: {commands} over 16 MiB went in part, to be counted as incomplete");
        }
        anyhow::ensure!(
            stats.dropped == 0,
            "could not send {} of {} to {to}: is `cmdstat collect` listening there?",
            count(stats.dropped),
            plural(stats.events, "event"),
        );
        Ok(())
    }
}
