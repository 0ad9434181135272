//! A timer that one thread waits for and any thread can set, without waking the one that waits.

#[cfg(not(target_os = "linux"))]
pub use elsewhere::Alarm;
#[cfg(target_os = "linux")]
pub use linux::Alarm;

#[cfg(target_os = "linux")]
mod linux {
    use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd, RawFd};
    use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

    use crate::sys::clock::{self, SECOND};

    /// A timerfd.
    ///
    /// The host may close the descriptor and reuse its number, as with a socket. All timerfds have
    /// one inode, so this one is told from others by its interval, which is otherwise unused.
    pub struct Alarm {
        /// -1 once it is closed.
        fd: AtomicI32,
        interval: libc::timespec,
    }

    fn timespec(nanoseconds: i64) -> libc::timespec {
        // SAFETY: zeroes are a valid timespec.
        let mut time: libc::timespec = unsafe { std::mem::zeroed() };
        (time.tv_sec, time.tv_nsec) = ((nanoseconds / SECOND) as _, (nanoseconds % SECOND) as _);
        time
    }

    impl Alarm {
        /// `None` if the system refuses.
        pub fn new() -> Option<Self> {
            // SAFETY: the call takes no pointer, and a descriptor that it returns is ours alone.
            let created = unsafe {
                let fd = libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC);
                (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))?
            };
            // A copy is never one of the standard streams, which a host may have closed.
            let fd = created.try_clone().ok()?.into_raw_fd();
            let now = clock::monotonic();
            let alarm = Self {
                fd: AtomicI32::new(fd),
                interval: timespec(SECOND + now % SECOND),
            };
            alarm.set_on(fd, now + SECOND);
            Some(alarm)
        }

        /// The descriptor, if it is still ours.
        fn fd(&self) -> Option<RawFd> {
            let fd = self.fd.load(Relaxed);
            // SAFETY: zeroes are a valid itimerspec, and the call writes to nothing else. It is
            // harmless on a descriptor that is closed or another's.
            let (status, setting) = unsafe {
                let mut setting: libc::itimerspec = std::mem::zeroed();
                (libc::timerfd_gettime(fd, &mut setting), setting)
            };
            let (found, ours) = (setting.it_interval, self.interval);
            (status == 0 && (found.tv_sec, found.tv_nsec) == (ours.tv_sec, ours.tv_nsec))
                .then_some(fd)
        }

        fn set_on(&self, fd: RawFd, at: i64) -> bool {
            let setting = libc::itimerspec {
                it_interval: self.interval,
                // A time of zero would stop the timer.
                it_value: timespec(at.max(1)),
            };
            let (flags, no_old_value) = (libc::TFD_TIMER_ABSTIME, std::ptr::null_mut());
            // SAFETY: the setting lives through the call, which only reads it.
            unsafe { libc::timerfd_settime(fd, flags, &setting, no_old_value) == 0 }
        }

        /// Sets it to a time on the monotonic clock. Returns false if the descriptor is gone.
        pub fn set(&self, at: i64) -> bool {
            self.fd().is_some_and(|fd| self.set_on(fd, at))
        }

        /// Waits until it rings, which it does even if the host closes the descriptor meanwhile.
        /// Returns false at once if the descriptor is gone.
        pub fn wait(&self) -> bool {
            let mut rings = 0_u64;
            // SAFETY: the call writes at most the eight bytes of `rings`.
            (self.fd()).is_some_and(|fd| unsafe { libc::read(fd, (&raw mut rings).cast(), 8) } == 8)
        }

        pub fn close(&self) {
            if let Some(fd) = self.fd() {
                self.fd.store(-1, Relaxed);
                // SAFETY: the descriptor is ours, and nothing will find it again.
                drop(unsafe { OwnedFd::from_raw_fd(fd) });
            }
        }
    }

    impl Drop for Alarm {
        fn drop(&mut self) {
            self.close();
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    /// Systems other than Linux have no timerfd, and so no alarm.
    pub enum Alarm {}

    impl Alarm {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn set(&self, _: i64) -> bool {
            match *self {}
        }

        pub fn wait(&self) -> bool {
            match *self {}
        }

        pub fn close(&self) {}
    }
}
