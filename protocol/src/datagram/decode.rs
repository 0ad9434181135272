//! Checks all of a datagram's records before any is used, so a malformed one changes nothing.

use super::cursor::Cursor;
use super::record::{FRAME_LEN, flag, kind};
use super::{
    Activity, Chunk, Counter, CutReason, Definition, Digest, Error, Event, Labels, Text, Transfer,
};
use super::{ActivityDetails, MAX_BLOCKERS, Sample, Tags};
use super::{MAX_CODE, MAX_COUNTERS, MAX_HEAD, MAX_LABEL, MAX_LEN, MAX_TEXT, cut};
use crate::{State, Syntax};

/// The bytes of the fields that every event has.
const FIXED_LEN: usize = 16;
/// Those of an event with tags and no other optional field.
const TAGGED_LEN: usize = FIXED_LEN + 3;
/// The frames of the records that nearly fill a busy sender's datagrams.
const REFERENCE_FRAME: [u8; FRAME_LEN] = [kind::REFERENCE, 0, size_of::<Digest>() as u8, 0];
const PLAIN_FRAME: [u8; FRAME_LEN] = [kind::EVENT, 0, FIXED_LEN as u8, 0];
const TAGGED_FRAME: [u8; FRAME_LEN] = [kind::EVENT, flag::MORE, TAGGED_LEN as u8, 0];

/// Where a record's body lies.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: u16,
    end: u16,
    kind: u8,
    flags: u8,
}

/// Where an event's body lies. It is *plain* if it has no optional field but tags.
#[derive(Clone, Copy, Debug)]
#[repr(align(8))]
struct EventSpan {
    start: u16,
    end: u16,
    flags: u8,
    is_plain: bool,
    /// Those of a plain event that has flags.
    tags: u16,
}

/// Holds the memory that decoding reuses.
#[derive(Debug, Default)]
pub struct Decoder {
    labels: Vec<Span>,
    texts: Vec<Span>,
    tags: Vec<Span>,
    events: Vec<EventSpan>,
    samples: Vec<Span>,
    activity: Vec<Span>,
    chunks: Vec<Span>,
    definitions: Vec<Span>,
    references: usize,
    transfers: usize,
    has_cut_text: bool,
}

/// The records of a well-formed datagram. Every position in them is valid.
#[derive(Clone, Copy, Debug)]
pub struct Records<'a> {
    bytes: &'a [u8],
    spans: &'a Decoder,
}

impl Decoder {
    /// Checks and indexes the records that [`open`](super::open) returned.
    pub fn decode<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Records<'a>, Error> {
        self.labels.clear();
        self.texts.clear();
        self.tags.clear();
        self.events.clear();
        self.samples.clear();
        self.activity.clear();
        self.chunks.clear();
        self.definitions.clear();
        (self.references, self.transfers, self.has_cut_text) = (0, 0, false);
        if bytes.len() > MAX_LEN {
            return Err(Error::Length);
        }

