//! An index in memory of the words in each of the project's files. It is built on first use, and
//! brought up to date before each query.
//!
//! Parsing is a hundred times slower than reading, so the index holds words only, as the hashed
//! terms that `words.rs` makes. A file is parsed when an answer needs its symbols. The two large
//! queries are in `rank.rs` and `map.rs`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::changes::{Change, ChangeTracker, MAX_ENTRIES};
use super::language::Language;
use super::words::{self, Term, TermMap};
use super::{Symbol, Syntax};
use crate::project::{Project, is_supporting, read_text};
use crate::util::parallel;

/// The size above which a file is taken to be generated, and is neither indexed nor parsed.
pub const MAX_SOURCE: u64 = 1 << 20;
/// The number of lines at the top of a file that count as its opening.
const OPENING_LINES: usize = 40;
const LOCK_FILES: [&str; 4] = [".lock", "-lock.json", "-lock.yaml", "go.sum"];

/// The word index of one project. Every query goes through [`Self::refresh`].
#[derive(Debug)]
pub struct Index {
    project: Arc<Project>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    tracker: ChangeTracker,
    /// The files that have changed but have not been read yet, because a query was cancelled.
    unread: Vec<PathBuf>,
    files: BTreeMap<PathBuf, IndexedFile>,
}

/// The index, locked and up to date with the disk, for the length of one query.
pub struct Indexed<'a> {
    pub(super) project: &'a Project,
    pub(super) cancel: &'a CancellationToken,
    state: MutexGuard<'a, State>,
}

/// What the index holds about one file.
#[derive(Debug)]
pub(super) struct IndexedFile {
    /// The file's distinct terms, sorted. `usages[i]` says how `terms[i]` is used.
    terms: Box<[Term]>,
    usages: Box<[Usage]>,
    /// The number of terms in the file, counting repeats.
    pub length: u32,
    /// The terms of the file's path within the project, without the extension.
    pub path_terms: Box<[Term]>,
    /// The hashes of the whole identifiers outside comment lines, sorted. The list is empty if
    /// Belay has no grammar for the file.
    pub names: Box<[Term]>,
    pub role: Role,
    symbols: OnceLock<Vec<Symbol>>,
}

/// How one term is used in one file.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Usage {
    pub count: u16,
    /// Whether the term is in the first lines, where a file says what it is for.
    pub in_opening: bool,
    /// Whether the term is on any line that is not a comment.
    in_code: bool,
}

impl Usage {
    fn merge(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            in_opening: self.in_opening | other.in_opening,
            in_code: self.in_code | other.in_code,
        }
    }
}

/// The kind of file, as guessed from its path. Ranking prefers `Source` to the other kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Source,
    /// Tests, examples and vendored code.
    Supporting,
    /// Prose, data, and languages without a grammar.
    Other,
}

impl Index {
    pub fn new(project: Arc<Project>) -> Self {
        Self { project, state: Mutex::default() }
    }

    /// Reads the files that have changed, and returns the index ready for a query. If the reading
    /// is cancelled, the next call continues it.
    pub fn refresh<'a>(&'a self, cancel: &'a CancellationToken) -> Result<Indexed<'a>> {
        let mut guard = self.state.lock();
        let State { tracker, unread, files } = &mut *guard;
        for (path, change) in tracker.changes(&self.project) {
            files.remove(&path);
            unread.extend((change != Change::Deleted).then_some(path));
        }
        while !unread.is_empty() {
            ensure!(!cancel.is_cancelled(), "stopped");
            let batch = unread.split_off(unread.len().saturating_sub(2000));
            files.extend(parallel::filter_map(&batch, |path| {
                Some((path.clone(), IndexedFile::read(path, &self.project)?))
            }));
        }
        Ok(Indexed { project: &self.project, cancel, state: guard })
    }
}

