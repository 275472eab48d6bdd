//! The records of the rewinds that can still be redone.
//!
//! The records form a stack: a rewind pushes one, and a redo removes the latest. A new turn removes
//! those of its conversation.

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
    /// The journal's position before the rewind.
    pub mark: Mark,
    /// The conversation's head before the rewind.
    pub old_head: Option<EntryId>,
    /// The journal's step for the rewind, or `None` if it changed no file or did not get that far.
    pub step: Option<StepId>,
    /// Whether the rewind is under way, or was killed.
    pub is_unfinished: bool,
    /// The turn that the rewind takes back, if it takes back just one.
    pub turn: Option<EntryId>,
}

impl Store {
    /// Records a rewind that is about to begin, as unfinished, and returns the record's id.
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

    /// Marks the conversation's rewinds as finished. Call this once its files and its chat agree
    /// again, or the model has been told that they do not.
    pub fn finish_rewinds(&self, conversation: &str) -> Result<()> {
        let update = "UPDATE rewinds SET unfinished = false WHERE conversation = ? AND unfinished";
        self.db().execute(update, [conversation])?;
        Ok(())
    }

    /// Returns the latest rewind of `conversation`, or without one the latest in `project`.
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

    /// Removes a conversation's records, because a new turn starts a new branch and ends the chance
    /// to redo. The old branch stays reachable through its checkpoints.
    pub(super) fn forget_rewinds(&self, conversation: &str) -> Result<()> {
        self.db().execute("DELETE FROM rewinds WHERE conversation = ?", [conversation])?;
        Ok(())
    }
}
