//! Bounds-checked reading of little-endian fields.

use super::Error;

pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8], Error> {
        self.0.split_off(..len).ok_or(Error::Length)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Error::Length)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Error> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Error> {
        self.array().map(u16::from_le_bytes)
    }

    /// An array within a `Result` is misaligned, and the compiler would then load its bytes one by one.
    #[inline]
    pub fn u32(&mut self) -> Result<u32, Error> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Error::Length)?;
        self.0 = rest;
        Ok(u32::from_le_bytes(*first))
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Error> {
        self.array().map(u64::from_le_bytes)
    }

    /// A length of one byte, then that many bytes.
    #[inline]
    pub fn string(&mut self) -> Result<&'a [u8], Error> {
        let len = self.u8()?;
        self.bytes(len.into())
    }

    /// The same with a length of two bytes.
    #[inline]
    pub fn long_string(&mut self) -> Result<&'a [u8], Error> {
        let len = self.u16()?;
        self.bytes(len.into())
    }
}
