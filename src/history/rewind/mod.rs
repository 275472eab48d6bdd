//! Moving files and conversation together: where one can go, what that would do, and doing it.

mod changes;
mod destination;
mod follow;
mod timeline;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

pub(crate) use self::changes::{Changed, Span, uncommitted};
pub(crate) use self::destination::Destination;
use self::follow::Stores;
pub use self::timeline::Checkpoint;
pub(crate) use self::timeline::Place;
use super::conversation::{Entry, Node, Store};
use super::journal::{
    Choices, Doubt, Gap, Goal, Journal, Left, LeftReason, Limits, Lock, Origin, Outcome, Plan,
    PlannedFile,
};
use crate::config::Folders;
use crate::project::Project;
use crate::protocol::{FileChange, RewindScope, RewindTarget};
use crate::util::text;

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
    /// The `.git` of each repository whose state was put back.
    pub repositories: Vec<PathBuf>,
    pub left: Vec<Left>,
    /// What else did not come back, apart from folders that tools rebuild.
    pub losses: Vec<Gap>,
    /// Whether there is now something to redo.
    pub redoable: bool,
}

impl Report {
    /// Whether all came back that the user did not choose to keep.
    pub fn is_complete(&self) -> bool {
        self.left.is_empty() && self.losses.is_empty()
    }

    pub fn changed_anything(&self) -> bool {
        !self.restored.is_empty() || !self.repositories.is_empty()
    }

    /// What was put back: "2 files and git's state".
    pub fn summary(&self) -> String {
        let files = text::count(self.restored.len(), "file");
        match (self.restored.is_empty(), self.repositories.is_empty()) {
            (_, true) => files,
            (true, false) => "git's state".to_owned(),
            (false, false) => format!("{files} and git's state"),
        }
    }

    /// A sentence for each thing that did not come back.
    pub fn shortfalls(&self, project: &Project) -> Vec<String> {
        let left = self.left.iter().map(|Left { path, reason }| {
            let (name, is_part) = (
                text::file_name(&project.display(path)),
                self.restored.iter().any(|it| it.path == *path),
            );
            match reason {
                _ if is_part => format!("Took {name} back only part of the way: {reason}"),
                LeftReason::Gap(_) => format!("Not taken back: {name} ({reason})"),
                _ => format!("Left {name} as it is: {reason}"),
            }
        });
        let lost =
            self.losses.iter().map(|gap| format!("Not taken back: {}", describe_gap(gap, project)));
        left.chain(lost).collect()
    }
}

impl History {
    /// Opens the project's stores, and first brings over what was stored for it under another path.
    /// `resumed` names a conversation that is to go on here.
    pub fn open(
        folders: &Folders,
        project: Arc<Project>,
        limits: Limits,
        resumed: Option<&str>,
    ) -> Result<Self> {
        let (store, journals) = (Store::open(&folders.data)?, folders.journals());
        Stores { conversations: &store, journals: &journals }.follow(project.root(), resumed)?;
        Ok(Self { journal: Journal::open(&journals, &project, limits)?, store, project })
    }

    /// Call it before a turn. A `git init` may have given the conversation's folder another root, and
    /// a Belay that was started since has then filed it there, though its steps are recorded here.
    pub fn reclaim(&self, conversation: &str) -> Result<()> {
        let root = self.project.root();
        let filed = self.store.summary(conversation)?.map(|summary| PathBuf::from(summary.project));
        let stores = Stores { conversations: &self.store, journals: self.journal.stores() };
        let elsewhere =
            filed.filter(|filed| filed != root && self.project.cwd().starts_with(filed));
        elsewhere.map_or(Ok(()), |filed| stores.move_conversation(conversation, &filed, root))
    }

    /// Whether the latest rewind of a conversation, or of any here, is under way or was killed.
    pub fn has_unfinished_rewind(&self, conversation: Option<&str>) -> Result<bool> {
        let last = self.store.last_rewind(self.project.root(), conversation)?;
        Ok(last.is_some_and(|rewind| rewind.is_unfinished))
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
        let changed = Changed::new(file.path.clone(), &now, &result);
        let of_git = (!file.git.is_empty()).then(|| "this is git's own state".to_owned());
        Ok(Changed { caveat: of_git.or(changed.caveat), ..changed })
    }

