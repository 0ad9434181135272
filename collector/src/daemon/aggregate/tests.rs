//! The hot path and all its short cuts, against normalising and counting each event by itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use cmdstat_protocol::datagram::{Event, Labels, Tags, Text};
use cmdstat_protocol::{Dialect, Syntax};
use proptest::prelude::ProptestConfig;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use proptest::{collection, prop_assert_eq, proptest};

use super::{Aggregator, Batch, EventSink, Settings, TagKeys};
use crate::model::{self, Dimension, FOLDED, Groups, Limits, LiveTable, Stats};
use crate::normalize::{Normalizer, Options};

const SETTINGS: Settings = Settings {
    limits: Limits {
        groups: 10_000,
        bytes: 64 << 20,
    },
    keep_literals: false,
    tag_keys: TagKeys([None; _]),
    grouping: Options {
        fold_suffixes: false,
    },
};
/// Some have a literal where they seem not to, and some the reverse.
const FORMS: &[&str] = &[
    "SELECT * FROM t WHERE a = # AND b = 'x#'",
    "SELECT * FROM t# WHERE a IN (#, 2)",
    "SELECT a FROM t ORDER BY #",
    r#"SELECT "it's #", "b'""#,
    r"SELECT 'a\', #, 'b'",
    "SELECT [#] /*route='#'*/",
    "GET key:#",
];
const DIALECTS: [Dialect; 4] = [
    Dialect::Postgres,
    Dialect::Mysql,
    Dialect::Sqlite,
    Dialect::Raw,
];

/// Events that come from no datagram. It has labels for each of [`DIALECTS`].
#[derive(Default)]
struct Plain {
    database: String,
    texts: Vec<String>,
    tags: Vec<Vec<u8>>,
    events: Vec<Event<'static>>,
}

impl Plain {
    /// Adds a text, and an event of it with each of these labels.
    fn run(&mut self, command: String, labels: impl IntoIterator<Item = u16>, duration_ns: u64) {
        let text = self.texts.len() as u16;
        self.texts.push(command);
        let event = |labels| Event {
            text,
            labels,
            duration_ns,
            ..Event::default()
        };
        self.events.extend(labels.into_iter().map(event));
    }
}

impl Batch for Plain {
    fn base_ns(&self) -> u64 {
        0
    }
    fn labels_len(&self) -> usize {
        DIALECTS.len()
    }
    fn labels(&self, position: u16) -> Labels<'_> {
        let (syntax, database) = (
            DIALECTS[usize::from(position)].into(),
            self.database.as_bytes(),
        );
        Labels {
            syntax,
            database,
            ..Labels::default()
        }
    }
    fn texts_len(&self) -> usize {
        self.texts.len()
    }
    fn text(&self, position: u16) -> Text<'_> {
        let bytes = self.texts[usize::from(position)].as_bytes();
        Text { bytes, cut: false }
    }
    fn tags_len(&self) -> usize {
        self.tags.len()
    }
    fn tags(&self, position: u16) -> Tags<'_> {
        Tags(&self.tags[usize::from(position)])
    }
    fn events_len(&self) -> usize {
        self.events.len()
    }
    fn event(&self, position: usize) -> Event<'_> {
        self.events[position]
    }
    fn plain_event(&self, position: usize) -> Option<Event<'_>> {
        Some(self.events[position]).filter(|event| !event.nested)
    }
}

/// Takes the normalised text of every event.
impl EventSink for Vec<String> {
    fn wants(&mut self, _: u64, _: bool) -> bool {
        true
    }
    fn take(&mut self, event: &model::Event<'_>) {
        self.push(event.text.into());
    }
}

#[test]
fn a_long_text_that_backends_of_each_dialect_share_is_not_lexed_again_and_again() {
    let (mut batch, mut aggregator) = (
        Plain::default(),
        Aggregator::new(SETTINGS, Arc::default(), 0),
    );
    batch.run("a".repeat(4000), (0..4).cycle().take(2000), 0);
    aggregator.count(&batch, &mut Vec::new());
    // With the batch's budget for lexing spent, events would go to `other`.
    assert_eq!(aggregator.overflowed, 0);
}

