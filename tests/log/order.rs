//! One log of all backends, in order of time.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use cmdstat_client::{Event, Labels};

use super::{MS, destination, logging, logging_all, numbers, records, report, wait_for_lines};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Record<'a> {
    time: &'a str,
    duration_ms: f64,
    fingerprint: &'a str,
    command: &'a str,
    rows: u64,
    pid: usize,
}

#[test]
fn a_million_events_from_four_senders_are_a_million_records_in_order() {
    const EACH: u64 = 250_000;
    // Wider than the default, as other tests may keep a sender off the cores for long.
    let (mut collector, path) = logging(&["--log-min-duration=0", "--log-window=3s"]);
    let start = Instant::now();
    let send = |pid| {
        let client = collector.client();
        let backend = client.backend(Labels::new().pid(pid));
        let mut ended = SystemTime::UNIX_EPOCH;
        for number in 0..EACH {
            if number % 250 == 0 {
                let due = Duration::from_micros(number * 40);
                thread::sleep(due.saturating_sub(start.elapsed()));
            }
            let command = format!("select * from t{pid} where id = {}", number % 50);
            let event = Event::new(&command, MS).rows(number);
            // A datagram has whole microseconds from a base of its own, so closer events may swap.
            ended = SystemTime::now().max(ended + Duration::from_micros(2));
            backend.record(event.ended_at(ended));
        }
        client.close();
    };
    thread::scope(|scope| (1..=4).for_each(|pid| drop(scope.spawn(move || send(pid)))));
    let log = destination(&collector.stop(), "file:");
    assert_eq!((log.due, log.written, log.dropped), (4 * EACH, 4 * EACH, 0));

    let commands = [1, 2, 3, 4].map(|pid| format!("SELECT * FROM t{pid} WHERE id = ?"));
    let (mut latest, mut next) = (String::new(), [0; 4]);
    for line in BufReader::new(File::open(path).unwrap()).lines() {
        let line = line.unwrap();
        let it: Record = serde_json::from_str(&line).unwrap_or_else(|_| panic!("{line}"));
        assert!(it.time.len() == 27 && *it.time >= *latest, "{line}");
        assert_eq!((it.duration_ms, it.fingerprint.len()), (1.0, 16));
        assert_eq!(it.command, commands[it.pid - 1]);
        assert_eq!(it.rows, next[it.pid - 1], "{line}");
        next[it.pid - 1] += 1;
        it.time.clone_into(&mut latest);
    }
    assert_eq!(next, [EACH; 4]);
}

#[test]
fn records_held_in_the_window_are_merged_and_written_at_exit() {
    let (mut collector, path) = logging(&["--log-min-duration=0", "--log-window=1m"]);
    let start = SystemTime::now() - 5000 * MS;
    for sender in [2, 0, 1] {
        let event = |number: u32| {
            let event = Event::new("SELECT 1", MS).rows(number.into());
            event.ended_at(start + number * 10 * MS)
        };
        report(
            &collector,
            Labels::new(),
            (sender..300).step_by(3).map(event),
        );
    }
    collector.stop();
    assert_eq!(numbers(&records(&path), "rows"), Vec::from_iter(0..300));
}

#[test]
fn a_record_outside_the_window_is_written_and_marked() {
    let (mut collector, path) = logging_all(&[]);
    let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
    for (count, time) in [now, now - hour, now + hour, now + MS].iter().enumerate() {
        let event = Event::new("SELECT 1", MS).ended_at(*time);
        report(&collector, Labels::new(), [event]);
        wait_for_lines(&path, count + 1);
    }
    collector.stop();
    let marks = |record: &serde_json::Value| (record["late"] == true, record["early"] == true);
    assert_eq!(
        records(&path).iter().map(marks).collect::<Vec<_>>(),
        [(false, false), (true, false), (false, true), (false, false)]
    );
}
