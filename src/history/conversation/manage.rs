//! Searching, renaming and deleting stored conversations.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Entry, Store, Summary};
use crate::config::create_private_folder;
use crate::project;
use crate::util::text;

/// The folder that holds the scratch folders. Its name is short because programs put Unix sockets in
/// `$TMPDIR`, and the path of a socket is limited to about 100 bytes.
const SCRATCH: &str = "tmp";

impl Store {
    /// Returns the conversations whose prompts, replies or title contain `words`, ignoring case.
    /// Each comes with an excerpt of the first line that matches.
    pub fn search(&self, words: &str, project: Option<&Path>) -> Result<Vec<(Summary, String)>> {
        let (words, mut found) = (words.to_lowercase(), Vec::new());
        for summary in self.list(project)? {
            let tree = self.tree(&summary.id)?;
            let said = tree.iter().filter_map(|node| match &node.entry {
                Entry::Prompt { text, .. } | Entry::Answer { text } => Some(text),
                Entry::Reply { reply, .. } => Some(&reply.text),
                _ => None,
            });
            let mut lines = said.chain([&summary.title]).flat_map(|text| text.lines());
            if let Some(line) = lines.find(|line| line.to_lowercase().contains(&words)) {
                let at = line.to_lowercase().find(&words).unwrap_or_default();
                let line =
                    text::one_line(text::tail(line, line.len().saturating_sub(at) + 30), 100);
                found.push((summary.clone(), line));
            }
        }
        Ok(found)
    }

    pub fn rename(&self, id: &str, title: &str) -> Result<()> {
        ensure!(!title.trim().is_empty(), "the title is empty");
        self.db().execute(
            "UPDATE conversations SET title = ? WHERE id = ?",
            [&text::one_line(title, 80), id],
        )?;
        Ok(())
    }

    fn scratch_of(&self, id: &str) -> PathBuf {
        self.folder().join(SCRATCH).join(id)
    }

    /// Creates a conversation's scratch folder if it is missing, and returns its canonical path.
    pub fn open_scratch(&self, id: &str) -> Result<PathBuf> {
        create_private_folder(&self.scratch_of(id))?;
        // The last component stays unresolved, as a command may have put a link there.
        Ok(self.folder().join(SCRATCH).canonicalize()?.join(id))
    }

    /// The file that lists the hosts which the user has allowed in a conversation.
    pub fn hosts_file(&self, id: &str) -> PathBuf {
        self.scratch_of(id).with_extension("hosts")
    }

    /// Removes a conversation's scratch folder if nothing was put there.
    pub fn remove_unused_scratch(&self, id: &str) {
        _ = std::fs::remove_dir(self.scratch_of(id));
    }

    /// Erases a conversation, unless a running Belay has it open.
    pub fn delete(&self, id: &str) -> Result<()> {
        let lock = self.folder().join("locks").join(id);
        let is_open = File::open(&lock).is_ok_and(|file| file.try_lock().is_err());
        ensure!(!is_open, "it is open in another Belay. Quit that first, or run `belay stop {id}`");
        project::delete_folder(&self.scratch_of(id))?;
        self.remove_from_workspace(id)?;
        self.erase("DELETE FROM conversations WHERE id = ?", [id])?;
        _ = std::fs::remove_file(self.hosts_file(id));
        _ = std::fs::remove_file(self.turn_log_path(id));
        _ = std::fs::remove_file(lock);
        Ok(())
    }

    /// Runs a statement so that the data that it removes is overwritten in the database, and does
    /// not stay in the write-ahead log.
    pub(super) fn erase(&self, statement: &str, parameters: impl rusqlite::Params) -> Result<()> {
        let db = self.db();
        db.pragma_update(None, "secure_delete", true)?;
        db.execute(statement, parameters)?;
        Ok(db.pragma_update(None, "wal_checkpoint", "TRUNCATE")?)
    }
}
