//! Two versions of a file as hunks that can be shown, kept or dropped.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};
use unicode_segmentation::UnicodeSegmentation;

use super::{TextFile, lines, without_ending};
use crate::util::text;

const CONTEXT: usize = 3;
/// How many bytes are compared at a time, to skip the start and the end that two texts share.
const BLOCK: usize = 64;
/// How long to search for a short diff. After this time the diff is still correct, but may be
/// longer.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

/// The line-by-line differences between two versions of a text file.
#[derive(Debug, Clone, Default)]
pub struct Diff {
    old: TextFile,
    new: TextFile,
    pub hunks: Vec<Hunk>,
}

/// A group of nearby changed lines, with the unchanged lines around them as context.
#[derive(Debug, Clone)]
pub struct Hunk {
    /// The lines that the hunk spans in the old version, counted from 0, including context.
    pub old: Range<usize>,
    /// The same for the new version.
    pub new: Range<usize>,
    pub lines: Vec<Line>,
}

/// A run of changed lines without its context, or a run of kept lines. Lines are counted from 0.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Edit {
    /// Whether this shares a line with `lines` of the new version. An empty range is a place between
    /// two lines, and touches both.
    pub fn touches(&self, lines: &Range<usize>) -> bool {
        match self.new.is_empty() || lines.is_empty() {
            true => self.new.start <= lines.end && lines.start <= self.new.end,
            false => self.new.start < lines.end && lines.start < self.new.end,
        }
    }

    /// Whether all of this lies within `lines` of the new version.
    pub fn is_within(&self, lines: &Range<usize>) -> bool {
        lines.start <= self.new.start && self.new.end <= lines.end
    }
}

/// One line of a hunk, ready to be shown.
#[derive(Debug, Clone)]
pub struct Line {
    pub kind: LineKind,
    /// The line's number in the old version, counted from 1. `None` for an added line.
    pub old_number: Option<usize>,
    /// The line's number in the new version, counted from 1. `None` for a removed line.
    pub new_number: Option<usize>,
    /// The text, safe to print: it has no line ending, and invisible characters are spelled out.
    pub text: String,
    /// A label for the line ending, if the ending is part of the change: "CRLF" or "no newline".
    pub ending: Option<&'static str>,
}

/// Whether a line is in both versions, only in the old one, or only in the new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Context,
    Removed,
    Added,
}

impl LineKind {
    pub fn sign(self) -> char {
        match self {
            Self::Context => ' ',
            Self::Removed => '-',
            Self::Added => '+',
        }
    }
}

/// How many lines a diff adds and removes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stat {
    pub added: usize,
    pub removed: usize,
}

impl std::fmt::Display for Stat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.added, self.removed) {
            (added, 0) => write!(f, "+{added}"),
            (0, removed) => write!(f, "−{removed}"),
            (added, removed) => write!(f, "+{added} −{removed}"),
        }
    }
}

impl Diff {
    /// Compares two versions, or returns `None` if either is binary. A missing version counts as
    /// empty.
    pub fn new(before: Option<&[u8]>, after: Option<&[u8]>) -> Option<Self> {
        let old = TextFile::decode(before.unwrap_or_default())?;
        let new = TextFile::decode(after.unwrap_or_default())?;
        let (old_lines, new_lines): (Vec<_>, Vec<_>) =
            (lines(old.body()).collect(), lines(new.body()).collect());
        let groups = similar::group_diff_ops(compare(&old_lines, &new_lines), CONTEXT);
        let hunks = groups.iter().map(|ops| Hunk::new(ops, &old_lines, &new_lines)).collect();
        Some(Self { old, new, hunks })
    }

