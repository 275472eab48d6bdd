//! Carrying out a plan. The rewind is recorded as a step of its own, so that it can be undone.
//!
//! [`Lock::apply`] stores the content that will be replaced, logs every change that it intends,
//! writes git's state and the files, and then retracts from the log the changes that failed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use super::disk::Disk;
use super::git::{self, GitPlan, GitState};
use super::log::{self, Change, Leftover, Step};
use super::plan::{Rewrite, Selection};
use super::restore::Restorer;
use super::state::{State, Transition};
use super::{Doubt, Error, Evidence, GapReason, Lock, Origin, Plan, StepId};
use crate::process::{self, WriteLog};
use crate::protocol::FileChange;

/// The user's answers to a preview.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Choices {
    /// The files to leave as they are, in this rewind and in later ones. The path of a `.git`
    /// stands for that repository's state.
    pub skip: BTreeSet<PathBuf>,
    /// The files to restore although they need confirmation. Where the user's edit overlaps, the
    /// checkpoint wins in the conflicting lines, and a redo brings the user's version back.
    pub confirm: BTreeSet<PathBuf>,
}

/// What a rewind did, and what it left.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The rewind's own step. `None` if there was nothing to record.
    pub step: Option<StepId>,
    /// The files and links that were restored, sorted by path. Folders are not listed.
    pub restored: Vec<FileChange>,
    /// The `.git` of each repository whose state was put back.
    pub repositories: Vec<PathBuf>,
    /// What should have been restored and was not. Skipped files are not listed.
    pub left: Vec<Left>,
}

/// A path that a rewind did not restore, or restored only in part.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Left {
    pub path: PathBuf,
    pub reason: LeftReason,
}

/// Why a rewind left a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeftReason {
    /// A later edit conflicts with the rewind, and the user did not confirm the file.
    Overlap,
    /// The change is in doubt, and the user did not confirm the file.
    Unconfirmed(Doubt),
    ChangedSincePreview,
    Gap(GapReason),
    /// The path depends on another path, which could not be restored.
    Withheld,
    /// Writing failed, with this message from the system or from git.
    Failed(String),
}

impl LeftReason {
    pub(super) const OBSTRUCTED: Self = Self::Gap(GapReason::Obstructed);
}

impl fmt::Display for LeftReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overlap => f.write_str("a later edit overlaps the change"),
            Self::Unconfirmed(doubt) => write!(f, "{doubt}, and was not confirmed"),
            Self::ChangedSincePreview => f.write_str("changed since the preview"),
            Self::Gap(reason) => reason.fmt(f),
            Self::Withheld => f.write_str("it waits for something else that could not be restored"),
            Self::Failed(cause) => write!(f, "could not be written: {cause}"),
        }
    }
}

impl Lock {
    /// Does what `plan` previewed, but leaves any file that has changed since the preview.
    ///
    /// If this returns an error, no file has been touched. Otherwise the outcome lists every path
    /// that was left.
    pub fn apply(&self, plan: &Plan, choices: &Choices, origin: Origin) -> Result<Outcome, Error> {
        let (journal, began) = (&self.journal, process::now());
        let mut selection = self.prepare(plan, choices)?;
        let repositories = choose_repositories(plan, choices, &mut selection)?;
        let Selection { rewrites, flips, leftovers, mut left, .. } = selection;
        let mut changes = Vec::from_iter(rewrites.iter().map(|(path, it)| it.to_change(path)));
        changes.extend(repositories.iter().flat_map(|it| it.changes()));
        let step = journal.with_reserve(|| {
            journal.store.write_durably(|db| {
                let step = Step::open(db, origin.clone(), plan.intent)?;
                step.add(db, &changes, &[])?;
                let of_writes = rewrites.values().flat_map(|it| &it.flips);
                step.add_flips(db, of_writes.chain(&flips).chain(&plan.flips).copied())?;
                step.add_leftovers(db, &leftovers)?;
                Ok(step)
            })
        })?;

        let failures = self.restore(&step, plan, choices, &rewrites, &repositories);
        let is_unmade = |change: &mut Change| match git::split_path(&change.path) {
            Some((work_tree, _)) if change.transition.is_git() => {
                failures.contains_key(&work_tree.join(".git"))
            }
            _ => failures.contains_key(&change.path),
        };
        let unmade = Vec::from_iter(changes.extract_if(.., is_unmade));
        // The files have changed, so the caller must get the outcome even if the step cannot be
        // closed now. The intent is in the log, so the next holder of the lock closes the step.
        let id = journal
            .with_reserve(|| self.close_rewind(&step, &unmade, false))
            .unwrap_or(Some(step.id));
        _ = self.enforce_cap(&step);
        // Forget the cached git state, or the rewind's changes to git would be attributed to a
        // background process.
        journal.cache().git = None;
        let writes = WriteLog::unknown(began..process::now());
        journal.announce(&Evidence::of_paths(rewrites.keys().cloned(), writes));

        let restored_repositories = repositories.iter().map(|it| it.work_tree.join(".git"));
        let repositories =
            restored_repositories.filter(|path| !failures.contains_key(path)).collect();
        // An implied path, such as a folder that stays because a file in it stayed, is reported
        // only if writing it failed.
        left.extend(failures.into_iter().filter(|(path, reason)| {
            !rewrites.get(path).is_some_and(|it| it.implied)
                || matches!(reason, LeftReason::Failed(_))
        }));
        Ok(Outcome {
            step: id,
            restored: changes.iter().filter_map(Change::to_file_change).collect(),
            repositories,
            left: left.into_iter().map(|(path, reason)| Left { path, reason }).collect(),
        })
    }

