//! The secret that seals datagrams, and the file that holds it.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs, io, io::Read};

use chacha20poly1305::{AeadInOut, KeyInit, XChaCha20Poly1305};

pub(crate) const NONCE_LEN: usize = 24;
pub(crate) const TAG_LEN: usize = 16;
/// Reading stops here, in case the path names a device or some large file.
const MAX_FILE: u64 = 64 * 1024;

/// A 256-bit secret that a collector shares with its clients. As text it is 64 hex digits.
#[derive(Clone)]
pub struct Key {
    cipher: XChaCha20Poly1305,
    id: u32,
}

/// Why a key could not be read. No message repeats the key's text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The text is not 64 hex digits.
    #[error("a key is 64 hex digits; `cmdstat keygen` makes one")]
    Malformed,
    /// The file could not be read.
    #[error("cannot read the key file {0:?}: {1}")]
    Unreadable(PathBuf, io::Error),
    /// This line of the file, counted from 1, is not a key.
    #[error("line {1} of the key file {0:?} is not 64 hex digits; `cmdstat keygen` makes a key")]
    BadLine(PathBuf, usize),
    /// The file holds no key.
    #[error("the key file {0:?} holds no key; `cmdstat keygen` makes one")]
    Empty(PathBuf),
}

impl Key {
    /// The key with these bytes, which should come from a secure random source.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        let mut key = Self {
            cipher: XChaCha20Poly1305::new(&bytes.into()),
            id: 0,
        };
        // No datagram has this nonce: its sequence number would be 2^64 - 1.
        let mut id = [0; 4];
        key.encrypt([0xff; NONCE_LEN], &[], &mut id);
        key.id = u32::from_le_bytes(id);
        key
    }

    /// The first key in a file, which is the one that senders use.
    /// Blank lines and lines that start with `#` are skipped.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, KeyError> {
        Ok(Self::all_from_file(path.as_ref())?.swap_remove(0))
    }

    /// Every key in a file: at least one.
    #[doc(hidden)]
    pub fn all_from_file(path: &Path) -> Result<Vec<Self>, KeyError> {
        let mut bytes = Vec::new();
        fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes))
            .map_err(|error| KeyError::Unreadable(path.into(), error))?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let keys = (1..)
            .zip(lines)
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
            .map(|(number, line)| line.parse().or(Err(KeyError::BadLine(path.into(), number))))
            .collect::<Result<Vec<Self>, _>>()?;
        if keys.is_empty() {
            return Err(KeyError::Empty(path.into()));
        }
        Ok(keys)
    }

    /// Names the key in a datagram's header, and tells nothing about it.
    #[doc(hidden)]
    pub fn id(&self) -> u32 {
        self.id
    }

    pub(crate) fn encrypt(
        &self,
        nonce: [u8; NONCE_LEN],
        header: &[u8],
        body: &mut [u8],
    ) -> [u8; TAG_LEN] {
        self.cipher
            .encrypt_inout_detached(&nonce.into(), header, body.into())
            .expect("a datagram is far below the cipher's limit of 256 GiB")
            .into()
    }

    /// Leaves `body` as it was when it returns false.
    pub(crate) fn decrypt(
        &self,
        nonce: [u8; NONCE_LEN],
        header: &[u8],
        body: &mut [u8],
        tag: [u8; TAG_LEN],
    ) -> bool {
        self.cipher
            .decrypt_inout_detached(&nonce.into(), header, body.into(), &tag.into())
            .is_ok()
    }
}

impl FromStr for Key {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let digits = text.trim().as_bytes();
        let mut bytes = [0; 32];
        if digits.len() != 2 * bytes.len() {
            return Err(KeyError::Malformed);
        }
        for (at, &digit) in digits.iter().enumerate() {
            let value = char::from(digit).to_digit(16).ok_or(KeyError::Malformed)?;
            bytes[at / 2] = bytes[at / 2] << 4 | value as u8;
        }
        Ok(Self::from_bytes(bytes))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({:08x})", self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::Key;

    #[test]
    fn a_key_is_64_hex_digits_and_is_never_printed() {
        let key = Key::from_bytes(std::array::from_fn(|n| n as u8));
        let hex: String = (0..32).map(|n| format!("{n:02X}")).collect();
        assert_eq!(format!(" {hex}\r\n").parse::<Key>().unwrap().id(), key.id());
        for bad in [&hex[1..], &hex.replace('A', "g"), &"é".repeat(32), ""] {
            assert!(bad.parse::<Key>().is_err(), "{bad}");
        }
        assert_eq!(format!("{key:?}"), format!("Key({:08x})", key.id()));
    }
}
