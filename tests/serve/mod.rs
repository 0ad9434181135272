//! `cmdstat serve`, and `report --format html`.

mod api;
mod browser;
mod filters;
mod freshness;
mod guards;
pub mod http;
mod metrics;
mod navigation;
mod page;
mod prometheus;
mod views;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::{Value, json};

use self::http::Response;
use crate::support::{Collector, cmdstat, wait_for};

const COMMANDS: &str = "tbody .command code";
const TILES: &str = ".tile dt + dd";
const SEARCH: &str = "//input[@type='search']";
const TOKEN: &str = "a-token-for-the-tests";

/// A process that ends with the test, and whose output goes to a file.
struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Also returns the address or port that it prints after `announcement`.
    fn start(command: &mut Command, log: &Path, announcement: &str) -> (Self, String) {
        let file = File::create(log).unwrap();
        let child = command
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn();
        let (child, log) = (
            child.unwrap_or_else(|error| panic!("{command:?}: {error}")),
            log.into(),
        );
        let mut process = Self { child, log };
        let address = wait_for(announcement, || {
            let (ended, said) = (process.child.try_wait().unwrap(), process.said());
            assert!(ended.is_none(), "it ended: {said}");
            let rest = said.split_once(announcement)?.1;
            let end = rest
                .find(|character: char| !character.is_ascii_digit() && !".:".contains(character))?;
            Some(rest[..end].trim_end_matches('.').to_owned())
        });
        (process, address)
    }

    fn said(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Server {
    process: Process,
    address: String,
}

impl Server {
    fn command(collector: &Collector) -> Command {
        let mut command = cmdstat();
        command.arg("serve").arg("--dir").arg(&collector.dir);
        command.env("XDG_STATE_HOME", collector.temp.path());
        command
            .env_remove("STATE_DIRECTORY")
            .env_remove("CMDSTAT_TOKEN");
        command
    }

    fn start(collector: &Collector, args: &[&str]) -> Self {
        Self::start_as(collector, Self::command(collector).args(args))
    }

    fn start_as(collector: &Collector, command: &mut Command) -> Self {
        let log = collector.temp.path().join("serve.log");
        command.args(["--listen", "127.0.0.1:0"]);
        let (process, address) = Process::start(command, &log, "serving on http://");
        Self { process, address }
    }

    /// The page's address, with the route after its `#`.
    fn page(&self, route: &str) -> String {
        format!("http://{}/#{route}", self.address)
    }

    fn get(&self, path: &str) -> Response {
        http::request(&self.address, &format!("GET {path}"), &[], "")
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        let response = self.get(path);
        assert_eq!(response.status, 200, "{path}: {}", response.body);
        response.json()
    }
}

/// Writes `report --format html` with these flags, and returns the file's address.
fn report_file(collector: &Collector, flags: &[&str]) -> String {
    let output = collector.read(&[&["report", "--format", "html"], flags].concat());
    assert!(output.status.success(), "{output:?}");
    let file = tempfile::Builder::new()
        .suffix(".html")
        .tempfile_in(collector.temp.path());
    let (_, path) = file.unwrap().keep().unwrap();
    fs::write(&path, output.stdout).unwrap();
    format!("file://{}", path.display())
}

/// Waits until history begins another step, and returns the time of that.
fn next_step(server: &Server) -> String {
    let edges = || server.json("/api/v1/load")["edges"].take();
    let seen = edges().as_array().unwrap().len();
    wait_for("the next step", || {
        let edges = edges();
        edges.get(seen + 1)?;
        edges[seen].as_str().map(String::from)
    })
}

/// Sends events, and waits until the snapshot has them.
fn report(collector: &Collector, events: &[Value]) {
    let before = collector.snapshot().calls();
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    assert!(collector.send(&[], &lines).status.success());
    collector.wait_for_calls(before + events.len() as u64);
}

fn calls(count: usize, command: &str, duration_ms: f64, service: &str) -> Vec<Value> {
    let event = json!({"command": command, "duration_ms": duration_ms, "service": service,
                       "rows": 2, "dialect": "raw"});
    vec![event; count]
}

/// 36 calls: `slow` takes 1,000 ms in 2, `frequent` 30 ms in 30, and `failing` 400 ms in 4.
fn shop(args: &[&str]) -> Collector {
    let collector = Collector::start(args);
    let mut failing = calls(4, "failing", 100.0, "api");
    failing[0]["error"] = "57014".into();
    let frequent = [
        calls(20, "frequent", 1.0, "web"),
        calls(10, "frequent", 1.0, "api"),
    ];
    report(
        &collector,
        &[calls(2, "slow", 500.0, "web"), frequent.concat(), failing].concat(),
    );
    collector
}
