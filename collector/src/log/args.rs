//! The log's flags.

use std::time::Duration;

use clap::error::ErrorKind;

use super::format::Format;
use super::target::Target;
use crate::units::{parse_duration, parse_size, size};

/// A total size may be this many times the size of a file. Each rotation renames every file.
const MAX_FILES: u64 = 1000;
/// A chunk and its header must fit in a datagram.
const MAX_DATAGRAM_CHUNK: u64 = 60 << 10;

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
#[expect(missing_docs)]
#[derive(Clone, Debug, PartialEq, clap::Parser)]
#[group(id = "log-flags")]
#[command(next_help_heading = "Statement log")]
pub struct Args {
    /// Log commands to file:PATH, stderr, syslog, syslog+unix:PATH, syslog+udp://HOST:PORT or
    /// syslog+tcp://HOST:PORT; repeat it for several
    #[arg(long = "log", id = "log", value_name = "DEST")]
    pub(super) targets: Vec<Target>,

    /// Log the commands that take at least this long; 0 logs every command
    #[arg(
        long = "log-min-duration",
        id = "log_min_duration",
        value_name = "DURATION"
    )]
    #[arg(default_value = "100ms", value_parser = parse_duration)]
    pub(super) min_duration: Duration,

    /// Also log every command that fails, however fast
    #[arg(long = "log-failures", id = "log_failures")]
    pub(super) failures: bool,

    /// Also log this share of the faster commands, from 0 to 1, chosen at random
    #[arg(long = "log-sample-rate", id = "log_sample_rate", value_name = "SHARE")]
    #[arg(value_parser = parse_share)]
    pub(super) sample_rate: Option<f64>,

    /// The form of a record
    #[arg(long = "log-format", id = "log_format", value_name = "FORMAT")]
    #[arg(default_value = "jsonl")]
    pub(super) format: Format,

    /// Hold each record until this long after its command ended, to write them in order
    #[arg(long = "log-window", id = "log_window", value_name = "DURATION")]
    #[arg(default_value = "750ms", value_parser = parse_window)]
    pub(super) window: Duration,

    /// What may wait for each destination before records are dropped
    #[arg(long = "log-queue", id = "log_queue", value_name = "SIZE")]
    #[arg(default_value = "64MiB", value_parser = size_from(1 << 20))]
    pub(super) queue: u64,

    /// Rename a log file to PATH.1 before it grows past this size
    #[arg(long = "log-rotate-size", id = "log_rotate_size", value_name = "SIZE")]
    #[arg(value_parser = size_from(1 << 10))]
    pub(super) rotate_size: Option<u64>,

    /// Delete the oldest rotated files, to keep all within this size [default: 10 times
    /// --log-rotate-size]
    #[arg(long = "log-total-size", id = "log_total_size", value_name = "SIZE")]
    #[arg(value_parser = parse_size)]
    pub(super) total_size: Option<u64>,

    /// Sync log files to disk as they are written, so that they survive a power cut
    #[arg(long = "log-fsync", id = "log_fsync")]
    pub(super) fsync: bool,

    /// The syslog facility, such as daemon, user, or local0 to local7
    #[arg(long = "syslog-facility", id = "syslog_facility", value_name = "NAME")]
    #[arg(default_value = "local0", value_parser = parse_facility)]
    pub(super) facility: u8,

    /// The program's name in syslog
    #[arg(long = "syslog-tag", id = "syslog_tag", value_name = "NAME")]
    #[arg(default_value = "cmdstat", value_parser = parse_tag)]
    pub(super) tag: String,

    /// Split a longer record into numbered syslog messages of at most this size, not counting
    /// their header [default: what fits in 1KiB with the header]
    #[arg(
        long = "syslog-chunk-size",
        id = "syslog_chunk_size",
        value_name = "SIZE"
    )]
    #[arg(value_parser = size_from(128))]
    pub(super) chunk_size: Option<u64>,
}

impl Args {
    /// Whether no flag departs from its default. clap's `requires` cannot ask for `--log`,
    /// which may stand in the configuration file.
    pub(super) fn is_default(&self) -> bool {
        <Self as clap::Parser>::try_parse_from([""]).is_ok_and(|default| default == *self)
    }

    /// Refuses flags that contradict each other.
    pub(super) fn check(&self) -> Result<(), clap::Error> {
        let wrong = |what: String| Err(clap::Error::raw(ErrorKind::ArgumentConflict, what + "\n"));
        let targets = &self.targets;
        for (at, target) in targets.iter().enumerate() {
            if let Some(first) = targets[..at].iter().find(|it| it.is_same_as(target)) {
                return wrong(format!(
                    "--log {first} and --log {target} name one destination twice"
                ));
            }
        }
        if self.min_duration.is_zero() && self.sample_rate.is_some_and(|rate| rate < 1.0) {
            return wrong(
                "--log-sample-rate thins the commands that are faster than --log-min-duration, \
                 and none is faster than 0: raise --log-min-duration"
                    .into(),
            );
        }
        if let Some(total) = self.total_size
            && (self.rotate_size).is_none_or(|file| !(2..=MAX_FILES).contains(&(total / file)))
        {
            return wrong(format!(
                "--log-total-size must be 2 to {MAX_FILES} times --log-rotate-size"
            ));
        }
        match targets.iter().find(|it| it.takes_datagrams()) {
            Some(target) if self.chunk_size > Some(MAX_DATAGRAM_CHUNK) => wrong(format!(
                "--syslog-chunk-size can be at most {} for {target}",
                size(MAX_DATAGRAM_CHUNK)
            )),
            _ => Ok(()),
        }
    }
}

fn size_from(least: u64) -> impl Fn(&str) -> Result<u64, String> + Clone {
    move |text| match parse_size(text)? {
        bytes if bytes < least => Err(format!("it must be at least {}", size(least))),
        bytes => Ok(bytes),
    }
}

fn parse_window(text: &str) -> Result<Duration, String> {
    let window = Some(parse_duration(text)?).filter(|&it| it <= Duration::from_secs(60));
    window.ok_or_else(|| "it can be at most 1m".into())
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
    share.ok_or("write a number from 0 to 1, as in 0.01")
}

fn parse_facility(text: &str) -> Result<u8, String> {
    let found = FACILITIES.iter().find(|it| it.0.eq_ignore_ascii_case(text));
    found.map(|it| it.1).ok_or_else(|| {
        let names: Vec<_> = FACILITIES.iter().map(|it| it.0).collect();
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
