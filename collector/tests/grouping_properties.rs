//! Seeded properties of grouping, over generated statements and over arbitrary bytes.

use cmdstat::normalize::{MAX_TEXT, Normalizer, Options, TagPlaces, each_tag};
use cmdstat_protocol::{Dialect, Syntax};
use proptest::prelude::{ProptestConfig, Strategy, any};
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use proptest::{collection, prop_assert, prop_assert_eq, prop_assert_ne, prop_oneof, proptest};
use twox_hash::XxHash3_64;

/// Tokens, with `VALUE` for a literal, `LIST` for some, and `ROWS` for some pairs.
const STATEMENTS: &[&str] = &[
    "select a , count ( * ) from t where b = VALUE and c in ( LIST ) group by 1 limit VALUE",
    "insert into t ( a , b ) values ROWS returning a",
    "update t set a = a - VALUE , b = f ( VALUE , VALUE ) where c between VALUE and VALUE",
    "delete from s . t where ( a , b ) not in ( ROWS ) or c is not null and d <> VALUE",
    "select case when a >= VALUE then VALUE else - b end from t order by 2 desc , a * VALUE",
    "with r as ( values ROWS ) select * from r join u on u . a < VALUE ; select VALUE",
    "select case a when VALUE then VALUE when VALUE then VALUE end where b = VALUE or b = VALUE",
    "select cast ( VALUE as int ) as a , VALUE union all select VALUE , VALUE order by 1",
    "create table t ( a int not null default VALUE , check ( a in ( LIST ) ) )",
];

/// Every literal and comment holds one of these, and no statement does.
const SECRETS: [&str; 2] = ["zq", "7"];

/// Spells one statement in one of its many ways.
struct Speller {
    syntax: Syntax,
    choices: std::iter::Cycle<std::vec::IntoIter<usize>>,
}

impl Speller {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.choices.next().unwrap() % options.len()]
    }

    fn is(&self, dialect: Dialect) -> bool {
        self.syntax.dialect() == Some(dialect)
    }

    fn content(&mut self) -> String {
        let pieces = [
            "'", "\"", "\\", "`", "$$", "--", "/*", "*/", "#", "),(", "\n", "\0", "é", " ",
        ];
        let len = self.pick(&[0, 1, 2, 3, 20]);
        (0..len)
            .flat_map(|_| [self.pick(&pieces), "zq"])
            .collect::<String>()
            + self.pick(&pieces)
    }

    fn quoted(&mut self, quote: &str, escapes: bool) -> String {
        let mut content = self.content();
        let mut mark = quote;
        if escapes {
            content = content.replace('\\', "\\\\");
            mark = self.pick(&[quote, "\\"]);
        }
        format!(
            "{quote}{}{quote}",
            content.replace(quote, &format!("{mark}{quote}"))
        )
    }

    fn literal(&mut self) -> String {
        let escapes = self.syntax.backslash_escapes();
        match self.pick(&[0, 1, 2, 3, 4, 5]) {
            0 if self.is(Dialect::Postgres) => format!("E{}", self.quoted("'", true)),
            1 if self.is(Dialect::Postgres) => format!("$zq7${} $zq7$", self.content()),
            2 if self.syntax.double_quoted_strings() => self.quoted("\"", escapes),
            0..=2 => self.quoted("'", escapes),
            3 => self
                .pick(&["NULL", "true", "False", "?", "x'77'"])
                .to_owned(),
            _ => {
                let numbers = [
                    "7",
                    "77.7",
                    ".7",
                    "7e7",
                    "7.7E-7",
                    "0x7f",
                    "77777777777777777777",
                ];
                [self.pick(&["", "", "-", "+", "- "]), self.pick(&numbers)].concat()
            }
        }
    }

    fn gap(&mut self, needed: bool) -> &'static str {
        let comment = match self.syntax.dialect() {
            Some(Dialect::Postgres) => "/* zq /* ' */ zq */",
            Some(Dialect::Mysql) => "# zq's\n",
            _ => "/* zq /* ' */",
        };
        let least = if needed { " " } else { "" };
        self.pick(&[
            least,
            least,
            " ",
            " ",
            "\r\n\t",
            "/**/",
            " -- zq's\n",
            comment,
        ])
    }

    fn expand(&mut self, token: &str, tokens: &mut Vec<String>) {
        let item: &[&str] = match token {
            "VALUE" => return tokens.push(self.literal()),
            "LIST" => &["VALUE"],
            "ROWS" => &["(", "VALUE", ",", "VALUE", ")"],
            // MySQL's tables keep their case.
            _ if token.len() == 1 && self.is(Dialect::Mysql) => return tokens.push(token.into()),
            _ if self.pick(&[true, false]) => return tokens.push(token.to_uppercase()),
            _ => return tokens.push(token.into()),
        };
        for index in 0..self.pick(&[1, 2, 3, 9]) {
            tokens.extend((index > 0).then(|| ",".into()));
            item.iter().for_each(|token| self.expand(token, tokens));
        }
    }

    fn spell(syntax: Syntax, statement: &str, choices: Vec<usize>) -> String {
        let choices = choices.into_iter().cycle();
        let mut speller = Self { syntax, choices };
        let mut tokens = Vec::new();
        statement
            .split(' ')
            .for_each(|token| speller.expand(token, &mut tokens));
        let is_wordy = |c: char| c.is_alphanumeric() || "'\"$.?".contains(c);
        let mut raw = String::new();
        for token in tokens {
            let joins = raw.ends_with(is_wordy) && token.starts_with(is_wordy);
            raw += speller.gap(joins || (raw.ends_with(['-', '?']) && token.starts_with('-')));
            raw += &token;
        }
        raw + speller.pick(&["", ";", " ; -- zq"])
    }
}

