//! Copying a conversation: to one JSON file, from such a file, or to a fork.
//!
//! The file holds no approval, no rule, and no file content beyond what the model was shown.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Entry, Node, Store, json, now};
use crate::history::journal::Mark;
use crate::secrets::{Redact, Redactor};

const FORMAT: &str = "belay-conversation";
const VERSION: u32 = 1;

/// The fields that identify the format. They are checked before the rest is parsed.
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
    /// Returns the branch in use as JSON.
    pub fn export(&self, id: &str) -> Result<String> {
        let title = self.summary(id)?.context("there is no such conversation")?.title;
        let entries = self.branch(id)?.into_iter().map(readable).map(without_details).collect();
        let header = Header { format: FORMAT.to_owned(), version: VERSION };
        Ok(serde_json::to_string_pretty(&Portable { header, title, entries })?)
    }

    /// Stores an export as a new conversation of `project`, in one transaction, and returns its id.
    ///
    /// `system` is the system prompt of `project`, and `mark` is where its journal stands.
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

        let entries = entries.into_iter().map(|entry| without_local_state(entry, mark));
        self.insert_whole(project, &title, system, entries)
    }

    /// Stores a copy of the branch in use as a new conversation, and returns its id.
    ///
    /// The changes that the original has made stay its own, so all the copy's turns get the journal's
    /// present `mark`.
    pub fn fork(&self, id: &str, mark: Mark) -> Result<String> {
        let original =
            self.summary(id)?.context("nothing has been said yet, so there is nothing to fork")?;
        let copy = |node: Node| match readable(node) {
            entry @ (Entry::Prompt { .. } | Entry::Delegated { .. }) => {
                without_local_state(entry, mark)
            }
            entry => entry,
        };
        let mut entries = Vec::from_iter(self.branch(id)?.into_iter().map(copy));
        let answers =
            Vec::from_iter(Entry::unanswered_calls(entries.iter()).into_iter().map(|call| {
                let output = "The conversation was forked before this had a result. It goes on in \
                          the original, and not here.";
                Entry::interrupted(&call.id, output, "left to the original")
            }));
        entries.extend(answers);
        let note =
            "This conversation was forked here. Any background process belongs to the original.";
        entries.push(Entry::Note { text: note.to_owned() });
        let title = format!("Fork: {}", original.title);
        self.insert_whole(
            original.project.as_ref(),
            &title,
            &self.system_prompt(id)?,
            entries.into_iter(),
        )
    }

    /// Stores a new conversation in one transaction, and returns its id.
    fn insert_whole(
        &self,
        project: &Path,
        title: &str,
        system: &str,
        entries: impl Iterator<Item = Entry>,
    ) -> Result<String> {
        let (id, mut db, mut head) = (super::new_id(), self.db(), None);
        let transaction = db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        transaction.execute(
            "INSERT INTO conversations (id, project, title, system, updated) VALUES (?, ?, ?, ?, ?)",
            params![id, project.to_string_lossy(), crate::util::text::one_line(title, 80), system, now()],
        )?;
        for entry in entries {
            let insert =
                "INSERT INTO entries (conversation, parent, time, entry) VALUES (?, ?, ?, ?)";
            let values = params![id, head, now(), serde_json::to_string(&entry)?];
            head = Some(transaction.prepare_cached(insert)?.insert(values)?);
        }
        transaction.execute("UPDATE conversations SET head = ? WHERE id = ?", params![head, id])?;
        transaction.commit()?;
        Ok(id)
    }
}

/// A damaged entry becomes an empty one, because masking and compaction count entries.
fn readable(node: Node) -> Entry {
    match node.entry {
        Entry::Damaged { .. } => Entry::Answer { text: String::new() },
        entry => entry,
    }
}

/// Removes the details of a result that may hold file content which the model was not shown.
fn without_details(mut entry: Entry) -> Entry {
    if let Entry::Result { details, .. } = &mut entry {
        (details.diffs, details.more_files, details.coloured, details.steps) = Default::default();
    }
    entry
}

/// Removes what was true only where the entry came from: which files the model has read, the
/// journal's marks, git's HEAD, an external agent's session, and the model in use.
fn without_local_state(mut entry: Entry, now: Mark) -> Entry {
    match &mut entry {
        Entry::Prompt { mark: Some(mark), commit, .. } => (*mark, *commit) = (now, None),
        Entry::Result { seen, step, .. } => (*seen, *step) = Default::default(),
        Entry::Mention { seen, .. } => seen.clear(),
        Entry::Delegated { session, .. } => *session = None,
        // The entry is emptied and not dropped, because masking and compaction count entries.
        Entry::Model { .. } => entry = Entry::Answer { text: String::new() },
        _ => {}
    }
    entry
}
