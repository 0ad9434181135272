use cmdstat_protocol::{Dialect, Syntax};
use proptest::prelude::{ProptestConfig, any};
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use proptest::{collection, prop_assert_eq, proptest};

use super::scan::{Scan, likely_position};
use super::{MAX_COMMAND, Shaper};
use crate::normalize::{Normalizer, Options};
use crate::sys::simd;

const PIECES: &str = "select insert values in order group by as from savepoint limit a B_1 e x u& \
    _binary é 0 1 23 007 12345 1.5 1e5 0x1F 0b1 2fa $1 $ ? : :: % %( )s @ ( ) , . ; ' '' 'a' \
    'a\\' '*/' '/*' '--' '\n' '\"' '`' ']' '$$' '1' 'a=b' \" \"a\" ` [ ] = * / + - -- # /* */ /*! \
    /*!99999 /*a*/ /*'*/ /*a=1*/ /*M!*/ /*/*/ '\\' '*' desc, \
    do do language 'plpgsql' or or when then end ::a cast( date $$ $a$ \n 'a_string_that_is_longer_than_a_window_of_the_shaper_and_then_some_more'";

/// What the scan gives, found one byte at a time.
fn plain_scan(raw: &[u8]) -> Vec<u8> {
    let (mut shape, mut in_string, mut in_name, mut in_number) = (Vec::new(), false, false, false);
    let mut position_end = 0;
    for (at, &byte) in raw.iter().enumerate() {
        in_string ^= byte == b'\'';
        let starts = !in_string && !in_name && byte.is_ascii_digit();
        let position = likely_position(raw, at, position_end).filter(|_| starts);
        position_end = position.unwrap_or(position_end);
        let starts = starts && position.is_none();
        in_number = starts || in_number && byte.is_ascii_digit();
        in_name = byte.is_ascii_alphanumeric() || byte == b'$' || byte >= b'_';
        if starts {
            shape.push(b'0');
        } else if !in_number && (!in_string || b"'\\*".contains(&byte)) {
            shape.push(byte);
        }
    }
    shape
}

fn shape(raw: &str) -> Vec<u8> {
    Shaper::default().shape(raw.as_bytes()).unwrap().to_vec()
}

fn is_sound(raw: &str) -> bool {
    Normalizer::new(Options::default()).shape_is_sound(&shape(raw), Dialect::Postgres.into())
}

#[test]
fn statements_of_orms_have_one_sound_shape_whatever_their_literals() {
    // `#` is a fresh number and `@` a fresh hex id.
    for statement in [
        "SELECT * FROM t1 WHERE a = -#.# AND b IN ('it''s @', E'@', $2) LIMIT #",
        r#"SELECT "t"."a2" FROM "t" WHERE "t"."id" = # /*route='%2F',traceparent='00-@-01'*/"#,
        r#"SELECT "t".* FROM "t" WHERE "a" = $1 /*action:show,controller:carts,request_id:@*/;"#,
        r#"/*request_id:@*/ SELECT "t".* FROM "t" ORDER BY "t"."a" DESC LIMIT # OFFSET #"#,
        r#"SELECT a, b, c FROM "t" WHERE "a" IN (#, #) GROUP BY 1, 2 ORDER BY 3 DESC, 1 LIMIT #"#,
        r#"SELECT "t"."a", COUNT(*) FROM "t" WHERE "b" > # GROUP BY "t"."a", 12"#,
        "select t1_0.a,t1_0.b from t t1_0 where t1_0.c=# group by 1,2 fetch first # rows only",
        r#"SELECT a FROM "t" WHERE "b" LIKE '%@\_%' ESCAPE '\' AND "c" = '*/@'::text"#,
        "INSERT INTO t VALUES (#, '@', NULL, #), (#, '@'::numeric, now(), #) -- # rows",
    ] {
        let [one, other] = [("7", "5be1"), ("31408", "c0ffee42")]
            .map(|(number, id)| statement.replace('#', number).replace('@', id));
        assert!(is_sound(&one), "{one}");
        assert_eq!(shape(&one), shape(&other), "{one}");
    }
}

