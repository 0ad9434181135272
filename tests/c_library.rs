//! The C library, from C programs.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::Snapshot;

use crate::support::Collector;
use crate::support::hosts::{counts, group, host, succeed, while_running};
use crate::support::libraries::{c_library, workspace};

/// Compiles a file of the checkout into a program that reports to `collector`.
fn compile(collector: &Collector, source: &str, flags: &[&str]) -> Command {
    let mut cc = host("cc", collector);
    cc.args([
        "-std=c11",
        "-pedantic",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-o",
        "program",
    ]);
    succeed(cc.arg(workspace().join(source)).args(flags), "");
    host(collector.temp.path().join("program"), collector)
}

fn include() -> String {
    format!("-I{}/client/c/include", workspace().display())
}

/// A case of tests/c/cases.c.
fn case(collector: &Collector, name: &str) -> Command {
    let folder = c_library().display();
    let (link, find) = (format!("-L{folder}"), format!("-Wl,-rpath,{folder}"));
    let flags = [&include(), &link, &find, "-lcmdstat"];
    let mut program = compile(collector, "tests/c/cases.c", &flags);
    // Cargo sets it, to folders that may hold an older build.
    program.arg(name).env_remove("LD_LIBRARY_PATH");
    program
}

fn after_case(name: &str) -> Snapshot {
    let mut collector = Collector::start(&[]);
    succeed(&mut case(&collector, name), "");
    collector.stop()
}

#[test]
fn every_field_of_an_event_reaches_the_collector() {
    let mut collector = Collector::start(&["--keep-literals"]);
    succeed(&mut case(&collector, "fields"), "");
    let snapshot = collector.stop();
    let full = group(&snapshot, "SELECT a FROM t WHERE b =");
    assert!(!full.command.contains("further"));
    assert_eq!(
        (&*full.service, &*full.database, &*full.user),
        ("s", "d", "u")
    );
    assert_eq!(
        (full.nested, full.incomplete, full.query_id),
        (true, false, Some(9))
    );
    let stats = &full.stats;
    assert_eq!(
        (stats.total_ns, stats.rows, stats.slowest.pid),
        (1234, 5, 42)
    );
    assert_eq!(stats.errors_by_code, [("57014".into(), 1)]);
    assert_eq!(stats.counters, [("reads".into(), 3), ("writes".into(), 4)]);
    assert_eq!(stats.last_seen_ns / 1_000_000_000, 1_700_000_000);

    assert_eq!(
        snapshot
            .groups
            .iter()
            .filter(|group| group.incomplete)
            .count(),
        1
    );
    assert_eq!(snapshot.ledger.total.dropped_by_client, 3);
}

#[test]
fn a_started_command_keeps_its_text_and_is_counted_once() {
    let snapshot = after_case("timers");
    assert_eq!(counts(&snapshot, "SELECT copied"), (1, 2, 0));
    assert_eq!(counts(&snapshot, "SELECT prepared"), (2, 7, 0));
    assert_eq!(counts(&snapshot, "SELECT lengthy"), (1, 0, 0));
    let unfinished = &group(&snapshot, "SELECT unfinished").stats;
    assert_eq!(unfinished.errors_by_code, [("abandoned".into(), 2)]);
    assert_eq!(snapshot.calls(), 6);
}

#[test]
fn tags_are_copied_and_a_plan_outlives_its_handle() {
    let collector = Collector::start(&[]);
    succeed(&mut case(&collector, "tags"), "");
    let fingerprint = group(&collector.wait_for_calls(6), "SELECT tagged").fingerprint;
    let report = collector.json(&["report", "--by", "route"]);
    let rows = report["commands"].as_array().unwrap().iter();
    let mut calls =
        Vec::from_iter(rows.map(|row| (row["tags"]["route"].as_str(), row["calls"].as_u64())));
    calls.sort_unstable();
    assert_eq!(
        calls,
        [
            (None, Some(2)),
            (Some("/cart"), Some(3)),
            (Some("/home"), Some(1))
        ]
    );
    let shown = collector
        .json(&["show", &format!("{fingerprint:016x}")])
        .to_string();
    assert!(shown.contains(r"Limit\n  Seq Scan on carts"), "{shown}");
}