        let mut rest = Cursor(bytes);
        loop {
            rest.0 = &bytes[self.take_plain_events(bytes, bytes.len() - rest.0.len())..];
            if rest.0.is_empty() {
                return Ok(Records { bytes, spans: self });
            }
            let [kind, flags, low, high] = rest.array()?;
            let start = (bytes.len() - rest.0.len()) as u16;
            let body = rest.bytes(u16::from_le_bytes([low, high]).into())?;
            let end = start + body.len() as u16;
            let span = Span {
                start,
                end,
                kind,
                flags,
            };
            match kind {
                kind::TEXT => {
                    self.has_cut_text |= flags & flag::CUT != 0;
                    self.texts.push(span);
                }
                kind::REFERENCE => {
                    Cursor(body).array::<16>()?;
                    self.references += 1;
                    self.texts.push(Span { flags: 0, ..span });
                }
                kind::EVENT => {
                    let event = event(flags, body)?;
                    match event.transfer.is_some() || event.parameters_at.is_some() {
                        true => self.refer_to_bytes(event.text, event.labels)?,
                        false => self.refer(event.text, event.labels)?,
                    }
                    self.refer_to_tags(event.tags)?;
                    if !event.comment.is_empty() && self.has_bytes(event.text) {
                        return Err(Error::Reference);
                    }
                    for counter in event.counters {
                        self.refer_to_bytes(Counter::unpack(counter).0, event.labels)?;
                    }
                    if event.transfer.is_some() {
                        // Each such event gets a copy of its text, so that must be short.
                        let head = self.texts[usize::from(event.text)];
                        if usize::from(head.end - head.start) > MAX_HEAD {
                            return Err(Error::Range);
                        }
                        self.transfers += 1;
                    }
                    self.events.push(EventSpan {
                        start,
                        end,
                        flags,
                        is_plain: false,
                        tags: 0,
                    });
                }
                kind::TAGS => {
                    Tags(body).check()?;
                    self.tags.push(span);
                }
                kind::SAMPLE => {
                    let command = sample(flags, body)?.command;
                    self.refer(command.text, command.labels)?;
                    self.refer_to_tags(command.tags)?;
                    self.samples.push(span);
                }
                kind::LABELS => {
                    labels(body)?;
                    self.labels.push(span);
                }
                kind::ACTIVITY => {
                    let activity = activity(flags, body)?;
                    self.refer(activity.text, activity.labels)?;
                    self.activity.push(span);
                }
                kind::CHUNK => {
                    chunk(body)?;
                    self.chunks.push(span);
                }
                kind::DEFINITION => {
                    definition(flags, body)?;
                    self.definitions.push(span);
                }
                // Padding, or a kind that a later version added.
                _ => {}
            }
        }
    }

    /// Takes the plain events from `at` on, each with the reference that may stand before it, and
    /// returns where it stopped. Whatever it leaves, such as a fault, is for the general loop.
    #[inline(always)]
    fn take_plain_events(&mut self, bytes: &[u8], mut at: usize) -> usize {
        const WINDOW: usize = Digest::REFERENCE_LEN + FRAME_LEN + TAGGED_LEN;
        while let Some(window) = bytes[at..].first_chunk::<WINDOW>() {
            // No processor can guess which events bring a reference, so this takes no branch.
            let references = usize::from(window[..FRAME_LEN] == REFERENCE_FRAME);
            let texts = self.texts.len() + references;
            self.texts.push(Span {
                start: (at + FRAME_LEN) as u16,
                end: (at + Digest::REFERENCE_LEN) as u16,
                kind: kind::REFERENCE,
                flags: 0,
            });
            self.texts.truncate(texts);
            self.references += references;
            at += references * Digest::REFERENCE_LEN;

            let (frame, body) = window[references * Digest::REFERENCE_LEN..].split_at(FRAME_LEN);
            let position = |at: usize| u16::from_le_bytes([body[at], body[at + 1]]);
            let tags = position(FIXED_LEN + 1);
            let len = if frame == PLAIN_FRAME {
                FIXED_LEN
            } else if frame == TAGGED_FRAME
                && body[FIXED_LEN] == flag::TAGS
                && self.refer_to_tags(Some(tags)).is_ok()
            {
                TAGGED_LEN
            } else {
                break;
            };
            if self.refer(position(0), position(2)).is_err() {
                break;
            }
            self.events.push(EventSpan {
                start: (at + FRAME_LEN) as u16,
                end: (at + FRAME_LEN + len) as u16,
                flags: frame[1],
                is_plain: true,
                tags,
            });
            at += FRAME_LEN + len;
        }
        at
    }

    #[inline]
    fn refer(&self, text: u16, labels: u16) -> Result<(), Error> {
        let known = usize::from(text) < self.texts.len() && usize::from(labels) < self.labels.len();
        known.then_some(()).ok_or(Error::Reference)
    }

    #[inline]
    fn refer_to_tags(&self, tags: Option<u16>) -> Result<(), Error> {
        let known = tags.is_none_or(|position| usize::from(position) < self.tags.len());
        known.then_some(()).ok_or(Error::Reference)
    }

    /// The same as `refer` for a record that needs the text itself, and not a reference to it.
    fn refer_to_bytes(&self, text: u16, labels: u16) -> Result<(), Error> {
        self.refer(text, labels)?;
        self.has_bytes(text).then_some(()).ok_or(Error::Reference)
    }

    #[inline]
    fn has_bytes(&self, text: u16) -> bool {
        self.texts[usize::from(text)].kind == kind::TEXT
    }
}

