//! The libraries for other hosts, which `cargo test` does not build by itself.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::text;

/// The top of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder that holds `libcmdstat.a` and `libcmdstat.so`, freshly built.
pub fn c_library() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| build("cmdstat-c"));
    BUILT.parent().unwrap()
}

/// The SQLite extension, freshly built, without its suffix, as `.load` takes it.
pub fn sqlite_extension() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| build("cmdstat-sqlite").with_extension(""));
    &BUILT
}

/// Builds a package in the dev profile, and returns one of its library's files.
fn build(package: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--message-format=json-render-diagnostics"]);
    cargo.args(["--package", package]).current_dir(workspace());
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    let file = text(&output.stdout).lines().rev().find_map(|line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["filenames"][0].as_str().map(PathBuf::from)
    });
    file.expect("cargo names what it built")
}
