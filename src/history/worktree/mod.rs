//! Worktrees: copies of a checkout in which an agent works apart from the user.
//!
//! A worktree remembers its *start*: what each path held when it was made. Its *work* is whatever
//! differs from that. *Landing* merges the work into the checkout that the worktree was made from, as
//! one step of that checkout's journal, and moves the start along.
//!
//! ```text
//! worktrees/3fa9c1/
//!     belay-3fa9c1/     the worktree itself
//!     record.json       where it comes from, and how far it has got
//!     start.db          its start
//!     lock              held, shared, by each Belay that uses it
//!     python/           makes editable installs import the worktree's code
//!     kept/, kept.db    after its removal: the work that had not landed
//! ```
//!
//! | To learn about | Read |
//! |---|---|
//! | Making one | `create`, then `copy` and `variables` |
//! | Finding its work | `start`, `work` |
//! | Landing | `offer`, `landing` |
//! | Removing one | `removal` |
//!
//! Every call blocks the calling thread.

mod copy;
mod create;
mod landing;
mod offer;
mod removal;
mod start;
mod variables;
mod work;

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use self::create::{NewWorktree, Recipe};
pub use self::landing::{Landed, Lander};
pub use self::removal::{Leftovers, Removal};
pub use self::work::Work;
use crate::config::{Folders, write_private};
use crate::git::{FOLDER_PREFIX, LinkedWorktree, Repository};
use crate::project::Project;
use crate::project::read_file;
use crate::protocol::{Attempt, encoding};

const RECORD: &str = "record.json";

/// The worktrees that Belay has made, for every project.
#[derive(Debug, Clone)]
pub struct Worktrees {
    folders: Folders,
}

/// One worktree, with its record as that was when it was read.
#[derive(Debug, Clone)]
pub struct Worktree {
    pub id: String,
    pub record: Record,
    /// The canonical folder that holds the worktree, and all that is kept about it.
    folder: PathBuf,
    journals: PathBuf,
    /// The lease that this value and its clones hold, if they hold one.
    held: Option<Arc<Lease>>,
}

/// What is known of a worktree. It is stored, so change it compatibly.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The root of the checkout that it was made from, and lands in.
    #[serde(with = "encoding::path")]
    pub project: PathBuf,
    pub phase: Phase,
    /// When it was made, in microseconds since 1970.
    pub made: i64,
    /// The commit at which its branch began. `None` without a repository or a commit.
    commit: Option<String>,
    /// The identity of its folder, which tells that folder from a later one at the same path.
    identity: Option<String>,
    /// The first of its ports.
    port: u16,
    /// The command that has yet to make it ready.
    pub setup: Option<String>,
    /// The paths, of those that git does not ignore, which changed while that command ran.
    #[serde(with = "encoding::paths")]
    pub set_up_paths: Vec<PathBuf>,
    /// The paths of the work that hold secrets, once it is removed and has no journal to tell.
    #[serde(with = "encoding::paths")]
    secrets: Vec<PathBuf>,
    /// Its part in a race.
    pub race: Option<RaceEntry>,
    /// Its latest conversation, once it is removed.
    conversation: Option<String>,
}

impl Record {
    fn read(folder: &Path) -> Result<Self> {
        let read = || {
            anyhow::Ok(serde_json::from_slice(
                &read_file(&folder.join(RECORD))?.context("it does not exist")?,
            )?)
        };
        read().with_context(|| format!("cannot read {}", folder.join(RECORD).display()))
    }

    fn write(&self, folder: &Path) -> Result<()> {
        write_private(&folder.join(RECORD), &serde_json::to_vec_pretty(self)?)
    }
}

/// Where a worktree is in its life.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It holds nobody's work, and is deleted once no process uses it. A worktree is temporary while
    /// it is made, while it is deleted, and if it is only for running a check.
    Temporary,
    #[default]
    Open,
    /// Only the work that had not landed is left.
    Removed,
}

/// An attempt, and the race that it was made in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RaceEntry {
    /// The conversation that ran the race, and its turn.
    pub conversation: String,
    pub turn: i64,
    pub check: Option<String>,
    pub attempt: Attempt,
}

