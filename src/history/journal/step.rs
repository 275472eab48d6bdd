//! Recording one action as a step.
//!
//! [`Lock::begin`] takes a snapshot and logs the step as open. The caller then runs the action.
//! [`OpenStep::finish`] takes a second snapshot and logs the difference. If the process dies in
//! between, the next process to take the lock finishes the step.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::author::{Inbox, Parties};
use super::clock::Clock;
use super::codec::{StoredPath, path_bytes};
use super::compare::Comparison;
use super::disk::{Disk, is_absence};
use super::findings::Findings;
use super::git::GitStates;
use super::log::{Change, Intent, Step};
use super::scan::Scan;
use super::snapshot::{Snapshot, SnapshotSlot};
use super::state::Hash;
use super::store::Sql;
use super::tree::{Rescanned, SCAN_LOCK, SavedSnapshot};
use super::walk::Pass;
use super::watch::{Extent, Unverified};
use super::{Doubt, Error, Evidence, Gap, GapReason, Journal, Lock, Origin, Reach, StepId, copies};
use crate::process::{self, WriteLog};
use crate::project;
use crate::protocol::FileChange;

/// Where an action may write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    /// Only at a file tool's targets, which are absolute paths with no link among their folders.
    /// The snapshot covers each target, everything below it and any missing folders above it, even
    /// inside a folder that a scan of the project leaves out.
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

/// What is known about a step apart from its snapshots.
#[derive(Debug, Default)]
struct Notes {
    parties: Parties,
    gaps: Vec<Gap>,
    inbox: Option<Inbox>,
    crashed: bool,
}

/// The state from which a step started.
#[derive(Debug)]
enum Before {
    Targets(Snapshot),
    Tree { saved: SavedSnapshot, clock: Option<Clock>, git: GitStates },
    NotObserved,
}

impl Before {
    fn tree(journal: &Journal, saved: SavedSnapshot, clock: Option<Clock>) -> Self {
        Self::Tree { git: GitStates::read(journal, &saved.snapshot), saved, clock }
    }
}

/// What a finished step recorded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Recorded {
    /// The new step. `None` if there was nothing to record.
    pub step: Option<StepId>,
    /// The files and links that the agent changed, sorted by path. Folders are not listed.
    pub changes: Vec<FileChange>,
    pub gaps: Vec<Gap>,
}

impl Lock {
    /// Takes the snapshot before an action. The old content and the intent are durable on return.
    pub fn begin(self, origin: Origin, scope: Scope) -> Result<OpenStep, Error> {
        self.journal.ensure_reserve();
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
        let scanning =
            journal.reason_not_to_scan().is_none().then(|| journal.wait_to_scan()).transpose()?;
        let rescanned = scanning
            .as_ref()
            .map(|scanning| journal.rescan(scanning, Extent::Changed))
            .transpose()?;
        let before = match rescanned {
            Some(Ok(Rescanned { saved, clock })) => Before::tree(journal, saved, Some(clock)),
            _ => Before::NotObserved,
        };
        Ok((self.open(origin, &before)?, before))
    }

    fn open(&self, origin: Origin, before: &Before) -> Result<Step, Error> {
        let intent =
            if matches!(before, Before::Tree { .. }) { Intent::Tree } else { Intent::Paths };
        self.journal.store.write_durably(|db| Step::open(db, origin, intent))
    }

