//! Reports a worker's commands. Start `cmdstat collect`, run this, and see `cmdstat report`.

use std::thread;
use std::time::Duration;

use cmdstat_client::{Client, Labels};

/// Stands in for a database: returns rows, or an SQLSTATE.
fn execute(sql: &str) -> Result<u64, &'static str> {
    thread::sleep(Duration::from_millis(2));
    if sql.ends_with("13") {
        Err("55P03")
    } else {
        Ok(1)
    }
}

fn main() -> Result<(), cmdstat_client::Error> {
    let client = Client::builder().build()?;
    let backend = client.backend(Labels::new().service("shop").database("main"));

    for id in 0..100 {
        let sql = format!("UPDATE orders SET paid = true WHERE id = {id}");
        let timer = backend.start(&sql);
        match execute(&sql) {
            Ok(rows) => timer.finish(rows),
            Err(code) => timer.fail(code),
        }
    }

    client.close();
    println!("{:?}", client.stats());
    Ok(())
}
