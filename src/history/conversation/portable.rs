//! One conversation as one file, to go on with elsewhere. It holds no approval, rule or file content
//! beyond what the model was shown.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Entry, Node, Store, json, now};
use crate::history::journal::Mark;
use crate::secrets::{Redact, Redactor};

const FORMAT: &str = "belay-conversation";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Portable {
    #[serde(flatten)]
    header: Header,
    title: String,
    entries: Vec<Entry>,
}

impl Store {
    /// The branch in use, as JSON.
    pub fn export(&self, id: &str) -> Result<String> {
        let title = self.summary(id)?.context("there is no such conversation")?.title;
        // A damaged entry keeps its place, as masking and compaction count entries.
        let readable = |node: Node| match node.entry {
            Entry::Damaged { .. } => Entry::Answer { text: String::new() },
            entry => entry,
        };
        let entries = self.branch(id)?.into_iter().map(readable).collect();
        let header = Header { format: FORMAT.to_owned(), version: VERSION };
        Ok(serde_json::to_string_pretty(&Portable { header, title, entries })?)
    }

    /// Stores all of it as a new conversation of `project`, or nothing, and gives its id.
    /// `mark` is where that project's journal stands, and `system` is its own system prompt.
    pub fn import(
        &self,
        json: &str,
        project: &Path,
        system: &str,
        mark: Mark,
        redactor: &Redactor,
    ) -> Result<String> {
        let explain = |error: serde_json::Error| match error.is_eof() {
            true => anyhow::anyhow!("it is cut short, at line {}", error.line()),
            false => anyhow::anyhow!("it is not an exported conversation: {error}"),
        };
        let header: Header = json::parse(json.as_bytes()).map_err(explain)?;
        ensure!(header.format == FORMAT, "it is not an exported conversation");
        ensure!(header.version <= VERSION, "a newer Belay wrote it. Run `belay update`");
        let Portable { mut title, mut entries, .. } =
            json::parse(json.as_bytes()).map_err(explain)?;
        title.redact(redactor);
        entries.redact(redactor);

        let (id, mut db, mut head) = (super::new_id(), self.db(), None);
        let transaction = db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        transaction.execute(
            "INSERT INTO conversations (id, project, title, system, updated) VALUES (?, ?, ?, ?, ?)",
            params![id, project.to_string_lossy(), crate::util::text::one_line(&title, 80), system, now()],
        )?;
        for entry in entries {
            let insert =
                "INSERT INTO entries (conversation, parent, time, entry) VALUES (?, ?, ?, ?)";
            let values = params![id, head, now(), serde_json::to_string(&localised(entry, mark))?];
            head = Some(transaction.prepare_cached(insert)?.insert(values)?);
        }
        transaction.execute("UPDATE conversations SET head = ? WHERE id = ?", params![head, id])?;
        transaction.commit()?;
        Ok(id)
    }
}

/// Without what was true only where it came from: files read, checkpoints, and the profile in use.
fn localised(mut entry: Entry, now: Mark) -> Entry {
    match &mut entry {
        Entry::Prompt { mark: Some(mark), .. } => *mark = now,
        Entry::Result { seen, .. } | Entry::Mention { seen, .. } => seen.clear(),
        Entry::Delegated { session, .. } => *session = None,
        // An entry stays in its place, as masking and compaction count entries.
        Entry::Model { .. } => entry = Entry::Answer { text: String::new() },
        _ => {}
    }
    entry
}
