//! Prints the ten groups with the highest 99th percentile in a directory or a snapshot file.
//!
//! `cargo run -p cmdstat-protocol --features snapshot --example slowest -- DIR`

use std::process::ExitCode;

use cmdstat_protocol::snapshot::{Group, Snapshot};

fn main() -> ExitCode {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: slowest DIR|SNAPSHOT");
        return ExitCode::from(2);
    };
    let mut snapshot = match Snapshot::open(&path) {
        Ok(snapshot) => snapshot,
        Err(error) => {
            eprintln!("cannot read {path:?}: {error}");
            return ExitCode::FAILURE;
        }
    };

    let p99_ms = |group: &Group| group.stats.percentile_ns(99.0) / 1e6;
    snapshot
        .groups
        .sort_by(|a, b| p99_ms(b).total_cmp(&p99_ms(a)));
    for group in snapshot.groups.iter().take(10) {
        let command = group.command.escape_debug();
        println!("{:>12.3} ms  {command}", p99_ms(group));
    }
    let lost = snapshot.ledger.total.lost();
    println!("{} calls counted, {lost} lost", snapshot.calls());
    ExitCode::SUCCESS
}
