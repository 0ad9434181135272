//! The period that has not ended, and the file beside the snapshot that holds it. Readers add it
//! to what the database has, and a collector that starts after a crash takes it up.
//!
//! The file is a series of segments. The first has the period as it stood when the file was made,
//! and each later one what was added since the one before. A segment is a line of JSON, then
//! snapshots, each after its length: some with groups, and a last one with only `other` and outlines. Later
//! segments give a command's text only where the command is new.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use ahash::AHashSet;
use serde::{Deserialize, Serialize};

use super::{Change, Span, Watermark};
use crate::model::{Gaps, Group, Groups, Interner, Limits, Outlines, Stats, Status, Table};
use crate::store::Store;
use crate::store::dir::Dir;
use crate::store::snapshot::{self, Part, Scratch};

/// Groups are encoded so many at a time, so that they are never all in memory twice.
const CHUNK: usize = 512;
/// Fewer groups than this are always appended.
const LARGE: usize = 32 * CHUNK;
/// The bytes of a group with few events, without its text.
const USUAL_GROUP: usize = 136;
/// The most memory that is kept from one segment for the next.
const MAX_KEPT: usize = 10 << 20;
const MAX_HEAD: u64 = 64 << 10;
/// The file is made anew once it has grown by twice its first segment and this much, which bounds
/// what a reader must add up.
const SPARE_GROWTH: u64 = 256 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    /// Random. Once a period in the database has it, the file is out of date.
    pub token: i64,
    pub span: Span,
    #[serde(rename = "tally")]
    pub gaps: Gaps,
    /// Loss of earlier periods that late datagrams have taken back in this one.
    #[serde(default)]
    pub recovered: u64,
    pub mark: Watermark,
    /// Why the database cannot be written.
    pub error: Option<String>,
}

pub struct Open {
    pub head: Head,
    pub table: Table,
    /// `None` if the file must be made anew.
    appending: Option<Appending>,
    /// Raw texts were left out when it was read.
    pub dropped_literals: bool,
}

/// The segment that is to be appended next.
struct Appending {
    parts: Vec<u8>,
    other: Groups,
    /// By how much the file may still grow.
    room: u64,
}

pub fn beside(snapshot: &Path) -> PathBuf {
    snapshot.with_added_extension("period")
}

/// Where the file is, going by the directory's snapshot or its link.
pub fn path(dir: &Dir) -> PathBuf {
    let target = fs::read_link(dir.snapshot());
    beside(&target.map_or(dir.snapshot(), |link| dir.path().join(link)))
}

/// Whether reading the file failed for what is in it.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidData | ErrorKind::UnexpectedEof
    )
}

impl Head {
    /// Enters the loss that was found, and the loss that was taken back.
    pub fn add_loss(&mut self, change: Change) {
        let lost = self.gaps.lost.saturating_add(change.lost);
        self.gaps.lost = lost.saturating_sub(change.recovered);
        self.recovered = (self.recovered).saturating_add(change.recovered.saturating_sub(lost));
    }

    fn to_line(&self) -> io::Result<Vec<u8>> {
        Ok([serde_json::to_vec(self)?, vec![b'\n']].concat())
    }

    pub fn read(file: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        file.take(MAX_HEAD).read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }
}

impl Open {
    pub fn new(head: Head, limits: Limits) -> Self {
        Self {
            head,
            table: Table::new(limits),
            appending: None,
            dropped_literals: false,
        }
    }

    pub fn gaps(&self) -> Gaps {
        let mut gaps = self.head.gaps;
        gaps.folded = gaps.folded.saturating_add(self.table.evicted_calls);
        gaps
    }

    /// Adds an interval's events.
    pub fn add(&mut self, groups: &Groups) {
        // For so many groups, making the file anew costs no more, and needs no buffer.
        let is_large = groups.list.len() > (self.table.groups().list.len() / 4 * 3).max(LARGE);
        (self.appending).take_if(|appending| appending.room == 0 || is_large);
        let Some(appending) = &mut self.appending else {
            return self.table.add_all(groups);
        };
        appending.other.add_other(&groups.other[0], false);
        appending.other.add_other(&groups.other[1], true);
        let known = &self.table.groups().outlines;
        let new = (groups.outlines.iter()).filter(|(plan, _)| known.get(*plan).is_none());
        new.for_each(|(plan, outline)| appending.other.outlines.add(plan, outline));

        let (mut new, scratch) = (AHashSet::new(), &mut Scratch::default());
        self.table.add_all_noting(groups, |id| _ = new.insert(id));
        let mut is_new = |group: &Group| !new.is_empty() && new.remove(&group.key().command());
        appending
            .parts
            .reserve_exact(groups.list.len() * USUAL_GROUP);
        for chunk in groups.list.chunks(CHUNK) {
            put_groups(chunk, &mut is_new, &mut appending.parts, scratch);
        }
    }

