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
}

impl Reply {
    pub fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self {
            status: StatusCode::OK,
            headers: vec![(header::CONTENT_TYPE, content_type)],
            body: body.into(),
        }
    }

    pub fn error(status: StatusCode, message: impl Display) -> Self {
        let body = serde_json::json!({ "error": format!("{message:#}") });
        Self {
            status,
            ..Self::ok(JSON, format!("{body}\n"))
        }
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
