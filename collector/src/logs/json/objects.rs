//! Finds the objects in JSON: one on each line, or the elements of an array, in any layout.

use crate::logs::{Line, MAX_TEXT};

/// A longer line is given in pieces.
pub const PIECE: usize = 1 << 20;
/// Room for a statement in which much is escaped.
const MAX_OBJECT: usize = 3 * MAX_TEXT;
/// The keys under which an export has its array of records.
const ARRAYS: [&[u8]; 3] = [br#"{"records":"#, br#"{"events":"#, br#"{"entries":"#];

/// Whether a line can be the first of a JSON log.
pub fn begins(text: &[u8]) -> bool {
    let text = text.trim_ascii_end();
    let object = text
        .strip_prefix(b"[")
        .unwrap_or(text)
        .trim_ascii_start()
        .strip_prefix(b"{");
    text == b"[" || object.is_some_and(|rest| matches!(rest.trim_ascii_start(), [] | [b'"', ..]))
}

#[derive(Default)]
pub struct Objects {
    /// The object that has begun, and where.
    object: Vec<u8>,
    offset: u64,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    is_within_line: bool,
}

fn begins_array(text: &[u8]) -> bool {
    let packed = || {
        text.iter()
            .take(64)
            .filter(|byte| !byte.is_ascii_whitespace())
    };
    ARRAYS
        .iter()
        .any(|start| packed().take(start.len()).eq(*start))
}

impl Objects {
    /// The offset of an object that has not ended.
    pub fn unended(&self) -> Option<u64> {
        (self.depth > 0).then_some(self.offset)
    }

    /// Whether a line looks like one record.
    #[inline]
    pub fn may_be_whole(&self, text: &[u8]) -> bool {
        self.depth == 0 && text.starts_with(b"{") && text.ends_with(b"}") && !begins_array(text)
    }

    fn drop_object(&mut self) -> u64 {
        let was_open = self.depth > 0;
        (self.depth, self.in_string, self.is_escaped) = (0, false, false);
        was_open.into()
    }

    /// Shows `found` each object that ends in this piece. Returns how many have been given up.
    pub fn take(
        &mut self,
        line: Line<'_>,
        ends_line: bool,
        mut found: impl FnMut(&[u8], u64),
    ) -> u64 {
        let mut dropped = 0;
        // An object's own lines are indented, so one that is not begins the next.
        if !std::mem::replace(&mut self.is_within_line, !ends_line) && line.text.starts_with(b"{") {
            dropped += self.drop_object();
        }
        for (at, &byte) in line.text.iter().enumerate() {
            if self.depth == 0 {
                if byte != b'{' {
                    continue;
                }
                self.object.clear();
                self.offset = line.offset + at as u64;
            }
            self.object.push(byte);
            match byte {
                _ if std::mem::take(&mut self.is_escaped) => {}
                b'\\' => self.is_escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'[' if self.depth == 1 && self.object.len() < 64 && begins_array(&self.object) => {
                    self.depth = 0
                }
                b'{' => self.depth += 1,
                b'}' => {
                    self.depth -= 1;
                    if self.depth == 0 {
                        found(&self.object, self.offset);
                    }
                }
                _ => {}
            }
        }
        // No string has a line feed in it, so the damage of one line ends with it.
        self.in_string &= !ends_line;
        if self.object.len() > MAX_OBJECT {
            dropped += self.drop_object();
            self.object = Vec::new();
        }
        dropped
    }
}
