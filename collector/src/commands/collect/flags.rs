//! The collector's flags.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use super::{history, log};
use crate::commands::flags::{DirFlag, one_of};
use crate::daemon::{Config, DrainMode, aggregate};
use crate::model::{Dimension, DimensionSet, Limits, Usage, units};
use crate::normalize;

const EXAMPLES: &str = "Examples:
  cmdstat collect
  cmdstat collect --log file:slow.jsonl --log-min-duration 250ms
  cmdstat collect --listen 0.0.0.0:5477 --key-file /etc/cmdstat/key --dir /var/lib/cmdstat";

/// Run the collector: receive events, and publish their statistics twice a second
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A TOML file with these flags' names as keys; a flag that is given wins
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// The UDP address to listen on
    #[arg(long, value_name = "ADDR", env = "CMDSTAT_ADDRESS", value_parser = address,
        default_value = cmdstat_client::DEFAULT_ADDRESS)]
    listen: SocketAddr,

    #[command(flatten)]
    dir: DirFlag,

    /// Where the snapshot lives, best on a tmpfs; DIR/snapshot then links to it
    /// [default: in DIR if that is given, else in the runtime folder]
    #[arg(long, value_name = "PATH")]
    snapshot: Option<PathBuf>,

    /// How often the statistics are synced to disk, which bounds what a power cut loses
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = units::parse_duration)]
    checkpoint_interval: Duration,

    /// The mode of the files that it writes, in octal
    #[arg(long, value_name = "MODE", default_value = "0640", value_parser = mode)]
    file_mode: u32,

    /// The most groups that are kept; beyond it, rare labels and then rare commands are folded
    #[arg(long, value_name = "N", default_value_t = 10_000,
        value_parser = clap::value_parser!(u32).range(1..=5_000_000))]
    max_commands: u32,

    /// The most memory that the groups take [default: 32MiB, more with a larger --max-commands]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    max_memory: Option<u64>,

    /// Group names that differ only in a numeric or random suffix, such as partitions
    #[arg(long)]
    fold_suffixes: bool,

    /// Split figures by this tag too, besides route, controller, action and job; repeatable
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = Dimension::tag_named)]
    tag_key: Vec<Dimension>,

    /// Keep raw text, with its secrets, for the log and for each group's slowest run
    #[arg(long)]
    keep_literals: bool,

    /// The socket's receive buffer, which bridges the collector's pauses
    #[arg(long, value_name = "SIZE", default_value = "4MiB", value_parser = buffer)]
    recv_buffer: u64,

    /// How the socket is drained; the modes other than adaptive are for comparison
    #[arg(long, value_name = "MODE", default_value = "adaptive", value_parser = one_of(&DrainMode::ALL))]
    drain: DrainMode,

    /// Accept only datagrams sealed with a key in this file; repeatable, and read again on SIGHUP
    #[arg(long, value_name = "PATH", env = "CMDSTAT_KEY_FILE")]
    key_file: Vec<PathBuf>,

    /// Allow an address beyond loopback without a key
    #[arg(long)]
    insecure: bool,

    #[command(flatten)]
    history: history::Flags,

    #[command(flatten)]
    log: log::Flags,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let hint = "write HOST:PORT, as in 127.0.0.1:5477 or [::1]:5477";
    let found = (text.to_socket_addrs()).map_err(|error| format!("{error}; {hint}"))?;
    // Prefer IPv4 as clients do, so that both mean the same by `localhost`.
    found.min_by_key(SocketAddr::is_ipv6).ok_or(hint.into())
}

fn mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text.trim_start_matches("0o"), 8).ok();
    (mode.filter(|mode| mode & !0o666 == 0 && mode & 0o600 == 0o600))
        .ok_or("write an octal mode that lets the owner read and write, as in 0640".into())
}

fn size_within(text: &str, least: u64, most: u64) -> Result<u64, String> {
    let range = || {
        format!(
            "it must be from {} to {}",
            units::size(least),
            units::size(most)
        )
    };
    (Some(units::parse_size(text)?).filter(|size| (least..=most).contains(size))).ok_or_else(range)
}

/// The lower limit holds a few of the longest texts; the upper one keeps a snapshot within the
/// 4 GiB that its format allows.
fn memory(text: &str) -> Result<u64, String> {
    size_within(text, 256 << 10, MAX_MEMORY)
}

const MAX_MEMORY: u64 = 2 << 30;

fn buffer(text: &str) -> Result<u64, String> {
    size_within(text, 1 << 10, 1 << 40)
}

pub fn tag_keys(given: Vec<Dimension>) -> Result<aggregate::TagKeys, Usage> {
    let named = DimensionSet::from_iter(
        given
            .into_iter()
            .filter(|tag| !Dimension::TAGS.contains(tag)),
    );
    let mut named = named.iter().copied();
    let keys = aggregate::TagKeys(std::array::from_fn(|_| named.next()));
    let too_many = || {
        Usage(format!(
            "--tag-key takes up to {} keys",
            aggregate::MAX_NAMED_KEYS
        ))
    };
    named.next().is_none().then_some(keys).ok_or_else(too_many)
}

/// The table's memory is in step with its groups, unless it is given.
pub fn limits(max_commands: u32, max_memory: Option<u64>) -> Limits {
    let in_step = (32 << 20) * u64::from(max_commands.max(10_000)) / 10_000;
    Limits {
        groups: max_commands as usize,
        bytes: max_memory.unwrap_or(in_step.min(MAX_MEMORY)) as usize,
    }
}

impl TryFrom<Args> for Config {
    type Error = Usage;

    fn try_from(args: Args) -> Result<Self, Usage> {
        let limits = limits(args.max_commands, args.max_memory);
        Ok(Self {
            listen: args.listen,
            recv_buffer: args.recv_buffer,
            drain: args.drain,
            key_files: args.key_file,
            insecure: args.insecure,
            dir: args.dir.dir,
            snapshot: args.snapshot,
            file_mode: args.file_mode,
            checkpoint_interval: args.checkpoint_interval,
            aggregation: aggregate::Settings {
                limits,
                keep_literals: args.keep_literals,
                tag_keys: tag_keys(args.tag_key)?,
                grouping: normalize::Options {
                    fold_suffixes: args.fold_suffixes,
                },
            },
            history: args.history.settings(limits),
            log: args.log.settings(),
        })
    }
}
