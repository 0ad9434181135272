//! What the black-box tests share.
#![allow(dead_code)]

pub mod application;
pub mod cluster;
mod collector;
pub mod hosts;
pub mod incident;
pub mod libraries;
pub mod postgres;
mod process;
pub mod python;
pub mod readers;
pub mod released;
pub mod rsyslog;
pub mod session;
pub mod shop;
pub mod tenants;
pub mod wire;

use std::process::Command;

pub use collector::Collector;
pub use process::{
    KillOnDrop, free_tcp_port, free_udp_port, run_with_input, signal, succeed, text, wait_for,
    wait_for_exit,
};

/// The binary, with no setting inherited. `CMDSTAT_BIN` names another build to test.
pub fn cmdstat() -> Command {
    let built = env!("CARGO_BIN_EXE_cmdstat");
    let binary = std::env::var_os("CMDSTAT_BIN").unwrap_or(built.into());
    without_settings(Command::new(binary))
}

fn without_settings(mut command: Command) -> Command {
    for name in ["CMDSTAT_ADDRESS", "CMDSTAT_DIR", "CMDSTAT_KEY_FILE"] {
        command.env_remove(name);
    }
    command
}