#[test]
fn a_shape_is_unsound_if_what_it_lacks_may_matter() {
    for raw in [
        "SELECT a FROM t ORDER BY (1)",
        r#"SELECT "it's", "b'""#,
        r"SELECT E'\n', 'a'",
        "SELECT $$ /* $$, a */",
        "DO 'BEGIN PERFORM a(); END'",
        "SELECT 1 -- /* \n, a */",
        "SELECT ' /* ', a */",
    ] {
        assert!(!is_sound(raw), "{raw}");
    }
}

#[test]
fn a_long_start_is_left_unread_once_it_is_known_to_have_no_literal() {
    let columns = "a1, $2, ".repeat(40);
    let command = |early: &str, id: &str| format!("SELECT {columns}{early} FROM t WHERE id = {id}");
    let mut shaper = Shaper::default();
    let mut pieces = |raw: String, learns: bool| {
        assert!(!learns || shaper.learn_start(raw.as_bytes()));
        let pieces = shaper
            .likely_shape(shaper.expect(raw.as_bytes()))
            .unwrap()
            .0;
        pieces.map(|piece| String::from_utf8(piece.into()).unwrap())
    };
    assert_eq!(
        pieces(command("b", "7"), false),
        ["".into(), command("b", "0")]
    );
    let learnt = pieces(command("b", "7"), true);
    assert_eq!(learnt, [command("b", ""), "0".into()]);
    assert_eq!(pieces(command("b", "81"), false), learnt);
    // The guess is wrong for this one, which then has pieces of its own.
    assert_ne!(pieces(command("5", "7"), false), learnt);
    let corrected = pieces(command("5", "7"), true);
    assert_eq!(corrected[1], "0 FROM t WHERE id = 0");
    assert_eq!(pieces(command("6", "9"), false), corrected);
}

#[test]
fn the_longest_command_fits_the_buffer() {
    for piece in ["a", "1,", "''"] {
        let raw = piece.repeat(MAX_COMMAND / piece.len()).into_bytes();
        assert_eq!(Shaper::default().shape(&raw), Some(&plain_scan(&raw)[..]));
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
        start in select(&[0, 0, 127, 128, 189, 300][..]),
        runs in collection::vec((select(&b"''0129az_Z$` ,\"\\*[\x80"[..]), 0..1000_usize), 0..200),
    ) {
        // Some runs are long, so that whole windows have no literal.
        let run = |&(byte, len): &(u8, usize)| vec![byte; if len < 950 { 1 } else { len - 900 }];
        let start = b"a1 $2 B3,".iter().copied().cycle().take(start);
        let raw: Vec<u8> = start.chain(runs.iter().flat_map(run)).collect();
        let mut shaper = Shaper::default();
        prop_assert_eq!(shaper.shape(&raw), Some(&plain_scan(&raw)[..]));
        shaper.learn_start(&raw);
        prop_assert_eq!(shaper.likely_shape(shaper.expect(&raw)).unwrap().0.concat(), plain_scan(&raw));
        let out = &mut shaper.buffer.0;
        let len = simd::run_portable(Scan { code: &raw, start: 0, out, len: 0 });
        prop_assert_eq!(&out[..len], plain_scan(&raw));
    }

    #[test]
    fn a_command_has_the_text_of_its_shape_if_that_is_sound(
        start in select(&["", "select ", "/*a*/", "do ", "select a from t order by ", "insert into t values ("][..]),
        pieces in collection::vec((select(PIECES.split(' ').collect::<Vec<_>>()), any::<bool>()), 0..9),
        dialect in select(&[Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite][..]),
        departures in 0..4_u8,
        fold_suffixes in any::<bool>(),
    ) {
        let pieces = pieces.iter().flat_map(|&(piece, space)| [piece, if space { " " } else { "" }]);
        let raw: String = [start].into_iter().chain(pieces).collect();
        let syntax = Syntax::from_bytes([dialect as u8, departures]);
        let mut normalizer = Normalizer::new(Options { fold_suffixes });
        let shape = shape(&raw);
        if normalizer.shape_is_sound(&shape, syntax) {
            let mut text = |raw| {
                let group = normalizer.normalize(raw, syntax);
                (group.text().to_owned(), group.tagged)
            };
            prop_assert_eq!(text(raw.as_bytes()), text(&shape), "{:?}", raw);
        }
    }
}
