//! Recording one action.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::codec::{StoredPath, path_bytes};
use super::compare::compare;
use super::disk::{Disk, is_absence};
use super::git::{Head, Repository};
use super::log::{Change, Intent, Step};
use super::snapshot::{Shelf, Snapshot};
use super::state::Hash;
use super::store::Sql;
use super::tree::{Renewed, SCAN_LOCK, Saved};
use super::walk::{Clock, Ignoring};
use super::{Doubt, Error, Gap, GapReason, Lock, Origin, StepId};
use crate::project;
use crate::protocol::FileChange;

/// Where an action may write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    /// A file tool's targets: absolute, with no link among their folders. They are captured
    /// whether ignored or not, with all below them and any missing folders above them.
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
    gaps: Vec<Gap>,
    /// The least doubt of each of its changes.
    doubt: Doubt,
}

#[derive(Debug)]
enum Before {
    Targets(Snapshot),
    Tree { saved: Saved, clock: Option<Clock>, heads: Vec<(Repository, Option<Head>)> },
    NotObserved,
}

impl Before {
    fn tree(saved: Saved, clock: Option<Clock>) -> Self {
        let rules = saved.snapshot.listings.values().filter_map(|it| it.rules.as_ref());
        let repositories = rules.filter_map(|rules| rules.own_repository());
        let heads = repositories.map(|it| (it.clone(), it.head())).collect();
        Self::Tree { saved, clock, heads }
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
        let (step, before) = match scope {
            Scope::Paths(targets) => self.begin_paths(origin, &targets)?,
            Scope::Tree => self.begin_tree(origin)?,
        };
        Ok(OpenStep { lock: self, step, before, notes: Notes::default() })
    }

    fn begin_paths(&self, origin: Origin, targets: &[PathBuf]) -> Result<(Step, Before), Error> {
        let (journal, mut disk) = (&self.journal, Disk::new(&self.journal));
        let mut starts: Vec<_> =
            targets.iter().map(|target| disk.spelling(outermost_missing(target))).collect();
        starts.sort();
        starts.dedup_by(|inner, outer| inner.starts_with(outer));
        let snapshot = journal.scan(&starts, &Snapshot::default(), Ignoring::Nothing)?;
        let step = journal.store.write_durably(|db| {
            snapshot.save(db, Shelf::Targets, None)?;
            Step::open(db, origin, Intent::Paths)
        })?;
        Ok((step, Before::Targets(snapshot)))
    }

