//! `cmdstat import`: files, directories, and what the readers make of them.

mod follow;
mod servers;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::support::{Collector, cmdstat, run_with_input, text};

const LOGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/logs");

/// A statement a second, from so many seconds after 10:00 on a day long ago.
fn lines(seconds: std::ops::Range<u64>, ms: f64) -> String {
    let line = |second: u64| {
        let time = format!(
            "2011-03-04 {}:{:02}:{:02}.000 UTC",
            10 + second / 3600,
            second / 60 % 60,
            second % 60
        );
        format!(
            "{time} [{}] app@shop LOG:  duration: {ms:.3} ms  statement: SELECT * FROM orders WHERE id = {second}\n",
            7 + second % 3
        )
    };
    seconds.map(line).collect()
}

fn run_in(folder: &Path, args: &[&str]) -> Output {
    cmdstat()
        .args(args)
        .current_dir(folder)
        .env("TZ", "UTC")
        .output()
        .unwrap()
}

/// What it said on standard error.
#[track_caller]
fn import(folder: &Path, files: &[&str]) -> String {
    let output = run_in(folder, &[&["import", "--dir", "stats"], files].concat());
    assert!(
        output.status.success() && output.stdout.is_empty(),
        "{output:?}"
    );
    text(&output.stderr)
}

