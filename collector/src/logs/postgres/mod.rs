//! PostgreSQL's log. Each format gives [`Message`]s, and [`Sessions`] makes calls of them.

mod csv;
mod errors;
mod locks;
mod plan;
mod prefix;
mod session;
mod sessions;
mod template;
mod text;

pub use self::csv::CsvLog;
pub use self::sessions::Sessions;
pub use self::template::Template;
pub use self::text::TextLog;

use cmdstat_protocol::datagram::Labels;
use cmdstat_protocol::{Dialect, Syntax};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Severity {
    #[default]
    Log,
    /// `ERROR`, `FATAL` or `PANIC`.
    Error,
    /// Any other that begins a message.
    Notice,
    /// These four add to the message before them.
    Detail,
    Context,
    Statement,
    Hint,
    /// A word that is none of those, as a rule for being translated.
    Unknown,
}

impl Severity {
    #[inline]
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"LOG" => Self::Log,
            b"ERROR" | b"FATAL" | b"PANIC" => Self::Error,
            b"WARNING" | b"NOTICE" | b"INFO" | b"DEBUG" => Self::Notice,
            [b'D', b'E', b'B', b'U', b'G', _] => Self::Notice,
            b"DETAIL" => Self::Detail,
            b"CONTEXT" => Self::Context,
            b"STATEMENT" => Self::Statement,
            b"HINT" | b"QUERY" | b"LOCATION" | b"BACKTRACE" => Self::Hint,
            _ => Self::Unknown,
        }
    }

    fn begins_message(self) -> bool {
        matches!(self, Self::Log | Self::Error | Self::Notice | Self::Unknown)
    }
}

/// A user, a database and an application, and how their strings are to be read.
#[derive(Clone, Debug, Default)]
pub struct Who {
    names: Vec<u8>,
    ends: [usize; 2],
    /// The session has `standard_conforming_strings = off`.
    backslash_escapes: bool,
}

impl Who {
    #[inline]
    pub fn set(&mut self, names: [&[u8]; 3]) {
        self.names.clear();
        for (at, name) in names.into_iter().enumerate() {
            if name != b"[unknown]" {
                self.names
                    .extend_from_slice(cmdstat_protocol::datagram::cut(name, 255));
            }
            if let Some(end) = self.ends.get_mut(at) {
                *end = self.names.len();
            }
        }
    }

    #[inline]
    fn get(&self) -> [&[u8]; 3] {
        let [user, database] = self.ends;
        [
            &self.names[..user],
            &self.names[user..database],
            &self.names[database..],
        ]
    }

    #[inline]
    fn syntax(&self) -> Syntax {
        Syntax::from(Dialect::Postgres).with_backslash_escapes(self.backslash_escapes)
    }

    #[inline]
    fn labels(&self, pid: u32) -> Labels<'_> {
        let [user, database, application] = self.get();
        Labels {
            syntax: self.syntax(),
            pid,
            service: b"",
            database,
            user,
            application,
        }
    }
}

/// One message of the server, with the lines that belong to it. Its buffers are used again.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub offset: u64,
    /// Each of these is 0 if it is not known.
    pub time_ns: u64,
    pub server: u64,
    pub pid: u32,
    query_id: u64,
    /// The SQLSTATE, if it is known and tells of an error.
    code: Option<[u8; 5]>,
    pub severity: Severity,
    pub who: Who,
    pub text: Vec<u8>,
    pub detail: Vec<u8>,
    pub statement: Vec<u8>,
    pub has_context: bool,
}

impl Message {
    #[inline]
    pub fn set_numbers(&mut self, code: &[u8], query_id: &[u8]) {
        self.code = <[u8; 5]>::try_from(code)
            .ok()
            .filter(|code| code != b"00000" && is_sqlstate(code));
        let signed =
            (!query_id.is_empty()).then(|| str::from_utf8(query_id).ok()?.parse::<i64>().ok());
        self.query_id = signed.flatten().unwrap_or(0).cast_unsigned();
    }
}

#[inline]
fn is_sqlstate(word: &[u8]) -> bool {
    word.len() == 5
        && word
            .iter()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z'))
}
