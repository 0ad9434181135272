//! An event as a line of JSON. No message here repeats a value, since any value may be a secret.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use cmdstat_protocol::datagram::{Labels, MAX_COUNTERS, MAX_TAGS};
use cmdstat_protocol::{Dialect, Syntax};
use serde::Deserialize;
use serde::de::{self, Deserializer};
use serde_json::value::RawValue;

use super::Entry;
use crate::normalize::hide_literals;

/// Anything longer is a mistake, such as a timestamp in the wrong field.
const MAX_DURATION: Duration = Duration::from_secs(365 * 86_400);

/// How commands are written, unless a line says otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub struct SyntaxDefaults {
    pub dialect: Dialect,
    pub backslash_escapes: Option<bool>,
    pub double_quoted_strings: Option<bool>,
}

/// A JSON string as bytes, which need not be UTF-8.
pub struct Bytes<'a>(pub Cow<'a, [u8]>);

impl<'de: 'a, 'a> Deserialize<'de> for Bytes<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Bytes<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Bytes<'de>, E> {
                Ok(Bytes(bytes.into()))
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Bytes<'de>, E> {
                Ok(Bytes(bytes.to_vec().into()))
            }
        }
        deserializer.deserialize_bytes(Visitor)
    }
}

/// A field that is checked when it is asked for. Missing and null are the same.
type Field<'a> = Option<&'a RawValue>;

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Record<'a> {
    command: Option<Bytes<'a>>,
    duration_ms: Field<'a>,
    rows: Field<'a>,
    error: Field<'a>,
    service: Field<'a>,
    database: Field<'a>,
    user: Field<'a>,
    application: Field<'a>,
    pid: Field<'a>,
    dialect: Field<'a>,
    nested: Field<'a>,
    counters: Field<'a>,
    query_id: Field<'a>,
    tags: Field<'a>,
    plan: Field<'a>,
    time: Field<'a>,
    fingerprint: Field<'a>,
    sample_rate: Field<'a>,
}

