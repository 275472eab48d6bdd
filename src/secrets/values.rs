//! Finding the values that are known to be secrets.

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::Found;
use super::setting::{Scope, Secret};
use super::stream::partial_match_start;
use super::words::{is_words, switches};
use crate::util::text;

/// The longest value that is searched for whole. A longer value is searched for in parts, which
/// bounds what a stream has to hold back.
const LONGEST: usize = 256;
/// How many characters at each end of a random secret are also searched for alone. Fewer would
/// match by chance.
const END: usize = 10;
const MAX_VALUES: usize = 40_000;
/// A DFA is the fastest searcher, but takes some 300 bytes for each byte of the values.
const MAX_DFA_BYTES: usize = 8 << 10;

/// The known secret values, with a searcher that finds them all in one pass.
#[derive(Default)]
pub struct Values {
    /// Sorted. The searcher's patterns have the same indices.
    secrets: Vec<Secret>,
    searcher: Option<AhoCorasick>,
}

impl Values {
    pub fn extend(&mut self, secrets: Vec<Secret>) {
        let is_new = |secret: &Secret| self.secrets.binary_search(secret).is_err();
        let room = MAX_VALUES.saturating_sub(self.secrets.len());
        let new = Vec::from_iter(secrets.iter().flat_map(spellings).filter(is_new).take(room));
        if !new.is_empty() {
            self.secrets.extend(new);
            self.secrets.sort();
            self.secrets.dedup();
            let values = self.secrets.iter().map(|secret| &secret.value);
            let is_small = values.clone().map(String::len).sum::<usize>() <= MAX_DFA_BYTES;
            let searcher =
                AhoCorasick::builder().kind(is_small.then_some(AhoCorasickKind::DFA)).build(values);
            self.searcher = Some(searcher.expect("the values are few and short enough"));
        }
    }

    pub fn find(&self, text: &[u8], found: &mut Found) {
        let Some(searcher) = &self.searcher else { return };
        for hit in searcher.find_overlapping_iter(text) {
            let (before, after) = (&text[..hit.start()], &text[hit.end()..]);
            let Secret { value, scope } = &self.secrets[hit.pattern()];
            let is_hidden = match scope {
                Scope::End => {
                    let is_of_token =
                        |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
                    let start = hit.start()
                        - before.iter().rev().take(LONGEST).take_while(is_of_token).count();
                    let end =
                        hit.end() + after.iter().take(LONGEST).take_while(is_of_token).count();
                    found.secrets.push(start..end);
                    found.mark_undecided(if end == text.len() { start } else { text.len() });
                    continue;
                }
                Scope::Everywhere => true,
                Scope::OutsidePaths => !is_in_path(before, after),
                Scope::After(name) => {
                    is_value_of(name, before, after) || is_alone(value, before, after)
                }
            };
            found.secrets.extend(is_hidden.then(|| hit.range()));
        }
        self.find_shortened(text, found);
        found.mark_undecided(self.partial_match_start(text));
    }

    /// Finds the values that were cut short by an ellipsis before they could be redacted, as in a title
    /// or a quoted line: `correct horse ba…`.
    fn find_shortened(&self, text: &[u8], found: &mut Found) {
        let mut from = 0;
        for end in memchr::memmem::find_iter(text, "…") {
            let start = from + self.partial_match_start(&text[from..end]);
            let is_cut = |it: &Secret| {
                !matches!(it.scope, Scope::After(_))
                    && it.value.as_bytes().starts_with(&text[start..end])
            };
            if end - start >= END && self.secrets.iter().any(is_cut) {
                found.secrets.push(start..end);
            }
            from = end;
        }
    }

    fn partial_match_start(&self, text: &[u8]) -> usize {
        partial_match_start(text, LONGEST, &self.secrets, |it| it.value.as_bytes())
    }
}

/// A secret as it is, and as JSON and URLs spell it, in parts of at most [`LONGEST`] bytes.
fn spellings(secret: &Secret) -> Vec<Secret> {
    const RESERVED: percent_encoding::AsciiSet =
        percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let in_json = secret.value.replace('\\', "\\\\").replace('"', "\\\"");
    let in_url = percent_encoding::utf8_percent_encode(&secret.value, &RESERVED).to_string();
    let mut parts = Vec::new();
    for mut rest in [secret.value.as_str(), &in_json, &in_url] {
        while !rest.is_empty() {
            // Cutting off only half of the limit keeps the last part too long to match by chance.
            let part = text::head(rest, if rest.len() > LONGEST { LONGEST / 2 } else { LONGEST });
            parts.push(Secret { value: part.to_owned(), scope: secret.scope.clone() });
            rest = rest.split_at(part.len()).1;
        }
    }
    parts.extend(ends(secret));
    parts
}

/// The first and the last [`END`] characters of a random secret, which is often all that a test
/// runner prints of it. A vendor's short prefix, such as `sk-`, is skipped.
fn ends(secret: &Secret) -> Vec<Secret> {
    let runs = secret.value.split(|c: char| !c.is_ascii_alphanumeric());
    let mut runs = runs.filter(|run| run.len() > END && secret.scope == Scope::Everywhere);
    let (first, last) = (runs.clone().next(), runs.next_back());
    let ends =
        first.map(|it| text::head(it, END)).into_iter().chain(last.map(|it| text::tail(it, END)));
    let random = ends.filter(|end| switches(end) >= 3);
    random.map(|end| Secret { value: end.to_owned(), scope: Scope::End }).collect()
}

fn is_in_path(before: &[u8], after: &[u8]) -> bool {
    let has_ending = matches!(after, [b'.', letter, ..] if letter.is_ascii_lowercase());
    before.ends_with(b"/") || after.starts_with(b"/") || has_ending
}

/// Whether a match directly follows `name`, as in `NAME=value` or `"name": "value"`.
fn is_value_of(name: &str, before: &[u8], after: &[u8]) -> bool {
    let gap = before.iter().rev().take_while(|byte| b" \t:=>\"'\\".contains(byte)).count();
    let start = (before.len() - gap).checked_sub(name.len());
    let label = start.map(|start| &before[start..before.len() - gap]);
    (gap > 0 && !name.is_empty())
        && label.is_some_and(|label| label.eq_ignore_ascii_case(name.as_bytes()))
        && !after.first().is_some_and(u8::is_ascii_alphanumeric)
}

/// Whether a match fills its line, as in the output of `printenv NAME`. A value made of ordinary
/// words must fill the whole text, because it could also be a line of `ls` or of
/// `requirements.txt`.
fn is_alone(value: &str, before: &[u8], after: &[u8]) -> bool {
    match is_words(value) {
        true => before.is_empty() && after.len() <= 2 && after.trim_ascii().is_empty(),
        false => {
            matches!(before.last(), None | Some(b'\n'))
                && matches!(after.first(), None | Some(b'\r' | b'\n'))
        }
    }
}
