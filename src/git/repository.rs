//! Where a repository is, and what its HEAD points at.
//!
//! The journal asks both questions before and after every command. Opening a repository with
//! libgit2 parses its settings, so each answer is kept until the file that it came from changes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Once;

use git2::{ErrorCode, RepositoryOpenFlags};
use parking_lot::Mutex;

use super::{HeadTarget, Launcher, Refs, run_with_input};

/// The extensions of the repository format that libgit2 would refuse, although they affect only
/// objects, which Belay never reads through it.
const HARMLESS_EXTENSIONS: [&str; 2] = ["partialclone", "compatobjectformat"];

/// By work tree.
static LOCATIONS: FileCache<Repository> = FileCache::new();
/// By git dir.
static HEADS: FileCache<HeadTarget> = FileCache::new();

/// The folders of one checkout of a repository. The value holds nothing open.
///
/// | Checkout | `git_dir` | `common_dir` |
/// |---|---|---|
/// | Ordinary | `shop/.git` | `shop/.git` |
/// | Linked worktree | `shop/.git/worktrees/fix` | `shop/.git` |
/// | Submodule | `shop/.git/modules/lib` | `shop/.git/modules/lib` |
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    pub work_tree: PathBuf,
    /// Holds this checkout's HEAD and index, and any merge or rebase that is under way.
    pub git_dir: PathBuf,
    /// Holds what all checkouts share: the objects, the branches and the settings.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository whose `.git` is in `work_tree` itself. `None` if that is neither a folder
    /// nor a file that links to one.
    ///
    /// A repository that is damaged, or whose format libgit2 does not know, is still returned, so
    /// that callers can tell it from no repository. Reading its refs then fails.
    pub fn at(work_tree: &Path) -> Option<Self> {
        let dot_git = work_tree.join(".git");
        let located = |git_dir: &Path, common_dir: &Path| Self {
            work_tree: work_tree.to_owned(),
            // Collecting the components drops the slash that libgit2 puts at the end.
            git_dir: git_dir.components().collect(),
            common_dir: common_dir.components().collect(),
        };
        let opened = LOCATIONS.get_or_read(work_tree, &[&dot_git], || {
            open(&dot_git).map(|opened| located(opened.path(), opened.commondir()))
        });
        match opened {
            Ok(repository) => Some(repository),
            Err(_) if dot_git.is_dir() => Some(located(&dot_git, &dot_git)),
            // Discovery reads no settings, and never looks further up than a `.git` file.
            Err(_) if dot_git.is_file() => match git2::Repository::discover_path(&dot_git, [""]) {
                Ok(git_dir) => Some(located(&git_dir, &git_dir)),
                Err(error) if error.code() == ErrorCode::NotFound => {
                    Some(located(&dot_git, &dot_git))
                }
                Err(_) => None,
            },
            Err(_) => None,
        }
    }

    /// The root of the main checkout, or a bare repository's folder, if this is a linked worktree.
    ///
    /// Any folder can name a repository in its `.git` file, so the repository must name it back.
    pub fn main_root(&self) -> Option<PathBuf> {
        let common = self.common_dir.canonicalize().ok()?;
        let git_dir = self.git_dir.canonicalize().ok()?;
        let named = crate::config::read_bytes(&git_dir.join("gitdir"), 1 << 16).ok()??;
        let named = git_dir.join(OsStr::from_bytes(named.trim_ascii_end())).canonicalize().ok()?;
        if git_dir.parent()? != common.join("worktrees") || named != self.work_tree.join(".git") {
            return None;
        }
        let root = if common.ends_with(".git") { common.parent()? } else { &common };
        // The repository of a submodule lies in another's `.git`, where nothing may be kept.
        (!root.iter().any(|part| part == ".git")).then(|| root.to_owned())
    }

    pub fn index_file(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    /// The folder of the repository's objects.
    pub fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// Opens the refs for one piece of work.
    pub fn refs(&self) -> Result<Refs, git2::Error> {
        open(&self.git_dir).map(Refs)
    }

    pub fn head(&self) -> Result<HeadTarget, git2::Error> {
        head_in(&self.git_dir)
    }

    /// The branch that is checked out, as in `refs/heads/main`.
    pub fn branch(&self) -> Option<PathBuf> {
        match self.head().ok()? {
            HeadTarget::Branch(name) => Some(name),
            HeadTarget::Detached(_) => None,
        }
    }

    /// Whether another checkout has the ref `name` as its branch. As in git, a linked worktree
    /// whose folder is gone counts until it is pruned.
    pub fn is_checked_out_elsewhere(&self, name: &Path) -> bool {
        if !name.starts_with("refs/heads") {
            return false;
        }
        let linked = self.refs().and_then(|refs| refs.linked_git_dirs()).unwrap_or_default();
        let branch = HeadTarget::Branch(name.to_owned());
        let mut others = linked.iter().chain([&self.common_dir]).filter(|it| **it != self.git_dir);
        others.any(|git_dir| head_in(git_dir).is_ok_and(|head| head == branch))
    }

    /// Whether `branch` has commits that HEAD lacks. `None` if there is no such branch.
    pub fn is_ahead_of_head(&self, branch: &Path) -> Option<bool> {
        self.output(&["rev-parse".as_ref(), "-q".as_ref(), "--verify".as_ref(), branch])?;
        let question = ["merge-base".as_ref(), "--is-ancestor".as_ref(), branch, "HEAD".as_ref()];
        Some(self.output(&question).is_none())
    }

    /// The launcher of [plumbing](Launcher::plumbing) commands in this checkout.
    pub fn plumbing(&self) -> io::Result<Launcher> {
        Launcher::plumbing(&self.git_dir, Some(&self.work_tree))
    }

    /// Runs a plumbing command with `input`, and returns its output. The error is git's message.
    pub fn run(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> io::Result<Vec<u8>> {
        run_with_input(&mut self.plumbing()?.command(arguments), input)
    }

    /// The output of a plumbing command that takes no input. `None` if the command fails.
    pub fn output(&self, arguments: &[impl AsRef<OsStr>]) -> Option<Vec<u8>> {
        self.run(arguments, &[]).ok()
    }
}

fn head_in(git_dir: &Path) -> Result<HeadTarget, git2::Error> {
    // With reftables, the file `HEAD` is a placeholder that never changes.
    let sources = ["HEAD", "reftable/tables.list"].map(|name| git_dir.join(name));
    HEADS.get_or_read(git_dir, &sources.each_ref(), || Refs(open(git_dir)?).head())
}

/// Opens exactly `git_dir`, which may be a `.git` file. No `GIT_*` variable has any effect.
fn open(git_dir: &Path) -> Result<git2::Repository, git2::Error> {
    static CONFIGURE: Once = Once::new();
    // SAFETY: these options are global and unsynchronised, but libgit2 reads them only while it
    // opens a repository. That happens only below, once `call_once` has returned.
    CONFIGURE.call_once(|| unsafe {
        // Git checks the owner because a repository can name programs. libgit2 runs none, and the
        // journal must record a checkout whoever owns it, as in a container with a mounted folder.
        _ = git2::opts::set_verify_owner_validation(false);
        _ = git2::opts::set_extensions(&HARMLESS_EXTENSIONS);
    });
    // `BARE` keeps libgit2 from looking for the work tree, which it never needs here.
    let flags =
        RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
    git2::Repository::open_ext(git_dir, flags, [""])
}

/// Values that were read from files, each valid until one of its files changes.
struct FileCache<T>(Mutex<BTreeMap<PathBuf, (Versions, T)>>);

/// The inode, size and change time of each of some files, or `None` for a file that is missing.
type Versions = Vec<Option<(u64, u64, i64, i64)>>;

impl<T: Clone> FileCache<T> {
    const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// The value for `key`, from `read` if `sources` have changed. An error is not kept.
    fn get_or_read<E>(
        &self,
        key: &Path,
        sources: &[&PathBuf],
        read: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let version = |source: &&PathBuf| {
            source.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
        };
        let versions = Vec::from_iter(sources.iter().map(version));
        if let Some((_, value)) = self.0.lock().get(key).filter(|(known, _)| *known == versions) {
            return Ok(value.clone());
        }
        let value = read()?;
        self.0.lock().insert(key.to_owned(), (versions, value.clone()));
        Ok(value)
    }
}
