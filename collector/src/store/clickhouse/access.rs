//! Where ClickHouse is, and who we are to it. No message here repeats a URL or a secret.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, bail};
use ureq::http::Uri;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::model::Usage;

const USER: &str = "CMDSTAT_CLICKHOUSE_USER";
const PASSWORD: &str = "CMDSTAT_CLICKHOUSE_PASSWORD";

/// The way to ClickHouse, as the operator gave it. Nothing is checked or read until a server is made of it.
#[derive(Clone, Debug)]
pub struct Access {
    pub url: String,
    pub database: String,
    /// A file with the user and the password.
    pub credentials: Option<PathBuf>,
    /// A file with the certificate authorities to trust.
    pub authorities: Option<PathBuf>,
}

/// A name that can stand in a statement as it is.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    match !text.is_empty() && text.bytes().all(is_plain) {
        true => Ok(text.into()),
        false => Err("write only letters, digits, _ and -"),
    }
}

pub struct Credentials {
    pub user: String,
    pub password: String,
}

impl Access {
    pub(super) fn url(&self) -> anyhow::Result<Uri> {
        let text = &self.url;
        if text.contains(['@', '?', '#']) {
            bail!(Usage(format!(
                "--clickhouse takes no credentials or parameters: use --clickhouse-credentials, \
                 or {USER} and {PASSWORD}"
            )));
        }
        let is_http = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|host| !host.is_empty())
                && (url.port().is_some()
                    || url.host() == url.authority().map(|authority| authority.as_str()))
        };
        (text.parse().ok().filter(is_http)).ok_or_else(|| {
            Usage("--clickhouse needs a URL like http://localhost:8123 or https://HOST:8443".into())
                .into()
        })
    }

    pub(super) fn credentials(&self) -> anyhow::Result<Option<Credentials>> {
        if let Some(path) = &self.credentials {
            return read_credentials(path).map(Some);
        }
        let variable = |name| match env::var(name) {
            Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
            Err(env::VarError::NotPresent) => Ok(None),
            Err(_) => bail!("{name} is not UTF-8"),
        };
        Ok(match (variable(USER)?, variable(PASSWORD)?) {
            (None, None) => None,
            (user, password) => Some(Credentials {
                user: user.unwrap_or("default".into()),
                password: password.unwrap_or_default(),
            }),
        })
    }

    pub(super) fn tls(&self) -> anyhow::Result<TlsConfig> {
        // The other provider, aws-lc, has post-quantum key exchange, and a far longer C build.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        let Some(path) = &self.authorities else {
            return Ok(config.build());
        };
        let unreadable = || format!("cannot read {}, named by --clickhouse-ca", path.display());
        let mut roots = Vec::new();
        for item in parse_pem(&fs::read(path).with_context(unreadable)?) {
            if let PemItem::Certificate(root) = item.with_context(unreadable)? {
                roots.push(root);
            }
        }
        if roots.is_empty() {
            bail!("{}: it holds no PEM certificate", unreadable());
        }
        Ok(config.root_certs(RootCerts::new_with_certs(&roots)).build())
    }
}

fn read_credentials(path: &Path) -> anyhow::Result<Credentials> {
    // Without the path, which may be a password that was typed in its place.
    let text = fs::read_to_string(path)
        .context("cannot read the file named by --clickhouse-credentials")?;
    match text.trim_end_matches(['\r', '\n']).split_once(':') {
        Some((user, password)) if !user.is_empty() && text.trim_end().lines().count() == 1 => {
            Ok(Credentials {
                user: user.into(),
                password: password.into(),
            })
        }
        _ => bail!("{} must hold one line, USER:PASSWORD", path.display()),
    }
}

pub fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}
