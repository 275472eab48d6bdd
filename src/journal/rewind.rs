//! Carrying out a plan, as a step of its own.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use super::disk::Disk;
use super::log::{self, Change, Intent, Step};
use super::plan::Rewrite;
use super::restore::Restorer;
use super::state::{State, Transition};
use super::store::put_blob;
use super::{Doubt, Error, GapReason, Lock, Origin, Plan, StepId};
use crate::protocol::FileChange;

/// The user's answers to a preview.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Choices {
    pub skip: BTreeSet<PathBuf>,
    /// Files to restore though they need confirmation. On an overlap the checkpoint wins where the
    /// two conflict, and redo brings the user's version back.
    pub confirm: BTreeSet<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    /// `None` if there was nothing to record.
    pub step: Option<StepId>,
    /// Files and links, not folders, sorted by path.
    pub restored: Vec<FileChange>,
    /// What should have been restored and was not. Skipped files are not listed.
    pub left: Vec<Left>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Left {
    pub path: PathBuf,
    pub reason: LeftReason,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeftReason {
    Overlap,
    Unconfirmed(Doubt),
    ChangedSincePreview,
    Gap(GapReason),
    /// The system's words for why writing failed.
    Failed(String),
}

impl fmt::Display for LeftReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overlap => f.write_str("a later edit overlaps the change"),
            Self::Unconfirmed(doubt) => write!(f, "{doubt}, and was not confirmed"),
            Self::ChangedSincePreview => f.write_str("changed since the preview"),
            Self::Gap(reason) => reason.fmt(f),
            Self::Failed(cause) => write!(f, "could not be written: {cause}"),
        }
    }
}

impl Lock {
    /// Does what the plan previewed, except to files that have changed since.
    ///
    /// After an error no file has been touched. Otherwise the outcome tells all that was left.
    pub fn apply(self, plan: &Plan, choices: &Choices, origin: Origin) -> Result<Outcome, Error> {
        let mut left: BTreeMap<_, _> =
            plan.blocked.iter().map(|(path, why)| (path.clone(), LeftReason::Gap(*why))).collect();
        left.retain(|path, _| !choices.skip.contains(path));
        let rewrites = self.prepare(plan, choices, &mut left)?;
        let mut changes: Vec<_> = rewrites.iter().map(|rewrite| rewrite.to_change()).collect();
        let step = self.journal.store.write_durably(|db| {
            let step = Step::open(db, origin, Intent::Rewind { undoes: plan.undoes })?;
            step.add(db, &changes, &[])?;
            step.flip(
                db,
                rewrites.iter().flat_map(|it| &it.route.flips).chain(&plan.flips).copied(),
            )?;
            Ok(step)
        })?;

        let failures = Restorer::new(&self.journal, step.id).restore(&changes);
        let failed: Vec<_> = changes.extract_if(.., |it| failures.contains_key(&it.path)).collect();
        // The files have changed, so the user must hear how. If the store cannot note it now, the
        // intent is there, and the next holder of the lock does.
        let id = self.close_rewind(&step, &failed, false).unwrap_or(Some(step.id));
        _ = self.trim(&step);

        // That a folder stays because a file in it did goes without saying.
        let implied: HashSet<_> = plan.folders.iter().map(|folder| &folder.path).collect();
        left.extend(failures.into_iter().filter(|(path, reason)| {
            !implied.contains(path) || matches!(reason, LeftReason::Failed(_))
        }));
        Ok(Outcome {
            step: id,
            restored: changes.iter().filter_map(Change::to_file_change).collect(),
            left: left.into_iter().map(|(path, reason)| Left { path, reason }).collect(),
        })
    }

    /// The rewrites to make, sorted by path, with the content on both sides safe in the store.
    fn prepare<'a>(
        &self,
        plan: &'a Plan,
        choices: &Choices,
        left: &mut BTreeMap<PathBuf, LeftReason>,
    ) -> Result<Vec<&'a Rewrite>, Error> {
        let (mut disk, mut chosen) = (Disk::new(&self.journal), Vec::new());
        for file in plan.files.iter().filter(|file| !choices.skip.contains(&file.path)) {
            let reason = if file.needs_confirmation() && !choices.confirm.contains(&file.path) {
                if file.overlap { LeftReason::Overlap } else { LeftReason::Unconfirmed(file.doubt) }
            } else if self.keep_both_sides(&file.rewrite, &mut disk)? {
                chosen.push(&*file.rewrite);
                continue;
            } else {
                LeftReason::ChangedSincePreview
            };
            left.insert(file.path.clone(), reason);
        }
        let needed: HashSet<&Path> = chosen.iter().flat_map(|it| it.path.ancestors()).collect();
        chosen.extend(plan.folders.iter().filter(|folder| {
            needed.contains(folder.path.as_path())
                && disk.look(&folder.path).state == folder.transition.from
        }));
        chosen.sort_by_key(|rewrite| &rewrite.path);
        Ok(chosen)
    }

    /// `false` if the path is not as it was previewed.
    fn keep_both_sides(&self, rewrite: &Rewrite, disk: &mut Disk<'_>) -> Result<bool, Error> {
        let (journal, now) = (&self.journal, disk.look(&rewrite.path));
        let Some(result) = journal.result_of(rewrite, &now)? else { return Ok(false) };
        for version in [now, result] {
            if let Some(hash) = version.state.hash() {
                let bytes = journal.bytes(&rewrite.path, &version)?;
                if version.bytes.is_some() {
                    journal.store.write(|db| put_blob(db, hash, &bytes))?;
                }
            }
        }
        Ok(true)
    }

    /// Records how far a rewind had come when its process died. It goes no further, except that a
    /// path caught between two states is taken to the second.
    pub(super) fn recover_rewind(&self, step: &Step) -> Result<(), Error> {
        let intended = self.journal.store.read(|db| log::changes(db, "s.id = ?", [step.id]))?;
        let mut intended: Vec<_> = intended.into_iter().map(|logged| logged.change).collect();
        Restorer::new(&self.journal, step.id).tidy(&intended);
        let mut disk = Disk::new(&self.journal);
        intended.retain(|change| disk.look(&change.path).state != change.transition.to);
        self.close_rewind(step, &intended, true).map(drop)
    }

    /// Corrects the step's intent for the changes that were not seen to be made, and ends it.
    fn close_rewind(
        &self,
        step: &Step,
        unmade: &[Change],
        crashed: bool,
    ) -> Result<Option<StepId>, Error> {
        let mut disk = Disk::new(&self.journal);
        let correct = |Change { path, transition, .. }: &Change| {
            let (path, now) = (path.clone(), disk.look(path).state);
            if now.is_absent() && transition.is_swap() {
                let transition = Transition { from: transition.from.clone(), to: State::Absent };
                return Some(Change { path, transition, doubt: Doubt::None });
            }
            // Edited since the crash: it may have been written before, so keep the way back.
            let (transition, doubt) = (transition.clone(), Doubt::AfterCrash);
            (crashed && now != transition.from).then_some(Change { path, transition, doubt })
        };
        let corrections: Vec<_> = unmade.iter().filter_map(correct).collect();
        self.journal.store.write_durably(|db| {
            unmade.iter().try_for_each(|change| step.retract(db, &change.path))?;
            step.add(db, &corrections, &[])?;
            step.close(db)
        })
    }
}

impl Rewrite {
    fn to_change(&self) -> Change {
        Change { path: self.path.clone(), transition: self.transition.clone(), doubt: Doubt::None }
    }
}
