//! The extension, and a cluster that runs it.
//!
//! `CMDSTAT_EXTENSION` names another build of the extension to test. With `CMDSTAT_SANITIZE` set,
//! the extension is built with AddressSanitizer and UndefinedBehaviorSanitizer.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::Collector;
pub use super::cluster::Cluster;
use super::cluster::pg_config;
use super::libraries::{c_library, workspace};
use super::process::succeed;

fn is_sanitized() -> bool {
    env::var_os("CMDSTAT_SANITIZE").is_some()
}

/// `make` for the extension, in a folder apart from the sources.
pub fn make() -> Command {
    let version = pg_config("--version");
    let number = version.split_whitespace().nth(1).unwrap();
    let suffix = if is_sanitized() { "-sanitized" } else { "" };
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("postgres-{number}{suffix}"));
    fs::create_dir_all(&folder).unwrap();
    let mut make = Command::new("make");
    make.current_dir(folder).args(["-j2", "WERROR=1", "-f"]);
    make.arg(workspace().join("client/postgres/Makefile"));
    make.env("CMDSTAT_LIB", c_library().join("libcmdstat.a"));
    if is_sanitized() {
        make.arg("COPT=-fsanitize=address,undefined -fno-sanitize-recover=all");
    }
    make
}

/// `cmdstat.so`, freshly built.
pub fn extension() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(path) = env::var_os("CMDSTAT_EXTENSION") {
            return path.into();
        }
        let mut make = make();
        succeed(&mut make, "");
        make.get_current_dir().unwrap().join("cmdstat.so")
    });
    &BUILT
}

/// The extension between two others that use the same hooks. Only Debian's server has pglogical.
fn libraries() -> &'static str {
    let pglogical = Path::new(&pg_config("--pkglibdir")).join("pglogical.so");
    match pglogical.exists() {
        true => "pglogical, cmdstat, auto_explain",
        false => "cmdstat, auto_explain",
    }
}

impl Cluster {
    /// One that reports to the collector. `settings` are lines of postgresql.conf.
    pub fn start(collector: &Collector, settings: &[&str]) -> Self {
        let mut cluster = Self::with_extension(collector, settings);
        cluster.restart();
        cluster
    }

    /// The same, not yet started.
    pub fn with_extension(collector: &Collector, settings: &[&str]) -> Self {
        let mut cluster = Self::create();
        cluster.add_extension();
        cluster.configure(&[
            "shared_buffers = 32MB",
            &format!("shared_preload_libraries = '{}'", libraries()),
            "auto_explain.log_min_duration = 100ms",
            "auto_explain.log_analyze = on",
            "auto_explain.log_nested_statements = on",
            &format!("cmdstat.address = '{}'", collector.address),
        ]);
        cluster.configure(settings);
        cluster
    }

    /// Puts the extension where the server can load it.
    pub fn add_extension(&mut self) {
        self.add_file("cmdstat.so", &fs::read(extension()).unwrap());
        if is_sanitized() {
            let runtime = succeed(Command::new("gcc").arg("-print-file-name=libasan.so"), "");
            // An empty library that starts the sanitizer before any other library's constructor.
            // Started from within p11-kit's, which Debian's server links, it deadlocks.
            let starter = self.folder().join("start_sanitizer.so");
            let mut gcc = Command::new("gcc");
            gcc.args("-shared -fPIC -fsanitize=address -Wl,-z,initfirst -x c - -o".split(' '));
            succeed(gcc.arg(&starter), "int unused;");
            self.preload.extend([runtime.trim().into(), starter]);
        }
    }

    /// Compiles `client/postgres/tests/NAME.c` to `NAME.so` in the cluster's folder.
    pub fn add_test_library(&self, name: &str) -> PathBuf {
        let library = self.folder().join(format!("{name}.so"));
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-D_GNU_SOURCE", "-isystem"]);
        cc.arg(pg_config("--includedir-server"));
        cc.args(["-idirafter", &pg_config("--includedir")]);
        cc.arg(workspace().join(format!("client/postgres/tests/{name}.c")));
        succeed(cc.arg("-o").arg(&library), "");
        library
    }
}
