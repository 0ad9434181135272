//! Texts that travel once, under loss, over a restart, between two hosts and with the release.

use std::fs;
use std::time::Duration;

use cmdstat_client::{Client, Event, Labels, Prepared};
use cmdstat_protocol::datagram::{self, Definition, Digest, Encoder, MAX_LEN};
use cmdstat_protocol::snapshot::Snapshot;
use serde_json::Value;

use super::{group, under};
use crate::support::wire::{Relay, SeededRng, Wire};
use crate::support::{Collector, cmdstat, released, run_with_input, text};

const MS: Duration = Duration::from_millis(1);

/// A statement of 200 to 3,200 bytes in a group of its own.
fn statement(number: u64) -> String {
    let columns = "a_column, ".repeat(15 + (number * 37 % 300) as usize);
    format!("SELECT {columns}id FROM t{number} WHERE token = 'secret'")
}

/// Reports events of 100 statements, a few of them often. The rows say which statement it was.
fn report(client: &Client, rng: &mut SeededRng, events: u64) {
    let texts: Vec<_> = (0..100).map(statement).collect();
    let prepared: Vec<_> = texts.iter().map(Prepared::new).collect();
    let backend = client.backend(Labels::new().unlisted());
    for sent in 0..events {
        let bound = rng.below(100) + 1;
        let number = rng.below(bound) as usize;
        let event = match sent % 2 {
            0 => Event::new(&texts[number], MS),
            _ => Event::new(&prepared[number], MS),
        };
        backend.record(event.rows(number as u64));
        if sent % 100 == 99 {
            client.flush();
            // So that no buffer overflows, and the only loss is the test's own.
            std::thread::sleep(MS);
        }
    }
}

/// The calls that are under their whole command. It checks that none is under another's.
fn calls_under_own_command(snapshot: &Snapshot) -> u64 {
    assert_eq!(snapshot.calls(), snapshot.ledger.total.counted);
    let whole = snapshot.groups.iter().filter(|group| !group.incomplete);
    let calls = whole.map(|group| {
        let number = group
            .command
            .split_once("FROM t")
            .unwrap()
            .1
            .split(' ')
            .next();
        let number: u64 = number.unwrap().parse().unwrap();
        assert_eq!(group.stats.rows, number * group.stats.calls, "t{number}");
        group.stats.calls
    });
    calls.sum()
}

fn wait_for_sent(collector: &Collector, events: u64) -> Snapshot {
    collector.wait_until("every event to be accounted for", |snapshot| {
        assert_eq!(snapshot.calls(), snapshot.ledger.total.counted);
        snapshot.ledger.total.sent >= events
    })
}

#[test]
fn under_ten_percent_loss_nearly_every_counted_event_has_its_command() {
    for (max_datagram, events) in [(1400, 30_000), (65_000, 30_000), (65_000, 2000)] {
        let (collector, mut rng) = (Collector::start(&[]), SeededRng(1));
        let relay = Relay::start(&collector.address, move |datagram| {
            let is_goodbye = datagram[5] & 2 != 0;
            // The fourth holds some of the first definitions, and is always lost.
            let is_lost = rng.below(10) == 0 || datagram[32..40] == 3_u64.to_le_bytes();
            Vec::from_iter((is_goodbye || !is_lost).then_some(datagram))
        });
        let client = Client::builder()
            .address(&relay.address)
            .max_datagram(max_datagram);
        let client = client.build().unwrap();
        report(&client, &mut SeededRng(2), events);
        client.close();
        let snapshot = wait_for_sent(&collector, events);
        let total = snapshot.ledger.total;
        assert!(total.sent == events && total.lost() > 0, "{total:?}");
        let own = calls_under_own_command(&snapshot);
        assert!(own * 1000 >= total.counted * 995, "{own} of {total:?}");
    }
}

