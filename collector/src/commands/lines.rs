//! JSON lines from a file or standard input, however an editor or a shell saved them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;

use crate::logs::input::decoded;
use crate::model::human::plural;
use crate::sys::message::say;

/// Room for a command of 16 MiB in which every byte is escaped, and as much again.
const MAX_LINE: u64 = 192 << 20;
const BUFFER: usize = 64 << 10;
/// A file of the wrong kind must not bury the terminal.
const MAX_COMPLAINTS: u64 = 1000;
const BOM: &[u8] = "\u{feff}".as_bytes();

pub struct Lines {
    name: String,
    input: BufReader<Box<dyn Read>>,
    number: u64,
    bad: u64,
}

impl Lines {
    /// No path, or `-`, is standard input. This waits for the first bytes.
    pub fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        let (name, input): (String, Box<dyn Read>) = match path.filter(|path| *path != "-") {
            None => ("standard input".into(), Box::new(io::stdin())),
            Some(path) => {
                let name = path.display().to_string();
                let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
                (name, Box::new(file))
            }
        };
        let input = decoded(input).with_context(|| format!("cannot read {name}"))?;
        Ok(Self {
            name,
            input: BufReader::with_capacity(BUFFER, input),
            number: 0,
            bad: 0,
        })
    }

    /// Puts the next line that is not blank in `line`, and returns it without a BOM.
    /// `before_wait` runs whenever that may have to wait for more input.
    pub fn next<'a>(
        &mut self,
        line: &'a mut Vec<u8>,
        mut before_wait: impl FnMut() -> io::Result<()>,
    ) -> anyhow::Result<Option<&'a [u8]>> {
        loop {
            if memchr::memchr(b'\n', self.input.buffer()).is_none() {
                before_wait()?;
            }
            line.clear();
            line.shrink_to(BUFFER);
            let read = (&mut self.input).take(MAX_LINE).read_until(b'\n', line);
            if read.with_context(|| format!("cannot read {}", self.name))? == 0 {
                return Ok(None);
            }
            self.number += 1;
            if line.len() as u64 == MAX_LINE && !line.ends_with(b"\n") {
                let skipped = self.input.skip_until(b'\n');
                skipped.with_context(|| format!("cannot read {}", self.name))?;
                self.reject(&format!("it is longer than {} MiB", MAX_LINE >> 20));
            } else if !content(line).is_empty() {
                return Ok(Some(content(line)));
            }
        }
    }

    /// Says what is wrong with the line that was read last.
    pub fn reject(&mut self, reason: &str) {
        self.bad += 1;
        if self.bad <= MAX_COMPLAINTS {
            say!("{}, line {}: {reason}", self.name, self.number);
        }
    }

    /// Sums up the bad records, if there were any.
    pub fn finish(&self) -> ExitCode {
        if self.bad == 0 {
            return ExitCode::SUCCESS;
        }
        let bad = plural(self.bad, "bad record");
        match self.bad > MAX_COMPLAINTS {
            true => say!("skipped {bad}, of which the first {MAX_COMPLAINTS} are named above"),
            false => say!("skipped {bad}"),
        }
        ExitCode::FAILURE
    }
}

/// Any line may have a BOM, since files get joined with `cat`. The last may end in half a character
/// of UTF-16, since tools append a newline of one byte.
fn content(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix("\u{fffd}".as_bytes()).unwrap_or(line);
    line.strip_prefix(BOM).unwrap_or(line).trim_ascii()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};

    /// Gives one byte a call, as a slow pipe may.
    struct Trickle(std::vec::IntoIter<u8>);

    impl Read for Trickle {
        fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
            Ok(self.0.next().map(|byte| out[0] = byte).iter().len())
        }
    }

    #[test]
    fn utf16_may_end_in_a_single_byte() {
        for text in ["{}", "{}\r\n"] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let bytes = "\u{feff}".encode_utf16().chain(text.encode_utf16());
            let bytes = Vec::from_iter(bytes.flat_map(u16::to_le_bytes).chain([b'\n']));
            std::fs::write(&file, bytes).unwrap();
            let (mut lines, mut line) =
                (super::Lines::open(Some(file.path())).unwrap(), Vec::new());
            assert_eq!(lines.next(&mut line, || Ok(())).unwrap().unwrap(), b"{}");
            assert_eq!(lines.next(&mut line, || Ok(())).unwrap(), None);
        }
    }

    #[test]
    fn utf16_survives_reads_that_split_a_character() {
        let text = "{\"é表😀\"}";
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<u8> = text.encode_utf16().flat_map(order).collect();
            let input = super::decoded(Box::new(Trickle(bytes.into_iter()))).unwrap();
            assert_eq!(BufReader::new(input).lines().next().unwrap().unwrap(), text);
        }
    }
}
