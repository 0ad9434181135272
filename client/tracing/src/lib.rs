//! Reports an application's statements and requests to a cmdstat collector, through [`tracing`].
//!
//! ```no_run
//! use cmdstat_tracing::{Client, Labels};
//! use tracing_subscriber::prelude::*;
//!
//! let client = Client::builder().build()?;
//! let _guard = client.close_on_drop();
//! let labels = Labels::new().service("shop");
//! tracing_subscriber::registry().with(cmdstat_tracing::layer(&client, labels)).init();
//! # Ok::<(), cmdstat_tracing::Error>(())
//! ```
//!
//! The [`layer`] counts sqlx's events, and spans with OpenTelemetry's `db.*` fields. It takes their
//! tags from the spans around them. With the feature `axum`, `RequestLayer` reports each request,
//! and gives its route to its statements.

mod fields;
mod filter;
mod layer;
#[cfg(feature = "axum")]
mod request;
mod sqlx;
mod tags;

pub use cmdstat_client::{Client, Dialect, Error, Labels};
pub use layer::{layer, layer_with_tag_keys};
#[cfg(feature = "axum")]
pub use request::{RequestFuture, RequestLayer, RequestService};
