//! Episodes of blocking and spells, from wherever they are kept.

use std::borrow::Cow;

use ahash::{AHashMap, AHashSet};
use cmdstat_protocol::snapshot::{Backend, Episode, Incidents, Victim};
use serde::{Serialize, Serializer};

use super::activity::{describe_state, name_of};
use super::{CollectorState, Dataset, Filter, Row, Scope, rows};
use crate::model::value::{Fingerprint, Millis, Time, known};
use crate::model::{Group, Range, human, statement};
use crate::store::history::{Absent, History};

impl CollectorState {
    /// Those that reach into a range: the snapshot's, and the earlier ones in history.
    pub(super) fn incidents(&self, range: Range) -> anyhow::Result<Incidents> {
        let mut all = Incidents::default();
        if self.condition != super::Condition::Saved {
            all = match History::finished(&self.dir) {
                Err(error) if error.is::<Absent>() => all,
                history => history?.incidents(range)?,
            };
        }
        let reaches = |since_ns, until_ns, ongoing| {
            since_ns < range.until_ns && (ongoing || until_ns >= range.since_ns)
        };
        let Incidents {
            episodes, spells, ..
        } = &self.status.incidents;
        let episodes = episodes
            .iter()
            .filter(|episode| reaches(episode.since_ns, episode.until_ns, episode.ongoing));
        replace_by_id(&mut all.episodes, episodes, |episode| episode.id);
        let spells = spells
            .iter()
            .filter(|spell| reaches(spell.since_ns, spell.until_ns, spell.ongoing));
        replace_by_id(&mut all.spells, spells, |spell| spell.id);
        Ok(all)
    }
}

fn replace_by_id<'a, T: Clone + 'a>(
    all: &mut Vec<T>,
    newer: impl Iterator<Item = &'a T>,
    id: fn(&T) -> u64,
) {
    let newer = AHashMap::from_iter(newer.map(|incident| (id(incident), incident)));
    all.retain(|incident| !newer.contains_key(&id(incident)));
    all.extend(newer.into_values().cloned());
    all.sort_by_key(id);
}

/// A backend reports no tags, dialect, plan or figures, so a filter on those is judged by the
/// groups of its command.
struct GroupsOfEpisodes<'a> {
    all: AHashMap<u64, Vec<&'a Group>>,
    admitted: AHashMap<u64, Vec<Row<'a>>>,
}

impl<'a> GroupsOfEpisodes<'a> {
    /// `None` if the backends tell all that the filter asks.
    fn new(episodes: &[Blocking], dataset: &'a Dataset, filter: &Filter) -> Option<Self> {
        let backend = Backend::default();
        let asks_dimension =
            (filter.values.iter()).any(|(dimension, _)| dimension.of_backend(&backend).is_none());
        let asks_figures = filter.failed || filter.min_calls > 0 || !filter.errors.is_empty();
        (asks_dimension || asks_figures).then_some(())?;

        let mut involved = AHashSet::new();
        for Blocking { episode, .. } in episodes {
            involved.insert(episode.blocker.fingerprint);
            involved.extend(episode.victims.iter().map(|victim| victim.fingerprint));
        }
        let mut all = AHashMap::<u64, Vec<&Group>>::new();
        for group in &dataset.groups.list {
            let fingerprint = group.command().id.fingerprint;
            if involved.contains(&fingerprint) {
                all.entry(fingerprint).or_default().push(group);
            }
        }
        let admitted = all.iter().map(|(&fingerprint, groups)| {
            let groups = groups
                .iter()
                .copied()
                .filter(|group| filter.admits_group(group));
            let mut rows = rows::merge_with_running(groups, &Default::default());
            rows.retain(|row| filter.admits_figures(row.stats()));
            (fingerprint, rows)
        });
        let admitted = admitted.collect();
        Some(Self { all, admitted })
    }

    fn admitted(&self, fingerprint: u64) -> &[Row<'a>] {
        self.admitted.get(&fingerprint).map_or(&[], Vec::as_slice)
    }

    /// Where samples tell which of a command's callers waited, it must be an admitted one.
    fn admits_victim(&self, victim: &Victim) -> bool {
        let mut groups = self.all.get(&victim.fingerprint).into_iter().flatten();
        let is_sampled = groups.any(|group| group.stats.waited_ns(&victim.wait) > 0);
        (self.admitted(victim.fingerprint).iter())
            .any(|row| !is_sampled || row.stats().waited_ns(&victim.wait) > 0)
    }
}

/// An episode, with its host if it is a fleet's.
pub struct Blocking {
    pub host: Option<String>,
    pub episode: Episode,
}

