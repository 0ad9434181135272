//! Turns records into syslog messages: a header, and for a long record numbered chunks.

use std::time::SystemTime;

use cmdstat_protocol::datagram::cut;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::daemon::log::Settings;
use crate::daemon::log::block::{Block, Line};
use crate::daemon::log::format::{Calendar, Format, flatten, integer};
use crate::sys::clock::{self, SECOND};
use crate::sys::outlet;

const WARNING: u8 = 4;
const INFO: u8 = 6;
/// RFC 3164's limit for a message with its header. Traditional daemons cut off the rest.
const MAX_MESSAGE: usize = 1024;
/// Ends a chunk, since journald would trim the blanks there.
const END: u8 = b'|';

/// How one message is told from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Datagram,
    /// RFC 6587: the length and a space come first.
    Counted,
    /// A newline follows.
    Line,
}

/// Messages that are ready to send.
#[derive(Default)]
pub struct Messages {
    pub bytes: Vec<u8>,
    /// Where each one ends.
    pub ends: Vec<usize>,
    /// Where each one ends that completes a record.
    pub record_ends: Vec<usize>,
}

impl Messages {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.record_ends.clear();
    }
}

enum Stamp {
    /// RFC 5424.
    Utc(Calendar),
    /// The header that `syslog(3)` writes. It keeps the formatted time of the latest second.
    Local(TimeZone, Option<(u64, String)>),
}

struct Header {
    facility: u8,
    stamp: Stamp,
    /// All that follows the time.
    origin: String,
    /// The header of the record in hand, and the mark of its chunk.
    text: Vec<u8>,
}

impl Header {
    fn start(&mut self, line: &Line) {
        let text = &mut self.text;
        let severity = if line.warning { WARNING } else { INFO };
        text.clear();
        text.push(b'<');
        integer((self.facility * 8 + severity).into(), text);
        text.push(b'>');
        match &mut self.stamp {
            Stamp::Utc(calendar) => {
                text.extend_from_slice(b"1 ");
                calendar.time(line.time_ns).put(text);
            }
            Stamp::Local(zone, latest) => {
                let second = line.time_ns / SECOND;
                latest.take_if(|latest| latest.0 != second);
                let (_, time) = latest.get_or_insert_with(|| {
                    let time = Timestamp::from_second(second as i64).unwrap_or_default();
                    let time = zone.to_datetime(time).strftime("%b %e %H:%M:%S");
                    (second, time.to_string())
                });
                text.extend_from_slice(time.as_bytes());
            }
        }
        text.extend_from_slice(self.origin.as_bytes());
    }
}

/// How far a long record has been framed.
struct Split {
    at: usize,
    /// The most bytes of the record in one chunk.
    piece: usize,
    framed: u64,
    total: u64,
    header_len: usize,
}

pub struct Framer {
    header: Header,
    /// The most bytes after the header, if the operator chose that.
    chunk_size: Option<usize>,
    /// The format may have newlines and tabs within a record.
    multi_line: bool,
    /// The record in hand without them; empty if it had none.
    flat: Vec<u8>,
    split: Option<Split>,
    /// Numbers the split records. It starts from the time, so that no restart repeats one.
    id: u64,
}

impl Framer {
    pub fn new(settings: &Settings, is_local: bool) -> Self {
        let (tag, pid) = (&settings.tag, std::process::id());
        let (stamp, origin) = if is_local {
            let stamp = Stamp::Local(TimeZone::system(), None);
            (stamp, format!(" {tag}[{pid}]: "))
        } else {
            let fits = |name: &String| name.bytes().all(|byte| byte.is_ascii_graphic());
            let host = outlet::host_name().filter(fits).unwrap_or("-".into());
            let stamp = Stamp::Utc(Calendar::new(b'T'));
            (stamp, format!("Z {host} {tag} {pid} - - "))
        };
        Self {
            header: Header {
                facility: settings.facility,
                stamp,
                origin,
                text: Vec::new(),
            },
            chunk_size: (settings.chunk_size).map(|size| size.try_into().unwrap_or(usize::MAX)),
            multi_line: settings.format != Format::Jsonl,
            flat: Vec::new(),
            split: None,
            id: clock::wall_of(SystemTime::now()) / 1000,
        }
    }

    /// Forgets a record that was split in part. It will be framed from its start, with a new id.
    pub fn rewind(&mut self) {
        self.split = None;
    }

    /// Adds the next message of a record, and returns whether that was its last.
    pub fn next(&mut self, block: &Block, index: usize, how: Framing, out: &mut Messages) -> bool {
        let whole = &block.bytes[block.start(index)..block.start(index + 1) - 1];
        if self.split.is_none() {
            self.header.start(&block.lines[index]);
            self.flat.clear();
            self.flat.shrink_to(1 << 20);
            if self.multi_line && memchr::memchr2(b'\n', b'\t', whole).is_some() {
                flatten(whole, &mut self.flat);
            }
        }
        let record = match self.flat.is_empty() {
            true => whole,
            false => &self.flat,
        };
        let header = &mut self.header.text;
        let chunk_size = (self.chunk_size)
            .unwrap_or_else(|| MAX_MESSAGE - header.len() - usize::from(how == Framing::Line));
        if self.split.is_none() && record.len() <= chunk_size {
            add([header, record, &[]], how, out);
            out.record_ends.push(out.bytes.len());
            return true;
        }

        let split = self.split.get_or_insert_with(|| {
            self.id += 1;
            Split::new(record, chunk_size, self.id, header)
        });
        let piece = cut(&record[split.at..], split.piece);
        split.at += piece.len();
        split.framed += 1;
        header.truncate(split.header_len);
        integer(split.framed, header);
        header.push(b'/');
        integer(split.total, header);
        header.extend_from_slice(b"] ");
        add([header, piece, &[END]], how, out);
        let finished = self.split.take_if(|split| split.framed == split.total);
        out.record_ends.extend(finished.map(|_| out.bytes.len()));
        self.split.is_none()
    }
}

impl Split {
    /// Adds the start of the mark `[ID N/TOTAL] ` to the header, and counts the chunks.
    fn new(record: &[u8], chunk_size: usize, id: u64, header: &mut Vec<u8>) -> Self {
        let before = header.len();
        header.push(b'[');
        integer(id, header);
        header.push(b' ');
        // No number of chunks has more digits than the number of bytes.
        let digits = record.len().ilog10() as usize + 1;
        let piece = chunk_size - (header.len() - before + 2 * digits + "/] |".len());
        let (mut at, mut total) = (0, 0);
        while at < record.len() {
            at += cut(&record[at..], piece).len();
            total += 1;
        }
        Self {
            at: 0,
            piece,
            framed: 0,
            total,
            header_len: header.len(),
        }
    }
}

fn add(parts: [&[u8]; 3], how: Framing, out: &mut Messages) {
    let bytes = &mut out.bytes;
    if how == Framing::Counted {
        integer(parts.iter().map(|part| part.len() as u64).sum(), bytes);
        bytes.push(b' ');
    }
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    if how == Framing::Line {
        bytes.push(b'\n');
    }
    out.ends.push(bytes.len());
}
