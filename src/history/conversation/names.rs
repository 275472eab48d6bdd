//! The names that the user has given to checkpoints.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::Store;
use crate::protocol::CheckpointId;

impl Store {
    /// Gives a checkpoint a name, which any other in the conversation then loses. With an empty name,
    /// the checkpoint has none.
    pub fn set_checkpoint_name(
        &self,
        conversation: &str,
        id: CheckpointId,
        name: &str,
    ) -> Result<()> {
        let (db, id) = (self.db(), id.to_string());
        match name {
            "" => db.execute("DELETE FROM checkpoint_names WHERE checkpoint = ?", [id])?,
            _ => db.execute(
                "REPLACE INTO checkpoint_names VALUES (?, ?, ?)",
                (conversation, id, name),
            )?,
        };
        Ok(())
    }

    pub fn checkpoint_names(&self, conversation: &str) -> Result<HashMap<CheckpointId, String>> {
        let db = self.db();
        let mut query = db.prepare_cached(
            "SELECT checkpoint, name FROM checkpoint_names WHERE conversation = ?",
        )?;
        let rows: Vec<(String, String)> =
            query.query_map([conversation], |row| row.try_into())?.collect::<Result<_, _>>()?;
        Ok(rows.into_iter().filter_map(|(id, name)| Some((id.parse().ok()?, name))).collect())
    }

    /// The checkpoint that has this name in the `open` conversation, or else the one in `project` that
    /// got it last.
    pub fn checkpoint_named(
        &self,
        name: &str,
        project: &Path,
        open: Option<&str>,
    ) -> Result<Option<CheckpointId>> {
        let query = "SELECT checkpoint FROM checkpoint_names n JOIN conversations ON id = conversation
                     WHERE name = ?1 AND (project = ?2 OR id = ?3) ORDER BY id IS ?3 DESC, n.rowid DESC";
        let values = params![name, project.to_string_lossy(), open];
        let id: Option<String> = self.db().query_row(query, values, |row| row.get(0)).optional()?;
        Ok(id.and_then(|id| id.parse().ok()))
    }
}
