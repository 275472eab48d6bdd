//! Reading the terminal's input. Nothing is read between calls, so another program can have it.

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
const OPEN: &[u8] = b"\x1b[200~";
const CLOSE: &[u8] = b"\x1b[201~";
/// Text that follows a burst this closely is more of the same paste.
const BURST_GAP: Duration = Duration::from_millis(30);

pub struct Keyboard {
    input: AsyncFd<Stdin>,
    decoder: Decoder,
    /// What the last read gave, and has not been taken.
    events: VecDeque<Event>,
}

#[derive(Default)]
struct Decoder {
    parser: Parser,
    /// How many bytes have come since a paste's opening bracket, until its closing one.
    pasted: Option<usize>,
    /// The end of the last read, which may be the start of a bracket.
    ending: Vec<u8>,
    last_burst: Option<Instant>,
}

impl Keyboard {
    pub fn new() -> io::Result<Self> {
        // SAFETY: Belay never closes or replaces its standard input.
        let input = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }?;
        Ok(Self { input, decoder: Decoder::default(), events: VecDeque::new() })
    }

    /// Whether [`Self::next`] has more to give at once.
    pub fn has_more(&self) -> bool {
        !self.events.is_empty()
    }

    /// `None` once the terminal has gone. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Some(event);
            }
            let mut ready = self.input.readable().await.ok()?;
            // The descriptor is shared with the shell and must stay blocking, so look first.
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
    /// Takes what one read gave.
    fn push(&mut self, bytes: &[u8], now: Instant) {
        if self.pasted.is_some_and(|size| size > MAX_PASTE + 2 * BUFFER) {
            return self.skip(bytes, now);
        }
        if self.pasted.is_none() && self.is_burst(bytes, now) {
            self.last_burst = Some(now);
            return self.parser.parse(&[OPEN, bytes, CLOSE].concat(), false);
        }
        let joined = [&self.ending, bytes].concat();
        let [opened, closed] = [OPEN, CLOSE].map(|bracket| memchr::memmem::rfind(&joined, bracket));
        self.pasted = match opened.cmp(&closed) {
            Ordering::Less => None,
            Ordering::Equal => self.pasted.map(|size| size + bytes.len()),
            Ordering::Greater => Some(0),
        };
        self.ending = ending(&joined);
        // Two quick presses of Esc can share a read, and the parser would take them for one.
        let mut runs = bytes.chunk_by(|a, b| [*a, *b] != [ESC, ESC]).peekable();
        while let Some(run) = runs.next() {
            self.parser.parse(run, runs.peek().is_none() && bytes.len() >= BUFFER - 1);
        }
    }

    /// Drops the rest of a paste that will be refused for its size.
    fn skip(&mut self, bytes: &[u8], now: Instant) {
        let bytes = [&self.ending, bytes].concat();
        self.ending = ending(&bytes);
        if let Some(end) = memchr::memmem::find(&bytes, CLOSE) {
            self.pasted = Some(0);
            self.push(&bytes[end..], now);
        }
    }

    /// Whether this is a paste from a terminal that does not bracket them: nobody types a line
    /// break and goes on within one read.
    fn is_burst(&self, bytes: &[u8], now: Instant) -> bool {
        let is_text = bytes.iter().all(|byte| !byte.is_ascii_control() || b"\r\n\t".contains(byte));
        let has_lines = bytes.trim_ascii_end().contains(&b'\r');
        is_text && (has_lines || self.last_burst.is_some_and(|last| now - last < BURST_GAP))
    }
}

/// As much of the end of `bytes` as can be part of a bracket.
fn ending(bytes: &[u8]) -> Vec<u8> {
    bytes[bytes.len().saturating_sub(CLOSE.len() - 1)..].to_vec()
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
        let events = decode(&[&[OPEN], &filler[..], &[b"\x1b[2", b"01~k"]].concat());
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
