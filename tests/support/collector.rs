//! A collector on a free port and a temporary directory.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Output};

use cmdstat_client::Client;
use cmdstat_protocol::snapshot::Snapshot;
use tempfile::TempDir;

use super::{KillOnDrop, cmdstat, run_with_input, signal, text, wait_for, wait_for_exit};

pub struct Collector {
    /// The first field, so that the process ends before its directory is removed.
    child: Option<KillOnDrop>,
    pub address: String,
    pub dir: PathBuf,
    /// Holds `dir`, and any other file of the test.
    pub temp: TempDir,
    pub args: Vec<String>,
}

impl Collector {
    pub fn start(args: &[&str]) -> Self {
        let mut collector = Self::stopped(args);
        collector.restart();
        collector
    }

    /// One that `restart` starts.
    pub fn stopped(args: &[&str]) -> Self {
        let temp = TempDir::new().unwrap();
        Self {
            address: "127.0.0.1:0".into(),
            dir: temp.path().join("state"),
            temp,
            args: args.iter().map(|&arg| arg.into()).collect(),
            child: None,
        }
    }

    pub fn command(&self) -> Command {
        self.command_of(cmdstat())
    }

    /// The same for another build of the program.
    pub fn command_of(&self, mut command: Command) -> Command {
        command.args(["collect", "--listen", &self.address]);
        command.arg("--dir").arg(&self.dir).args(&self.args);
        command
    }

    /// Starts it on the same directory and port, and waits until it listens.
    pub fn restart(&mut self) {
        self.restart_as(self.command());
    }

    pub fn restart_as(&mut self, mut command: Command) {
        assert!(self.child.is_none(), "it is still running");
        let stderr = File::create(self.temp.path().join("stderr")).unwrap();
        self.child = Some(KillOnDrop(command.stderr(stderr).spawn().unwrap()));
        self.address = wait_for("the collector to listen", || {
            let ended = self.child.as_mut().unwrap().try_wait().unwrap();
            let said = self.stderr();
            assert!(ended.is_none(), "the collector ended: {said}");
            let rest = said.split_once("listening on ")?.1;
            Some(rest.split_once(',')?.0.to_owned())
        });
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    /// What it has said since it last started.
    pub fn stderr(&self) -> String {
        text(&fs::read(self.temp.path().join("stderr")).unwrap())
    }

    /// Sends a signal, and waits for the process to end.
    pub fn end_with(&mut self, name: &str) -> ExitStatus {
        signal(self.pid(), name);
        let status = wait_for_exit(self.child.as_mut().unwrap());
        self.child = None;
        status
    }

    /// Ends it in order, and returns its last snapshot.
    pub fn stop(&mut self) -> Snapshot {
        assert!(self.end_with("TERM").success(), "{}", self.stderr());
        self.snapshot()
    }

    pub fn client(&self) -> Client {
        Client::builder().address(&self.address).build().unwrap()
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::open(self.dir.join("snapshot")).unwrap()
    }

    /// The first snapshot for which `check` holds.
    #[track_caller]
    pub fn wait_until(&self, what: &str, check: impl Fn(&Snapshot) -> bool) -> Snapshot {
        wait_for(what, || Some(self.snapshot()).filter(&check))
    }

    #[track_caller]
    pub fn wait_for_calls(&self, calls: u64) -> Snapshot {
        self.wait_until(&format!("{calls} calls"), |snapshot| {
            snapshot.calls() >= calls
        })
    }

    /// Runs a reader, such as `["report", "--limit", "0"]`, on the directory.
    pub fn read(&self, args: &[&str]) -> Output {
        self.reader(args).output().unwrap()
    }

    /// Runs a reader as on a terminal with so many columns.
    pub fn read_at_width(&self, columns: usize, args: &[&str]) -> Output {
        let mut reader = self.reader(args);
        reader.env("COLUMNS", columns.to_string()).output().unwrap()
    }

    fn reader(&self, args: &[&str]) -> Command {
        let mut command = cmdstat();
        command.args(args).arg("--dir").arg(&self.dir);
        command
    }

    /// Runs a reader with `--format json`, and parses what it prints.
    pub fn json(&self, args: &[&str]) -> serde_json::Value {
        let output = self.read(&[args, &["--format", "json"]].concat());
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    /// Runs `cmdstat send` with these JSON lines.
    pub fn send(&self, args: &[&str], lines: &str) -> Output {
        let mut command = cmdstat();
        command.args(["send", "--to", &self.address]).args(args);
        run_with_input(&mut command, lines.as_bytes())
    }
}
