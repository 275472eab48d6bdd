//! Finding where one key or report ends in the terminal's input, and what it means.

use termina::event::{KeyCode, KeyEvent, Modifiers};
use termina::{Event, Parser};

use super::Input;

pub const ESC: u8 = 0x1b;
const BELL: u8 = 0x07;
/// No key or report that Belay reads is longer than this.
const MAX_LENGTH: usize = 256;

/// The length of the character or sequence with which `bytes` begins, or `None` if more of it is to
/// come. A sequence that a stray byte breaks off ends before that byte.
pub fn length(bytes: &[u8]) -> Option<usize> {
    let end = |is_inside: fn(&u8) -> bool| {
        (2..bytes.len()).find(|&index| index >= MAX_LENGTH || !is_inside(&bytes[index]))
    };
    match bytes {
        [] | [ESC] | [ESC, b'[' | b']' | b'O'] => None,
        [ESC, ESC, ..] => Some(1),
        // A mouse report in the old form, and a function key of the Linux console.
        [ESC, b'[', b'M', ..] => (bytes.len() >= 6).then_some(6),
        [ESC, b'[', b'[', ..] => (bytes.len() >= 4).then_some(4),
        [ESC, b'[', ..] => {
            let end = end(|byte| matches!(byte, b' '..=b'?'))?;
            Some(end + usize::from(matches!(bytes[end], b'@'..=b'~')))
        }
        [ESC, b']', b'0'..=b'9', ..] => {
            let end = end(|byte| !byte.is_ascii_control())?;
            match bytes[end..] {
                [ESC] => None,
                [ESC, b'\\', ..] => Some(end + 2),
                [BELL, ..] => Some(end + 1),
                _ => Some(end),
            }
        }
        [ESC, b'O', b'A'..=b'D' | b'F' | b'H' | b'P'..=b'S', ..] => Some(3),
        [ESC, rest @ ..] => Some(1 + length(rest)?),
        _ => match str::from_utf8(&bytes[..bytes.len().min(4)]) {
            Err(error) if error.valid_up_to() == 0 => error.error_len(),
            _ => Some(bytes[0].leading_ones().max(1) as usize),
        },
    }
}

/// What a whole character or sequence means, if anything.
pub fn parse(bytes: &[u8]) -> Option<Input> {
    // `termina` would take these for the start of a longer sequence.
    if let [ESC, letter @ (b'[' | b']' | b'O' | b'P')] = *bytes {
        let key = KeyEvent::new(KeyCode::Char(letter.into()), Modifiers::ALT);
        return Some(Event::Key(key).into());
    }
    let (mut parser, key) = (Parser::default(), EncodedKey::parse(bytes));
    match &key {
        Some(EncodedKey { code, modifiers, .. }) if bytes.ends_with(b"~") => {
            parser.parse(format!("\x1b[{};{modifiers}u", u32::from(*code)).as_bytes(), false)
        }
        _ => parser.parse(bytes, false),
    }
    Some(Input { event: parser.pop()?, base: key.and_then(|key| key.base) })
}

/// A key as kitty's protocol gives it, `CSI code:shifted:base ; modifiers u`, or as xterm's
/// modifyOtherKeys does, `CSI 27 ; modifiers ; code ~`.
pub struct EncodedKey {
    code: char,
    base: Option<char>,
    /// One more than the sum of 1 for Shift, 2 for Alt and 4 for Ctrl.
    modifiers: u8,
}

impl EncodedKey {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let body = str::from_utf8(bytes).ok()?.strip_prefix("\x1b[")?;
        let (codes, modifiers) = match body.strip_suffix('u') {
            Some(body) => body.split_once(';').unwrap_or((body, "1")),
            None => {
                let (modifiers, code) =
                    body.strip_prefix("27;")?.strip_suffix('~')?.split_once(';')?;
                (code, modifiers)
            }
        };
        let code = |index| char::from_u32(codes.split(':').nth(index)?.parse().ok()?);
        let modifiers = modifiers.split([':', ';']).next()?.parse().unwrap_or(1);
        Some(Self { code: code(0)?, base: code(2), modifiers })
    }

    /// The character that a terminal without either protocol sends for this key.
    pub fn character(&self) -> char {
        let is_held = |bit: u8| self.modifiers.saturating_sub(1) & bit != 0;
        match self.code {
            '@'..='~' if is_held(4) => char::from(self.code as u8 & 0x1f),
            _ if is_held(1) => self.code.to_ascii_uppercase(),
            _ => self.code,
        }
    }
}
