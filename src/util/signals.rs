//! Signals that Belay handles itself.

use std::collections::VecDeque;
use std::io;
use std::task::Poll;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals {
    watched: Vec<(i32, Signal)>,
    held: VecDeque<i32>,
}

impl Signals {
    pub fn watch(numbers: &[i32]) -> io::Result<Self> {
        let watch = |&number| Ok((number, signal(SignalKind::from_raw(number))?));
        Ok(Self {
            watched: numbers.iter().map(watch).collect::<io::Result<_>>()?,
            held: VecDeque::new(),
        })
    }

    pub async fn next(&mut self) -> i32 {
        if let Some(number) = self.held.pop_front() {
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

    /// Forgets those of `numbers` that have already arrived.
    pub async fn ignore_pending(&mut self, numbers: &[i32]) {
        let mut others = VecDeque::new();
        while let Ok(number) = tokio::time::timeout(Duration::from_millis(1), self.next()).await {
            others.extend((!numbers.contains(&number)).then_some(number));
        }
        self.held = others;
    }
}
