//! Who gets in.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use cmdstat_protocol::Key;

use super::{group, under};
use crate::support::wire::Wire;
use crate::support::{Collector, cmdstat, signal, text, wait_for};

fn keygen(collector: &Collector, name: &str) -> PathBuf {
    let path = collector.temp.path().join(name);
    assert!(
        cmdstat()
            .arg("keygen")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    path
}

fn keyed() -> (Collector, PathBuf) {
    let mut collector = Collector::stopped(&["--key-file"]);
    let path = keygen(&collector, "key");
    collector.args.push(path.to_str().unwrap().into());
    collector.restart();
    (collector, path)
}

fn wire(collector: &Collector, id: u8, key: Option<&PathBuf>) -> Wire {
    let key = key.map(|path| Key::from_file(path).unwrap());
    Wire {
        key,
        ..Wire::to(&collector.address, id)
    }
}

#[test]
fn keygen_makes_a_private_file_and_overwrites_none() {
    let collector = Collector::stopped(&[]);
    let [first, second] = ["a", "b"].map(|name| keygen(&collector, name));
    let key = fs::read(&first).unwrap();
    assert_ne!(key, fs::read(second).unwrap());
    assert_eq!(
        (key.len(), first.metadata().unwrap().mode() & 0o777),
        (65, 0o600)
    );
    assert!(
        !cmdstat()
            .arg("keygen")
            .arg(&first)
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(fs::read(&first).unwrap(), key);
}

#[test]
fn forged_and_replayed_datagrams_are_ignored_also_after_a_reset_and_a_crash() {
    let (mut collector, key) = keyed();
    let event = [("SELECT 1", 1)];
    let mut honest = wire(&collector, 1, Some(&key));
    let mut forged = honest.datagram(&event);
    forged[90] ^= 1;
    honest.socket.send(&forged).unwrap();
    wire(&collector, 2, None).send(&event);
    wire(&collector, 3, Some(&keygen(&collector, "another"))).send(&event);
    let mut yesterday = wire(&collector, 4, Some(&key));
    yesterday.header.sent_ns -= 86_400_000_000_000;
    yesterday.send(&event);
    let recorded = honest.send(&event);
    let snapshot = collector.wait_for_calls(1);
    assert_eq!(
        (
            snapshot.calls(),
            snapshot.health.unauthenticated,
            snapshot.health.stale
        ),
        (1, 3, 1)
    );

    assert!(collector.read(&["reset"]).status.success());
    collector.end_with("KILL");
    collector.restart();
    honest.socket.send(&recorded).unwrap();
    let snapshot = collector.stop();
    assert_eq!((snapshot.calls(), snapshot.health.duplicates), (0, 1));
}

#[test]
fn keys_rotate_without_a_restart() {
    let (mut collector, path) = keyed();
    let new = keygen(&collector, "new");
    let (mut with_old, mut with_new) = (
        wire(&collector, 1, Some(&path)),
        wire(&collector, 2, Some(&new)),
    );
    let [old, new] = [&path, &new].map(|path| fs::read_to_string(path).unwrap());
    let mut calls = 0;
    for (contents, said, accepted) in [
        (format!("# rotating\r\n{new}\n{old}"), "keys in use: 2", 2),
        (new, "keys in use: 1", 1),
        ("oops".into(), "the keys stay as they were", 1),
    ] {
        fs::write(&path, contents).unwrap();
        signal(collector.pid(), "HUP");
        wait_for(said, || collector.stderr().contains(said).then_some(()));
        with_old.send(&[("SELECT old", 1)]);
        with_new.send(&[("SELECT new", 1)]);
        calls += accepted;
        collector.wait_for_calls(calls);
    }
    let snapshot = collector.stop();
    assert_eq!((snapshot.calls(), snapshot.health.unauthenticated), (4, 2));
}

/// Inside a namespace of its own, joins a second one by a link with an MTU of 1,500. The
/// collector is in the first, the sender in the second, and tcpdump watches the link.
const TWO_HOSTS: &str = r#"
    cd "$1"; cmdstat=$2
    until_true() { for _ in $(seq 600); do if "$@" >/dev/null 2>&1; then return; fi; sleep 0.1; done; echo "never: $*" >&2; exit 1; }
    unshare --net sleep 600 & far=$!
    is_apart() { [ "$(readlink /proc/$far/ns/net)" != "$(readlink /proc/self/ns/net)" ]; }
    until_true is_apart
    there() { nsenter --net=/proc/$far/ns/net "$@"; }
    ip link add near mtu 1500 type veth peer name far mtu 1500 netns $far
    ip address add 192.0.2.1/24 dev near; ip link set near up
    there ip address add 192.0.2.2/24 dev far; there ip link set far up
    tcpdump -i near -B 65536 -U -w wire.pcap ip 2>tcpdump.log & watcher=$!
    until_true grep listening tcpdump.log
    "$cmdstat" collect --listen 192.0.2.1:5477 --dir state --key-file key & collector=$!
    until_true "$cmdstat" status --dir state
    there "$cmdstat" send --to 192.0.2.1:5477 --key-file key events.jsonl
    kill $collector; wait $collector
    saw_goodbye() { tcpdump -nr wire.pcap 'udp[13] & 2 != 0' | grep UDP; }
    until_true saw_goodbye
    kill $watcher; wait $watcher
    tcpdump -nr wire.pcap 'ip[6:2] & 0x3fff != 0 or ip[2:2] > 1500'
"#;

#[test]
#[ignore = "needs network namespaces, iproute2 and tcpdump"]
fn between_two_hosts_keyed_traffic_is_whole_unfragmented_and_unreadable() {
    let collector = Collector::stopped(&[]);
    let folder = collector.temp.path();
    keygen(&collector, "key");
    let line = |padding: usize| {
        let command = format!("SELECT '{}' FROM payroll", "visible".repeat(padding));
        format!("{{\"command\":\"{command}\",\"duration_ms\":1}}\n")
    };
    let lines: String = (0..400).chain([150_000]).map(line).collect();
    fs::write(folder.join("events.jsonl"), lines).unwrap();

    // Its own pid namespace ends whatever the script leaves running. It is not root there, since
    // tcpdump as root insists on changing its groups, which a user namespace forbids.
    let namespaces = [
        "unshare",
        "--map-user=1",
        "--map-group=1",
        "--keep-caps",
        "--net",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ];
    let shell = ["sh", "-ec", TWO_HOSTS, "sh", folder.to_str().unwrap()];
    let output = under(&[&namespaces[..], &shell].concat(), &cmdstat())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    assert_eq!(text(&output.stdout), "", "fragments");

    assert_eq!(
        group(&collector.snapshot(), "SELECT ? FROM payroll")
            .stats
            .calls,
        401
    );
    let wire = text(&fs::read(folder.join("wire.pcap")).unwrap());
    assert!(wire.len() > 1_000_000 && !wire.contains("visible") && !wire.contains("payroll"));
}
