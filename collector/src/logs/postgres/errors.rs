//! The SQLSTATE of an error whose line does not give it, from the words of its message.

use crate::logs::split_once;

pub const SYNTAX_ERROR: &str = "42601";

/// How a message starts, and what it has further on.
const MESSAGES: [(&str, &str, &str); 36] = [
    ("syntax error", "", SYNTAX_ERROR),
    ("unterminated ", "", SYNTAX_ERROR),
    ("deadlock detected", "", "40P01"),
    ("could not serialize access", "", "40001"),
    (
        "canceling statement due to conflict with recovery",
        "",
        "40001",
    ),
    ("canceling statement due to lock timeout", "", "55P03"),
    ("could not obtain lock", "", "55P03"),
    ("canceling statement due to", "", "57014"),
    ("terminating connection due to administrator", "", "57P01"),
    ("duplicate key value", "", "23505"),
    ("null value in column", "", "23502"),
    ("insert or update on table", "violates foreign key", "23503"),
    ("update or delete on table", "violates foreign key", "23503"),
    ("new row for relation", "violates check constraint", "23514"),
    ("conflicting key value", "", "23P01"),
    ("current transaction is aborted", "", "25P02"),
    ("cannot execute ", "read-only transaction", "25006"),
    ("division by zero", "", "22012"),
    ("invalid input syntax for type timestamp", "", "22007"),
    ("invalid input syntax for type date", "", "22007"),
    ("invalid input syntax for type interval", "", "22007"),
    ("invalid input ", "", "22P02"),
    ("value too long", "", "22001"),
    ("numeric field overflow", "", "22003"),
    ("integer out of range", "", "22003"),
    ("relation ", "does not exist", "42P01"),
    ("table ", "does not exist", "42P01"),
    ("relation ", "already exists", "42P07"),
    ("column ", "does not exist", "42703"),
    ("function ", "does not exist", "42883"),
    ("operator does not exist", "", "42883"),
    ("prepared statement ", "does not exist", "26000"),
    ("prepared statement ", "already exists", "42P05"),
    ("permission denied", "", "42501"),
    ("out of memory", "", "53200"),
    ("temporary file size exceeds", "", "53400"),
];

pub fn code_of(message: &[u8]) -> &'static str {
    let fits = |(start, part, _): &&(&str, &str, _)| {
        message.starts_with(start.as_bytes())
            && (part.is_empty() || split_once(message, part.as_bytes()).is_some())
    };
    MESSAGES
        .iter()
        .find(fits)
        .map_or("error", |(.., code)| code)
}

/// Whether the error came from the parser, which names the token that it stopped at.
pub fn is_of_parser(code: &str, message: &[u8]) -> bool {
    let signs: [&[u8]; 4] = [
        b" at or near ",
        b" at end of input",
        b"Unicode ",
        b"invalid byte sequence",
    ];
    code == SYNTAX_ERROR || signs.iter().any(|sign| split_once(message, sign).is_some())
}
