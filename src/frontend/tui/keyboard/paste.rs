//! Collecting the text between the brackets that a terminal puts around a paste.

use super::sequence::{self, ESC, EncodedKey};
use crate::frontend::tui::composer::MAX_PASTE;

pub const START: &[u8] = b"\x1b[200~";
const END: &[u8] = b"\x1b[201~";

/// A paste whose closing bracket is still to come.
#[derive(Default)]
pub struct Paste(Vec<u8>);

impl Paste {
    /// Takes the next piece of `bytes`. Returns its length and whether it was the closing bracket,
    /// or `None` if `bytes` is only the start of a sequence.
    ///
    /// With `extended-keys`, tmux sends a pasted line break or tab as it would send that key, such
    /// as `ESC [106;5u` for Ctrl+J. Such a key is turned back into its character.
    pub fn take(&mut self, bytes: &[u8]) -> Option<(usize, bool)> {
        let length = match bytes {
            [] => return None,
            // `ESC [M` is no mouse report here, and must not hide the closing bracket.
            [ESC, b'[', b'0'..=b'9', ..] | [ESC, b'['] | [ESC] => sequence::length(bytes)?,
            [_, rest @ ..] => 1 + memchr::memchr(ESC, rest).unwrap_or(rest.len()),
        };
        let piece = &bytes[..length];
        // Of a paste over the limit, just enough is kept for the composer to refuse it.
        if piece != END && self.0.len() <= MAX_PASTE {
            match EncodedKey::parse(piece) {
                Some(key) => self.0.extend(key.character().to_string().bytes()),
                None => self.0.extend(piece),
            }
        }
        Some((length, piece == END))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}