#[test]
fn waits_are_sampled_by_the_library_or_by_its_host() {
    let mut collector = Collector::start(&[]);
    succeed(&mut case(&collector, "samples"), "");
    collector.stop();
    let answer = collector.json(&["waits"]);
    let ms = |name: &str| answer["commands"][0]["waits"][name].as_f64();
    assert!(ms("IO") >= Some(18.0), "{answer}");
    assert_eq!((ms("Lock"), ms("unsampled")), (Some(3000.0), None));
}

#[test]
fn the_dialect_and_its_departures_decide_what_is_hidden() {
    let snapshot = after_case("dialects");
    let shown = snapshot
        .groups
        .iter()
        .filter(|group| group.command.contains("word"));
    let mut users: Vec<_> = shown.map(|backend| &*backend.user).collect();
    users.sort_unstable();
    assert_eq!(users, ["ansi", "plain", "postgres", "raw", "sqlite"]);
    assert_eq!(snapshot.calls(), 9);
}

#[test]
fn null_pointers_and_bad_utf8_are_safe() {
    let snapshot = after_case("bad_input");
    let stats = &group(&snapshot, "SELECT a").stats;
    assert_eq!(stats.errors_by_code, [("e\u{fffd}".into(), 1)]);
    assert_eq!(stats.counters, [("n\u{fffd}".into(), 16)]);
    assert_eq!(snapshot.calls(), 8);
}

#[test]
fn structs_of_an_older_or_newer_header_are_understood() {
    let snapshot = after_case("sizes");
    assert_eq!(counts(&snapshot, "SELECT newer"), (1, 1, 0));
    assert_eq!(counts(&snapshot, "SELECT older"), (1, 0, 0));
}

#[cfg(target_env = "gnu")]
#[test]
fn ordinary_commands_allocate_nothing() {
    assert_eq!(after_case("allocation").calls(), 2000);
}

