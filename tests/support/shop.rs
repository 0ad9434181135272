//! A web shop's requests and statements, as its application would report them.

use std::time::Duration;

use cmdstat_client::{Client, Dialect, Event, Labels};

pub const PRODUCT: &str = "SELECT * FROM product WHERE id = ?";

/// Serves ten requests each of `/cart` and `/home`, and returns the number of events. `/cart` looks
/// up `products` products one by one, and `/home` one. A request takes 100 ms, and a statement 1 ms.
pub fn serve(client: &Client, application: &str, products: u64) -> u64 {
    let labels = Labels::new().service("shop").application(application);
    let database = client.backend(labels.clone().database("main"));
    let web = client.backend(labels.dialect(Dialect::Http));
    let ms = Duration::from_millis;
    for visit in 0..10 {
        for (route, products) in [("/cart", products), ("/home", 1)] {
            let tags = [("route", route), ("tenant", ["a", "b"][visit % 2])];
            for id in 0..products {
                let statement = format!("SELECT * FROM product WHERE id = {id}");
                database.record(Event::new(&statement, ms(1)).tags(&tags));
            }
            // This one's route is in a comment, and the request has none but its path.
            let session = format!("SELECT 1 FROM session /*route='{route}'*/");
            database.record(Event::new(&session, ms(1)));
            web.record(Event::new(&format!("GET {route}?visit={visit}"), ms(100)));
        }
    }
    10 * (products + 5)
}
