//! The changes to files of one call: how they are put to the gate and the user, and what is left of
//! them after the review.

use serde_json::json;

use super::authorizer::Consent;
use super::gate::Intent;
use crate::project::diff::{Diff, LineKind};
use crate::project::{Project, ProjectPath};
use crate::protocol::{PartChoice, Proposal, ToolCall};
use crate::tools::{Change, Write};
use crate::util::text;

/// The changes that one call has prepared, or several calls that are reviewed together. There is at least one.
pub struct ProposedChanges<'a> {
    changes: Vec<Change>,
    project: &'a Project,
}

/// The changes as the user has accepted them.
pub struct Accepted {
    pub changes: Vec<Change>,
    /// What the model should know about them.
    pub remarks: Vec<String>,
    pub comment: Option<String>,
}

impl<'a> ProposedChanges<'a> {
    pub fn new(changes: Vec<Change>, project: &'a Project) -> Self {
        Self { changes, project }
    }

    pub fn len(&self) -> usize {
        self.changes.len()
    }

    pub fn intent(&self) -> Intent<'_> {
        let deleted = Vec::from_iter(self.changes.iter().filter_map(|change| match change {
            Change::Delete { path, .. } | Change::Write(Write { path, discards: true, .. }) => {
                Some(&**path)
            }
            Change::Move { from, to } if self.project.is_scratch(to) => Some(&**from),
            _ => None,
        }));
        let only_moves =
            deleted.is_empty() && self.changes.iter().all(|it| matches!(it, Change::Move { .. }));
        Intent::Write {
            paths: self.changes.iter().flat_map(Change::paths).collect(),
            deleted,
            only_moves,
        }
    }

    pub fn proposal(&self) -> Proposal {
        match &self.changes[..] {
            [one] => one.proposal(self.project),
            several => {
                Proposal::Several(several.iter().map(|it| it.proposal(self.project)).collect())
            }
        }
    }

    pub fn caution(&self) -> Option<String> {
        let cautions = self.changes.iter().filter_map(|it| Some(self.about(it, &it.caution()?)));
        // The list of a review's parts may be too long to show them all.
        let deleted = self
            .changes
            .iter()
            .filter(|it| self.changes.len() > 1 && matches!(it, Change::Delete { .. }));
        let deleted = text::some_of(deleted.map(|it| self.project.display(it.paths()[0])), 5);
        let deletions = (!deleted.is_empty()).then(|| format!("It deletes {deleted}"));
        deletions.into_iter().chain(cautions).reduce(|all, next| format!("{all}. {next}"))
    }

    pub fn accepted(&self, consent: Consent) -> Accepted {
        let (mut accepted, mut remarks) = (Vec::new(), Vec::new());
        for (proposed, choice) in self.changes.iter().zip(consent.choices(self.len())) {
            let mut change = proposed.clone();
            let remark = match (&mut change, choice) {
                (Change::Write(write), PartChoice::Amend(amended))
                    if write.before.as_ref() != Some(&amended) =>
                {
                    (amended != write.after).then(|| write.amend(amended))
                }
                (_, PartChoice::Accept) => proposed.caution(),
                _ => {
                    remarks.push(
                        self.about(proposed, "The user rejected this part, which was not done."),
                    );
                    continue;
                }
            };
            remarks.extend(remark.map(|remark| self.about(proposed, &remark)));
            accepted.push(change);
        }
        Accepted { changes: accepted, remarks, comment: consent.comment }
    }

    /// `text`, after the name of the file that it is about if there are several.
    fn about(&self, change: &Change, text: &str) -> String {
        let names = change.paths().into_iter().map(|path| self.project.display(path));
        match self.changes.len() {
            1 => text.to_owned(),
            _ => format!("{}: {text}", Vec::from_iter(names).join(" → ")),
        }
    }
}

/// The calls of the plain file tools that would make `changes`. A file that is edited and then moved
/// has its new name, since that is where a formatter will find it.
pub fn plain_calls(changes: &[Change], project: &Project) -> Vec<ToolCall> {
    let final_name = |path: &ProjectPath| {
        let moved = changes.iter().find_map(|change| match change {
            Change::Move { from, to } if from == path => Some(to),
            _ => None,
        });
        project.display(moved.unwrap_or(path))
    };
    let call = |change: &Change| {
        let (name, arguments) = match change {
            Change::Write(Write { path, before, after, .. }) => {
                let diff = Diff::new(before.as_deref(), Some(after)).unwrap_or_default();
                let [old, new] =
                    [LineKind::Removed, LineKind::Added].map(|kind| diff.text_of(kind));
                match before {
                    Some(_) => (
                        "edit_file",
                        json!({ "path": final_name(path), "old_text": old, "new_text": new }),
                    ),
                    None => ("write_file", json!({ "path": final_name(path), "content": new })),
                }
            }
            Change::Delete { path, .. } => {
                ("delete_file", json!({ "path": project.display(path) }))
            }
            Change::Move { from, to } => {
                ("move_file", json!({ "from": project.display(from), "to": project.display(to) }))
            }
            Change::CreateFolder(path) => {
                ("create_directory", json!({ "path": project.display(path) }))
            }
        };
        ToolCall { id: String::new(), name: name.to_owned(), arguments }
    };
    changes.iter().map(call).collect()
}
