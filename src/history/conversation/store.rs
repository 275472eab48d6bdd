//! The SQLite database that holds the conversations of every project.
//!
//! A conversation is a row of `conversations` and a tree of `entries`, each of which names its
//! parent. The row's `head` is the last entry of the branch in use. Appending adds a child and
//! makes it the head. A rewind moves the head, and deletes nothing.
//!
//! This file reads and appends entries. The other files of this folder add the methods of [`Store`]
//! for one subject each, such as usage or rewinds.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::{Mutex, MutexGuard};
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Entry, EntryId, Node, json, now};
use crate::config::{create_private_folder, is_disk_full};
use crate::project::Project;
use crate::protocol::Recipient;
use crate::util::migrations::Migrations;

const MIGRATIONS: Migrations = Migrations(&[
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
    include_str!("migrations/6.sql"),
]);

/// The SQL condition that a conversation belongs to the same repository as the checkout `?1`.
pub(super) const IN_REPOSITORY: &str =
    "coalesce((SELECT repository FROM checkouts WHERE path = project), project)
    = coalesce((SELECT repository FROM checkouts WHERE path = ?1), ?1)";

/// A handle to the database. Clones share one connection, and other Belay processes may be writing
/// to the same file.
#[derive(Debug, Clone)]
pub struct Store {
    db: Arc<Mutex<Connection>>,
    folder: PathBuf,
}

/// A conversation without its entries.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Summary {
    pub id: String,
    /// The path of the project's root.
    pub project: String,
    pub title: String,
    /// When the head last changed, in seconds since 1970.
    pub updated: i64,
    /// The last entry of the branch in use, or `None` at the very start.
    #[serde(skip)]
    pub head: Option<EntryId>,
    /// How often the head was moved other than by appending. A process that has the conversation
    /// open compares this count to notice a rewind.
    #[serde(skip)]
    pub moves: i64,
}

impl Summary {
    const COLUMNS: &str = "id, project, title, updated, head, moves";

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let (id, project, title, updated, head, moves) = row.try_into()?;
        Ok(Self { id, project, title, updated, head, moves })
    }
}

