//! Hints to the processor's cache.

/// The bytes of a cache line.
pub const LINE: usize = 64;
const MAX_PREFETCHED: usize = 4096;

/// Asks the processor to fetch the cache line where `place` begins, and does not wait for it.
#[inline(always)]
pub fn prefetch<T>(place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has the instruction, which cannot fault whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch(place.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = place;
}

/// The same for the first lines of a text. The processor itself fetches ahead only after a few waits.
#[inline(always)]
pub fn prefetch_start(text: &[u8]) {
    const STEP: usize = 4 * LINE;
    let mut at = 0;
    // Shorter texts are read at once anyway, and the last step may pass the end.
    while at + 2 * LINE < text.len().min(MAX_PREFETCHED) {
        (0..STEP / LINE).for_each(|line| prefetch(text.as_ptr().wrapping_add(at + line * LINE)));
        at += STEP;
    }
}
