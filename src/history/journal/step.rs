//! Recording one action.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::author::{Inbox, Parties};
use super::clock::Clock;
use super::codec::{StoredPath, path_bytes};
use super::compare::Comparison;
use super::disk::{Disk, is_absence};
use super::findings::Findings;
use super::git::GitStates;
use super::log::{Change, Intent, Step};
use super::snapshot::{Snapshot, SnapshotSlot};
use super::state::Hash;
use super::store::Sql;
use super::tree::{Renewed, SCAN_LOCK, Saved};
use super::walk::Pass;
use super::{Doubt, Error, Evidence, Gap, GapReason, Journal, Lock, Origin, Reach, StepId};
use crate::process::{self, WriteLog};
use crate::project;
use crate::protocol::FileChange;

/// Where an action may write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    /// A file tool's targets: absolute, with no link among their folders. They are captured with
    /// all below them and any missing folders above them, even in a folder that is left out.
    Paths(Vec<PathBuf>),
    /// Anywhere in the project.
    Tree,
}

/// A step whose action may now run. Dropping it unfinished counts as a crash.
#[derive(Debug)]
pub struct OpenStep {
    lock: Lock,
    step: Step,
    before: Before,
    notes: Notes,
}

/// What no scan can tell of a step.
#[derive(Debug, Default)]
struct Notes {
    parties: Parties,
    gaps: Vec<Gap>,
    inbox: Option<Inbox>,
    crashed: bool,
}

#[derive(Debug)]
enum Before {
    Targets(Snapshot),
    Tree { saved: Saved, clock: Option<Clock>, git: GitStates },
    NotObserved,
}

impl Before {
    fn tree(journal: &Journal, saved: Saved, clock: Option<Clock>) -> Self {
        Self::Tree { git: GitStates::read(journal, &saved.snapshot), saved, clock }
    }
}

/// What an action did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Recorded {
    /// `None` if there was nothing to record.
    pub step: Option<StepId>,
    /// Files and links, not folders, sorted by path.
    pub changes: Vec<FileChange>,
    pub gaps: Vec<Gap>,
}

impl Lock {
    /// Takes the snapshot before an action. The old content and the intent are durable on return.
    pub fn begin(self, origin: Origin, scope: Scope) -> Result<OpenStep, Error> {
        self.journal.keep_reserve();
        let inbox = (scope == Scope::Tree).then(|| Inbox::open(&self.journal));
        let (step, before) = match scope {
            Scope::Paths(targets) => self.begin_paths(origin, &targets)?,
            Scope::Tree => self.begin_tree(origin)?,
        };
        Ok(OpenStep { lock: self, step, before, notes: Notes { inbox, ..Notes::default() } })
    }

    fn begin_paths(&self, origin: Origin, targets: &[PathBuf]) -> Result<(Step, Before), Error> {
        let (journal, mut disk) = (&self.journal, Disk::new(&self.journal));
        let mut starts: Vec<_> =
            targets.iter().map(|target| disk.spelling(outermost_missing(target))).collect();
        starts.sort();
        starts.dedup_by(|inner, outer| inner.starts_with(outer));
        let snapshot = journal.scan(&starts, &Snapshot::default(), Pass::Before)?.snapshot;
        let step = journal.store.write_durably(|db| {
            snapshot.save(db, SnapshotSlot::Targets, None)?;
            Step::open(db, origin, Intent::Paths)
        })?;
        Ok((step, Before::Targets(snapshot)))
    }

    fn begin_tree(&self, origin: Origin) -> Result<(Step, Before), Error> {
        let journal = &self.journal;
        let scanning = journal.refusal().is_none().then(|| journal.wait_to_scan()).transpose()?;
        let renewed = scanning.as_ref().map(|scanning| journal.renew(scanning)).transpose()?;
        let before = match renewed {
            Some(Ok(Renewed { saved, clock })) => Before::tree(journal, saved, Some(clock)),
            _ => Before::NotObserved,
        };
        Ok((self.open(origin, &before)?, before))
    }

