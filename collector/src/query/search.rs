//! Finds commands by what a person types or pastes.

use cmdstat_protocol::Dialect;

use crate::model::value::Fingerprint;
use crate::normalize::{Normalizer, Options};

/// A shorter word is not taken for the start of a fingerprint.
const LEAST_HEX: usize = 6;

/// Matches a command that has all its words, in any order; or that it becomes, or becomes a part
/// of, once its literals are gone; or whose fingerprint it starts. Case and quotes do not count.
#[derive(Clone, Debug)]
pub struct Search {
    pub typed: String,
    words: Vec<String>,
    /// What each dialect makes of it.
    normalized: Vec<(u64, String)>,
}

fn plain(text: &str) -> String {
    let mut text = text.to_lowercase();
    text.retain(|letter| !matches!(letter, '"' | '`'));
    text
}

impl Search {
    /// `None` if nothing but white space is typed.
    pub fn new(typed: &str) -> Option<Self> {
        let (typed, mut normalizer) = (typed.trim(), Normalizer::new(Options::default()));
        let dialects = [
            Dialect::Postgres,
            Dialect::Mysql,
            Dialect::Sqlite,
            Dialect::Http,
            Dialect::Redis,
        ];
        let normalized = dialects.map(|dialect| {
            let command = normalizer.normalize(typed.as_bytes(), dialect.into());
            let is_sql = !matches!(dialect, Dialect::Http | Dialect::Redis);
            (
                command.fingerprint,
                if is_sql {
                    plain(command.text())
                } else {
                    String::new()
                },
            )
        });
        // A number alone becomes `?`, which says nothing.
        let has_letters = typed.contains(char::is_alphabetic);
        // A shortened command may be pasted too.
        let words = plain(typed).replace('…', " ");
        (!typed.is_empty()).then(|| Self {
            typed: typed.into(),
            words: words.split_whitespace().map(String::from).collect(),
            normalized: normalized.into_iter().filter(|_| has_letters).collect(),
        })
    }

    /// Whether it is that whole command, as it ran.
    pub fn is_run_of(&self, fingerprint: u64) -> bool {
        self.normalized.iter().any(|(own, _)| *own == fingerprint)
    }

    pub fn finds(&self, text: &str, fingerprint: u64) -> bool {
        let text = plain(text);
        let is_part = |part: &str| part.contains(char::is_alphabetic) && text.contains(part);
        let starts = |word: &String| {
            word.len() >= LEAST_HEX && Fingerprint(fingerprint).to_string().starts_with(word)
        };
        self.words
            .iter()
            .all(|word| text.contains(word) || starts(word))
            || self.is_run_of(fingerprint)
            || self.normalized.iter().any(|(_, part)| is_part(part))
    }
}

#[cfg(test)]
mod tests {
    use super::Search;

    #[test]
    fn words_a_pasted_statement_a_part_of_one_or_a_fingerprint_find_a_command() {
        let text = r#"SELECT "c"."name" FROM "c" WHERE "c"."email" = ? AND id IN (...)"#;
        let finds = |typed| {
            Search::new(typed)
                .unwrap()
                .finds(text, 0xabcd_ef12_0000_0000)
        };
        for typed in [
            "EMAIL select",
            "c.email",
            "select \"c\".\"name\"\nfrom \"c\" where \"c\".\"email\"='a@b.c' and id in (1, 2);",
            "where c.email = 'x'",
            "SELECT … FROM c WHERE email = ?",
            "abcdef1",
        ] {
            assert!(finds(typed), "{typed}");
        }
        for typed in ["email phone", "where c.name = 'x'", "17", "'text'", "abc"] {
            assert!(!finds(typed), "{typed}");
        }
    }
}