fn sql_syntax() -> impl Strategy<Value = Syntax> {
    (0..3_u8, 0..4_u8).prop_map(|(dialect, rules)| Syntax::from_bytes([dialect, rules]))
}

fn choices() -> impl Strategy<Value = Vec<usize>> {
    collection::vec(0..5040_usize, 101)
}

/// Arbitrary bytes, rich in those that mean something.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    let words = "select |in (|values |array[|row(|(|)|[|]|,|;|'|\"|`|$a$|$|?|:|::|%s|@|#|-|+|.|\\|\
        /*|/*!|*/|--|\n| | |1|0x|e|u&|_utf8|order by |cast(| as |fetch |null|é| …|/|config |route='|\
        a |a | or | or |case |when |then | end| union all |),(|do |$$|date |field(|set |pragma |=|\
        {|}|<|>|^|(?P<a>|(?:|*|route:";
    let word = select(words.split('|').collect::<Vec<_>>()).prop_map(|w| w.as_bytes().to_vec());
    let piece = prop_oneof![9 => word, 1 => collection::vec(any::<u8>(), 1..3)];
    collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

fn leaks(text: &str) -> bool {
    SECRETS
        .iter()
        .any(|secret| text.to_lowercase().contains(secret))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn literals_spacing_case_and_comments_change_no_fingerprint(
        syntax in sql_syntax(),
        statement in select(STATEMENTS),
        choices in choices(),
    ) {
        let mut normalizer = Normalizer::new(Options::default());
        let plain = statement.replace("ROWS", "(0, 0)").replace("LIST", "0").replace("VALUE", "0");
        let plain = normalizer.normalize(plain.as_bytes(), syntax);
        let expected = (plain.text().to_owned(), plain.fingerprint);
        let raw = Speller::spell(syntax, statement, choices);
        let group = normalizer.normalize(raw.as_bytes(), syntax);
        prop_assert_eq!((group.text().to_owned(), group.fingerprint), expected, "{}", raw);
    }

    #[test]
    fn no_literal_survives_wherever_a_statement_is_cut(
        syntax in sql_syntax(),
        statement in select(STATEMENTS),
        choices in choices(),
    ) {
        let mut normalizer = Normalizer::new(Options::default());
        let raw = Speller::spell(syntax, statement, choices);
        for len in (0..=raw.len()).rev().step_by(1 + raw.len() / 50) {
            let start = &raw.as_bytes()[..len];
            let text = normalizer.normalize_start(start, syntax).text();
            prop_assert!(!leaks(text), "{} from {} bytes of {}", text, len, raw);
            let text = normalizer.normalize(start, syntax).text();
            prop_assert!(!leaks(text), "{} from {} bytes of {}", text, len, raw);
        }
    }

    #[test]
    fn any_bytes_give_a_clean_text_that_the_fingerprint_covers(
        commands in collection::vec(noise(), 8),
        syntax in (0..7_u8, 0..4_u8).prop_map(|(dialect, rules)| Syntax::from_bytes([dialect, rules])),
        fold_suffixes in any::<bool>(),
    ) {
        let mut normalizer = Normalizer::new(Options { fold_suffixes });
        for raw in &commands {
            let group = normalizer.normalize(raw, syntax);
            let (text, whole) = (group.text(), group.fingerprint);
            prop_assert!(text.len() <= MAX_TEXT && !text.contains('\0') && !text.ends_with(" …"));
            prop_assert_eq!(whole, XxHash3_64::oneshot(text.as_bytes()));
            // The short way to the comments at the ends finds what the lexer does.
            let [quick, lexed] = [group.tagged, TagPlaces(u8::MAX)].map(|places| {
                let mut found = Vec::new();
                each_tag(raw, syntax, places, |key, value| found.push(format!("{key:?} {value:?}")));
                found
            });
            prop_assert_eq!(quick, lexed);
            // Nothing of one command is left over for the next.
            let mut fresh = Normalizer::new(Options { fold_suffixes });
            prop_assert_eq!(fresh.normalize(raw, syntax).text(), text);

            let start = normalizer.normalize_start(raw, syntax);
            prop_assert!(start.text().ends_with(" …") && !start.text().contains('\0'));
            prop_assert_eq!(start.fingerprint, XxHash3_64::oneshot(start.text().as_bytes()));
            prop_assert_ne!(start.fingerprint, whole);
        }
    }
}
