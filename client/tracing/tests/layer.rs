//! What the layers report. `tests/axum_sqlx.rs` in the checkout runs the real sqlx.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::routing::get;
use cmdstat_client::Recorded;
use cmdstat_tracing::{Client, Dialect, Labels, RequestLayer, layer_with_tag_keys};
use tower_service::Service;
use tracing::field::Empty;
use tracing::{info_span, trace_span};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Identity, SubscriberExt};
use tracing_subscriber::{Layer, registry};

fn shop() -> Labels {
    Labels::new().service("shop")
}

/// The events of `work`, beside a layer that takes `INFO`, as a log does.
fn reported(work: impl FnOnce(&Client)) -> Vec<Recorded> {
    let (client, recorder) = Client::in_memory();
    let subscriber = (registry().with(layer_with_tag_keys(&client, shop(), &["tenant"])))
        .with(Identity::new().with_filter(LevelFilter::INFO));
    tracing::subscriber::with_default(subscriber, || work(&client));
    recorder.take()
}

/// Each event as its text, its tags and its error.
fn lines(events: &[Recorded]) -> Vec<String> {
    let line = |event: &Recorded| {
        let tags = event
            .tags
            .iter()
            .map(|(key, value)| format!(" {key}={value}"));
        let error = event.error.iter().map(|code| format!(" !{code}"));
        event.command.clone() + &String::from_iter(tags.chain(error))
    };
    events.iter().map(line).collect()
}

fn query(summary: &str, statement: &str) {
    tracing::debug!(
        target: "sqlx::query",
        summary,
        db.statement = statement,
        rows_affected = 3_u64,
        rows_returned = 2_u64,
        elapsed_secs = 0.25,
    );
}

#[test]
fn a_statement_of_sqlx_takes_the_innermost_value_of_each_tag() {
    let events = reported(|_| {
        query("COMMIT", "");
        let outer = trace_span!(
            "outer",
            http.route = Empty,
            job = "mail",
            tenant = 7,
            user = "x"
        );
        let _outer = outer.enter();
        let _inner = info_span!("unrelated").entered();
        let _innermost = info_span!("inner", job = %"retry").entered();
        outer.record("http.route", "/cart");
        query("SELECT a FROM b …", "\n\nSELECT a FROM b WHERE c\n");
    });
    let tagged = "SELECT a FROM b WHERE c route=/cart job=retry tenant=7";
    assert_eq!(lines(&events), ["COMMIT", tagged]);
    assert_eq!(
        (events[1].rows, events[1].duration),
        (3, Duration::from_millis(250))
    );
    assert_eq!(events[1].labels, shop());
}

#[test]
fn spans_with_old_and_new_names_give_their_labels_rows_and_errors() {
    let events = reported(|_| {
        info_span!(
            "old",
            db.system = "mysql",
            db.statement = "DO 1",
            db.name = "a",
            db.user = "u"
        );
        let new = trace_span!(
            "new",
            db.system.name = "redis",
            db.query.text = Empty,
            db.namespace = 2,
            db.response.returned_rows = Empty,
            db.response.status_code = Empty,
            otel.status_code = Empty,
            db.query.parameter.key = "secret",
        );
        new.record("db.query.text", "SET key secret");
        new.record("db.response.returned_rows", 4);
        new.record("db.response.status_code", "OOM");
        new.record("otel.status_code", "ERROR");
        drop(new);
        info_span!("connect", db.system = "postgresql");
        info_span!("err", db.statement = "DO 2").in_scope(|| tracing::error!(error = "secret"));
    });
    assert_eq!(lines(&events), ["DO 1", "SET !OOM", "DO 2 !error"]);
    assert_eq!(
        events[0].labels,
        shop().dialect(Dialect::Mysql).database("a").user("u")
    );
    assert_eq!(
        events[1].labels,
        shop().dialect(Dialect::Redis).database("2")
    );
    assert_eq!(events[1].rows, 4);
    assert!(!format!("{events:?}").contains("secret"));
}

