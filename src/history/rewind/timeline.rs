//! A conversation's checkpoints, laid out as the rows of a graph.
//!
//! The conversation's tree of entries is first grouped into a tree of turns. The branch in use then
//! runs down the left, and each abandoned branch hangs off the point where it forked:
//!
//! ```text
//! ● Add validation
//! ├─○ Try a regex
//! │ ◌ the end of this branch
//! ● Use the schema instead
//! ◉ now
//! ```

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use super::History;
use crate::history::conversation::{Entry, EntryId, Node};
use crate::history::journal::{Mark, StepKind};
use crate::protocol::{ActionId, CheckpointId, Prompt};

/// A row of the timeline, which is a moment that the user can rewind to.
#[derive(Debug, Clone, PartialEq)]
pub struct Checkpoint {
    /// The id to rewind to. It is `None` only for the present, when no turn leads to it.
    pub id: Option<CheckpointId>,
    pub place: Place,
    /// The name that the user has given it.
    pub name: Option<String>,
    /// Seconds since 1970.
    pub time: i64,
    /// The files that the prompt's turn changed. The set is empty for the end of a branch.
    pub files: BTreeSet<PathBuf>,
    /// How far the row is indented, which is 0 on the branch in use.
    pub depth: usize,
    /// Whether this is the first row of an abandoned branch.
    pub forks: bool,
}

/// The moment that a [`Checkpoint`] stands for.
#[derive(Debug, Clone, PartialEq)]
pub enum Place {
    /// Just before this prompt.
    Prompt(String),
    /// The end of an abandoned branch.
    End,
    /// The end of the branch in use.
    Now,
}

impl Checkpoint {
    /// The turn that begins here, if one does.
    pub fn turn(&self) -> Option<i64> {
        if let Some(CheckpointId::Before(action)) = self.id { Some(action.turn()) } else { None }
    }

    /// Returns the row's part of the graph: the lines that lead to it, and its dot.
    pub fn graph(&self) -> String {
        let dot = match (&self.place, self.depth) {
            (Place::Now, _) => "◉",
            (Place::End, _) => "◌",
            (Place::Prompt(_), 0) => "●",
            (Place::Prompt(_), _) => "○",
        };
        let fork = if self.forks { "├─" } else { "" };
        format!("{}{fork}{dot}", "│ ".repeat(self.depth - usize::from(self.forks)))
    }
}

/// A prompt that started a turn, and the extent of the entries that followed it.
#[derive(Debug)]
pub(super) struct Turn {
    /// The id of the prompt's entry.
    pub id: EntryId,
    pub prompt: Prompt,
    /// Where the journal stood when the turn began.
    pub mark: Mark,
    /// The id of git's HEAD when the turn began, if that was stored. It is empty for no commit.
    pub commit: Option<String>,
    /// The parent of the prompt's entry.
    pub entry_before: Option<EntryId>,
    /// The turn's last entry, not counting the notices that rewinds added, nor what followed a rewind
    /// to one of its steps.
    pub last: EntryId,
    /// The id of the previous turn on this turn's branch.
    pub turn_before: Option<EntryId>,
    /// The calls that may have made a step, oldest first.
    pub calls: Vec<Call>,
    /// Whether the conversation says that the turn changed a file.
    pub has_changes: bool,
    /// The model or agent that the turn was sent to.
    pub recipient: Option<String>,
    /// Seconds since 1970.
    pub began: i64,
    ended: i64,
    /// The model or agent that was chosen at `last`.
    chosen: Option<String>,
}

/// A call that may have made a step.
#[derive(Debug)]
pub(super) struct Call {
    pub id: String,
    /// Where the journal stood when the call had ended.
    pub mark: Mark,
    /// The last entry that says nothing of how the call went.
    pub entry_before: Option<EntryId>,
}

impl Turn {
    /// Takes in an entry that goes straight on from the turn's last. `last_reply` is the latest reply
    /// before it, with the parent of that.
    fn extend(&mut self, node: Node, last_reply: Option<(EntryId, Option<EntryId>)>) {
        let Node { id, parent, time, entry } = node;
        match entry {
            Entry::Rewound { .. } => return,
            Entry::Attachment(attachment) => self.prompt.attachments.push(attachment.path),
            Entry::Model(recipient) => self.chosen = recipient.agent.or(Some(recipient.model)),
            Entry::Reply { .. } if self.recipient.is_none() => {
                self.recipient.clone_from(&self.chosen)
            }
            Entry::Delegated { changed, .. } => self.has_changes |= !changed.is_empty(),
            Entry::Result { result, changed, step, .. } => {
                self.has_changes |= !changed.is_empty();
                // A reply whose first call is cut off goes too.
                let own_reply = last_reply.filter(|&(reply, _)| Some(reply) == parent);
                let entry_before = own_reply.map_or(parent, |(_, before)| before);
                self.calls.extend(step.map(|mark| Call { id: result.id, mark, entry_before }));
            }
            _ => {}
        }
        (self.last, self.ended) = (id, time);
    }
}

