//! Which paths belong to the project, and which of them are closed to the agent.
//!
//! [`Project::resolve`] turns a path that a model gave into a [`ProjectPath`], or says why the path
//! may not be used.

use std::collections::HashSet;
use std::io;
use std::ops::Deref;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::dependencies::is_dependency_source;
use super::sensitive::has_sensitive_name;
use super::{credentials_in, is_sensitive_name, is_suspected, is_suspected_source};
use crate::config::{Anchors, Checkout, PathPattern};
use crate::util::text;

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// The folders in which Belay works, and the paths that are closed to the agent. The roots and the
/// working folder are canonical.
#[derive(Debug, Clone)]
pub struct Project {
    /// The project's own root, then the folders of `--add-dir`. No added folder lies inside another
    /// root.
    roots: Vec<PathBuf>,
    cwd: PathBuf,
    /// The root of the repository's main checkout. It differs from the first root in a worktree.
    main_root: PathBuf,
    /// In a worktree that Belay made, the checkout that it was made from.
    origin: Option<Arc<Project>>,
    home: Option<PathBuf>,
    /// Belay's own folders, which are closed wherever they are.
    private: Vec<PathBuf>,
    /// Where the user's other programs keep their logins.
    credentials: HashSet<PathBuf>,
    /// The user's folders of skills, which stay readable even where they lie inside one of
    /// `credentials` or `private`.
    skills: Vec<PathBuf>,
    /// The conversation's scratch folder, which is open although it lies in Belay's data folder.
    scratch: Option<PathBuf>,
    /// The paths that deny rules close.
    pub(super) denied: Arc<[PathPattern]>,
    pub(crate) ignore_files: super::IgnoreFiles,
}

/// An absolute path that is inside the project or its scratch folder and not sensitive, with its links
/// resolved.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProjectPath(PathBuf);

impl Deref for ProjectPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for ProjectPath {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

/// Why a path may not be used. Each variant holds the path as it was given.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("{0} is outside the project. Give a path relative to the working folder")]
    Outside(String),
    #[error("{0} is a sensitive path (secrets, keys, .git or Belay's own data) and is closed")]
    Sensitive(String),
    #[error("{0} is closed by a deny rule")]
    Denied(String),
    #[error("{0} goes through too many symbolic links")]
    LinkLoop(String),
}

impl Project {
    /// The project around `cwd`: the git root above it, else `cwd` itself.
    ///
    /// `private` are Belay's own folders, which are closed wherever they are.
    pub fn discover(cwd: &Path, added: &[PathBuf], private: &[PathBuf]) -> io::Result<Self> {
        let cwd = canonical_folder(cwd)?;
        let main_root = root_of(&cwd).to_owned();
        let mut added: Vec<_> =
            added.iter().map(|dir| canonical_folder(&cwd.join(dir))).collect::<Result<_, _>>()?;
        added.sort();
        let mut roots = vec![main_root.clone()];
        for folder in added {
            if !roots.iter().any(|root| folder.starts_with(root)) {
                roots.push(folder);
            }
        }
        let private = private.iter().filter_map(|path| follow_links(&cwd.join(path))).collect();
        let (origin, home, credentials, skills, scratch) = Default::default();
        let (denied, ignore_files) = Default::default();
        Ok(Self {
            roots,
            cwd,
            main_root,
            origin,
            home,
            private,
            credentials,
            skills,
            scratch,
            denied,
            ignore_files,
        })
    }

    /// Another project of the same user, which has only the canonical folder `root`.
    pub fn at(&self, root: &Path) -> Self {
        let (roots, cwd, main_root) = (vec![root.to_owned()], root.to_owned(), root.to_owned());
        Self { roots, cwd, main_root, origin: None, scratch: None, ..self.clone() }
    }

    /// The same project as a linked worktree of the repository at `main_root`.
    pub fn linked_to(self, main_root: PathBuf) -> Self {
        Self { main_root, ..self }
    }

    /// The same project as the worktree at `root` that Belay made from `origin`. Such a worktree
    /// lies in Belay's data folder, and is open all the same.
    pub fn made_from(mut self, origin: Self, root: PathBuf) -> Self {
        self.roots[0] = root;
        Self { main_root: origin.main_root.clone(), origin: Some(origin.into()), ..self }
    }

    /// Sets the home folder, and closes the credentials in it. If one of them is a link, both the
    /// link and its target are closed.
    pub fn with_home(mut self, home: Option<&Path>) -> Self {
        let Some(home) = home.and_then(follow_links) else { return self };
        // Most places do not exist, which one call tells, where resolving takes one for each folder.
        let both = |place: PathBuf| {
            place.exists().then(|| place.canonicalize().ok()).flatten().into_iter().chain([place])
        };
        self.credentials = credentials_in(&home).flat_map(both).collect();
        Self { home: Some(home), ..self }
    }

