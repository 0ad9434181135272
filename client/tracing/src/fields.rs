//! Reads the values of a span's fields as text.

use std::fmt::Debug;

use tracing::field::{Field, Visit};

/// Gives `take` the value of each field for whose name `select` has an answer. No other value is
/// formatted, which may be costly.
pub struct Texts<S, T> {
    pub select: S,
    pub take: T,
}

pub enum Value<'a> {
    /// A string or a number.
    Plain(&'a str),
    /// What `Debug` or `Display` wrote; `tracing` does not say which.
    Formatted(&'a str),
}

impl Value<'_> {
    /// The text, without the quotes and escapes that `Debug` gives a string. In them a statement
    /// would be one quoted name, whose literals the collector could not hide.
    pub fn to_text(&self) -> String {
        match *self {
            Self::Plain(text) => text.into(),
            Self::Formatted("None") => String::new(),
            Self::Formatted(text) => {
                let text = (text
                    .strip_prefix("Some(")
                    .and_then(|rest| rest.strip_suffix(')')))
                .unwrap_or(text);
                let quoted = text
                    .strip_prefix('"')
                    .and_then(|rest| rest.strip_suffix('"'));
                quoted.map_or_else(|| text.into(), unescape)
            }
        }
    }
}

fn unescape(escaped: &str) -> String {
    let (mut text, mut characters) = (String::new(), escaped.chars());
    while let Some(character) = characters.next() {
        text.push(match character {
            '\\' => match characters.next() {
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                other => other.unwrap_or('\\'),
            },
            _ => character,
        });
    }
    text
}

impl<K, S: Fn(&str) -> Option<K>, T: FnMut(K, Value<'_>)> Visit for Texts<S, T> {
    fn record_str(&mut self, field: &Field, value: &str) {
        if let Some(key) = (self.select)(field.name()) {
            (self.take)(key, Value::Plain(value));
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if let Some(key) = (self.select)(field.name()) {
            // Unlike `format!`, this does not panic if the application's `Debug` fails.
            let mut text = String::new();
            if std::fmt::write(&mut text, format_args!("{value:?}")).is_ok() {
                (self.take)(key, Value::Formatted(&text));
            }
        }
    }
}
