//! One finished command.

use cmdstat_protocol::datagram::{Labels, Tags};

/// An event that has been counted, with its normalised text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Event<'a> {
    /// When it ended, in nanoseconds since 1970.
    pub end_ns: u64,
    pub duration_ns: u64,
    /// The rows that it returned or changed.
    pub rows: u64,
    /// Its error code, if it failed.
    pub error: Option<&'a [u8]>,
    /// It ran inside another command.
    pub nested: bool,
    /// Only the start of its text arrived.
    pub incomplete: bool,
    /// The host's own id for it.
    pub query_id: Option<u64>,
    /// Who ran it, with the pid resolved.
    pub labels: Labels<'a>,
    pub fingerprint: u64,
    /// Its normalised text.
    pub text: &'a str,
    /// `text` is only the start of the normalised text.
    pub cut: bool,
    /// The command as it ran. Read it only if literals are kept.
    pub raw: &'a [u8],
    /// Its bind parameters. Read them only if literals are kept.
    pub parameters: &'a [u8],
    /// Its tags that are dimensions, and its `traceparent`.
    pub tags: Tags<'a>,
}
