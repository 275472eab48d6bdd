//! Moving files and conversation together: where one can go, what that would do, and doing it.

mod changes;
mod destination;
mod timeline;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

pub use self::changes::{Changed, Span, uncommitted};
pub use self::destination::Destination;
pub use self::timeline::{Checkpoint, Place};
use crate::config::Folders;
use crate::journal::{
    Choices, Doubt, Gap, GapReason, Journal, Left, Limits, Lock, Origin, Plan, PlannedFile,
};
use crate::project::Project;
use crate::protocol::{FileChange, RewindScope, RewindTarget};
use crate::session::{Entry, Node, Store};
use crate::text;

/// The journal files dropped hunks under this in place of a conversation. They are the user's own
/// edits, so no rewind of a turn brings them back.
pub const DROPS: &str = "drops";

/// The project's past. Only [`History::perform`] writes, and that takes the project's lock.
#[derive(Debug, Clone)]
pub struct History {
    pub store: Store,
    pub journal: Journal,
    pub project: Arc<Project>,
}

/// What a rewind would do.
#[derive(Debug, Clone)]
pub struct Preview {
    pub target: RewindTarget,
    pub destination: Destination,
    pub scope: RewindScope,
    /// `None` if the files stay as they are.
    pub plan: Option<Plan>,
}

/// What a rewind did.
#[derive(Debug, Default)]
pub struct Report {
    pub restored: Vec<FileChange>,
    pub left: Vec<Left>,
    /// Whether the store no longer had all that the rewind needed.
    pub incomplete: bool,
    /// Whether there is now something to redo.
    pub redoable: bool,
}

impl History {
    /// Opens the project's stores. If its folder was renamed, or seems to be the one that has gone
    /// from where the conversation `resumed` was held, what was stored under the old path follows it.
    pub fn open(
        folders: &Folders,
        project: Arc<Project>,
        limits: Limits,
        resumed: Option<&str>,
    ) -> Result<Self> {
        let (store, root) = (Store::open(&folders.data)?, project.root());
        let may_be_it = |old: &PathBuf| {
            old.file_name() == root.file_name()
                || store.list(Some(root)).is_ok_and(|own| own.is_empty())
        };
        let held_in = resumed.and_then(|name| store.find(name, root).ok());
        let held_in = held_in.map(|found| PathBuf::from(found.project)).filter(may_be_it);
        if let Some(old) = store.sight_project(root)?.or(held_in).filter(|old| !old.exists()) {
            Journal::relocate(&folders.journals(), &old, root)?;
            store.move_project(&old, root)?;
        }
        Ok(Self { store, journal: Journal::open(&folders.journals(), &project, limits)?, project })
    }

    /// Without a `conversation`, the target may lie in any of the project's.
    pub fn preview(
        &self,
        conversation: Option<&str>,
        target: RewindTarget,
        mut scope: RewindScope,
    ) -> Result<Preview> {
        let destination = self.locate(conversation, target, &mut scope)?;
        let goal = destination.goal.as_ref().filter(|_| scope.has_files());
        let plan = goal.map(|goal| self.journal.plan(goal)).transpose()?;
        Ok(Preview { target, destination, scope, plan })
    }

    /// What a rewind would do to one of its files.
    pub fn effect_on(&self, file: &PlannedFile) -> Result<Changed> {
        let (now, result) = self.journal.contents(file)?;
        Ok(Changed::new(file.path.clone(), &now, &result))
    }

