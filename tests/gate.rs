//! `cmdstat run`, and the thresholds on calls and errors.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::support::wire::Wire;
use crate::support::{cmdstat, signal, text, wait_for, wait_for_exit};

/// A test suite as lines for `cmdstat send`: ten requests, in each of which `/cart` looks up
/// `products` products, and the first `failures` orders fail.
fn suite(products: usize, failures: usize) -> String {
    let event = |command: &str, route: &str| json!({"command": command, "duration_ms": 1, "tags": {"route": route}});
    let mut lines = Vec::new();
    for visit in 0..10 {
        lines.extend(
            (0..products)
                .map(|id| event(&format!("SELECT * FROM product WHERE id = {id}"), "/cart")),
        );
        lines.push(event("SELECT * FROM product WHERE id = 1", "/home"));
        let (mut order, mut request) = (
            event("INSERT INTO orders VALUES (1)", "/cart"),
            event("GET /cart", "/cart"),
        );
        (order["error"], request["dialect"]) = (
            json!(if visit < failures { "23505" } else { "" }),
            json!("http"),
        );
        lines.extend([order, request]);
    }
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn command(temp: &Path, flags: &str) -> Command {
    let mut command = cmdstat();
    command
        .current_dir(temp)
        .env("TMPDIR", temp)
        .args(flags.split(' '));
    command
}

/// Runs a shell script under `cmdstat run`. In it, `$0` is the binary.
fn run_script(temp: &Path, flags: &str, script: &str) -> Output {
    let mut run = command(temp, format!("run {flags}").trim_end());
    run.args(["--", "sh", "-c", script])
        .arg(cmdstat().get_program())
        .output()
        .unwrap()
}

fn run(temp: &Path, flags: &str, lines: &str) -> Output {
    fs::write(temp.join("suite"), lines).unwrap();
    run_script(temp, flags, r#""$0" send < suite"#)
}

#[track_caller]
fn ends(output: &Output, code: i32, parts: &[&str]) {
    let said = text(&output.stdout) + &text(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{said}");
    parts
        .iter()
        .for_each(|part| assert!(said.contains(part), "{part}: {said}"));
}

#[test]
fn an_added_n_plus_one_fails_with_its_statement_and_route_and_its_fix_passes() {
    let temp = TempDir::new().unwrap();
    let (temp, gate) = (temp.path(), "--max-calls 1.5x --max-errors 1%");
    ends(
        &run(temp, "--save good", &suite(1, 2)),
        0,
        &["30 statements", "FROM product"],
    );
    // Failures that the baseline had too are no regression.
    ends(
        &run(temp, &format!("--baseline good {gate}"), &suite(1, 2)),
        0,
        &["No command changed"],
    );
    let broken = run(
        temp,
        &format!("--baseline good --save bad {gate}"),
        &suite(51, 2),
    );
    ends(
        &broken,
        3,
        &[
            "ran 520 times and ran 20 before",
            "500 more from route /cart (51.0 per request, a likely N+1)",
        ],
    );
    assert!(
        text(&broken.stderr).contains("FROM product") && !text(&broken.stderr).contains("orders")
    );
    ends(
        &run(
            temp,
            &format!("--baseline bad {gate} --threshold 10%"),
            &suite(1, 2),
        ),
        0,
        &["less frequent"],
    );
    ends(
        &run(temp, &format!("--baseline good {gate}"), &suite(1, 6)),
        3,
        &["fails in 60.0%", "23505 unique_violation"],
    );

    let diff = |flags| command(temp, flags).output().unwrap();
    ends(
        &diff("diff good bad --max-calls 1.5x"),
        1,
        &["over the --max-calls"],
    );
    ends(
        &diff("diff bad good --max-calls 1.5x --max-errors 0%"),
        0,
        &[],
    );
    // Fewer statements do not make the same requests seem more.
    ends(
        &diff("diff bad good"),
        0,
        &["0 (+0.0%) to requests", "1 steady command"],
    );
    let warning = "changes the verdict: with --scale none, ";
    ends(
        &diff("diff good bad --max-calls 2x --scale calls"),
        0,
        &[warning, "1 command would be over"],
    );
    ends(
        &diff("diff bad good --threshold 10%"),
        1,
        &[warning, "no command would be over"],
    );
    let mut left = Vec::from_iter(
        fs::read_dir(temp)
            .unwrap()
            .map(|entry| entry.unwrap().file_name()),
    );
    left.sort();
    assert_eq!(left, ["bad", "good", "suite"]);
}

#[test]
fn what_cannot_be_judged_is_told_apart_from_a_regression_and_saves_nothing() {
    let temp = TempDir::new().unwrap();
    let temp = temp.path();
    ends(
        &run_script(temp, "--baseline none", "touch ran"),
        1,
        &["there is no baseline none"],
    );
    ends(
        &run_script(temp, "--save no/such", "touch ran"),
        1,
        &["cannot write no/such"],
    );
    ends(
        &run_script(temp, "--max-calls 2x", "touch ran"),
        2,
        &["needs a --baseline"],
    );
    ends(
        &run_script(temp, "--max-errors 0.01", "touch ran"),
        2,
        &["as in 1%"],
    );
    assert!(!temp.join("ran").exists());
    ends(
        &command(temp, "run -- ./missing").output().unwrap(),
        127,
        &["cannot run ./missing"],
    );
    ends(&run(temp, "--save good", &suite(1, 0)), 0, &[]);
    let good = fs::read(temp.join("good")).unwrap();
    let failing = r#""$0" send < suite; exit 7"#;
    ends(
        &run_script(temp, "--save good --baseline good", failing),
        7,
        &["FROM product", "the program failed"],
    );
    ends(
        &run_script(temp, "--baseline good --max-calls 2x", "true"),
        1,
        &["no events came"],
    );
    for flags in ["", "--save empty", "--baseline good"] {
        ends(&run_script(temp, flags, "true"), 1, &["no events came"]);
    }
    assert!(!temp.join("empty").exists());

    let mut run = command(
        temp,
        "run --save good --baseline good --max-calls 2x -- sh -c",
    );
    run.arg("echo $CMDSTAT_ADDRESS > at; mv at address; read nothing; true")
        .stdin(Stdio::piped());
    let run = run
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let address = wait_for("the program", || {
        fs::read_to_string(temp.join("address")).ok()
    });
    let mut wire = Wire::to(address.trim(), 1);
    wire.send(&[("SELECT 1", 5)]);
    wire.datagram(&[("SELECT 1", 5); 3]);
    wire.header.goodbye = true;
    wire.send(&[]);
    ends(
        &run.wait_with_output().unwrap(),
        1,
        &["3 events lost, so this run cannot be judged"],
    );
    assert!(fs::read(temp.join("good")).unwrap() == good);
}

#[test]
fn only_a_run_that_passes_replaces_its_own_baseline() {
    let temp = TempDir::new().unwrap();
    let (temp, flags) = (
        temp.path(),
        "--baseline main --save ./main --max-calls 1.5x",
    );
    let first = run(temp, "--save main", &suite(4, 0));
    ends(&first, 0, &[]);
    assert!(!text(&first.stderr).contains("never closed"));
    for _ in 0..2 {
        ends(&run(temp, flags, &suite(9, 0)), 3, &["stays as it was"]);
    }
    ends(&run(temp, flags, &suite(1, 0)), 0, &[]);
    ends(
        &run(temp, flags, &suite(4, 0)),
        3,
        &["ran 50 times and ran 20 before"],
    );
}

#[test]
fn a_sender_that_never_closed_is_warned_of() {
    let temp = TempDir::new().unwrap();
    let mut run = command(temp.path(), "run -- sh -c");
    run.arg("echo $CMDSTAT_ADDRESS > at; mv at address; read nothing; true");
    let run = run
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let run = run.spawn().unwrap();
    let address = wait_for("the program", || {
        fs::read_to_string(temp.path().join("address")).ok()
    });
    Wire::to(address.trim(), 1).send(&[("SELECT 1", 5)]);
    ends(
        &run.wait_with_output().unwrap(),
        0,
        &["1 sender never closed"],
    );
}

#[test]
fn a_signal_reaches_the_program_and_nothing_is_left() {
    let temp = TempDir::new().unwrap();
    let mut run = command(temp.path(), "run -- sh -c");
    let mut run = run.arg("touch started; exec sleep 600").spawn().unwrap();
    wait_for("the program", || {
        temp.path().join("started").exists().then_some(())
    });
    signal(run.id(), "TERM");
    assert_eq!(wait_for_exit(&mut run).code(), Some(143));
    assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 1);
}