#[track_caller]
fn printed(folder: &Path, args: &[&str]) -> Value {
    let output = run_in(folder, &[args, &["--format", "json"]].concat());
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[track_caller]
fn calls(folder: &Path, window: &[&str]) -> Value {
    printed(folder, &[&["report", "--dir", "stats"], window].concat())["totals"]["calls"].take()
}

fn calls_by_command(report: &Value) -> BTreeMap<String, u64> {
    let rows = report["commands"].as_array().unwrap().iter();
    rows.map(|row| {
        (
            row["command"].as_str().unwrap().into(),
            row["calls"].as_u64().unwrap(),
        )
    })
    .collect()
}

fn packed(program: &str, plain: &str) -> Vec<u8> {
    run_with_input(&mut Command::new(program), plain.as_bytes()).stdout
}

#[test]
fn without_a_directory_it_prints_the_report_in_any_format_and_leaves_nothing() {
    let temp = tempfile::tempdir().unwrap();
    let log = format!("{LOGS}/extended.log");
    let print = |args: &[&str]| {
        let output = cmdstat()
            .args(["import", &log])
            .args(args)
            .env("TMPDIR", temp.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        (text(&output.stdout), text(&output.stderr))
    };
    let (table, said) = print(&["--by", "route"]);
    assert!(
        table.starts_with("5 calls, 2 failed, 4.05 ms in all, from 2030-01-0")
            && table.contains("/cart"),
        "{table}"
    );
    assert!(
        said.contains("read 18 lines of PostgreSQL's log; used 5 statements, 2 failed"),
        "{said}"
    );
    assert!(
        said.contains("skipped 2 records about other things") && !said.contains("warning"),
        "{said}"
    );
    assert_eq!(print(&["--format", "csv"]).0.lines().count(), 6);
    let page = print(&["--format", "html"]).0;
    assert!(page.contains("UPDATE orders SET note = ?") && !page.contains("hunter2"));
    assert_eq!(fs::read_dir(&temp).unwrap().count(), 0);
}

#[test]
#[ignore = "needs bzip2 and zstd"]
fn an_old_log_in_packed_files_in_any_order_serves_every_reader() {
    let temp = tempfile::tempdir().unwrap();
    let folder = temp.path();
    fs::write(folder.join("a"), packed("gzip", &lines(0..3000, 0.5))).unwrap();
    fs::write(folder.join("b"), packed("bzip2", &lines(3000..6300, 0.5))).unwrap();
    fs::write(folder.join("c"), packed("zstd", &lines(6300..7200, 5.0))).unwrap();
    import(folder, &["c", "a"]);
    import(folder, &["b"]);
    assert_eq!(calls(folder, &[]), 7200);
    for (since, until, expected) in [
        ("10:00", "12:00", 7200),
        ("10:45", "11:05", 1200),
        ("11:50", "13:00", 600),
    ] {
        let window = [since, until].map(|time| format!("2011-03-04 {time}"));
        assert_eq!(
            calls(folder, &["--since", &window[0], "--until", &window[1]]),
            expected,
            "{since}"
        );
    }
    let diff = printed(folder, &["diff", "--dir", "stats"]);
    assert_eq!(diff["commands"][0]["change"], "slower", "{diff}");
    let shown = printed(folder, &["show", "--dir", "stats", "orders"]);
    let steps = shown["trend"]["calls"].as_array().unwrap();
    assert!(
        steps.len() > 100 && steps.iter().all(|calls| calls == 60),
        "{steps:?}"
    );
    assert_eq!(shown["collector"]["state"], "imported");
}

#[test]
fn a_file_that_comes_again_or_has_grown_or_been_rotated_counts_nothing_twice() {
    let temp = tempfile::tempdir().unwrap();
    let (folder, whole) = (temp.path(), lines(0..5000, 0.5));
    let cut = whole.find("WHERE id = 4000").unwrap();
    fs::write(folder.join("log"), &whole[..cut]).unwrap();
    assert!(import(folder, &["log", "log"]).contains("its last record is left out"));
    assert_eq!(calls(folder, &[]), 4000);
    fs::write(folder.join("log.1.gz"), packed("gzip", &whole)).unwrap();
    fs::write(folder.join("log"), lines(5000..5010, 0.5)).unwrap();
    let said = import(folder, &["log", "log.1.gz"]);
    assert!(
        said.contains("skipped 4,000 statements imported before") && said.contains("added 1,010"),
        "{said}"
    );
    let again = run_with_input(
        cmdstat()
            .args(["import", "--dir", "stats"])
            .current_dir(folder),
        whole.as_bytes(),
    );
    assert!(
        text(&again.stderr).contains("added 0 statements"),
        "{again:?}"
    );
    assert_eq!(
        [
            calls(folder, &[]),
            calls(folder, &["--since", "2011-01-01"])
        ],
        [5010, 5010]
    );

    // A failed import leaves the directory as it was.
    fs::write(folder.join("more"), lines(6000..6500, 0.5)).unwrap();
    fs::write(
        folder.join("edited"),
        whole.replace("= 77\n", "= 7\n") + &lines(5000..5001, 0.5),
    )
    .unwrap();
    let failed = run_in(folder, &["import", "--dir", "stats", "more", "edited"]);
    assert!(
        text(&failed.stderr).contains("but has been edited since"),
        "{failed:?}"
    );
    assert_eq!(calls(folder, &["--since", "2011-01-01"]), 5010);
    import(folder, &["more"]);
    assert_eq!(calls(folder, &[]), 5510);
}

#[test]
fn a_damaged_archive_loses_only_its_end_and_another_program_s_log_is_named() {
    let temp = tempfile::tempdir().unwrap();
    let (folder, archive) = (temp.path(), packed("gzip", &lines(0..20_000, 5.0)));
    fs::write(folder.join("cut.gz"), &archive[..archive.len() / 2]).unwrap();
    fs::write(
        folder.join("access.log"),
        "10.0.0.1 - - \"GET / HTTP/1.1\" 200\n",
    )
    .unwrap();
    let said = import(folder, &["access.log", "cut.gz"]);
    assert!(
        said.contains("cut.gz: the archive is cut short")
            && said.contains("access.log: it is no log that import knows"),
        "{said}"
    );
    let report = printed(folder, &["report", "--dir", "stats"]);
    assert!((9000..11_000).contains(&report["totals"]["calls"].as_u64().unwrap()));
    assert!(
        report["warnings"][0]["message"]
            .as_str()
            .unwrap()
            .contains("only slow statements")
    );
    let alone = run_in(folder, &["import", "access.log"]);
    assert_eq!((alone.status.code(), alone.stdout.len()), (Some(1), 0));
}

#[test]
fn waits_blockers_plans_and_temporary_files_are_kept_and_no_literal_is() {
    let temp = tempfile::tempdir().unwrap();
    let folder = temp.path();
    import(folder, &[LOGS]);
    let waits = printed(folder, &["waits", "--dir", "stats"]);
    let episode = &waits["blocking"][0];
    assert_eq!(
        json!([
            waits["waits"][0]["wait"],
            waits["waits"][0]["ms"],
            episode["pid"],
            episode["state"],
            episode["blocked_ms"]
        ]),
        json!(["Lock:relation", 4000.0, 11, "unknown", 4000.0])
    );
    let sort = printed(folder, &["show", "--dir", "stats", "order by total"]);
    assert_eq!(
        json!([sort["plans"][0]["outline"], sort["counters"]["temp_bytes"]]),
        json!(["Sort\n  Seq Scan on orders", 8192])
    );
    for file in fs::read_dir(folder.join("stats")).unwrap() {
        let bytes = text(&fs::read(file.unwrap().path()).unwrap());
        assert!(!bytes.contains("hunter2") && !bytes.contains("forged"));
    }
}

#[test]
fn a_very_long_statement_is_grouped_whole() {
    let temp = tempfile::tempdir().unwrap();
    let statement =
        |len| lines(0..1, 0.5).replace("= 0", &format!("IN ({}1) AND paid", "1, ".repeat(len)));
    fs::write(
        temp.path().join("log"),
        [10, 30_000, 2_000_000, 6_000_000].map(statement).concat(),
    )
    .unwrap();
    let report = printed(temp.path(), &["import", "log", "--sort", "calls"]);
    let rows = report["commands"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(rows.map(|row| json!([row["calls"], row["incomplete"]]))),
        json!([[3, false], [1, true]])
    );
}

#[test]
fn import_and_a_collector_keep_out_of_each_other_s_directory() {
    let (mut collector, log) = (Collector::start(&[]), format!("{LOGS}/extended.log"));
    let refusal = |collector: &Collector| text(&collector.read(&["import", &log]).stderr);
    assert!(refusal(&collector).contains("a collector is live on"));
    collector.stop();
    assert!(refusal(&collector).contains("holds a collector's statistics"));
    fs::remove_dir_all(&collector.dir).unwrap();
    assert!(collector.read(&["import", &log]).status.success());
    assert!(text(&collector.command().output().unwrap().stderr).contains("holds imported logs"));
    assert_eq!(collector.snapshot().calls(), 5);
}

#[test]
fn the_statement_log_gives_the_collector_s_own_report_and_send_says_once_that_it_ignores_time() {
    let mut collector = Collector::stopped(&["--log-min-duration", "0"]);
    let log = collector.temp.path().join("own.jsonl");
    collector
        .args
        .extend(["--log".into(), format!("file:{}", log.display())]);
    collector.restart();
    let commands = [
        ("postgres", "select * from t where a in (1, 2)"),
        ("mysql", "SELECT `a` FROM T"),
        ("http", "GET /carts/17"),
        ("redis", "GET cart:1"),
    ];
    let line = |(dialect, command)| {
        json!({"time": 1, "command": command, "dialect": dialect, "duration_ms": 0.5, "tags": {"job": "j"}}).to_string() + "\n"
    };
    let sent = collector.send(&[], &commands.map(line).concat());
    assert_eq!(text(&sent.stderr).matches("`time` is ignored").count(), 1);
    collector.wait_for_calls(4);
    collector.stop();
    let (own, imported) = (
        collector.json(&["report", "--by", "job"]),
        printed(
            collector.temp.path(),
            &["import", "own.jsonl", "--by", "job"],
        ),
    );
    assert_eq!(calls_by_command(&own), calls_by_command(&imported));
    assert_eq!(
        [&own["totals"], &own["commands"][0]["tags"]],
        [&imported["totals"], &imported["commands"][0]["tags"]]
    );
}

#[test]
fn a_directory_that_an_earlier_version_filled_opens_and_knows_its_logs() {
    let temp = tempfile::tempdir().unwrap();
    let golden = Path::new(LOGS).with_file_name("imported");
    fs::create_dir(temp.path().join("stats")).unwrap();
    for name in ["snapshot", "history.db"] {
        fs::copy(golden.join(name), temp.path().join("stats").join(name)).unwrap();
    }
    assert_eq!(calls(temp.path(), &["--until", "2030-01-02 03:05"]), 2);
    assert!(import(temp.path(), &[&format!("{LOGS}/causes.log")]).contains("added 0 statements"));
    assert_eq!(calls(temp.path(), &[]), 4);
}

#[test]
fn zeros_before_a_log_are_skipped_and_a_filter_is_refused_where_it_would_be_ignored() {
    let temp = tempfile::tempdir().unwrap();
    fs::write(
        temp.path().join("log"),
        "\0".repeat(100_001) + &lines(0..3, 0.5),
    )
    .unwrap();
    let filtered = ["import", "--dir", "stats", "--database", "shop", "log"];
    let output = run_in(temp.path(), &filtered);
    assert_eq!(output.status.code(), Some(2));
    assert!(text(&output.stderr).contains("give the filters to `cmdstat report`"));
    assert!(import(temp.path(), &["log"]).contains("added 3 statements"));
}
