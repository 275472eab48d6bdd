//! The state of one repository, as keys and values that the journal can compare and log.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Index, Repository, read_text, split_once};
use crate::git::{BRANCH_PREFIX, HeadTarget, is_belays_worktree};
use crate::history::journal::codec::path_bytes;
use crate::history::journal::rules::Checkout;
use crate::history::journal::stamp::Stamp;
use crate::history::journal::state::{Hash, State};
use crate::process::Nanos;

pub const HEAD: &str = "HEAD";
pub const STASH: &str = "refs/stash";
pub const INDEX: &str = "index";
const CONFIG: &str = "config";
const MAX_REREADS: usize = 3;

/// The files and folders in which git keeps a merge, a rebase or the like that is under way.
const OPERATIONS: [&str; 18] = [
    "BISECT_ANCESTORS_OK",
    "BISECT_EXPECTED_REV",
    "BISECT_LOG",
    "BISECT_NAMES",
    "BISECT_START",
    "BISECT_TERMS",
    "MERGE_HEAD",
    "MERGE_MSG",
    "MERGE_MODE",
    "MERGE_AUTOSTASH",
    "AUTO_MERGE",
    "SQUASH_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];

/// The patch at which a rebase stopped. It counts as empty, since it may hold a tracked secret and
/// git never reads it.
const SHOWN_PATCH: &str = "rebase-merge/patch";

/// The files and folders whose stamps change with [`RefValues`].
const REF_FILES: [&str; 8] = [
    "packed-refs",
    "refs/bisect",
    "refs/heads",
    "refs/tags",
    STASH,
    "logs/refs/stash",
    "reftable/tables.list",
    CONFIG,
];

/// HEAD, the branches, tags and stash, the index, and any operation under way, as values by key:
///
/// | Key | Value |
/// |---|---|
/// | `HEAD` | "<branch> <commit>", with `-` for a part that is missing |
/// | `refs/heads/main`, `refs/tags/v1` | The object's id |
/// | `refs/stash` | A line of "<commit> <message>" for each entry, newest first |
/// | `config/branch.main.merge` | One of the two settings that name a branch's upstream |
/// | `index/src/a.rs` | See [`Index`] |
/// | `MERGE_HEAD`, `rebase-merge/done` | The file's content |
///
/// The journal logs a change to a key as one to the path `<work tree>/.git/<key>`.
#[derive(Debug, Clone)]
pub struct GitState {
    pub(super) checkout: Arc<Checkout>,
    refs: Arc<RefValues>,
    /// The value of `HEAD`, and the content of each file of an operation under way.
    files: BTreeMap<PathBuf, Arc<[u8]>>,
    /// A digest of the settings, the hooks and the worktrees, which are not put back.
    pub(super) settings: Hash,
}

/// The branches with their upstreams, the tags and the stash.
#[derive(Debug)]
struct RefValues {
    stamps: Vec<(PathBuf, Stamp)>,
    values: BTreeMap<PathBuf, Arc<[u8]>>,
}

impl RefValues {
    /// Reads the refs, whose files had `stamps` just now.
    fn read(repository: &Repository, mut stamps: Vec<(PathBuf, Stamp)>) -> Option<Self> {
        // libgit2 can miss a ref that a `git gc` in the background is packing, so a read that
        // overlapped a write is repeated.
        let mut values = read_refs(repository);
        for _ in 0..MAX_REREADS {
            let latest = ref_stamps(repository);
            if latest == stamps {
                break;
            }
            (stamps, values) = (latest, read_refs(repository));
        }
        Some(Self { stamps, values: values.ok()? })
    }
}

/// The refs that were last read, by work tree. They are read again only if their files change.
#[derive(Default)]
pub struct RefCache(HashMap<PathBuf, Arc<RefValues>>);

impl GitState {
    /// Reads the state of `checkout`. `None` if its index or its refs cannot be read.
    pub fn read(checkout: Arc<Checkout>, cache: &mut RefCache) -> Option<Self> {
        let repository = &checkout.repository;
        checkout.index.as_ref()?;
        let stamps = ref_stamps(repository);
        let cached =
            cache.0.get(&repository.work_tree).filter(|refs| refs.stamps == stamps).cloned();
        let refs = cached.or_else(|| RefValues::read(repository, stamps).map(Arc::new))?;
        cache.0.insert(repository.work_tree.clone(), refs.clone());

        let head = match repository.head().ok()? {
            HeadTarget::Branch(branch) => {
                let commit = refs.values.get(&branch).map_or(&b"-"[..], |commit| commit);
                [path_bytes(&branch), b" ", commit].concat()
            }
            HeadTarget::Detached(commit) => format!("- {commit}").into_bytes(),
        };
        let operations = stamps_below(&repository.git_dir, &OPERATIONS).into_iter();
        let content = |(key, _): (PathBuf, _)| match key == Path::new(SHOWN_PATCH) {
            true => Some((key, Arc::default())),
            false => Some((key.clone(), read_text(&repository.git_dir.join(key))?.into())),
        };
        let files = operations.filter_map(content).chain([(HEAD.into(), head.into())]).collect();
        Some(Self { settings: settings_digest(repository), refs, files, checkout })
    }

    /// Reads the current state of the repository in `work_tree`, without a cache.
    pub fn of(work_tree: &Path) -> Option<Self> {
        let repository = Repository::at(work_tree)?;
        let checkout = Checkout { index: Index::read(&repository), repository };
        Self::read(Arc::new(checkout), &mut RefCache::default())
    }

    pub fn repository(&self) -> &Repository {
        &self.checkout.repository
    }

    /// The value of `key`, which is [`State::Absent`] if the key does not exist.
    pub fn get(&self, key: &Path) -> State {
        let value = match key.strip_prefix(INDEX) {
            Ok(name) => self.index().and_then(|index| index.value(name)),
            Err(_) => self.refs.values.get(key).or_else(|| self.files.get(key)),
        };
        value.cloned().map_or(State::Absent, State::Git)
    }

    pub(super) fn index(&self) -> Option<&Index> {
        self.checkout.index.as_ref()
    }

    pub(super) fn keys(&self) -> BTreeSet<PathBuf> {
        let staged = self.index().into_iter().flat_map(Index::names);
        self.keys_outside_index()
            .cloned()
            .chain(staged.map(|it| Path::new(INDEX).join(it)))
            .collect()
    }

    pub(super) fn keys_outside_index(&self) -> impl Iterator<Item = &PathBuf> {
        self.refs.values.keys().chain(self.files.keys())
    }

    /// The keys whose values are not the same in `other`.
    pub(super) fn differences(&self, other: &Self) -> BTreeSet<PathBuf> {
        let mut keys = Vec::from_iter(self.files.keys().chain(other.files.keys()));
        if !Arc::ptr_eq(&self.refs, &other.refs) {
            keys.extend(self.refs.values.keys().chain(other.refs.values.keys()));
        }
        let differing = keys.into_iter().filter(|key| self.get(key) != other.get(key)).cloned();
        let staged = self.index().zip(other.index()).map(|(own, theirs)| own.differences(theirs));
        differing.chain(staged.into_iter().flatten().map(|it| Path::new(INDEX).join(it))).collect()
    }

    /// When git last wrote the file that holds `key`, if there is one.
    pub(super) fn time_of(&self, key: &Path) -> Option<Nanos> {
        let Repository { git_dir, common_dir, .. } = self.repository();
        let file = match Key::of(key) {
            Key::Index(_) => git_dir.join(INDEX),
            Key::Head | Key::Operation => git_dir.join(key),
            Key::Upstream(_) => common_dir.join(CONFIG),
            Key::Ref | Key::Stash => common_dir.join(key),
        };
        Stamp::at(&file).map(|stamp| stamp.modified)
    }
}

/// The kinds of key in a [`GitState`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key<'a> {
    Head,
    /// A branch, a tag or a ref of a bisection.
    Ref,
    Stash,
    /// An entry of the index, with its path from the work tree.
    Index(&'a Path),
    /// A setting that names a branch's upstream, with the setting's name.
    Upstream(&'a Path),
    /// A file of a merge, a rebase or the like that is under way.
    Operation,
}

impl<'a> Key<'a> {
    pub fn of(key: &'a Path) -> Self {
        match key.strip_prefix(INDEX) {
            Ok(name) => Self::Index(name),
            _ if key == Path::new(HEAD) => Self::Head,
            _ if key == Path::new(STASH) => Self::Stash,
            _ if key.starts_with("refs") => Self::Ref,
            _ => key.strip_prefix(CONFIG).map_or(Self::Operation, Self::Upstream),
        }
    }

    /// Whether such a key is recorded and restored apart from HEAD. Callers make an exception for
    /// the branch that is checked out.
    pub fn is_independent(self) -> bool {
        matches!(self, Self::Ref | Self::Stash | Self::Upstream(_))
    }
}

/// The value of the key `HEAD`, split into its parts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Head<'a> {
    /// `None` if HEAD is detached.
    pub branch: Option<&'a Path>,
    /// `None` before the first commit.
    pub commit: Option<&'a str>,
}

impl<'a> Head<'a> {
    pub fn of(state: &'a State) -> Self {
        let Some((branch, commit)) = split_once(value(state), b' ') else { return Self::default() };
        Self {
            branch: (branch != b"-").then(|| Path::new(OsStr::from_bytes(branch))),
            commit: str::from_utf8(commit).ok().filter(|&commit| commit != "-"),
        }
    }
}

/// The bytes of a key's value, which are empty if the key does not exist.
pub fn value(state: &State) -> &[u8] {
    if let State::Git(value) = state { value } else { &[] }
}

fn read_refs(repository: &Repository) -> anyhow::Result<BTreeMap<PathBuf, Arc<[u8]>>> {
    let refs = repository.refs()?;
    let listed = refs.list(&["refs/heads", "refs/tags", "refs/bisect", STASH])?.into_iter();
    // The branches of Belay's worktrees come and go, and move, while other checkouts' steps run.
    let own = repository.branch();
    let listed =
        listed.filter(|(name, _)| !name.starts_with(BRANCH_PREFIX) || Some(name) == own.as_ref());
    let mut values = BTreeMap::from_iter(listed.map(|(name, id)| (name, id.as_bytes().into())));
    if let Some(stash) = values.get_mut(Path::new(STASH)) {
        let entries = ["log", "-g", "--no-show-signature", "--format=%H %gs", STASH, "--"];
        *stash = repository.run(&entries, &[])?.into();
    }
    let upstreams = refs.upstream_settings()?.into_iter();
    values.extend(upstreams.map(|(name, value)| (Path::new(CONFIG).join(name), value.into())));
    Ok(values)
}

/// The stamps of the files that hold the refs, which change whenever [`RefValues`] would.
pub(super) fn ref_stamps(repository: &Repository) -> Vec<(PathBuf, Stamp)> {
    let mut stamps = stamps_below(&repository.common_dir, &REF_FILES);
    if repository.git_dir != repository.common_dir {
        // A linked worktree has bisection refs of its own.
        stamps.extend(stamps_below(&repository.git_dir, &["refs/bisect", "reftable/tables.list"]));
    }
    stamps
}

/// The stamps of the files that are among `names` in `folder` or below them, by relative path.
fn stamps_below(folder: &Path, names: &[&str]) -> Vec<(PathBuf, Stamp)> {
    let (mut waiting, mut stamps) = (Vec::from_iter(names.iter().map(PathBuf::from)), Vec::new());
    while let Some(name) = waiting.pop() {
        match Stamp::at(&folder.join(&name)) {
            Some(stamp) if stamp.is_folder() => {
                let entries = fs::read_dir(folder.join(&name)).into_iter().flatten().flatten();
                waiting.extend(entries.map(|entry| name.join(entry.file_name())));
            }
            stamp => stamps.extend(stamp.map(|stamp| (name, stamp))),
        }
    }
    stamps
}

/// A digest of the settings, the hooks, `info/exclude` and the names of the user's worktrees. The
/// settings of branches are left out, as a push or a checkout writes those in passing.
fn settings_digest(repository: &Repository) -> Hash {
    let config = read_text(&repository.common_dir.join(CONFIG)).unwrap_or_default();
    let sections = config.split(|&byte| byte == b'[').filter(|it| !it.starts_with(b"branch \""));
    let hooks = stamps_below(&repository.common_dir, &["hooks", "info/exclude"]);
    let hooks =
        Vec::from_iter(hooks.iter().map(|(name, stamp)| (name, stamp.identity(), stamp.mode)));
    let worktrees = fs::read_dir(repository.common_dir.join("worktrees")).into_iter().flatten();
    let worktrees = worktrees.flatten().map(|entry| entry.file_name());
    let worktrees = BTreeSet::from_iter(worktrees.filter(|name| !is_belays_worktree(name)));
    Hash::of(
        &[Vec::from_iter(sections).concat(), format!("{hooks:?} {worktrees:?}").into_bytes()]
            .concat(),
    )
}