    /// Reads what [`Self::unified`] wrote, or the start of it. The result can be shown, but not applied.
    pub fn from_unified(unified: &str) -> Self {
        let mut hunks = Vec::<Hunk>::new();
        for row in unified.lines() {
            if let Some(header) = row.strip_prefix("@@ ") {
                let mut starts = header.split(' ').map(|range| {
                    let (start, count) = range.get(1..)?.split_once(',')?;
                    let start = start.parse::<u32>().ok()? as usize;
                    Some(start.saturating_sub(usize::from(count != "0")))
                });
                let [old, new] = [(); 2].map(|()| starts.next().flatten().unwrap_or_default());
                hunks.push(Hunk { old: old..old, new: new..new, lines: Vec::new() });
            } else if let Some((Hunk { old, new, lines }, (sign, text))) =
                hunks.last_mut().zip(row.split_at_checked(1))
            {
                let [old, new] = [(old, "+"), (new, "-")].map(|(range, other)| {
                    (sign != other).then(|| {
                        range.end += 1;
                        range.end - 1
                    })
                });
                lines.push(Line { ending: None, ..Line::new(text.as_bytes(), old, new, false) });
            }
        }
        Self { hunks, ..Self::default() }
    }

    pub fn stat(&self) -> Stat {
        let all = || self.hunks.iter().flat_map(|hunk| &hunk.lines);
        let count = |kind| all().filter(|line| line.kind == kind).count();
        Stat { added: count(LineKind::Added), removed: count(LineKind::Removed) }
    }

    /// The removed or the added lines, as they are in their version.
    pub fn text_of(&self, kind: LineKind) -> String {
        let text = if kind == LineKind::Removed { self.old.text() } else { self.new.text() };
        let all = Vec::from_iter(text.split_inclusive('\n'));
        let lines = self.hunks.iter().flat_map(|hunk| &hunk.lines).filter(|line| line.kind == kind);
        lines.filter_map(|line| Some(all[line.new_number.or(line.old_number)? - 1])).collect()
    }

    /// How the byte order mark changes, which no hunk shows.
    pub fn encoding_change(&self) -> Option<String> {
        let name = |file: &TextFile| file.bom().map_or("no BOM".into(), |bom| format!("{bom} BOM"));
        let both = !self.old.body().is_empty() && !self.new.body().is_empty();
        (both && self.old.bom() != self.new.bom())
            .then(|| format!("{} → {}", name(&self.old), name(&self.new)))
    }

    /// The file with only those hunks applied whose index `keep` accepts.
    pub fn applying(&self, keep: impl Fn(usize) -> bool) -> Vec<u8> {
        let kept = self.hunks.iter().enumerate().filter(|&(index, _)| keep(index));
        self.with(kept.flat_map(|(_, hunk)| hunk.edits()))
    }

    /// The file with only those edits applied that `keep` accepts.
    pub fn applying_edits(&self, keep: impl Fn(&Edit) -> bool) -> Vec<u8> {
        self.with(self.edits().into_iter().filter(keep))
    }

    fn with(&self, edits: impl Iterator<Item = Edit>) -> Vec<u8> {
        let (old, new): (Vec<_>, Vec<_>) =
            (lines(self.old.body()).collect(), lines(self.new.body()).collect());
        let (mut body, mut copied) = (Vec::new(), 0);
        for edit in edits {
            body.extend(old[copied..edit.old.start].concat());
            body.extend(new[edit.new].concat());
            copied = edit.old.end;
        }
        body.extend(old[copied..].concat());
        let like = if body == self.old.body() { &self.old } else { &self.new };
        like.with_body(body).encode()
    }

    /// The inverse of [`Self::applying`]: for each hunk, whether `content` has it. `None` if no choice
    /// of hunks gives `content`.
    pub fn hunks_in(&self, content: &[u8]) -> Option<Vec<bool>> {
        let content = TextFile::decode(content)?;
        let [old, new, given] =
            [&self.old, &self.new, &content].map(|file| Vec::from_iter(lines(file.body())));
        let (mut rest, mut applied) = (given.get(self.hunks.first()?.old.start..)?, Vec::new());
        for (index, hunk) in self.hunks.iter().enumerate() {
            let next = self.hunks.get(index + 1).map_or(old.len(), |next| next.old.start);
            let sides = [(false, &old[hunk.old.clone()]), (true, &new[hunk.new.clone()])];
            let fitting = sides.into_iter().filter_map(|(is_new, side)| {
                Some((is_new, rest.strip_prefix(side)?.strip_prefix(&old[hunk.old.end..next])?))
            });
            // One side may be the start of the other, as when lines are added at the end.
            let (is_new, after) = fitting.min_by_key(|(_, after)| after.len())?;
            applied.push(is_new);
            rest = after;
        }
        (self.applying(|hunk| applied[hunk]) == content.encode()).then_some(applied)
    }

