//! The changed files that the user can review: those of a turn, or of a conversation.

use std::path::PathBuf;

use anyhow::Result;

use super::History;
use super::timeline::turns;
use crate::git;
use crate::history::comparison::Comparer;
use crate::history::journal::{Baseline, Content, Delta, StepKind};
use crate::protocol::{Bytes, ChangeKind};
use crate::secrets::Redactor;

/// The caveat of a file whose content is hidden.
const SECRET: &str = "it holds a secret";

/// How much of a conversation a review covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Span {
    /// The latest turn that has changes in effect.
    Turn,
    Conversation,
}

/// One changed path, with the bytes that a diff compares.
#[derive(Debug, Clone)]
pub struct Changed {
    pub path: PathBuf,
    pub kind: ChangeKind,
    /// The path that the file was renamed from, to which `before` belongs.
    pub source: Option<PathBuf>,
    /// The old bytes. A side is `None` if it is absent or a folder, and both sides are `None` if
    /// either is a secret or unknown.
    pub before: Option<Bytes>,
    pub after: Option<Bytes>,
    /// Why the bytes do not describe the whole change, as for a link or a change of mode. A file
    /// with a caveat can be viewed, but not edited through its diff.
    pub caveat: Option<String>,
    /// Why part of the change may be the user's own work.
    pub doubt: Option<String>,
}

impl History {
    /// Returns the files that the conversation changed within `span`.
    pub fn changes(&self, conversation: &str, span: Span) -> Result<Vec<Changed>> {
        let since = match span {
            Span::Conversation => None,
            Span::Turn => {
                let steps = self.journal.steps(Some(conversation))?;
                let last =
                    steps.iter().rfind(|step| step.kind == StepKind::Action && step.in_effect());
                let (turns, _) = turns(self.store.tree(conversation)?);
                last.and_then(|step| turns.iter().find(|turn| turn.id == step.origin.turn))
                    .map(|turn| turn.mark)
            }
        };
        Ok(self.journal.baseline(conversation, since)?.into_iter().map(Changed::from).collect())
    }

    /// `delta` with its content.
    pub fn changed(&self, delta: &Delta) -> Result<Changed> {
        let [before, after] = self.journal.contents_of(delta)?;
        Ok(Changed::new(delta.path.clone(), &before, &after))
    }

    /// Has `redactor` learn the secrets that any conversation has moved or copied from a sensitive
    /// file to one with an ordinary name. Returns those files.
    pub fn learn_secret_copies(&self, redactor: &Redactor) -> Result<Vec<PathBuf>> {
        let copies = self.journal.secret_paths()?.into_iter();
        let copies = copies.filter(|path| !self.project.is_secret(path));
        Ok(copies.filter(|path| redactor.learn_sensitive_file(path)).collect())
    }

    /// Like [`Self::changes`], without what has been committed since the conversation began.
    pub fn uncommitted_changes(
        &self,
        conversation: &str,
        span: Span,
        git: &git::Reader,
    ) -> Result<Vec<Changed>> {
        let changes = self.changes(conversation, span)?;
        if changes.is_empty() {
            return Ok(changes);
        }
        Ok(self.commits_since_start(conversation, git)?.subtract_from(changes))
    }

    pub(super) fn commits_since_start(
        &self,
        conversation: &str,
        git: &git::Reader,
    ) -> Result<Commits> {
        let Some(head) = git.head() else { return Ok(Commits(None)) };
        let start = self.store.git_head_at_start(conversation)?.filter(|it| *it != head);
        let comparer = || git.open().and_then(|git| Comparer::new(git, &Default::default())).ok();
        Ok(Commits(start.and_then(|start| Some((comparer()?, start)))))
    }
}

/// The commits since a conversation began, if there are any. It began at the commit that is named, or
/// before the first if the name is empty.
pub(super) struct Commits(Option<(Comparer, String)>);

impl Commits {
    /// What is left of `changes` to commit.
    pub fn subtract_from(&self, changes: Vec<Changed>) -> Vec<Changed> {
        let Some((comparer, start)) = &self.0 else { return changes };
        let start = Some(&**start).filter(|start| !start.is_empty());
        // The changes are worth showing even if git fails, as when that commit has been pruned.
        comparer.without_committed(changes.clone(), start).unwrap_or(changes)
    }
}

impl From<Baseline> for Changed {
    fn from(Baseline { path, before, after, overlap, doubt }: Baseline) -> Self {
        Self { doubt: super::describe_doubt(overlap, doubt), ..Self::new(path, &before, &after) }
    }
}

impl Changed {
    pub fn new(path: PathBuf, before: &Content, after: &Content) -> Self {
        let kind = match (before, after) {
            (Content::Absent, _) => ChangeKind::Created,
            (_, Content::Absent) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let caveat = match (before, after) {
            (Content::Secret, _) | (_, Content::Secret) => Some(SECRET.to_owned()),
            (Content::Unknown, _) | (_, Content::Unknown) => {
                Some("its content is too large or not available".to_owned())
            }
            (Content::Link(_), _) | (_, Content::Link(_)) => Some("a symbolic link".to_owned()),
            (Content::Folder, _) | (_, Content::Folder) => Some("a folder".to_owned()),
            (Content::File { bytes: a, mode: old }, Content::File { bytes: b, mode: new })
                if a == b =>
            {
                Some(if old == new {
                    "only its mode or the index differs".to_owned()
                } else {
                    format!("mode {old:o} → {new:o}")
                })
            }
            _ => None,
        };
        let known =
            ![before, after].iter().any(|it| matches!(it, Content::Secret | Content::Unknown));
        let [before, after] = [before, after].map(|content| shown_bytes(content).filter(|_| known));
        Self { path, kind, source: None, before, after, caveat, doubt: None }
    }

    /// Whether the content is hidden because it is a secret.
    pub fn is_secret(&self) -> bool {
        self.caveat.as_deref() == Some(SECRET)
    }
}

/// Returns a path's content as a diff shows it.
fn shown_bytes(content: &Content) -> Option<Bytes> {
    match content {
        Content::File { bytes, .. } => Some(bytes.clone()),
        Content::Link(target) => {
            Some(format!("link to {}\n", target.display()).into_bytes().into())
        }
        Content::Absent | Content::Folder | Content::Secret | Content::Unknown => None,
    }
}
