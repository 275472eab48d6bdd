//! Reading a branch from its end. The last page can then be shown before the rest is read, and old
//! entries need not be kept in full.

use std::ops::ControlFlow;
use std::slice;

use anyhow::Result;

use super::tokens::Size;
use super::{Entry, EntryId, Node, Store, View, json};

/// The latest entries are always loaded in full, even if the model no longer reads them.
const RECENT: usize = 400;
/// How many bytes of entries [`Depth::Outline`] loads in full, beyond the recent ones.
const OUTLINE_BYTES: usize = 1 << 20;

/// How much of a branch is loaded. A deeper one compares greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// The last turn, which is enough to append to.
    LastTurn,
    /// Every entry, but only the latest in full. See [`Entry::drop_content`].
    Outline,
    /// Every entry, and in full all that the model reads.
    Working,
}

/// A branch, as far as it is loaded.
pub(super) struct Loaded {
    /// Oldest first.
    pub nodes: Vec<Node>,
    /// May be more than was asked for.
    pub depth: Depth,
    /// The estimated tokens of all that the model reads. It is given only at [`Depth::Outline`], where
    /// the older `nodes` have lost their content and cannot be counted.
    pub size: Option<Size>,
}

/// Some whole turns of a branch.
#[derive(Debug, Default)]
pub struct Page {
    /// Oldest first.
    pub nodes: Vec<Node>,
}

impl Page {
    /// The entry before the page, or `None` if the page starts the branch.
    pub fn earlier(&self) -> Option<EntryId> {
        self.nodes.first()?.parent
    }
}

