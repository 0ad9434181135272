//! A statement is charged to the role under which it began.

use cmdstat_protocol::snapshot::Snapshot;

use super::{finish, start};

const ROLES: &str = "CREATE ROLE ann; CREATE ROLE bob";

/// The snapshot has these groups, as `user: command`, and no other.
#[track_caller]
fn assert_users(snapshot: &Snapshot, expected: &[&str]) {
    let groups = snapshot.groups.iter();
    let lines = groups.map(|group| format!("{}: {}", group.user, group.command));
    let (mut found, mut expected): (Vec<_>, _) = (lines.collect(), expected.to_vec());
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_change_of_role_counts_from_the_next_statement_even_if_that_fails_early() {
    let (mut collector, mut cluster) = start(&[]);
    cluster.untracked().run(ROLES);
    let mut session = cluster.connect();
    session.run("SET ROLE ann; SELECT 1 AS a");
    session.extended("SET ROLE bob", &[]).sync().unwrap();
    session.fail("TABLE b");
    session.run("SELECT set_config('role', 'ann', false)");
    session.extended("TABLE c", &[]).sync().unwrap_err();
    session.run("RESET ROLE");
    session.run("BEGIN; SET LOCAL ROLE bob; COMMIT");
    session.fail("TABLE d");
    // The failure undoes the change.
    session.fail("START TRANSACTION; SET SESSION AUTHORIZATION ann; TABLE e");
    session.run("ROLLBACK");

    assert_users(
        &finish(&mut collector, &mut cluster),
        &[
            "admin: SET ROLE ann",
            "ann: SELECT ? AS a",
            "ann: SET ROLE bob",
            "bob: TABLE b",
            "bob: SELECT set_config(?, ?, ?)",
            "ann: TABLE c",
            "ann: RESET ROLE",
            "admin: BEGIN",
            "admin: SET LOCAL ROLE bob",
            "bob: COMMIT",
            "admin: TABLE d",
            "admin: START TRANSACTION",
            "admin: SET SESSION AUTHORIZATION ann",
            "ann: TABLE e",
            "admin: ROLLBACK",
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn portals_and_cursors_keep_the_role_that_opened_them() {
    let (mut collector, mut cluster) = start(&["cmdstat.track = all"]);
    cluster.untracked().run(ROLES);
    let mut session = cluster.connect();
    session.run("BEGIN; SET ROLE ann; DECLARE c CURSOR FOR SELECT 1; FETCH c");
    for name in ["resumed", "dropped"] {
        session.parse("", &format!("SELECT generate_series(1, 3) AS {name}"));
        session.bind(name, "", &[]).execute(name, 1).sync().unwrap();
    }
    session.run("SET ROLE bob");
    session.execute("resumed", 1).execute("resumed", 0);
    session.sync().unwrap();
    session.run("COMMIT");

    assert_users(
        &finish(&mut collector, &mut cluster),
        &[
            "admin: BEGIN",
            "admin: SET ROLE ann",
            "ann: DECLARE ? CURSOR FOR SELECT ?",
            "ann: DECLARE ? CURSOR FOR SELECT ?",
            "ann: FETCH ?",
            "ann: SELECT generate_series(?, ?) AS resumed",
            "ann: SELECT generate_series(?, ?) AS dropped",
            "ann: SET ROLE bob",
            "bob: COMMIT",
        ],
    );
}
