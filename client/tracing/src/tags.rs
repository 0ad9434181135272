//! Tags, from the fields of the spans around a statement.

use std::sync::Arc;

use cmdstat_protocol::datagram::{MAX_TAG_VALUE, MAX_TAGS};
use tracing::field::Visit;
use tracing_subscriber::registry::{LookupSpan, Scope};

use crate::fields::{Texts, Value};

const USUAL_KEYS: [&str; 4] = ["route", "controller", "action", "job"];

/// The fields that are tags. Each has its place in [`Tags`].
#[derive(Clone)]
pub struct TagKeys(Vec<&'static str>);

/// A value for each of the keys.
#[derive(Clone, Default)]
pub struct Tags([Option<Arc<str>>; MAX_TAGS]);

impl TagKeys {
    pub fn with(more: &[&'static str]) -> Self {
        let more = more.iter().copied().filter(|key| !USUAL_KEYS.contains(key));
        Self(USUAL_KEYS.into_iter().chain(more).take(MAX_TAGS).collect())
    }

    pub fn place_of(&self, field: &str) -> Option<usize> {
        let key = if field == "http.route" {
            "route"
        } else {
            field
        };
        self.0.iter().position(|known| *known == key)
    }

    /// The tags among the fields that `record` visits.
    pub fn read(&self, record: impl FnOnce(&mut dyn Visit)) -> Tags {
        let mut tags = Tags::default();
        record(&mut Texts {
            select: |name: &str| self.place_of(name),
            take: |place: usize, value: Value<'_>| tags.0[place] = tag_value(&value),
        });
        tags
    }

    /// Calls `report` with the keys and values.
    pub fn with_pairs<T>(&self, tags: &Tags, report: impl FnOnce(&[(&str, &str)]) -> T) -> T {
        let (mut pairs, mut len) = ([("", ""); MAX_TAGS], 0);
        for (key, value) in self.0.iter().zip(&tags.0) {
            if let Some(value) = value {
                pairs[len] = (key, value);
                len += 1;
            }
        }
        report(&pairs[..len])
    }
}

fn tag_value(value: &Value<'_>) -> Option<Arc<str>> {
    let text = value.to_text();
    // `#[instrument]` writes an argument such as `job: SendMail { to: "…" }` whole. Its name is
    // the tag, and its contents may be secrets.
    let name_len = text.find(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let text = match (value, text.split_at(name_len.unwrap_or(0))) {
        (Value::Formatted(_), (name, rest))
            if !name.is_empty() && (rest.starts_with('(') || rest.starts_with(" {")) =>
        {
            name
        }
        // A list, a tuple or a map has no name.
        (Value::Formatted(_), _) if text.starts_with(['[', '(', '{']) => "",
        _ => &text,
    };
    (!text.is_empty()).then(|| text[..text.floor_char_boundary(MAX_TAG_VALUE)].into())
}

impl Tags {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    /// Takes the values of `other` for the keys that have none.
    pub fn fill_from(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            if own.is_none() {
                own.clone_from(other);
            }
        }
    }
}

/// What a layer keeps in a span for its tags.
pub struct SpanTags(pub Tags);

/// The tags of these spans. Of two with one key, the inner one counts.
pub fn in_scope<S: for<'a> LookupSpan<'a>>(scope: Option<Scope<'_, S>>) -> Tags {
    let mut tags = Tags::default();
    for span in scope.into_iter().flatten() {
        if let Some(SpanTags(own)) = span.extensions().get() {
            tags.fill_from(own);
        }
    }
    tags
}
