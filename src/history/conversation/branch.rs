//! One conversation, open at one branch.
//!
//! The store holds a tree of entries with a *head*. The branch is the path from the root to the head,
//! and it is kept in memory, along with what follows from it: the messages that the model reads, and
//! the file content that it has seen. Appending adds a child to the head. A rewind only moves the
//! head, so the next prompt becomes a second child and nothing is lost:
//!
//! ```text
//! prompt 1 ─ reply ─┬─ prompt 2 ─ reply      abandoned by a rewind
//!                   └─ prompt 3 ─ reply  ◀── head
//! ```
//!
//! Methods that use the store are async and run SQLite on a blocking thread, since another Belay may
//! be holding the database.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::load::Loaded;
use super::tokens::Size;
use super::{Depth, Entry, EntryId, Node, ReadTracker, Store, View};
use crate::config::create_private_folder;
use crate::history::journal::Origin;
use crate::project::Project;
use crate::protocol::{Message, Mode, PlanItem, Recipient, ToolResult};
use crate::secrets::{Redact, Redactor};
use crate::util::{FileLock, blocking};

/// The branch of a conversation that an agent works on.
///
/// All that enters it is redacted first, so neither the store nor the model gets a secret.
#[derive(Debug)]
pub struct Conversation {
    /// `None` for a subagent's conversation, which lives only in memory.
    store: Option<Store>,
    redactor: Redactor,
    id: String,
    /// The system prompt, which never changes. `None` until the conversation has begun.
    system: Option<Arc<str>>,
    /// The entries up to the head, as far as `depth` says.
    branch: Vec<Node>,
    depth: Depth,
    messages: Vec<Arc<Message>>,
    size: Size,
    reads: Arc<ReadTracker>,
    /// How often rewinds had moved the stored head when the branch was loaded. If the store's count
    /// is higher, another terminal has rewound the conversation since.
    moves: i64,
    /// A locked file, held if this is the first Belay to have the conversation open.
    claim: Option<FileLock>,
    /// For a subagent's conversation, the turn of its parent that started it.
    parent_turn: Option<EntryId>,
}

/// Tells whether a conversation has been rewound since this value was made.
#[derive(Debug, Clone)]
pub struct HeadWatch {
    store: Option<Store>,
    id: String,
    moves: i64,
}

impl HeadWatch {
    /// Asks the store, and so blocks.
    pub fn has_moved(&self) -> Result<bool> {
        let Self { store: Some(store), id, moves } = self else { return Ok(false) };
        Ok(store.summary(id)?.is_some_and(|summary| summary.moves != *moves))
    }
}

impl Conversation {
    /// An empty conversation. Nothing is stored until [`Self::begin`].
    pub fn new(store: Store, redactor: Redactor, id: String) -> Self {
        Self::empty(Some(store), redactor, id)
    }

    fn empty(store: Option<Store>, redactor: Redactor, id: String) -> Self {
        Self {
            store,
            redactor,
            id,
            system: None,
            branch: Vec::new(),
            depth: Depth::Working,
            messages: Vec::new(),
            size: Size::default(),
            reads: Arc::default(),
            moves: 0,
            claim: None,
            parent_turn: None,
        }
    }

    /// An empty conversation for a subagent, with this one's system prompt. It is never stored, and
    /// its steps are recorded under this one's current turn.
    pub fn child(&self) -> Self {
        let empty = Self::empty(None, self.redactor.clone(), self.id.clone());
        Self { system: self.system.clone(), parent_turn: self.turn(), ..empty }
    }

    /// Opens a stored conversation at its head. This blocks.
    pub fn resume(store: Store, redactor: Redactor, id: &str, depth: Depth) -> Result<Self> {
        let mut conversation = Self::empty(Some(store.clone()), redactor, id.to_owned());
        conversation.system = Some(store.system_prompt(id)?.into());
        conversation.claim = claim(&store, id)?;
        let (head, moves) = stored_head(&store, id)?;
        conversation.moves = moves;
        conversation.set_branch(load(&store, id, head, depth, &conversation.redactor)?);
        Ok(conversation)
    }

    /// Loads the branch to at least that `depth`. Only [`Depth::Working`] will do for a request.
    pub async fn deepen(&mut self, depth: Depth) -> Result<()> {
        if self.depth < depth {
            self.load(self.head(), depth).await?;
        }
        Ok(())
    }

    /// The title that `words` make, such as those of the first prompt.
    pub fn title_from(words: &str, redactor: &Redactor) -> String {
        redactor.one_line(words, 80)
    }

    /// Stores a new conversation, with the system prompt that it keeps for good.
    pub async fn begin(
        &mut self,
        project: Arc<Project>,
        title: &str,
        system: String,
    ) -> Result<()> {
        let title = title.to_owned();
        let system = Arc::<str>::from(self.redactor.redact(system));
        if let Some(store) = &self.store {
            let (id, system) = (self.id.clone(), system.clone());
            let create = move |store: &Store| {
                store.create(&id, &project, &title, &system)?;
                claim(store, &id)
            };
            self.claim = store.call(create).await?;
        }
        self.system = Some(system);
        Ok(())
    }

    /// Whether this is a subagent's conversation.
    pub fn is_subagents(&self) -> bool {
        self.store.is_none()
    }

