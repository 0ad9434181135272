//! The hot path and all its short cuts, against normalising and counting each event by itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use cmdstat_protocol::datagram::{Decoder, Encoder, Event, HEADER_LEN, Header, Labels, Text};
use cmdstat_protocol::snapshot::{Snapshot, Stats};
use cmdstat_protocol::{Dialect, Syntax};
use proptest::prelude::ProptestConfig;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use proptest::{collection, prop_assert_eq, proptest};

use super::{Aggregator, Delta, Settings, Table, Texts};
use crate::normalize::{Normalizer, Options};

const SETTINGS: Settings = Settings {
    max_commands: 10_000,
    max_bytes: 64 << 20,
    keep_literals: false,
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

#[test]
fn a_long_text_that_backends_of_each_dialect_share_is_not_lexed_again_and_again() {
    let mut encoder = Encoder::new(usize::MAX);
    for syntax in DIALECTS.map(Syntax::from) {
        encoder.labels(&Labels {
            syntax,
            ..Labels::default()
        });
    }
    let bytes = &[b'a'; 4000];
    let text = encoder.text(Text { bytes, cut: false });
    for labels in (0..4).cycle().take(2000) {
        encoder.event(&Event {
            text,
            labels,
            ..Event::default()
        });
    }
    let mut decoder = Decoder::default();
    let records = decoder.decode(&encoder.bytes()[HEADER_LEN..]).unwrap();
    let mut aggregator = Aggregator::new(SETTINGS, Arc::default());
    aggregator.count_all(&Header::default(), records);
    // With the datagram's budget for lexing spent, events would go to `other`.
    assert_eq!(aggregator.swap(Delta::default()).overflowed, 0);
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
        datagrams in collection::vec(
            collection::vec((select(FORMS), 0..30_u8, 0..4_u16, 0..40_u32, 1..4_usize), 0..200),
            1..12,
        ),
    ) {
        let texts = Arc::new(Texts::default());
        let mut aggregator = Aggregator::new(SETTINGS, Arc::clone(&texts));
        let mut table = Table::resume(Snapshot::default(), SETTINGS, texts);
        let mut normalizer = Normalizer::new(SETTINGS.grouping);
        let mut expected: BTreeMap<String, Stats> = BTreeMap::new();
        for (number, commands) in datagrams.iter().enumerate() {
            let mut encoder = Encoder::new(usize::MAX);
            let syntaxes = DIALECTS.map(Syntax::from);
            for syntax in syntaxes {
                encoder.labels(&Labels { syntax, ..Labels::default() });
            }
            for &(form, literal, labels, bits, runs) in commands {
                let command = form.replace('#', &literal.to_string());
                let bytes = command.as_bytes();
                let text = encoder.text(Text { bytes, cut: false });
                // The third run is by a backend of another dialect.
                for labels in [labels, labels, (labels + 1) % 4].into_iter().take(runs) {
                    let duration_ns = (u64::from(literal) << bits) / 7;
                    encoder.event(&Event { text, labels, duration_ns, ..Event::default() });
                    let group = normalizer.normalize(bytes, syntaxes[usize::from(labels)]);
                    let stats = expected.entry(group.text().into()).or_default();
                    stats.record(duration_ns, 0, 0);
                    stats.histogram.record(duration_ns);
                }
            }
            let mut decoder = Decoder::default();
            let records = decoder.decode(&encoder.bytes()[HEADER_LEN..]).unwrap();
            aggregator.count_all(&Header::default(), records);
            if number % 4 == 3 || number + 1 == datagrams.len() {
                table.merge(&mut aggregator.swap(Delta::default()), 0, None);
            }
        }
        let counted = table.snapshot.groups.into_iter().map(|mut group| {
            group.stats.slowest = Default::default();
            (group.command.to_string(), group.stats)
        });
        prop_assert_eq!(counted.collect::<BTreeMap<_, _>>(), expected);
    }
}
