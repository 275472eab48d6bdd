//! What each file says, as hashed terms. It is built on first use, and then kept up to date.
//!
//! Parsing is a hundred times slower than reading, so the index holds words only. A file is parsed
//! when an answer needs its symbols.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::changes::{Change, ChangeTracker, MAX_ENTRIES, in_parallel};
use super::language::Language;
use super::words::{self, Term, TermMap};
use super::{Symbol, Syntax};
use crate::project::{Project, read_text};

/// A larger file was not written by hand.
pub const MAX_SOURCE: u64 = 1 << 20;
const OPENING_LINES: usize = 40;
const LOCK_FILES: [&str; 4] = [".lock", "-lock.json", "-lock.yaml", "go.sum"];

#[derive(Debug)]
pub struct Index {
    project: Arc<Project>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    survey: ChangeTracker,
    /// Changed, and not yet read, because a query was stopped.
    unread: Vec<PathBuf>,
    files: BTreeMap<PathBuf, File>,
}

/// The index while it matches the disk.
pub struct Indexed<'a> {
    pub(super) project: &'a Project,
    pub(super) cancel: &'a CancellationToken,
    state: MutexGuard<'a, State>,
}

#[derive(Debug)]
pub(super) struct File {
    /// Sorted, with how each is used in `usages`.
    terms: Box<[Term]>,
    usages: Box<[Usage]>,
    pub length: u32,
    pub path_terms: Box<[Term]>,
    /// The identifiers outside comments, sorted. Empty unless it is in a known language.
    pub names: Box<[Term]>,
    pub role: Role,
    symbols: OnceLock<Vec<Symbol>>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Usage {
    pub count: u16,
    /// Whether it is in the first lines, where a file says what it is for.
    pub opens: bool,
    in_code: bool,
}

impl Usage {
    fn and(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            opens: self.opens | other.opens,
            in_code: self.in_code | other.in_code,
        }
    }
}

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

    /// Reads what has changed. If that is stopped, the next call goes on from there.
    pub fn refresh<'a>(&'a self, cancel: &'a CancellationToken) -> Result<Indexed<'a>> {
        let mut guard = self.state.lock();
        let State { survey, unread, files } = &mut *guard;
        for (path, change) in survey.changes(&self.project) {
            files.remove(&path);
            unread.extend((change != Change::Deleted).then_some(path));
        }
        while !unread.is_empty() {
            ensure!(!cancel.is_cancelled(), "stopped");
            let batch = unread.split_off(unread.len().saturating_sub(2000));
            files.extend(in_parallel(&batch, |path| {
                Some((path.clone(), File::read(path, &self.project)?))
            }));
        }
        Ok(Indexed { project: &self.project, cancel, state: guard })
    }
}

impl Indexed<'_> {
    /// With no folder, all of them.
    pub(super) fn files_in(&self, folder: Option<&Path>) -> Vec<(&Path, &File)> {
        self.files().filter(|(path, _)| folder.is_none_or(|it| path.starts_with(it))).collect()
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (&Path, &File)> {
        self.state.files.iter().map(|(path, file)| (&**path, file))
    }

    /// What an answer should add if the project was too large to take in.
    pub fn shortfall(&self) -> Option<String> {
        let note = || format!("The project has over {MAX_ENTRIES} files; the rest are not indexed");
        (!self.state.survey.is_complete()).then(note)
    }

    /// The source files whose code may hold `name`, those nearest to `origin` first.
    pub fn mentioning(&self, name: &str, origin: &Path) -> Vec<&Path> {
        let terms: Vec<_> = words::names(name).map(words::hash).collect();
        let has_all = |file: &File| terms.iter().all(|term| file.names.binary_search(term).is_ok());
        let mut paths: Vec<_> =
            self.files().filter(|(_, file)| has_all(file)).map(|(path, _)| path).collect();
        let shared = |path: &Path| path.iter().zip(origin).take_while(|(a, b)| a == b).count();
        paths.sort_by_cached_key(|path| std::cmp::Reverse(shared(path)));
        paths
    }

    /// For each of `paths`, the lines that define `name`, or else all that use it.
    pub fn find(&self, paths: &[&Path], name: &str, definitions: bool) -> Vec<(PathBuf, usize)> {
        let found = in_parallel(paths, |&path| {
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

impl File {
    /// `None` for what is not worth searching.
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
        // Most names recur, so each is split once.
        let mut seen = TermMap::with_capacity_and_hasher(text.len() / 32, Default::default());
        for (index, line) in text.lines().enumerate() {
            let here = Usage { count: 1, opens: index < OPENING_LINES, in_code: !is_comment(line) };
            for name in words::names(line) {
                let (_, usage) = seen.entry(words::hash(name)).or_insert((name, Usage::default()));
                *usage = usage.and(here);
            }
        }
        let mut used = Vec::with_capacity(seen.len() * 2);
        for &(name, usage) in seen.values() {
            words::split(name, |term| used.push((term, usage)));
        }
        used.sort_unstable_by_key(|&(term, _)| term);
        let total =
            |same: &[(Term, Usage)]| same.iter().map(|it| it.1).fold(Usage::default(), Usage::and);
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

    /// Parses it on the first call. A file that cannot be parsed has none.
    pub fn symbols(&self, path: &Path) -> &[Symbol] {
        let parse = || anyhow::Ok(Syntax::parse(path, &read_text(path)?)?.symbols());
        self.symbols.get_or_init(|| parse().unwrap_or_default())
    }
}

impl Role {
    fn of(relative: &Path) -> Self {
        const SUPPORTING: &str = "test tests spec testdata fixtures examples benches vendor";
        let path = relative.to_string_lossy().to_ascii_lowercase();
        if path.split(['/', '.', '_', '-']).any(|part| SUPPORTING.split(' ').any(|it| it == part)) {
            Self::Supporting
        } else if Language::of(relative).is_some() {
            Self::Source
        } else {
            Self::Other
        }
    }
}

fn is_comment(line: &str) -> bool {
    let start = line.trim_ascii_start().as_bytes();
    matches!(start, [b'/', b'/', ..] | [b'#' | b'*', b' ', ..])
        || (start.starts_with(b"/*") && memchr::memmem::find(start, b"*/").is_none())
}

pub(super) fn is_minified(text: &str) -> bool {
    text.len() > 4096
        && text.len() / (memchr::memchr_iter(b'\n', text.as_bytes()).count() + 1) > 500
}
