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

/// A collector with a key, and with the smallest ledger: 1,024 senders.
fn keyed() -> (Collector, PathBuf) {
    let mut collector = Collector::stopped(&["--max-memory", "2MiB", "--key-file"]);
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
fn wrong_clocks_and_a_full_ledger_refuse_only_replays_and_raise_no_warning() {
    let (mut collector, key) = keyed();
    let (mut wire, mut recorded) = (wire(&collector, 0, Some(&key)), Vec::new());
    for id in 0..1500 {
        wire.become_short_lived(id, [120, 0, -120, 0, 280][id as usize % 5]);
        recorded.push(wire.send(&[("SELECT 1", 1)]));
        // No more at once than the smallest receive buffer holds.
        if id % 250 == 249 {
            collector.wait_for_calls(id + 1);
        }
    }
    let status = collector.json(&["status"]);
    assert!(status["health"]["senders_evicted"].as_u64() > Some(250));
    assert_eq!(status["warnings"], serde_json::json!([]));

    collector.end_with("KILL");
    collector.restart();
    for replay in recorded.iter().step_by(10) {
        wire.socket.send(replay).unwrap();
    }
    wire.become_short_lived(1500, 0);
    wire.send(&[("SELECT 1", 1)]);
    let snapshot = collector.stop();
    let refused = snapshot.health.stale + snapshot.health.duplicates;
    assert_eq!((snapshot.calls(), refused), (1501, 150));
}

#[test]
fn each_refusal_is_shown_with_its_cause_and_source_until_a_reset() {
    let (mut collector, key) = keyed();
    let (mut wire, event) = (wire(&collector, 0, Some(&key)), [("SELECT 1", 1)]);
    let mut forged = wire.datagram(&event);
    forged[90] ^= 1;
    for bad in [&b"hits:1|c"[..], b"hits:2|c", &forged[..100], &forged] {
        wire.socket.send(bad).unwrap();
    }
    for ahead_s in [400, -400] {
        wire.become_short_lived(1, ahead_s);
        wire.send(&event);
    }
    for key in [None, Some(keygen(&collector, "another"))] {
        wire.key = key.map(|path| Key::from_file(path).unwrap());
        wire.send(&event);
    }
    collector.stop();
    collector.restart();

    let from = wire.socket.local_addr().unwrap().to_string();
    let said = text(&collector.read(&["report"]).stderr);
    for (what, why) in [
        ("2 datagrams refused as malformed", "not cmdstat's format"),
        ("1 datagram refused as malformed", "shorter or longer"),
        (
            "1 datagram refused as stale",
            "dated over five minutes ahead",
        ),
        (
            "1 datagram refused as stale",
            "dated over five minutes behind",
        ),
        (
            "1 datagram refused as unauthenticated",
            "the seal is broken",
        ),
        (
            "1 datagram refused as unauthenticated",
            "the sender has no key",
        ),
        (
            "1 datagram refused as unauthenticated",
            "the sender's key is not in",
        ),
    ] {
        assert!(
            said.contains(&format!("{what} (last from {from}): {why}")),
            "{why}: {said}"
        );
    }
    assert_eq!(
        collector.json(&["status"])["causes"][0],
        serde_json::json!({"counter": "malformed", "cause": "foreign", "count": 2, "last_from": from})
    );
    assert!(collector.read(&["reset"]).status.success());
    assert_eq!(collector.stop().health.causes, []);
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
    # A virtual link would otherwise carry a train of datagrams uncut.
    there ip link set far gso_max_segs 1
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
