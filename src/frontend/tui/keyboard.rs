//! Reading the terminal's input as keys, pastes and mouse events.
//!
//! Belay reads standard input itself, and only during [`Keyboard::next`], so that another program
//! such as an editor can have the terminal between calls. It also needs the raw bytes of each read,
//! to cap the size of a paste and to recognise a paste that has no brackets.
//!
//! That is why `termina` parses the input although crossterm does the drawing: `termina`'s parser
//! takes bytes from the caller, whereas crossterm's is private to its own reader.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::io::{self, Stdin};
use std::time::{Duration, Instant};

use termina::{Event, Parser};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::composer::MAX_PASTE;

const BUFFER: usize = 4096;
const ESC: u8 = 0x1b;
/// The brackets that a terminal puts around pasted text.
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// Text that arrives this soon after a paste without brackets is part of that paste.
const BURST_GAP: Duration = Duration::from_millis(30);

/// The source of the terminal's input events.
pub struct Keyboard {
    input: AsyncFd<Stdin>,
    decoder: Decoder,
    /// The events that have been decoded but not yet returned.
    events: VecDeque<Event>,
}

/// Turns the bytes of each read into events. It does no I/O.
#[derive(Default)]
struct Decoder {
    parser: Parser,
    /// The number of bytes since a paste's opening bracket, or `None` outside a paste.
    pasted: Option<usize>,
    /// The last bytes of the previous read, which may be the start of a bracket.
    tail: Vec<u8>,
    /// When the latest read that was taken for a paste without brackets arrived.
    last_burst: Option<Instant>,
}

impl Keyboard {
    pub fn new() -> io::Result<Self> {
        // SAFETY: Belay never closes or replaces its standard input.
        let input = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }?;
        Ok(Self { input, decoder: Decoder::default(), events: VecDeque::new() })
    }

    /// Whether [`Self::next`] would return an event without waiting.
    pub fn has_more(&self) -> bool {
        !self.events.is_empty()
    }

    /// Returns the next event, or `None` once the terminal has closed. No input is lost if the
    /// future is dropped.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Some(event);
            }
            let mut ready = self.input.readable().await.ok()?;
            // The descriptor is shared with the shell and must stay blocking, so it is read only
            // when bytes are waiting.
            if rustix::io::ioctl_fionread(io::stdin()).ok()? == 0 {
                if ready.ready().is_read_closed() {
                    return None;
                }
                ready.clear_ready();
                continue;
            }
            let mut buffer = [0; BUFFER];
            let size =
                rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut buffer)).ok()?;
            self.decoder.push(&buffer[..size], Instant::now());
            self.events.extend(std::iter::from_fn(|| self.decoder.parser.pop()));
        }
    }
}

impl Decoder {
    /// Decodes the bytes of one read.
    fn push(&mut self, bytes: &[u8], now: Instant) {
        if self.pasted.is_some_and(|size| size > MAX_PASTE + 2 * BUFFER) {
            return self.skip(bytes, now);
        }
        if self.pasted.is_none() && self.is_burst(bytes, now) {
            self.last_burst = Some(now);
            return self.parser.parse(&[PASTE_START, bytes, PASTE_END].concat(), false);
        }
        let joined = [&self.tail, bytes].concat();
        let [opened, closed] =
            [PASTE_START, PASTE_END].map(|bracket| memchr::memmem::rfind(&joined, bracket));
        self.pasted = match opened.cmp(&closed) {
            Ordering::Less => None,
            Ordering::Equal => self.pasted.map(|size| size + bytes.len()),
            Ordering::Greater => Some(0),
        };
        self.tail = tail(&joined);
        // Two quick presses of Esc can share a read, and the parser would take them for one.
        let mut runs = bytes.chunk_by(|a, b| [*a, *b] != [ESC, ESC]).peekable();
        while let Some(run) = runs.next() {
            self.parser.parse(run, runs.peek().is_none() && bytes.len() >= BUFFER - 1);
        }
    }

    /// Discards the rest of a paste that the composer will refuse for its size.
    fn skip(&mut self, bytes: &[u8], now: Instant) {
        let bytes = [&self.tail, bytes].concat();
        self.tail = tail(&bytes);
        if let Some(end) = memchr::memmem::find(&bytes, PASTE_END) {
            self.pasted = Some(0);
            self.push(&bytes[end..], now);
        }
    }

    /// Whether `bytes` is a paste from a terminal that does not bracket pastes. Nobody types a line
    /// break and further text within one read.
    fn is_burst(&self, bytes: &[u8], now: Instant) -> bool {
        let is_text = bytes.iter().all(|byte| !byte.is_ascii_control() || b"\r\n\t".contains(byte));
        let has_lines = bytes.trim_ascii_end().contains(&b'\r');
        is_text && (has_lines || self.last_burst.is_some_and(|last| now - last < BURST_GAP))
    }
}

/// Returns as much of the end of `bytes` as could be an incomplete bracket.
fn tail(bytes: &[u8]) -> Vec<u8> {
    bytes[bytes.len().saturating_sub(PASTE_END.len() - 1)..].to_vec()
}

#[cfg(test)]
mod tests {
    use termina::event::KeyCode;

    use super::*;

    fn decode(reads: &[&[u8]]) -> Vec<Event> {
        let (mut decoder, now) = (Decoder::default(), Instant::now());
        let read = |bytes: &&[u8]| {
            decoder.push(bytes, now);
            Vec::from_iter(std::iter::from_fn(|| decoder.parser.pop()))
        };
        reads.iter().flat_map(read).collect()
    }

    #[test]
    fn of_a_paste_over_the_limit_just_enough_is_kept_to_refuse_it() {
        let filler = [&[b'x'; BUFFER][..]; 2 * MAX_PASTE / BUFFER];
        let events = decode(&[&[PASTE_START], &filler[..], &[b"\x1b[2", b"01~k"]].concat());
        let [Event::Paste(kept), Event::Key(_)] = &events[..] else { panic!("no paste and key") };
        assert!((MAX_PASTE + 1..MAX_PASTE + 4 * BUFFER).contains(&kept.len()));
    }

    #[test]
    fn two_escapes_in_one_read_are_two_keys() {
        assert_eq!(decode(&[b"\x1b\x1b"]), [KeyCode::Escape; 2].map(|key| Event::Key(key.into())));
    }

    #[test]
    fn lines_are_a_paste_with_or_without_brackets_but_one_line_is_typed() {
        let paste = |text: &str| Event::Paste(text.to_owned());
        assert_eq!(decode(&[b"a\rb\r", b"c\r"]), [paste("a\rb\r"), paste("c\r")]);
        assert_eq!(decode(&[b"\x1b[200~a", b"\rb\rc", b"\x1b[201~"]), [paste("a\rb\rc")]);
        let two = decode(&[b"\x1b[200~a\x1b[201~\x1b[200~b", b"c\rd", b"\re\x1b[201~"]);
        assert_eq!(two, [paste("a"), paste("bc\rd\re")]);
        assert_eq!(decode(&[b"a\r"]).last(), Some(&Event::Key(KeyCode::Enter.into())));
    }
}
