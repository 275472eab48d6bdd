//! The past of the project's files: who changed each one when, and what it held in between.
//!
//! A *revision* is one step of an agent, or all that the user changed between that step and the
//! next. A path's *trail* is everything that is known to have happened to it, in order. The past is
//! read in two ways:
//!
//! - *As it happened*, with rewinds and all that they took back. That is what the timeline compares
//!   and shows.
//! - *As it stands*, which has only the revisions that are in effect. That is a path's *lineage*,
//!   and what blame, bisection and commits by turn go by.
//!
//! For example, the agent adds the lines A and B, the user takes back A alone, and the agent adds C:
//!
//! ```text
//! as it happened    ∅ ─1─▶ A ─2─▶ AB ─rewind─▶ B ─3─▶ BC
//! as it stands      ∅ ──────────2────────────▶ B ─3─▶ BC
//! ```

mod blame;
mod carried;
mod lineage;
mod pasted;
mod steps;
mod trail;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use self::carried::Counterparts;
pub use self::steps::{NumberedStep, Steps};
pub(super) use self::trail::Link;
use self::trail::Trail;
use super::codec::path_bytes;
use super::disk::Disk;
use super::edits::Edit;
use super::plan::{Hop, renames};
use super::rules::IgnoredPaths;
use super::state::{Body, Transition, Version};
use super::{Content, Error, Journal, Mark, StepId, log};
use crate::protocol::ChangeKind;

/// One step of an agent, or the user's edits after it. Revisions sort in the order of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision {
    pub step: StepId,
    pub by: Author,
}

/// Who made a [`Revision`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Author {
    Agent,
    User,
}

/// Two versions of one path.
#[derive(Debug, Clone)]
pub struct Delta {
    pub path: PathBuf,
    pub(in crate::history) from: Version,
    pub(in crate::history) to: Version,
    pub is_secret: bool,
}

impl Delta {
    /// Whether a file or a link differs, and not just a folder.
    pub fn is_of_file(&self) -> bool {
        self.transition().is_of_file()
    }

    pub fn kind(&self) -> ChangeKind {
        self.transition().kind()
    }

    fn transition(&self) -> Transition {
        Transition { from: self.from.state.clone(), to: self.to.state.clone() }
    }
}

/// What one revision does to one path, in the past as it stands.
#[derive(Debug, Clone)]
pub struct Revised {
    pub revision: Revision,
    /// When the revision last changed the path.
    pub mark: Mark,
    pub delta: Delta,
    /// Whether git wrote the file, for a command such as `git pull`.
    pub follows_git: bool,
}

impl Revised {
    pub fn is_users(&self) -> bool {
        self.revision.by == Author::User
    }

    /// Whether an agent wrote the change, and did not just have git bring it.
    pub fn is_written(&self) -> bool {
        !self.is_users() && !self.follows_git
    }
}

/// What a revision did, as it happened.
#[derive(Debug, Clone)]
pub struct RevisionSummary {
    /// The files and links that it changed, sorted by path.
    pub files: Vec<Delta>,
    /// Whether any of its changes is in effect.
    pub in_effect: bool,
    /// When it first and last changed a path.
    pub first: Mark,
    pub last: Mark,
}

/// The past of some paths, up to the moment at which it was read.
#[derive(Debug)]
pub struct Past {
    journal: Journal,
    pub steps: Steps,
    trails: BTreeMap<PathBuf, Trail>,
    last_partial_rewind: Mark,
    /// The results of [`Self::renames`] so far.
    renames: Mutex<HashMap<Revision, Arc<Renames>>>,
    /// The renames of each rewind that has been looked at so far.
    counterparts: Mutex<HashMap<StepId, Counterparts>>,
}

/// The new paths of some files, by their old ones.
pub type Renames = HashMap<PathBuf, PathBuf>;