/// Keeps a worktree from being removed, until it is dropped or its process ends.
#[derive(Debug)]
pub struct Lease(File);

impl Drop for Lease {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread forked has yet to exec.
        _ = self.0.unlock();
    }
}

impl Worktrees {
    pub fn new(folders: &Folders) -> Self {
        Self { folders: folders.clone() }
    }

    /// Tells `project` which repository it belongs to, and where it comes from if it is a worktree.
    pub fn place(&self, project: Project) -> Project {
        if let Some(worktree) = self.at(project.cwd()) {
            let origin = self.place(project.at(&worktree.record.project));
            return project.made_from(origin, worktree.path());
        }
        let is_linked = project.root().join(".git").is_file();
        match is_linked.then(|| Repository::at(project.root())?.main_root()).flatten() {
            Some(main_root) => project.linked_to(main_root),
            None => project,
        }
    }

    /// The worktree in which the canonical `path` lies.
    pub fn at(&self, path: &Path) -> Option<Worktree> {
        let all = self.folders.worktrees().canonicalize().ok()?;
        let id = path.strip_prefix(all).ok()?.iter().next()?.to_str()?;
        self.get(id).ok().filter(|worktree| path.starts_with(worktree.path()))
    }

    /// The worktree with this whole `id`.
    pub fn get(&self, id: &str) -> Result<Worktree> {
        let folder = self.folders.worktrees().canonicalize()?.join(id);
        let record = Record::read(&folder)?;
        Ok(Worktree {
            id: id.to_owned(),
            record,
            folder,
            journals: self.folders.journals(),
            held: None,
        })
    }

    /// The worktrees of every project, the newest first. Removed ones are among them.
    pub fn all(&self) -> Vec<Worktree> {
        let mut all = self.in_any_phase();
        all.retain(|worktree| worktree.record.phase != Phase::Temporary);
        all.sort_by_key(|worktree| std::cmp::Reverse(worktree.record.made));
        all
    }

    /// Like [`Self::all`], for the repository of `project`.
    pub fn of(&self, project: &Project) -> Vec<Worktree> {
        let main_root =
            |it: &Worktree| self.place(project.at(&it.record.project)).main_root().to_owned();
        self.all().into_iter().filter(|it| main_root(it) == project.main_root()).collect()
    }

    /// The worktree that the user means by `latest`, an id, the start of one, a path, or a branch.
    /// Only `latest` is limited to the repository of `project`.
    pub fn find(&self, name: &str, project: &Project) -> Result<Worktree> {
        if name == "latest" {
            return self
                .latest(project)
                .context("this project has no worktree. `belay --worktree` makes one");
        }
        ensure!(!name.trim().is_empty(), "the worktree's id is empty");
        let path = project.cwd().join(name).canonicalize().ok();
        let id = name.trim_start_matches("belay/").trim_start_matches(FOLDER_PREFIX);
        let is_meant =
            |it: &Worktree| (it.id.starts_with(id) && !id.is_empty()) || Some(it.path()) == path;
        match &Vec::from_iter(self.all().into_iter().filter(is_meant))[..] {
            [only] => Ok(only.clone()),
            [a, b, ..] => bail!("`{name}` could be {} or {}: give more of the id", a.id, b.id),
            [] => bail!(
                "Belay has made no worktree `{name}`. `belay worktree list` shows those that it has"
            ),
        }
    }

    /// The newest worktree of `project`, or the best attempt of its race if it is one of those. One that
    /// was removed counts only if no other is left.
    fn latest(&self, project: &Project) -> Option<Worktree> {
        let mut all = self.of(project);
        if all.iter().any(|it| it.record.phase == Phase::Open) {
            all.retain(|it| it.record.phase == Phase::Open);
        }
        let race_of = |it: &Worktree| {
            it.record.race.as_ref().map(|race| (race.conversation.clone(), race.turn))
        };
        let race = race_of(all.first()?);
        let rivals = all.into_iter().filter(|it| race_of(it) == race);
        rivals.min_by_key(|it| it.record.race.as_ref().map(|race| race.attempt.rank()))
    }