impl<'a> Record<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self, String> {
        if line.starts_with(b"[") {
            return Err("an array, not a JSON object: `jq -c '.[]'` puts one on each line".into());
        }
        if !line.starts_with(b"{") {
            return Err(r#"not a JSON object: write one a line, as in {"command": ...}"#.into());
        }
        serde_json::from_slice(line).map_err(|error| {
            let text = error.to_string();
            let what = text.split(" at line ").next().unwrap_or_default();
            if error.is_eof() {
                "the JSON ends early: a record must be whole, and on one line".into()
            } else if what == "trailing characters" {
                "more follows the object: end each with a line feed, and no comma".into()
            } else if error.is_syntax() {
                format!("not valid JSON: {what} at column {}", error.column())
            } else if what.starts_with("duplicate field") {
                what.into()
            } else {
                // Only `command` has a type yet, and serde's own words would quote it.
                "`command` must be a string".into()
            }
        })
    }

    /// Shows `take` the event, with no time yet; or says what is wrong with it.
    pub fn with_entry(
        &self,
        defaults: &SyntaxDefaults,
        take: impl FnOnce(Entry<'_>),
    ) -> Result<(), String> {
        let (text, error, counters) = (self.command()?, self.error()?, self.counters()?);
        let counters = Vec::from_iter(counters.iter().map(|(name, value)| (&**name, *value)));
        let (pid, syntax) = (self.pid()?, self.syntax(defaults)?);
        // Literals are hidden before an outline is hashed, or each value would make a plan.
        let (tags, plan) = (self.tags()?, hide_literals(&self.plan()?, syntax));
        let tags = Vec::from_iter(tags.iter().map(|(key, value)| (&**key, &**value)));
        let (duration_ns, rows) = (self.duration()?.as_nanos() as u64, self.rows()?);
        let (nested, query_id, names) = (self.nested()?, self.query_id()?, self.labels()?);
        let [service, database, user, application] = names.each_ref().map(|name| name.as_bytes());
        take(Entry {
            duration_ns,
            text,
            labels: Labels {
                syntax,
                pid,
                service,
                database,
                user,
                application,
            },
            rows,
            error: error.as_deref(),
            nested,
            query_id,
            counters: &counters,
            tags: &tags,
            plan: &plan,
            ..Entry::default()
        });
        Ok(())
    }

    pub fn command(&self) -> Result<&[u8], String> {
        Ok(&self.command.as_ref().ok_or("`command` is missing")?.0)
    }

    pub fn syntax(&self, defaults: &SyntaxDefaults) -> Result<Syntax, String> {
        let unknown = "`dialect` must be postgres, mysql, sqlite, redis, http or raw";
        let mut syntax = Syntax::from(match &*text("dialect", self.dialect)? {
            "" => defaults.dialect,
            name => name.parse().or(Err(unknown))?,
        });
        if let Some(on) = defaults.backslash_escapes {
            syntax = syntax.with_backslash_escapes(on);
        }
        if let Some(on) = defaults.double_quoted_strings {
            syntax = syntax.with_double_quoted_strings(on);
        }
        Ok(syntax)
    }

    fn duration(&self) -> Result<Duration, String> {
        let given = self.duration_ms.ok_or("`duration_ms` is missing")?;
        let ns = super::decimal::scaled(given.get(), 6).map(|number| number.rounded);
        let duration = ns
            .map(Duration::from_nanos)
            .filter(|ns| *ns <= MAX_DURATION);
        Ok(
            duration
                .ok_or("`duration_ms` must be a number, without quotes, from 0 up to a year")?,
        )
    }

    /// When it ended, as it is written.
    pub fn time(&self) -> Option<&'a str> {
        self.time.map(|time| time.get().trim_matches('"'))
    }

    /// The fingerprint that the statement log has given it.
    pub fn fingerprint(&self) -> Option<u64> {
        u64::from_str_radix(self.fingerprint?.get().trim_matches('"'), 16).ok()
    }

    /// Whether the statement log has it as part of a sample.
    pub fn is_sampled(&self) -> bool {
        self.sample_rate.is_some()
    }

    fn rows(&self) -> Result<u64, String> {
        self.rows.map_or(Ok(0), |rows| whole("`rows`", rows))
    }

    fn pid(&self) -> Result<u32, String> {
        let pid = self.pid.map_or(Ok(0), |pid| whole("`pid`", pid))?;
        Ok(pid.try_into().or(Err("`pid` is too large"))?)
    }

    /// Service, database, user and application.
    fn labels(&self) -> Result<[Cow<'a, str>; 4], String> {
        Ok([
            text("service", self.service)?,
            text("database", self.database)?,
            text("user", self.user)?,
            text("application", self.application)?,
        ])
    }

    /// The code of a failure. `""`, `false` and the number 0 all say that there was none.
    fn error(&self) -> Result<Option<Cow<'a, str>>, String> {
        Ok(match self.error.map(RawValue::get) {
            Some("false" | "0") => None,
            Some("true") => Some("error".into()),
            _ => Some(text("error", self.error)?).filter(|code| !code.is_empty()),
        })
    }

    fn nested(&self) -> Result<bool, String> {
        let nested = self.nested.map_or(Ok(false), |nested| nested.get().parse());
        Ok(nested.or(Err("`nested` must be true or false"))?)
    }

    /// Signed or not, as a number or as the string that `report` prints.
    fn query_id(&self) -> Result<Option<u64>, String> {
        let id = text("query_id", self.query_id)?;
        let number = id.parse().or_else(|_| id.parse().map(i64::cast_unsigned));
        match number {
            Err(_) if !id.is_empty() => Err("`query_id` must be a 64-bit integer".into()),
            _ => Ok(number.ok()),
        }
    }

    fn counters(&self) -> Result<Vec<(String, u64)>, String> {
        let Some(counters) = self.counters else {
            return Ok(Vec::new());
        };
        let named: BTreeMap<String, &RawValue> = serde_json::from_str(counters.get())
            .or(Err("`counters` must be an object of names and numbers"))?;
        if named.len() > MAX_COUNTERS {
            return Err(format!("`counters` may have up to {MAX_COUNTERS} names"));
        }
        let counter = |(name, value)| Ok((name, whole("each of `counters`", value)?));
        named.into_iter().map(counter).collect()
    }

    /// Keys and values, in the order of the keys. A value that is null or empty is no tag.
    fn tags(&self) -> Result<Vec<(String, Cow<'a, str>)>, String> {
        let Some(tags) = self.tags else {
            return Ok(Vec::new());
        };
        let named: BTreeMap<String, Field<'a>> = serde_json::from_str(tags.get())
            .or(Err(r#"`tags` must be an object, as in {"route": "/cart"}"#))?;
        let mut tags = Vec::new();
        for (key, value) in named {
            let value =
                text("tags", value).or(Err("each of `tags` must be a string or a number"))?;
            if !value.is_empty() {
                tags.push((key, value));
            }
        }
        match tags.len() {
            ..=MAX_TAGS => Ok(tags),
            _ => Err(format!("`tags` may have up to {MAX_TAGS} keys")),
        }
    }

    /// The outline of its plan, or an empty one.
    fn plan(&self) -> Result<Cow<'a, str>, String> {
        let is_string = self.plan.is_none_or(|plan| plan.get().starts_with('"'));
        let outline = text("plan", self.plan).ok().filter(|_| is_string);
        Ok(outline.ok_or("`plan` must be a string: an outline, with a line for each node")?)
    }
}

