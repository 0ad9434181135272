//! Black-box tests: the real binary, over real sockets. Those that need a server are ignored by
//! a plain `cargo test`; `tests/run` installs the servers and runs them too.

mod axum_sqlx;
mod c_library;
mod callers;
mod causes;
mod collect;
mod gate;
mod guide;
mod history;
mod import;
mod legible;
mod log;
mod otlp;
mod postgres;
mod python;
mod readers;
mod serve;
mod ship;
mod sqlite;
mod support;
mod tools;
mod top;
mod upgrade;
