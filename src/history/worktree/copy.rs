//! Copying a checkout's files into a new worktree.
//!
//! The files are copied from the disk and not checked out, so they are exactly the user's: with their
//! uncommitted edits, their line ends, and the content of LFS files and submodules. They keep their
//! times too, so a build folder that comes along is as fresh or as stale as it was.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{AtFlags, CWD, FileType, Timespec, Timestamps};

use super::Recipe;
use crate::config::{has_less_room, read_settings};
use crate::git::Repository;
use crate::history::journal::{Listed, MAX_LOADED, list, read_regular};
use crate::project::check_ignore_file;
use crate::project::{Project, is_dependency_folder};
use crate::util::{parallel, text};

/// The file that names, in the syntax of `.gitignore`, the ignored files that a worktree needs.
const INCLUDE_FILE: &str = ".worktreeinclude";
/// What agents read in a project. It is copied even if git ignores it.
const FOR_AGENTS: [&str; 6] =
    [".belay", ".claude/commands", ".claude/skills", ".mcp.json", "AGENTS.md", "CLAUDE.md"];
/// The size of the largest file in which the project's path is replaced.
const MAX_SCRIPT: u64 = 1 << 20;

/// Copies from one checkout to one worktree.
pub struct Copier<'a> {
    project: &'a Project,
    to: &'a Path,
    /// The paths from the root that are copied whatever git ignores.
    needed: Vec<&'a Path>,
    recipe: &'a Recipe,
    included: Gitignore,
    /// The text of [`INCLUDE_FILE`].
    patterns: String,
}

/// What a copier has found in the project.
pub struct Copied {
    /// The folders of dependencies that are left out.
    pub lacking: Vec<PathBuf>,
    /// The paths that are neither ignored nor rebuilt.
    pub plain: HashSet<PathBuf>,
}

impl<'a> Copier<'a> {
    pub fn new(project: &'a Project, to: &'a Path, recipe: &'a Recipe) -> Result<Self> {
        let path = project.root().join(INCLUDE_FILE);
        let patterns = check_ignore_file(&path).and_then(|()| read_settings(&path))?;
        let mut builder = GitignoreBuilder::new(".");
        for (number, line) in (1..).zip(patterns.lines()) {
            builder.add_line(None, line).with_context(|| format!("{INCLUDE_FILE}:{number}"))?;
        }
        let included = builder.build().context(INCLUDE_FILE)?;
        let needed =
            recipe.needed.iter().map(PathBuf::as_path).chain(FOR_AGENTS.map(Path::new)).collect();
        Ok(Self { project, to, needed, recipe, included, patterns })
    }

    /// Copies all that git does not ignore, and what is included besides.
    pub fn copy_all(&self) -> Result<Copied> {
        self.copy(|entry| !entry.is_ignored || self.is_included(entry))
    }

    /// Like [`Self::copy_all`], for a worktree that has its tracked files already.
    pub fn copy_ignored(&self) -> Result<Copied> {
        self.copy(|entry| {
            let path = self.to.join(&entry.name);
            // A link that the commit holds must not lead a copy out of the worktree.
            let is_free = || {
                path.symlink_metadata().is_err()
                    && !path.ancestors().take_while(|it| *it != self.to).any(Path::is_symlink)
            };
            entry.is_ignored && self.is_included(entry) && is_free()
        })
    }

    fn copy(&self, is_wanted: impl Fn(&Listed) -> bool) -> Result<Copied> {
        let root = self.project.root();
        let mut entries =
            list(root, |folder| !self.is_foreign(folder) && self.may_hold_included(folder))?;
        let plain = entries
            .iter()
            .filter(|it| !it.is_ignored && !it.is_rebuilt)
            .map(|it| it.name.clone())
            .collect();
        let left_out = entries.extract_if(.., |entry| self.is_foreign(entry) || !is_wanted(entry));
        let lacking =
            left_out.filter(|it| it.is_rebuilt && is_dependency_folder(&root.join(&it.name)));
        let lacking = lacking.map(|entry| entry.name).collect();

        let size = entries.iter().map(|entry| entry.stamp.size).sum();
        let room = || {
            format!(
                "the disk that holds {} has no room for {}",
                self.to.display(),
                text::bytes(size)
            )
        };
        ensure!(!has_less_room(self.to, size), room());
        let (folders, files): (Vec<_>, Vec<_>) =
            entries.iter().partition(|it| it.stamp.is_folder());
        let named = |entry: &Listed| format!("cannot copy {}", entry.name.display());
        for folder in folders {
            let mode = folder.stamp.permissions() | 0o700;
            let made =
                DirBuilder::new().recursive(true).mode(mode).create(self.to.join(&folder.name));
            made.with_context(|| named(folder))?;
        }
        let copy = |file: &&Listed| match self.copy_file(file) {
            // The project may be changing meanwhile.
            Err(_) if root.join(&file.name).symlink_metadata().is_err() => Ok(()),
            copied => copied.with_context(|| named(file)),
        };
        parallel::map(&files, copy).into_iter().collect::<Result<()>>()?;
        self.redirect_links(&entries)?;
        Ok(Copied { lacking, plain })
    }

