//! Writing a rewind's changes to the project's files. No other code in the journal creates,
//! replaces or deletes those files.
//!
//! All new content is first written to temp files. Only then is anything replaced, and files are
//! deleted last. So a full disk never leaves a renamed file under neither name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{self as unix, DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::log::Change;
use super::plan::Rewrite;
use super::stamp::Stamp;
use super::state::{Hash, State, Transition};
use super::{Journal, LeftReason, StepId};

/// A folder has at least these permissions while its entries are written.
const OWNER_ACCESS: u32 = 0o700;

impl From<io::Error> for LeftReason {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::DirectoryNotEmpty => LeftReason::OBSTRUCTED,
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// The change to one path, and its progress.
struct Task {
    path: PathBuf,
    transition: Transition,
    group: Option<usize>,
    /// Whether the task must wait for the deletions, because something else occupies its path.
    is_late: bool,
    /// The temp file that holds the path's new content.
    temp: Option<PathBuf>,
    /// `None` until the task has been tried.
    result: Option<Result<(), LeftReason>>,
}

/// Writes the rewrites of one rewind: call [`Self::stage`], and then [`Self::commit`]. Once a path
/// fails, the remaining paths of its group are not changed.
pub struct Restorer<'a> {
    journal: &'a Journal,
    /// The start of each temp file's name. It depends only on the step's id, so that recovery can
    /// find the temp files after a crash.
    temp_prefix: String,
    /// Sorted by path.
    tasks: Vec<Task>,
    /// For each opaque file or folder that leaves its path, the index of that task, by the opaque
    /// id.
    departures: HashMap<Hash, usize>,
    failed_groups: HashSet<usize>,
}

impl<'a> Restorer<'a> {
    pub fn new(journal: &'a Journal, step: StepId, rewrites: &BTreeMap<PathBuf, Rewrite>) -> Self {
        let changes = rewrites.iter().map(|(path, it)| (path.clone(), it.transition(), it.group));
        Self::of(journal, step, changes.collect())
    }

    fn of(
        journal: &'a Journal,
        step: StepId,
        changes: Vec<(PathBuf, Transition, Option<usize>)>,
    ) -> Self {
        // Where case is ignored, `NAME` cannot be made before `name` is deleted.
        let folded = |path: &Path| path.to_string_lossy().to_lowercase();
        let deleted = changes.iter().filter(|(_, transition, _)| transition.to.is_absent());
        let deleted = HashSet::<String>::from_iter(deleted.map(|(path, ..)| folded(path)));
        let (mut tasks, mut late, mut departures) = (Vec::new(), HashSet::new(), HashMap::new());
        for (path, transition, group) in changes {
            let is_late = !transition.to.is_absent()
                && (transition.is_swap()
                    || deleted.contains(&folded(&path))
                    || path.parent().is_some_and(|parent| late.contains(parent)));
            late.extend(is_late.then(|| path.clone()));
            if let State::Opaque { id, .. } = transition.from {
                departures.insert(id, tasks.len());
            }
            tasks.push(Task { path, transition, group, is_late, temp: None, result: None });
        }
        let temp_prefix = format!(".belay-{}-", step.0);
        Self { journal, temp_prefix, tasks, departures, failed_groups: HashSet::new() }
    }

    /// Creates the new folders, and writes all new content to temp files. Returns whether all of
    /// that succeeded.
    ///
    /// After a failure, no file will be deleted except as the old end of a rename, since the file
    /// may hold the content that could not be written.
    pub fn stage(&mut self) -> bool {
        for Task { path, transition, .. } in &self.tasks {
            if let State::Folder { mode } = transition.from {
                // If the mode cannot be set, the writes in the folder fail too, and those failures
                // are reported.
                _ = set_folder_mode(path, mode | OWNER_ACCESS);
            }
        }
        self.run(0..self.tasks.len(), |task| task.transition.to.is_folder() && !task.is_late);
        for index in 0..self.tasks.len() {
            if let Err(reason) = self.write_temp(index) {
                self.finish(index, Err(reason));
            }
        }
        let is_whole = self.failed_groups.is_empty();
        if !is_whole {
            let writing = self.tasks.iter().filter(|task| !task.transition.to.is_absent());
            let writing = HashSet::<usize>::from_iter(writing.filter_map(|task| task.group));
            let deleting = self.tasks.iter().filter(|task| task.transition.from.is_leaf());
            self.failed_groups
                .extend(deleting.filter_map(|it| it.group).filter(|it| !writing.contains(it)));
        }
        is_whole
    }

