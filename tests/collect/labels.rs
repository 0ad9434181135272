//! A command's figures stay exact when its labels have more values than the table has room for.

use std::time::Duration;

use cmdstat_client::{Event, Labels};

use crate::support::{Collector, tenants, text};

#[test]
fn thirty_statements_in_a_thousand_databases_are_exact_live_and_in_history() {
    let mut collector = Collector::start(&["--history-period", "1s"]);
    tenants::report(&collector);
    collector.stop();
    collector.restart();
    tenants::report(&collector);
    let snapshot = collector.stop();
    assert_eq!(snapshot.other.calls, 0);
    assert!(snapshot.groups.len() <= 10_000 && snapshot.health.folded > 0);

    for window in [&[][..], &["--since", "1h"]] {
        let report = |flags: &[&str]| collector.json(&[&["report"], window, flags].concat());
        tenants::assert_exact(&report(&[]), 2);
        // No user was folded, so this view lacks nothing.
        tenants::assert_exact(&report(&["--by", "user"]), 2);
        let folded = tenants::assert_split_adds_up(&report(&["--by", "database"]), 2);

        // Any of the folded calls may be this database's.
        let filtered = report(&["--database", "tenant_999"]);
        assert_eq!(filtered["unattributed"]["calls"], folded);
        let printed = collector.read(&[&["report", "--database", "tenant_999"], window].concat());
        let said = text(&[printed.stdout, printed.stderr].concat());
        assert!(
            said.contains("cannot be attributed to a database"),
            "{said}"
        );
    }
}

#[test]
fn history_has_every_statement_that_the_table_has() {
    let mut collector = Collector::start(&[]);
    let client = collector.client();
    let backend = client.backend(Labels::new());
    let columns: String = (0..200).map(|n| format!("column_{n}, ")).collect();
    for n in 0..10_000 {
        let statement = format!("SELECT {}x FROM table_{n}", &columns[..2000]);
        backend.record(Event::new(&statement, Duration::from_millis(1)));
        if n % 1000 == 999 {
            client.flush();
            collector.wait_for_calls(n + 1);
        } else if n % 20 == 0 {
            client.flush();
        }
    }
    collector.stop();
    for window in [&[][..], &["--since", "1h"]] {
        let report = collector.json(&[&["report"], window].concat());
        assert_eq!(report["commands"].as_array().unwrap().len(), 10_000);
    }
}
