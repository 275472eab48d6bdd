//! The queries that keep conversations with their project when folders are renamed and repositories
//! are made. `rewind/follow.rs` decides what moves.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::Store;
use crate::project::{Identity, Project};

impl Store {
    /// Returns the path at which the folder with this identity was last opened.
    pub fn location_of(&self, identity: Identity) -> Result<Option<PathBuf>> {
        let query = "SELECT path FROM projects WHERE identity = ?";
        let path: Option<String> =
            self.db().query_row(query, [identity.to_string()], |row| row.get(0)).optional()?;
        Ok(path.map(PathBuf::from))
    }

    /// Returns the identity of the folder that was last opened at `root`.
    pub fn identity_at(&self, root: &Path) -> Result<Option<Identity>> {
        let query = "SELECT identity FROM projects WHERE path = ? ORDER BY rowid DESC";
        let identity: Option<String> =
            self.db().query_row(query, [root.to_string_lossy()], |row| row.get(0)).optional()?;
        Ok(identity.and_then(|identity| identity.parse().ok()))
    }

    /// Records that the folder with this identity is at `root`, and that no other folder is.
    pub fn record_location(&self, identity: Identity, root: &Path) -> Result<()> {
        let (db, values) = (self.db(), (identity.to_string(), root.to_string_lossy()));
        db.execute("DELETE FROM projects WHERE identity = ? OR path = ?", values.clone())?;
        db.execute("REPLACE INTO projects (identity, path) VALUES (?, ?)", values)?;
        Ok(())
    }

    /// Records which repository the checkout of `project` belongs to.
    pub fn record_checkout(&self, project: &Project) -> Result<()> {
        let [root, main] = [project.root(), project.main_root()].map(Path::to_string_lossy);
        let origin = project.origin().map(|_| project.users_root().to_string_lossy());
        let db = self.db();
        if root != main {
            db.execute("REPLACE INTO checkouts VALUES (?, ?, ?)", (root, main, origin))?;
        } else if db.prepare("SELECT 1 FROM checkouts WHERE path = ?")?.exists([&root])? {
            db.execute("DELETE FROM checkouts WHERE path = ?", [root])?;
        }
        Ok(())
    }

    /// Returns `root`, and the roots of the worktrees that Belay made from it.
    pub(super) fn with_worktrees(&self, root: &Path) -> Result<Vec<String>> {
        let db = self.db();
        let mut query =
            db.prepare("SELECT ?1 UNION SELECT path FROM checkouts WHERE origin = ?1")?;
        Ok(query
            .query_map([root.to_string_lossy()], |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }

    /// Gives the conversations of a worktree that is removed to the checkout that it was made from.
    pub fn leave_worktree(&self, worktree: &Path, origin: &Path) -> Result<()> {
        self.move_conversations(worktree, origin)?;
        self.db().execute("DELETE FROM checkouts WHERE path = ?", [worktree.to_string_lossy()])?;
        Ok(())
    }

    /// Moves the conversations and the workspace's state of the project at `old` to `new`.
    pub fn move_project(&self, old: &Path, new: &Path) -> Result<()> {
        self.move_conversations(old, new)?;
        let (db, paths) = (self.db(), [new.to_string_lossy(), old.to_string_lossy()]);
        for update in [
            "UPDATE OR REPLACE workspaces SET project = ? WHERE project = ?",
            "UPDATE checkouts SET repository = ? WHERE repository = ?",
            "UPDATE checkouts SET origin = ? WHERE origin = ?",
        ] {
            db.execute(update, paths.clone())?;
        }
        Ok(())
    }

    fn move_conversations(&self, old: &Path, new: &Path) -> Result<()> {
        self.db().execute(
            "UPDATE conversations SET project = ?1, folder = ?1 || substr(folder, length(?2) + 1)
             WHERE project = ?2",
            [new.to_string_lossy(), old.to_string_lossy()],
        )?;
        Ok(())
    }

    /// Returns the conversations that began in or below `root` but are stored under another
    /// project. Each is its id, the root of that project, and its working folder.
    pub fn begun_within(&self, root: &Path) -> Result<Vec<(String, PathBuf, PathBuf)>> {
        let db = self.db();
        let mut query = db.prepare(
            "SELECT id, project, folder FROM conversations
             WHERE project != ?1 AND substr(folder || '/', 1, length(?1) + 1) = ?1 || '/'",
        )?;
        let rows = query.query_map([root.to_string_lossy()], |row| {
            let (id, project, folder): (_, String, String) = row.try_into()?;
            Ok((id, project.into(), folder.into()))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn move_conversation(&self, id: &str, project: &Path) -> Result<()> {
        let update = "UPDATE conversations SET project = ? WHERE id = ?";
        self.db().execute(update, (project.to_string_lossy(), id))?;
        Ok(())
    }
}
