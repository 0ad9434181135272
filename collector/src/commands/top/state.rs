//! What the user has chosen, and what each key does to that.

use std::cmp::Reverse;

use cmdstat_protocol::snapshot::Backend;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::COLUMNS;
use crate::model::{Dimension, Figure, GroupKey};
use crate::query::Search;
use crate::query::activity::{self, BlockingTree};
use crate::query::meter::{CommandRates, View};

/// Room for a pasted statement.
const FILTER_LEN: usize = 8192;

/// What a key asks of the main loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Quit,
    Resume,
    Suspend,
    Redraw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Page {
    Main,
    Help,
    Warnings,
    Command(GroupKey),
    /// A sender, and the backend's number in it.
    Backend([u8; 16], u64),
}

/// A place in a list or a text. Drawing keeps it within what is there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub at: usize,
    /// The first row in sight, and how many are.
    pub top: usize,
    pub height: usize,
}

impl Place {
    fn go(&mut self, key: KeyCode) {
        self.at = match key {
            KeyCode::Up | KeyCode::Char('k') => self.at.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.at.saturating_add(1),
            KeyCode::PageUp => self.at.saturating_sub(self.height),
            KeyCode::PageDown => self.at.saturating_add(self.height),
            KeyCode::Home | KeyCode::Char('g') => 0,
            KeyCode::End | KeyCode::Char('G') => usize::MAX,
            _ => self.at,
        };
    }

    /// Scrolls so that the chosen row is in sight, and returns the rows that are.
    pub fn fit(&mut self, len: usize, height: usize) -> std::ops::Range<usize> {
        self.height = height;
        self.at = self.at.min(len.saturating_sub(1));
        let least = (self.at + 1).saturating_sub(height.max(1));
        self.top = (self.top.min(len.saturating_sub(height))).clamp(least, self.at);
        self.top..len.min(self.top + height)
    }
}

pub struct State {
    pub view: View,
    /// The positions of the commands that pass the filter, in order.
    pub order: Vec<usize>,
    /// The time of those of them that the heading counts.
    pub listed_ns: u128,
    pub sort: Figure,
    pub reversed: bool,
    pub filter: String,
    pub typing: bool,
    pub paused: bool,
    pub page: Page,
    pub show_activity: bool,
    pub in_activity: bool,
    pub commands: Place,
    pub backends: Place,
    pub text: Place,
    /// Why the last snapshot could not be read.
    pub unreadable: Option<String>,
    wants_lifetime: bool,
}

impl State {
    pub fn new(view: View, sort: Figure) -> Self {
        let mut state = Self {
            view,
            order: Vec::new(),
            listed_ns: 0,
            sort,
            reversed: false,
            filter: String::new(),
            typing: false,
            paused: false,
            page: Page::Main,
            show_activity: true,
            in_activity: false,
            commands: Place::default(),
            backends: Place::default(),
            text: Place::default(),
            unreadable: None,
            wants_lifetime: false,
        };
        state.arrange();
        state
    }

    /// Whether the figures are those since the start: a collector that is down has no others.
    pub fn lifetime(&self) -> bool {
        self.wants_lifetime || (self.view.recent.len_ns == 0 && !self.view.collector().is_current())
    }

    fn chosen(&self) -> Option<&CommandRates> {
        Some(&self.view.commands[*self.order.get(self.commands.at)?])
    }

    /// The backends that are not idle and pass the filters, each with its depth in a blocking
    /// tree. The trees come first, and whole if any member passes.
    pub fn busy_backends(&self) -> Vec<(Backend, usize)> {
        let (all, search) = (
            activity::backends(self.view.collector()),
            Search::new(&self.filter),
        );
        let is_wanted = |backend: &Backend| {
            let labels = Dimension::FILTERS
                .iter()
                .filter_map(|label| label.of_backend(backend));
            backend.state != cmdstat_protocol::State::Idle
                && self.view.filter.admits_backend(backend)
                && finds(
                    search.as_ref(),
                    &backend.command,
                    backend.fingerprint,
                    labels,
                )
        };
        let mut rows = Vec::new();
        for tree in BlockingTree::all(&all, is_wanted) {
            rows.push((tree.root.0, 0));
            rows.extend(
                tree.waiters
                    .into_iter()
                    .map(|waiter| (waiter.row.0, waiter.depth)),
            );
        }
        let listed = ahash::AHashSet::from_iter(rows.iter().map(|(one, _)| (one.sender, one.id)));
        let rest = all.iter().filter(|backend| {
            is_wanted(backend) && !listed.contains(&(backend.sender, backend.id))
        });
        rows.extend(rest.map(|backend| (backend.clone(), 0)));
        rows
    }

    /// Once the cursor has left the first row, it follows its command.
    pub fn show(&mut self, view: View) {
        let followed = self.chosen().map(|chosen| chosen.key);
        self.view = view;
        self.arrange();
        let is_it = |&at: &usize| Some(self.view.commands[at].key) == followed;
        if let Some(at) = (self.order.iter().position(is_it)).filter(|_| self.commands.at > 0) {
            self.commands.at = at;
        }
    }

