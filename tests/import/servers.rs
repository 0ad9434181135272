//! The logs of real servers, against what else has counted their statements.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{calls_by_command, printed};
use crate::support::hosts::succeed;
use crate::support::postgres::Cluster;
use crate::support::rsyslog::Rsyslog;
use crate::support::{Collector, signal, wait_for, wait_for_exit};

#[test]
#[ignore = "needs PostgreSQL, rsyslog and user namespaces"]
fn stderr_csvlog_jsonlog_and_syslog_each_have_the_calls_that_the_extension_counted() {
    let (mut collector, rsyslog) = (Collector::start(&[]), Rsyslog::start());
    let mut cluster = Cluster::start(&collector, &["cmdstat.track = none"]);
    cluster.pgbench("-i -q");
    cluster.stop();
    cluster.configure(&[
        "cmdstat.track = top",
        "logging_collector = on",
        "log_destination = 'stderr,csvlog,jsonlog,syslog'",
        "syslog_facility = local3",
        "log_filename = 'server.log'",
        "log_line_prefix = '%m [%p] %q%e user=%u,db=%d,app=%a '",
        "log_min_duration_statement = 0",
        "log_temp_files = 0",
        "auto_explain.log_min_duration = -1",
    ]);
    cluster.launcher = rsyslog.launcher();
    cluster.restart();
    for mode in ["simple", "extended", "prepared"] {
        cluster.pgbench(&format!("-n -M {mode} -c 3 -t 40"));
    }
    // With its text logged before its duration, and with plans.
    for (options, mode) in [
        ("log_statement=all", "extended"),
        ("auto_explain.log_min_duration=0", "prepared"),
    ] {
        let mut pgbench = cluster.program("pgbench");
        pgbench.env("PGOPTIONS", format!("-c {options}"));
        succeed(pgbench.args(["-n", "-M", mode, "-c", "2", "-t", "20"]), "");
    }
    let mut session = cluster.connect();
    session.run(format!(
        "SELECT length('{}'),\n  'two\nlines' -- note\n FROM pgbench_branches",
        "word ".repeat(900)
    ));
    session.run("SET work_mem = '64kB'");
    session.run("SELECT count(*) FROM (SELECT * FROM pgbench_accounts ORDER BY abalance, filler, aid OFFSET 0) sorted");
    for failing in ["SELECT 1 / 0", "ALTER ROLE admin PASSWORD hunter2"] {
        let mut psql = cluster.program("psql");
        assert!(
            !psql
                .args(["-Xc", failing])
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    drop(session);
    cluster.stop();
    collector.stop();
    wait_for("rsyslog's last line", || {
        fs::read_to_string(rsyslog.path("unix"))
            .ok()?
            .contains("is shut down")
            .then_some(())
    });

    let own = collector.json(&["report", "--by", "user,database,application"]);
    assert_eq!(calls_by_command(&own)["BEGIN"], 440);
    let logs =
        ["log", "csv", "json"].map(|end| cluster.folder().join(format!("data/log/server.{end}")));
    for log in logs.into_iter().chain([rsyslog.path("unix")]) {
        let log = log.to_str().unwrap();
        let imported = printed(
            cluster.folder(),
            &["import", log, "--by", "user,database,application"],
        );
        let rows = |report: &Value| {
            let rows = report["commands"].as_array().unwrap().iter();
            let fields = [
                "command",
                "calls",
                "errors_by_code",
                "user",
                "database",
                "application",
            ];
            std::collections::BTreeSet::from_iter(
                rows.map(|row| json!(fields.map(|field| &row[field])).to_string()),
            )
        };
        assert_eq!(rows(&imported), rows(&own), "{log}");
        let sorted =
            printed(cluster.folder(), &["import", log, "--sort", "temp_bytes"])["commands"][0]
                .take();
        assert!(
            sorted["command"].as_str().unwrap().ends_with("sorted"),
            "{log}"
        );
        let plans = printed(
            cluster.folder(),
            &[
                "import",
                log,
                "--by",
                "plan",
                "--match",
                "pgbench_accounts WHERE aid",
                "--sort",
                "calls",
            ],
        );
        assert_eq!(
            [
                &plans["commands"][0]["calls"],
                &plans["commands"][1]["calls"]
            ],
            [400, 40],
            "{log}"
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_real_lock_wait_is_kept_with_its_holder() {
    let mut cluster = Cluster::create();
    cluster.configure(&[
        "log_min_duration_statement = 0",
        "log_lock_waits = on",
        "deadlock_timeout = 50ms",
    ]);
    cluster.restart();
    let mut holder = cluster.connect();
    let pid = holder.run("SELECT pg_backend_pid()")[0][0].clone();
    for statement in [
        "CREATE TABLE t (a int)",
        "BEGIN",
        "INSERT INTO t VALUES (7)",
    ] {
        holder.run(statement);
    }
    let mut waiter = cluster
        .program("psql")
        .args(["-Xqc", "TRUNCATE t"])
        .spawn()
        .unwrap();
    cluster.wait_for_log("still waiting");
    holder.run("COMMIT");
    assert!(wait_for_exit(&mut waiter).success());
    super::import(cluster.folder(), &["log"]);
    let episode = printed(cluster.folder(), &["waits", "--dir", "stats"])["blocking"][0].take();
    assert_eq!(
        json!([
            episode["pid"].to_string(),
            episode["command"],
            episode["victims"][0]["command"],
            episode["victims"][0]["wait"]
        ]),
        json!([
            pid,
            "INSERT INTO t VALUES (?)",
            "TRUNCATE t",
            "Lock:relation"
        ])
    );
}

#[test]
#[ignore = "needs MariaDB and pt-query-digest"]
fn mariadb_s_slow_log_gives_the_calls_and_times_of_pt_query_digest() {
    let temp = tempfile::tempdir().unwrap();
    let (folder, user) = (temp.path(), succeed(Command::new("id").arg("-un"), ""));
    let at = folder.display();
    let program = |name: &str| {
        let mut command = Command::new(name);
        command.args([
            "--no-defaults",
            &format!("--user={}", user.trim()),
            &format!("--socket={at}/socket"),
        ]);
        command
    };
    let small = [
        format!("--datadir={at}/data"),
        "--innodb-log-file-size=4M".into(),
        "--innodb-flush-log-at-trx-commit=0".into(),
    ];
    succeed(
        program("mariadb-install-db")
            .args(&small)
            .arg("--skip-test-db"),
        "",
    );
    for round in 0..2 {
        let mut server = program("/usr/sbin/mariadbd");
        server.args(&small).args([
            "--skip-networking",
            "--slow-query-log",
            "--long-query-time=0",
            "--log-slow-verbosity=query_plan,explain",
        ]);
        server.args([
            format!("--slow-query-log-file={at}/slow.log"),
            format!("--pid-file={at}/pid"),
        ]);
        let mut server = server.stderr(Stdio::null()).spawn().unwrap();
        let is_up = || {
            program("mariadb-admin")
                .arg("ping")
                .output()
                .unwrap()
                .status
                .success()
        };
        let outcome = std::panic::catch_unwind(|| {
            wait_for("MariaDB", || is_up().then_some(()));
            let mut script = "CREATE DATABASE IF NOT EXISTS shop; USE shop; CREATE TABLE IF NOT EXISTS t (id SERIAL, note TEXT);".to_owned();
            for id in 0..150 {
                script += &format!(
                    "INSERT INTO t (note) VALUES ('it''s\n# {id};');\nSELECT note FROM t\n  WHERE id > {id} LIMIT 3;\n"
                );
            }
            succeed(
                &mut program("mariadb"),
                &format!("{script} SELECT SLEEP(0.0{round}5);"),
            );
        });
        signal(server.id(), "TERM");
        wait_for_exit(&mut server);
        outcome.unwrap();
        // pt-query-digest takes the records on both sides of a restart for one.
        if round == 0 {
            std::fs::copy(folder.join("slow.log"), folder.join("first.log")).unwrap();
        }
    }
    let both = std::fs::read_to_string(folder.join("slow.log")).unwrap();
    assert_eq!(
        printed(folder, &["import", "slow.log"])["totals"]["calls"],
        both.matches("\n# Query_time: ").count()
    );
    assert!(!super::import(folder, &["slow.log"]).contains("skipped"));

    let mut digest = Command::new("pt-query-digest");
    digest
        .args([
            "--no-version-check",
            "--output=json",
            "--limit=100%",
            "first.log",
        ])
        .current_dir(folder);
    let theirs: Value = serde_json::from_str(&succeed(&mut digest, "")).unwrap();
    let ours = printed(folder, &["import", "first.log"]);
    assert_eq!(ours["totals"]["calls"], theirs["global"]["query_count"]);
    for (their_start, our_start) in [
        ("insert into t", "INSERT INTO t"),
        ("select note", "SELECT note"),
        ("select sleep", "SELECT sleep"),
    ] {
        let find = |rows: &Value, field: &str, start| {
            (rows.as_array().unwrap().iter())
                .find(|row| row[field].as_str().unwrap().starts_with(start))
                .unwrap()
                .clone()
        };
        let (class, row) = (
            find(&theirs["classes"], "fingerprint", their_start),
            find(&ours["commands"], "command", our_start),
        );
        let sum = |name: &str| {
            class["metrics"][name]["sum"]
                .as_str()
                .unwrap()
                .parse::<f64>()
                .unwrap()
        };
        assert_eq!(row["calls"], class["query_count"]);
        assert!(
            (row["total_ms"].as_f64().unwrap() - 1e3 * sum("Query_time")).abs() < 0.002,
            "{row} {class}"
        );
        assert!(
            (row["counters"]["lock_time_us"].as_f64().unwrap() - 1e6 * sum("Lock_time")).abs()
                < 2.0
        );
        assert_eq!(
            row["counters"]["rows_examined"].as_f64(),
            Some(sum("Rows_examined"))
        );
    }
}
