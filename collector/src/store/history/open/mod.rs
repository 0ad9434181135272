//! The period that has not ended, and the file beside the snapshot that holds it. Readers add it
//! to what the database has, and a collector that starts after a crash takes it up.
//!
//! The file is a series of segments. The first has the period as it stood when the file was made,
//! and each later one what was added since the one before. A segment is a line of JSON, then
//! snapshots, each after its length: some with groups, and a last one with only `other` and outlines. Later
//! segments give a command's text only where the command is new.
//!
//! While the period's groups are [`Numbered`], each is in the file once, and they count from 0. What is
//! added to them later is in [`rows`] at a segment's end, after their length and before their XXH3-64.

mod numbered;
mod rows;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use ahash::AHashSet;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use self::numbered::Numbered;
use self::rows::RowWriter;
use super::{Change, Span, Watermark};
use crate::model::{Gaps, Group, Groups, Interner, Limits, Outlines, Stats, Status, Table};
use crate::store::Store;
use crate::store::dir::Dir;
use crate::store::snapshot::{self, Part, Scratch};

/// Groups are encoded so many at a time, so that they are never all in memory twice.
const CHUNK: usize = 512;
/// Of a period that is not numbered, fewer groups than this are always appended.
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
    /// The file's groups are numbered, and its later segments end in rows.
    #[serde(default)]
    pub numbered: bool,
}

pub struct Open {
    pub head: Head,
    /// It is empty until the period is [settled](Self::settle), as one that has been read is.
    pub table: Table,
    numbered: Option<Numbered>,
    /// `None` if the file must be made anew.
    appending: Option<Appending>,
    /// Raw texts were left out when it was read.
    pub dropped_literals: bool,
}

/// The segment that is to be appended next.
#[derive(Default)]
struct Appending {
    parts: Vec<u8>,
    rows: Vec<u8>,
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
            numbered: Some(Numbered::new(limits)),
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
        let most = (self.table.groups().list.len() / 4 * 3).max(LARGE);
        let is_large = self.numbered.is_none() && groups.list.len() > most;
        (self.appending).take_if(|appending| appending.room == 0 || is_large);
        if let Some(appending) = &mut self.appending {
            appending.other.add_other(&groups.other[0], false);
            appending.other.add_other(&groups.other[1], true);
            let sums = (self.numbered.as_ref()).map_or(self.table.groups(), Numbered::groups);
            let new =
                (groups.outlines.iter()).filter(|(plan, _)| sums.outlines.get(*plan).is_none());
            new.for_each(|(plan, outline)| appending.other.outlines.add(plan, outline));
        }
        match (&mut self.numbered, &mut self.appending) {
            (Some(_), _) => self.add_numbered(groups),
            (None, None) => self.table.add_all(groups),
            (None, Some(appending)) => {
                let mut new = AHashSet::new();
                let newcomers = self.table.merge_known(groups);
                let commands = newcomers.iter().map(|&at| groups.list[at].key().command());
                // One that is evicted meanwhile is in the file already.
                new.extend(commands.filter(|&id| !self.table.has_command(id)));
                self.table.add_newcomers(groups, &newcomers);
                let is_new = |group: &Group| !new.is_empty() && new.remove(&group.key().command());
                (appending.parts).reserve_exact(groups.list.len() * USUAL_GROUP);
                let _ = put_groups(&groups.list, is_new, &mut appending.parts, |_| Ok(()));
            }
        }
    }

    fn add_numbered(&mut self, groups: &Groups) {
        let numbered = self.numbered.as_mut().expect("the caller has seen it");
        let near_ns = groups
            .list
            .first()
            .map_or(0, |group| group.stats.last_seen_ns);
        let rows = (self.appending.as_mut()).map(|next| RowWriter::new(&mut next.rows, near_ns));
        let mut newcomers = numbered.merge_known(groups, rows);
        // Groups with no call go last, as in a snapshot, so that one snapshot can hold them all in order.
        newcomers.sort_by_key(|&at| groups.list[at].stats.calls == 0);
        let before = numbered.groups().list.len();
        let mut are_first = Vec::new();
        let is_left = |&at: &usize| !numbered.add_new(&groups.list[at], &mut are_first);
        let added = newcomers
            .iter()
            .position(is_left)
            .unwrap_or(newcomers.len());
        if added < newcomers.len() || numbered.is_overfull() {
            self.settle();
            self.table.add_newcomers(groups, &newcomers[added..]);
        } else if let Some(appending) = &mut self.appending {
            let (new, mut are_first) = (&numbered.groups().list[before..], are_first.into_iter());
            let with_text = |_: &Group| are_first.next().unwrap_or(true);
            let _ = put_groups(new, with_text, &mut appending.parts, |_| Ok(()));
        }
    }

    /// Puts all its groups in its table, and frees the memory that is kept for the next segment.
    pub fn settle(&mut self) {
        self.appending = None;
        if let Some(numbered) = self.numbered.take() {
            self.table.absorb(numbered.into_groups());
        }
    }

    /// Brings the file up to date. With `anew` it is replaced, as one that is not this period's
    /// must be; otherwise that is done only now and then.
    pub fn save(&mut self, store: &Store, path: &Path, anew: bool) -> io::Result<()> {
        self.head.numbered = self.numbered.is_some();
        let Some(mut appending) = self.appending.take().filter(|_| !anew) else {
            store.replace(path, |file| self.write(file))?;
            self.appending = Some(Appending {
                room: 2 * path.metadata()?.len() + SPARE_GROWTH,
                ..Appending::default()
            });
            return Ok(());
        };
        let Appending {
            parts,
            rows,
            other,
            room,
        } = &mut appending;
        put_end(&std::mem::take(other), parts);
        if self.head.numbered {
            parts.extend((rows.len() as u64).to_le_bytes());
            rows.extend(XxHash3_64::oneshot(rows).to_le_bytes());
        }
        store.fence()?;
        let mut file = File::options().append(true).open(path)?;
        for bytes in [&mut self.head.to_line()?, parts, rows] {
            file.write_all(bytes)?;
            let len = bytes.len();
            *room = room.saturating_sub(len as u64);
            // The next segment takes this memory, since fresh pages cost more than encoding.
            bytes.clear();
            bytes.shrink_to((len + len / 8).min(MAX_KEPT));
        }
        self.appending = Some(appending);
        Ok(())
    }

    /// Writes the whole period as one segment.
    pub(super) fn write(&mut self, file: &mut File) -> io::Result<()> {
        (self.head.gaps, self.table.evicted_calls) = (self.gaps(), 0);
        self.head.numbered = self.numbered.is_some();
        let groups = (self.numbered.as_ref()).map_or(self.table.groups(), Numbered::groups);
        // A reader of the first release needs the text once for each set of labels.
        let (mut bytes, mut written) = (self.head.to_line()?, AHashSet::new());
        let with_text = |group: &Group| {
            group.dimensions().details_id() == 0 || written.insert(group.labels_key())
        };
        put_groups(&groups.list, with_text, &mut bytes, |bytes| {
            file.write_all(bytes).map(|()| bytes.clear())
        })?;
        put_end(groups, &mut bytes);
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
        let mut segment = Some(read_segment(&mut file, true, &mut interner)?);
        let is_numbered = segment.as_ref().is_some_and(|(head, ..)| head.numbered);
        let mut numbered = Groups::default();
        while let Some((head, mut groups, rows)) = segment {
            open.dropped_literals |= !keep_literals && groups.drop_literals();
            if head.numbered != is_numbered {
                return Err(damage("only some of its segments are numbered"));
            } else if is_numbered {
                numbered.append(groups);
                let drop_literals = |stats: &mut Stats| {
                    open.dropped_literals |= !keep_literals && stats.drop_literals();
                };
                rows::add(&rows, &mut numbered.list, drop_literals)
                    .ok_or_else(|| damage("a row is wrong"))?;
            } else {
                open.table.add_all(&groups);
            }
            open.head = head;
            let is_last = file.fill_buf()?.is_empty();
            segment = match (!is_last).then(|| read_segment(&mut file, false, &mut interner)) {
                // The last segment is being appended, or a crash cut it. What it holds is not known.
                Some(Err(error)) if is_damage(&error) && file.fill_buf()?.is_empty() => {
                    open.dropped_literals |= !keep_literals;
                    None
                }
                next => next.transpose()?,
            };
        }
        open.numbered = None;
        open.table.absorb(numbered);
        Ok(Some(open))
    }
}

