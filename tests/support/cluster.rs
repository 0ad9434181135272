//! A throw-away PostgreSQL cluster, reachable only through a socket in its own folder.
//! `PG_CONFIG` picks the server. The benchmarks use this too.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use super::process::{KillOnDrop, signal, succeed, text, wait_for, wait_for_exit};
use super::session::{Failure, Session};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

/// How the name of a file with a sanitizer's finding begins.
const SANITIZER_REPORT: &str = "sanitizer";

pub fn pg_config(option: &str) -> String {
    let program = std::env::var_os("PG_CONFIG").unwrap_or("pg_config".into());
    succeed(Command::new(program).arg(option), "").trim().into()
}

static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| pg_config("--bindir").into());

pub struct Cluster {
    temp: TempDir,
    as_nobody: bool,
    server: Option<Child>,
    /// A program and its arguments, which must end by executing the server's command line.
    pub launcher: Vec<String>,
    /// The server's `LD_PRELOAD`.
    pub preload: Vec<PathBuf>,
}

impl Cluster {
    /// A new one, not yet started. It finds libraries in its folder.
    pub fn create() -> Self {
        Self::filled_by(|cluster| {
            let mut initdb = cluster.program("initdb");
            initdb.args("-D data -U admin -A trust -E UTF8 --no-locale --no-sync".split(' '));
            initdb
        })
    }

    /// A hot standby of this one, not yet started.
    pub fn standby(&self) -> Self {
        Self::filled_by(|standby| {
            let mut backup = standby.program("pg_basebackup");
            backup.args("-D data -R -c fast --no-sync -h".split(' '));
            backup.arg(self.folder());
            backup
        })
    }

    fn filled_by(command: impl FnOnce(&Self) -> Command) -> Self {
        let temp = TempDir::new().unwrap();
        let as_nobody = temp.path().metadata().unwrap().uid() == 0;
        let cluster = Self {
            temp,
            as_nobody,
            server: None,
            launcher: Vec::new(),
            preload: Vec::new(),
        };
        cluster.give(cluster.folder());
        succeed(&mut command(&cluster), "");
        let folder = cluster.folder().display();
        cluster.configure(&[
            "listen_addresses = ''",
            "fsync = off",
            "autovacuum = off",
            &format!("unix_socket_directories = '{folder}'"),
            &format!("dynamic_library_path = '{folder}:$libdir'"),
        ]);
        cluster
    }

    pub fn folder(&self) -> &Path {
        self.temp.path()
    }

    fn give(&self, path: &Path) {
        if self.as_nobody {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    /// Writes a file that only the server's user can read, and returns its path.
    pub fn add_file(&self, name: &str, contents: &[u8]) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        self.give(&path);
        path
    }

    /// One of the server's programs, set to reach this cluster and no other.
    pub fn program(&self, name: &str) -> Command {
        self.command(PROGRAMS.join(name))
    }

    /// The variables that lead libpq to this cluster.
    pub fn environment(&self) -> [(&str, &OsStr); 4] {
        [
            ("PGHOST", self.folder().as_ref()),
            ("PGPORT", "5432".as_ref()),
            ("PGUSER", "admin".as_ref()),
            ("PGDATABASE", "postgres".as_ref()),
        ]
    }

    /// Any program, as the server's user and in its folder.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().current_dir(self.folder());
        command.envs(self.environment());
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Runs pgbench, with options that are separated by spaces.
    pub fn pgbench(&self, options: &str) -> String {
        succeed(self.program("pgbench").args(options.split(' ')), "")
    }

    /// Runs pgbench until the result is dropped.
    pub fn pgbench_in_background(&self, options: &str) -> KillOnDrop {
        let mut pgbench = self.program("pgbench");
        pgbench.args(["-n", "-T", "600"]).args(options.split(' '));
        KillOnDrop(pgbench.stdout(Stdio::null()).spawn().unwrap())
    }

    /// Adds lines to postgresql.conf.
    pub fn configure(&self, settings: &[&str]) {
        let path = self.folder().join("data/postgresql.conf");
        let mut file = File::options().append(true).open(path).unwrap();
        writeln!(file, "{}", settings.join("\n")).unwrap();
    }

    /// The postmaster's.
    pub fn pid(&self) -> u32 {
        self.server.as_ref().unwrap().id()
    }

    /// Changes settings of the running server. Its processes follow soon after.
    pub fn reload(&self, settings: &[&str]) {
        self.configure(settings);
        signal(self.pid(), "HUP");
    }

    pub fn restart(&mut self) {
        let log = File::create(self.folder().join("log")).unwrap();
        let mut words: Vec<_> = self.launcher.iter().map(PathBuf::from).collect();
        words.push(PROGRAMS.join("postgres"));
        let mut server = self.command(&words[0]);
        server.args(&words[1..]);
        server.env("LD_PRELOAD", std::env::join_paths(&self.preload).unwrap());
        // The server frees nothing at exit. A sanitizer's report goes to a file, which outlasts
        // a restart and which `drop` looks for.
        let reports = self.folder().join(SANITIZER_REPORT);
        let options = format!("detect_leaks=0:log_path={}", reports.display());
        server.envs([("ASAN_OPTIONS", &options), ("UBSAN_OPTIONS", &options)]);
        self.server = Some(server.args(["-D", "data"]).stderr(log).spawn().unwrap());
        wait_for("the server to start", || {
            let ended = self.server.as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "the server ended: {}", self.log());
            // The server's log may go elsewhere.
            let state = fs::read_to_string(self.folder().join("data/postmaster.pid")).ok()?;
            (state.lines().nth(7)?.trim() == "ready").then_some(())
        });
    }

    /// A fast shutdown.
    pub fn stop(&mut self) {
        signal(self.pid(), "INT");
        let status = wait_for_exit(self.server.as_mut().unwrap());
        self.server = None;
        assert!(status.success(), "{}", self.log());
    }

    pub fn log(&self) -> String {
        text(&fs::read(self.folder().join("log")).unwrap())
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
        let socket = self.folder().join(".s.PGSQL.5432");
        Session::open(&socket, &[&defaults, options].concat())
    }

    pub fn connect(&self) -> Session {
        self.connect_with(&[])
    }

    /// A connection that is not reported.
    pub fn untracked(&self) -> Session {
        self.connect_with(&[("cmdstat.track", "none")])
    }

    /// Waits until the server itself shows the backend in this wait, such as `relation`.
    #[track_caller]
    pub fn wait_for_wait(&self, pid: u32, event: &str) {
        let mut session = self.untracked();
        let query = format!("SELECT wait_event FROM pg_stat_activity WHERE pid = {pid}");
        wait_for(event, || (session.run(&query) == [[event]]).then_some(()));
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
        for file in fs::read_dir(self.folder()).unwrap().map(Result::unwrap) {
            if file.path().file_stem() == Some(SANITIZER_REPORT.as_ref()) {
                eprintln!("{}", fs::read_to_string(file.path()).unwrap());
                assert!(std::thread::panicking(), "a sanitizer found an error");
            }
        }
    }
}
