//! Which requests are answered.

use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ctutils::CtEq;
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode, header};

use super::reply::Reply;

const TOKEN_LEN: std::ops::RangeInclusive<usize> = 16..=1024;

pub struct Token(Vec<u8>);

impl Token {
    /// From a file or the environment: never from a flag, which every user of the host can see.
    pub fn find(file: Option<&Path>) -> anyhow::Result<Option<Self>> {
        let (bytes, source) = match (file, std::env::var_os("CMDSTAT_TOKEN")) {
            (Some(path), _) => {
                let (mut bytes, most) = (Vec::new(), 2 * *TOKEN_LEN.end() as u64);
                (File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)))
                    .with_context(|| format!("cannot read --token-file {}", path.display()))?;
                (bytes, path.display().to_string())
            }
            (None, Some(value)) => (value.into_encoded_bytes(), "CMDSTAT_TOKEN".into()),
            (None, None) => return Ok(None),
        };
        let token = bytes.trim_ascii();
        ensure!(
            TOKEN_LEN.contains(&token.len()) && token.iter().all(u8::is_ascii_graphic),
            "{source} must hold one token of {} to {} printable characters, without spaces: \
             `cmdstat keygen` makes one",
            TOKEN_LEN.start(),
            TOKEN_LEN.end()
        );
        Ok(Some(Self(token.into())))
    }

    /// Programs send it as a bearer token. A browser asks for a password, and sends that.
    fn is_in(&self, authorization: &str) -> Option<bool> {
        let (scheme, value) = authorization.split_once(' ')?;
        let offered = match scheme.to_ascii_lowercase().as_str() {
            "bearer" => value.trim().into(),
            "basic" => {
                let mut pair = STANDARD.decode(value.trim()).ok()?;
                pair.split_off(memchr::memchr(b':', &pair)? + 1)
            }
            _ => return None,
        };
        Some(offered.len() == self.0.len() && offered[..].ct_eq(&self.0[..]).to_bool())
    }
}

/// The name in `name` or `name:port`, as it is compared.
pub fn parse_host(text: &str) -> Result<String, &'static str> {
    let authority = text.parse::<Authority>().ok();
    let authority = authority.filter(|_| !text.contains('@'));
    let authority = authority.ok_or("write a host name, as in stats.example.com")?;
    let name = authority.host().trim_matches(['[', ']']);
    Ok(name.trim_end_matches('.').to_ascii_lowercase())
}

pub struct Guard {
    /// The names beside the loopback ones; `None` if any will do.
    hosts: Option<Vec<String>>,
    token: Option<Token>,
}

impl Guard {
    pub fn new(loopback: bool, hosts: Vec<String>, token: Option<Token>) -> Self {
        // A foreign page can point its own name at this address, but it cannot bring the token.
        let any = !loopback && token.is_some() && hosts.is_empty();
        let hosts = (!any).then_some(hosts);
        Self { hosts, token }
    }

    /// Refuses a request for a foreign host name, or without the token.
    pub fn check_access(&self, request: &Parts) -> Result<(), Reply> {
        self.check_host(request)?;
        self.check_token(request)
    }

    /// Also refuses a request that does more than read.
    pub fn check(&self, request: &Parts) -> Result<(), Reply> {
        self.check_access(request)?;
        if !matches!(request.method, Method::GET | Method::HEAD) {
            let reply = Reply::error(
                StatusCode::METHOD_NOT_ALLOWED,
                "only GET and HEAD work here",
            );
            return Err(reply.with(header::ALLOW, "GET, HEAD"));
        }
        let length = request.headers.get(header::CONTENT_LENGTH);
        let chunked = request.headers.contains_key(header::TRANSFER_ENCODING);
        if chunked || length.is_some_and(|length| length != "0") {
            let message = "no request here takes a body";
            return Err(Reply::error(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        Ok(())
    }

    fn check_host(&self, request: &Parts) -> Result<(), Reply> {
        let mut headers = request.headers.get_all(header::HOST).iter();
        let only = headers.next().filter(|_| headers.next().is_none());
        // A host in the request line takes the place of the header.
        let in_line = request.uri.authority().map(Authority::as_str);
        let text = in_line.or_else(|| only?.to_str().ok());
        let Some(host) = text.and_then(|text| parse_host(text).ok()) else {
            let message = "the request needs one valid Host header";
            return Err(Reply::error(StatusCode::BAD_REQUEST, message));
        };
        // No name was looked up for the unspecified address, which leads to this host too.
        let is_here = |ip: IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified();
        let local = host == "localhost" || host.parse().is_ok_and(is_here);
        if local
            || self
                .hosts
                .as_ref()
                .is_none_or(|hosts| hosts.contains(&host))
        {
            return Ok(());
        }
        let message = format!("the host {host} is not allowed: it needs --allow-host");
        Err(Reply::error(StatusCode::FORBIDDEN, message))
    }

    fn check_token(&self, request: &Parts) -> Result<(), Reply> {
        let Some(token) = &self.token else {
            return Ok(());
        };
        let offered = request.headers.get(header::AUTHORIZATION);
        if offered.and_then(|header| token.is_in(header.to_str().ok()?)) == Some(true) {
            return Ok(());
        }
        let message = "this needs the token: as a bearer token, or as the password of any user";
        Err(Reply::error(StatusCode::UNAUTHORIZED, message)
            .with(header::WWW_AUTHENTICATE, "Basic realm=\"cmdstat\"")
            .with(header::WWW_AUTHENTICATE, "Bearer realm=\"cmdstat\""))
    }
}
