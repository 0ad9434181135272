//! A throw-away PostgreSQL cluster with the extension, reachable only through a socket in its
//! own folder. `PG_CONFIG` picks the server.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::hosts::succeed;
use super::libraries::{c_library, workspace};
use super::session::{Failure, Session};
use super::{Collector, signal, text, wait_for};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

fn output_of(command: &mut Command) -> String {
    succeed(command, "")
}

fn pg_config() -> OsString {
    std::env::var_os("PG_CONFIG").unwrap_or("pg_config".into())
}

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    output_of(Command::new(pg_config()).arg("--bindir"))
        .trim()
        .into()
});

/// `make` for the extension, in a folder apart from the sources.
pub fn make() -> Command {
    let version = output_of(Command::new(pg_config()).arg("--version"));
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
        output_of(&mut make);
        make.get_current_dir().unwrap().join("cmdstat.so")
    });
    &BUILT
}

pub struct Cluster {
    temp: TempDir,
    as_nobody: bool,
    server: Option<Child>,
}

impl Cluster {
    /// One that reports to the collector. `settings` are lines of postgresql.conf.
    pub fn start(collector: &Collector, settings: &[&str]) -> Self {
        let temp = TempDir::new().unwrap();
        let as_nobody = temp.path().metadata().unwrap().uid() == 0;
        let mut cluster = Self {
            temp,
            as_nobody,
            server: None,
        };
        cluster.give(cluster.temp.path());
        cluster.add_file("cmdstat.so", &fs::read(extension()).unwrap());
        let options = "-D data -U admin -A trust -E UTF8 --no-locale --no-sync";
        output_of(cluster.program("initdb").args(options.split(' ')));

        let folder = cluster.temp.path().display();
        cluster.configure(&[
            "listen_addresses = ''",
            "fsync = off",
            "autovacuum = off",
            "shared_buffers = 32MB",
            "shared_preload_libraries = 'cmdstat'",
            &format!("unix_socket_directories = '{folder}'"),
            &format!("dynamic_library_path = '{folder}:$libdir'"),
            &format!("cmdstat.address = '{}'", collector.address),
        ]);
        cluster.configure(settings);
        cluster.restart();
        cluster
    }

    fn give(&self, path: &Path) {
        if self.as_nobody {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    /// Writes a file that only the server's user can read, and returns its path.
    pub fn add_file(&self, name: &str, contents: &[u8]) -> PathBuf {
        let path = self.temp.path().join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        self.give(&path);
        path
    }

    /// One of the server's programs, set to reach this cluster and no other.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(PROGRAMS.join(name));
        command.env_clear().current_dir(self.temp.path());
        command.env("PGHOST", self.temp.path());
        command.envs([("PGUSER", "admin"), ("PGDATABASE", "postgres")]);
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Runs pgbench, with options that are separated by spaces.
    pub fn pgbench(&self, options: &str) -> String {
        output_of(self.program("pgbench").args(options.split(' ')))
    }

    fn configure(&self, settings: &[&str]) {
        let path = self.temp.path().join("data/postgresql.conf");
        let mut file = File::options().append(true).open(path).unwrap();
        writeln!(file, "{}", settings.join("\n")).unwrap();
    }

    /// Changes settings of the running server. Its processes follow soon after.
    pub fn reload(&self, settings: &[&str]) {
        self.configure(settings);
        signal(self.server.as_ref().unwrap().id(), "HUP");
    }

    pub fn restart(&mut self) {
        let log = File::create(self.temp.path().join("log")).unwrap();
        let mut server = self.program("postgres");
        self.server = Some(server.args(["-D", "data"]).stderr(log).spawn().unwrap());
        wait_for("the server to start", || {
            let ended = self.server.as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "the server ended: {}", self.log());
            self.log().contains("ready to accept").then_some(())
        });
    }

    /// A fast shutdown.
    pub fn stop(&mut self) {
        signal(self.server.as_ref().unwrap().id(), "INT");
        let status = wait_for("the server to end", || {
            self.server.as_mut().unwrap().try_wait().unwrap()
        });
        self.server = None;
        assert!(status.success(), "{}", self.log());
    }

    pub fn log(&self) -> String {
        text(&fs::read(self.temp.path().join("log")).unwrap())
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        wait_for(words, || self.log().contains(words).then_some(()));
    }

    /// `options` are pairs of the start-up message, such as `("user", "app")`.
    pub fn connect_with(&self, options: &[(&str, &str)]) -> Session {
        self.try_connect(options).unwrap()
    }

    pub fn try_connect(&self, options: &[(&str, &str)]) -> Result<Session, Failure> {
        let defaults = [("user", "admin"), ("database", "postgres")];
        let socket = self.temp.path().join(".s.PGSQL.5432");
        Session::open(&socket, &[&defaults, options].concat())
    }

    pub fn connect(&self) -> Session {
        self.connect_with(&[])
    }

    /// A connection that is not reported.
    pub fn untracked(&self) -> Session {
        self.connect_with(&[("cmdstat.track", "none")])
    }

    /// The pid of the extension's worker, once there is one.
    pub fn worker(&self) -> u32 {
        let mut session = self.untracked();
        let query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'cmdstat worker'";
        wait_for("the worker", || session.run(query).first()?[0].parse().ok())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() && self.server.is_some() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(30).collect();
            last.iter().rev().for_each(|line| eprintln!("{line:.300}"));
        }
        if let Some(server) = &mut self.server
            && server.try_wait().unwrap().is_none()
        {
            signal(server.id(), "QUIT");
            let _ = server.wait();
        }
    }
}
