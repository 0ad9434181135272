//! Reports a backend's commands to a cmdstat collector.
//!
//! ```no_run
//! use cmdstat_client::{Client, Labels};
//!
//! let client = Client::builder().build()?; // to $CMDSTAT_ADDRESS, or 127.0.0.1:5477
//! let backend = client.backend(Labels::new().service("shop").database("main"));
//!
//! let timer = backend.start("SELECT * FROM orders WHERE id = 7");
//! // ... run it ...
//! timer.finish(1); // or timer.fail("42P01")
//! # Ok::<(), cmdstat_client::Error>(())
//! ```
//!
//! Reporting an event copies it into a batch: no waiting, and as a rule no allocation and no
//! system call.
//! A batch leaves over UDP when it is full, and at the latest after 250 ms. A text that keeps
//! coming is sent every few seconds, and in between its events name it by a digest.
//!
//! ```text
//! thread ─▶ sender ─┐   A thread keeps to one sender, and moves to another when it finds
//! thread ─▶ sender ─┼─▶ its own in use. The ticker sends waiting batches and heartbeats,
//! ticker ─▶ ────────┘   reports and samples what backends are doing, and paces long texts.
//! ```
//!
//! No call waits for another thread, apart from [`Builder::build`], [`Client::resolve`],
//! [`Client::flush`] and [`Client::close`].
//!
//! A [`Client`] and its [`Backend`]s can be used on both sides of a `fork`.

mod activity;
mod backend;
mod builder;
mod client;
mod event;
mod labels;
mod memory;
mod owned_timer;
mod plan;
mod pool;
mod process;
mod scan;
mod send;
mod sync;
mod sys;
mod text_key;
mod timer;
mod wakeup;

pub use activity::Activity;
pub use backend::Backend;
pub use builder::{Builder, DEFAULT_ADDRESS, Error};
pub use client::{Client, CloseGuard, Stats};
pub use cmdstat_protocol::{Dialect, Key, KeyError, State, Syntax, UnknownDialect};
pub use event::{Command, Event, Prepared};
pub use labels::Labels;
pub use memory::{Recorded, Recorder};
pub use owned_timer::OwnedTimer;
pub use plan::Plan;
pub use pool::BackendPool;
pub use timer::Timer;
// For the collector.
#[doc(hidden)]
pub use sys::cache;
