//! `cmdstat import`: the same answers from the logs that servers write.

mod directory;
mod follow;
mod progress;
mod reading;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use cmdstat_client::DEFAULT_ADDRESS;
use jiff::tz::TimeZone;

use self::directory::Directory;
use self::progress::Progress;
use self::reading::Reading;
use super::process::temporary_dir;
use super::{collect, report};
use crate::daemon::aggregate::Settings;
use crate::daemon::replay::Replay;
use crate::logs::{self, Calendar, Entry, Sink, Template};
use crate::model::human::plural;
use crate::model::{Dimension, Usage, escape};
use crate::normalize;
use crate::query::Source;
use crate::store::dir::Dir;
use crate::sys::message::say;

/// Read the logs of PostgreSQL, MySQL or MariaDB, and print their report or keep them for the readers
#[derive(Debug, clap::Args)]
#[command(
    after_help = "The format is found by itself, and files may be packed with gzip, bzip2 or zstd.

Examples:
  cmdstat import postgresql.log
  cmdstat import --format html slow.log.gz > report.html
  cmdstat import --dir stats /var/log/postgresql && cmdstat serve --dir stats
  cmdstat import --follow /var/log/mysql/slow.log"
)]
pub struct Args {
    /// Logs, or folders of them, in any order; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Add them to this directory, which every reader takes, and print no report
    #[arg(long, value_name = "DIR", conflicts_with_all = ["since", "until", "format", "by", "sort", "limit"])]
    dir: Option<PathBuf>,
    /// Label their statements with this service, to tell servers apart
    #[arg(long, value_name = "NAME")]
    label_service: Option<String>,
    /// The server's time zone, as in Europe/Paris, for times with no zone or an ambiguous one
    #[arg(long, value_name = "ZONE", value_parser = zone)]
    timezone: Option<TimeZone>,
    /// The year of the first record, for syslog's times [default: by when the file was written]
    #[arg(long, value_parser = clap::value_parser!(i16).range(1971..=2100))]
    year: Option<i16>,
    /// PostgreSQL's setting of that name, if its fields are not found by themselves
    #[arg(
        long,
        value_name = "PREFIX",
        visible_alias = "prefix",
        allow_hyphen_values = true
    )]
    log_line_prefix: Option<Template>,
    /// Whether a backslash escapes in PostgreSQL's strings, as with standard_conforming_strings = off
    /// [default: on for a session that the server has warned of one]
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    backslash_escapes: Option<bool>,
    /// The language of the commands in lines of JSON, unless a line has a "dialect"
    #[arg(long, value_name = "NAME", default_value_t, ignore_case = true, value_parser = super::flags::dialects())]
    event_dialect: cmdstat_protocol::Dialect,
    /// Split figures by this tag too, as `cmdstat collect` does; repeatable
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = Dimension::tag_named)]
    tag_key: Vec<Dimension>,
    /// Group names that differ only in a numeric or random suffix, such as partitions
    #[arg(long)]
    fold_suffixes: bool,
    /// The most groups that are kept; beyond it, rare labels and then rare commands are folded
    #[arg(long, value_name = "N", default_value_t = 30_000, value_parser = clap::value_parser!(u32).range(1..=5_000_000))]
    max_commands: u32,
    /// The finest step of a window, for a new directory; it must divide an hour
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = collect::period)]
    history_period: u64,
    #[command(flatten)]
    view: report::ViewFlags,
    #[command(flatten)]
    follow: FollowFlags,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Following")]
struct FollowFlags {
    /// Keep reading one log, or the newest in a folder, and report to a live collector
    #[arg(long, short = 'f', conflicts_with_all = ["dir", "since", "until", "format", "by", "sort", "limit"])]
    follow: bool,
    /// The collector, as HOST:PORT
    #[arg(long, env = "CMDSTAT_ADDRESS", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    to: String,
    /// Encrypt and authenticate with the first key in this file [default: $CMDSTAT_KEY_FILE]
    #[arg(long, value_name = "PATH", requires = "follow")]
    key_file: Option<PathBuf>,
    /// The file that remembers how far it has read [default: one in ~/.local/state/cmdstat-import]
    #[arg(long, value_name = "PATH", requires = "follow")]
    state: Option<PathBuf>,
    /// At the first start, leave out what the log has already
    #[arg(long, requires = "follow")]
    from_end: bool,
}

