//! What a reviewer is shown: the diff with numbered lines, without secrets, in parts that fit its
//! window. The same files then say which of its remarks are on lines that exist.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::answer::Remark;
use crate::agent::diffs;
use crate::history::comparison::{Compared, Comparer};
use crate::history::rewind::Changed;
use crate::project::diff::Diff;
use crate::protocol::{ChangeKind, Comparison, Finding};
use crate::secrets::Redactor;
use crate::util::text;

/// The most bytes of one part, however large the reviewer's window is.
const MAX_PART: usize = 100 << 10;
/// A file with a longer diff is left out, as a program has most likely written it.
const MAX_FILE: usize = 200 << 10;
/// A longer diff is refused.
const MAX_TOTAL: usize = 1 << 20;
/// The most cells of one line.
const MAX_LINE: usize = 1000;

/// The changes under review.
pub struct Material {
    pub parts: Vec<Part>,
    /// The changed files that are in no part, each with the reason.
    pub left_out: Vec<(PathBuf, String)>,
    files: Vec<Changed>,
    comparer: Comparer,
    comparison: Comparison,
}

/// What one reviewer gets.
#[derive(Default)]
pub struct Part {
    pub text: String,
    pub paths: Vec<PathBuf>,
}

impl Material {
    /// Makes parts for a model with a `window` of so many tokens. This blocks.
    pub fn new(
        comparer: Comparer,
        comparison: Comparison,
        window: u64,
        redactor: &Redactor,
    ) -> Result<Self> {
        let Compared { files, hidden } = comparer.compare(&comparison)?;
        let mut left_out =
            Vec::from_iter(hidden.into_iter().map(|it| (it, "sensitive".to_owned())));
        // A token is about four bytes, and the reviewer needs most of its window for reading.
        let size = (window as usize).min(MAX_PART);
        let intro = match &comparison {
            Comparison::Uncommitted | Comparison::Base(_) => "",
            _ => " The files on disk may have changed since.",
        };
        let intro = format!("Review this diff of {comparison}.{intro}\n");

        let (mut parts, mut total) = (Vec::<Part>::new(), 0);
        for file in &files {
            let rows = match rows_of(file, redactor) {
                Ok(rows) => rows,
                Err(why) => {
                    left_out.push((file.path.clone(), why));
                    continue;
                }
            };
            let (heading, length) = (heading(file, &comparer), rows.iter().map(String::len).sum());
            // A file is split only if it fits in no part.
            let mut wanted = if length <= size { length } else { 0 };
            for row in rows {
                wanted = wanted.max(row.len());
                if parts.last().is_none_or(|part| part.text.len() + wanted > size) {
                    parts.push(Part { text: intro.clone(), paths: Vec::new() });
                }
                let part = parts.last_mut().expect("there is a part by now");
                if part.paths.last() != Some(&file.path) {
                    part.paths.push(file.path.clone());
                    part.text += &heading;
                }
                part.text += &row;
                wanted = 0;
            }
            total += length;
        }
        ensure!(
            total <= MAX_TOTAL,
            "The diff is {}, and a review takes {} at most. Review one commit at a time, or stage a \
             part and use --staged.",
            text::bytes(total as u64),
            text::bytes(MAX_TOTAL as u64)
        );
        Ok(Self { parts, left_out, files, comparer, comparison })
    }

    /// How many files are reviewed.
    pub fn count(&self) -> usize {
        let mut paths = Vec::from_iter(self.parts.iter().flat_map(|part| &part.paths));
        paths.dedup();
        paths.len()
    }

    /// Returns the remarks that are on lines which exist, and how many were not. This blocks.
    pub fn place(&self, remarks: Vec<Remark>) -> (Vec<Finding>, usize) {
        let count = remarks.len();
        let place = |Remark { file, line, priority, text }| {
            let Changed { path, after, .. } = self.find(&file)?;
            let lines = Diff::new(None, after.as_deref())?.new_lines();
            let quote = lines.into_iter().nth(line.checked_sub(1)?)?;
            Some(Finding { number: 0, path, line, quote, priority, text })
        };
        let mut findings = Vec::from_iter(remarks.into_iter().filter_map(place));
        let dropped = count - findings.len();
        findings.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
        findings.dedup();
        (1..).zip(&mut findings).for_each(|(number, finding)| finding.number = number);
        (findings, dropped)
    }

    /// The file that a reviewer means by `name`, which it may have written as git would. A change
    /// can break a file that it does not touch, so any file of the project counts.
    fn find(&self, name: &str) -> Option<Changed> {
        let project = self.comparer.project();
        let names = [Some(name), name.strip_prefix("b/"), name.strip_prefix("a/")];
        let places = names.into_iter().flatten().flat_map(|name| {
            [project.cwd(), project.root()].map(|folder| project.resolve_entry(folder.join(name)))
        });
        let paths = Vec::from_iter(places.flatten().map(|path| path.to_path_buf()));
        let changed = paths.iter().find_map(|path| self.files.iter().find(|it| it.path == *path));
        let is_hidden = |path: &PathBuf| self.left_out.iter().any(|(other, _)| other == path);
        changed.cloned().or_else(|| {
            let mut others = paths.iter().filter(|path| !is_hidden(path));
            others.find_map(|path| self.comparer.unchanged(&self.comparison, path))
        })
    }
}

fn heading(file: &Changed, comparer: &Comparer) -> String {
    let name = |path| comparer.project().printable(path);
    let remark = match (&file.source, file.kind) {
        (Some(source), _) => format!(" (renamed from {})", name(source)),
        (_, ChangeKind::Created) => " (new)".to_owned(),
        (_, ChangeKind::Deleted) => " (deleted)".to_owned(),
        (_, ChangeKind::Modified) => String::new(),
    };
    format!("\n## {}{remark}\n", name(&file.path))
}

/// The rows of a file's diff, each with its line feed, or else why the file cannot be reviewed.
fn rows_of(file: &Changed, redactor: &Redactor) -> Result<Vec<String>, String> {
    let [before, after] = [&file.before, &file.after].map(|it| it.as_deref().unwrap_or_default());
    let diff = diffs::redacted(before, after, redactor).ok_or("binary")?;
    if let (Some(caveat), None, None) = (&file.caveat, &file.before, &file.after) {
        return Err(caveat.clone());
    }
    let mut rows = Vec::from_iter(file.caveat.iter().map(|caveat| format!("[{caveat}]\n")));
    for hunk in &diff.hunks {
        rows.push("…\n".to_owned());
        rows.extend(hunk.lines.iter().map(|line| {
            let number = line.new_number.map(|number| number.to_string()).unwrap_or_default();
            format!("{number:>4} {} {}\n", line.kind.sign(), text::ellipsize(&line.text, MAX_LINE))
        }));
    }
    match rows.iter().map(String::len).sum() {
        0 => Ok(vec!["[no line differs, unless in a secret]\n".to_owned()]),
        1..=MAX_FILE => Ok(rows),
        size => Err(format!("its diff is {}", text::bytes(size as u64))),
    }
}