    /// Lets the agent read the user's `folders` of skills, and run the scripts in them.
    pub fn with_skills(self, folders: &[PathBuf]) -> Self {
        Self { skills: folders.iter().filter_map(|folder| follow_links(folder)).collect(), ..self }
    }

    pub fn skill_folders(&self) -> &[PathBuf] {
        &self.skills
    }

    fn is_in_skills(&self, path: &Path) -> bool {
        self.skills.iter().any(|folder| path.starts_with(folder))
            && !path.components().any(|part| part == Component::ParentDir)
    }

    /// The same project for a conversation that has the canonical folder `scratch` to itself.
    pub fn with_scratch(self, scratch: PathBuf) -> Self {
        Self { scratch: Some(scratch), ..self }
    }

    /// The folder for the model's own files, if there is a conversation. It is no part of the
    /// project, so what happens in it is neither reviewed nor recorded.
    pub fn scratch(&self) -> Option<&Path> {
        self.scratch.as_deref()
    }

    /// Whether an absolute path is in the scratch folder. Links in it are not followed.
    pub fn is_scratch(&self, path: &Path) -> bool {
        self.scratch().is_some_and(|scratch| path.starts_with(scratch))
            && !path.components().any(|part| part == Component::ParentDir)
    }

    /// Whether an absolute path, with its links followed, is in the scratch folder or is a folder
    /// above it. The folders that also hold the project do not count.
    pub fn leads_to_scratch(&self, path: &Path) -> bool {
        self.scratch().zip(follow_links(path)).is_some_and(|(scratch, real)| {
            real.starts_with(scratch)
                || (scratch.starts_with(&real) && !self.root().starts_with(&real))
        })
    }

    pub fn root(&self) -> &Path {
        &self.roots[0]
    }

    /// The folder to which trust, saved rules, memory and conversations belong. All checkouts of a
    /// repository have the same one.
    pub fn main_root(&self) -> &Path {
        &self.main_root
    }

    /// The checkout that this one was made from, if it is a worktree that Belay made.
    pub fn origin(&self) -> Option<&Arc<Self>> {
        self.origin.as_ref()
    }

