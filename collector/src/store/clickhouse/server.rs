//! Statements over ClickHouse's HTTP interface.

use std::env;
use std::fmt::Write;
use std::io::{BufRead, BufReader, Read};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use ureq::{Agent, Body};

use super::access::{Access, Credentials, is_loopback};
use super::proxy;
use crate::sys::message::say;

const CONNECT: Duration = Duration::from_secs(10);
const STATEMENT: Duration = Duration::from_secs(300);
/// A row is at most a command of 64 KiB, escaped, or the figures of one group.
const ROW_BYTES: u64 = 16 << 20;
const MESSAGE_BYTES: u64 = 600;
/// ClickHouse's codes for an unknown user, a wrong or missing password, and a failed login.
const LOGIN_CODES: [&str; 4] = ["Code: 192", "Code: 193", "Code: 194", "Code: 516"];
/// The settings that turn off the deduplication of inserts; a server knows some of them.
///
/// A replicated table skips a block that it has seen before, even if it has lost those rows
/// since, which would undo a repair. Rows that come twice do no harm: the tables keep one.
const NO_DEDUPLICATION: [Setting; 3] = [
    ("insert_deduplicate", "0"),
    ("async_insert_deduplicate", "0"),
    ("deduplicate_insert", "disable"),
];

/// A name and a value.
type Setting = (&'static str, &'static str);

/// Trying again with the same credentials is of no use.
#[derive(Debug, thiserror::Error)]
#[error(
    "ClickHouse refused the login: check --clickhouse-credentials, \
     or CMDSTAT_CLICKHOUSE_USER and CMDSTAT_CLICKHOUSE_PASSWORD"
)]
pub struct Refused;

pub struct Server {
    pub database: String,
    agent: Agent,
    url: String,
    credentials: Option<Credentials>,
    /// A password would cross a network as plain text.
    exposes_password: bool,
    /// Asked of the server before the first insert.
    insert_settings: OnceLock<Vec<Setting>>,
}

impl Server {
    /// Reads the files that the flags name. It does not connect yet.
    pub fn new(access: &Access) -> anyhow::Result<Self> {
        let (url, credentials) = (access.url()?, access.credentials()?);
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            // The server closes idle connections sooner than the next period ends.
            .max_idle_age(Duration::from_secs(1))
            .timeout_connect(Some(CONNECT))
            .timeout_global(Some(STATEMENT))
            .user_agent(concat!("cmdstat/", env!("CARGO_PKG_VERSION")))
            .proxy(proxy::for_url(&url, |name| env::var(name).ok())?)
            .tls_config(access.tls()?);
        Ok(Self {
            database: access.database.clone(),
            agent: config.build().new_agent(),
            exposes_password: url.scheme_str() == Some("http")
                && !is_loopback(&url)
                && (credentials.as_ref())
                    .is_some_and(|credentials| !credentials.password.is_empty()),
            url: url.to_string(),
            credentials,
            insert_settings: OnceLock::new(),
        })
    }

    pub fn warn_of_plain_text(&self) {
        if self.exposes_password {
            say!("warning: the password crosses the network as plain text: use https");
        }
    }

    pub fn table(&self, name: &str) -> String {
        format!("`{}`.{name}", self.database)
    }

    /// A server refuses an insert with a setting that it does not know, or that is locked.
    fn insert_settings(&self) -> anyhow::Result<&[Setting]> {
        #[derive(Deserialize)]
        struct ServerSetting {
            name: String,
            /// Old servers lack the column.
            #[serde(default)]
            readonly: u8,
        }
        if let Some(settings) = self.insert_settings.get() {
            return Ok(settings);
        }
        let names = NO_DEDUPLICATION.map(|(name, _)| literal(name)).join(", ");
        let known: Vec<ServerSetting> = self.all(&format!(
            "SELECT * FROM system.settings WHERE name IN ({names})"
        ))?;
        let may_set = |(name, _): &Setting| {
            (known.iter()).any(|known| known.name == *name && known.readonly == 0)
        };
        let settings = NO_DEDUPLICATION.into_iter().filter(may_set).collect();
        Ok(self.insert_settings.get_or_init(|| settings))
    }

