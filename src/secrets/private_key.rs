//! Finding private keys in the PEM, OpenSSH and PGP formats.
//!
//! A key's lines may have other text around them: a line number, a diff's sign, a file's name, or
//! the quotes and `\n` of a string. So only the base64 in each line is hidden. Source code that
//! merely mentions the header has no base64, and stays as it is.

use std::ops::Range;

use memchr::memmem;

use super::Found;
use super::stream::partial_match_start;

const HEADER: &str = "PRIVATE KEY";
const FOOTER: &[u8] = b"-----END";
/// The greatest length of a key, in bytes.
const LONGEST: usize = 32 << 10;
/// How many lines without base64 a key may contain, such as its header fields and a blank line.
const MAX_OTHER_LINES: usize = 5;

/// Adds the base64 of each private key in `text` to `found`.
pub fn find(text: &[u8], found: &mut Found) {
    let mut read = 0;
    for at in memmem::find_iter(text, HEADER) {
        let before = &text[at.saturating_sub(32)..at];
        let is_footer = memmem::rfind(before, b"END ") > memmem::rfind(before, b"BEGIN ");
        if at < read || is_footer || memmem::find(before, b"BEGIN ").is_none() {
            continue;
        }
        let body = at + HEADER.len()..text.len().min(at + LONGEST);
        match read_body(text, body.clone(), &mut found.secrets) {
            Some(end) => read = end,
            None if body.end == text.len() => return found.mark_undecided(at),
            None => read = body.end,
        }
    }
    found.mark_undecided(partial_match_start(text, HEADER.len(), &[HEADER], |header| {
        header.as_bytes()
    }));
}

/// Whether `line` has a run of base64 that is long enough to be a line of a private key.
pub fn may_be_of_private_key(line: &str) -> bool {
    base64_runs(line.as_bytes(), 0..line.len()).iter().any(|run| run.len() >= 20)
}

/// Adds the base64 of the key in `body` to `secrets`. Returns the offset at which the key ends, or
/// `None` if `body` ends first.
fn read_body(text: &[u8], body: Range<usize>, secrets: &mut Vec<Range<usize>>) -> Option<usize> {
    let (earlier, mut others) = (secrets.len(), 0);
    let mut lines = lines(text, body).peekable();
    while let Some(line) = lines.next() {
        let footer = memmem::find(&text[line.clone()], FOOTER).map(|at| line.start + at);
        let line = line.start..footer.unwrap_or(line.end);
        let runs = base64_runs(text, line.clone());
        let is_bare =
            matches!(&runs[..], [run] if run.len() == text[line.clone()].trim_ascii().len());
        let is_full = |run: &&Range<usize>| {
            let run = &text[(*run).clone()];
            run.len() >= if is_bare { 20 } else { 40 } && is_mixed(run)
        };
        let full = Vec::from_iter(runs.iter().filter(is_full).cloned());
        let ends_next =
            lines.peek().is_some_and(|it| memmem::find(&text[it.clone()], FOOTER).is_some());
        // The last line of a key can be of any length, so it is recognised by the footer after it.
        let is_last =
            ends_next || (footer.is_some() && (is_bare || text[line.clone()].ends_with(b" ")));
        others += usize::from(full.is_empty());
        secrets.extend(full);
        if is_last && (is_bare || secrets.len() > earlier) {
            secrets.extend(runs.last().cloned());
        }
        if footer.is_some() || others > MAX_OTHER_LINES {
            return Some(line.end);
        }
    }
    None
}

/// The lines of `part`. A line ends at a line feed, or at the escape `\n` in a string.
fn lines(text: &[u8], part: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let (mut start, text) = (Some(part.start), &text[..part.end]);
    std::iter::from_fn(move || {
        let from = start?;
        let is_break = |&at: &usize| text[at] == b'\n' || text[at..].starts_with(b"\\n");
        let end = (from..text.len()).find(is_break);
        start = end.map(|end| end + if text[end] == b'\n' { 1 } else { 2 });
        Some(from..end.unwrap_or(text.len()))
    })
}

fn base64_runs(text: &[u8], line: Range<usize>) -> Vec<Range<usize>> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let (mut runs, mut start) = (Vec::new(), line.start);
    for run in text[line].split(|byte| !is_base64(byte)) {
        // A single character is not key data: it is the letter of an escape, or a `+` between two
        // strings.
        runs.extend((run.len() > 1).then_some(start..start + run.len()));
        start += run.len() + 1;
    }
    runs
}

/// Whether a run looks like encoded data, and not like a row of slashes or a lower-case word. `A`
/// is enough by itself, because zero bytes encode as `AAAA`.
fn is_mixed(run: &[u8]) -> bool {
    let kinds = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
    kinds.into_iter().filter(|is_kind| run.iter().any(is_kind)).count() >= 2 || run.contains(&b'A')
}
