//! A server in one configuration, with the processes that work for it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cmdstat_benches::{Collector, Samples, Targets, process_cpu};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::cluster::Cluster;
use crate::support::process::succeed;
use crate::support::rsyslog::Rsyslog;

/// Where a collector logs every statement, with its literals.
#[derive(Clone, Copy)]
pub enum Log {
    /// On the database's file system.
    File,
    Tmpfs,
    LocalSyslog,
    RemoteSyslog,
}

/// A process that works beside the backends.
struct Assistant {
    role: &'static str,
    pid: u32,
}

/// Runs from one `Server::settle` to the next.
#[derive(Default)]
struct Account {
    /// The statements before it, and how many of those were missing.
    statements: u64,
    missing: u64,
    /// The CPU time of each assistant.
    cpu: [Duration; 3],
}

pub struct Server {
    pub name: String,
    // Dropped before what it reports to.
    pub cluster: Cluster,
    collector: Option<Collector>,
    rsyslog: Option<Rsyslog>,
    /// The file in which the collector's log ends up.
    log: Option<PathBuf>,
    /// Holds a log that is on another file system.
    elsewhere: Option<tempfile::TempDir>,
    /// The worker comes first, and the collector second.
    assistants: Vec<Assistant>,
    account: Account,
    /// The statements that the benchmark has run and a collector must report.
    pub statements: u64,
}

impl Server {
    /// One with no extension. `settings` are lines of postgresql.conf.
    pub fn plain(name: &str, settings: &[&str]) -> Self {
        let cluster = Cluster::create();
        cluster.configure(settings);
        Self {
            name: name.into(),
            cluster,
            collector: None,
            rsyslog: None,
            log: None,
            elsewhere: None,
            assistants: Vec::new(),
            account: Account::default(),
            statements: 0,
        }
    }

    pub fn pg_stat_statements(name: &str, settings: &[&str]) -> Self {
        let preload = "shared_preload_libraries = 'pg_stat_statements'";
        Self::plain(name, &[&[preload], settings].concat())
    }

    /// One with the extension, and a collector that has these flags.
    pub fn cmdstat(name: &str, settings: &[&str], flags: &[&str]) -> Self {
        Self::plain(name, settings).reporting(flags)
    }

    /// One with the first release's collector, if `CMDSTAT_RELEASED` names the folder of that
    /// build. It runs that release's extension too, since the collector refuses newer datagrams.
    pub fn first_release(name: &str, flags: &[&str]) -> Option<Self> {
        let programs = PathBuf::from(std::env::var_os("CMDSTAT_RELEASED")?);
        let target = programs.parent().unwrap();
        let folder = target.join("postgres");
        fs::create_dir_all(&folder).unwrap();
        let mut make = Command::new("make");
        make.current_dir(&folder).env("CARGO_TARGET_DIR", target);
        let makefile = target.with_file_name("client/postgres/Makefile");
        succeed(make.arg("-f").arg(makefile), "");

        let binary = Collector::released_binary();
        let collector = Collector::start_in(binary, Path::new("/dev/shm"), flags);
        Some(Self::plain(name, &[]).reporting_to(collector, &folder.join("cmdstat.so")))
    }

    fn reporting(self, flags: &[&str]) -> Self {
        let extension = std::env::var_os("CMDSTAT_EXTENSION");
        let extension = extension.expect("start benchmarks with benches/run");
        self.reporting_to(Collector::start(flags), extension.as_ref())
    }

    fn reporting_to(mut self, collector: Collector, extension: &Path) -> Self {
        let extension = fs::read(extension).unwrap();
        self.cluster.add_file("cmdstat.so", &extension);
        let collector = self.collector.insert(collector);
        self.cluster.configure(&[
            "shared_preload_libraries = 'cmdstat'",
            &format!("cmdstat.address = '{}'", collector.address),
        ]);
        self
    }

    /// One whose collector logs every statement.
    pub fn cmdstat_logging(name: &str, log: Log) -> Self {
        let mut server = Self::plain(name, &[]);
        let file = |folder: &Path| {
            let path = folder.join("statements");
            (format!("file:{}", path.display()), path)
        };
        let (destination, path) = match log {
            Log::File => file(server.cluster.folder()),
            Log::Tmpfs => {
                let folder = tempfile::tempdir_in("/dev/shm").unwrap();
                file(server.elsewhere.insert(folder).path())
            }
            Log::LocalSyslog => {
                let rsyslog = server.rsyslog.insert(Rsyslog::start());
                let socket = rsyslog.path("socket");
                let destination = format!("syslog+unix:{}", socket.display());
                (destination, rsyslog.path("unix"))
            }
            Log::RemoteSyslog => {
                let rsyslog = server.rsyslog.insert(Rsyslog::start());
                let destination = format!("syslog+tcp://127.0.0.1:{}", rsyslog.tcp_port);
                (destination, rsyslog.path("tcp"))
            }
        };
        server.log = Some(path);
        server.reporting(&[
            "--log",
            &destination,
            "--log-min-duration=0",
            "--keep-literals",
            "--syslog-facility=local3",
        ])
    }

    /// One that logs every statement itself, straight to a file: its cheapest way.
    pub fn own_file(name: &str) -> Self {
        Self::plain(name, &["log_min_duration_statement = 0"])
    }

