//! The views of callers and of causes, on the page and in the report file.

use std::time::Duration;

use cmdstat_client::{Activity, Labels, State};
use serde_json::json;

use super::browser::Browser;
use super::{COMMANDS, Server, TILES, next_step, report_file};
use crate::support::Collector;
use crate::support::incident::{self, ALTER, BY_EMAIL, HOLDER, QUEUED, TRANSFER};
use crate::support::shop::{self, PRODUCT};

const SESSION: &str = "SELECT ? FROM session";

/// The cells of one column.
fn column(name: &str) -> String {
    format!("td[data-name='{name}']")
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_route_shows_its_statements_and_requests_are_never_added_to_them() {
    let collector = Collector::start(&[]);
    let client = collector.client();
    collector.wait_for_calls(shop::serve(&client, "web", 12) + shop::serve(&client, "admin", 6));
    let (server, browser) = (Server::start(&collector, &[]), Browser::start());
    for url in [report_file(&collector, &[]), server.page("")] {
        browser.open(&url);
        browser.wait_for_texts(TILES, &["240", "240 ms", "1.00 ms", "0", "0"]);
        browser.wait_for_texts(&column("Share of time"), &["83.3%", "16.7%"]);
        browser.wait_for_texts(&column("Calls per request"), &["9"]);
        browser.click("//button[.='Requests']");
        browser.wait_for_texts(TILES, &["40", "4.00 s", "100 ms", "0", "0"]);
        browser.click("//a[starts-with(., 'GET /cart')]");
        browser.wait_for_texts(COMMANDS, &[PRODUCT, SESSION]);

        browser.click("//nav/a[.='Commands']");
        browser.click("//button[.='Statements']");
        browser.click("//nav/a[.='Callers']");
        browser.wait_for_texts(&column("Route"), &["/cartlikely N+1", "/home"]);
        assert_eq!(browser.texts(&column("Calls per request")), ["10", "2"]);
        browser.click("//a[.='/cart']");
        browser.wait_for_texts("h1", &["Route /cart"]);
        assert_eq!(browser.texts(TILES), ["20", "100 ms", "10", "200 ms", "0"]);
        assert_eq!(browser.texts(COMMANDS), [PRODUCT, SESSION]);
        assert_eq!(browser.texts(&column("Calls per request")), ["N+1 9", " 1"]);
        assert_eq!(browser.texts(&column("Of request time")), ["9.0%", "1.0%"]);

        browser.click("//button[@aria-label='Remove the filter on route']");
        browser.wait_for_texts("h1", &["Commands"]);
        browser.click("//option[.='By application']");
        browser.wait_for_texts(".legend > span", &["web", "admin"]);
        browser.click(&format!("//a[.='{PRODUCT}']"));
        browser.wait_for_texts(&column("Route"), &["/cart", "/cart", "/home", "/home"]);
        assert_eq!(browser.texts(&column("Application"))[..2], ["web", "admin"]);
        assert_eq!(browser.complaints(), json!([]), "{url}");
    }
    browser.open(&server.page("search=product"));
    browser.click("//option[.='Split by application']");
    browser.wait_for_texts(&column("Calls"), &["130", "70"]);
    browser.click("//optgroup[@label='route']/option[.='/home']");
    browser.wait_for_texts(&column("Calls"), &["10", "10"]);
    assert_eq!(browser.texts(".chip b"), ["/home"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_pile_up_shows_while_it_lasts_and_afterwards() {
    let collector = Collector::start(&[]);
    let (server, browser) = (Server::start(&collector, &[]), Browser::start());
    let tree = "tr:has(.root, .branch) code";
    incident::pile_up(&collector, || {
        for url in [report_file(&collector, &[]), server.page("")] {
            browser.open(&url);
            browser.wait_for_part("#blocked", "behind pid 11 (psql)");
            assert_eq!(browser.texts(".plot .area").len(), 2);
            assert_eq!(browser.texts(&column("Time so far")), ["4.00 s", "4.00 s"]);
            browser.click("//a[.='See who waits']");
            browser.wait_for_texts(tree, &[HOLDER, ALTER, QUEUED]);
            assert_eq!(browser.texts(&column("Client"))[0], "10.0.0.7");
            let waited = browser.texts(&column("Has waited"));
            assert!(
                waited[0].is_empty() && waited[2].ends_with('s'),
                "{waited:?}"
            );
        }
    });
    for url in [report_file(&collector, &[]), server.page("")] {
        browser.open(&url);
        browser.click(&format!("//a[.='{ALTER}']"));
        browser.wait_for_texts(&column("Wait"), &["Lock:relation"]);
        browser.wait_for_texts(".episode header b", &["pid 11 (psql) blocked 2 backends"]);
        browser.click("//nav/a[.='Waits']");
        browser.wait_for_texts(".legend > span", &["Lock:relation"]);
        assert_eq!(browser.texts(".episode code"), [HOLDER, ALTER, QUEUED]);
        assert_eq!(browser.texts(&column("Process")), ["12", "11"]);
    }
    browser.click("//a[.='Look back']");
    browser.wait_for_texts(tree, &[HOLDER, ALTER, QUEUED]);
    browser.click("//button[.='Now']");
    browser.wait_for_texts(".empty", &["No backend is connected."]);
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn activity_names_other_processes_and_aborted_transactions_and_links_no_cut_text() {
    let collector = Collector::start(&[]);
    let (client, active) = (incident::client(&collector), Activity::new(State::Active));
    let running = |seconds| active.running_for(Duration::from_secs(seconds));
    let activities = [
        running(9).command("SELECT a, b, c, d").cut(true),
        running(5).kind("autovacuum worker"),
        Activity::new(State::IdleInTransaction)
            .command(HOLDER)
            .aborted(true),
    ];
    let _backends = activities.map(|activity| {
        let backend = client.backend(Labels::new().service("db"));
        backend.set_activity(activity);
        backend
    });
    let (server, browser) = (Server::start(&collector, &[]), Browser::start());
    browser.open(&server.page("view=activity&since=6h&service=db&tag.route=x"));
    browser.wait_for_texts(".command .badge", &["text cut", "autovacuum worker"]);
    browser.wait_for_part(&column("State"), "idle in transaction (aborted)");
    assert_eq!(browser.texts("a.command"), [HOLDER]);
    // A link carries the filter that the view shows, and neither the period nor the tag.
    assert_eq!(browser.texts(".chip b"), ["db"]);
    let link = browser.evaluate("document.querySelector('a.command').hash");
    assert!(
        link.as_str().unwrap().starts_with("#service=db&command="),
        "{link}"
    );
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn changes_plans_counters_and_errors_are_shown_with_their_causes() {
    let collector = Collector::start(&["--history-period", "1s"]);
    let (browser, server) = (Browser::start(), Server::start(&collector, &[]));
    incident::work(&collector, false);
    let edge = next_step(&server);
    incident::work(&collector, true);
    // The period before is as long as the period after, so that must reach back to the start.
    let began = server.json("/api/v1/load")["edges"][0].take();
    crate::support::wait_for("two periods", || {
        let diff = server.get(&format!("/api/v1/diff?since={edge}")).json();
        (diff["before"]["calls"] == 300).then_some(())
    });
    let changed_nodes = ["Index Scan using by_email on users", "Seq Scan on users"];
    let since = format!("--since={edge}");
    for url in [
        report_file(&collector, &[&since]),
        server.page(&format!("since={edge}")),
    ] {
        browser.open(&url);
        browser.click("//nav/a[.='Changes']");
        browser.wait_for_texts(".change mark", &changed_nodes);
        assert_eq!(browser.texts(".change .command")[0], BY_EMAIL);
        browser.wait_for_part(".reasons li", "plan changed");
        browser.wait_for_part(".reasons li", "40P01 deadlock_detected");

        browser.click("//nav/a[.='Errors']");
        browser.wait_for_texts(".legend > span", &["40P01 deadlock_detected"]);
        assert_eq!(browser.texts(&column("Of its calls")), ["50.0%"]);

        browser.click("//nav/a[.='Commands']");
        browser.click("//button[.='Resources']");
        browser.click("//th/button[.='Read']");
        browser.wait_for_texts("th[aria-sort]", &["Read"]);
        assert_eq!(browser.texts(&column("Read")), ["234.4 MiB", "–", "–"]);
        assert_eq!(browser.texts(&column("Read time"))[0], "90.0 ms");
        assert_eq!(browser.texts(&column("Hit ratio"))[0], "75.0%");
    }
    browser.click("//nav/a[.='Errors']");
    browser.click("//a[.='40P01 deadlock_detected']");
    browser.wait_for_texts(".chip b", &["40P01"]);
    browser.click("//nav/a[.='Commands']");
    browser.wait_for_texts("h1", &["Commands"]);
    assert_eq!(browser.texts(COMMANDS), [TRANSFER]);

    browser.open(&server.page(&format!("since={}", began.as_str().unwrap())));
    browser.click(&format!("//a[.='{BY_EMAIL}']"));
    browser.wait_for_texts(".plan mark", &changed_nodes);
    let means = format!(".card:has(.plans) {}", column("Mean"));
    assert_eq!(browser.texts(&means), ["300 ms", "1.00 ms"]);
    assert_eq!(browser.texts(&column("Per call"))[0], "3.5 MiB");
    // Each of the two bursts has no neighbour, on three percentiles and on one counter.
    assert!(browser.texts(".plot .dot").len() >= 4);
    assert_eq!(browser.complaints(), json!([]));
}
