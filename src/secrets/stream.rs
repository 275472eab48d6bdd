//! Redacting a text that arrives in pieces, which may split a secret.

use super::Redactor;

/// How many bytes that were already returned are kept, because the name before a value can decide
/// whether the value is hidden.
const CONTEXT: usize = 64;

/// Redacts a text piece by piece. It holds back only an ending that may be the start of a secret.
///
/// For example, a piece that ends in `ghp_ab` is returned without those characters, until later
/// pieces show whether they begin a token.
#[derive(Debug)]
pub struct Stream {
    redactor: Redactor,
    /// The last bytes that were returned, unredacted, followed by the bytes that are held back.
    text: Vec<u8>,
    /// Where in `text` the held part begins.
    held: usize,
}

impl Stream {
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor, text: Vec::new(), held: 0 }
    }

    /// Adds a piece, and returns the redacted text that is now safe to show.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.text.extend(piece);
        let found = self.redactor.find(&self.text);
        let split = found.secrets.iter().find(|secret| secret.contains(&found.undecided_from));
        let end = split.map_or(found.undecided_from, |secret| secret.start).max(self.held);
        let shown = self.redactor.replace(&self.text, self.held..end, &found.secrets);
        self.text.drain(..end.saturating_sub(CONTEXT));
        self.held = end.min(CONTEXT);
        shown
    }

    /// Ends the text, and returns the redacted form of what was held back. The next piece begins a
    /// new text.
    pub fn finish(&mut self) -> Vec<u8> {
        let (text, held) = (std::mem::take(&mut self.text), std::mem::take(&mut self.held));
        if held == text.len() {
            return Vec::new();
        }
        self.redactor.replace(&text, held..text.len(), &self.redactor.secrets_in(&text))
    }
}

/// The offset of the longest suffix of `text` that is a prefix of an item of `sorted`, or a whole
/// item. The length of `text` if there is no such suffix. No item may be over `longest` bytes.
///
/// A suffix of up to three bytes that continues a word is ignored, or most words would have their
/// last letter held back for a moment. If such a suffix does begin a secret, the rest of the secret
/// is still hidden.
pub(super) fn partial_match_start<T>(
    text: &[u8],
    longest: usize,
    sorted: &[T],
    bytes_of: impl Fn(&T) -> &[u8],
) -> usize {
    let line = text.iter().rev().take(longest).take_while(|&&byte| byte != b'\n').count();
    let begins_one = |&at: &usize| {
        let end = &text[at..];
        let ends_word = end.len() <= 3 && text[..at].last().is_some_and(u8::is_ascii_alphanumeric);
        let next = || sorted.get(sorted.partition_point(|item| bytes_of(item) < end));
        !ends_word && next().is_some_and(|item| bytes_of(item).starts_with(end))
    };
    (text.len() - line..text.len()).find(begins_one).unwrap_or(text.len())
}
