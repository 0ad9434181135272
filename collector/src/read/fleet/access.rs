//! Where ClickHouse is, and who we are to it. No message here repeats a URL or a secret.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, bail};
use ureq::http::Uri;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::read::usage;

const USER: &str = "CMDSTAT_CLICKHOUSE_USER";
const PASSWORD: &str = "CMDSTAT_CLICKHOUSE_PASSWORD";

/// The flags that every user of ClickHouse has.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "ClickHouse")]
pub struct Access {
    /// The HTTP(S) interface of the fleet's ClickHouse, as in https://db.example:8443
    // Checked later, because clap would print a value that it refuses, password and all.
    #[arg(long, value_name = "URL")]
    clickhouse: Option<String>,
    /// The database that holds the tables [default: cmdstat]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    clickhouse_database: Option<String>,
    /// A file with one line, USER:PASSWORD [default: the variables CMDSTAT_CLICKHOUSE_USER and
    /// CMDSTAT_CLICKHOUSE_PASSWORD]
    #[arg(long, value_name = "PATH", requires = "clickhouse")]
    clickhouse_credentials: Option<PathBuf>,
    /// Trust the certificate authorities in this PEM file, instead of the public ones
    #[arg(long, value_name = "PATH", requires = "clickhouse")]
    clickhouse_ca: Option<PathBuf>,
}

/// A name that can stand in a statement as it is.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_plain = |it: u8| it.is_ascii_alphanumeric() || matches!(it, b'_' | b'-');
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
    pub fn is_given(&self) -> bool {
        self.clickhouse.is_some() || self.clickhouse_database.is_some()
    }

    pub(super) fn database(&self) -> &str {
        self.clickhouse_database.as_deref().unwrap_or("cmdstat")
    }

    pub(super) fn url(&self) -> anyhow::Result<Uri> {
        let text = self.clickhouse.as_deref().unwrap_or_default();
        if text.contains(['@', '?', '#']) {
            return Err(usage(format!(
                "--clickhouse takes no credentials or parameters: use --clickhouse-credentials, \
                 or {USER} and {PASSWORD}"
            )));
        }
        let is_http = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|host| !host.is_empty())
                && (url.port().is_some() || url.host() == url.authority().map(|it| it.as_str()))
        };
        (text.parse().ok().filter(is_http)).ok_or_else(|| {
            usage("--clickhouse needs a URL like http://localhost:8123 or https://HOST:8443")
        })
    }

    pub(super) fn credentials(&self) -> anyhow::Result<Option<Credentials>> {
        if let Some(path) = &self.clickhouse_credentials {
            return read_credentials(path).map(Some);
        }
        let variable = |name| match env::var(name) {
            Ok(value) => Ok(Some(value).filter(|it| !it.is_empty())),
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
        let Some(path) = &self.clickhouse_ca else {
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
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}
