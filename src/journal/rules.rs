//! Which paths a scan leaves out: those that git would ignore.

use std::ffi::OsStr;
use std::iter;
use std::path::Path;
use std::sync::Arc;

use ignore::gitignore::{self, Gitignore, GitignoreBuilder};

use super::git::{self, Index, Repository};
use super::snapshot::Stamp;

/// The ignore rules in force in one folder. A scan that finds their sources unchanged reuses the
/// same `Arc`, and with it every verdict of the last scan.
#[derive(Debug)]
pub struct Rules {
    parent: Option<Arc<Rules>>,
    sources: Sources,
    patterns: Option<Gitignore>,
    /// The nearest repository at or above the folder.
    pub checkout: Option<Arc<Checkout>>,
    /// The folder is ignored, and is scanned only for the tracked files in it.
    ignored: bool,
}

#[derive(Debug)]
pub struct Checkout {
    pub repository: Repository,
    pub index: Index,
}

/// What a folder adds to the rules above it.
#[derive(Debug, Default, PartialEq)]
pub struct Sources {
    /// Lowest precedence first.
    patterns: Vec<u8>,
    repository: Option<(Repository, Option<Stamp>)>,
}

impl Sources {
    /// `has` tells whether the folder has an entry of some name.
    pub fn read(folder: &Path, has: impl Fn(&OsStr) -> bool) -> Self {
        let repository = has(".git".as_ref()).then(|| Repository::at(folder)).flatten();
        let mut files = Vec::new();
        if let Some(repository) = &repository {
            files.extend(gitignore::gitconfig_excludes_path().and_then(|at| git::read_text(&at)));
            files.push(repository.excludes());
        }
        if has(".gitignore".as_ref()) {
            files.extend(git::read_text(&folder.join(".gitignore")));
        }
        let repository = repository.map(|repository| {
            let stamp = repository.index_stamp();
            (repository, stamp)
        });
        Self { patterns: files.join(&b'\n'), repository }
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
                index: repository.index(),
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

    /// The repository whose `.git` is in this very folder.
    pub fn own_repository(&self) -> Option<&Repository> {
        self.sources.repository.as_ref().map(|(repository, _)| repository)
    }

    /// Whether an entry of the folder is left out. What git tracks never is.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        self.matches(path, is_folder)
            && !self.checkout.as_ref().is_some_and(|checkout| checkout.index.covers(path))
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        self.ignored
            || iter::successors(Some(self), |rules| rules.parent.as_deref())
                .filter_map(|rules| Some(rules.patterns.as_ref()?.matched(path, is_folder)))
                .find(|verdict| !verdict.is_none())
                .is_some_and(|verdict| verdict.is_ignore())
    }
}
