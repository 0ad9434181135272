//! From a query string to a reader's flags. Only the names given are let through, so no request
//! can name a file or a server.

use clap::error::ContextKind;
use hyper::StatusCode;

use crate::read::serve::reply::Reply;

pub const PERIOD: &[&str] = &["since", "until"];
pub const LABELS: &[&str] = &["service", "database", "user"];
pub const FILTERS: &[&str] = &["match", "fingerprint", "failed", "min_calls", "top_level"];
const SWITCHES: &[&str] = &["failed", "top_level"];

fn refusal(message: String) -> Reply {
    Reply::error(StatusCode::BAD_REQUEST, message)
}

pub fn parse<Args: clap::Args>(query: &str, allowed: &[&[&str]]) -> Result<Args, Reply> {
    let (allowed, mut words) = (allowed.concat(), Vec::new());
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        if !allowed.contains(&&*name) {
            let known = allowed.join(", ");
            return Err(refusal(format!(
                "{name:?} is no parameter here; these are: {known}"
            )));
        }
        let flag = format!("--{}", name.replace('_', "-"));
        match (SWITCHES.contains(&&*name), &*value) {
            (false, _) => words.push(format!("{flag}={value}")),
            (true, "" | "true") => words.push(flag),
            (true, "false") => {}
            (true, _) => return Err(refusal(format!("{name} is true or false"))),
        }
    }
    let command = Args::augment_args(clap::Command::new("query").no_binary_name(true));
    let matches = command.try_get_matches_from(words);
    (matches.and_then(|it| Args::from_arg_matches(&it))).map_err(|it| refusal(explain(&it)))
}

/// clap's own message speaks of flags and of `--help`.
fn explain(error: &clap::Error) -> String {
    let part = |kind| error.get(kind).map(ToString::to_string);
    let flag = part(ContextKind::InvalidArg).unwrap_or_default();
    let name = flag.trim_start_matches('-').split(' ').next().unwrap_or("");
    let choices = part(ContextKind::ValidValue).filter(|it| !it.is_empty());
    let why = (std::error::Error::source(error).map(ToString::to_string))
        .or_else(|| Some(format!("write one of {}", choices?)))
        .unwrap_or_else(|| error.kind().to_string());
    format!("wrong {}: {why}", name.replace('-', "_"))
}
