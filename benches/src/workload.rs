//! The commands that the benchmarks send.

use std::ops::Range;
use std::time::Duration;

use crate::orm;

/// A statement of 76 bytes on average, in one of eight forms. `shape` decides its group, and
/// `literal` only its text.
pub fn statement(shape: usize, literal: usize) -> String {
    let [table, id, small] = [shape / 8, literal * 7919 % 10_000_000, literal % 997];
    let word = ["web", "store", "phone", "partner", "api"][literal % 5];
    match shape % 8 {
        0 => format!(
            "SELECT id, total FROM orders_{table} WHERE customer = {id} AND kind = '{word}'"
        ),
        1 => format!(
            "UPDATE accounts_{table} SET balance = balance + {small}.50 WHERE account_id = {id}"
        ),
        2 => format!(
            "INSERT INTO visits_{table} (user_id, source, pages) VALUES ({id}, '{word}', {small})"
        ),
        3 => format!(
            "DELETE FROM sessions_{table} WHERE token = 'f{id:x}c{small}' AND expires_at < now()"
        ),
        4 => format!(
            "SELECT name, price FROM items_{table} WHERE shop = {id} ORDER BY price LIMIT {small}"
        ),
        5 => format!(
            "select count(*) from tickets_{table} where queue in ({small}, {id}) and state <> '{word}'"
        ),
        6 => format!(
            "SELECT u.email FROM users_{table} u JOIN teams t ON t.id = u.team WHERE t.id = {id}"
        ),
        _ => format!(
            "UPDATE jobs_{table} SET runner = '{word}-{small}', tries = tries + 1 WHERE id = {id}"
        ),
    }
}

/// A fixed sequence of numbers below `bound` that no branch predictor or prefetcher can follow.
pub fn scattered(bound: usize) -> impl Iterator<Item = usize> {
    let step = |state: &u64| {
        Some(
            state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1),
        )
    };
    std::iter::successors(Some(1), step).map(move |state| (state >> 33) as usize % bound)
}

/// One event of a workload.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// The number of its group.
    pub group: usize,
    /// Its command.
    pub text: &'a [u8],
    /// Its duration.
    pub took: Duration,
    /// The number of its route, below [`ROUTES`](Workload::ROUTES).
    pub route: usize,
}

#[derive(Clone)]
struct Step {
    text: Range<u32>,
    group: u32,
    micros: u16,
    route: u8,
}

/// One of the routes that a group's statement runs from.
fn route_of(group: usize, which: usize) -> u8 {
    ((group + 17 * which) % Workload::ROUTES) as u8
}

/// Events of some groups, in a scattered order, which take from 1 to 5 ms.
#[derive(Clone)]
pub struct Workload {
    texts: Vec<u8>,
    steps: Vec<Step>,
    /// Each group's first text.
    groups: Vec<Range<u32>>,
    /// Each group's name for StatsD.
    names: Vec<String>,
    /// Where each group's text has a literal that is rewritten for every event, if any is.
    literals: Vec<usize>,
    /// Each text has a route in a comment, which is rewritten for every event.
    has_comments: bool,
    /// The events so far.
    played: usize,
}

impl Workload {
    /// The events before it repeats: far more than any cache in the collector holds.
    pub const LEN: usize = 1_000_000;
    /// The routes that the events are of.
    pub const ROUTES: usize = 50;
    const ORM_STATEMENTS: usize = 5000;

    /// The ORM mix: 5,000 statements of 200 to 3,200 bytes, log-uniform, drawn by Zipf's law.
    /// With `fresh`, every event has a new literal.
    pub fn orm(fresh: bool) -> Self {
        Self::orm_of(fresh, |number, len| orm::statement(number, len, fresh))
    }

    /// The ORM mix with a comment after each statement, which has its route and a new trace id.
    pub fn orm_with_comments() -> Self {
        let mut workload = Self::orm_of(true, |number, len| {
            let (statement, id) = (orm::statement(number, len, false), orm::LITERAL);
            format!(
                "{statement} /*controller='shop',route='%2Fshop%2Fpage00',\
                 traceparent='00-4bf92f3577b34da6a3ce929{id}-00f067aa0ba902b7-01'*/"
            )
        });
        workload.has_comments = true;
        workload
    }

    /// Each statement runs from so many of the routes, where by default it runs from three.
    pub fn with_routes_each(mut self, routes: usize) -> Self {
        for (step, random) in self.steps.iter_mut().zip(scattered(1 << 20).skip(7)) {
            step.route = route_of(step.group as usize, random % routes);
        }
        self
    }

    /// Each route's name.
    pub fn routes() -> Vec<String> {
        (0..Self::ROUTES)
            .map(|number| format!("/shop/page{number:02}"))
            .collect()
    }

