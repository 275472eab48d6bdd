//! Fitting what a search has found into an answer that is short, and enough to act on.

use std::cmp::Reverse;

use super::MAX_FOUND;
use crate::tools::Outcome;
use crate::util::text;

/// The most bytes of an answer, unless the model gives a limit. A model pays for them again with
/// each later request.
const USUAL_SIZE: usize = 6 << 10;
/// The same for an answer with context, which the model has asked for in place of a read.
const SIZE_WITH_CONTEXT: usize = 16 << 10;
/// How many of the files with the most matches are named after an answer that was cut.
const MAX_NAMED: usize = 15;

/// The matching lines of one file, with their context.
pub struct FileMatches {
    pub name: String,
    pub lines: Vec<FoundLine>,
}

pub struct FoundLine {
    pub number: u64,
    /// False for a line of context.
    pub is_match: bool,
    pub text: String,
}

/// What an answer lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// `path:line:text` for a match and `line-text` for context. Each passage starts with its path.
    Lines {
        has_context: bool,
    },
    Names,
    /// `path:matches`.
    Counts,
}

impl FileMatches {
    fn count(&self) -> usize {
        self.lines.iter().filter(|line| line.is_match).count()
    }

    /// The rows for each line, passage or file that `layout` lists.
    fn entries(&self, layout: Layout) -> Vec<Vec<String>> {
        let row =
            |(index, FoundLine { number, is_match, text }): (usize, &FoundLine)| match is_match {
                true => format!("{}:{number}:{text}", self.name),
                false if index == 0 => format!("{}-{number}-{text}", self.name),
                false => format!("{number}-{text}"),
            };
        let rows = |lines: &[FoundLine]| Vec::from_iter(lines.iter().enumerate().map(row));
        match layout {
            Layout::Names => vec![vec![self.name.clone()]],
            Layout::Counts => vec![vec![format!("{}:{}", self.name, self.count())]],
            Layout::Lines { has_context: false } => self.lines.chunks(1).map(rows).collect(),
            Layout::Lines { has_context: true } => {
                self.lines.chunk_by(|a, b| a.number + 1 == b.number).map(rows).collect()
            }
        }
    }
}

/// The answer for `files`, in at most `budget` bytes. `offset` and `limit` count its entries.
pub fn outcome(
    files: &[FileMatches],
    layout: Layout,
    offset: usize,
    limit: Option<usize>,
    budget: usize,
) -> Outcome {
    if files.is_empty() {
        return Outcome::ok("No match. Ignored and binary files are not searched.", "no match");
    }
    let summary = match (layout, files.iter().map(FileMatches::count).sum()) {
        (Layout::Names, MAX_FOUND..) => format!("over {MAX_FOUND} files"),
        (Layout::Names, _) => text::count(files.len(), "file"),
        (_, MAX_FOUND..) => format!("over {MAX_FOUND} lines"),
        (_, count) => text::count(count, "line"),
    };
    let entries = Vec::from_iter(files.iter().flat_map(|file| file.entries(layout)).skip(offset));
    if entries.is_empty() {
        return Outcome::ok(format!("Nothing at offset {offset}: there are {summary}."), summary);
    }
    let size = match (limit, layout) {
        (Some(_), _) => budget,
        (None, Layout::Lines { has_context: true }) => budget.min(SIZE_WITH_CONTEXT),
        (None, _) => budget.min(USUAL_SIZE),
    };

    let mut advice = format!("There are {summary}: narrow the pattern, path or glob");
    if matches!(layout, Layout::Lines { .. }) && files.len() > 1 {
        let mut fullest = Vec::from_iter(files);
        fullest.sort_by_key(|file| Reverse(file.count()));
        let names = fullest.iter().map(|file| format!("{} ({})", file.name, file.count()));
        advice += &format!(". They are in {}", text::some_of(names, MAX_NAMED));
    }
    let wanted = &entries[..entries.len().min(limit.unwrap_or(usize::MAX))];
    match Outcome::listing(&wanted.concat(), size, summary, &advice) {
        whole if whole.truncated.is_none() && wanted.len() < entries.len() => whole.cut(advice),
        outcome => outcome,
    }
}