#[test]
fn over_a_restart_every_event_is_counted_and_logged_under_its_command() {
    for closes in [true, false] {
        let mut collector = Collector::start(&["--keep-literals", "--log-min-duration", "0"]);
        let (client, mut rng) = (collector.client(), SeededRng(3));
        report(&client, &mut rng, 5000);
        collector.wait_for_calls(5000);
        collector.stop();

        let log = collector.temp.path().join("log");
        (collector.args).extend([
            format!("--log=file:{}", log.display()),
            "--log-format=jsonl".into(),
        ]);
        collector.restart();
        report(&client, &mut rng, 1000);
        let backend = client.backend(Labels::new().user("ann"));
        backend.record(
            Event::new(&statement(0), 9 * MS)
                .parameters("$1 = '7'")
                .error("57014"),
        );
        if closes {
            client.close();
        }
        wait_for_sent(&collector, 6001);
        let snapshot = collector.stop();
        assert_eq!(
            (
                calls_under_own_command(&snapshot),
                snapshot.health.unresolved
            ),
            (6001, 0)
        );
        let anns = snapshot
            .groups
            .iter()
            .find(|group| &*group.user == "ann")
            .unwrap();
        assert_eq!((anns.stats.errors, anns.stats.max_ns), (1, 9_000_000));

        let log = fs::read_to_string(log).unwrap();
        for line in log.lines() {
            let record: Value = serde_json::from_str(line).unwrap();
            assert_eq!(
                record["command"],
                statement(record["rows"].as_u64().unwrap())
            );
        }
        assert_eq!(
            (log.lines().count(), log.matches("$1 = '7'").count()),
            (1001, 1)
        );
    }
}

/// Sends a definition, if given, and an event for each digest.
fn send(
    wire: &mut Wire,
    defined: Option<(Digest, &str)>,
    digests: impl IntoIterator<Item = Digest>,
) {
    let mut encoder = Encoder::new(MAX_LEN);
    let labels = encoder.labels(&datagram::Labels::default());
    if let Some((digest, text)) = defined {
        let (len, bytes) = (text.len() as u16, text.as_bytes());
        encoder.definition(&Definition {
            is_outline: false,
            digest,
            len,
            offset: 0,
            bytes,
        });
    }
    for digest in digests {
        let text = encoder.reference(&digest);
        encoder.event(&datagram::Event {
            text,
            labels,
            ..datagram::Event::default()
        });
        wire.header.events += 1;
    }
    wire.socket
        .send(encoder.finish(&wire.header, None))
        .unwrap();
    wire.header.sequence += 1;
}

#[test]
fn an_event_waits_ten_seconds_for_its_text_and_then_goes_to_other_with_a_warning() {
    let mut collector = Collector::start(&[]);
    let [mut first, mut second] = [1, 2].map(|id| Wire::to(&collector.address, id));
    let [late, never] =
        ["SELECT 'hush' FROM late", "SELECT never"].map(|text| Digest::of(text.as_bytes()));
    send(&mut first, None, [late, never, late]);
    send(&mut first, Some((never, "SELECT false_text")), [never]);
    first.send(&[("SELECT 1", 1)]);
    let total = collector.wait_for_calls(1).ledger.total;
    assert_eq!(
        (total.sent, total.counted),
        (1, 1),
        "what waits is not yet in the ledger"
    );

    send(&mut second, Some((late, "SELECT 'hush' FROM late")), []);
    assert_eq!(
        group(&collector.wait_for_calls(3), "SELECT ? FROM late")
            .stats
            .calls,
        2
    );
    let snapshot = collector.wait_for_calls(5);
    assert_eq!(
        (
            snapshot.other.calls,
            snapshot.health.unresolved,
            snapshot.groups.len()
        ),
        (2, 2, 2)
    );
    let said = text(&collector.read(&["report"]).stderr);
    assert!(
        said.contains("2 events went to `other` without a text"),
        "{said}"
    );

    send(&mut first, None, [never]);
    let snapshot = collector.stop();
    let total = snapshot.ledger.total;
    assert_eq!(
        (total.sent, total.counted, snapshot.health.unresolved),
        (6, 6, 3)
    );
    for file in fs::read_dir(&collector.dir).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!text(&bytes).contains("hush") && !bytes.windows(16).any(|part| part == late.0));
    }
}

