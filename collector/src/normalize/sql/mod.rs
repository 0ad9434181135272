//! SQL. The lexer finds tokens by each dialect's rules, and the writer takes them one at a
//! time. It remembers only the kind of the last token and the brackets that are open. Where
//! later tokens make earlier ones redundant, as in a list, it truncates its output.
//!
//! `main_loop`, `token_starts`, `fast_writer`, `columns` and `shape` are optimisations that change
//! no text. The grouping rules are in the other modules.

mod block;
mod casts;
mod columns;
mod constant;
mod context;
mod fast_writer;
mod keywords;
mod kind;
mod level;
mod lexer;
mod lists;
mod main_loop;
mod names;
mod numbers;
mod operators;
mod plpgsql;
mod positions;
mod quotes;
mod repeats;
mod rows;
mod settings;
pub mod shape;
mod statement;
mod suffixes;
mod tables;
mod token_starts;
mod writer;

use cmdstat_protocol::{Dialect, Syntax};

use self::lexer::{Lexer, Token};
pub use self::lists::Nesting;
pub use self::writer::normalize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    Mysql,
    Sqlite,
}

/// A [`Syntax`] that is known to be SQL.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    engine: Engine,
    backslash_escapes: bool,
    double_quoted_strings: bool,
}

impl Rules {
    #[inline]
    pub fn of(syntax: Syntax) -> Option<Self> {
        let engine = match syntax.dialect()? {
            Dialect::Postgres => Engine::Postgres,
            Dialect::Mysql => Engine::Mysql,
            Dialect::Sqlite => Engine::Sqlite,
            _ => return None,
        };
        Some(Self {
            engine,
            backslash_escapes: syntax.backslash_escapes(),
            double_quoted_strings: syntax.double_quoted_strings(),
        })
    }

    /// Whether `quote`, which is `"` or a backtick, opens a name.
    #[inline]
    fn quotes_name(self, quote: u8) -> bool {
        match quote {
            b'"' => !self.double_quoted_strings,
            _ => self.engine != Engine::Postgres,
        }
    }
}

/// The comments of a command, with their markers. One that is never closed is left out.
pub fn comments(raw: &[u8], rules: Rules) -> impl Iterator<Item = &[u8]> {
    let mut lexer = Lexer::new(raw, rules);
    let mut after_as = false;
    std::iter::from_fn(move || {
        loop {
            match lexer.next() {
                Token::End => return None,
                Token::Comment => return Some(lexer.token()),
                Token::Ignored => {}
                Token::LongWord if after_as && lexer.routine_body() => after_as = false,
                _ => after_as = lexer.token().eq_ignore_ascii_case(b"as"),
            }
        }
    })
}
