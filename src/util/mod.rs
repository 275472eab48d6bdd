//! Small helpers that know nothing of agents, models or projects.

pub mod editor;
pub mod json;
pub mod migrations;
pub mod parallel;
mod signals;
pub mod text;

use anyhow::Result;

pub use self::signals::Signals;

/// Runs `work` on a thread that may block, so that the async runtime stays responsive.
///
/// The work starts when the future is first polled, and runs to its end even if the future is
/// then dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
