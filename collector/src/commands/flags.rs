//! The flags that several commands share.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use clap::builder::{BoolishValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};
use cmdstat_protocol::Dialect;

use crate::logs::event_line::SyntaxDefaults;
use crate::model::{Dimension, DimensionSet, Figure};
use crate::query::{Filter, Search, Source, When, Window};
use crate::store::clickhouse::{Access, Fleet, parse_name};
use crate::store::dir::Dir;

/// Takes the name of one of these values, each of which has a name and a help text.
pub fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(T, &'static str, &'static str)],
) -> impl TypedValueParser<Value = T> {
    let names = (choices.iter()).map(|(_, name, help)| PossibleValue::new(name).help(help));
    PossibleValuesParser::new(names).try_map(|typed| {
        choices
            .iter()
            .find(|choice| choice.1 == typed)
            .map(|choice| choice.0)
            .ok_or(typed)
    })
}

/// Takes any name of one of these figures.
pub fn figure_of(
    figures: impl IntoIterator<Item = Figure>,
) -> impl TypedValueParser<Value = Figure> {
    let name = |figure: Figure| PossibleValue::new(figure.name()).aliases(figure.aliases());
    PossibleValuesParser::new(figures.into_iter().map(name))
        .try_map(|typed| Figure::named(&typed).ok_or(typed))
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct DirFlag {
    /// The collector's directory [default: /var/lib/cmdstat for root, else ~/.local/state/cmdstat]
    #[arg(long, env = "CMDSTAT_DIR", value_name = "DIR")]
    pub dir: Option<PathBuf>,
}

impl DirFlag {
    pub fn for_reader(&self) -> Dir {
        Dir::for_reader(self.dir.as_deref())
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct WindowFlags {
    /// Only what happened from this time on, as in 15m, 14:05 or "yesterday 14:05"
    #[arg(long, value_name = "TIME", value_parser = When::parse, allow_hyphen_values = true)]
    since: Option<When>,
    /// Only what happened before this time [default: now]
    #[arg(long, value_name = "TIME", value_parser = When::parse, allow_hyphen_values = true)]
    until: Option<When>,
}

impl From<WindowFlags> for Window {
    fn from(WindowFlags { since, until }: WindowFlags) -> Self {
        Self { since, until }
    }
}

#[derive(Debug, clap::Args)]
pub struct ByFlag {
    /// Keep these apart, as in route,application: service, database, user, application, dialect,
    /// route, controller, action, job, plan, a key given to --tag-key, or host with --clickhouse
    /// [default: merged per fingerprint]
    #[arg(long, value_name = "DIMENSIONS", value_delimiter = ',', value_parser = Dimension::named)]
    by: Vec<Dimension>,
}

impl From<ByFlag> for DimensionSet {
    fn from(flag: ByFlag) -> Self {
        flag.by.into_iter().collect()
    }
}

/// A flag for each of some of [`Dimension::FILTERS`], such as `--service`.
#[derive(Clone, Debug)]
struct ValueFlags<const FROM: usize, const TO: usize>(Vec<(Dimension, String)>);

/// How many of the first [`Dimension::FILTERS`] apply to backends too.
const OF_BACKENDS: usize = 4;

impl<const FROM: usize, const TO: usize> clap::Args for ValueFlags<FROM, TO> {
    fn augment_args(command: Command) -> Command {
        command.args(Dimension::FILTERS[FROM..TO].iter().map(|dimension| {
            let name = dimension.name();
            (Arg::new(name).long(name).value_name("NAME"))
                .action(ArgAction::Append)
                .value_parser(|text: &str| Filter::parse_value(*dimension, text))
                .help(format!("Only this {name} (repeatable)"))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const FROM: usize, const TO: usize> FromArgMatches for ValueFlags<FROM, TO> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |&dimension: &Dimension| {
            let values = matches
                .get_many::<String>(dimension.name())
                .into_iter()
                .flatten();
            values.map(move |value| (dimension, value.clone()))
        };
        Ok(Self(
            Dimension::FILTERS[FROM..TO]
                .iter()
                .flat_map(given)
                .collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

// The filters that apply to groups and to backends alike.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct BackendFilters {
    #[command(flatten)]
    labels: ValueFlags<0, OF_BACKENDS>,
    /// Only commands whose normalised text contains this, in any case
    #[arg(long = "match", value_name = "TEXT")]
    text: Option<String>,
    /// Only commands with all these words, or the one that this statement with its literals belongs to
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Leave out commands whose normalised text contains this, in any case (repeatable)
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    exclude: Vec<String>,
    /// Only this fingerprint, or those that start so (repeatable)
    #[arg(long, value_name = "HEX", value_parser = Filter::parse_fingerprint)]
    fingerprint: Vec<String>,
}

impl From<BackendFilters> for Filter {
    fn from(flags: BackendFilters) -> Self {
        Self {
            values: flags.labels.0,
            text: flags.text,
            search: flags.search.as_deref().and_then(Search::new),
            excluded: flags.exclude,
            fingerprints: flags.fingerprint,
            ..Self::default()
        }
    }
}

// The backend filters, and the filters on what only events have.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct NameFilters {
    #[command(flatten)]
    of_backends: BackendFilters,
    #[command(flatten)]
    details: ValueFlags<OF_BACKENDS, { Dimension::FILTERS.len() }>,
    /// Only events with this tag, as in route=/cart; route= is those with none (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = Filter::parse_tag)]
    tag: Vec<(Dimension, String)>,
}

impl From<NameFilters> for Filter {
    fn from(flags: NameFilters) -> Self {
        let mut filter = Self::from(flags.of_backends);
        filter
            .values
            .extend(flags.details.0.into_iter().chain(flags.tag));
        filter
    }
}

// The name filters, and the filters on figures.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    #[command(flatten)]
    names: NameFilters,
    /// Only commands that have failed at least once
    #[arg(long)]
    failed: bool,
    /// Only commands that have failed with this code or name, as in 40P01 or deadlock_detected
    /// (repeatable)
    #[arg(long, value_name = "CODE")]
    error: Vec<String>,
    /// Only commands with at least this many calls
    #[arg(long, value_name = "N")]
    min_calls: Option<u64>,
    /// Leave out commands that ran inside others
    #[arg(long)]
    top_level: bool,
}

impl From<Filters> for Filter {
    fn from(flags: Filters) -> Self {
        Self {
            failed: flags.failed,
            errors: flags.error,
            min_calls: flags.min_calls.unwrap_or(0),
            top_level: flags.top_level,
            ..flags.names.into()
        }
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "ClickHouse")]
pub struct ClickhouseFlags {
    /// The HTTP(S) interface of the fleet's ClickHouse, as in https://db.example:8443
    // Checked later, because clap would print a value that it refuses, password and all.
    #[arg(long, value_name = "URL")]
    clickhouse: Option<String>,
    /// The database that holds the tables [default: cmdstat]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    clickhouse_database: Option<String>,
    /// A file with one line, USER:PASSWORD [default: the variables CMDSTAT_CLICKHOUSE_USER and
    /// CMDSTAT_CLICKHOUSE_PASSWORD]
    #[arg(long, value_name = "PATH", requires = "clickhouse")]
    clickhouse_credentials: Option<PathBuf>,
    /// Trust the certificate authorities in this PEM file, instead of the public ones
    #[arg(long, value_name = "PATH", requires = "clickhouse")]
    clickhouse_ca: Option<PathBuf>,
}

impl ClickhouseFlags {
    pub fn access(self) -> Access {
        Access {
            url: self.clickhouse.unwrap_or_default(),
            database: self.clickhouse_database.unwrap_or("cmdstat".into()),
            credentials: self.clickhouse_credentials,
            authorities: self.clickhouse_ca,
        }
    }
}

// The flags that make a reader read the fleet.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "ClickHouse")]
pub struct FleetFlags {
    #[command(flatten)]
    access: ClickhouseFlags,
    /// Only this host of the fleet (repeatable) [default: all]
    #[arg(long, value_name = "NAME", requires = "clickhouse")]
    host: Vec<String>,
}

impl FleetFlags {
    /// The fleet if one is named, else `files` if there are any, else the collector.
    pub fn source(self, files: Vec<PathBuf>, dir: &DirFlag) -> anyhow::Result<Source> {
        if self.access.clickhouse.is_some() || self.access.clickhouse_database.is_some() {
            return Ok(Source::Fleet(Rc::new(Fleet::open(
                &self.access.access(),
                &self.host,
            )?)));
        }
        Ok(match files.is_empty() {
            true => Source::Collector(dir.for_reader()),
            false => Source::Files(files),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

/// The formats of one reader, of which the default is a table.
pub trait Formats: clap::ValueEnum + Default + PartialEq + Send + Sync + 'static {}

impl Formats for Format {}

// The flags that say how to print.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Output<F: Formats = Format> {
    /// How to print
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: F,
    /// Show every column and whole commands, even if the terminal is too narrow
    #[arg(long)]
    pub wide: bool,
}

impl<F: Formats> Output<F> {
    /// The columns that a table may take. A pipe has no limit, unless `COLUMNS` sets one.
    pub fn width(&self) -> Option<usize> {
        let asked = std::env::var("COLUMNS")
            .ok()
            .and_then(|text| text.parse().ok());
        let terminal = || Some(terminal_size::terminal_size_of(io::stdout())?.0.0.into());
        (asked.filter(|&width| width > 0).or_else(terminal)).filter(|_| !self.wide)
    }

    /// How many rows to print: what `--limit` says, or else all but in a table.
    pub fn limit(&self, asked: Option<usize>, in_table: usize) -> usize {
        match (asked, self.format == F::default()) {
            (None, true) => in_table,
            (None | Some(0), _) => usize::MAX,
            (Some(limit), _) => limit,
        }
    }
}

// The flags that say how commands are written.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct SyntaxFlags {
    /// The language of the commands, unless a line has a "dialect"
    #[arg(long, value_name = "NAME", default_value_t, ignore_case = true, value_parser = dialects())]
    dialect: Dialect,
    /// Whether a backslash escapes in an ordinary string [default: on in mysql alone]
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    backslash_escapes: Option<bool>,
    /// Whether "text" is a string rather than a name [default: on in mysql alone]
    #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    double_quoted_strings: Option<bool>,
}

pub fn dialects() -> impl TypedValueParser<Value = Dialect> {
    let names = Dialect::ALL.iter().map(|dialect| dialect.name());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Dialect>())
}

impl From<SyntaxFlags> for SyntaxDefaults {
    fn from(flags: SyntaxFlags) -> Self {
        Self {
            dialect: flags.dialect,
            backslash_escapes: flags.backslash_escapes,
            double_quoted_strings: flags.double_quoted_strings,
        }
    }
}
