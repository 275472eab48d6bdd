//! Working out what a step records, from its two snapshots and the evidence: the changes, their
//! sources and authors, and the content to store.

use std::collections::BTreeSet;

use super::author::Parties;
use super::compare::{Comparison, Observed};
use super::git::{GitStates, GitStep};
use super::log::Change;
use super::state::{Hash, State};
use super::store::put_blob;
use super::watch::Unverified;
use super::{Error, Gap, GapReason, Journal, Reach, Recorded, StepId, copies, sqlite};

/// What the agent did in one step. The content that is needed to reverse the changes is already in
/// the store.
#[derive(Debug, Default)]
pub struct Findings {
    /// The changes to files, sorted by path, followed by the changes to git's state.
    pub changes: Vec<Change>,
    pub gaps: Vec<Gap>,
    /// The commits that the action made.
    pub commits: Vec<String>,
}

impl Findings {
    /// What the `parties` did between the two snapshots. `earlier` are the commands before them that only
    /// the watcher has followed.
    pub fn of(
        journal: &Journal,
        comparison: Comparison<'_>,
        parties: &Parties,
        earlier: Option<&Unverified>,
    ) -> Result<Self, Error> {
        let own = &parties.own;
        let (mut observed, mut gaps) = comparison.changes(&own.targets);
        // A write that the watcher missed can turn up here although it is older than the action. It is
        // left out as the user's own, unless an earlier command was writing at that time.
        let is_older = |it: &Observed| {
            it.is_in_place() && comparison.began.is_some_and(|began| it.new.changed < began.start())
        };
        observed.retain(|it| !is_older(it) || earlier.is_some_and(|all| all.may_have_made(it)));
        gaps.retain(|_| own.reach != Reach::Nothing);
        Ok(Self { gaps, ..Self::among(journal, observed, comparison, parties)? })
    }

    /// Like [`Self::of`], for changes that the caller has already found. The result has no gaps.
    pub fn among(
        journal: &Journal,
        mut observed: Vec<Observed>,
        comparison: Comparison<'_>,
        parties: &Parties,
    ) -> Result<Self, Error> {
        let own = &parties.own;
        let outside = own.creations.iter().filter(|path| !journal.project.contains(path));
        journal.cache().made_outside.extend(outside.cloned());
        let made_outside = journal.cache().made_outside.clone();
        copies::trace(&mut observed, comparison, own, &made_outside);

        copy_borrowed(journal, observed.iter_mut().map(|it| &mut it.change).collect(), comparison)?;
        let mut changes = parties.attribute(journal, &observed, comparison);
        sqlite::complete(&mut changes, &observed, comparison);
        copy_borrowed(
            journal,
            changes.iter_mut().filter(|it| it.transition.is_context()).collect(),
            comparison,
        )?;
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        store_secrets(journal, &mut changes, comparison)?;
        Ok(Self { changes, ..Self::default() })
    }

    pub fn add_git(&mut self, before: &GitStates, after: &GitStates, parties: &Parties) {
        let GitStep { changes, gaps, commits } = before.changes(after, &mut self.changes, parties);
        self.changes.extend(changes);
        self.gaps.extend(gaps);
        self.commits = commits;
    }

    pub fn into_recorded(self, step: Option<StepId>) -> Recorded {
        let agents = self.changes.iter().filter(|change| !change.doubt.is_exempt());
        let losses = agents.filter_map(|it| Some(Gap::at(&it.path, it.transition.gap()?)));
        let gaps = BTreeSet::from_iter(losses.chain(self.gaps)).into_iter().collect();
        Recorded {
            step,
            changes: self.changes.iter().filter_map(Change::to_file_change).collect(),
            gaps,
        }
    }
}

/// Copies the borrowed content of `changes` into the store, so that no step depends on git. Content
/// that cannot be read is marked as lost.
pub fn copy_borrowed(
    journal: &Journal,
    changes: Vec<&mut Change>,
    comparison: Comparison<'_>,
) -> Result<(), Error> {
    // A secret that git tracks could be read from the borrowed objects, and must not be copied into
    // the database.
    let plain_hashes = |Change { path, transition, secret, .. }: &Change| {
        let was_plain = || comparison.before.entry(path).is_some_and(|old| old.secret.is_none());
        [
            transition.from.hash().filter(|_| !secret || was_plain()),
            transition.to.hash().filter(|_| !secret),
        ]
    };
    let mut lacking =
        journal.store.lacking(changes.iter().flat_map(|it| plain_hashes(it)).flatten())?;
    journal.borrowed().read(&lacking.clone(), |hash, bytes| {
        lacking.remove(&hash);
        journal.store.write(|db| put_blob(db, hash, &bytes))
    })?;
    for change in changes.into_iter().filter(|change| !change.secret) {
        for state in [&mut change.transition.from, &mut change.transition.to] {
            if state.hash().is_some_and(|hash| lacking.contains(&hash)) {
                *state = State::Uncaptured(GapReason::Lost);
            }
        }
    }
    Ok(())
}

/// Stores the old content of the secrets that the step changed or removed, which until now was only
/// in memory.
///
/// The new content of a changed secret is stored too, as the base for a merge with later edits. A
/// newly created secret is stored only if the step removed a file, since that file may have been
/// renamed to the secret.
fn store_secrets(
    journal: &Journal,
    changes: &mut [Change],
    comparison: Comparison<'_>,
) -> Result<(), Error> {
    let store = &journal.store;
    let has_removal =
        changes.iter().any(|it| it.transition.from.is_leaf() && it.transition.to.is_absent());
    for Change { path, transition, .. } in changes.iter_mut().filter(|change| change.secret) {
        let old = transition.from.hash();
        if old == transition.to.hash() || (old.is_none() && !has_removal) {
            continue;
        }
        let [before, after] =
            [comparison.before, comparison.after].map(|snapshot| snapshot.entry(path));
        let held = [before, after].into_iter().flatten().filter_map(|entry| entry.secret_content());
        let mut stored = Vec::new();
        for content in held {
            store.secrets().put(content).map_err(|error| store.io_error(error))?;
            stored.push(Hash::of(content));
        }
        // After a crash, the old content is no longer in memory.
        if old.is_some_and(|old| !stored.contains(&old))
            && journal.verify(path, &transition.from.clone().into()).is_err()
        {
            transition.from = State::Uncaptured(GapReason::Sensitive);
        }
    }
    Ok(())
}
