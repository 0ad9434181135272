//! The client that all connections of a process share.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use cmdstat_client::{Client, Error};

/// Never freed. Not a `OnceLock`, which a fork could catch locked.
static CLIENT: AtomicPtr<Client> = AtomicPtr::new(ptr::null_mut());

pub fn get() -> Option<&'static Client> {
    // SAFETY: it is null, or a leaked box.
    unsafe { CLIENT.load(Ordering::Acquire).as_ref() }
}

/// Makes it at the first call, from the environment.
pub fn open() -> Result<&'static Client, Error> {
    if let Some(client) = get() {
        return Ok(client);
    }
    let ours = Box::into_raw(Box::new(Client::builder().build()?));
    let stored =
        CLIENT.compare_exchange(ptr::null_mut(), ours, Ordering::AcqRel, Ordering::Acquire);
    // SAFETY: `ours` is either leaked, or was never shared. The library stays loaded until exit.
    unsafe {
        match stored {
            Ok(_) => {
                libc::atexit(close);
                Ok(&*ours)
            }
            Err(theirs) => {
                drop(Box::from_raw(ours));
                Ok(&*theirs)
            }
        }
    }
}

/// Many programs exit without closing their connections.
extern "C" fn close() {
    super::load::guard(|| get().map(Client::close));
}
