//! Rewinding files and conversation together.
//!
//! [`History::preview`] works out what a rewind to some target would do, and [`History::perform`]
//! then does it and returns a [`Report`].

mod attribution;
mod blame;
mod change_list;
mod changes;
mod checkpoint;
mod destination;
mod follow;
mod part;
mod story;
mod timeline;
mod title;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

pub use self::attribution::Attribution;
pub(crate) use self::attribution::Attributor;
pub use self::blame::Blame;
pub use self::change_list::{ChangeList, Outdated};
pub(crate) use self::changes::{Changed, Span};
pub(crate) use self::destination::Destination;
use self::follow::Stores;
pub(in crate::history) use self::story::title_of;
pub use self::story::{StepRow, Story};
pub use self::timeline::Checkpoint;
pub(crate) use self::timeline::Place;
use super::conversation::{Entry, Node, Store, Summary};
use super::journal::{
    Choices, Doubt, Gap, Goal, Journal, Left, LeftReason, Limits, Lock, Origin, Outcome, Plan,
    PlannedFile,
};
use super::worktree::Worktrees;
use crate::config::Folders;
use crate::project::Project;
use crate::protocol::{ActionId, FileChange, Holder, RewindScope, RewindTarget};
use crate::util::text;

/// A project's conversations and its journal. Only [`History::perform`] changes the project's
/// files, and it needs the project's lock.
#[derive(Debug, Clone)]
pub struct History {
    pub store: Store,
    pub journal: Journal,
    pub project: Arc<Project>,
    pub worktrees: Worktrees,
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
    /// The files that were not restored, or only in part, each with the reason.
    pub left: Vec<Left>,
    /// What else did not come back, apart from folders that tools rebuild.
    pub losses: Vec<Gap>,
    /// The restored files that the user has staged as they were before.
    pub still_staged: Vec<PathBuf>,
    /// Whether there is now something to redo.
    pub redoable: bool,
}

