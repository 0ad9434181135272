//! The collector's flags, and the checks that need more than one of them.

use std::env;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use cmdstat_protocol::Key;

use crate::aggregate::Settings;
use crate::dir::DirFlag;
use crate::receive::Mode;
use crate::write::{Store, create_dir};
use crate::{history, log, normalize, sys, units};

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
    pub listen: SocketAddr,

    #[command(flatten)]
    pub dir: DirFlag,

    /// Where the snapshot lives, best on a tmpfs; DIR/snapshot then links to it
    /// [default: in DIR if that is given, else in the runtime folder]
    #[arg(long, value_name = "PATH")]
    pub snapshot: Option<PathBuf>,

    /// How often the statistics are synced to disk, which bounds what a power cut loses
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = units::parse_duration)]
    pub checkpoint_interval: Duration,

    /// The mode of the files that it writes, in octal
    #[arg(long, value_name = "MODE", default_value = "0640", value_parser = mode)]
    pub file_mode: u32,

    /// The most groups that are kept; the rest are folded into `other`
    #[arg(long, value_name = "N", default_value_t = 10_000,
        value_parser = clap::value_parser!(u32).range(1..=5_000_000))]
    pub max_commands: u32,

    /// The most memory that the groups take [default: 32MiB, more with a larger --max-commands]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    pub max_memory: Option<u64>,

    /// Group names that differ only in a numeric or random suffix, such as partitions
    #[arg(long)]
    pub fold_suffixes: bool,

    /// Keep raw text, with its secrets, for the log and for each group's slowest run
    #[arg(long)]
    pub keep_literals: bool,

    /// The socket's receive buffer, which bridges the collector's pauses
    #[arg(long, value_name = "SIZE", default_value = "4MiB", value_parser = buffer)]
    pub recv_buffer: u64,

    /// How the socket is drained; the modes other than adaptive are for comparison
    #[arg(long, value_name = "MODE", value_enum, default_value_t = Mode::Adaptive)]
    pub drain: Mode,

    /// Accept only datagrams sealed with a key in this file; repeatable, and read again on SIGHUP
    #[arg(long, value_name = "PATH", env = "CMDSTAT_KEY_FILE")]
    pub key_file: Vec<PathBuf>,

    /// Allow an address beyond loopback without a key
    #[arg(long)]
    pub insecure: bool,

    #[command(flatten)]
    pub history: history::record::Flags,

    #[command(flatten)]
    pub log: log::Args,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let hint = "write HOST:PORT, as in 127.0.0.1:5477 or [::1]:5477";
    let found = (text.to_socket_addrs()).map_err(|error| format!("{error}; {hint}"))?;
    // As clients do, so that both mean the same by `localhost`.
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

pub fn read_keys(files: &[PathBuf]) -> anyhow::Result<Vec<Key>> {
    let mut keys = Vec::new();
    for file in files {
        keys.extend(Key::all_from_file(file)?);
    }
    Ok(keys)
}

impl Args {
    pub fn keys(&self) -> anyhow::Result<Vec<Key>> {
        if self.key_file.is_empty()
            && !self.insecure
            && !self.listen.ip().to_canonical().is_loopback()
        {
            bail!(
                "refusing to listen on {} without a key, since anyone on the network could read and forge commands; give --key-file (`cmdstat keygen` makes a key), or --insecure",
                self.listen
            );
        }
        read_keys(&self.key_file)
    }

    pub fn settings(&self) -> Settings {
        let in_step = (32 << 20) * u64::from(self.max_commands.max(10_000)) / 10_000;
        Settings {
            max_commands: self.max_commands as usize,
            max_bytes: self.max_memory.unwrap_or(in_step.min(MAX_MEMORY)) as usize,
            keep_literals: self.keep_literals,
            grouping: normalize::Options {
                fold_suffixes: self.fold_suffixes,
            },
        }
    }

    /// Call it once the directory exists.
    pub fn store(&self) -> anyhow::Result<Store> {
        let dir = self.dir.for_collector();
        let elsewhere = match (&self.snapshot, &self.dir.dir) {
            (Some(path), _) => Some(path::absolute(path).context("cannot use --snapshot")?),
            // A directory that was named holds everything, so it can be moved or shared whole.
            (None, Some(_)) => None,
            (None, None) => self.runtime_folder().map(|it| it.join("snapshot")),
        };
        let in_dir = |path: &PathBuf| {
            let folder = path.parent().and_then(|it| it.canonicalize().ok());
            folder.is_some() && folder == dir.path().canonicalize().ok()
        };
        let own_name = elsewhere
            .as_ref()
            .filter(|path| in_dir(path))
            .and_then(|it| it.file_name());
        let named = |file: PathBuf| own_name == file.file_name();
        if [
            dir.checkpoint(),
            dir.lock(),
            dir.control(),
            dir.notices(),
            dir.literals(),
            dir.history_position(),
        ]
        .into_iter()
        .chain(history::files(&dir))
        .any(named)
        {
            bail!("--snapshot names a file that the collector needs for something else");
        }
        let is_default = named(dir.snapshot());
        Ok(Store {
            elsewhere: elsewhere.filter(|_| !is_default),
            named_by_operator: self.snapshot.is_some(),
            ..Store::in_dir(dir, self.file_mode)
        })
    }

    /// A folder of our own on a tmpfs, if there is one.
    fn runtime_folder(&self) -> Option<PathBuf> {
        let base = match sys::is_root() {
            true => PathBuf::from("/run"),
            false => env::var_os("XDG_RUNTIME_DIR")?.into(),
        };
        let folder = base.join("cmdstat");
        (base.is_absolute() && base.is_dir() && create_dir(&folder, self.file_mode).is_ok())
            .then_some(folder)
    }
}