impl Blocking {
    /// Those that reach into a dataset's time, the worst first. One passes `filter` if its blocker
    /// does, or a command that it blocked. Each has all its figures, also from beyond that time.
    pub fn of(dataset: &Dataset, filter: &Filter) -> anyhow::Result<Vec<Self>> {
        let found = match (&dataset.scope, &dataset.collector) {
            (Scope::Fleet { fleet, .. }, _) => {
                let episodes = fleet.episodes(dataset.covered)?.into_iter();
                episodes
                    .map(|(host, episode)| (Some(host), episode))
                    .collect()
            }
            (_, Some(collector)) => {
                let episodes = collector.incidents(dataset.covered)?.episodes.into_iter();
                episodes.map(|episode| (None, episode)).collect()
            }
            (_, None) => Vec::new(),
        };
        let is_live = dataset
            .collector
            .as_ref()
            .is_some_and(CollectorState::is_current);
        let mut all = Vec::from_iter(
            found
                .into_iter()
                .map(|(host, episode)| Self { host, episode }),
        );
        all.iter_mut()
            .for_each(|blocking| blocking.episode.ongoing &= is_live);
        let groups = GroupsOfEpisodes::new(&all, dataset, filter);
        all.retain(|blocking| blocking.passes(filter, groups.as_ref()));
        all.sort_by_key(|blocking| {
            (
                std::cmp::Reverse(blocking.episode.blocked_ns),
                blocking.episode.id,
            )
        });
        Ok(all)
    }

    fn passes(&self, filter: &Filter, groups: Option<&GroupsOfEpisodes<'_>>) -> bool {
        let Episode {
            blocker, victims, ..
        } = &self.episode;
        let passes = |victim: &Victim| {
            let mut backend = blocker.clone();
            (backend.command, backend.fingerprint) = (victim.command.clone(), victim.fingerprint);
            backend.application = victim.application.clone();
            filter.admits_backend(&backend)
                && groups.is_none_or(|groups| groups.admits_victim(victim))
        };
        let has_group =
            groups.is_none_or(|groups| !groups.admitted(blocker.fingerprint).is_empty());
        (filter.admits_backend(blocker) && has_group) || victims.iter().any(passes)
    }

    /// How long a command waited in this episode.
    pub fn blocked_ns_of(&self, fingerprint: u64) -> u64 {
        let own = self
            .episode
            .victims
            .iter()
            .filter(|victim| victim.fingerprint == fingerprint);
        own.fold(0, |sum, victim| sum.saturating_add(victim.blocked_ns))
    }

    /// A blocker that only a log has named has no sender, and nothing is known of its state.
    fn is_state_known(&self) -> bool {
        self.episode.blocker.sender != [0; 16]
    }

    /// The blocker in words, as in `pid 7 (psql), idle in transaction for 2m 03s`.
    pub fn who(&self) -> String {
        let blocker = &self.episode.blocker;
        let mut words = name_of(blocker);
        words.extend(self.host.iter().map(|host| format!(" on {host}")));
        if blocker.pid != 0 && self.is_state_known() {
            words += &format!(", {}", describe_state(blocker));
        }
        if let Some(ns) = blocker.transaction_ns {
            let is_said = blocker.state == cmdstat_protocol::State::IdleInTransaction;
            words += &format!(
                "{} for {}",
                if is_said { "" } else { " in a transaction" },
                human::age(ns)
            );
        }
        words
    }
}

#[derive(Serialize)]
struct Document<'a> {
    since: Time,
    until: Time,
    ongoing: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<&'a str>,
    pid: u32,
    application: &'a str,
    state: &'static str,
    aborted: bool,
    kind: Option<&'a str>,
    client: Option<&'a str>,
    service: &'a str,
    database: &'a str,
    user: &'a str,
    transaction_ms: Option<Millis>,
    command: &'a str,
    short: Cow<'a, str>,
    cut: bool,
    fingerprint: Option<Fingerprint>,
    blocked: u64,
    blocked_ms: Millis,
    victims: Vec<VictimDocument<'a>>,
}

#[derive(Serialize)]
struct VictimDocument<'a> {
    fingerprint: Option<Fingerprint>,
    command: &'a str,
    short: Cow<'a, str>,
    application: &'a str,
    wait: Option<&'a str>,
    direct: bool,
    pids: &'a [u32],
    blocked_ms: Millis,
}

impl Serialize for Blocking {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (episode, blocker) = (&self.episode, &self.episode.blocker);
        let fingerprint = |number| (number != 0).then_some(Fingerprint(number));
        let victims = episode.victims.iter().map(|victim| VictimDocument {
            fingerprint: fingerprint(victim.fingerprint),
            command: &victim.command,
            short: statement::short(&victim.command),
            application: &victim.application,
            wait: known(&victim.wait),
            direct: victim.direct,
            pids: &victim.pids,
            blocked_ms: victim.blocked_ns.into(),
        });
        let document = Document {
            since: Time(episode.since_ns),
            until: Time(episode.until_ns),
            ongoing: episode.ongoing,
            host: self.host.as_deref(),
            pid: blocker.pid,
            application: &blocker.application,
            state: if self.is_state_known() {
                blocker.state.name()
            } else {
                "unknown"
            },
            aborted: blocker.aborted,
            kind: known(&blocker.kind),
            client: known(&blocker.client),
            service: &blocker.service,
            database: &blocker.database,
            user: &blocker.user,
            transaction_ms: blocker.transaction_ns.map(Millis::from),
            command: &blocker.command,
            short: statement::short(&blocker.command),
            cut: blocker.cut,
            fingerprint: fingerprint(blocker.fingerprint),
            blocked: episode.blocked,
            blocked_ms: episode.blocked_ns.into(),
            victims: victims.collect(),
        };
        document.serialize(serializer)
    }
}
