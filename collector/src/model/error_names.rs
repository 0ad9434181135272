//! What error codes are called: PostgreSQL's SQLSTATEs, and the commonest of MySQL's numbers.

/// The name of a code, as in `deadlock_detected` for `40P01`.
pub fn error_name(code: &str) -> Option<&'static str> {
    let mut names = include_str!("error_names.txt")
        .lines()
        .filter_map(|line| line.split_once(' '));
    names
        .find(|(known, _)| *known == code)
        .map(|(_, name)| name)
}
