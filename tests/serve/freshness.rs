//! The page never passes off old figures as live.

use super::browser::Browser;
use super::{COMMANDS, SEARCH, Server, calls, report, shop};
use crate::support::{Collector, signal};

const AGE: &str = "parseInt(document.querySelector('#age').textContent)";
const REQUESTS: &str = "performance.getEntriesByType('resource').length";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_age_is_true_while_paused_while_text_is_selected_and_while_the_server_hangs() {
    let mut collector = shop(&[]);
    let (server, browser) = (Server::start(&collector, &[]), Browser::start());
    browser.open(&server.page(""));
    browser.wait_for_texts("#state", &["Live"]);

    browser.click("//*[@id='pause']");
    report(&collector, &calls(1, "newer", 9000.0, "web"));
    browser.wait_until(&format!("{AGE} >= 2"));
    let requests = browser.evaluate(REQUESTS);
    browser.wait_until(&format!("{AGE} >= 5"));
    assert_eq!(browser.evaluate(REQUESTS), requests);
    assert_eq!(browser.texts("#state"), ["Paused"]);
    assert_eq!(browser.texts(COMMANDS), ["slow", "failing", "frequent"]);
    browser.click("//*[@id='pause']");
    browser.wait_for_part(COMMANDS, "newer");

    signal(server.process.child.id(), "STOP");
    browser.wait_for_texts("#state", &["Behind"]);
    signal(server.process.child.id(), "CONT");
    report(&collector, &calls(1, "newest", 1.0, "web"));
    browser.wait_for_part(COMMANDS, "newest");
    browser.wait_for_texts("#state", &["Live"]);

    browser.write(SEARCH, "new");
    browser.wait_for_texts(COMMANDS, &["newer", "newest"]);
    browser.evaluate("document.activeElement.select()");
    report(&collector, &calls(1, "news", 0.5, "web"));
    browser.wait_for_texts(COMMANDS, &["newer", "newest", "news"]);

    browser.evaluate("getSelection().selectAllChildren(document.querySelector('tbody code'))");
    browser.wait_for_texts("#state", &["Text selected"]);
    collector.stop();
    browser.wait_for_texts("#state", &["Collector stopped"]);
    assert_eq!(browser.evaluate("String(getSelection())"), "newer");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_first_screen_says_how_to_start_and_gives_way_to_the_figures() {
    let mut collector = Collector::stopped(&[]);
    let (server, browser) = (Server::start(&collector, &[]), Browser::start());
    browser.open(&server.page(""));
    browser.wait_for_texts(".welcome h1", &["No collector has started yet"]);
    let start = format!("cmdstat collect --dir {}", collector.dir.display());
    assert_eq!(browser.texts(".sample pre")[0], start);
    assert_eq!(browser.texts(".bad"), [""; 0]);
    collector.restart();
    browser.wait_for_texts(".welcome h1", &["No command has been reported yet"]);
    report(&collector, &calls(1, "first", 1.0, ""));
    browser.wait_for_texts(COMMANDS, &["first"]);
    assert_eq!(browser.texts(".welcome"), [""; 0]);

    browser.open(&server.page("since=2020-03-01T12:00:00Z&until=2020-03-01T13:00:00Z"));
    browser.wait_for_part(".empty", "History has nothing of this period: it begins at");
    browser.wait_for_part(".heading p", "Mar ");
    browser.click("//nav/a[.='Changes']");
    browser.wait_for_part(".empty", "Nothing to compare");
}
