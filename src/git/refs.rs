//! Reading refs, and the names of remotes and worktrees, through libgit2.
//!
//! A ref's name need not be UTF-8, so names are paths, such as `refs/heads/main`. Object ids are
//! hexadecimal, and longer in a SHA-256 repository.
//!
//! Reflogs, and so the entries of the stash, are left to the `git` program: libgit2 silently skips
//! entries that it cannot parse, and creates a reflog that is missing.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{Config, Error, Reference};

/// The refs of one checkout, opened by [`super::Repository::refs`]. No method writes anything.
pub struct Refs(pub(super) git2::Repository);

/// What HEAD points at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HeadTarget {
    /// A ref such as `refs/heads/main`, which does not exist before the first commit.
    Branch(PathBuf),
    /// The id of a commit.
    Detached(String),
}

impl Refs {
    pub(super) fn head(&self) -> Result<HeadTarget, Error> {
        let head = self.0.find_reference("HEAD")?;
        let branch = head.symbolic_target_bytes().map(|name| HeadTarget::Branch(path_of(name)));
        let target = branch.or_else(|| Some(HeadTarget::Detached(head.target()?.to_string())));
        target.ok_or_else(|| Error::from_str("HEAD points at nothing"))
    }

    /// The id that the ref `name` leads to. `None` if there is no such ref.
    pub(super) fn resolve(&self, name: &str) -> Option<String> {
        self.0.refname_to_id(name).ok().map(|id| id.to_string())
    }

    /// The ref that the symbolic ref `name` points at.
    pub(super) fn symbolic_target(&self, name: &str) -> Option<PathBuf> {
        self.0.find_reference(name).ok()?.symbolic_target_bytes().map(path_of)
    }

    /// The name and the id of each ref at or below one of `prefixes`. As in git, a ref that is
    /// broken or has an invalid name is left out.
    pub fn list(&self, prefixes: &[&str]) -> Result<Vec<(PathBuf, String)>, Error> {
        let mut listed = Vec::new();
        for reference in self.0.references()? {
            let reference = reference?;
            let name = path_of(reference.name_bytes());
            if prefixes.iter().any(|prefix| name.starts_with(prefix))
                && Reference::is_valid_name(&name.to_string_lossy())
                && let Some(id) = reference.target().or_else(|| reference.resolve().ok()?.target())
                && !id.is_zero()
            {
                listed.push((name, id.to_string()));
            }
        }
        Ok(listed)
    }

    /// The settings `branch.<name>.remote` and `branch.<name>.merge` with their values, from the
    /// repository's own file of settings and not from the files that it includes.
    pub fn upstream_settings(&self) -> Result<Vec<(PathBuf, Vec<u8>)>, Error> {
        let mut settings = Vec::new();
        Config::open(&self.0.commondir().join("config"))?.entries(None)?.for_each(|entry| {
            let name = entry.name_bytes();
            let is_upstream = name
                .strip_prefix(b"branch.")
                .is_some_and(|rest| rest.ends_with(b".remote") || rest.ends_with(b".merge"));
            if is_upstream && entry.include_depth() == 0 && entry.has_value() {
                settings.push((path_of(name), entry.value_bytes().to_vec()));
            }
        })?;
        Ok(settings)
    }

    /// The names of the remotes, in order.
    pub(super) fn remotes(&self) -> Result<Vec<String>, Error> {
        let names = self.0.remotes()?;
        Ok(names.iter_bytes().map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    }

    /// The git dir of each linked worktree.
    pub(super) fn linked_git_dirs(&self) -> Result<Vec<PathBuf>, Error> {
        let folder = self.0.commondir().join("worktrees");
        Ok(self.0.worktrees()?.iter_bytes().map(|name| folder.join(path_of(name))).collect())
    }
}

/// A branch as people name it: `main` for `refs/heads/main`.
pub(super) fn branch_name(reference: &Path) -> String {
    reference.strip_prefix("refs/heads").unwrap_or(reference).to_string_lossy().into_owned()
}

fn path_of(name: &[u8]) -> PathBuf {
    OsStr::from_bytes(name).into()
}
