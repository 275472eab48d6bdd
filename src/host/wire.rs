//! What goes over a host's socket: one JSON value on each line.
//!
//! ```text
//! window                                host
//!   HostSpec, if it starts the host ─▶
//!                                   ◀─  Greeting
//!                                   ◀─  Joined, Earlier, other events…, Closed
//!   Submissions…                    ─▶
//!   closes its half, to leave       ─▶
//!                                   ◀─  closes the other, at once or as it exits
//! ```

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Split};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::history::conversation::json;

/// Raise this with any change to the encoding of ops or events between two releases.
const PROTOCOL: u32 = 1;

/// A host's first line. Every version of Belay reads that of every other, so it never changes.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    pub version: String,
    pub protocol: u32,
}

impl Greeting {
    pub fn own() -> Self {
        Self { version: env!("CARGO_PKG_VERSION").to_owned(), protocol: PROTOCOL }
    }
}

/// The receiving half of a connection.
pub struct Receiver(Split<BufReader<OwnedReadHalf>>);

/// The sending half of a connection. Dropping it ends the other side's input.
pub struct Sender(OwnedWriteHalf);

pub fn split(stream: UnixStream) -> (Receiver, Sender) {
    let (input, output) = stream.into_split();
    (Receiver(BufReader::with_capacity(64 << 10, input).split(b'\n')), Sender(output))
}

/// Appends `value` to `lines`, as one more.
pub fn encode(value: &impl Serialize, lines: &mut Vec<u8>) {
    serde_json::to_writer(&mut *lines, value).expect("all of the protocol can be encoded");
    lines.push(b'\n');
}

impl Receiver {
    /// The next value, or `None` once the other side has gone, even in the middle of a line.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let Ok(Some(line)) = self.0.next_segment().await else { return Ok(None) };
        match json::parse(&line) {
            Err(error) if error.is_eof() => Ok(None),
            parsed => Ok(Some(parsed?)),
        }
    }
}

impl Sender {
    pub async fn send(&mut self, value: &impl Serialize) -> std::io::Result<()> {
        let mut line = Vec::new();
        encode(value, &mut line);
        self.send_encoded(&line).await
    }

    pub async fn send_encoded(&mut self, lines: &[u8]) -> std::io::Result<()> {
        self.0.write_all(lines).await
    }
}
