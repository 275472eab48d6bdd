//! Comments on lines of a diff: the user's own, and a reviewer's findings. All go to the agent as one
//! message.

use std::collections::BTreeMap;

use super::files::File;
use crate::project::Project;
use crate::project::diff::{Diff, Line, LineKind};
use crate::protocol::Finding;

/// The comments that are neither sent nor dismissed.
#[derive(Debug, Default)]
pub struct Comments {
    /// The key is the file, the line number and whether the line was removed. The value is the
    /// line's text and the comment.
    own: BTreeMap<(String, usize, bool), (String, String)>,
    pub findings: Vec<Finding>,
}

/// One comment, as it is shown.
#[derive(Debug, Clone, Copy)]
pub enum Comment<'a> {
    Own(&'a str),
    Found(&'a Finding, &'a Anchor),
}

/// The line that a finding is on now, which edits since the review may have moved.
#[derive(Debug, Clone)]
pub struct Anchor {
    /// The finding's number.
    finding: usize,
    line: usize,
    /// Whether the line no longer reads as it did.
    pub is_outdated: bool,
}

impl Anchor {
    /// Finds the lines of one file's `findings` in its `diff`. If that diff `is_reviewed`, it is made
    /// to show them all. In any other, a finding is only on a line that it shows unchanged.
    pub fn all(findings: Vec<&Finding>, diff: &mut Diff, is_reviewed: bool) -> Vec<Self> {
        let lines = if findings.is_empty() { Vec::new() } else { diff.new_lines() };
        let anchor = |finding: &Finding| {
            let same = finding.line_among(&lines);
            let line = same.unwrap_or(finding.line.min(lines.len()));
            if is_reviewed {
                diff.include_line(line);
            }
            let is_shown =
                diff.hunks.iter().any(|hunk| hunk.new.start < line && line <= hunk.new.end);
            let anchor = Self { finding: finding.number, line, is_outdated: same.is_none() };
            (is_shown && (is_reviewed || same.is_some())).then_some(anchor)
        };
        findings.into_iter().filter_map(anchor).collect()
    }
}

fn key(file: &File, line: &Line) -> (String, usize, bool) {
    let number = line.new_number.or(line.old_number).unwrap_or_default();
    (file.shown.summary.name.clone(), number, line.kind == LineKind::Removed)
}

impl Comments {
    pub fn len(&self) -> usize {
        self.own.len() + self.findings.len()
    }

    /// Whether closing the modal would lose any. The findings outlast it.
    pub fn has_own(&self) -> bool {
        !self.own.is_empty()
    }

    /// The user's comment on `line`, unless the line's text has changed since it was made.
    pub fn own(&self, file: &File, line: &Line) -> Option<&str> {
        let (quoted, comment) = self.own.get(&key(file, line))?;
        (*quoted == line.text).then_some(comment)
    }

    pub fn set_own(&mut self, file: &File, line: &Line, comment: Option<String>) {
        match comment {
            Some(comment) => self.own.insert(key(file, line), (line.text.clone(), comment)),
            None => self.own.remove(&key(file, line)),
        };
    }

    /// The comments on `line`, the user's own last.
    pub fn on<'a>(&'a self, file: &'a File, line: &Line) -> Vec<Comment<'a>> {
        let here = self.found_in(file).filter(|(_, anchor)| Some(anchor.line) == line.new_number);
        let found = here.map(|(finding, anchor)| Comment::Found(finding, anchor));
        found.chain(self.own(file, line).map(Comment::Own)).collect()
    }

    pub fn count_in(&self, file: &File) -> usize {
        let own = self.own.keys().filter(|(name, ..)| *name == file.shown.summary.name);
        own.count() + self.found_in(file).count()
    }

    fn found_in<'a>(&'a self, file: &'a File) -> impl Iterator<Item = (&'a Finding, &'a Anchor)> {
        file.anchors.iter().filter_map(|anchor| {
            Some((self.findings.iter().find(|it| it.number == anchor.finding)?, anchor))
        })
    }

    /// The message that asks the agent to act on all comments. `files` say where the findings are now.
    pub fn message(&self, files: &[File], project: &Project) -> String {
        let mut message = String::new();
        if self.has_own() {
            message += "My comments on the changes:";
        }
        for ((file, number, removed), (quoted, comment)) in &self.own {
            let side = if *removed { " (a removed line, by its old number)" } else { "" };
            message += &format!("\n\n{file}:{number}{side}\n> {quoted}\n{comment}");
        }
        if !self.findings.is_empty() {
            message += "\n\nA reviewer found these. Fix each, or say why it is no fault:";
        }
        for Finding { number, path, line, quote, text, .. } in &self.findings {
            let anchor =
                files.iter().flat_map(|file| &file.anchors).find(|it| it.finding == *number);
            let (file, line) = (project.display(path), anchor.map_or(*line, |it| it.line));
            message += &format!("\n\n{file}:{line}\n> {quote}\n{text}");
        }
        message.trim_start().to_owned()
    }
}