    fn begin_tree(&self, origin: Origin) -> Result<(Step, Before), Error> {
        let journal = &self.journal;
        let scanning = journal.refusal().is_none().then(|| journal.wait_to_scan()).transpose()?;
        let renewed = scanning.as_ref().map(|scanning| journal.renew(scanning)).transpose()?;
        let before = match renewed {
            Some(Ok(Renewed { saved, clock })) => Before::tree(saved, Some(clock)),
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
        let before = self.journal.store.read(|db| {
            Ok(match step.intent {
                Intent::Tree => {
                    Before::Tree { saved: Saved::load(db)?, clock: None, heads: vec![] }
                }
                _ => Before::Targets(Snapshot::load(db, Shelf::Targets)?),
            })
        })?;
        let before = match before {
            Before::Targets(targets) if targets.starts().is_empty() => Before::NotObserved,
            Before::Tree { saved, .. } if saved.snapshot.starts().is_empty() => Before::NotObserved,
            known => known,
        };
        self.record(step, &before, &Notes { doubt: Doubt::AfterCrash, ..Notes::default() })
            .map(drop)
    }

    fn record(&self, step: &Step, before: &Before, notes: &Notes) -> Result<Recorded, Error> {
        self.journal.with_reserve(|| self.try_record(step, before, notes))
    }

    fn try_record(&self, step: &Step, before: &Before, notes: &Notes) -> Result<Recorded, Error> {
        let (journal, crashed) = (&self.journal, notes.doubt == Doubt::AfterCrash);
        let doubt = |usual| notes.doubt.max(usual);
        let mut renewal = None;
        let (mut changes, mut gaps) = match before {
            Before::Targets(before) => {
                let after = journal.scan(&before.starts(), before, Ignoring::Nothing)?;
                compare(before, &after, doubt(Doubt::None), None)
            }
            Before::Tree { saved, clock, heads } => {
                let (before, scanning) = (&saved.snapshot, journal.store.lock(SCAN_LOCK)?);
                let after = journal.scan(&before.starts(), before, Ignoring::AsBefore)?;
                let (changes, mut gaps) =
                    compare(before, &after, doubt(Doubt::DuringCommand), clock.as_ref());
                let moved = heads.iter().filter(|(repository, head)| repository.head() != *head);
                gaps.extend(moved.map(|(it, _)| Gap::at(&it.work_tree, GapReason::HeadMoved)));
                renewal = Some((saved, Arc::new(after), scanning));
                (changes, gaps)
            }
            Before::NotObserved => {
                (vec![], vec![Gap { path: None, reason: GapReason::NotObserved }])
            }
        };
        journal.secure(&mut changes)?;
        gaps.extend(changes.iter().filter_map(|it| Some(Gap::at(&it.path, it.transition.gap()?))));
        gaps.extend_from_slice(&notes.gaps);
        gaps.sort();
        if crashed {
            self.acquit_expected(&mut changes)?;
        }

        let commit = |db: &_| {
            step.add(db, &changes, &gaps)?;
            let saved = renewal.as_ref().map(|(saved, after, _)| saved.replace(db, after.clone()));
            Snapshot::default().save(db, Shelf::Targets, None)?;
            db.execute("DELETE FROM expected WHERE true", [])?;
            Ok((step.close(db)?, saved.transpose()?))
        };
        let (id, saved) = match changes.is_empty() {
            true => journal.store.write(commit)?,
            false => journal.store.write_durably(commit)?,
        };
        if let Some(saved) = saved {
            // A snapshot that came from the store has not been checked for missing content.
            journal.remember(saved.filter(|_| !crashed));
        }
        let changes = changes.iter().filter_map(Change::to_file_change).collect();
        Ok(Recorded { step: id, changes, gaps })
    }

    /// What the open step said it would write.
    fn expected(&self) -> Result<HashMap<PathBuf, Hash>, Error> {
        self.journal.store.read(|db| {
            db.prepare("SELECT path, hash FROM expected")?
                .query_map([], |row| Ok((row.get::<_, StoredPath>(0)?.0, row.get(1)?)))?
                .collect::<Sql<_>>()
        })
    }

    /// Lifts the doubt from files that hold just what the step said it would write.
    fn acquit_expected(&self, changes: &mut [Change]) -> Result<(), Error> {
        let expected = self.expected()?;
        for change in changes {
            if expected.get(&change.path).is_some_and(|&it| change.transition.to.hash() == Some(it))
            {
                change.doubt = Doubt::None;
            }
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

    /// Records a gap that no scan can see.
    pub fn note(&mut self, reason: GapReason) {
        self.notes.gaps.push(Gap { path: None, reason });
    }

    /// Casts `doubt` on all that the step finds.
    pub fn doubt(&mut self, doubt: Doubt) {
        self.notes.doubt = doubt;
    }

    /// Finishes a step of the whole tree, and begins the next from the same snapshot, so that
    /// nothing can change unseen between them.
    pub fn split(self) -> Result<(Recorded, Self), Error> {
        let Self { lock, step, before, notes } = self;
        let recorded = lock.record(&step, &before, &notes)?;
        let _scanning = lock.journal.store.lock(SCAN_LOCK)?;
        let before = match before {
            Before::Tree { clock, .. } => Before::tree(lock.journal.latest()?, clock),
            _ => Before::NotObserved,
        };
        let step = lock.open(step.origin, &before)?;
        Ok((recorded, Self { lock, step, before, notes: Notes::default() }))
    }

    /// Takes the snapshot after the action, and records the difference. If this fails, the step
    /// is recorded when the lock is next taken.
    pub fn finish(self) -> Result<Recorded, Error> {
        let recorded = self.lock.record(&self.step, &self.before, &self.notes)?;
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
