//! The waits that `log_lock_waits` logs, and the episodes of blocking that they make up.

use std::sync::Arc;

use ahash::AHashMap;
use cmdstat_protocol::Dialect;
use cmdstat_protocol::snapshot::{Backend, Episode, Victim};

use super::session::Key;
use super::{Message, Who};
use crate::logs::{Entry, Output, Skip, number, scaled, split_once};
use crate::model::human::shortened;
use crate::normalize::{Normalizer, Options};
use crate::sys::clock::MILLISECOND;

/// The most waits that are followed at once.
const MAX_WAITS: usize = 4096;
/// The most victims of an episode, and the most pids of a victim.
const MAX_LISTED: usize = 16;
/// So much of a waiting statement is kept until its wait ends.
const MAX_HELD: usize = 16 << 10;

/// The names that pg_stat_activity gives locks, by how the log describes them.
const LOCKS: [(&str, &str); 8] = [
    ("relation", "Lock:relation"),
    ("transaction", "Lock:transactionid"),
    ("tuple", "Lock:tuple"),
    ("virtual", "Lock:virtualxid"),
    ("advisory", "Lock:advisory"),
    ("extension", "Lock:extend"),
    ("page", "Lock:page"),
    ("speculative", "Lock:spectoken"),
];

/// A line such as `process 7 still waiting for ShareLock on transaction 9 after 1000.1 ms`.
pub struct Notice {
    pid: u32,
    has_ended: bool,
    lock: &'static str,
    waited_ns: u64,
}

impl Notice {
    pub fn read(text: &[u8]) -> Option<Self> {
        let (pid, rest) = number(text.strip_prefix(b"process ")?)?;
        let (what, rest) = split_once(rest, b" on ")?;
        let lock = LOCKS
            .iter()
            .find(|(start, _)| rest.starts_with(start.as_bytes()));
        Some(Self {
            pid: pid as u32,
            has_ended: !(what.starts_with(b" still waiting")
                || what.starts_with(b" avoided deadlock")),
            lock: lock.map_or("Lock:object", |(_, name)| name),
            waited_ns: scaled(split_once(rest, b" after ")?.1, MILLISECOND)?.0,
        })
    }
}

struct Wait {
    since_ns: u64,
    /// When it was last known to last.
    seen_ns: u64,
    /// Where it was first logged. From there on it counts, also if its end is not in the log yet.
    offset: u64,
    lock: &'static str,
    who: Who,
    statement: Vec<u8>,
    /// The process at the head of the queue, and whether that holds the lock itself.
    root: Option<(Key, bool)>,
}

struct OpenEpisode {
    episode: Episode,
    waiting: usize,
}

pub struct Locks {
    waits: AHashMap<Key, Wait>,
    episodes: AHashMap<Key, OpenEpisode>,
    normalizer: Normalizer,
}

fn text(bytes: &[u8]) -> Arc<str> {
    String::from_utf8_lossy(bytes).into()
}

impl Locks {
    pub fn new() -> Self {
        Self {
            waits: AHashMap::new(),
            episodes: AHashMap::new(),
            normalizer: Normalizer::new(Options::default()),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waits.is_empty()
    }

    fn command(&mut self, who: &Who, statement: &[u8]) -> (u64, Arc<str>) {
        let command = self.normalizer.normalize(statement, who.syntax());
        (
            if statement.is_empty() {
                0
            } else {
                command.fingerprint
            },
            shortened(command.text(), 1024).into(),
        )
    }

    /// `last_of` gives a session's labels and its last statement, as far as the log has them.
    pub fn take<'a>(
        &mut self,
        notice: &Notice,
        message: &Message,
        last_of: impl Fn(Key) -> Option<(&'a Who, &'a [u8])>,
        out: &mut Output<'_>,
    ) {
        let (key, since_ns) = (
            (message.server, notice.pid),
            message.time_ns.saturating_sub(notice.waited_ns),
        );
        if !self.waits.contains_key(&key) {
            if self.waits.len() >= MAX_WAITS {
                self.finish(out);
            }
            let (_, after) = split_once(&message.detail, b"holding the lock: ").unwrap_or_default();
            let holder = number(after).map(|(pid, _)| (message.server, pid as u32));
            // A holder that waits itself is no root.
            let root =
                holder.map(
                    |holder| match self.waits.get(&holder).and_then(|wait| wait.root) {
                        Some((root, _)) => (root, false),
                        None => (holder, true),
                    },
                );
            if let Some((root, _)) = root {
                self.open_episode(root, since_ns, last_of(root), &message.who);
            }
            let statement = message.statement[..message.statement.len().min(MAX_HELD)].into();
            let who = message.who.clone();
            self.waits.insert(
                key,
                Wait {
                    since_ns,
                    seen_ns: 0,
                    offset: message.offset,
                    lock: notice.lock,
                    who,
                    statement,
                    root,
                },
            );
        }
        if let Some(wait) = self.waits.get_mut(&key) {
            (wait.since_ns, wait.seen_ns) = (since_ns, message.time_ns);
        }
        if notice.has_ended {
            self.end(key, Some(message), out);
        }
    }

