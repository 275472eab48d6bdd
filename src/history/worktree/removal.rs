//! Removing a worktree without losing anything in it.
//!
//! Work that has not landed moves to the folder `kept`, from where it can still land. Commits stay
//! on their branch. Only the folders that tools rebuild, and what the project has too, are deleted.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::start::{START, Start};
use super::{Lander, Phase, Record, Work, Worktree};
use crate::history::journal::{Journal, State};
use crate::history::rewind::History;
use crate::process;
use crate::project::delete_folder;
use crate::util::text;

/// What a worktree may still hold when it is removed. All of that is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leftovers {
    None,
    /// New or changed files that git ignores.
    Ignored,
    /// Those files, and work that has not landed.
    Any,
}

/// What is left of a worktree that was removed.
#[derive(Debug, Default)]
pub struct Removal {
    /// The folder that holds the work which had not landed, if there was any.
    pub kept: Option<PathBuf>,
    /// The folder that holds the new or changed files which would not have landed, if there were any.
    pub ignored: Option<PathBuf>,
    /// The branches that hold the worktree's commits.
    pub branches: Vec<String>,
}

impl Removal {
    /// A sentence for each thing that is left of the worktree `id`.
    pub fn sentences(&self, id: &str) -> impl Iterator<Item = String> {
        let kept = self.kept.iter().map(move |it| {
            format!(
                "Its work is kept in {}, and `belay worktree land {id}` still brings it over.",
                it.display()
            )
        });
        let ignored = self.ignored.iter().map(|it| {
            format!(
                "The files that git ignores or that the set-up wrote are kept in {}.",
                it.display()
            )
        });
        kept.chain(ignored)
            .chain(self.branches.iter().map(|it| format!("Its commits stay on the branch {it}.")))
    }
}

impl Worktree {
    /// The id of the latest conversation that has worked in the worktree.
    pub fn conversation(&self, history: &History) -> Result<Option<String>> {
        let latest = history.store.list_in_checkout(&self.path())?.into_iter().next();
        Ok(latest.map(|summary| summary.id).or(self.record.conversation.clone()))
    }

    /// Removes the worktree. Fails if that would leave more behind than is `allowed`.
    pub fn remove(mut self, history: &History, allowed: Leftovers) -> Result<Removal> {
        self.claim(history)?;
        let id = self.id.clone();
        ensure!(
            self.record.phase == Phase::Open,
            "the worktree {id} is removed already. --purge deletes what was kept of it"
        );
        let lander =
            (!self.is_missing()).then(|| Lander::new(history, &[self.clone()], &[])).transpose()?;
        if let Some(offer) = lander.as_ref().map(|lander| &lander.offers[0]) {
            let files = offer.files.iter().map(|file| file.name.to_string_lossy());
            let [files, ignored] =
                [files.collect(), Vec::from_iter(offer.ignored.iter().map(Into::into))]
                    .map(|names| text::some_of(names.iter().map(|name| text::file_name(name)), 8));
            ensure!(
                files.is_empty() || allowed == Leftovers::Any,
                "the worktree {id} has work that has not landed: {files}. Land it with `belay worktree land {id}`, or pass --yes, which keeps that work and removes the rest"
            );
            ensure!(
                ignored.is_empty() || allowed != Leftovers::None,
                "the worktree {id} has new or changed files that git ignores: {ignored}. Pass --yes, which keeps those and removes the rest"
            );
        }
        // The user may have saved a file while the set-up ran, so what changed then is kept too.
        let set_up =
            self.record.set_up_paths.iter().filter(|name| self.path().join(name).is_file());
        let aside = BTreeSet::from_iter(
            lander.iter().flat_map(|it| &it.work().ignored).chain(set_up).cloned(),
        );
        let has_work = lander.as_ref().is_some_and(|it| !it.offers[0].files.is_empty());
        let kept = lander.as_ref().map(Lander::work).filter(|_| has_work || !aside.is_empty());
        kept.map_or(Ok(()), |work| self.keep_files(work))
            .context("cannot keep the work, so nothing was removed")?;
        let mut branches = Vec::from_iter(
            self.in_git().map(|it| it.keep_detached_commits()).transpose()?.flatten(),
        );

        let conversation = self.conversation(history)?;
        history.store.leave_worktree(&self.path(), &self.record.project)?;
        let secrets = kept
            .iter()
            .flat_map(|work| &work.changes)
            .filter(|it| it.is_secret)
            .map(|it| it.name.clone());
        let phase = if kept.is_some() { Phase::Removed } else { Phase::Temporary };
        self.update(|record| {
            (record.phase, record.conversation, record.secrets) =
                (phase, conversation, secrets.collect())
        })?;
        // Nothing is moved before the phase is stored, as a second try would otherwise find nothing to keep.
        let ignored = self
            .set_aside(&aside)
            .with_context(|| format!("some files are still in {}", self.path().display()))?;
        branches.extend(if kept.is_some() { self.delete_checkout() } else { self.erase() }?);
        Ok(Removal { kept: has_work.then(|| self.kept_folder()), ignored, branches })
    }

