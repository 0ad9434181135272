//! Statements as Django, Rails and Hibernate write them.

use std::fmt::Write;

/// Stands where a statement has the literal that is new in each run.
pub(crate) const LITERAL: &str = "100000000";

/// Writes a column, given its number and its name.
type WriteColumn<'a> = Box<dyn Fn(usize, &str) -> String + 'a>;

const TABLES: [&str; 8] = [
    "order", "customer", "invoice", "shipment", "product", "payment", "address", "ticket",
];
const COLUMNS: [&str; 20] = [
    "id",
    "created_at",
    "updated_at",
    "status",
    "customer_id",
    "total_amount",
    "currency",
    "reference",
    "billing_address_id",
    "notes",
    "is_active",
    "discount_code",
    "tax_rate",
    "shipped_at",
    "email",
    "external_id",
    "lock_version",
    "metadata",
    "deleted_at",
    "line2",
];

/// The table that a statement is about.
fn table(number: usize) -> String {
    format!("{}{}", TABLES[number / 3 % 8], number / 24)
}

/// What an application would call the statement in a StatsD timer: about 45 bytes.
pub(crate) fn metric_name(number: usize) -> String {
    let checksum = (number as u32).wrapping_mul(0x9e37_79b9);
    format!("shop.production.db.query.{}.{checksum:08x}", table(number))
}

/// Joins what `write` makes of the columns' numbers and names, until that has `len` bytes.
fn columns(len: usize, separator: &str, write: impl Fn(usize, &str) -> String) -> String {
    let mut list = write(0, COLUMNS[0]);
    for number in 1.. {
        let mut name = COLUMNS[number % COLUMNS.len()].to_owned();
        if number >= COLUMNS.len() {
            write!(name, "_{}", number / COLUMNS.len()).unwrap();
        }
        if list.len() >= len {
            break;
        }
        list = list + separator + &write(number, &name);
    }
    list
}

/// A statement of about `len` bytes, of which each `number` is in a group of its own. Its values
/// are bound, but for one [`LITERAL`] if `with_literal`.
pub(crate) fn statement(number: usize, len: usize, with_literal: bool) -> String {
    let (name, is_write) = (table(number), number % 5 == 4);
    let value = |placeholder| if with_literal { LITERAL } else { placeholder };
    // Each form has `{}` for its list of columns.
    let (form, separator, column): (_, _, WriteColumn<'_>) = match (number % 3, is_write) {
        (0, false) => (
            format!(
                r#"SELECT {{}} FROM "shop_{name}" WHERE ("shop_{name}"."owner_id" = {} AND "shop_{name}"."deleted_at" IS NULL) ORDER BY "shop_{name}"."id" DESC LIMIT 21"#,
                value("%s")
            ),
            ", ",
            Box::new(|_, column| format!(r#""shop_{name}"."{column}""#)),
        ),
        (0, true) => (
            format!(
                r#"UPDATE "shop_{name}" SET {{}} WHERE "shop_{name}"."id" = {}"#,
                value("%s")
            ),
            ", ",
            Box::new(|_, column| format!(r#""{column}" = %s"#)),
        ),
        (1, false) => (
            format!(
                r#"SELECT {{}} FROM "{name}s" LEFT OUTER JOIN "users" ON "users"."id" = "{name}s"."user_id" WHERE "{name}s"."account_id" = {} LIMIT $1"#,
                value("$2")
            ),
            ", ",
            Box::new(|at, column| format!(r#""{name}s"."{column}" AS t0_r{at}"#)),
        ),
        (1, true) => (
            format!(
                r#"UPDATE "{name}s" SET {{}} WHERE "{name}s"."id" = {}"#,
                value("$1")
            ),
            ", ",
            Box::new(|at, column| format!(r#""{column}" = ${}"#, at + 2)),
        ),
        (_, false) => (
            format!(
                "select {{}} from {name} e1_0 left join account a1_0 on a1_0.id=e1_0.account_id where e1_0.tenant_id={} order by e1_0.created_at desc fetch first ? rows only",
                value("?")
            ),
            ",",
            Box::new(|_, column| format!("e1_0.{column}")),
        ),
        (_, true) => (
            format!(
                "update {name} set {{}} where id={} and version=?",
                value("?")
            ),
            ",",
            Box::new(|_, column| format!("{column}=?")),
        ),
    };
    form.replace(
        "{}",
        &columns(len.saturating_sub(form.len() + 10), separator, column),
    )
}
