//! Finding the tokens that are known by their form. The data is `assets/secret-shapes.toml`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::Regex;
use serde::Deserialize;

use super::Found;
use super::stream::unfinished;
use super::words::{is_placeholder, is_words, looks_random};

/// No token is longer.
const LONGEST: usize = 8 << 10;
/// No start is longer.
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
            found.leave_open(hit.start());
        }
    }
    found.leave_open(unfinished(text, LONGEST_START, starts, |(start, _)| start.as_bytes()));
}

impl Shape {
    /// The match for the start that is at `start`, and whether to hide it.
    fn read(&self, text: &[u8], start: Range<usize>) -> Option<(Range<usize>, bool)> {
        let compile = || Regex::new(&format!("(?-u)^(?:{})", self.rest));
        let regex = self.regex.get_or_init(|| compile().expect("the tests use each shape"));
        let rest = &text[start.end..text.len().min(start.end + LONGEST)];
        // Most starts lead nowhere, and this is much cheaper than finding groups.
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

/// Whether a letter at `at` goes on with a word. It does not after an escape such as `\n`.
fn is_mid_word(text: &[u8], at: usize) -> bool {
    text[at].is_ascii_alphanumeric()
        && match text[..at] {
            [.., b'\\', b'n' | b'r' | b't'] | [] => false,
            [.., last] => last.is_ascii_alphanumeric() || b"_-".contains(&last),
        }
}

/// Where the word begins with which `text` ends, with the spaces and signs that lead up to it. A
/// start that reaches this far may be that of a token which is not complete.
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
