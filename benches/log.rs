//! The statement log's threads against `fprintf`, and a 10 MB record against a 1 MB one.

use std::fs::{self, File};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use clap::Parser;
use cmdstat::internals::{Event as Entry, EventSink, Log, LogFlags};
use cmdstat_benches::{Samples, Targets, interleave, scattered, statement, thread_cpu};
use cmdstat_protocol::datagram::Labels;
use tempfile::TempDir;

/// A round is a second of traffic from four senders, in batches of 500.
const RECORDS: usize = 200_000;
const SENDERS: usize = 4;
const BATCH: usize = 500;
const GAP_NS: u64 = 1_000_000_000 / RECORDS as u64;
const SIZES: [usize; 2] = [1_000_000, 10_000_000];

/// The log, driven as the receiver drives it.
struct Driver {
    log: Log,
    started: Instant,
}

impl Driver {
    fn start(flags: &[&str]) -> Self {
        let args = LogFlags::parse_from([&["", "--log-min-duration=0"], flags].concat()).settings();
        Self {
            log: Log::start(&args, true, 0o600).unwrap().unwrap(),
            started: Instant::now(),
        }
    }

    fn tick(&mut self) {
        self.log.tick(self.started.elapsed().as_nanos() as u64);
    }

    /// Waits until all is written, and returns the CPU seconds of all the log's threads so far.
    fn settle(&mut self) -> f64 {
        let deadline = Instant::now() + Duration::from_secs(20);
        loop {
            self.tick();
            let state = self.log.destinations().remove(0);
            assert!(state.dropped == 0 && Instant::now() < deadline, "{state:?}");
            // Also lets the threads fall asleep, which brings the kernel's figures up to date.
            thread::sleep(Duration::from_millis(5));
            if state.written == state.due {
                break;
            }
        }
        let of_log = |thread: io::Result<fs::DirEntry>| {
            let path = thread.ok()?.path();
            let read = |name| fs::read_to_string(path.join(name)).ok();
            read("comm").filter(|name| ["log-order\n", "log-write\n"].contains(&&**name))?;
            read("schedstat")?.split(' ').next()?.parse::<f64>().ok()
        };
        let threads = fs::read_dir("/proc/self/task").unwrap();
        threads.filter_map(of_log).sum::<f64>() / 1e9
    }
}

fn wall() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

/// A round's records in order of time, which starts at 0.
fn entries(texts: &[String]) -> Vec<Entry<'_>> {
    let entry = |(number, random): (usize, usize)| Entry {
        end_ns: number as u64 * GAP_NS,
        duration_ns: 40_001 + 10 * random as u64,
        rows: random as u64 % 20,
        fingerprint: ((random % texts.len()) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15),
        raw: texts[random % texts.len()].as_bytes(),
        labels: Labels {
            pid: 41_000 + number as u32 % 12,
            service: b"shop",
            database: b"main",
            user: b"app",
            application: b"checkout",
            ..Labels::default()
        },
        ..Entry::default()
    };
    let randoms = scattered(200_000).take(RECORDS);
    randoms.enumerate().map(entry).collect()
}

