//! What the workspace keeps of a project between runs, which several windows may change at once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::composer::MAX_HISTORY;
use super::layout::Arrangement;
use crate::secrets::{Redact, Redactor};

/// It is stored as JSON: change it compatibly. Deleting a conversation edits `drafts` and `history`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedState {
    /// The draft of the next new conversation.
    draft: String,
    /// By the id of their conversation.
    drafts: BTreeMap<String, String>,
    pub(super) history: Vec<String>,
    pub(super) arrangement: Arrangement,
}

impl SavedState {
    /// `conversation` is `None` for one in which nothing has been said yet.
    pub(super) fn set_draft(&mut self, conversation: Option<&str>, draft: String) {
        match conversation {
            None => self.draft = draft,
            Some(id) if draft.is_empty() => _ = self.drafts.remove(id),
            Some(id) => _ = self.drafts.insert(id.to_owned(), draft),
        }
    }

    pub(super) fn take_draft(&mut self, conversation: Option<&str>) -> String {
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
    pub(super) fn merged(self, base: &Self, mut stored: Self) -> Self {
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
}

impl Redact for SavedState {
    fn redact(&mut self, redactor: &Redactor) {
        let texts = self.drafts.values_mut().chain(&mut self.history).chain([&mut self.draft]);
        texts.for_each(|text| text.redact(redactor));
    }
}
