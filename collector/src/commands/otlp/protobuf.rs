//! OTLP's protobuf messages, read a field at a time. Decoded whole, two bytes of a request could
//! take two hundred of memory. The numbers are those of `trace.proto` and `common.proto`.

use std::borrow::Cow;

use anyhow::{Context, Result};
use cmdstat_protocol::semconv::{Attributes, Key};
use prost::encoding::{self, DecodeContext, WireType};

use super::span::{EXCEPTION_MESSAGE, Export, Id, RawSpan};

#[derive(Clone, Copy)]
enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

use Value::{Bytes, Number};

/// Calls `visit` with the number and the value of each field of a message.
fn fields<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u32, Value<'a>) -> Result<()>,
) -> Result<()> {
    while !message.is_empty() {
        let (rest, context) = (&mut message, DecodeContext::default());
        let (field, wire_type) = encoding::decode_key(rest)?;
        match wire_type {
            WireType::Varint => visit(field, Number(encoding::decode_varint(rest)?))?,
            WireType::SixtyFourBit => {
                let mut number = 0;
                encoding::fixed64::merge(wire_type, &mut number, rest, context)?;
                visit(field, Number(number))?;
            }
            WireType::LengthDelimited => {
                let len = prost::decode_length_delimiter(&mut *rest)?;
                let bytes = rest.split_off(..len).context("a field is cut short")?;
                visit(field, Bytes(bytes))?;
            }
            _ => encoding::skip_field(wire_type, field, rest, context)?,
        }
    }
    Ok(())
}

/// Calls `visit` with each message in the field `wanted`.
fn each<'a>(
    message: &'a [u8],
    wanted: u32,
    mut visit: impl FnMut(&'a [u8]) -> Result<()>,
) -> Result<()> {
    fields(message, |field, value| match value {
        _ if field != wanted => Ok(()),
        Bytes(inner) => visit(inner),
        Number(_) => anyhow::bail!("a number stands in the place of a message"),
    })
}

pub fn read(request: &[u8], export: &mut Export) -> Result<()> {
    each(request, 1, |resource_spans| {
        let mut resource = Attributes::default();
        each(resource_spans, 1, |message| {
            each(message, 1, |pair| attribute(pair, &mut resource))
        })?;
        export.begin_resource(&resource);
        each(resource_spans, 2, |scope_spans| {
            each(scope_spans, 2, |message| {
                span(message).map(|span| export.add(&span))
            })
        })
    })
}

fn span(message: &[u8]) -> Result<RawSpan<'_>> {
    let mut span = RawSpan::default();
    fields(message, |field, value| {
        match (field, value) {
            (1, Bytes(id)) => span.trace = Id::of(id),
            (2, Bytes(id)) => span.id = Id::of(id),
            (4, Bytes(id)) => span.parent = Id::of(id),
            (5, Bytes(name)) => span.name = String::from_utf8_lossy(name),
            (6, Number(kind)) => span.kind = kind,
            (7, Number(time)) => span.start_ns = time,
            (8, Number(time)) => span.end_ns = time,
            (9, Bytes(pair)) => attribute(pair, &mut span.attributes)?,
            (11, Bytes(event)) => each(event, 3, |pair| {
                let (key, value) = key_and_value(pair)?;
                if key.starts_with(b"exception.") {
                    span.note_exception(key, text(value)?);
                }
                Ok(())
            })?,
            (15, Bytes(status)) => fields(status, |field, value| {
                match (field, value) {
                    (2, Bytes(text)) => {
                        span.note_exception(EXCEPTION_MESSAGE, String::from_utf8_lossy(text));
                    }
                    (3, Number(code)) => span.status = code,
                    _ => {}
                }
                Ok(())
            })?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(span)
}

fn key_and_value(pair: &[u8]) -> Result<(&[u8], &[u8])> {
    let mut found: (&[u8], &[u8]) = (&[], &[]);
    fields(pair, |field, value| {
        match (field, value) {
            (1, Bytes(key)) => found.0 = key,
            (2, Bytes(any_value)) => found.1 = any_value,
            _ => {}
        }
        Ok(())
    })?;
    Ok(found)
}

fn attribute<'a>(pair: &'a [u8], attributes: &mut Attributes<'a>) -> Result<()> {
    let (key, value) = key_and_value(pair)?;
    if let Some(key) = Key::parse(key) {
        attributes.set(key, text(value)?);
    }
    Ok(())
}

/// A string, an integer or a double as text. Any other `AnyValue` is empty.
fn text(any_value: &[u8]) -> Result<Cow<'_, str>> {
    let mut text = Cow::default();
    fields(any_value, |field, value| {
        match (field, value) {
            (1, Bytes(string)) => text = String::from_utf8_lossy(string),
            (3, Number(integer)) => text = integer.cast_signed().to_string().into(),
            (4, Number(bits)) => text = f64::from_bits(bits).to_string().into(),
            _ => {}
        }
        Ok(())
    })?;
    Ok(text)
}

pub fn partial_success(rejected_spans: u64, message: &str) -> Vec<u8> {
    let (mut partial, mut response) = (Vec::new(), Vec::new());
    encoding::uint64::encode(1, &rejected_spans, &mut partial);
    encoding::string::encode(2, &message.into(), &mut partial);
    encoding::bytes::encode(1, &partial, &mut response);
    response
}

pub fn status(message: &str) -> Vec<u8> {
    let mut status = Vec::new();
    encoding::string::encode(2, &message.into(), &mut status);
    status
}
