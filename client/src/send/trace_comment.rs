//! Finds the comment in which sqlcommenter gives a statement its trace context.
//!
//! That comment makes each run's text a new one. So it travels with the event, and the statement
//! before it is named by a reference.

use cmdstat_protocol::{Dialect, Syntax};

use crate::event::{Event, Source};
use crate::labels::KeyedLabels;

const KEY: &[u8] = b"traceparent='";
/// The length of a trace context, in version 0 of the W3C's format.
const TRACEPARENT_LEN: usize = 55;
/// A longer comment stays in its text.
const MAX_LEN: usize = 1024;

/// The length of the comment that travels apart from an event's command; 0 if there is none.
#[inline(always)]
pub(super) fn len_in(event: &Event<'_>, labels: &KeyedLabels) -> usize {
    match event.command.source() {
        // A statement that failed may have a quote that is never closed, and so no comment.
        Source::Text(text, None) if event.error.is_none() => len(text, labels.labels.syntax),
        _ => 0,
    }
}

/// The length of the comment that ends `text`, with any semicolon after it. It is 0 unless the
/// comment's last tag is a trace context, as it is as a rule, since sqlcommenter sorts its keys.
#[inline(always)]
fn len(text: &[u8], syntax: Syntax) -> usize {
    match text.strip_suffix(b";").unwrap_or(text).strip_suffix(b"*/") {
        Some(open @ [.., b'\'']) => start(open, syntax).map_or(0, |start| text.len() - start),
        _ => 0,
    }
}

/// `open` is a text without the `*/` at its end.
#[inline(never)]
fn start(open: &[u8], syntax: Syntax) -> Option<usize> {
    use Dialect::{Mysql, Postgres, Sqlite};
    let before_trace = &open[..open.len().checked_sub(TRACEPARENT_LEN + 1)?];
    if !before_trace.ends_with(KEY) || !matches!(syntax.dialect()?, Postgres | Mysql | Sqlite) {
        return None;
    }
    let from = open.len().saturating_sub(MAX_LEN);
    let (before, tags) = open.split_at(from + memchr::memrchr(b'*', &open[from..])? + 1);
    let is_opening = before.ends_with(b"/*") && !before.ends_with(b"*/*");
    // MySQL runs what is in `/*!`, and MariaDB what is in `/*M!` too.
    let is_key = tags.first().is_some_and(u8::is_ascii_lowercase);
    let holds_trace = tags.len() > KEY.len() + TRACEPARENT_LEN;
    (is_opening && is_key && holds_trace && can_only_be_comment(tags)).then(|| before.len() - 2)
}

/// Nothing here lexes, so the `/*` might lie in a string, a quoted name or a line comment. But if
/// `tags` could end none of those, then in a valid statement they are in a comment. Where comments
/// do not nest, that may have begun earlier, and its earlier tags are then lost.
fn can_only_be_comment(tags: &[u8]) -> bool {
    const RUN: usize = 32;
    // With `|` and `&` over a fixed length, the compiler tests a run's bytes at once.
    let ends_or_hides = |run: &[u8]| {
        (0..RUN).fold(false, |any, at| {
            let (byte, next) = (run[at], run[at + 1]);
            any | (byte < b' ')
                | (byte.wrapping_sub(b'"') <= b'$' - b'"')
                | (byte.wrapping_sub(b'\\') <= b']' - b'\\')
                | (byte == b'`')
                | (byte == b'-') & (next == b'-')
        })
    };
    // A trace context alone is longer than a run. The last two runs overlap.
    let last = tags.len() - 1 - RUN;
    let mut runs = (0..last + RUN)
        .step_by(RUN)
        .map(|at| &tags[at.min(last)..][..=RUN]);
    memchr::memchr_iter(b'\'', tags).count().is_multiple_of(2) && !runs.any(ends_or_hides)
}

#[cfg(test)]
mod tests {
    use super::Dialect;

    const TRACE: &str = "traceparent='00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01'";

    /// `@` stands for the trace context.
    fn comment(text: &str, dialect: Dialect) -> String {
        let text = text.replace('@', TRACE);
        text[text.len() - super::len(text.as_bytes(), dialect.into())..].replace(TRACE, "@")
    }

    #[test]
    fn a_comment_that_ends_in_a_trace_context_is_found_in_sql() {
        for statement in ["SELECT 2 * 3 ", "SELECT '/*';", "SELECT 1 /* a */ ", ""] {
            for end in ["/*@*/", "/*route='%2Fa-b',db_driver='x 1.0',@*/;"] {
                assert_eq!(comment(&[statement, end].concat(), Dialect::Mysql), end);
                assert_eq!(comment(&[statement, end].concat(), Dialect::Redis), "");
            }
        }
    }

    #[test]
    fn each_byte_of_a_comment_is_looked_at() {
        for len in 0..70 {
            let tags = |at, bad| format!("/*a{}{bad}{},@*/", "b".repeat(at), "b".repeat(len - at));
            assert_eq!(comment(&tags(0, ""), Dialect::Postgres), tags(0, ""));
            for (at, bad) in (0..=len).zip(["--", "\n", "$", "]", "'"].into_iter().cycle()) {
                assert_eq!(comment(&tags(at, bad), Dialect::Postgres), "");
            }
        }
    }

    #[test]
    fn what_could_be_code_or_a_string_stays_in_the_text() {
        for text in [
            "SELECT '/*a', b() --@*/",
            "SELECT '/*a', b() #@*/",
            "SELECT 1 --/*a\n, b() /*@*/ -- @*/",
            "SELECT 1 --/*a\n, b(), @*/",
            "/*! SELECT '/*a', b(), @*/",
            "/*! SELECT '/*a\\'', b(), @*/",
            "/*! SELECT \"/*a\", b(), @*/",
            "/*! SELECT `/*a`, b(), @*/",
            "SELECT 1 /*! , b(), @*/",
            "SELECT 1 /*M! , b(), @*/",
            "SELECT 2 /* a */*b, @*/",
            "SELECT 1 /*@,tracestate='a'*/",
            "SELECT 1 /*route='a'*/",
            "SELECT traceparent='00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba90/*a='b'*/",
            "@*/",
            "'*/",
        ] {
            assert_eq!(comment(text, Dialect::Mysql), "", "{text}");
        }
    }
}
