//! The versions of files that git holds: in HEAD, in the index and in other commits.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Git;
use crate::project::{lines, without_ending};
use crate::util::text;

/// One version of a file, a link or a submodule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blob {
    pub mode: u32,
    pub id: String,
}

impl Blob {
    pub const FILE: u32 = 0o100644;
    pub const PROGRAM: u32 = 0o100755;
    pub const LINK: u32 = 0o120000;
    pub const SUBMODULE: u32 = 0o160000;

    /// Reads a mode and an id as git prints them. The mode 0 stands for no file.
    fn parse(mode: &[u8], id: &[u8]) -> Option<Self> {
        let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
        (mode != 0).then(|| Self { mode, id: String::from_utf8_lossy(id).into_owned() })
    }
}

/// A path that is not the same in HEAD, in the index and on disk.
#[derive(Debug, Clone, Default)]
pub struct Pending {
    pub head: Option<Blob>,
    pub index: Option<Blob>,
    /// Whether the disk differs from the index.
    pub is_unstaged: bool,
    pub has_conflict: bool,
}

impl Pending {
    pub fn is_staged(&self) -> bool {
        self.head != self.index
    }
}

impl Git {
    /// Every changed or untracked path, sensitive ones too. A renamed file is two paths.
    pub fn pending(&self) -> Result<BTreeMap<PathBuf, Pending>> {
        let options = ["--untracked-files=all", "--no-renames", "--ignore-submodules=dirty"];
        let output = self.run(["status", "--porcelain=v2", "-z"].iter().chain(&options))?;
        let mut all = BTreeMap::<_, Pending>::new();
        for record in output.split(|&byte| byte == 0) {
            let count = match record.first() {
                Some(b'?') => 2,
                Some(b'1') => 9,
                Some(b'u') => 11,
                _ => continue,
            };
            let fields = Vec::from_iter(record.splitn(count, |&byte| byte == b' '));
            // A file that was removed from the index alone has two records.
            let pending = all.entry(self.absolute(fields[fields.len() - 1])).or_default();
            match fields[..] {
                [_, state, _, head_mode, index_mode, _, head, index, _] => {
                    pending.head = Blob::parse(head_mode, head);
                    pending.index = Blob::parse(index_mode, index);
                    pending.is_unstaged |= !state.ends_with(b".");
                }
                [_, _, _, _, our_mode, _, _, _, ours, _, _] => {
                    let head = Blob::parse(our_mode, ours);
                    *pending =
                        Pending { index: head.clone(), head, is_unstaged: true, has_conflict: true }
                }
                _ => pending.is_unstaged = true,
            }
        }
        Ok(all)
    }

    /// The paths that differ between two commits, each with its old and its new version. Without
    /// `from`, every file of `to` is new.
    pub fn between(
        &self,
        from: Option<&str>,
        to: &str,
    ) -> Result<BTreeMap<PathBuf, [Option<Blob>; 2]>> {
        // Git knows the empty tree without storing it. Its id depends on the repository's hash.
        let empty = || self.text(&["hash-object", "-t", "tree", "/dev/null"]);
        let from = from.map_or_else(empty, |from| Ok(from.to_owned()))?;
        let output = self.run(["diff-tree", "-r", "-z", "--no-renames", &from, to, "--"])?;
        let records = Vec::from_iter(output.split(|&byte| byte == 0));
        let entry = |[versions, name]: &[&[u8]; 2]| {
            let fields = Vec::from_iter(versions.strip_prefix(b":")?.split(|&byte| byte == b' '));
            let [old_mode, new_mode, old, new, _] = fields[..] else { return None };
            Some((self.absolute(name), [Blob::parse(old_mode, old), Blob::parse(new_mode, new)]))
        };
        Ok(records.as_chunks().0.iter().filter_map(entry).collect())
    }

    /// The id of the commit at which HEAD and `revision` parted.
    pub fn merge_base(&self, revision: &str) -> Result<String> {
        let commit = self.resolve_commit(revision)?;
        self.text(&["merge-base", "HEAD", &commit]).ok().with_context(|| {
            let shallow = if self.is_shallow() { " in this shallow clone" } else { "" };
            format!("HEAD and `{}` share no commit{shallow}", text::one_line(revision, 80))
        })
    }

    /// The version of `path` in `commit`, if that has one.
    pub fn blob_in(&self, commit: &str, path: &Path) -> Option<Blob> {
        let name = path.strip_prefix(self.project.root()).ok()?.as_os_str();
        let command = ["--literal-pathspecs", "ls-tree", commit, "--"].map(OsStr::new);
        let output = self.run(command.into_iter().chain([name])).ok()?;
        let mut fields = output.split(u8::is_ascii_whitespace);
        Blob::parse(fields.next()?, fields.nth(1)?)
    }

    /// The name of the filter that the attributes give to `path`.
    pub(super) fn filter_of(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let name = path.strip_prefix(self.project.root())?.as_os_str();
        let command = ["check-attr", "-z", "filter", "--"].map(OsStr::new);
        let output = self.run(command.into_iter().chain([name]))?;
        let value = output.split(|&byte| byte == 0).nth(2);
        Ok(value.filter(|it| !matches!(*it, b"unspecified" | b"unset")).map(Vec::from))
    }

    /// Whether `path` has a filter that is turned off, so that what git stores of it cannot be
    /// compared with what is on disk.
    pub fn lacks_filter(&self, path: &Path) -> bool {
        let is_disabled =
            |name: Option<_>| name.is_some_and(|it| self.disabled_filters.contains(&it));
        !self.disabled_filters.is_empty() && self.filter_of(path).map_or(true, is_disabled)
    }

    /// The content of `blob` as checking it out at `path` would write it. Fails if that needs a
    /// filter that is turned off.
    ///
    /// Where git converts line endings, it takes either kind on disk for the same content. The
    /// result then has those of the file `on_disk`, so that only what git sees as changed differs.
    pub fn checked_out(&self, blob: &Blob, path: &Path, on_disk: Option<&[u8]>) -> Result<Vec<u8>> {
        let stored = || self.run(["cat-file", "blob", &blob.id]);
        if blob.mode == Blob::LINK {
            return stored();
        }
        ensure!(!self.lacks_filter(path), "{} needs a filter", self.project.display(path));
        let mut place = OsString::from("--path=");
        place.push(path.strip_prefix(self.project.root())?);
        let content =
            self.run(["cat-file".as_ref(), "--filters".as_ref(), &*place, blob.id.as_ref()])?;
        let has_crlf = |bytes: &[u8]| memchr::memmem::find(bytes, b"\r\n").is_some();
        let is_converted = || {
            let id = |how: &str| self.run(["hash-object".as_ref(), how.as_ref(), path]).ok();
            id("--filters") != id("--no-filters")
        };
        Ok(match (has_crlf(&content), on_disk.map(has_crlf)) {
            (true, Some(false)) => {
                let with_lf = with_endings(&content, b"\n");
                if stored()? == with_lf { with_lf } else { content }
            }
            (false, Some(true)) if !content.contains(&0) && is_converted() => {
                with_endings(&content, b"\r\n")
            }
            _ => content,
        })
    }

    /// The output of `git <arguments>` as text, without white space round it.
    fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(self.run(arguments)?.trim_ascii()).into_owned())
    }
}

fn with_endings(content: &[u8], ending: &[u8]) -> Vec<u8> {
    let convert = |line: &[u8]| {
        [without_ending(line), if line.ends_with(b"\n") { ending } else { b"" }].concat()
    };
    lines(content).flat_map(convert).collect()
}
