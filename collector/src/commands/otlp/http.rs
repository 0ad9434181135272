//! OTLP/HTTP: which requests are read, how much of them at once, and what is answered.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode, header};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::decode::{self, Encoding};
use super::relay::{Relay, Unavailable};
use crate::sys::message::say;
use crate::web::{Deadlines, Guard, Reply};

pub const PATH: &str = "/v1/traces";
pub const DEADLINES: Deadlines = Deadlines {
    answer: Duration::from_secs(15),
    shutdown: Duration::from_secs(3),
};
/// An exporter gives up after ten seconds by default.
const MAX_BODY_TIME: Duration = Duration::from_secs(10);
/// Well below that, so that no exporter repeats a request that is then accepted after all.
const MAX_QUEUE_TIME: Duration = Duration::from_secs(2);
/// So many of the largest requests fit in the memory for bodies.
const BODIES_AT_ONCE: usize = 3;

pub struct Endpoint {
    guard: Guard,
    relay: Arc<Relay>,
    max_request: usize,
    /// A permit for each byte of the bodies that are being read or wait their turn.
    body_bytes: Arc<Semaphore>,
    /// One body at a time is decompressed and decoded.
    turn: Arc<Semaphore>,
    /// The refusals that the operator has been told of. Exporters seldom show them.
    told: Mutex<HashSet<StatusCode>>,
}

/// A request's body, with its share of the memory for bodies.
#[derive(Default)]
struct Payload {
    bytes: Vec<u8>,
    share: Option<OwnedSemaphorePermit>,
}

impl From<decode::Error> for Reply {
    fn from(error: decode::Error) -> Self {
        match error {
            decode::Error::Malformed(why) => Self::error(StatusCode::BAD_REQUEST, why),
            decode::Error::TooLarge(why) => Self::error(StatusCode::PAYLOAD_TOO_LARGE, why),
        }
    }
}

fn retry_later(status: StatusCode, why: &str) -> Reply {
    Reply::error(status, why).with(header::RETRY_AFTER, "1")
}

impl From<Unavailable> for Reply {
    fn from(reason: Unavailable) -> Self {
        match reason {
            Unavailable::Full => retry_later(
                StatusCode::TOO_MANY_REQUESTS,
                "spans come faster than the collector takes them",
            ),
            Unavailable::Closed => {
                retry_later(StatusCode::SERVICE_UNAVAILABLE, "the relay is ending")
            }
        }
    }
}

fn too_busy() -> Reply {
    retry_later(
        StatusCode::TOO_MANY_REQUESTS,
        "too many requests are waiting to be decoded",
    )
}

/// Empty if the request lacks it.
fn header_text(head: &Parts, name: header::HeaderName) -> &str {
    let value = head.headers.get(name);
    value.map_or("", |value| value.to_str().unwrap_or("?").trim())
}