    pub fn edits(&self) -> Vec<Edit> {
        self.hunks.iter().flat_map(Hunk::edits).collect()
    }

    /// Every line of the new version, as a hunk would show it.
    pub fn new_lines(&self) -> Vec<String> {
        lines(self.new.body()).map(|line| Line::new(line, None, None, false).text).collect()
    }

    /// Makes sure that some hunk has the line `number` of the new version. If none has, this adds a
    /// hunk of the unchanged lines around it.
    pub fn include_line(&mut self, number: usize) {
        let (old, new): (Vec<_>, Vec<_>) =
            (lines(self.old.body()).collect(), lines(self.new.body()).collect());
        let at = self.hunks.partition_point(|hunk| hunk.new.end < number);
        let end = self.hunks.get(at).map_or(new.len(), |next| next.new.start);
        if !(1..=end).contains(&number) {
            return;
        }
        let last = self.hunks[..at].last();
        let (old_start, start) = last.map_or((0, 0), |hunk| (hunk.old.end, hunk.new.end));
        let shown = number.saturating_sub(CONTEXT + 1).max(start)..end.min(number + CONTEXT);
        let old_index = old_start + shown.start - start;
        let same = DiffOp::Equal { old_index, new_index: shown.start, len: shown.len() };
        self.hunks.insert(at, Hunk::new(&[same], &old, &new));
    }

    /// Gives a diff of two equal versions one hunk, which has all their lines.
    pub fn include_all_lines(&mut self) {
        let all = Vec::from_iter(lines(self.new.body()));
        let same = DiffOp::Equal { old_index: 0, new_index: 0, len: all.len() };
        self.hunks = Vec::from_iter((!all.is_empty()).then(|| Hunk::new(&[same], &all, &all)));
    }

    pub fn unified(&self) -> String {
        self.hunks.iter().map(Hunk::unified).collect()
    }
}

impl Hunk {
    /// Whether this and `other`, a hunk of another diff from the same start, change the same lines or
    /// neighbouring ones.
    pub fn touches(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|Self { old, lines, .. }| {
            let is_context = |line: &&Line| line.kind == LineKind::Context;
            old.start + lines.iter().take_while(is_context).count()
                ..old.end - lines.iter().rev().take_while(is_context).count()
        });
        own.start <= other.end && other.start <= own.end
    }

    pub fn edits(&self) -> Vec<Edit> {
        let is_context = |line: &Line| line.kind == LineKind::Context;
        let (mut old, mut new, mut edits) = (self.old.start, self.new.start, Vec::new());
        for run in self.lines.chunk_by(|a, b| is_context(a) == is_context(b)) {
            let without = |kind| run.iter().filter(|line| line.kind != kind).count();
            let edit = Edit {
                old: old..old + without(LineKind::Added),
                new: new..new + without(LineKind::Removed),
            };
            (old, new) = (edit.old.end, edit.new.end);
            edits.extend((!is_context(&run[0])).then_some(edit));
        }
        edits
    }

    fn new(ops: &[DiffOp], old: &[&[u8]], new: &[&[u8]]) -> Self {
        let mut lines = Vec::new();
        for (tag, from, to) in ops.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                let same = from.zip(to).map(|(a, b)| Line::new(old[a], Some(a), Some(b), false));
                lines.extend(same);
                continue;
            }
            let is_crlf = |line: &&[u8]| line.ends_with(b"\r\n");
            let (removed, added) = (&old[from.clone()], &new[to.clone()]);
            let mixed = removed.iter().chain(added).any(|l| l.ends_with(b"\n") && !is_crlf(l));
            lines.extend(from.map(|index| Line::new(old[index], Some(index), None, mixed)));
            lines.extend(to.map(|index| Line::new(new[index], None, Some(index), mixed)));
        }
        // An empty range of a `DiffOp` may sit anywhere, so the spans come from the lines.
        let span = |numbers: Vec<usize>| match (numbers.first(), numbers.last()) {
            (Some(first), Some(&last)) => first - 1..last,
            _ => 0..0,
        };
        let old = span(lines.iter().filter_map(|line| line.old_number).collect());
        let new = span(lines.iter().filter_map(|line| line.new_number).collect());
        Self { old, new, lines }
    }

    pub fn header(&self) -> String {
        let span = |range: &Range<usize>| {
            format!("{},{}", range.start + usize::from(!range.is_empty()), range.len())
        };
        format!("@@ -{} +{} @@", span(&self.old), span(&self.new))
    }

    pub fn unified(&self) -> String {
        let rows = self.lines.iter().map(|line| match line.ending {
            Some(ending) => format!("{}{} [{ending}]\n", line.kind.sign(), line.text),
            None => format!("{}{}\n", line.kind.sign(), line.text),
        });
        std::iter::once(self.header() + "\n").chain(rows).collect()
    }
}