impl Journal {
    /// The whole past of each path that has changed after `mark`.
    pub fn past(&self, mark: Mark) -> Result<Past, Error> {
        let paths = "path IN (SELECT path FROM changes WHERE step > ?1
                              UNION SELECT path FROM edits WHERE time > ?1)";
        let steps = self.numbered_steps()?;
        let (changes, edits) = self.store.read(|db| {
            let changes = log::changes(db, &format!("s.open IS NULL AND {paths}"), [mark.0])?;
            Ok((changes, Edit::all(db, paths, [mark.0])?))
        })?;
        let mut past = Past::new(self, steps, changes, edits)?;
        let (mut ignored, edited) = (IgnoredPaths::new(self.project.roots()), self.edited_paths()?);
        for (path, trail) in &mut past.trails {
            trail.is_ignored = ignored.contains(path);
            if trail.is_ignored && !edited.contains(path) {
                trail.mark_as_output();
            }
        }
        Ok(past)
    }

    /// The past of one path.
    fn past_of(&self, steps: Steps, path: &Path) -> Result<Past, Error> {
        // Changes are indexed by step and then by path.
        let condition = "s.open IS NULL AND c.step IN (SELECT id FROM steps) AND path = ?";
        let (changes, edits) = self.store.read(|db| {
            let path = [path_bytes(path)];
            Ok((log::changes(db, condition, path)?, Edit::all(db, "path = ?", path)?))
        })?;
        Past::new(self, steps, changes, edits)
    }

    /// Both sides of `delta`, as they may be shown. A side that the store has lost is unknown.
    pub fn contents_of(&self, delta: &Delta) -> Result<[Content; 2], Error> {
        let content = |version| self.content_if_known(&delta.path, version, delta.is_secret);
        Ok([content(&delta.from)?, content(&delta.to)?])
    }

    /// Whether both sides of `delta` can be written out. The copy of a secret may have expired.
    pub(in crate::history) fn can_restore(
        &self,
        Delta { path, from, to, is_secret }: &Delta,
    ) -> bool {
        [from, to]
            .iter()
            .all(|it| it.state.is_known() && (!is_secret || self.verify(path, it).is_ok()))
    }
}

impl Past {
    fn new(
        journal: &Journal,
        steps: Steps,
        changes: Vec<log::Logged>,
        edits: Vec<Edit>,
    ) -> Result<Self, Error> {
        let mut links = BTreeMap::<PathBuf, Vec<Link>>::new();
        for logged in changes.into_iter().filter(|it| !it.change.transition.is_git()) {
            links.entry(logged.change.path.clone()).or_default().push(Link::of(logged, &steps));
        }
        for edit in edits {
            links.entry(edit.path.clone()).or_default().push(Link::of_edit(edit, &steps));
        }
        let mut disk = Disk::new(journal);
        let trail = |(path, links): (PathBuf, _)| {
            let mut trail = Trail::new(links, disk.read(&path), &steps);
            trail.is_secret |= journal.project.is_secret(&path);
            // The user may save the file again while this past is in use.
            if matches!(trail.now.body, Body::OnDisk(_))
                && let Ok(Some(bytes)) = journal.load(&path, &trail.now)
            {
                trail.now.body = Body::Memory(bytes);
            }
            (path, trail)
        };
        let trails = links.into_iter().map(trail).collect();
        let last_partial_rewind = journal.store.read(log::last_partial_rewind)?;
        Ok(Self {
            journal: journal.clone(),
            steps,
            trails,
            last_partial_rewind,
            renames: Mutex::default(),
            counterparts: Mutex::default(),
        })
    }

    /// Calls `read` with the trail of `path`, which is loaded if this past lacks it. `None` if nothing
    /// is known to have happened to the path.
    fn with_trail<T>(
        &self,
        path: &Path,
        read: impl FnOnce(&Self, &Trail) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        if let Some(trail) = self.trails.get(path) {
            return read(self, trail).map(Some);
        }
        let past = self.journal.past_of(self.steps.clone(), path)?;
        past.trails.get(path).map(|trail| read(&past, trail)).transpose()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.trails.keys().map(PathBuf::as_path)
    }

    pub fn is_ignored(&self, path: &Path) -> bool {
        self.trails.get(path).is_some_and(|trail| trail.is_ignored)
    }

    /// Whether git ignores `path` and only commands have changed it, as is usual for a log or a
    /// compiled file. What else happens to such a file does not count as the user's edit.
    pub fn is_output(&self, path: &Path) -> bool {
        self.trails.get(path).is_some_and(|trail| trail.is_output)
    }

