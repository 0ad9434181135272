//! The client as a C library. The comments of public items become those of `include/cmdstat.h`.
//!
//! Every function asks the same of its caller, which the `SAFETY` comments call the contract:
//! a pointer is null, or valid for its type and length through the call, and a handle has not
//! been closed.
#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc)]

// In the order of the header.
pub mod boundary;

pub mod client;

pub mod backend;

pub mod tags;

pub mod timer;

pub mod event;

pub mod activity;
