//! Listing the project's files, without those that are ignored or sensitive.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::{Project, is_suspected, read_text};

/// The most files that can be found by name.
const MAX_NAMES: usize = 200_000;

impl Project {
    /// A walk below `start` that honours ignore files, with or without git, shows dotfiles,
    /// follows no link and never yields a sensitive path.
    ///
    /// A folder with an ignore file that cannot be read counts as ignored. So the walk passes over it, or
    /// applies no rules if it starts there.
    pub fn walk(&self, start: &Path) -> WalkBuilder {
        match self.ignore_files.accepts_down_to(start) {
            true => self.walk_by_rules(start),
            false => self.walk_unignored(start),
        }
    }

    fn walk_by_rules(&self, start: &Path) -> WalkBuilder {
        let project = self.clone();
        let mut walk = WalkBuilder::new(start);
        let in_repository = self.is_repository() && !self.is_scratch(start);
        walk.hidden(false).require_git(in_repository).parents(in_repository);
        if !in_repository {
            // Without a repository, the walker would read ignore files all the way up to `/`. So
            // those inside the project are added one by one.
            let above = start.ancestors().skip(1).take_while(|folder| self.contains(folder));
            for folder in Vec::from_iter(above).into_iter().rev() {
                for name in [".gitignore", ".ignore"] {
                    walk.current_dir(folder).add_ignore(folder.join(name));
                }
            }
        }
        walk.filter_entry(move |entry| {
            let (path, is_folder) = (entry.path(), entry.file_type().is_some_and(|it| it.is_dir()));
            !project.closes(path)
                && !project.is_private(path)
                && (!is_folder || project.ignore_files.accepts_in(path))
        });
        walk
    }

    /// A walk below a `start` that a model has named. No ignore file applies with `no_ignore`, nor if
    /// `start` is itself ignored or is a dependency's source, as the rules would leave nothing of it.
    pub fn walk_named(&self, start: &Path, no_ignore: bool) -> WalkBuilder {
        if no_ignore { self.walk_unignored(start) } else { self.walk_for(start)(self, start) }
    }

    fn walk_for(&self, start: &Path) -> fn(&Self, &Path) -> WalkBuilder {
        if self.is_passed_over(start) { Self::walk_unignored } else { Self::walk }
    }

    /// Whether a walk of the project shows nothing below `path`. A virtualenv is not ignored itself,
    /// but has an ignore file for all that is in it.
    pub fn is_passed_over(&self, path: &Path) -> bool {
        let ignores_content = || {
            read_text(&path.join(".gitignore")).is_ok_and(|it| it.lines().any(|rule| rule == "*"))
        };
        !self.contains(path) || self.is_ignored(path) || (path != self.root() && ignores_content())
    }

    /// Like [`Self::walk`], but also yields the ignored files, except those that may hold secrets.
    fn walk_unignored(&self, start: &Path) -> WalkBuilder {
        let (project, mut walk) = (self.clone(), WalkBuilder::new(start));
        walk.standard_filters(false).filter_entry(move |entry| {
            let path = entry.path();
            let is_closed = || is_suspected(path) && project.resolve_readable(path).is_err();
            !project.closes(path) && !project.is_private(path) && !is_closed()
        });
        walk
    }

    /// Whether an ignore file excludes `path` or a folder above it. `path` must exist.
    pub fn is_ignored(&self, path: &Path) -> bool {
        let Some(root) = self.roots().iter().find(|root| path.starts_with(root)) else {
            return false;
        };
        if !self.ignore_files.accepts_down_to(path) {
            return true;
        }
        let (mut walk, wanted) = (self.walk_by_rules(root), path.to_owned());
        walk.filter_entry(move |entry| wanted.starts_with(entry.path()));
        !walk.build().flatten().any(|entry| entry.path() == path)
    }

    /// The entries directly in a folder that a model has named, each with whether it is a folder.
    /// With a `limit`, deeper entries follow, shallowest first. The flag says whether there were more.
    pub fn outline(&self, start: &Path, limit: Option<usize>) -> (Vec<(PathBuf, bool)>, bool) {
        let walk = self.walk_for(start);
        let mut found = first_level(walk(self, start));
        let Some(limit) = limit else { return (found, false) };
        let mut next = 0;
        while let Some((path, is_folder)) =
            found.get(next).filter(|_| found.len() <= limit).cloned()
        {
            if is_folder {
                found.extend(first_level(walk(self, &path)));
            }
            next += 1;
        }
        let more = found.len() > limit;
        found.truncate(limit);
        (found, more)
    }

    /// The names of the project's files, as [`Self::display`] formats them, shallowest first.
    pub fn file_names(&self) -> Vec<String> {
        let entries = self.roots().iter().flat_map(|root| self.walk(root).build().flatten());
        let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
        let mut names: Vec<_> =
            files.take(MAX_NAMES).map(|file| (file.depth(), self.display(file.path()))).collect();
        names.sort_unstable();
        names.into_iter().map(|(_, name)| name).collect()
    }

    /// The entries directly in `folder`, sorted by name, each with whether it is a folder.
    pub fn children(&self, folder: &Path) -> Vec<(PathBuf, bool)> {
        first_level(self.walk(folder))
    }
}

/// The entries directly in the folder where `walk` starts, as [`Project::children`] gives them.
fn first_level(mut walk: WalkBuilder) -> Vec<(PathBuf, bool)> {
    let entries = walk.max_depth(Some(1)).build().flatten().skip(1);
    let is_folder = |entry: &ignore::DirEntry| entry.file_type().is_some_and(|t| t.is_dir());
    let mut children: Vec<_> =
        entries.map(|entry| (entry.path().to_owned(), is_folder(&entry))).collect();
    children.sort();
    children
}
