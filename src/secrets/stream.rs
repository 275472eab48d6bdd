//! Redacting a text that arrives in pieces, which may split a secret.

use super::Redactor;

/// How much of what was passed on is kept, for the name that may stand before a value.
const CONTEXT: usize = 64;

/// Holds back only an end that may be the start of a secret.
#[derive(Debug)]
pub struct Stream {
    redactor: Redactor,
    /// The end of what was passed on, followed by what is held back.
    text: Vec<u8>,
    /// Where in `text` the held part begins.
    held: usize,
}

impl Stream {
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor, text: Vec::new(), held: 0 }
    }

    /// What can be shown now.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.text.extend(piece);
        let found = self.redactor.find(&self.text);
        let split = found.secrets.iter().find(|secret| secret.contains(&found.open));
        let end = split.map_or(found.open, |secret| secret.start).max(self.held);
        let shown = self.redactor.replace(&self.text, self.held..end, &found.secrets);
        self.text.drain(..end.saturating_sub(CONTEXT));
        self.held = end.min(CONTEXT);
        shown
    }

    /// What was held back, now that the text has ended. The next piece begins a new text.
    pub fn finish(&mut self) -> Vec<u8> {
        let (text, held) = (std::mem::take(&mut self.text), std::mem::take(&mut self.held));
        if held == text.len() {
            return Vec::new();
        }
        self.redactor.replace(&text, held..text.len(), &self.redactor.secrets_in(&text))
    }
}

/// Where the longest end of `text` begins that is the start of one of `sorted`, or all of one. If
/// there is none, that is the length of `text`. None of `sorted` is over `longest` bytes.
///
/// Up to three letters at the end of a word do not count, or most words would lose their last
/// letter for a moment. The rest of such a secret is still hidden.
pub(super) fn unfinished<T>(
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
