//! Logs in JSON: PostgreSQL's jsonlog, the exports of cloud services, and cmdstat's own events.

mod events;
mod objects;
mod record;

use self::events::EventLines;
use self::objects::Objects;
use self::record::{Kind, Record};
use super::event_line::SyntaxDefaults;
use super::postgres::{Message, Sessions};
use super::{Line, Output, Plain, Skip};
use crate::sys::clock::SECOND;

pub use self::objects::{PIECE, begins};

/// So many bytes of an export are put in order at a time.
const BLOCK: usize = 8 << 20;

/// What an export holds in one record.
enum Payload {
    Lines(Vec<u8>),
    Message(Box<Message>),
}

struct Exported {
    time_ns: u64,
    offset: u64,
    server: u64,
    payload: Payload,
}

pub struct JsonLog {
    objects: Objects,
    records: Records,
}

struct Records {
    events: EventLines,
    message: Message,
    /// The records of an export that wait to be put in order, since most have the newest first.
    block: Vec<Exported>,
    block_bytes: usize,
    plain: Plain,
    kind: Option<Kind>,
}

impl JsonLog {
    pub fn new(syntax: SyntaxDefaults) -> Self {
        let records = Records {
            events: EventLines::new(syntax),
            message: Message::default(),
            block: Vec::new(),
            block_bytes: 0,
            plain: Plain::Unknown,
            kind: None,
        };
        Self {
            objects: Objects::default(),
            records,
        }
    }

    pub fn is_within_record(&self) -> bool {
        self.objects.unended().is_some()
    }

    pub fn piece(
        &mut self,
        line: Line<'_>,
        ends_line: bool,
        sessions: &mut Sessions,
        out: &mut Output<'_>,
    ) {
        // As a rule a line is an object, and need not be searched for its end.
        if ends_line
            && self.objects.may_be_whole(line.text)
            && self.records.take(line.text, line.offset, sessions, out)
        {
            return;
        }
        let mut damaged = 0;
        let dropped = self.objects.take(line, ends_line, |object, offset| {
            damaged += u64::from(!self.records.take(object, offset, sessions, out));
        });
        out.summary.skip(Skip::Damaged, damaged + dropped);
    }

    pub fn end(&mut self, sessions: &mut Sessions, out: &mut Output<'_>) -> Option<u64> {
        self.records.release(true, sessions, out);
        self.records.plain.end(None, sessions, out);
        self.objects.unended()
    }

    pub fn name(&self) -> Option<String> {
        Some(match self.records.kind? {
            Kind::Event => "events in JSON".into(),
            Kind::Jsonlog => "PostgreSQL's jsonlog".into(),
            Kind::Fields => "PostgreSQL's log, exported as JSON".into(),
            Kind::Lines => format!("{}, exported as JSON", self.records.plain.name()?),
        })
    }
}

impl Records {
    /// Returns false if the object is no valid JSON.
    fn take(
        &mut self,
        object: &[u8],
        offset: u64,
        sessions: &mut Sessions,
        out: &mut Output<'_>,
    ) -> bool {
        let record = match self.kind {
            Some(Kind::Event) => return self.events.take(object, offset, out),
            _ => serde_json::from_slice::<Record<'_>>(object),
        };
        let Ok(record) = record else {
            return false;
        };
        let Some(kind) = record.kind(sessions, out) else {
            out.summary.skip(Skip::Other, 1);
            return true;
        };
        self.kind = self
            .kind
            .filter(|known| *known != Kind::Lines)
            .or(Some(kind));
        let (time_ns, payload) = match kind {
            Kind::Event => return self.events.take(object, offset, out),
            Kind::Jsonlog => {
                record.fill(&mut self.message, offset, out);
                sessions.take(&mut self.message, out);
                return true;
            }
            Kind::Fields => {
                let mut message = Box::<Message>::default();
                record.fill(&mut message, offset, out);
                (message.time_ns, Payload::Message(message))
            }
            Kind::Lines => (record.time_ns(out), Payload::Lines(record.lines().into())),
        };
        self.block.push(Exported {
            time_ns,
            offset,
            server: record.server(),
            payload,
        });
        self.block_bytes += object.len() + size_of::<Message>();
        if self.block_bytes >= BLOCK {
            self.release(false, sessions, out);
        }
        true
    }

    /// Passes the block on in the order of time. Unless it is the `last`, the records of the second
    /// that it ends in are kept, since they may belong with those that follow.
    fn release(&mut self, last: bool, sessions: &mut Sessions, out: &mut Output<'_>) {
        let (Some(first), Some(end)) = (self.block.first(), self.block.last()) else {
            return;
        };
        let (is_reversed, end_ns) = (first.time_ns > end.time_ns, end.time_ns);
        let near_end = (self.block.iter().rev())
            .take_while(|one| !last && one.time_ns.abs_diff(end_ns) < SECOND);
        let kept = near_end.count().min(self.block.len() / 2);
        let mut block = Vec::from_iter(self.block.drain(..self.block.len() - kept));
        self.block_bytes = 0;
        if is_reversed {
            block.reverse();
        }
        block.sort_by_key(|one| (one.server, one.time_ns));
        for Exported {
            time_ns,
            offset,
            server,
            payload,
        } in block
        {
            match payload {
                Payload::Message(mut message) => sessions.take(&mut message, out),
                Payload::Lines(lines) => {
                    for text in lines
                        .strip_suffix(b"\n")
                        .unwrap_or(&lines)
                        .split(|&byte| byte == b'\n')
                    {
                        let text = text.strip_suffix(b"\r").unwrap_or(text);
                        self.plain.line(
                            Line {
                                text,
                                offset,
                                time_ns,
                                pid: 0,
                                server,
                            },
                            sessions,
                            out,
                        );
                    }
                }
            }
        }
        if is_reversed {
            // The next block comes before this one, and its statements do not go on in this one's.
            self.plain.end(None, sessions, out);
            sessions.finish(out);
        }
    }
}
