//! Reading a branch from its end, so that opening a long conversation costs no more than a short one.

use std::ops::ControlFlow;

use anyhow::Result;

use super::{Entry, EntryId, Node, Store, json};

/// The latest entries are always loaded in full, even if the model no longer reads them.
const RECENT: usize = 400;
/// How many bytes of entries [`Depth::Outline`] loads in full, beyond the recent ones.
const OUTLINE_BYTES: usize = 1 << 20;

/// How much of a branch is loaded. A deeper one compares greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// The last turn, which is enough to append to.
    LastTurn,
    /// Every entry, but only the latest in full. See [`Entry::shed`].
    Outline,
    /// Every entry, and in full all that the model reads.
    Working,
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

    /// The branch that ends at `head`, and its depth, which may be more than is `wanted`. `inspect` is
    /// shown each entry in full.
    pub(super) fn load(
        &self,
        conversation: &str,
        head: Option<EntryId>,
        wanted: Depth,
        inspect: impl Fn(&Entry),
    ) -> Result<(Vec<Node>, Depth)> {
        if wanted == Depth::LastTurn {
            let page = self.page(conversation, head, 1)?;
            page.nodes.iter().for_each(|node| inspect(&node.entry));
            let depth = if page.earlier().is_some() { Depth::LastTurn } else { Depth::Working };
            return Ok((page.nodes, depth));
        }
        let (mut nodes, mut depth, mut bytes) = (Vec::new(), Depth::Working, 0);
        // How many entries from the end the model reads, once the latest compaction has been met.
        let (mut read, mut is_recent, mut awaits_skill) = (None, true, false);
        self.walk_back(conversation, head, |mut node, size| {
            inspect(&node.entry);
            let is_read = read.is_none_or(|read| nodes.len() < read);
            bytes += if is_recent { 0 } else { size };
            let is_kept =
                is_recent || (is_read && (wanted == Depth::Working || bytes <= OUTLINE_BYTES));
            is_recent &= nodes.len() < RECENT || !node.entry.starts_turn();
            let holds_skill = match node.entry {
                Entry::Prompt { .. } | Entry::Result { .. } => std::mem::take(&mut awaits_skill),
                _ => false,
            };
            match node.entry {
                Entry::Skill { .. } => awaits_skill = true,
                Entry::Compacted { kept, .. } if read.is_none() => {
                    read = Some(kept.saturating_add(nodes.len() + 1))
                }
                _ if is_kept || holds_skill => {}
                _ => {
                    node.entry.shed();
                    depth = if is_read { Depth::Outline } else { depth };
                }
            }
            nodes.push(node);
            ControlFlow::Continue(())
        })?;
        nodes.reverse();
        Ok((nodes, depth))
    }

    /// Visits the entries from `last` back to the root, each with its stored size.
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
