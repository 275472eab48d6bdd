//! Telling markup from code that only looks like it, such as `__init__`, `a*b*c` and `run[0](x)`.

use std::ops::Range;

use pulldown_cmark::{LinkType, Tag};

/// If the element `tag` at `range` of `source` is not meant as markup, returns the characters that
/// the parser has taken from its start and from its end.
pub fn delimiters<'a>(
    tag: &Tag,
    source: &'a str,
    range: Range<usize>,
) -> Option<(&'a str, &'a str)> {
    let (before, whole) = (source.get(..range.start)?, source.get(range.clone())?);
    let (before, after) = (before.chars().next_back().unwrap_or(' '), source.get(range.end..)?);
    let (opening, closing) = match tag {
        Tag::Emphasis if !is_emphasis(before, whole, after) => (1, 1),
        Tag::Strong if !is_strong(before, whole, after) => (2, 2),
        // One tilde is a home folder or means "about".
        Tag::Strikethrough if !whole.starts_with("~~") => (1, 1),
        // `Box<std::io::Error>` looks like this too.
        Tag::Link { link_type: LinkType::Autolink | LinkType::Email, .. } => (1, 1),
        Tag::Link { dest_url, title, .. } | Tag::Image { dest_url, title, .. } => {
            let is_call = before.is_ascii_alphanumeric() || matches!(before, ']' | ')');
            if !is_call && !dest_url.is_empty() && title.is_empty() {
                return None;
            }
            (whole.find('[')? + 1, whole.len() - whole.rfind("](")?)
        }
        _ => return None,
    };
    Some((whole.get(..opening)?, whole.get(whole.len() - closing..)?))
}

/// Emphasis stands between words, and begins like a word: not so `src/*.rs and lib/*.rs`.
fn is_emphasis(before: char, whole: &str, after: &str) -> bool {
    let is_any = |letter: char, marks: &str| !letter.is_ascii_graphic() || marks.contains(letter);
    let first = whole.chars().nth(1).unwrap_or(' ');
    let rest =
        after.trim_start_matches(['.', ',', ';', ':', '!', '?', ')', ']', '"', '*', '_', '~']);
    let is_hyphenated = rest == after && rest.starts_with(['-', '\'']);
    is_any(before, "([\"'*_~|>")
        && (first.is_alphanumeric() || is_any(first, "([\"'`*_~"))
        && (is_hyphenated || rest.chars().next().is_none_or(|next| is_any(next, "'|<")))
}

/// Models write `**bold**` beside any punctuation, whereas `__name__` is Python's.
fn is_strong(before: char, whole: &str, after: &str) -> bool {
    if whole.starts_with('_') {
        return whole.contains(' ') && is_emphasis(before, whole, after);
    }
    let is_glob = whole.starts_with("**/") && whole.ends_with("/**");
    !is_glob && !before.is_ascii_alphanumeric() && !after.starts_with(|c: char| c.is_ascii_digit())
}
