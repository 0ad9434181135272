//! The TOML file. Its keys become flags, so both are defined and checked in one place.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, anyhow, bail};
use clap::parser::ValueSource;
use clap::{Arg, Args as _, Command, FromArgMatches};
use toml::Value;

use super::Args;

/// The flags of this run, with the file's settings for those that were not given.
pub fn with_file(path: &Path) -> anyhow::Result<Args> {
    merge(path, env::args_os().skip(1).collect())
        .with_context(|| format!("{} (--config)", path.display()))
}

fn merge(path: &Path, mut words: Vec<OsString>) -> anyhow::Result<Args> {
    let text = fs::read_to_string(path)?;
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = 1 + before.unwrap_or_default().matches('\n').count();
        anyhow!("line {line}: {}", error.message().trim())
    })?;
    let command = Args::augment_args(Command::new("collect"));
    let given = command.clone().try_get_matches_from(&words)?;

    for (key, value) in &table {
        let flag = find(&command, key)?;
        let source = given.value_source(flag.get_id().as_str());
        if matches!(source, None | Some(ValueSource::DefaultValue)) {
            words.extend(flag_words(flag, value).with_context(|| format!("`{key}`"))?);
        }
    }
    let matches = command.try_get_matches_from(words).map_err(|error| {
        let message = error.render().to_string();
        let lines = message.lines().take_while(|line| !line.is_empty());
        let first: Vec<_> = lines.map(str::trim).collect();
        anyhow!("{}", first.join(" ").trim_start_matches("error: "))
    })?;
    Ok(Args::from_arg_matches(&matches)?)
}

fn find<'a>(command: &'a Command, key: &str) -> anyhow::Result<&'a Arg> {
    let name = key.replace('_', "-");
    let flags = command
        .get_arguments()
        .filter(|flag| flag.get_id() != "config");
    let scored =
        flags.filter_map(|flag| Some((strsim::jaro_winkler(&name, flag.get_long()?), flag)));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, flag)) if flag.get_long() == Some(&name) => Ok(flag),
        Some((score, flag)) if score > 0.7 => {
            bail!(
                "unknown key `{key}`; did you mean `{}`?",
                flag.get_long().unwrap_or_default()
            )
        }
        _ => bail!("unknown key `{key}`; the keys are the flags in `cmdstat collect --help`"),
    }
}

fn flag_words(flag: &Arg, value: &Value) -> anyhow::Result<Vec<OsString>> {
    let name = flag.get_long().unwrap_or_default();
    if !flag.get_action().takes_values() {
        let on = value.as_bool().context("it must be true or false")?;
        return Ok(on.then(|| format!("--{name}").into()).into_iter().collect());
    }
    let word = |value: &Value| match value {
        Value::String(text) => Ok(format!("--{name}={text}").into()),
        // TOML has already lost the base in which a number was written.
        Value::Integer(_) if name == "file-mode" => {
            bail!("write the mode in quotes, as in \"0640\"")
        }
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => {
            Ok(format!("--{name}={value}").into())
        }
        _ => bail!("it must be a string or a number"),
    };
    let values = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().map(word).collect()
}
