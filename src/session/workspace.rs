//! What the workspace remembers of a project between runs.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;

impl Store {
    pub fn workspace<T: DeserializeOwned + Default>(&self, project: &Path) -> Result<T> {
        read(&self.db(), project)
    }

    /// Replaces what is stored with what `change` makes of it, in one step.
    pub fn update_workspace<T>(&self, project: &Path, change: impl FnOnce(T) -> T) -> Result<()>
    where
        T: DeserializeOwned + Serialize + Default,
    {
        let mut db = self.db();
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let state = serde_json::to_string(&change(read(&transaction, project)?))?;
        let replace = "REPLACE INTO workspaces (project, state) VALUES (?, ?)";
        transaction.execute(replace, (project.to_string_lossy(), state))?;
        Ok(transaction.commit()?)
    }
}

fn read<T: DeserializeOwned + Default>(db: &Connection, project: &Path) -> Result<T> {
    let query = "SELECT state FROM workspaces WHERE project = ?";
    let state: Option<String> =
        db.query_row(query, [project.to_string_lossy()], |row| row.get(0)).optional()?;
    Ok(state.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
}
