//! The only code in the journal that writes to the project.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{self as unix, DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::log::Change;
use super::state::{State, Transition};
use super::{GapReason, Journal, LeftReason, StepId};

/// A folder has these permissions at least while its entries are written.
const WORKABLE: u32 = 0o700;

const OBSTRUCTED: LeftReason = LeftReason::Gap(GapReason::Obstructed);

pub struct Restorer<'a> {
    journal: &'a Journal,
    /// Known from the step alone, so that recovery can find what a crash left.
    temp_name: String,
}

impl From<io::Error> for LeftReason {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::DirectoryNotEmpty => OBSTRUCTED,
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl<'a> Restorer<'a> {
    pub fn new(journal: &'a Journal, step: StepId) -> Self {
        Self { journal, temp_name: format!(".belay-{}.tmp", step.0) }
    }

    /// Makes `changes`, which are sorted by path, and returns those that could not be made.
    pub fn restore(&self, changes: &[Change]) -> BTreeMap<PathBuf, LeftReason> {
        for Change { path, transition, .. } in changes {
            if let State::Folder { mode } = transition.from {
                // If this fails, so does what needed it, and that is reported.
                _ = self.set_folder_mode(path, mode | WORKABLE);
            }
        }
        let (deletions, writes): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| change.transition.to.is_absent());
        let mut failures = BTreeMap::new();
        for Change { path, transition, .. } in deletions.into_iter().rev().chain(writes) {
            if let Err(reason) = self.make(path, transition) {
                failures.insert(path.clone(), reason);
            }
        }
        for Change { path, transition, .. } in changes.iter().rev() {
            let made = !failures.contains_key(path);
            if let &State::Folder { mode } = if made { &transition.to } else { &transition.from }
                && let Err(error) = self.set_folder_mode(path, mode)
            {
                failures.entry(path.clone()).or_insert(error.into());
            }
        }
        failures
    }

    /// Clears up after a [`Self::restore`] that was killed.
    pub fn tidy(&self, changes: &[Change]) {
        for Change { path, transition, .. } in changes.iter().filter(|it| is_direct(&it.path)) {
            _ = fs::remove_file(self.temp_beside(path));
            if transition.is_swap() {
                _ = self.make(path, &Transition { from: State::Absent, to: transition.to.clone() });
            }
        }
        for Change { path, transition, .. } in changes.iter().rev() {
            let State::Folder { mode: now } = self.journal.read_path(path).state else { continue };
            match (&transition.from, &transition.to) {
                (&State::Folder { mode }, _) if now == mode | WORKABLE => {
                    _ = self.set_folder_mode(path, mode);
                }
                // As `make` leaves a new folder, whatever the umask took.
                (from, &State::Folder { mode })
                    if !from.is_folder() && now & 0o777 & !(mode | WORKABLE) == 0 =>
                {
                    _ = self.set_folder_mode(path, mode);
                }
                _ => {}
            }
        }
    }

    /// Changes one path, unless it is no longer as expected. Folders get their mode later.
    fn make(&self, path: &Path, transition: &Transition) -> Result<(), LeftReason> {
        let Transition { from, to } = transition;
        if !is_direct(path) {
            return Err(OBSTRUCTED);
        }
        let check = || match self.journal.read_path(path).state {
            now if now == *from || (now.is_folder() && from.is_folder()) => Ok(()),
            _ => Err(LeftReason::ChangedSincePreview),
        };
        match *to {
            State::File { hash, mode } if from.hash() == Some(hash) => {
                check()?;
                fs::set_permissions(path, Permissions::from_mode(mode))?;
            }
            State::File { .. } | State::Link(_) => {
                let temp = self.temp_beside(path);
                let replace = || {
                    self.write_temp(&temp, path, to)?;
                    // As late as can be, so that an edit has the least time to slip in.
                    check()?;
                    if from.is_folder() {
                        fs::remove_dir(path)?;
                    }
                    Ok(fs::rename(&temp, path)?)
                };
                replace().inspect_err(|_: &LeftReason| _ = fs::remove_file(&temp))?;
            }
            State::Folder { .. } if from.is_folder() => check()?,
            State::Folder { mode } => {
                check()?;
                if from.is_leaf() {
                    fs::remove_file(path)?;
                }
                DirBuilder::new().mode(mode & 0o777 | WORKABLE).create(path)?;
            }
            State::Absent => {
                check()?;
                if from.is_folder() { fs::remove_dir(path)? } else { fs::remove_file(path)? }
            }
            State::Uncaptured(reason) => return Err(LeftReason::Gap(reason)),
        }
        Ok(())
    }

    fn write_temp(&self, temp: &Path, path: &Path, state: &State) -> io::Result<()> {
        match state {
            State::Link(target) => unix::symlink(target, temp),
            &State::File { mode, .. } => {
                let bytes = self.journal.bytes(path, &state.clone().into());
                let mut file =
                    File::options().write(true).create_new(true).mode(0o600).open(temp)?;
                file.write_all(&bytes.map_err(io::Error::other)?)?;
                if let Ok(old) = fs::symlink_metadata(path) {
                    // Only root can give a file away, and only root needs to.
                    _ = unix::fchown(&file, Some(old.uid()), Some(old.gid()));
                }
                // A file system without modes gives every file the same one, and may refuse to set it.
                if file.metadata()?.mode() & 0o7777 != mode {
                    file.set_permissions(Permissions::from_mode(mode))?;
                }
                Ok(())
            }
            _ => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    fn set_folder_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        match self.journal.read_path(path).state {
            State::Folder { mode: now } if now != mode && is_direct(path) => {
                fs::set_permissions(path, Permissions::from_mode(mode))
            }
            _ => Ok(()),
        }
    }

    fn temp_beside(&self, path: &Path) -> PathBuf {
        path.with_file_name(&self.temp_name)
    }
}

/// Whether the way to `path` leads through real folders alone.
fn is_direct(path: &Path) -> bool {
    let is_folder = |folder| fs::symlink_metadata(folder).is_ok_and(|metadata| metadata.is_dir());
    path.ancestors().skip(1).all(is_folder)
}
