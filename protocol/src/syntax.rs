//! The rules by which a backend's commands are read.

use std::fmt;
use std::str::FromStr;

/// The language of a backend's commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// PostgreSQL.
    #[default]
    Postgres = 0,
    /// MySQL and MariaDB.
    Mysql = 1,
    /// SQLite.
    Sqlite = 2,
    /// Redis: grouped by command and subcommand.
    Redis = 3,
    /// `METHOD /path`: grouped without identifiers or query string.
    Http = 4,
    /// The text as it is. Nothing in it is hidden.
    Raw = 5,
}

impl Dialect {
    /// Every dialect, in the order of their numbers in a datagram.
    pub const ALL: &'static [Self] = &[
        Self::Postgres,
        Self::Mysql,
        Self::Sqlite,
        Self::Redis,
        Self::Http,
        Self::Raw,
    ];

    /// The name that `--dialect` takes.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Sqlite => "sqlite",
            Self::Redis => "redis",
            Self::Http => "http",
            Self::Raw => "raw",
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The name given is not that of a [`Dialect`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown dialect {0:?}: use postgres, mysql, sqlite, redis, http or raw")]
pub struct UnknownDialect(String);

impl FromStr for Dialect {
    type Err = UnknownDialect;

    fn from_str(name: &str) -> Result<Self, UnknownDialect> {
        let mut all = Self::ALL.iter().copied();
        all.find(|dialect| dialect.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| UnknownDialect(name.to_owned()))
    }
}

/// A dialect, and the ways in which a backend's settings depart from its defaults.
///
/// ```
/// use cmdstat_protocol::{Dialect, Syntax};
///
/// // MySQL with ANSI_QUOTES: "name" is a name, not a string.
/// let syntax = Syntax::from(Dialect::Mysql).with_double_quoted_strings(false);
/// assert!(syntax.backslash_escapes() && !syntax.double_quoted_strings());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Syntax {
    dialect: u8,
    /// A set bit means "the opposite of the dialect's default".
    departures: u8,
}

const BACKSLASH: u8 = 1;
const DOUBLE_QUOTE: u8 = 2;

impl Syntax {
    /// The dialect, or `None` if a newer client named one that this version lacks.
    pub fn dialect(self) -> Option<Dialect> {
        Dialect::ALL.get(usize::from(self.dialect)).copied()
    }

    /// Whether a backslash escapes the next character of an ordinary string.
    /// By default it does so in MySQL alone.
    pub fn backslash_escapes(self) -> bool {
        self.rule(BACKSLASH)
    }

    /// Whether `"text"` is a string rather than a name. By default it is so in MySQL alone.
    pub fn double_quoted_strings(self) -> bool {
        self.rule(DOUBLE_QUOTE)
    }

    /// Sets [`backslash_escapes`](Self::backslash_escapes): on for PostgreSQL's
    /// `standard_conforming_strings = off`, off for MySQL's `NO_BACKSLASH_ESCAPES`.
    #[must_use]
    pub fn with_backslash_escapes(self, on: bool) -> Self {
        self.with_rule(BACKSLASH, on)
    }

    /// Sets [`double_quoted_strings`](Self::double_quoted_strings): off for MySQL's
    /// `ANSI_QUOTES`, on for SQLite programs that write strings so.
    #[must_use]
    pub fn with_double_quoted_strings(self, on: bool) -> Self {
        self.with_rule(DOUBLE_QUOTE, on)
    }

    fn rule(self, bit: u8) -> bool {
        (self.dialect == Dialect::Mysql as u8) != (self.departures & bit != 0)
    }

    fn with_rule(mut self, bit: u8, on: bool) -> Self {
        if self.rule(bit) != on {
            self.departures ^= bit;
        }
        self
    }

    #[doc(hidden)]
    pub const fn to_bytes(self) -> [u8; 2] {
        [self.dialect, self.departures]
    }

    #[doc(hidden)]
    pub const fn from_bytes([dialect, departures]: [u8; 2]) -> Self {
        Self {
            dialect,
            departures,
        }
    }
}

impl From<Dialect> for Syntax {
    fn from(dialect: Dialect) -> Self {
        Self::from_bytes([dialect as u8, 0])
    }
}
