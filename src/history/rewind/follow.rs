//! Keeping a project's conversations and checkpoints with it when its folder moves.
//!
//! Both are stored under the path of the project's root. To notice a move, Belay also records the
//! folder's [`Identity`], which a rename does not change.
//!
//! | What happened | What Belay does |
//! |---|---|
//! | `mv app old`, and Belay starts in `old` | Moves the history of `app` to `old` |
//! | `mv app old; git clone old app`, and Belay starts in `app` | The same. `app` has no history |
//! | `app` is deleted, and put back from a backup | Keeps the history at `app` |
//! | `git init` in `app/pkg` | Moves the conversations that began in `pkg` to that new project |

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::history::conversation::Store;
use crate::history::journal::Journal;
use crate::history::worktree::Worktrees;
use crate::project::{Identity, root_of};

/// The conversations, the journals and the worktrees, which must move together.
pub struct Stores<'a> {
    pub conversations: &'a Store,
    pub journals: &'a Path,
    pub worktrees: &'a Worktrees,
}

impl Stores<'_> {
    /// Moves to `root` the history of the folder that is there, and moves away the history of a
    /// folder that has left. `resumed` names a conversation that the user wants to continue there.
    pub fn follow(&self, root: &Path, resumed: Option<&str>) -> Result<()> {
        let (store, identity) = (self.conversations, Identity::at(root));
        let last_here = store.identity_at(root)?;
        let mut moved_from = None;
        if let Some(identity) = identity.filter(|&it| Some(it) != last_here) {
            // Another folder was here before. If it is found nearby, it takes its history along.
            if let Some((other, place)) = last_here.and_then(|it| Some((it, it.find_near(root)?))) {
                self.move_project(root, &place)?;
                store.record_location(other, &place)?;
            }
            // This folder's history is at its old path, unless Belay has since opened another
            // folder there, in which case that folder has the history.
            let old = store.location_of(identity)?.filter(|old| old != root);
            moved_from =
                old.filter(|old| store.identity_at(old).is_ok_and(|it| it == Some(identity)));
            store.record_location(identity, root)?;
        }
        if let Some(old) = moved_from.or_else(|| self.vanished_root_of(resumed?, root)) {
            self.move_project(&old, root)?;
        }
        for (id, project, folder) in store.begun_within(root)? {
            if folder.is_dir() && root_of(&folder) == root && self.worktrees.at(&folder).is_none() {
                self.move_conversation(&id, &project, root)?;
            }
        }
        Ok(())
    }

    /// Moves one conversation and its steps from the project at `old` to the project at `new`.
    pub fn move_conversation(&self, id: &str, old: &Path, new: &Path) -> Result<()> {
        Journal::transfer(self.journals, id, old, new)?;
        self.conversations.move_conversation(id, new)
    }

    /// Returns the root that `conversation` is stored under, if that folder has gone and `root`
    /// seems to be its successor. This covers a move to another file system, which changes the
    /// identity.
    fn vanished_root_of(&self, conversation: &str, root: &Path) -> Option<PathBuf> {
        let old = PathBuf::from(self.conversations.find(conversation, root).ok()?.project);
        let is_unused =
            || self.conversations.list_in_checkout(root).is_ok_and(|own| own.is_empty());
        let has_vanished = !old.exists() && self.worktrees.at(&old).is_none();
        (has_vanished && (old.file_name() == root.file_name() || is_unused())).then_some(old)
    }

    fn move_project(&self, old: &Path, new: &Path) -> Result<()> {
        Journal::relocate(self.journals, old, new)?;
        self.worktrees.follow(old, new)?;
        self.conversations.move_project(old, new)
    }
}