    /// [`Self::origin`], its own origin, and so on. The last is a checkout of the user's.
    pub fn origins(&self) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(self.origin(), |project| project.origin())
    }

    /// The root of the user's own checkout: this one, or the one that this worktree goes back to.
    pub fn users_root(&self) -> &Path {
        self.origins().last().map_or(self.root(), |project| project.root())
    }

    pub fn is_repository(&self) -> bool {
        has_repository(self.root())
    }

    /// The folders from which the patterns of rules start.
    pub fn anchors(&self) -> Anchors<'_> {
        Anchors { root: self.root(), home: self.home.as_deref() }
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    /// Where commands run and relative paths start.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// Resolves every link in `path`, including a final one, and checks that the result is inside
    /// the project and not sensitive. The path need not exist.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<ProjectPath, PathError> {
        let path = path.as_ref();
        self.confine(path, follow_links(&self.absolute(path)?))
    }

    /// Like [`Self::resolve`], but does not follow a final link. Use it to move or delete an entry.
    pub fn resolve_entry(&self, path: impl AsRef<Path>) -> Result<ProjectPath, PathError> {
        self.confine(path.as_ref(), self.locate_entry(path.as_ref()).ok())
    }

    /// Like [`Self::resolve`], for reading only. It also accepts the source of a dependency or a
    /// skill's file outside the project, unless the file's name suggests that it holds secrets and no code.
    pub fn resolve_readable(&self, path: impl AsRef<Path>) -> Result<PathBuf, PathError> {
        let path = path.as_ref();
        let real = follow_links(&self.absolute(path)?);
        match real {
            Some(real)
                if !self.contains(&real)
                    && (is_dependency_source(&real) || self.is_in_skills(&real)) =>
            {
                let is_source = real.file_name().is_some_and(is_suspected_source);
                let is_closed = self.is_sensitive(&real)
                    || (is_suspected(&real) && real.is_file() && !is_source);
                if is_closed {
                    Err(PathError::Sensitive(path.display().to_string()))
                } else {
                    Ok(real)
                }
            }
            real => self.confine(path, real).map(|ProjectPath(real)| real),
        }
    }

    /// Resolves `path` as [`Self::resolve_entry`] does, but also accepts a path that is outside the
    /// project or sensitive.
    pub fn locate_entry(&self, path: &Path) -> Result<PathBuf, PathError> {
        let absolute = self.absolute(path)?;
        let real = match (absolute.parent(), absolute.file_name()) {
            (Some(parent), Some(name)) => follow_links(parent).map(|parent| parent.join(name)),
            _ => follow_links(&absolute),
        };
        real.ok_or_else(|| PathError::LinkLoop(path.display().to_string()))
    }

    /// The absolute path that a model means by `path`, whether or not it may be used.
    pub fn locate(&self, path: &str) -> PathBuf {
        let path = self.respell(path);
        let real = self.absolute(&path).ok().and_then(|it| follow_links(&it));
        real.unwrap_or_else(|| self.cwd.join(path))
    }

    /// Makes `path` absolute, allowing for a first component that a shell would expand.
    ///
    /// `~/a` and `$HOME/a` are in the home folder, and `$TMPDIR/a` is in the scratch folder. `~bob/a`
    /// and `$OUT/a` count as outside the project, unless the working folder has an entry with that
    /// literal name.
    fn absolute(&self, path: &Path) -> Result<PathBuf, PathError> {
        let text = path.to_string_lossy();
        let (first, rest) = text.split_once('/').map_or((&*text, None), |(a, b)| (a, Some(b)));
        let is_variable =
            |name: &str| name.starts_with(|c: char| c.is_ascii_uppercase() || c == '{');
        let is_home = ["~", "$HOME", "${HOME}"].contains(&first);
        let is_expanded =
            first.starts_with('~') || first.strip_prefix('$').is_some_and(is_variable);
        let folder = match first {
            "$TMPDIR" | "${TMPDIR}" => self.scratch(),
            _ => self.home.as_deref().filter(|_| is_home),
        };
        match folder {
            Some(folder) => Ok(folder.join(rest.unwrap_or_default().trim_start_matches('/'))),
            _ if is_home || (is_expanded && rest.is_some() && !self.cwd.join(first).exists()) => {
                Err(PathError::Outside(text.into_owned()))
            }
            _ => Ok(self.cwd.join(path)),
        }
    }

    fn confine(&self, given: &Path, real: Option<PathBuf>) -> Result<ProjectPath, PathError> {
        let name = || given.display().to_string();
        let real = real.ok_or_else(|| PathError::LinkLoop(name()))?;
        if !self.contains(&real) && !self.is_scratch(&real) && real != self.memory_file() {
            return Err(PathError::Outside(name()));
        }
        // The given name counts too: `.env` is closed even if it is a link to `config/local`.
        let is_named = has_sensitive_name(&self.cwd.join(given));
        if is_named || self.is_secret(&real) || self.is_ignored_secret(&real) {
            return Err(PathError::Sensitive(name()));
        }
        let is_link_denied = || self.locate_entry(given).is_ok_and(|link| self.is_denied(&link));
        if self.has_denials() && (self.is_denied(&real) || is_link_denied()) {
            return Err(PathError::Denied(name()));
        }
        Ok(ProjectPath(real))
    }

    /// Whether `path` is a file such as `credentials.json` that git ignores. Such a file is closed
    /// to the file tools. Commands may use it, and its secrets are redacted from their output.
    fn is_ignored_secret(&self, path: &Path) -> bool {
        is_suspected(path) && path.is_file() && self.is_ignored(path)
    }

    /// Whether an absolute path is in one of the roots. Links in it are not followed.
    pub fn contains(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root))
    }

    /// Whether an absolute path is closed to the agent. Links in it are not followed.
    pub fn is_sensitive(&self, path: &Path) -> bool {
        self.is_secret(path) || self.is_denied(path)
    }

    /// Like [`Self::is_sensitive`], without the paths that only a deny rule closes. Those are often
    /// lock files or build output, which are recorded, copied and committed like any other.
    pub fn is_secret(&self, path: &Path) -> bool {
        let roots = || self.scratch.iter().chain(&self.roots);
        let root = roots().find(|root| path.starts_with(root));
        let mut below_root = path.ancestors().take_while(|it| root.is_none_or(|root| it != root));
        let is_closed = |place: &Path| {
            let opens = |folder: &PathBuf| folder.starts_with(place) && path.starts_with(folder);
            self.credentials.contains(place) && !roots().chain(&self.skills).any(opens)
        };
        (self.is_private(path) && !self.is_in_skills(path))
            || path.ancestors().any(is_closed)
            || below_root.any(has_sensitive_name)
    }

    /// Whether a walk must skip `entry` because it is sensitive. Only the entry itself is checked,
    /// so the folders above it must be known to be open.
    pub fn closes(&self, entry: &Path) -> bool {
        entry.file_name().is_some_and(is_sensitive_name)
            || self.credentials.iter().any(|place| place.as_os_str() == entry.as_os_str())
            || self.is_denied(entry)
    }

    /// Whether an absolute path is in one of Belay's own folders.
    pub fn is_private(&self, path: &Path) -> bool {
        self.private.iter().any(|folder| path.starts_with(folder))
            && !self.is_scratch(path)
            && !(self.origin.is_some() && path.starts_with(self.root()))
    }

    /// Whether a word of a command names something sensitive, itself or through a link.
    pub fn names_sensitive(&self, word: &Path) -> bool {
        self.names_secret(word) || self.names_denied(word)
    }

    /// Like [`Self::names_sensitive`], for the paths of [`Self::is_secret`].
    pub fn names_secret(&self, word: &Path) -> bool {
        self.spellings(word).any(|path| self.is_secret(&path))
    }

    /// Yields `path` as an absolute one, and then with its links followed if that differs.
    pub(super) fn spellings(&self, path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let path = self.cwd.join(path);
        let real = follow_links(&path).filter(|real| *real != path);
        [path].into_iter().chain(real)
    }

    /// Like [`Self::display`], with line breaks and invisible characters spelt out.
    pub fn printable(&self, path: &Path) -> String {
        text::file_name(&self.display(path))
    }

    /// The absolute path for which [`Self::display`] gives `shown`.
    pub fn undisplay(&self, shown: &str) -> PathBuf {
        let (mut base, mut rest) = (self.cwd.as_path(), Path::new(shown));
        while let (Ok(below), Some(above)) = (rest.strip_prefix(".."), base.parent()) {
            (base, rest) = (above, below);
        }
        base.join(rest)
    }

    /// Formats an absolute path for people and models: relative to the working folder if the path
    /// is under the project's root, and absolute otherwise.
    pub fn display(&self, path: &Path) -> String {
        let mut bases = self.cwd.ancestors().take_while(|base| base.starts_with(self.root()));
        let mut up = PathBuf::new();
        let relative = bases.find_map(|base| {
            let found = path.strip_prefix(base).ok().map(|rest| up.join(rest));
            up.push("..");
            found
        });
        match relative.as_deref().unwrap_or(path).to_string_lossy() {
            shown if shown.is_empty() => ".".to_owned(),
            shown => shown.into_owned(),
        }
    }
}

