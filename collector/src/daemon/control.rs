//! The control socket, at both its ends: the collector's, and that of `cmdstat reset`.
//!
//! A request is one line, and so is its answer: `ok`, or what went wrong.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, bail};
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

use crate::store::Stamp;
use crate::store::dir::Dir;
use crate::sys::message::say;

const RESET: &str = "reset";
const DONE: &str = "ok";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// Has the collector on `dir` zero its statistics, and waits until that is on disk.
pub fn reset(dir: &Dir) -> anyhow::Result<()> {
    let place = dir.path().display();
    let mut stream = match at_socket(dir, |path| UnixStream::connect(path)) {
        Ok(stream) => stream,
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                bail!("no collector is running on {place}, so nothing was reset")
            }
            ErrorKind::PermissionDenied => {
                bail!("only the user that runs the collector on {place} may reset it")
            }
            _ => bail!("cannot reach the collector on {place}: {error}"),
        },
    };
    let answer = writeln!(stream, "{RESET}").and_then(|()| read_line(&stream, ANSWER_TIMEOUT));
    match answer.as_deref() {
        Ok(DONE) => say!("the statistics in {place} begin anew"),
        Ok("") | Err(_) => {
            bail!("the collector did not answer; `cmdstat status` shows whether it was reset")
        }
        Ok(error) => bail!("the statistics were reset, but that is not on disk yet: {error}"),
    }
    Ok(())
}

/// The collector's end. It removes the socket when it is dropped.
pub struct Listener {
    dir: Dir,
    answer: Arc<dyn Fn(UnixStream) -> io::Result<()> + Send + Sync>,
    /// The socket, which a thread shares, and the [`Stamp::id`] of its file.
    socket: Option<Arc<UnixListener>>,
    file_id: Option<(u64, u64)>,
}

impl Listener {
    /// Whether the socket's file has been removed or replaced.
    pub fn is_missing(&self) -> bool {
        self.file_id.is_none() || Stamp::id_of(&self.dir.control()) != self.file_id
    }

    /// Makes the socket, in place of any earlier one.
    pub fn listen(&mut self) -> io::Result<()> {
        let socket = Arc::new(at_socket(&self.dir, bind)?);
        let file_id = Stamp::id_of(&self.dir.control());
        let (shared, answer) = (Arc::downgrade(&socket), Arc::clone(&self.answer));
        let work = move || {
            while let Some(socket) = shared.upgrade() {
                if socket
                    .accept()
                    .and_then(|(stream, _)| answer(stream))
                    .is_err()
                {
                    // `accept` fails at once, again and again, while descriptors are short.
                    thread::sleep(Duration::from_millis(50));
                }
            }
        };
        thread::Builder::new().name("control".into()).spawn(work)?;
        self.file_id = file_id;
        if let Some(old) = self.socket.replace(socket) {
            // Connecting wakes the listening thread, which then ends.
            let _ = SockRef::from(&*old).shutdown(Shutdown::Both);
        }
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if !self.is_missing() {
            let _ = fs::remove_file(self.dir.control());
        }
    }
}

/// Begins to listen. Each reset goes to `resets`, with a way to answer.
pub fn serve(
    dir: &Dir,
    resets: mpsc::Sender<mpsc::Sender<Result<(), String>>>,
    wake: Arc<dyn Fn() + Send + Sync>,
) -> anyhow::Result<Listener> {
    let answer = move |mut stream: UnixStream| {
        if read_line(&stream, REQUEST_TIMEOUT)? != RESET {
            return writeln!(stream, "unknown request");
        }
        let (answer, outcome) = mpsc::channel();
        resets.send(answer).map_err(io::Error::other)?;
        wake();
        let outcome = outcome.recv().map_err(io::Error::other)?;
        writeln!(stream, "{}", outcome.err().as_deref().unwrap_or(DONE))
    };
    let mut listener = Listener {
        dir: dir.clone(),
        answer: Arc::new(answer),
        socket: None,
        file_id: None,
    };
    (listener.listen()).with_context(|| format!("cannot make {}", dir.control().display()))?;
    Ok(listener)
}

fn bind(path: &Path) -> io::Result<UnixListener> {
    // The directory is locked, so this can only be a dead collector's.
    let _ = fs::remove_file(path);
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    // Nobody can connect before `listen`, so there is no moment at which it is open to others.
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    socket.listen(8)?;
    Ok(OwnedFd::from(socket).into())
}

/// A socket's path has room for about 100 bytes. Linux reaches a deeper one by a descriptor.
fn at_socket<T>(dir: &Dir, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if dir.control().as_os_str().len() < 100 || !cfg!(target_os = "linux") {
        return work(&dir.control());
    }
    let open = File::open(dir.path())?;
    work(&Dir(PathBuf::from(format!("/proc/self/fd/{}", open.as_raw_fd()))).control())
}

fn read_line(stream: &UnixStream, timeout: Duration) -> io::Result<String> {
    stream.set_read_timeout(Some(timeout))?;
    let mut line = String::new();
    BufReader::new(stream.take(4096)).read_line(&mut line)?;
    Ok(line.trim_end().into())
}
