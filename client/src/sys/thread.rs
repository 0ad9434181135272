//! Threads that are safe to start in any host.
//!
//! `std::thread` takes process-wide locks, which a fork may have caught locked, and leaves
//! signals open, so that the host's handlers could run on our thread.

use std::ffi::{CStr, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::{io, mem, ptr};

struct ThreadStart {
    name: &'static CStr,
    work: Box<dyn FnOnce() + Send>,
}

extern "C" fn run(job: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` made the pointer with `Box::into_raw`, and gave it to this thread alone.
    let ThreadStart { name, work } = *unsafe { Box::from_raw(job.cast::<ThreadStart>()) };
    #[cfg(target_os = "linux")]
    // SAFETY: the name ends with a NUL, and the thread is this one.
    unsafe {
        libc::pthread_setname_np(libc::pthread_self(), name.as_ptr());
    }
    #[cfg(not(target_os = "linux"))]
    let _ = name;
    let _ = panic::catch_unwind(AssertUnwindSafe(work));
    ptr::null_mut()
}

/// Runs `work` on a detached thread that receives no signals.
pub fn spawn(name: &'static CStr, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let work = Box::new(work);
    let job = Box::into_raw(Box::new(ThreadStart { name, work }));
    // SAFETY: each pointer is to a local that lives through the call, and zeroes are valid for
    // these C types. `job` goes to the new thread, or is freed here if there is none.
    unsafe {
        let (mut all, mut before, mut thread) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let status = libc::pthread_create(&mut thread, ptr::null(), run, job.cast());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        if status != 0 {
            drop(Box::from_raw(job));
            return Err(io::Error::from_raw_os_error(status));
        }
        libc::pthread_detach(thread);
    }
    Ok(())
}