fn zone(name: &str) -> Result<TimeZone, &'static str> {
    TimeZone::get(name).or(Err(
        "write a zone of the tz database, as in UTC or America/Chicago",
    ))
}

/// Gives entries a service, unless they have one.
struct WithService<'a, S>(&'a str, S);

impl<S: Sink> Sink for WithService<'_, S> {
    #[inline]
    fn entry(&mut self, entry: &Entry<'_>) {
        if self.0.is_empty() || !entry.labels.service.is_empty() {
            return self.1.entry(entry);
        }
        let mut labelled = *entry;
        labelled.labels.service = self.0.as_bytes();
        self.1.entry(&labelled);
    }

    fn episode(&mut self, mut episode: cmdstat_protocol::snapshot::Episode) {
        episode.blocker.service = self.0.into();
        self.1.episode(episode);
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = logs::Options {
        calendar: Calendar::new(args.timezone, args.year),
        prefix: args.log_line_prefix,
        syntax: logs::event_line::SyntaxDefaults {
            dialect: args.event_dialect,
            backslash_escapes: args.backslash_escapes,
            ..Default::default()
        },
    };
    let service = args.label_service.unwrap_or_default();
    if (args.dir.is_some() || args.follow.follow) && args.view.has_filter() {
        bail!(Usage(
            "--dir and --follow take every statement: give the filters to `cmdstat report` afterwards".into()
        ));
    }
    if args.follow.follow {
        let [path] = &args.files[..] else {
            bail!(Usage("--follow takes one log, or one folder".into()));
        };
        return follow::run(path, &options, &service, &args.follow);
    }
    let inputs = reading::inputs(args.files)?;
    let settings = Settings {
        limits: collect::limits(args.max_commands, None),
        keep_literals: false,
        grouping: normalize::Options {
            fold_suffixes: args.fold_suffixes,
        },
        tag_keys: collect::tag_keys(args.tag_key)?,
    };
    let temp = args
        .dir
        .is_none()
        .then(|| temporary_dir("cmdstat-import-"))
        .transpose()?;
    let dir = Dir(args
        .dir
        .clone()
        .or(temp.as_ref().map(|temp| temp.path().into()))
        .unwrap_or_default());
    let period_ns = (temp.is_none() || args.view.needs_history()).then_some(args.history_period);
    let (mut directory, archive) = Directory::open(&dir, settings, period_ns)?;

    let mut sink = WithService(&service, Replay::new(settings, archive));
    let (mut progress, mut calls, mut known) = (Progress::new(&inputs), 0, 0);
    for path in &inputs {
        let name = escape::for_terminal(&reading::name_of(path)).into_owned();
        let mut reading = Reading::new(&name, options.clone());
        let damage = reading.read_file(path, &directory.state.marks, &mut sink, |sink, bytes| {
            progress.show(bytes);
            sink.1.check()
        });
        progress.next_file(path);
        let finished = damage.and_then(|damage| {
            Ok((
                damage,
                reading.finish(&mut directory.state.marks, &mut sink)?,
            ))
        });
        let (damage, (mut summary, overlap)) =
            finished.with_context(|| format!("cannot import {name}"))?;
        summary.is_damaged = damage.is_some();
        say!("{name}: {}", summary.account());
        for warning in damage.into_iter().chain(summary.warnings()).chain(overlap) {
            say!("warning: {name}: {}", escape::for_terminal(&warning));
        }
        (calls, known) = (calls + summary.calls, known + summary.known);
        directory.note(&summary);
    }
    ensure!(
        calls + known > 0,
        "no statement was found, so there is nothing to report"
    );
    directory.save(sink.1, temp.is_none())?;
    if temp.is_some() {
        return report::print(Source::Collector(dir), args.view);
    }
    (directory.state.notes.iter()).for_each(|note| say!("warning: {note}"));
    let path = dir.path().display();
    say!(
        "added {} to {path}: try `cmdstat report --dir {path}`, or `cmdstat serve --dir {path}`",
        plural(calls, "statement")
    );
    Ok(ExitCode::SUCCESS)
}
