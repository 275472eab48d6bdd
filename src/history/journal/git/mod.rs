//! Git's part in the journal: which files git tracks, and recording and restoring HEAD, the refs
//! and the index. Without the `git` program, nothing is tracked and nothing is recorded.
//!
//! `state.rs` reads a repository into keys and values, with `index.rs` for the index. `record.rs`
//! turns two such states into the changes of a step. For a rewind, `plan.rs` works out which of
//! those changes can go back, and `restore.rs` makes them.

mod index;
mod plan;
mod record;
mod restore;
mod state;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use self::index::Index;
pub use self::plan::{GitPlan, branches_passed, short_name};
pub use self::record::{GitStates, GitStep};
pub use self::state::{GitState, RefCache, STASH};
use super::disk::read_regular;
use super::stamp::Stamp;
use super::state::Hash;
pub use crate::git::Repository;

/// Reads one of git's own files. Links are followed. `None` if the file
/// is missing, special or over 64 MB.
pub fn read_text(path: &Path) -> Option<Vec<u8>> {
    read_regular(&path.canonicalize().ok()?, 64 << 20).ok()
}

/// Splits the path of a change to git's state into the work tree and the key, as
/// `/shop/.git/refs/stash` into `/shop` and `refs/stash`. [`GitState`] lists the keys.
pub fn split_path(path: &Path) -> Option<(&Path, &Path)> {
    let dot_git =
        path.ancestors().filter(|folder| folder.ends_with(".git") && *folder != path).last()?;
    Some((dot_git.parent()?, path.strip_prefix(dot_git).ok()?))
}

/// A stamp that changes whenever the index does, since git replaces the index by a rename.
pub fn index_stamp(repository: &Repository) -> Option<Stamp> {
    fs::metadata(repository.index_file()).ok().map(|metadata| Stamp::of(&metadata))
}

/// The files that the latest stash entry changes, each with the hash of its content there.
pub fn stashed_files(repository: &Repository) -> HashMap<PathBuf, Option<Hash>> {
    files_in_stash(repository, STASH)
}

fn files_in_stash(repository: &Repository, entry: &str) -> HashMap<PathBuf, Option<Hash>> {
    let mut files = changed_files(repository, &["diff-tree", "-r", &format!("{entry}^"), entry]);
    // `git stash -u` keeps the untracked files in the stash commit's third parent.
    let untracked = ["diff-tree", "-r", "--root", "--no-commit-id", &format!("{entry}^3")];
    files.extend(changed_files(repository, &untracked));
    files
}

/// The files that are staged differently from HEAD, each with the hash of its content in the index.
pub fn staged_files(repository: &Repository) -> HashMap<PathBuf, Option<Hash>> {
    changed_files(repository, &["diff", "--cached"])
}

/// The new side of the diff that `command` prints. A deleted file has no hash.
fn changed_files(repository: &Repository, command: &[&str]) -> HashMap<PathBuf, Option<Hash>> {
    let arguments = [command, &["--raw", "--no-abbrev", "--no-renames", "-z"]].concat();
    let listed = repository.output(&arguments).unwrap_or_default();
    let mut fields = listed.split(|&byte| byte == 0);
    let next = || {
        let hash = Hash::from_hex(fields.next()?.split(|&byte| byte == b' ').nth(3)?)?;
        let path = repository.work_tree.join(OsStr::from_bytes(fields.next()?));
        Some((path, Some(hash).filter(|hash| hash.0 != [0; 20])))
    };
    std::iter::from_fn(next).collect()
}

/// The lines of `text` that are not empty.
fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

/// What comes before the first `separator`, and what comes after it.
fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = memchr::memchr(separator, bytes)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}