impl Store {
    /// Opens the database in `folder`, creating or migrating it if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        create_private_folder(folder)?;
        let path = folder.join("conversations.db");
        let full = || if is_disk_full(folder) { ", as its disk is full" } else { "" };
        let db =
            connect(&path).with_context(|| format!("cannot open {}{}", path.display(), full()))?;
        Ok(Self { db: Arc::new(Mutex::new(db)), folder: folder.to_owned() })
    }

    pub(super) fn db(&self) -> MutexGuard<'_, Connection> {
        self.db.lock()
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns the conversations of all projects, or of one and of the other checkouts of its
    /// repository. The most recent come first.
    pub fn list(&self, project: Option<&Path>) -> Result<Vec<Summary>> {
        let db = self.db();
        let mut query = db.prepare(&format!(
            "SELECT {} FROM conversations WHERE ?1 IS NULL OR {IN_REPOSITORY}
             ORDER BY updated DESC, head DESC",
            Summary::COLUMNS
        ))?;
        let rows = query.query_map([project.map(Path::to_string_lossy)], Summary::from_row)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Like [`Self::list`], for the one checkout at `root`.
    pub fn list_in_checkout(&self, root: &Path) -> Result<Vec<Summary>> {
        let all = self.list(Some(root))?.into_iter();
        Ok(all.filter(|summary| summary.project == root.to_string_lossy()).collect())
    }

    pub fn summary(&self, id: &str) -> Result<Option<Summary>> {
        let query = format!("SELECT {} FROM conversations WHERE id = ?", Summary::COLUMNS);
        Ok(self.db().prepare_cached(&query)?.query_row([id], Summary::from_row).optional()?)
    }

    /// Returns the conversation that the user means by `latest`, by an id, or by the start of an
    /// id. `latest` is the latest of the checkout `project` and of the worktrees that Belay made from
    /// it, or else of its repository.
    pub fn find(&self, name: &str, project: &Path) -> Result<Summary> {
        if name == "latest" {
            let (all, near) = (self.list(Some(project))?, self.with_worktrees(project)?);
            let latest = all.iter().find(|it| near.contains(&it.project)).or(all.first());
            return latest.cloned().context("this project has no conversation to resume yet");
        }
        ensure!(!name.trim().is_empty(), "the conversation's id is empty");
        let mut matching = self.list(None)?.into_iter().filter(|found| found.id.starts_with(name));
        match (matching.next(), matching.next()) {
            (Some(found), None) => Ok(found),
            (Some(a), Some(b)) => {
                bail!("`{name}` could be {} or {}: give more of the id", a.id, b.id)
            }
            _ => bail!(
                "no conversation has the id `{name}`; `belay conversations` lists them, and `latest` is the last"
            ),
        }
    }

    /// Returns every entry of a conversation, on every branch, oldest first. An entry that cannot
    /// be read becomes [`Entry::Damaged`].
    pub fn tree(&self, conversation: &str) -> Result<Vec<Node>> {
        let db = self.db();
        let mut query = db.prepare(
            "SELECT id, parent, time, entry FROM entries WHERE conversation = ? ORDER BY id",
        )?;
        let rows = query.query_and_then([conversation], |row| {
            let id = row.get(0)?;
            let stored = row.get_ref(3)?.as_bytes().unwrap_or_default();
            let entry = json::parse(stored).unwrap_or(Entry::Damaged { id });
            Ok(Node { id, parent: row.get(1)?, time: row.get(2)?, entry })
        })?;
        rows.collect()
    }

    /// Returns a sentence for the user about each entry of a conversation that cannot be read.
    pub fn damage(&self, conversation: &str) -> Result<Vec<String>> {
        Ok(self
            .tree(conversation)?
            .iter()
            .filter_map(|node| node.entry.damage(conversation))
            .collect())
    }

    /// Returns the entries of the branch in use, oldest first.
    pub fn branch(&self, conversation: &str) -> Result<Vec<Node>> {
        let head = self.summary(conversation)?.and_then(|summary| summary.head);
        Ok(self.page(conversation, head, usize::MAX)?.nodes)
    }

    /// Returns the latest prompt that started a turn, on any branch.
    pub fn last_turn(&self, conversation: &str) -> Result<Option<EntryId>> {
        let query = "SELECT id FROM entries WHERE conversation = ?
                     AND iif(json_valid(entry), entry ->> 'mark', NULL) IS NOT NULL ORDER BY id DESC";
        Ok(self.db().query_row(query, [conversation], |row| row.get(0)).optional()?)
    }

    /// Returns the id that git's HEAD had at the conversation's first prompt, even if that prompt was
    /// rewound. Prompts that were stored without such an id are skipped.
    pub fn git_head_at_start(&self, conversation: &str) -> Result<Option<String>> {
        let query = r#"SELECT entry ->> 'commit' FROM entries WHERE conversation = ?
                       AND entry LIKE '{"type":"prompt"%'
                       AND iif(json_valid(entry), entry ->> 'commit', NULL) IS NOT NULL ORDER BY id"#;
        Ok(self.db().query_row(query, [conversation], |row| row.get(0)).optional()?)
    }

    /// Returns the model or agent that a conversation was last sent to, on any branch.
    pub fn recipient(&self, conversation: &str) -> Result<Option<Recipient>> {
        let query = r#"SELECT entry FROM entries WHERE conversation = ?
                       AND entry LIKE '{"type":"model"%' ORDER BY id DESC"#;
        let stored: Option<String> =
            self.db().query_row(query, [conversation], |row| row.get(0)).optional()?;
        let parsed = stored.map(|json| serde_json::from_str(&json)).transpose();
        parsed.context("the entry that names its model is damaged")
    }

    /// Whether an external agent's `session` has an entry later than `seen`, on any branch.
    pub fn session_went_on(
        &self,
        conversation: &str,
        session: &str,
        seen: EntryId,
    ) -> Result<bool> {
        let query = "SELECT 1 FROM entries WHERE conversation = ? AND id > ?
                     AND iif(json_valid(entry), entry ->> 'session', NULL) = ?";
        Ok(self.db().prepare(query)?.exists((conversation, seen, session))?)
    }

    /// Returns the id of the conversation that holds an entry.
    pub fn conversation_of(&self, entry: EntryId) -> Result<Option<String>> {
        let query = "SELECT conversation FROM entries WHERE id = ?";
        Ok(self.db().query_row(query, [entry], |row| row.get(0)).optional()?)
    }

    pub(super) fn create(
        &self,
        id: &str,
        project: &Project,
        title: &str,
        system: &str,
    ) -> Result<()> {
        let [root, folder] = [project.root(), project.cwd()].map(Path::to_string_lossy);
        self.db().execute(
            "INSERT INTO conversations (id, project, folder, title, system, updated)
             VALUES (?, ?, ?, ?, ?, ?)",
            params![id, root, folder, title, system, now()],
        )?;
        Ok(())
    }

    pub(super) fn system_prompt(&self, id: &str) -> Result<String> {
        let query = "SELECT system FROM conversations WHERE id = ?";
        let system = self.db().query_row(query, [id], |row| row.get(0)).optional()?;
        system.with_context(|| format!("no conversation has the id `{id}`"))
    }

    /// Adds an entry below `parent`, and makes it the head.
    ///
    /// `moves` is the [`Summary::moves`] that the caller last saw. If a rewind has raised the count
    /// since, the entry is stored but the head stays where the rewind put it. With `None`, the head
    /// always moves.
    pub fn append(
        &self,
        conversation: &str,
        parent: Option<EntryId>,
        entry: Entry,
        moves: Option<i64>,
    ) -> Result<Node> {
        let (json, time) = (serde_json::to_string(&entry)?, now());
        let mut db = self.db();
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let id = transaction
            .prepare_cached(
                "INSERT INTO entries (conversation, parent, time, entry) VALUES (?, ?, ?, ?)",
            )?
            .insert(params![conversation, parent, time, json])?;
        transaction
            .prepare_cached(
                "UPDATE conversations SET head = ?, updated = ?
                 WHERE id = ? AND moves = coalesce(?, moves)",
            )?
            .execute(params![id, time, conversation, moves])?;
        transaction.commit()?;
        Ok(Node { id, parent, time, entry })
    }

    pub fn save_budget(&self, id: &str, budget: &impl Serialize) -> Result<()> {
        self.save_json(id, "budget", budget)
    }

    pub fn budget<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        self.json(id, "budget")
    }

    pub fn save_run_plan(&self, id: &str, plan: &impl Serialize) -> Result<()> {
        self.save_json(id, "run_plan", plan)
    }

    /// Returns the plan of the latest `belay run` in the conversation.
    pub fn run_plan<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>> {
        self.json(id, "run_plan")
    }

    fn save_json(&self, id: &str, column: &'static str, value: &impl Serialize) -> Result<()> {
        let update = format!("UPDATE conversations SET {column} = ? WHERE id = ?");
        self.db().prepare_cached(&update)?.execute((serde_json::to_string(value)?, id))?;
        Ok(())
    }

    fn json<T: DeserializeOwned>(&self, id: &str, column: &'static str) -> Result<Option<T>> {
        let query =
            format!("SELECT {column} FROM conversations WHERE id = ? AND {column} IS NOT NULL");
        let json: Option<String> =
            self.db().query_row(&query, [id], |row| row.get(0)).optional()?;
        Ok(json.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// Makes the conversation continue from `head`, where `None` is its very start.
    pub fn move_head(&self, conversation: &str, head: Option<EntryId>) -> Result<()> {
        let update = "UPDATE conversations SET head = ?, updated = ?, moves = moves + 1
            WHERE id = ?";
        self.db().execute(update, params![head, now(), conversation])?;
        Ok(())
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(10))?;
    // Entries are read once and in order, so more than 256 KB of cache would only take up memory.
    db.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA cache_size = -256",
    )?;
    if MIGRATIONS.are_due(&db)? {
        // Locking the folder lets only one process migrate at a time.
        let folder_lock = std::fs::File::open(path.parent().unwrap_or(path))?;
        folder_lock.lock()?;
        MIGRATIONS.run(&mut db)?;
    }
    Ok(db)
}
