//! What a large table costs, beside the first release. Parts: idle, active, readers, history.

use std::fs::File;
use std::net::UdpSocket;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant, SystemTime};

use cmdstat_benches::{Collector, Process, Samples, Targets, Workload, interleave, wanted};
use cmdstat_protocol::datagram::{Encoder, Event, Header, Labels, MAX_LEN, Text};
use rustix::{pty, termios};

const MILLISECOND: Duration = Duration::from_millis(1);
const MANY: usize = 100_000;
const ROOM: [&str; 2] = ["--max-commands", "100000"];

/// Today's binary, and the release's.
fn binaries() -> [Command; 2] {
    [Collector::binary(), Collector::released_binary()]
}

/// A collector, and its one sender. The first release cannot read digests, so both builds get the
/// datagrams that its client would send, with whole texts.
struct Subject {
    collector: Collector,
    socket: UdpSocket,
    header: Header,
}

fn now_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

impl Subject {
    fn start(binary: Command, parent: &Path, flags: &[&str]) -> Self {
        let collector = Collector::start_in(binary, parent, flags);
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(&collector.address).unwrap();
        let header = Header {
            started_ns: now_ns(),
            ..Header::default()
        };
        Self {
            collector,
            socket,
            header,
        }
    }

    fn in_memory(binary: Command, flags: &[&str]) -> Self {
        Self::start(binary, Path::new("/dev/shm"), flags)
    }

    /// Sends events at so many a second, and waits until the collector accounts for them.
    fn send<T: AsRef<[u8]>>(&mut self, rate: f64, events: impl Iterator<Item = (T, Duration)>) {
        self.send_unchecked(rate, events);
        self.collector.settle(self.header.events);
    }

    /// The same without that wait, which reads the snapshot fifty times a second.
    fn send_unchecked<T: AsRef<[u8]>>(
        &mut self,
        rate: f64,
        events: impl Iterator<Item = (T, Duration)>,
    ) {
        let (mut encoder, mut events) = (Encoder::new(MAX_LEN), events.peekable());
        let (started, first) = (Instant::now(), self.header.events);
        while events.peek().is_some() {
            encoder.restart(MAX_LEN);
            let labels = encoder.labels(&Labels::default());
            // A datagram leaves when it is full, or after a quarter of a second.
            for (text, took) in events.by_ref().take((rate / 4.0) as usize) {
                let bytes = text.as_ref();
                let event = Event {
                    text: encoder.text(Text { bytes, cut: false }),
                    labels,
                    duration_ns: took.as_nanos() as u64,
                    rows: 1,
                    ..Event::default()
                };
                encoder.event(&event);
                self.header.events += 1;
                if encoder.room() < 2 * bytes.len() + 200 {
                    break;
                }
            }
            let due = Duration::from_secs_f64((self.header.events - first) as f64 / rate);
            sleep(due.saturating_sub(started.elapsed()));
            (self.header.sent_ns, self.header.base_ns) = (now_ns(), now_ns());
            self.socket
                .send(encoder.finish(&self.header, None))
                .unwrap();
            self.header.sequence += 1;
        }
        // A datagram that was lost at the very end shows only in the count of a later one.
        sleep(Duration::from_millis(50));
        encoder.restart(MAX_LEN);
        self.socket
            .send(encoder.finish(&self.header, None))
            .unwrap();
        self.header.sequence += 1;
    }

    fn lost(&self) -> u64 {
        let snapshot = self.collector.settle(self.header.events);
        snapshot.ledger.total.lost()
    }
}

/// So many different statements of about this size, each run once.
fn long_statements(count: usize, bytes: usize) -> impl Iterator<Item = (String, Duration)> {
    let columns: String = (0..bytes).map(|n| format!("column_{n}, ")).collect();
    let statement = move |n| format!("SELECT {}x FROM table_{n}", &columns[..bytes - 25]);
    (0..count).map(move |n| (statement(n), MILLISECOND))
}

/// Runs 8,000 statements of 3 kB once, and then only one. Returns the collector's percentage of a
/// core in each of six rounds, and the MB a second that reached the disk in all of them, which last
/// as long as the time between two checkpoints.
fn idle_costs(binary: Command, flags: &[&str]) -> (Samples, f64) {
    let disk = PathBuf::from(std::env::var_os("CMDSTAT_RESULTS").unwrap());
    let mut subject = Subject::start(binary, &disk, flags);
    let running = |seconds| (0..seconds * 10).map(|_| ("SELECT 1", MILLISECOND));
    subject.send(1000.0, long_statements(8000, 3000));
    // Until a period of a minute has ended, and is stored.
    subject.send_unchecked(10.0, running(62));
    let (written, started) = (subject.collector.written_to_disk(), Instant::now());
    let shares = [(); 6].map(|()| {
        let (before, started) = (subject.collector.cpu(), Instant::now());
        subject.send_unchecked(10.0, running(10));
        100.0 * (subject.collector.cpu() - before).div_duration_f64(started.elapsed())
    });
    let megabytes = (subject.collector.written_to_disk() - written) / 1e6;
    let rate = megabytes / started.elapsed().as_secs_f64();
    assert_eq!(subject.lost(), 0);
    (Samples(shares.into()), rate)
}

/// The idle statements are still in history's open period, or that period has ended. The
/// collectors are nearly idle, so all four run at once.
fn idle(targets: &mut Targets) {
    // An open period of an hour must not end meanwhile.
    while SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() % 3600 > 3400 {
        sleep(Duration::from_secs(1));
    }
    let cases = [("in the open period", "1h"), ("of an earlier period", "1m")];
    let costs = thread::scope(|scope| {
        let start =
            |binary, period| scope.spawn(move || idle_costs(binary, &["--history-period", period]));
        let runs = cases.map(|(_, period)| binaries().map(|binary| start(binary, period)));
        runs.map(|pair| pair.map(|run| run.join().unwrap()))
    });
    for ((case, _), [(cpu, written), released]) in cases.into_iter().zip(costs) {
        let what = format!("8,000 idle statements {case}");
        println!("{what}: % of a core, and MB a second to disk");
        println!("  release  {}  {:.1}", released.0, released.1);
        println!("  today    {cpu}  {written:.2}");
        targets.at_most(
            &format!("{what}, MB/s to disk"),
            &Samples(vec![written]),
            1.0,
        );
        let ratio = cpu.over(&released.0);
        targets.at_most(&format!("{what}, CPU over the release's"), &ratio, 0.4);
    }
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
        let lost = subjects[at].lost() + subjects[at + 1].lost();
        println!(
            "  {name:<8} {many:.0}  {few:.0}  ratio {ratio:.1}  {peak:.0}; {lost} events lost"
        );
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