/// Returns the CPU seconds of the log's threads, and of the receiver's part.
fn by_log(driver: &mut Driver, entries: &[Entry<'_>], start_ns: u64) -> (f64, f64) {
    let (before, mut offering) = (driver.settle(), Duration::ZERO);
    for period in entries.chunks(SENDERS * BATCH) {
        let due = start_ns + period[period.len() - 1].end_ns;
        thread::sleep(Duration::from_nanos(due.saturating_sub(wall())));
        let began = thread_cpu();
        for entry in (0..SENDERS).flat_map(|sender| period[sender..].iter().step_by(SENDERS)) {
            let end_ns = start_ns + entry.end_ns;
            driver.log.take(&Entry { end_ns, ..*entry });
        }
        driver.tick();
        offering += thread_cpu() - began;
    }
    (driver.settle() - before, offering.as_secs_f64())
}

/// The C library's way. It is spared the ordering and the escaping, and has as large a buffer.
#[allow(unsafe_code)]
mod c {
    use std::ffi::{CString, c_char, c_int};
    use std::path::Path;

    use super::{Entry, thread_cpu};

    /// Returns the CPU seconds that it took.
    pub fn by_fprintf(path: &Path, entries: &[Entry<'_>], start_ns: u64) -> f64 {
        let path = CString::new(path.as_os_str().as_encoded_bytes()).unwrap();
        let mut buffer = vec![0 as c_char; 256 << 10];
        let before = thread_cpu();
        // SAFETY: the strings end in NUL, and the buffer outlives the stream, which is checked
        // before it is used and closed once.
        unsafe {
            let file = libc::fopen(path.as_ptr(), c"a".as_ptr());
            assert!(!file.is_null());
            libc::setvbuf(file, buffer.as_mut_ptr(), libc::_IOFBF, buffer.len());
            entries.iter().for_each(|entry| line(file, entry, start_ns));
            assert_eq!(libc::fclose(file), 0);
        }
        (thread_cpu() - before).as_secs_f64()
    }

    /// # Safety
    /// The stream must be open.
    unsafe fn line(file: *mut libc::FILE, entry: &Entry<'_>, start_ns: u64) {
        let (time, who) = (start_ns + entry.end_ns, entry.labels);
        let mut date = [0 as c_char; 32];
        // SAFETY: zeroes are a valid tm, and `strftime` is told its buffer's size. Each argument
        // has its conversion's type, and each string is given with its length or ends in NUL.
        unsafe {
            let mut parts = std::mem::zeroed();
            libc::gmtime_r(&((time / 1_000_000_000) as libc::time_t), &mut parts);
            libc::strftime(date.as_mut_ptr(), date.len(), c"%FT%T".as_ptr(), &parts);
            libc::fprintf(
                file,
                c"{\"time\":\"%s.%06dZ\",\"duration_ms\":%.6f,\"fingerprint\":\"%016llx\",\
                  \"command\":\"%.*s\",\"rows\":%llu,\"pid\":%u,\"service\":\"%.*s\",\
                  \"database\":\"%.*s\",\"user\":\"%.*s\",\"application\":\"%.*s\"}\n"
                    .as_ptr(),
                date.as_ptr(),
                (time / 1000 % 1_000_000) as c_int,
                entry.duration_ns as f64 / 1e6,
                entry.fingerprint,
                entry.raw.len() as c_int,
                entry.raw.as_ptr(),
                entry.rows,
                who.pid,
                who.service.len() as c_int,
                who.service.as_ptr(),
                who.database.len() as c_int,
                who.database.as_ptr(),
                who.user.len() as c_int,
                who.user.as_ptr(),
                who.application.len() as c_int,
                who.application.as_ptr(),
            );
        }
    }
}

fn against_fprintf(folder: &Path, targets: &mut Targets) {
    let texts: Vec<_> = (0..1000).map(|shape| statement(shape, shape)).collect();
    let entries = entries(&texts);
    let paths = ["ours", "theirs"].map(|name| folder.join(name));
    let mut driver = Driver::start(&[&format!("--log=file:{}", paths[0].display())]);

    let start_ns = wall();
    by_log(&mut driver, &entries, start_ns);
    c::by_fprintf(&paths[1], &entries, start_ns);
    let is_same = fs::read(&paths[0]).unwrap() == fs::read(&paths[1]).unwrap();
    assert!(is_same, "the two must write the same bytes");

    let mut offering = Samples::default();
    let [ours, theirs] = interleave(9, |contender| {
        File::create(&paths[contender]).unwrap();
        let seconds = if contender == 0 {
            let (threads, receiver) = by_log(&mut driver, &entries, wall());
            offering.0.push(receiver * 1e9 / RECORDS as f64);
            threads
        } else {
            c::by_fprintf(&paths[1], &entries, wall())
        };
        RECORDS as f64 / seconds / 1e6
    });
    driver.log.close();
    println!("million jsonl records to a file per CPU-second, the kernel's share included");
    println!("  fprintf {theirs}\n  the log's threads {ours}");
    println!("  (the receiver's copy takes {offering:.0} ns a record)");
    targets.at_least("  log over fprintf", &ours.over(&theirs), 3.0);
}

/// Starts a reader for each kind of destination, and the log to it when asked.
fn destination(kind: &str, folder: &Path) -> Driver {
    fn discard(mut receive: impl FnMut(&mut [u8]) -> io::Result<usize> + Send + 'static) {
        thread::spawn(move || {
            let mut bytes = vec![0; 1 << 20];
            while receive(&mut bytes).is_ok_and(|len| len > 0) {}
        });
    }
    let start = |target: &str| Driver::start(&["--log-window=0", "--log", target]);
    let path = folder.join(kind);
    match kind {
        "file" => start(&format!("file:{}", path.display())),
        "stderr" => {
            let (mut reader, writer) = io::pipe().unwrap();
            discard(move |bytes| io::Read::read(&mut reader, bytes));
            let real = rustix::io::dup(io::stderr()).unwrap();
            rustix::stdio::dup2_stderr(writer).unwrap();
            let driver = start("stderr");
            rustix::stdio::dup2_stderr(real).unwrap();
            driver
        }
        "syslog+unix" => {
            let socket = UnixDatagram::bind(&path).unwrap();
            discard(move |bytes| socket.recv(bytes));
            start(&format!("{kind}:{}", path.display()))
        }
        "syslog+udp" => {
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            let driver = start(&format!("{kind}://{}", socket.local_addr().unwrap()));
            discard(move |bytes| socket.recv(bytes));
            driver
        }
        _ => {
            let server = TcpListener::bind("127.0.0.1:0").unwrap();
            let driver = start(&format!("{kind}://{}", server.local_addr().unwrap()));
            let mut stream = server.accept().unwrap().0;
            discard(move |bytes| io::Read::read(&mut stream, bytes));
            driver
        }
    }
}

fn long_records(folder: &Path, targets: &mut Targets) {
    let row = "(12345678, 'a \"quoted\" word, é and 語', now()),\n";
    let texts = SIZES.map(|size| row.repeat(size / row.len()).into_bytes());
    println!("CPU ms of the log's threads for a statement of 1 MB and of 10 MB, in many lines");
    for kind in ["file", "stderr", "syslog+unix", "syslog+udp", "syslog+tcp"] {
        let mut driver = destination(kind, folder);
        let [small, large] = interleave(15, |size| {
            File::create(folder.join("file")).unwrap();
            let (count, before) = (SIZES[1] / SIZES[size], driver.settle());
            for _ in 0..count {
                let entry = Entry {
                    end_ns: wall(),
                    ..Entry::default()
                };
                let text = texts[size].clone();
                driver.log.log_owned(&entry, text, texts[size].len());
            }
            (driver.settle() - before) * 1e3 / count as f64
        });
        driver.log.close();
        let (small_ms, large_ms) = (small.median(), large.median());
        let what = format!("  log to {kind}: 10 MB over 1 MB ({large_ms:.1} ms, {small_ms:.1} ms)");
        targets.at_most(&what, &large.over(&small), 12.0);
    }
}

fn main() -> ExitCode {
    let (folder, mut targets) = (TempDir::new().unwrap(), Targets::default());
    against_fprintf(folder.path(), &mut targets);
    long_records(folder.path(), &mut targets);
    targets.exit_code()
}
