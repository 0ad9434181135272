//! Grouping of commands that are long, cut or not text, and the tags in their comments.

use cmdstat::normalize::{MAX_TEXT, Normalizer, Options, each_tag};
use cmdstat_protocol::{Dialect, Syntax};
use twox_hash::XxHash3_64;

/// The text, the fingerprint, and whether the text is cut.
fn group(raw: impl AsRef<[u8]>, syntax: impl Into<Syntax>) -> (String, u64, bool) {
    let mut normalizer = Normalizer::new(Options::default());
    let group = normalizer.normalize(raw.as_ref(), syntax.into());
    (group.text().to_owned(), group.fingerprint, group.cut)
}

fn start(raw: impl AsRef<[u8]>, dialect: Dialect) -> String {
    let mut normalizer = Normalizer::new(Options::default());
    normalizer
        .normalize_start(raw.as_ref(), dialect.into())
        .text()
        .to_owned()
}

#[test]
fn fingerprints_are_those_of_stored_data() {
    let (text, fingerprint, _) = group("select * from t where id = 7", Dialect::Postgres);
    assert_eq!(text, "SELECT * FROM t WHERE id = ?");
    assert_eq!(
        (cmdstat::normalize::VERSION, fingerprint),
        (2, 0x597F_DDDC_6D53_3C76)
    );
}

#[test]
fn the_last_word_of_ten_megabytes_tells_two_statements_apart() {
    let raw = |last| format!("SELECT {}b FROM {last}", "a_column, ".repeat(1_000_000));
    let [one, other] = ["t", "u"].map(|last| group(raw(last), Dialect::Postgres));
    assert!(one.2 && one.0.len() == MAX_TEXT && one.0 == other.0);
    assert_eq!(one.1, XxHash3_64::oneshot(raw("t").as_bytes()));
    assert_ne!(one.1, other.1);
}

#[test]
fn long_literals_and_lists_group_with_short_ones() {
    for (head, unit, tail) in [
        ("SELECT '", "a''", "' FROM t"),
        ("SELECT $a$", "$b$", "$a$ FROM t"),
        ("SELECT 1", "0", " FROM t"),
        ("SELECT ", "+-", "1 FROM t"),
        ("SELECT /*", "/**/", "*/ 1 FROM t"),
        ("SELECT a IN (", "$a$x$a$::text,", "1) FROM t"),
        ("SELECT ARRAY[", "[1,2],", "[3,4]] FROM t"),
        ("VALUES ", "(1,now()),", "(2,now()) LIMIT 1"),
    ] {
        let of = |count| {
            group(
                format!("{head}{}{tail}", unit.repeat(count)),
                Dialect::Postgres,
            )
        };
        assert_eq!(of(500_000), of(1), "{head}{unit}");
    }
}

#[test]
fn any_number_of_repeated_parts_groups_with_one() {
    for (head, unit, tail) in [
        ("VALUES ", "(f(1)),(1),(DEFAULT),", "(2)"),
        ("SELECT CASE ", "WHEN a = 1 THEN 'b'::date ", "END"),
        ("SELECT ", "a = 1 OR b = 2 OR ", "a = 3"),
        ("SELECT 1 AS a", " UNION ALL SELECT 2", ""),
        ("SELECT 1", "::int", " FROM t"),
    ] {
        let of = |count| {
            group(
                format!("{head}{}{tail}", unit.repeat(count)),
                Dialect::Postgres,
            )
        };
        assert_eq!(of(100_000), of(1), "{head}{unit}");
    }
}

/// A quadratic pass would not end.
#[test]
fn a_megabyte_of_route_notation_is_read_to_its_end() {
    for unit in ["(?:", "{a}", "(/:a", "?", "f('a')", "{/:a}", "\\d+", ";a/"] {
        let of = |last| {
            group(
                format!("GET ^{}/{last}", unit.repeat(200_000)),
                Dialect::Http,
            )
            .1
        };
        assert_ne!(of("a"), of("b"), "{unit}");
    }
}

#[test]
fn few_random_tokens_survive_in_a_path() {
    const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    // The size of the alphabet, the token's length, and how many of 2,000 tokens may stay.
    for (alphabet, len, limit) in [
        (26, 16, 100),
        (26, 32, 2),
        (52, 20, 30),
        (62, 16, 24),
        (64, 22, 12),
    ] {
        let survives = |seed: &u64| {
            let pick = |index: u8| XxHash3_64::oneshot_with_seed(*seed, &[index; 9]) % alphabet;
            let token = (0..len).map(|index| char::from(LETTERS.as_bytes()[pick(index) as usize]));
            group(
                format!("GET /a/{}", String::from_iter(token)),
                Dialect::Http,
            )
            .0 != "GET /a/?"
        };
        let survivors = (0..2000).filter(survives).count();
        assert!(survivors <= limit, "{survivors} of {len} from {alphabet}");
    }
}