    /// Moves the files and then the chat. The caller holds the lock through both, so that a turn that
    /// waits for it finds the chat moved.
    pub fn perform(&self, lock: &Lock, preview: &Preview, choices: &Choices) -> Result<Report> {
        let Preview { target, destination, scope, plan } = preview;
        let conversation = &destination.conversation;
        let stored = self.store.summary(conversation)?;
        let old_head = stored.as_ref().and_then(|summary| summary.head);
        let turn = match destination.goal {
            Some(Goal::WithoutTurn { turn, .. }) => Some(turn),
            _ => None,
        };
        // Recorded first, so that a rewind that is killed half-way can be redone too.
        let record = match stored.is_some()
            && !matches!(target, RewindTarget::Redo | RewindTarget::LastDrop)
        {
            true => {
                Some(self.store.push_rewind(conversation, self.journal.mark()?, old_head, turn)?)
            }
            false => None,
        };
        let origin = Origin::of_rewind(conversation.clone(), record);
        let mut report = match plan.as_ref().map(|plan| lock.apply(plan, choices, origin)) {
            None => Report::default(),
            Some(Ok(outcome)) => {
                if let Some((id, step)) = record.zip(outcome.step) {
                    self.store.set_rewind_step(id, step)?;
                }
                let Outcome { restored, repositories, left, .. } = outcome;
                Report { restored, repositories, left, ..Report::default() }
            }
            Some(Err(error)) => {
                if let Some(id) = record {
                    self.store.forget_rewind(id)?;
                }
                return Err(error.into());
            }
        };

        let head = if scope.has_chat() { destination.head } else { old_head };
        let is_note_on_head = |node: &Node| {
            Some(node.id) == old_head
                && node.parent == head
                && matches!(node.entry, Entry::Rewound { .. })
        };
        let idle = !report.changed_anything()
            && (head == old_head || self.store.tree(conversation)?.iter().any(is_note_on_head));
        let is_told = |path: &PathBuf| {
            choices.skip.contains(path) || report.left.iter().any(|it| it.path == *path)
        };
        let is_loss = |gap: &&Gap| gap.reason.is_loss() && !gap.path.as_ref().is_some_and(is_told);
        report.losses = plan.iter().flat_map(|plan| &plan.gaps).filter(is_loss).cloned().collect();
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
        self.store.finish_rewinds(conversation)?;
        Ok(report)
    }

    /// What the model must know where the files no longer match what it remembers.
    fn explain(&self, preview: &Preview, report: &Report, choices: &Choices) -> Option<String> {
        let restored =
            report.restored.iter().map(|change| &change.path).chain(&report.repositories);
        let restored = restored.map(|path| self.project.display(path));
        let left = report.left.iter().map(|left| &left.path).chain(&choices.skip);
        let left: BTreeSet<_> = left.map(|path| self.project.display(path)).collect();
        let text = match preview.scope {
            _ if preview.target == RewindTarget::LastDrop => format!(
                "The user put back what they had dropped from {}.",
                text::some_of(restored, 50)
            ),
            RewindScope::Both if !report.losses.is_empty() => {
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
    /// The files that the rewind would change, or leaves for a reason.
    pub fn files(&self) -> &[PlannedFile] {
        self.plan.as_ref().map_or(&[], |plan| &plan.files)
    }

    /// Whether it leads to the same place by the same changes.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.destination.head, it.scope, it.plan.as_ref().map(Plan::digest));
        key(self) == key(other)
    }

    /// What it cannot bring back, a line each.
    pub fn uncovered(&self, project: &Project) -> Vec<String> {
        let Some(plan) = &self.plan else { return Vec::new() };
        let outside =
            plan.has_commands.then(|| "anything that commands did outside the project".to_owned());
        let mut lines: Vec<_> =
            plan.gaps.iter().map(|gap| describe_gap(gap, project)).chain(outside).collect();
        lines.dedup();
        lines
    }
}

/// What rewind does not cover, in one line. `None` if that is nothing.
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
    match file.git.is_empty() {
        true => describe_doubt(file.overlap, file.doubt),
        false => Some(text::some_of(file.git.iter().cloned(), 6)),
    }
}

fn describe_doubt(overlap: bool, doubt: Doubt) -> Option<String> {
    match doubt {
        _ if overlap => Some("a later edit overlaps".to_owned()),
        Doubt::None => None,
        doubt => Some(doubt.to_string()),
    }
}
