//! System calls, and all of this crate's `unsafe`.
#![allow(unsafe_code)]

pub mod alarm;
pub mod cache;
pub mod clock;
pub mod exit;
pub mod fork;
pub mod socket;
pub mod thread;
