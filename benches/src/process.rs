//! What a running process costs, from /proc.

use std::fs;
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// Polls for up to 30 seconds.
pub(crate) fn wait_for<T>(mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + Duration::from_secs(30);
    while Instant::now() < deadline {
        if let Some(value) = check() {
            return Some(value);
        }
        sleep(Duration::from_millis(20));
    }
    None
}

fn threads_cpu(pid: u32, name: &str) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let nanoseconds = threads.filter_map(|thread| {
        let path = thread.ok()?.path();
        let read = |file| fs::read_to_string(path.join(file)).ok();
        read("comm")?.starts_with(name).then_some(())?;
        read("schedstat")?.split(' ').next()?.parse::<u64>().ok()
    });
    Duration::from_nanos(nanoseconds.sum())
}

/// The CPU time of any process.
pub fn process_cpu(pid: u32) -> Duration {
    threads_cpu(pid, "")
}

/// A child that is ended when it is dropped.
pub struct Process(pub Child);

impl Process {
    /// The CPU time of the threads whose names start so.
    pub fn cpu_of(&self, name: &str) -> Duration {
        threads_cpu(self.0.id(), name)
    }

    /// The CPU time of all its threads.
    pub fn cpu(&self) -> Duration {
        self.cpu_of("")
    }

    /// Stops it until [`resume`](Self::resume).
    pub fn pause(&self) {
        kill_process(Pid::from_child(&self.0), Signal::STOP).unwrap();
    }

    /// Asks it to end, unless it has, and waits for that.
    pub fn stop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            let _ = kill_process(Pid::from_child(&self.0), Signal::CONT);
            let _ = self.0.wait();
        }
    }

    /// Lets it go on.
    pub fn resume(&self) {
        kill_process(Pid::from_child(&self.0), Signal::CONT).unwrap();
    }

    fn number(&self, file: &str, name: &str) -> f64 {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.0.id())).unwrap();
        let mut words = text.split_once(name).unwrap().1.split_whitespace();
        words.next().unwrap().parse().unwrap()
    }

    /// Its resident memory in MiB: now, and at its peak.
    pub fn memory(&self) -> (f64, f64) {
        let mib = |name| self.number("status", name) / 1024.0;
        (mib("VmRSS:"), mib("VmHWM:"))
    }

    /// The KiB of memory that no other process shares.
    pub fn private_kib(&self) -> f64 {
        self.number("smaps_rollup", "Private_Dirty:")
    }

    /// The bytes that it has written to files.
    pub fn written(&self) -> f64 {
        self.number("io", "wchar:")
    }

    /// Those of them that a disk gets: all but what it removed before the kernel had written it.
    pub fn written_to_disk(&self) -> f64 {
        self.number("io", "\nwrite_bytes:") - self.number("io", "cancelled_write_bytes:")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The datagrams that the kernel has dropped at an address on loopback; `None` if none listens.
pub fn kernel_drops(address: &str) -> Option<u64> {
    let port: u16 = address.rsplit_once(':')?.1.parse().ok()?;
    let local = format!(": {:08X}:{port:04X} ", u32::from_ne_bytes([127, 0, 0, 1]));
    let sockets = fs::read_to_string("/proc/net/udp").ok()?;
    let line = sockets.lines().find(|line| line.contains(&local))?;
    line.split_whitespace().next_back()?.parse().ok()
}
