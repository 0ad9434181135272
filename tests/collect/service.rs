//! Starting, stopping and setting up.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::time::Duration;

use super::{refusal, report};
use crate::support::{Collector, cmdstat, signal, text};

#[test]
fn a_signal_drains_the_socket_and_a_start_resumes_the_totals() {
    let mut collector = Collector::stopped(&[]);
    for (name, calls) in [("TERM", 3000), ("INT", 6000)] {
        collector.restart();
        // The events are still in the socket when the signal is seen.
        signal(collector.pid(), "STOP");
        report(&collector, "SELECT 1", 3000);
        signal(collector.pid(), name);
        assert!(collector.end_with("CONT").success());
        let snapshot = collector.snapshot();
        assert_eq!(
            (snapshot.groups[0].stats.calls, snapshot.collector.stopped),
            (calls, true)
        );
    }
    let outages = collector.snapshot().collector.outages;
    assert!(matches!(&outages[..], [only] if !only.crashed));
}

#[test]
fn each_reason_not_to_start_is_one_clear_line() {
    let running = Collector::start(&[]);
    let mut other = Collector::stopped(&[]);
    other.address.clone_from(&running.address);
    assert!(
        refusal(&mut other.command()).contains(&format!("{}: the port is in use", running.address))
    );

    (other.address, other.dir) = ("127.0.0.1:0".into(), running.dir.clone());
    assert!(
        refusal(&mut other.command())
            .contains(&format!("another collector (pid {})", running.pid()))
    );
    assert!(running.read(&["status"]).status.success());

    other.dir = running.dir.join("snapshot/below-a-file");
    assert!(refusal(&mut other.command()).contains("cannot write to the directory"));

    (other.address, other.dir) = ("0.0.0.0:0".into(), other.temp.path().into());
    assert!(refusal(&mut other.command()).contains("--insecure"));

    other.address = "127.0.0.1:0".into();
    let said = refusal(
        other
            .command()
            .arg("--key-file")
            .arg(running.dir.join("snapshot")),
    );
    assert!(said.contains("not 64 hex digits"), "{said}");
    let wrong_usage = other
        .command()
        .args(["--recv-buffer", "lots"])
        .output()
        .unwrap();
    assert_eq!(wrong_usage.status.code(), Some(2));
}

#[test]
fn a_smaller_buffer_than_asked_is_reported_with_its_sysctl() {
    let said = Collector::start(&["--recv-buffer", "2GiB"]).stderr();
    assert!(said.contains("net.core.rmem_max=2147483648"), "{said}");
    assert!(
        !Collector::start(&["--recv-buffer", "100KiB"])
            .stderr()
            .contains("rmem_max")
    );
}

#[test]
fn a_config_file_sets_flags_and_yields_to_those_given() {
    let mut collector = Collector::stopped(&["--drain", "on-off", "--config"]);
    let path = collector.temp.path().join("cmdstat.toml");
    collector.args.push(path.to_str().unwrap().into());
    let good = "\u{feff}max-commands = 77\r\ndrain = \"spin\"\nkeep_literals = true\nrecv-buffer = \"64KiB\"\n";
    fs::write(&path, good).unwrap();
    collector.restart();
    let it = collector.stop().collector;
    assert_eq!(
        (
            it.max_commands,
            &*it.drain,
            it.keep_literals,
            it.recv_buffer
        ),
        (77, "on-off", true, 65_536)
    );

    for (bad, cause) in [
        ("max-comands = 5", "did you mean `max-commands`?"),
        ("recv-buffer = \"lots\"", "invalid value 'lots'"),
        ("insecure = \"yes\"", "`insecure`: it must be true or false"),
        ("file-mode = 0o640", "in quotes"),
        ("\nlisten = 127.0.0.1", "line 2"),
    ] {
        fs::write(&path, bad).unwrap();
        let said = refusal(&mut collector.command());
        assert!(
            said.contains("cmdstat.toml") && said.contains(cause),
            "{said}"
        );
    }
}

#[test]
fn systemd_hears_when_it_is_ready() {
    let mut collector = Collector::stopped(&[]);
    let path = collector.temp.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    let mut command = collector.command();
    command.env("NOTIFY_SOCKET", path);
    collector.restart_as(command);
    let mut notice = [0; 64];
    systemd
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    let len = systemd.recv(&mut notice).unwrap();
    assert_eq!(notice[..len].trim_ascii(), b"READY=1");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_units_are_valid_and_never_give_up() {
    let folder = tempfile::tempdir().unwrap();
    let binary = env!("CARGO_BIN_EXE_cmdstat");
    for name in ["cmdstat", "cmdstat-serve", "cmdstat-ship"] {
        let source = format!("{}/service/{name}.service", env!("CARGO_MANIFEST_DIR"));
        let unit = fs::read_to_string(source).unwrap();
        let path = folder.path().join(format!("{name}.service"));
        fs::write(&path, unit.replace("/usr/local/bin/cmdstat", binary)).unwrap();
        let mut verify = Command::new("systemd-analyze");
        let verified = verify
            .args(["verify", "--man=no"])
            .arg(path)
            .output()
            .unwrap();
        // A key that is unknown, or in the wrong section, only draws a warning.
        let said = text(&verified.stderr);
        assert!(verified.status.success() && !said.contains(name), "{said}");

        let setting = |key: &str| unit.lines().find_map(|line| line.strip_prefix(key));
        assert_eq!(setting("StartLimitIntervalSec="), Some("0"), "{name}");
        assert_eq!(setting("Restart="), Some("on-failure"), "{name}");
        let words = setting("ExecStart=").unwrap().split(' ').skip(1);
        let flags = words.filter(|word| !word.starts_with('$'));
        let parsed = cmdstat().args(flags).arg("--help").output().unwrap();
        assert!(parsed.status.success(), "{parsed:?}");
    }
}

#[test]
fn man_pages_and_completions_know_the_flags() {
    let folder = tempfile::tempdir().unwrap();
    assert!(
        cmdstat()
            .arg("man")
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );
    let page = fs::read_to_string(folder.path().join("cmdstat-collect.1")).unwrap();
    assert!(page.contains(r"\-\-max\-commands"));
    for shell in ["bash", "zsh", "fish"] {
        let script = cmdstat()
            .args(["completions", shell])
            .output()
            .unwrap()
            .stdout;
        assert!(text(&script).contains("max-commands"), "{shell}");
    }
}
