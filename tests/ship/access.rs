//! Credentials, certificates, and what is said when they are wrong.

use std::fs;
use std::process::Command;

use super::clickhouse::{ClickHouse, PASSWORD, client};
use super::{QUICK_HISTORY, json, ship, succeeds, work};
use crate::support::{Collector, text};

#[track_caller]
fn fails(command: &mut Command, status: i32, cause: &str) {
    let output = command.output().unwrap();
    let said = text(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{said}");
    assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
}

#[test]
fn credentials_in_a_url_are_refused_and_not_repeated() {
    for (url, cause) in [
        ("http://me:hunter2@127.0.0.1:1", "takes no credentials"),
        ("http://127.0.0.1:1/?password=hunter2", "no credentials"),
        ("http://127.0.0.1:hunter2", "needs a URL like"),
        ("hunter2", "needs a URL like"),
    ] {
        for command in ["ship", "report", "diff", "show"] {
            fails(&mut client(url, &[command]), 2, cause);
        }
    }
}

#[test]
#[ignore = "needs clickhouse-server"]
fn https_needs_a_trusted_certificate_and_the_right_password() {
    let server = ClickHouse::start();
    let mut collector = Collector::start(&QUICK_HISTORY);
    work(&collector, 1, 1);
    collector.stop();
    let login = server.file("login");
    let secure = |args: &[&str]| {
        let mut command = client(&server.https_url(), args);
        command.arg("--clickhouse-ca").arg(server.file("cert.pem"));
        command.env("CMDSTAT_DIR", &collector.dir);
        command
    };
    let with_file = |args: &[&str], line: &str| {
        fs::write(&login, line).unwrap();
        let mut command = secure(args);
        command.arg("--clickhouse-credentials").arg(&login);
        command
    };
    let mut untrusting = client(&server.https_url(), &["report"]);
    fails(&mut untrusting, 1, "--clickhouse-ca");
    fails(&mut secure(&["report"]), 1, "nothing has been shipped");
    fails(&mut with_file(&["ship"], "hunter2"), 1, "USER:PASSWORD");
    let wrong = "shipper:hunter2";
    fails(&mut with_file(&["ship"], wrong), 1, "refused the login");
    let mut reader = with_file(&["ship", "--once"], "reader:");
    fails(&mut reader, 1, "cannot create the tables");

    let right = format!("shipper:{PASSWORD}\n");
    succeeds(&mut with_file(&["ship", "--once"], &right));
    let mut report = secure(&["report"]);
    report.env("CMDSTAT_CLICKHOUSE_USER", "shipper");
    report.env("CMDSTAT_CLICKHOUSE_PASSWORD", PASSWORD);
    assert_eq!(json(&mut report)["totals"]["calls"], 207);
    fails(report.args(["--host", "b"]), 1, "no host has shipped as b");

    server.sql("CREATE TABLE default.samples (a UInt8) ENGINE = Memory");
    let mut foreign = ship(&server, &collector, "one");
    foreign.args(["--once", "--clickhouse-database", "default"]);
    fails(&mut foreign, 1, "has no column");
}
