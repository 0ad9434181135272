//! What a large table costs, beside the first release. Parts: idle, active, readers, history.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use cmdstat_benches::{Collector, Process, Samples, Targets, Workload, interleave, wanted};
use cmdstat_client::{Event, Labels};
use rustix::{pty, termios};

const MILLISECOND: Duration = Duration::from_millis(1);
const MANY: usize = 100_000;
const ROOM: [&str; 2] = ["--max-commands", "100000"];

/// Today's binary, and the release's.
fn binaries() -> [Command; 2] {
    [Collector::binary(), Collector::released_binary()]
}

/// A collector, and the events that it has been sent.
struct Subject {
    collector: Collector,
    sent: u64,
}

impl Subject {
    fn start(binary: Command, parent: &Path, flags: &[&str]) -> Self {
        let collector = Collector::start_in(binary, parent, flags);
        Self { collector, sent: 0 }
    }

    fn in_memory(binary: Command, flags: &[&str]) -> Self {
        Self::start(binary, Path::new("/dev/shm"), flags)
    }

    /// Sends events at so many a second, and waits until the collector accounts for them.
    fn send<T: AsRef<str>>(&mut self, rate: f64, events: impl Iterator<Item = (T, Duration)>) {
        let client = self.collector.client().build().unwrap();
        let (backend, started) = (client.backend(Labels::new()), Instant::now());
        for (count, (text, took)) in events.enumerate() {
            backend.record(Event::new(text.as_ref(), took).rows(1));
            if count % 20 == 0 || rate < 1000.0 {
                let due = Duration::from_secs_f64(count as f64 / rate);
                sleep(due.saturating_sub(started.elapsed()));
            }
            self.sent += 1;
        }
        client.close();
        self.collector.settle(self.sent);
    }

    fn lost(&self) -> u64 {
        self.collector.settle(self.sent).ledger.total.lost()
    }
}

/// So many different statements of about this size, each run once.
fn long_statements(count: usize, bytes: usize) -> impl Iterator<Item = (String, Duration)> {
    let columns: String = (0..bytes).map(|n| format!("column_{n}, ")).collect();
    let statement = move |n| format!("SELECT {}x FROM table_{n}", &columns[..bytes - 25]);
    (0..count).map(move |n| (statement(n), MILLISECOND))
}

/// 8,000 statements of 3 kB ran once, and one runs on. A round is as long as the time between two
/// checkpoints. The collectors are nearly idle, so both run at once.
fn idle(targets: &mut Targets) {
    const ROUND: u64 = 60;
    let disk = PathBuf::from(std::env::var_os("CMDSTAT_RESULTS").unwrap());
    let mut subjects = binaries().map(|binary| Subject::start(binary, &disk, &[]));
    let running = |seconds| (0..seconds * 10).map(|_| ("SELECT 1", MILLISECOND));
    let round = |subject: &mut Subject| {
        let collector = &subject.collector;
        let before = (collector.cpu(), collector.written_to_disk(), Instant::now());
        subject.send(10.0, running(ROUND));
        let (collector, seconds) = (&subject.collector, before.2.elapsed().as_secs_f64());
        let cpu = 100.0 * (collector.cpu() - before.0).as_secs_f64();
        [cpu, (collector.written_to_disk() - before.1) / 1e6].map(|sum| sum / seconds)
    };
    let [[cpu, written], [released_cpu, released_written]] = thread::scope(|scope| {
        let runs = subjects.each_mut().map(|subject| {
            scope.spawn(|| {
                subject.send(2000.0, long_statements(8000, 3000));
                // History stores those statements once, with the period in which they ran.
                round(subject);
                let rounds = [(); 3].map(|()| round(subject));
                [0, 1].map(|figure| Samples(rounds.map(|round| round[figure]).into()))
            })
        });
        runs.map(|run| run.join().unwrap())
    });
    println!("8,000 idle statements: % of a core, and MB a second to disk");
    println!("  release  {released_cpu}  {released_written}\n  today    {cpu}  {written}");
    targets.lost(subjects[0].lost());
    targets.at_most("8,000 idle statements, MB/s to disk", &written, 1.0);
    let what = "8,000 idle statements, CPU over the release's";
    targets.at_most(what, &cpu.over(&released_cpu), 0.4);
}

/// The time for an event at 200,000 a second, among 100,000 groups and among 1,000.
fn active(targets: &mut Targets) {
    const RATE: usize = 200_000;
    const EVENTS: usize = 5 * RATE;
    let workloads = [MANY, 1000].map(Workload::repeated);
    let [[today, released], [small, released_small]] =
        [(); 2].map(|()| binaries().map(|binary| Subject::in_memory(binary, &ROOM)));
    let mut subjects = [today, small, released, released_small];
    let nanoseconds: [_; 4] = interleave(7, |turn| {
        let subject = &mut subjects[turn];
        // Paused between its turns, so that it takes nothing from the others.
        subject.collector.resume();
        let before = subject.collector.cpu();
        subject.send(RATE as f64, workloads[turn % 2].events().take(EVENTS));
        let cpu = subject.collector.cpu() - before;
        subject.collector.pause();
        cpu.as_nanos() as f64 / EVENTS as f64
    });
    subjects.iter().for_each(|one| one.collector.resume());
    println!("200,000 events a second: ns an event among 100,000 groups and 1,000; peak MiB");
    for (name, at) in [("release", 2), ("today", 0)] {
        let (many, few) = (&nanoseconds[at], &nanoseconds[at + 1]);
        let (ratio, peak) = (many.over(few), subjects[at].collector.memory().1);
        println!("  {name:<8} {many:.0}  {few:.0}  ratio {ratio:.1}  {peak:.0}");
    }
    targets.lost(subjects[0].lost());
    let what = "100,000 active groups, time for an event over that among 1,000";
    targets.at_most(what, &nanoseconds[0].over(&nanoseconds[1]), 5.0);
    let peak = Samples(vec![subjects[0].collector.memory().1]);
    targets.at_most("100,000 active groups, peak MiB", &peak, 200.0);
}