    /// `sql` goes in the URL if there is `data` for the body.
    fn post(&self, sql: &str, data: Option<&[u8]>) -> anyhow::Result<Body> {
        // Otherwise a statement that fails late still has the status 200.
        let mut request = self.agent.post(&self.url).query("wait_end_of_query", "1");
        if data.is_some() {
            request = request.query("query", sql);
            request = request.query_pairs(self.insert_settings()?.iter().copied());
        }
        if let Some(Credentials { user, password }) = &self.credentials {
            let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
            request = request.header("Authorization", format!("Basic {login}"));
        }
        let sent = request.send(data.unwrap_or(sql.as_bytes()));
        let response = sent.map_err(|error| match error.to_string() {
            cause if cause.contains("certificate") => {
                anyhow::anyhow!("cannot trust ClickHouse ({cause}): see --clickhouse-ca")
            }
            cause => anyhow::anyhow!("cannot reach ClickHouse: {cause}"),
        })?;
        let (status, body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        let mut said = Vec::new();
        let _ = (body.into_reader().take(64 << 10)).read_to_end(&mut said);
        let said = self.quotable(&said);
        if status == 401 || LOGIN_CODES.iter().any(|code| said.starts_with(code)) {
            bail!(Refused);
        }
        bail!("ClickHouse answered {status}: {said}")
    }

    /// The start of an answer, with no password in it.
    fn quotable(&self, answer: &[u8]) -> String {
        let mut text = String::from_utf8_lossy(answer).into_owned();
        if let Some(credentials) =
            (self.credentials.as_ref()).filter(|credentials| !credentials.password.is_empty())
        {
            text = text.replace(&credentials.password, "…");
        }
        let line = text.trim().lines().next().unwrap_or_default();
        line[..line.floor_char_boundary(MESSAGE_BYTES as usize)].into()
    }

    /// ClickHouse says nothing when it succeeds, so whatever does speak is something else.
    fn expect_silence(&self, body: Body) -> anyhow::Result<()> {
        let mut said = Vec::new();
        (body.into_reader().take(64 << 10).read_to_end(&mut said))
            .context("ClickHouse's answer broke off")?;
        match said.trim_ascii() {
            [] => Ok(()),
            said => bail!("this is no answer of ClickHouse: {}", self.quotable(said)),
        }
    }

    pub fn execute(&self, sql: &str) -> anyhow::Result<()> {
        self.expect_silence(self.post(sql, None)?)
    }

    /// `rows` are lines of JSON, so that no text is ever part of a statement.
    pub fn insert(&self, table: &str, rows: &[u8]) -> anyhow::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let sql = format!("INSERT INTO {} FORMAT JSONEachRow", self.table(table));
        self.expect_silence(self.post(&sql, Some(rows))?)
    }

    /// Hands over the rows of a query as they arrive.
    pub fn each<Row: DeserializeOwned>(
        &self,
        sql: &str,
        mut take: impl FnMut(Row) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let body = self.post(&format!("{sql} FORMAT JSONEachRow"), None)?;
        let (mut body, mut line) = (BufReader::new(body.into_reader()), Vec::new());
        loop {
            line.clear();
            let read = body.by_ref().take(ROW_BYTES).read_until(b'\n', &mut line);
            if read.context("ClickHouse's answer broke off")? == 0 {
                return Ok(());
            }
            // With `output_format_json_array_of_rows`, brackets and commas surround the rows.
            let row = match line.trim_ascii() {
                b"" | b"[" | b"]" => continue,
                row => row.strip_suffix(b",").unwrap_or(row),
            };
            let strange = || format!("this is no row of ClickHouse: {}", self.quotable(&line));
            take(serde_json::from_slice(row).with_context(strange)?)?;
        }
    }

    pub fn all<Row: DeserializeOwned>(&self, sql: &str) -> anyhow::Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.each(sql, |row| {
            rows.push(row);
            Ok(())
        })?;
        Ok(rows)
    }
}

/// A string literal in which no byte can end it.
pub fn literal(text: &str) -> String {
    let mut out = String::from("'");
    for byte in text.bytes() {
        match byte.is_ascii_alphanumeric() {
            true => out.push(byte.into()),
            false => write!(out, "\\x{byte:02x}").expect("a string takes any text"),
        }
    }
    out + "'"
}

/// A `UInt64`, which some servers quote and some do not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Number(pub u64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&serde_json::value::RawValue>::deserialize(deserializer)?;
        let number = raw.get().trim_matches('"').parse();
        number.map(Self).map_err(serde::de::Error::custom)
    }
}
