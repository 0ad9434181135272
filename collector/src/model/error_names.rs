//! What error codes are called: PostgreSQL's SQLSTATEs, and the commonest of MySQL's numbers.

fn codes_and_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    (include_str!("error_names.txt").lines()).filter_map(|line| line.split_once(' '))
}

/// The name of a code, as in `deadlock_detected` for `40P01`.
pub fn error_name(code: &str) -> Option<&'static str> {
    (codes_and_names().find(|(known, _)| *known == code)).map(|(_, name)| name)
}

/// Whether this is one of those codes or names, in any case.
pub fn is_known_error(typed: &str) -> bool {
    codes_and_names()
        .any(|(code, name)| typed.eq_ignore_ascii_case(code) || typed.eq_ignore_ascii_case(name))
}