    fn open_episode(
        &mut self,
        root: Key,
        since_ns: u64,
        last: Option<(&Who, &[u8])>,
        waiter: &Who,
    ) {
        let mut blocker = Backend::default();
        if !self.episodes.contains_key(&root) {
            let [user, _, application] = last.map_or([&b""[..]; 3], |(who, _)| who.get());
            (blocker.pid, blocker.user, blocker.application) =
                (root.1, text(user), text(application));
            blocker.database = text(waiter.get()[1]);
            let (who, statement) = last.unwrap_or((waiter, b""));
            (blocker.fingerprint, blocker.command) = self.command(who, statement);
        }
        let open = self.episodes.entry(root).or_insert_with(|| {
            let mut episode = Episode::default();
            // The log's times are whole milliseconds at best, which leaves room for the pid.
            episode.id = since_ns / MILLISECOND * MILLISECOND + u64::from(root.1) % MILLISECOND;
            (episode.since_ns, episode.blocker) = (since_ns, blocker);
            OpenEpisode {
                episode,
                waiting: 0,
            }
        });
        open.episode.since_ns = open.episode.since_ns.min(since_ns);
        open.waiting += 1;
    }

    /// Ends a session's wait, if it has one: at a message of that session, or else where it was last
    /// seen. Returns for how long it has waited.
    pub fn end(&mut self, key: Key, message: Option<&Message>, out: &mut Output<'_>) -> u64 {
        let Some(wait) = self.waits.remove(&key) else {
            return 0;
        };
        let (ended_ns, offset) = (
            message.map_or(wait.seen_ns, |message| message.time_ns),
            wait.offset,
        );
        let waited_ns = ended_ns.saturating_sub(wait.since_ns);
        let whole = message
            .map(|message| &message.statement)
            .filter(|text| text.starts_with(&wait.statement));
        let statement = whole.unwrap_or(&wait.statement);
        if statement.is_empty() {
            out.summary.skip(Skip::Other, 1);
        } else {
            let mut entry = Entry::of(statement, Dialect::Postgres.into());
            entry.cut |= whole.is_none() && statement.len() == MAX_HELD;
            (entry.ended_ns, entry.duration_ns, entry.wait) =
                (ended_ns, waited_ns, Some(wait.lock));
            entry.labels = wait.who.labels(key.1);
            out.entry(offset, &entry);
        }
        let Some((root, direct)) = wait.root else {
            return waited_ns;
        };
        let mut victim = Victim::default();
        (victim.fingerprint, victim.command) = self.command(&wait.who, statement);
        (victim.application, victim.wait) = (text(wait.who.get()[2]), wait.lock.into());
        (victim.direct, victim.pids, victim.blocked_ns) = (direct, vec![key.1], waited_ns);
        if let Some(open) = self.episodes.get_mut(&root) {
            add_victim(&mut open.episode, victim, ended_ns);
            open.waiting -= 1;
            if open.waiting == 0 {
                out.episode(offset, std::mem::take(&mut open.episode));
                self.episodes.remove(&root);
            }
        }
        waited_ns
    }

    pub fn finish(&mut self, out: &mut Output<'_>) {
        let mut keys = Vec::from_iter(self.waits.iter().map(|(key, wait)| (wait.seen_ns, *key)));
        keys.sort_unstable();
        for (_, key) in keys {
            self.end(key, None, out);
        }
    }
}

fn add_victim(episode: &mut Episode, victim: Victim, ended_ns: u64) {
    episode.until_ns = episode.until_ns.max(ended_ns);
    episode.blocked_ns = episode.blocked_ns.saturating_add(victim.blocked_ns);
    episode.blocked += u64::from(
        !episode
            .victims
            .iter()
            .any(|known| known.pids.contains(&victim.pids[0])),
    );
    let has_room = episode.victims.len() < MAX_LISTED;
    let is_same = |known: &&mut Victim| {
        (known.fingerprint, &known.application) == (victim.fingerprint, &victim.application)
    };
    match episode.victims.iter_mut().find(is_same) {
        Some(known) => {
            known.blocked_ns = known.blocked_ns.saturating_add(victim.blocked_ns);
            known.direct |= victim.direct;
            if known.pids.len() < MAX_LISTED && !known.pids.contains(&victim.pids[0]) {
                known.pids.push(victim.pids[0]);
            }
        }
        None => episode.victims.extend(has_room.then_some(victim)),
    }
}
