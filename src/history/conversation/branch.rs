//! One conversation, open at one branch.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Entry, EntryId, Node, Store, View};
use crate::config::{Recipient, create_private_folder};
use crate::project::Project;
use crate::protocol::{Message, Mode, PlanItem, Reply, ToolResult};
use crate::secrets::{Redact, Redactor, Stream};
use crate::util::text;

/// All that enters it is redacted first, so neither the store nor the model gets a secret.
#[derive(Debug)]
pub struct Conversation {
    store: Store,
    redactor: Redactor,
    id: String,
    /// The frozen system prompt. `None` until the conversation is first stored.
    system: Option<Arc<str>>,
    /// From the root to the head.
    branch: Vec<Node>,
    messages: Vec<Arc<Message>>,
    moves: i64,
    /// Held while no other instance has the conversation open.
    claim: Option<File>,
}

/// Tells whether a conversation was rewound since this was made.
#[derive(Debug, Clone)]
pub struct HeadWatch {
    store: Store,
    id: String,
    moves: i64,
}

impl HeadWatch {
    pub fn has_moved(&self) -> Result<bool> {
        Ok(self.store.summary(&self.id)?.is_some_and(|stored| stored.moves != self.moves))
    }
}

impl Conversation {
    /// Nothing is stored until [`Self::begin`].
    pub fn new(store: Store, redactor: Redactor) -> Self {
        let (id, branch, messages) = (super::new_id(), Vec::new(), Vec::new());
        Self { store, redactor, id, system: None, branch, messages, moves: 0, claim: None }
    }

    pub fn resume(store: Store, redactor: Redactor, id: &str) -> Result<Self> {
        let system = Some(store.system_prompt(id)?.into());
        let mut conversation = Self { id: id.to_owned(), system, ..Self::new(store, redactor) };
        conversation.claim = conversation.claim()?;
        conversation.reload()?;
        for message in &conversation.messages {
            if let Message::User { text, .. } | Message::Tool(ToolResult { output: text, .. }) =
                &**message
            {
                conversation.redactor.adopt_markers(text);
            }
        }
        if let Some(text) = conversation.store.unfinished(id)?.filter(|_| !conversation.is_shared())
        {
            conversation
                .append(Entry::Reply { reply: Reply { text, ..Reply::default() }, usage: None })?;
        }
        Ok(conversation)
    }

    /// Stores a new conversation, with the system prompt that it keeps for good.
    pub fn begin(&mut self, project: &Project, first_prompt: &str, system: String) -> Result<()> {
        let [prompt, system] = [first_prompt.to_owned(), system].map(|it| self.redactor.redact(it));
        self.store.create(&self.id, project, &text::one_line(&prompt, 80), &system)?;
        self.system = Some(system.into());
        self.claim = self.claim()?;
        Ok(())
    }

    fn claim(&self) -> Result<Option<File>> {
        let folder = self.store.folder().join("locks");
        create_private_folder(&folder)?;
        let file = File::create(folder.join(&self.id))?;
        Ok(file.try_lock().is_ok().then_some(file))
    }

    /// Whether another instance had it open first. Each then grows a branch of its own.
    pub fn is_shared(&self) -> bool {
        self.system.is_some() && self.claim.is_none()
    }

    /// Whether it was rewound, perhaps from another terminal, since it was last loaded.
    pub fn was_rewound(&self) -> Result<bool> {
        self.watch_head().has_moved()
    }

    pub fn watch_head(&self) -> HeadWatch {
        HeadWatch { store: self.store.clone(), id: self.id.clone(), moves: self.moves }
    }

    /// Moves to the head that is stored.
    pub fn reload(&mut self) -> Result<()> {
        let Some(stored) = self.store.summary(&self.id)? else { return Ok(()) };
        self.moves = stored.moves;
        self.branch = branch_to(self.store.tree(&self.id)?, stored.head);
        self.messages = self.view().messages().collect();
        Ok(())
    }

    pub fn append(&mut self, mut entry: Entry) -> Result<EntryId> {
        entry.redact(&self.redactor);
        if entry.starts_turn() {
            self.store.forget_rewinds(&self.id)?;
        }
        let saved = self.store.append(&self.id, self.head(), entry, Some(self.moves));
        let node = saved.context("cannot save the conversation")?;
        let id = node.id;
        let shrinks = matches!(node.entry, Entry::Masked { .. } | Entry::Compacted { .. });
        self.messages.extend(node.entry.message());
        self.branch.push(node);
        if shrinks {
            self.messages = self.view().messages().collect();
        }
        Ok(id)
    }

    /// Keeps the text of a reply that is still arriving. If Belay is killed, it becomes the reply.
    pub fn save_unfinished(&self, text: &str) -> Result<()> {
        let redacted = Stream::new(self.redactor.clone()).push(text.as_bytes());
        self.store.save_unfinished(&self.id, self.head(), &String::from_utf8_lossy(&redacted))
    }

    pub fn view(&self) -> View<'_> {
        View::of(&self.branch)
    }

    /// Where this branch was last sent.
    pub fn recipient(&self) -> Option<&Recipient> {
        self.entries().rev().find_map(|entry| match entry {
            Entry::Model(recipient) => Some(recipient),
            _ => None,
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn system(&self) -> Option<&Arc<str>> {
        self.system.as_ref()
    }

    pub fn head(&self) -> Option<EntryId> {
        self.branch.last().map(|node| node.id)
    }

    /// The id of the prompt that started the latest turn.
    pub fn turn(&self) -> Option<EntryId> {
        self.branch.iter().rfind(|node| node.entry.starts_turn()).map(|node| node.id)
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.branch.iter().map(|node| &node.entry)
    }

    /// What the model reads.
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    pub fn plan(&self) -> &[PlanItem] {
        let plans = self.entries().rev().find_map(|entry| match entry {
            Entry::Plan { items } => Some(items.as_slice()),
            _ => None,
        });
        plans.unwrap_or_default()
    }

    /// The mode that the model believes is in force.
    pub fn announced_mode(&self) -> Mode {
        let announced = self.entries().rev().find_map(|entry| match entry {
            Entry::Mode { mode } => Some(*mode),
            _ => None,
        });
        announced.unwrap_or_default()
    }
}

/// The nodes from the root to `head`. `tree` is in order of id.
pub(super) fn branch_to(tree: Vec<Node>, head: Option<EntryId>) -> Vec<Node> {
    let mut wanted = head;
    let on_branch =
        |node: &Node| wanted.take_if(|id| *id == node.id).map(|_| wanted = node.parent).is_some();
    let mut branch: Vec<_> = tree.into_iter().rev().filter(on_branch).collect();
    branch.reverse();
    branch
}
