//! The labels by which rows can be kept apart, and how they are printed.

use cmdstat_protocol::snapshot::Group;
use serde::Serialize;

use super::print::table::{ALWAYS, Table};
use super::usage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Label {
    Host,
    Service,
    Database,
    User,
}

impl Label {
    const ALL: [Self; 4] = [Self::Host, Self::Service, Self::Database, Self::User];
    /// Those that a collector's own groups have.
    pub const OF_GROUP: [Self; 3] = [Self::Service, Self::Database, Self::User];

    fn name(self) -> &'static str {
        ["host", "service", "database", "user"][self as usize]
    }
}

#[derive(Debug, Default, clap::Args)]
pub struct By {
    /// Keep these labels apart, as in service,user; host is for --clickhouse
    /// [default: merged per fingerprint]
    #[arg(long = "by", value_enum, value_name = "LABELS")]
    #[arg(value_delimiter = ',', ignore_case = true)]
    pub labels: Vec<Label>,
}

impl By {
    pub fn has_host(&self) -> bool {
        self.labels.contains(&Label::Host)
    }

    /// For figures that are not a fleet's.
    pub fn refuse_host(&self) -> anyhow::Result<()> {
        match self.has_host() {
            true => Err(usage(
                "only a fleet, read with --clickhouse, has hosts to keep apart",
            )),
            false => Ok(()),
        }
    }

    /// The columns of a CSV: those that name a row, and then `figures`.
    pub fn fields(&self, figures: &'static str) -> Vec<&'static str> {
        let labels = Label::ALL.into_iter().filter(|it| self.labels.contains(it));
        (["fingerprint", "command"].into_iter())
            .chain(labels.map(Label::name))
            .chain(figures.split(' '))
            .collect()
    }
}

/// A group, and its host if a fleet's hosts are kept apart.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub group: &'a Group,
    pub host: &'a str,
}

/// The service, the database and the user.
pub fn of_group(group: &Group) -> [&str; 3] {
    [&group.service, &group.database, &group.user]
}

/// A row's labels; `None` where groups are merged over one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels<'a>([Option<&'a str>; 4]);

impl<'a> Labels<'a> {
    pub fn new(member: Member<'a>, by: &[Label]) -> Self {
        let [service, database, user] = of_group(member.group);
        let all = [member.host, service, database, user];
        Self(Label::ALL.map(|it| by.contains(&it).then_some(all[it as usize])))
    }

    pub fn are_blank(&self) -> bool {
        self.0.iter().flatten().all(|it| it.is_empty())
    }

    /// Adds a column for each label that the rows are kept apart by.
    pub fn add_columns<R>(table: &mut Table<'_, R>, of_row: impl Fn(&R) -> Self) {
        for label in Label::ALL {
            table.text(&label.name().to_uppercase(), ALWAYS, |row| {
                match of_row(row).0[label as usize] {
                    Some("") => "-".into(),
                    name => name.unwrap_or_default().into(),
                }
            });
        }
    }
}

impl Serialize for Labels<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let named = Label::ALL.into_iter().zip(self.0);
        serializer.collect_map(named.filter_map(|(label, value)| Some((label.name(), value?))))
    }
}