    /// Whether another Belay had the conversation open first. Each then grows a branch of its own.
    pub fn is_shared(&self) -> bool {
        self.store.is_some() && self.system.is_some() && self.claim.is_none()
    }

    /// Whether the conversation was rewound, perhaps from another terminal, since it was last loaded.
    pub async fn was_rewound(&self) -> Result<bool> {
        let head = self.watch_head();
        blocking(move || head.has_moved()).await
    }

    pub fn watch_head(&self) -> HeadWatch {
        HeadWatch { store: self.store.clone(), id: self.id.clone(), moves: self.moves }
    }

    /// Moves to the head that is stored.
    pub async fn reload(&mut self) -> Result<()> {
        let (Some(store), id) = (&self.store, self.id.clone()) else { return Ok(()) };
        let (head, moves) = store.call(move |store| stored_head(store, &id)).await?;
        self.load(head, Depth::Working).await?;
        self.moves = moves;
        Ok(())
    }

    async fn load(&mut self, head: Option<EntryId>, depth: Depth) -> Result<()> {
        let (Some(store), id) = (&self.store, self.id.clone()) else { return Ok(()) };
        let redactor = self.redactor.clone();
        let loaded = store.call(move |store| load(store, &id, head, depth, &redactor)).await?;
        self.set_branch(loaded);
        Ok(())
    }

    fn set_branch(&mut self, Loaded { nodes, depth, size }: Loaded) {
        (self.branch, self.depth) = (nodes, depth);
        self.rebuild();
        self.size = size.unwrap_or(self.size);
    }

    /// Works out again all that follows from the branch.
    fn rebuild(&mut self) {
        let was_dropped =
            |message: &Arc<Message>| self.depth == Depth::Outline && message.is_empty();
        self.messages = self.view().messages().filter(|message| !was_dropped(message)).collect();
        self.size = Size::default();
        self.messages.iter().for_each(|message| self.size.add(message));
        let mut reads = ReadTracker::default();
        self.view().file_reads().for_each(|read| reads.add(read));
        self.reads = Arc::new(reads);
    }

    /// Redacts an entry, stores it, and makes it the head.
    pub async fn append(&mut self, mut entry: Entry) -> Result<()> {
        entry.redact(&self.redactor);
        let (id, parent, moves) = (self.id.clone(), self.head(), self.moves);
        let node = match &self.store {
            None => Node { id: parent.map_or(1, |id| id + 1), parent, time: super::now(), entry },
            Some(store) => {
                let save = move |store: &Store| {
                    // A new turn ends the chance to redo earlier rewinds.
                    if entry.starts_turn() {
                        store.forget_rewinds(&id)?;
                    }
                    store.append(&id, parent, entry, Some(moves))
                };
                store.call(save).await.context("cannot save the conversation")?
            }
        };
        self.push(node);
        Ok(())
    }

    fn push(&mut self, node: Node) {
        if let Entry::Result { seen, .. } | Entry::Mention { seen, .. } = &node.entry {
            seen.iter().for_each(|read| Arc::make_mut(&mut self.reads).add(read));
        }
        let shrinks = matches!(node.entry, Entry::Masked { .. } | Entry::Compacted { .. });
        self.messages.extend(node.entry.message().inspect(|message| self.size.add(message)));
        self.branch.push(node);
        if shrinks {
            self.rebuild();
        }
    }

    pub fn view(&self) -> View<'_> {
        View::of(&self.branch)
    }

    /// The model or agent to which this branch was last sent.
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

    /// The origin of a step that is taken now, as part of the latest turn.
    pub fn origin(&self, label: impl Into<String>) -> Origin {
        let turn = self.parent_turn.or(self.turn()).unwrap_or_default();
        Origin::new(&self.id, turn, label)
    }

    /// The entries of the branch, oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.branch.iter().map(|node| &node.entry)
    }

    /// What the model reads.
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    /// The size of what the model reads, even if only an outline is loaded.
    pub(crate) fn size(&self) -> Size {
        self.size
    }

    /// The file content that the model has been shown, and can still see.
    pub fn reads(&self) -> Arc<ReadTracker> {
        self.reads.clone()
    }

    /// The latest plan on this branch.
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

/// Locks the file that marks a conversation as open. `None` if another Belay has locked it.
fn claim(store: &Store, id: &str) -> Result<Option<FileLock>> {
    let folder = store.folder().join("locks");
    create_private_folder(&folder)?;
    let file = File::create(folder.join(id))?;
    Ok(file.try_lock().is_ok().then(|| FileLock::held_on(file)))
}

/// The stored head, and how often it has been moved. Both are empty if nothing is stored.
fn stored_head(store: &Store, id: &str) -> Result<(Option<EntryId>, i64)> {
    Ok(store.summary(id)?.map(|stored| (stored.head, stored.moves)).unwrap_or_default())
}

/// Loads a branch, and has `redactor` adopt the markers that the model has been shown in it.
fn load(
    store: &Store,
    id: &str,
    head: Option<EntryId>,
    depth: Depth,
    redactor: &Redactor,
) -> Result<Loaded> {
    store.load(id, head, depth, |entry| {
        if let Some(Message::User { text, .. } | Message::Tool(ToolResult { output: text, .. })) =
            entry.message().as_deref()
        {
            redactor.adopt_markers(text);
        }
    })
}
