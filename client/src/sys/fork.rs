//! State that a forked child makes anew.
//!
//! A child inherits locks that other threads held, a batch that its parent will send, an
//! identity that must not be shared and descriptors that it may close. So it uses none of them
//! and frees none of them: it leaves them where they are and builds its own.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

/// Counts forks: it is higher in a child than in its parent.
static GENERATION: AtomicU64 = AtomicU64::new(0);

#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Relaxed)
}

/// Marks every [`PerProcess`] value as inherited, so that this process makes its own.
pub extern "C" fn on_fork() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
    super::exit::forget_holds();
}

fn register_fork_handler() {
    // Not a `Once`, which a fork could catch locked. Registering twice does no harm.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.load(Ordering::Acquire) {
        // SAFETY: the handler only writes to atomics, which is allowed right after a fork.
        let status = unsafe { libc::pthread_atfork(None, None, Some(on_fork)) };
        REGISTERED.store(status == 0, Ordering::Release);
    }
}

struct Generational<T> {
    generation: u64,
    value: T,
}

/// A value of which each process has its own.
pub struct PerProcess<T> {
    /// From `Box::into_raw`. A node that is replaced is leaked, so references to it stay valid.
    node: AtomicPtr<Generational<T>>,
    /// Any thread may make, use or drop the value, as with an `Arc`.
    marker: PhantomData<std::sync::Arc<T>>,
}

impl<T> PerProcess<T> {
    pub fn new(value: T) -> Self {
        register_fork_handler();
        Self {
            node: AtomicPtr::new(Self::allocate(value)),
            marker: PhantomData,
        }
    }

    fn allocate(value: T) -> *mut Generational<T> {
        let generation = generation();
        Box::into_raw(Box::new(Generational { generation, value }))
    }

    #[inline]
    fn node(&self) -> &Generational<T> {
        // SAFETY: no node that was ever stored is freed before `self` is dropped.
        unsafe { &*self.node.load(Ordering::Acquire) }
    }

    /// This process's value, unless it has yet to make one.
    #[inline]
    pub fn existing(&self) -> Option<&T> {
        let node = self.node();
        (node.generation == generation()).then_some(&node.value)
    }

    /// This process's value. In a new child `make` builds it, and may look at the inherited one,
    /// but must not wait for any of its locks.
    #[inline]
    pub fn get(&self, make: impl FnOnce(&T) -> T) -> &T {
        self.existing()
            .unwrap_or_else(|| self.replace_inherited(make))
    }

    #[cold]
    fn replace_inherited(&self, make: impl FnOnce(&T) -> T) -> &T {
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
        if self.existing().is_some() {
            // SAFETY: the node is from `Box::into_raw`, and `&mut self` ends all borrows of it.
            drop(unsafe { Box::from_raw(*self.node.get_mut()) });
        }
    }
}
