//! Reading the terminal's input as keys, pastes and mouse events.
//!
//! Belay reads standard input itself, and only during [`Keyboard::next`], so that another program
//! such as an editor can have the terminal between calls. It also needs the raw bytes of each read,
//! to cap the size of a paste, to recognise a paste that has no brackets, and to wait for the rest
//! of a sequence.
//!
//! That is why `termina` parses the input although crossterm does the drawing: `termina`'s parser
//! takes bytes from the caller, whereas crossterm's is private to its own reader.

mod decoder;
mod paste;
mod sequence;
#[cfg(test)]
mod tests;

use std::io::{self, Stdin};
use std::time::Instant;

use termina::Event;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use self::decoder::{Decoder, Silence};
use super::terminal::tell;
use crate::util::at;

const BUFFER: usize = 4096;

/// Asks the terminal for a sign of life. Once it has answered, [`Keyboard`] asks again whenever it
/// has to tell the Esc key from a sequence whose rest is late.
pub const ASK_STATUS: &str = "\x1b[5n";

/// An event of the terminal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Input {
    pub event: Event,
    /// For a key, what the same key gives in the US layout, if the terminal has said so.
    pub base: Option<char>,
}

impl From<Event> for Input {
    fn from(event: Event) -> Self {
        Self { event, base: None }
    }
}

/// The source of the terminal's input events.
pub struct Keyboard {
    input: AsyncFd<Stdin>,
    decoder: Decoder,
}

impl Keyboard {
    pub fn new() -> io::Result<Self> {
        // SAFETY: Belay never closes or replaces its standard input.
        let input = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }?;
        Ok(Self { input, decoder: Decoder::default() })
    }

    /// Whether [`Self::next`] would return an event without waiting.
    pub fn has_more(&self) -> bool {
        !self.decoder.inputs.is_empty()
    }

    /// Returns the next event, or `None` once the terminal has closed. No input is lost if the
    /// future is dropped.
    pub async fn next(&mut self) -> Option<Input> {
        loop {
            if let Some(input) = self.decoder.inputs.pop_front() {
                return Some(input);
            }
            // The descriptor is shared with the shell and must stay blocking, so it is read only
            // when bytes are waiting. They come before a deadline, which may have passed only
            // because Belay was busy.
            if rustix::io::ioctl_fionread(io::stdin()).ok()? > 0 {
                let mut buffer = [0; BUFFER];
                let size = rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut buffer));
                self.decoder.push(&buffer[..size.ok()?], Instant::now());
            } else if self.decoder.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
                if self.decoder.expire() == Silence::Ask {
                    tell(ASK_STATUS).ok()?;
                }
                continue;
            }
            if self.has_more() {
                continue;
            }
            tokio::select! {
                ready = self.input.readable() => {
                    let mut ready = ready.ok()?;
                    if rustix::io::ioctl_fionread(io::stdin()).ok()? == 0 {
                        if ready.ready().is_read_closed() {
                            return None;
                        }
                        ready.clear_ready();
                    }
                }
                Some(()) = at(self.decoder.deadline()) => {}
            }
        }
    }
}
