//! Replacing text in a file while every other byte stays as it is.

mod hunks;
mod indent;

use std::ops::Range;

use memchr::memmem;
use similar::{Algorithm, DiffTag};

use self::indent::Reindent;
use super::{TextFile, lines, without_ending};
use crate::util::text;

/// Why an edit was not made. The messages are for the model, and say how to correct the call.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error("old_text is empty. Quote the text to replace, or use write_file for a new file")]
    Empty,
    #[error("old_text was not found. Copy it exactly from the file. {0}")]
    Missing(String),
    #[error("old_text was not found, but new_text is there: this edit may be made already. {0}")]
    Made(String),
    #[error(
        "old_text matches at lines {0}. Add surrounding lines to make it unique, or set replace_all"
    )]
    Ambiguous(String),
    #[error(
        "the file is not valid UTF-8, so its encoding is unknown and only ASCII can be written to \
         it. Edit around the characters shown as \u{fffd}, with ASCII text"
    )]
    UnknownEncoding,
    #[error(
        "the file is not UTF-8, and old_text starts at what may be the second half of a character. Start it elsewhere"
    )]
    MidCharacter,
    #[error("hunk {0} was not found. Copy its lines exactly from the file. {1}")]
    MissingHunk(usize, String),
    #[error("hunk {0} fits several places. Give more lines around it, and keep the hunks in order")]
    AmbiguousHunk(usize),
    #[error("two hunks change the same lines. Join them")]
    OverlappingHunks,
}

/// A byte range of the body, and the text that replaces it. The text has LF line endings.
type Replacement = (Range<usize>, Vec<u8>);

/// A file after an edit.
pub struct Edited {
    pub file: TextFile,
    /// For each replacement, in order, its byte range in the old body and its range in the new
    /// body.
    pub places: Vec<(Range<usize>, Range<usize>)>,
}

impl TextFile {
    /// Replaces `old` with `new`. `old` must occur exactly once, unless `all` is set.
    ///
    /// Line endings are ignored when matching. Other differences in whitespace are ignored only if
    /// nothing matches exactly. A match counts only if `is_match` accepts its range in the body.
    pub fn edit(
        &self,
        old: &str,
        new: &str,
        all: bool,
        is_match: impl Fn(&Range<usize>) -> bool,
    ) -> Result<Edited, EditError> {
        let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
        if old.is_empty() {
            return Err(EditError::Empty);
        }
        self.check_writable(&new)?;
        let mut found = exact_matches(self.body(), &old, &new);
        if found.is_empty() {
            found = loose_matches(self.body(), &old, &new);
        }
        found.retain(|(range, _)| is_match(range));
        if !self.is_unicode()
            && found.iter().any(|(range, _)| may_split_character(self.body(), range.start))
        {
            return Err(EditError::MidCharacter);
        }
        match found.len() {
            0 if new.trim().len() > 3
                && !old.contains(new.trim())
                && self.text().contains(new.trim()) =>
            {
                Err(EditError::Made(nearest_lines(&self.text(), &new)))
            }
            0 => Err(EditError::Missing(nearest_lines(&self.text(), &old))),
            2.. if !all => Err(EditError::Ambiguous(line_numbers(self.body(), &found))),
            _ => Ok(self.replace(found)),
        }
    }

    /// Replaces all the text. The encoding, the line endings and the newlines at the end stay.
    pub fn overwrite(&self, content: &str) -> Result<Self, EditError> {
        self.check_writable(content)?;
        let content = content.strip_prefix('\u{feff}').unwrap_or(content);
        let kept = self.body().iter().rposition(|byte| !b"\r\n".contains(byte));
        let unix = content.replace("\r\n", "\n");
        Ok(match (kept, unix.trim_end_matches('\n')) {
            (None, _) | (_, "") => self.with_body(content.into()),
            (Some(last), trimmed) => self.replace(vec![(0..last + 1, trimmed.into())]).file,
        })
    }

    fn check_writable(&self, text: &str) -> Result<(), EditError> {
        if text.is_ascii() || self.is_unicode() { Ok(()) } else { Err(EditError::UnknownEncoding) }
    }

    /// Applies replacements that are sorted by position. A replacement that overlaps the previous
    /// one is skipped.
    fn replace(&self, replacements: Vec<Replacement>) -> Edited {
        let (body, mut places) = (self.body(), Vec::new());
        let (mut result, mut copied) = (Vec::with_capacity(body.len()), 0);
        for (range, new) in replacements {
            if range.start >= copied {
                result.extend(&body[copied..range.start]);
                let start = result.len();
                splice(&mut result, &body[range.clone()], &new, ending_at(body, range.start));
                copied = range.end;
                places.push((range, start..result.len()));
            }
        }
        result.extend(&body[copied..]);
        Edited { file: self.with_body(result), places }
    }
}

/// Appends `new`, which replaces `old`, to `out`. A line that is kept or changed keeps its line
/// ending. An inserted line takes the ending of the line before it, or `ending` at the start.
fn splice<'a>(out: &mut Vec<u8>, old: &'a [u8], new: &[u8], mut ending: &'a [u8]) {
    let (old, new): (Vec<_>, Vec<_>) = (lines(old).collect(), lines(new).collect());
    let bare = |lines: &[&[u8]]| lines.iter().map(|line| without_ending(line).to_vec()).collect();
    let (old_bare, new_bare): (Vec<_>, Vec<_>) = (bare(&old), bare(&new));
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(1);
    let ops = similar::capture_diff_slices_deadline(
        Algorithm::Myers,
        &old_bare,
        &new_bare,
        Some(deadline),
    );
    for (tag, from, to) in ops.iter().map(|op| op.as_tag_tuple()) {
        let mut replaced = old[from].iter().filter(|_| tag != DiffTag::Insert);
        for line in &new[to] {
            if let Some(old_line) = replaced.next().filter(|line| line.ends_with(b"\n")) {
                ending = &old_line[without_ending(old_line).len()..];
            }
            out.extend(without_ending(line));
            if line.ends_with(b"\n") {
                out.extend(ending);
            }
        }
    }
}

