//! Landing: merging the work of worktrees into the checkout that they were made from.
//!
//! [`Lander::new`] finds the work, and describes it as offers. The user's picks among those go to
//! [`Lander::land`], which hands them to the journal's planner. So a landing is merged, written and
//! recovered exactly as a rewind is.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Worktree;
use super::start::{self, Side, Start};
use super::work::{Change, Work};
use crate::history::journal::{
    Body, Choices, Content, Incoming, Left, LeftReason, Lock, Origin, Outcome, Stamp, State,
    Version, merge, merge_marking,
};
use crate::history::rewind::{Changed, History};
use crate::project::diff::Diff;
use crate::protocol::{FileChange, LandSpec, Offer, OfferedFile, Pick};
use crate::util::text;

/// The lines around the two sides of an overlap that is left for the agent to resolve.
const MARKERS: [&str; 3] = ["<<<<<<< the project", "=======", ">>>>>>> this worktree"];
const OVERLAP: &str = "the project's own changes overlap it";
/// Once an offer holds this much content, its further files are listed without theirs.
const MAX_SHOWN: usize = 16 << 20;
/// In a file with more hunks than this, all are taken to overlap if any does.
const MAX_HUNKS_TRIED: usize = 200;

/// The work of some worktrees of one checkout, as it was when it was found.
#[derive(Debug, Clone)]
pub struct Lander {
    /// The history of the checkout in which the work lands.
    pub project: History,
    /// One for each of the `works`.
    pub offers: Vec<Offer>,
    works: Vec<Work>,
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
    pub fn new(history: &History, worktrees: &[Worktree], also: &[PathBuf]) -> Result<Self> {
        let root = &worktrees.first().context("there is no worktree to land")?.record.project;
        let is_alike = worktrees.iter().all(|it| it.record.project == *root);
        ensure!(
            is_alike,
            "those worktrees were made from different folders, so land them one by one"
        );
        let project = history.of_checkout(root)?;
        let works =
            worktrees.iter().map(|it| it.work(&project, also)).collect::<Result<Vec<_>>>()?;
        let offers = works.iter().map(|work| offer(&project, work)).collect::<Result<_>>()?;
        Ok(Self { project, offers, works })
    }

    pub(super) fn work(&self) -> &Work {
        &self.works[0]
    }

    /// Merges `picks` into the project as it is now, as one step. `lock` is the project's.
    pub fn land(&self, lock: &Lock, picks: &[Pick], origin: Origin) -> Result<Landed> {
        let root = self.project.project.root();
        ensure!(
            root.is_dir(),
            "the project's folder, {}, has gone. If it has moved, run Belay there once",
            root.display()
        );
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
        let is_used =
            |index| self.offers.len() == 1 || picks.iter().any(|pick| pick.offer == index);
        let offers = self.offers.iter().enumerate().filter(|&(index, _)| is_used(index));
        let files =
            offers.flat_map(|(_, offer)| &offer.files).filter(|it| !picked.contains(&*it.name));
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
        let base = plain_text(&change.from).or(change.from.state.is_absent().then_some(&[]))?;
        let merged = merge_marking(base, plain_text(&now)?, plain_text(&change.to)?, MARKERS);
        let (from, to) = (change.to.clone(), Version::in_memory(merged.bytes, mode));
        (merged.conflict && !self.project.project.is_sensitive(&path))
            .then(|| (Change { from, to, ..change.clone() }, now))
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

fn incoming(history: &History, changes: &[Change]) -> Vec<Incoming> {
    let incoming = |Change { name, from, to, .. }: &Change| Incoming {
        path: history.project.root().join(name),
        from: from.clone(),
        to: to.clone(),
    };
    changes.iter().map(incoming).collect()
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

/// Describes the part of `work` that `project` does not have yet.
fn offer(project: &History, work: &Work) -> Result<Offer> {
    let plan = project.journal.plan_incoming(&[incoming(project, &work.changes)])?;
    let held = |is_held: bool, reason: String| is_held.then_some(reason);
    let planned = plan.files.iter().map(|file| {
        (
            &file.path,
            held(file.overlap, OVERLAP.to_owned())
                .or(held(file.needs_confirmation(), file.doubt.to_string())),
        )
    });
    let blocked =
        plan.gaps.iter().filter_map(|gap| Some((gap.path.as_ref()?, Some(gap.reason.to_string()))));
    let mut obstacles = HashMap::<&PathBuf, Option<String>>::from_iter(planned.chain(blocked));

    let (mut files, mut shown) = (Vec::new(), 0);
    for change in &work.changes {
        let path = project.project.root().join(&change.name);
        let Some(obstacle) = obstacles.remove(&path) else { continue };
        let content = |version: &Version| match &version.state {
            State::File { .. } if shown > MAX_SHOWN => Ok(Content::Unknown),
            _ => project.journal.content(&path, version, project.project.is_sensitive(&path)),
        };
        let Changed { kind, before, after, caveat, .. } =
            Changed::new(path.clone(), &content(&change.from)?, &content(&change.to)?);
        shown += [&before, &after].into_iter().flatten().map(|bytes| bytes.len()).sum::<usize>();
        let overlapping =
            obstacle.as_ref().and_then(|_| overlapping_hunks(change, &path)).unwrap_or_default();
        let obstacle =
            obstacle.or(held(has_markers(change), "it still has conflict markers".to_owned()));
        files.push(OfferedFile {
            name: change.name.clone(),
            kind,
            before,
            after,
            caveat,
            obstacle,
            overlapping,
        });
    }
    Ok(Offer {
        worktree: work.worktree.id.clone(),
        attempt: work.worktree.record.race.as_ref().map(|race| race.attempt.clone()),
        files,
        ignored: work.ignored.iter().map(|name| name.to_string_lossy().into_owned()).collect(),
    })
}

/// The hunks of `change` that cannot be merged into the file at `path`. `None` if there is no telling.
fn overlapping_hunks(change: &Change, path: &Path) -> Option<Vec<usize>> {
    let now = start::read(path, Stamp::at(path)?).ok()?;
    let (base, now) = (plain_text(&change.from)?, plain_text(&now)?);
    let diff = Diff::new(Some(base), Some(plain_text(&change.to)?))?;
    let overlaps = |&hunk: &usize| merge(base, now, &diff.applying(|it| it == hunk)).conflict;
    (diff.hunks.len() <= MAX_HUNKS_TRIED).then(|| (0..diff.hunks.len()).filter(overlaps).collect())
}

/// The content of a text file that is not in UTF-16.
fn plain_text(version: &Version) -> Option<&[u8]> {
    let Body::Memory(bytes) = &version.body else { return None };
    (!bytes.contains(&0)).then_some(bytes)
}

/// Whether `change` adds the markers that [`Lander::mark_overlaps`] writes.
fn has_markers(change: &Change) -> bool {
    let is_marker = |line: &[u8]| {
        [MARKERS[0], MARKERS[2]].iter().any(|it| it.as_bytes() == line.trim_ascii_end())
    };
    let has = |version| {
        plain_text(version).is_some_and(|text| text.split(|&byte| byte == b'\n').any(is_marker))
    };
    has(&change.to) && !has(&change.from)
}
