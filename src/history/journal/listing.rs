//! Listing a checkout without reading its files, to copy it or to compare it with its start.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::disk::is_absence;
use super::rebuilt::is_rebuilt;
use super::rules::{Rules, Sources, Tracking};
use super::stamp::Stamp;
use super::walk::MAX_ENTRIES;
use crate::util::parallel;

/// A file, a link or a folder in a checkout.
#[derive(Debug, Clone)]
pub struct Listed {
    /// The path from the root.
    pub name: PathBuf,
    pub stamp: Stamp,
    /// Whether git ignores it, or a folder above it. A `.git` counts as ignored.
    pub is_ignored: bool,
    /// Whether it is, or lies in, a folder that tools rebuild.
    pub is_rebuilt: bool,
}

/// A folder that is yet to be listed, with the ignore rules of the folder above it.
type Pending = (Listed, Option<Arc<Rules>>);

/// Lists what is below `root`, each folder before its content. Only the folders that `enters` picks
/// are opened, and no link is followed. Fails if one that git does not ignore cannot be read.
pub fn list(root: &Path, enters: impl Fn(&Listed) -> bool) -> io::Result<Vec<Listed>> {
    let stamp = Stamp::of(&root.metadata()?);
    let top = Listed { name: PathBuf::new(), stamp, is_ignored: false, is_rebuilt: false };
    let (mut level, mut all) = (vec![(top, None)], Vec::new());
    while !level.is_empty() {
        let folders = parallel::map(&std::mem::take(&mut level), |folder| children(root, folder));
        for folder in folders {
            let (entries, rules) = folder?;
            let opened = entries.iter().filter(|entry| entry.stamp.is_folder() && enters(entry));
            level.extend(opened.map(|entry| (entry.clone(), rules.clone())));
            all.extend(entries);
        }
        if all.len() > MAX_ENTRIES {
            return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} files")));
        }
    }
    Ok(all)
}

fn children(
    root: &Path,
    (parent, above): &Pending,
) -> io::Result<(Vec<Listed>, Option<Arc<Rules>>)> {
    let folder = PathBuf::from_iter(root.join(&parent.name).components());
    let named = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot read {}: {error}", folder.display()))
    };
    let entries: Vec<_> = match fs::read_dir(&folder) {
        Err(error) if is_absence(&error) || parent.is_ignored => Vec::new(),
        entries => entries.and_then(Iterator::collect).map_err(named)?,
    };
    let rules = (!parent.is_ignored && !parent.is_rebuilt).then(|| {
        let sources =
            Sources::read(&folder, |name| entries.iter().any(|it| it.file_name() == name));
        Rules::new(&folder, above.as_ref(), sources, None)
    });
    let mut listed = Vec::with_capacity(entries.len());
    for entry in entries {
        let stamp = match entry.metadata() {
            Err(error) if is_absence(&error) => continue,
            metadata => Stamp::of(&metadata.map_err(named)?),
        };
        let (path, is_folder) = (entry.path(), stamp.is_folder());
        let tracking = rules.as_ref().map(|rules| rules.tracking(&path, is_folder));
        let is_ignored = tracking.map_or(parent.is_ignored, |it| it == Tracking::Ignored);
        let tracking = tracking.unwrap_or(Tracking::Ignored);
        listed.push(Listed {
            name: parent.name.join(entry.file_name()),
            stamp,
            is_ignored: is_ignored || path.ends_with(".git"),
            is_rebuilt: parent.is_rebuilt || (is_folder && is_rebuilt(&path, tracking)),
        });
    }
    Ok((listed, rules))
}
