//! Which spans become events, and under which route.

use serde_json::{Value, json};

use super::{CLIENT, Relay, SERVER, attributes, request, span, statement, with};
use crate::support::Collector;
use crate::support::application::rows_by_route;
use crate::support::hosts::group;

/// A collector that has had these requests, and what the relay said.
fn relayed(requests: &[&[Value]]) -> (Collector, String) {
    let mut collector = Collector::start(&["--keep-literals"]);
    let mut relay = Relay::start(&collector.address, &["--wait", "1h"]);
    requests.iter().for_each(|spans| relay.export(spans));
    let said = relay.stop();
    collector.stop();
    (collector, said)
}

#[test]
fn each_system_has_its_dialect_under_old_and_new_names_and_no_value_is_sent() {
    let known = [
        json!({"db.system": "mysql", "db.statement": "SELECT \"a\"", "db.name": "d", "db.user": "u"}),
        json!({
            "db.system.name": "postgresql",
            "db.query.text": "UPDATE \"a\" SET b = $1",
            "db.namespace": "main",
            "db.response.returned_rows": 3,
            "db.query.parameter.0": "secret",
        }),
        json!({"db.system": "redis", "db.statement": "HSET key field secret"}),
        json!({"db.system.name": "mongodb", "db.query.text": "{pin: secret}", "db.operation.name": "find", "db.collection.name": "carts"}),
        json!({"db.system": "postgresql", "db.name": "only connects"}),
        json!({"http.request.method": "GET", "url.full": "http://elsewhere.example/secret"}),
    ];
    let (collector, said) = relayed(&[&known.map(|known| span([1, 1, 0], CLIENT, known))]);
    for (dialect, command) in [
        ("mysql", "SELECT ?"),
        ("postgres", "UPDATE \"a\" SET b = ?"),
        ("redis", "HSET"),
        ("raw", "find carts"),
    ] {
        let report = collector.json(&["report", "--dialect", dialect]);
        assert_eq!(report["commands"][0]["command"], command);
    }
    let snapshot = collector.snapshot();
    let (old, new) = (group(&snapshot, "SELECT"), group(&snapshot, "UPDATE"));
    assert_eq!(
        (&*old.service, &*old.database, &*old.user),
        ("shop", "d", "u")
    );
    assert_eq!(
        (&*new.database, new.stats.rows, new.stats.total_ns),
        ("main", 3, 2_000_000)
    );
    let kept = format!("{snapshot:?}");
    assert!(
        kept.contains("SET b = $1") && !kept.contains("secret"),
        "{kept}"
    );
    assert!(
        said.contains("4 statements, 0 requests, 2 other spans skipped"),
        "{said}"
    );
}

#[test]
fn an_error_has_the_most_telling_code_and_never_its_message() {
    let failed = |span, message: &str| with(span, "status", json!({"code": 2, "message": message}));
    let client = |known| span([1, 1, 0], CLIENT, known);
    let exception = json!([{"attributes": attributes(&json!({"exception.type": "Timeout"}))}]);
    let server = |route, status| {
        span(
            [2, 1, 0],
            SERVER,
            json!({"http.method": "PUT", "http.route": route, "http.status_code": status}),
        )
    };
    let (collector, _) = relayed(&[&[
        client(json!({"db.statement": "a", "db.response.status_code": "40001", "error.type": "E"})),
        client(json!({"db.statement": "b", "db.response.status_code": "00000"})),
        failed(statement([1, 1, 0], "c"), "duplicate key (SQLSTATE 23505)"),
        with(
            failed(statement([1, 1, 0], "d"), "secret"),
            "events",
            exception,
        ),
        failed(statement([1, 1, 0], "e"), "no such user (alice)"),
        server("/broken", 503),
        server("/missing", 404),
    ]]);
    let snapshot = collector.snapshot();
    let code = |start| {
        group(&snapshot, start)
            .stats
            .errors_by_code
            .first()
            .map_or("", |(code, _)| code)
    };
    let codes = ["a", "b", "c", "d", "e", "PUT /broken", "PUT /missing"].map(code);
    assert_eq!(codes, ["40001", "", "23505", "Timeout", "error", "503", ""]);
}

