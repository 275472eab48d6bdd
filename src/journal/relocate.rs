//! Following a project that was renamed or moved.

use std::fs;
use std::path::Path;

use rusqlite::Connection;

use super::codec::path_bytes;
use super::store::{Counter, Store};
use super::{Error, Journal};

impl Journal {
    /// Hands the store of the project that was at `old` to the one at `new`, unless that has steps
    /// of its own.
    pub fn relocate(stores: &Path, old: &Path, new: &Path) -> Result<(), Error> {
        let (from, to) = (Store::folder_for(stores, old), Store::folder_for(stores, new));
        // Two instances must not both do this.
        let _alone = fs::File::open(stores).and_then(|folder| folder.lock().map(|()| folder));
        let has_steps = |db: &Connection| db.prepare("SELECT 1 FROM steps")?.exists([]);
        if !from.exists() || Store::open(stores, new)?.read(has_steps)? {
            return Ok(());
        }
        let store = Store::open(stores, old)?;
        store.write_durably(|db| {
            for table in ["changes", "gaps"] {
                let sql = format!(
                    "UPDATE {table} SET path = CAST(?2 || substr(path, length(?1) + 1) AS BLOB)
                     WHERE path = ?1 OR substr(path, 1, length(?1) + 1) = CAST(?1 || '/' AS BLOB)"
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
}
