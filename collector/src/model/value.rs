//! Values as JSON and CSV spell them.

use std::fmt;

use serde::{Serialize, Serializer};

/// A duration in milliseconds, made from nanoseconds.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Millis(f64);

impl From<f64> for Millis {
    fn from(ns: f64) -> Self {
        Self(ns / 1e6)
    }
}

impl From<u64> for Millis {
    fn from(ns: u64) -> Self {
        (ns as f64).into()
    }
}

impl From<u128> for Millis {
    fn from(ns: u128) -> Self {
        (ns as f64).into()
    }
}

/// For a field of nanoseconds that JSON has in milliseconds.
pub fn serialize_millis<S: Serializer>(ns: &u128, serializer: S) -> Result<S::Ok, S::Error> {
    Millis::from(*ns).serialize(serializer)
}

/// Nanoseconds since 1970, written in RFC 3339 and UTC.
#[derive(Clone, Copy, Debug)]
pub struct Time(pub u64);

impl Time {
    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_nanosecond(self.0.into()).expect("a u64 ends in the year 2554")
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.6}", self.timestamp()))
    }
}

/// The id of a command or of a plan, written as 16 hex digits.
#[derive(Clone, Copy, Debug)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    /// Takes only what [`Display`](fmt::Display) writes.
    pub fn parse(hex: &str) -> Option<Self> {
        let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        (hex.len() == 16 && hex.bytes().all(is_digit)).then_some(())?;
        u64::from_str_radix(hex, 16).ok().map(Self)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A sender's identity, as 32 hex digits.
pub fn sender_id(id: [u8; 16]) -> String {
    format!("{:032x}", u128::from_be_bytes(id))
}

/// A text that the snapshot leaves empty when it is not known.
pub fn known(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
