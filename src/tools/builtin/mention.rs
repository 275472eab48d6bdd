//! Reading the files that a prompt mentions, as `read_file` would read them.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use anyhow::anyhow;
use regex::bytes::Regex;

use super::read::ReadFile;
use crate::tools::{Context, Outcome};
use crate::util::text;

const MAX_FILES: usize = 10;
const MAX_WORDS: usize = 10_000;

/// A word of a prompt. Spaces belong to it within `@"…"`, and after a backslash.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)(?:@"[^"\n]+"|\\ |\S)+"#).expect("the tests use this pattern")
});

/// A word that may point at a file: `@a.py`, `@a.py:2-3`, `@a.py#L2` or `@"Design Notes.md"`.
#[derive(PartialEq)]
struct Mention {
    path: String,
    lines: Option<RangeInclusive<usize>>,
}

/// The files that `prompt` names as `@path`, each with the outcome of reading it. A word that looks
/// like a file's name but names none has an outcome that says so.
///
/// `bare` is for weak models. It makes a path count without its `@`, since such models rarely read
/// a file by themselves. It also drops the line numbers, which they would copy into their edits.
pub fn mentioned_files(prompt: &str, bare: bool, context: &Context) -> Vec<(String, Outcome)> {
    let exists = |path: &str| context.project.cwd().join(context.project.respell(path)).is_file();
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    let words = WORD.find_iter(prompt.as_bytes()).filter_map(|word| prompt.get(word.range()));
    for word in words.take(MAX_WORDS) {
        let word = word.trim_start_matches(['(', '`', '"', '\'']);
        let Some(name) = word.strip_prefix('@').or(bare.then_some(word)) else { continue };
        let mention = Mention::parse(name, exists);
        let list = match exists(&mention.path) {
            true => &mut found,
            false if word.starts_with('@') && missing.len() < MAX_FILES => &mut missing,
            false => continue,
        };
        if !list.contains(&mention) {
            list.push(mention);
        }
    }
    missing.retain(|mention| mention.looks_like_a_file(context));
    let surplus = found.split_off(found.len().min(MAX_FILES));

    let share = context.budget / found.len().max(1);
    let read = |mention: Mention| {
        let read = mention.to_read().read(context, share);
        let read = read.map(|read| if bare { without_numbers(read) } else { read });
        (mention.path, read.unwrap_or_else(|error| Outcome::error(&error)))
    };
    let too_many = Outcome::error(&anyhow!("a prompt can mention at most {MAX_FILES} files"));
    let names = text::some_of(surplus.into_iter().map(|mention| mention.path), 3);
    let left_out = (!names.is_empty() && !bare).then_some((names, too_many));
    found.into_iter().chain(missing).map(read).chain(left_out).collect()
}

impl Mention {
    /// Parses a word without its `@`. A file that `exists` may have a name that looks like a range.
    fn parse(word: &str, exists: impl Fn(&str) -> bool) -> Self {
        let word = word.trim_end_matches(['.', ',', ';', ':', '?', '!', ')', '`', '"', '\'']);
        let unquoted = |path: &str| path.trim_matches('"').replace("\\ ", " ");
        let ranged = word.rsplit_once([':', '#']).filter(|_| !exists(&unquoted(word)));
        match ranged.map(|(path, lines)| (path, text::number_range(&lines.replace('L', "")))) {
            Some((path, lines @ Some(_))) => Self { path: unquoted(path), lines },
            _ => Self { path: unquoted(word), lines: None },
        }
    }

    /// Whether this was meant as a file, and is not a decorator, a package or somebody's handle.
    fn looks_like_a_file(&self, context: &Context) -> bool {
        self.lines.is_some()
            || self.path.contains(' ')
            || (self.path.contains('.')
                && (self.path.contains('/') || !context.project.suggestions(&self.path).is_empty()))
    }

    fn to_read(&self) -> ReadFile {
        self.lines
            .clone()
            .map_or_else(|| ReadFile::whole(&self.path), |it| ReadFile::lines(&self.path, it))
    }
}

fn without_numbers(read: Outcome) -> Outcome {
    let lines =
        read.output.split('\n').map(|row| row.split_once('\t').map_or(row, |(_, line)| line));
    Outcome { output: Vec::from_iter(lines).join("\n"), ..read }
}