    fn arrange(&mut self) {
        let (commands, lifetime) = (&self.view.commands, self.lifetime());
        let search = Search::new(&self.filter);
        let admitted = |&at: &usize| {
            let (command, labels) = (commands[at].command(), self.view.labels(&commands[at]));
            let labels = labels.iter().map(|(_, value)| value);
            finds(
                search.as_ref(),
                &command.text,
                command.id.fingerprint,
                labels,
            )
        };
        let (keeps_all, mut listed_ns) = (self.filter.is_empty(), 0);
        let place = |at: usize| {
            let (rates, stats) = (&commands[at], commands[at].stats(lifetime));
            if !rates.key.command().nested && rates.is_request() == self.view.of_requests {
                listed_ns += rates.load_ns(lifetime);
            }
            let value = match self.sort {
                Figure::Total => rates.load_ns(lifetime) as f64,
                figure => figure.value(stats),
            };
            // The bits of a float that is not negative are in the order of its value.
            let rank = match (stats.is_empty(), self.reversed) {
                (true, _) => u64::MAX,
                (false, true) => value.to_bits(),
                (false, false) => !value.to_bits() & u64::MAX >> 1,
            };
            // Short keys sort several times as fast.
            let times =
                [stats, rates.stats(true)].map(|stats| stats.total_ns.min(u64::MAX.into()) as u64);
            let name = (rates.key.command().fingerprint >> 32) as u32;
            (rank, Reverse(times), name, at as u32)
        };
        let listed = (0..commands.len()).filter(|at| keeps_all || admitted(at));
        let mut places = Vec::from_iter(listed.map(place));
        places.sort_unstable();
        self.order = places.into_iter().map(|(.., at)| at as usize).collect();
        self.listed_ns = listed_ns;
    }

    fn rearrange(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        self.commands.at = 0;
        self.arrange();
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            match key.code {
                KeyCode::Char('c') => return Some(Action::Quit),
                KeyCode::Char('z') => return Some(Action::Suspend),
                KeyCode::Char('l') => return Some(Action::Redraw),
                KeyCode::Char('u') if self.typing => self.rearrange(|state| state.filter.clear()),
                KeyCode::Char('h') if self.typing => self.type_in(KeyCode::Backspace),
                _ => {}
            }
            return None;
        }
        match key.code {
            code if self.typing => self.type_in(code),
            KeyCode::Char('q') if self.page == Page::Main => return Some(Action::Quit),
            KeyCode::Char('p' | ' ') => {
                self.paused = !self.paused;
                return (!self.paused).then_some(Action::Resume);
            }
            KeyCode::Char('?' | 'h') | KeyCode::F(1) => self.open(Page::Help),
            KeyCode::Char('w') => self.open(Page::Warnings),
            code if self.page == Page::Main => self.press_in_main(code),
            KeyCode::Esc | KeyCode::Enter | KeyCode::Char('q') => self.page = Page::Main,
            code => self.text.go(code),
        }
        None
    }

    fn open(&mut self, page: Page) {
        self.page = if self.page == page { Page::Main } else { page };
        self.text = Place::default();
    }

    fn type_in(&mut self, key: KeyCode) {
        self.typing = !matches!(key, KeyCode::Enter | KeyCode::Esc);
        self.rearrange(|state| match key {
            KeyCode::Esc => state.filter.clear(),
            KeyCode::Backspace => drop(state.filter.pop()),
            KeyCode::Char(typed) if state.filter.len() < FILTER_LEN => state.filter.push(typed),
            _ => {}
        });
    }

    fn press_in_main(&mut self, key: KeyCode) {
        let at = COLUMNS
            .iter()
            .position(|column| column.0 == self.sort)
            .unwrap_or(0);
        let [next, previous] =
            [1, COLUMNS.len() - 1].map(|by| COLUMNS[(at + by) % COLUMNS.len()].0);
        match key {
            KeyCode::Right | KeyCode::Char('s' | '>') => self.rearrange(|state| state.sort = next),
            KeyCode::Left | KeyCode::Char('S' | '<') => {
                self.rearrange(|state| state.sort = previous)
            }
            KeyCode::Char('r') => self.rearrange(|state| state.reversed ^= true),
            KeyCode::Char('t') => self.rearrange(|state| state.wants_lifetime ^= true),
            KeyCode::Char('/') => self.typing = true,
            KeyCode::Esc => self.rearrange(|state| state.filter.clear()),
            KeyCode::Char('a') => {
                (self.show_activity, self.in_activity) = (!self.show_activity, false);
            }
            KeyCode::Tab | KeyCode::BackTab => {
                (self.show_activity, self.in_activity) = (true, !self.in_activity);
            }
            KeyCode::Enter => {
                let page = match self.in_activity {
                    true => (self.busy_backends().get(self.backends.at))
                        .map(|(backend, _)| Page::Backend(backend.sender, backend.id)),
                    false => self.chosen().map(|chosen| Page::Command(chosen.key)),
                };
                self.open(page.unwrap_or(Page::Main));
            }
            key if self.in_activity => self.backends.go(key),
            key => self.commands.go(key),
        }
    }
}

/// Whether the typed filter, if there is one, finds a command or one of its labels.
fn finds<'a>(
    search: Option<&Search>,
    command: &str,
    fingerprint: u64,
    mut labels: impl Iterator<Item = &'a str>,
) -> bool {
    search.is_none_or(|search| {
        search.finds(command, fingerprint) || labels.any(|label| search.finds(label, 0))
    })
}
