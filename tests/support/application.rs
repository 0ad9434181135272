//! A web shop, in any language, on a PostgreSQL that has pg_stat_statements to check its counts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Command;

use super::cluster::Cluster;
use super::libraries::workspace;
use super::{Collector, KillOnDrop, signal, wait_for, wait_for_exit};
use crate::serve::http::request;

/// The events of [`Application::visit`], with the statement that a shop runs at its start.
pub const EVENTS: u64 = 1 + 10 * (1 + 1 + 8) + 2 * 2 + 1;

/// A server with the shop's tables, and no statistics yet.
pub fn database() -> Cluster {
    let mut cluster = Cluster::create();
    cluster.configure(&["shared_preload_libraries = 'pg_stat_statements'"]);
    cluster.restart();
    let tables = fs::read(workspace().join("client/tracing/example/tables.sql")).unwrap();
    let mut session = cluster.connect();
    session.run(tables);
    session.run("CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()");
    cluster
}

pub struct Application {
    child: KillOnDrop,
    pub address: String,
}

impl Application {
    /// The program must print `serving 8 products on ADDRESS`, and end in order at SIGINT.
    pub fn start(command: &mut Command, cluster: &Cluster) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        command.arg("127.0.0.1:0").envs(cluster.environment());
        let child = KillOnDrop(command.stdout(File::create(&log).unwrap()).spawn().unwrap());
        let address = String::new();
        let mut application = Self { child, address };
        application.address = wait_for("the application to listen", || {
            assert!(application.child.is_running(), "it ended");
            let said = fs::read_to_string(&log).unwrap();
            let rest = said.split_once("serving 8 products on ")?.1;
            Some(rest.split_once('\n')?.0.to_owned())
        });
        application
    }

    /// Opens ten carts at once, adds one product twice, and asks for a page that is not there.
    pub fn visit(&self) {
        let status = |line: &str| request(&self.address, line, &[], "").status;
        std::thread::scope(|scope| {
            for cart in 1..=10 {
                let line = format!("GET /carts/{cart}?token=secret");
                scope.spawn(move || assert_eq!(status(&line), 200));
            }
        });
        let rest = ["POST /products/9", "POST /products/9", "GET /secret"];
        assert_eq!(rest.map(status), [200, 500, 404]);
    }

    pub fn stop(mut self) {
        signal(self.child.id(), "INT");
        assert!(wait_for_exit(&mut self.child).success());
    }
}

/// Each row of `report --by route`, as `route | command | calls | errors`, sorted.
pub fn rows_by_route(collector: &Collector) -> Vec<String> {
    let report = collector.json(&["report", "--by", "route", "--limit", "0"]);
    let line = |row: &serde_json::Value| {
        let (route, command) = (row["tags"]["route"].as_str(), row["command"].as_str());
        let (route, command) = (route.unwrap_or("-"), command.unwrap());
        format!("{route} | {command} | {} | {}", row["calls"], row["errors"])
    };
    let mut rows = Vec::from_iter(report["commands"].as_array().unwrap().iter().map(line));
    rows.sort();
    rows
}

/// Checks what a visit has left. `id` is how the shop's routes write their placeholder.
pub fn assert_visit_is_counted(collector: &mut Collector, cluster: &Cluster, id: &str) {
    collector.wait_for_calls(EVENTS);
    let snapshot = collector.stop();
    assert_eq!(snapshot.ledger.total.lost(), 0);
    assert!(!format!("{snapshot:?}").contains("secret"));
    let expected = [
        "(unmatched) | GET (unmatched) | 1 | 0",
        "- | SELECT count(*) FROM products | 1 | 0",
        "/carts/ID | GET /carts/? | 10 | 0",
        "/carts/ID | SELECT name FROM products WHERE id = ? | 80 | 0",
        "/carts/ID | SELECT product FROM cart_items WHERE cart = ? | 10 | 0",
        "/products/ID | INSERT INTO products VALUES (?, ?) | 2 | 1",
        "/products/ID | POST /products/? | 2 | 1",
    ];
    assert_eq!(
        rows_by_route(collector),
        expected.map(|row| row.replace("ID", id))
    );

    let report = collector.json(&["report"]);
    let loops = report["n_plus_ones"].as_array().unwrap();
    assert_eq!(
        (loops.len(), &loops[0]["calls_per_request"]),
        (1, &8.0.into())
    );
    let codes = snapshot
        .groups
        .iter()
        .flat_map(|group| &group.stats.errors_by_code);
    let mut codes = Vec::from_iter(codes.map(|(code, _)| code));
    codes.sort();
    assert_eq!(codes, ["23505", "500"]);

    // pg_stat_statements counts only the calls that succeed.
    let start = |text: &str| Vec::from_iter(text.split(' ').take(3)).join(" ");
    let statements = snapshot
        .groups
        .iter()
        .filter(|group| group.command.contains("product"));
    let ours = BTreeMap::from_iter(statements.filter(|group| !group.command.contains('/')).map(
        |group| {
            (
                start(&group.command),
                (group.stats.calls - group.stats.errors).to_string(),
            )
        },
    ));
    let theirs = "SELECT query, calls FROM pg_stat_statements WHERE query !~ 'pg_stat_statements'";
    let theirs = cluster.connect().run(theirs).into_iter();
    assert_eq!(
        ours,
        theirs.map(|row| (start(&row[0]), row[1].clone())).collect()
    );
}

/// Checks that each block of this language in a page stands in a file, whatever its indentation.
pub fn assert_examples_are_from(page: &str, language: &str, source: &str) {
    let read = |path| fs::read_to_string(workspace().join(path)).unwrap();
    let squeeze = |text: &str| String::from_iter(text.split_whitespace());
    let (page, source, fence) = (
        read(page),
        squeeze(&read(source)),
        format!("```{language}\n"),
    );
    assert!(page.contains(&fence));
    for block in page.split(&fence).skip(1) {
        for part in block.split_once("```").unwrap().0.split("\n\n") {
            assert!(source.contains(&squeeze(part)), "{part}");
        }
    }
}
