//! collectd's statsd plugin, with the statistics that cmdstat keeps too.

use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{fs, thread};

use tempfile::TempDir;

use crate::Workload;
use crate::process::{Process, kernel_drops, wait_for};
use crate::statsd::{MAX_BATCH, write_line};

/// The name of a timer that is sent last, to find the report that holds all before it.
const MARK: &str = "zzz_mark";
/// Its config, but for the lines that differ between runs.
const TIMERS: &str = "TimerPercentile 50\nTimerPercentile 95\nTimerPercentile 99\n\
    TimerLower true\nTimerUpper true\nTimerSum true\nTimerCount true\nDeleteTimers true";

/// A collectd on a free port of loopback.
pub struct Collectd {
    /// Where it listens.
    pub address: String,
    socket: UdpSocket,
    /// The calls reported between one mark and the next.
    reports: Receiver<u64>,
    process: Process,
    _temp: TempDir,
}

/// A batch of StatsD lines.
pub struct Batch {
    bytes: Vec<u8>,
    /// How many.
    pub events: u64,
}

impl Batch {
    /// The workload's events as timers, in datagrams of up to 1,400 bytes.
    pub fn all(workload: &Workload) -> Vec<Self> {
        let mut batches: Vec<Self> = Vec::new();
        workload.clone().play(Workload::LEN, |run| {
            let mut line = Vec::new();
            write_line(&mut line, &workload.names()[run.group], run.took);
            match batches.last_mut() {
                Some(last) if last.bytes.len() + line.len() <= MAX_BATCH => {
                    last.bytes.extend(line);
                    last.events += 1;
                }
                _ => batches.push(Self {
                    bytes: line,
                    events: 1,
                }),
            }
        });
        batches
    }
}

impl Collectd {
    /// Starts one that reports every so many seconds, and waits until it listens.
    pub fn start(interval: u32) -> Self {
        let temp = TempDir::new_in("/dev/shm").unwrap();
        let free = UdpSocket::bind("127.0.0.1:0").and_then(|socket| socket.local_addr());
        let (port, dir) = (free.unwrap().port(), temp.path().display());
        // One write thread, so that values are printed in the order of their names.
        let config = format!(
            "Hostname bench\nFQDNLookup false\nBaseDir \"{dir}\"\nInterval {interval}\n\
            WriteThreads 1\nLoadPlugin statsd\nLoadPlugin csv\n\
            <Plugin statsd>\nHost \"127.0.0.1\"\nPort \"{port}\"\n{TIMERS}\n</Plugin>\n\
            <Plugin csv>\nDataDir stdout\n</Plugin>\n"
        );
        let path = temp.path().join("collectd.conf");
        fs::write(&path, config).unwrap();
        let mut command = Command::new("stdbuf");
        command.args(["-oL", "/usr/sbin/collectd", "-f", "-C"]);
        command.arg(path).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let (output, (report, reports)) = (child.stdout.take().unwrap(), mpsc::channel());
        let process = Process(child);
        thread::spawn(move || add_up(output, &report));

        let address = format!("127.0.0.1:{port}");
        wait_for(|| kernel_drops(&address)).expect("collectd (Debian: collectd-core) listens");
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(&address).unwrap();
        Self {
            address,
            socket,
            reports,
            process,
            _temp: temp,
        }
    }

    /// Sends it a datagram.
    pub fn send(&self, batch: &Batch) {
        self.socket.send(&batch.bytes).unwrap();
    }

    /// The CPU time of its receiving thread, and of the idle main one whose name that shares.
    /// What its reports cost is left out.
    pub fn cpu(&self) -> Duration {
        self.process.cpu_of("collectd")
    }

    /// Waits for its report, and returns the events counted since the last call.
    pub fn settle(&self) -> u64 {
        wait_for(|| {
            let drops = kernel_drops(&self.address);
            let mark = format!("{MARK}:1|ms");
            self.socket.send(mark.as_bytes()).unwrap();
            (kernel_drops(&self.address) == drops).then_some(())
        });
        let report = self.reports.recv_timeout(Duration::from_secs(60));
        report.expect("collectd reports")
    }
}

/// Reads lines such as `PUTVAL "bench/statsd/gauge-NAME-count" interval=1.000 TIME:CALLS`.
fn add_up(output: ChildStdout, report: &Sender<u64>) {
    let mut calls = 0.0;
    for line in BufReader::new(output).lines().map_while(Result::ok) {
        let Some((name, rest)) = line.split_once("-count") else {
            continue;
        };
        if name.ends_with(MARK) {
            let _ = report.send(std::mem::take(&mut calls) as u64);
        } else {
            calls += rest.rsplit_once(':').unwrap().1.parse::<f64>().unwrap();
        }
    }
}
