//! The files that a diff touches, and which of them must not be shown.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::project::Project;

#[derive(Debug)]
pub struct Changed {
    /// "+3 -1", or "binary".
    pub lines: String,
    /// From the project's root. Two if it was renamed.
    pub paths: Vec<PathBuf>,
}

impl Changed {
    /// The options that make a diff print what [`Self::parse`] reads.
    pub const LISTING: [&str; 3] = ["--find-renames", "--numstat", "-z"];

    pub fn parse(output: &[u8]) -> Vec<Self> {
        let (mut records, mut changed) = (output.split(|&byte| byte == 0), Vec::new());
        while let Some(record) = records.next() {
            let fields: Vec<_> = record.splitn(3, |&byte| byte == b'\t').collect();
            let [added, removed, name] = fields[..] else { continue };
            // A rename has an empty name, and then two records of its own.
            let names =
                if name.is_empty() { records.by_ref().take(2).collect() } else { vec![name] };
            let lines = match added.trim_ascii() {
                b"-" => "binary".to_owned(),
                added => format!("+{} -{}", added.escape_ascii(), removed.escape_ascii()),
            };
            let paths = names.into_iter().map(|name| OsStr::from_bytes(name).into()).collect();
            changed.push(Self { lines, paths });
        }
        changed
    }
}

/// Every name of each sensitive file: a secret is no less one under another name.
pub fn secret_paths<'a>(
    files: impl IntoIterator<Item = &'a Changed>,
    project: &Project,
) -> BTreeSet<&'a PathBuf> {
    let is_sensitive = |path| project.is_sensitive(&project.root().join(path));
    let secrets = files.into_iter().filter(|file| file.paths.iter().any(is_sensitive));
    secrets.flat_map(|file| &file.paths).collect()
}

/// The pathspec that leaves `path` out.
pub fn without(path: &Path) -> OsString {
    let mut pathspec = OsString::from(":(exclude,literal)");
    pathspec.push(path);
    pathspec
}
