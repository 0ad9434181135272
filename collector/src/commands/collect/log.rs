//! The log's flags.

use std::time::Duration;

use crate::commands::flags::one_of;
use crate::daemon::log::{Format, Settings, Target};
use crate::model::units::{parse_duration, parse_size, size};

/// The facilities of RFC 5424 that a program may use, by their usual names.
const FACILITIES: &[(&str, u8)] = &[
    ("user", 1),
    ("mail", 2),
    ("daemon", 3),
    ("auth", 4),
    ("syslog", 5),
    ("lpr", 6),
    ("news", 7),
    ("uucp", 8),
    ("cron", 9),
    ("authpriv", 10),
    ("ftp", 11),
    ("local0", 16),
    ("local1", 17),
    ("local2", 18),
    ("local3", 19),
    ("local4", 20),
    ("local5", 21),
    ("local6", 22),
    ("local7", 23),
];

// A doc comment here would replace the description of `collect`.
#[derive(Debug, clap::Parser)]
#[group(id = "log-flags")]
#[command(next_help_heading = "Statement log")]
pub struct Flags {
    /// Log commands to file:PATH, stderr, syslog, syslog+unix:PATH, syslog+udp://HOST:PORT or
    /// syslog+tcp://HOST:PORT; repeat it for several
    #[arg(long = "log", id = "log", value_name = "DEST")]
    targets: Vec<Target>,

    /// Log the commands that take at least this long; 0 logs every command
    #[arg(
        long = "log-min-duration",
        id = "log_min_duration",
        value_name = "DURATION"
    )]
    #[arg(default_value = "100ms", value_parser = parse_duration)]
    min_duration: Duration,

    /// Also log every command that fails, however fast
    #[arg(long = "log-failures", id = "log_failures")]
    failures: bool,

    /// Also log this share of the faster commands, from 0 to 1, chosen at random
    #[arg(long = "log-sample-rate", id = "log_sample_rate", value_name = "SHARE")]
    #[arg(value_parser = parse_share)]
    sample_rate: Option<f64>,

    /// The form of a record
    #[arg(long = "log-format", id = "log_format", value_name = "FORMAT")]
    #[arg(default_value = "jsonl", value_parser = one_of(&FORMATS))]
    format: Format,

    /// Hold each record until this long after its command ended, to write them in order
    #[arg(long = "log-window", id = "log_window", value_name = "DURATION")]
    #[arg(default_value = "750ms", value_parser = parse_window)]
    window: Duration,

    /// What may wait for each destination before records are dropped
    #[arg(long = "log-queue", id = "log_queue", value_name = "SIZE")]
    #[arg(default_value = "64MiB", value_parser = size_from(1 << 20))]
    queue: u64,

    /// Rename a log file to PATH.1 before it grows past this size
    #[arg(long = "log-rotate-size", id = "log_rotate_size", value_name = "SIZE")]
    #[arg(value_parser = size_from(1 << 10))]
    rotate_size: Option<u64>,

    /// Delete the oldest rotated files, to keep all within this size [default: 10 times
    /// --log-rotate-size]
    #[arg(long = "log-total-size", id = "log_total_size", value_name = "SIZE")]
    #[arg(value_parser = parse_size)]
    total_size: Option<u64>,

    /// Sync log files to disk as they are written, so that they survive a power cut
    #[arg(long = "log-fsync", id = "log_fsync")]
    fsync: bool,

    /// The syslog facility, such as daemon, user, or local0 to local7
    #[arg(long = "syslog-facility", id = "syslog_facility", value_name = "NAME")]
    #[arg(default_value = "local0", value_parser = parse_facility)]
    facility: u8,

    /// The program's name in syslog
    #[arg(long = "syslog-tag", id = "syslog_tag", value_name = "NAME")]
    #[arg(default_value = "cmdstat", value_parser = parse_tag)]
    tag: String,

    /// Split a longer record into numbered syslog messages of at most this size, not counting
    /// their header [default: what fits in 1KiB with the header]
    #[arg(
        long = "syslog-chunk-size",
        id = "syslog_chunk_size",
        value_name = "SIZE"
    )]
    #[arg(value_parser = size_from(128))]
    chunk_size: Option<u64>,
}

impl Flags {
    pub fn settings(self) -> Settings {
        Settings {
            targets: self.targets,
            min_duration: self.min_duration,
            failures: self.failures,
            sample_rate: self.sample_rate,
            format: self.format,
            window: self.window,
            queue: self.queue,
            rotate_size: self.rotate_size,
            total_size: self.total_size,
            fsync: self.fsync,
            facility: self.facility,
            tag: self.tag,
            chunk_size: self.chunk_size,
        }
    }
}

const FORMATS: [(Format, &str, &str); 4] = [
    (Format::Jsonl, "jsonl", "One JSON object on each line"),
    (Format::Csv, "csv", "RFC 4180, with a header"),
    (
        Format::Csv2,
        "csv2",
        "The same, with columns for tags and the trace id",
    ),
    (
        Format::Text,
        "text",
        "Like PostgreSQL's own log, for people and for pgBadger",
    ),
];

fn size_from(least: u64) -> impl Fn(&str) -> Result<u64, String> + Clone {
    move |text| match parse_size(text)? {
        bytes if bytes < least => Err(format!("it must be at least {}", size(least))),
        bytes => Ok(bytes),
    }
}

fn parse_window(text: &str) -> Result<Duration, String> {
    let window = Some(parse_duration(text)?).filter(|&window| window <= Duration::from_secs(60));
    window.ok_or_else(|| "it can be at most 1m".into())
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let share = text
        .parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("write a number from 0 to 1, as in 0.01")
}

fn parse_facility(text: &str) -> Result<u8, String> {
    let found = FACILITIES
        .iter()
        .find(|facility| facility.0.eq_ignore_ascii_case(text));
    found.map(|facility| facility.1).ok_or_else(|| {
        let names: Vec<_> = FACILITIES.iter().map(|facility| facility.0).collect();
        format!("use one of {}", names.join(", "))
    })
}

/// RFC 3164 allows 32 characters, and daemons end a tag at a bracket, a colon or a space.
fn parse_tag(text: &str) -> Result<String, &'static str> {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    match (1..=32).contains(&text.len()) && text.bytes().all(fits) {
        true => Ok(text.into()),
        false => Err("use 1 to 32 letters, digits and -_./"),
    }
}
