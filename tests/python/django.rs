//! Django, under gunicorn and uvicorn and in a management command.

use std::fs;

use super::shop::{LINES, Server, Shop};
use super::{example, lines_by, python, row_of, run_cleanly, wait_for_goodbyes};
use crate::support::Collector;

/// The project's settings end with the lines of the package's page.
fn django_shop() -> Shop {
    let shop = Shop::open();
    let settings = "from django_shop.settings import *\n".to_owned() + &example("settings.py");
    fs::write(shop.collector.temp.path().join("settings.py"), settings).unwrap();
    shop
}

/// Visits every view, ends the server, and checks all that was reported.
fn visit(mut shop: Shop, server: Server, senders: usize) {
    server.get_totals(&["/carts/1/", "/carts/2/", "/old/3.json", "/async/1/"], 10);
    assert_eq!(server.request("GET /stream/", 200), "123456");
    assert_eq!(server.request("GET /file/", 200), "a receipt");
    server.request("POST /order/", 200);
    server.request("POST /coupon/", 500);
    server.request("GET /hunter/a", 404);
    server.request("PURGE /hunter/b", 404);

    let mut blocker = shop.cluster.connect();
    blocker.run("BEGIN; LOCK product");
    std::thread::scope(|scope| {
        scope.spawn(|| server.request("GET /carts/1/", 200));
        shop.wait_for_activity("active", "price");
        blocker.run("COMMIT");
    });
    server.stop();
    wait_for_goodbyes(&shop.collector, senders);

    shop.assert_same_as_server();
    shop.assert_n_plus_one("/carts/<int:cart>/", 21);
    shop.assert_n_plus_one("/old/<cart>.json", 10);
    shop.assert_n_plus_one("/async/<int:cart>/", 10);
    shop.assert_n_plus_one("/stream/", 1);
    let lines = |flags: &[&str]| lines_by(&shop.collector, "route", flags);
    let requests = [
        "1 GET (unmatched) @ (unmatched)",
        "10 GET /async/?/ @ /async/<int:cart>/",
        "21 GET /carts/?/ @ /carts/<int:cart>/",
        "1 GET /file/ @ /file/",
        "10 GET /old/?.json @ /old/<cart>.json",
        "1 GET /stream/ @ /stream/",
        "1 OTHER (unmatched) @ (unmatched)",
        "1 POST /coupon/ @ /coupon/ 500×1",
        "1 POST /order/ @ /order/",
    ];
    assert_eq!(lines(&["--dialect", "http"]), requests);
    // A middleware runs this one before Django has chosen a view.
    let before_routing = lines(&["--match", "visitor"]);
    assert_eq!(before_routing.len(), 8, "{before_routing:#?}");
    assert!(before_routing.contains(&"21 SELECT ? AS visitor @ /carts/<int:cart>/".into()));
    assert!(before_routing.contains(&"2 SELECT ? AS visitor @ (unmatched)".into()));
    let commits = ["1 COMMIT @ /coupon/ 23505×1", "1 COMMIT @ /order/"];
    assert_eq!(lines(&["--match", "COMMIT"]), commits);
    assert_eq!(lines(&["--match", "SAVEPOINT"]).len(), 3);
    let duplicate = row_of(&shop.collector, "INSERT INTO \"product\"", &[]);
    assert_eq!(duplicate["errors_by_code"]["23505"], 1);
    assert_eq!(row_of(&shop.collector, "UPDATE", &[])["rows"], LINES);
    shop.assert_no_secret_was_sent();
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn under_gunicorn_with_preload_and_recycled_workers_all_is_counted() {
    let shop = django_shop();
    let options = "--preload --workers 2 --max-requests 7 django_shop.wsgi";
    let server = Server::gunicorn(&shop, options);
    // The master, and a worker for each 7 of the 47 requests.
    visit(shop, server, 8);
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn in_threads_on_psycopg2_all_is_counted() {
    let shop = django_shop();
    // Django takes psycopg 2 if it cannot import 3.
    let hidden = shop.collector.temp.path().join("psycopg.py");
    fs::write(hidden, "raise ImportError").unwrap();
    let server = Server::gunicorn(&shop, "--threads 4 django_shop.wsgi");
    visit(shop, server, 1);
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn under_uvicorn_with_a_pool_all_is_counted() {
    let shop = django_shop();
    let server = Server::uvicorn(&shop, "--factory django_shop.asgi:pooled");
    visit(shop, server, 1);
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn under_uvicorn_within_the_asgi_middleware_and_over_reporting_psycopg_nothing_counts_twice() {
    let shop = django_shop();
    let server = Server::uvicorn(&shop, "--factory django_shop.asgi:doubled");
    visit(shop, server, 1);
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn a_management_command_is_a_job_on_each_of_its_databases() {
    let mut shop = django_shop();
    shop.run("django restock --settings settings");
    let lines = |dialect| lines_by(&shop.collector, "job", &["--dialect", dialect]);
    let of_postgres = [
        "1 ROLLBACK @ restock",
        "1 SELECT * FROM length(?) @ restock",
        "2 SELECT count(*) AS \"__count\" FROM \"product\" @ restock",
        "1 SELECT name FROM \"product\" WHERE name = ? @ restock",
        "1 UPDATE product SET price = ? WHERE id = ? @ restock",
    ];
    assert_eq!(lines("postgres"), of_postgres);
    let of_sqlite = [
        "1 BEGIN @ restock",
        "1 COMMIT @ restock",
        "1 CREATE TABLE notes (text) @ restock",
        "1 SELECT absent @ restock SQLITE_ERROR×1",
    ];
    assert_eq!(lines("sqlite"), of_sqlite);
    let notes = row_of(&shop.collector, "notes", &["--by", "database"]);
    assert_eq!(notes["database"], "notes.db");
    shop.assert_no_secret_was_sent();
}

#[test]
#[ignore = "needs Python's packages"]
fn regular_expressions_become_templates() {
    let script = r#"
from cmdstat.django._routes import route_of, template_of
from django.conf import settings
from django.urls import include, path, re_path, resolve
settings.configure(ROOT_URLCONF='__main__')
urlpatterns = [path('c++/$all(<int:id>)/', include([re_path(r'^(?P<page>[0-9]+)$', print)]))]
assert route_of(resolve('/c++/$all(1)/2')) == '/c++/$all(<int:id>)/<page>'
for route, template in [
    ("", "/"),
    ("a/<int:pk>/b.json", "/a/<int:pk>/b.json"),
    (r"^a/(?P<pk>[^/.]+)\.(?P<format>[a-z0-9]+)/?$", "/a/<pk>.<format>/"),
    (r"api/^(?P<code>(a|b){2}[)])/(\d+)\Z", "/api/<code>/<var>"),
    (r"^blog/(?:page-(?P<page>\d+)/)?$", "/blog/page-<page>/"),
    (r"^(?!admin/)files/[\w-]+/.*$", "/files/<var>/<var>"),
]:
    assert template_of(route) == template, template_of(route)
"#;
    let collector = Collector::start(&[]);
    run_cleanly(&mut python(&collector), script);
}
