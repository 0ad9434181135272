//! History behind its thread.

use std::time::{Duration, Instant};

use super::super::feed::{Feed, MAX_JOINED};
use super::*;
use crate::store::history::open;

fn wait_for(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !has_happened() {
        assert!(Instant::now() < deadline, "{what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_large_interval_waits_for_one_period_to_be_stored_and_goes_with_the_next_snapshot() {
    let large = MAX_JOINED as u64 + 1;
    let limits = Limits {
        groups: 2 * MAX_JOINED,
        bytes: 64 << 20,
    };
    let mut fixture = Fixture::new(Settings { limits, ..SETTINGS });
    fixture.record(SECOND, [group(1, &[1000])]);
    let mut feed = Feed::start(fixture.recorder.take().unwrap()).unwrap();
    let interval = || Groups {
        list: (1..=large).map(|id| group(id, &[1000])).collect(),
        ..Groups::default()
    };

    feed.add(interval());
    fixture.count(MINUTE + SECOND, large);
    feed.publish(&fixture.status);
    let open_period = open::path(&fixture.dir);
    wait_for("the period was not stored", || !open_period.exists());

    // This snapshot is in a new period too, but the interval has waited already.
    fixture.count(2 * MINUTE + SECOND, 0);
    feed.publish(&fixture.status);
    wait_for("the interval was not recorded", || open_period.exists());

    // Two more are merged while they wait.
    (0..2).for_each(|_| feed.add(interval()));
    fixture.count(2 * MINUTE + 2 * SECOND, 2 * large);
    feed.finish(&fixture.status);

    let periods = [0, 2 * MINUTE].map(|since| fixture.window(since, since + MINUTE).groups);
    let sizes = periods.map(|groups| (groups.list.len() as u64, groups.totals().calls));
    assert_eq!(sizes, [(1, 1), (large, 3 * large)]);
    assert_eq!(fixture.sql("SELECT count(*) FROM periods"), 2);
    assert_eq!(fixture.all().gaps, Default::default());
}
