//! What a span means: a statement, a request, or only a link between the two.

use std::borrow::Cow;
use std::sync::Arc;

use cmdstat_client::{Dialect, Syntax};
use cmdstat_protocol::datagram::{MAX_CODE, MAX_LABEL, MAX_TAG_VALUE};
use cmdstat_protocol::semconv::{Attributes, Field, Key, UNMATCHED, known_method};

use crate::model::human::count;
use crate::normalize::{Normalizer, Options};

/// The most spans of one request. Exporters send 512 by default, and the OpenTelemetry Collector 8,192.
const MAX_SPANS: u64 = 200_000;
const KIND_SERVER: u64 = 2;
const KIND_CONSUMER: u64 = 5;
const STATUS_OK: u64 = 1;
const STATUS_ERROR: u64 = 2;
pub const EXCEPTION_MESSAGE: &[u8] = b"exception.message";

/// The id of a trace or of a span, as it was sent.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Id<const LEN: usize> {
    /// It is empty, or all zeros.
    #[default]
    Absent,
    WrongLength,
    Valid([u8; LEN]),
}

impl<const LEN: usize> Id<LEN> {
    pub fn of(bytes: &[u8]) -> Self {
        match bytes.try_into() {
            _ if bytes.iter().all(|&byte| byte == 0) => Self::Absent,
            Ok(bytes) => Self::Valid(bytes),
            Err(_) => Self::WrongLength,
        }
    }
}

/// A span as either encoding gives it.
#[derive(Default)]
pub struct RawSpan<'a> {
    pub trace: Id<16>,
    pub id: Id<8>,
    pub parent: Id<8>,
    pub name: Cow<'a, str>,
    pub kind: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    pub attributes: Attributes<'a>,
    pub status: u64,
    /// Found in the message of its error.
    pub sqlstate: Option<String>,
    /// A Go driver answered `ErrSkip`, so the statement is prepared and run in other spans.
    pub was_declined: bool,
}

/// Names a span among those of all traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SpanKey {
    pub trace: [u8; 16],
    pub span: [u8; 8],
}

/// The tag that a server's or a consumer's span gives to the statements below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    Route(Arc<str>),
    Job(Arc<str>),
    Unknown,
}

impl Caller {
    pub fn tag(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Route(route) => Some(("route", route)),
            Self::Job(job) => Some(("job", job)),
            Self::Unknown => None,
        }
    }
}

/// A statement or a request, on its way to the collector.
#[derive(Debug, PartialEq, Eq)]
pub struct SpanEvent {
    pub text: Box<str>,
    /// `None` if the span does not say which SQL it is.
    pub syntax: Option<Syntax>,
    pub service: Arc<str>,
    pub database: Box<str>,
    pub user: Box<str>,
    pub duration_ns: u64,
    pub end_ns: u64,
    pub rows: u64,
    pub error: Option<Box<str>>,
    pub caller: Caller,
    /// It is a request whose route the span names, and was not made from its path.
    pub has_template: bool,
    pub key: Option<SpanKey>,
}

impl SpanEvent {
    pub fn is_request(&self) -> bool {
        self.syntax == Some(Dialect::Http.into())
    }

    /// What a span that wraps this one has in common with it. An ORM may not name its SQL's dialect.
    pub fn kind(&self) -> (bool, bool, &str) {
        let is_redis = self.syntax == Some(Dialect::Redis.into());
        (self.is_request(), is_redis, &self.service)
    }

