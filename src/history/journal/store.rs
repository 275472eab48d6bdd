//! The store: a project's private folder, with its database, its stored content and its lock files.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};

use super::Error;
use super::codec::path_bytes;
use super::objects::Objects;
use super::state::Hash;
use crate::process;
use crate::util::migrations::{MigrationError, Migrations};
use crate::util::{FileLock, text};

pub const DATABASE: &str = "journal.db";
const MIGRATIONS: Migrations = Migrations(&[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
]);

/// The result of a query, before the store turns a failure into an [`Error`].
pub type Sql<T> = rusqlite::Result<T>;

/// One project's store. The folder may be deleted at any time, and the next use then creates an
/// empty store.
pub struct Store {
    folder: PathBuf,
    database: Mutex<Option<Database>>,
}

/// A connection, with the inode of its file, which shows whether the file has been replaced.
struct Database {
    connection: Connection,
    inode: u64,
}

impl Store {
    pub fn folder_for(stores: &Path, root: &Path) -> PathBuf {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let name = name.replace(|c: char| !c.is_alphanumeric(), "_");
        let key = Hash::of(path_bytes(root)).to_string();
        stores.join(format!("{}-{}", text::head(&name, 40), text::head(&key, 16)))
    }

    pub fn open(stores: &Path, root: &Path) -> Result<Self, Error> {
        let mut store = Self { folder: Self::folder_for(stores, root), database: Mutex::default() };
        store.create_folder()?;
        store.folder = store.folder.canonicalize().map_err(|error| store.io_error(error))?;
        store.connected(|_| Ok(()))?;
        Ok(store)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folder that holds every project's store.
    pub fn stores(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> Sql<T>) -> Result<T, Error> {
        self.connected(|connection| query(&*connection.transaction()?))
    }

    /// Like [`Self::read`], for pages that will not be needed again. Reusing a few of the cache's pages
    /// for them is quicker than growing it.
    fn read_once<T>(&self, query: impl FnOnce(&Connection) -> Sql<T>) -> Result<T, Error> {
        self.read(|db| {
            let usual: i64 = db.pragma_query_value(None, "cache_size", |row| row.get(0))?;
            db.pragma_update(None, "cache_size", 64)?;
            let result = query(db);
            db.pragma_update(None, "cache_size", usual)?;
            result
        })
    }

    /// Runs `change` in a transaction that survives a crash of the process, but perhaps not a power
    /// cut.
    pub fn write<T>(&self, change: impl FnOnce(&Connection) -> Sql<T>) -> Result<T, Error> {
        self.connected(|connection| transact(connection, change))
    }

    /// Runs `change` in a transaction, and syncs that transaction and all earlier ones to the disk.
    pub fn write_durably<T>(&self, change: impl FnOnce(&Connection) -> Sql<T>) -> Result<T, Error> {
        self.connected(|connection| {
            connection.pragma_update(None, "synchronous", "FULL")?;
            let result = transact(connection, change);
            connection.pragma_update(None, "synchronous", "NORMAL")?;
            result
        })
    }

    /// The files that are too large for the database.
    pub fn large(&self) -> Objects {
        Objects::new(self.folder.join("large"))
    }

    pub fn secrets(&self) -> Objects {
        Objects::secrets_in(&self.folder)
    }

    /// The content with this hash, if the database has it and it is intact.
    pub fn blob(&self, hash: Hash) -> Result<Option<Vec<u8>>, Error> {
        let bytes = self.read(|db| {
            db.prepare_cached("SELECT CAST(bytes AS BLOB) FROM blobs WHERE hash = ?")?
                .query_row([hash], |row| row.get::<_, Vec<u8>>(0))
                .optional()
        })?;
        Ok(bytes.filter(|bytes| Hash::of(bytes) == hash))
    }

    /// The content of the first of `hashes` that the database has, until that makes `size` bytes. It is
    /// not checked against the hashes, so it must not be written anywhere.
    pub fn unchecked_blobs(
        &self,
        hashes: impl IntoIterator<Item = Hash>,
        size: usize,
    ) -> Result<HashMap<Hash, Vec<u8>>, Error> {
        self.read_once(|db| {
            let mut query =
                db.prepare_cached("SELECT CAST(bytes AS BLOB) FROM blobs WHERE hash = ?")?;
            let (mut found, mut total) = (HashMap::new(), 0);
            for hash in hashes {
                let bytes: Option<Vec<u8>> =
                    query.query_row([hash], |row| row.get(0)).optional()?;
                total += bytes.as_ref().map_or(0, Vec::len);
                found.extend(bytes.map(|bytes| (hash, bytes)));
                if total >= size {
                    break;
                }
            }
            Ok(found)
        })
    }

    /// Those of `hashes` that the store does not hold, or holds only as a secret.
    pub fn lacking(&self, hashes: impl IntoIterator<Item = Hash>) -> Result<HashSet<Hash>, Error> {
        let (large, mut lacking) = (self.large().sizes(), HashSet::new());
        let hashes = Vec::from_iter(hashes.into_iter().filter(|hash| !large.contains_key(hash)));
        // Query in batches, so that other threads can use the database in between.
        for piece in hashes.chunks(1024) {
            self.read(|db| {
                let mut held = db.prepare_cached("SELECT 1 FROM blobs WHERE hash = ?")?;
                for &hash in piece {
                    if !held.exists([hash])? {
                        lacking.insert(hash);
                    }
                }
                Ok(())
            })?;
        }
        Ok(lacking)
    }

    pub fn size(&self) -> Result<u64, Error> {
        let files = [self.large(), self.secrets()].map(|it| it.sizes().values().sum::<u64>());
        Ok(self.read(used_size)? + files[0] + files[1])
    }

    /// Gives the room of deleted rows back to the file system.
    pub fn shrink(&self) -> Result<(), Error> {
        self.connected(|connection| {
            connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
            connection.pragma_update(None, "wal_checkpoint", "PASSIVE")
        })
    }

    /// Opens the file `name` in the store's folder. The file and the folder are created if they are
    /// missing.
    pub fn file(&self, name: &str) -> Result<File, Error> {
        let open = || File::options().append(true).create(true).open(self.folder.join(name));
        open().or_else(|_| self.create_folder().map(|()| open())?.map_err(|e| self.io_error(e)))
    }

    pub fn try_lock(&self, name: &str) -> Result<Option<FileLock>, Error> {
        let file = self.file(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(FileLock::held_on(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(self.io_error(error)),
        }
    }

    pub fn lock(&self, name: &str) -> Result<FileLock, Error> {
        let file = self.file(name)?;
        file.lock().map_err(|error| self.io_error(error))?;
        Ok(FileLock::held_on(file))
    }

    pub fn io_error(&self, error: io::Error) -> Error {
        let folder = self.folder.clone();
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::DiskFull { folder },
            _ => Error::Unusable { folder, cause: error.to_string() },
        }
    }

    fn sql_error(&self, error: rusqlite::Error) -> Error {
        let (folder, cause) = (self.folder.clone(), error.to_string());
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Error::DiskFull { folder },
            Some(ErrorCode::SystemIoFailure) if crate::config::is_disk_full(&folder) => {
                Error::DiskFull { folder }
            }
            // An error without an SQLite code means that a row could not be decoded.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Error::Damaged { folder, cause },
            Some(_) => Error::Unusable { folder, cause },
        }
    }

    fn create_folder(&self) -> Result<(), Error> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        created.map_err(|error| self.io_error(error))
    }

