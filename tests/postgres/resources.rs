//! Local blocks and I/O times.

use super::{counter, finish, group, start};

#[test]
#[ignore = "needs PostgreSQL"]
fn local_blocks_and_io_times_agree_with_pg_stat_statements() {
    let (mut collector, mut cluster) = start(&[
        "shared_preload_libraries = 'pg_stat_statements, cmdstat'",
        "track_io_timing = on",
        "shared_buffers = 1MB",
        "temp_buffers = 800kB",
        "work_mem = 64kB",
    ]);
    let mut session = cluster.connect();
    session.run("CREATE EXTENSION pg_stat_statements");
    session.run("CREATE TABLE shared AS SELECT generate_series(1, 50000) AS id");
    session.run("CREATE TEMP TABLE scratch (id int)");
    let sql = "INSERT INTO scratch SELECT id FROM shared ORDER BY id DESC";
    session.run(sql);
    session.run("SELECT 1 AS idle");
    let theirs = session.run(format!(
        "SELECT local_blks_hit, local_blks_dirtied, local_blks_written, temp_blks_written,
                (temp_blk_write_time * 1000)::int, (temp_blk_read_time * 1000)::int
         FROM pg_stat_statements WHERE query = '{sql}'"
    ));
    let snapshot = finish(&mut collector, &mut cluster);

    let names = [
        "local_blks_hit",
        "local_blks_dirtied",
        "local_blks_written",
        "temp_blks_written",
        "temp_blk_write_us",
        "temp_blk_read_us",
    ];
    let insert = group(&snapshot, sql);
    for (name, theirs) in names.into_iter().zip(&theirs[0]) {
        let (ours, theirs) = (counter(insert, name), theirs.parse().unwrap());
        let rounding = u64::from(name.ends_with("_us"));
        assert!(
            ours > 0 && ours.abs_diff(theirs) <= rounding,
            "{name}: {ours} against {theirs}"
        );
    }
    assert!(counter(insert, "shared_blk_read_us") > 0);
    let idle = group(&snapshot, "SELECT ? AS idle");
    assert!(names.iter().all(|name| counter(idle, name) == 0));
}
