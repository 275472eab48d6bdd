//! What the workspace keeps of a project between runs, which several tabs and windows may change at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::composer::MAX_HISTORY;
use super::layout::Arrangement;
use crate::history::reader::WindowStore;

/// A project's drafts, earlier prompts and layout.
///
/// It is stored as JSON, so change it compatibly. Deleting a conversation edits `drafts` and `history`
/// in that JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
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

/// The stored drafts, of which one is in a tab's composer.
pub struct Drafts {
    saved: SavedState,
    conversation: String,
    /// Whether the draft was stored under its conversation's id, which shows that that has begun.
    was_own: bool,
}

impl Drafts {
    /// Also returns the draft of `conversation`.
    pub fn new(mut saved: SavedState, conversation: &str) -> (Self, String) {
        let own = saved.drafts.remove(conversation);
        let (was_own, draft) = (own.is_some(), own.unwrap_or_else(|| saved.take_draft(None)));
        (Self { saved, conversation: conversation.to_owned(), was_own }, draft)
    }

    /// All the drafts, with `draft` as this conversation's.
    pub fn with(&self, draft: String, has_begun: bool) -> SavedState {
        let mut saved = self.saved.clone();
        saved.set_draft((has_begun || self.was_own).then_some(&self.conversation), draft);
        saved
    }
}

/// Stores a tab's [`SavedState`] in the background, one save after another.
pub struct Saver {
    store: WindowStore,
    /// What this window last read, or last stored with success. After a save that failed, the next one
    /// therefore makes its changes too.
    base: Arc<Mutex<SavedState>>,
    /// Whether the store has read the project's secrets yet.
    has_learnt: bool,
    task: Option<JoinHandle<Result<()>>>,
}

impl Saver {
    /// Also returns what is stored now. The draft of the next new conversation is left out of that,
    /// unless this tab `is_next_new`. This blocks.
    pub fn open(store: WindowStore, is_next_new: bool) -> Result<(Self, SavedState)> {
        let mut stored: SavedState = store.load()?;
        if !is_next_new {
            stored.draft.clear();
        }
        let base = Arc::new(stored.clone().into());
        Ok((Self { store, base, has_learnt: false, task: None }, stored))
    }

    pub fn save(&mut self, state: SavedState) {
        let (base, store) = (self.base.clone(), self.store.clone());
        let (is_same, has_sent) = {
            let base = base.lock();
            (state == *base, state.history != base.history)
        };
        if is_same && self.task.as_ref().is_none_or(JoinHandle::is_finished) {
            return;
        }
        // Reading the project's secrets can take a while, so that is not done for every key.
        let learns = !std::mem::replace(&mut self.has_learnt, true) || has_sent;
        let save = move || {
            if learns {
                store.learn_secrets();
            }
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
    pub async fn finish(&mut self) -> Result<()> {
        let Some(task) = self.task.take() else { return Ok(()) };
        task.await?
    }
}