    fn orm_of(fresh: bool, statement: impl Fn(usize, usize) -> String) -> Self {
        let numbers = 0..Self::ORM_STATEMENTS;
        // Steps of the golden ratio spread the lengths evenly over the most frequent ones too.
        let len = |number: usize| 200.0 * 16_f64.powf((0.5 + number as f64 * 0.618_034).fract());
        let text = |number| statement(number, len(number) as usize);
        let mut workload = Self::with_groups(numbers.clone().map(text));
        workload.names = numbers.clone().map(orm::metric_name).collect();
        if fresh {
            let literal = |number| text(number).find(orm::LITERAL).unwrap();
            workload.literals = numbers.clone().map(literal).collect();
        }
        let add_weight = |sum: &mut f64, number: usize| {
            *sum += 1.0 / (number + 1) as f64;
            Some(*sum)
        };
        let sums: Vec<_> = numbers.scan(0.0, add_weight).collect();
        for random in scattered(1 << 30).take(Self::LEN) {
            let point = random as f64 / f64::from(1 << 30) * sums[sums.len() - 1];
            let group = sums.partition_point(|&sum| sum < point);
            workload.add_step(group, workload.groups[group].clone(), random);
        }
        workload
    }

    /// Short statements, with one text for each group.
    pub fn repeated(groups: usize) -> Self {
        Self::of(groups, false, statement)
    }

    /// Short statements, with new literals in every event.
    pub fn fresh(groups: usize) -> Self {
        Self::of(groups, true, statement)
    }

    /// With texts made from a shape and a literal, as by [`statement`]. They are their own names.
    pub fn of(groups: usize, fresh: bool, text: impl Fn(usize, usize) -> String) -> Self {
        let names: Vec<_> = (0..groups).map(|shape| text(shape, shape)).collect();
        let mut workload = Self::with_groups(names.iter().cloned());
        workload.names = names;
        for (number, random) in scattered(groups * 4000).take(Self::LEN).enumerate() {
            let group = random / 4000;
            let text = match fresh {
                true => workload.add_text(&text(group, number)),
                false => workload.groups[group].clone(),
            };
            workload.add_step(group, text, random);
        }
        workload
    }

    fn with_groups(texts: impl Iterator<Item = String>) -> Self {
        let mut workload = Self {
            texts: Vec::new(),
            steps: Vec::new(),
            groups: Vec::new(),
            names: Vec::new(),
            literals: Vec::new(),
            has_comments: false,
            played: 0,
        };
        workload.groups = texts.map(|text| workload.add_text(&text)).collect();
        workload
    }

    fn add_text(&mut self, text: &str) -> Range<u32> {
        let start = self.texts.len() as u32;
        self.texts.extend_from_slice(text.as_bytes());
        start..self.texts.len() as u32
    }

    fn add_step(&mut self, group: usize, text: Range<u32>, random: usize) {
        let route = route_of(group, random / 4000 % 3);
        let (group, micros) = (group as u32, 1000 + (random % 4000) as u16);
        self.steps.push(Step {
            text,
            group,
            micros,
            route,
        });
    }

    /// Each group's first text.
    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        (self.groups.iter()).map(|range| &self.texts[range.start as usize..range.end as usize])
    }

    /// Each group's name for StatsD.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Texts and durations, without end. The ORM mix gets its fresh literals only from
    /// [`play`](Self::play).
    pub fn events(&self) -> impl Iterator<Item = (&[u8], Duration)> {
        self.steps.iter().cycle().map(|step| {
            let text = &self.texts[step.text.start as usize..step.text.end as usize];
            (text, Duration::from_micros(step.micros.into()))
        })
    }

    /// Shows the next events to `report`. They have no end.
    #[inline]
    pub fn play(&mut self, events: usize, mut report: impl FnMut(Run<'_>)) {
        for number in self.played..self.played + events {
            let step = &self.steps[number % Self::LEN];
            let text = &mut self.texts[step.text.start as usize..step.text.end as usize];
            if let Some(&at) = self.literals.get(step.group as usize) {
                let mut rest = number;
                for digit in text[at + 1..at + orm::LITERAL.len()].iter_mut().rev() {
                    (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
                }
                if self.has_comments {
                    let route = at - "00',traceparent='00-4bf92f3577b34da6a3ce929".len();
                    text[route..route + 2].copy_from_slice(
                        &[step.route / 10, step.route % 10].map(|digit| b'0' + digit),
                    );
                }
            }
            report(Run {
                group: step.group as usize,
                text,
                took: Duration::from_micros(step.micros.into()),
                route: step.route.into(),
            });
        }
        self.played += events;
    }
}
