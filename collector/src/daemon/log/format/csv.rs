//! `csv`: RFC 4180, with lines that end in a newline alone.

use super::numbers::{Time, hex, integer, milliseconds, query_id};
use super::{FormattedParts, Record, UNUSUAL, escape, flag, marks, put};

pub const HEADER: &[u8] = b"time,duration_ms,fingerprint,command,rows,error,pid,service,\
    database,user,application,query_id,parameters,marks,sample_rate,missing\n";

/// The header of `csv2`. The columns of `csv` stay as they are for programs that count them.
pub const HEADER_2: &[u8] = b"time,duration_ms,fingerprint,command,rows,error,pid,service,\
    database,user,application,query_id,parameters,marks,sample_rate,missing,tags,trace_id\n";

/// Adds the further columns of `csv2` to the line that `out` ends with.
pub fn extend(record: Option<&Record<'_>>, out: &mut Vec<u8>) {
    out.pop();
    out.push(b',');
    if let Some(record) = record.filter(|record| record.tags().next().is_some()) {
        let mut object = Vec::new();
        super::json::tags(record, &mut object);
        cell(&object, out);
    }
    put!(
        out,
        b",",
        record.and_then(Record::trace_id).unwrap_or_default(),
        b"\n"
    );
}

#[inline]
fn cell(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    // A spreadsheet would run it as a formula. The apostrophe is itself guarded, so that one
    // can always be taken off.
    let first = text.trim_ascii_start().first();
    if matches!(first, Some(b'=' | b'+' | b'-' | b'@' | b'\'')) || text.starts_with(b"\t") {
        out.push(b'\'');
    }
    escape::plain(text, b"\"\"", b"\n", out);
    out.push(b'"');
}

pub fn labels(pid: u32, labels: [&[u8]; 4], out: &mut Vec<u8>) {
    out.push(b',');
    integer(pid.into(), out);
    for label in labels {
        out.push(b',');
        if !label.is_empty() {
            cell(label, out);
        }
    }
    out.push(b',');
}

#[inline]
pub fn record(record: &Record<'_>, parts: &FormattedParts<'_>, out: &mut Vec<u8>) {
    let Record { head, flags, .. } = *record;
    parts.time.put(out);
    put!(out, b"Z,");
    milliseconds(head.duration_ns, out);
    put!(out, b",", &hex(head.fingerprint), b",");
    cell(record.command, out);
    out.push(b',');
    integer(head.rows, out);
    out.push(b',');
    if flags & flag::FAILED != 0 {
        cell(record.error, out);
    }
    put!(out, parts.labels);
    if flags & flag::QUERY_ID != 0 {
        query_id(head.query_id, out);
    }
    out.push(b',');
    if !record.parameters.is_empty() {
        cell(record.parameters, out);
    }
    if flags & UNUSUAL == 0 {
        return put!(out, b",,,\n");
    }
    out.push(b',');
    for (at, mark) in marks(flags).enumerate() {
        put!(out, &b" "[..at.min(1)], mark);
    }
    out.push(b',');
    if flags & flag::SAMPLED != 0 {
        put!(out, parts.sample_rate);
    }
    put!(out, b",\n");
}

pub fn missing(records: u64, time: Time<'_>, out: &mut Vec<u8>) {
    time.put(out);
    put!(out, b"Z");
    out.extend(HEADER.iter().filter(|&&byte| byte == b','));
    integer(records, out);
    out.push(b'\n');
}
