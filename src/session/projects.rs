//! Knowing a project again after its folder was renamed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::Store;

impl Store {
    /// Notes that this folder is at `root`. Gives where it was last time, if that was elsewhere.
    pub fn sight_project(&self, root: &Path) -> Result<Option<PathBuf>> {
        let metadata = root.metadata()?;
        // Inodes are reused, so without a time of birth a folder cannot be told from its successor.
        let Ok(born) = metadata.created() else { return Ok(None) };
        let identity = format!(
            "{} {}",
            metadata.ino(),
            born.duration_since(std::time::UNIX_EPOCH)?.as_nanos()
        );
        let (db, path) = (self.db(), root.to_string_lossy());
        let query = "SELECT path FROM projects WHERE identity = ?";
        let last: Option<String> = db.query_row(query, [&identity], |row| row.get(0)).optional()?;
        if last.as_deref() == Some(&path) {
            return Ok(None);
        }
        db.execute("REPLACE INTO projects (identity, path) VALUES (?, ?)", (identity, path))?;
        Ok(last.map(PathBuf::from))
    }

    /// Files everything of the project that was at `old` under `new`.
    pub fn move_project(&self, old: &Path, new: &Path) -> Result<()> {
        for table in ["conversations", "workspaces"] {
            let update = format!("UPDATE OR REPLACE {table} SET project = ? WHERE project = ?");
            self.db().execute(&update, [new.to_string_lossy(), old.to_string_lossy()])?;
        }
        Ok(())
    }
}
