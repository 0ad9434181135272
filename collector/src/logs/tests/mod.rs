//! Each format, from small logs that have its traps.

mod postgres;

use cmdstat_protocol::snapshot::Episode;
use jiff::tz::TimeZone;

use super::marks::{Marks, Tracker};
use super::{Calendar, Entry, Options, Parser, Sink, Summary};
use crate::model::human::duration;
use crate::model::value::Time;
use crate::normalize::Normalizer;

/// A line for each entry, and the episodes.
#[derive(Default)]
struct Found(Vec<String>, Vec<Episode>);

impl Sink for Found {
    fn entry(&mut self, entry: &Entry<'_>) {
        let (labels, text) = (entry.labels, |bytes| {
            String::from_utf8_lossy(bytes).into_owned()
        });
        let mut normalizer = Normalizer::new(Default::default());
        let mut words = vec![
            Time(entry.ended_ns)
                .timestamp()
                .strftime("%m-%d %H:%M:%S")
                .to_string(),
            format!(
                "{}@{}/{}[{}]",
                text(labels.user),
                text(labels.database),
                text(labels.application),
                labels.pid
            ),
            duration(entry.duration_ns as f64),
            normalizer
                .normalize(entry.text, labels.syntax)
                .text()
                .into(),
        ];
        words.extend(entry.error.into_iter().chain(entry.wait).map(String::from));
        words.extend(
            (entry.counters.iter().filter(|(_, sum)| *sum > 0))
                .map(|(name, sum)| format!("{name}={sum}")),
        );
        words.extend((!entry.plan.is_empty()).then(|| entry.plan.replace('\n', ">")));
        self.0.push(words.join(" | "));
    }

    fn episode(&mut self, episode: Episode) {
        self.1.push(episode);
    }
}

fn options() -> Options {
    Options {
        calendar: Calendar::new(Some(TimeZone::UTC), Some(2029)),
        ..Options::default()
    }
}

fn read_with(options: Options, log: &[u8], marks: &mut Marks) -> (Found, Summary) {
    let (mut parser, mut tracker, mut found) =
        (Parser::new(options), Tracker::default(), Found::default());
    parser.counted_until = tracker.take(log, marks).unwrap();
    parser.read(log, &mut found).unwrap();
    let counted_until = parser.finish(&mut found).unwrap();
    tracker.mark(marks, "log", counted_until, None);
    found.0.sort();
    (found, parser.summary)
}

fn read(log: impl AsRef<[u8]>) -> (Found, Summary) {
    read_with(options(), log.as_ref(), &mut Marks::default())
}

