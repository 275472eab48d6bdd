//! The two ways in which the user cuts into running work.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio_util::sync::CancellationToken;

/// Signals that the user has stopped the work, or has moved its command to the background.
#[derive(Debug, Clone, Default)]
pub struct Interrupts {
    /// The token of the work under way.
    cancel: Arc<Mutex<CancellationToken>>,
    to_background: Arc<Notify>,
}

impl Interrupts {
    /// Interrupts for a part of the work under way, which is stopped when that is.
    pub fn child(&self) -> Self {
        let cancel = Arc::new(Mutex::new(self.token().child_token()));
        Self { cancel, to_background: Arc::default() }
    }

    /// Begins a new piece of work, on which earlier stops have no effect.
    pub fn reset(&self) {
        *self.cancel.lock() = CancellationToken::new();
    }

    /// Like [`Self::reset`], for a part of the work of `parent`.
    pub fn reset_within(&self, parent: &Self) {
        *self.cancel.lock() = parent.token().child_token();
    }

    /// Stops the work under way.
    pub fn cancel(&self) {
        self.token().cancel();
    }

    /// A token that is cancelled when the work now under way is stopped.
    pub fn token(&self) -> CancellationToken {
        self.cancel.lock().clone()
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.lock().is_cancelled()
    }

    /// Awaits `future`, or drops it and returns `None` if the work is stopped first.
    pub async fn unless_cancelled<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        self.token().run_until_cancelled_owned(future).await
    }

    /// Moves the command that is running now, if there is one, to the background.
    pub fn move_to_background(&self) {
        self.to_background.notify_waiters();
    }

    /// Completes at the next [`Self::move_to_background`], counting from this call.
    pub fn moved_to_background(&self) -> Notified<'_> {
        self.to_background.notified()
    }
}
