//! Messages for the operator, on standard error.

use std::fmt;
use std::io::{self, Write};

/// Prints one line. Unlike `eprintln!`, it does not panic when standard error is closed.
macro_rules! say {
    ($($argument:tt)*) => { $crate::message::line(format_args!($($argument)*)) };
}
pub(crate) use say;

pub fn line(message: fmt::Arguments<'_>) {
    let mut line = String::from("cmdstat: ");
    // A message may quote a path or a backend's text, which must not drive the terminal.
    for character in message.to_string().chars() {
        match character.is_control() {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line.push('\n');
    let _ = io::stderr().write_all(line.as_bytes());
}