    fn open(&self, origin: Origin, before: &Before) -> Result<Step, Error> {
        let intent =
            if matches!(before, Before::Tree { .. }) { Intent::Tree } else { Intent::Paths };
        self.journal.store.write_durably(|db| Step::open(db, origin, intent))
    }

    /// Records the step of a process that died, as far as the disk still tells of it.
    pub(super) fn recover_action(&self, step: &Step) -> Result<(), Error> {
        self.expected()?.keys().for_each(|path| project::remove_unfinished(path));
        // If it was this process that failed to record the step, it still holds the secrets.
        let cached = self.journal.cached()?;
        let before = self.journal.store.read(|db| {
            Ok(match step.intent {
                Intent::Tree => {
                    let saved = cached.map_or_else(|| Saved::load(db), Ok)?;
                    Before::Tree { saved, clock: None, git: GitStates::default() }
                }
                _ => Before::Targets(Snapshot::load(db, SnapshotSlot::Targets)?),
            })
        })?;
        let before = match before {
            Before::Targets(targets) if targets.starts().is_empty() => Before::NotObserved,
            Before::Tree { saved, .. } if saved.snapshot.starts().is_empty() => Before::NotObserved,
            known => known,
        };
        self.record(step, &before, &mut Notes { crashed: true, ..Notes::default() }).map(drop)
    }

    fn record(&self, step: &Step, before: &Before, notes: &mut Notes) -> Result<Recorded, Error> {
        self.journal.with_reserve(|| self.try_record(step, before, notes))
    }

    fn try_record(
        &self,
        step: &Step,
        before: &Before,
        notes: &mut Notes,
    ) -> Result<Recorded, Error> {
        let (journal, mut renewal) = (&self.journal, None);
        let mut found = match before {
            Before::Targets(before) => {
                let after = &journal.scan(&before.starts(), before, Pass::After)?.snapshot;
                // Only the tool can have changed its targets in so short a time.
                let writes = WriteLog::unknown(step.id.0 * 1000..process::now());
                notes.parties.own = Evidence::of_paths(before.starts(), writes);
                Findings::of(journal, Comparison { before, after, began: None }, &notes.parties)?
            }
            Before::Tree { saved, clock, git } => {
                let (before, scanning) = (&*saved.snapshot, journal.store.lock(SCAN_LOCK)?);
                let after = journal.scan(&before.starts(), before, Pass::After)?.snapshot;
                let others = notes.inbox.as_ref().map(|inbox| inbox.read(journal.project.roots()));
                notes.parties.others = others.unwrap_or_default();
                let comparison = Comparison { before, after: &after, began: clock.as_ref() };
                let mut found = Findings::of(journal, comparison, &notes.parties)?;
                let git_now = GitStates::read(journal, &after);
                found.add_git(git, &git_now, &notes.parties);
                journal.cache().git = Some(git_now);
                renewal = Some((saved, Arc::new(after), scanning));
                found
            }
            Before::NotObserved if notes.parties.own.reach == Reach::Nothing => Findings::default(),
            Before::NotObserved => Findings {
                gaps: vec![Gap { path: None, reason: GapReason::NotObserved }],
                ..Findings::default()
            },
        };
        found.gaps.extend_from_slice(&notes.gaps);
        if notes.crashed {
            self.doubt_unexpected(&mut found.changes)?;
        }

        let branch = if found.changes.is_empty() { None } else { journal.branch() };
        let commit = |db: &_| {
            step.add(db, &found.changes, &found.gaps)?;
            step.add_commits(db, &found.commits)?;
            let saved = renewal.as_ref().map(|(saved, after, _)| saved.replace(db, after.clone()));
            Snapshot::default().save(db, SnapshotSlot::Targets, None)?;
            db.execute("DELETE FROM expected WHERE true", [])?;
            Ok((step.close(db, branch.as_deref())?, saved.transpose()?))
        };
        let (id, saved) = match found.changes.is_empty() {
            true => journal.store.write(commit)?,
            false => journal.store.write_durably(commit)?,
        };
        if let Some(saved) = saved {
            // A snapshot that came from the store has not been checked for missing content.
            journal.remember(saved.filter(|_| !notes.crashed));
        }
        if !notes.crashed && !found.changes.is_empty() {
            journal.announce_to_all_but(notes.inbox.as_ref(), &notes.parties.own);
        }
        Ok(found.into_recorded(id))
    }

