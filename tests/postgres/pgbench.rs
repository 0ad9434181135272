//! The same counts as pg_stat_statements, beside it.

use super::{counter, finish, group, start};

fn agrees_with_pg_stat_statements(libraries: &str) {
    let preload = format!("shared_preload_libraries = '{libraries}'");
    let (mut collector, mut cluster) = start(&[&preload]);
    let mut setup = cluster.program("pgbench");
    setup.env("PGOPTIONS", "-c cmdstat.track=none");
    assert!(setup.arg("-i").output().unwrap().status.success());
    let mut admin = cluster.untracked();
    admin.run("CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()");

    let mut transactions = 0;
    for mode in ["simple", "extended", "prepared"] {
        for (clients, each, more) in [(2, 150, ""), (64, 5, ""), (4, 15, " -C")] {
            cluster.pgbench(&format!("-n -M {mode} -c {clients} -t {each}{more}"));
            transactions += clients * each;
        }
    }
    let theirs = admin.run(
        "SELECT queryid, sum(calls), sum(rows), sum(wal_bytes), sum(shared_blks_hit), min(query)
         FROM pg_stat_statements WHERE query LIKE '% pgbench\\_%' GROUP BY 1",
    );
    let snapshot = finish(&mut collector, &mut cluster);
    assert_eq!(snapshot.ledger.total.lost(), 0);
    assert_eq!(group(&snapshot, "BEGIN").stats.calls, transactions);
    assert_eq!(group(&snapshot, "END").stats.calls, transactions);

    // A literal and a parameter give two query ids and one group, which keeps one of the ids.
    let number = |row: &[String], at: usize| row[at].parse::<u64>().unwrap();
    let start_of = |row: &[String]| row[5].split(' ').take(4).collect::<String>();
    let ours = snapshot.groups.iter();
    let ours: Vec<_> = ours
        .filter(|group| group.command.contains(" pgbench_"))
        .collect();
    assert_eq!(ours.len(), 6);
    for group in ours {
        let id = (group.query_id.unwrap() as i64).to_string();
        let same = theirs.iter().find(|row| row[0] == id).unwrap();
        let like = || theirs.iter().filter(|row| start_of(row) == start_of(same));
        let sum = |at| like().map(|row| number(row, at)).sum::<u64>();
        let counts = [group.stats.calls, group.stats.rows];
        assert_eq!(counts, [sum(1), sum(2)], "{}", group.command);
        // Ours include parsing and planning, which read the catalogs.
        assert!(counter(group, "wal_bytes") >= sum(3));
        assert!(counter(group, "shared_blks_hit") >= sum(4));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn pgbench_is_counted_exactly_when_loaded_after_pg_stat_statements() {
    agrees_with_pg_stat_statements("pg_stat_statements, cmdstat");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn pgbench_is_counted_exactly_when_loaded_before_pg_stat_statements() {
    agrees_with_pg_stat_statements("cmdstat, pg_stat_statements");
}
