//! The release binary's collector.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use cmdstat_client::{Builder, Client};
use cmdstat_protocol::snapshot::Snapshot;
use tempfile::TempDir;

use crate::process::{Process, wait_for};

/// A collector on a free port of loopback.
pub struct Collector {
    /// Where it listens.
    pub address: String,
    process: Process,
    temp: TempDir,
}

impl Collector {
    /// The binary, which `benches/run` builds.
    pub fn binary() -> Command {
        Command::new(std::env::var_os("CMDSTAT_BIN").expect("start benchmarks with benches/run"))
    }

    /// The binary of the first release, which `benches/run` builds too.
    pub fn released_binary() -> Command {
        let folder = std::env::var_os("CMDSTAT_RELEASED");
        Command::new(Path::new(&folder.expect("start benchmarks with benches/run")).join("cmdstat"))
    }

    /// Starts one with these flags and a directory on a tmpfs, and waits until it listens.
    pub fn start(flags: &[&str]) -> Self {
        Self::start_in(Self::binary(), Path::new("/dev/shm"), flags)
    }

    /// The same for any binary, with its directory in `parent`.
    pub fn start_in(mut command: Command, parent: &Path, flags: &[&str]) -> Self {
        let temp = TempDir::new_in(parent).unwrap();
        let said = temp.path().join("stderr");
        command.args(["collect", "--listen", "127.0.0.1:0", "--dir"]);
        command.arg(temp.path()).args(flags);
        command.stderr(File::create(&said).unwrap());
        let process = Process(command.spawn().unwrap());
        let first = wait_for(|| Snapshot::open(temp.path().join("snapshot")).ok());
        let first = first.unwrap_or_else(|| panic!("{:?}", fs::read_to_string(said)));
        Self {
            address: first.collector.listen,
            process,
            temp,
        }
    }

    /// The start of a client that sends to it.
    pub fn client(&self) -> Builder {
        Client::builder().address(&self.address)
    }

    /// Ends it in order, so that its files are whole.
    pub fn stop(&mut self) {
        self.process.stop();
    }

    /// Its directory.
    pub fn dir(&self) -> PathBuf {
        self.temp.path().into()
    }

    /// The first snapshot that accounts for `events`, as counted or lost.
    pub fn settle(&self, events: u64) -> Snapshot {
        let snapshot = || Snapshot::open(self.dir().join("snapshot")).ok();
        wait_for(|| snapshot().filter(|snapshot| snapshot.ledger.total.sent >= events))
            .expect("events are unaccounted for")
    }
}

impl Deref for Collector {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
