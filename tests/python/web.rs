//! The ASGI and WSGI middleware, with FastAPI, Starlette, Flask and no framework.

use std::fs;

use super::shop::{Server, Shop};
use super::{example, lines_by, python, row_of, rows_of, wait_for_goodbyes};
use crate::support::{Collector, text};

/// Middleware runs a statement before routing, which must have the route of each request.
#[track_caller]
fn assert_requests(shop: &Shop, expected: &[&str]) {
    let requests = lines_by(&shop.collector, "route", &["--dialect", "http"]);
    assert_eq!(requests, expected);
    for row in rows_of(&shop.collector, &["--by", "route", "--match", "visitor"]) {
        assert_eq!(row["calls_per_request"], 1.0, "{row:#}");
    }
    let calls = |line: &&str| line.split_once(' ').unwrap().0.parse::<u64>().unwrap();
    let all: u64 = expected.iter().map(calls).sum();
    assert_eq!(row_of(&shop.collector, "visitor", &[])["calls"], all);
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn the_example_of_the_page_shows_its_n_plus_one() {
    let shop = Shop::open();
    let file = shop.collector.temp.path().join("shop.py");
    fs::write(file, example("shop.py")).unwrap();
    let server = Server::uvicorn(&shop, "shop:app");
    server.get_totals(&["/carts/1", "/carts/2"], 5);
    server.stop();
    wait_for_goodbyes(&shop.collector, 1);
    shop.assert_same_as_server();
    shop.assert_n_plus_one("/carts/{cart}", 10);
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn concurrent_asgi_requests_keep_their_routes_through_routers_mounts_tasks_and_threads() {
    let mut shop = Shop::open();
    let server = Server::uvicorn(&shop, "fastapi_shop:app");
    let paths = [
        "/asyncpg/1",
        "/threads/2",
        "/api/v1/carts/3",
        "/tenants/hunter/carts/1",
    ];
    server.get_totals(&paths, 10);
    assert_eq!(server.request("GET /stream", 200), "123456");
    server.request("GET /later", 200);
    server.request("GET /broken", 500);
    server.request("GET /openapi.json", 200);
    server.request("GET /static/hunter", 404);
    server.request("GET /hunter", 404);
    server.request("DELETE /asyncpg/hunter", 405);
    server.stop();
    wait_for_goodbyes(&shop.collector, 1);

    shop.assert_same_as_server();
    for (route, requests) in [
        ("/threads/{cart}", 10),
        ("/api/v1/carts/{cart}", 10),
        ("/tenants/{id}/carts/{id}", 10),
        ("/stream", 1),
        ("/later", 1),
    ] {
        shop.assert_n_plus_one(route, requests);
    }
    let in_tasks = row_of(
        &shop.collector,
        "price",
        &["--tag", "route=/asyncpg/{cart}"],
    );
    assert_eq!(in_tasks["calls"], 60);
    let requests = [
        "1 DELETE /asyncpg/? @ /asyncpg/{cart}",
        "1 GET (unmatched) @ (unmatched)",
        "10 GET /api/v1/carts/? @ /api/v1/carts/{cart}",
        "10 GET /asyncpg/? @ /asyncpg/{cart}",
        "1 GET /broken @ /broken 500×1",
        "1 GET /later @ /later",
        "1 GET /openapi.json @ /openapi.json",
        "1 GET /static/? @ /static/{path}",
        "1 GET /stream @ /stream",
        "10 GET /tenants/?/carts/? @ /tenants/{id}/carts/{id}",
        "10 GET /threads/? @ /threads/{cart}",
    ];
    assert_requests(&shop, &requests);
    shop.assert_no_secret_was_sent();
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn flask_in_threads_gives_its_routes_to_an_orm_over_a_reporting_driver() {
    let mut shop = Shop::open();
    let server = Server::gunicorn(&shop, "--preload --workers 2 --threads 4 flask_shop:app");
    server.get_totals(&["/carts/1", "/carts/2", "/carts/3"], 10);
    assert_eq!(server.request("GET /stream", 200), "123456");
    assert!(server.request("GET /file", 200).contains("send_file"));
    server.request("GET /broken", 500);
    server.request("GET /hunter", 404);
    server.stop();
    wait_for_goodbyes(&shop.collector, 1);

    shop.assert_same_as_server();
    shop.assert_n_plus_one("/carts/<int:cart>", 30);
    shop.assert_n_plus_one("/stream", 1);
    let requests = [
        "1 GET (unmatched) @ (unmatched)",
        "1 GET /broken @ /broken 500×1",
        "30 GET /carts/? @ /carts/<int:cart>",
        "1 GET /file @ /file",
        "1 GET /stream @ /stream",
    ];
    assert_requests(&shop, &requests);
    shop.assert_no_secret_was_sent();
}

#[test]
#[ignore = "needs Python's packages"]
fn a_late_or_broken_router_and_a_failed_or_cancelled_request_lose_no_event() {
    let collector = Collector::start(&[]);
    let output = python(&collector).args(["-m", "bare_apps"]).output();
    let (status, log) = output.map(|ran| (ran.status, text(&ran.stderr))).unwrap();
    assert!(status.success(), "{log}");
    let warnings = log.matches("cmdstat could not find a request's route");
    assert_eq!(warnings.count(), 1, "{log}");
    wait_for_goodbyes(&collector, 1);
    let expected = [
        "2 GET (unmatched) @ (unmatched) 503×2",
        "1 GET /failing @ /failing 500×1",
        "1 GET /long @ /long",
        "1 GET /slow @ /slow CancelledError×1",
        "2 SELECT ? @ (unmatched)",
        "3 SELECT ? @ -",
        "1 SELECT ? @ /failing",
        "1000 SELECT ? @ /long",
        "1 SELECT ? @ /slow",
        "1 SELECT ? @ /socket",
    ];
    assert_eq!(lines_by(&collector, "route", &[]), expected);
}
