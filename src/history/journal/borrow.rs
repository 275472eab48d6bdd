//! Content that a repository already holds, kept by hard links in place of copies.
//!
//! The links form a bare repository in the store, so they outlive a prune or `rm -rf .git`. Nothing
//! here fails: an object that cannot be had is just not found, and the caller copies the file.
//!
//! A link shares its bytes with the repository's file, so only the file's read-only mode keeps a
//! command from changing both. An object that this user can write to, as root can, is not borrowed.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{fs, thread};

use super::codec::path_bytes;
use super::state::Hash;
use crate::git::{Launcher, Repository};

/// The store's bare repository, whose objects are hard links to those of the project's
/// repositories.
pub struct Borrowed {
    git_dir: PathBuf,
}

impl Borrowed {
    pub fn in_store(store: &Path) -> Self {
        Self { git_dir: store.join("borrowed") }
    }

    /// Links the repository's packs, and those of `hashes` that it holds as loose objects.
    pub fn link(&self, repository: &Repository, hashes: impl IntoIterator<Item = Hash>) {
        let (theirs, ours) = (repository.objects(), self.git_dir.join("objects"));
        if self.initialize(&theirs).is_err() {
            return;
        }
        for pack in files_in(&theirs.join("pack")) {
            if pack.path().extension().is_some_and(|kind| kind == "pack" || kind == "idx") {
                link_if_protected(&pack.path(), &ours.join("pack").join(pack.file_name()));
            }
        }
        let fans: HashSet<_> = files_in(&theirs).map(|fan| fan.file_name()).collect();
        let mut created = HashSet::new();
        for hash in hashes {
            let hex = hash.to_string();
            let (fan, name) = hex.split_at(2);
            if fans.contains(OsStr::new(fan)) {
                if created.insert(fan.to_owned()) {
                    _ = fs::create_dir(ours.join(fan));
                }
                link_if_protected(&theirs.join(fan).join(name), &ours.join(fan).join(name));
            }
        }
    }

    /// Those of `hashes` whose objects the bare repository has.
    pub fn holding(&self, hashes: &HashSet<Hash>) -> HashSet<Hash> {
        let mut held = HashSet::new();
        _ = self.cat_file("--batch-check", hashes, |hash, _, _| {
            held.insert(hash);
            Ok(true)
        });
        held
    }

    /// Calls `take` with the content of each of `hashes` whose object is present and intact.
    pub fn read<E>(
        &self,
        hashes: &HashSet<Hash>,
        mut take: impl FnMut(Hash, Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut result = Ok(());
        _ = self.cat_file("--batch", hashes, |hash, size, output| {
            let mut bytes = Vec::new();
            output.take(size + 1).read_to_end(&mut bytes)?;
            if bytes.pop() == Some(b'\n') && Hash::of(&bytes) == hash {
                result = take(hash, bytes);
            }
            Ok(result.is_ok())
        });
        result
    }

    /// The total size of the objects that [`Self::release_orphans`] would remove.
    pub fn orphaned_size(&self) -> u64 {
        self.orphans().iter().filter_map(|path| fs::metadata(path).ok()).map(|it| it.len()).sum()
    }

    /// Removes the links to objects that their repositories have dropped, or that this user can
    /// write to.
    pub fn release_orphans(&self) {
        self.orphans().into_iter().for_each(|path| _ = fs::remove_file(path));
    }

    /// The linked objects that no lending repository has any more, or that are writable. The
    /// lenders' folders are listed because link counts would mislead: another worktree's store may
    /// link the same objects.
    fn orphans(&self) -> Vec<PathBuf> {
        let lenders = Vec::from_iter(files_in(&self.git_dir.join("lenders")).map(|it| it.path()));
        let mut orphans = Vec::new();
        for folder in files_in(&self.git_dir.join("objects")) {
            let theirs = lenders.iter().flat_map(|it| files_in(&it.join(folder.file_name())));
            let theirs: HashSet<_> = theirs.map(|object| object.file_name()).collect();
            let mut objects = files_in(&folder.path()).peekable();
            let is_safe = objects.peek().is_none_or(|first| is_protected(&first.path()));
            let dropped = objects.filter(|it| !is_safe || !theirs.contains(&it.file_name()));
            orphans.extend(dropped.map(|object| object.path()));
        }
        orphans
    }

    /// Creates the bare repository, and records in it that the object folder `lender` lends
    /// objects.
    fn initialize(&self, lender: &Path) -> io::Result<()> {
        for folder in ["objects/pack", "refs", "lenders"] {
            fs::create_dir_all(self.git_dir.join(folder))?;
        }
        let note = self.git_dir.join("lenders").join(Hash::of(path_bytes(lender)).to_string());
        if !note.is_symlink() {
            symlink(lender, note)?;
        }
        // HEAD is written by a rename, since git does not accept a repository whose HEAD is empty.
        fs::write(self.git_dir.join("HEAD.new"), "ref: refs/heads/none\n")?;
        fs::rename(self.git_dir.join("HEAD.new"), self.git_dir.join("HEAD"))
    }

    /// Calls `found` with the hash and size of each blob that git finds, until it gives `false`.
    fn cat_file(
        &self,
        mode: &str,
        hashes: &HashSet<Hash>,
        mut found: impl FnMut(Hash, u64, &mut dyn Read) -> io::Result<bool>,
    ) -> io::Result<()> {
        if hashes.is_empty() {
            return Ok(());
        }
        let mut git =
            Launcher::plumbing(&self.git_dir, None)?.command(["cat-file", "--buffer", mode]);
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = git.spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let result = thread::scope(|scope| {
            let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
            let (mut input, mut output) = (BufWriter::new(input), BufReader::new(output));
            let ask = move || hashes.iter().try_for_each(|hash| writeln!(input, "{hash}"));
            thread::Builder::new().spawn_scoped(scope, ask)?;
            let mut line = String::new();
            while output.read_line(&mut line)? > 0 {
                if let Some((hex, size)) = line.trim_end().split_once(" blob ")
                    && let (Some(hash), Ok(size)) = (Hash::from_hex(hex.as_bytes()), size.parse())
                    && !found(hash, size, &mut output)?
                {
                    break;
                }
                line.clear();
            }
            Ok(())
        });
        child.wait().and(result)
    }
}

fn link_if_protected(object: &Path, link: &Path) {
    if is_protected(object) {
        _ = fs::hard_link(object, link);
    }
}

fn is_protected(object: &Path) -> bool {
    rustix::fs::access(object, rustix::fs::Access::WRITE_OK).is_err()
}

fn files_in(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}