    /// Frees the memory that is kept for the next segment.
    pub fn shrink(&mut self) {
        (self.appending.iter_mut()).for_each(|appending| appending.parts.shrink_to_fit());
    }

    /// Brings the file up to date. With `anew` it is replaced, as one that is not this period's
    /// must be; otherwise that is done only now and then.
    pub fn save(&mut self, store: &Store, path: &Path, anew: bool) -> io::Result<()> {
        let (room, parts) = match self.appending.take().filter(|_| !anew) {
            Some(Appending {
                mut parts,
                other,
                room,
            }) => {
                put_end(&other, &mut parts);
                let line = self.head.to_line()?;
                store.fence()?;
                let mut file = File::options().append(true).open(path)?;
                file.write_all(&line)
                    .and_then(|()| file.write_all(&parts))?;
                let len = parts.len();
                // The next segment takes this memory, since fresh pages cost more than encoding.
                parts.clear();
                parts.shrink_to((len + len / 8).min(MAX_KEPT));
                (room.saturating_sub((line.len() + len) as u64), parts)
            }
            None => {
                store.replace(path, |file| self.write(file))?;
                (2 * path.metadata()?.len() + SPARE_GROWTH, Vec::new())
            }
        };
        self.appending = Some(Appending {
            room,
            parts,
            other: Groups::default(),
        });
        Ok(())
    }

    /// Writes the whole period as one segment.
    pub(super) fn write(&mut self, file: &mut File) -> io::Result<()> {
        (self.head.gaps, self.table.evicted_calls) = (self.gaps(), 0);
        let (mut bytes, scratch) = (self.head.to_line()?, &mut Scratch::default());
        for chunk in self.table.groups().list.chunks(CHUNK) {
            put_groups(chunk, |_| true, &mut bytes, scratch);
            file.write_all(&bytes)?;
            bytes.clear();
        }
        put_end(self.table.groups(), &mut bytes);
        file.write_all(&bytes)
    }

    /// `None` if there is no such file, or an empty one, as a power cut may leave.
    pub fn read(path: &Path, limits: Limits, keep_literals: bool) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        // What is appended from now on is left out, so that the end stays where it is.
        let mut file = match file.metadata()?.len() {
            0 => return Ok(None),
            len => BufReader::new(file.take(len)),
        };
        let (mut open, mut interner) = (Self::new(Head::default(), limits), Interner::default());
        let mut segment = Some(read_segment(&mut file, &mut interner)?);
        while let Some((head, mut groups)) = segment {
            open.dropped_literals |= !keep_literals && groups.drop_literals();
            open.table.add_all(&groups);
            open.head = head;
            let is_last = file.fill_buf()?.is_empty();
            segment = match (!is_last).then(|| read_segment(&mut file, &mut interner)) {
                // The last segment is being appended, or a crash cut it. What it holds is not known.
                Some(Err(error)) if is_damage(&error) && file.fill_buf()?.is_empty() => {
                    open.dropped_literals |= !keep_literals;
                    None
                }
                next => next.transpose()?,
            };
        }
        Ok(Some(open))
    }
}

fn put_groups(
    groups: &[Group],
    with_text: impl FnMut(&Group) -> bool,
    out: &mut Vec<u8>,
    scratch: &mut Scratch,
) {
    let groups = (groups, &Default::default(), &Outlines::default());
    put_part(groups, with_text, out, scratch);
}

/// Ends a segment with all of `groups` but their list.
fn put_end(groups: &Groups, out: &mut Vec<u8>) {
    let rest = (&[][..], &groups.other, &groups.outlines);
    put_part(rest, |_| true, out, &mut Scratch::default());
}

fn put_part(
    groups: (&[Group], &[Stats; 2], &Outlines),
    with_text: impl FnMut(&Group) -> bool,
    out: &mut Vec<u8>,
    scratch: &mut Scratch,
) {
    out.extend([0; 8]);
    let start = out.len();
    snapshot::put_snapshot(&Status::default(), groups, with_text, out, scratch);
    let len = (out.len() - start) as u64;
    out[start - 8..start].copy_from_slice(&len.to_le_bytes());
}

fn read_segment(file: &mut impl BufRead, interner: &mut Interner) -> io::Result<(Head, Groups)> {
    let cut_short = |error: io::Error| match error.kind() {
        ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "it is cut short"),
        _ => error,
    };
    let (head, mut groups) = (Head::read(file).map_err(cut_short)?, Groups::default());
    loop {
        let mut len = [0; 8];
        file.read_exact(&mut len).map_err(cut_short)?;
        let part = snapshot::read(
            file.take(u64::from_le_bytes(len)),
            Part::Everything,
            interner,
        );
        let part = part.map_err(|error| match error {
            snapshot::Error::Io(error) => error,
            damage => io::Error::new(ErrorKind::InvalidData, damage),
        })?;
        let is_last = part.groups.list.is_empty();
        groups.append(part.groups);
        if is_last {
            return Ok((head, groups));
        }
    }
}