impl Line {
    fn new(bytes: &[u8], old: Option<usize>, new: Option<usize>, mark_crlf: bool) -> Self {
        let kind = match (old, new) {
            (Some(_), Some(_)) => LineKind::Context,
            (Some(_), None) => LineKind::Removed,
            (None, _) => LineKind::Added,
        };
        let ending = match bytes {
            [.., b'\r', b'\n'] if mark_crlf => Some("CRLF"),
            [.., b'\n'] => None,
            _ => (kind != LineKind::Context).then_some("no newline"),
        };
        let mut text = String::new();
        for chunk in without_ending(bytes).utf8_chunks() {
            text += &text::reveal(chunk.valid());
            text.extend(chunk.invalid().iter().map(|byte| format!("<{byte:02X}>")));
        }
        Self { kind, old_number: old.map(|n| n + 1), new_number: new.map(|n| n + 1), text, ending }
    }
}

/// The runs of lines that two texts share, in order. Line endings are not compared.
pub fn kept_lines(old: &[u8], new: &[u8]) -> Vec<Edit> {
    // Most edits are small, so the lines before and after them are skipped without being split.
    let line_feeds = |text: &[u8]| memchr::memchr_iter(b'\n', text).count();
    let head = common_length(old.chunks(BLOCK), new.chunks(BLOCK));
    let head = head + common_length(old[head..].chunks(1), new[head..].chunks(1));
    let head = memchr::memrchr(b'\n', &old[..head]).map_or(0, |at| at + 1);
    let tail = common_length(old[head..].rchunks(BLOCK), new[head..].rchunks(BLOCK));
    let [old_rest, new_rest] = [old, new].map(|text| &text[head..text.len() - tail]);
    let tail = tail + common_length(old_rest.rchunks(1), new_rest.rchunks(1));
    let tail = memchr::memchr(b'\n', &old[old.len() - tail..]).map_or(0, |at| tail - at - 1);
    let [old_lines, new_lines] = [old, new]
        .map(|text| Vec::from_iter(lines(&text[head..text.len() - tail]).map(without_ending)));

    let first = line_feeds(&old[..head]);
    let last =
        line_feeds(&old[old.len() - tail..]) + usize::from(tail > 0 && !old.ends_with(b"\n"));
    let run =
        |old: usize, new: usize, len: usize| Edit { old: old..old + len, new: new..new + len };
    let is_one_change = old_lines.len() <= 1 && new_lines.len() <= 1 && old_lines != new_lines;
    let ops = if is_one_change { Vec::new() } else { compare(&old_lines, &new_lines) };
    let ops = ops.into_iter().filter_map(|op| match op {
        DiffOp::Equal { old_index, new_index, len } => {
            Some(run(first + old_index, first + new_index, len))
        }
        _ => None,
    });
    let end = run(first + old_lines.len(), first + new_lines.len(), last);
    [run(0, 0, first)].into_iter().chain(ops).chain([end]).collect()
}

