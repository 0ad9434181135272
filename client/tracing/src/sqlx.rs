//! The event that sqlx emits when a statement is over.

use std::fmt::Debug;
use std::time::Duration;

use cmdstat_client::Event;
use tracing::field::{Field, Visit};

pub const TARGET: &str = "sqlx::query";

pub struct Query {
    text: String,
    duration: Duration,
    rows: u64,
}

#[derive(Default)]
struct Fields {
    summary: String,
    statement: String,
    seconds: Option<f64>,
    rows: u64,
}

impl Query {
    /// `None` if the event lacks the text or the duration, as in old versions of sqlx.
    pub fn of(event: &tracing::Event<'_>) -> Option<Self> {
        let mut fields = Fields::default();
        event.record(&mut fields);
        // sqlx leaves the statement empty where the summary, its first four words, is all of it.
        let mut texts = [fields.statement, fields.summary].into_iter();
        Some(Self {
            text: texts.find(|text| !text.is_empty())?,
            duration: Duration::try_from_secs_f64(fields.seconds?).ok()?,
            rows: fields.rows,
        })
    }

    pub fn event(&self) -> Event<'_> {
        Event::new(&self.text, self.duration).rows(self.rows)
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "summary" => self.summary = value.into(),
            "db.statement" => self.statement = value.trim().into(),
            _ => {}
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        // PostgreSQL gives a SELECT's rows as both.
        if let "rows_affected" | "rows_returned" = field.name() {
            self.rows = self.rows.max(value);
        }
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        if field.name() == "elapsed_secs" {
            self.seconds = Some(value);
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}
