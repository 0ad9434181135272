//! How the collector's large tables get their memory.

use std::alloc::{GlobalAlloc, Layout, System};

/// A block of this size is mapped by itself, in huge pages.
const LARGE: usize = 4 << 20;

/// The system's allocator, which asks for huge pages for large blocks. Events reach a table of
/// 100,000 groups in no order, and with small pages a quarter of their time goes in finding the page.
pub struct Allocator;

impl Allocator {
    /// Has large blocks go back to the kernel when they are freed. By default glibc keeps them for
    /// the thread that asked for them, so that the threads' peaks add up.
    pub fn configure() {
        return_blocks_from(LARGE);
    }

    /// Gives the pages of smaller free blocks back to the kernel too.
    pub fn trim() {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it takes a number, and may be called at any time.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}

/// Has freed blocks of `len` bytes or more go back to the kernel, and smaller ones be used again.
#[cfg_attr(
    not(all(target_os = "linux", target_env = "gnu")),
    allow(unused_variables)
)]
fn return_blocks_from(len: usize) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: both calls take numbers, and may be made at any time.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, len as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, len as i32);
    }
}

/// While this lives, the process keeps large blocks that are freed, and uses them again. A text
/// of 10 MB costs more than twice as much in pages that are fresh from the kernel.
pub struct BlockReuse(());

impl BlockReuse {
    /// Room for the longest text, and for its chunks with their overhead.
    const UP_TO: usize = 24 << 20;

    /// `None` if blocks of `len` bytes are used again anyway.
    pub fn for_blocks_of(len: usize) -> Option<Self> {
        (len >= LARGE).then(|| {
            return_blocks_from(Self::UP_TO);
            Self(())
        })
    }
}

impl Drop for BlockReuse {
    fn drop(&mut self) {
        return_blocks_from(LARGE);
    }
}

#[inline]
fn advised(block: *mut u8, len: usize) -> *mut u8 {
    #[cfg(target_os = "linux")]
    if len >= LARGE && !block.is_null() {
        let lead = block.addr() % 4096;
        // SAFETY: this advice changes no contents, and for a wrong range it only fails.
        unsafe {
            libc::madvise(
                block.wrapping_sub(lead).cast(),
                lead + len,
                libc::MADV_HUGEPAGE,
            )
        };
    }
    block
}

// SAFETY: every block is the system allocator's, and each call goes to it unchanged.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    /// Without the advice: a zeroed table may stay sparse, and then takes only the pages in use.
    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, len: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        advised(unsafe { System.realloc(block, layout, len) }, len)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}
