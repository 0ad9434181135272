//! What the statement log allocates, on all of its threads. It is a program of its own, so that
//! no other test's allocations are counted.

use std::alloc::System;
use std::net::TcpListener;
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use clap::Parser;
use cmdstat::internals::{Event, EventSink, Log, LogFlags};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static COUNTING: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const RECORDS: u64 = 50_000;

fn offer_and_wait(log: &mut Log, clock: Instant) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    for number in 0..RECORDS {
        let mut entry = Event {
            end_ns: now - number,
            duration_ns: number,
            error: Some(b"42P01"),
            query_id: Some(number),
            nested: true,
            raw: b"SELECT \"a\",\n\t'\xc3\xa9\x1b\xff' FROM t WHERE id = $1",
            parameters: b"$1 = '7'",
            ..Event::default()
        };
        (entry.labels.pid, entry.labels.user) = (number as u32 % 8, b"app");
        log.take(&entry);
    }
    while log
        .destinations()
        .iter()
        .any(|destination| destination.written < destination.due)
    {
        assert!(clock.elapsed() < Duration::from_secs(60));
        log.tick(clock.elapsed().as_nanos() as u64);
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn no_format_and_no_thread_allocates_for_each_record() {
    for format in ["jsonl", "csv", "text"] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let syslog = format!("--log=syslog+tcp://{}", server.local_addr().unwrap());
        let flags = ["--log=file:/dev/null", &syslog, "--log-window=0"];
        let args =
            LogFlags::parse_from([&["", "--log-format", format][..], &flags].concat()).settings();
        let mut log = Log::start(&args, true, 0o600).unwrap().unwrap();
        let reader = thread::spawn(move || io::copy(&mut server.accept()?.0, &mut io::sink()));

        let (region, clock) = (Region::new(COUNTING), Instant::now());
        offer_and_wait(&mut log, clock);
        let counts = region.change();
        let calls = counts.allocations + counts.reallocations;
        assert!(calls < RECORDS as usize / 10, "{format}: {counts:?}");
        assert!(
            log.close()
                .iter()
                .all(|destination| destination.written == RECORDS)
        );
        assert!(reader.join().unwrap().unwrap() > 100 * RECORDS);
    }
}