#[test]
fn references_that_find_no_room_to_wait_go_to_other_at_once() {
    let mut collector = Collector::start(&[]);
    let mut wire = Wire::to(&collector.address, 1);
    for batch in 0..40_u128 {
        send(
            &mut wire,
            None,
            (0..1000).map(|number| Digest((batch * 1000 + number).to_le_bytes())),
        );
        std::thread::sleep(5 * MS);
    }
    let without_room = |snapshot: &Snapshot| {
        snapshot
            .health
            .causes
            .iter()
            .any(|cause| cause.name == "no_room")
    };
    collector.wait_until("events without room", without_room);
    let snapshot = collector.stop();
    let counted = snapshot.ledger.total.counted;
    assert_eq!(
        (snapshot.other.calls, snapshot.health.unresolved),
        (counted, counted)
    );
    assert!(counted > 10_000);
}

#[test]
fn events_with_too_many_dimensions_to_wait_keep_their_command_and_textless_records_are_counted() {
    let mut collector = Collector::stopped(&["--max-memory=16MiB", "--log-min-duration=0"]);
    let log = collector.temp.path().join("log");
    collector.args.push(format!("--log=file:{}", log.display()));
    collector.restart();
    let mut wire = Wire::to(&collector.address, 1);
    let texts = Vec::from_iter((0..500).map(|number| format!("SELECT id FROM t{number}")));
    let digests = Vec::from_iter(texts.iter().map(|text| Digest::of(text.as_bytes())));
    // Each datagram has a route of its own, and one of 40 databases.
    for batch in 0..300 {
        let mut encoder = Encoder::new(MAX_LEN);
        let labels = encoder.labels(&datagram::Labels {
            database: format!("d{}", batch % 40).as_bytes(),
            ..datagram::Labels::default()
        });
        let tags = Some(encoder.tags([("route", format!("/r{batch}").as_str())]));
        for (rows, digest) in (0..).zip(&digests) {
            let text = encoder.reference(digest);
            encoder.event(&datagram::Event {
                text,
                labels,
                tags,
                rows,
                ..datagram::Event::default()
            });
            wire.header.events += 1;
        }
        wire.socket
            .send(encoder.finish(&wire.header, None))
            .unwrap();
        wire.header.sequence += 1;
        std::thread::sleep(5 * MS);
    }
    // All at once, their sums would be more new groups than the collector takes while its writer is busy.
    for (defined, (text, digest)) in (1..).zip(texts.iter().zip(digests)) {
        send(&mut wire, Some((digest, text)), []);
        std::thread::sleep(MS);
        if defined % 125 == 0 {
            collector.wait_for_calls(300 * defined);
        }
    }
    wait_for_sent(&collector, 150_000);
    let said = collector.read(&["status"]);
    let said = text(&said.stdout) + &text(&said.stderr);
    assert!(
        said.contains("went to the log as `(text not received)`"),
        "{said}"
    );
    let snapshot = collector.stop();
    assert_eq!(
        (
            calls_under_own_command(&snapshot),
            snapshot.health.unresolved
        ),
        (snapshot.ledger.total.counted, 0)
    );
    assert!(
        snapshot
            .groups
            .iter()
            .any(|group| &*group.database == "(other)")
    );
    let mut causes = snapshot.health.causes.iter();
    let counted = causes
        .find(|cause| cause.counter == "log_without_text")
        .unwrap()
        .count;
    let logged = fs::read_to_string(log)
        .unwrap()
        .matches("(text not received)")
        .count() as u64;
    // A log that falls behind drops records.
    let dropped = snapshot.collector.logs[0].dropped;
    assert!(
        (logged..=logged + dropped).contains(&counted),
        "{counted} {logged} {dropped}"
    );
}

/// JSON lines of `events` runs of the first `statements` statements.
fn lines(statements: u64, events: u64) -> String {
    let line = |number| {
        format!(
            "{{\"command\":\"{}\",\"duration_ms\":1,\"rows\":{number}}}\n",
            statement(number)
        )
    };
    (0..events).map(|sent| line(sent % statements)).collect()
}

