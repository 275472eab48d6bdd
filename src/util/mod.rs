//! Small helpers that know nothing of agents, models or projects.

mod amounts;
pub(crate) mod editor;
mod file_lock;
pub(crate) mod front_matter;
pub(crate) mod json;
pub(crate) mod migrations;
mod own_program;
pub(crate) mod parallel;
pub(crate) mod shell;
mod signals;
pub mod text;
pub(crate) mod walk;

use anyhow::Result;

pub(crate) use self::amounts::{dollars, tokens};
pub(crate) use self::file_lock::FileLock;
pub(crate) use self::own_program::own_program;
pub(crate) use self::signals::{Signals, with_action};

/// Runs `work` on a thread that may block, so that the async runtime stays responsive.
///
/// The work starts when the future is first polled, and runs to its end even if the future is
/// then dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Gives freed memory back to the system. Without this, glibc keeps all that a large piece of work
/// has needed for as long as the process lives.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call touches only memory that is free, and takes the allocator's own locks.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Waits until `time`. Without one it returns `None` at once, which disables a branch of `select!`.
pub(crate) async fn at(time: Option<std::time::Instant>) -> Option<()> {
    tokio::time::sleep_until(time?.into()).await;
    Some(())
}
