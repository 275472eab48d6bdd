//! The results of the check, which the timeline shows beside the steps and a bisection starts from.

use super::{Error, Journal, Mark, Origin};
use crate::process;

/// One run of the check.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CheckRun {
    /// When it ended.
    pub mark: Mark,
    pub turn: i64,
    pub passed: bool,
}

impl Journal {
    /// Notes that the check `command` has just ended. The command must be redacted.
    pub fn record_check(&self, origin: &Origin, command: &str, passed: bool) -> Result<(), Error> {
        let row = (process::now() / 1000, &origin.conversation, origin.turn, command, passed);
        self.store
            .write(|db| db.execute("INSERT INTO checks VALUES (?, ?, ?, ?, ?)", row).map(drop))
    }

    /// The runs of the check in a conversation, oldest first.
    pub fn checks(&self, conversation: &str) -> Result<Vec<CheckRun>, Error> {
        let sql = "SELECT time, turn, passed FROM checks WHERE conversation = ? ORDER BY time";
        self.store.read(|db| {
            db.prepare(sql)?
                .query_map([conversation], |row| {
                    Ok(CheckRun { mark: Mark(row.get(0)?), turn: row.get(1)?, passed: row.get(2)? })
                })?
                .collect()
        })
    }

    /// When `command` last passed as the check, in any conversation.
    pub fn last_pass(&self, command: &str) -> Result<Option<Mark>, Error> {
        let sql = "SELECT max(time) FROM checks WHERE command = ? AND passed";
        let time: Option<i64> =
            self.store.read(|db| db.query_row(sql, [command], |row| row.get(0)))?;
        Ok(time.map(Mark))
    }
}
