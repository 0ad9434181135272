//! Reads a snapshot through a small buffer.

use std::hash::Hasher;
use std::io::{self, Read};
use std::sync::Arc;

use cmdstat_protocol::snapshot::codec::{Field, take_framed, take_str};
use cmdstat_protocol::snapshot::{Envelope, Error};
use compact_str::CompactString;
use twox_hash::XxHash3_64;

use super::Snapshot;
use crate::model::{
    Command, CommandId, Dimension, Dimensions, Extras, Group, Histogram, Interner, RunTexts, Stats,
};

/// So much is read at a time: it stays in the processor's cache while it is hashed and decoded.
const READ_AT_ONCE: usize = 128 << 10;

/// How much of a snapshot is wanted. Its checksum is always checked whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// All but the list of groups.
    Status,
    Everything,
}

/// The body of a snapshot, hashed as it is read.
struct Body<R> {
    input: io::Take<R>,
    hasher: XxHash3_64,
    buffer: Vec<u8>,
    /// How much of the buffer has been decoded.
    used: usize,
    error: Option<io::Error>,
}

impl<R: Read> Body<R> {
    /// What follows: at least `len` bytes, unless the body ends sooner.
    #[inline]
    fn peek(&mut self, len: usize) -> &[u8] {
        if self.buffer.len() - self.used < len {
            self.buffer.drain(..std::mem::take(&mut self.used));
            let (kept, wanted) = (self.buffer.len(), len.max(READ_AT_ONCE) as u64);
            let read = (&mut self.input).take(wanted).read_to_end(&mut self.buffer);
            self.error = self.error.take().or(read.err());
            self.hasher.write(&self.buffer[kept..]);
        }
        &self.buffer[self.used..]
    }

    /// Decodes something of at most `len` bytes.
    #[inline]
    fn take<T>(&mut self, len: usize, decode: impl FnOnce(&mut &[u8]) -> Option<T>) -> Option<T> {
        let mut rest = self.peek(len);
        let available = rest.len();
        let value = decode(&mut rest);
        self.used += available - rest.len();
        value
    }

    /// Decodes a structure, which begins with its length.
    #[inline]
    fn structure<T>(&mut self, decode: impl FnOnce(&mut &[u8]) -> Option<T>) -> Option<T> {
        let len = u32::from_le_bytes(*self.peek(4).first_chunk()?);
        self.take(4 + len as usize, decode)
    }

    fn number(&mut self) -> Option<u64> {
        self.take(9, u64::take)
    }
}

/// Reads one snapshot from `input`, and not a byte beyond it. A command that `interner` has
/// already keeps the text that it has there.
pub fn read(input: impl Read, part: Part, interner: &mut Interner) -> Result<Snapshot, Error> {
    let (mut input, mut header) = (input.take(Envelope::LEN as u64), Vec::new());
    input.read_to_end(&mut header)?;
    let envelope = Envelope::parse(&header)?;
    input.set_limit(envelope.body_len.into());
    let mut body = Body {
        input,
        hasher: XxHash3_64::new(),
        buffer: Vec::with_capacity(READ_AT_ONCE.min(envelope.body_len as usize)),
        used: 0,
        error: None,
    };
    let snapshot = snapshot(&mut body, envelope.body_len, part, interner);
    // Fields that a later version appended, or what follows damage.
    while let len @ 1.. = body.peek(1).len() {
        body.used += len;
    }
    match body.error {
        Some(error) => Err(error.into()),
        None if body.input.limit() > 0 => Err(Error::Damaged("not as long as it says")),
        None if body.hasher.finish() != envelope.checksum => Err(Error::Damaged("wrong checksum")),
        None => snapshot.ok_or(Error::Damaged("its contents break the format")),
    }
}