    /// Finishes a step that was left open, by comparing its first snapshot with the disk as it is
    /// now.
    pub(super) fn recover_action(&self, step: &Step) -> Result<(), Error> {
        self.expected()?.keys().for_each(|path| project::remove_unfinished(path));
        // If this process opened the step, its cached snapshot still has the content of secrets,
        // which the stored snapshot lacks.
        let cached = self.journal.cached()?;
        let before = self.journal.store.read(|db| {
            Ok(match step.intent {
                Intent::Tree => {
                    let saved = cached.map_or_else(|| SavedSnapshot::load(db), Ok)?;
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
        let (journal, mut to_save, mut edits) = (&self.journal, None, Vec::new());
        let mut found = match before {
            Before::Targets(before) => {
                let after = &journal.scan(&before.starts(), before, Pass::After)?.snapshot;
                // A file tool runs so briefly that every change to its targets counts as the
                // tool's.
                let writes = WriteLog::unknown(step.id.0 * 1000..process::now());
                notes.parties.own = Evidence::of_paths(before.starts(), writes);
                let comparison = Comparison { before, after, began: None };
                let mut found = Findings::of(journal, comparison, &notes.parties, None)?;
                copies::trace_beyond_targets(journal, &mut found.changes, after)?;
                found
            }
            Before::Tree { saved, clock, git } => {
                let (before, scanning) = (&saved.snapshot, journal.store.lock(SCAN_LOCK)?);
                let earlier = journal.cache().unverified.clone();
                let Scan { snapshot: after, extent, .. } = journal.scan_project(
                    &scanning,
                    &before.starts(),
                    before,
                    Pass::After,
                    Extent::Changed,
                )?;
                let own = &notes.parties.own;
                if let Some(began) =
                    clock.as_ref().filter(|_| extent == Extent::Changed && own.may_write())
                {
                    let first = || Unverified::new(step.origin.clone());
                    journal.cache().unverified.get_or_insert_with(first).add(began, &own.writes);
                }
                let others = notes.inbox.as_ref().map(|inbox| inbox.read(journal.project.roots()));
                notes.parties.others = others.unwrap_or_default();
                let comparison = Comparison { before, after: &after, began: clock.as_ref() };
                let mut found =
                    Findings::of(journal, comparison, &notes.parties, earlier.as_ref())?;
                let git_now = GitStates::read(journal, &after);
                found.add_git(git, &git_now, &notes.parties);
                journal.cache().git = Some(git_now);
                edits = journal.find_edits(saved, &after, &found.changes, step.id)?;
                to_save = Some((saved, after, scanning));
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
            edits.iter().try_for_each(|edit| edit.insert(db))?;
            let saved = to_save.as_ref().map(|(saved, after, _)| saved.replace(db, after.clone()));
            Snapshot::default().save(db, SnapshotSlot::Targets, None)?;
            db.prepare_cached("DELETE FROM expected WHERE true")?.execute([])?;
            Ok((step.close(db, branch.as_deref())?, saved.transpose()?))
        };
        let (id, saved) = match found.changes.is_empty() {
            true => journal.store.write(commit)?,
            false => journal.store.write_durably(commit)?,
        };
        if let Some(saved) = saved {
            // After a crash, the snapshot may have come from the store without a check for missing
            // content, so it is not cached.
            journal.cache_snapshot(saved.filter(|_| !notes.crashed));
        }
        if !notes.crashed && !found.changes.is_empty() {
            journal.announce_to_all_but(notes.inbox.as_ref(), &notes.parties.own);
        }
        Ok(found.into_recorded(id))
    }

    /// The hashes that the open step announced through [`OpenStep::expect`], by path.
    fn expected(&self) -> Result<HashMap<PathBuf, Hash>, Error> {
        self.journal.store.read(|db| {
            db.prepare("SELECT path, hash FROM expected")?
                .query_map([], |row| Ok((row.get::<_, StoredPath>(0)?.0, row.get(1)?)))?
                .collect::<Sql<_>>()
        })
    }

    /// Gives [`Doubt::AfterCrash`] to every change of a crashed step, except where the file holds
    /// exactly the content that the step announced.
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
    /// Announces that the action is about to write `bytes` to `path`. If Belay then crashes, a file
    /// with exactly this content is known to be the agent's work, and is rewound without
    /// confirmation.
    pub fn expect(&self, path: &Path, bytes: &[u8]) -> Result<(), Error> {
        let row = (path_bytes(path), Hash::of(bytes));
        let store = &self.lock.journal.store;
        store.write(|db| db.execute("REPLACE INTO expected VALUES (?, ?)", row).map(drop))
    }

    /// Sets the evidence about the action itself, and about the agent's background processes.
    /// Without evidence, every change counts as the action's.
    pub fn set_evidence(&mut self, own: Evidence, background: Vec<Evidence>) {
        (self.notes.parties.own, self.notes.parties.background) = (own, background);
    }

    /// Whether the step is of [`Scope::Tree`].
    pub fn spans_project(&self) -> bool {
        self.notes.inbox.is_some()
    }

    /// Gives the step another label, for an action that was not known when the step began.
    pub fn set_label(&mut self, label: String) {
        self.step.origin.label = label;
    }

    /// Notes that the action has left a process running. [`Lock::catch_up`] records what that
    /// process changes later.
    pub fn note_running(&mut self) {
        self.notes.gaps.push(Gap { path: None, reason: GapReason::StillRunning });
    }

    /// Finishes a step of [`Scope::Tree`], and begins the next step from the same snapshot, so that
    /// no change can fall between the two.
    pub fn split(self) -> Result<(Recorded, Self), Error> {
        let Self { lock, step, before, mut notes } = self;
        let inbox = Some(Inbox::open(&lock.journal));
        let recorded = lock.record(&step, &before, &mut notes)?;
        let _scanning = lock.journal.store.lock(SCAN_LOCK)?;
        let before = match before {
            Before::Tree { clock, .. } => {
                Before::tree(&lock.journal, lock.journal.stored_snapshot()?, clock)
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
        // A failed eviction loses nothing: the step is already recorded, and the next step evicts
        // again.
        _ = self.lock.enforce_cap(&self.step);
        Ok(recorded)
    }
}

/// The outermost ancestor of `target` that does not exist, or `target` itself if its folder exists.
fn outermost_missing(target: &Path) -> &Path {
    let is_missing = |path: &&Path| fs::symlink_metadata(path).is_err_and(|it| is_absence(&it));
    target.ancestors().take_while(is_missing).last().unwrap_or(target)
}
