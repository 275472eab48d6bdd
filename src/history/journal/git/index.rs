//! What a repository has staged.
//!
//! The `git` program lists the index, because libgit2 cannot read a sparse or a split one.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Repository, lines, split_once};
use crate::history::journal::codec::path_bytes;
use crate::history::journal::state::Hash;

/// The flags of an entry that are put back, each with its bit in `git ls-files --debug`.
pub const INTENT_TO_ADD: (&str, u32) = ("intent-to-add", 1 << 29);
pub const SKIP_WORKTREE: (&str, u32) = ("skip-worktree", 1 << 30);

/// The tracked files of one repository, each with what is staged for it.
#[derive(Debug)]
pub struct Index {
    work_tree: PathBuf,
    /// Sorted by the bytes of their names, as git sorts them.
    entries: Vec<Entry>,
}

#[derive(Debug, PartialEq)]
struct Entry {
    name: Box<[u8]>,
    /// A line of "<mode> <object> <stage>" for each stage, perhaps followed by a flag's name.
    value: Arc<[u8]>,
}

impl Index {
    /// Lists the index. `None` if git is not installed, or cannot read the repository.
    pub fn read(repository: &Repository) -> Option<Self> {
        // Only version 3 and later can hold flags, and only the slower debug listing shows them.
        let mut header = [0; 8];
        _ = File::open(repository.index_file()).map(|mut it| it.read_exact(&mut header));
        let has_flags = header[7] > 2;
        let arguments = ["ls-files", "--stage", "-z", "--debug"];
        let listed = repository.output(&arguments[..if has_flags { 4 } else { 3 }])?;

        let (mut rest, mut entries) = (&listed[..], Vec::<Entry>::new());
        while let Some((record, after)) = split_once(rest, 0) {
            let (fields, name) = split_once(record, b'\t')?;
            let (flag, after) = if has_flags { read_debug_lines(after)? } else { (None, after) };
            let flag = flag.map(|flag| format!(" {flag}")).unwrap_or_default();
            let line = [fields, flag.as_bytes(), b"\n"].concat();
            match entries.last_mut().filter(|last| *last.name == *name) {
                Some(unmerged) => unmerged.value = [&unmerged.value, &*line].concat().into(),
                None => entries.push(Entry { name: name.into(), value: line.into() }),
            }
            rest = after;
        }
        Some(Self { work_tree: repository.work_tree.clone(), entries })
    }

    /// Whether `path` is tracked, or something below it is.
    pub fn covers(&self, path: &Path) -> bool {
        path.strip_prefix(&self.work_tree)
            .is_ok_and(|name| self.value(name).is_some() || self.names_below(name).next().is_some())
    }

    /// The hash of the blob that is staged for `path`. `None` for an unmerged file, and for every
    /// file in a SHA-256 repository.
    pub fn staged(&self, path: &Path) -> Option<Hash> {
        let value = self.value(path.strip_prefix(&self.work_tree).ok()?)?;
        let mut stages = stages(value);
        stages.next().filter(|_| stages.next().is_none()).and_then(|it| Hash::from_hex(it.object))
    }

    /// What is staged for a path that is relative to the work tree.
    pub(super) fn value(&self, name: &Path) -> Option<&Arc<[u8]>> {
        let found = self.first_at_or_after(path_bytes(name))?;
        (*found.name == *path_bytes(name)).then_some(&found.value)
    }

    /// The tracked paths, relative to the work tree.
    pub(super) fn names(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().map(|entry| Path::new(OsStr::from_bytes(&entry.name)))
    }

    pub(super) fn names_below(&self, folder: &Path) -> impl Iterator<Item = &Path> {
        let prefix = [path_bytes(folder), b"/"].concat();
        let first = self.entries.partition_point(|found| *found.name < *prefix);
        let below = self.entries[first..].iter().take_while(move |it| it.name.starts_with(&prefix));
        below.map(|entry| Path::new(OsStr::from_bytes(&entry.name)))
    }

    /// The relative paths that are staged differently in `other`, or in only one of the two.
    pub(super) fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a Path> {
        if std::ptr::eq(self, other) || self.entries == other.entries {
            return BTreeSet::new();
        }
        let names = self.names().chain(other.names());
        names.filter(|name| self.value(name) != other.value(name)).collect()
    }

    fn first_at_or_after(&self, name: &[u8]) -> Option<&Entry> {
        self.entries.get(self.entries.partition_point(|found| *found.name < *name))
    }
}

/// One line of an entry's value. An unmerged file has up to three stages, and any other has one.
pub struct Stage<'a> {
    pub mode: &'a [u8],
    pub object: &'a [u8],
    pub number: &'a [u8],
    pub flag: Option<&'a [u8]>,
}

impl Stage<'_> {
    /// Whether the object is a commit of another repository.
    pub fn is_submodule(&self) -> bool {
        self.mode == b"160000"
    }
}

/// Parses an entry's value.
pub fn stages(value: &[u8]) -> impl Iterator<Item = Stage<'_>> {
    lines(value).filter_map(|line| {
        let mut fields = line.split(|&byte| byte == b' ');
        let (mode, object, number) = (fields.next()?, fields.next()?, fields.next()?);
        Some(Stage { mode, object, number, flag: fields.next() })
    })
}

/// Reads the lines that `--debug` adds to an entry, the last of which ends in "flags: <hex>".
fn read_debug_lines(text: &[u8]) -> Option<(Option<&'static str>, &[u8])> {
    let (bits, rest) = split_once(&text[memchr::memmem::find(text, b"flags: ")? + 7..], b'\n')?;
    let bits = u32::from_str_radix(str::from_utf8(bits).ok()?, 16).ok()?;
    let flag = [INTENT_TO_ADD, SKIP_WORKTREE].into_iter().find(|(_, bit)| bits & bit != 0);
    Some((flag.map(|(name, _)| name), rest))
}
