//! OTLP's JSON. Lists are read an item at a time, so that memory does not grow with their length.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use anyhow::{Context, Result, ensure};
use cmdstat_protocol::semconv::{Attributes, Key};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::span::{EXCEPTION_MESSAGE, Export, Id, RawSpan};

/// A list that has yet to be read.
type List<'a> = Option<&'a RawValue>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    #[serde(borrow)]
    resource_spans: List<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceSpans<'a> {
    #[serde(borrow)]
    resource: Option<WithAttributes<'a>>,
    #[serde(borrow)]
    scope_spans: List<'a>,
}

/// A resource, or an event of a span.
#[derive(Deserialize)]
struct WithAttributes<'a> {
    #[serde(borrow)]
    attributes: List<'a>,
}

#[derive(Deserialize)]
struct ScopeSpans<'a> {
    #[serde(borrow)]
    spans: List<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Span<'a> {
    trace_id: Option<Text<'a>>,
    span_id: Option<Text<'a>>,
    parent_span_id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    kind: Scalar<'a>,
    start_time_unix_nano: Scalar<'a>,
    end_time_unix_nano: Scalar<'a>,
    attributes: List<'a>,
    events: List<'a>,
    status: Option<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Status<'a> {
    code: Scalar<'a>,
    message: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct KeyValue<'a> {
    #[serde(borrow)]
    key: Option<Text<'a>>,
    #[serde(borrow)]
    value: Option<AnyValue<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct AnyValue<'a> {
    string_value: Option<Text<'a>>,
    int_value: Scalar<'a>,
    double_value: Scalar<'a>,
}

/// A number or an enum's value, with or without quotes.
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Scalar<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Scalar<'a> {
    fn text(&self) -> Option<&'a str> {
        Some(self.0?.get().trim_matches('"'))
    }

    fn time(&self) -> Result<u64> {
        let text = self.text().unwrap_or("0");
        let rounded = || Some(text.parse::<f64>().ok()? as u64);
        (text.parse().ok().or_else(rounded)).context("a time is not a number")
    }

    /// OTLP asks for the number, but protobuf's own JSON printers write the name.
    fn variant(&self, prefix: &str, names: &[&str]) -> Result<u64> {
        let text = self.text().unwrap_or("0");
        let named = || {
            names
                .iter()
                .position(|name| text.strip_prefix(prefix) == Some(name))
        };
        let number = text.parse().ok().or_else(|| Some(named()? as u64));
        number.context("a span's kind or status is not a number")
    }
}

/// A string that may hold half a surrogate pair, as JavaScript leaves where it cuts a long value.
struct Text<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Lossy;

        impl<'de> Visitor<'de> for Lossy {
            type Value = Text<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Text<'de>, E> {
                Ok(Text(String::from_utf8_lossy(bytes)))
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text<'de>, E> {
                Ok(Text(String::from_utf8_lossy(bytes).into_owned().into()))
            }
        }

        deserializer.deserialize_bytes(Lossy)
    }
}

fn or_empty(text: Option<Text<'_>>) -> Cow<'_, str> {
    text.map(|text| text.0).unwrap_or_default()
}

/// Calls `visit` with each item of a list.
fn each<'a, T: Deserialize<'a>>(list: List<'a>, visit: impl FnMut(T) -> Result<()>) -> Result<()> {
    struct Items<T, F>(F, PhantomData<T>);

    impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<()>> Visitor<'de> for Items<T, F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
            while let Some(item) = items.next_element()? {
                (self.0)(item).map_err(de::Error::custom)?;
            }
            Ok(())
        }
    }

    let Some(list) = list else { return Ok(()) };
    let read = list.deserialize_seq(Items(visit, PhantomData));
    read.map_err(|error| anyhow::Error::msg(reason(&error)))
}

/// What is wrong, without the value, which may be a secret, and without the position, which is
/// one within a list and would mislead.
fn reason(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = (message.rsplit_once(" at line ")).map_or(&*message, |(before, _)| before);
    let is_quote = |letter| matches!(letter, '"' | '`');
    match (message.split_once(is_quote), message.rsplit_once(is_quote)) {
        (Some((before, _)), Some((_, after))) => format!("{}{after}", before.trim_end()),
        _ => message.into(),
    }
}

pub fn read(body: &[u8], export: &mut Export) -> Result<()> {
    ensure!(
        body.trim_ascii_start().starts_with(b"{"),
        "it is not an object"
    );
    let body = String::from_utf8_lossy(body);
    let request: Request<'_> = serde_json::from_str(&body)?;
    each(request.resource_spans, |group: ResourceSpans<'_>| {
        let resource = group.resource.and_then(|resource| resource.attributes);
        export.begin_resource(&attributes(resource)?);
        each(group.scope_spans, |scope: ScopeSpans<'_>| {
            each(scope.spans, |span| {
                raw_span(span).map(|span| export.add(&span))
            })
        })
    })
}

fn raw_span(span: Span<'_>) -> Result<RawSpan<'_>> {
    let kinds = [
        "UNSPECIFIED",
        "INTERNAL",
        "SERVER",
        "CLIENT",
        "PRODUCER",
        "CONSUMER",
    ];
    let status = span.status.unwrap_or_default();
    let mut raw = RawSpan {
        trace: id(span.trace_id)?,
        id: id(span.span_id)?,
        parent: id(span.parent_span_id)?,
        name: or_empty(span.name),
        kind: span.kind.variant("SPAN_KIND_", &kinds)?,
        start_ns: span.start_time_unix_nano.time()?,
        end_ns: span.end_time_unix_nano.time()?,
        attributes: attributes(span.attributes)?,
        status: (status.code).variant("STATUS_CODE_", &["UNSET", "OK", "ERROR"])?,
        ..RawSpan::default()
    };
    each(span.events, |event: WithAttributes<'_>| {
        pairs(event.attributes, |key, value| {
            raw.note_exception(key, value)
        })
    })?;
    raw.note_exception(EXCEPTION_MESSAGE, or_empty(status.message));
    Ok(raw)
}

fn id<const LEN: usize>(hex: Option<Text<'_>>) -> Result<Id<LEN>> {
    let hex = or_empty(hex);
    let is_hex = hex.bytes().all(|digit| digit.is_ascii_hexdigit());
    ensure!(is_hex, "an id is not hexadecimal");
    Ok(match u128::from_str_radix(&hex, 16) {
        _ if hex.is_empty() => Id::Absent,
        Ok(number) if hex.len() == 2 * LEN => Id::of(&number.to_be_bytes()[16 - LEN..]),
        _ => Id::WrongLength,
    })
}

/// Calls `visit` with each key, and with its value as text if that is a string or a number.
fn pairs<'a>(list: List<'a>, mut visit: impl FnMut(&[u8], Cow<'a, str>)) -> Result<()> {
    each(list, |pair: KeyValue<'a>| {
        let value = pair.value.unwrap_or_default();
        let number = value.int_value.text().or(value.double_value.text());
        let text = number.map_or_else(|| or_empty(value.string_value), Cow::Borrowed);
        visit(or_empty(pair.key).as_bytes(), text);
        Ok(())
    })
}

fn attributes(list: List<'_>) -> Result<Attributes<'_>> {
    let mut attributes = Attributes::default();
    pairs(list, |key, value| {
        if let Some(key) = Key::parse(key) {
            attributes.set(key, value);
        }
    })?;
    Ok(attributes)
}