    /// Deletes what killed processes have left of temporary worktrees.
    pub fn sweep(&self) {
        for worktree in self.in_any_phase() {
            let is_temporary = |it: &Worktree| it.record.phase == Phase::Temporary;
            // Its maker may have finished it since its record was read.
            if is_temporary(&worktree)
                && let Ok(Some(_alone)) = worktree.try_lock()
                && self.get(&worktree.id).is_ok_and(|it| is_temporary(&it))
            {
                _ = worktree.erase();
            }
        }
    }

    /// Has the worktrees of the project that was at `old` land in the project at `new`.
    pub(super) fn follow(&self, old: &Path, new: &Path) -> Result<()> {
        for mut worktree in self.all().into_iter().filter(|it| it.record.project == old) {
            worktree.update(|record| record.project = new.to_owned())?;
            if let Some(Err(error)) = worktree.in_git().map(|linked| linked.repair()) {
                tracing::warn!("git has lost the worktree {}: {error}", worktree.id);
            }
        }
        Ok(())
    }

    fn in_any_phase(&self) -> Vec<Worktree> {
        let entries = fs::read_dir(self.folders.worktrees()).into_iter().flatten().flatten();
        entries.filter_map(|entry| self.get(entry.file_name().to_str()?).ok()).collect()
    }
}

impl Worktree {
    /// The worktree's root.
    pub fn path(&self) -> PathBuf {
        self.folder.join(format!("{FOLDER_PREFIX}{}", self.id))
    }

    /// The root of the checkout that it lands in. Fails if that has gone.
    pub fn project_root(&self) -> Result<&Path> {
        let root = &self.record.project;
        ensure!(
            root.is_dir(),
            "the project's folder, {}, has gone. If it has moved, run Belay there once",
            root.display()
        );
        Ok(root)
    }

    /// The folder in the worktree that stands for the working folder of `project`, or else its root.
    pub fn folder_for(&self, project: &Project) -> PathBuf {
        let below = project.cwd().strip_prefix(project.root()).ok();
        below
            .map(|below| self.path().join(below))
            .filter(|it| it.is_dir())
            .unwrap_or_else(|| self.path())
    }

    /// The room that it takes on the disk, in bytes.
    pub fn size(&self) -> u64 {
        let entries =
            ignore::WalkBuilder::new(&self.folder).standard_filters(false).build().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).map(|it| it.blocks() * 512).sum()
    }

    /// Marks the worktree as in use. Fails if it is being removed.
    pub fn lease(&self) -> Result<Lease> {
        let file = self.lock_file()?;
        ensure!(file.try_lock_shared().is_ok(), "the worktree {} is being removed", self.id);
        Ok(Lease(file))
    }

    /// The worktree as it is now, which cannot be removed for as long as the result lives.
    fn held(&self) -> Result<Self> {
        if self.held.is_some() {
            return Ok(self.clone());
        }
        let (lease, record) = (self.lease()?, Record::read(&self.folder)?);
        ensure!(record.phase != Phase::Temporary, "the worktree {} has been removed", self.id);
        Ok(Self { record, held: Some(lease.into()), ..self.clone() })
    }

    /// Reads the record afresh, and changes it here and on the disk.
    pub fn update(&mut self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = Record::read(&self.folder)?;
        change(&mut record);
        record.write(&self.folder).map(|()| self.record = record)
    }

    /// A lease that no other can share. `None` while the worktree is in use.
    fn try_lock(&self) -> Result<Option<Lease>> {
        let file = self.lock_file()?;
        Ok(file.try_lock().is_ok().then(|| Lease(file)))
    }

    fn lock_file(&self) -> Result<File> {
        let path = self.folder.join("lock");
        let file = File::options().append(true).create(true).open(&path);
        file.with_context(|| format!("cannot open {}", path.display()))
    }

    /// The worktree as the project's repository knows it. `None` without a repository.
    fn in_git(&self) -> Option<LinkedWorktree<'_>> {
        let repository = Repository::at(&self.record.project)?;
        Some(LinkedWorktree { repository, id: &self.id, path: self.path() })
    }
}
