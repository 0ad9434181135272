//! Messages for the operator, on standard error.

use std::fmt;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

/// Where lines go once they are [`Detached`]. An empty line ends the thread.
static QUEUE: OnceLock<SyncSender<String>> = OnceLock::new();

/// Prints one line. Unlike `eprintln!`, it does not panic when standard error is closed.
macro_rules! say {
    ($($argument:tt)*) => { $crate::sys::message::line(format_args!($($argument)*)) };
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
    match QUEUE.get() {
        Some(queue) => drop(queue.try_send(line)),
        None => drop(io::stderr().write_all(line.as_bytes())),
    }
}

/// From its start, a thread prints the lines, so that a stalled standard error stalls nothing else.
pub struct Detached(Receiver<()>);

impl Detached {
    pub fn start() -> io::Result<Self> {
        let (queue, lines) = mpsc::sync_channel::<String>(256);
        let (running, ended) = mpsc::channel();
        thread::Builder::new()
            .name("messages".into())
            .spawn(move || {
                for line in lines.iter().take_while(|line| !line.is_empty()) {
                    let _ = io::stderr().write_all(line.as_bytes());
                }
                drop(running);
            })?;
        QUEUE.get_or_init(|| queue);
        Ok(Self(ended))
    }

    /// Waits a moment for the last lines to be printed.
    pub fn finish(self) {
        let _ = QUEUE.get().map(|queue| queue.try_send(String::new()));
        let _ = self.0.recv_timeout(Duration::from_secs(1));
    }
}
