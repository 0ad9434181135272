//! `cmdstat normalize`: the group that each command would fall in.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;

use super::flags::SyntaxFlags;
use super::lines::Lines;
use crate::logs::event_line::Record;
use crate::model::escape;
use crate::model::value::Fingerprint;
use crate::normalize::{Normalizer, Options};

/// Print the fingerprint and normalised text of each command in JSON lines
#[derive(Debug, clap::Args)]
#[command(after_help = r#"Example:
  echo '{"command": "select * from t where id in (1, 2)"}' | cmdstat normalize"#)]
pub struct Args {
    /// One JSON object a line, with a "command" [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    syntax: SyntaxFlags,
    /// Group names that differ only in a numeric or random suffix, as the collector can
    #[arg(long)]
    fold_suffixes: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    fingerprint: Fingerprint,
    command: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cut: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut lines = Lines::open(args.file.as_deref())?;
    let fold_suffixes = args.fold_suffixes;
    let mut normalizer = Normalizer::new(Options { fold_suffixes });
    let mut out = BufWriter::new(io::stdout().lock());
    let mut buffer = Vec::new();
    while let Some(line) = lines.next(&mut buffer, || out.flush())? {
        let group = Record::parse(line).and_then(|record| {
            Ok(normalizer.normalize(record.command()?, record.syntax(&args.syntax.into())?))
        });
        match group {
            Err(reason) => lines.reject(&reason),
            Ok(group) => {
                let json = serde_json::to_string(&Line {
                    fingerprint: Fingerprint(group.fingerprint),
                    command: group.text(),
                    cut: group.cut,
                })?;
                writeln!(out, "{}", escape::in_json(&json))?;
            }
        }
    }
    out.flush()?;
    Ok(lines.finish())
}
