//! A client's settings.

use std::time::Duration;
use std::{env, io};

use cmdstat_protocol::datagram::MAX_LEN;
use cmdstat_protocol::{Key, KeyError};

use crate::Client;
use crate::scan::SampleGrid;
use crate::send::Target;

/// Where a collector listens unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:5477";

/// Why a client could not be made, or its collector's name not resolved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address is not of the form `HOST:PORT`.
    #[error("{0:?} is not an address: write HOST:PORT, as in 127.0.0.1:5477 or [::1]:5477")]
    Address(String),
    /// The host name gave no address.
    #[error("cannot resolve {0:?}: {1}")]
    Resolve(String, io::Error),
    /// The file that `CMDSTAT_KEY_FILE` names gave no key.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The system refused a thread.
    #[error("cannot start the client's thread: {0}")]
    Thread(io::Error),
}

/// Makes a [`Client`].
#[derive(Clone, Debug, Default)]
#[must_use = "call `build`"]
pub struct Builder {
    address: Option<String>,
    key: Option<Key>,
    threadless: bool,
    max_datagram: Option<usize>,
    chunk_rate: Option<u64>,
    sample_period: Option<Duration>,
}

/// The settings, checked.
#[derive(Debug)]
pub(crate) struct Config {
    pub target: Target,
    pub key: Option<Key>,
    pub threadless: bool,
    pub max_datagram: Option<usize>,
    pub chunk_rate: u64,
    /// `None` if the client takes no samples.
    pub sample_grid: Option<SampleGrid>,
}

/// At this rate, Linux's default receive buffer of 208 KiB covers a 10 ms pause of the collector.
const CHUNK_RATE: u64 = 24 << 20;
const SAMPLE_PERIOD: Duration = Duration::from_millis(100);

impl Builder {
    /// The collector, as `HOST:PORT`. The default is `CMDSTAT_ADDRESS`, or else
    /// [`DEFAULT_ADDRESS`].
    pub fn address(mut self, address: impl ToString) -> Self {
        self.address = Some(address.to_string());
        self
    }

    /// Encrypts and authenticates every datagram. The default is the key in the file that
    /// `CMDSTAT_KEY_FILE` names, or else none.
    pub fn key(mut self, key: Key) -> Self {
        self.key = Some(key);
        self
    }

    /// Starts no thread. The host calls [`Client::tick`] instead, and, if the address is a host
    /// name, [`Client::resolve`] now and then.
    pub fn threadless(mut self) -> Self {
        self.threadless = true;
        self
    }

    /// The largest UDP payload, from 512 to 65,507 bytes. The default is 65,000 to a loopback
    /// address (8,192 on systems other than Linux), and elsewhere 1,400, which an MTU of 1,500
    /// carries unfragmented.
    pub fn max_datagram(mut self, bytes: usize) -> Self {
        self.max_datagram = Some(bytes.clamp(512, MAX_LEN));
        self
    }

    /// The pace at which long commands are sent, in bytes a second. The default, 24 MiB, suits a
    /// receive buffer of 208 KiB; raise it in step with the collector's buffer.
    pub fn chunk_rate(mut self, bytes_per_second: u64) -> Self {
        self.chunk_rate = Some(bytes_per_second.clamp(1 << 20, 1 << 30));
        self
    }

    /// How often each active backend is sampled for its command and its wait: from 1 ms to a
    /// minute, and 100 ms by default. Zero turns that off, for a host that calls
    /// [`Backend::record_sample`](crate::Backend::record_sample) itself.
    pub fn sample_period(mut self, period: Duration) -> Self {
        self.sample_period = Some(period);
        self
    }

    /// Makes the client. No collector needs to be running.
    ///
    /// A host name is looked up now, for up to two seconds (as long as the resolver takes, if
    /// threadless). If that fails the client is still made, and counts its events as dropped
    /// until a later look-up succeeds.
    pub fn build(self) -> Result<Client, Error> {
        let setting = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
        let address = self.address.unwrap_or_else(|| {
            let given = setting("CMDSTAT_ADDRESS");
            given.map_or(DEFAULT_ADDRESS.into(), |text| text.to_string_lossy().into())
        });
        let key = match self.key {
            Some(key) => Some(key),
            None => (setting("CMDSTAT_KEY_FILE").map(Key::from_file)).transpose()?,
        };
        Client::start(Config {
            target: Target::parse(&address).ok_or(Error::Address(address))?,
            key,
            threadless: self.threadless,
            max_datagram: self.max_datagram,
            chunk_rate: self.chunk_rate.unwrap_or(CHUNK_RATE),
            sample_grid: SampleGrid::new(self.sample_period.unwrap_or(SAMPLE_PERIOD)),
        })
    }
}
