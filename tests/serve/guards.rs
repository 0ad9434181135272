//! Who is answered, and the limits.

use std::fs;
use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::http::{connect, exchange, request};
use super::{Server, TOKEN};
use crate::support::{Collector, signal, text, wait_for_exit};

const PATHS: [&str; 5] = [
    "/",
    "/assets/main.js",
    "/metrics",
    "/api/v1/report",
    "/report.html",
];

#[test]
fn only_loopback_names_and_allowed_ones_are_answered() {
    let collector = Collector::start(&[]);
    let server = Server::start(&collector, &["--allow-host", "Stats.example"]);
    for (host, status) in [
        ("localhost:8000", 200),
        ("[::1]:1", 200),
        ("stats.EXAMPLE.:443", 200),
        ("other.example", 403),
        ("localhost.other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("other.example@localhost", 400),
        ("", 400),
    ] {
        for path in PATHS {
            let (line, header) = (format!("GET {path}"), format!("Host: {host}"));
            let response = request(&server.address, &line, &[&header], "");
            assert_eq!(response.status, status, "{host} {path}");
        }
    }
    let twice = ["Host: localhost", "Host: other.example"];
    assert_eq!(request(&server.address, "GET /", &twice, "").status, 400);
    assert_eq!(
        exchange(&server.address, "GET / HTTP/1.0\r\n\r\n").status,
        400
    );
}

#[test]
fn with_a_token_every_path_needs_it() {
    let collector = Collector::start(&[]);
    let file = collector.temp.path().join("token");
    fs::write(&file, format!("{TOKEN}\n")).unwrap();
    let server = Server::start(&collector, &["--token-file", file.to_str().unwrap()]);
    let basic = |pair: &str| format!("Basic {}", STANDARD.encode(pair));
    for (offer, status) in [
        (format!("Bearer {TOKEN}"), 200),
        (basic(&format!("anyone:{TOKEN}")), 200),
        (format!("Bearer {TOKEN}x"), 401),
        (format!("Bearer {}", TOKEN.to_uppercase()), 401),
        (basic(&format!("{TOKEN}:")), 401),
        ("Bearer ".into(), 401),
    ] {
        for path in PATHS {
            let (line, header) = (format!("GET {path}"), format!("Authorization: {offer}"));
            let response = request(&server.address, &line, &[&header], "");
            assert_eq!(response.status, status, "{offer} {path}");
        }
    }
    assert!(server.get("/").head.contains("www-authenticate: basic"));
    assert!(!server.process.said().contains(TOKEN));
}

#[test]
fn it_does_not_start_beyond_loopback_without_a_token_nor_with_a_short_one() {
    let collector = Collector::stopped(&[]);
    let mut command = Server::command(&collector);
    let open = command.args(["--listen", "0.0.0.0:0"]).output().unwrap();
    assert_eq!(open.status.code(), Some(2));
    assert!(text(&open.stderr).contains("--token-file"));
    let short = command.env("CMDSTAT_TOKEN", "hunter2").output().unwrap();
    assert_eq!(short.status.code(), Some(1));
    let said = text(&short.stderr);
    assert!(said.contains("CMDSTAT_TOKEN must hold") && !said.contains("hunter2"));
}

#[test]
fn large_requests_and_other_methods_are_refused() {
    let collector = Collector::start(&[]);
    let server = Server::start(&collector, &[]);
    let large = format!("Cookie: {}", "x".repeat(100_000));
    assert_eq!(request(&server.address, "GET /", &[&large], "").status, 431);
    assert_eq!(request(&server.address, "GET /", &[], "body").status, 413);
    assert_eq!(
        request(&server.address, "POST /metrics", &[], "").status,
        405
    );
    assert_eq!(server.get("/assets/../mod.rs").status, 404);
    let head = request(&server.address, "HEAD /", &[], "");
    assert_eq!((head.status, &*head.body), (200, ""));
    assert!(
        head.head
            .contains("content-security-policy: default-src 'none'")
    );
}

#[test]
fn a_request_that_never_ends_is_cut_off_and_holds_up_no_other() {
    let collector = Collector::start(&[]);
    let mut server = Server::start(&collector, &["--timeout", "2s"]);
    let mut slow: Vec<_> = (0..20).map(|_| connect(&server.address)).collect();
    slow[0].write_all(b"GET / HTTP/1.1\r\nHost: loc").unwrap();
    assert_eq!(server.get("/").status, 200);
    for stream in &mut slow {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    signal(server.process.child.id(), "TERM");
    assert!(wait_for_exit(&mut server.process.child).success());
}

#[test]
fn a_read_that_hangs_gets_an_error_in_time() {
    let collector = Collector::stopped(&[]);
    fs::create_dir(&collector.dir).unwrap();
    let server = Server::start(&collector, &["--timeout", "1s"]);
    crate::support::wait_for("its first look", || {
        server.process.said().find("no statistics")
    });
    // Opening a pipe that no one writes to hangs as a dead disk does.
    let mut make = std::process::Command::new("mkfifo");
    assert!(
        make.arg(collector.dir.join("snapshot"))
            .status()
            .unwrap()
            .success()
    );
    let response = server.get("/api/v1/report");
    assert_eq!(response.status, 503);
    assert!(response.body.contains("--timeout"), "{}", response.body);
    assert_eq!(server.get("/").status, 200);
}
