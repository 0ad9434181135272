//! From a request's body to its spans, in either encoding, and the answers in that encoding.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use serde_json::json;

use super::span::Export;
use super::{json, protobuf};
use crate::model::units::size;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// Why none of a request's spans are taken.
#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    Malformed(String),
    TooLarge(String),
}

impl Error {
    pub fn over_limit(max_bytes: usize) -> Self {
        let limit = size(max_bytes as u64);
        Self::TooLarge(format!(
            "the request is over {limit}: send smaller batches, or raise --max-request"
        ))
    }
}

pub fn gunzip(body: &[u8], max_bytes: usize) -> Result<Cow<'_, [u8]>, Error> {
    if body.is_empty() {
        return Ok(body.into());
    }
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(body).take(max_bytes as u64 + 1);
    match decoder.read_to_end(&mut plain) {
        Err(error) => Err(Error::Malformed(format!("the body is not gzip: {error}"))),
        Ok(len) if len > max_bytes => Err(Error::over_limit(max_bytes)),
        Ok(_) => Ok(plain.into()),
    }
}

impl Encoding {
    pub fn of(content_type: &str) -> Option<Self> {
        let name = content_type.split(';').next()?.trim();
        let mut all = [Self::Protobuf, Self::Json].into_iter();
        all.find(|encoding| encoding.content_type().eq_ignore_ascii_case(name))
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        }
    }

    /// Reads an `ExportTraceServiceRequest`.
    pub fn decode(self, body: &[u8]) -> Result<Export, Error> {
        let mut export = Export::default();
        let (name, read) = match self {
            Self::Protobuf => ("protobuf", protobuf::read(body, &mut export)),
            Self::Json => ("JSON", json::read(body, &mut export)),
        };
        read.map_err(|error| Error::Malformed(format!("the body is not OTLP's {name}: {error}")))?;
        export.within_limit().map_err(Error::TooLarge)
    }

    /// An `ExportTraceServiceResponse`. Skipped spans are no rejection, which exporters would log.
    pub fn success(self, rejected: Option<(u64, &str)>) -> Vec<u8> {
        match (self, rejected) {
            (Self::Protobuf, None) => Vec::new(),
            (Self::Protobuf, Some((spans, why))) => protobuf::partial_success(spans, why),
            (Self::Json, None) => b"{}".into(),
            (Self::Json, Some((spans, why))) => {
                let partial = json!({"rejectedSpans": spans.to_string(), "errorMessage": why});
                json!({ "partialSuccess": partial }).to_string().into()
            }
        }
    }

    /// A `google.rpc.Status`.
    pub fn failure(self, message: &str) -> Vec<u8> {
        match self {
            Self::Protobuf => protobuf::status(message),
            Self::Json => json!({ "message": message }).to_string().into(),
        }
    }
}
