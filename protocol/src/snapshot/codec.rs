//! Values as bytes: bincode's standard encoding, with a length before each structure.
//!
//! bincode's traits are not implemented for the public types, which would make it part of the API.

use std::hint::black_box;
use std::sync::Arc;

use bincode::config::{self, Configuration, Limit, LittleEndian, Varint};
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use bincode::{BorrowDecode, Encode};

/// Without a limit, a forged length would abort the process. This one is for a single value.
const CONFIG: Configuration<LittleEndian, Varint, Limit<{ 32 << 20 }>> =
    config::standard().with_limit();

/// A part of a snapshot. `take` gives `None` for bytes that are not such a part.
pub(super) trait Field: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;

    /// Reads a little of each cache line that it points to. A few parts that are warmed together
    /// wait for memory once, and not each in turn.
    #[inline]
    fn warm(&self) {}
}

struct Append<'a>(&'a mut Vec<u8>);

impl Writer for Append<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

#[inline]
pub(super) fn put(value: impl Encode, out: &mut Vec<u8>) {
    bincode::encode_into_writer(value, Append(out), CONFIG).expect("appending cannot fail");
}

#[inline]
fn take<'a, T: BorrowDecode<'a, ()>>(input: &mut &'a [u8]) -> Option<T> {
    let (value, len) = bincode::borrow_decode_from_slice(input, CONFIG).ok()?;
    *input = &input[len..];
    Some(value)
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Field for $type {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                put(self, out);
            }

            #[inline]
            fn take(input: &mut &[u8]) -> Option<Self> {
                take(input)
            }
        }
    )*};
}

plain!(bool, u8, u16, u32, i32, u128);
plain!(Option<u64>, [u8; 16], [u64; 16]);

impl Field for u64 {
    /// Most of a snapshot is small counts, for which a call into bincode costs too much.
    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>) {
        match *self {
            ..=250 => out.push(*self as u8),
            251..=0xffff => out.extend_from_slice(&[251, *self as u8, (*self >> 8) as u8]),
            _ => put(self, out),
        }
    }

    #[inline]
    fn take(input: &mut &[u8]) -> Option<Self> {
        take(input)
    }
}

macro_rules! text {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                (self.len() as u64).put(out);
                if !self.is_empty() {
                    out.extend_from_slice(self.as_bytes());
                }
            }

            #[inline]
            fn warm(&self) {
                black_box((self.bytes().next(), self.bytes().next_back()));
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                take::<&str>(input).map(Self::from)
            }
        }
    )*};
}

text!(String, Box<str>, Arc<str>);

impl Field for (String, u64) {
    fn put(&self, out: &mut Vec<u8>) {
        put(self, out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((Field::take(input)?, Field::take(input)?))
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        for items in self.chunks(16) {
            items.iter().for_each(T::warm);
            items.iter().for_each(|item| item.put(out));
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        // Grows as items prove to be there, whatever the length claims.
        (0..u64::take(input)?).map(|_| T::take(input)).collect()
    }
}

/// Writes a structure's fields behind their length.
pub(super) fn put_framed(out: &mut Vec<u8>, fields: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    fields(out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_le_bytes());
}

/// The bytes of the next structure. Fields that a later version appended are left over in them.
pub(super) fn take_framed<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(input.split_off(..4)?.try_into().ok()?);
    input.split_off(..len as usize)
}
