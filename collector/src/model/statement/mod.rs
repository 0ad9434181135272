//! A normalised text as people read it: shortened to what tells it apart, or laid out over lines.
//!
//! Both work on a loose tree of tokens, parentheses and clauses. It takes any text, and what is
//! not SQL is only cut.

mod abridge;
mod layout;
#[cfg(test)]
mod tests;
mod tree;

pub use abridge::{abridge, tell_apart};
pub use layout::lay_out;

/// The width of the shortened text in JSON and in messages.
const SHORT: usize = 120;

/// The text in about a line.
pub fn short(text: &str) -> std::borrow::Cow<'_, str> {
    abridge(text, SHORT)
}
