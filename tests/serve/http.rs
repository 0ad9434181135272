//! A client that sends exactly what it is given, as the tests of the guards need.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Response {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{}", self.body))
    }
}

pub fn connect(address: &str) -> TcpStream {
    let (stream, patience) = (
        TcpStream::connect(address).unwrap(),
        Duration::from_secs(90),
    );
    stream.set_read_timeout(Some(patience)).unwrap();
    stream
}

/// `line` is a method and a path. Unless `headers` name a host, it is `address`.
pub fn request(address: &str, line: &str, headers: &[&str], body: &str) -> Response {
    let mut text = format!("{line} HTTP/1.1\r\nConnection: close\r\n");
    if !headers.iter().any(|header| header.starts_with("Host:")) {
        text += &format!("Host: {address}\r\n");
    }
    text.extend(headers.iter().map(|header| format!("{header}\r\n")));
    text += &format!("Content-Length: {}\r\n\r\n{body}", body.len());
    exchange(address, &text)
}

pub fn exchange(address: &str, request: &str) -> Response {
    let mut stream = connect(address);
    // A server may answer and close before it has read all.
    let _ = stream.write_all(request.as_bytes());
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert!(
            reader.read_line(&mut head).unwrap() > 0,
            "cut short: {head}"
        );
    }
    let head = head.to_lowercase();
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length:"));
    let length = length.map_or(u64::MAX, |digits| digits.trim().parse().unwrap());
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body).unwrap();
    let status = head[9..12].parse().unwrap();
    Response { status, head, body }
}
