//! Turns one view of the backends after another into episodes of blocking, and into spells, from
//! which a past view can be put together again. It has no clock.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::{Backend, Episode, Incidents, Spell, Victim};

use super::age_backend;
use super::blocking::{self, Tree};
use crate::sys::clock::{MILLISECOND, SECOND};

/// A command or a transaction of this age is kept.
const LONG: u64 = SECOND;
/// Shorter waits for a lock are the ordinary contention of a busy server, and show only in the load.
const BLOCKED: u64 = 250 * MILLISECOND;
const MAX_EPISODES: usize = 128;
const MAX_SPELLS: usize = 1024;
/// The most victims of an episode, and the most pids of a victim.
const MAX_LISTED: usize = 16;
/// The most bytes of a command that are kept.
const MAX_TEXT: usize = 1024;
/// History has stored an incident that ended this long ago, with the usual length of its periods.
const STORED_AFTER: u64 = 120 * SECOND;

/// A backend's sender, and its id there.
type Key = ([u8; 16], u64);

fn key(backend: &Backend) -> Key {
    (backend.sender, backend.id)
}

fn is_blocked(backend: &Backend) -> bool {
    backend.lasting && waited_ns(backend) >= BLOCKED
}

fn waited_ns(backend: &Backend) -> u64 {
    match backend.waiting_ns {
        0 => backend.running_ns,
        known => known,
    }
}

fn shortened(command: &Arc<str>) -> Arc<str> {
    match command.len() > MAX_TEXT {
        true => super::human::shortened(command, MAX_TEXT).into(),
        false => Arc::clone(command),
    }
}

fn kept(backend: &Backend) -> Backend {
    let mut kept = backend.clone();
    kept.command = shortened(&backend.command);
    kept
}

/// The age of a backend's transaction, or else of its lasting command.
fn work_ns(backend: &Backend) -> Option<u64> {
    (backend.transaction_ns).or(backend.lasting.then_some(backend.running_ns))
}

/// Whether the blocker of an episode, which is now `root`, has ended the transaction that it was in.
fn has_moved_on(episode: &Episode, root: &Backend, now_ns: u64) -> bool {
    let passed_ns = now_ns.saturating_sub(episode.until_ns);
    match (work_ns(&episode.blocker), work_ns(root)) {
        // A report that comes late makes a transaction seem a little younger.
        (Some(old_ns), Some(new_ns)) => {
            old_ns.saturating_add(passed_ns).saturating_sub(new_ns) > BLOCKED.max(new_ns / 10)
        }
        (old_ns, new_ns) => old_ns.is_some() && new_ns.is_none(),
    }
}

/// Whether a tree is more of an episode. It is not if all its waits are for a later transaction.
/// An older wait is for a lock that the session holds, or its end has not been reported yet.
fn goes_on(episode: &Episode, tree: &Tree<'_>, now_ns: u64) -> bool {
    let is_older = |&(waiter, depth): &(&Backend, usize)| {
        depth == 1
            && work_ns(&tree.root).is_none_or(|ns| waited_ns(waiter) > ns.saturating_add(BLOCKED))
    };
    key(&episode.blocker) == key(&tree.root)
        && (!has_moved_on(episode, &tree.root, now_ns) || tree.blocked.iter().any(is_older))
}

/// Keeps an episode's blocker as it was last seen in the transaction that blocks.
fn follow_blocker(episode: &mut Episode, root: &Backend, now_ns: u64) {
    if has_moved_on(episode, root, now_ns) {
        return;
    }
    // A command that was only caught in passing, such as the COMMIT, is not what holds the others up.
    if root.state == State::Active && !root.lasting {
        age_backend(
            &mut episode.blocker,
            now_ns.saturating_sub(episode.until_ns),
        );
    } else {
        episode.blocker = kept(root);
    }
}

/// What is known of the incidents that go on, beyond their records.
#[derive(Default)]
pub struct IncidentTracker {
    /// When the backends were last looked at.
    looked_ns: u64,
    last_id: u64,
    /// The backends that were blocked then.
    blocked: AHashSet<Key>,
    /// The backends that each ongoing episode has counted, by its id.
    counted: AHashMap<u64, AHashSet<Key>>,
    /// For each ongoing spell, when its backend's state last changed.
    changed_ns: AHashMap<u64, u64>,
    /// Incidents that were given up before history could have stored them.
    pub dropped: u64,
}

