//! The answers that OTLP specifies, and the guards.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::json;

use super::{JSON, PROTOBUF, Relay, body_of, statement, with};
use crate::serve::http::exchange;
use crate::support::{Collector, cmdstat, text};

const GZIP: &str = "Content-Encoding: gzip";

/// A request's line, headers and body, and the status and some words of its answer.
type Refusal<'a> = (&'a str, &'a [&'a str], &'a [u8], u16, &'a str);

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_refusal_has_its_status_and_its_reason_in_the_encoding_of_the_request() {
    let mut collector = Collector::start(&[]);
    let mut relay = Relay::start(&collector.address, &["--max-request", "64KiB"]);
    let good = body_of(&[statement([1, 1, 0], "SELECT 1")]);
    let not_hex = body_of(&[
        statement([1, 1, 0], "SELECT 1"),
        with(
            statement([1, 2, 0], "SELECT 1"),
            "spanId",
            "AAAAAAAAAAE=".into(),
        ),
    ]);
    let (long, bomb) = (vec![b' '; 8 << 20], gzip(&vec![b' '; 4 << 20]));
    assert!(bomb.len() < 64 << 10);
    let cases: [Refusal<'_>; 12] = [
        (
            "POST /v1/metrics",
            &[JSON],
            b"{}",
            404,
            "OTEL_METRICS_EXPORTER",
        ),
        ("GET /v1/traces", &[], b"", 405, "only POST"),
        (
            "POST /v1/traces",
            &["Content-Type: text/plain"],
            &good,
            415,
            "Content-Type",
        ),
        (
            "POST /v1/traces",
            &[JSON, "Content-Encoding: zstd"],
            &good,
            415,
            "gzip",
        ),
        (
            "POST /v1/traces",
            &[JSON, "Host: elsewhere.example"],
            &good,
            403,
            "--allow-host",
        ),
        ("POST /v1/traces", &[JSON, GZIP], &good, 400, "not gzip"),
        (
            "POST /v1/traces",
            &[JSON],
            &good[..good.len() - 1],
            400,
            "JSON",
        ),
        ("POST /v1/traces", &[JSON], b"[]", 400, "not an object"),
        (
            "POST /v1/traces",
            &[JSON],
            br#"{"resourceSpans": "secret"}"#,
            400,
            "invalid type: string, expected a list",
        ),
        ("POST /v1/traces", &[JSON], &not_hex, 400, "hexadecimal"),
        ("POST /v1/traces", &[JSON], &long, 413, "--max-request"),
        ("POST /v1/traces", &[JSON, GZIP], &bomb, 413, "64 KiB"),
    ];
    for (line, headers, body, status, words) in cases {
        let answer = relay.request(line, headers, body);
        let message = answer.json()["message"].to_string();
        assert!(
            answer.status == status && message.contains(words),
            "{status}: {message}"
        );
        assert_eq!(answer.head.contains("allow: post"), status == 405);
    }
    let chunks = format!("8000\r\n{}\r\n", " ".repeat(0x8000)).repeat(3);
    let head = "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked";
    let chunked = format!("{head}\r\n{JSON}\r\n\r\n{chunks}0\r\n\r\n");
    assert_eq!(exchange(&relay.address, &chunked).status, 413);

    let answer = relay.post(&[PROTOBUF], b"\x0a\x05ab");
    let message = "the body is not OTLP's protobuf: a field is cut short";
    assert_eq!(
        answer.body,
        [&[0x12, message.len() as u8], message.as_bytes()].concat()
    );
    assert!(answer.status == 400 && answer.head.contains(&PROTOBUF.to_lowercase()));

    let said = relay.stop();
    assert!(
        said.contains("answered 404") && said.contains("exports refused: 14"),
        "{said}"
    );
    assert_eq!(collector.stop().calls(), 0);
}

#[test]
fn an_empty_export_succeeds_and_invalid_spans_are_rejected_alone() {
    let collector = Collector::start(&[]);
    let mut relay = Relay::start(&collector.address, &[]);
    let empty = relay.post(&[PROTOBUF], b"");
    assert_eq!((empty.status, empty.body.len()), (200, 0));
    let empty = relay.post(&["Content-Type: application/json; charset=utf-8"], b"{}");
    assert_eq!((empty.status, empty.json()), (200, json!({})));

    let valid = statement([1, 1, 0], "SELECT 'half a pair: HALF'");
    let body = body_of(&[
        with(valid.clone(), "endTimeUnixNano", "1".into()),
        with(valid.clone(), "traceId", "abcd".into()),
        with(valid, "kind", "SPAN_KIND_CLIENT".into()),
    ]);
    let body = text(&body).replace("HALF", r"\ud83d");
    let answer = relay.post(&[JSON, GZIP], &gzip(body.as_bytes()));
    let partial = &answer.json()["partialSuccess"];
    assert_eq!(
        (answer.status, &partial["rejectedSpans"]),
        (200, &"2".into())
    );
    assert!(
        partial["errorMessage"]
            .to_string()
            .contains("ends before it starts")
    );

    // One span, whose trace id has one byte.
    let answer = relay.post(&[PROTOBUF], b"\x0a\x07\x12\x05\x12\x03\x0a\x01\x01");
    let len = answer.body.len() as u8;
    assert_eq!(answer.body[..6], [0x0a, len - 2, 0x08, 1, 0x12, len - 6]);
    assert!(relay.stop().contains("invalid spans rejected: 3"));
    assert_eq!(collector.wait_for_calls(1).calls(), 1);
}

#[test]
fn a_request_of_countless_empty_spans_is_too_large() {
    let collector = Collector::start(&[]);
    let relay = Relay::start(&collector.address, &[]);
    let spans = vec![json!({}); 200_001];
    assert_eq!(relay.post(&[JSON], &body_of(&spans)).status, 413);
    relay.export(&spans[1..]);
}

#[test]
fn other_hosts_need_a_token_and_a_token_is_always_asked_for() {
    let collector = Collector::start(&[]);
    let mut open = cmdstat();
    open.args(["otlp", "--listen", "0.0.0.0:0", "--to", &collector.address]);
    let output = open.env_remove("CMDSTAT_TOKEN").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(text(&output.stderr).contains("needs a token"));

    let file = collector.temp.path().join("token");
    std::fs::write(&file, "0123456789abcdef\n").unwrap();
    let relay = Relay::start(
        &collector.address,
        &["--token-file", file.to_str().unwrap()],
    );
    let status = |token| {
        let header = format!("Authorization: Bearer {token}");
        relay.post(&[JSON, &header], b"{}").status
    };
    assert_eq!(
        ["", "0123456789abcdeX", "0123456789abcdef"].map(status),
        [401, 401, 200]
    );
}
