//! `cmdstat import` against pgBadger and pt-query-digest, each on one core, and how its time and
//! memory grow with the log. Parts: postgres, mysql.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use cmdstat_benches::{Collector, Samples, Targets, Workload, interleave, wanted};

const BYTES: usize = 24 << 20;
/// Memory follows the number of different statements, so the two logs that show how it grows with
/// length must both have nearly all of them. In the peers' log, a third of the ORM mix never comes.
const LONG: usize = 5 * BYTES;

/// Writes one record, given its time in milliseconds, its session, its microseconds and its statement.
type WriteRecord = fn(u64, u64, u128, &str) -> String;

fn clock(ms: u64) -> String {
    let (hours, minutes) = (ms / 3_600_000, ms / 60_000 % 60);
    format!(
        "{hours:02}:{minutes:02}:{:02}.{:03}",
        ms / 1000 % 60,
        ms % 1000
    )
}

fn postgres(ms: u64, session: u64, us: u128, statement: &str) -> String {
    format!(
        "2030-01-02 {} UTC [{}]: user=app,db=shop,app=web,client=10.0.0.7 LOG:  duration: {}.{:03} ms  statement: {statement}\n",
        clock(ms),
        4000 + session,
        us / 1000,
        us % 1000
    )
}

fn mysql(ms: u64, session: u64, us: u128, statement: &str) -> String {
    format!(
        "# Time: 2030-01-02T{}000Z\n# User@Host: app[app] @  [10.0.0.7]  Id: {session:5}\n\
         # Query_time: 0.{us:06}  Lock_time: 0.000002 Rows_sent: 1  Rows_examined: 20\nSET timestamp={};\n{};\n",
        clock(ms),
        1_893_542_400 + ms / 1000,
        statement.replace('"', "`")
    )
}

/// A log of 500 statements a second from 16 sessions. Returns the number of statements.
fn write(path: &Path, workload: &Workload, record: WriteRecord, bytes: usize) -> u64 {
    let (mut file, mut workload) = (
        BufWriter::new(File::create(path).unwrap()),
        workload.clone(),
    );
    let (mut written, mut statements) = (0, 0);
    while written < bytes {
        workload.play(1, |run| {
            let text = str::from_utf8(run.text).unwrap();
            let record = record(
                2 * statements,
                run.group as u64 % 16,
                run.took.as_micros(),
                text,
            );
            file.write_all(record.as_bytes()).unwrap();
            (written, statements) = (written + record.len(), statements + 1);
        });
    }
    statements
}

/// The seconds and the peak MiB of a program on one core, and what it said.
fn measure(program: &Command, folder: &Path) -> (f64, f64, String) {
    let mut timed = Command::new("/usr/bin/time");
    timed
        .args(["-f", "%M", "taskset", "-c", "0"])
        .arg(program.get_program())
        .args(program.get_args());
    let started = std::time::Instant::now();
    let output = timed
        .current_dir(folder)
        .stdout(Stdio::null())
        .output()
        .unwrap();
    let (seconds, said) = (
        started.elapsed().as_secs_f64(),
        String::from_utf8_lossy(&output.stderr).into_owned(),
    );
    assert!(output.status.success(), "{said}");
    let kib: f64 = said.lines().last().unwrap().parse().unwrap();
    (seconds, kib / 1024.0, said)
}

fn compare(
    targets: &mut Targets,
    (name, workload): (&str, &Workload),
    record: WriteRecord,
    peer: &[&str],
    goal: f64,
) {
    let temp = tempfile::tempdir_in("/dev/shm").unwrap();
    let folder = temp.path();
    let statements = write(&folder.join("log"), workload, record, BYTES);
    write(&folder.join("long"), workload, record, LONG);
    write(&folder.join("longer"), workload, record, 10 * LONG);
    let import = |args: &[&str]| {
        let mut command = Collector::binary();
        command.arg("import").args(args);
        command
    };
    let mut theirs = Command::new(peer[0]);
    theirs.args(&peer[1..]).arg("log");
    let programs = [
        theirs,
        import(&["log"]),
        import(&["long"]),
        import(&["longer"]),
        import(&["--dir", "stats", "log"]),
    ];
    let said = measure(&programs[1], folder).2.replace(',', "");
    assert!(
        said.contains(&format!("used {statements} statements")),
        "{said}"
    );
    let mut memory = <[Samples; 5]>::default();
    let [theirs, ours, long, longer, kept] = interleave(5, |turn| {
        let _ = std::fs::remove_dir_all(folder.join("stats"));
        let (seconds, mib, _) = measure(&programs[turn], folder);
        memory[turn].0.push(mib);
        seconds
    });
    let rate = |seconds: &Samples| BYTES as f64 / 1e6 / seconds.median();
    println!(
        "{name}: {} {:.1} MB/s in {:.0} MiB; import {:.0} MB/s in {:.0} MiB, and {:.0} MB/s with --dir",
        peer[0],
        rate(&theirs),
        memory[0].median(),
        rate(&ours),
        memory[1].median(),
        rate(&kept)
    );
    targets.at_least(
        &format!("import's speed over {}'s, {name}", peer[0]),
        &theirs.over(&ours),
        goal,
    );
    targets.at_most("  ten times the log: time", &longer.over(&long), 11.0);
    targets.at_most(
        "  ten times the log: memory",
        &memory[3].over(&memory[2]),
        1.25,
    );
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    for workload in [
        ("76-byte statements", &Workload::fresh(1000)),
        ("the ORM mix", &Workload::orm(true)),
    ] {
        if wanted("postgres") {
            let peer = [
                "pgbadger", "--quiet", "-f", "stderr", "-x", "text", "-o", "-",
            ];
            compare(&mut targets, workload, postgres, &peer, 100.0);
        }
        if wanted("mysql") {
            compare(
                &mut targets,
                workload,
                mysql,
                &["pt-query-digest", "--no-version-check"],
                50.0,
            );
        }
    }
    targets.exit_code()
}