/// The line ending of the line at `offset`, or of the previous line if that line has none.
fn ending_at(body: &[u8], offset: usize) -> &'static [u8] {
    let after = memchr::memchr(b'\n', &body[offset..]).map(|found| offset + found);
    match after.or_else(|| memchr::memrchr(b'\n', body)) {
        Some(feed) if body[..feed].ends_with(b"\r") => b"\r\n",
        _ => b"\n",
    }
}

/// Every occurrence of `old` when CRLF is read as LF, including occurrences that overlap.
fn exact_matches(body: &[u8], old: &str, new: &str) -> Vec<Replacement> {
    let mut unix = Vec::with_capacity(body.len());
    let mut shortened = Vec::new(); // where in `unix` a line feed lost its carriage return
    for line in lines(body) {
        unix.extend(without_ending(line));
        if line.ends_with(b"\r\n") {
            shortened.push(unix.len());
        }
        unix.extend(line.ends_with(b"\n").then_some(b'\n'));
    }
    let in_body = |offset: usize| offset + shortened.partition_point(|&feed| feed < offset);
    let finder = memmem::Finder::new(old);
    let find_from = |from: usize| finder.find(&unix[from..]).map(|found| from + found);
    std::iter::successors(find_from(0), |&start| find_from(start + 1))
        .map(|start| (in_body(start)..in_body(start + old.len()), new.into()))
        .collect()
}

/// Every run of whole lines that has the tokens of `old`, line for line.
fn loose_matches(body: &[u8], old: &str, new: &str) -> Vec<Replacement> {
    // Ignore blank lines at either end of `old`, and up to as many at the same end of `new`.
    let (mut wanted, mut given): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    for _ in 0..2 {
        while wanted.pop_if(|line| line.trim().is_empty()).is_some() {
            given.pop_if(|line| line.trim().is_empty());
        }
        wanted.reverse();
        given.reverse();
    }
    if wanted.is_empty() {
        return Vec::new();
    }
    let whole: Vec<_> = lines(body).collect();
    let mut start = 0;
    let mut found = Vec::new();
    for window in whole.windows(wanted.len()) {
        if window.iter().zip(&wanted).all(|(line, old)| tokens(line).eq(tokens(old.as_bytes()))) {
            let actual: Vec<_> = window.iter().map(|line| without_ending(line)).collect();
            let mut end = start + window.iter().map(|line| line.len()).sum::<usize>();
            if !given.is_empty() {
                end -= window[window.len() - 1].len() - actual[actual.len() - 1].len();
            }
            found.push((start..end, Reindent::new(&wanted, &actual, body).apply(&given)));
        }
        start += window[0].len();
    }
    found
}

/// Whether `offset` may be in the middle of a character. In Shift-JIS, GBK and similar encodings,
/// the second byte of a character can look like ASCII.
fn may_split_character(body: &[u8], offset: usize) -> bool {
    let high = body[..offset].iter().rev().take_while(|byte| !byte.is_ascii()).count();
    high % 2 == 1 && body.get(offset).is_some_and(|&byte| byte >= 0x40)
}

/// Splits a line into words, runs of operators, single punctuation marks, and the spaces inside
/// double quotes. So `a = 1` has the same tokens as `a=1`, but `a b` differs from `ab`, and `- -`
/// from `--`.
fn tokens(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let is_operator = |byte: &u8| b"+-*/%=<>!&|^".contains(byte);
    let mut quoted = false;
    let chunks = line
        .trim_ascii()
        .chunk_by(move |a, b| (in_word(a) && in_word(b)) || (is_operator(a) && is_operator(b)));
    chunks.filter(move |token| {
        quoted ^= token[0] == b'"';
        quoted || !token[0].is_ascii_whitespace()
    })
}

fn line_numbers(body: &[u8], found: &[Replacement]) -> String {
    const SHOWN: usize = 10;
    let number =
        |(range, _): &Replacement| memchr::memchr_iter(b'\n', &body[..range.start]).count();
    let mut numbers: Vec<_> =
        found.iter().take(SHOWN).map(|found| (number(found) + 1).to_string()).collect();
    if found.len() > SHOWN {
        numbers.push(format!("and {} more places", found.len() - SHOWN));
    }
    numbers.join(", ")
}

/// A message that quotes the lines most similar to `old`, for the model to copy from. The lines are
/// not numbered, because the model would copy the numbers too.
fn nearest_lines(content: &str, old: &str) -> String {
    const MAX_LINES: usize = 20;
    let wanted: Vec<_> = old.trim().lines().take(MAX_LINES).map(str::trim).collect();
    let actual: Vec<_> = content.lines().take(50_000).collect();
    let likeness = |start: usize| -> f64 {
        let pairs = actual[start..].iter().zip(&wanted).take(4);
        pairs
            .map(|(a, b)| strsim::sorensen_dice(text::head(a.trim(), 120), text::head(b, 120)))
            .sum()
    };
    let scored = (0..actual.len()).rev().map(|start| (likeness(start), start));
    let Some((_, best)) = scored.max_by(|a, b| a.0.total_cmp(&b.0)) else {
        return "The file is empty.".to_owned();
    };
    let first = best.saturating_sub(1);
    let shown = actual[first..].iter().take(wanted.len() + 2);
    let rows: String = shown.map(|line| format!("\n{}", text::head(line, 400))).collect();
    format!("The nearest lines, from line {}, are:{rows}", first + 1)
}

#[cfg(test)]
mod tests;
