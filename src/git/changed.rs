//! The files that a diff touches, and which of them must not be shown.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::project::Project;

/// One file in a diff.
#[derive(Debug)]
pub struct ChangedFile {
    /// The size of the change as it is shown: "+3 -1", or "binary".
    pub lines: String,
    /// The file's path from the project's root. A renamed file has two: the old one and the new.
    pub paths: Vec<PathBuf>,
}

impl ChangedFile {
    /// The options that make a diff print what [`Self::parse`] reads.
    pub const LISTING: [&str; 3] = ["--find-renames", "--numstat", "-z"];

    /// Reads the output of a diff that was run with [`Self::LISTING`].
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

/// The paths that a patch must leave out. If a sensitive file was renamed, both of its names are
/// among them, since the content is a secret under either.
pub fn secret_paths<'a>(
    files: impl IntoIterator<Item = &'a ChangedFile>,
    project: &Project,
) -> BTreeSet<&'a PathBuf> {
    let is_sensitive = |path| project.is_sensitive(&project.root().join(path));
    let secrets = files.into_iter().filter(|file| file.paths.iter().any(is_sensitive));
    secrets.flat_map(|file| &file.paths).collect()
}

/// The pathspec that leaves `path` out.
pub fn excluding(path: &Path) -> OsString {
    let mut pathspec = OsString::from(":(exclude,literal)");
    pathspec.push(path);
    pathspec
}
