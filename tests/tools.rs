//! `send`, `normalize` and `demo`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Output, Stdio};

use serde_json::{Value, json};

use crate::support::hosts::succeed;
use crate::support::{Collector, cmdstat, run_with_input, signal, text, wait_for, wait_for_exit};

const EVENT: &str = "{\"command\": \"SELECT 1\", \"duration_ms\": 1}\n";

fn normalize(args: &[&str], input: &[u8]) -> Output {
    run_with_input(cmdstat().arg("normalize").args(args), input)
}

fn commands(output: &Output) -> Vec<String> {
    let command = |line| {
        let record: Value = serde_json::from_str(line).unwrap();
        record["command"].as_str().unwrap().to_owned()
    };
    text(&output.stdout).lines().map(command).collect()
}

fn with_open_input(args: &[&str]) -> Child {
    let mut command = cmdstat();
    command.args(args).stdin(Stdio::piped());
    command.stdout(Stdio::piped()).spawn().unwrap()
}

#[test]
fn normalize_gives_the_fingerprint_that_the_collector_does() {
    let collector = Collector::start(&[]);
    let line = r#"{"command": "select * from T where id in (1,2)", "duration_ms": 1}"#;
    assert!(collector.send(&[], line).status.success());
    collector.wait_for_calls(1);
    let group = &collector.json(&["report"])["commands"][0];
    let printed: Value = serde_json::from_slice(&normalize(&[], line.as_bytes()).stdout).unwrap();
    let command = "SELECT * FROM t WHERE id IN (...)";
    assert_eq!(
        printed,
        json!({"fingerprint": group["fingerprint"], "command": command})
    );
}

