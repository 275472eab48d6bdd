//! Landing: merging the work of worktrees into the checkout that they were made from.
//!
//! [`Lander::new`] finds the work, and describes it as offers. The user's picks among those go to
//! [`Lander::land`], which hands them to the journal's planner. So a landing is merged, written and
//! recovered exactly as a rewind is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Worktree;
use super::offer::{MARKERS, OVERLAP, base_text, has_markers, incoming, offer, plain_text};
use super::start::{self, Side, Start};
use super::work::{Change, Work};
use crate::history::journal::{
    Choices, Left, LeftReason, Lock, Origin, Outcome, Stamp, State, Version, merge_marking,
};
use crate::history::rewind::History;
use crate::protocol::{FileChange, LandSpec, Offer, OfferedFile, Pick};
use crate::util::text;

/// The work of some worktrees of one checkout, as it was when it was found.
#[derive(Debug, Clone)]
pub struct Lander {
    /// The history of the checkout in which the work lands.
    pub project: History,
    /// One for each of the `works`.
    pub offers: Vec<Offer>,
    works: Vec<Work>,
    /// For each worktree that is left out, why its work could not be found.
    pub failures: Vec<String>,
}

/// What a landing did.
#[derive(Debug, Default)]
pub struct Landed {
    pub files: Vec<FileChange>,
    /// The files that could not land, by their paths from the root, each with the reason.
    pub left: Vec<(PathBuf, String)>,
}

impl Landed {
    /// A sentence for each file that could not land.
    pub fn shortfalls(&self) -> impl Iterator<Item = String> {
        let name = |name: &Path| text::file_name(&name.to_string_lossy());
        self.left.iter().map(move |(it, reason)| format!("Left {} as it is: {reason}.", name(it)))
    }
}

