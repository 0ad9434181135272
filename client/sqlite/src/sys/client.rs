//! The client that all connections of a process share.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use cmdstat_client::{Client, Error};

/// The client, which is never freed. Not a `OnceLock`, which a fork could catch locked.
static CLIENT: AtomicPtr<Client> = AtomicPtr::new(ptr::null_mut());

pub fn get() -> Option<&'static Client> {
    // SAFETY: it is null, or a leaked box.
    unsafe { CLIENT.load(Ordering::Acquire).as_ref() }
}

/// The client. The first call makes it, with the settings in the environment.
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
            Err(existing) => {
                drop(Box::from_raw(ours));
                Ok(&*existing)
            }
        }
    }
}

/// The exit handler. It closes the client, since many programs exit with connections open.
extern "C" fn close() {
    super::load::catch_panic(|| get().map(Client::close));
}