/// How many bytes there are in the blocks that two texts begin with alike.
fn common_length<'a>(
    old: impl Iterator<Item = &'a [u8]>,
    new: impl Iterator<Item = &'a [u8]>,
) -> usize {
    old.zip(new).take_while(|(old, new)| old == new).map(|(block, _)| block.len()).sum()
}

fn compare<T: Eq + std::hash::Hash + Ord>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    let deadline = Some(Instant::now() + DIFF_TIMEOUT);
    similar::capture_diff_slices_deadline(Algorithm::Patience, old, new, deadline)
}

/// The byte ranges of the words that differ between two versions of a line.
/// Both are empty if the lines have too little in common for that to help.
pub fn changed_words(old: &str, new: &str) -> [Vec<Range<usize>>; 2] {
    const MAX_LINE: usize = 1000;
    let mut changed = [Vec::new(), Vec::new()];
    if old.len() > MAX_LINE || new.len() > MAX_LINE {
        return changed;
    }
    let words = [old, new].map(|line| line.split_word_bounds().collect::<Vec<_>>());
    let offset = |side: usize, word: usize| words[side][..word].iter().map(|w| w.len()).sum();
    for (tag, from, to) in compare(&words[0], &words[1]).iter().map(DiffOp::as_tag_tuple) {
        for (side, range) in [from, to].into_iter().enumerate() {
            if tag != DiffTag::Equal && !range.is_empty() {
                changed[side].push(offset(side, range.start)..offset(side, range.end));
            }
        }
    }
    let differing: usize = changed.iter().flatten().map(Range::len).sum();
    if differing * 3 > (old.trim().len() + new.trim().len()) * 2 {
        Default::default()
    } else {
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_choice_of_hunks_gives_exactly_those_hunks() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let line = |n: usize| format!("line {n}{}", ["\n", "\r\n"][n % 2]);
            let old: String = (0..rng.usize(..60)).map(line).collect();
            let mut new: String = lines(old.as_bytes())
                .map(|line| match (rng.u8(..30), str::from_utf8(line).unwrap()) {
                    (0, _) => String::new(),
                    (1, line) => format!("new {line}"),
                    (2, line) => format!("{line}after {line}"),
                    (_, line) => line.to_owned(),
                })
                .collect();
            new += ["", "tail"][rng.usize(..2)];
            let diff = Diff::new(Some(old.as_bytes()), Some(new.as_bytes())).unwrap();
            assert_eq!(diff.applying(|_| true), new.as_bytes());
            assert_eq!(diff.applying(|_| false), old.as_bytes());

            assert_eq!(Diff::from_unified(&diff.unified()).unified(), diff.unified());

            let even = diff.applying(|index| index % 2 == 0);
            let rest = Diff::new(Some(&even), Some(new.as_bytes())).unwrap();
            assert_eq!(rest.hunks.len(), diff.hunks.len() / 2);
        }
    }

    #[test]
    fn changes_that_print_alike_are_told_apart() {
        let diff = Diff::new(Some(b"a\r\n\xe9\nz\n"), Some("a\n\u{202e}\nz".as_bytes())).unwrap();
        let shown = "@@ -1,3 +1,3 @@\n-a [CRLF]\n-<E9>\n-z\n+a\n+<U+202E>\n+z [no newline]\n";
        assert_eq!(diff.unified(), shown);
    }

    #[test]
    fn marks_the_words_that_changed() {
        let [old, new] = changed_words("let total = 1;", "let total = 250;");
        assert_eq!((old.first(), new.first()), (Some(&(12..13)), Some(&(12..15))));
        assert!(changed_words("one thing", "wholly other").iter().all(Vec::is_empty));
    }
}
