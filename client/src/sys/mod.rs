//! System calls, the processor's own instructions, and all of this crate's `unsafe`.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
pub mod aes;
pub mod alarm;
pub mod cache;
pub mod clock;
pub mod exit;
pub mod fork;
pub mod socket;
pub mod thread;
