//! The formats of cmdstat. This crate has no sockets and no clocks.

mod syntax;

pub use syntax::{Dialect, Syntax, UnknownDialect};
