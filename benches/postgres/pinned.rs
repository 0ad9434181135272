//! Keeps clients and backends on one core.

use std::fs;
use std::process::{self, Command};

use crate::server::Server;
use crate::support::process::succeed;

/// Until it is dropped, all that this thread or a postmaster starts runs on the first core. The
/// workers and collectors are running already, and stay free.
pub struct Pinned {
    pids: Vec<u32>,
    allowed: String,
}

impl Pinned {
    pub fn to_one_core(servers: &[Server]) -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let allowed = status.split_once("Cpus_allowed_list:").unwrap().1;
        let postmasters = servers.iter().map(|server| server.cluster.pid());
        let pinned = Self {
            pids: postmasters.chain([process::id()]).collect(),
            allowed: allowed.split_whitespace().next().unwrap().into(),
        };
        pinned.allow(pinned.allowed.split([',', '-']).next().unwrap());
        pinned
    }

    fn allow(&self, cores: &str) {
        for pid in &self.pids {
            succeed(
                Command::new("taskset").args(["-pc", cores, &pid.to_string()]),
                "",
            );
        }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.allow(&self.allowed);
        }
    }
}
