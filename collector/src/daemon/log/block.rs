//! Formatted records, which all destinations share.

use std::mem;
use std::sync::{Arc, Mutex, PoisonError};

/// A block is handed on once it has this many bytes. It stays in a core's cache until written.
const FULL: usize = 224 << 10;
const CAPACITY: usize = 256 << 10;
/// The empty blocks kept for reuse.
const SPARE: usize = 16;

/// Where a record ends in its block, and what syslog's header says of it.
#[derive(Clone, Copy)]
pub struct Line {
    pub time_ns: u64,
    pub end: u32,
    pub warning: bool,
}

#[derive(Clone, Default)]
pub struct Block {
    pub bytes: Vec<u8>,
    pub lines: Vec<Line>,
}

impl Block {
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity() + self.lines.capacity() * size_of::<Line>()
    }

    /// Ends the record that was appended to `bytes`.
    #[inline]
    pub fn end_record(&mut self, time_ns: u64, warning: bool) {
        let end = self.bytes.len() as u32;
        self.lines.push(Line {
            time_ns,
            end,
            warning,
        });
    }

    /// Where a record starts. One past the last starts at the end.
    #[inline]
    pub fn start(&self, index: usize) -> usize {
        (index.checked_sub(1)).map_or(0, |before| self.lines[before].end as usize)
    }

    /// How many records lie wholly before an offset.
    pub fn records_before(&self, offset: usize) -> usize {
        (self.lines).partition_point(|line| line.end as usize <= offset)
    }
}

/// Blocks that every destination has finished with.
#[derive(Default)]
pub struct Pool(Mutex<Vec<Block>>);

impl Pool {
    pub fn take(&self) -> Block {
        let spare = self.0.lock().unwrap_or_else(PoisonError::into_inner).pop();
        spare.unwrap_or_else(|| Block {
            bytes: Vec::with_capacity(CAPACITY),
            lines: Vec::new(),
        })
    }

    /// Takes the records out of a block that is being filled.
    pub fn seal(&self, open: &mut Block) -> Arc<Block> {
        if open.bytes.len() >= FULL / 2 {
            return Arc::new(mem::replace(open, self.take()));
        }
        // Copied to size, or a trickle would fill a stalled destination's queue with air.
        let sealed = Arc::new(open.clone());
        open.bytes.clear();
        open.lines.clear();
        sealed
    }

    /// Keeps the block for reuse, if this was its last user.
    pub fn give(&self, block: Arc<Block>) {
        let unshared = Arc::into_inner(block);
        if let Some(mut block) = unshared.filter(|block| block.bytes.capacity() == CAPACITY) {
            block.bytes.clear();
            block.lines.clear();
            let mut spare = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if spare.len() < SPARE {
                spare.push(block);
            }
        }
    }
}
