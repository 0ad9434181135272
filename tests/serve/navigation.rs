//! Finding one's way on the page: by Back, by keyboard, by touch, and on a narrow screen.

use serde_json::json;

use super::browser::Browser;
use super::{COMMANDS, SEARCH, Server, calls, next_step, report, shop};
use crate::support::Collector;

const PLOT: &str = "//*[@tabindex='0'][contains(@class, 'plot')]";
/// WebDriver's codes of keys. Shift stays down until the text ends.
const HOME: &str = "\u{e011}";
const END: &str = "\u{e010}";
const SHIFT: &str = "\u{e008}";
const ENTER: &str = "\u{e007}";

/// The colour beside a command in the table.
fn color_of(browser: &Browser, command: &str) -> serde_json::Value {
    let swatch = format!("document.querySelector('a[title={command}] .swatch')");
    browser.evaluate(&format!("getComputedStyle({swatch}).backgroundColor"))
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn back_restores_the_search_and_the_scroll_and_a_refresh_keeps_the_focus() {
    let collector = shop(&[]);
    let small = (0..1100).flat_map(|number| calls(1, &format!("small {number}"), 1.0, ""));
    report(&collector, &Vec::from_iter(small));
    let (server, browser) = (Server::start(&collector, &[]), Browser::start());
    browser.open(&server.page(""));
    browser.click("//button[.='1h']");
    browser.write(SEARCH, "slow");
    browser.wait_for_texts(COMMANDS, &["slow"]);
    browser.back();
    browser.wait_for_part(COMMANDS, "frequent");
    assert_eq!(
        browser.evaluate("document.querySelector('[type=search]').value"),
        ""
    );

    browser.evaluate("document.querySelector('a[title=failing]').focus()");
    report(&collector, &calls(1, "newer", 9000.0, ""));
    browser.wait_for_part(COMMANDS, "newer");
    assert_eq!(
        browser.evaluate("document.activeElement.textContent"),
        "failing"
    );

    browser.evaluate("scrollTo(0, 900)");
    browser.evaluate("document.querySelectorAll('a.command')[30].click()");
    browser.wait_for_part(".source", "small");
    assert_eq!(browser.evaluate("scrollY"), 0);
    browser.back();
    browser.wait_until("scrollY === 900");

    browser.open(&server.page("limit=1000"));
    browser.wait_for_part("footer", "104 more commands");
    browser.click("//button[.='Show more']");
    browser.wait_until("document.querySelectorAll('tbody tr').length === 1104");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_chart_is_read_by_keyboard_and_touch_and_a_zoom_keeps_its_colours_and_its_seconds() {
    let collector = shop(&["--history-period", "1s"]);
    let (server, browser) = (Server::start(&collector, &[]), Browser::start());
    let edge = next_step(&server);
    report(&collector, &calls(1, "frequent", 1.0, "web"));
    browser.open(&server.page(""));
    browser.wait_for_texts(COMMANDS, &["slow", "failing", "frequent"]);
    let color = color_of(&browser, "frequent");
    assert_ne!(color, color_of(&browser, "slow"));

    let tip = ".tip:not([hidden]) p";
    browser.tap(PLOT);
    browser.wait_for_part(tip, " – ");
    browser.write(PLOT, HOME);
    let first = browser.texts(tip);
    browser.write(PLOT, END);
    assert_ne!(browser.texts(tip), first);

    browser.open(&server.page(&format!("since={edge}")));
    browser.wait_for_texts(COMMANDS, &["frequent"]);
    assert_eq!(color_of(&browser, "frequent"), color);
    browser.write(PLOT, &format!("{END}{SHIFT}{HOME}{ENTER}"));
    browser.wait_until("location.hash.includes('until=')");
    let (zoomed, entries) = (
        browser.evaluate("location.hash"),
        browser.evaluate("history.length"),
    );
    browser.click("//button[.='Custom']");
    browser.click("//button[.='Apply']");
    browser.wait_until("document.querySelector('.range form').hidden");
    assert_eq!(browser.evaluate("location.hash"), zoomed);
    assert_eq!(browser.evaluate("history.length"), entries);
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_orm_statement_is_told_apart_found_laid_out_and_copied_and_no_column_is_out_of_sight() {
    let collector = Collector::start(&[]);
    let columns = Vec::from_iter((0..20).map(|number| format!(r#""customer"."field{number}""#)));
    let statement = |key: &str| {
        format!(
            r#"SELECT {} FROM "customer" WHERE "customer"."{key}" = 'x'"#,
            columns.join(", ")
        )
    };
    let events = [("email", 2), ("phone", 1)].map(|(key, duration_ms)| {
        json!({"command": statement(key), "duration_ms": duration_ms, "user": "anna", "application": "web"})
    });
    report(&collector, &events);
    let client = collector.client();
    let backend = client.backend(
        cmdstat_client::Labels::new()
            .user("anna")
            .application("web"),
    );
    let running = cmdstat_client::Activity::new(cmdstat_client::State::Active);
    backend.set_activity(running.command(&statement("email")));
    let (server, browser) = (Server::start(&collector, &[]), Browser::start());
    let short = ["email", "phone"]
        .map(|key| format!("SELECT field0, field1, … FROM customer WHERE {key} = ?"));

    for width in [390, 1024] {
        browser.set_width(width);
        for (route, column) in [
            ("", "Rows"),
            ("view=activity", "User"),
            ("view=activity", "Application"),
        ] {
            browser.open(&server.page(route));
            browser.wait_until(&format!(
                "document.querySelector('td[data-name={column}]')?.offsetWidth > 0"
            ));
            browser.wait_until(
                "[...document.querySelectorAll('td')].every((cell) => cell.getBoundingClientRect().right <= innerWidth) \
                 && document.documentElement.scrollWidth <= innerWidth",
            );
        }
    }
    browser.open(&server.page(""));
    browser.wait_for_texts(COMMANDS, &[&short[0], &short[1]]);
    browser.write(SEARCH, r#"WHERE "customer"."phone" = '555'"#);
    browser.wait_for_texts(COMMANDS, &[&short[1]]);
    browser.click("//tbody//a");
    browser.wait_for_part(".source", "\nFROM");
    browser.devtools(
        "Browser.grantPermissions",
        json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
    );
    browser.click("//button[.='Copy']");
    browser.evaluate(
        "void setInterval(async () => (window.pasted = await navigator.clipboard.readText()), 50)",
    );
    browser.wait_until("window.pasted === document.querySelector('.source').textContent");
}