fn file(name: &str) -> Vec<u8> {
    std::fs::read(format!(
        "{}/tests/data/logs/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

const LOGS: [(&str, &[&str]); 10] = [
    (
        "extended.log",
        &[
            "01-02 02:04:05 | @/[8] | 0 | ALTER | 42601",
            "01-02 02:04:05 | @/[8] | 0 | INSERT INTO users VALUES (?) | 23505",
            "01-02 02:04:05 | @/[8] | 3.00 ms | UPDATE orders SET note = ?",
            "01-02 02:04:05 | app@shop/web one[7] | 1.00 ms | SELECT * FROM orders WHERE id = ?",
            "01-02 02:04:05 | app@shop/web one[7] | 50.0 µs | SELECT ?",
        ],
    ),
    (
        "causes.log",
        &[
            "01-02 03:04:00 | ann@shop/[11] | 500 µs | UPDATE orders SET paid = ?",
            "01-02 03:04:05 | bob@shop/[12] | 4.00 s | ALTER TABLE orders ADD note text",
            "01-02 03:04:05 | bob@shop/[12] | 4.00 s | ALTER TABLE orders ADD note text | Lock:relation",
            "01-02 03:05:07 | ann@shop/[11] | 51.0 ms | SELECT * FROM orders WHERE note = ? ORDER BY total | temp_bytes=8192 | temp_files=1 | Sort>  Seq Scan on orders",
            "01-02 03:06:09 | ann@shop/[11] | 7.00 ms | SELECT ? FROM users | Index Scan using by_email on users",
        ],
    ),
    (
        "server.csv",
        &[
            "01-01 21:34:05 | app@shop/web[7] | 0 | SELECT ? / ? | 22012",
            r#"01-01 21:34:05 | app@shop/web[7] | 500 µs | SELECT "Total" FROM t WHERE a = ?"#,
        ],
    ),
    (
        "syslog.log",
        &[
            "01-01 00:00:03 | app@shop/[7] | 250 µs | COMMIT",
            "12-31 23:59:59 | app@shop/[7] | 500 µs | SELECT a FROM t WHERE b = ? AND c",
            "12-31 23:59:59 | app@shop/[8] | 0 | DELETE FROM t | 40P01",
        ],
    ),
    (
        "heroku.log",
        &[
            "01-02 03:04:05 | app@shop/web one[71] | 2.50 s | SELECT a FROM t",
            "01-02 03:04:06 | ops@/[72] | 0 | COMMIT | 40001",
        ],
    ),
    (
        "cloudsql.json",
        &[
            "01-02 03:04:05 | app@shop/[7] | 0 | SELECT ? / ? | 22012",
            "01-02 03:04:06 | app@shop/[7] | 500 µs | SELECT a FROM t WHERE b = ?",
        ],
    ),
    (
        "azure.json",
        &[
            "01-02 03:04:05 | @/[26] | 500 µs | SELECT a FROM t",
            "01-02 03:04:06 | @/[0] | 250 µs | COMMIT",
        ],
    ),
    (
        "cnpg.json",
        &["01-02 03:04:05 | app@shop/web[7] | 500 µs | SELECT a FROM t"],
    ),
    (
        "slow.log",
        &[
            "01-02 03:04:05 | app@shop/[8] | 2.00 s | SELECT a FROM t WHERE b = ? | lock_time_us=300 | rows_examined=500",
            "01-02 03:04:07 | app@shop/[8] | 1.00 s | SELECT",
            "01-02 03:04:11 | ops@crm/[9] | 1.50 s | INSERT INTO users VALUES (?) | 1062",
            "01-02 03:05:00 | ops@crm/[0] | 1.00 s | SET | 1064",
            "01-02 03:05:01 | ops@crm/[0] | 1.00 s | administrator command: Quit",
        ],
    ),
    (
        "events.jsonl",
        &[
            "01-02 03:04:05 | @shop/[0] | 1.50 ms | SELECT ?",
            "01-02 03:04:06 | @/[0] | 20.0 ms | GET /carts/? | 500",
        ],
    ),
];

#[test]
fn each_format_gives_its_calls_and_no_text_forges_one() {
    let wrong = LOGS
        .iter()
        .map(|(name, expected)| (name, read(file(name)).0.0, expected));
    let wrong = Vec::from_iter(
        wrong
            .filter(|(_, found, expected)| found != *expected)
            .map(|(name, found, _)| (name, found)),
    );
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn line_endings_of_windows_and_a_byte_order_mark_change_nothing() {
    for (name, expected) in LOGS {
        let saved = format!(
            "\u{feff}{}",
            String::from_utf8(file(name)).unwrap().replace('\n', "\r\n")
        );
        assert_eq!(read(saved).0.0, expected, "{name}");
    }
}

#[test]
fn a_log_that_is_read_as_it_grows_counts_each_call_once() {
    // An export with the newest first does not grow, and a cut string of MySQL's looks like an error.
    for (name, expected) in LOGS
        .into_iter()
        .filter(|(name, _)| !matches!(*name, "cloudsql.json" | "slow.log"))
    {
        let log = file(name);
        for len in 1..=log.len() {
            let mut marks = Marks::default();
            let counted = [&log[..len], &log, &log]
                .map(|part| read_with(options(), part, &mut marks).0.0.len());
            assert_eq!(
                (counted[0] + counted[1], counted[2]),
                (expected.len(), 0),
                "{name} cut at {len}"
            );
        }
    }
}

#[test]
fn a_cut_last_record_is_left_out_and_reported() {
    for (name, end) in [
        ("extended.log", "VALUES ('hun"),
        ("server.csv", "SELECT 1 /"),
        ("slow.log", "command: Qu"),
        ("cnpg.json", "SELECT a"),
    ] {
        let (log, whole) = (
            String::from_utf8(file(name)).unwrap(),
            read(file(name)).0.0.len(),
        );
        let (found, summary) = read(&log[..log.find(end).unwrap() + end.len()]);
        assert_eq!(found.0.len(), whole - 1, "{name}");
        assert!(
            summary
                .warnings()
                .concat()
                .contains("last record is left out"),
            "{name}"
        );
    }
}

#[test]
fn a_lock_wait_makes_an_episode_with_its_holder() {
    let (Found(_, episodes), _) = read(file("causes.log"));
    let [episode] = &episodes[..] else {
        panic!("{episodes:?}")
    };
    assert_eq!(
        (episode.blocker.pid, &*episode.blocker.command),
        (11, "UPDATE orders SET paid = ?")
    );
    assert_eq!(
        (
            episode.blocked,
            episode.blocked_ns,
            &episode.victims[0].pids[..]
        ),
        (1, 4_000_000_000, &[12][..])
    );
}

const STATEMENT: &str = "LOG:  duration: 0.500 ms  statement: SELECT 1\n";

#[test]
fn the_fields_of_any_prefix_are_found() {
    for (prefix, who) in [
        ("2030-01-02 03:04:05.678 UTC [7] ", "@/[7]"),
        (
            "2030-01-02 03:04:05 UTC [7] my-app@my-db ",
            "my-app@my-db/[7]",
        ),
        ("2030-01-02 03:04:05 UTC [7-3] app@shop ", "app@shop/[7]"),
        (
            "2030-01-02 04:04:05 +01 [7]: [3-1] user=app,db=shop,app=JDBC Driver (v2),client=::1 ",
            "app@shop/JDBC Driver (v2)[7]",
        ),
        (
            "2030-01-02 03:04:05 UTC [7] db=[unknown],user=[unknown],app=[unknown] ",
            "@/[7]",
        ),
        (
            "2030-01-02 03:04:05 UTC [7] db=shop user=app app=psql ",
            "app@shop/psql[7]",
        ),
        (
            "2030-01-02 03:04:05 UTC [7] db=shop user=app app= ",
            "app@shop/[7]",
        ),
        (
            "[2030-01-02 03:04:05 UTC] [pid:7] [user:app] [db:shop] [app:a b] ",
            "app@shop/a b[7]",
        ),
        (
            "2030-01-02 03:04:05 UTC:db.example(5000):app@shop:[7]:",
            "app@shop/[7]",
        ),
        ("2030-01-02 03:04:05 UTC-70ddcc25.7-", "@/[7]"),
        ("7 1893553445.678 3/17 0 00000 app@shop|", "app@shop/[7]"),
        (
            "<2030-01-02 01:00:00 UTC 2030-01-02 03:04:05.678 UTC 7> app@shop",
            "app@shop/[7]",
        ),
        ("2030-01-02 03:04:05 UTC [3-1] app@shop 7 ", "app@shop/[7]"),
        ("2030-01-02 03:04:05 UTC [7-1] app@shop ", "app@shop/[7]"),
        ("2030-01-02 03:04:05 UTC [0] [7] ", "@/[7]"),
        ("2030-01-02 03:04:05 UTC,7,idle in transaction,", "@/[7]"),
    ] {
        let expected = format!("01-02 03:04:05 | {who} | 500 µs | SELECT ?");
        assert_eq!(
            read(prefix.to_owned() + STATEMENT).0.0,
            [expected],
            "{prefix}"
        );
    }
}

#[test]
fn a_given_prefix_names_the_fields_that_cannot_be_told_apart() {
    let log = format!("2030-01-02 03:04:05 UTC 7 shop app      my tool 00000 {STATEMENT}");
    assert!(
        read(&log)
            .1
            .warnings()
            .concat()
            .contains("--log-line-prefix")
    );
    let prefix = Some("'%t %p %q%d %-8u %a %e '".parse().unwrap());
    let (found, summary) = read_with(
        Options {
            prefix,
            ..options()
        },
        log.as_bytes(),
        &mut Marks::default(),
    );
    assert_eq!(
        found.0,
        ["01-02 03:04:05 | app@shop/my tool[7] | 500 µs | SELECT ?"]
    );
    assert!(summary.warnings().is_empty());
}

#[test]
fn an_application_s_name_forges_no_record() {
    let line = |name: &str| format!("2030-01-02 03:04:05 UTC [7] app={name},client=x {STATEMENT}");
    let (found, _) = read(line("web") + &line("x LOG:  duration: 9 ms  statement: DROP"));
    assert!(
        found.0.len() == 2
            && found
                .0
                .iter()
                .all(|line| line.ends_with("500 µs | SELECT ?")),
        "{:?}",
        found.0
    );
}

#[test]
fn in_a_log_of_slow_statements_a_slow_bind_alone_is_a_call_and_the_report_says_what_it_covers() {
    let line = |step: &str, table: &str| {
        format!(
            "2030-01-02 03:04:05 UTC [7] LOG:  duration: 300.000 ms  {step} <unnamed>: SELECT {table}\n"
        )
    };
    let (found, summary) = read(
        [
            line("bind", "a"),
            line("parse", "b"),
            line("execute", "b"),
            line("parse", "c"),
        ]
        .concat(),
    );
    let ends = Vec::from_iter(
        found
            .0
            .iter()
            .map(|line| line.split_once("] | ").unwrap().1),
    );
    assert_eq!(
        ends,
        [
            "300 ms | SELECT a",
            "300 ms | SELECT c",
            "600 ms | SELECT b"
        ]
    );
    assert!(summary.limits()[0].contains("only slow statements"));
    assert!(read(file("extended.log")).1.limits().is_empty());
}

#[test]
fn a_log_that_gives_nothing_says_why() {
    let start = "2030-01-02 03:04:05 UTC [7] ";
    for (log, words) in [
        (String::new(), "it is empty"),
        (format!("{start}LOG:  statement: SELECT 1\n"), "set log_min_duration_statement"),
        (format!("{start}LOG:  duration: 0.100 ms\n"), "rather than log_duration"),
        (format!("{start}LOG:  Dauer: 0.100 ms  Anweisung: SELECT 1\n"), "lc_messages"),
        (format!("{start}LOG:  durée : 0.100 ms, instruction : SELECT 1\n"), "lc_messages"),
        (format!("{start}СООБЩЕНИЕ:  продолжительность: 0.100 мс\n"), "lc_messages"),
        ("10.0.0.1 - - [02/Jan/2030:03:04:05 +0000] \"GET / HTTP/1.1\" 200 5\n".into(), "no log that import knows"),
        ("2030-01-02 03:04:05,678 ERROR: it broke\n".into(), "no log that import knows"),
        ("Jan  2 03:04:05 host sshd[7]: Accepted a key\n".into(), "no log that import knows"),
        ("{\"level\": \"info\", \"message\": \"started\"}\n".into(), "no log that import knows"),
        ("mysqld, Version: 8.4.0 (GPL). started with:\n2030-01-02T03:04:05Z\t8 Query\tSELECT 1\n".into(), "long_query_time"),
        ("{\"command\": \"SELECT 1\", \"duration_ms\": 1}\n".into(), "no `time`"),
    ] {
        let (found, summary) = read(&log);
        assert!(found.0.is_empty() && summary.warnings().concat().contains(words), "{log}: {:?}", summary.warnings());
    }
}

#[test]
fn an_ambiguous_zone_needs_a_flag_and_an_hour_that_comes_twice_does_not() {
    let log = |time: &str| format!("{time} [7] {STATEMENT}");
    let error = Parser::new(Options::default()).read(
        log("2030-01-02 03:04:05 CST").as_bytes(),
        &mut Found::default(),
    );
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("CST is ambiguous: name the server's zone with --timezone")
    );
    for (zone, time, expected) in [
        ("Asia/Shanghai", "2030-01-02 08:00:00 CST", "01-02 00:00:00"),
        (
            "America/Chicago",
            "2030-11-03 01:30:00 CDT",
            "11-03 06:30:00",
        ),
        (
            "America/Chicago",
            "2030-11-03 01:30:00 CST",
            "11-03 07:30:00",
        ),
        (
            "America/Chicago",
            "2030-01-02 01:30:00 UTC",
            "01-02 01:30:00",
        ),
    ] {
        let calendar = Calendar::new(TimeZone::get(zone).ok(), None);
        let (found, _) = read_with(
            Options {
                calendar,
                ..options()
            },
            log(time).as_bytes(),
            &mut Marks::default(),
        );
        assert!(found.0[0].starts_with(expected), "{time}: {:?}", found.0);
    }
}

#[test]
fn a_quote_within_a_name_of_mysql_s_opens_no_string_wherever_it_stands() {
    for len in 1..100 {
        let statement = format!("SELECT `a`, `{}'s` FROM t", "b".repeat(len));
        let log = format!("# Time: 2030-01-02T03:04:05Z\n# Query_time: 1.0\n{statement};\n");
        let (Found(found, _), _) = read(log);
        assert!(found[0].ends_with(&statement), "{found:?}");
    }
}
