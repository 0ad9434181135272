//! The programs of the first release, which today's must get on with.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::libraries::workspace;
use super::{Collector, text, without_settings};

/// The released binary, with no setting inherited.
pub fn cmdstat() -> Command {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| build("cmdstat"));
    without_settings(Command::new(BUILT.join("cmdstat")))
}

/// Builds a package of the release, and returns the folder that holds its files.
pub fn build(package: &str) -> PathBuf {
    let mut script = Command::new(workspace().join("tests/build-released"));
    let output = script.args(["--package", package]).output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout).trim_end().into()
}

/// A stopped collector on files that the release left when it was killed. It had counted 11 calls,
/// was reset, and counted 5 more, which history has only in its open period. `metrics.json` is the
/// state of a `cmdstat serve` that saw all 16.
pub fn golden_directory() -> Collector {
    let collector = Collector::stopped(&["--history-max-age", "36500d"]);
    fs::create_dir(&collector.dir).unwrap();
    for file in fs::read_dir(workspace().join("collector/tests/data/release-1")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), collector.dir.join(file.file_name())).unwrap();
    }
    collector
}
