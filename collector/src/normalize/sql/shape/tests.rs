use cmdstat_protocol::{Dialect, Syntax};
use proptest::prelude::{ProptestConfig, any};
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use proptest::{collection, prop_assert_eq, proptest};

use super::{MAX_COMMAND, Shaper};
use crate::normalize::{Normalizer, Options};

const PIECES: &str = "select insert values in order group by as from savepoint limit a B_1 e x u& \
    _binary é 0 1 23 007 12345 1.5 1e5 0x1F 0b1 2fa $1 $ ? : :: % %( )s @ ( ) , . ; ' '' 'a' \
    'a\\' '*/' '/*' '--' '\n' '\"' '`' ']' '$$' '1' 'a=b' \" \"a\" ` [ ] = * / + - -- # /* */ /*! \
    /*!99999 $$ $a$ \n 'a_string_that_is_longer_than_a_window_of_the_shaper_and_then_some_more'";

/// One byte at a time.
fn plain_shape(raw: &[u8]) -> Vec<u8> {
    let (mut shape, mut in_string, mut in_word, mut in_number) = (Vec::new(), false, false, false);
    for &byte in raw {
        in_string ^= byte == b'\'';
        let starts = !in_string && !in_word && byte.is_ascii_digit();
        in_number = starts || in_number && byte.is_ascii_digit();
        in_word = byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80;
        if starts {
            shape.push(b'0');
        } else if !in_number && (!in_string || b"'\\*".contains(&byte)) {
            shape.push(byte);
        }
    }
    shape
}

fn is_sound(raw: &str) -> bool {
    let shape = plain_shape(raw.as_bytes());
    Normalizer::new(Options::default()).shape_is_sound(&shape, Dialect::Postgres.into())
}

#[test]
fn common_statements_have_sound_shapes() {
    for raw in [
        "SELECT * FROM t1 WHERE a = -1.5 AND b IN ('it''s', E'x', $2) LIMIT 10",
        r#"SELECT "t"."a2" FROM "t" WHERE "t"."id" = 7 /*route='%2F',traceparent='00-5b-01'*/"#,
        "INSERT INTO t VALUES (1, 'a'), (2, 'b') -- 2 rows",
    ] {
        assert!(is_sound(raw), "{raw}");
    }
    for raw in ["SELECT a FROM t ORDER BY 1", r#"SELECT "it's", "b'""#] {
        assert!(!is_sound(raw), "{raw}");
    }
}

#[test]
fn the_longest_command_fits_the_buffer() {
    for piece in ["a", "1,", "''"] {
        let raw = piece.repeat(MAX_COMMAND / piece.len()).into_bytes();
        assert_eq!(Shaper::default().shape(&raw), Some(&plain_shape(&raw)[..]));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 30_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_shaper_writes_what_a_plain_loop_would(
        raw in collection::vec(select(&b"''0129az_Z$ \\*[\x80"[..]), 0..300),
    ) {
        let mut shaper = Shaper::default();
        prop_assert_eq!(shaper.shape(&raw), Some(&plain_shape(&raw)[..]));
    }

    #[test]
    fn a_command_has_the_text_of_its_shape_if_that_is_sound(
        start in select(&["", "select ", "select a from t order by ", "insert into t values ("][..]),
        pieces in collection::vec((select(PIECES.split(' ').collect::<Vec<_>>()), any::<bool>()), 0..9),
        dialect in select(&[Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite][..]),
        departures in 0..4_u8,
        fold_suffixes in any::<bool>(),
    ) {
        let pieces = pieces.iter().flat_map(|&(piece, space)| [piece, if space { " " } else { "" }]);
        let raw: String = [start].into_iter().chain(pieces).collect();
        let syntax = Syntax::from_bytes([dialect as u8, departures]);
        let mut normalizer = Normalizer::new(Options { fold_suffixes });
        let shape = plain_shape(raw.as_bytes());
        if normalizer.shape_is_sound(&shape, syntax) {
            let mut text = |raw| {
                let group = normalizer.normalize(raw, syntax);
                (group.text().to_owned(), group.tagged)
            };
            prop_assert_eq!(text(raw.as_bytes()), text(&shape), "{:?}", raw);
        }
    }
}
