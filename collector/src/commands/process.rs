//! Child processes of this same binary, such as the collector that `demo` and `run` start.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, bail, ensure};

use crate::query::{CollectorState, Condition};
use crate::store::dir::Dir;
use crate::store::snapshot::Part;
use crate::sys::child::{end_with_parent, send_signal};

/// Starting or stopping a process takes about a second; this allows for a very busy machine.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

pub fn temporary_dir(prefix: &str) -> anyhow::Result<tempfile::TempDir> {
    let failure = || {
        format!(
            "cannot make a directory in {}; set TMPDIR",
            env::temp_dir().display()
        )
    };
    (tempfile::Builder::new().prefix(prefix).tempdir()).with_context(failure)
}

/// Asks `check` again and again. It gives up after a minute, or once `signal` is not 0.
pub fn wait_for<T>(
    what: &str,
    signal: &AtomicUsize,
    mut check: impl FnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<T> {
    let deadline = Instant::now() + STEP_TIMEOUT;
    while signal.load(Ordering::SeqCst) == 0 && Instant::now() < deadline {
        if let Some(value) = check()? {
            return Ok(value);
        }
        thread::sleep(Duration::from_millis(20));
    }
    bail!("gave up waiting for {what}")
}

/// A collector that writes only within a temporary directory.
pub struct OwnCollector {
    process: Process,
    dir: Dir,
    pub address: String,
}

impl OwnCollector {
    /// Returns once it listens. `flags` must say where.
    pub fn start(
        temp: &Path,
        dir: &Dir,
        flags: impl IntoIterator<Item: AsRef<OsStr>>,
        signal: &AtomicUsize,
    ) -> anyhow::Result<Self> {
        let process = Process::start("the collector", temp.join("collector.out"), |command| {
            command
                .arg("collect")
                .args(flags)
                .arg("--dir")
                .arg(dir.path());
            command.arg("--snapshot").arg(dir.snapshot());
        })?;
        let (dir, address) = (dir.clone(), String::new());
        let mut collector = Self {
            process,
            dir,
            address,
        };
        let state = wait_for("the collector to listen", signal, || collector.state())?;
        collector.address = state.status.collector.listen;
        Ok(collector)
    }

    /// `None` while it is not live.
    pub fn state(&mut self) -> anyhow::Result<Option<CollectorState>> {
        ensure!(self.process.ended()?.is_none(), "the collector ended early");
        let state = CollectorState::read(&self.dir, Part::Status).ok();
        Ok((state.map(|(state, _)| state)).filter(|state| state.condition == Condition::Live))
    }

    /// Has it drain its socket and write a last snapshot.
    pub fn stop(mut self) -> anyhow::Result<()> {
        send_signal(&self.process.child, libc::SIGTERM);
        wait_for("the collector to stop", &AtomicUsize::new(0), || {
            self.process.ended()
        })
        .map(drop)
    }
}

/// Runs this binary, and is ended when it is dropped.
pub struct Process {
    name: &'static str,
    child: Child,
    /// The file that takes all that it prints.
    output: PathBuf,
}

impl Process {
    pub fn start(
        name: &'static str,
        output: PathBuf,
        add_arguments: impl FnOnce(&mut Command),
    ) -> anyhow::Result<Self> {
        let mut command = Command::new(env::current_exe().context("cannot find this program")?);
        add_arguments(&mut command);
        // The user's settings are meant for their own collector.
        for (variable, _) in env::vars_os() {
            if variable.as_encoded_bytes().starts_with(b"CMDSTAT_") {
                command.env_remove(variable);
            }
        }
        let file = File::create(&output).with_context(|| format!("cannot write {output:?}"))?;
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file);
        let child = end_with_parent(&mut command).spawn();
        Ok(Self {
            name,
            child: child.with_context(|| format!("cannot start {name}"))?,
            output,
        })
    }

    /// What it has printed so far.
    pub fn said(&self) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(fs::read(&self.output)?.trim_ascii()).into_owned())
    }

    /// What it printed, once it has ended. It is an error if it failed.
    pub fn ended(&mut self) -> anyhow::Result<Option<String>> {
        let Some(status) = self.child.try_wait()? else {
            return Ok(None);
        };
        let said = self.said()?;
        ensure!(status.success(), "{} failed ({status}): {said}", self.name);
        Ok(Some(said))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
