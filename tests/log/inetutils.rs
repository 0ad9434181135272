//! What a traditional daemon makes of the log: it reads no more than 1,024 bytes of a message.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::rsyslog::joined;
use super::{ALL_AT_ONCE, long_statement, parse, report_numbered};
use crate::support::hosts::succeed;
use crate::support::{Collector, KillOnDrop, free_udp_port, wait_for};

/// Debian's package cannot be installed beside rsyslog, so it is unpacked in the target folder.
fn unpacked_syslogd() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("inetutils-syslogd");
    let program = folder.join("usr/sbin/syslogd");
    if !program.exists() {
        fs::create_dir_all(&folder).unwrap();
        let script = "apt-get download inetutils-syslogd && dpkg-deb --extract *.deb .";
        succeed(
            Command::new("sh").args(["-c", script]).current_dir(folder),
            "",
        );
    }
    program
}

#[test]
#[ignore = "needs apt-get and python3"]
fn inetutils_syslogd_cuts_no_message_by_unix_socket_or_udp() {
    for transport in ["unix", "udp"] {
        let mut collector = Collector::stopped(&[&ALL_AT_ONCE[..], &["--keep-literals"]].concat());
        let folder = collector.temp.path().to_owned();
        let at = folder.display();
        let port = free_udp_port();
        let config = format!("local0.info\t-{at}/records\nsyslog.*\t-{at}/own\n");
        fs::write(folder.join("conf"), config).unwrap();
        let flags = format!(
            "--no-detach --no-klog --no-forward --rcfile={at}/conf --rcdir={at}/none \
             --pidfile={at}/pid --socket={at}/socket --inet --bind=127.0.0.1 --bind-port={port}"
        );
        let daemon = Command::new(unpacked_syslogd())
            .args(flags.split(' '))
            .spawn();
        let _daemon = KillOnDrop(daemon.unwrap());
        wait_for("syslogd to listen", || {
            fs::read_to_string(folder.join("own")).ok()?.find("restart")
        });
        collector.args.push(match transport {
            "unix" => format!("--log=syslog+unix:{at}/socket"),
            _ => format!("--log=syslog+udp://127.0.0.1:{port}"),
        });
        collector.restart();

        // Records on both sides of the length from which they are split, and one of many chunks.
        let mut commands = Vec::from_iter((700..940).step_by(20).map(|len| "x".repeat(len)));
        commands.push(long_statement(10_000));
        for (number, command) in (0..).zip(&commands) {
            report_numbered(&collector, command, number..number + 1);
        }
        let records = parse(&joined(&folder.join("records"), commands.len()));
        for (record, command) in records.iter().zip(&commands) {
            assert!(record["command"] == **command, "{transport}: {record}");
        }
    }
}