impl Report {
    /// Whether everything was restored, apart from what the user chose to keep.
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
            let (name, is_part) =
                (project.printable(path), self.restored.iter().any(|it| it.path == *path));
            match reason {
                _ if is_part => format!("Took {name} back only part of the way: {reason}"),
                LeftReason::Gap(_) => format!("Not taken back: {name} ({reason})"),
                _ => format!("Left {name} as it is: {reason}"),
            }
        });
        let lost =
            self.losses.iter().map(|gap| format!("Not taken back: {}", describe_gap(gap, project)));
        let staged = self.still_staged.iter().map(|path| project.printable(path));
        let staged = (!self.still_staged.is_empty()).then(|| {
            format!(
                "What you staged of {} is still staged. `git restore --staged` unstages it",
                text::some_of(staged, 5)
            )
        });
        left.chain(lost).chain(staged).collect()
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
        let worktrees = Worktrees::new(folders);
        let stores = Stores { conversations: &store, journals: &journals, worktrees: &worktrees };
        stores.follow(project.root(), resumed)?;
        store.record_checkout(&project)?;
        Ok(Self { journal: Journal::open(&journals, &project, limits)?, store, project, worktrees })
    }

    /// The history of the checkout at `root`, which may be this one.
    pub fn of_checkout(&self, root: &Path) -> Result<Self> {
        if root == self.project.root() {
            return Ok(self.clone());
        }
        let project = Arc::new(self.worktrees.place(self.project.at(root)));
        Ok(Self { journal: self.journal.of(&project)?, project, ..self.clone() })
    }

    /// Moves `conversation` back to this project if another Belay has filed it elsewhere. Call this
    /// before a turn.
    ///
    /// For example, `git init` makes the working folder a project of its own. A Belay that starts
    /// there then moves the conversation to the new project, though this Belay still records the
    /// conversation's steps in the old one.
    pub fn reclaim(&self, conversation: &str) -> Result<()> {
        let root = self.project.root();
        let filed = self.store.summary(conversation)?.map(|summary| PathBuf::from(summary.project));
        let (journals, worktrees) = (self.journal.stores(), &self.worktrees);
        let stores = Stores { conversations: &self.store, journals, worktrees };
        let elsewhere =
            filed.filter(|filed| filed != root && self.project.cwd().starts_with(filed));
        elsewhere.map_or(Ok(()), |filed| stores.move_conversation(conversation, &filed, root))
    }

    /// Who holds the project's lock, going by the step that is open. `None` if no step is.
    pub fn lock_holder(&self) -> Result<Option<Holder>> {
        let Some(origin) = self.journal.open_step()? else { return Ok(None) };
        Ok(Some(match self.store.summary(&origin.conversation)? {
            Some(Summary { id, title, .. }) => Holder::Conversation { id, title },
            None => Holder::Other,
        }))
    }

    /// Whether the latest rewind of `conversation` is under way or was killed. With `None`, the
    /// latest rewind of any conversation in the project is checked.
    pub fn has_unfinished_rewind(&self, conversation: Option<&str>) -> Result<bool> {
        let last = self.store.last_rewind(self.project.root(), conversation)?;
        Ok(last.is_some_and(|rewind| rewind.is_unfinished))
    }

    /// Works out what a rewind to `target` would do. Without a `conversation`, the target may lie
    /// in any conversation of the project.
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

    /// Carries out `preview`: restores the files, and then moves the conversation's head. The
    /// caller holds the lock through both, so a turn that waits for the lock finds the head already
    /// moved.
    pub fn perform(&self, lock: &Lock, preview: &Preview, choices: &Choices) -> Result<Report> {
        let Preview { target, destination, scope, plan } = preview;
        let conversation = &destination.conversation;
        let stored = self.store.summary(conversation)?;
        let old_head = stored.as_ref().and_then(|summary| summary.head);
        let turn = match destination.goal {
            Some(Goal::WithoutTurn { turn, .. }) => Some(turn),
            _ => None,
        };
        // The rewind is recorded before it is applied, so that a redo works even if Belay is killed
        // half-way.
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
        let is_no_op = !report.changed_anything()
            && (head == old_head || self.store.tree(conversation)?.iter().any(is_note_on_head));
        let is_accounted_for = |path: &PathBuf| {
            choices.skip.contains(path) || report.left.iter().any(|it| it.path == *path)
        };
        let is_loss =
            |gap: &&Gap| gap.reason.is_loss() && !gap.path.as_ref().is_some_and(is_accounted_for);
        report.losses = plan.iter().flat_map(|plan| &plan.gaps).filter(is_loss).cloned().collect();
        let takes_back = *target != RewindTarget::Redo && destination.wants_part() != Some(true);
        if let Some(plan) = plan.as_ref().filter(|_| takes_back) {
            report.still_staged = self.journal.still_staged(plan, &report.restored);
        }
        let is_of_landing = conversation == Origin::LANDINGS && *target != RewindTarget::Redo;
        report.redoable = (record.is_some() || is_of_landing) && !is_no_op;
        if let Some(id) = destination.redoes.or(record.filter(|_| is_no_op)) {
            self.store.forget_rewind(id)?;
        }
        if stored.is_some() && !is_no_op {
            if let Some(text) = self.note_for_model(preview, &report, choices) {
                let node = self.store.append(conversation, head, Entry::Rewound { text }, None)?;
                self.store.move_head(conversation, Some(node.id))?;
            } else {
                self.store.move_head(conversation, head)?;
            }
            self.update_title(conversation)?;
        }
        self.store.finish_rewinds(conversation)?;
        Ok(report)
    }

    /// The note that tells the model that the files no longer match the conversation. `None` if
    /// they do match.
    fn note_for_model(
        &self,
        preview: &Preview,
        report: &Report,
        choices: &Choices,
    ) -> Option<String> {
        let restored =
            report.restored.iter().map(|change| &change.path).chain(&report.repositories);
        let restored = restored.map(|path| self.project.display(path));
        let left = report.left.iter().map(|left| &left.path).chain(&choices.skip);
        let left: BTreeSet<_> = left.map(|path| self.project.display(path)).collect();
        let Preview { target, destination: Destination { description, .. }, .. } = preview;
        let text = match preview.scope {
            _ if let Some(is_wanted) = preview.destination.wants_part() => format!(
                "The user {} {description}, and kept everything else. That changed {}.",
                if is_wanted { "put back" } else { "took back" },
                text::some_of(restored, 50)
            ),
            _ if preview.target == RewindTarget::LastDrop => format!(
                "The user put back what they had dropped from {}.",
                text::some_of(restored, 50)
            ),
            RewindScope::Both if !report.losses.is_empty() => {
                "The user rewound the conversation, but not all files could follow.".to_owned()
            }
            RewindScope::Both if left.is_empty() => match target {
                RewindTarget::Checkpoint(id) if !matches!(id.action(), ActionId::Turn(_)) => {
                    format!(
                        "The user rewound to {description}, so any later change of yours is undone."
                    )
                }
                _ => return None,
            },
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
    /// What the rewind does, as an order: "Rewind the chat to before …", "Take back …".
    pub fn heading(&self) -> String {
        let (description, what) = (
            &self.destination.description,
            match self.scope {
                RewindScope::Both => "files and chat",
                RewindScope::Files => "the files",
                RewindScope::Chat => "the chat",
            },
        );
        match self.destination.wants_part() {
            Some(true) => format!("Bring back {description}"),
            Some(false) => format!("Take back only {description}"),
            None => format!("Rewind {what} to {description}"),
        }
    }

    /// The files that the rewind would change, or leaves for a reason.
    pub fn files(&self) -> &[PlannedFile] {
        self.plan.as_ref().map_or(&[], |plan| &plan.files)
    }

    /// Whether both previews lead to the same entry of the conversation, by the same changes.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.destination.head, it.scope, it.plan.as_ref().map(Plan::digest));
        key(self) == key(other)
    }

    /// A line for each thing that the rewind cannot bring back.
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

/// Describes in one line what a rewind does not cover. `None` if there are no gaps.
pub fn describe_gaps(gaps: &[Gap], project: &Project) -> Option<String> {
    let described = gaps.iter().map(|gap| describe_gap(gap, project));
    (!gaps.is_empty()).then(|| text::some_of(described, 5))
}

fn describe_gap(gap: &Gap, project: &Project) -> String {
    match &gap.path {
        Some(path) => format!("{} ({})", project.printable(path), gap.reason),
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
