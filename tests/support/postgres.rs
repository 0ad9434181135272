//! The extension, and a cluster that runs it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::Collector;
pub use super::cluster::Cluster;
use super::cluster::pg_config;
use super::libraries::{c_library, workspace};
use super::process::succeed;

/// `make` for the extension, in a folder apart from the sources.
pub fn make() -> Command {
    let version = pg_config("--version");
    let number = version.split_whitespace().nth(1).unwrap();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("postgres-{number}"));
    fs::create_dir_all(&folder).unwrap();
    let mut make = Command::new("make");
    make.current_dir(folder).args(["-j2", "WERROR=1", "-f"]);
    make.arg(workspace().join("client/postgres/Makefile"));
    make.env("CMDSTAT_LIB", c_library().join("libcmdstat.a"));
    make
}

/// `cmdstat.so`, freshly built.
pub fn extension() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let mut make = make();
        succeed(&mut make, "");
        make.get_current_dir().unwrap().join("cmdstat.so")
    });
    &BUILT
}

impl Cluster {
    /// One that reports to the collector. `settings` are lines of postgresql.conf.
    pub fn start(collector: &Collector, settings: &[&str]) -> Self {
        let mut cluster = Self::create();
        cluster.add_file("cmdstat.so", &fs::read(extension()).unwrap());
        cluster.configure(&[
            "shared_buffers = 32MB",
            "shared_preload_libraries = 'cmdstat'",
            &format!("cmdstat.address = '{}'", collector.address),
        ]);
        cluster.configure(settings);
        cluster.restart();
        cluster
    }
}
