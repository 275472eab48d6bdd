//! Bringing a SQLite database up to the schema that this Belay uses.

use rusqlite::{Connection, TransactionBehavior};

/// Why a database could not be brought up to date.
#[derive(Debug, thiserror::Error)]
pub enum MigrationError {
    /// The database's version is beyond the last script.
    #[error("a newer Belay wrote it: update Belay to open it")]
    Newer,
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
}

/// The SQL scripts that build a schema, in order.
///
/// Script `n` takes the database from version `n` to `n + 1`, and the version is kept in SQLite's
/// `user_version`. A script that was released must never change.
pub struct Migrations(pub &'static [&'static str]);

impl Migrations {
    /// Whether any script has yet to be run on `db`.
    pub fn are_due(&self, db: &Connection) -> Result<bool, MigrationError> {
        Ok(self.version(db)? < self.0.len())
    }

    /// Switches to WAL mode, and runs the missing scripts in one transaction.
    ///
    /// The caller must keep other processes from doing the same meanwhile, because SQLite does not
    /// wait for one that is switching to WAL.
    pub fn run(&self, db: &mut Connection) -> Result<(), MigrationError> {
        db.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (index, script) in self.0.iter().enumerate().skip(self.version(&transaction)?) {
            transaction.execute_batch(script)?;
            transaction.pragma_update(None, "user_version", index as u32 + 1)?;
        }
        Ok(transaction.commit()?)
    }

    fn version(&self, db: &Connection) -> Result<usize, MigrationError> {
        let version = db.pragma_query_value(None, "user_version", |row| row.get::<_, u16>(0))?;
        Some(version.into()).filter(|&it| it <= self.0.len()).ok_or(MigrationError::Newer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "CREATE TABLE a (x); INSERT INTO a VALUES (1)";

    #[test]
    fn runs_only_the_missing_scripts_and_all_or_none_of_them() {
        let mut db = Connection::open_in_memory().unwrap();
        Migrations(&[FIRST]).run(&mut db).unwrap();
        Migrations(&[FIRST, "UPDATE a SET x = 5", "nonsense"]).run(&mut db).unwrap_err();

        let present = Migrations(&[FIRST, "UPDATE a SET x = x + 1"]);
        assert!(present.are_due(&db).unwrap());
        present.run(&mut db).unwrap();
        assert!(!present.are_due(&db).unwrap());
        assert_eq!(db.query_row("SELECT x FROM a", [], |row| row.get(0)), Ok(2));
        assert!(matches!(Migrations(&[FIRST]).are_due(&db), Err(MigrationError::Newer)));
    }
}
