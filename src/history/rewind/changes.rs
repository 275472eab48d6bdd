//! The changed files that the user can review: those of a turn, of a conversation, or since git's
//! HEAD.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::History;
use super::timeline::turns;
use crate::git::Git;
use crate::history::journal::{Baseline, Content, StepKind};
use crate::project;
use crate::protocol::{Bytes, ChangeKind};

/// The most uncommitted files to show. Git is run once for each, so more would take too long.
const MAX_UNCOMMITTED: usize = 2000;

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
        let baselines = self.journal.baseline(conversation, since)?.into_iter();
        let changed = |Baseline { path, before, after, overlap, doubt }| Changed {
            doubt: super::describe_doubt(overlap, doubt),
            ..Changed::new(path, &before, &after)
        };
        Ok(baselines.map(changed).collect())
    }
}

/// Returns the files that differ from HEAD, whoever changed them, apart from sensitive ones.
pub fn uncommitted(git: &Git) -> Result<Vec<Changed>> {
    let paths = git.uncommitted()?;
    ensure!(paths.len() <= MAX_UNCOMMITTED, "over {MAX_UNCOMMITTED} files differ from HEAD");
    let file = |bytes: Option<Vec<u8>>| {
        bytes.map_or(Content::Absent, |bytes| Content::File { bytes: bytes.into(), mode: 0 })
    };
    let changed = |path: PathBuf| {
        let before = git.committed(&path).map_or(Content::Unknown, file);
        let after = match path.read_link() {
            Ok(target) => Content::Link(target),
            Err(_) => project::read_file(&path).map_or(Content::Unknown, file),
        };
        Changed {
            doubt: Some("this view shows your own changes too".to_owned()),
            ..Changed::new(path, &before, &after)
        }
    };
    Ok(paths.into_keys().map(changed).collect())
}

impl Changed {
    pub fn new(path: PathBuf, before: &Content, after: &Content) -> Self {
        let kind = match (before, after) {
            (Content::Absent, _) => ChangeKind::Created,
            (_, Content::Absent) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let caveat = match (before, after) {
            (Content::Secret, _) | (_, Content::Secret) => Some("it holds a secret".to_owned()),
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
        Self { path, kind, before, after, caveat, doubt: None }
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