/// A quadratic pass would not end, and a recursive one would overflow the stack.
#[test]
fn megabytes_of_nesting_are_read_to_their_end() {
    for (open, close) in [
        ("(", ")"),
        ("ARRAY[", "]"),
        ("a IN (1,", ")"),
        ("VALUES (1),((", "))"),
        ("<", ">"),
        ("SELECT a GROUP BY ((", "))"),
        ("a OR CAST(", ")"),
        ("CASE WHEN a THEN ", " END"),
    ] {
        let (open, close) = (open.repeat(300_000), close.repeat(300_000));
        for dialect in [Dialect::Postgres, Dialect::Mysql] {
            let of = |list, last| {
                group(
                    format!("SELECT {open} b {close} IN ({list}) {last}"),
                    dialect,
                )
                .1
            };
            assert_eq!(of("1", "c"), of("2, 3", "c"));
            assert_ne!(of("1", "c"), of("1", "d"));
        }
    }
}

#[test]
fn a_token_is_read_the_same_at_any_offset() {
    let tail =
        "$1234567890123456, fifteen_letters, sixteen_letters_, -1234567.1234567, 'a b', \"A\" c";
    for padding in 1..200 {
        let raw = format!("SELECT{}{tail}", " ".repeat(padding));
        assert_eq!(
            group(raw, Dialect::Postgres).0,
            "SELECT ?, fifteen_letters, sixteen_letters_, ?, ?, \"A\" c"
        );
    }
}

#[test]
fn no_cut_splits_a_character() {
    for padding in 0..4 {
        let raw = "a".repeat(padding) + &"🦀".repeat(MAX_TEXT);
        let (text, _, cut) = group(&raw, Dialect::Raw);
        assert!(cut && raw.starts_with(&text) && (MAX_TEXT - 3..=MAX_TEXT).contains(&text.len()));
        let text = start(&raw, Dialect::Raw);
        assert!(text.ends_with("🦀 …") && text.len() <= MAX_TEXT);
        assert_eq!(start(&"a🦀".as_bytes()[..=padding], Dialect::Raw), "a …");
    }
    assert!(!group("a".repeat(MAX_TEXT), Dialect::Raw).2);
}

#[test]
fn bytes_that_are_not_text_are_escaped_and_still_tell_names_apart() {
    let raw = b"SELECT caf\xE9,\0\"a\0\" FROM t WHERE b = '\xFF\0' AND c";
    let text = r#"SELECT caf\xE9, "a\x00" FROM t WHERE b = ? AND c"#;
    assert_eq!(group(raw, Dialect::Postgres).0, text);

    let (text, fingerprint, cut) = group(vec![0xFF; MAX_TEXT], Dialect::Raw);
    let escaped = r"\xFF".repeat(MAX_TEXT);
    assert!(cut && text == escaped[..MAX_TEXT]);
    assert_eq!(fingerprint, XxHash3_64::oneshot(escaped.as_bytes()));
}

#[test]
fn a_start_shows_no_part_of_a_cut_token() {
    for (dialect, raw, text) in [
        (Dialect::Postgres, "SELECT a FROM tab", "SELECT a FROM …"),
        (Dialect::Postgres, "SELECT a = 'b c", "SELECT a = ? …"),
        (
            Dialect::Postgres,
            "SELECT a ORDER BY 7 ",
            "SELECT a ORDER BY ? …",
        ),
        (Dialect::Mysql, "SELECT 4929e+", "SELECT …"),
        (Dialect::Redis, "CONFIG SET requi", "CONFIG SET …"),
        (Dialect::Redis, "CONFIG SE", "CONFIG …"),
        (Dialect::Http, "GET /reset/af", "GET /reset/ …"),
        (Dialect::Http, "GET /reset?token=a", "GET /reset …"),
    ] {
        assert_eq!(start(raw, dialect), text);
    }
}

#[test]
fn where_a_list_is_cut_splits_no_group() {
    for (head, unit, text) in [
        ("SELECT a IN (", "-12, 'a', ", "SELECT a IN (... …"),
        ("VALUES ", "(1, f('a')), ", "VALUES (?, f(?)) …"),
    ] {
        let raw = head.to_owned() + &unit.repeat(4);
        for len in head.len() + unit.len()..raw.len() {
            assert_eq!(
                start(&raw[..len], Dialect::Postgres),
                text,
                "{}",
                &raw[..len]
            );
        }
    }
}

#[test]
fn where_repeated_parts_are_cut_splits_no_group() {
    for (head, unit, text) in [
        (
            "SELECT (CASE",
            " WHEN (a IN (1, 2)) THEN 'b'",
            "SELECT (CASE WHEN (a IN (...)) THEN ? …",
        ),
        ("SELECT a = 1", " OR a = 22", "SELECT a = ? …"),
        ("SELECT 1 AS a", " UNION ALL SELECT 2", "SELECT ? AS a …"),
    ] {
        let raw = head.to_owned() + &unit.repeat(5);
        for len in head.len() + 3 * unit.len()..raw.len() {
            assert_eq!(
                start(&raw[..len], Dialect::Postgres),
                text,
                "{}",
                &raw[..len]
            );
        }
    }
}

