//! The `tracing` and tower layers, in a real application with axum and sqlx.

use std::path::Path;
use std::process::Command;

use crate::support::application::{self, Application};
use crate::support::hosts::{counts, host, succeed};
use crate::support::libraries::workspace;
use crate::support::{Collector, wait_for};

#[test]
#[ignore = "needs PostgreSQL"]
fn the_example_counts_what_pg_stat_statements_does_under_its_routes() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("axum-shop");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace().join("client/tracing/example"));
    succeed(
        cargo
            .args(["build", "--locked", "--target-dir"])
            .arg(&target),
        "",
    );

    let (mut collector, cluster) = (Collector::start(&[]), application::database());
    let shop = Application::start(&mut host(target.join("debug/shop"), &collector), &cluster);
    let mut blocker = cluster.connect();
    blocker.run("SET pg_stat_statements.track = none");
    blocker.run("BEGIN; LOCK products IN SHARE MODE");
    std::thread::scope(|scope| {
        scope.spawn(|| shop.visit());
        wait_for("the blocked request and its statement to show", || {
            let shown = collector.json(&["activity"]).to_string();
            let words = ["POST /products/?", "INSERT INTO", r#""wait":"Database""#];
            words
                .iter()
                .all(|words| shown.contains(words))
                .then_some(())
        });
        drop(blocker);
    });
    shop.stop();

    application::assert_visit_is_counted(&mut collector, &cluster, "{id}");
    assert_eq!(counts(&collector.snapshot(), "SELECT product"), (10, 80, 0));
    let job = collector.json(&["report", "--tag", "job=stocktaking"]);
    assert_eq!(job["commands"].as_array().unwrap().len(), 1);
    assert_eq!(
        job["commands"][0]["command"],
        "SELECT count(*) FROM products"
    );
}

#[test]
fn the_page_quotes_the_example() {
    let source = "client/tracing/example/src/main.rs";
    application::assert_examples_are_from("docs/reference/tracing.md", "rust", source);
}
