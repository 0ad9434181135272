//! `text`: the lines of PostgreSQL's own log, with a prefix whose keys pgBadger knows.

use super::numbers::{Time, hex, integer, milliseconds, query_id};
use super::{FormattedParts, Record, UNUSUAL, escape, flag, marks, put};

/// As in PostgreSQL, a tab begins each further line, so that none can pass for a record.
#[inline]
fn body(text: &[u8], out: &mut Vec<u8>) {
    escape::plain(text, b"\"", b"\n\t", out);
    out.push(b'\n');
}

/// A value in the prefix, which must neither start another nor end the prefix.
fn value(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|byte| b",=:\"\n\t".contains(byte)) {
        escape::plain(&text[..at], b"", b"", out);
        escape::byte(text[at], out);
        text = &text[at + 1..];
    }
    escape::plain(text, b"", b"", out);
}

pub fn labels(pid: u32, [service, database, user, application]: [&[u8]; 4], out: &mut Vec<u8>) {
    put!(out, b" UTC [");
    integer(pid.into(), out);
    put!(out, b"]: ");
    for (key, label) in [
        ("user=", user),
        ("db=", database),
        ("app=", application),
        ("service=", service),
    ] {
        if !label.is_empty() {
            put!(out, key.as_bytes());
            value(label, out);
            out.push(b',');
        }
    }
    put!(out, b"fingerprint=");
}

#[inline]
pub fn record(record: &Record<'_>, parts: &FormattedParts<'_>, out: &mut Vec<u8>) {
    let Record { head, flags, .. } = *record;
    let start = out.len();
    parts.time.put(out);
    put!(out, parts.labels);
    put!(out, &hex(head.fingerprint), b",rows=");
    integer(head.rows, out);
    if flags & flag::QUERY_ID != 0 {
        put!(out, b",queryid=");
        query_id(head.query_id, out);
    }
    if flags & flag::FAILED != 0 {
        put!(out, b",error_code=");
        value(record.error, out);
    }
    if !record.tags.0.is_empty() {
        for (key, text) in record
            .tags()
            .chain(record.trace_id().map(|id| (&b"trace_id"[..], id)))
        {
            put!(out, b",", key, b"=");
            value(text, out);
        }
    }
    if flags & UNUSUAL != 0 {
        marks(flags).for_each(|mark| put!(out, b",", mark));
        if flags & flag::SAMPLED != 0 {
            put!(out, b",sample_rate=", parts.sample_rate);
        }
    }
    let prefix = start..out.len();

    // A failure has this line too, which is the one that pgBadger counts as a call.
    put!(out, b" LOG:  duration: ");
    milliseconds(head.duration_ns.saturating_add(500) / 1000 * 1000, out);
    put!(out, b" ms  statement: ");
    body(record.command, out);
    if !record.parameters.is_empty() {
        out.extend_from_within(prefix.clone());
        put!(out, b" DETAIL:  parameters: ");
        body(record.parameters, out);
    }
    if flags & flag::FAILED != 0 {
        out.extend_from_within(prefix.clone());
        put!(out, b" ERROR:  failed with code ");
        value(record.error, out);
        out.push(b'\n');
        out.extend_from_within(prefix);
        put!(out, b" STATEMENT:  ");
        body(record.command, out);
    }
}

pub fn missing(records: u64, time: Time<'_>, out: &mut Vec<u8>) {
    time.put(out);
    put!(out, b" UTC [");
    integer(std::process::id().into(), out);
    put!(out, b"]: app=cmdstat,missing=");
    integer(records, out);
    put!(out, b" WARNING:  records were dropped here\n");
}