    /// Points each link among the worktree's `entries` that leads into the project at the worktree's own
    /// copy, or else a write through it would reach the user's files.
    pub fn redirect_links(&self, entries: &[Listed]) -> io::Result<()> {
        for entry in entries.iter().filter(|entry| entry.stamp.file_type() == FileType::Symlink) {
            let link = self.to.join(&entry.name);
            // A link that left the project during the copy is missing here.
            let Ok(target) = fs::read_link(&link) else { continue };
            let own = target.strip_prefix(self.project.root()).map(|name| self.to.join(name));
            if let Some(own) = own.ok().filter(|own| own.symlink_metadata().is_ok()) {
                fs::remove_file(&link).and_then(|()| symlink(own, link))?;
            }
        }
        Ok(())
    }

    /// Whether `entry` is no part of the project: git's own files, Belay's, or another worktree.
    fn is_foreign(&self, entry: &Listed) -> bool {
        let path = || self.project.root().join(&entry.name);
        let is_worktree = || Repository::at(&path()).is_some_and(|it| it.git_dir != it.common_dir);
        entry.name.ends_with(".git")
            || (entry.stamp.is_folder()
                && (self.project.is_private(&path())
                    || (path().join(".git").is_file() && is_worktree())))
    }

    fn is_included(&self, entry: &Listed) -> bool {
        let matched =
            self.included.matched_path_or_any_parents(&entry.name, entry.stamp.is_folder());
        matched.is_ignore()
            || self.needed.iter().any(|needed| entry.name.starts_with(needed))
            || (self.recipe.is_scratch && self.may_be_run_with(entry))
    }

    /// Whether the project's commands may need the ignored `entry`. See [`Recipe::is_scratch`].
    fn may_be_run_with(&self, entry: &Listed) -> bool {
        // Cargo makes its `target` again by itself.
        let is_installed = |name: &Path| {
            !name.ends_with("target") && is_dependency_folder(&self.project.root().join(name))
        };
        match entry.is_rebuilt {
            true => self.recipe.setup.is_none() && entry.name.ancestors().any(is_installed),
            false => !entry.stamp.is_folder() && entry.stamp.size <= MAX_LOADED,
        }
    }

    /// Whether `folder` is worth listing. A pattern such as `.env` is not looked for among
    /// dependencies, unless a pattern names their folder.
    fn may_hold_included(&self, folder: &Listed) -> bool {
        let is_named = || {
            self.patterns.contains(&*folder.name.file_name().unwrap_or_default().to_string_lossy())
        };
        !folder.is_ignored
            || self.is_included(folder)
            || self.needed.iter().any(|needed| needed.starts_with(&folder.name))
            || (!self.included.is_empty() && (!folder.is_rebuilt || is_named()))
    }

    /// Copies a file or a link. In the scripts of tools and dependencies, the project's path becomes the
    /// worktree's, so that they run the worktree's code.
    fn copy_file(&self, entry: &Listed) -> io::Result<()> {
        let root = self.project.root();
        let (from, to) = (root.join(&entry.name), self.to.join(&entry.name));
        let is_installed = entry.is_ignored || entry.is_rebuilt;
        if let Some(parent) = to.parent().filter(|_| entry.is_ignored) {
            fs::create_dir_all(parent)?;
        }
        match entry.stamp.file_type() {
            FileType::RegularFile => _ = fs::copy(&from, &to)?,
            FileType::Symlink => return symlink(fs::read_link(from)?, to),
            _ => return Ok(()),
        }
        if is_installed
            && names_its_place(&entry.name)
            && let Ok(script) = read_regular(&to, MAX_SCRIPT)
            && let Some(moved) = with_root_replaced(&script, root, self.to)
        {
            return crate::project::write_file(&to, &moved);
        }
        let (seconds, nanoseconds) = (
            entry.stamp.modified.div_euclid(1_000_000_000),
            entry.stamp.modified.rem_euclid(1_000_000_000),
        );
        let time = Timespec { tv_sec: seconds, tv_nsec: nanoseconds };
        let times = Timestamps { last_access: time, last_modification: time };
        Ok(rustix::fs::utimensat(CWD, &to, &times, AtFlags::empty())?)
    }
}

/// Whether installers write absolute paths into files like this one: launchers, and the files that
/// make a Python install editable.
fn names_its_place(name: &Path) -> bool {
    let is_among = |part: Option<&OsStr>, list| {
        part.and_then(OsStr::to_str).is_some_and(|it| text::among(it, list))
    };
    is_among(name.parent().and_then(Path::file_name), "bin .bin")
        || is_among(name.extension(), "pth egg-link")
        || name.ends_with("direct_url.json")
        || name.file_name().is_some_and(|name| name.as_bytes().starts_with(b"__editable__"))
}

/// `script` with each path at or below `old` moved to `new`. `None` if it is binary, or has none.
fn with_root_replaced(script: &[u8], old: &Path, new: &Path) -> Option<Vec<u8>> {
    let (old, new) = (old.as_os_str().as_bytes(), new.as_os_str().as_bytes());
    let ends_name = |at: usize| script.get(at).is_none_or(|byte| b"/\"':;\r\n".contains(byte));
    let (mut moved, mut done) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(script, old).filter(|at| ends_name(at + old.len())) {
        moved.extend([&script[done..at], new].concat());
        done = at + old.len();
    }
    (done > 0 && !script.contains(&0)).then(|| [&moved, &script[done..]].concat())
}