    /// Selects what to write, and makes sure that the store has the old and the new content of each
    /// file.
    fn prepare(&self, plan: &Plan, choices: &Choices) -> Result<Selection, Error> {
        let (journal, mut disk) = (&self.journal, Disk::new(&self.journal));
        // Make readable the folders whose read permission a step removed, before the paths in them
        // are read.
        let folders = plan.paths.iter().filter(|(_, it)| it.now.state.is_folder());
        folders.for_each(|(path, it)| _ = disk.read_expecting(path, &it.now.state));
        let listed = HashSet::<&PathBuf>::from_iter(plan.files.iter().map(|file| &file.path));
        let mut excluded = HashMap::new();
        for (path, rewrite) in &Selection::of(plan, choices, HashMap::new(), &mut disk).rewrites {
            let Rewrite { now, target, secret, group, implied, .. } = rewrite;
            // The user's choices may unblock a path that the preview reported as obstructed. That
            // path still stays, since the preview did not list it.
            if !implied && !listed.contains(path) {
                excluded.extend(group.map(|it| (it, LeftReason::OBSTRUCTED)));
                continue;
            }
            let kept = match disk.read_expecting(path, &now.state).state == now.state {
                // A change of mode is no reason to store a secret.
                true if *secret && now.state.hash() == target.state.hash() => Ok(()),
                true => {
                    [now, target].iter().try_for_each(|it| journal.store_version(path, it, *secret))
                }
                false => Err(Error::Stale(path.clone())),
            };
            match kept {
                Err(Error::Stale(_)) if *implied && group.is_none() => {}
                Err(Error::Stale(_)) => {
                    excluded.extend(group.map(|it| (it, LeftReason::ChangedSincePreview)))
                }
                kept => kept?,
            }
        }
        Ok(journal.select(plan, choices, excluded, &mut disk))
    }

    /// Writes the files and git's state, and returns the paths that could not be written.
    ///
    /// Git's state is restored only if the content of every chosen file could be staged, and the
    /// files are replaced only if git's state was restored. Otherwise a file could be taken back
    /// without the stash entry or the commit that holds its content.
    fn restore(
        &self,
        step: &Step,
        plan: &Plan,
        choices: &Choices,
        rewrites: &BTreeMap<PathBuf, Rewrite>,
        repositories: &[GitPlan],
    ) -> BTreeMap<PathBuf, LeftReason> {
        let mut restorer = Restorer::new(&self.journal, step.id, rewrites);
        let (is_staged, mut failures) = (restorer.stage(), BTreeMap::new());
        if !is_staged {
            // A file that was to be replaced may be the last copy of one that cannot be written.
            let failed = restorer.failed_groups().map(|it| (it, LeftReason::Withheld)).collect();
            let rest = self.journal.select(plan, choices, failed, &mut Disk::new(&self.journal));
            let held = rest.left.iter().filter(|(path, _)| !rest.rewrites.contains_key(*path));
            restorer.withhold(held.filter_map(|(path, _)| rewrites.get(path)?.group));
        }
        for repository in repositories {
            let result = match is_staged {
                true => repository.restore(step.id, plan.intent.undoes()).map_err(LeftReason::from),
                false => Err(LeftReason::Withheld),
            };
            failures.extend(result.err().map(|reason| (repository.work_tree.join(".git"), reason)));
        }
        if !failures.is_empty() {
            restorer.withhold(rewrites.values().filter_map(|it| it.group));
        }
        let git_went_back = failures.is_empty();
        failures.extend(restorer.commit());
        // Setting an index flag fails if the user chose to keep its file deleted, so errors are
        // ignored.
        repositories.iter().filter(|_| git_went_back).for_each(|it| _ = it.restore_flags());
        failures
    }