    pub fn perform(&self, lock: Lock, preview: &Preview, choices: &Choices) -> Result<Report> {
        let Preview { target, destination, scope, plan } = preview;
        let conversation = &destination.conversation;
        let stored = self.store.summary(conversation)?;
        let old_head = stored.as_ref().and_then(|summary| summary.head);
        // Recorded first, so that a rewind that is killed half-way can be redone too.
        let record = match stored.is_some()
            && !matches!(target, RewindTarget::Redo | RewindTarget::LastDrop)
        {
            true => Some(self.store.push_rewind(conversation, self.journal.mark()?, old_head)?),
            false => None,
        };
        let origin = Origin {
            conversation: conversation.clone(),
            // A rewind belongs to no turn. This is how its record finds it again.
            turn: record.unwrap_or_default(),
            label: "Rewind".to_owned(),
        };
        let mut report = match plan.as_ref().map(|plan| lock.apply(plan, choices, origin)) {
            None => Report::default(),
            Some(Ok(outcome)) => {
                Report { restored: outcome.restored, left: outcome.left, ..Report::default() }
            }
            Some(Err(error)) => {
                record.map(|id| self.store.forget_rewind(id)).transpose()?;
                return Err(error.into());
            }
        };

        let head = if scope.has_chat() { destination.head } else { old_head };
        let is_note_on_head = |node: &Node| {
            Some(node.id) == old_head
                && node.parent == head
                && matches!(node.entry, Entry::Rewound { .. })
        };
        let idle = report.restored.is_empty()
            && (head == old_head || self.store.tree(conversation)?.iter().any(is_note_on_head));
        let is_loss = |gap: &Gap| matches!(gap.reason, GapReason::Lost | GapReason::Evicted);
        report.incomplete = plan.iter().flat_map(|plan| &plan.gaps).any(is_loss);
        report.redoable = record.is_some() && !idle;
        if let Some(id) = destination.redoes.or(record.filter(|_| idle)) {
            self.store.forget_rewind(id)?;
        }
        if stored.is_some() && !idle {
            if let Some(text) = self.explain(preview, &report, choices) {
                let node = self.store.append(conversation, head, Entry::Rewound { text }, None)?;
                self.store.move_head(conversation, Some(node.id))?;
            } else {
                self.store.move_head(conversation, head)?;
            }
        }
        Ok(report)
    }

    /// What the model must know where the files no longer match what it remembers.
    fn explain(&self, preview: &Preview, report: &Report, choices: &Choices) -> Option<String> {
        let restored = report.restored.iter().map(|change| self.project.display(&change.path));
        let left = report.left.iter().map(|left| &left.path).chain(&choices.skip);
        let left: std::collections::BTreeSet<_> =
            left.map(|path| self.project.display(path)).collect();
        let text = match preview.scope {
            _ if preview.target == RewindTarget::LastDrop => format!(
                "The user put back what they had dropped from {}.",
                text::some_of(restored, 50)
            ),
            RewindScope::Both if report.incomplete => {
                "The user rewound the conversation, but not all files could follow.".to_owned()
            }
            RewindScope::Both if left.is_empty() => return None,
            RewindScope::Both => format!(
                "The user rewound the conversation, but these files were left as they were: {}.",
                text::some_of(left, 50)
            ),
            RewindScope::Chat => "The user rewound the conversation, but not the files.".to_owned(),
            RewindScope::Files => format!(
                "The user rewound these files, so your changes to them may be reverted: {}.",
                text::some_of(restored, 50)
            ),
        };
        Some(text + " Read a file again before you rely on it.")
    }
}

impl Preview {
    /// What it cannot bring back, a line each.
    pub fn uncovered(&self, project: &Project) -> Vec<String> {
        let Some(plan) = &self.plan else { return Vec::new() };
        let ran_commands = plan.files.iter().any(|file| file.doubt != Doubt::None);
        let outside =
            ran_commands.then(|| "anything that commands did outside the project".to_owned());
        let mut lines: Vec<_> =
            plan.gaps.iter().map(|gap| describe_gap(gap, project)).chain(outside).collect();
        lines.dedup();
        lines
    }
}

/// What rewind does not cover, in one line.
pub fn describe_gaps(gaps: &[Gap], project: &Project) -> Option<String> {
    let described = gaps.iter().map(|gap| describe_gap(gap, project));
    (!gaps.is_empty()).then(|| text::some_of(described, 5))
}

fn describe_gap(gap: &Gap, project: &Project) -> String {
    match &gap.path {
        Some(path) => format!("{} ({})", text::file_name(&project.display(path)), gap.reason),
        None => gap.reason.to_string(),
    }
}

/// What a preview says beside a file.
pub fn remark(file: &PlannedFile) -> Option<String> {
    describe_doubt(file.overlap, file.doubt)
}

fn describe_doubt(overlap: bool, doubt: Doubt) -> Option<String> {
    match doubt {
        _ if overlap => Some("a later edit overlaps".to_owned()),
        Doubt::None => None,
        Doubt::MaybeMoved => Some(doubt.to_string()),
        doubt => Some(format!("{doubt}, so it may be yours")),
    }
}
