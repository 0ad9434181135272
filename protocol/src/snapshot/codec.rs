//! Values as bytes: bincode's standard encoding, with a length before each structure.
//!
//! bincode's traits are not implemented for the public types, which would make it part of the API.

use std::sync::Arc;

use bincode::config::{self, Configuration, Limit, LittleEndian, Varint};
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use bincode::{BorrowDecode, Encode};

/// Without a limit, a forged length would abort the process. This one is for a single value.
const CONFIG: Configuration<LittleEndian, Varint, Limit<{ 32 << 20 }>> =
    config::standard().with_limit();

/// A part of a snapshot. `take` gives `None` for bytes that are not such a part.
pub trait Field: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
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

plain!(bool, u8, i32, Option<u64>, [u8; 16], [u64; 16]);

/// Most of a snapshot is numbers, for which a call into bincode costs too much.
macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Field for $type {
            #[inline(always)]
            fn put(&self, out: &mut Vec<u8>) {
                let mut marked = |mark: u8, bytes: &[u8]| {
                    out.push(mark);
                    out.extend_from_slice(bytes);
                };
                match u128::from(*self) {
                    small @ ..=250 => out.push(small as u8),
                    number @ ..=0xffff => marked(251, &(number as u16).to_le_bytes()),
                    number @ ..=0xffff_ffff => marked(252, &(number as u32).to_le_bytes()),
                    number @ ..=0xffff_ffff_ffff_ffff => marked(253, &(number as u64).to_le_bytes()),
                    number => put(number, out),
                }
            }

            #[inline(always)]
            fn take(input: &mut &[u8]) -> Option<Self> {
                let (number, len) = match **input {
                    [small @ ..=250, ..] => (small.into(), 1),
                    [251, a, b, ..] => (u16::from_le_bytes([a, b]).into(), 3),
                    [252, a, b, c, d, ..] => (u32::from_le_bytes([a, b, c, d]).into(), 5),
                    [253, ref rest @ ..] => (u64::from_le_bytes(*rest.first_chunk()?), 9),
                    _ => return take(input),
                };
                *input = &input[len..];
                u128::from(number).try_into().ok()
            }
        }
    )*};
}

numbers!(u16, u32, u64, u128);

#[inline]
pub fn put_str(text: &str, out: &mut Vec<u8>) {
    (text.len() as u64).put(out);
    if !text.is_empty() {
        out.extend_from_slice(text.as_bytes());
    }
}

#[inline]
pub fn take_str<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    match u64::take(input)? {
        0 => Some(""),
        len => str::from_utf8(input.split_off(..usize::try_from(len).ok()?)?).ok(),
    }
}

macro_rules! text {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                put_str(self, out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                take_str(input).map(Self::from)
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
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        // Grows as items prove to be there, whatever the length claims.
        (0..u64::take(input)?).map(|_| T::take(input)).collect()
    }
}

/// Writes a structure's fields behind their length.
#[inline]
pub fn put_framed(out: &mut Vec<u8>, fields: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    fields(out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_le_bytes());
}

/// The bytes of the next structure. Fields that a later version appended are left over in them.
#[inline]
pub fn take_framed<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u32::from_le_bytes(input.split_off(..4)?.try_into().ok()?);
    input.split_off(..len as usize)
}