#[test]
fn events_that_overflow_to_other_are_shown_with_their_own_text() {
    let (mut batch, mut aggregator) = (
        Plain::default(),
        Aggregator::new(SETTINGS, Arc::default(), 0),
    );
    aggregator.slab.refuse_everything();
    batch.run(
        format!("SELECT 'secret' /* {} */ FROM t", "x".repeat(4000)),
        [0; 1000],
        0,
    );
    let mut shown = Vec::new();
    aggregator.count(&batch, &mut shown);
    assert_eq!(shown, ["SELECT ? FROM t"; 1000]);
    assert_eq!(
        (
            aggregator.overflowed,
            aggregator.end_interval(1).groups.other[0].calls
        ),
        (1000, 1000)
    );
}

#[test]
fn a_command_stays_exact_when_its_labels_fill_an_interval_that_cannot_end() {
    let (mut batch, mut aggregator) = (
        Plain::default(),
        Aggregator::new(SETTINGS, Arc::default(), 0),
    );
    (0..30).for_each(|n| batch.run(format!("SELECT a FROM t{n}"), [0], 1));
    for database in 0..2000 {
        batch.database = database.to_string();
        aggregator.count(&batch, &mut None::<Vec<String>>);
    }
    assert!(aggregator.is_full());
    let groups = aggregator.end_interval(1).groups;
    assert_eq!(
        (groups.totals().calls, groups.other_totals().calls),
        (60_000, 0)
    );
    let folded = groups
        .list
        .iter()
        .filter(|group| group.dimensions().get(Dimension::Database) == FOLDED);
    assert_eq!(folded.count(), 30);
}

#[test]
fn long_texts_that_begin_alike_are_told_apart_wherever_their_fresh_literals_stand() {
    let long_forms = [
        "SELECT @, @ FROM t WHERE a = #",
        "SELECT @, @ FROM u WHERE a = #",
        "SELECT @, #, @ FROM t",
        "SELECT @, 'x#', @ FROM t",
        r#"SELECT @, "it's #", @, "b'""#,
        "SELECT @, @ FROM t ORDER BY #",
        "/*a*/SELECT @, @ FROM t WHERE a = #",
    ];
    let mut aggregator = Aggregator::new(SETTINGS, Arc::default(), 0);
    let (mut normalizer, mut expected) = (Normalizer::new(SETTINGS.grouping), BTreeMap::new());
    for round in 0..80 {
        let mut batch = Plain::default();
        // Forms join one by one, so that each finds guesses that the others have left.
        let forms = long_forms.iter().take(1 + round / 10).cycle();
        for (number, form) in (100 * round..).zip(forms).take(70) {
            let command = form.replace('@', &["a1"; 50].join(", "));
            let command = command.replace('#', &number.to_string());
            let (labels, nested) = (number % 3, number % 11 == 0);
            let found = normalizer.normalize(command.as_bytes(), DIALECTS[labels].into());
            let key = (found.fingerprint, nested, DIALECTS[labels].name());
            *expected.entry(key).or_default() += 1;
            batch.run(command, [labels as u16], 1);
            batch.events.last_mut().unwrap().nested = nested;
        }
        aggregator.count(&batch, &mut None::<Vec<String>>);
    }
    let groups = aggregator.end_interval(1).groups.list;
    let counted = groups.iter().map(|group| {
        let (id, dialect) = (
            group.command().id,
            group.dimensions().get(Dimension::Dialect),
        );
        ((id.fingerprint, id.nested, dialect), group.stats.calls)
    });
    assert_eq!(counted.collect::<BTreeMap<_, _>>(), expected);
}

