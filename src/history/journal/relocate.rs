//! Moving recorded steps to another store, when a project was renamed or moved, or when a new
//! repository has changed the project's root.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use super::codec::path_bytes;
use super::state::{Hash, State};
use super::store::{Counter, DATABASE, Sql, Store, put_blob};
use super::{Error, Journal, log};

impl Journal {
    /// Gives the store of the project that was at `old` to the project at `new`, and rewrites the
    /// paths in its log. Does nothing if the project at `new` has steps of its own.
    pub fn relocate(stores: &Path, old: &Path, new: &Path) -> Result<(), Error> {
        let (from, to) = (Store::folder_for(stores, old), Store::folder_for(stores, new));
        // Lock the folder of stores, so that two processes do not both move the store.
        let _alone = fs::File::open(stores).and_then(|folder| folder.lock().map(|()| folder));
        let has_steps = |db: &Connection| db.prepare("SELECT 1 FROM steps")?.exists([]);
        if !from.exists() || Store::open(stores, new)?.read(has_steps)? {
            return Ok(());
        }
        let store = Store::open(stores, old)?;
        store.write_durably(|db| {
            for (table, path) in [("changes", "path"), ("changes", "source"), ("members", "path"), ("gaps", "path"), ("edits", "path")] {
                let sql = format!(
                    "UPDATE {table} SET {path} = CAST(?2 || substr({path}, length(?1) + 1) AS BLOB)
                     WHERE {path} = ?1 OR substr({path}, 1, length(?1) + 1) = CAST(?1 || '/' AS BLOB)"
                );
                db.execute(&sql, (path_bytes(old), path_bytes(new)))?;
            }
            // The next scan takes the snapshot afresh.
            db.execute_batch("DELETE FROM listings; DELETE FROM expected")?;
            Counter::Generation.advance(db).map(drop)
        })?;
        fs::remove_dir_all(&to)
            .and_then(|()| fs::rename(from, to))
            .map_err(|error| store.io_error(error))
    }

    /// Moves one conversation's steps from the store of the project at `old` to the store of the
    /// project at `new`. Only the project's root has changed and no file has moved, so the steps
    /// keep their paths.
    pub fn transfer(
        stores: &Path,
        conversation: &str,
        old: &Path,
        new: &Path,
    ) -> Result<(), Error> {
        if !Store::folder_for(stores, old).join(DATABASE).exists() {
            return Ok(());
        }
        let (from, to) = (Store::open(stores, old)?, Store::open(stores, new)?);
        let changes = from.read(|db| log::changes(db, "s.conversation = ?", [conversation]))?;
        let states =
            changes.iter().flat_map(|it| [&it.change.transition.from, &it.change.transition.to]);
        for hash in HashSet::<Hash>::from_iter(states.filter_map(State::hash)) {
            if let Some(bytes) = from.blob(hash)? {
                to.write(|db| put_blob(db, hash, &bytes))?;
            }
            for (theirs, ours) in [(from.large(), to.large()), (from.secrets(), to.secrets())] {
                ours.share(&theirs, hash).map_err(|error| to.io_error(error))?;
            }
        }
        from.read(
            |source| Ok(to.write_durably(|target| copy_rows(conversation, source, target))),
        )??;
        let delete = "DELETE FROM steps WHERE conversation = ? AND open IS NULL";
        from.write(|db| db.execute(delete, [conversation]).map(drop))
    }
}

fn copy_rows(conversation: &str, source: &Connection, target: &Connection) -> Sql<()> {
    let offset: i64 =
        target.query_row("SELECT coalesce(max(id), 0) FROM changes", [], |row| row.get(0))?;
    let steps = "(SELECT id FROM steps WHERE conversation = ?1 AND open IS NULL)";
    let changes = format!("(SELECT id FROM changes WHERE step IN {steps})");
    // Each table, the condition for the conversation's rows, and whether the first column is a
    // change's id.
    for (table, condition, is_renumbered) in [
        ("steps", format!("id IN {steps}"), false),
        ("changes", format!("id IN {changes}"), true),
        ("flips", format!("change IN {changes}"), true),
        ("members", format!("change IN {changes}"), true),
        ("leftovers", format!("change IN {changes}"), true),
        ("gaps", format!("step IN {steps}"), false),
        ("commits", format!("step IN {steps}"), false),
        ("checks", "conversation = ?1".to_owned(), false),
        ("evicted", "conversation = ?1".to_owned(), false),
    ] {
        let mut query = source.prepare(&format!("SELECT * FROM {table} WHERE {condition}"))?;
        let (columns, first) = (query.column_count(), if is_renumbered { offset } else { 0 });
        let first = if first == 0 { "?".to_owned() } else { format!("? + {first}") };
        let values = first + &", ?".repeat(columns - 1);
        let mut insert =
            target.prepare(&format!("INSERT OR IGNORE INTO {table} VALUES ({values})"))?;
        let mut rows = query.query([conversation])?;
        while let Some(row) = rows.next()? {
            let values: Vec<Value> =
                (0..columns).map(|column| row.get(column)).collect::<Sql<_>>()?;
            insert.execute(params_from_iter(values))?;
        }
    }
    // The conversation's marks must not seem to be from a store that was lost.
    Counter::Created.set(target, Counter::Created.get(target)?.min(Counter::Created.get(source)?))
}
