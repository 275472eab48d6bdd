//! Turning the bytes of each read into events, wherever a slow link has split them.
//!
//! The hard case is a read that ends in ESC, which is both the Esc key and the start of every
//! sequence. After a short silence, the terminal is asked for its status. Its answer cannot overtake
//! the rest of a sequence, so an ESC that the answer follows was the key. With a terminal that does
//! not answer, the silence alone decides.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use termina::Event;

use super::Input;
use super::paste::{self, Paste};
use super::sequence::{self, ESC};

/// The silence after an ESC that suggests the Esc key. It is too short to be felt.
const ESCAPE_GAP: Duration = Duration::from_millis(80);
/// A letter that follows an ESC sooner than a finger could was pressed with Alt.
const ALT_GAP: Duration = Duration::from_millis(25);
/// How long a link may stall in a sequence that could also be a key.
const STALL: Duration = Duration::from_secs(2);
/// Text that arrives this soon after a paste without brackets is part of that paste.
const BURST_GAP: Duration = Duration::from_millis(30);
/// The terminal's answer to [`super::ASK_STATUS`].
const STATUS: &[u8] = b"\x1b[0n";

/// The state between reads. It does no I/O, and reads no clock.
#[derive(Default)]
pub struct Decoder {
    /// The events that have been decoded, oldest first.
    pub inputs: VecDeque<Input>,
    /// The start of a character or a sequence.
    pending: Vec<u8>,
    paste: Option<Paste>,
    last_read: Option<Instant>,
    /// When the latest read that was taken for a paste without brackets arrived.
    last_burst: Option<Instant>,
    /// Whether the terminal has ever reported its status.
    answers: bool,
    /// Whether the last read ended in an ESC that [`ESCAPE_GAP`] of silence has followed.
    is_overdue: bool,
}

/// What the caller is to do about a silence.
#[derive(Debug, PartialEq, Eq)]
pub enum Silence {
    /// Send [`super::ASK_STATUS`].
    Ask,
    Nothing,
}

impl Decoder {
    /// Decodes the bytes of one read.
    pub fn push(&mut self, bytes: &[u8], now: Instant) {
        let gap = self.last_read.replace(now).map_or(STALL, |last| now - last);
        let is_held = self.paste.is_none() && self.pending == [ESC];
        if is_held && gap >= ALT_GAP && !matches!(bytes, [b'[' | b']' | b'O', ..]) {
            self.flush();
        } else if self.is_overdue && !is_held && gap < STALL && is_late_rest(bytes) {
            // The ESC has passed for the key, but the rest of its sequence is still no text.
            self.pending.push(ESC);
        }
        self.is_overdue = false;
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend(bytes);
        let mut rest = &pending[self.take_burst(&pending, now)..];
        while let Some(length) = self.take(rest) {
            rest = &rest[length..];
        }
        self.pending = rest.to_vec();
    }

    /// When to call [`Self::expire`], unless more bytes come first.
    pub fn deadline(&self) -> Option<Instant> {
        let wait = match self.pending[..] {
            _ if self.paste.is_some() => return None,
            [ESC] if !self.is_overdue => ESCAPE_GAP,
            // Alt with `[`, `]` or `O` looks like the start of a sequence too.
            [ESC] | [ESC, b'[' | b']' | b'O'] => STALL,
            _ => return None,
        };
        Some(self.last_read? + wait)
    }

    /// Acts on the silence that has lasted until the deadline.
    pub fn expire(&mut self) -> Silence {
        self.is_overdue = self.pending == [ESC] && !self.is_overdue;
        if self.is_overdue && self.answers {
            return Silence::Ask;
        }
        self.flush();
        Silence::Nothing
    }

    /// Takes the pending bytes for a key.
    fn flush(&mut self) {
        self.inputs.extend(sequence::parse(&std::mem::take(&mut self.pending)));
    }

    /// Decodes what `bytes` begins with, and returns its length, or `None` if it is not whole yet.
    fn take(&mut self, bytes: &[u8]) -> Option<usize> {
        if let Some(paste) = &mut self.paste {
            let (length, is_end) = paste.take(bytes)?;
            let whole = self.paste.take_if(|_| is_end);
            self.inputs.extend(whole.map(|paste| Event::Paste(paste.text()).into()));
            return Some(length);
        }
        let length = sequence::length(bytes)?;
        match &bytes[..length] {
            paste::START => self.paste = Some(Paste::default()),
            STATUS => self.answers = true,
            whole => self.inputs.extend(sequence::parse(whole)),
        }
        Some(length)
    }

    /// Takes `bytes` if they are a paste from a terminal that does not bracket pastes, and returns
    /// how many it took. Nobody types a line break and further text within one read.
    fn take_burst(&mut self, bytes: &[u8], now: Instant) -> usize {
        let is_text = bytes.iter().all(|byte| !byte.is_ascii_control() || b"\r\n\t".contains(byte));
        let has_lines = bytes.trim_ascii_end().contains(&b'\r');
        let goes_on = self.last_burst.is_some_and(|last| now - last < BURST_GAP);
        if self.paste.is_some() || !is_text || !(has_lines || goes_on) {
            return 0;
        }
        // The read may end inside a character.
        let length = bytes.len() - bytes.utf8_chunks().last().map_or(0, |it| it.invalid().len());
        self.inputs
            .push_back(Event::Paste(String::from_utf8_lossy(&bytes[..length]).into()).into());
        self.last_burst = Some(now);
        length
    }
}

/// Whether a read is a sequence without its ESC, rather than text that begins like one.
fn is_late_rest(bytes: &[u8]) -> bool {
    let joined = [&[ESC], bytes].concat();
    match sequence::length(&joined).map(|length| joined.split_at(length)) {
        None => bytes.len() > 1,
        Some((paste::START, _)) => true,
        Some((whole @ [_, b'[' | b']' | b'O', _, ..], after)) => {
            // Text such as `[Done]` may go on after what looks like an arrow key.
            let is_distinct = whole.len() > 3 || matches!(after, [] | [ESC, ..]);
            is_distinct && sequence::parse(whole).is_some()
        }
        Some(_) => false,
    }
}