/// A string, or a number as it is written: Redis names its databases so, and MySQL its errors.
fn text<'a>(name: &str, field: Field<'a>) -> Result<Cow<'a, str>, String> {
    let json = field.map_or("", RawValue::get);
    match json.as_bytes() {
        [] | [b'-' | b'0'..=b'9', ..] => Ok(json.into()),
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => Ok(json[1..=inner.len()].into()),
        _ => match serde_json::from_str::<Bytes<'_>>(json) {
            Ok(Bytes(bytes)) => Ok(String::from_utf8_lossy(&bytes).into_owned().into()),
            Err(_) => Err(format!("`{name}` must be a string or a number")),
        },
    }
}

fn whole(name: &str, value: &RawValue) -> Result<u64, String> {
    let number = super::decimal::scaled(value.get(), 0).filter(|number| number.exact);
    (number.map(|number| number.rounded))
        .ok_or_else(|| format!("{name} must be a whole number, without quotes, from 0 up"))
}

#[cfg(test)]
mod tests {
    use super::Record;

    fn tags(json: &str) -> Result<String, String> {
        let line = format!(r#"{{"tags": {json}}}"#);
        Ok(format!("{:?}", Record::parse(line.as_bytes())?.tags()?))
    }

    #[test]
    fn a_tag_is_a_string_or_a_number_and_an_empty_one_is_none() {
        let given = tags(r#"{"route": "\/cart", "shard": 7, "job": null, "action": ""}"#);
        assert_eq!(given.unwrap(), r#"[("route", "/cart"), ("shard", "7")]"#);
        assert_eq!(tags("null").unwrap(), "[]");
    }

    #[test]
    fn bad_tags_and_plans_are_refused_without_their_values() {
        let many = |count: u8| {
            let pairs = (0..count).map(|number| format!(r#""k{number}": "secret""#));
            format!("{{{}}}", Vec::from_iter(pairs).join(","))
        };
        assert!(tags(&many(8)).is_ok());
        for json in [
            &many(9),
            r#""secret""#,
            r#"{"secret": ["secret"]}"#,
            r#"{"a": true}"#,
        ] {
            let message = tags(json).unwrap_err();
            assert!(
                message.contains("`tags`") && !message.contains("secret"),
                "{message}"
            );
        }
        for line in [r#"{"plan": 7}"#, r#"{"plan": {"secret": 7}}"#] {
            let message = Record::parse(line.as_bytes()).unwrap().plan().unwrap_err();
            assert!(message.starts_with("`plan` must be a string"), "{message}");
        }
    }
}
