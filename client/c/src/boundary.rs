//! How values cross between C and Rust.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::{mem, ptr, slice};

/// Bytes and their length. They need no NUL at the end, and need not be UTF-8.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cmdstat_text {
    /// NULL is the empty text.
    pub ptr: *const c_char,
    /// In bytes.
    pub len: usize,
}

/// A NUL-terminated string as a text. It is not copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_str(string: *const c_char) -> cmdstat_text {
    // SAFETY: by the contract.
    let len = unsafe { c_string(string) }.map_or(0, <[u8]>::len);
    cmdstat_text { ptr: string, len }
}

impl cmdstat_text {
    #[inline]
    pub(crate) unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: by the contract.
        unsafe { array(self.ptr.cast(), self.len) }
    }

    /// The text as a string. It allocates only to replace bytes that are not UTF-8.
    #[inline]
    pub(crate) unsafe fn string<'a>(self) -> Cow<'a, str> {
        // SAFETY: by the contract.
        let bytes = unsafe { self.bytes() };
        match bytes.is_ascii() {
            // SAFETY: ASCII is UTF-8.
            true => Cow::Borrowed(unsafe { str::from_utf8_unchecked(bytes) }),
            false => String::from_utf8_lossy(bytes),
        }
    }
}

/// A C array as a slice. It is empty if the pointer is null or the length impossible, such as -1.
#[inline]
pub(crate) unsafe fn array<'a, T>(start: *const T, len: usize) -> &'a [T] {
    if start.is_null() || len > isize::MAX as usize / size_of::<T>() {
        return &[];
    }
    // SAFETY: by the contract.
    unsafe { slice::from_raw_parts(start, len) }
}

/// A C string's bytes; `None` if it is null or empty.
pub(crate) unsafe fn c_string<'a>(string: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: by the contract.
    let string = (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) });
    string.map(CStr::to_bytes).filter(|bytes| !bytes.is_empty())
}

/// A C struct that starts with its size, so that later versions can add fields at its end.
///
/// # Safety
/// It starts with its size as a `usize`, and any bytes are a valid value of it.
pub(crate) unsafe trait SizePrefixed: Sized {
    /// Its size in the first release, which a `size` of 0 stands for.
    const FIRST_SIZE: usize;

    /// The size of the part that both the caller's version of the struct and ours have.
    #[inline]
    unsafe fn shared_len(callers: *const Self) -> usize {
        // SAFETY: the caller's struct starts with its size.
        match unsafe { callers.cast::<usize>().read() } {
            0 => Self::FIRST_SIZE,
            size => size.min(size_of::<Self>()),
        }
    }

    /// The caller's struct, with zero for the fields that it lacks; all of them, if it is null.
    #[inline]
    unsafe fn read(callers: *const Self) -> Self {
        // SAFETY: any bytes are valid, and no more are read than either struct has.
        unsafe {
            let mut ours: Self = mem::zeroed();
            let copy = |ours: &mut Self, len| {
                ptr::copy_nonoverlapping(callers.cast::<u8>(), ptr::from_mut(ours).cast(), len);
            };
            match callers.is_null() {
                true => {}
                false if Self::shared_len(callers) == size_of::<Self>() => ours = callers.read(),
                // A copy of a known length takes no call.
                false if Self::shared_len(callers) == Self::FIRST_SIZE => {
                    copy(&mut ours, Self::FIRST_SIZE);
                }
                false => copy(&mut ours, Self::shared_len(callers)),
            }
            ours
        }
    }

    /// Fills in the fields that both versions of the struct have, except `size`.
    unsafe fn write(&self, callers: *mut Self) {
        const SKIP: usize = size_of::<usize>();
        if !callers.is_null() {
            // SAFETY: no more bytes are copied than either struct has.
            unsafe {
                let len = Self::shared_len(callers).saturating_sub(SKIP);
                let ours = ptr::from_ref(self).cast::<u8>();
                ptr::copy_nonoverlapping(ours.add(SKIP), callers.cast::<u8>().add(SKIP), len);
            }
        }
    }
}

/// Stops a panic before it reaches C.
#[inline]
pub(crate) fn catch_panic<T: Default>(work: impl FnOnce() -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_default()
}

/// Runs `work` on a handle and catches any panic. A null handle gives the default.
#[inline]
pub(crate) unsafe fn with_handle<H, T: Default>(handle: *const H, work: impl FnOnce(&H) -> T) -> T {
    // SAFETY: by the contract.
    catch_panic(|| unsafe { handle.as_ref() }.map(work).unwrap_or_default())
}

pub(crate) fn into_handle<H>(value: H) -> *mut H {
    Box::into_raw(Box::new(value))
}

/// Takes back what [`into_handle`] gave.
pub(crate) unsafe fn from_handle<H>(handle: *mut H) -> Option<Box<H>> {
    // SAFETY: by the contract it has not been taken back before.
    (!handle.is_null()).then(|| unsafe { Box::from_raw(handle) })
}