impl Lander {
    /// Finds the work of `worktrees`. The paths in `also` count as work even if git ignores them.
    /// This fails only if it does for every worktree. None can be removed while the result lives.
    pub fn new(history: &History, worktrees: &[Worktree], also: &[PathBuf]) -> Result<Self> {
        let root = &worktrees.first().context("there is no worktree to land")?.record.project;
        let is_alike = worktrees.iter().all(|it| it.record.project == *root);
        ensure!(
            is_alike,
            "those worktrees were made from different folders, so land them one by one"
        );
        let project = history.of_checkout(root)?;
        let (mut offers, mut works, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for worktree in worktrees {
            let work = worktree.held().and_then(|it| it.work(&project, also));
            match work.and_then(|work| Ok((offer(&project, &work)?, work))) {
                Ok((offer, work)) => {
                    offers.push(offer);
                    works.push(work);
                }
                Err(error) => errors.push(error),
            }
        }
        if works.is_empty() {
            return Err(errors.remove(0));
        }
        Ok(Self {
            project,
            offers,
            works,
            failures: errors.iter().map(|error| format!("{error:#}")).collect(),
        })
    }

    /// The offers that `picks` are from. A single offer counts even if nothing is picked from it.
    pub fn used(&self, picks: &[Pick]) -> Vec<&Offer> {
        let is_used =
            |index| self.offers.len() == 1 || picks.iter().any(|pick| pick.offer == index);
        self.offers
            .iter()
            .enumerate()
            .filter(|&(index, _)| is_used(index))
            .map(|(_, offer)| offer)
            .collect()
    }

    /// The title of the conversation that worked in the worktree of the first of `picks`.
    pub fn task(&self, picks: &[Pick]) -> Result<Option<String>> {
        let work = &self.works[picks.first().map_or(0, |pick| pick.offer)];
        let Some(id) = work.worktree.conversation(&self.project)? else { return Ok(None) };
        Ok(self.project.store.summary(&id)?.map(|summary| summary.title))
    }

    pub(super) fn work(&self) -> &Work {
        &self.works[0]
    }

    /// Merges `picks` into the project as it is now, as one step. `lock` is the project's.
    pub fn land(&self, lock: &Lock, picks: &[Pick], origin: Origin) -> Result<Landed> {
        let root = self.works[0].worktree.project_root()?;
        let chosen = self.chosen(picks)?;
        let Outcome { step, restored, left, .. } =
            apply(&self.project, lock, &chosen, picks, origin)?;

        let is_left = |name: &Path| left.iter().any(|it| it.path == root.join(name));
        for (work, changes) in self.works.iter().zip(&chosen) {
            let landed = changes.iter().filter(|change| !is_left(&change.name));
            if let Some(step) = step.filter(|_| !changes.is_empty()) {
                let starts = landed.map(|change| (change.name.as_path(), &change.to));
                Start::of(&work.worktree)?.advance(Side::Project, step, starts)?;
            }
        }
        let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        let reason = |it: LeftReason| {
            if it == LeftReason::Overlap { OVERLAP.to_owned() } else { it.to_string() }
        };
        let failed = left.into_iter().map(|Left { path, reason: why }| (name(&path), reason(why)));
        Ok(Landed { files: restored, left: failed.chain(self.held_back(picks)).collect() })
    }

    /// Merges `picks` into `copy`, a worktree of the project, to try the result there.
    pub fn land_in_copy(&self, copy: &History, picks: &[Pick]) -> Result<()> {
        let lock = copy.journal.try_lock()?.context("the copy is in use")?;
        apply(copy, &lock, &self.chosen(picks)?, picks, Origin::of_landing("Land".to_owned()))
            .map(drop)
    }

    /// The files with an obstacle that are not among `picks`, each with that obstacle. Of several
    /// offers, only those count from which something is picked.
    pub fn held_back(&self, picks: &[Pick]) -> Vec<(PathBuf, String)> {
        let picked = HashSet::<&Path>::from_iter(picks.iter().map(|pick| pick.name.as_path()));
        let files = self
            .used(picks)
            .into_iter()
            .flat_map(|offer| &offer.files)
            .filter(|it| !picked.contains(&*it.name));
        let held = files.filter_map(|file| Some((file.name.clone(), file.obstacle.clone()?)));
        BTreeSet::from_iter(held).into_iter().collect()
    }

    /// What lands if the user changes no tick: the first offer, as far as `spec` says nothing else.
    pub fn picks_for(&self, spec: &LandSpec) -> Result<Vec<Pick>> {
        let files = &self.offers[0].files;
        for (flag, given) in [("--keep", &spec.keep), ("--also", &spec.also)] {
            let unknown =
                given.iter().find(|path| !files.iter().any(|file| file.name.starts_with(path)));
            if let Some(path) = unknown {
                bail!("{flag} {}: this landing would not change it", path.display());
            }
        }
        let pick = |file: &OfferedFile| {
            let is_forced = spec.also.iter().any(|path| file.name.starts_with(path));
            let overrides = file.obstacle.is_some();
            (!spec.leaves_out(&file.name) && (!overrides || is_forced))
                .then(|| Pick { overrides, ..Pick::whole(0, file.name.clone()) })
        };
        Ok(files.iter().filter_map(pick).collect())
    }

    /// The files of the one worktree whose overlaps its agent could resolve.
    pub fn resolvable(&self) -> Vec<&Path> {
        let changes =
            self.work().changes.iter().filter(|it| has_markers(it) || self.marked(it).is_some());
        changes.map(|change| change.name.as_path()).collect()
    }

    /// Merges the project's edits into each overlapping text file of the one worktree, with both sides
    /// of each overlap between markers. `own` is the worktree's history, and `lock` its lock.
    ///
    /// The project's version becomes the file's start, so the resolved file lands cleanly.
    pub fn mark_overlaps(
        &self,
        own: &History,
        lock: &Lock,
        origin: Origin,
    ) -> Result<Vec<FileChange>> {
        let changes = self.work().changes.iter().filter(|change| !has_markers(change));
        let (marked, starts): (Vec<_>, Vec<_>) =
            changes.filter_map(|change| self.marked(change)).unzip();
        let Outcome { step, restored, .. } =
            apply(own, lock, std::slice::from_ref(&marked), &[], origin)?;
        if let Some(step) = step {
            let names = marked.iter().map(|change| change.name.as_path());
            Start::of(&self.work().worktree)?.advance(Side::Worktree, step, names.zip(&starts))?;
        }
        Ok(restored)
    }

    /// If `change` overlaps the project's edits, returns the change that puts markers in the
    /// worktree's file, and the project's version.
    fn marked(&self, change: &Change) -> Option<(Change, Version)> {
        let path = self.project.project.root().join(&change.name);
        let State::File { mode, .. } = change.to.state else { return None };
        let now = start::read(&path, Stamp::at(&path)?).ok()?;
        let base = base_text(change)?;
        let merged = merge_marking(base, plain_text(&now)?, plain_text(&change.to)?, MARKERS);
        let (from, to) = (change.to.clone(), Version::in_memory(merged.bytes, mode));
        (merged.conflict && !change.is_secret).then(|| (Change { from, to, ..change.clone() }, now))
    }

    /// For each worktree, the changes that `picks` stand for, with the folders that come and go along.
    fn chosen(&self, picks: &[Pick]) -> Result<Vec<Vec<Change>>> {
        let mut chosen = Vec::new();
        for (index, (work, offer)) in self.works.iter().zip(&self.offers).enumerate() {
            let own = picks.iter().filter(|pick| pick.offer == index);
            let own =
                HashMap::<&Path, &Pick>::from_iter(own.map(|pick| (pick.name.as_path(), pick)));
            let offered =
                HashSet::<&Path>::from_iter(offer.files.iter().map(|file| file.name.as_path()));
            ensure!(own.keys().all(|name| offered.contains(name)), "a picked file is not on offer");
            let above = HashSet::<&Path>::from_iter(own.keys().flat_map(|name| name.ancestors()));
            let choose = |change: &Change| match (own.get(&*change.name), &change.to.state) {
                (Some(Pick { part: Some(part), .. }), &State::File { mode, .. }) => Some(Change {
                    to: Version::in_memory(part.content.clone(), mode),
                    ..change.clone()
                }),
                (Some(Pick { part: Some(_), .. }), _) => None,
                (Some(_), _) => Some(change.clone()),
                (None, _) => (above.contains(&*change.name) && !offered.contains(&*change.name))
                    .then(|| change.clone()),
            };
            chosen.push(work.changes.iter().filter_map(choose).collect());
        }
        Ok(chosen)
    }
}

fn apply(
    history: &History,
    lock: &Lock,
    sets: &[Vec<Change>],
    picks: &[Pick],
    origin: Origin,
) -> Result<Outcome> {
    let sets = Vec::from_iter(sets.iter().map(|changes| incoming(history, changes)));
    let overriding = picks.iter().filter(|pick| pick.overrides);
    let confirm = overriding.map(|pick| history.project.root().join(&pick.name)).collect();
    let choices = Choices { confirm, ..Choices::default() };
    Ok(lock.apply(&history.journal.plan_incoming(&sets)?, &choices, origin)?)
}
