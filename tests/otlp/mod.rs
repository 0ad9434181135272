//! `cmdstat otlp`, between exporters and a collector.

mod answers;
mod flow;
mod node;
mod spans;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Child, ExitStatus};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::serve::http;
use crate::support::{cmdstat, signal, text, wait_for, wait_for_exit};

const JSON: &str = "Content-Type: application/json";
const PROTOBUF: &str = "Content-Type: application/x-protobuf";
const SERVER: u8 = 2;
const CLIENT: u8 = 3;

struct Relay {
    child: Child,
    address: String,
    stderr: NamedTempFile,
}

struct Answer {
    status: u16,
    /// In lower case.
    head: String,
    body: Vec<u8>,
}

impl Answer {
    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

impl Relay {
    fn start(to: &str, args: &[&str]) -> Self {
        let (stderr, mut command) = (NamedTempFile::new().unwrap(), cmdstat());
        command
            .args(["otlp", "--listen", "127.0.0.1:0", "--to", to])
            .args(args);
        command
            .env_remove("CMDSTAT_TOKEN")
            .stderr(File::create(&stderr).unwrap());
        let (child, address) = (command.spawn().unwrap(), String::new());
        let mut relay = Self {
            child,
            address,
            stderr,
        };
        relay.address = wait_for("the relay to listen", || {
            let (ended, said) = (relay.child.try_wait().unwrap(), relay.said());
            assert!(ended.is_none(), "the relay ended: {said}");
            Some(said.split_once("http://")?.1.split_once('/')?.0.to_owned())
        });
        relay
    }

    fn said(&self) -> String {
        text(&fs::read(&self.stderr).unwrap())
    }

    fn end(&mut self) -> ExitStatus {
        signal(self.child.id(), "TERM");
        wait_for_exit(&mut self.child)
    }

    /// Ends it in order, and returns all that it said.
    fn stop(&mut self) -> String {
        assert!(self.end().success(), "{}", self.said());
        self.said()
    }

    /// `line` is a method and a path. The whole body must be taken, even if it is refused.
    fn request(&self, line: &str, headers: &[&str], body: &[u8]) -> Answer {
        let mut head = format!("{line} HTTP/1.1\r\nContent-Length: {}\r\n", body.len());
        if !headers.iter().any(|header| header.starts_with("Host:")) {
            head += "Host: localhost\r\n";
        }
        head.extend(headers.iter().map(|header| format!("{header}\r\n")));
        let (mut stream, mut answer) = (http::connect(&self.address), Vec::new());
        stream
            .write_all(&[head.as_bytes(), b"\r\n", body].concat())
            .unwrap();
        stream.read_to_end(&mut answer).unwrap();
        let body = answer.split_off(memchr::memmem::find(&answer, b"\r\n\r\n").unwrap() + 4);
        let head = text(&answer).to_lowercase();
        let status = head[9..12].parse().unwrap();
        Answer { status, head, body }
    }

    fn post(&self, headers: &[&str], body: &[u8]) -> Answer {
        self.request("POST /v1/traces", headers, body)
    }

    #[track_caller]
    fn export(&self, spans: &[Value]) {
        let answer = self.post(&[JSON], &body_of(spans));
        assert_eq!((answer.status, answer.json()), (200, json!({})));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn attributes(object: &Value) -> Vec<Value> {
    let pair = |(key, value): (&String, &Value)| match value {
        Value::String(_) => json!({"key": key, "value": {"stringValue": value}}),
        _ => json!({"key": key, "value": {"intValue": value.to_string()}}),
    };
    object.as_object().unwrap().iter().map(pair).collect()
}

/// A span of 2 ms. The ids are those of its trace, itself and its parent; 0 is none.
fn span([trace, id, parent]: [u64; 3], kind: u8, known: Value) -> Value {
    json!({
        "traceId": format!("{trace:032X}"),
        "spanId": format!("{id:016x}"),
        "parentSpanId": format!("{parent:016x}"),
        "kind": kind,
        "startTimeUnixNano": "1700000000000000000",
        "endTimeUnixNano": 1_700_000_000_002_000_000_u64,
        "attributes": attributes(&known),
    })
}

fn statement(ids: [u64; 3], text: &str) -> Value {
    span(
        ids,
        CLIENT,
        json!({"db.system": "postgresql", "db.statement": text}),
    )
}

fn request(ids: [u64; 3], route: &str) -> Value {
    span(
        ids,
        SERVER,
        json!({"http.request.method": "GET", "http.route": route}),
    )
}

fn with(mut span: Value, field: &str, value: Value) -> Value {
    span[field] = value;
    span
}

fn body_of(spans: &[Value]) -> Vec<u8> {
    let resource = json!({"attributes": attributes(&json!({"service.name": "shop"}))});
    let group = json!({"scopeSpans": [{"spans": spans}], "resource": resource, "future": 1});
    json!({"resourceSpans": [group]}).to_string().into()
}