#[test]
fn normalize_follows_the_dialect_and_its_departures() {
    let of = |args: &[&str], command: &str| {
        let line = json!({"command": command}).to_string();
        commands(&normalize(args, line.as_bytes())).remove(0)
    };
    assert_eq!(of(&["--dialect", "mysql"], r#"SELECT "a b""#), "SELECT ?");
    assert_eq!(
        of(&["--double-quoted-strings", "on"], r#"SELECT "a b""#),
        "SELECT ?"
    );
    assert_eq!(
        of(&["--backslash-escapes", "on"], r"SELECT 'a\'b', c"),
        "SELECT ?, c"
    );
    let [a, b] = ["TABLE t_2024", "TABLE t_2025"];
    assert_ne!(of(&[], a), of(&[], b));
    assert_eq!(of(&["--fold-suffixes"], a), of(&["--fold-suffixes"], b));
    assert_eq!(
        normalize(&["--dialect", "cobol"], b"").status.code(),
        Some(2)
    );
}

#[test]
fn input_reads_the_same_however_it_was_saved() {
    let saved = "\u{feff}{\"command\": \"é 😀\"}\r\n\r\n  \n\u{feff}{\"command\": \"b\"}";
    let utf16 = |order: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(order).collect();
    for input in [
        saved.into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        let input: Vec<u8> = input;
        let output = normalize(&["--dialect", "raw"], &input);
        assert!(output.status.success(), "{output:?}");
        assert_eq!(commands(&output), ["é 😀", "b"]);
    }
}

#[test]
fn invalid_utf8_in_a_command_is_no_bad_record() {
    let input = b"{\"command\": \"SELECT '\xe9\xff'\"}\n{\"command\": \"SELECT '\\ud800'\"}";
    assert_eq!(commands(&normalize(&[], input)), ["SELECT ?", "SELECT ?"]);
}

#[test]
fn normalize_answers_line_by_line_and_takes_a_closed_pipe_calmly() {
    let mut child = with_open_input(&["normalize"]);
    let mut input = child.stdin.take().unwrap();
    input.write_all(EVENT.as_bytes()).unwrap();
    let mut answer = String::new();
    BufReader::new(child.stdout.take().unwrap())
        .read_line(&mut answer)
        .unwrap();
    assert!(answer.contains("SELECT ?"), "{answer}");
    // A process that another test is starting may hold the pipe open for a moment.
    let status = wait_for("the closed pipe to end it", || {
        let _ = input.write_all(EVENT.as_bytes());
        child.try_wait().unwrap()
    });
    assert!(status.success());
}

#[test]
fn send_names_each_bad_line_without_its_values_and_sends_the_rest() {
    let bad = [
        ("SELECT 'hunter2'", "not a JSON object"),
        (r#"{"command": "hunter2"#, "ends early"),
        (r#"[{"command": "hunter2"}]"#, "an array"),
        ("{}\r{}", "line feed"),
        (r#"{"command": hunter2}"#, "not valid JSON"),
        (r#"{"command": 77177, "duration_ms": 1}"#, "`command`"),
        (r#"{"duration_ms": 1}"#, "`command` is missing"),
        (r#"{"command": "hunter2"}"#, "`duration_ms` is missing"),
        (
            r#"{"command": "a", "duration_ms": "hunter2"}"#,
            "`duration_ms`",
        ),
        (r#"{"command": "a", "duration_ms": -1}"#, "`duration_ms`"),
        (
            r#"{"command": "a", "duration_ms": 1.7e12}"#,
            "`duration_ms`",
        ),
        (
            r#"{"command": "a", "duration_ms": 1, "rows": 1.5}"#,
            "`rows`",
        ),
        (
            r#"{"command": "a", "duration_ms": 1, "user": ["hunter2"]}"#,
            "`user`",
        ),
        (
            r#"{"command": "a", "duration_ms": 1, "dialect": "hunter2"}"#,
            "`dialect`",
        ),
        (
            r#"{"command": "a", "duration_ms": 1, "counters": {"hunter2": -1}}"#,
            "`counters`",
        ),
    ];
    let mut collector = Collector::start(&[]);
    let input: String = bad
        .iter()
        .map(|(line, _)| format!("{line}\n\n{EVENT}"))
        .collect();
    let output = collector.send(&[], &input);
    let said = text(&output.stderr);
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(said.lines().count(), bad.len() + 1, "{said}");
    for ((at, (_, reason)), message) in bad.iter().enumerate().zip(said.lines()) {
        let place = format!("line {}:", 3 * at + 1);
        assert!(
            message.contains(&place) && message.contains(reason),
            "{message}"
        );
    }
    assert!(
        !said.contains("hunter2") && !said.contains("77177"),
        "{said}"
    );
    assert_eq!(collector.stop().calls(), bad.len() as u64);
}

#[test]
fn send_carries_every_field() {
    let mut collector = Collector::start(&[]);
    let line = r#"{"command": "GET k", "dialect": "redis", "duration_ms": 9007199254.740993,
        "rows": 3.0, "error": 1062, "service": "caf\u00e9", "database": 0, "user": null, "pid": 42,
        "nested": true, "counters": {"hits": 5}, "query_id": -2, "unknown": [1]}"#;
    assert!(
        collector
            .send(&[], &line.replace('\n', ""))
            .status
            .success()
    );
    let group = collector.stop().groups.remove(0);
    assert_eq!(
        [&*group.service, &group.database, &group.user],
        ["café", "0", ""]
    );
    assert!(group.command.starts_with("GET") && !group.command.contains('k'));
    assert_eq!((group.nested, group.query_id), (true, Some(u64::MAX - 1)));
    let stats = group.stats;
    assert_eq!(
        (stats.max_ns, stats.rows, stats.slowest.pid),
        (9_007_199_254_740_993, 3, 42)
    );
    assert_eq!(stats.errors_by_code, [("1062".into(), 1)]);
    assert_eq!(stats.counters, [("hits".into(), 5)]);
}

#[test]
fn send_carries_tags_and_plans_and_hides_the_literals_of_an_outline() {
    let mut collector = Collector::start(&[]);
    let line = |(number, route)| {
        let plan =
            format!("Seq Scan on t\n  Filter: (pin = 'hunter{number}' AND id = 7717{number})");
        let tags = json!({"route": route});
        json!({"command": "TABLE t", "duration_ms": 1, "tags": tags, "plan": plan}).to_string()
    };
    let lines = Vec::from_iter(["/cart", "/home", "/cart"].iter().enumerate().map(line));
    assert!(collector.send(&[], &lines.join("\n")).status.success());
    let fingerprint = collector.stop().groups[0].fingerprint;

    let cart = collector.json(&["report", "--tag", "route=/cart"]);
    assert_eq!(cart["commands"][0]["calls"], 2);
    let plans = &collector.json(&["show", &format!("{fingerprint:016x}")])["plans"];
    let outline = "Seq Scan on t\n  Filter: (pin = ? AND id = ?)";
    assert_eq!(plans[0]["outline"], outline);
    assert_eq!(plans[0]["calls"], 3);
    let file = text(&std::fs::read(collector.dir.join("snapshot")).unwrap());
    assert!(file.contains("Seq Scan") && !file.contains("hunter"));
}

#[test]
fn send_delivers_while_its_input_stays_open_and_says_goodbye_on_a_signal() {
    let mut collector = Collector::start(&[]);
    let mut child = with_open_input(&["send", "--to", &collector.address]);
    let mut input = child.stdin.take().unwrap();
    input.write_all(EVENT.as_bytes()).unwrap();
    assert!(collector.wait_for_calls(1).backends.is_empty());
    signal(child.id(), "TERM");
    assert_eq!(wait_for_exit(&mut child).signal(), Some(15));
    assert_eq!(collector.stop().ledger.senders[0].state.name(), "closed");
}

#[test]
fn send_fails_when_nothing_listens_or_the_address_is_wrong() {
    // The port stays taken, and refuses whatever does not come from its peer.
    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    taken.connect(&address).unwrap();
    let send = |to: &str| run_with_input(cmdstat().args(["send", "--to", to]), EVENT.as_bytes());
    let output = send(&address);
    assert_eq!(output.status.code(), Some(1));
    assert!(
        text(&output.stderr).contains("could not send 1 of 1 event"),
        "{output:?}"
    );
    // With its empty label, this name fails before any server is asked.
    let output = send("no..where:5477");
    assert_eq!(output.status.code(), Some(1));
    assert!(
        text(&output.stderr).contains("cannot resolve"),
        "{output:?}"
    );
    let output = send("127.0.0.1");
    assert_eq!(output.status.code(), Some(2));
    assert!(text(&output.stderr).contains("HOST:PORT"), "{output:?}");
}

#[test]
fn send_seals_with_a_key_file() {
    let mut collector = Collector::stopped(&[]);
    let key = collector.temp.path().join("key").display().to_string();
    fs::write(&key, "5a".repeat(32)).unwrap();
    collector.args = vec!["--key-file".into(), key.clone()];
    collector.restart();
    collector.send(&[], EVENT);
    assert!(
        collector
            .send(&["--key-file", &key], EVENT)
            .status
            .success()
    );
    assert_eq!(collector.stop().calls(), 1);
    let said = text(&collector.read(&["report"]).stderr);
    assert!(said.contains("refused as unauthenticated"), "{said}");
}

#[test]
#[cfg(target_os = "linux")]
fn four_senders_at_the_default_pace_lose_nothing_to_a_small_buffer() {
    let mut collector = Collector::start(&["--recv-buffer", "208KiB"]);
    let mut input = String::new();
    for n in 0..25_000 {
        let command = format!("SELECT '{n:200}' FROM t{}", n % 100);
        let line = json!({"command": command, "duration_ms": 1, "pid": n % 5000});
        input += &format!("{line}\n");
    }
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(collector.send(&[], &input).status.success()));
        }
    });
    let snapshot = collector.stop();
    assert_eq!(
        (snapshot.calls(), snapshot.ledger.senders.len()),
        (100_000, 4)
    );
}

#[test]
fn send_does_not_wait_for_ever_for_a_suspended_collector() {
    let collector = Collector::start(&["--recv-buffer", "208KiB"]);
    signal(collector.pid(), "STOP");
    assert!(collector.send(&[], &EVENT.repeat(30_000)).status.success());
    signal(collector.pid(), "CONT");
    assert!(collector.wait_for_calls(1).calls() < 30_000);
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_of_16_mib_arrives_whole_and_a_longer_one_is_counted_as_incomplete() {
    let mut collector = Collector::start(&["--recv-buffer", "208KiB"]);
    let line = |len: usize| {
        let literal = "x".repeat(len - "SELECT '' FROM t".len());
        format!("{{\"command\": \"SELECT '{literal}' FROM t\", \"duration_ms\": 1}}\n")
    };
    let output = collector.send(&[], &(line(16 << 20) + &line((16 << 20) + 1)));
    assert!(output.status.success());
    assert!(
        text(&output.stderr).contains("1 command over 16 MiB"),
        "{output:?}"
    );
    let mut groups = collector.stop().groups;
    groups.sort_by_key(|group| group.incomplete);
    let found: Vec<_> = groups
        .iter()
        .map(|group| (group.incomplete, group.stats.calls))
        .collect();
    assert_eq!(found, [(false, 1), (true, 1)]);
    assert_eq!(&*groups[0].command, "SELECT ? FROM t");
    let output = collector.read(&["report"]);
    assert!(
        text(&output.stdout).contains("[incomplete] SELECT"),
        "{output:?}"
    );
    assert!(
        text(&output.stderr).contains("incomplete text"),
        "{output:?}"
    );
}

#[test]
fn the_demo_reports_a_slow_and_a_failing_statement_and_leaves_nothing() {
    let temp = tempfile::tempdir().unwrap();
    let mut demo = cmdstat();
    demo.args(["demo", "--format", "json"]).current_dir(&temp);
    demo.env("TMPDIR", temp.path()).env("HOME", temp.path());
    let output = demo
        .env("CMDSTAT_KEY_FILE", "not for the demo")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let commands = report["commands"].as_array().unwrap();
    let starting = |start: &str| {
        let is_it = |row: &&Value| row["command"].as_str().unwrap().starts_with(start);
        commands.iter().find(is_it).unwrap()
    };
    assert_eq!(starting("SELECT * FROM products")["rows"], 5400);
    assert_eq!(report["n_plus_ones"][0]["route"], "/cart");
    assert_eq!(report["n_plus_ones"][0]["calls_per_request"], 8.0);
    assert_eq!(
        starting("SELECT name")["slowest"]["route"],
        "/reports/sales"
    );
    let failing = starting("INSERT INTO customers");
    assert_eq!(
        failing["errors_by_code"]["ConstraintViolation"],
        report["totals"]["errors"]
    );
    assert_eq!(report["warnings"], json!([]));
    assert_eq!(fs::read_dir(&temp).unwrap().count(), 0);
}

#[test]
fn the_demo_shows_callers_and_waits_and_can_go_on_with_its_page() {
    let temp = tempfile::tempdir().unwrap();
    let mut demo = cmdstat();
    demo.args(["demo", "--serve"]).env("TMPDIR", temp.path());
    let mut child = (demo.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()).unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
    let address = said.find_map(|line| {
        Some(
            line.ok()?
                .split_once("http://")?
                .1
                .split_once('/')?
                .0
                .to_owned(),
        )
    });
    let address = address.unwrap();
    let calls = || {
        let (mut stream, mut reply) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(
            stream,
            "GET /api/v1/report HTTP/1.0\r\nHost: {address}\r\n\r\n"
        )
        .unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let report: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
        report["totals"]["calls"].as_u64().unwrap()
    };
    let first = calls();
    wait_for("more calls", || (calls() > first).then_some(()));
    signal(child.id(), "INT");
    let shown = text(&child.wait_with_output().unwrap().stdout);
    for part in ["likely N+1: /cart", "PER REQUEST", "Lock:database"] {
        assert!(shown.contains(part), "{shown}");
    }
    assert!(TcpStream::connect(&address).is_err());
    assert_eq!(fs::read_dir(&temp).unwrap().count(), 0);
}

/// The README starts the demo so. A real `cargo run` would replace the binary under other tests.
#[test]
fn cargo_run_chooses_cmdstat_among_the_workspace_s_binaries() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--format-version=1"]);
    let metadata: Value = serde_json::from_str(&succeed(&mut cargo, "")).unwrap();
    let packages = metadata["packages"].as_array().unwrap().iter();
    let chosen = Vec::from_iter(packages.filter_map(|package| package["default_run"].as_str()));
    assert_eq!(chosen, ["cmdstat"]);
}

#[test]
fn an_interrupted_demo_leaves_no_file_and_no_collector() {
    let temp = tempfile::tempdir().unwrap();
    let mut demo = cmdstat();
    demo.arg("demo").env("TMPDIR", temp.path());
    let mut child = demo.stderr(Stdio::piped()).spawn().unwrap();
    let mut said = String::new();
    BufReader::new(child.stderr.as_mut().unwrap())
        .read_line(&mut said)
        .unwrap();
    signal(child.id(), "INT");
    assert_eq!(wait_for_exit(&mut child).signal(), Some(2));
    assert_eq!(fs::read_dir(&temp).unwrap().count(), 0);
    let address = said.split_whitespace().last().unwrap();
    wait_for("the collector's port", || UdpSocket::bind(address).ok());
}