#[test]
fn a_slowest_event_without_a_trace_does_not_keep_that_of_an_earlier_one() {
    let mut aggregator = Aggregator::new(SETTINGS, Arc::default(), 0);
    for duration_ns in 1..9 {
        let mut batch = Plain::default();
        batch.run(
            "SELECT 1 /*traceparent='00-1'*/".into(),
            [0],
            2 * duration_ns,
        );
        batch.run("SELECT 1".into(), [0], 2 * duration_ns + 1);
        aggregator.count(&batch, &mut None::<Vec<String>>);
    }
    let [group] = &aggregator.end_interval(1).groups.list[..] else {
        panic!("they are one group");
    };
    assert_eq!((group.stats.calls, group.stats.any_extras()), (16, None));
}

impl Plain {
    /// Adds an event of the first text that has a route of its own.
    fn run_under(&mut self, route: &str) {
        let tags = Some(self.tags.len() as u16);
        (self.tags).push([b"\x05route", &[route.len() as u8][..], route.as_bytes()].concat());
        self.events.push(Event {
            tags,
            ..Event::default()
        });
    }
}

/// The calls of each route and controller.
fn by_tags(groups: &Groups) -> BTreeMap<[&str; 2], u64> {
    let mut calls = BTreeMap::new();
    for part in groups.list.iter().flat_map(model::Group::parts) {
        let tags = [Dimension::Route, Dimension::Controller].map(|tag| part.dimensions().get(tag));
        *calls.entry(tags).or_default() += part.stats.calls;
    }
    calls
}

#[test]
fn tags_in_comments_hold_for_texts_that_are_known_by_their_shape_wherever_they_stand() {
    let forms = [
        "SELECT # /*controller='c',route='%2F@',traceparent='00-#-1-01'*/",
        "/*route:/@,controller:c*/ SELECT #",
        "SELECT /*controller='c'*/ # /*route='/@?token=#'*/;",
        "SELECT #; -- controller:c,route:/@",
    ];
    for form in forms {
        let (mut aggregator, mut batch) = (
            Aggregator::new(SETTINGS, Arc::default(), 0),
            Plain::default(),
        );
        for number in 0..9000 {
            let command = form
                .replace('#', &number.to_string())
                .replace('@', ["a", "b", "b"][number % 3]);
            batch.run(command, [0], 1);
            if number % 100 == 99 {
                aggregator.count(&std::mem::take(&mut batch), &mut None::<Vec<String>>);
            }
        }
        let groups = aggregator.end_interval(1).groups;
        assert_eq!(
            by_tags(&groups),
            [(["/a", "c"], 3000), (["/b", "c"], 6000)].into(),
            "{form}"
        );
    }
}

#[test]
fn a_comment_that_comes_with_new_trace_ids_gives_each_event_its_own_tags_and_trace() {
    let trace = |number: u64| format!("00-{number:032x}-00f067aa0ba902b7-01");
    // Each with its route and its trace context. In the last ones, the id is not what it seems.
    for (comment, route, context) in [
        ("route='/a',traceparent='#'", "/a", "#"),
        ("traceparent='#',route='/b'", "/b", "#"),
        ("route='/c',traceparent='#x'", "/c", "#x"),
        ("route='/d',traceparent='#',traceparent='1'", "/d", "1"),
        ("route='/e',no_traceparent='#'", "/e", ""),
        ("route:traceparent='#'", "traceparent='#'", ""),
    ] {
        let mut aggregator = Aggregator::new(SETTINGS, Arc::default(), 0);
        for number in 0..8 {
            let (fill, mut batch) = (
                |text: &str| text.replace('#', &trace(number)),
                Plain::default(),
            );
            batch.run(format!("SELECT 1 /*{}*/", fill(comment)), [0], 1);
            aggregator.count(&batch, &mut None::<Vec<String>>);
            let groups = aggregator.end_interval(0).groups.list;
            let found = (
                groups[0].dimensions().get(Dimension::Route),
                &*groups[0].stats.extras().slowest.traceparent,
            );
            assert_eq!(found, (&*fill(route), &*fill(context)), "{comment}");
        }
    }
}

