//! Noting the user's own edits, which are whatever a scan finds changed that no step explains.
//!
//! Edits are not steps, and no rewind to a checkpoint looks at them. They let `past` tell the whole
//! story of a file. A scan may overlap a file tool's step, so an edit can repeat what that step
//! logs. `past` drops such a repeat when it reads the two together.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, Params};

use super::codec::{StoredPath, path_bytes};
use super::compare::{Comparison, Observed};
use super::findings::copy_borrowed;
use super::log::{self, Change, Logged};
use super::rules::IgnoredPaths;
use super::snapshot::Snapshot;
use super::stamp::Stamp;
use super::state::{Hash, State, Transition};
use super::store::Sql;
use super::tree::SavedSnapshot;
use super::{Error, Journal, MAX_LOADED, StepId};
use crate::process;

/// One path that the user has changed.
#[derive(Debug)]
pub struct Edit {
    /// When it changed, in microseconds.
    pub time: i64,
    pub path: PathBuf,
    pub transition: Transition,
}

impl Edit {
    pub fn insert(&self, db: &Connection) -> Sql<()> {
        let Self { time, path, transition: Transition { from, to } } = self;
        let mut insert = db.prepare_cached("INSERT INTO edits VALUES (?, ?, ?, ?)")?;
        insert.execute((time, path_bytes(path), from, to)).map(drop)
    }

    /// The content that the edit needs the store to hold.
    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        [&self.transition.from, &self.transition.to].into_iter().filter_map(State::hash)
    }

    /// The edits that meet the SQL `condition`, oldest first.
    pub fn all(db: &Connection, condition: &str, params: impl Params) -> Sql<Vec<Self>> {
        db.prepare_cached(&format!("SELECT * FROM edits WHERE {condition} ORDER BY time, rowid"))?
            .query_map(params, |row| {
                let (time, StoredPath(path), from, to) = row.try_into()?;
                Ok(Self { time, path, transition: Transition { from, to } })
            })?
            .collect()
    }
}

impl Journal {
    /// The edits that lead from the `saved` snapshot to the new one `after`, with their content
    /// stored. `recorded` are the changes that the caller is about to log as a step, and `last` is
    /// the latest step that had ended when the new scan began.
    ///
    /// Secrets, ignored files and files that are too large to show are left out.
    pub(super) fn find_edits(
        &self,
        saved: &SavedSnapshot,
        after: &Snapshot,
        recorded: &[Change],
        last: StepId,
    ) -> Result<Vec<Edit>, Error> {
        let logged = self.store.read(|db| {
            let has_steps =
                db.prepare_cached("SELECT 1 FROM steps WHERE open IS NULL")?.exists([])?;
            has_steps.then(|| log::changes(db, "s.id > ?", [saved.last_step])).transpose()
        })?;
        // What the user does before the first step is part of where the history starts.
        let Some(logged) = logged else { return Ok(Vec::new()) };
        let comparison = Comparison { before: &saved.snapshot, after, began: None };
        let mut found = differences(comparison);

        // File tools and rewinds write without a scan. The user may have edited such a path before the
        // first of those writes, and after the last.
        let (mut before_steps, mut last_steps) = (Vec::new(), HashMap::new());
        for Logged { step, change, .. } in logged.iter().filter(|it| !it.change.transition.is_git())
        {
            if last_steps.insert(&change.path, *step).is_none() {
                let edit = against(&saved.snapshot, change, &change.transition.from);
                before_steps.extend(edit.map(|it| (it.reversed(), Some(step.0 - 1))));
            }
            found.remove(&change.path);
            // The scan may have read the path before a step that ended meanwhile.
            let edit = against(after, change, &change.transition.to).filter(|_| *step <= last);
            found.extend(edit.map(|it| (change.path.clone(), it)));
        }
        recorded.iter().for_each(|change| _ = found.remove(&change.path));

        let mut all = Vec::from_iter(found.into_values().map(|it| (it, None)).chain(before_steps));
        let mut ignored = IgnoredPaths::new(self.project.roots());
        all.retain(|(it, _)| is_worth_keeping(it) && !ignored.contains(&it.change.path));
        copy_borrowed(self, all.iter_mut().map(|(it, _)| &mut it.change).collect(), comparison)?;

        Ok(with_times(all, |path| last_steps.get(path).copied().unwrap_or(StepId(saved.last_step))))
    }
}

/// Makes edits of what was `found`. One whose time is not known gets its file's, but never a time before
/// the `last_step` that the scan before knew of for that path.
fn with_times(
    found: Vec<(Observed, Option<i64>)>,
    last_step: impl Fn(&PathBuf) -> StepId,
) -> Vec<Edit> {
    // A deletion has no time of its own. If the file was renamed, its new name has one.
    let arrivals =
        found.iter().filter(|(it, time)| it.change.transition.from.is_absent() && time.is_none());
    let now = process::now() / 1000;
    let deleted_at = arrivals.map(|(it, _)| it.new.changed / 1000).min().unwrap_or(now);
    let mut edits = Vec::new();
    for (Observed { change: Change { path, transition, .. }, new, .. }, known) in found {
        let changed = if transition.to.is_absent() { deleted_at } else { new.changed / 1000 };
        let time = known.unwrap_or(changed.min(now).max(last_step(&path).0 + 1));
        edits.push(Edit { time, path, transition });
    }
    edits
}

/// The way from `state` to what `snapshot` has at the path of `change`. `None` if it does not cover that.
fn against(snapshot: &Snapshot, change: &Change, state: &State) -> Option<Observed> {
    let entry = snapshot.entry(&change.path);
    let to = entry.map_or(State::Absent, |entry| entry.state.clone());
    let secret = change.secret || entry.is_some_and(|entry| entry.secret.is_some());
    let found = Change {
        secret,
        ..Change::new(change.path.clone(), Transition { from: state.clone(), to })
    };
    let new = entry.map(|entry| entry.stamp).unwrap_or_default();
    snapshot
        .covers_folder(change.path.parent()?)
        .then_some(Observed { new, ..Observed::untimed(found) })
}

/// The paths that differ, below the folders that both snapshots cover.
fn differences(comparison: Comparison<'_>) -> HashMap<PathBuf, Observed> {
    let (mut shared, others) = (comparison.before.starts(), comparison.after.starts());
    shared.retain(|start| others.contains(start));
    if shared.is_empty() {
        return HashMap::new();
    }
    let is_shared = |path: &Path| shared.iter().any(|start| path.starts_with(start));
    let observed = comparison.changes(&Default::default()).0.into_iter();
    observed
        .filter(|it| is_shared(&it.change.path))
        .map(|it| (it.change.path.clone(), it))
        .collect()
}

fn is_worth_keeping(Observed { change, old, new }: &Observed) -> bool {
    let Transition { from, to } = &change.transition;
    let is_small = |stamp: &Stamp| stamp.size <= MAX_LOADED;
    from != to
        && from.is_known()
        && to.is_known()
        && !change.secret
        && is_small(old)
        && is_small(new)
}