/// Appends snapshots that hold these groups in their order, and calls `after_each`.
fn put_groups(
    groups: &[Group],
    mut with_text: impl FnMut(&Group) -> bool,
    out: &mut Vec<u8>,
    mut after_each: impl FnMut(&mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    let scratch = &mut Scratch::default();
    // A snapshot puts the groups that have no call after the others.
    let runs = groups.chunk_by(|one, next| one.stats.calls > 0 || next.stats.calls == 0);
    for chunk in runs.flat_map(|run| run.chunks(CHUNK)) {
        let groups = (chunk, &Default::default(), &Outlines::default());
        put_part(groups, &mut with_text, out, scratch);
        after_each(out)?;
    }
    Ok(())
}

/// Ends a segment's snapshots with all of `groups` but their list.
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

fn damage(what: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}

fn cut_short(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "it is cut short"),
        _ => error,
    }
}

fn read_number(file: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    file.read_exact(&mut bytes).map_err(cut_short)?;
    Ok(u64::from_le_bytes(bytes))
}

/// Returns its head, its groups and its rows.
fn read_segment(
    file: &mut impl BufRead,
    is_first: bool,
    interner: &mut Interner,
) -> io::Result<(Head, Groups, Vec<u8>)> {
    let (head, mut groups) = (Head::read(file).map_err(cut_short)?, Groups::default());
    loop {
        let len = read_number(file)?;
        let part = snapshot::read(file.take(len), Part::Everything, interner);
        let part = part.map_err(|error| match error {
            snapshot::Error::Io(error) => error,
            other => damage(other),
        })?;
        let is_last = part.groups.list.is_empty();
        groups.append(part.groups);
        if is_last {
            break;
        }
    }
    let mut rows = Vec::new();
    if head.numbered && !is_first {
        let len = read_number(file)?;
        file.take(len).read_to_end(&mut rows)?;
        if read_number(file)? != XxHash3_64::oneshot(&rows) {
            return Err(damage("wrong checksum"));
        }
    }
    Ok((head, groups, rows))
}
