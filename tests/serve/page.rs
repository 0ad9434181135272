//! The page and the report file, in a real browser.

use std::fs;
use std::time::Duration;

use cmdstat_client::{Activity, Command, Dialect, Labels, State};
use serde_json::json;

use super::browser::Browser;
use super::{COMMANDS, SEARCH, Server, TOKEN, calls, report, shop};
use crate::support::wait_for;

const MARKUP: &str = "</script><!--<b id=x>&amp;\"'\u{1b}[31m\u{202e}";
const MARKUP_SHOWN: &str = r#"</script><!--<b id=x>&amp;"'\u{1b}[31m\u{202e}"#;

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_page_sorts_searches_zooms_refreshes_and_keeps_its_state_in_the_link() {
    let mut collector = shop(&["--history-period", "1s"]);
    let mut command = Server::command(&collector);
    let server = Server::start_as(&collector, command.env("CMDSTAT_TOKEN", TOKEN));
    let browser = Browser::start();
    browser.open(&format!("http://me:{TOKEN}@{}/", server.address));
    browser.wait_for_texts(COMMANDS, &["slow", "failing", "frequent"]);
    assert_eq!(
        browser.texts(".tile dt + dd"),
        ["36", "1.43 s", "39.7 ms", "1", "0"]
    );
    assert_eq!(browser.texts(".plot .area:not([d=''])").len(), 3);

    browser.click("//th/button[.='Calls']");
    browser.wait_for_texts(COMMANDS, &["frequent", "failing", "slow"]);
    browser.write(SEARCH, "F");
    browser.wait_for_texts(COMMANDS, &["frequent", "failing"]);
    browser.click("//button[.='1h']");
    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.click("//*[@id='theme']");
    browser.reload();
    browser.wait_for_texts(COMMANDS, &["frequent", "failing"]);
    assert_eq!(browser.texts(".range [aria-pressed=true]"), ["1h"]);
    assert_ne!(background(), light);

    report(&collector, &calls(50, "fresh", 1.0, "web"));
    browser.wait_for_texts(COMMANDS, &["fresh", "frequent", "failing"]);
    // Past the right edge, since a young chart has all its bars in its last few pixels.
    browser.drag("//*[contains(@class, 'plot')]", -580, 620);
    browser.wait_for_texts(".range [aria-pressed=true]", &["Custom"]);
    browser.click("//a[.='failing']");
    browser.wait_for_texts(".source", &["failing"]);
    browser.wait_for_texts("td[data-name=Code]", &["57014 query_canceled"]);
    assert_eq!(browser.texts(".plot .line:not([d=''])").len(), 3);
    assert_eq!(browser.complaints(), json!([]));

    collector.stop();
    browser.wait_for_texts("#state", &["Collector stopped"]);
    drop(server);
    browser.wait_for_texts("#state", &["Out of date"]);
    assert_eq!(browser.texts(".source"), ["failing"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn markup_and_escapes_stay_text_on_the_page_and_in_the_file() {
    let collector = shop(&[]);
    let mut event = calls(1, MARKUP, 9000.0, MARKUP);
    (event[0]["error"], event[0]["counters"]) = ("<b id=x>".into(), json!({"<i id=x>": 1}));
    report(&collector, &event);
    let client = collector.client();
    let backend = client.backend(Labels::new().application(MARKUP).dialect(Dialect::Raw));
    let activity = Activity::new(State::Active).command(Command::from(MARKUP));
    backend.set_activity(
        activity
            .running_for(Duration::from_secs(5))
            .waiting_for("<b id=x>"),
    );
    collector.wait_until("the backend", |snapshot| {
        snapshot
            .backends
            .iter()
            .any(|backend| !backend.wait.is_empty())
    });
    let file = collector.temp.path().join("report.html");
    fs::write(
        &file,
        collector
            .read(&["report", "--format", "html", "--by", "service"])
            .stdout,
    )
    .unwrap();
    let (server, browser) = (Server::start(&collector, &[]), Browser::start());

    for url in [
        format!("http://{}/", server.address),
        format!("file://{}", file.display()),
    ] {
        let shows = |selector: &str, text: &str| {
            wait_for(text, || {
                browser
                    .texts(selector)
                    .iter()
                    .position(|shown| shown == text)
            });
            assert_eq!(browser.texts("#x"), [""; 0]);
        };
        browser.open(&url);
        browser.wait_for_texts(COMMANDS, &[MARKUP_SHOWN, "slow", "failing", "frequent"]);
        browser.click("//th/button[.='Calls']");
        browser.wait_for_texts(COMMANDS, &["frequent", "failing", "slow", MARKUP_SHOWN]);
        browser.write(SEARCH, "<b id");
        browser.wait_for_texts(COMMANDS, &[MARKUP_SHOWN]);
        browser.click("//tbody//a");
        shows(".source", MARKUP_SHOWN);
        shows("td", "<i id=x>");
        shows("td", MARKUP_SHOWN);
        browser.click("//nav/a[.='Errors']");
        shows("td[data-name=Code]", "<b id=x>");
        browser.click("//nav/a[.='Activity']");
        shows("td .badge", "<b id=x>");
        shows(COMMANDS, MARKUP_SHOWN);
        browser.click("//nav/a[.='Ledger']");
        shows(".tile dt + dd", "37");
        assert_eq!(browser.complaints(), json!([]), "{url}");
    }
    assert_eq!(
        browser.evaluate("performance.getEntriesByType('resource').length"),
        0
    );

    // A saved snapshot has no history, so its file has no empty charts.
    let (dir, file) = (
        collector.dir.to_str().unwrap(),
        file.with_file_name("saved.html"),
    );
    fs::write(
        &file,
        collector.read(&["report", dir, "--format", "html"]).stdout,
    )
    .unwrap();
    browser.open(&format!("file://{}", file.display()));
    browser.wait_for_texts("h2", &["Top commands"]);
    browser.click("//a[.='slow']");
    browser.wait_for_texts(".source", &["slow"]);
    assert_eq!(browser.texts(".card:not([hidden]) .plot").len(), 1);
    assert_eq!(browser.complaints(), json!([]));
}
