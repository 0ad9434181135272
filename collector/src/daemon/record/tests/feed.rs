//! History behind its thread.

use std::time::{Duration, Instant};

use super::super::feed::{Feed, MAX_JOINED};
use super::*;

#[test]
fn a_large_interval_that_waits_for_a_period_to_be_stored_is_in_the_next_one() {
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
    let deadline = Instant::now() + Duration::from_secs(60);
    while fixture.sql("SELECT count(*) FROM periods") == 0 {
        assert!(Instant::now() < deadline, "the period was not stored");
        std::thread::sleep(Duration::from_millis(10));
    }
    feed.add(interval());
    fixture.count(MINUTE + 2 * SECOND, large);
    feed.finish(&fixture.status);

    let [first, second] = [0, MINUTE].map(|since| fixture.window(since, since + MINUTE));
    assert_eq!(first.groups.totals().calls, 1);
    assert_eq!(second.groups.totals().calls, 2 * large);
    assert_eq!(second.groups.list.len() as u64, large);
    assert_eq!(fixture.all().gaps, Default::default());
}