    /// One that logs every statement itself, to rsyslog. It writes only to `/dev/log`, so there
    /// is none where user namespaces are not allowed.
    pub fn own_syslog(name: &str) -> Option<Self> {
        let mut server = Self::own_file(name);
        let to_syslog = ["log_destination = syslog", "syslog_facility = local3"];
        server.cluster.configure(&to_syslog);
        let launcher = server.rsyslog.insert(Rsyslog::start()).launcher();

        let mut trial = server.cluster.command(&launcher[0]);
        trial.args(&launcher[1..]).args(["test", "-w", "/dev/log"]);
        trial.status().ok().filter(|status| status.success())?;
        server.cluster.launcher = launcher;
        Some(server)
    }

    pub fn start(&mut self) {
        self.cluster.restart();
        let mut add = |role, pid| self.assistants.push(Assistant { role, pid });
        if let Some(collector) = &self.collector {
            add("worker", self.cluster.worker());
            add("collector", collector.0.id());
        }
        if let Some(rsyslog) = &self.rsyslog {
            add("rsyslog", rsyslog.pid());
        }
    }

    pub fn stop(&mut self) {
        self.assistants.clear();
        self.cluster.stop();
    }

    fn signal_assistants(&self, signal: Signal) {
        // The worker puts off next to nothing, and if it were left stopped by an interrupted run,
        // its server could not shut down.
        for assistant in self.assistants.iter().skip(1) {
            let _ = kill_process(Pid::from_raw(assistant.pid as i32).unwrap(), signal);
        }
    }

    /// Stops the collector and the syslog daemon where they are.
    pub fn freeze(&self) {
        self.signal_assistants(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal_assistants(Signal::CONT);
    }

    /// Waits until they have done the work that they were kept from, and returns how long that took.
    pub fn catch_up(&self) -> Duration {
        let is_busy = || {
            self.assistants
                .iter()
                .any(|assistant| is_running(assistant.pid))
        };
        let (began, mut took) = (Instant::now(), Duration::ZERO);
        // Twice, since they hand work to each other.
        while is_busy() || is_busy() {
            sleep(Duration::from_micros(100));
            took = began.elapsed();
        }
        took
    }

    /// The role of each process that works beside the backends, and its CPU time so far.
    pub fn assistants_cpu(&self) -> Vec<(&'static str, Duration)> {
        let cpu = |assistant: &Assistant| (assistant.role, process_cpu(assistant.pid));
        self.assistants.iter().map(cpu).collect()
    }

    /// Adds what they have used since `before` to the account.
    pub fn charge_cpu(&mut self, before: &[(&str, Duration)]) {
        let now = self.assistants_cpu();
        for ((sum, now), before) in self.account.cpu.iter_mut().zip(now).zip(before) {
            *sum += now.1.saturating_sub(before.1);
        }
    }

    /// The collector's CPU time for each event since the last `settle`, in microseconds.
    pub fn collector_micros(&self) -> f64 {
        let statements = self.statements - self.account.statements;
        self.account.cpu[1].as_secs_f64() * 1e6 / statements as f64
    }

    /// The collector's resident memory in MiB, if there is one.
    pub fn collector_memory(&self) -> Option<f64> {
        Some(self.collector.as_ref()?.memory().0)
    }

    /// How many statements so far are not whole in the report, or not in the log.
    fn missing(&self, collector: &Collector) -> u64 {
        let snapshot = collector.settle(self.statements);
        let whole = snapshot.calls().saturating_sub(snapshot.health.incomplete);
        let logged = self.log.as_deref().map_or(whole, records_in);
        snapshot.ledger.total.sent - whole.min(logged)
    }

    /// Prints the CPU time and the losses since the last call. Returns the losses, if it has a
    /// collector.
    pub fn print_account(&mut self) -> Option<u64> {
        let collector = self.collector.as_ref()?;
        let deadline = Instant::now() + Duration::from_secs(10);
        let mut missing = self.missing(collector);
        while missing > self.account.missing && Instant::now() < deadline {
            sleep(Duration::from_millis(250));
            missing = self.missing(collector);
        }
        let next = Account {
            statements: self.statements,
            missing,
            ..Account::default()
        };
        let last = std::mem::replace(&mut self.account, next);
        let statements = self.statements - last.statements;
        let lost = missing.saturating_sub(last.missing);
        let each = |(assistant, cpu): (&Assistant, Duration)| {
            format!("{} {:.1?}", assistant.role, cpu / statements as u32)
        };
        let cpu: Vec<_> = self.assistants.iter().zip(last.cpu).map(each).collect();
        let (name, cpu) = (&self.name, cpu.join(", "));
        println!("  {name}: {lost} of {statements} events lost; CPU for each: {cpu}");
        if lost > 0 {
            let snapshot = collector.settle(self.statements);
            println!("  {:?}, {:?}", snapshot.ledger.total, snapshot.health);
        }
        Some(lost)
    }

    /// Prints the account, and notes its losses for the rows that follow.
    pub fn settle(&mut self, targets: &mut Targets) {
        let Some(lost) = self.print_account() else {
            return;
        };
        targets.lost(lost);
        if lost > 0 {
            // A figure that was bought with losses does not count.
            targets.at_most(
                &format!("{}, events lost", self.name),
                &Samples(vec![lost as f64]),
                0.0,
            );
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.thaw();
    }
}

/// Whether any thread of a process has a core or waits for one.
pub fn is_running(pid: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let mut states =
        threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("stat")).ok());
    states.any(|stat| stat.contains(") R "))
}

/// Counts the lines that end a record: a whole one, or the last chunk of a long one.
fn records_in(log: &Path) -> u64 {
    let lines = BufReader::new(File::open(log).unwrap()).split(b'\n');
    let ends = |line: &Vec<u8>| line.ends_with(b"}") || line.ends_with(b"}|");
    lines.map(Result::unwrap).filter(ends).count() as u64
}
