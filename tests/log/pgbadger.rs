//! A real pgBadger on the `text` log.

use std::collections::BTreeMap;
use std::process::Command;

use cmdstat_client::{Event, Labels};
use serde_json::Value;

use super::{MS, logging_all, report};
use crate::support::text;

/// Each command has a table of its own, by which the two programs' groups are matched.
const COMMANDS: [(&str, &str); 4] = [
    ("orders", "SELECT * FROM orders WHERE id = 7"),
    ("stock", "UPDATE stock\n   SET n = n - 1\n WHERE sku = 'é'"),
    ("carts", "DELETE FROM carts WHERE id = $1"),
    (
        "notes",
        "INSERT INTO notes VALUES ('\n2030-01-02 03:04:05.678 UTC [1]: LOG:  duration: 1.000 ms  \
         statement: SELECT 1\n')",
    ),
];

fn by_table<'a>(groups: impl Iterator<Item = (&'a str, &'a Value)>) -> BTreeMap<&'a str, u64> {
    let mut calls = BTreeMap::new();
    for (command, count) in groups {
        let table = COMMANDS.iter().find(|known| command.contains(known.0));
        *calls
            .entry(table.map_or(command, |known| known.0))
            .or_default() += count.as_u64().unwrap();
    }
    calls
}

#[test]
#[ignore = "needs pgbadger"]
fn pgbadger_counts_the_same_calls_as_the_report() {
    for literals in [&[][..], &["--keep-literals"]] {
        let (mut collector, path) = logging_all(&[&["--log-format=text"], literals].concat());
        for (pid, user) in [(1, "ann"), (2, "bob"), (3, "x LOG:  y,db=z")] {
            let event = |number: u32| {
                let event = Event::new(COMMANDS[number.ilog2() as usize % 4].1, number * MS);
                match number % 10 {
                    0 => event.error("40001"),
                    1 => event.parameters("$1 = '7'").query_id(7),
                    _ => event,
                }
            };
            let labels = Labels::new().pid(pid).user(user).database("main");
            report(&collector, labels, (1..=100).map(event));
        }
        collector.stop();

        let mut command = Command::new("pgbadger");
        command.args(["--quiet", "-x", "json", "-o", "-", "--pid-dir"]);
        let output = command.arg(collector.temp.path()).arg(path).output();
        let output = output.expect("pgbadger is installed");
        assert!(output.status.success(), "{}", text(&output.stderr));
        let theirs: Value = serde_json::from_slice(&output.stdout).unwrap();
        let ours = collector.json(&["report", "--limit", "0"]);

        let overall = &theirs["overall_stat"];
        assert_eq!(ours["totals"]["calls"], 300);
        assert_eq!(overall["queries_number"], ours["totals"]["calls"]);
        assert_eq!(overall["errors_number"], 30);
        assert_eq!(
            overall["postgres"]["queries_duration"]["execute"].as_f64(),
            ours["totals"]["total_ms"].as_f64()
        );
        let our_groups = ours["commands"].as_array().unwrap().iter();
        let their_groups = theirs["normalyzed_info"]["postgres"].as_object().unwrap();
        assert_eq!(
            by_table(
                their_groups
                    .iter()
                    .map(|(text, entry)| (&**text, &entry["count"]))
            ),
            by_table(our_groups.map(|group| (group["command"].as_str().unwrap(), &group["calls"])))
        );
        assert_eq!(theirs["user_info"]["postgres"]["ann"]["count"], 100);
        assert_eq!(theirs["database_info"]["postgres"]["main"]["count"], 300);
    }
}
