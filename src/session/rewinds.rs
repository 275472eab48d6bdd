//! The rewinds that can still be redone: a stack for each project.

use std::path::Path;

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::{EntryId, Store};
use crate::journal::Mark;

/// Where things stood just before a rewind.
#[derive(Debug, Clone)]
pub struct RewindRecord {
    pub id: i64,
    pub conversation: String,
    pub mark: Mark,
    pub old_head: Option<EntryId>,
}

impl Store {
    pub fn push_rewind(
        &self,
        conversation: &str,
        mark: Mark,
        head: Option<EntryId>,
    ) -> Result<i64> {
        let insert = "INSERT INTO rewinds (conversation, mark, old_head) VALUES (?, ?, ?)";
        let mark = serde_json::to_string(&mark)?;
        Ok(self.db().prepare(insert)?.insert(params![conversation, mark, head])?)
    }

    /// The latest in the project, or in one of its conversations.
    pub fn last_rewind(
        &self,
        project: &Path,
        conversation: Option<&str>,
    ) -> Result<Option<RewindRecord>> {
        let query = "SELECT rewinds.id, conversation, mark, old_head
            FROM rewinds JOIN conversations ON conversations.id = conversation
            WHERE conversation = ?2 OR (?2 IS NULL AND project = ?1) ORDER BY rewinds.id DESC";
        let values = params![project.to_string_lossy(), conversation];
        let row: Option<(_, _, String, _)> =
            self.db().query_row(query, values, |row| row.try_into()).optional()?;
        let Some((id, conversation, mark, old_head)) = row else { return Ok(None) };
        Ok(Some(RewindRecord { id, conversation, mark: serde_json::from_str(&mark)?, old_head }))
    }

    pub fn forget_rewind(&self, id: i64) -> Result<()> {
        self.db().execute("DELETE FROM rewinds WHERE id = ?", [id])?;
        Ok(())
    }

    /// A new turn starts a new branch. The old one stays reachable as a checkpoint.
    pub(super) fn forget_rewinds(&self, conversation: &str) -> Result<()> {
        self.db().execute("DELETE FROM rewinds WHERE conversation = ?", [conversation])?;
        Ok(())
    }
}
