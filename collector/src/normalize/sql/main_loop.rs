//! The writer's main loop.
//!
//! A lexer cannot start on a token until it has found the end of the one before, so its steps
//! cannot overlap in the processor. This loop instead finds all token starts in a window of bytes
//! at once. The fast writer writes the simple tokens, and the lexer handles the others.

use super::fast_writer::StopReason;
use super::token_starts::{STRIDE, TokenStarts, WINDOW};
use super::writer::Writer;

impl Writer<'_> {
    /// Writes all the tokens.
    #[inline(always)]
    pub fn run(&mut self) {
        let input = self.lexer.input;
        let tail_start = input.len().saturating_sub(WINDOW);
        let mut tail = [0; 2 * WINDOW];
        tail[..input.len() - tail_start].copy_from_slice(&input[tail_start..]);

        let mut base = 0;
        while base < input.len() {
            let rest = match base.checked_sub(tail_start) {
                Some(offset) => &tail[offset..],
                None => &input[base..],
            };
            let Some(window) = rest.first_chunk() else {
                unreachable!("the tail is padded by a window");
            };
            self.write_window(window, base);
            base = self.lexer.at;
        }
    }

    /// Writes the tokens that start in the first [`STRIDE`] bytes of `window`.
    #[inline(always)]
    fn write_window(&mut self, window: &[u8; WINDOW], base: usize) {
        let mut starts = TokenStarts::new(window);
        loop {
            // Setting up the fast writer costs as much as a token, and it stops at any bracket.
            let stop = match starts.first().map(|token| token.bytes[0]) {
                None => break,
                Some(b'(' | b')') => StopReason::Other,
                Some(_) => self.simple_tokens(&mut starts, base),
            };
            let Some(token) = starts.first() else { break };
            let start = base + starts.offset();
            match (stop, token.bytes[0]) {
                (StopReason::Word(len), _) => {
                    (self.lexer.start, self.lexer.at) = (start, start + len);
                    self.word(token.block(0).lower().first(len));
                    // `DO` takes its body with it.
                    if self.lexer.at != start + len {
                        return;
                    }
                }
                (_, b',') => {
                    self.lexer.at = start + 1;
                    self.comma();
                    if self.expects_columns(base) && self.column_list() {
                        return;
                    }
                }
                (_, b'(') => {
                    self.lexer.at = start + 1;
                    self.open();
                }
                (_, b')') => self.close(b')'),
                _ => {
                    self.lexer.at = start;
                    self.any_token();
                    // In MySQL's `/*! … */` a string may cross the comment's end, which only the
                    // lexer checks.
                    while self.lexer.in_conditional && !self.lexer.rest().is_empty() {
                        self.any_token();
                    }
                    // The token may have covered other token starts, or ended within a word.
                    let end = self.lexer.at - base;
                    if end >= STRIDE {
                        return;
                    }
                    starts.skip_to(end);
                    continue;
                }
            }
            starts.drop_first();
        }
        self.lexer.at = self.lexer.at.max(base + starts.end());
    }
}

#[cfg(test)]
mod tests {
    use cmdstat_protocol::{Dialect, Syntax};
    use proptest::prelude::{ProptestConfig, any};
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;
    use proptest::{collection, prop_assert_eq, prop_oneof, proptest};

    use super::Writer;
    use crate::normalize::Options;
    use crate::normalize::sql::{Nesting, Rules};
    use crate::normalize::text::Text;

    const PIECES: &str = "select insert update values in order group by as is not null from \
        into savepoint limit interval a B_1 e x _binary fifteen_letters sixteen_letters_ é 1 \
        23 1.5 1e5 123456789012345 $1 $ ? :a ( ) ( ) , , . ; ' '' 'a' 'a\\' 'fourteen_bytes' \
        \" \"a\" \"B\" `a` `B` \"fourteen_bytes\" \"a_name_of_twenty_nine_bytes__\" \
        `a_name_with_a_late_Capital` \"a_name_of_exactly_thirty_bytes\" [ ] = < > <= <> * / + - & | :: -- /* */ /*! \
        /*!99999 '*/' $$ or or case when then end union all cast( date do @a field( join on set distinct table drop \n";

    const COLUMNS: &[&str] = &[
        r#", "shop_order"."id""#,
        r#", "t"."a_name_that_is_longer_than_the_sixty_four_bytes_of_one_window_" AS "b""#,
        ",t1_0.order",
        ", a_table_with_a_long_name.a AS t0_r1",
        ", a b",
    ];

    /// What may end a column list, or change how it is written.
    const FLAWS: &[&str] = &[
        " ",
        ",",
        ".",
        "\"",
        "A",
        "é",
        "$",
        "'",
        "1",
        ", 1",
        ".1",
        ", \"B\"",
        ", \"a,b\"",
        ", null",
        ", order.a",
        ", current_timestamp",
        " as b",
        " AS",
        " AS ",
        " ASC",
        " from t",
        ", _binary",
    ];

    /// The text from the main loop, and the text from the lexer alone.
    fn both_ways(raw: &str, syntax: [u8; 2], fold_suffixes: bool) -> [String; 2] {
        let rules = Rules::of(Syntax::from_bytes(syntax)).unwrap();
        let text = |write| written(raw.as_bytes(), rules, Options { fold_suffixes }, write);
        let by_lexer = text(|writer| {
            while !writer.lexer.rest().is_empty() {
                writer.any_token();
            }
        });
        [text(|writer| writer.run()), by_lexer]
    }

    fn written(raw: &[u8], rules: Rules, options: Options, write: fn(&mut Writer)) -> String {
        let (mut text, mut nesting) = (Text::default(), Nesting::default());
        write(&mut Writer::new(
            raw,
            true,
            rules,
            options,
            &mut text,
            &mut nesting,
        ));
        String::from_utf8_lossy(text.as_bytes()).into_owned()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_fast_writer_writes_what_the_lexer_alone_would(
            start in select(&["", "select ", "select 1 from ", "select 1 group by ((1),", "order by ("][..]),
            pieces in collection::vec((select(PIECES.split(' ').collect::<Vec<_>>()), any::<bool>()), 0..60),
            dialect in select(&[Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite][..]),
            departures in 0..4_u8,
            fold_suffixes in proptest::bool::weighted(0.1),
        ) {
            let pieces = pieces.iter().flat_map(|&(piece, space)| [piece, if space { " " } else { "" }]);
            let raw: String = [start].into_iter().chain(pieces).collect();
            let [fast, slow] = both_ways(&raw, [dialect as u8, departures], fold_suffixes);
            prop_assert_eq!(fast, slow, "{:?}", raw);
        }

        #[test]
        fn column_lists_are_copied_as_the_lexer_alone_would_write_them(
            start in select(&["select a", "select 1 from t", "select a order by b", "a in (b"][..]),
            quote in select(&["\"", "`"][..]),
            pieces in collection::vec(prop_oneof![12 => select(COLUMNS), 1 => select(FLAWS)], 0..40),
            dialect in select(&[Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite][..]),
            departures in 0..4_u8,
        ) {
            let raw = format!("{start}{}", pieces.concat()).replace('"', quote);
            let [fast, slow] = both_ways(&raw, [dialect as u8, departures], false);
            prop_assert_eq!(fast, slow, "{:?}", raw);
        }
    }
}
