//! The two kinds of search in the workspace: fuzzy matching in a list of names, and an exact phrase
//! in text.

use std::cmp::Reverse;
use std::ops::Range;

use grep_matcher::Matcher as _;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::style::Style;
use ratatui::text::Line;

use super::wrap::Rich;
use crate::util::text;

const MAX_QUERY: usize = 200;

/// Returns the indices of the names that match `query`, best first. An empty query matches every
/// name, in the given order.
pub fn rank<'a>(query: &str, names: impl Iterator<Item = &'a str>) -> Vec<usize> {
    if query.trim().is_empty() {
        return (0..names.count()).collect();
    }
    let query = text::head(query, MAX_QUERY);
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut buffer) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let score = |(index, name): (usize, &str)| {
        let score = pattern.score(Utf32Str::new(name, &mut buffer), &mut matcher)?;
        Some((Reverse(score), name.len(), index))
    };
    let mut scored: Vec<_> = names.enumerate().filter_map(score).collect();
    scored.sort_unstable();
    scored.into_iter().map(|(.., index)| index).collect()
}

/// A phrase to search for. Case is ignored unless the phrase has a capital letter.
#[derive(Debug, Clone)]
pub struct Needle(RegexMatcher);

impl Needle {
    /// Returns `None` for an empty phrase.
    pub fn new(phrase: &str) -> Option<Self> {
        let phrase = Some(text::head(phrase, MAX_QUERY)).filter(|phrase| !phrase.is_empty())?;
        RegexMatcherBuilder::new().fixed_strings(true).case_smart(true).build(phrase).ok().map(Self)
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes()) == Ok(true)
    }

    /// Adds `style` to each occurrence of the phrase in `line`.
    pub fn mark(&self, line: &mut Line<'static>, style: Style) {
        let (text, mut found) = (line.to_string(), Vec::<Range<usize>>::new());
        _ = self.0.find_iter(text.as_bytes(), |hit| {
            found.push(hit.start()..hit.end());
            true
        });
        if found.is_empty() {
            return;
        }
        let mut rich = Rich::default();
        line.spans.iter().for_each(|span| rich.push(&span.content, span.style));
        line.spans = super::wrap::styled(&text, 0..text.len(), |at| {
            let is_hit = found.iter().any(|hit| hit.contains(&at));
            rich.style_at(at).patch(if is_hit { style } else { Style::new() })
        });
    }
}

/// Which match a search moves to from the current one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seek {
    /// The phrase has changed, so the search stays on the current match if that still matches.
    Nearest,
    Up,
    Down,
}