#[test]
#[ignore = "builds the first release"]
fn a_released_client_is_counted_exactly() {
    let mut collector = Collector::start(&[]);
    let mut send = released::cmdstat();
    send.args(["send", "--to", &collector.address]);
    assert!(
        run_with_input(&mut send, lines(100, 3000).as_bytes())
            .status
            .success()
    );
    let snapshot = collector.stop();
    assert_eq!(
        (
            calls_under_own_command(&snapshot),
            snapshot.ledger.total.sent
        ),
        (3000, 3000)
    );
}

#[test]
#[ignore = "builds the first release"]
fn a_released_collector_says_that_it_cannot_read_references_and_miscounts_nothing() {
    let mut collector = Collector::stopped(&[]);
    collector.restart_as(collector.command_of(released::cmdstat()));
    let client = collector.client();
    report(&client, &mut SeededRng(4), 2000);
    client.close();
    let snapshot = collector.stop();
    let total = snapshot.ledger.total;
    assert!(snapshot.health.unsupported > 0 && collector.stderr().contains("format version 2"));
    assert_eq!(
        (calls_under_own_command(&snapshot), total.sent),
        (total.counted, 2000)
    );
    assert!(total.counted > 0 && total.lost() > 0, "{total:?}");
}

/// Joins two namespaces by a link with an MTU of `$2`, and sends across it under strace.
const TWO_HOSTS: &str = r#"
    cd "$1"; cmdstat=$3
    until_true() { for _ in $(seq 600); do if "$@" >/dev/null 2>&1; then return; fi; sleep 0.1; done; echo "never: $*" >&2; exit 1; }
    unshare --net sleep 600 & far=$!
    is_apart() { [ "$(readlink /proc/$far/ns/net)" != "$(readlink /proc/self/ns/net)" ]; }
    until_true is_apart
    there() { nsenter --net=/proc/$far/ns/net "$@"; }
    ip link add near mtu "$2" type veth peer name far mtu "$2" netns $far
    ip address add 192.0.2.1/24 dev near; ip link set near up
    there ip address add 192.0.2.2/24 dev far; there ip link set far up
    "$cmdstat" keygen >key
    "$cmdstat" collect --listen 192.0.2.1:5477 --dir state --key-file key & collector=$!
    until_true "$cmdstat" status --dir state
    there strace -f -o calls -e trace=sendmsg,sendto "$cmdstat" send --to 192.0.2.1:5477 --key-file key events.jsonl
    kill $collector; wait $collector
"#;

#[test]
#[ignore = "needs network namespaces, iproute2 and strace"]
fn between_two_hosts_sealed_datagrams_leave_in_trains_or_singly_where_the_link_refuses() {
    // Linux refuses segments that are larger than the MTU, and fragments single datagrams.
    for (mtu, in_trains) in [("1500", true), ("1000", false)] {
        let collector = Collector::stopped(&[]);
        let folder = collector.temp.path();
        fs::write(folder.join("events.jsonl"), lines(5, 3000)).unwrap();
        let namespaces = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc";
        let shell = ["sh", "-ec", TWO_HOSTS, "sh", folder.to_str().unwrap(), mtu];
        let wrapper = Vec::from_iter(namespaces.split(' ').chain(shell));
        let output = under(&wrapper, &cmdstat()).output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));

        let snapshot = collector.snapshot();
        assert_eq!(calls_under_own_command(&snapshot), 3000);
        let calls = fs::read_to_string(folder.join("calls")).unwrap();
        assert!(
            snapshot.health.bytes < 3000 * 80,
            "texts travelled with every event: {} bytes\n{calls}",
            snapshot.health.bytes
        );
        let sends = (calls.matches("sendmsg(").count() + calls.matches("sendto(").count()) as u64;
        assert_eq!(sends < snapshot.health.datagrams / 4, in_trains, "{calls}");
    }
}
