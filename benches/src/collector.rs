//! The release binary's collector, and what it costs.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use cmdstat_protocol::snapshot::Snapshot;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// A collector on a free port of loopback, with its directory on a tmpfs.
pub struct Collector {
    /// Where it listens.
    pub address: String,
    child: Child,
    temp: TempDir,
}

fn wait_for<T>(mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + Duration::from_secs(20);
    while Instant::now() < deadline {
        if let Some(value) = check() {
            return Some(value);
        }
        sleep(Duration::from_millis(20));
    }
    None
}

impl Collector {
    /// The binary, which `benches/run` builds.
    pub fn binary() -> Command {
        Command::new(std::env::var_os("CMDSTAT_BIN").expect("start benchmarks with benches/run"))
    }

    /// Starts one with these flags, and waits until it listens.
    pub fn start(flags: &[&str]) -> Self {
        let temp = TempDir::new_in("/dev/shm").unwrap();
        let said = temp.path().join("stderr");
        let mut command = Self::binary();
        command.args(["collect", "--listen", "127.0.0.1:0", "--dir"]);
        command.arg(temp.path()).args(flags);
        let child = command
            .stderr(File::create(&said).unwrap())
            .spawn()
            .unwrap();
        let mut collector = Self {
            address: String::new(),
            child,
            temp,
        };
        let listening = || {
            Some(
                Snapshot::open(collector.dir().join("snapshot"))
                    .ok()?
                    .collector
                    .listen,
            )
        };
        collector.address =
            wait_for(listening).unwrap_or_else(|| panic!("{:?}", fs::read_to_string(said)));
        collector
    }

    /// Its directory.
    pub fn dir(&self) -> PathBuf {
        self.temp.path().into()
    }

    /// The CPU time of all its threads.
    pub fn cpu(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let nanoseconds = threads.filter_map(|thread| {
            let figures = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
            figures.split(' ').next()?.parse::<u64>().ok()
        });
        Duration::from_nanos(nanoseconds.sum())
    }

    /// Its resident memory in MiB: now, and at its peak.
    pub fn memory(&self) -> (f64, f64) {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let field = |name: &str| {
            let rest = status.split_once(name).unwrap().1;
            rest.split_whitespace()
                .next()
                .unwrap()
                .parse::<f64>()
                .unwrap()
                / 1024.0
        };
        (field("VmRSS:"), field("VmHWM:"))
    }

    /// The first snapshot that accounts for `events`, as counted or lost.
    pub fn settle(&self, events: u64) -> Snapshot {
        let snapshot = || Snapshot::open(self.dir().join("snapshot")).ok();
        wait_for(|| snapshot().filter(|it| it.ledger.total.sent >= events))
            .expect("events are unaccounted for")
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let _ = self.child.wait();
    }
}
