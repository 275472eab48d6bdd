//! Turning text into the terms that the index compares.
//!
//! Text is cut into names, a name into words, and a word is reduced to its stem, whose hash is the
//! term. So `parseHTTPHeaders` has every term of "parsing http header". A question goes through the
//! same steps as a file.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// The hash of a name, or of a word's stem.
pub type Term = u32;
/// A map keyed by terms, which does not hash them a second time.
pub type TermMap<V> = HashMap<Term, V, BuildHasherDefault<TermHasher>>;

/// A longer run of letters is taken to be data, such as base64, and is not indexed.
const MAX_NAME: usize = 80;
/// A stem is cut to this length, so that "config" matches "configuration".
const MAX_STEM: usize = 6;
const SUFFIXES: [&str; 12] =
    ["ations", "ation", "ings", "ing", "ions", "ion", "ers", "er", "ed", "ly", "es", "s"];

/// The words of a question that say nothing about which file is meant.
const STOP_WORDS: &str = "a about after all an and any are as at be been between by can code do \
    does each find for from given happen happens has have how i if in into is it its much of on \
    one or other our same several should so some than that the their them then there these they \
    this to too two use used was we what when where whether which who why will with";

/// Words, and how programmers shorten them.
const SHORT_FORMS: &str = "address addr, argument arg, authenticate auth, buffer buf, \
    character char, command cmd, configure cfg, connection conn, context ctx, database db, \
    directory dir, folder dir, document doc, environment env, error err, execute exec, \
    function fn, index idx, initialize init, length len, maximum max, memory mem, message msg, \
    minimum min, number num, package pkg, parameter param, reference ref, repository repo, \
    request req, response resp, source src, string str, synchronous sync, temporary tmp, \
    variable var";

/// A hasher that only spreads a [`Term`], which is a hash already, over 64 bits.
#[derive(Default)]
pub struct TermHasher(u64);

impl Hasher for TermHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.write_u32(hash(bytes));
    }

    fn write_u32(&mut self, term: u32) {
        self.0 = u64::from(term).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Hashes with 32-bit FNV-1a.
pub fn hash(bytes: &[u8]) -> Term {
    bytes.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// Whether `byte` is an ASCII letter or digit, an underscore, or part of a non-ASCII character.
fn is_in_name(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([true; 256], 0);
        while byte < 128_u8 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

/// Returns the identifiers and words of `text`.
pub fn names(text: &str) -> impl Iterator<Item = &[u8]> {
    let runs = text.as_bytes().split(|&byte| !is_in_name(byte));
    runs.filter(|run| (1..=MAX_NAME).contains(&run.len()) && !run[0].is_ascii_digit())
}

/// Returns the byte offsets at which `name` occurs as a whole word.
pub fn occurrences<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = usize> + 'a {
    let joins = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(name).map(|(at, _)| at).filter(move |&at| {
        !text.split_at(at).0.ends_with(joins)
            && !text.split_at(at + name.len()).1.starts_with(joins)
    })
}

/// Calls `found` with the term of each word in `name`, and with the hash of the whole name if it
/// has several words.
pub fn split(name: &[u8], mut found: impl FnMut(Term)) {
    if !name.is_ascii() {
        return split_unicode(&String::from_utf8_lossy(name), &mut found);
    }
    let mut words = 0;
    for part in name.split(|&byte| byte == b'_') {
        let mut start = 0;
        for end in (1..=part.len()).filter(|&at| at == part.len() || starts_word(part, at)) {
            found(stem(&part[start..end]));
            (start, words) = (end, words + 1);
        }
    }
    if words > 1 {
        found(hash(name));
    }
}

/// Splits a name that is not ASCII. In a script without spaces, such as Chinese, each character is
/// a term.
fn split_unicode(name: &str, found: &mut dyn FnMut(Term)) {
    let is_unspaced = |c: char| c >= '\u{2e80}' && c.is_alphabetic();
    name.matches(is_unspaced).for_each(|character| found(hash(character.as_bytes())));
    let words = name.split(|c: char| is_unspaced(c) || !c.is_alphanumeric());
    for word in words.filter(|word| !word.is_empty()) {
        match word.is_ascii() {
            true => split(word.as_bytes(), &mut *found),
            false => {
                let stem: String = word.to_lowercase().chars().take(MAX_STEM).collect();
                found(hash(stem.as_bytes()));
            }
        }
    }
}

/// Whether a camel-case word starts at `at`, as at both `H`s of `parseHTTPHeaders`.
fn starts_word(name: &[u8], at: usize) -> bool {
    let before_lowercase = name.get(at + 1).is_some_and(u8::is_ascii_lowercase);
    name[at].is_ascii_uppercase() && (!name[at - 1].is_ascii_uppercase() || before_lowercase)
}

fn stem(word: &[u8]) -> Term {
    let mut buffer = [0; 16];
    let length = word.len().min(buffer.len());
    let lower = &mut buffer[..length];
    lower.copy_from_slice(&word[..length]);
    lower.make_ascii_lowercase();
    let stripped = |suffix: &&str| lower.strip_suffix(suffix.as_bytes()).filter(|it| it.len() > 2);
    let mut length = SUFFIXES.iter().find_map(stripped).map_or(length, <[u8]>::len);
    // These rules make "make" match "making", "stop" "stopped", and "retry" "retries".
    match lower[..length] {
        [_, _, .., last, end] if end == b'e' || end == last => length -= 1,
        [_, _, .., b'y'] => lower[length - 1] = b'i',
        _ => {}
    }
    hash(&lower[..length.min(MAX_STEM)])
}

/// Returns the terms of a question with their weights. A word's short or long form is added at half
/// the weight, so that "directory" also finds `dir`.
pub fn of_question(question: &str) -> Vec<(Term, f32)> {
    let is_stop_word =
        |name: &&[u8]| STOP_WORDS.split(' ').any(|word| word.as_bytes().eq_ignore_ascii_case(name));
    let mut terms = Vec::<(Term, f32)>::new();
    for name in names(question).filter(|name| !is_stop_word(name)).take(48) {
        split(name, |term| terms.push((term, 1.0)));
    }
    for (long, short) in SHORT_FORMS.split(", ").filter_map(|pair| pair.split_once(' ')) {
        let [long, short] = [long, short].map(|word| stem(word.as_bytes()));
        for (given, other) in [(long, short), (short, long)] {
            if terms.contains(&(given, 1.0)) {
                terms.push((other, 0.5));
            }
        }
    }
    terms.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    terms.dedup_by_key(|&mut (term, _)| term);
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(text: &str) -> Vec<Term> {
        let mut terms = Vec::new();
        names(text).for_each(|name| split(name, |term| terms.push(term)));
        terms
    }

    #[test]
    fn names_meet_the_words_that_they_are_made_of() {
        for (name, words) in [
            ("parseHTTPHeaders", "parsing http header"),
            ("MAX_RETRIES", "max retry"),
            ("stopped_classes", "stop class"),
            ("Größe_ändern", "größe Ändern"),
            ("计算价格", "价格"),
        ] {
            assert!(terms(words).iter().all(|term| terms(name).contains(term)), "{name}");
        }
    }
}