    /// Records how far a rewind had come when its process died. The rewind is not continued, except
    /// at a path that was half-way between being a file and being a folder.
    pub(super) fn recover_rewind(&self, step: &Step) -> Result<(), Error> {
        let intended = self.journal.store.read(|db| log::changes(db, "s.id = ?", [step.id]))?;
        let intended = intended.into_iter().map(|logged| logged.change);
        let (git, mut files): (Vec<_>, Vec<_>) = intended.partition(|it| it.transition.is_git());
        Restorer::clean_up_after_crash(&self.journal, step.id, &files);
        let mut disk = Disk::new(&self.journal);
        files.retain(|it| {
            disk.read_expecting(&it.path, &it.transition.to).state != it.transition.to
        });
        self.close_rewind(step, &[files, git].concat(), true).map(drop)
    }

    /// Closes the rewind's step. `unmade` are the intended changes that are not known to have been
    /// made. Each is checked against the disk, and retracted or corrected in the log.
    fn close_rewind(
        &self,
        step: &Step,
        unmade: &[Change],
        crashed: bool,
    ) -> Result<Option<StepId>, Error> {
        let (mut disk, mut repositories) = (Disk::new(&self.journal), HashMap::new());
        let (mut retracted, mut corrections) = (Vec::<&Path>::new(), Vec::new());
        for change @ Change { path, transition, .. } in unmade {
            if let Some((work_tree, key)) = git::split_path(path).filter(|_| transition.is_git()) {
                let now = repositories.entry(work_tree).or_insert_with(|| GitState::of(work_tree));
                let is_made = now.as_ref().is_some_and(|now| now.get(key) == transition.to);
                retracted.extend((!is_made || transition.is_context()).then_some(path.as_path()));
                continue;
            }
            retracted.push(path);
            let now = disk.read_expecting(path, &transition.from).state;
            if now.is_absent() && transition.is_swap() {
                let transition = Transition { from: transition.from.clone(), to: State::Absent };
                corrections.push(Change { transition, ..change.clone() });
            } else if crashed && now != transition.from {
                // The path was edited after the crash. The rewind may have written it before that,
                // so the change stays in the log, in doubt.
                corrections.push(Change { doubt: Doubt::AfterCrash, ..change.clone() });
            }
        }
        let branch = self.journal.branch();
        self.journal.store.write_durably(|db| {
            retracted.iter().try_for_each(|path| step.retract(db, path))?;
            step.add(db, &corrections, &[])?;
            step.close(db, branch.as_deref())
        })
    }
}

/// Returns the plans of the repositories that need writing. Adds to `selection` the flips, the
/// leftovers and the obstacle of every repository.
fn choose_repositories(
    plan: &Plan,
    choices: &Choices,
    selection: &mut Selection,
) -> Result<Vec<GitPlan>, Error> {
    let mut chosen = Vec::new();
    for repository in &plan.repositories {
        let path = repository.work_tree.join(".git");
        let kept = choices.skip.contains(&path);
        let unmade = repository.unmade.iter().chain(repository.flips.iter().filter(|_| kept));
        selection.leftovers.extend(unmade.map(|&flip| Leftover { flip, kept }));
        if kept {
            continue;
        }
        let changing = repository.leaving(&selection.unfinished);
        if !changing.changes().is_empty() {
            // The plan for the files depends on the plan for git, so a stale repository makes the
            // whole plan stale.
            if !repository.is_current() {
                return Err(Error::Stale(path));
            }
            chosen.push(changing);
        }
        selection.flips.extend(&repository.flips);
        selection.left.extend(repository.obstacle.map(|reason| (path, LeftReason::Gap(reason))));
    }
    Ok(chosen)
}
