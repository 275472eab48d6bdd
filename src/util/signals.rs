//! Receiving several Unix signals as one queue.

use std::collections::VecDeque;
use std::io;
use std::task::Poll;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Listeners for a set of signals. Repeats of a signal that has not been read may count as one.
pub struct Signals {
    watched: Vec<(i32, Signal)>,
    /// Signals that [`Self::ignore_pending`] read but did not discard.
    queued: VecDeque<i32>,
}

impl Signals {
    /// Starts listening for `numbers`. Their default actions stay off for the life of the process.
    pub fn watch(numbers: &[i32]) -> io::Result<Self> {
        let watch = |&number| Ok((number, signal(SignalKind::from_raw(number))?));
        Ok(Self {
            watched: numbers.iter().map(watch).collect::<io::Result<_>>()?,
            queued: VecDeque::new(),
        })
    }

    /// Waits for a signal, and returns its number.
    pub async fn next(&mut self) -> i32 {
        if let Some(number) = self.queued.pop_front() {
            return number;
        }
        std::future::poll_fn(|cx| {
            let mut arrived = self
                .watched
                .iter_mut()
                .filter_map(|(n, s)| s.poll_recv(cx).is_ready().then_some(*n));
            arrived.next().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Discards the signals in `numbers` that have already arrived. Other signals stay queued.
    pub async fn ignore_pending(&mut self, numbers: &[i32]) {
        let mut others = VecDeque::new();
        while let Ok(number) = tokio::time::timeout(Duration::from_millis(1), self.next()).await {
            others.extend((!numbers.contains(&number)).then_some(number));
        }
        self.queued = others;
    }
}

/// Gives the signal `number` the `action` `SIG_DFL` or `SIG_IGN` while `work` runs.
pub fn with_action<T>(number: i32, action: libc::sighandler_t, work: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is a valid `sigaction`.
    let [mut new, mut old]: [libc::sigaction; 2] = unsafe { std::mem::zeroed() };
    new.sa_sigaction = action;
    // SAFETY: both pointers are valid, and the action runs no code.
    unsafe { libc::sigaction(number, &new, &mut old) };
    let result = work();
    // SAFETY: this restores what the system has just reported.
    unsafe { libc::sigaction(number, &old, std::ptr::null_mut()) };
    result
}