    /// What the open step said it would write.
    fn expected(&self) -> Result<HashMap<PathBuf, Hash>, Error> {
        self.journal.store.read(|db| {
            db.prepare("SELECT path, hash FROM expected")?
                .query_map([], |row| Ok((row.get::<_, StoredPath>(0)?.0, row.get(1)?)))?
                .collect::<Sql<_>>()
        })
    }

    /// After a crash, only a file that holds just what the step said it would write is the agent's.
    fn doubt_unexpected(&self, changes: &mut [Change]) -> Result<(), Error> {
        let expected = self.expected()?;
        for change in changes {
            let is_expected = expected
                .get(&change.path)
                .is_some_and(|&it| change.transition.to.hash() == Some(it));
            change.doubt = if is_expected { Doubt::None } else { Doubt::AfterCrash };
        }
        Ok(())
    }
}

impl OpenStep {
    /// Says what the action is about to write. If Belay then crashes, a file that holds just this
    /// is known to be the agent's work, and is rewound without a question.
    pub fn expect(&self, path: &Path, bytes: &[u8]) -> Result<(), Error> {
        let row = (path_bytes(path), Hash::of(bytes));
        let store = &self.lock.journal.store;
        store.write(|db| db.execute("REPLACE INTO expected VALUES (?, ?)", row).map(drop))
    }

    /// Says what is known of the action, and of the agent's processes that ran beside it. Without
    /// this, all that changed counts as the action's.
    pub fn set_evidence(&mut self, own: Evidence, background: Vec<Evidence>) {
        (self.notes.parties.own, self.notes.parties.background) = (own, background);
    }

    /// Says that the action has left a process running: see [`Lock::catch_up`].
    pub fn note_running(&mut self) {
        self.notes.gaps.push(Gap { path: None, reason: GapReason::StillRunning });
    }

    /// Finishes a step of the whole tree, and begins the next from the same snapshot, so that
    /// nothing can change unseen between them.
    pub fn split(self) -> Result<(Recorded, Self), Error> {
        let Self { lock, step, before, mut notes } = self;
        let inbox = Some(Inbox::open(&lock.journal));
        let recorded = lock.record(&step, &before, &mut notes)?;
        let _scanning = lock.journal.store.lock(SCAN_LOCK)?;
        let before = match before {
            Before::Tree { clock, .. } => {
                Before::tree(&lock.journal, lock.journal.latest()?, clock)
            }
            _ => Before::NotObserved,
        };
        let step = lock.open(step.origin, &before)?;
        Ok((recorded, Self { lock, step, before, notes: Notes { inbox, ..Notes::default() } }))
    }

    /// Takes the snapshot after the action, and records the difference. If this fails, the step
    /// is recorded when the lock is next taken.
    pub fn finish(mut self) -> Result<Recorded, Error> {
        let recorded = self.lock.record(&self.step, &self.before, &mut self.notes)?;
        // The step is safe, and the next one tries again.
        _ = self.lock.trim(&self.step);
        Ok(recorded)
    }
}

/// The first folder on the way to `target` that does not exist, else `target`.
fn outermost_missing(target: &Path) -> &Path {
    let is_missing = |path: &&Path| fs::symlink_metadata(path).is_err_and(|it| is_absence(&it));
    target.ancestors().take_while(is_missing).last().unwrap_or(target)
}