impl<'a> From<&'a Project> for Checkout<'a> {
    fn from(project: &'a Project) -> Self {
        Self { root: project.root(), main_root: project.main_root(), cwd: project.cwd() }
    }
}

/// The root of the project around a canonical folder: the git root above it, else the folder.
///
/// A repository at or above the home folder is taken to hold dotfiles, and is ignored. So with only
/// `~/.git`, the root for `~/notes` is `~/notes`.
pub fn root_of(folder: &Path) -> &Path {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let holds_home = |above: &Path| home.as_ref().is_some_and(|home| home.starts_with(above));
    let mut candidates = folder.ancestors().take_while(|above| !holds_home(above));
    candidates.find(|above| has_repository(above)).unwrap_or(folder)
}

/// Whether `folder` has a `.git`. An empty `.git` folder does not count, because sandboxes leave
/// such mount points behind, even in `/tmp`.
fn has_repository(folder: &Path) -> bool {
    let git = folder.join(".git");
    git.is_file() || git.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

fn canonical_folder(path: &Path) -> io::Result<PathBuf> {
    let named = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot use the folder {}: {error}", path.display()))
    };
    let real = path.canonicalize().map_err(named)?;
    if real.is_dir() { Ok(real) } else { Err(named(io::ErrorKind::NotADirectory.into())) }
}

/// Like `canonicalize`, for a path that need not exist. A dangling link resolves to its target,
/// since writing through the link would create the target. `None` if the links form a loop.
fn follow_links(path: &Path) -> Option<PathBuf> {
    fn walk(real: &mut PathBuf, path: &Path, links_left: &mut usize) -> Option<()> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = real.pop(),
                other => {
                    real.push(other);
                    if let Ok(target) = real.read_link() {
                        *links_left = links_left.checked_sub(1)?;
                        real.pop();
                        walk(real, &target, links_left)?;
                    }
                }
            }
        }
        Some(())
    }
    let mut real = PathBuf::new();
    walk(&mut real, path, &mut { MAX_LINKS }).map(|()| real)
}
