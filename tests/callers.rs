//! Who runs a command: applications and tags as dimensions, and statements beside their requests.

use std::fs;
use std::time::Duration;

use cmdstat_client::{Event, Labels};
use cmdstat_protocol::datagram::{self, Definition, Digest, Encoder, MAX_LEN};
use serde_json::{Value, json};

use crate::support::shop::{self, PRODUCT};
use crate::support::wire::Wire;
use crate::support::{Collector, text, wait_for};

/// A collector that has counted the shop twice: 20 products a cart in `web`, and 2 in `api`.
fn busy_shop(flags: &[&str]) -> Collector {
    let collector = Collector::start(flags);
    let client = collector.client();
    let events = shop::serve(&client, "web", 20) + shop::serve(&client, "api", 2);
    client.close();
    collector.wait_for_calls(events);
    collector
}

/// Some fields of each row, in one order.
fn fields(rows: &Value, pointers: &[&str]) -> Vec<Value> {
    let of_row = |row: &Value| Value::from_iter(pointers.iter().map(|at| row.pointer(at).cloned()));
    let mut rows = Vec::from_iter(rows.as_array().unwrap().iter().map(of_row));
    rows.sort_by_key(Value::to_string);
    rows
}

fn printed(collector: &Collector, args: &[&str]) -> String {
    let output = collector.read(args);
    assert!(output.status.success(), "{output:?}");
    text(&output.stdout)
}

#[test]
fn a_statement_is_split_exactly_live_in_a_window_and_after_a_restart() {
    let mut collector = busy_shop(&["--history-period", "1s"]);
    let expected = [
        json!(["api", {"route": "/cart"}, 20]),
        json!(["api", {"route": "/home"}, 10]),
        json!(["web", {"route": "/cart"}, 200]),
        json!(["web", {"route": "/home"}, 10]),
    ];
    for _ in 0..2 {
        for window in [&[][..], &["--since", "1h"]] {
            let split = [
                "report",
                "--match",
                "product",
                "--by",
                "application,route,job",
            ];
            let rows = &collector.json(&[&split, window].concat())["commands"];
            assert_eq!(fields(rows, &["/application", "/tags", "/calls"]), expected);
            assert_eq!(rows[0]["p99_ms"], 1.0);
        }
        // The released reader has the group whole, and once.
        let snapshot = collector.stop();
        let own = snapshot
            .groups
            .iter()
            .filter(|group| &*group.command == PRODUCT);
        assert_eq!(Vec::from_iter(own.map(|group| group.stats.calls)), [240]);
        collector.restart();
    }
}

#[test]
fn filters_choose_by_application_tag_and_dialect_and_leave_texts_out() {
    let collector = busy_shop(&["--tag-key", "tenant"]);
    for (filter, calls) in [
        ("--application api", 70),
        ("--tag route=/cart", 240),
        ("--tag route=/cart --tag route=/home --application web", 230),
        ("--tag route=/cart --tag tenant=a", 110),
        ("--tag route=", 40),
        ("--dialect HTTP", 40),
        ("--dialect postgres --exclude SESSION", 240),
        ("--exclude product --exclude session", 40),
    ] {
        let report =
            collector.json(&[&["report"][..], &Vec::from_iter(filter.split(' '))].concat());
        let rows = report["commands"].as_array().unwrap().iter();
        assert_eq!(
            rows.map(|row| row["calls"].as_u64().unwrap()).sum::<u64>(),
            calls,
            "{filter}"
        );
    }
    let csv = printed(
        &collector,
        &[
            "report", "--by", "tenant", "--match", "product", "--format", "csv",
        ],
    );
    assert!(
        csv.starts_with("fingerprint,command,tenant,calls,") && csv.contains("?,b,120,"),
        "{csv}"
    );
}