impl IncidentTracker {
    /// Brings `incidents` up to `now_ns`. Returns whether a reader could not have foreseen the change.
    pub fn observe(
        &mut self,
        incidents: &mut Incidents,
        backends: &[Backend],
        now_ns: u64,
    ) -> bool {
        let trees = blocking::trees(backends, is_blocked);
        let in_trees = trees.iter().flat_map(|tree| &tree.blocked);
        let blocked = AHashSet::from_iter(in_trees.map(|(backend, _)| key(backend)));
        let roots = AHashSet::from_iter(trees.iter().map(|tree| key(&tree.root)));
        let is_involved =
            |backend: &Backend| blocked.contains(&key(backend)) || roots.contains(&key(backend));

        let is_news = self.follow_episodes(&mut incidents.episodes, &trees, now_ns)
            | self.follow_spells(&mut incidents.spells, backends, is_involved, now_ns);
        (self.looked_ns, self.blocked) = (now_ns, blocked);
        let of_episode =
            |episode: &Episode| (episode.ongoing, episode.until_ns, episode.blocked_ns);
        self.dropped += make_room(&mut incidents.episodes, MAX_EPISODES, now_ns, of_episode);
        let of_spell = |spell: &Spell| {
            (
                spell.ongoing,
                spell.until_ns,
                spell.until_ns.saturating_sub(spell.since_ns),
            )
        };
        self.dropped += make_room(&mut incidents.spells, MAX_SPELLS, now_ns, of_spell);
        is_news
    }

    /// Ids rise with the time, so that a collector that starts again does not repeat one.
    fn new_id(&mut self, now_ns: u64) -> u64 {
        self.last_id = now_ns.max(self.last_id + 1);
        self.last_id
    }

