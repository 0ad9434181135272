use proptest::prelude::{ProptestConfig, prop, proptest};
use proptest::test_runner::RngSeed;

use super::{abridge, lay_out, tell_apart};
use crate::model::human::width_of;

const COLUMNS: &str = r#""shop_customer"."id", "shop_customer"."name", "shop_customer"."email", "shop_customer"."created_at", "shop_customer"."is_active""#;

fn django(rest: &str) -> String {
    format!(r#"SELECT {COLUMNS} FROM "shop_customer" {rest}"#)
}

#[test]
fn what_statements_have_in_common_goes_first() {
    let text = django(r#"WHERE "shop_customer"."email" = ?"#);
    for (width, short) in [
        (999, &*text),
        (
            90,
            "SELECT id, name, email, created_at, is_active FROM shop_customer WHERE email = ?",
        ),
        (60, "SELECT id, name, … FROM shop_customer WHERE email = ?"),
        (45, "SELECT … FROM shop_customer WHERE email = ?"),
        (24, "SELECT … FROM shop_cust…"),
    ] {
        assert_eq!(abridge(&text, width), short);
    }
}

#[test]
fn each_kind_of_statement_keeps_its_table_and_its_condition() {
    let join = r#"INNER JOIN "shop_order" ON ("shop_customer"."id" = "shop_order"."customer_id") WHERE ("shop_order"."total" > ? AND "shop_customer"."is_active")"#;
    for (text, width, short) in [
        (
            &*django(join),
            80,
            "SELECT … FROM shop_customer JOIN shop_order … WHERE total > ? AND is_active",
        ),
        (
            &django(join),
            60,
            "SELECT … FROM shop_customer … WHERE total > ? AND is_active",
        ),
        (
            r#"SELECT count(*) AS "n" FROM "public"."shop_order" WHERE "shop_order"."paid""#,
            56,
            "SELECT count(*) AS n FROM public.shop_order WHERE paid",
        ),
        (
            r#"UPDATE "shop_order" SET "paid" = ?, "total" = ?, "note" = ? WHERE "shop_order"."id" = ?"#,
            50,
            "UPDATE shop_order SET paid = ?, … WHERE id = ?",
        ),
        (
            "INSERT INTO `orders` (`customer_id`, `total`, `created_at`) VALUES (...) RETURNING `id`",
            50,
            "INSERT INTO orders (…) VALUES (...) RETURNING id",
        ),
        (
            r#"SELECT "Odd Name" FROM "t" WHERE "t"."a" IS DISTINCT FROM ?"#,
            55,
            r#"SELECT "Odd Name" FROM t WHERE a IS DISTINCT FROM ?"#,
        ),
        (
            "DELETE /v1/files/report.pdf/versions",
            24,
            "DELETE /v1/files/report…",
        ),
    ] {
        assert_eq!(abridge(text, width), short);
    }
}

#[test]
fn texts_that_would_look_alike_show_where_they_differ() {
    let long = r#"WHERE ("shop_customer"."is_active" AND "shop_customer"."deleted_at" IS NULL AND "shop_customer"."#;
    let texts = [
        django(&format!(r#"{long}"email" = ?)"#)),
        django(&format!(r#"{long}"name" = ?)"#)),
        django(&format!(r#"{long}"name" = ?)"#)),
        django("LIMIT ?"),
        django("LIMIT ?").replace("created_at", "updated_at"),
    ];
    let short = tell_apart(&texts.each_ref().map(|text| (&**text, 48)));
    let parts = [
        "email = ?",
        "name = ?",
        "name = ?",
        "created_at",
        "updated_at",
    ];
    for (short, part) in short.iter().zip(parts) {
        assert!(
            short.starts_with("SELECT") && short.contains(part),
            "{short}"
        );
        assert!(width_of(short) <= 48, "{short}");
    }
}

#[test]
fn clauses_terms_and_subqueries_get_their_own_lines() {
    let text = "SELECT c.id, c.name, c.email, c.created_at, c.is_active FROM customer c \
        LEFT JOIN account a ON a.id = c.account WHERE c.age BETWEEN ? AND ? AND EXISTS \
        (SELECT ? FROM orders o WHERE o.customer = c.id) ORDER BY c.id LIMIT ? FOR UPDATE";
    let lines = "\
SELECT c.id, c.name, c.email, c.created_at,
  c.is_active
FROM customer c
LEFT JOIN account a ON a.id = c.account
WHERE c.age BETWEEN ? AND ?
  AND EXISTS (
    SELECT ?
    FROM orders o
    WHERE o.customer = c.id
  )
ORDER BY c.id
LIMIT ?
FOR UPDATE";
    assert_eq!(lay_out(text, 48), lines);
    assert_eq!(
        lay_out("SELECT a FROM t WHERE id = ?", 80),
        "SELECT a FROM t WHERE id = ?"
    );
}

#[test]
fn parentheses_without_end_take_no_stack() {
    for text in [
        "(SELECT ".repeat(8000),
        "(".repeat(30_000) + &")".repeat(30_001),
    ] {
        assert!(width_of(&abridge(&text, 80)) <= 80);
        assert_eq!(
            lay_out(&text, 80).replace([' ', '\n'], ""),
            text.replace(' ', "")
        );
    }
}

const PIECES: [&str; 20] = [
    "SELECT",
    " ",
    " ",
    " FROM ",
    " WHERE ",
    " AND ",
    "(",
    ")",
    ", ",
    ".",
    "\"",
    "\"a\"",
    "name",
    "表",
    "?",
    " JOIN ",
    " ON ",
    "INSERT INTO ",
    " SET ",
    "…",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

    #[test]
    fn any_text_is_shortened_to_the_width_and_laid_out_whole(
        pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..60),
        width in 1_usize..80,
    ) {
        let text = pieces.concat();
        let other = format!("{text} x");
        for short in tell_apart(&[(&text, width), (&other, width)]) {
            assert!(width_of(&short) <= width, "{short}");
        }
        assert_eq!(lay_out(&text, width).replace([' ', '\n'], ""), text.replace(' ', ""));
    }
}