#[test]
fn an_events_own_tag_wins_over_its_comments_and_the_others_stay() {
    let (mut aggregator, mut batch) = (
        Aggregator::new(SETTINGS, Arc::default(), 0),
        Plain::default(),
    );
    batch.run("SELECT 1 /*controller='c',route='a'*/".into(), [0], 1);
    ["?page=2", "a", "b", "b", "caf\u{e9}\n", ""]
        .iter()
        .for_each(|route| batch.run_under(route));
    (0..3).for_each(|_| aggregator.count(&batch, &mut None::<Vec<String>>));
    let expected = [
        (["a", "c"], 12),
        (["b", "c"], 6),
        (["caf\u{e9}\u{fffd}", "c"], 3),
    ];
    assert_eq!(by_tags(&aggregator.end_interval(1).groups), expected.into());
}

#[test]
fn endless_routes_in_an_interval_that_cannot_end_cost_the_known_ones_and_the_labels_nothing() {
    let mut aggregator = Aggregator::new(SETTINGS, Arc::default(), 0);
    for round in 0..600 {
        let mut batch = Plain::default();
        batch.run("SELECT 1".into(), [], 1);
        batch.database = format!("d{}", round / 300 + round / 599);
        (0..100).for_each(|number| batch.run_under(&format!("/{round}/{number}")));
        batch.run_under("/cart");
        aggregator.count(&batch, &mut None::<Vec<String>>);
    }
    let groups = aggregator.end_interval(1).groups;
    assert_eq!(by_tags(&groups)[&["/cart", ""]], 600);
    assert!(by_tags(&groups)[&[FOLDED, ""]] > 20_000 && groups.list.len() < 40_000);
    let of_last = groups
        .list
        .iter()
        .filter(|group| group.dimensions().get(Dimension::Database) == "d2");
    assert_eq!(of_last.map(|group| group.stats.calls).sum::<u64>(), 101);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_event_is_counted_in_the_group_that_the_normaliser_names(
        batches in collection::vec(
            collection::vec((select(FORMS), 0..30_u8, 0..4_u16, 0..40_u32, 1..4_usize), 0..200),
            1..12,
        ),
    ) {
        let registry = Arc::default();
        let mut aggregator = Aggregator::new(SETTINGS, Arc::clone(&registry), 0);
        let mut table = LiveTable::resume(Groups::default(), SETTINGS.limits, registry);
        let mut normalizer = Normalizer::new(SETTINGS.grouping);
        let mut expected: BTreeMap<String, Stats> = BTreeMap::new();
        for (number, commands) in batches.iter().enumerate() {
            let (mut batch, mut texts, mut shown) = (Plain::default(), Vec::new(), Vec::new());
            for &(form, literal, labels, bits, runs) in commands {
                let command = form.replace('#', &literal.to_string());
                let duration_ns = (u64::from(literal) << bits) / 7;
                // The third run is by a backend of another dialect.
                let labels = &[labels, labels, (labels + 1) % 4][..runs];
                for &labels in labels {
                    let found = normalizer.normalize(command.as_bytes(), Syntax::from(DIALECTS[usize::from(labels)]));
                    let stats = expected.entry(found.text().into()).or_default();
                    stats.record(duration_ns, 0, 0, 0);
                    stats.histogram.record(duration_ns);
                    texts.push(found.text().to_owned());
                }
                batch.run(command, labels.iter().copied(), duration_ns);
            }
            aggregator.count(&batch, &mut shown);
            prop_assert_eq!(shown, texts);
            if number % 4 == 3 || number + 1 == batches.len() {
                table.add(aggregator.end_interval(0));
            }
        }
        let counted = table.groups().list.iter().map(|group| {
            let mut stats = group.stats.clone();
            stats.set_slowest(0, 0, None);
            (group.command().text.to_string(), stats)
        });
        prop_assert_eq!(counted.collect::<BTreeMap<_, _>>(), expected);
    }
}
