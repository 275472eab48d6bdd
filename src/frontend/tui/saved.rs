//! What the workspace keeps of a project between runs, which several windows may change at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::composer::{Composer, MAX_HISTORY};
use super::layout::Arrangement;
use crate::history::reader::WindowStore;
use crate::protocol::Status;

/// A project's drafts, earlier prompts and layout.
///
/// It is stored as JSON, so change it compatibly. Deleting a conversation edits `drafts` and `history`
/// in that JSON.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedState {
    /// The draft of the next new conversation.
    draft: String,
    /// The other drafts, by the id of their conversation.
    drafts: BTreeMap<String, String>,
    pub(super) history: Vec<String>,
    pub(super) arrangement: Arrangement,
}

impl SavedState {
    /// `conversation` is `None` for one in which nothing has been said yet.
    fn set_draft(&mut self, conversation: Option<&str>, draft: String) {
        match conversation {
            None => self.draft = draft,
            Some(id) if draft.is_empty() => _ = self.drafts.remove(id),
            Some(id) => _ = self.drafts.insert(id.to_owned(), draft),
        }
    }

    fn take_draft(&mut self, conversation: Option<&str>) -> String {
        match conversation {
            None => std::mem::take(&mut self.draft),
            Some(id) => self.drafts.remove(id).unwrap_or_default(),
        }
    }

    fn draft(&self, conversation: Option<&str>) -> &str {
        conversation.map_or(&self.draft, |id| self.drafts.get(id).map_or("", String::as_str))
    }

    /// `stored`, with the changes that this window has made since `base`. Where another window has
    /// changed the same draft, its text goes to the history.
    fn merged(self, base: &Self, mut stored: Self) -> Self {
        let conversations =
            self.drafts.keys().chain(base.drafts.keys()).map(|id| Some(id.as_str()));
        for id in conversations.chain([None]).filter(|&id| self.draft(id) != base.draft(id)) {
            let theirs = stored.take_draft(id);
            if ![base.draft(id), self.draft(id), ""].contains(&theirs.as_str()) {
                stored.history.push(theirs);
            }
            stored.set_draft(id, self.draft(id).to_owned());
        }
        let mut known = base.history.iter();
        let new = self.history.into_iter().skip_while(|prompt| known.any(|it| it == prompt));
        let new = Vec::from_iter(new);
        stored.history.retain(|prompt| !new.contains(prompt));
        stored.history.extend(new);
        stored.history.drain(..stored.history.len().saturating_sub(MAX_HISTORY));
        Self { arrangement: self.arrangement, ..stored }
    }

    fn redacted(mut self, store: &WindowStore) -> Self {
        let texts = self.drafts.values_mut().chain(&mut self.history).chain([&mut self.draft]);
        texts.for_each(|text| store.redact(text));
        self
    }
}

/// Keeps a draft for each conversation, of which the open one's is in the composer.
pub struct Drafts {
    saved: SavedState,
    /// The open conversation's id, and whether anything has been said in it.
    open: Option<(String, bool)>,
}

impl Drafts {
    pub fn new(saved: SavedState) -> Self {
        Self { saved, open: None }
    }

    /// If another conversation is now open, puts the composer's draft away and takes out that one's.
    /// What was typed before the first conversation opened stays in the composer.
    pub fn follow(&mut self, status: &Status, composer: &mut Composer) {
        let Some(next) = &status.conversation else { return };
        match self.open.replace((next.clone(), status.has_begun)) {
            Some((id, _)) if id == *next => return,
            Some((id, has_begun)) => {
                self.saved.set_draft(has_begun.then_some(&id), composer.take_draft())
            }
            None => {}
        }
        let mut draft = self.saved.take_draft(Some(next));
        if draft.is_empty() && !status.has_begun {
            draft = self.saved.take_draft(None);
        }
        composer.put_before_draft(&draft);
    }

    /// All the drafts, with `draft` as that of the open conversation.
    pub fn with(&self, draft: String) -> SavedState {
        let mut saved = self.saved.clone();
        match &self.open {
            Some((id, has_begun)) => saved.set_draft(has_begun.then_some(id), draft),
            None if draft.is_empty() => {}
            None => saved.set_draft(None, draft),
        }
        saved
    }
}

/// Stores a window's [`SavedState`] in the background, one save after another.
pub struct Saver {
    store: WindowStore,
    /// What this window last read, or last stored with success. After a save that failed, the next one
    /// therefore makes its changes too.
    base: Arc<Mutex<SavedState>>,
    task: Option<JoinHandle<Result<()>>>,
}

impl Saver {
    /// Also returns what is stored now. This blocks.
    pub fn open(store: WindowStore) -> Result<(Self, SavedState)> {
        let stored: SavedState = store.load()?;
        Ok((Self { store, base: Arc::new(stored.clone().into()), task: None }, stored))
    }

    pub fn save(&mut self, state: SavedState) {
        let (base, store) = (self.base.clone(), self.store.clone());
        let save = move || {
            let (now, before) =
                (state.clone().redacted(&store), base.lock().clone().redacted(&store));
            store.update(|stored| now.merged(&before, stored)).map(|()| *base.lock() = state)
        };
        let previous = self.task.take();
        self.task = Some(tokio::spawn(async {
            if let Some(previous) = previous
                && let Ok(Err(error)) = previous.await
            {
                tracing::warn!("the draft was not saved: {error:#}");
            }
            tokio::task::spawn_blocking(save).await?
        }));
    }

    /// Waits for the last save, and returns how that went.
    pub async fn finish(self) -> Result<()> {
        let Some(task) = self.task else { return Ok(()) };
        task.await?
    }
}
