//! The state that the workspace keeps for a project between runs, such as drafts and the history of
//! prompts. It is stored as one JSON value, whose type belongs to the front end.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Entry, Store};

impl Store {
    /// Returns the stored state of `project`, or the default if there is none.
    pub fn workspace<T: DeserializeOwned + Default>(&self, project: &Path) -> Result<T> {
        read(&self.db(), project)
    }

    /// Replaces the stored state with the result of `change`. One transaction covers the read and
    /// the write, so another Belay's update is not lost.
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

    /// Removes a conversation's draft and prompts from the state of its project's workspace.
    pub(super) fn remove_from_workspace(&self, conversation: &str) -> Result<()> {
        let Some(summary) = self.summary(conversation)? else { return Ok(()) };
        let tree = self.tree(conversation)?;
        let prompts = HashSet::<_>::from_iter(tree.iter().filter_map(|node| match &node.entry {
            Entry::Prompt { text, .. } => Some(text.trim()),
            _ => None,
        }));
        self.db().pragma_update(None, "secure_delete", true)?;
        self.update_workspace(summary.project.as_ref(), |mut state: Map<String, Value>| {
            if let Some(Value::Object(drafts)) = state.get_mut("drafts") {
                drafts.shift_remove(conversation);
            }
            if let Some(Value::Array(history)) = state.get_mut("history") {
                history.retain(|it| !prompts.contains(it.as_str().unwrap_or_default().trim()));
            }
            state
        })
    }
}

fn read<T: DeserializeOwned + Default>(db: &Connection, project: &Path) -> Result<T> {
    let query = "SELECT state FROM workspaces WHERE project = ?";
    let state: Option<String> =
        db.query_row(query, [project.to_string_lossy()], |row| row.get(0)).optional()?;
    Ok(state.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
}
