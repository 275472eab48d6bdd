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
    /// `path:line:text` for a match, `line-text` for context, and `--` between passages.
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

    fn rows(&self, layout: Layout) -> Vec<String> {
        let row = |FoundLine { number, is_match, text }: &FoundLine| match is_match {
            true => format!("{}:{number}:{text}", self.name),
            false => format!("{number}-{text}"),
        };
        match layout {
            Layout::Names => vec![self.name.clone()],
            Layout::Counts => vec![format!("{}:{}", self.name, self.count())],
            Layout::Lines { has_context: false } => self.lines.iter().map(row).collect(),
            Layout::Lines { has_context: true } => {
                let passages = self.lines.chunk_by(|a, b| a.number + 1 == b.number);
                passages.flat_map(|lines| lines.iter().map(row).chain(["--".to_owned()])).collect()
            }
        }
    }
}

/// The answer for `files`, in at most `budget` bytes. `offset` and `limit` count its rows.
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
    let mut rows = Vec::from_iter(files.iter().flat_map(|file| file.rows(layout)).skip(offset));
    rows.pop_if(|row| row == "--");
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
    let wanted = &rows[..rows.len().min(limit.unwrap_or(usize::MAX))];
    match Outcome::listing(wanted, size, summary, &advice) {
        whole if whole.truncated.is_none() && wanted.len() < rows.len() => whole.cut(advice),
        outcome => outcome,
    }
}