#[test]
fn a_statement_takes_the_route_of_its_nearest_server_span_in_any_order() {
    let mut requests = Vec::new();
    let orders = [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ];
    for (trace, order) in (1..).zip(orders) {
        let spans = [
            statement([trace, 5, 4], "SELECT stock"),
            span([trace, 4, 3], 1, json!({})),
            request([trace, 3, 2], "/stock"),
        ];
        requests.extend(order.map(|index| vec![spans[index].clone()]));
        requests.push(vec![
            request([trace, 1, 99], "/cart"),
            span([trace, 2, 1], CLIENT, json!({})),
            statement([trace, 6, 1], "SELECT cart"),
        ]);
    }
    let (collector, _) = relayed(&Vec::from_iter(requests.iter().map(Vec::as_slice)));
    let expected = [
        "/cart | GET /cart | 6 | 0",
        "/cart | SELECT cart | 6 | 0",
        "/stock | GET /stock | 6 | 0",
        "/stock | SELECT stock | 6 | 0",
    ];
    assert_eq!(rows_by_route(&collector), expected);
}

#[test]
fn a_job_a_bare_path_a_wrapper_and_a_cycle_each_count_once() {
    let declined = json!({"code": 2, "message": "driver: skip fast-path; continue"});
    let path = json!({"http.method": "GET", "http.target": "/users/4711?token=secret"});
    let (collector, _) = relayed(&[
        &[
            statement([1, 3, 2], "SELECT mail"),
            with(span([1, 2, 1], 5, json!({})), "name", "process mail".into()),
            span([1, 1, 0], SERVER, path.clone()),
            statement([1, 4, 1], "SELECT bare"),
        ],
        &[statement([2, 4, 3], "SELECT driver")],
        &[
            span([2, 1, 0], SERVER, path),
            request([2, 2, 1], "/inner"),
            statement([2, 3, 2], "SELECT orm"),
            with(
                statement([2, 5, 2], "SELECT driver"),
                "name",
                "sql.conn.prepare".into(),
            ),
            span(
                [2, 6, 2],
                CLIENT,
                json!({"db.operation": "PREPARE", "db.statement": "SELECT driver"}),
            ),
            with(statement([2, 7, 2], "SELECT driver"), "status", declined),
        ],
        &[
            statement([3, 1, 2], "SELECT cycle"),
            span([3, 2, 3], 1, json!({})),
            span([3, 3, 2], 1, json!({})),
        ],
    ]);
    let expected = [
        "- | SELECT cycle | 1 | 0",
        "- | SELECT mail | 1 | 0",
        "/inner | GET /inner | 1 | 0",
        "/inner | SELECT driver | 1 | 0",
        "/users/? | GET /users/? | 1 | 0",
        "/users/? | SELECT bare | 1 | 0",
    ];
    assert_eq!(rows_by_route(&collector), expected);
    let job = collector.json(&["report", "--tag", "job=process mail"]);
    assert_eq!(job["commands"][0]["command"], "SELECT mail");
    let shown = collector.json(&["show", "SELECT bare"]).to_string();
    assert!(shown.contains(&format!("{:032x}", 1)), "{shown}");
}

#[test]
fn an_inner_span_takes_the_route_and_the_error_of_its_wrapper_and_another_system_is_no_wrapper() {
    let outer =
        json!({"http.method": "BREW", "http.route": "/users/{name}", "http.status_code": 500});
    let inner = json!({"http.method": "BREW", "http.target": "/users/alice"});
    let cached = json!({"db.system": "redis", "db.statement": "GET key"});
    let (collector, _) = relayed(&[&[
        span([1, 5, 4], CLIENT, cached),
        statement([1, 4, 3], "SELECT driver"),
        with(
            statement([1, 3, 2], "SELECT orm"),
            "status",
            json!({"code": 2}),
        ),
        span([1, 2, 1], SERVER, inner),
        span([1, 1, 0], SERVER, outer),
    ]]);
    let expected = [
        "/users/{name} | GET | 1 | 0",
        "/users/{name} | OTHER /users/? | 1 | 1",
        "/users/{name} | SELECT driver | 1 | 1",
    ];
    assert_eq!(rows_by_route(&collector), expected);
}
