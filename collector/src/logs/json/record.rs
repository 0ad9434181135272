//! One object of a log in JSON, under the names that each service gives its fields.

use serde::Deserialize;
use serde_json::value::RawValue;
use twox_hash::XxHash3_64;

use crate::logs::event_line::Bytes;
use crate::logs::postgres::{Message, Sessions, Severity};
use crate::logs::{Output, number, set};
use crate::sys::clock::MILLISECOND;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A line of cmdstat's statement log, or of `send`'s input.
    Event,
    Jsonlog,
    /// PostgreSQL's fields in an envelope: CloudNativePG, and Azure's single server.
    Fields,
    /// Lines of text in an envelope: Cloud SQL, Azure, CloudWatch, Docker.
    Lines,
}

type Text<'a> = Option<Bytes<'a>>;
/// A string or a number, with no escapes.
type Scalar<'a> = Option<&'a RawValue>;

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Record<'a> {
    #[serde(alias = "log_time")]
    timestamp: Scalar<'a>,
    time: Scalar<'a>,
    #[serde(alias = "user_name")]
    user: Text<'a>,
    #[serde(alias = "database_name")]
    dbname: Text<'a>,
    application_name: Text<'a>,
    #[serde(alias = "process_id", alias = "processId")]
    pid: Scalar<'a>,
    #[serde(alias = "errorLevel")]
    error_severity: Scalar<'a>,
    #[serde(alias = "sql_state_code", alias = "sqlerrcode")]
    state_code: Scalar<'a>,
    #[serde(alias = "textPayload", alias = "log", alias = "MESSAGE")]
    message: Text<'a>,
    detail: Text<'a>,
    context: Text<'a>,
    #[serde(alias = "query")]
    statement: Text<'a>,
    query_id: Scalar<'a>,
    #[serde(alias = "properties")]
    record: Option<Box<Record<'a>>>,
    /// Whatever names the server.
    #[serde(alias = "logging_pod", alias = "resourceId", alias = "logStreamName")]
    resource: Scalar<'a>,
    duration_ms: Scalar<'a>,
}

fn scalar(field: Scalar<'_>) -> &[u8] {
    field
        .map_or("", |value| value.get().trim_matches('"'))
        .as_bytes()
}

fn text<'a>(field: &'a Text<'_>) -> &'a [u8] {
    field.as_ref().map_or(b"", |bytes| &bytes.0)
}

impl Record<'_> {
    fn inner(&self) -> &Self {
        self.record.as_deref().unwrap_or(self)
    }

    /// `None` if it has no message.
    pub fn kind(&self, sessions: &mut Sessions, out: &mut Output<'_>) -> Option<Kind> {
        let inner = self.inner();
        // Azure's flexible server has the fields, and in the message the whole line too.
        let mut is_line = || {
            let start = self
                .lines()
                .split(|&byte| byte == b'\n')
                .next()
                .unwrap_or_default();
            start
                .first()
                .is_some_and(|first| !first.is_ascii_lowercase())
                && sessions.prefix.recognises(start, out.calendar)
        };
        Some(match (&inner.message, inner.error_severity, &self.record) {
            _ if self.duration_ms.is_some() => Kind::Event,
            (None, ..) => return None,
            (_, None, _) => Kind::Lines,
            (_, _, None) => Kind::Jsonlog,
            _ if self.time.is_some() && is_line() => Kind::Lines,
            _ => Kind::Fields,
        })
    }

    pub fn lines(&self) -> &[u8] {
        text(&self.inner().message)
    }

    pub fn server(&self) -> u64 {
        self.resource
            .map_or(0, |name| XxHash3_64::oneshot(name.get().as_bytes()))
    }

    /// 0 if it has none.
    pub fn time_ns(&self, out: &mut Output<'_>) -> u64 {
        let time = scalar(self.inner().timestamp.or(self.timestamp).or(self.time));
        let milliseconds = || number(time).and_then(|(ms, _)| ms.checked_mul(MILLISECOND));
        (out.calendar
            .date_time(time)
            .map(|(ns, _)| ns)
            .or_else(milliseconds))
        .unwrap_or(0)
    }

    pub fn fill(&self, message: &mut Message, offset: u64, out: &mut Output<'_>) {
        let inner = self.inner();
        (message.offset, message.time_ns, message.server) =
            (offset, self.time_ns(out), self.server());
        message.pid = number(scalar(inner.pid)).map_or(0, |(pid, _)| pid as u32);
        message.severity = Severity::named(scalar(inner.error_severity));
        message.set_numbers(scalar(inner.state_code), scalar(inner.query_id));
        message
            .who
            .set([&inner.user, &inner.dbname, &inner.application_name].map(text));
        for (buffer, field) in [
            (&mut message.text, &inner.message),
            (&mut message.detail, &inner.detail),
            (&mut message.statement, &inner.statement),
        ] {
            set(buffer, text(field));
        }
        message.has_context = !text(&inner.context).is_empty();
    }
}