    fn follow_episodes(
        &mut self,
        episodes: &mut Vec<Episode>,
        trees: &[Tree<'_>],
        now_ns: u64,
    ) -> bool {
        let mut counted = std::mem::take(&mut self.counted);
        for tree in trees {
            let is_its = |episode: &Episode| {
                counted.contains_key(&episode.id) && goes_on(episode, tree, now_ns)
            };
            let at = episodes.iter().position(is_its).unwrap_or(episodes.len());
            if at == episodes.len() {
                if self.counted.len() >= MAX_EPISODES / 2 {
                    self.dropped += u64::from(
                        tree.blocked
                            .iter()
                            .any(|waiter| !self.blocked.contains(&key(waiter.0))),
                    );
                    continue;
                }
                let mut episode = Episode::default();
                (episode.id, episode.blocker) = (self.new_id(now_ns), kept(&tree.root));
                (episode.since_ns, episode.until_ns) = (now_ns, now_ns);
                episodes.push(episode);
            }
            let episode = &mut episodes[at];
            let mut its_backends = counted.remove(&episode.id).unwrap_or_default();
            self.add_waits(episode, tree, &mut its_backends, now_ns);
            self.counted.insert(episode.id, its_backends);
        }
        let mut is_news = false;
        for episode in episodes {
            is_news |= episode.ongoing;
            episode.ongoing = self.counted.contains_key(&episode.id);
        }
        is_news || !trees.is_empty()
    }

    /// Adds what the tree's backends have waited since the last look.
    fn add_waits(
        &self,
        episode: &mut Episode,
        tree: &Tree<'_>,
        counted: &mut AHashSet<Key>,
        now_ns: u64,
    ) {
        follow_blocker(episode, &tree.root, now_ns);
        episode.until_ns = now_ns.max(episode.until_ns);
        for &(backend, depth) in &tree.blocked {
            let waited_ns = match self.blocked.contains(&key(backend)) {
                true => waited_ns(backend).min(now_ns.saturating_sub(self.looked_ns)),
                false => waited_ns(backend),
            };
            episode.since_ns = episode.since_ns.min(now_ns.saturating_sub(waited_ns));
            // Beyond this many, the number of backends is no longer exact.
            episode.blocked += u64::from(counted.len() < 1 << 14 && counted.insert(key(backend)));
            episode.blocked_ns = episode.blocked_ns.saturating_add(waited_ns);
            if let Some(victim) = victim_of(&mut episode.victims, backend, depth == 1) {
                victim.blocked_ns = victim.blocked_ns.saturating_add(waited_ns);
                if victim.pids.len() < MAX_LISTED && !victim.pids.contains(&backend.pid) {
                    victim.pids.push(backend.pid);
                }
            }
        }
    }

    fn follow_spells(
        &mut self,
        spells: &mut Vec<Spell>,
        backends: &[Backend],
        is_involved: impl Fn(&Backend) -> bool,
        now_ns: u64,
    ) -> bool {
        let changed_ns = std::mem::take(&mut self.changed_ns);
        let known =
            (spells.iter().enumerate()).filter(|(_, spell)| changed_ns.contains_key(&spell.id));
        let known = AHashMap::from_iter(known.map(|(at, spell)| (key(&spell.backend), at)));
        let age = |backend: &Backend| {
            (u64::from(backend.lasting) * backend.running_ns)
                .max(backend.transaction_ns.unwrap_or(0))
        };
        let mut notable = Vec::from_iter(
            backends
                .iter()
                .filter(|backend| age(backend) >= LONG || is_involved(backend)),
        );
        // Root blockers first, then the oldest.
        notable.sort_by_key(|backend| {
            std::cmp::Reverse((
                is_involved(backend) && backend.blocked_by.is_empty(),
                age(backend),
            ))
        });
        notable.truncate(MAX_SPELLS / 2);

        let before = spells.len();
        for backend in notable {
            let last = known.get(&key(backend)).map(|&at| &mut spells[at]);
            let was_known = last.is_some();
            let goes_on = last.and_then(|spell| {
                let (old, since_ns) = (&spell.backend, changed_ns[&spell.id]);
                match is_same_state(old, backend) {
                    true => Some((spell, since_ns)),
                    // A transaction of many quick commands is one spell.
                    false => (spell.until_ns.saturating_sub(since_ns) < LONG
                        && !old.lasting
                        && !backend.lasting
                        && backend.transaction_ns >= old.transaction_ns)
                        .then_some((spell, now_ns)),
                }
            });
            if let Some((spell, since_ns)) = goes_on {
                (spell.until_ns, spell.backend) = (now_ns, kept(backend));
                self.changed_ns.insert(spell.id, since_ns);
                continue;
            }
            let mut spell = Spell::default();
            (spell.id, spell.until_ns, spell.backend) =
                (self.new_id(now_ns), now_ns, kept(backend));
            spell.since_ns = match (was_known, backend.lasting) {
                (true, _) => self.looked_ns,
                (false, true) => now_ns.saturating_sub(backend.running_ns),
                (false, false) => now_ns.saturating_sub(age(backend).min(LONG)),
            };
            self.changed_ns.insert(spell.id, now_ns);
            spells.push(spell);
        }
        let mut is_news = spells.len() > before;
        for spell in spells {
            let ongoing = self.changed_ns.contains_key(&spell.id);
            is_news |= std::mem::replace(&mut spell.ongoing, ongoing) != ongoing;
        }
        is_news
    }
}

fn is_same_state(old: &Backend, new: &Backend) -> bool {
    let state = |backend: &Backend| {
        (
            backend.state,
            backend.aborted,
            backend.fingerprint,
            backend.blocked_by.first().copied(),
        )
    };
    // A command that is busy changes its wait all the time, and one that is blocked does not.
    let is_same_wait = new.blocked_by.is_empty() || old.wait == new.wait;
    let is_same_run = new.running_ns >= old.running_ns && new.transaction_ns >= old.transaction_ns;
    state(old) == state(new) && is_same_wait && is_same_run
}

/// The entry for a backend's command and application, if there is one or room for one.
fn victim_of<'a>(
    victims: &'a mut Vec<Victim>,
    backend: &Backend,
    direct: bool,
) -> Option<&'a mut Victim> {
    let is_its = |victim: &Victim| {
        (victim.fingerprint, &victim.application, victim.direct)
            == (backend.fingerprint, &backend.application, direct)
    };
    let at = victims.iter().position(is_its).unwrap_or(victims.len());
    if at == victims.len() && at < MAX_LISTED {
        let mut victim = Victim::default();
        (victim.fingerprint, victim.command) = (backend.fingerprint, shortened(&backend.command));
        (victim.application, victim.wait) =
            (Arc::clone(&backend.application), Arc::clone(&backend.wait));
        victim.direct = direct;
        victims.push(victim);
    }
    victims.get_mut(at)
}

/// Keeps `most` incidents. Those that history has go first, oldest first, and then the least of
/// the others, whose number it returns. `facts` gives whether one goes on, its end, and its size.
fn make_room<T>(
    all: &mut Vec<T>,
    most: usize,
    now_ns: u64,
    facts: impl Fn(&T) -> (bool, u64, u64),
) -> u64 {
    let excess = all.len().saturating_sub(most);
    if excess == 0 {
        return 0;
    }
    let worth = |incident: &T| match facts(incident) {
        (false, until_ns, _) if until_ns.saturating_add(STORED_AFTER) < now_ns => (0, until_ns),
        (ongoing, _, size) => (1 + u8::from(ongoing), size),
    };
    let mut ranked = Vec::from_iter(all.iter().map(worth).zip(0..));
    ranked.sort_unstable();
    let going = AHashSet::from_iter(ranked[..excess].iter().map(|&(_, at)| at));
    let mut positions = 0_usize..;
    all.retain(|_| positions.next().is_some_and(|at| !going.contains(&at)));
    ranked[..excess]
        .iter()
        .filter(|((class, _), _)| *class > 0)
        .count() as u64
}

#[cfg(test)]
mod tests;
