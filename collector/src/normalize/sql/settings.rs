//! Values of settings that are written like names, as in `SET app.token = "…"` and
//! `PRAGMA key = "…"`. The server takes them for strings, so they are hidden.

use super::Engine;
use super::kind::Kind;
use super::statement::Mode;
use super::writer::Writer;
use crate::normalize::word_set::WordSet;

/// The pragmas of SQLite's encryption extensions that take a key.
static KEY_PRAGMAS: WordSet<16> = WordSet::new("key rekey hexkey hexrekey textkey textrekey");

/// The statements, other than `SET` itself, in which `SET` is followed by a setting.
const ALTERS: [&str; 4] = [
    "ALTER SYSTEM",
    "ALTER DATABASE ",
    "ALTER ROLE ",
    "ALTER USER ",
];

impl Writer<'_> {
    /// Notes whether the word just read, in a utility statement, starts a setting.
    pub fn note_setting(&mut self, word: &[u8]) {
        let starts = |words: &str| self.statement().starts_with(words.as_bytes());
        self.in_setting |= match word {
            b"set" => self.mode == Mode::Start || ALTERS.into_iter().any(starts),
            b"pragma" | b"attach" => self.mode == Mode::Start && self.engine() == Engine::Sqlite,
            _ => false,
        };
    }

    /// Whether the name just read is the value of a setting, and must be hidden.
    pub fn is_setting_value(&self) -> bool {
        if !self.in_setting || self.mode != Mode::Utility {
            return false;
        }
        let statement = self.statement();
        let ends = |words: &str| statement.ends_with(words.as_bytes());
        if statement.starts_with(b"ATTACH") {
            return ends(" key") || ends(" KEY");
        }
        let follows_sign = ends(" =") || ends(" :=") || ends(" TO") || ends(" ZONE");
        let continues_list = self.prev == Kind::Comma && !statement.starts_with(b"SET CONSTRAINTS");
        sets_key(statement)
            || self.lexer.token().ends_with(b"\"")
                && (follows_sign || continues_list)
                && !matches!(self.lexer.next_byte(), b'.' | b'(' | b'=')
    }
}

/// Whether `statement` is a pragma whose key comes next, in whichever quotes or in none.
fn sets_key(statement: &[u8]) -> bool {
    let Some(pragma) = statement.strip_prefix(b"PRAGMA ") else {
        return false;
    };
    let name = [" =", " (", "("]
        .into_iter()
        .find_map(|sign| pragma.strip_suffix(sign.as_bytes()));
    name.is_some_and(|name| {
        // A longer name is not in the set, so no more than its end is read.
        let name = &name[name.len().saturating_sub(16)..];
        KEY_PRAGMAS.contains(name.rsplit(|&byte| byte == b'.').next().unwrap_or(name))
    })
}
