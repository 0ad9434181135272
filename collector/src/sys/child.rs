//! Signals to child processes, and children that do not outlive their parent.

use std::process::{Child, Command};

/// The child must not have been waited for, or its pid may be another process's by now.
pub fn send_signal(child: &Child, signal: i32) {
    // SAFETY: it takes two numbers, and touches no memory.
    unsafe { libc::kill(child.id() as libc::pid_t, signal) };
}

/// On Linux, the child gets SIGTERM when the thread that starts it ends, even by SIGKILL.
pub fn end_with_parent(command: &mut Command) -> &mut Command {
    #[cfg(target_os = "linux")]
    // SAFETY: between fork and exec this makes one system call, and touches no memory.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong);
            Ok(())
        });
    }
    command
}
