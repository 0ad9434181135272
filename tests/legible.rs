//! What the terminal's readers show of long statements, filters and periods.

use std::time::Duration;

use cmdstat_client::{Event, Labels};

use crate::support::{Collector, text, wait_for};

const CONDITIONS: [&str; 5] = [
    r#""email" = 'a@example.com'"#,
    r#""id" = 7"#,
    r#""name" LIKE 'b%'"#,
    r#""is_active" AND "shop_customer"."deleted_at" IS NULL AND "shop_customer"."country" = 'NL'"#,
    r#""is_active" AND "shop_customer"."deleted_at" IS NULL AND "shop_customer"."city" = 'Ede'"#,
];

fn django(condition: &str) -> String {
    let columns = [
        "id",
        "name",
        "email",
        "created_at",
        "is_active",
        "country",
        "city",
    ];
    let columns = columns.map(|column| format!(r#""shop_customer"."{column}""#));
    let columns = columns.join(", ");
    format!(r#"SELECT {columns} FROM "shop_customer" WHERE "shop_customer".{condition} LIMIT 21"#)
}

/// Five statements of 100 calls in `big`; in `pub`, 20 calls of 1 ms and a nested one of 3 s.
fn shop() -> Collector {
    let collector = Collector::start(&[]);
    let client = collector.client();
    let [big, small] = ["big", "pub"].map(|name| client.backend(Labels::new().database(name)));
    let ms = Duration::from_millis;
    for condition in CONDITIONS {
        (0..100).for_each(|_| big.record(Event::new(&django(condition), ms(2))));
    }
    (0..20).for_each(|_| small.record(Event::new("CALL tidy()", ms(1))));
    small.record(Event::new("DELETE FROM old", ms(3000)).nested(true));
    client.close();
    collector.wait_for_calls(521);
    collector
}

fn shown(collector: &Collector, columns: usize, args: &[&str]) -> (String, String) {
    let output = collector.read_at_width(columns, args);
    assert!(output.status.success(), "{output:?}");
    (text(&output.stdout), text(&output.stderr))
}

#[test]
fn an_orm_s_statements_can_be_told_apart_and_shown_by_their_short_id() {
    let collector = shop();
    for columns in [80, 120, 160] {
        let (table, _) = shown(&collector, columns, &["report"]);
        assert!(
            table.lines().all(|line| line.chars().count() <= columns),
            "{table}"
        );
        for condition in ["email =", "id = ?", "name LIKE", "country = ?", "city = ?"] {
            let row = table.lines().find(|line| line.contains(condition));
            let (start, _) = row.expect(&table).split_once("  SELECT").unwrap();
            let (details, _) = shown(&collector, 80, &["show", start.rsplit(' ').next().unwrap()]);
            assert!(details.replace('"', "").contains(condition), "{details}");
            assert!(
                details.contains("\nFROM \"shop_customer\"\nWHERE "),
                "{details}"
            );
        }
    }
    let short = collector.json(&["report", "--search", &django(CONDITIONS[0])]);
    assert_eq!(short["selected"]["commands"], 1);
    assert_eq!(
        short["commands"][0]["short"],
        "SELECT id, name, email, created_at, is_active, country, city FROM shop_customer WHERE email = ? LIMIT ?"
    );
    let (details, _) = shown(&collector, 80, &["show", "like customer"]);
    assert!(details.contains("LIKE ?"), "{details}");
}

#[test]
fn the_heading_the_shares_and_the_footer_are_of_what_the_filter_lets_through() {
    let collector = shop();
    let (table, _) = shown(&collector, 200, &["report", "--database", "pub"]);
    assert!(
        table.starts_with("21 calls, 20.0 ms in all, 3.00 s nested, since"),
        "{table}"
    );
    assert_eq!(table.lines().nth(1), Some("only database pub"));
    let call = table.lines().find(|line| line.contains("tidy")).unwrap();
    assert!(call.contains(" 100% "), "{table}");
    let (table, _) = shown(
        &collector,
        200,
        &[
            "report",
            "--database",
            "pub",
            "--sort",
            "calls",
            "--limit",
            "1",
        ],
    );
    assert!(
        table.contains("1 more command: 1 call (4.8%), 3.00 s nested;"),
        "{table}"
    );
    // The released fields are of the whole collector.
    let report = collector.json(&["report", "--database", "pub"]);
    assert_eq!(
        [&report["totals"]["calls"], &report["selected"]["calls"]],
        [521, 21]
    );
}

#[test]
fn a_period_gets_a_note_only_if_its_bounds_would_surprise() {
    let collector = shop();
    for since in ["15m", "1d"] {
        let (table, notes) = shown(&collector, 200, &["report", "--since", since]);
        assert!(
            table.starts_with("521 calls") && notes.is_empty(),
            "{table}{notes}"
        );
    }
    // A second gets the whole of the period that it touches.
    let backend = collector.client().backend(Labels::new());
    wait_for("a note on the bounds", || {
        backend.record(Event::new("SELECT 1", Duration::from_millis(1)));
        let (_, notes) = shown(&collector, 200, &["report", "--since", "1s"]);
        notes.contains("in whole periods").then_some(())
    });
    let long_ago = [
        "report",
        "--since",
        "2020-03-04 10:00",
        "--until",
        "2020-03-04 11:00",
    ];
    let (table, notes) = shown(&collector, 200, &long_ago);
    assert!(
        table.contains("from 2020-03-04 10:00:00 to 11:00:00"),
        "{table}"
    );
    assert!(
        notes.contains("history has nothing of that time: it begins at"),
        "{notes}"
    );
    let (details, _) = shown(&collector, 200, &["show", "tidy", "--since", "1h"]);
    assert!(
        !details
            .lines()
            .any(|line| line.split_whitespace().nth(1) == Some("0")),
        "{details}"
    );
}
