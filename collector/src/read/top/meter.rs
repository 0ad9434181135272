//! Remembers the latest steps, each of which is the change between two readings.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use cmdstat_protocol::snapshot::Stats;

use super::change::{self, Id, Load};
use super::view::{Entry, View};
use crate::read::reading::Reading;
use crate::read::rows::Subject;
use crate::read::warnings::Warnings;
use crate::sys::clock::SECOND;

/// How far back a sparkline or a window can reach.
pub const STEPS: usize = 120;

#[derive(Default)]
struct Step {
    len_ns: u64,
    load: Load,
    /// Emptied once the step has left the window.
    stats: HashMap<Id, Stats>,
    /// Each command's time, for each unit of time.
    busy: HashMap<Id, f32>,
}

pub struct Meter {
    latest: Rc<Reading>,
    /// Up to when the steps reach, on the monotonic clock.
    until_ns: u64,
    /// The newest first.
    steps: VecDeque<Step>,
    window: usize,
    subject: Subject,
}

/// The instant that a reading shows. A quiet collector writes nothing, and yet time passes.
fn instant(reading: &Reading) -> u64 {
    let (taken, now) = (
        reading.snapshot.collector.taken_monotonic_ns,
        reading.now.monotonic,
    );
    taken.clamp(now.saturating_sub(SECOND), now)
}

impl Meter {
    pub fn new(first: Rc<Reading>, window: usize, subject: Subject) -> Self {
        Self {
            until_ns: instant(&first),
            latest: first,
            steps: VecDeque::new(),
            window,
            subject,
        }
    }

    pub fn add(&mut self, reading: Rc<Reading>) {
        let (old, new) = (&self.latest.snapshot, &reading.snapshot);
        let is_new = new.collector.serial != old.collector.serial;
        let now_ns = instant(&reading);
        let len_ns = now_ns.saturating_sub(self.until_ns);
        match change::between(old, new) {
            None => {
                self.steps.clear();
                self.until_ns = now_ns;
            }
            // Silence from a collector that is not at work does not mean that nothing ran.
            Some(_) if !is_new && (len_ns == 0 || !reading.is_current()) => {}
            Some(change) => {
                let mut step = Step {
                    len_ns: len_ns.max(SECOND / 10),
                    load: change.load,
                    ..Step::default()
                };
                for (group, stats) in change
                    .groups
                    .iter()
                    .filter(|it| self.subject.admits_group(it.0))
                {
                    step.stats.entry(Id::of(group)).or_default().merge(stats);
                }
                let busy = |stats: &Stats| stats.total_ns as f32 / step.len_ns as f32;
                step.busy = step.stats.iter().map(|it| (*it.0, busy(it.1))).collect();
                self.steps.truncate(STEPS - 1);
                self.steps.push_front(step);
                if let Some(left) = self.steps.get_mut(self.window) {
                    left.stats = HashMap::new();
                }
                self.until_ns = now_ns;
            }
        }
        self.latest = reading;
    }

    pub fn view(&self) -> View {
        let snapshot = &self.latest.snapshot;
        let mut entries: HashMap<Id, Entry> = HashMap::new();
        for group in snapshot
            .groups
            .iter()
            .filter(|group| self.subject.admits_group(group))
        {
            let entry = entries.entry(Id::of(group)).or_insert_with(|| Entry {
                id: Id::of(group),
                command: group.command.clone(),
                recent: Stats::default(),
                lifetime: Stats::default(),
                trend: vec![0.0; self.steps.len()],
            });
            entry.lifetime.merge(&group.stats);
        }
        for (age, step) in self.steps.iter().enumerate() {
            for (id, busy) in &step.busy {
                let Some(entry) = entries.get_mut(id) else {
                    continue;
                };
                entry.trend[age] = *busy;
                if let Some(stats) = step.stats.get(id) {
                    entry.recent.merge(stats);
                }
            }
        }
        let window = || self.steps.iter().take(self.window);
        let busy = |step: &Step| step.load.total_ns as f32 / step.len_ns as f32;
        View {
            entries: entries.into_values().collect(),
            window_ns: window().map(|step| step.len_ns).sum(),
            recent: window().fold(Load::default(), |sum, step| sum.plus(step.load)),
            lifetime: Load::of(snapshot),
            trend: self.steps.iter().map(busy).collect(),
            warnings: Warnings::of(&self.latest),
            subject: self.subject.clone(),
            reading: self.latest.clone(),
        }
    }
}
