//! The labels that describe a backend.

use std::hash::{BuildHasher, RandomState};

use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::{self, MAX_LABEL, cut};

/// Describes a backend. Each text is empty by default, and is cut at 128 bytes.
///
/// Service, database and user divide the statistics; application and pid show in the activity
/// view and the statement log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[must_use = "pass them to `Client::backend`"]
pub struct Labels {
    pub(crate) service: Box<[u8]>,
    pub(crate) database: Box<[u8]>,
    pub(crate) user: Box<[u8]>,
    pub(crate) application: Box<[u8]>,
    pub(crate) pid: u32,
    pub(crate) syntax: Syntax,
    pub(crate) unlisted: bool,
}

fn label(text: impl AsRef<[u8]>) -> Box<[u8]> {
    cut(text.as_ref(), MAX_LABEL).into()
}

impl Labels {
    /// A backend in this process that speaks PostgreSQL's dialect.
    pub fn new() -> Self {
        Self::default()
    }

    /// The service that the backend is part of.
    pub fn service(mut self, name: impl AsRef<[u8]>) -> Self {
        self.service = label(name);
        self
    }

    /// The database that it works on.
    pub fn database(mut self, name: impl AsRef<[u8]>) -> Self {
        self.database = label(name);
        self
    }

    /// The user that it works for.
    pub fn user(mut self, name: impl AsRef<[u8]>) -> Self {
        self.user = label(name);
        self
    }

    /// The program at the other end of its connection.
    pub fn application(mut self, name: impl AsRef<[u8]>) -> Self {
        self.application = label(name);
        self
    }

    /// Its process, if that is not the one that reports it.
    pub fn pid(mut self, pid: u32) -> Self {
        self.pid = pid;
        self
    }

    /// The language of its commands: a [`Dialect`](crate::Dialect), or a [`Syntax`].
    pub fn dialect(mut self, syntax: impl Into<Syntax>) -> Self {
        self.syntax = syntax.into();
        self
    }

    /// Keeps the backend out of the activity view, as suits one that relays others' events.
    pub fn unlisted(mut self) -> Self {
        self.unlisted = true;
        self
    }

    pub(crate) fn record(&self) -> datagram::Labels<'_> {
        datagram::Labels {
            syntax: self.syntax,
            pid: self.pid,
            service: &self.service,
            database: &self.database,
            user: &self.user,
            application: &self.application,
        }
    }
}

/// Labels with what a sender needs to write them once per datagram.
#[derive(Debug)]
pub(crate) struct KeyedLabels {
    pub labels: Labels,
    /// Equal for equal labels, so that many like backends share one record. It is a hash with a
    /// secret seed, so nobody can choose labels that collide.
    pub key: u64,
    /// The bytes that their record takes in a datagram.
    pub size: usize,
}

impl KeyedLabels {
    pub fn new(labels: Labels, hasher: &RandomState) -> Self {
        Self {
            key: hasher.hash_one(labels.record()),
            size: labels.record().size(),
            labels,
        }
    }
}
