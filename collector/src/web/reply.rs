//! An answer, and the headers that every answer has.

use std::fmt::Display;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::{Response, StatusCode, header};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const ALWAYS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub const JSON: &str = "application/json";
pub const HTML: &str = "text/html; charset=utf-8";

#[derive(Debug)]
pub struct Reply {
    status: StatusCode,
    headers: Vec<(header::HeaderName, &'static str)>,
    body: Bytes,
    /// What the body says, if this is an error.
    message: Option<String>,
}

impl Reply {
    pub fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self {
            status: StatusCode::OK,
            headers: vec![(header::CONTENT_TYPE, content_type)],
            body: body.into(),
            message: None,
        }
    }

    pub fn error(status: StatusCode, message: impl Display) -> Self {
        let message = format!("{message:#}");
        let body = serde_json::json!({ "error": message });
        Self {
            status,
            message: Some(message),
            ..Self::ok(JSON, format!("{body}\n"))
        }
    }

    /// The status and the message, if this is an error.
    pub fn as_error(&self) -> Option<(StatusCode, &str)> {
        Some((self.status, self.message.as_deref()?))
    }

    /// The same status and headers, for a protocol that has its own form of errors.
    pub fn with_body(mut self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        self.headers
            .retain(|(name, _)| name != header::CONTENT_TYPE);
        self.body = body.into();
        self.with(header::CONTENT_TYPE, content_type)
    }

    pub fn with(mut self, name: header::HeaderName, value: &'static str) -> Self {
        self.headers.push((name, value));
        self
    }

    pub fn into_response(self) -> Response<Full<Bytes>> {
        let mut response = Response::new(Full::new(self.body));
        *response.status_mut() = self.status;
        let always = ALWAYS.map(|(name, value)| (header::HeaderName::from_static(name), value));
        for (name, value) in self.headers.into_iter().chain(always) {
            let value = header::HeaderValue::from_static(value);
            response.headers_mut().append(name, value);
        }
        response
    }
}

/// What is not wrong usage comes from files of the collector that cannot be read.
impl From<anyhow::Error> for Reply {
    fn from(error: anyhow::Error) -> Self {
        match error.is::<crate::model::Usage>() {
            true => Self::error(StatusCode::BAD_REQUEST, error),
            false => Self::error(StatusCode::SERVICE_UNAVAILABLE, error),
        }
    }
}