    /// Runs `work` on the database that is in the folder now. If the file was deleted or replaced,
    /// this reconnects first, since writes to the old file would be lost.
    fn connected<T>(&self, work: impl FnOnce(&mut Connection) -> Sql<T>) -> Result<T, Error> {
        let mut slot = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let inode = self.inode().ok();
        let database = match slot.take().filter(|database| Some(database.inode) == inode) {
            Some(database) => database,
            None => self.connect()?,
        };
        work(&mut slot.insert(database).connection).map_err(|error| self.sql_error(error))
    }

    fn inode(&self) -> io::Result<u64> {
        fs::metadata(self.folder.join(DATABASE)).map(|metadata| metadata.ino())
    }

    fn connect(&self) -> Result<Database, Error> {
        let _alone = self.lock("open.lock")?;
        let connection = connect(&self.folder.join(DATABASE)).map_err(|error| match error {
            MigrationError::Newer => Error::Newer { folder: self.folder.clone() },
            MigrationError::Sql(error) => self.sql_error(error),
        })?;
        Ok(Database { connection, inode: self.inode().map_err(|error| self.io_error(error))? })
    }
}

fn connect(path: &Path) -> Result<Connection, MigrationError> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(30))?;
    // One step uses more statements than the cache holds by default.
    connection.set_prepared_statement_cache_capacity(64);
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    connection.pragma_update(None, "foreign_keys", true)?;
    connection.pragma_update(None, "journal_size_limit", 4 << 20)?;
    if MIGRATIONS.are_due(&connection)? {
        // `auto_vacuum` takes effect only if it is set before the first table is created.
        connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        MIGRATIONS.run(&mut connection)?;
    }
    Ok(connection)
}

fn transact<T>(connection: &mut Connection, change: impl FnOnce(&Connection) -> Sql<T>) -> Sql<T> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let result = change(&transaction)?;
    transaction.commit().map(|()| result)
}

/// Stores `bytes` under `hash`. An existing copy is replaced if it is damaged.
pub fn put_blob(db: &Connection, hash: Hash, bytes: &[u8]) -> Sql<()> {
    let sql = "INSERT INTO blobs VALUES (?1, ?2)
               ON CONFLICT (hash) DO UPDATE SET bytes = ?2 WHERE bytes != ?2";
    db.prepare_cached(sql)?.execute((hash, bytes)).map(drop)
}

pub fn used_size(db: &Connection) -> Sql<u64> {
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    Ok(((pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")?).unsigned_abs())
}

/// A number that the store keeps in its table `meta`.
#[derive(Clone, Copy)]
pub enum Counter {
    /// When the store was created. An earlier mark is from another store.
    Created,
    /// The id of the latest step that was opened.
    LastId,
    /// Rises whenever the stored snapshot of the project changes, so that a process can tell
    /// whether its cached snapshot is stale.
    Generation,
    /// The store's size after unused content was last deleted.
    SweptSize,
    /// The last step that the project's snapshot takes into account.
    Scanned,
}

impl Counter {
    fn key(self) -> &'static str {
        match self {
            Self::Created => "born",
            Self::LastId => "last_id",
            Self::Generation => "generation",
            Self::SweptSize => "swept_size",
            Self::Scanned => "scanned",
        }
    }

    pub fn get(self, db: &Connection) -> Sql<i64> {
        let mut query = db.prepare_cached("SELECT value FROM meta WHERE key = ?")?;
        query.query_row([self.key()], |row| row.get(0))
    }

    pub fn set(self, db: &Connection, value: i64) -> Sql<()> {
        db.prepare_cached("REPLACE INTO meta VALUES (?, ?)")?.execute((self.key(), value)).map(drop)
    }

    /// Raises the counter by one, or to the present time if that is more.
    pub fn advance(self, db: &Connection) -> Sql<i64> {
        let next = self.get(db)?.saturating_add(1).max(process::now() / 1000);
        self.set(db, next).map(|()| next)
    }
}
