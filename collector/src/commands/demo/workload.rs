//! One backend of the demo: a small shop's requests and statements, run on SQLite and timed by the client.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cmdstat_client::{Backend, Client, Dialect, Labels};
use rusqlite::{Connection, ErrorCode};
use serde::{Deserialize, Serialize};

use crate::print;

const PRODUCTS: u64 = 500;
const CUSTOMERS: u64 = 1000;
const ORDERS: u64 = 5000;
/// How long a statement waits for the lock before it fails.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Role {
    Store,
    Checkout,
    Reports,
    Stock,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Store => "store",
            Self::Checkout => "checkout",
            Self::Reports => "reports",
            Self::Stock => "stock",
        }
    }
}

/// One of the demo's backends; `cmdstat demo` starts it
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cmdstat demo")]
pub struct Args {
    address: String,
    role: Role,
    seed: u64,
    database: PathBuf,
    /// The milliseconds between two requests
    pause_ms: u64,
}

/// What a backend ran, by its own count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallCounts {
    pub calls: u64,
    pub errors: u64,
}

/// Makes the shop's database.
pub fn create(path: &Path) -> rusqlite::Result<()> {
    Connection::open(path)?.execute_batch(&format!(
        "PRAGMA synchronous = OFF;
         PRAGMA journal_mode = WAL;
         CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, price INTEGER, stock INTEGER);
         CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT UNIQUE);
         CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, product INTEGER);
         CREATE INDEX orders_by_customer ON orders (customer);
         CREATE TEMP VIEW numbers AS
             WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT {ORDERS})
             SELECT i FROM n;
         INSERT INTO products SELECT i, 'item ' || i, 1 + i * 37 % 900, 1000
             FROM numbers LIMIT {PRODUCTS};
         INSERT INTO customers SELECT i, 'user' || i || '@example.com'
             FROM numbers LIMIT {CUSTOMERS};
         INSERT INTO orders SELECT i, 1 + i * 7 % {CUSTOMERS}, 1 + i * 13 % {PRODUCTS}
             FROM numbers;"
    ))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let connection = Connection::open(&args.database)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.pragma_update(None, "synchronous", "OFF")?;
    connection.query_row("SELECT count(*) FROM products", [], |_| Ok(()))?;
    // From here on a session waits for the lock itself, and so can say that it does.
    connection.busy_timeout(Duration::ZERO)?;
    let client = Client::builder().address(&args.address).build()?;
    let labels = Labels::new().service("shop").application(args.role.name());
    let mut session = Session {
        connection,
        backend: client.backend(labels.clone().database("shop").dialect(Dialect::Sqlite)),
        caller: [("", "")],
        tally: CallCounts::default(),
        seed: args.seed << 32,
    };
    let web = client.backend(labels.dialect(Dialect::Http));
    let (rounds, pages): (u64, &[Page]) = match args.role {
        Role::Store => (
            300,
            &[
                ("GET /products/{id}", Session::product),
                ("GET /cart", Session::cart),
            ],
        ),
        Role::Checkout => (300, &[("POST /checkout", Session::buy)]),
        Role::Reports => (2, &[("GET /reports/sales", Session::analyse)]),
        Role::Stock => (0, &[]),
    };
    for (request, serve) in (0..rounds).flat_map(|_| pages) {
        let caller = [(
            "route",
            request.split_once(' ').map_or("", |(_, route)| route),
        )];
        session.caller = caller;
        let timer = web.start_tagged(*request, &caller);
        serve(&mut session);
        timer.finish(0);
        session.tally.calls += 1;
        // Customers take their time.
        sleep(Duration::from_millis(args.pause_ms));
    }
    if let Role::Stock = args.role {
        sleep(Duration::from_millis(150 * args.pause_ms));
        session.restock();
    }
    client.close();
    print::emit(&crate::query::json(&session.tally)?)?;
    Ok(ExitCode::SUCCESS)
}

