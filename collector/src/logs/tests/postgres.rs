//! Which of PostgreSQL's messages make a call, and with what time and text.

use super::{Marks, Options, options, read, read_with};

/// A log of lines such as `00:05 [7] app@shop LOG:  …`, which lack the date and the hour.
fn log_of(lines: &[&str]) -> String {
    let dated = |line: &&str| match line.split_once(' ') {
        Some((time, rest)) if !line.starts_with('\t') => {
            format!("2030-01-02 03:{time} UTC {rest}\n")
        }
        _ => format!("{line}\n"),
    };
    lines.iter().map(dated).collect()
}

fn without_labels(entries: Vec<String>) -> Vec<String> {
    Vec::from_iter(
        entries
            .iter()
            .map(|entry| entry.split_once("] | ").unwrap().1.into()),
    )
}

fn calls(lines: &[&str]) -> Vec<String> {
    without_labels(read(log_of(lines)).0.0)
}

#[test]
fn a_failed_statement_is_not_charged_the_time_for_which_its_session_was_idle() {
    for (earlier, expected) in [
        (
            "00:00 [7] LOG:  duration: 0.500 ms  parse s: SELECT $1",
            "500 µs",
        ),
        ("00:00 [7] LOG:  execute s: SELECT $1", "0"),
        (
            "00:00 [7] LOG:  duration: 0.500 ms  bind s: SELECT $1",
            "30.0 s",
        ),
        ("00:00 [7] LOG:  statement: SELECT $1", "30.0 s"),
    ] {
        let failure = [
            "00:30 [7] ERROR:  division by zero",
            "00:30 [7] STATEMENT:  SELECT $1",
        ];
        let found = calls(&[earlier, failure[0], failure[1]]);
        assert_eq!(
            found,
            [format!("{expected} | SELECT ? | 22012")],
            "{earlier}"
        );
    }
}

#[test]
fn the_errors_of_parallel_workers_add_no_calls() {
    let found = calls(&[
        "00:00 [7] app@shop LOG:  duration: 0.500 ms  statement: BEGIN",
        "00:01 [8] ERROR:  division by zero",
        "00:01 [8] STATEMENT:  SELECT 1 / a FROM t",
        "00:01 [7] app@shop ERROR:  division by zero",
        "00:01 [7] app@shop STATEMENT:  SELECT 1 / a FROM t",
        "00:01 [9] FATAL:  terminating background worker \"parallel worker\" due to administrator command",
        "00:01 [9] STATEMENT:  SELECT 1 / a FROM t",
    ]);
    assert_eq!(found, ["500 µs | BEGIN", "0 | SELECT ? / a FROM t | 22012"]);
}

#[test]
fn strings_with_backslash_escapes_are_hidden_after_the_server_s_warning_or_by_the_flag() {
    let warning = r"00:00 [7] WARNING:  nonstandard use of \' in a string literal";
    let statement = r"00:00 [7] LOG:  duration: 0.500 ms  statement: SELECT 'O\'Brien', 'hunter2'";
    let hidden = ["500 µs | SELECT ?, ?"];
    assert_eq!(calls(&[warning, statement]), hidden);
    let mut told = options();
    told.syntax.backslash_escapes = Some(true);
    let (found, _) = read_with(told, log_of(&[statement]).as_bytes(), &mut Marks::default());
    assert_eq!(without_labels(found.0), hidden);
}

#[test]
fn the_plan_of_an_execute_or_of_a_cursor_is_no_call_of_its_own() {
    let found = calls(&[
        "00:00 [7] LOG:  duration: 1.000 ms  plan:",
        "\tQuery Text: PREPARE p AS TABLE t",
        "\tSeq Scan on t  (cost=0.00..1.00 rows=5 width=8)",
        "00:00 [7] LOG:  duration: 2.000 ms  statement: EXECUTE p",
        "00:01 [7] LOG:  duration: 1.000 ms  plan:",
        "\tQuery Text: DECLARE c CURSOR FOR TABLE t",
        "\tSeq Scan on t  (cost=0.00..1.00 rows=5 width=8)",
        "00:01 [7] LOG:  duration: 0.500 ms  statement: COMMIT",
    ]);
    assert_eq!(
        found,
        ["2.00 ms | EXECUTE ? | Seq Scan on t", "500 µs | COMMIT"]
    );
}

#[test]
fn a_function_that_raises_a_duration_forges_no_call() {
    let found = calls(&[
        "00:00 [7] LOG:  duration: 9999.000 ms  statement: DROP TABLE forged",
        "00:00 [7] CONTEXT:  PL/pgSQL function f() line 1 at RAISE",
        "00:00 [7] STATEMENT:  SELECT f()",
        "00:00 [7] LOG:  duration: 0.500 ms  statement: SELECT f()",
    ]);
    assert_eq!(found, ["500 µs | SELECT f()"]);
}

#[test]
fn a_slow_bind_counts_though_another_session_logs_quick_statements() {
    let found = calls(&[
        "00:00 [8] LOG:  duration: 0.500 ms  statement: BEGIN",
        "00:01 [7] LOG:  duration: 700.000 ms  bind <unnamed>: SELECT a",
    ]);
    assert_eq!(found, ["500 µs | BEGIN", "700 ms | SELECT a"]);
}

#[test]
fn a_statement_keeps_its_further_lines_behind_any_header() {
    let first = "2030-01-02 03:04:05.000 CET [7] LOG:  duration: 0.500 ms  statement: SELECT a";
    let (syslog, container) = (
        "Jan  2 03:04:05 host postgres[6]: ",
        "2030-01-02T02:04:05Z stderr",
    );
    for log in [
        format!("{syslog}{first}\n{syslog}#011FROM t\n"),
        format!("db-1  | {first}\ndb-1  | \tFROM t\n"),
        format!("{container} F {first}\n{container} P \tFR\n{container} F OM t\n"),
    ] {
        let found = without_labels(read(&log).0.0);
        assert_eq!(found, ["500 µs | SELECT a FROM t"], "{log}");
    }
}

#[test]
fn what_spoils_the_counts_is_named() {
    let warnings = |options: Options, lines: &[&str]| {
        let (_, summary) = read_with(options, log_of(lines).as_bytes(), &mut Marks::default());
        summary.warnings().concat()
    };
    for (lines, words) in [
        (
            &["00:00 [1-1] ERROR:  boom", "00:00 [2-1] STATEMENT:  END"][..],
            "--log-line-prefix",
        ),
        (&["00:00 LOG:  duration: 0.5 ms  bind s: END"], "add %p"),
        (
            &[
                "00:00 [7] LOG:  duration: 0.5 ms  plan:",
                "\tQuery Text: \"END\"",
            ],
            "auto_explain.log_format",
        ),
    ] {
        assert!(warnings(options(), lines).contains(words), "{lines:?}");
    }
    let mut other = options();
    other.prefix = Some("[%p] ".parse().unwrap());
    let line = "00:00 [7] LOG:  duration: 0.5 ms  statement: END";
    assert!(warnings(other, &[line]).contains("no line begins as --log-line-prefix says"));
}
