//! Making a worktree. One that cannot be finished is deleted again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use super::copy::{Copied, Copier};
use super::start::Start;
use super::{Lease, Phase, Record, Worktree, Worktrees, variables};
use crate::config::create_private_folder;
use crate::history::journal::{Listed, list};
use crate::project::{Identity, Project};
use crate::util::text;
use crate::{git, process};

/// What a worktree is made with.
#[derive(Debug, Clone, Default)]
pub struct Recipe {
    /// The commit to start from. Without one, the worktree starts as the project is on the disk.
    pub from: Option<String>,
    /// The command that is to make the worktree ready, before the first work in it.
    pub setup: Option<String>,
    /// The paths from the root that are copied even if git ignores them.
    pub needed: Vec<PathBuf>,
    /// Whether the worktree is only for running the user's command, and so gets what that may need of
    /// the ignored files: those outside ignored folders, and the dependencies if there is no `setup`.
    pub is_scratch: bool,
}

/// A worktree that has just been made. Dropping it deletes it, unless it is [kept](Self::keep).
#[derive(Debug)]
pub struct NewWorktree {
    pub worktree: Worktree,
    /// The project's folders of installed dependencies, such as `node_modules`, that were not copied.
    lacking: Vec<PathBuf>,
    _lease: Lease,
}

impl NewWorktree {
    /// What the user should be told if the worktree lacks the project's dependencies.
    pub fn notice(&self) -> Option<String> {
        // Cargo makes its `target` again by itself.
        let lacking = self.lacking.iter().filter(|name| !name.ends_with("target"));
        let names = text::some_of(lacking.map(|name| text::file_name(&name.to_string_lossy())), 3);
        (!names.is_empty() && self.worktree.record.setup.is_none()).then(|| {
            format!("A worktree gets no copy of {names}, as git ignores that. If tests need it, name it in .worktreeinclude, or set `worktree.setup` to a command that installs it.")
        })
    }

    /// Makes the worktree last until it is removed.
    pub fn keep(&mut self) -> Result<()> {
        self.worktree.update(|record| record.phase = Phase::Open)
    }
}

impl Drop for NewWorktree {
    fn drop(&mut self) {
        if self.worktree.record.phase == Phase::Temporary {
            // What is left is deleted by the next sweep.
            _ = self.worktree.erase();
        }
    }
}

impl Worktrees {
    /// Makes a worktree of `project`, whose repository `git` reads.
    pub fn create(
        &self,
        project: &Project,
        git: &git::Reader,
        recipe: &Recipe,
    ) -> Result<NewWorktree> {
        let create = || {
            let home = env::home_dir().and_then(|home| home.canonicalize().ok());
            let holds_home = home.as_deref().unwrap_or("/".as_ref()).starts_with(project.root());
            ensure!(
                !holds_home,
                "the project holds your whole home folder. Start Belay in a folder of its own"
            );
            let commit = match (&recipe.from, git.repository()) {
                (Some(_), None) => anyhow::bail!("--from needs a git repository"),
                (Some(name), _) => Some(git.open()?.resolve_commit(name)?),
                (None, repository) => repository.and_then(|it| it.commit_of("HEAD")),
            };
            self.sweep();
            let (project_root, setup) = (project.root().to_owned(), recipe.setup.clone());
            let mut new =
                self.reserve(Record { project: project_root, commit, setup, ..Record::default() })?;
            new.lacking = self.fill(&mut new.worktree, project, git, recipe)?;
            Ok(new)
        };
        create().context("no worktree was made")
    }

