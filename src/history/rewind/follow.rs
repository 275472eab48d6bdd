//! Keeping a project's conversations and checkpoints with it, though both are filed by its path.
//!
//! | What happened | What follows |
//! |---|---|
//! | `mv app old`, and Belay starts in `old` | The history of `app` moves to `old` |
//! | `mv app old; git clone old app`, and Belay starts in `app` | The same, and `app` has none |
//! | `app` is deleted, and put back from a backup | It keeps its history |
//! | `git init` in `app/pkg` | The conversations that began in `pkg` move to that new project |

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::history::conversation::Store;
use crate::history::journal::Journal;
use crate::project::{Identity, root_of};

/// The two kinds of store, each of which files things by a project's root.
pub struct Stores<'a> {
    pub conversations: &'a Store,
    pub journals: &'a Path,
}

impl Stores<'_> {
    /// Brings to `root` what belongs to the folder that is there now. `resumed` names a conversation
    /// that the user wants to go on with there.
    pub fn follow(&self, root: &Path, resumed: Option<&str>) -> Result<()> {
        let (store, identity) = (self.conversations, Identity::at(root));
        let last_here = store.folder_at(root)?;
        let mut moved_from = None;
        if let Some(identity) = identity.filter(|&it| Some(it) != last_here) {
            if let Some((other, place)) = last_here.and_then(|it| Some((it, it.find_near(root)?))) {
                self.move_project(root, &place)?;
                store.note_place(other, &place)?;
            }
            // If Belay has since worked in another folder at the old path, that has the history.
            let old = store.place_of(identity)?.filter(|old| old != root);
            moved_from =
                old.filter(|old| store.folder_at(old).is_ok_and(|it| it == Some(identity)));
            store.note_place(identity, root)?;
        }
        if let Some(old) = moved_from.or_else(|| self.lost_home_of(resumed?, root)) {
            self.move_project(&old, root)?;
        }
        for (id, project, folder) in store.begun_within(root)? {
            if folder.is_dir() && root_of(&folder) == root {
                self.move_conversation(&id, &project, root)?;
            }
        }
        Ok(())
    }

    pub fn move_conversation(&self, id: &str, old: &Path, new: &Path) -> Result<()> {
        Journal::transfer(self.journals, id, old, new)?;
        self.conversations.move_conversation(id, new)
    }

    /// The folder in which a conversation was held, if that has gone and `root` seems to be it, as
    /// after a move to another file system.
    fn lost_home_of(&self, conversation: &str, root: &Path) -> Option<PathBuf> {
        let old = PathBuf::from(self.conversations.find(conversation, root).ok()?.project);
        let is_unused = || self.conversations.list(Some(root)).is_ok_and(|own| own.is_empty());
        (!old.exists() && (old.file_name() == root.file_name() || is_unused())).then_some(old)
    }

    fn move_project(&self, old: &Path, new: &Path) -> Result<()> {
        Journal::relocate(self.journals, old, new)?;
        self.conversations.move_project(old, new)
    }
}