#[test]
fn a_key_that_cannot_be_a_dimension_is_refused_with_the_reason() {
    let collector = busy_shop(&[]);
    for (args, cause) in [
        ("report --by tenant", "--tag-key tenant"),
        ("report --tag tenant=a", "--tag-key tenant"),
        ("report --tag route", "KEY=VALUE"),
        ("report --tag user=x", "no tag"),
        ("report --by traceparent", "never a dimension"),
        ("report --dialect oracle", "unknown dialect"),
        ("collect --tag-key trace_id", "never a dimension"),
        ("collect --tag-key a,b,c,d,e,f,g,h,i", "up to 8 keys"),
    ] {
        let output = collector.read(&Vec::from_iter(args.split(' ')));
        assert_eq!(output.status.code(), Some(2), "{args}");
        assert!(text(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn statements_have_their_calls_per_request_and_are_never_added_to_their_requests() {
    let collector = busy_shop(&[]);
    let report = collector.json(&["report", "--by", "route", "--dialect", "postgres"]);
    let pointers = [
        "/tags/route",
        "/calls_per_request",
        "/share_of_request_time",
        "/n_plus_one",
    ];
    let expected = [
        json!(["/cart", 1.0, 0.01, false]),
        json!(["/cart", 11.0, 0.11, true]),
        json!(["/home", 1.0, 0.01, false]),
        json!(["/home", 1.0, 0.01, false]),
    ];
    assert_eq!(fields(&report["commands"], &pointers), expected);
    assert_eq!(
        fields(&report["n_plus_ones"], &["/route", "/command"]),
        [json!(["/cart", PRODUCT])]
    );
    // The released field is the sum of everything.
    assert_eq!(report["totals"]["total_ms"], 4280.0);
    assert_eq!(
        report["totals"]["requests"],
        json!({"calls": 40, "errors": 0, "total_ms": 4000.0})
    );

    let table = printed(&collector, &["report"]);
    let heading = "280 statements, 280 ms in all; 40 requests, 4.00 s in all";
    assert!(
        table.starts_with(heading) && !table.contains("4.28"),
        "{table}"
    );
    let product = table.lines().find(|line| line.ends_with(PRODUCT)).unwrap();
    assert!(
        product.contains("85.7%") && table.contains("likely N+1: /cart"),
        "{table}"
    );
    let route = printed(&collector, &["report", "--tag", "route=/cart"]);
    assert!(
        route.contains("route /cart: 20 requests") && route.contains("N+1? 11.0"),
        "{route}"
    );

    let callers = &collector.json(&["show", "product"])["callers"];
    assert_eq!(
        fields(callers, &["/application", "/tags/route", "/calls"])[2],
        json!(["web", "/cart", 200])
    );
    let statements = &collector.json(&["show", "GET /cart"])["statements"];
    assert_eq!(
        fields(statements, &["/calls_per_request", "/calls"]),
        [json!([1.0, 20]), json!([11.0, 220])]
    );
    assert!(printed(&collector, &["show", "GET /cart"]).contains(PRODUCT));
}

#[test]
fn a_flood_of_routes_folds_and_leaves_the_steady_routes_and_applications_exact() {
    let collector = Collector::start(&["--history-period", "1s"]);
    let client = collector.client();
    let backends = ["one", "two"].map(|name| client.backend(Labels::new().application(name)));
    for number in 0..60_000_usize {
        let unique = format!("/item/{number}");
        let route = if number % 10 < 8 {
            &unique
        } else {
            ["/a", "/b"][number / 10 % 2]
        };
        backends[number % 2]
            .record(Event::new("SELECT 1", Duration::from_micros(5)).tags(&[("route", route)]));
        if number % 20_000 == 19_999 {
            collector.wait_for_calls(number as u64 + 1);
        }
    }
    for window in [&[][..], &["--since", "1h"]] {
        let steady = [
            "report",
            "--by",
            "application,route",
            "--tag",
            "route=/a",
            "--tag",
            "route=/b",
        ];
        let report = collector.json(&[&steady, window].concat());
        assert_eq!(
            fields(&report["commands"], &["/calls"]),
            vec![json!([3000]); 4]
        );
        assert!(
            report["unattributed"]["calls"].as_u64() > Some(47_000),
            "{report}"
        );
        let applications = collector.json(&[&["report", "--by", "application"], window].concat());
        assert_eq!(
            fields(&applications["commands"], &["/calls"]),
            vec![json!([30_000]); 2]
        );
    }
    assert!(collector.snapshot().health.parts_folded > 47_000);
}

#[test]
fn the_log_has_the_tags_and_the_trace_id_in_each_format_and_no_other_key_reaches_a_file() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    for (format, expected) in [
        (
            "jsonl",
            format!(r#""tags":{{"route":"/a,\"b","job":"j"}},"trace_id":"{TRACE}""#),
        ),
        (
            "csv2",
            format!(r#","{{""route"":""/a,\""b"",""job"":""j""}}",{TRACE}"#),
        ),
        (
            "text",
            format!(r",route=/a\x{{2c}}\x{{22}}b,job=j,trace_id={TRACE} LOG"),
        ),
    ] {
        let mut collector =
            Collector::stopped(&["--log-format", format, "--log-min-duration", "0"]);
        let log = collector.temp.path().join("log");
        collector
            .args
            .extend(["--log".into(), format!("file:{}", log.display())]);
        collector.restart();
        let comment = format!(
            "/*password='hunter2',route='%2Fa%2C%22b%3Fkey=hunter2',traceparent='00-{TRACE}-1-01'*/"
        );
        let line = |command: String| json!({"command": command, "duration_ms": 1, "tags": {"job": "j", "card": "hunter2"}});
        // The second is so long that it comes in chunks, and is normalised by another thread.
        let lines = [1, 100_000]
            .map(|len| line(format!("SELECT '{}' {comment}", "x".repeat(len))).to_string());
        assert!(collector.send(&[], &lines.join("\n")).status.success());
        collector.wait_for_calls(2);
        let row = &collector.json(&["report", "--by", "route,job"])["commands"][0];
        assert_eq!(
            (&row["calls"], &row["tags"]["job"]),
            (&json!(2), &json!("j"))
        );
        assert_eq!(row["slowest"]["traceparent"], format!("00-{TRACE}-1-01"));
        collector.stop();
        let written = fs::read_to_string(&log).unwrap();
        assert_eq!(
            written
                .to_lowercase()
                .matches(&expected.to_lowercase())
                .count(),
            2,
            "{written}"
        );
        for file in fs::read_dir(&collector.dir)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .chain([log])
        {
            assert!(
                !text(&fs::read(&file).unwrap_or_default()).contains("hunter2"),
                "{file:?}"
            );
        }
    }
}

#[test]
fn events_that_wait_for_their_text_keep_their_tags() {
    let mut collector = Collector::start(&[]);
    let client = collector.client();
    let backend = client.backend(Labels::new());
    let statement = "SELECT a_text_that_is_long_enough_to_be_named_by_its_digest /*job='j'*/";
    let run = |route| {
        backend.record(Event::new(statement, Duration::from_millis(1)).tags(&[("route", route)]));
        client.flush();
    };
    (0..10).for_each(|_| run("/before"));
    collector.wait_for_calls(10);
    collector.stop();
    collector.restart();
    ["/a", "/b", "/b"].into_iter().for_each(run);
    let rows = wait_for("the text to come again", || {
        let report = collector.json(&["report", "--by", "route,job"]);
        (report["totals"]["calls"] == 13)
            .then(|| fields(&report["commands"], &["/tags/route", "/tags/job", "/calls"]))
    });
    assert_eq!(
        rows,
        [
            json!(["/a", "j", 1]),
            json!(["/b", "j", 2]),
            json!(["/before", "j", 10])
        ]
    );
}

/// Thirty runs of a statement, each slower than the last and with a trace context of its own in a
/// comment. Every third has a route of its own too.
mod traced {
    use super::{Collector, Value, fields, fs, json};

    pub const RUNS: std::ops::Range<u64> = 0..30;

    pub fn statement() -> String {
        format!(
            "SELECT {:2000} FROM carts /*job='j',action='early'*/ ",
            "total"
        )
    }

    fn trace(run: u64) -> String {
        format!("00-{run:032x}-00f067aa0ba902b7-01")
    }

    pub fn comment(run: u64) -> String {
        let (route, trace) = (["a", "b"][run as usize % 2], trace(run));
        format!("/*action='late',job='',route='%2F{route}',traceparent='{trace}'*/;")
    }

    pub fn own_tags(run: u64) -> &'static [(&'static str, &'static str)] {
        &[("route", "/own")][..usize::from(run.is_multiple_of(3))]
    }

    /// Checks what collectors with and without literals make of the runs that `send` sends.
    pub fn check(send: impl Fn(&Collector)) {
        for keeps_literals in [false, true] {
            let mut collector = Collector::stopped(&[]);
            let log = collector.temp.path().join("log");
            if keeps_literals {
                let flags = [
                    "--keep-literals",
                    "--log-min-duration=0",
                    "--log-format=jsonl",
                ];
                collector.args.extend(flags.map(String::from));
                collector.args.push(format!("--log=file:{}", log.display()));
            }
            collector.restart();
            send(&collector);
            let bytes = collector.wait_for_calls(30).health.bytes;
            assert!(bytes < 30 * 1000, "the statement travelled whole");

            let rows = &collector.json(&["report", "--by", "route,job,action"])["commands"];
            let expected = [("/a", 28), ("/b", 29), ("/own", 27)].map(|(route, slowest)| {
                json!([{"route": route, "job": "j", "action": "late"}, 10, trace(slowest)])
            });
            assert_eq!(
                fields(rows, &["/tags", "/calls", "/slowest/traceparent"]),
                expected
            );
            let command = |run| statement() + &comment(run);
            let (rows, slowest) = (
                &collector.json(&["report"])["commands"],
                keeps_literals.then(|| command(29)),
            );
            assert_eq!(
                fields(rows, &["/calls", "/slowest/text"]),
                [json!([30, slowest])]
            );
            collector.stop();
            if keeps_literals {
                let written = fs::read_to_string(&log).unwrap();
                let records = written.lines().map(|line| line.parse::<Value>().unwrap());
                let mut expected =
                    Vec::from_iter(RUNS.map(|run| json!([command(run), format!("{run:032x}")])));
                expected.sort_by_key(Value::to_string);
                assert_eq!(
                    fields(&records.collect(), &["/command", "/trace_id"]),
                    expected
                );
            }
        }
    }
}

#[test]
fn a_comment_that_travels_apart_from_its_statement_counts_as_one_within_it() {
    traced::check(|collector| {
        let client = collector.client();
        let backend = client.backend(Labels::new());
        for run in traced::RUNS {
            let text = traced::statement() + &traced::comment(run);
            let event = Event::new(&text, Duration::from_millis(run + 1));
            backend.record(event.tags(traced::own_tags(run)));
            client.flush();
        }
    });
}

#[test]
fn such_a_comment_waits_with_its_event_for_the_statement() {
    traced::check(|collector| {
        let (mut wire, statement) = (Wire::to(&collector.address, 1), traced::statement());
        let (digest, mut encoder) = (Digest::of(statement.as_bytes()), Encoder::new(MAX_LEN));
        let (labels, text) = (
            encoder.labels(&Default::default()),
            encoder.reference(&digest),
        );
        for run in traced::RUNS {
            let tags = Some(encoder.tags(traced::own_tags(run).iter().copied()));
            encoder.event(&datagram::Event {
                labels,
                text,
                tags,
                duration_ns: run + 1,
                comment: traced::comment(run).as_bytes(),
                ..Default::default()
            });
        }
        wire.header.events = 30;
        (wire.socket.send(encoder.finish(&wire.header, None))).unwrap();
        encoder.restart(MAX_LEN);
        encoder.definition(&Definition {
            digest,
            len: statement.len() as u16,
            bytes: statement.as_bytes(),
            ..Definition::default()
        });
        wire.header.sequence += 1;
        (wire.socket.send(encoder.finish(&wire.header, None))).unwrap();
    });
}