impl<'a> Records<'a> {
    #[inline]
    fn body(&self, span: Span) -> &'a [u8] {
        &self.bytes[span.start.into()..span.end.into()]
    }

    /// The labels at a position that one of these records named.
    pub fn labels(&self, position: u16) -> Labels<'a> {
        labels(self.body(self.spans.labels[usize::from(position)])).unwrap_or_default()
    }

    /// The tags at a position that one of these records named.
    #[inline]
    pub fn tags(&self, position: u16) -> Tags<'a> {
        Tags(self.body(self.spans.tags[usize::from(position)]))
    }

    /// The digest at a position among the texts, if a reference has that place.
    #[inline]
    pub fn reference(&self, position: u16) -> Option<Digest> {
        let span = self.spans.texts[usize::from(position)];
        let rest = (span.kind == kind::REFERENCE).then(|| &self.bytes[span.start.into()..])?;
        rest.first_chunk().copied().map(Digest)
    }

    /// How many of the texts are references.
    #[inline]
    pub fn references_len(&self) -> usize {
        self.spans.references
    }

    /// The text at a position that one of these records named, and that has no
    /// [`reference`](Self::reference).
    #[inline]
    pub fn text(&self, position: u16) -> Text<'a> {
        let span = self.spans.texts[usize::from(position)];
        Text {
            bytes: self.body(span),
            cut: span.flags & flag::CUT != 0,
        }
    }

    /// Whether any text is only the start of a command.
    pub fn has_cut_text(&self) -> bool {
        self.spans.has_cut_text
    }

    /// Why the text at a position is cut, if its sender says so.
    pub fn cut_reason(&self, position: u16) -> Option<CutReason> {
        let bits = self.spans.texts[usize::from(position)].flags & flag::CUT_REASON;
        let reasons = [CutReason::Host, CutReason::TooLong, CutReason::ClientFull];
        reasons.into_iter().find(|&reason| reason as u8 == bits)
    }

    pub fn labels_len(&self) -> usize {
        self.spans.labels.len()
    }

    pub fn tags_len(&self) -> usize {
        self.spans.tags.len()
    }

    pub fn texts_len(&self) -> usize {
        self.spans.texts.len()
    }

    #[inline]
    pub fn events_len(&self) -> usize {
        self.spans.events.len()
    }

    /// How many of the events have their text in chunks.
    #[inline]
    pub fn transfers_len(&self) -> usize {
        self.spans.transfers
    }

    /// The event at a position below [`events_len`](Self::events_len).
    #[inline(always)]
    pub fn event(&self, position: usize) -> Event<'a> {
        let span = self.spans.events[position];
        event(span.flags, &self.bytes[span.start.into()..span.end.into()]).unwrap_or_default()
    }

    /// The same, in few instructions, for most events that have no optional field but tags.
    #[inline(always)]
    pub fn plain_event(&self, position: usize) -> Option<Event<'a>> {
        let span = (self.spans.events.get(position)).filter(|span| span.is_plain)?;
        let start = usize::from(span.start);
        Some(Event {
            tags: (span.flags != 0).then_some(span.tags),
            ..event(0, self.bytes.get(start..start + FIXED_LEN)?).ok()?
        })
    }

    #[inline]
    pub fn events(self) -> impl Iterator<Item = Event<'a>> {
        (0..self.events_len()).map(move |position| self.event(position))
    }

    pub fn samples(self) -> impl Iterator<Item = Sample<'a>> {
        let spans = self.spans.samples.iter();
        spans.filter_map(move |&span| sample(span.flags, self.body(span)).ok())
    }

    pub fn activity(self) -> impl Iterator<Item = Activity<'a>> {
        let spans = self.spans.activity.iter();
        spans.filter_map(move |&span| activity(span.flags, self.body(span)).ok())
    }

    pub fn definitions(self) -> impl Iterator<Item = Definition<'a>> {
        let spans = self.spans.definitions.iter();
        spans.filter_map(move |&span| definition(span.flags, self.body(span)).ok())
    }

    pub fn chunks(self) -> impl Iterator<Item = Chunk<'a>> {
        let spans = self.spans.chunks.iter();
        spans.filter_map(move |&span| chunk(self.body(span)).ok())
    }
}

fn labels(body: &[u8]) -> Result<Labels<'_>, Error> {
    let mut fields = Cursor(body);
    Ok(Labels {
        syntax: Syntax::from_bytes(fields.array()?),
        pid: fields.u32()?,
        service: cut(fields.string()?, MAX_LABEL),
        database: cut(fields.string()?, MAX_LABEL),
        user: cut(fields.string()?, MAX_LABEL),
        application: cut(fields.string()?, MAX_LABEL),
    })
}