#[test]
fn a_statement_in_several_spans_counts_once() {
    let events = reported(|_| {
        let _orm = info_span!("orm", db.statement = "outer").entered();
        info_span!("driver", db.statement = "inner");
        let span =
            info_span!("call", db.system = "sqlite", db.operation = "save", error.type = Empty);
        span.in_scope(|| ["first", "second"].map(|text| query(text, "")));
        span.record("error.type", "2067");
    });
    assert_eq!(lines(&events), ["inner", "first", "second !2067"]);
    assert_eq!(events[2].labels, shop().dialect(Dialect::Sqlite));
}

#[test]
fn a_span_that_names_no_command_gives_its_labels_and_holds_nothing_back() {
    let events = reported(|_| {
        let worker = info_span!("worker", db.name = "main", job = ?None::<u8>);
        worker.in_scope(|| query("COMMIT", ""));
        std::mem::forget(worker);
    });
    assert_eq!(lines(&events), ["COMMIT"]);
    assert_eq!(events[0].labels, shop().database("main"));
}

#[test]
fn debug_output_neither_quotes_a_statement_nor_fills_a_tag() {
    #[derive(Debug)]
    #[expect(dead_code)]
    struct SendMail {
        to: &'static str,
    }
    let (job, text) = (SendMail { to: "secret" }, "SELECT \"a\"\n, 'b\\'");
    let events = reported(|_| drop(info_span!("run", ?job, db.statement = ?text)));
    assert_eq!(lines(&events), [format!("{text} job=SendMail")]);
    let job = [job];
    let events = reported(|_| drop(info_span!("run", ?job, db.statement = "COMMIT")));
    assert_eq!(lines(&events), ["COMMIT"]);
}

#[test]
fn a_probe_for_another_level_hides_no_span() {
    let events = reported(|_| {
        for _ in 0..2 {
            assert!(tracing::enabled!(tracing::Level::INFO));
            info_span!("request", route = "/cart").in_scope(|| query("COMMIT", ""));
        }
    });
    assert_eq!(lines(&events), ["COMMIT route=/cart"; 2]);
}

#[test]
fn an_event_of_sqlx_that_cannot_be_read_is_counted_as_lost() {
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let client = Client::builder()
        .address(socket.local_addr().unwrap())
        .build()
        .unwrap();
    let subscriber = registry().with(cmdstat_tracing::layer(&client, shop()));
    tracing::subscriber::with_default(subscriber, || {
        tracing::info!(target: "sqlx::query", "SELECT 1; rows: 1, elapsed: 1ms");
    });
    assert_eq!(client.stats().dropped, 1);
}

#[test]
fn requests_are_reported_under_their_routes_with_their_outcomes() {
    let events = reported(|client| {
        let carts = Router::new().route("/{id}", get(async || query("SELECT", "")));
        let mut app: Router = Router::new()
            .nest("/carts", carts)
            .route("/broken", get(async || StatusCode::BAD_GATEWAY))
            .route("/gone", get(async || StatusCode::NOT_FOUND))
            .route("/stuck", get(std::future::pending::<()>))
            .fallback(async || StatusCode::OK)
            .layer(RequestLayer::new(client, shop().database("main")));
        for path in [
            "/carts/7?token=secret",
            "/broken",
            "/gone",
            "/stuck",
            "/.env",
        ] {
            let response = pin!(app.call(Request::get(path).body(Body::empty()).unwrap()));
            let poll = response.poll(&mut Context::from_waker(Waker::noop()));
            assert_eq!(poll.is_pending(), path == "/stuck");
        }
        let brew = Request::builder().method("BREW").uri("/gone");
        let response = pin!(app.call(brew.body(Body::empty()).unwrap()));
        assert!(
            response
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_ready()
        );
    });
    let expected = [
        "SELECT route=/carts/{id}",
        "GET /carts/{id} route=/carts/{id}",
        "GET /broken route=/broken !502",
        "GET /gone route=/gone",
        "GET /stuck route=/stuck !abandoned",
        "GET (unmatched) route=(unmatched)",
        "OTHER /gone route=/gone",
    ];
    assert_eq!(lines(&events), expected);
    assert_eq!(events[1].labels, shop().dialect(Dialect::Http));
}
