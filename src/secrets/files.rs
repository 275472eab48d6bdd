//! Finding and reading the project's sensitive files, ignored by git or not.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::setting::{self, Secret, Source};
use crate::project::{
    Project, is_dependency_folder, is_sensitive_name, is_suspected, is_suspected_source, read_text,
};

/// How many folders the search visits, shallowest first.
const MAX_FOLDERS: usize = 20_000;
/// The largest file that is read. A larger file is taken to hold data, not settings.
const MAX_FILE: u64 = 4 << 20;
/// The resolution of file times. Two changes this close together may get the same time.
const CLOCK_GRAIN: Duration = Duration::from_millis(50);

/// The search for sensitive files. It remembers what it found, so that a later search costs one
/// `stat` for each folder and each sensitive file.
pub struct Files {
    project: Arc<Project>,
    folders: BTreeMap<PathBuf, Listing>,
    /// The files that the last search found.
    found: Vec<PathBuf>,
    read: HashMap<PathBuf, Option<Stamp>>,
}

/// All the places where a file or folder may have been added, removed or renamed.
#[derive(Debug, Default)]
pub struct ChangedFolders {
    pub folders: Vec<PathBuf>,
    /// Folders in which that may have happened at any depth.
    pub trees: Vec<PathBuf>,
}

/// The subfolders to search in one folder, and the files in it that may hold secrets.
#[derive(Default)]
struct Listing {
    stamp: Option<Stamp>,
    folders: Vec<PathBuf>,
    files: Vec<PathBuf>,
}

/// A file's inode, size and change time (seconds and nanoseconds). A change to the file changes its
/// stamp.
type Stamp = (u64, u64, i64, i64);

impl Files {
    pub fn new(project: Arc<Project>) -> Self {
        Self { project, folders: BTreeMap::new(), found: Vec::new(), read: HashMap::new() }
    }

    /// The secrets in the files that are new or have changed since the last call. A caller who knows
    /// what has `changed` since then spares it the look at every folder.
    pub fn read_changed(&mut self, changed: Option<&ChangedFolders>) -> Vec<Secret> {
        if !changed.is_some_and(|changed| self.is_unaffected_by(changed)) {
            self.found = self.search();
        }
        let mut secrets = Vec::new();
        for path in &self.found {
            let stamp = stamp(path);
            if self.read.insert(path.clone(), stamp) != Some(stamp) || stamp.is_none() {
                secrets.extend(self.secrets_in(path).unwrap_or_default());
            }
        }
        secrets
    }

    /// Whether a search would find the same folders and files as the last one.
    fn is_unaffected_by(&self, ChangedFolders { folders, trees }: &ChangedFolders) -> bool {
        let named = folders.iter().filter_map(|folder| self.folders.get_key_value(folder));
        let below = trees.iter().flat_map(|tree| {
            self.folders.range(tree.clone()..).take_while(move |(it, _)| it.starts_with(tree))
        });
        let is_same = |(folder, old): (&PathBuf, &Listing)| {
            (old.stamp.is_some() && old.stamp == stamp(folder)) || {
                let Listing { folders, files, .. } = self.list(folder);
                (&folders, &files) == (&old.folders, &old.files)
            }
        };
        !self.folders.is_empty() && named.chain(below).all(is_same)
    }

    fn search(&mut self) -> Vec<PathBuf> {
        let mut known = std::mem::take(&mut self.folders);
        let (mut pending, mut files) = (VecDeque::from(self.project.roots().to_vec()), Vec::new());
        while let Some(folder) = pending.pop_front().filter(|_| self.folders.len() < MAX_FOLDERS) {
            let stamp = stamp(&folder);
            let listing = known.remove(&folder).filter(|it| stamp.is_some() && it.stamp == stamp);
            let listing = listing.unwrap_or_else(|| Listing { stamp, ..self.list(&folder) });
            pending.extend(listing.folders.iter().cloned());
            files.extend(listing.files.iter().cloned());
            self.folders.insert(folder, listing);
        }
        files
    }

    fn list(&self, folder: &Path) -> Listing {
        let (mut listing, is_closed) = (Listing::default(), self.project.is_secret(folder));
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let path = entry.path();
                // Where the project is a home folder, other programs' data is not the project's.
                let is_foreign =
                    !is_closed && !is_sensitive_name(&name) && self.project.is_secret(&path);
                listing.folders.extend(
                    (name != ".git" && !is_foreign && !is_dependency_folder(&path)).then_some(path),
                );
            } else if name != ".git"
                && (is_closed || is_sensitive_name(&name) || is_suspected(&entry.path()))
            {
                listing.files.push(entry.path());
            }
        }
        listing
    }

    fn secrets_in(&self, path: &Path) -> Option<Vec<Secret>> {
        let source = match self.project.is_secret(path) || self.project.is_ignored(path) {
            true => Source::SecretFile,
            false if is_suspected_source(path.file_name()?) => return None,
            false => Source::SharedFile,
        };
        path.metadata().ok().filter(|metadata| metadata.len() <= MAX_FILE)?;
        Some(setting::in_file(&read_text(path).ok()?.replace('\r', "\n"), source))
    }
}

/// The stamp of `path`. `None` if the path is missing, or changed so recently that another change
/// might leave the stamp the same.
fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = path.metadata().ok()?;
    let is_fresh = metadata.modified().ok()?.elapsed().is_ok_and(|age| age < CLOCK_GRAIN);
    (!is_fresh).then(|| (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
}
