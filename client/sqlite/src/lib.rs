//! A loadable SQLite extension that reports a connection's statements to a collector.
//!
//! ```text
//! SQLite ─trace callback─▶ sys::load ─▶ Connection ─▶ the process's one client
//! ```

mod connection;
mod sys;
