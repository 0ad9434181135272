//! The insides of the `cmdstat` binary. Nothing here is a public API.

#[doc(hidden)]
pub mod group;