impl Store {
    /// The last turns of the branch that ends at `last`, as few as make `count` entries.
    pub fn page(&self, conversation: &str, last: Option<EntryId>, count: usize) -> Result<Page> {
        let mut nodes = Vec::new();
        self.walk_back(conversation, last, |node, _| {
            let is_enough = nodes.len() + 1 >= count && node.entry.starts_turn();
            nodes.push(node);
            if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        nodes.reverse();
        Ok(Page { nodes })
    }

    /// The prompts that start the turns of the branch in use, the latest first.
    pub fn turns_in_use(&self, conversation: &str) -> Result<Vec<EntryId>> {
        let db = self.db();
        let mut query = db.prepare_cached(
            r#"WITH RECURSIVE branch (id) AS (
                   SELECT head FROM conversations WHERE id = ?
                   UNION SELECT parent FROM entries JOIN branch USING (id)
               )
               SELECT id FROM branch JOIN entries USING (id) WHERE entry LIKE '{"type":"prompt"%'
               AND iif(json_valid(entry), entry ->> 'mark', NULL) IS NOT NULL ORDER BY id DESC"#,
        )?;
        Ok(query.query_map([conversation], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// The branch that ends at `head`. `inspect` is shown each entry in full.
    pub(super) fn load(
        &self,
        conversation: &str,
        head: Option<EntryId>,
        wanted: Depth,
        inspect: impl Fn(&Entry),
    ) -> Result<Loaded> {
        if wanted == Depth::LastTurn {
            let page = self.page(conversation, head, 1)?;
            page.nodes.iter().for_each(|node| inspect(&node.entry));
            let depth = if page.earlier().is_some() { Depth::LastTurn } else { Depth::Working };
            return Ok(Loaded { nodes: page.nodes, depth, size: None });
        }
        let mut loader = Loader::new(wanted);
        self.walk_back(conversation, head, |node, size| {
            inspect(&node.entry);
            loader.add(node, size);
            ControlFlow::Continue(())
        })?;
        let Loader { mut nodes, depth, size, .. } = loader;
        nodes.reverse();
        Ok(Loaded { nodes, depth, size: (depth == Depth::Outline).then_some(size) })
    }

    /// Calls `visit` with each entry of the branch that ends at `last`, newest first, and with the size of
    /// that entry's JSON in bytes.
    fn walk_back(
        &self,
        conversation: &str,
        last: Option<EntryId>,
        mut visit: impl FnMut(Node, usize) -> ControlFlow<()>,
    ) -> Result<()> {
        let db = self.db();
        let mut query = db.prepare_cached(
            "SELECT id, parent, time, entry FROM entries
             WHERE conversation = ? AND id <= ? ORDER BY id DESC",
        )?;
        let (mut rows, mut wanted) = (query.query((conversation, last))?, last);
        while let Some(id) = wanted
            && let Some(row) = rows.next()?
        {
            if row.get::<_, EntryId>(0)? == id {
                wanted = row.get(1)?;
                let stored = row.get_ref(3)?.as_bytes().unwrap_or_default();
                let entry = json::parse(stored).unwrap_or(Entry::Damaged { id });
                let node = Node { id, parent: wanted, time: row.get(2)?, entry };
                if visit(node, stored.len()).is_break() {
                    break;
                }
            }
        }
        Ok(())
    }
}

/// Takes a branch's entries from the last to the first, and keeps the content of those that need it:
///
/// ```text
/// first ·············· compaction's start ······················ recent turns ···· last
///   content is dropped   the model reads these: kept, but for an   always kept
///                        outline only up to `OUTLINE_BYTES`
/// ```
struct Loader {
    wanted: Depth,
    /// The latest first.
    nodes: Vec<Node>,
    depth: Depth,
    is_recent: bool,
    /// The stored size of the entries before the recent turns.
    older_bytes: usize,
    /// How many entries from the end the model reads. `None` until a compaction has been met.
    read_by_model: Option<usize>,
    /// How many entries from the end are not masked.
    unmasked: usize,
    /// The size of what the model reads. It is counted only for an outline.
    size: Size,
    /// Whether the next prompt or result holds a skill, which the model keeps for good.
    awaits_skill: bool,
}

impl Loader {
    fn new(wanted: Depth) -> Self {
        Self {
            wanted,
            nodes: Vec::new(),
            depth: Depth::Working,
            is_recent: true,
            older_bytes: 0,
            read_by_model: None,
            unmasked: usize::MAX,
            size: Size::default(),
            awaits_skill: false,
        }
    }

    fn add(&mut self, mut node: Node, size: usize) {
        let later = self.nodes.len();
        let model_reads_it = self.read_by_model.is_none_or(|count| later < count);
        self.older_bytes += if self.is_recent { 0 } else { size };
        let has_room = self.wanted == Depth::Working || self.older_bytes <= OUTLINE_BYTES;
        let holds_skill = matches!(node.entry, Entry::Prompt { .. } | Entry::Result { .. })
            && std::mem::take(&mut self.awaits_skill);
        if model_reads_it && self.wanted == Depth::Outline {
            self.count(&node, later >= self.unmasked && !holds_skill);
        }
        match node.entry {
            Entry::Skill { .. } => self.awaits_skill = true,
            Entry::Masked { kept } => {
                self.unmasked = self.unmasked.min(kept.saturating_add(later + 1))
            }
            Entry::Compacted { kept, .. } if self.read_by_model.is_none() => {
                self.read_by_model = Some(kept.saturating_add(later + 1))
            }
            _ if self.is_recent || holds_skill || (model_reads_it && has_room) => {}
            _ => {
                node.entry.drop_content();
                self.depth = if model_reads_it { Depth::Outline } else { self.depth };
            }
        }
        self.is_recent &= later < RECENT || !node.entry.starts_turn();
        self.nodes.push(node);
    }

    fn count(&mut self, node: &Node, is_masked: bool) {
        // Only the latest summary is read.
        if !matches!(node.entry, Entry::Compacted { .. }) || self.read_by_model.is_none() {
            let view = View::of(slice::from_ref(node)).masked_before(is_masked.into());
            view.messages().for_each(|message| self.size.add(&message));
        }
    }
}
