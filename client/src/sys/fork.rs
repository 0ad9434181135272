//! State that a forked child makes anew.
//!
//! A child inherits locks that other threads held, a batch that its parent will send, an
//! identity that must not be shared and descriptors that it may close. So it uses none of them
//! and frees none of them: it leaves them where they are and builds its own.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

/// Higher in a child than in its parent.
static GENERATION: AtomicU64 = AtomicU64::new(0);

#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Relaxed)
}

/// Makes every [`PerProcess`] value in this process a thing of its parent's.
pub extern "C" fn note_fork() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
    super::exit::forget_holds();
}

fn watch_for_forks() {
    // Not a `Once`, which a fork could catch locked. Registering twice does no harm.
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Ordering::Acquire) {
        // SAFETY: the handler only writes to atomics, which is allowed right after a fork.
        let status = unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
        WATCHING.store(status == 0, Ordering::Release);
    }
}

struct Node<T> {
    generation: u64,
    value: T,
}

/// A value of which each process has its own.
pub struct PerProcess<T> {
    /// From `Box::into_raw`. A node that is replaced is leaked, so references to it stay valid.
    node: AtomicPtr<Node<T>>,
    /// Any thread may make, use or drop the value, as with an `Arc`.
    shares: PhantomData<std::sync::Arc<T>>,
}

impl<T> PerProcess<T> {
    pub fn new(value: T) -> Self {
        watch_for_forks();
        Self {
            node: AtomicPtr::new(Self::allocate(value)),
            shares: PhantomData,
        }
    }

    fn allocate(value: T) -> *mut Node<T> {
        let generation = generation();
        Box::into_raw(Box::new(Node { generation, value }))
    }

    #[inline]
    fn node(&self) -> &Node<T> {
        // SAFETY: no node that was ever stored is freed before `self` is dropped.
        unsafe { &*self.node.load(Ordering::Acquire) }
    }

    /// This process's value, unless it has yet to make one.
    #[inline]
    pub fn own(&self) -> Option<&T> {
        let node = self.node();
        (node.generation == generation()).then_some(&node.value)
    }

    /// This process's value. In a new child `make` builds it, and may look at the inherited one,
    /// but must not wait for any of its locks.
    #[inline]
    pub fn get(&self, make: impl FnOnce(&T) -> T) -> &T {
        self.own().unwrap_or_else(|| self.renew(make))
    }

    #[cold]
    fn renew(&self, make: impl FnOnce(&T) -> T) -> &T {
        let inherited = self.node();
        if inherited.generation != generation() {
            let old = std::ptr::from_ref(inherited).cast_mut();
            let new = Self::allocate(make(&inherited.value));
            let (success, failure) = (Ordering::AcqRel, Ordering::Acquire);
            if (self.node.compare_exchange(old, new, success, failure)).is_err() {
                // SAFETY: another thread was first, so `new` was never shared.
                drop(unsafe { Box::from_raw(new) });
            }
        }
        &self.node().value
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.own().is_some() {
            // SAFETY: the node is from `Box::into_raw`, and `&mut self` ends all borrows of it.
            drop(unsafe { Box::from_raw(*self.node.get_mut()) });
        }
    }
}
