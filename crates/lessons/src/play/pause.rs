//! Keeps waiters in their order.
//!
//! When one COMMIT frees two waiters, PostgreSQL lets them race for the row's new version. A lesson
//! must end the same way each time, so the player stops the later waiters' server processes, which
//! are asleep anyway, and lets them go one by one.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

/// A backend of the lab's own PostgreSQL, stopped until this is dropped.
pub struct Paused(Pid);

impl Paused {
    pub fn backend(pid: i64) -> Option<Self> {
        let pid = Pid::from_raw(pid.try_into().ok()?);
        kill(pid, Signal::SIGSTOP).ok().map(|()| Self(pid))
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        kill(self.0, Signal::SIGCONT).ok();
    }
}