fn snapshot<R: Read>(
    body: &mut Body<R>,
    body_len: u32,
    part: Part,
    interner: &mut Interner,
) -> Option<Snapshot> {
    let len = body.take(4, |rest| Some(*rest.split_off(..4)?.first_chunk()?))?;
    body_len
        .checked_sub(u32::from_le_bytes(len))?
        .checked_sub(4)?;
    let Snapshot {
        mut status,
        mut groups,
    } = Snapshot::default();
    status.collector = body.structure(Field::take)?;
    status.health = body.structure(Field::take)?;
    status.ledger = body.structure(Field::take)?;
    let reader = &mut GroupReader {
        interner,
        counts: Vec::new(),
        last: None,
    };
    for other in &mut groups.other {
        *other = body.structure(|rest| take_stats(rest, &mut reader.counts))?;
    }
    status.other_calls = groups.other_totals().calls;
    status.groups = body.number()?;
    if part == Part::Everything {
        // No group takes fewer bytes, whatever the number claims.
        let at_most = status.groups.min(u64::from(body_len) / 32).min(1 << 20) as usize;
        groups.list.reserve(at_most);
        reader.interner.reserve(at_most);
    }
    for _ in 0..status.groups {
        match part {
            Part::Status => body.structure(|rest| take_framed(rest).map(drop))?,
            Part::Everything => groups.list.push(body.structure(|rest| reader.group(rest))?),
        }
    }
    for _ in 0..body.number()? {
        status.backends.push(body.structure(Field::take)?);
    }
    if !body.peek(1).is_empty() {
        status.incidents = body.structure(Field::take)?;
        if part == Part::Everything {
            for _ in 0..body.number()? {
                let running = body.structure(|rest| reader.group(rest))?;
                groups
                    .list
                    .extend(Some(running).filter(|group| group.stats.calls == 0));
            }
            for _ in 0..body.number()? {
                let (plan, outline) = body.structure(outline)?;
                groups.outlines.add(plan, &outline);
            }
        }
    }
    Some(Snapshot { status, groups })
}

fn outline(input: &mut &[u8]) -> Option<(u64, Arc<str>)> {
    let fields = &mut take_framed(input)?;
    Some((Field::take(fields)?, Field::take(fields)?))
}

struct GroupReader<'a> {
    interner: &'a mut Interner,
    /// Only memory to work in.
    counts: Vec<u64>,
    /// The last dimensions, after the bytes of their labels and details. Neighbours often have the
    /// same, and comparing is faster than hashing.
    last: Option<([Vec<u8>; 2], Arc<Dimensions>)>,
}

/// The bytes of the next `count` texts.
fn texts<'a>(fields: &mut &'a [u8], count: u64) -> Option<&'a [u8]> {
    let all = *fields;
    for _ in 0..count {
        let len = usize::try_from(u64::take(fields)?).ok()?;
        fields.split_off(..len)?;
    }
    Some(&all[..all.len() - fields.len()])
}

impl GroupReader<'_> {
    fn group(&mut self, input: &mut &[u8]) -> Option<Group> {
        let fields = &mut take_framed(input)?;
        // As a rule the next group has been read too, and begins with its fingerprint.
        if let Some(next) = input.get(4..).and_then(|mut next| u64::take(&mut next)) {
            self.interner.expect(next);
        }
        let (fingerprint, normalizer, text) =
            (u64::take(fields)?, u16::take(fields)?, take_str(fields)?);
        let (cut, nested, incomplete) = (
            bool::take(fields)?,
            bool::take(fields)?,
            bool::take(fields)?,
        );
        let id = CommandId {
            fingerprint,
            nested,
        };
        let command = self.interner.command(id, || {
            Arc::new(Command {
                id,
                normalizer,
                cut,
                incomplete,
                text: text.into(),
            })
        });
        let labels = texts(fields, Dimension::LABELS.len() as u64)?;
        let (query_id, figures) = (Field::take(fields)?, take_stats(fields, &mut self.counts)?);
        let mut group = Group::new(command, self.dimensions(labels, fields)?);
        (group.query_id, group.stats) = (query_id, figures);
        if fields.is_empty() {
            return Some(group);
        }
        let mut parts = Vec::new();
        for _ in 0..u64::take(fields)? {
            let fields = &mut take_framed(fields)?;
            let mut part = Group::new(
                Arc::clone(group.command()),
                self.dimensions(labels, fields)?,
            );
            part.stats = take_stats(fields, &mut self.counts)?;
            parts.push(part);
        }
        let calls = parts.iter().map(|part| u128::from(part.stats.calls));
        // The group's own figures are what every reader goes by.
        Some(
            match !parts.is_empty() && calls.sum::<u128>() == group.stats.calls.into() {
                true => group.with_parts(parts),
                false => group,
            },
        )
    }

    /// Those of the encoded `labels`, and of the details that come next in `fields`, if any do.
    fn dimensions(&mut self, labels: &[u8], fields: &mut &[u8]) -> Option<Arc<Dimensions>> {
        let count = if fields.is_empty() {
            0
        } else {
            u64::take(fields)?
        };
        let details = texts(fields, count.checked_mul(2)?)?;
        if let Some((bytes, dimensions)) = &self.last
            && bytes[0] == labels
            && bytes[1] == details
        {
            return Some(Arc::clone(dimensions));
        }
        let (mut values, mut rest) = (Vec::with_capacity(8), labels);
        for label in Dimension::LABELS {
            values.push((label, take_str(&mut rest)?));
        }
        rest = details;
        while !rest.is_empty() {
            let (name, value) = (take_str(&mut rest)?, take_str(&mut rest)?);
            let detail = Dimension::named(name).ok().filter(Dimension::is_detail);
            values.extend(detail.map(|dimension| (dimension, value)));
        }
        let dimensions = self.interner.dimensions(values.iter().copied());
        let (bytes, last) = self.last.get_or_insert_default();
        labels.clone_into(&mut bytes[0]);
        details.clone_into(&mut bytes[1]);
        last.clone_from(&dimensions);
        Some(dimensions)
    }
}

