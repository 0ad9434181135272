//! A child process of the demo.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, ensure};

use crate::sys::child::end_with_parent;

/// Runs this binary, and is ended when it is dropped.
pub struct Process {
    name: &'static str,
    child: Child,
    /// The file that takes all that it prints.
    output: PathBuf,
}

impl Process {
    pub fn start(
        name: &'static str,
        output: PathBuf,
        add_arguments: impl FnOnce(&mut Command),
    ) -> anyhow::Result<Self> {
        let mut command = Command::new(env::current_exe().context("cannot find this program")?);
        add_arguments(&mut command);
        // The user's settings are meant for their own collector.
        for (variable, _) in env::vars_os() {
            if variable.as_encoded_bytes().starts_with(b"CMDSTAT_") {
                command.env_remove(variable);
            }
        }
        let file = File::create(&output).with_context(|| format!("cannot write {output:?}"))?;
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file);
        let child = end_with_parent(&mut command).spawn();
        Ok(Self {
            name,
            child: child.with_context(|| format!("cannot start {name}"))?,
            output,
        })
    }

    /// What it printed, once it has ended. It is an error if it failed.
    pub fn ended(&mut self) -> anyhow::Result<Option<String>> {
        let Some(status) = self.child.try_wait()? else {
            return Ok(None);
        };
        let said = String::from_utf8_lossy(fs::read(&self.output)?.trim_ascii()).into_owned();
        ensure!(status.success(), "{} failed ({status}): {said}", self.name);
        Ok(Some(said))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
