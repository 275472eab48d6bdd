//! From text to the terms that the index compares: `parseHTTPHeaders` gives parse, http, header.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// The hash of a name, or of a word's stem.
pub type Term = u32;
pub type TermMap<V> = HashMap<Term, V, BuildHasherDefault<Spread>>;

/// Longer runs of letters are data.
const MAX_NAME: usize = 80;
/// A stem is cut here, so that "config" meets "configuration".
const MAX_STEM: usize = 6;
const SUFFIXES: [&str; 12] =
    ["ations", "ation", "ings", "ing", "ions", "ion", "ers", "er", "ed", "ly", "es", "s"];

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

/// A [`Term`] is a hash already.
#[derive(Default)]
pub struct Spread(u64);

impl Hasher for Spread {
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

/// FNV-1a.
pub fn hash(bytes: &[u8]) -> Term {
    bytes.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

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

/// The identifiers and words of `text`.
pub fn names(text: &str) -> impl Iterator<Item = &[u8]> {
    let runs = text.as_bytes().split(|&byte| !is_in_name(byte));
    runs.filter(|run| (1..=MAX_NAME).contains(&run.len()) && !run[0].is_ascii_digit())
}

/// The offsets at which `name` stands as a whole word.
pub fn occurrences<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = usize> + 'a {
    let joins = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(name).map(|(at, _)| at).filter(move |&at| {
        !text.split_at(at).0.ends_with(joins)
            && !text.split_at(at + name.len()).1.starts_with(joins)
    })
}

/// Calls `found` with the term of each word in a name, and of the whole if it has several.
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

/// Scripts that write no spaces are taken a character at a time.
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
    // "make" and "making", "stop" and "stopped", "retry" and "retries".
    match lower[..length] {
        [_, _, .., last, end] if end == b'e' || end == last => length -= 1,
        [_, _, .., b'y'] => lower[length - 1] = b'i',
        _ => {}
    }
    hash(&lower[..length.min(MAX_STEM)])
}

/// The terms of a question, each with its weight.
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
