//! The terminal: taken over, listened to, and given back however the process ends.

use std::io::{self, stdout};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Instant;

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyEvent};
use ratatui::crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{DefaultTerminal, Frame, Terminal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;

use super::state::Action;

pub enum Input {
    Key(KeyEvent),
    Signal(Action),
    Failed(io::Error),
    /// The time is up, or the size has changed.
    Nothing,
}

pub struct Screen {
    terminal: DefaultTerminal,
    inputs: Receiver<Input>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP])?;
        let (keys, inputs) = mpsc::sync_channel(64);
        let signalled = keys.clone();
        // This also restores the terminal before a panic is printed.
        let terminal = ratatui::try_init().inspect_err(|_| leave())?;
        let screen = Self { terminal, inputs };
        thread::Builder::new().spawn(move || {
            for signal in &mut signals {
                let _ = signalled.send(Input::Signal(match signal {
                    SIGTSTP => Action::Suspend,
                    _ => Action::Quit,
                }));
            }
        })?;
        // A thread of its own, so that a read from a terminal that has gone holds up no signal.
        thread::Builder::new().spawn(move || {
            loop {
                let input = match event::read() {
                    Ok(Event::Key(key)) => Input::Key(key),
                    Ok(_) => Input::Nothing,
                    Err(error) => Input::Failed(error),
                };
                if keys.send(input).is_err() {
                    return;
                }
            }
        })?;
        Ok(screen)
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        self.terminal.draw(paint).map(drop)
    }

    pub fn wait(&self, until: Instant) -> Input {
        let left = until.saturating_duration_since(Instant::now());
        self.inputs.recv_timeout(left).unwrap_or(Input::Nothing)
    }

    /// Gives the terminal back to the shell, until the process is continued.
    pub fn suspend(&mut self) -> io::Result<()> {
        leave();
        signal_hook::low_level::raise(SIGSTOP)?;
        terminal::enable_raw_mode()?;
        execute!(stdout(), EnterAlternateScreen)?;
        self.redraw()
    }

    /// Forgets what is on the screen, so that the next frame is drawn whole.
    pub fn redraw(&mut self) -> io::Result<()> {
        self.terminal = Terminal::new(CrosstermBackend::new(stdout()))?;
        execute!(stdout(), Clear(ClearType::All))
    }
}

fn leave() {
    let _ = ratatui::try_restore();
    let _ = execute!(stdout(), cursor::Show);
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave();
    }
}