/// Groups a tree's entries into turns. Returns the turns, oldest first, and for each entry the
/// index of its turn.
pub(super) fn turns(tree: Vec<Node>) -> (Vec<Turn>, HashMap<EntryId, usize>) {
    let (mut turns, mut owners) = (Vec::<Turn>::new(), HashMap::new());
    // The detours are the entries that followed a rewind to the middle of a turn.
    let (mut last_reply, mut detours) = (None, HashSet::new());
    for node in tree {
        let Node { id, parent, time, .. } = node;
        let owner = parent.and_then(|parent| owners.get(&parent).copied());
        if matches!(node.entry, Entry::Reply { .. }) {
            last_reply = Some((id, parent));
        }
        match (node.entry, owner) {
            (Entry::Prompt { text, images, mark: Some(mark), commit }, _) => {
                owners.insert(id, turns.len());
                turns.push(Turn {
                    id,
                    prompt: Prompt { text, images, ..Prompt::default() },
                    mark,
                    commit,
                    entry_before: parent,
                    last: id,
                    turn_before: owner.map(|owner| turns[owner].id),
                    calls: Vec::new(),
                    has_changes: false,
                    recipient: None,
                    began: time,
                    ended: time,
                    chosen: owner.and_then(|owner| turns[owner].chosen.clone()),
                });
            }
            (entry, Some(owner)) => {
                owners.insert(id, owner);
                let turn = &mut turns[owner];
                if parent.is_some_and(|parent| parent >= turn.last && !detours.contains(&parent)) {
                    turn.extend(Node { id, parent, time, entry }, last_reply);
                } else {
                    detours.insert(id);
                }
            }
            (_, None) => {}
        }
    }
    (turns, owners)
}

impl History {
    /// Returns the rows of the timeline from top to bottom. The last is [`Place::Now`].
    pub fn timeline(&self, conversation: &str) -> Result<Vec<Checkpoint>> {
        let (turns, owners) = turns(self.store.tree(conversation)?);
        let head = self.store.summary(conversation)?.and_then(|summary| summary.head);
        let present = head.and_then(|head| owners.get(&head)).map(|&index| &turns[index]);

        let mut graph = Graph::default();
        for step in self.journal.steps(Some(conversation))? {
            if step.kind == StepKind::Action {
                let paths = step.changes.into_iter().map(|change| change.path);
                graph.files.entry(step.origin.turn).or_default().extend(paths);
            }
        }
        let mut wanted = present.map(|turn| turn.id);
        for turn in turns.iter().rev() {
            graph.children.entry(turn.turn_before).or_default().insert(0, turn);
            if wanted == Some(turn.id) {
                graph.in_use.insert(turn.id);
                wanted = turn.turn_before;
            }
        }
        graph.push_branch(None, 0);
        let id = present.map(|turn| CheckpointId::After(ActionId::Turn(turn.id)));
        graph.push_end(id, Place::Now, crate::history::conversation::now(), 0);
        let names = self.store.checkpoint_names(conversation)?;
        for row in &mut graph.rows {
            row.name = row.id.and_then(|id| names.get(&id).cloned());
        }
        Ok(graph.rows)
    }
}

/// The tree of turns, and the rows that have been made from it so far.
#[derive(Default)]
struct Graph<'a> {
    /// The turns that follow each turn, oldest first. The key `None` is the conversation's start.
    children: HashMap<Option<EntryId>, Vec<&'a Turn>>,
    in_use: HashSet<EntryId>,
    files: HashMap<EntryId, BTreeSet<PathBuf>>,
    rows: Vec<Checkpoint>,
}

impl<'a> Graph<'a> {
    /// Adds the rows of every turn after `last`, and returns the final turn of that branch.
    ///
    /// Where the tree forks, the branch in use continues with the turn that is in use, and an
    /// abandoned branch continues with its newest turn. The other turns start deeper branches.
    fn push_branch(&mut self, mut last: Option<&'a Turn>, depth: usize) -> Option<&'a Turn> {
        loop {
            let mut next = self.children.remove(&last.map(|turn| turn.id)).unwrap_or_default();
            let onward = match depth {
                0 => next.extract_if(.., |turn| self.in_use.contains(&turn.id)).next(),
                _ => next.pop(),
            };
            for first in next {
                self.push_turn(first, depth + 1, true);
                let end = self.push_branch(Some(first), depth + 1).unwrap_or(first);
                self.push_end(
                    Some(CheckpointId::After(ActionId::Turn(end.id))),
                    Place::End,
                    end.ended,
                    depth + 1,
                );
            }
            let Some(turn) = onward else { return last };
            self.push_turn(turn, depth, false);
            last = Some(turn);
        }
    }

    fn push_turn(&mut self, turn: &Turn, depth: usize, forks: bool) {
        self.rows.push(Checkpoint {
            id: Some(CheckpointId::Before(ActionId::Turn(turn.id))),
            name: None,
            place: Place::Prompt(turn.prompt.text.clone()),
            time: turn.began,
            files: self.files.remove(&turn.id).unwrap_or_default(),
            depth,
            forks,
        });
    }

    fn push_end(&mut self, id: Option<CheckpointId>, place: Place, time: i64, depth: usize) {
        self.rows.push(Checkpoint {
            id,
            place,
            name: None,
            time,
            files: BTreeSet::new(),
            depth,
            forks: false,
        });
    }
}