    /// Removes the worktree if nothing was ever said or changed in it, and nobody is using it.
    pub fn remove_if_unused(&self, history: &History) {
        let current = history.worktrees.get(&self.id).ok().filter(|it| it.record.race.is_none());
        if let Some(current) =
            current.filter(|it| it.conversation(history).is_ok_and(|it| it.is_none()))
        {
            _ = current.remove(history, Leftovers::None);
        }
    }

    /// Deletes the worktree, or what was kept of it, for good. Only its commits stay.
    pub fn purge(mut self, history: &History) -> Result<Removal> {
        self.claim(history)?;
        history.store.leave_worktree(&self.path(), &self.record.project)?;
        self.update(|record| record.phase = Phase::Temporary)?;
        Ok(Removal { branches: Vec::from_iter(self.erase()?), ..Removal::default() })
    }

    pub(super) fn kept_folder(&self) -> PathBuf {
        self.folder.join("kept")
    }

    /// Takes the worktree for this value alone. Fails if anything uses it or depends on it.
    fn claim(&mut self, history: &History) -> Result<()> {
        let (id, path) = (&self.id, self.path());
        let lease = self.try_lock()?;
        let lease = lease.with_context(|| {
            format!(
                "the worktree {id} is in use by a running Belay. Close its tab, or see `belay ps`"
            )
        })?;
        if let Some((pid, name)) = process::working_in(&path) {
            bail!("the worktree {id} is in use: process {pid} ({name}) is working in it");
        }
        let is_locked = self.in_git().is_some_and(|linked| linked.is_locked());
        ensure!(
            !is_locked,
            "the worktree {id} is locked. Run `git worktree unlock {}` first",
            path.display()
        );
        if let Some(child) = history
            .worktrees
            .all()
            .iter()
            .find(|it| it.record.project == path && it.record.phase == Phase::Open)
        {
            bail!(
                "the worktree {} was made from {id}, and lands there. Remove that one first",
                child.id
            );
        }
        (self.record, self.held) = (Record::read(&self.folder)?, Some(lease.into()));
        Ok(())
    }

    /// Copies the changed files to the folder `kept`, with their start beside it.
    fn keep_files(&self, work: &Work) -> Result<()> {
        let kept = self.kept_folder();
        delete_folder(&kept)?;
        fs::create_dir(&kept)?;
        for change in work.changes.iter().filter(|change| !change.to.state.is_absent()) {
            let (from, to) = (self.path().join(&change.name), kept.join(&change.name));
            fs::create_dir_all(to.parent().unwrap_or(&kept))?;
            match &change.to.state {
                State::Link(target) => symlink(target, to)?,
                State::Folder { .. } => fs::create_dir_all(to)?,
                // A link takes no room, so a worktree can be removed from a full disk.
                _ => fs::hard_link(&from, &to)
                    .or_else(|_| fs::copy(&from, &to).and_then(|_| File::open(to)?.sync_all()))?,
            }
        }
        Start::record_kept(self, work.changes.iter().map(|it| (it.name.as_path(), &it.from)))
    }

    /// Moves the paths with these `names`, which never land, to a folder. Returns that if there are any.
    fn set_aside(&self, names: &BTreeSet<PathBuf>) -> Result<Option<PathBuf>> {
        let folder = self.folder.join("ignored");
        for name in names {
            let to = folder.join(name);
            fs::create_dir_all(to.parent().unwrap_or(&folder))?;
            fs::rename(self.path().join(name), to)?;
        }
        Ok(folder.exists().then_some(folder))
    }

    /// Deletes all that there is of the worktree. Returns its branch, if that stays.
    pub(super) fn erase(&self) -> Result<Option<String>> {
        let branch = self.delete_checkout()?;
        delete_folder(&self.folder)?;
        Ok(branch)
    }

    /// Deletes the worktree's files, its journal and its place in git. Returns its branch, if that stays.
    fn delete_checkout(&self) -> Result<Option<String>> {
        delete_folder(&self.path())?;
        delete_folder(&self.python_folder())?;
        _ = fs::remove_file(self.folder.join(START));
        Journal::delete(&self.journals, &self.path());
        let forgotten = self.in_git().map(|linked| linked.forget(self.record.commit.as_deref()));
        Ok(forgotten.transpose().context("git cannot forget the worktree")?.flatten())
    }
}