/// The seconds and the peak MiB of a reader that runs to its end.
fn run_reader(binary: &Command, reader: &str, dir: &Path) -> [f64; 2] {
    let mut timed = Command::new("/usr/bin/time");
    timed.args(["--format", "%M"]).arg(binary.get_program());
    timed.args([reader, "--dir"]).arg(dir).stdout(Stdio::null());
    let started = Instant::now();
    let output = timed.output().unwrap();
    let seconds = started.elapsed().as_secs_f64();
    assert!(output.status.success(), "{output:?}");
    let said = String::from_utf8(output.stderr).unwrap();
    let kib: f64 = said.lines().next_back().unwrap().parse().unwrap();
    [seconds, kib / 1024.0]
}

/// The share of a core and the peak MiB of `top`, in a terminal of 160 by 50.
fn run_top(binary: &Command, dir: &Path) -> [f64; 2] {
    let master = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&master).unwrap();
    let mut size = termios::tcgetwinsize(&master).unwrap();
    (size.ws_col, size.ws_row) = (160, 50);
    termios::tcsetwinsize(&master, size).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap();
    let path = std::ffi::OsStr::from_bytes(name.as_bytes());
    let terminal = || File::options().read(true).write(true).open(path).unwrap();
    let mut command = Command::new("setsid");
    command.arg("--ctty").arg(binary.get_program());
    command.args(["top", "--dir"]).arg(dir).env("TERM", "xterm");
    let top = Process(
        command
            .stdin(terminal())
            .stdout(terminal())
            .spawn()
            .unwrap(),
    );
    thread::spawn(|| std::io::copy(&mut File::from(master), &mut std::io::sink()));
    sleep(Duration::from_secs(3));
    let (before, started) = (top.cpu(), Instant::now());
    sleep(Duration::from_secs(8));
    let share = (top.cpu() - before).div_duration_f64(started.elapsed());
    [100.0 * share, top.memory().1]
}

/// Runs both binaries in turns, and judges two figures of today's over the release's.
fn compare_readers(
    targets: &mut Targets,
    (reader, unit): (&str, &str),
    (rounds, target): (usize, f64),
    run: impl Fn(&Command) -> [f64; 2],
) {
    let (binaries, mut memory) = (binaries(), <[Samples; 2]>::default());
    let time: [_; 2] = interleave(rounds, |turn| {
        let [time, peak] = run(&binaries[turn]);
        memory[turn].0.push(peak);
        time
    });
    println!("{reader} on 100,000 groups: {unit}, and peak MiB");
    println!("  release  {:.3}  {:.0}", time[1], memory[1]);
    println!("  today    {:.3}  {:.0}", time[0], memory[0]);
    for (figure, [today, released]) in [("time", time), ("memory", memory)] {
        let what = format!("{reader} on 100,000 groups, {figure} over the release's");
        targets.at_most(&what, &today.over(&released), target);
    }
}

/// Both builds read one collector's snapshot, in which each group has had 30 calls.
fn readers(targets: &mut Targets) {
    let mut subject = Subject::in_memory(Collector::binary(), &ROOM);
    let (workload, dir) = (Workload::repeated(MANY), subject.collector.dir());
    subject.send(200_000.0, workload.events().take(30 * MANY));
    targets.lost(subject.lost());
    for (reader, target) in [("status", 0.1), ("report", 0.333)] {
        let run = |binary: &Command| run_reader(binary, reader, &dir);
        compare_readers(targets, (reader, "seconds"), (11, target), run);
    }
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let events = workload.events();
        let until_done = events.take_while(|_| !done.load(Ordering::Relaxed));
        scope.spawn(|| subject.send(10_000.0, until_done));
        let run = |binary: &Command| run_top(binary, &dir);
        compare_readers(targets, ("top", "% of a core"), (3, 0.333), run);
        done.store(true, Ordering::Relaxed);
    });
}

/// How many of 10,000 statements of 2 kB history has, with default settings.
fn history(targets: &mut Targets) {
    let [today, released] = binaries().map(|binary| {
        let mut report = Command::new(binary.get_program());
        let mut subject = Subject::in_memory(binary, &[]);
        subject.send(2000.0, long_statements(10_000, 2000));
        sleep(Duration::from_secs(2));
        report.args(["report", "--since", "1h", "--format", "csv", "--dir"]);
        let rows = report.arg(subject.collector.dir()).output().unwrap().stdout;
        String::from_utf8(rows)
            .unwrap()
            .matches("FROM table_")
            .count()
    });
    println!("10,000 statements of 2 kB: the release's history has {released}");
    let what = "10,000 statements of 2 kB, those in history";
    targets.at_least(what, &Samples(vec![today as f64]), 10_000.0);
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    let parts: [(_, fn(&mut Targets)); 4] = [
        ("idle", idle),
        ("active", active),
        ("readers", readers),
        ("history", history),
    ];
    for (_, part) in parts.into_iter().filter(|(name, _)| wanted(name)) {
        part(&mut targets);
    }
    targets.exit_code()
}
