//! Reading a response, in batches where it floods in.
//!
//! Waking up for a token costs far more than decoding it. Nobody can read a thousand tokens a
//! second, so such a stream is left to gather, while a slower or short one is never held up.

use std::mem;
use std::time::{Duration, Instant};

use reqwest::Response;
use tokio::task::yield_now;

/// The bytes after which a body counts as long. Events are some 50 times the size of their text.
const LONG: usize = 64 << 10;
/// Chunks that follow each other more closely are a flood.
const FLOOD_GAP: Duration = Duration::from_millis(3);
/// How long a flood is left to gather between two batches.
const GATHER: Duration = Duration::from_millis(15);
/// A batch of this size means that the reader is behind, and has no time to lose.
const FULL: usize = 64 << 10;
/// How long a body gets to end after its last event.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// A response's body, read in batches of chunks.
pub struct Body {
    rest: Rest,
    /// The bytes that have been returned so far.
    pub received: usize,
    last_batch: Instant,
    is_flooding: bool,
}

/// What follows the bytes that have been read.
#[derive(Default)]
enum Rest {
    Open(Response),
    Failed(reqwest::Error),
    #[default]
    Ended,
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    chunks: u32,
    rest: Rest,
}

impl Body {
    pub fn new(response: Response) -> Self {
        let rest = Rest::Open(response);
        Self { rest, received: 0, last_batch: Instant::now(), is_flooding: false }
    }

    /// Returns the next batch, or `None` at the end. Dropping the future closes the body.
    pub async fn next(&mut self) -> reqwest::Result<Option<Vec<u8>>> {
        let mut response = match mem::take(&mut self.rest) {
            Rest::Open(response) => response,
            Rest::Failed(error) => return Err(error),
            Rest::Ended => return Ok(None),
        };
        if self.is_flooding {
            tokio::time::sleep(GATHER).await;
        }
        let Some(first) = response.chunk().await? else { return Ok(None) };
        let mut batch = Batch { bytes: first.into(), chunks: 1, rest: Rest::Open(response) };
        if self.received > LONG {
            // The batch is filled in a task of its own, so that each chunk does not poll the whole turn.
            batch = tokio::spawn(batch.filled()).await.unwrap_or_default();
            let took = mem::replace(&mut self.last_batch, Instant::now()).elapsed();
            self.is_flooding = took < FLOOD_GAP * batch.chunks && batch.bytes.len() < FULL;
        }
        self.received += batch.bytes.len();
        self.rest = batch.rest;
        Ok(Some(batch.bytes))
    }

    /// Waits in the background for the end of a body whose last event has been read. Only then can
    /// the next request use the same connection.
    pub fn release(self) {
        if let Rest::Open(mut response) = self.rest {
            tokio::spawn(tokio::time::timeout(LAST_WAIT, async move { response.chunk().await }));
        }
    }
}

impl Batch {
    /// Adds the chunks that have already arrived, and waits for no others.
    async fn filled(mut self) -> Self {
        while self.bytes.len() < FULL
            && let Rest::Open(response) = &mut self.rest
        {
            // One turn of the runtime finds the socket ready, and in the next it is read.
            let nothing_there = async {
                yield_now().await;
                yield_now().await;
            };
            let chunk = tokio::select! {
                biased;
                chunk = response.chunk() => chunk,
                () = nothing_there => break,
            };
            match chunk {
                Ok(Some(chunk)) => self.bytes.extend_from_slice(&chunk),
                Ok(None) => self.rest = Rest::Ended,
                Err(error) => self.rest = Rest::Failed(error),
            }
            self.chunks += 1;
        }
        self
    }
}