    /// Every revision that changed a file, with what it did.
    pub fn revisions(&self) -> BTreeMap<Revision, RevisionSummary> {
        let mut all = BTreeMap::new();
        for (path, trail) in &self.trails {
            for links in trail.links.chunk_by(|a, b| a.revision == b.revision) {
                let (first, last) = (&links[0], &links[links.len() - 1]);
                let delta = trail.delta(path, &first.transition.from, &last.transition.to);
                let Some(revision) = first.revision.filter(|_| delta.is_of_file()) else {
                    continue;
                };
                let summary = all.entry(revision).or_insert(RevisionSummary {
                    files: Vec::new(),
                    in_effect: false,
                    first: first.mark,
                    last: last.mark,
                });
                summary.in_effect |= links.iter().any(|link| link.in_effect);
                summary.first = summary.first.min(first.mark);
                summary.last = summary.last.max(last.mark);
                // A rewind may lie between two of the user's edits of one file.
                match summary.files.last_mut().filter(|earlier| earlier.path == *path) {
                    Some(earlier) => earlier.to = delta.to,
                    None => summary.files.push(delta),
                }
            }
        }
        all
    }

    /// The files that differ between two moments, as it happened.
    pub fn between(&self, from: Mark, to: Mark) -> Vec<Delta> {
        let delta = |(path, trail): (&PathBuf, &Trail)| {
            trail.delta(path, trail.state_at(from), trail.state_at(to))
        };
        self.trails.iter().map(delta).filter(|it| it.is_of_file()).collect()
    }

    /// What `path` held at `mark`, as it happened. `None` if it is not known to have changed.
    pub fn content_at(&self, path: &Path, mark: Mark) -> Result<Option<Content>, Error> {
        let Some(trail) = self.trails.get(path) else { return Ok(None) };
        let state = trail.state_at(mark);
        let [content, _] = self.journal.contents_of(&trail.delta(path, state, state))?;
        Ok(Some(content))
    }

    /// The files that `revision` renamed: the new path of each, by its old one.
    pub fn renames(&self, revision: Revision) -> Result<Arc<Renames>, Error> {
        if let Some(known) = self.renames.lock().get(&revision) {
            return Ok(known.clone());
        }
        let (span, steps) = (self.steps.span_of(revision), &self.steps);
        let (changes, edits) = self.journal.store.read(|db| {
            let changes = log::changes(db, "s.id BETWEEN ? AND ?", span)?;
            Ok((changes, Edit::all(db, "time BETWEEN ? AND ?", span)?))
        })?;
        let changes = changes.into_iter().map(|it| (it.change.path.clone(), Link::of(it, steps)));
        let edits = edits.into_iter().map(|it| (it.path.clone(), Link::of_edit(it, steps)));
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        for (path, link) in changes.chain(edits).filter(|(_, it)| it.revision == Some(revision)) {
            by_path.entry(path).or_default().push(link);
        }
        // The user may edit a file before and after they rename it, so it is compared as it was then.
        let hops = by_path.into_iter().map(|(path, mut links)| {
            links.sort_by_key(|link| link.mark);
            let (first, last) = (&links[0].transition, &links[links.len() - 1].transition);
            let transition = match (first.from.is_absent(), last.to.is_absent()) {
                (true, false) => first.clone(),
                (false, true) => last.clone(),
                _ => Transition { from: first.from.clone(), to: last.to.clone() },
            };
            Hop::unlogged(path, transition, 0)
        });
        let found = Arc::new(Renames::from_iter(renames(&self.journal, hops.collect())));
        self.renames.lock().insert(revision, found.clone());
        Ok(found)
    }

    /// The links of `revision`, each with its path and whether that is a secret.
    pub(super) fn links_of(
        &self,
        revision: Revision,
    ) -> impl Iterator<Item = (&Path, &Link, bool)> {
        self.trails.iter().flat_map(move |(path, trail)| {
            let own = trail.links.iter().filter(move |link| link.revision == Some(revision));
            own.map(|link| (path.as_path(), link, trail.is_secret))
        })
    }
}