#[test]
fn the_library_gives_its_version() {
    let collector = Collector::start(&[]);
    let said = succeed(&mut case(&collector, "version"), "");
    assert_eq!(said.trim_end(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_refusal_says_why_within_its_buffer() {
    let collector = Collector::start(&[]);
    let said = succeed(&mut case(&collector, "errors"), "");
    let lines: Vec<_> = said.lines().collect();
    assert!(
        lines[0].starts_with("\"nowhere\" is not an address"),
        "{said}"
    );
    assert!(
        lines[1].starts_with("cannot read the key file \"missing.key\""),
        "{said}"
    );
    assert_eq!(lines[2], "\"a");
}

#[test]
fn the_options_choose_a_key_and_a_size_of_datagram() {
    let mut collector = Collector::stopped(&[]);
    let key = collector.temp.path().join("key");
    fs::write(&key, "ab".repeat(32)).unwrap();
    collector.args = vec!["--key-file".into(), key.display().to_string()];
    collector.restart();
    succeed(&mut case(&collector, "keyed"), "");
    let snapshot = collector.stop();
    assert_eq!(
        (counts(&snapshot, "SELECT sealed").0, snapshot.calls()),
        (100, 100)
    );
}

#[test]
fn backends_show_in_the_activity_view() {
    let collector = Collector::start(&[]);
    while_running(&mut case(&collector, "activity"), |child| {
        let snapshot = collector.wait_until("two active backends", |snapshot| {
            snapshot
                .backends
                .iter()
                .filter(|backend| !backend.wait.is_empty())
                .count()
                == 2
        });
        let mut backends = snapshot.backends;
        backends.sort_by_key(|backend| backend.command.clone());
        let [started, told] = &backends[..] else {
            panic!("{backends:?}")
        };
        assert_eq!(
            (&*started.command, &*started.wait, started.pid),
            ("SELECT started", "IO", child.id())
        );
        assert!(started.transaction_ns.is_some());
        assert_eq!(
            (told.state, &*told.wait, &*told.application, told.pid),
            (State::Active, "Lock", "psql", 42)
        );
        let thousands = |nanos| nanos / 1_000_000_000_000;
        assert_eq!(
            (
                thousands(told.running_ns),
                told.transaction_ns.map(thousands)
            ),
            (1, Some(2))
        );
        let shown = collector.json(&["activity"]);
        let mut listed = shown["backends"].as_array().unwrap().iter();
        let told = listed.find(|backend| backend["pid"] == 42).unwrap();
        assert_eq!(told["blocked_by"], serde_json::json!([7, 8]));
        assert!(told["waiting_ms"].as_f64() >= Some(500_000.0), "{told}");
    });
}

#[test]
fn the_clients_thread_survives_dlclose() {
    let collector = Collector::start(&[]);
    let mut program = compile(&collector, "tests/c/unload.c", &[&include(), "-ldl"]);
    let library = c_library().join(format!("libcmdstat{}", std::env::consts::DLL_SUFFIX));
    while_running(program.arg(library), |_| drop(collector.wait_for_calls(1)));
}

fn make(target: &str, prefix: &Path) {
    let mut make = Command::new("make");
    make.arg("-C").arg(workspace().join("client/c")).arg(target);
    make.arg(format!("PREFIX={}", prefix.display()));
    succeed(make.arg(format!("BUILT={}", c_library().display())), "");
}

/// Installs the library, and builds an example by the commands of docs/reference/c.md.
fn example(collector: &Collector, name: &str, shared: bool) -> Command {
    let prefix = collector.temp.path().join("prefix");
    make("install", &prefix);
    let ask = |question: &str| {
        let mut pkg_config = Command::new("pkg-config");
        pkg_config.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
        succeed(pkg_config.args(question.split(' ')).arg("cmdstat"), "")
    };
    let flags = match shared {
        true => ask("--cflags --libs"),
        false => ask("--cflags --libs --static").replace("-lcmdstat", "-l:libcmdstat.a"),
    };
    let flags: Vec<_> = flags.split_whitespace().collect();
    let mut program = compile(collector, &format!("client/c/examples/{name}.c"), &flags);
    program.env("LD_LIBRARY_PATH", prefix.join("lib"));
    if !shared {
        make("uninstall", &prefix);
        assert!(!prefix.join("lib/libcmdstat.so").exists());
    }
    program
}

#[test]
#[ignore = "needs make and pkg-config"]
fn the_basic_example_reports_its_three_commands() {
    for shared in [false, true] {
        let mut collector = Collector::start(&[]);
        succeed(&mut example(&collector, "basic", shared), "");
        let snapshot = collector.stop();
        assert_eq!(counts(&snapshot, "SELECT * FROM orders"), (1, 1, 0));
        assert_eq!(counts(&snapshot, "SELECT * FROM odrers"), (1, 0, 1));
        assert_eq!(counts(&snapshot, "DELETE"), (1, 12, 0));
        let routed = collector.json(&["report", "--tag", "route=/orders/{id}"]);
        assert_eq!(routed["commands"].as_array().unwrap().len(), 1);
        let fingerprint = format!("{:016x}", group(&snapshot, "DELETE").fingerprint);
        let plans = &collector.json(&["show", &fingerprint])["plans"];
        assert_eq!(plans[0]["outline"], "Delete on carts\n  Seq Scan on carts");
    }
}

#[test]
#[ignore = "needs make and pkg-config"]
fn the_preforking_example_counts_each_request_once() {
    for shared in [false, true] {
        let mut collector = Collector::start(&[]);
        succeed(&mut example(&collector, "prefork", shared), "");
        let snapshot = collector.stop();
        assert_eq!(counts(&snapshot, "GET /orders/"), (990, 990, 0));
        assert_eq!(counts(&snapshot, "DELETE /orders/"), (10, 0, 10));
        assert_eq!(
            (snapshot.ledger.total.sent, snapshot.backends.len()),
            (1000, 0)
        );
    }
}

#[test]
#[ignore = "needs make and pkg-config"]
fn the_threadless_example_reports_while_it_waits_for_input() {
    for shared in [false, true] {
        let collector = Collector::start(&[]);
        while_running(&mut example(&collector, "threadless", shared), |child| {
            let input = child.stdin.as_mut().unwrap();
            input.write_all(b"GET a\nGET b\nSET a 1\n").unwrap();
            assert_eq!(counts(&collector.wait_for_calls(3), "GET"), (2, 2, 0));
            if cfg!(target_os = "linux") {
                let threads = fs::read_dir(format!("/proc/{}/task", child.id())).unwrap();
                assert_eq!(threads.count(), 1);
            }
        });
    }
}