#[inline(always)]
fn event(flags: u8, body: &[u8]) -> Result<Event<'_>, Error> {
    let mut fields = Cursor(body);
    let mut fixed = Cursor(fields.bytes(FIXED_LEN)?);
    let mut event = Event {
        text: fixed.u16()?,
        labels: fixed.u16()?,
        end_us: (fixed.u32()? as i32).into(),
        duration_ns: fixed.u32()?.into(),
        rows: fixed.u32()?.into(),
        ..Event::default()
    };
    if flags == 0 {
        return Ok(event);
    }
    event.nested = flags & flag::NESTED != 0;
    if flags & flag::WIDE != 0 {
        event.end_us = i64::from(event.end_us as u32) | i64::from(fields.u32()?) << 32;
        event.duration_ns |= u64::from(fields.u32()?) << 32;
        event.rows |= u64::from(fields.u32()?) << 32;
    }
    if flags & flag::ERROR != 0 {
        event.error = Some(cut(fields.string()?, MAX_CODE));
    }
    if flags & flag::COUNTERS != 0 {
        let count = usize::from(fields.u8()?);
        if count > MAX_COUNTERS {
            return Err(Error::Range);
        }
        event.counters = fields.bytes(count * Counter::LEN)?.as_chunks().0;
    }
    if flags & flag::QUERY_ID != 0 {
        event.query_id = Some(fields.u64()?);
    }
    if flags & flag::PARAMETERS != 0 {
        event.parameters_at = Some(fields.u32()?);
    }
    if flags & flag::TRANSFER != 0 {
        event.transfer = Some(transfer(&mut fields)?);
    }
    if flags & flag::MORE != 0 {
        let more = fields.u8()?;
        if more & flag::OWN_PARAMETERS != 0 {
            event.parameters = fields.long_string()?;
        }
        if more & flag::TAGS != 0 {
            event.tags = Some(fields.u16()?);
        }
        if more & flag::PLAN != 0 {
            event.plan = Some(fields.u64()?).filter(|&id| id != 0);
        }
        if more & flag::COMMENT != 0 {
            event.comment = fields.long_string()?;
        }
    }
    Ok(event)
}

/// Leaves out the fields of an event that mean nothing in a sample.
fn sample(flags: u8, body: &[u8]) -> Result<Sample<'_>, Error> {
    let mut fields = Cursor(body);
    let wait = cut(fields.string()?, MAX_CODE);
    let command = Event {
        error: None,
        counters: &[],
        parameters_at: None,
        transfer: None,
        comment: &[],
        ..event(flags, fields.0)?
    };
    Ok(Sample { wait, command })
}

fn transfer(fields: &mut Cursor<'_>) -> Result<Transfer, Error> {
    let (id, len) = (fields.u32()?, fields.u32()?);
    if len == 0 || len as usize > MAX_TEXT {
        return Err(Error::Range);
    }
    Ok(Transfer { id, len })
}

fn activity(flags: u8, body: &[u8]) -> Result<Activity<'_>, Error> {
    let mut fields = Cursor(body);
    Ok(Activity {
        text: fields.u16()?,
        labels: fields.u16()?,
        backend: fields.u64()?,
        version: fields.u64()?,
        running_ns: fields.u64()?,
        transaction_ns: Some(fields.u64()?).filter(|_| flags & flag::TRANSACTION != 0),
        state: State::from_number(fields.u8()?),
        wait: cut(fields.string()?, MAX_CODE),
        closed: flags & flag::CLOSED != 0,
        aborted: flags & flag::ABORTED != 0,
        details: match flags & flag::DETAILS {
            0 => ActivityDetails::default(),
            _ => activity_details(fields)?,
        },
    })
}

fn activity_details(mut fields: Cursor<'_>) -> Result<ActivityDetails<'_>, Error> {
    Ok(ActivityDetails {
        waiting_ns: fields.u64()?,
        kind: cut(fields.string()?, MAX_CODE),
        client: cut(fields.string()?, MAX_CODE),
        blocked_by: match usize::from(fields.u8()?) {
            count @ ..=MAX_BLOCKERS => fields.bytes(4 * count)?.as_chunks().0,
            _ => return Err(Error::Range),
        },
    })
}

fn chunk(body: &[u8]) -> Result<Chunk<'_>, Error> {
    let mut fields = Cursor(body);
    let chunk = Chunk {
        transfer: transfer(&mut fields)?,
        offset: fields.u32()?,
        bytes: fields.0,
    };
    let end = u64::from(chunk.offset) + chunk.bytes.len() as u64;
    if chunk.bytes.is_empty() || end > chunk.transfer.len.into() {
        return Err(Error::Range);
    }
    Ok(chunk)
}

fn definition(flags: u8, body: &[u8]) -> Result<Definition<'_>, Error> {
    let mut fields = Cursor(body);
    let definition = Definition {
        digest: Digest(fields.array()?),
        len: fields.u16()?,
        offset: fields.u16()?,
        is_outline: flags & flag::OUTLINE != 0,
        bytes: fields.0,
    };
    let end = usize::from(definition.offset) + definition.bytes.len();
    if definition.bytes.is_empty() || end > definition.len.into() {
        return Err(Error::Range);
    }
    Ok(definition)
}