    /// Takes an id and a range of ports, and records a temporary worktree that has no files yet.
    fn reserve(&self, record: Record) -> Result<NewWorktree> {
        let all = self.folders.worktrees();
        create_private_folder(&all)?;
        let _alone = File::open(&all).and_then(|folder| folder.lock().map(|()| Lease(folder)))?;
        let others = self.in_any_phase().into_iter().filter(|it| it.record.phase != Phase::Removed);
        let port = variables::free_port(&Vec::from_iter(others.map(|it| it.record.port)))?;
        let mut ids = std::iter::repeat_with(|| format!("{:06x}", fastrand::u32(..1 << 24)));
        let id = ids.find(|id| !all.join(id).exists()).unwrap_or_default();
        let folder = all.canonicalize()?.join(&id);
        create_private_folder(&folder)?;

        let record =
            Record { phase: Phase::Temporary, made: process::now() / 1000, port, ..record };
        let worktree =
            Worktree { id, record, folder, journals: self.folders.journals(), held: None };
        let lease = worktree.lease().inspect_err(|_| _ = fs::remove_dir(&worktree.folder))?;
        let new = NewWorktree { worktree, lacking: Vec::new(), _lease: lease };
        new.worktree.record.write(&new.worktree.folder)?;
        Ok(new)
    }

    /// Gives `worktree` its files and its start. Returns the folders of dependencies that it lacks.
    fn fill(
        &self,
        worktree: &mut Worktree,
        project: &Project,
        git: &git::Reader,
        recipe: &Recipe,
    ) -> Result<Vec<PathBuf>> {
        let (path, commit) = (worktree.path(), worktree.record.commit.as_deref());
        let linked = worktree.in_git().filter(|_| project.is_repository());
        let mut own_git = None;
        match &linked {
            None => fs::create_dir(&path)?,
            Some(linked) => {
                linked.add(commit).context("git cannot add a worktree")?;
                let own_git = own_git.insert(git.of(project.at(&path)).open()?);
                match commit.filter(|_| recipe.from.is_some()) {
                    None => linked.copy_index().context("cannot copy git's index")?,
                    Some(commit) => {
                        own_git.check_out()?;
                        export_submodules(project, git, commit, &path)?;
                    }
                }
            }
        }
        let copier = Copier::new(project, &path, recipe)?;
        let Copied { lacking, plain } =
            if recipe.from.is_some() { copier.copy_ignored() } else { copier.copy_all() }?;
        let entries = list_new(&path, &plain)?;
        if recipe.from.is_some() {
            // The copier has not seen the links that git checked out.
            copier.redirect_links(&entries)?;
        }
        thread::scope(|scope| {
            scope.spawn(|| {
                own_git.filter(|_| recipe.from.is_none()).inspect(|it| it.refresh_index())
            });
            Start::record(worktree, project, &entries)
        })?;
        if entries.iter().any(|entry| entry.name.extension().is_some_and(|it| it == "py")) {
            worktree.write_python_hook()?;
        }
        worktree.update(|record| record.identity = Identity::at(&path).map(|it| it.to_string()))?;
        Ok(lacking)
    }
}

/// Lists the new worktree at `root`, apart from the folders that tools rebuild. What is `plain` in the
/// project is so here too, although a submodule has no index here to say that it is tracked.
fn list_new(root: &Path, plain: &HashSet<PathBuf>) -> Result<Vec<Listed>> {
    let mut entries = list(root, |folder| !folder.is_rebuilt || plain.contains(&folder.name))?;
    for entry in
        entries.iter_mut().filter(|it| (it.is_ignored || it.is_rebuilt) && plain.contains(&it.name))
    {
        (entry.is_ignored, entry.is_rebuilt) = (false, false);
    }
    entries.retain(|entry| !entry.is_rebuilt && !entry.name.ends_with(".git"));
    Ok(entries)
}

/// Writes below `to` the files of each submodule of `commit` that `project` has checked out.
fn export_submodules(project: &Project, git: &git::Reader, commit: &str, to: &Path) -> Result<()> {
    let Some(repository) = git.repository() else { return Ok(()) };
    for entry in repository.entries_of(commit)?.into_iter().filter(|entry| entry.is_submodule) {
        let (submodule, to) = (project.at(&project.root().join(&entry.name)), to.join(&entry.name));
        if submodule.is_repository() {
            let git = git.of(submodule.clone());
            git.open()?.export(&entry.object, &to).with_context(|| {
                format!(
                    "cannot write the submodule {}. Run `git fetch` in it",
                    entry.name.display()
                )
            })?;
            export_submodules(&submodule, &git, &entry.object, &to)?;
        }
    }
    Ok(())
}
