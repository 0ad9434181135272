//! Ways for threads to share state in which none waits for another.
//!
//! A thread can be preempted while it holds a lock, and a real-time thread that then spins or
//! yields for that lock keeps the holder off its core for good. So no lock here has a `lock`.

use std::sync::atomic::{AtomicUsize, Ordering};

use spin::mutex::{SpinMutex, SpinMutexGuard};

/// The most threads that can be inside one kind of call at the same instant. What they share
/// comes in this many copies, and each thread takes one that is free.
pub(crate) const MAX_CONCURRENT: usize = 256;
/// A few microseconds' worth: enough for a holder that is running to finish a copy.
const BRIEF_ATTEMPTS: usize = 256;

pub(crate) type Guard<'a, T> = SpinMutexGuard<'a, T>;

/// A lock that can only be tried. It costs one atomic operation, where a system mutex costs two.
#[derive(Default)]
pub(crate) struct TryLock<T>(SpinMutex<T>);

impl<T> TryLock<T> {
    pub fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.0.try_lock()
    }

    /// Tries a fixed number of times, for a caller that has no other lock to turn to.
    pub fn try_lock_briefly(&self) -> Option<Guard<'_, T>> {
        (0..BRIEF_ATTEMPTS).find_map(|_| {
            if self.0.is_locked() {
                std::hint::spin_loop();
                return None;
            }
            self.try_lock()
        })
    }
}

/// A value that is replaced whole. While a reader holds one copy, a writer takes the other.
#[derive(Default)]
pub(crate) struct DoubleBuffer<T> {
    copies: [TryLock<T>; 2],
    /// The index of the copy that was written last.
    current: AtomicUsize,
}

impl<T: Default> DoubleBuffer<T> {
    pub fn new(value: T) -> Self {
        Self {
            copies: [TryLock::new(value), TryLock::default()],
            current: AtomicUsize::new(0),
        }
    }

    /// `replace` gets a copy that holds some earlier value. It is not called if both are taken:
    /// then another thread is writing at this instant, and that thread's value stands.
    #[inline(always)]
    pub fn write(&self, replace: impl FnOnce(&mut T)) {
        let current = self.current.load(Ordering::Relaxed) & 1;
        let try_copy = |index: usize| Some((index, self.copies[index].try_lock()?));
        // The third try is for `try_each`, which may have held each copy in turn.
        let free =
            try_copy(current).or_else(|| try_copy(current ^ 1).or_else(|| try_copy(current)));
        if let Some((index, mut copy)) = free {
            replace(&mut copy);
            self.current.store(index, Ordering::Release);
        }
    }

    /// Works on each copy that no other thread holds.
    pub fn try_each(&self, mut work: impl FnMut(&mut T)) {
        for mut copy in self.copies.iter().filter_map(TryLock::try_lock) {
            work(&mut copy);
        }
    }

    /// The latest value, unless another thread holds it.
    pub fn read(&self) -> Option<Guard<'_, T>> {
        self.copies[self.current.load(Ordering::Acquire)].try_lock_briefly()
    }
}