impl Endpoint {
    pub fn new(guard: Guard, relay: Arc<Relay>, max_request: usize) -> Self {
        Self {
            guard,
            relay,
            max_request,
            body_bytes: Arc::new(Semaphore::new(BODIES_AT_ONCE * max_request)),
            turn: Arc::new(Semaphore::new(1)),
            told: Mutex::default(),
        }
    }

    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        let (head, mut body) = request.into_parts();
        let encoding = Encoding::of(header_text(&head, header::CONTENT_TYPE));
        let refusal = match self.export(&head, &mut body, encoding).await {
            Ok(reply) => return reply,
            Err(refusal) => refusal,
        };
        // A connection that closes on unread data is reset, and the client never sees the answer.
        if !head.headers.contains_key(header::EXPECT) {
            let discard = async { while let Some(Ok(_)) = body.frame().await {} };
            let _ = timeout(MAX_QUEUE_TIME, discard).await;
        }
        let Some((status, message)) = refusal.as_error() else {
            return refusal;
        };
        self.relay.count_refusal();
        if (self.told.lock().unwrap_or_else(PoisonError::into_inner)).insert(status) {
            say!("warning: answered {status}: {message}");
        }
        let encoding = encoding.unwrap_or(Encoding::Json);
        let failure = encoding.failure(message);
        refusal.with_body(encoding.content_type(), failure)
    }

    async fn export(
        &self,
        head: &Parts,
        body: &mut Incoming,
        encoding: Option<Encoding>,
    ) -> Result<Reply, Reply> {
        self.guard.check_access(head)?;
        let (encoding, is_gzip) = check(head, encoding)?;
        let Ok(payload) = timeout(MAX_BODY_TIME, self.read(body)).await else {
            return Err(Reply::error(
                StatusCode::REQUEST_TIMEOUT,
                "the body took too long to come",
            ));
        };
        let payload = payload?;
        let turn = timeout(MAX_QUEUE_TIME, Arc::clone(&self.turn).acquire_owned());
        let turn = turn.await.map_err(|_| too_busy())?;

        let (relay, max_request) = (Arc::clone(&self.relay), self.max_request);
        let work = move || {
            let (_turn, _share) = (turn, payload.share);
            if relay.is_full() {
                return Err(Unavailable::Full.into());
            }
            let export = match is_gzip {
                true => encoding.decode(&decode::gunzip(&payload.bytes, max_request)?)?,
                false => encoding.decode(&payload.bytes)?,
            };
            let response = encoding.success(export.rejection());
            relay.accept(export)?;
            Ok(Reply::ok(encoding.content_type(), response))
        };
        let done = tokio::task::spawn_blocking(work).await;
        done.map_err(|panic| Reply::error(StatusCode::INTERNAL_SERVER_ERROR, panic))?
    }

    async fn read(&self, body: &mut Incoming) -> Result<Payload, Reply> {
        let mut payload = Payload::default();
        loop {
            if body.size_hint().lower() > (self.max_request - payload.bytes.len()) as u64 {
                return Err(decode::Error::over_limit(self.max_request).into());
            }
            let Some(frame) = body.frame().await else {
                return Ok(payload);
            };
            let frame = frame.map_err(|error| Reply::error(StatusCode::BAD_REQUEST, error))?;
            let data = frame.into_data().unwrap_or_default();
            if payload.bytes.len() + data.len() > self.max_request {
                return Err(decode::Error::over_limit(self.max_request).into());
            }
            let share = Arc::clone(&self.body_bytes).try_acquire_many_owned(data.len() as u32);
            let share = share.map_err(|_| too_busy())?;
            match &mut payload.share {
                Some(held) => held.merge(share),
                None => payload.share = Some(share),
            }
            payload.bytes.extend_from_slice(&data);
        }
    }
}

/// The encoding of an export of traces, and whether it is compressed.
fn check(head: &Parts, encoding: Option<Encoding>) -> Result<(Encoding, bool), Reply> {
    if head.uri.path() != PATH {
        let hint = match head.uri.path() {
            "/v1/metrics" => ": set OTEL_METRICS_EXPORTER=none",
            "/v1/logs" => ": set OTEL_LOGS_EXPORTER=none",
            _ => "",
        };
        let message = format!("only traces are taken, on {PATH}{hint}");
        return Err(Reply::error(StatusCode::NOT_FOUND, message));
    }
    if head.method != Method::POST {
        let reply = Reply::error(StatusCode::METHOD_NOT_ALLOWED, "only POST works here");
        return Err(reply.with(header::ALLOW, "POST"));
    }
    let unsupported = |why| Reply::error(StatusCode::UNSUPPORTED_MEDIA_TYPE, why);
    let encoding = encoding.ok_or_else(|| {
        unsupported("the Content-Type must be application/x-protobuf or application/json")
    })?;
    match (header_text(head, header::CONTENT_ENCODING).to_ascii_lowercase()).as_str() {
        "" | "identity" | "none" => Ok((encoding, false)),
        "gzip" | "x-gzip" => Ok((encoding, true)),
        _ => {
            Err(unsupported("the only Content-Encoding is gzip")
                .with(header::ACCEPT_ENCODING, "gzip"))
        }
    }
}
