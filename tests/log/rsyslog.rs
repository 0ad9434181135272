//! A real rsyslog, with Debian's defaults but its own socket, ports and files.

use std::fs;
use std::net::{TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use cmdstat_client::{Event, Labels};
use tempfile::TempDir;

use super::{ALL_AT_ONCE, MS, long_statement, parse, report, report_numbered, wait_for_lines};
use crate::support::{Collector, run_with_input, text, wait_for};

struct Rsyslog {
    child: Child,
    folder: TempDir,
    udp_port: u16,
    tcp_port: u16,
}

impl Rsyslog {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let free = UdpSocket::bind("127.0.0.1:0").and_then(|it| it.local_addr());
        let (udp_port, at) = (free.unwrap().port(), folder.path().display());
        let mut config = format!(
            r#"# Or its own messages would go to the machine's log.
            global(workDirectory="{at}" processInternalMessages="on")
            module(load="imuxsock" SysSock.Use="off")
            module(load="imudp")
            module(load="imtcp")
            input(type="imuxsock" Socket="{at}/socket" ruleset="unix")
            input(type="imudp" address="127.0.0.1" port="{udp_port}" ruleset="udp")
            input(type="imtcp" address="127.0.0.1" port="0" listenPortFileName="{at}/port"
                  ruleset="tcp")
            action(type="omfile" file="{at}/own")
            "#
        );
        for name in ["unix", "udp", "tcp"] {
            config += &format!("ruleset(name=\"{name}\") {{ \nlocal3.info -{at}/{name}\n}}\n");
        }
        fs::write(folder.path().join("conf"), config).unwrap();
        let mut command = Command::new("/usr/sbin/rsyslogd");
        command.args(["-n", "-iNONE", "-f", &format!("{at}/conf")]);
        let mut it = Self {
            child: command.spawn().expect("rsyslog is installed"),
            folder,
            udp_port,
            tcp_port: 0,
        };
        it.tcp_port = wait_for("rsyslog to listen", || {
            let port = fs::read_to_string(it.path("port"))
                .ok()?
                .trim()
                .parse()
                .ok()?;
            TcpStream::connect(("127.0.0.1", port)).ok()?;
            // It says so when all of its inputs are open.
            let said = fs::read_to_string(it.path("own")).ok()?;
            said.contains("] start").then_some(port)
        });
        it
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn collector(&self, format: &str, with_udp: bool) -> Collector {
        let targets = [
            format!("--log=syslog+unix:{}", self.path("socket").display()),
            format!("--log=syslog+tcp://127.0.0.1:{}", self.tcp_port),
            format!("--log=syslog+udp://127.0.0.1:{}", self.udp_port),
        ];
        let mut args = vec!["--keep-literals", "--syslog-facility=local3"];
        args.extend(ALL_AT_ONCE.into_iter().chain(["--log-format", format]));
        args.extend(
            targets
                .iter()
                .map(String::as_str)
                .take(2 + usize::from(with_udp)),
        );
        Collector::start(&args)
    }
}

impl Drop for Rsyslog {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a script of the manual: the first that follows these words.
fn as_documented(words: &str, input: &[u8]) -> Vec<u8> {
    let manual = include_str!("../../docs/log.md")
        .split_once(words)
        .unwrap()
        .1;
    let script = manual.split_once("```python\n").unwrap().1;
    let script = script.split_once("```").unwrap().0;
    let output = run_with_input(Command::new("python3").args(["-c", script]), input);
    assert!(output.status.success(), "{}", text(&output.stderr));
    output.stdout
}

/// The records in one of rsyslog's files, once there are this many.
fn joined(path: &Path, count: usize) -> String {
    wait_for("rsyslog to write every chunk", || {
        let lines = wait_for_lines(path, count);
        let records = text(&as_documented("### Long records", lines.as_bytes()));
        (records.lines().count() == count).then_some(records)
    })
}

#[test]
#[ignore = "needs rsyslog and python3"]
fn rsyslog_receives_records_by_unix_socket_udp_and_tcp() {
    let rsyslog = Rsyslog::start();
    let collector = rsyslog.collector("jsonl", true);
    let long = long_statement(20_000);
    report_numbered(&collector, "SELECT 'é'", 0..50);
    report_numbered(&collector, &long, 50..51);
    for path in ["unix", "udp", "tcp"].map(|name| rsyslog.path(name)) {
        for (number, record) in parse(&joined(&path, 51)).iter().enumerate() {
            assert_eq!(record["rows"], number);
            assert!(record["command"] == if number < 50 { "SELECT 'é'" } else { &long });
        }
        let tag = format!(" cmdstat[{}]", collector.pid());
        assert!(
            wait_for_lines(&path, 51)
                .lines()
                .all(|it| it.contains(&tag))
        );
    }
}

#[test]
#[ignore = "needs rsyslog and python3"]
fn a_statement_of_10_mb_is_rebuilt_byte_for_byte_from_what_rsyslog_wrote() {
    let statement = long_statement(10_000_000);
    for format in ["jsonl", "text"] {
        let rsyslog = Rsyslog::start();
        let collector = rsyslog.collector(format, false);
        report(&collector, Labels::new(), [Event::new(&statement, MS)]);
        for name in ["unix", "tcp"] {
            let record = joined(&rsyslog.path(name), 1);
            if format == "jsonl" {
                assert!(parse(&record)[0]["command"] == statement, "{name}");
            } else {
                let escaped = record.split_once("statement: ").unwrap().1.trim_end();
                let rebuilt = text(&as_documented("### Escapes", escaped.as_bytes()));
                assert!(rebuilt.replace("\n\t", "\n") == statement, "{name}");
            }
        }
    }
}
