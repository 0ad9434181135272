//! Real ORMs, whose call sites write another text for each size of batch and each `NULL`.

use super::readers::{list, number};
use super::{contents, finish, start};
use crate::support::python::python_in;
use crate::support::{run_with_input, text};

/// The scripts call each site for so many batches.
const BATCHES: f64 = 16.0;

/// The call sites for which docs/reference/grouping.md allows more than two groups, and how many
/// they give.
const EXCEPTIONS: [(&str, usize); 3] = [
    ("server default", 4),
    ("changed columns", 3),
    ("nullable filters", 4),
];

/// Statements that surround a call site's own.
const FRAMING: [&str; 9] = [
    "SET ",
    "BEGIN",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT ?",
    "RELEASE SAVEPOINT ?",
    "FETCH FORWARD ?",
    "CLOSE ?",
    "DEALLOCATE ",
];

fn each_call_site_gives_two_groups_at_most(script: &str, driver: &str) {
    let mut python = python_in("tests/postgres/orms");
    let (mut collector, mut cluster) = start(&[]);
    python.args([script, driver]).envs(cluster.environment());
    let output = run_with_input(&mut python, b"");
    assert!(output.status.success(), "{}", text(&output.stderr));
    let snapshot = finish(&mut collector, &mut cluster);
    assert_eq!(snapshot.ledger.total.lost(), 0);

    let (sites, mut faults) = (text(&output.stdout), Vec::new());
    assert!(sites.lines().count() > 10, "{sites}");
    for site in sites.lines() {
        let report = collector.json(&["report", "--application", site]);
        let groups = list(&report["commands"]).iter();
        let (commands, calls): (Vec<_>, Vec<_>) = groups
            .map(|row| (row["command"].as_str().unwrap(), number(&row["calls"])))
            .filter(|(command, _)| !FRAMING.iter().any(|start| command.starts_with(start)))
            .unzip();
        assert!(calls.iter().sum::<f64>() >= BATCHES, "{site}: {calls:?}");
        let exception = EXCEPTIONS.iter().find(|(name, _)| *name == site);
        if !exception.map_or(commands.len() <= 2, |(_, count)| commands.len() == *count) {
            faults.push((site, format!("{commands:#?}")));
        }
    }
    for (site, commands) in &faults {
        eprintln!("{site}: {commands}");
    }
    assert!(faults.is_empty(), "these call sites give too many groups");
    assert!(!contents(collector.temp.path()).contains("hunter"));
}

#[test]
#[ignore = "needs PostgreSQL, and installs Python packages"]
fn djangos_call_sites_give_two_groups_at_most() {
    for driver in ["psycopg2", "psycopg", "psycopg-bound"] {
        eprintln!("with {driver}");
        each_call_site_gives_two_groups_at_most("django_sites.py", driver);
    }
}

#[test]
#[ignore = "needs PostgreSQL, and installs Python packages"]
fn sqlalchemys_call_sites_give_two_groups_at_most() {
    for driver in ["psycopg2", "psycopg"] {
        eprintln!("with {driver}");
        each_call_site_gives_two_groups_at_most("sqlalchemy_sites.py", driver);
    }
}
