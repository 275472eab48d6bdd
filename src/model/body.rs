//! Reading a response, in batches where it floods in.
//!
//! Waking up for a token costs far more than decoding it. Nobody can read a thousand tokens a
//! second, so such a stream is left to gather, while a slower or short one is never held up.

use std::ops::Range;
use std::time::Duration;

use reqwest::Response;
use tokio::time::{Instant, timeout};

/// The bytes after which a body counts as long. Events are some 50 times the size of their text.
const LONG: usize = 64 << 10;
/// A wait like this means that the reader has caught up, and that more comes at once.
const FLOOD_GAP: Range<Duration> = Duration::from_micros(60)..Duration::from_millis(3);
const GATHER: Duration = Duration::from_millis(15);
const COLLECT: Duration = Duration::from_millis(1);

pub struct Body {
    response: Response,
    pub received: usize,
    /// How it ended, if that was found behind a batch.
    ending: Option<reqwest::Result<()>>,
}

impl Body {
    pub fn new(response: Response) -> Self {
        Self { response, received: 0, ending: None }
    }

    /// `None` at the end.
    pub async fn next(&mut self) -> reqwest::Result<Option<Vec<u8>>> {
        if let Some(ending) = self.ending.take() {
            return ending.map(|()| None);
        }
        let asked = Instant::now();
        let Some(mut batch) = self.response.chunk().await?.map(Vec::from) else { return Ok(None) };
        if self.received > LONG && FLOOD_GAP.contains(&asked.elapsed()) {
            // The thread is the agent's own. Were it parked instead, each packet would wake it.
            std::thread::sleep(GATHER);
            self.ending = timeout(COLLECT, self.collect(&mut batch)).await.ok().flatten();
        }
        self.received += batch.len();
        Ok(Some(batch))
    }

    /// Adds what has gathered to `batch`. Tells how the body ended, if it did.
    async fn collect(&mut self, batch: &mut Vec<u8>) -> Option<reqwest::Result<()>> {
        // The first wait is for the socket to be read. A second one is for what is yet to be sent.
        let mut waits = 0;
        while waits < 2 {
            let asked = Instant::now();
            match self.response.chunk().await {
                Ok(Some(chunk)) => batch.extend_from_slice(&chunk),
                ending => return Some(ending.map(drop)),
            }
            waits += u32::from(asked.elapsed() >= FLOOD_GAP.start);
        }
        None
    }
}
