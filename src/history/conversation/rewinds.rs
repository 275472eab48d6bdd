//! The rewinds that can still be redone: a stack for each project.

use std::path::Path;

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::{EntryId, Store};
use crate::history::journal::{Mark, StepId};

/// Where things stood just before a rewind.
#[derive(Debug, Clone)]
pub struct RewindRecord {
    pub id: i64,
    pub conversation: String,
    pub mark: Mark,
    pub old_head: Option<EntryId>,
    /// The journal's step for it. A rewind that changed no file has none, nor has an unfinished one.
    pub step: Option<StepId>,
    /// Whether it is under way, or was killed.
    pub is_unfinished: bool,
    /// The turn that it takes back, if it takes back just one.
    pub turn: Option<EntryId>,
}

impl Store {
    /// Records a rewind that is about to begin.
    pub fn push_rewind(
        &self,
        conversation: &str,
        mark: Mark,
        head: Option<EntryId>,
        turn: Option<EntryId>,
    ) -> Result<i64> {
        let insert = "INSERT INTO rewinds (conversation, mark, old_head, turn, unfinished)
                      VALUES (?, ?, ?, ?, true)";
        let mark = serde_json::to_string(&mark)?;
        Ok(self.db().prepare(insert)?.insert(params![conversation, mark, head, turn])?)
    }

    pub fn set_rewind_step(&self, id: i64, step: StepId) -> Result<()> {
        self.db().execute("UPDATE rewinds SET step = ? WHERE id = ?", [step.0, id])?;
        Ok(())
    }

    /// Notes that the conversation's files and chat agree again, or that the model knows they do not.
    pub fn finish_rewinds(&self, conversation: &str) -> Result<()> {
        let update = "UPDATE rewinds SET unfinished = false WHERE conversation = ? AND unfinished";
        self.db().execute(update, [conversation])?;
        Ok(())
    }

    /// The latest in the project, or in one of its conversations.
    pub fn last_rewind(
        &self,
        project: &Path,
        conversation: Option<&str>,
    ) -> Result<Option<RewindRecord>> {
        let query =
            "SELECT rewinds.id, conversation, mark, old_head, step, rewinds.unfinished, turn
            FROM rewinds JOIN conversations ON conversations.id = conversation
            WHERE conversation = ?2 OR (?2 IS NULL AND project = ?1) ORDER BY rewinds.id DESC";
        let values = params![project.to_string_lossy(), conversation];
        let row: Option<(_, _, String, _, Option<i64>, _, _)> =
            self.db().query_row(query, values, |row| row.try_into()).optional()?;
        let Some((id, conversation, mark, old_head, step, is_unfinished, turn)) = row else {
            return Ok(None);
        };
        let (mark, step) = (serde_json::from_str(&mark)?, step.map(StepId));
        Ok(Some(RewindRecord { id, conversation, mark, old_head, step, is_unfinished, turn }))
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
