//! Recording what the agent's background processes change between its steps.
//!
//! The Belay that started the processes *catches up*, which means that it scans the project and
//! records their changes as a step. It does so every few seconds, before each of its steps, and
//! when the processes end. Until they end, the step that started them has a
//! [`GapReason::StillRunning`].

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::author::Parties;
use super::compare::{Comparison, Observed};
use super::findings::Findings;
use super::git::GitStates;
use super::log::{self, Change, Intent, Step};
use super::scan::Scan;
use super::tree::SCAN_LOCK;
use super::walk::Pass;
use super::watch::{Extent, Unverified};
use super::{Doubt, Error, Evidence, GapReason, Journal, Lock, Origin, Recorded};
use crate::process::{Nanos, WriteLog};

impl Lock {
    /// Scans the project, and records as one step what `processes` have changed since the last
    /// scan. A full scan also records what earlier commands wrote without the watcher's knowledge.
    pub fn catch_up(
        &self,
        origin: Origin,
        processes: Vec<Evidence>,
        extent: Extent,
    ) -> Result<Recorded, Error> {
        let journal = &self.journal;
        let scanning = journal.store.lock(SCAN_LOCK)?;
        let saved = journal.stored_snapshot()?;
        // Compare with this process's own snapshot, since one that another Belay stored may already
        // include the processes' changes.
        let own = journal.cache().latest.clone().unwrap_or_else(|| saved.clone());
        let before = &own.snapshot;
        if journal.reason_not_to_scan().is_some()
            || before.starts() != sorted(journal.project.roots())
        {
            return Ok(Recorded::default());
        }
        let unverified = journal.cache().unverified.clone();
        let roots = journal.project.roots();
        let Scan { snapshot: after, clock, .. } =
            journal.scan_project(&scanning, roots, &saved.snapshot, Pass::After, extent)?;
        let began =
            processes.iter().map(|it| it.writes.start()).min().map(|start| clock.earlier(start));
        let comparison = Comparison { before, after: &after, began: began.as_ref() };
        let mut observed = comparison.changes(&HashSet::new()).0;
        journal.subtract_logged_changes(&mut observed, own.last_step)?;

        let missed = unverified.map(|it| mark_missed(&mut observed, &it)).unwrap_or_default();
        if processes.is_empty() {
            observed.retain(|it| missed.binary_search(&it.change.path).is_ok());
        }
        let own = Evidence::of_paths(missed, WriteLog::unknown(0..Nanos::MAX));
        let parties = Parties { own, background: processes, others: Vec::new() };
        let mut found = Findings::among(journal, observed, comparison, &parties)?;
        let git = journal.cache().git.take().filter(|_| !parties.background.is_empty());
        let now = GitStates::read(journal, &after);
        if let Some(before) = git {
            found.add_git(&before, &now, &parties);
        }
        journal.cache().git = Some(now);

        let last = journal.store.read(Step::last_closed)?;
        let edits = journal.find_edits(&saved, &after, &found.changes, last)?;
        let branch = journal.branch();
        let (step, saved) = journal.store.write(|db| {
            edits.iter().try_for_each(|edit| edit.insert(db))?;
            let step = (!found.changes.is_empty())
                .then(|| Step::open(db, origin, Intent::Tree))
                .transpose()?;
            if let Some(step) = &step {
                step.add(db, &found.changes, &[])?;
                step.add_commits(db, &found.commits)?;
                step.close(db, branch.as_deref())?;
            }
            Ok((step, saved.replace(db, after)?))
        })?;
        journal.cache_snapshot(saved);
        drop(scanning);
        if let Some(step) = &step {
            _ = self.enforce_cap(step);
        }
        Ok(found.into_recorded(step.map(|step| step.id)))
    }
}

impl Journal {
    /// Removes this Belay's [`GapReason::StillRunning`] gaps. Call this once all its background
    /// processes have ended and their changes are recorded.
    pub fn clear_running_gaps(&self) -> Result<(), Error> {
        let sql = "DELETE FROM gaps WHERE reason = ? AND step IN (SELECT id FROM steps WHERE process = ?)";
        let values = (GapReason::StillRunning, std::process::id());
        self.store.write(|db| db.execute(sql, values).map(drop))
    }

    /// Asks each Belay that has background processes in this project to catch up now. Returns the
    /// request files, each of which its Belay removes after catching up.
    pub fn request_background_changes(&self) -> Result<Vec<PathBuf>, Error> {
        let sql = "SELECT DISTINCT process FROM gaps JOIN steps ON id = step WHERE reason = ?";
        let processes: Vec<i32> = self.store.read(|db| {
            db.prepare(sql)?.query_map([GapReason::StillRunning], |row| row.get(0))?.collect()
        })?;
        let requests =
            processes.into_iter().filter(|&it| log::is_alive(it)).map(|it| self.request_to(it));
        Ok(requests.filter(|request| fs::File::create(request).is_ok()).collect())
    }

    /// The file that others create to ask this process to catch up. This process must remove the
    /// file after catching up.
    pub fn catch_up_request(&self) -> PathBuf {
        self.request_to(std::process::id())
    }

    fn request_to(&self, process: impl std::fmt::Display) -> PathBuf {
        self.folder().join(format!("catch-up-{process}"))
    }

    /// Removes from `observed` what the steps after `last_step` have already recorded. A path that
    /// a file tool, a rewind or another Belay's command changed is compared with the state that
    /// this step left.
    fn subtract_logged_changes(
        &self,
        observed: &mut Vec<Observed>,
        last_step: i64,
    ) -> Result<(), Error> {
        let since = self.store.read(|db| log::changes(db, "s.id > ?", [last_step]))?;
        let since = since.iter().map(|it| &it.change).filter(|change| !change.doubt.is_exempt());
        let left = HashMap::<&Path, &Change>::from_iter(since.map(|it| (&*it.path, it)));
        observed.retain_mut(|Observed { change, old, .. }| {
            let Some(earlier) = left.get(change.path.as_path()) else { return true };
            (change.transition.from, old.inode) = (earlier.transition.to.clone(), 0);
            change.transition.from != change.transition.to && earlier.transition.opaque().is_none()
        });
        Ok(())
    }
}

/// The files that one of `commands` may have written without an event. They are sorted, as
/// `observed` is.
fn mark_missed(observed: &mut [Observed], commands: &Unverified) -> Vec<PathBuf> {
    let mark = |Observed { change, .. }: &mut Observed| {
        change.doubt = change.doubt.max(Doubt::DuringCommand);
        change.path.clone()
    };
    observed.iter_mut().filter(|it| commands.may_have_made(it)).map(mark).collect()
}

fn sorted(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths = paths.to_vec();
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}
