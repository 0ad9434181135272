//! `jsonl`: an object on each line, without the fields that do not apply.

use super::numbers::{Time, hex, integer, milliseconds, query_id};
use super::{FormattedParts, Record, UNUSUAL, escape, flag, marks, put};

fn string(name: &[u8], value: &[u8], out: &mut Vec<u8>) {
    put!(out, b",\"", name, b"\":\"");
    escape::json(value, out);
    out.push(b'"');
}

pub fn labels(pid: u32, labels: [&[u8]; 4], out: &mut Vec<u8>) {
    put!(out, br#","pid":"#);
    integer(pid.into(), out);
    let names = ["service", "database", "user", "application"];
    for (name, label) in names.into_iter().zip(labels) {
        if !label.is_empty() {
            string(name.as_bytes(), label, out);
        }
    }
}

/// Appends the tags as an object. There must be one.
pub fn tags(record: &Record<'_>, out: &mut Vec<u8>) {
    let start = out.len();
    record
        .tags()
        .for_each(|(key, value)| string(key, value, out));
    out[start] = b'{';
    out.push(b'}');
}

#[inline]
pub fn record(record: &Record<'_>, parts: &FormattedParts<'_>, out: &mut Vec<u8>) {
    let Record { head, flags, .. } = *record;
    put!(out, br#"{"time":""#);
    parts.time.put(out);
    put!(out, br#"Z","duration_ms":"#);
    milliseconds(head.duration_ns, out);
    put!(out, br#","fingerprint":""#, &hex(head.fingerprint));
    put!(out, br#"","command":""#);
    escape::json(record.command, out);
    put!(out, br#"","rows":"#);
    integer(head.rows, out);
    if flags & flag::FAILED != 0 {
        string(b"error", record.error, out);
    }
    put!(out, parts.labels);
    if !record.tags.0.is_empty() {
        if record.tags().next().is_some() {
            put!(out, br#","tags":"#);
            tags(record, out);
        }
        record.trace_id().inspect(|id| string(b"trace_id", id, out));
    }
    if flags & flag::QUERY_ID != 0 {
        // A string, because many readers round a number of 64 bits.
        put!(out, br#","query_id":""#);
        query_id(head.query_id, out);
        out.push(b'"');
    }
    if !record.parameters.is_empty() {
        string(b"parameters", record.parameters, out);
    }
    if flags & UNUSUAL != 0 {
        marks(flags).for_each(|mark| put!(out, b",\"", mark, b"\":true"));
        if flags & flag::SAMPLED != 0 {
            put!(out, br#","sample_rate":"#, parts.sample_rate);
        }
    }
    put!(out, b"}\n");
}

pub fn missing(records: u64, time: Time<'_>, out: &mut Vec<u8>) {
    put!(out, br#"{"time":""#);
    time.put(out);
    put!(out, br#"Z","missing":"#);
    integer(records, out);
    put!(out, br#","message":"records were dropped here"}"#, b"\n");
}
