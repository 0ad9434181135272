//! A PostgreSQL connection at the level of its messages. Drivers choose their own order of
//! Parse, Bind, Execute, Flush and Sync, and that order is what the tests vary.

use std::io::{BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use super::process::text;

pub type Rows = Vec<Vec<String>>;

#[derive(Debug)]
pub struct Failure {
    pub code: String,
    /// All the fields, one to a line.
    pub text: String,
}

pub struct Session {
    stream: BufReader<UnixStream>,
    unsent: Vec<u8>,
    pub pid: u32,
}

fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [bytes.as_ref(), b"\0"].concat()
}

/// The values of a Bind or a function call, all in text format.
fn text_values(values: &[&str]) -> Vec<u8> {
    let mut bytes = vec![0, 0, 0, values.len() as u8];
    for value in values {
        bytes.extend((value.len() as u32).to_be_bytes());
        bytes.extend(value.bytes());
    }
    bytes
}

fn row(mut body: &[u8]) -> Vec<String> {
    let mut values = Vec::new();
    body = &body[2..];
    while let Some((len, rest)) = body.split_first_chunk() {
        let value;
        (value, body) = rest.split_at(i32::from_be_bytes(*len).max(0) as usize);
        values.push(text(value));
    }
    values
}

impl Session {
    pub fn open(socket: &Path, options: &[(&str, &str)]) -> Result<Self, Failure> {
        let stream = UnixStream::connect(socket).unwrap();
        let patience = Duration::from_secs(60);
        stream.set_read_timeout(Some(patience)).unwrap();
        let mut session = Self {
            stream: BufReader::new(stream),
            unsent: Vec::new(),
            pid: 0,
        };
        let pairs = options.iter().flat_map(|(k, v)| [string(k), string(v)]);
        let pairs: Vec<u8> = pairs.flatten().collect();
        session.message(b"", &[&[0, 3, 0, 0], &pairs, b"\0"]);
        session.ready().map(|_| session)
    }

    fn message(&mut self, kind: &[u8], parts: &[&[u8]]) -> &mut Self {
        let body = parts.concat();
        let len = (body.len() as u32 + 4).to_be_bytes();
        self.unsent.extend([kind, &len, &body].concat());
        self
    }

    /// Sends the messages so far, without waiting for a reply.
    pub fn send(&mut self) {
        let unsent = std::mem::take(&mut self.unsent);
        // If the server has closed the connection, the next read says so.
        let _ = self.stream.get_mut().write_all(&unsent);
    }

    /// Reads up to a reply of this kind, or to the end of the connection.
    fn read_until(&mut self, last: u8) -> Result<Rows, Failure> {
        self.send();
        let (mut rows, mut failure) = (Rows::new(), None);
        let mut head = [0; 5];
        while head[0] != last {
            if let Err(error) = self.stream.read_exact(&mut head) {
                let (code, text) = (String::new(), error.to_string());
                return Err(failure.unwrap_or(Failure { code, text }));
            }
            let [kind, len @ ..] = head;
            let mut body = vec![0; u32::from_be_bytes(len) as usize - 4];
            self.stream.read_exact(&mut body).unwrap();
            match kind {
                b'D' => rows.push(row(&body)),
                b'K' => self.pid = u32::from_be_bytes(*body.first_chunk().unwrap()),
                b'E' => {
                    let text = text(&body).replace('\0', "\n");
                    let code = text.lines().find_map(|line| line.strip_prefix('C'));
                    let code = code.unwrap().into();
                    failure = Some(Failure { code, text });
                }
                _ => {}
            }
        }
        failure.map_or(Ok(rows), Err)
    }

    /// Waits until the server is ready for the next query.
    pub fn ready(&mut self) -> Result<Rows, Failure> {
        self.read_until(b'Z')
    }

    pub fn query(&mut self, sql: impl AsRef<[u8]>) -> &mut Self {
        self.message(b"Q", &[&string(sql)])
    }

    /// A simple query that must succeed.
    #[track_caller]
    pub fn run(&mut self, sql: impl AsRef<[u8]>) -> Rows {
        self.query(sql).ready().unwrap()
    }

    /// A simple query that must fail. Returns the SQLSTATE.
    #[track_caller]
    pub fn fail(&mut self, sql: impl AsRef<[u8]>) -> String {
        self.query(sql).ready().unwrap_err().code
    }

    pub fn parse(&mut self, name: &str, sql: &str) -> &mut Self {
        self.message(b"P", &[&string(name), &string(sql), &[0, 0]])
    }

    pub fn bind(&mut self, portal: &str, statement: &str, values: &[&str]) -> &mut Self {
        let names = [string(portal), string(statement)].concat();
        self.message(b"B", &[&names, &text_values(values), &[0, 0]])
    }

    pub fn describe_portal(&mut self, portal: &str) -> &mut Self {
        self.message(b"D", &[b"P", &string(portal)])
    }

    pub fn close_statement(&mut self, name: &str) -> &mut Self {
        self.message(b"C", &[b"S", &string(name)])
    }

    /// With a `limit` of 0, to the end.
    pub fn execute(&mut self, portal: &str, limit: u32) -> &mut Self {
        self.message(b"E", &[&string(portal), &limit.to_be_bytes()])
    }

    /// Parse, Bind and Execute, all unnamed.
    pub fn extended(&mut self, sql: &str, values: &[&str]) -> &mut Self {
        self.parse("", sql).bind("", "", values).execute("", 0)
    }

    pub fn function_oid(&mut self, name: &str) -> u32 {
        let rows = self.run(format!("SELECT '{name}'::regproc::oid"));
        rows[0][0].parse().unwrap()
    }

    /// A fast-path function call.
    pub fn call(&mut self, function: u32, arguments: &[&str]) -> Result<Rows, Failure> {
        let function = function.to_be_bytes();
        self.message(b"F", &[&function, &text_values(arguments), &[0, 0]])
            .ready()
    }

    /// A Sync, without waiting for its reply.
    pub fn end_pipeline(&mut self) -> &mut Self {
        self.message(b"S", &[])
    }

    pub fn sync(&mut self) -> Result<Rows, Failure> {
        self.end_pipeline().ready()
    }

    /// Asks for the replies without ending the transaction, up to one of this kind.
    pub fn flush(&mut self, last: u8) -> Result<Rows, Failure> {
        self.message(b"H", &[]).read_until(last)
    }
}
