//! Finding the tokens that are known by their form. The data is `assets/secret-shapes.toml`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::Regex;
use serde::Deserialize;

use super::Found;
use super::stream::partial_match_start;
use super::words::{is_placeholder, is_words, looks_random};

/// The greatest length of a token after its start, in bytes.
const LONGEST: usize = 8 << 10;
/// The greatest length of a shape's start, in bytes.
const LONGEST_START: usize = 32;

static SHAPES: LazyLock<Shapes> = LazyLock::new(|| {
    let named: BTreeMap<String, Shape> =
        toml::from_str(include_str!("../../assets/secret-shapes.toml"))
            .expect("the tests read this file");
    let shapes = Vec::from_iter(named.into_values());
    let mut starts = Vec::new();
    for (index, shape) in shapes.iter().enumerate() {
        starts.extend(shape.starts.iter().map(|start| (start.clone(), index)));
    }
    starts.sort();
    let searcher = AhoCorasick::builder()
        .kind(Some(AhoCorasickKind::DFA))
        .build(starts.iter().map(|(start, _)| start));
    Shapes { searcher: searcher.expect("the starts are few and short"), starts, shapes }
});

struct Shapes {
    shapes: Vec<Shape>,
    /// Each start with the index of its shape: sorted, and in the order of the searcher's patterns.
    starts: Vec<(String, usize)>,
    searcher: AhoCorasick,
}

/// One kind of token: one of the literal `starts`, such as `ghp_`, followed by a match of the
/// regular expression `rest`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Shape {
    starts: Vec<String>,
    rest: String,
    #[serde(default)]
    may_be_words: bool,
    #[serde(default)]
    must_look_random: bool,
    /// Compiled when a start is first seen, which for most shapes is never.
    #[serde(skip)]
    regex: OnceLock<Regex>,
}

/// Adds the tokens in `text` to `found`.
pub fn find(text: &[u8], found: &mut Found) {
    let Shapes { shapes, starts, searcher } = &*SHAPES;
    let last_word = last_word(text);
    // Where the last match of each shape ended, so that no text is judged twice.
    let mut judged = vec![0; shapes.len()];
    for hit in searcher.find_overlapping_iter(text) {
        let index = starts[hit.pattern()].1;
        let is_within_last = found.secrets.last().is_some_and(|last| hit.end() < last.end);
        if is_within_last
            || hit.end() < judged[index]
            || (hit.len() <= 3 && is_mid_word(text, hit.start()))
        {
            continue;
        }
        if let Some((place, is_secret)) = shapes[index].read(text, hit.range()) {
            judged[index] = place.end;
            found.secrets.extend(is_secret.then_some(place));
        }
        if hit.end() >= last_word {
            found.mark_undecided(hit.start());
        }
    }
    found.mark_undecided(partial_match_start(text, LONGEST_START, starts, |(start, _)| {
        start.as_bytes()
    }));
}

impl Shape {
    /// Matches the rest of the shape after `start`. Returns the range of the token, and whether to
    /// hide it.
    fn read(&self, text: &[u8], start: Range<usize>) -> Option<(Range<usize>, bool)> {
        let compile = || Regex::new(&format!("(?-u)^(?:{})", self.rest));
        let regex = self.regex.get_or_init(|| compile().expect("the tests use each shape"));
        let rest = &text[start.end..text.len().min(start.end + LONGEST)];
        // Most starts are not followed by a token, and `is_match` is much cheaper than `captures`.
        let groups = regex.is_match(rest).then(|| regex.captures(rest))??;
        let part = groups.get(1).or(groups.get(0))?;
        let value = String::from_utf8_lossy(part.as_bytes());
        let from = if groups.len() > 1 { start.end + part.start() } else { start.start };
        let is_readable = is_placeholder(&value)
            || (!self.may_be_words && is_words(&value))
            || (self.must_look_random
                && !(looks_random(&value) && value.contains(char::is_numeric)));
        Some((from..start.end + part.end(), !is_readable))
    }
}

/// Whether the character at `at` continues a word. The letter of an escape such as `\n` does not
/// count as part of a word.
fn is_mid_word(text: &[u8], at: usize) -> bool {
    text[at].is_ascii_alphanumeric()
        && match text[..at] {
            [.., b'\\', b'n' | b'r' | b't'] | [] => false,
            [.., last] => last.is_ascii_alphanumeric() || b"_-".contains(&last),
        }
}

/// The offset of the last word of `text`, including the spaces, quotes, `:` and `=` before it. A
/// shape's start that reaches this offset may belong to a token that is not yet complete.
fn last_word(text: &[u8]) -> usize {
    let backwards = || text.iter().rev().take(LONGEST);
    let word = backwards().take_while(|byte| byte.is_ascii_graphic()).count();
    let gap = backwards().skip(word).take_while(|byte| b" :=\"'".contains(byte)).count();
    text.len() - word - gap
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shape_compiles_and_has_starts_that_a_stream_can_wait_for() {
        for shape in &SHAPES.shapes {
            assert_eq!(shape.read(b"", 0..0), None, "{}", shape.rest);
            assert!(shape.starts.iter().all(|start| (2..=LONGEST_START).contains(&start.len())));
        }
    }
}
