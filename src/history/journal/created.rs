//! Telling whether a file is wholly the work of one conversation.

use std::path::Path;

use super::codec::path_bytes;
use super::disk::Disk;
use super::log::{self, Logged};
use super::state::State;
use super::{Doubt, Error, Journal};

/// How many files and folders are checked at most.
const MAX_CHECKED: usize = 1000;

impl Journal {
    /// Whether `conversation` created `path`, and nobody else has changed it since. For a folder,
    /// that must hold for all that is in it too.
    pub fn is_work_of(&self, conversation: &str, path: &Path) -> Result<bool, Error> {
        let (mut disk, mut pending) = (Disk::new(self), vec![path.to_owned()]);
        for _ in 0..MAX_CHECKED {
            let Some(path) = pending.pop() else { return Ok(true) };
            let now = disk.read(&path).state;
            if self.state_left_by(conversation, &path)?.is_none_or(|left| left != now) {
                return Ok(false);
            }
            if now.is_folder() {
                let Ok(entries) = path.read_dir() else { return Ok(false) };
                pending.extend(entries.flatten().map(|entry| entry.path()));
            }
        }
        Ok(false)
    }

    /// The state in which `conversation` left `path`. `None` unless it created the path, and each of
    /// its changes began where the one before had ended.
    fn state_left_by(&self, conversation: &str, path: &Path) -> Result<Option<State>, Error> {
        let condition = "conversation = ? AND path = ? AND NOT is_rewind";
        let params = (conversation, path_bytes(path));
        let mut changes = self.store.read(|db| log::changes(db, condition, params))?;
        changes.retain(Logged::in_effect);
        let mut state = State::Absent;
        for Logged { step, change, .. } in changes {
            if change.transition.from != state || change.doubt != Doubt::None {
                return Ok(None);
            }
            // A file that is written as another goes may be the user's under a new name.
            if !change.transition.to.is_absent() {
                let beside = self.store.read(|db| log::changes(db, "s.id = ?", [step]))?;
                if beside.iter().any(|it| it.change.transition.to.is_absent()) {
                    return Ok(None);
                }
            }
            state = change.transition.to;
        }
        Ok(Some(state).filter(|state| !state.is_absent() && state.gap().is_none()))
    }
}