impl Indexed<'_> {
    /// Returns the files below `folder`, or every file if it is `None`.
    pub(super) fn files_in(&self, folder: Option<&Path>) -> Vec<(&Path, &IndexedFile)> {
        self.files().filter(|(path, _)| folder.is_none_or(|it| path.starts_with(it))).collect()
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (&Path, &IndexedFile)> {
        self.state.files.iter().map(|(path, file)| (&**path, file))
    }

    /// Returns a warning to add to an answer if the project is too large to be indexed in full.
    pub fn shortfall(&self) -> Option<String> {
        let note = || format!("The project has over {MAX_ENTRIES} files; the rest are not indexed");
        (!self.state.tracker.is_complete()).then(note)
    }

    /// Returns the source files whose code may contain `name`, those nearest to `origin` first.
    pub fn mentioning(&self, name: &str, origin: &Path) -> Vec<&Path> {
        let terms: Vec<_> = words::names(name).map(words::hash).collect();
        let has_all =
            |file: &IndexedFile| terms.iter().all(|term| file.names.binary_search(term).is_ok());
        let mut paths: Vec<_> =
            self.files().filter(|(_, file)| has_all(file)).map(|(path, _)| path).collect();
        let shared = |path: &Path| path.iter().zip(origin).take_while(|(a, b)| a == b).count();
        paths.sort_by_cached_key(|path| std::cmp::Reverse(shared(path)));
        paths
    }

    /// Returns the lines in `paths` that define `name` if `definitions` is set, and otherwise the
    /// lines that use it.
    pub fn find(&self, paths: &[&Path], name: &str, definitions: bool) -> Vec<(PathBuf, usize)> {
        let found = parallel::filter_map(paths, |&path| {
            let file = self.state.files.get(path).filter(|_| !self.cancel.is_cancelled())?;
            let lines = if definitions {
                let named = file.symbols(path).iter().filter(|it| it.name == name);
                named.filter(|it| it.kind != "impl").map(|it| it.line).collect()
            } else {
                Syntax::parse(path, &read_text(path).ok()?).ok()?.uses(name)
            };
            Some(lines.into_iter().map(move |line| (path.to_owned(), line)))
        });
        found.into_iter().flatten().collect()
    }
}

impl IndexedFile {
    /// Returns `None` for a file that is not worth searching: a lock file, or one that is too
    /// large, minified or not text.
    fn read(path: &Path, project: &Project) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        let metadata = path.symlink_metadata().ok().filter(|metadata| metadata.is_file())?;
        if metadata.len() > MAX_SOURCE || LOCK_FILES.iter().any(|end| name.ends_with(end)) {
            return None;
        }
        let text = read_text(path).ok().filter(|text| !is_minified(text))?;
        let relative = project.roots().iter().find_map(|root| path.strip_prefix(root).ok())?;
        Some(Self::new(relative, &text))
    }

    fn new(relative: &Path, text: &str) -> Self {
        // Most names recur, so they are counted first, and each is then split into terms only once.
        let mut seen = TermMap::with_capacity_and_hasher(text.len() / 32, Default::default());
        for (index, line) in text.lines().enumerate() {
            let here =
                Usage { count: 1, in_opening: index < OPENING_LINES, in_code: !is_comment(line) };
            for name in words::names(line) {
                let (_, usage) = seen.entry(words::hash(name)).or_insert((name, Usage::default()));
                *usage = usage.merge(here);
            }
        }
        let mut used = Vec::with_capacity(seen.len() * 2);
        for &(name, usage) in seen.values() {
            words::split(name, |term| used.push((term, usage)));
        }
        used.sort_unstable_by_key(|&(term, _)| term);
        let total = |same: &[(Term, Usage)]| {
            same.iter().map(|it| it.1).fold(Usage::default(), Usage::merge)
        };
        let (terms, usages): (Vec<_>, Vec<_>) =
            used.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, total(same))).unzip();

        let is_parsed = Language::of(relative).is_some();
        let in_code = seen.iter().filter(|(_, (_, usage))| is_parsed && usage.in_code);
        let mut names: Box<[_]> = in_code.map(|(&name, _)| name).collect();
        names.sort_unstable();
        let mut path_terms = Vec::new();
        for name in words::names(&relative.with_extension("").to_string_lossy()) {
            words::split(name, |term| path_terms.push(term));
        }
        Self {
            length: usages.iter().map(|usage| u32::from(usage.count)).sum(),
            terms: terms.into(),
            usages: usages.into(),
            path_terms: path_terms.into(),
            names,
            role: Role::of(relative),
            symbols: OnceLock::new(),
        }
    }

    pub fn usage(&self, term: Term) -> Usage {
        self.terms.binary_search(&term).map(|index| self.usages[index]).unwrap_or_default()
    }

    /// Returns the file's symbols, parsing it on the first call. A file that cannot be parsed has
    /// no symbols.
    pub fn symbols(&self, path: &Path) -> &[Symbol] {
        let parse = || anyhow::Ok(Syntax::parse(path, &read_text(path)?)?.symbols());
        self.symbols.get_or_init(|| parse().unwrap_or_default())
    }
}

impl Role {
    fn of(relative: &Path) -> Self {
        if is_supporting(relative) {
            Self::Supporting
        } else if Language::of(relative).is_some() {
            Self::Source
        } else {
            Self::Other
        }
    }
}

/// Guesses from how a line starts whether it is a comment, in any language.
pub(super) fn is_comment(line: &str) -> bool {
    let start = line.trim_ascii_start().as_bytes();
    matches!(start, [b'/', b'/', ..] | [b'#' | b'*', b' ', ..])
        || (start.starts_with(b"/*") && memchr::memmem::find(start, b"*/").is_none())
}

/// Whether `text` is over 4 KB and its lines average over 500 bytes.
pub(super) fn is_minified(text: &str) -> bool {
    text.len() > 4096
        && text.len() / (memchr::memchr_iter(b'\n', text.as_bytes()).count() + 1) > 500
}