    /// The groups of paths that will stay as they are, because they failed or were withheld.
    pub fn failed_groups(&self) -> impl Iterator<Item = usize> {
        self.failed_groups.iter().copied()
    }

    /// Keeps [`Self::commit`] from changing any path in `groups`.
    pub fn withhold(&mut self, groups: impl Iterator<Item = usize>) {
        self.failed_groups.extend(groups);
    }

    /// Makes the changes, and returns those that could not be made.
    pub fn commit(mut self) -> BTreeMap<PathBuf, LeftReason> {
        let all = 0..self.tasks.len();
        self.run(all.clone(), |task| !task.transition.to.is_absent() && !task.is_late);
        let moving = self.tasks.iter().filter_map(|task| match task.transition.to {
            State::Opaque { id, .. } => Some(id),
            _ => None,
        });
        let moving = HashSet::<Hash>::from_iter(moving);
        let stays_for_now =
            |task: &Task| task.transition.opaque().is_some_and(|it| moving.contains(&it.1));
        self.run(all.clone().rev(), |task| task.transition.to.is_absent() && !stays_for_now(task));
        self.run(all, |task| task.is_late);

        let mut failures = BTreeMap::new();
        for Task { path, transition, temp, result, .. } in self.tasks.into_iter().rev() {
            let result = result.unwrap_or(Err(LeftReason::Withheld));
            if let (Some(temp), Err(_)) = (temp, &result) {
                _ = fs::remove_file(temp);
            }
            let mode_set = match if result.is_ok() { transition.to } else { transition.from } {
                State::Folder { mode } => set_folder_mode(&path, mode).map_err(LeftReason::from),
                _ => Ok(()),
            };
            failures.extend(result.and(mode_set).err().map(|reason| (path, reason)));
        }
        failures
    }

    /// Cleans up after a process was killed while it restored `changes`: removes the temp files,
    /// finishes half-made swaps of a file and a folder, and resets the modes of folders.
    pub fn clean_up_after_crash(journal: &'a Journal, step: StepId, changes: &[Change]) {
        let changes = changes.iter().map(|it| (it.path.clone(), it.transition.clone(), None));
        let mut restorer = Self::of(journal, step, changes.collect());
        let folders = restorer.tasks.iter().flat_map(|task| task.path.ancestors().skip(1));
        for folder in HashSet::<&Path>::from_iter(folders) {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let temps = entries
                .filter(|it| it.file_name().to_string_lossy().starts_with(&restorer.temp_prefix));
            temps.for_each(|temp| _ = fs::remove_file(temp.path()));
        }
        // A path that was caught between a file and a folder is taken to its new state.
        for index in 0..restorer.tasks.len() {
            let Task { path, transition, .. } = &mut restorer.tasks[index];
            if transition.is_swap() && Stamp::at(path).is_none() {
                transition.from = State::Absent;
                _ = restorer.write_temp(index).and_then(|()| restorer.apply_task(index));
            }
        }
        for Task { path, transition, .. } in restorer.tasks.iter().rev() {
            let Some(now) = Stamp::at(path).filter(|it| it.is_folder()).map(Stamp::permissions)
            else {
                continue;
            };
            match (&transition.from, &transition.to) {
                (&State::Folder { mode }, _) if now == mode | OWNER_ACCESS => {
                    _ = set_folder_mode(path, mode)
                }
                // The folder is new, and still has the mode that `apply_task` created it with, less
                // the umask.
                (from, &State::Folder { mode })
                    if !from.is_folder() && now & 0o777 & !(mode | OWNER_ACCESS) == 0 =>
                {
                    _ = set_folder_mode(path, mode);
                }
                _ => {}
            }
        }
    }

    /// Applies each task at `indices` that is due, has not been tried, and whose group has not
    /// failed.
    fn run(&mut self, indices: impl Iterator<Item = usize>, is_due: impl Fn(&Task) -> bool) {
        for index in indices {
            let task = &self.tasks[index];
            let has_failed = task.group.is_some_and(|group| self.failed_groups.contains(&group));
            if task.result.is_none() && is_due(task) && !has_failed {
                let result = self.apply_task(index);
                self.finish(index, result);
            }
        }
    }

    fn finish(&mut self, index: usize, result: Result<(), LeftReason>) {
        let task = &mut self.tasks[index];
        self.failed_groups.extend(task.group.filter(|_| result.is_err()));
        task.result = Some(result.clone());
        // Moving an opaque file or folder is one rename, which also completes the task of its old
        // path.
        if let (Ok(()), State::Opaque { id, .. }) = (result, &task.transition.to)
            && let Some(&departure) = self.departures.get(id)
        {
            self.tasks[departure].result = Some(Ok(()));
        }
    }

