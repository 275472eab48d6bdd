//! Which paths git tracks, and which it ignores.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{self, Gitignore, GitignoreBuilder};

use super::git::{self, Index, Repository};
use super::stamp::Stamp;
use crate::project::{check_ignore_file, read_ignore_rules};

/// How git sees a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tracking {
    /// The path is in the index. A folder is tracked if any path below it is.
    Tracked,
    Untracked,
    Ignored,
}

/// The ignore rules in force in one folder. A scan that finds their sources unchanged reuses the
/// same `Arc`.
#[derive(Debug)]
pub struct Rules {
    parent: Option<Arc<Rules>>,
    sources: Sources,
    patterns: Option<Gitignore>,
    /// The nearest repository at or above the folder.
    pub checkout: Option<Arc<Checkout>>,
    /// Whether the folder itself is ignored.
    ignored: bool,
}

/// A repository that a scan found, with its index at the time of that scan.
#[derive(Debug)]
pub struct Checkout {
    pub repository: Repository,
    /// `None` if git cannot list the index.
    pub index: Option<Index>,
}

/// What one folder adds to the rules of its parent: ignore patterns, and perhaps a repository.
#[derive(Debug, Default, PartialEq)]
pub struct Sources {
    /// The text of the ignore files, joined with the lowest precedence first.
    patterns: Vec<u8>,
    repository: Option<(Repository, Option<Stamp>)>,
}

impl Sources {
    /// Reads the ignore files that `folder` adds. `has` says whether the folder has an entry of a
    /// given name.
    pub fn read(folder: &Path, has: impl Fn(&OsStr) -> bool) -> Self {
        let repository = has(".git".as_ref()).then(|| Repository::at(folder)).flatten();
        let mut files = Vec::new();
        if let Some(repository) = &repository {
            files.extend(gitignore::gitconfig_excludes_path());
            files.push(repository.common_dir.join("info/exclude"));
        }
        if has(".gitignore".as_ref()) {
            files.push(folder.join(".gitignore"));
        }
        let repository = repository.map(|repository| {
            let stamp = git::index_stamp(&repository);
            (repository, stamp)
        });
        let read = |path: &PathBuf| match read_ignore_rules(path) {
            Ok(rules) => rules,
            // A file that is past a limit ignores everything, so that no secret is taken for source.
            Err(_) if check_ignore_file(path).is_err() => b"*".to_vec(),
            Err(_) => Vec::new(),
        };
        Self { patterns: Vec::from_iter(files.iter().map(read)).join(&b'\n'), repository }
    }

    fn compile(&self, folder: &Path) -> Option<Gitignore> {
        if self.patterns.is_empty() {
            return None;
        }
        let mut builder = GitignoreBuilder::new(folder);
        for line in String::from_utf8_lossy(&self.patterns).lines() {
            // A pattern that makes no sense ignores nothing.
            _ = builder.add_line(None, line.trim_start_matches('\u{feff}'));
        }
        builder.build().ok()
    }
}

impl Rules {
    /// The rules for `folder`, which are `previous` if nothing has changed.
    pub fn new(
        folder: &Path,
        parent: Option<&Arc<Self>>,
        sources: Sources,
        previous: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        // The rules above a repository do not reach into it.
        let parent = parent.filter(|_| sources.repository.is_none());
        let previous = previous.filter(|previous| previous.sources == sources);
        if let Some(previous) = previous
            && previous.parent.as_ref().map(Arc::as_ptr) == parent.map(Arc::as_ptr)
        {
            return previous.clone();
        }
        let checkout = match &sources.repository {
            Some((repository, _)) => Some(Arc::new(Checkout {
                index: Index::read(repository),
                repository: repository.clone(),
            })),
            None => parent.and_then(|parent| parent.checkout.clone()),
        };
        Arc::new(Self {
            ignored: parent.is_some_and(|parent| parent.matches(folder, true)),
            patterns: previous.map_or_else(|| sources.compile(folder), |old| old.patterns.clone()),
            parent: parent.cloned(),
            sources,
            checkout,
        })
    }

    /// The checkout whose `.git` is in this very folder.
    pub fn own_checkout(&self) -> Option<&Arc<Checkout>> {
        self.checkout.as_ref().filter(|_| self.sources.repository.is_some())
    }

    pub fn is_ignored(&self) -> bool {
        self.ignored
    }

    pub fn index(&self) -> Option<&Index> {
        self.checkout.as_ref()?.index.as_ref()
    }

    /// How git sees an entry of the folder.
    pub fn tracking(&self, path: &Path, is_folder: bool) -> Tracking {
        if self.index().is_some_and(|index| index.covers(path)) {
            Tracking::Tracked
        } else if self.matches(path, is_folder) {
            Tracking::Ignored
        } else {
            Tracking::Untracked
        }
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        self.ignored
            || iter::successors(Some(self), |rules| rules.parent.as_deref())
                .filter_map(|rules| Some(rules.patterns.as_ref()?.matched(path, is_folder)))
                .find(|verdict| !verdict.is_none())
                .is_some_and(|verdict| verdict.is_ignore())
    }
}

/// Tells which paths git ignores, whether or not they exist. Each folder's rules are read once.
pub struct IgnoredPaths<'a> {
    roots: &'a [PathBuf],
    folders: HashMap<PathBuf, Arc<Rules>>,
}

impl<'a> IgnoredPaths<'a> {
    pub fn new(roots: &'a [PathBuf]) -> Self {
        Self { roots, folders: HashMap::new() }
    }

    pub fn contains(&mut self, path: &Path) -> bool {
        let rules = path.parent().and_then(|folder| self.rules_in(folder));
        rules.is_some_and(|rules| rules.tracking(path, path.is_dir()) == Tracking::Ignored)
    }

    /// `None` outside the roots.
    fn rules_in(&mut self, folder: &Path) -> Option<Arc<Rules>> {
        if !self.folders.contains_key(folder) {
            let is_root = self.roots.iter().any(|root| root == folder);
            let parent = if is_root { None } else { Some(self.rules_in(folder.parent()?)?) };
            let sources = Sources::read(folder, |name| folder.join(name).exists());
            let rules = Rules::new(folder, parent.as_ref(), sources, None);
            self.folders.insert(folder.to_owned(), rules);
        }
        self.folders.get(folder).cloned()
    }
}
