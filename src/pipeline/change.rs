//! The changes to files of one call: how they are put to the gate and the user, and what is left of
//! them after the review.

use super::authorizer::Consent;
use super::gate::Intent;
use crate::project::Project;
use crate::protocol::{PartChoice, Proposal};
use crate::tools::Change;

/// The changes that one call has prepared. There is at least one.
pub struct ProposedChanges<'a> {
    changes: Vec<Change>,
    project: &'a Project,
}

impl<'a> ProposedChanges<'a> {
    pub fn new(changes: Vec<Change>, project: &'a Project) -> Self {
        Self { changes, project }
    }

    pub fn intent(&self) -> Intent<'_> {
        let deleted = Vec::from_iter(self.changes.iter().filter_map(|change| match change {
            Change::Delete { path, .. } => Some(&**path),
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
        cautions.reduce(|all, next| format!("{all}. {next}"))
    }

    /// The changes as the user has accepted them, and what the model should know about them.
    pub fn accepted(&self, consent: &Consent) -> (Vec<Change>, Vec<String>) {
        let whole = || consent.amended.clone().map_or(PartChoice::Accept, PartChoice::Amend);
        let (mut accepted, mut remarks) = (Vec::new(), Vec::new());
        for (index, proposed) in self.changes.iter().enumerate() {
            let choice = match &consent.parts {
                Some(parts) => parts.get(index).cloned().unwrap_or(PartChoice::Reject),
                None if index == 0 => whole(),
                None => PartChoice::Accept,
            };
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
        (accepted, remarks)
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