/// A request, and what serves it.
type Page = (&'static str, fn(&mut Session));

struct Session {
    connection: Connection,
    backend: Backend,
    /// The route or the job that is at work, as a tag.
    caller: [(&'static str, &'static str); 1],
    tally: CallCounts,
    seed: u64,
}

impl Session {
    /// This is all the instrumentation that statements have.
    fn execute(&mut self, sql: &str) {
        let (timer, started) = (self.backend.start_tagged(sql, &self.caller), Instant::now());
        let is_busy =
            |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        let mut result = self.rows_of(sql);
        while result.as_ref().is_err_and(is_busy) && started.elapsed() < BUSY_TIMEOUT {
            self.backend.set_wait("Lock:database");
            sleep(Duration::from_millis(2));
            result = self.rows_of(sql);
        }
        match &result {
            Ok(rows) => timer.finish(*rows),
            Err(error) => timer.fail(&code_of(error)),
        }
        self.tally.calls += 1;
        self.tally.errors += u64::from(result.is_err());
    }

    /// Runs a statement, and counts the rows that it returned or changed.
    fn rows_of(&self, sql: &str) -> rusqlite::Result<u64> {
        let before = self.connection.total_changes();
        let mut statement = self.connection.prepare(sql)?;
        let mut rows = statement.raw_query();
        let mut returned = 0;
        while rows.next()?.is_some() {
            returned += 1;
        }
        Ok(returned + self.connection.total_changes() - before)
    }

    /// A number from 1 to `last`, the same in every run.
    fn pick(&mut self, last: u64) -> u64 {
        self.seed += 1;
        1 + twox_hash::XxHash3_64::oneshot(&self.seed.to_le_bytes()) % last
    }

    fn product(&mut self) {
        let id = self.pick(PRODUCTS);
        self.execute(&format!("SELECT * FROM products WHERE id = {id}"));
        let related = (0..self.pick(8)).map(|_| self.pick(PRODUCTS).to_string());
        let related = related.collect::<Vec<_>>().join(", ");
        self.execute(&format!(
            "SELECT price FROM products WHERE id IN ({related})"
        ));
        if self.pick(2) == 1 {
            self.execute(&format!("SELECT id FROM products WHERE name LIKE '%{id}%'"));
        }
    }

    /// An N+1: it looks its products up one by one.
    fn cart(&mut self) {
        let who = self.pick(CUSTOMERS);
        self.execute(&format!("SELECT * FROM orders WHERE customer = {who}"));
        for _ in 0..8 {
            let id = self.pick(PRODUCTS);
            self.execute(&format!("SELECT * FROM products WHERE id = {id}"));
        }
    }

    fn buy(&mut self) {
        let (who, id) = (self.pick(CUSTOMERS), self.pick(PRODUCTS));
        if self.pick(3) == 1 {
            // This fails whenever the address is taken.
            let email = format!("user{}@example.com", self.pick(4 * CUSTOMERS));
            self.execute(&format!("INSERT INTO customers (email) VALUES ('{email}')"));
        }
        self.execute("BEGIN IMMEDIATE");
        self.backend.set_in_transaction(true);
        self.execute(&format!("INSERT INTO orders VALUES (NULL, {who}, {id})"));
        self.execute(&format!(
            "UPDATE products SET stock = stock - 1 WHERE id = {id}"
        ));
        self.execute("COMMIT");
        self.backend.set_in_transaction(false);
    }

    fn analyse(&mut self) {
        self.execute("SELECT product, count(*) FROM orders GROUP BY 1 ORDER BY 2 DESC LIMIT 10");
        // The slow one: for want of an index, it reads every order for each product.
        self.execute(
            "SELECT name, (SELECT count(*) FROM orders WHERE product = p.id) FROM products p",
        );
    }

    /// It keeps its transaction open while it waits for a supplier, and so holds up the checkout.
    fn restock(&mut self) {
        self.caller = [("job", "restock")];
        self.execute("BEGIN IMMEDIATE");
        self.backend.set_in_transaction(true);
        self.execute("UPDATE products SET stock = 1000");
        sleep(Duration::from_millis(1200));
        self.execute("COMMIT");
        self.backend.set_in_transaction(false);
    }
}

/// The name of SQLite's result code. Its message could quote a value.
fn code_of(error: &rusqlite::Error) -> String {
    (error.sqlite_error_code()).map_or("error".into(), |code| format!("{code:?}"))
}