    /// Changes one path, unless the path is no longer in the expected state. A folder gets its
    /// final mode at the end of [`Self::commit`].
    fn apply_task(&self, index: usize) -> Result<(), LeftReason> {
        let Task { path, transition: Transition { from, to }, temp, .. } = &self.tasks[index];
        // Check just before writing, so that the user has the least time to edit the file in
        // between.
        self.check(path, from)?;
        match (to, temp) {
            (_, Some(temp)) => {
                if from.is_folder() {
                    fs::remove_dir(path)?;
                }
                fs::rename(temp, path)?;
            }
            (&State::File { mode, .. }, None) => {
                fs::set_permissions(path, Permissions::from_mode(mode))?
            }
            (State::Folder { .. }, _) if from.is_folder() => {}
            (&State::Folder { mode }, _) => {
                if from.is_leaf() {
                    fs::remove_file(path)?;
                }
                DirBuilder::new().mode(mode & 0o777 | OWNER_ACCESS).create(path)?;
            }
            (&State::Opaque { id, .. }, _) if from.is_absent() => {
                let place = self.departures.get(&id).map(|&index| self.tasks[index].path.clone());
                fs::rename(place.unwrap_or_else(|| self.journal.parking().place(id)), path)?;
            }
            (State::Absent, _) => match *from {
                State::Folder { .. } => fs::remove_dir(path)?,
                State::Opaque { id, .. } => self.journal.parking().park(path, id)?,
                _ => fs::remove_file(path)?,
            },
            _ => return Err(LeftReason::OBSTRUCTED),
        }
        Ok(())
    }

    fn check(&self, path: &Path, expected: &State) -> Result<(), LeftReason> {
        if !has_real_ancestors(path) {
            return Err(LeftReason::OBSTRUCTED);
        }
        let is_as_expected = match (expected, Stamp::at(path)) {
            (State::Opaque { .. }, stamp) => stamp.is_some(),
            (State::Folder { .. }, stamp) => stamp.is_some_and(Stamp::is_folder),
            // A file that its owner may not read was compared when the rewind was prepared, so only
            // its mode is checked here.
            (&State::File { mode, .. }, Some(stamp)) if super::access::denies_owner(stamp) => {
                mode == stamp.permissions()
            }
            _ => self.journal.read_path(path).state == *expected,
        };
        is_as_expected.then_some(()).ok_or(LeftReason::ChangedSincePreview)
    }

    /// Writes a task's new content, if it has any, in the nearest folder that exists by now.
    fn write_temp(&mut self, index: usize) -> Result<(), LeftReason> {
        let Task { path, transition: Transition { from, to }, temp, .. } = &mut self.tasks[index];
        let is_new =
            matches!(to, State::Link(_)) || to.hash().is_some_and(|it| from.hash() != Some(it));
        if !is_new {
            return Ok(());
        }
        let is_usable = |folder: &&Path| is_real_folder(folder) && has_real_ancestors(folder);
        let folder = path.ancestors().skip(1).find(is_usable).ok_or(LeftReason::OBSTRUCTED)?;
        let temp = temp.insert(folder.join(format!("{}{index}.tmp", self.temp_prefix)));
        match *to {
            State::Link(ref target) => unix::symlink(target, temp)?,
            State::File { mode, .. } => {
                let file = File::options().write(true).create_new(true).mode(0o600).open(&temp)?;
                self.journal.write_out(path, to, temp)?;
                if let Ok(old) = fs::symlink_metadata(&path) {
                    // Keep the old file's owner. Only root may change an owner, so a failure is
                    // ignored.
                    _ = unix::fchown(&file, Some(old.uid()), Some(old.gid()));
                    if old.is_file() {
                        crate::project::copy_attributes(path, &file)?;
                    }
                }
                // A file system without modes gives every file the same mode, and may refuse to set
                // one.
                if file.metadata()?.mode() & 0o7777 != mode {
                    file.set_permissions(Permissions::from_mode(mode))?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn set_folder_mode(path: &Path, mode: u32) -> io::Result<()> {
    match Stamp::at(path) {
        Some(now) if now.is_folder() && now.permissions() != mode && has_real_ancestors(path) => {
            fs::set_permissions(path, Permissions::from_mode(mode))
        }
        _ => Ok(()),
    }
}

/// Whether every ancestor of `path` is a folder, and none is a link.
fn has_real_ancestors(path: &Path) -> bool {
    path.ancestors().skip(1).all(is_real_folder)
}

fn is_real_folder(path: &Path) -> bool {
    Stamp::at(path).is_some_and(Stamp::is_folder)
}
