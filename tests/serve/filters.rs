//! Filters apply to everything on the page and in the report file, and say so.

use std::time::Duration;

use cmdstat_client::{Activity, Labels, State};
use serde_json::json;

use super::browser::Browser;
use super::{COMMANDS, SEARCH, Server, TILES, calls, report, report_file, shop};
use crate::support::Collector;
use crate::support::incident::{self, HOLDER, QUEUED};

/// Reads the chart's steps with the keyboard, and adds up the calls that their tooltips give.
const CHARTED_CALLS: &str = "(() => {
    const plot = document.querySelector('.plot');
    const press = (key) => plot.dispatchEvent(new KeyboardEvent('keydown', { key }));
    const steps = new Map();
    press('Home');
    for (let step = 0; step < 130; step++, press('ArrowRight')) {
        const rates = [...plot.querySelectorAll('.tip b')].map((rate) => parseFloat(rate.textContent));
        steps.set(plot.querySelector('.tip p').textContent, rates.reduce((a, b) => a + b, 0));
    }
    return [...steps.values()].reduce((a, b) => a + b, 0);
})()";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn cards_shares_and_the_chart_follow_the_filters_and_a_file_names_them() {
    let browser = Browser::start();
    let collector = shop(&["--history-period", "1s"]);
    let small = (0..300).flat_map(|number| calls(1, &format!("small {number}"), 1.0, "many"));
    report(&collector, &Vec::from_iter(small));
    let server = Server::start(&collector, &[]);
    browser.open(&server.page("service=many&load=calls"));
    browser.wait_for_texts(TILES, &["300", "300 ms", "1.00 ms", "0", "0"]);
    // A step lasts a second, so its rate is its calls.
    assert_eq!(browser.evaluate(CHARTED_CALLS), 300);

    browser.open(&server.page("service=api&sort=calls"));
    browser.wait_for_texts(COMMANDS, &["frequent", "failing"]);
    let link = browser.evaluate("document.querySelector('a[download]').search");
    let download = server.get(&format!("/report.html{}", link.as_str().unwrap()));
    let file = collector.temp.path().join("download.html");
    std::fs::write(&file, download.body).unwrap();
    for url in [
        server.page("service=api&sort=calls"),
        format!("file://{}", file.display()),
    ] {
        browser.open(&url);
        browser.wait_for_texts(TILES, &["14", "410 ms", "29.3 ms", "1", "0"]);
        assert_eq!(browser.texts(".chip b"), ["api"]);
        assert_eq!(browser.texts("th[aria-sort]"), ["Calls"]);
        assert_eq!(browser.texts(".share"), ["2.4%", "97.6%"]);
        browser.write(SEARCH, "ing fail");
        browser.wait_for_texts(TILES, &["4", "400 ms", "100 ms", "1", "0"]);
        assert_eq!(browser.texts(".share"), ["100%"]);
        assert_eq!(browser.texts(".plot .area").len(), 1);
    }
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn six_hundred_waiters_are_counted_and_their_blocker_comes_first() {
    let collector = Collector::start(&[]);
    let client = incident::client(&collector);
    let holder = Activity::new(State::IdleInTransaction).command(HOLDER);
    let waiter = Activity::new(State::Active)
        .command(QUEUED)
        .blocked_by(&[1]);
    let waiter = waiter
        .waiting_for("Lock:relation")
        .waiting(Duration::from_secs(1));
    let _backends = Vec::from_iter((1..=601).map(|pid| {
        let backend = client.backend(Labels::new().pid(pid).service("db"));
        backend.set_activity(if pid == 1 { holder } else { waiter });
        backend
    }));
    let (server, browser) = (Server::start(&collector, &[]), Browser::start());
    browser.open(&server.page("view=activity"));
    browser.wait_for_texts(TILES, &["600", "600", "600", "1", "0"]);
    assert_eq!(browser.texts("h2")[0], "pid 1 blocks 600 backends");
    assert_eq!(browser.texts(COMMANDS)[0], HOLDER);

    browser.open(&(report_file(&collector, &["--service", "other"]) + "#view=activity"));
    browser.wait_for_texts(".empty", &["No backend matches the filters."]);
    let hidden = "The filters hide 601 of 601 backends; 600 of all are blocked";
    assert_eq!(browser.texts("footer"), [hidden]);
}