    /// About the memory that it takes. It leaves out the caller, so that it never changes.
    pub fn size(&self) -> usize {
        let texts = [&*self.text, &self.service, &self.database, &self.user];
        let error = self.error.as_deref();
        size_of::<Self>() + texts.into_iter().chain(error).map(str::len).sum::<usize>()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Span {
    pub key: Option<SpanKey>,
    pub parent: Option<SpanKey>,
    /// Given if work enters the service here, so that no span above this one counts.
    pub caller: Option<Caller>,
    pub event: Option<Box<SpanEvent>>,
}

/// The spans of one request.
#[derive(Default)]
pub struct Export {
    pub spans: Vec<Span>,
    pub rejected: u64,
    /// Why the first rejected span was.
    reason: Option<&'static str>,
    total: u64,
    service: Arc<str>,
    normalizer: Option<Normalizer>,
}

fn cut(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

impl<'a> RawSpan<'a> {
    /// Takes an attribute of one of the span's events. Of a message, which may quote values,
    /// it keeps only an SQLSTATE at the end, where Node's `pg` and Go's `pgx` write it.
    pub fn note_exception(&mut self, key: &[u8], value: Cow<'a, str>) {
        if key == EXCEPTION_MESSAGE {
            self.was_declined |= value.starts_with("driver: skip fast-path");
            let last = value
                .strip_suffix(')')
                .and_then(|rest| rest.rsplit_once(' '));
            if let Some((before, code)) = last
                && (before.ends_with("(code:") || before.ends_with("(SQLSTATE"))
                && code.len() == 5
                && code.bytes().all(|byte| byte.is_ascii_alphanumeric())
            {
                self.sqlstate = Some(code.into());
            }
        } else if let Some(key) = Key::parse(key).filter(|_| key == b"exception.type") {
            self.attributes.set(key, value);
        }
    }

    fn key_of(&self, id: Id<8>) -> Option<SpanKey> {
        match (self.trace, id) {
            (Id::Valid(trace), Id::Valid(span)) => Some(SpanKey { trace, span }),
            _ => None,
        }
    }

    fn error(&self) -> Option<&str> {
        let named = self.status != STATUS_OK && self.attributes.names_error();
        (self.status == STATUS_ERROR || named)
            .then(|| self.attributes.error_code(self.sqlstate.as_deref()))
    }

    /// Whether it has a statement's text, but did not run it. Go's otelsql and otelpgx, and Ruby's
    /// `pg`, give the text to the span that only prepares a statement, too.
    fn runs_nothing(&self) -> bool {
        let start = self.attributes.get(Field::Text).trim_start().get(..7);
        let is_sql_prepare = start.is_some_and(|word| word.eq_ignore_ascii_case("PREPARE"));
        self.was_declined
            || self.name == "sql.conn.prepare"
            || self.name.starts_with("prepare ")
            || (self.attributes.get(Field::Operation) == "PREPARE" && !is_sql_prepare)
    }
}

impl Export {
    /// The spans that follow belong to this resource.
    pub fn begin_resource(&mut self, resource: &Attributes<'_>) {
        self.service = cut(resource.get(Field::Service), MAX_LABEL).into();
    }

    pub fn add(&mut self, raw: &RawSpan<'_>) {
        self.total += 1;
        if self.total > MAX_SPANS {
            return;
        }
        let (caller, event) = self.interpret(raw);
        let ids = [raw.id, raw.parent];
        let fault = if raw.trace == Id::WrongLength || ids.contains(&Id::WrongLength) {
            Some("a span's id must have 8 bytes, and a trace's 16")
        } else if event.is_some() && (raw.start_ns == 0 || raw.end_ns < raw.start_ns) {
            Some("a span lacks its start time, or ends before it starts")
        } else {
            None
        };
        if let Some(reason) = fault {
            self.rejected += 1;
            self.reason.get_or_insert(reason);
            return;
        }
        self.spans.push(Span {
            key: raw.key_of(raw.id),
            parent: raw.key_of(raw.parent),
            caller,
            event: event.map(Box::new),
        });
    }

    pub fn within_limit(self) -> Result<Self, String> {
        match self.total <= MAX_SPANS {
            true => Ok(self),
            false => Err(format!(
                "the request has over {} spans: send smaller batches",
                count(MAX_SPANS)
            )),
        }
    }

    /// How many spans were rejected, and why.
    pub fn rejection(&self) -> Option<(u64, &'static str)> {
        Some((self.rejected, self.reason?))
    }

    fn interpret(&mut self, raw: &RawSpan<'_>) -> (Option<Caller>, Option<SpanEvent>) {
        let has = |field| !raw.attributes.get(field).is_empty();
        let name = || cut(&raw.name, MAX_TAG_VALUE).into();
        match raw.kind {
            KIND_SERVER if has(Field::Method) || has(Field::Route) => {
                let request = self.request(raw);
                (Some(request.caller.clone()), Some(request))
            }
            KIND_SERVER if has(Field::RpcSystem) => (Some(Caller::Route(name())), None),
            KIND_SERVER => (Some(Caller::Unknown), None),
            KIND_CONSUMER => (Some(Caller::Job(name())), None),
            _ => (None, self.statement(raw)),
        }
    }

    fn event(&self, raw: &RawSpan<'_>, text: &str, error: Option<&str>) -> SpanEvent {
        SpanEvent {
            text: text.into(),
            syntax: None,
            service: Arc::clone(&self.service),
            database: Box::default(),
            user: Box::default(),
            duration_ns: raw.end_ns.saturating_sub(raw.start_ns),
            end_ns: raw.end_ns,
            rows: 0,
            error: error.map(|code| cut(code, MAX_CODE).into()),
            caller: Caller::Unknown,
            has_template: false,
            key: raw.key_of(raw.id),
        }
    }

    fn statement(&self, raw: &RawSpan<'_>) -> Option<SpanEvent> {
        let statement = raw.attributes.statement().filter(|_| !raw.runs_nothing())?;
        let label = |field| cut(raw.attributes.get(field), MAX_LABEL).into();
        Some(SpanEvent {
            syntax: statement.syntax,
            database: label(Field::Database),
            user: label(Field::User),
            rows: raw.attributes.rows(),
            ..self.event(raw, &statement.text, raw.error())
        })
    }

    fn request(&mut self, raw: &RawSpan<'_>) -> SpanEvent {
        let get = |field| raw.attributes.get(field);
        let status = get(Field::HttpStatus);
        let error = match (status.parse::<u16>(), raw.error()) {
            (Ok(500..), _) | (Ok(400..), Some(_)) => Some(status),
            (_, error) => error,
        };
        let path = get(Field::Path)
            .split(['?', '#'])
            .next()
            .unwrap_or_default();
        let (target, route): (&str, Arc<str>) = match get(Field::Route) {
            "" if status == "404" || path.is_empty() => (UNMATCHED, UNMATCHED.into()),
            // A tag is stored as it is, so a path must lose its identifiers here.
            "" => {
                let normalizer =
                    (self.normalizer).get_or_insert_with(|| Normalizer::new(Options::default()));
                let normalized = normalizer.normalize(path.as_bytes(), Dialect::Http.into());
                (path, cut(normalized.text(), MAX_TAG_VALUE).into())
            }
            route => (route, cut(route, MAX_TAG_VALUE).into()),
        };
        let text = match get(Field::Method) {
            "" => format!("HTTP {target}"),
            method => format!("{} {target}", known_method(method)),
        };
        SpanEvent {
            syntax: Some(Dialect::Http.into()),
            caller: Caller::Route(route),
            has_template: !get(Field::Route).is_empty(),
            ..self.event(raw, &text, error)
        }
    }
}
