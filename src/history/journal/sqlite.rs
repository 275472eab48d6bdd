//! Treating each SQLite database in the project as a unit.
//!
//! A database is a main file and up to three side files, which are valid only together. For
//! example, an old main file under a newer write-ahead log is malformed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::codec::path_bytes;
use super::compare::{Comparison, Observed};
use super::disk::open_regular;
use super::log::Change;
use super::state::{State, Transition};

/// The suffixes of the side files. The `-shm` file is only an index of the write-ahead log, and
/// changes even when the database is read.
const SUFFIXES: [&str; 3] = ["-wal", "-journal", "-shm"];
pub const MAGIC: &[u8; 16] = b"SQLite format 3\0";

/// The paths of a database's files, whether they exist or not.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Database {
    pub main: PathBuf,
    pub sides: [PathBuf; 3],
}

impl Database {
    /// The database that `path` belongs to, if `path` is a database's file at all. Only the name is
    /// looked at.
    pub fn of(path: &Path) -> Self {
        let stem = SUFFIXES.iter().find_map(|it| path_bytes(path).strip_suffix(it.as_bytes()));
        let main = stem.map_or(path, |stem| Path::new(OsStr::from_bytes(stem))).to_owned();
        let side = |suffix: &str| [main.as_os_str(), suffix.as_ref()].join(OsStr::new("")).into();
        Self { sides: SUFFIXES.map(side), main }
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.main].into_iter().chain(&self.sides)
    }

    /// The database's files except the `-shm` file, which holds no data.
    pub fn data_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files().take(3)
    }

    /// Whether the main file on the disk starts as a database does.
    pub fn exists(&self) -> bool {
        let mut start = [0; MAGIC.len()];
        let file = open_regular(&self.main, u64::MAX);
        file.is_ok_and(|(mut file, _)| file.read_exact(&mut start).is_ok() && start == *MAGIC)
    }

    /// Whether a process holds a lock on the main file. A process that has the database open in WAL
    /// mode always does.
    pub fn is_in_use(&self) -> bool {
        open_regular(&self.main, u64::MAX).is_ok_and(|(file, _)| {
            fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).is_ok_and(|lock| lock.is_some())
        })
    }
}

/// The databases that `observed` changed.
pub fn changed(observed: &[Observed], comparison: Comparison<'_>) -> BTreeSet<Database> {
    let was_seen = |path: &PathBuf| {
        let entries = [comparison.before, comparison.after].map(|snapshot| snapshot.entry(path));
        entries.iter().flatten().any(|entry| entry.state.is_leaf() && !entry.stamp.is_folder())
    };
    let files = observed.iter().filter(|it| it.change.transition.has_leaf());
    let candidates = files.map(|it| (it, Database::of(&it.change.path)));
    let is_database = |(observed, database): &(&Observed, Database)| {
        // A database's size is a multiple of its page size.
        let may_be_one = observed.new.size > 0 && observed.new.size.is_multiple_of(512);
        was_seen(&database.main)
            && (database.sides.iter().any(was_seen) || (may_be_one && database.exists()))
    };
    candidates.filter(is_database).map(|(_, database)| database).collect()
}

/// Makes a step record either all the files of a database or none. A file that the step did not
/// change is added as context, so that a rewind can tell whether the file has changed since.
///
/// `all` are the step's changes, sorted by path. `agents` are the changes that may be the agent's.
pub fn complete(agents: &mut Vec<Change>, all: &[Observed], comparison: Comparison<'_>) {
    let databases = changed(all, comparison);
    let files = HashSet::<&PathBuf>::from_iter(databases.iter().flat_map(Database::files));
    let doubts = agents.extract_if(.., |it| files.contains(&it.path)).map(|it| (it.path, it.doubt));
    let doubts = HashMap::<_, _>::from_iter(doubts);
    for database in &databases {
        let Some(&doubt) = database.data_files().filter_map(|file| doubts.get(file)).min() else {
            continue;
        };
        for file in database.files() {
            let unchanged = || {
                let state =
                    comparison.after.entry(file).map_or(State::Absent, |it| it.state.clone());
                Change::new(file.clone(), Transition { from: state.clone(), to: state })
            };
            let change =
                all.binary_search_by_key(&file, |it| &it.change.path).map(|at| &all[at].change);
            agents.push(Change { doubt, ..change.cloned().unwrap_or_else(|_| unchanged()) });
        }
    }
}