/// `counts` is only memory to work in.
pub fn take_stats(input: &mut &[u8], counts: &mut Vec<u64>) -> Option<Stats> {
    let (fields, mut stats) = (&mut take_framed(input)?, Stats::default());
    let errors;
    (stats.calls, errors, stats.rows) =
        (u64::take(fields)?, u64::take(fields)?, u64::take(fields)?);
    (stats.total_ns, stats.squares) = (u128::take(fields)?, u128::take(fields)?);
    (stats.min_ns, stats.max_ns) = (u64::take(fields)?, u64::take(fields)?);
    (stats.first_seen_ns, stats.last_seen_ns) = (u64::take(fields)?, u64::take(fields)?);
    let (first_index, len) = (i32::take(fields)?, u64::take(fields)?);
    stats.histogram = match fields.split_at_checked(usize::try_from(len).ok()?)? {
        // As a rule every count is a single byte.
        (bytes, rest) if bytes.iter().fold(0, |most, &byte| byte.max(most)) <= 250 => {
            *fields = rest;
            Histogram::from_counts(first_index, bytes)?
        }
        _ => {
            counts.clear();
            (0..len).try_for_each(|_| u64::take(fields).map(|count| counts.push(count)))?;
            Histogram::from_counts(first_index, counts)?
        }
    };
    let (errors_by_code, counters) = (named(fields)?, named(fields)?);
    let (counters_omitted, run) = (u64::take(fields)?, &mut take_framed(fields)?);
    (stats.slowest_ended_ns, stats.slowest_pid) = (u64::take(run)?, u32::take(run)?);
    // That is the rule, and building empty extras to find it out would slow every reader.
    let has_nothing_else = errors | counters_omitted == 0
        && (errors_by_code.is_empty() && counters.is_empty() && fields.is_empty())
        && **run == [0; 4];
    if has_nothing_else {
        return Some(stats);
    }
    let mut text = || take_str(run);
    let slowest = RunTexts {
        route: text()?.into(),
        controller: text()?.into(),
        traceparent: text()?.into(),
        text: text()?.into(),
    };
    stats.set_extras(Extras {
        errors,
        errors_by_code,
        counters,
        counters_omitted,
        slowest,
        waits: if fields.is_empty() {
            Vec::new()
        } else {
            named(fields)?
        },
    });
    Some(stats)
}

#[inline(always)]
fn named(fields: &mut &[u8]) -> Option<Vec<(CompactString, u64)>> {
    let mut sums = Vec::new();
    for _ in 0..u64::take(fields)? {
        sums.push((take_str(fields)?.into(), u64::take(fields)?));
    }
    Some(sums)
}