#[test]
fn a_cut_block_stays_hidden_unless_its_language_is_known() {
    for (raw, text) in [
        ("DO $$ secret $$ LANG", "DO ? …"),
        (
            "DO $$ BEGIN END $$; SELECT ",
            "DO $$ BEGIN END $$; SELECT …",
        ),
    ] {
        assert_eq!(start(raw, Dialect::Postgres), text);
    }
}

#[test]
fn a_whole_command_cannot_pass_for_a_start() {
    for dialect in [Dialect::Postgres, Dialect::Raw] {
        assert_eq!(start("SELECT a,", dialect), "SELECT a, …");
        assert_eq!(group("SELECT a, …", dialect).0, r"SELECT a, \xE2\x80\xA6");
    }
}

#[test]
fn an_unknown_dialect_shows_nothing() {
    let syntax = Syntax::from_bytes([200, 0]);
    assert_eq!(group("AUTH secret", syntax).0, "(unknown dialect)");
}

#[derive(Debug, Default, PartialEq)]
struct Tags {
    route: String,
    controller: String,
    traceparent: String,
}

fn tags(raw: &[u8], syntax: Syntax) -> Tags {
    let places = Normalizer::new(Options::default())
        .normalize(raw, syntax)
        .tagged;
    let mut tags = Tags::default();
    each_tag(raw, syntax, places, |key, value| {
        let mut bytes = Vec::new();
        value.decode(255, &mut bytes);
        let text = String::from_utf8(bytes).unwrap();
        match key {
            b"route" => tags.route = text,
            b"controller" => tags.controller = text,
            b"traceparent" => tags.traceparent = text,
            _ => {}
        }
    });
    tags
}

#[test]
fn tags_are_read_from_comments_and_decoded() {
    let raw = br"/*controller='it\'s',db_route='no'*/ SELECT 1 /*route='%2Fcaf%C3%A9%0A%zz', traceparent='00-ab-cd-01'*/;";
    let expected = Tags {
        route: "/café\n%zz".into(),
        controller: "it's".into(),
        traceparent: "00-ab-cd-01".into(),
    };
    for dialect in [Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite] {
        assert_eq!(tags(raw, dialect.into()), expected);
    }
    assert_eq!(
        tags(b"SELECT 1 --route='/a'", Syntax::default()).route,
        "/a"
    );

    let long = format!("/*route='a{}'*/", "%C3%A9".repeat(200));
    assert_eq!(
        tags(long.as_bytes(), Syntax::default()).route,
        "a".to_owned() + &"é".repeat(127)
    );
}

#[test]
fn tags_are_read_in_the_form_of_rails_and_after_a_last_semicolon() {
    for (raw, route, controller) in [
        (
            "SELECT 1 /*application:Shop,controller:carts,action:show*/",
            "",
            "carts",
        ),
        (
            "/* controller:Admin::Carts, route:/a%2F/:id */ SELECT 1",
            "/a%2F/:id",
            "Admin::Carts",
        ),
        (
            "SELECT 1; /*line:a.rb:7:in 'b',controller:carts*/",
            "",
            "carts",
        ),
        ("SELECT 1;\n-- controller:carts", "", "carts"),
        ("SELECT 1; /*route='%2Fcart'*/;", "/cart", ""),
        ("SELECT 1 /*route='a,controller:b'*/", "a,controller:b", ""),
        (
            "SELECT 1 /* controller: a */ /* see controller:b */ /*my_controller:c*/",
            "",
            "",
        ),
    ] {
        for dialect in [Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite] {
            let found = tags(raw.as_bytes(), dialect.into());
            assert_eq!(
                (&*found.route, &*found.controller),
                (route, controller),
                "{raw}"
            );
        }
    }
}

#[test]
fn tags_are_never_read_from_strings() {
    for (dialect, raw) in [
        (Dialect::Postgres, "SELECT $$ /*route='a'*/ $$"),
        (Dialect::Postgres, "SELECT $$ /*route='a'*/"),
        (Dialect::Postgres, "SELECT 1 /*route='a'"),
        (Dialect::Mysql, "SELECT \"\\\" /*route='a'*/\""),
        (Dialect::Mysql, "SELECT 1 /*! WHERE route='a'*/"),
        (Dialect::Mysql, "CREATE FUNCTION f() AS $$ /*route='a'*/ $$"),
        (Dialect::Mysql, "SELECT /*!99999 ' */ ' /*route='a'*/"),
        (Dialect::Postgres, "SELECT '/*controller:a*/'"),
        (Dialect::Redis, "SET k /*route='a'*/"),
    ] {
        assert_eq!(
            tags(raw.as_bytes(), dialect.into()),
            Tags::default(),
            "{raw}"
        );
    }
}
