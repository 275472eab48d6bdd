//! A prepared change to files: how it is shown, checked again, and made.

mod backup;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};

use self::backup::Backup;
use super::Outcome;
use crate::history::conversation::FileRead;
use crate::history::journal;
use crate::project::diff::Diff;
use crate::project::{self, Project, ProjectPath};
use crate::protocol::{Bytes, FileEdit, Proposal};
use crate::util::text;

/// A change to files that a tool has prepared. Nothing is written until [`Change::apply_all`].
#[derive(Debug, Clone)]
pub enum Change {
    Write(Write),
    /// `before` is `None` for a link or an empty folder.
    Delete {
        path: ProjectPath,
        before: Option<Bytes>,
    },
    Move {
        from: ProjectPath,
        to: ProjectPath,
    },
    CreateFolder(ProjectPath),
}

/// The creation of a file, or the replacement of its content.
#[derive(Debug, Clone)]
pub struct Write {
    pub path: ProjectPath,
    /// The content when the write was prepared, or `None` if there was no file.
    pub before: Option<Bytes>,
    pub after: Bytes,
    /// Whether the model knows all of `after`, so that the file counts as read once it is written.
    pub known: bool,
    /// Whether the write stands for deleting content that the model has not seen.
    pub discards: bool,
    /// Whether `before` is what an earlier call of the same reply was about to write.
    pub builds_on_earlier: bool,
    /// The lines around the changes, which the model is shown once they are written.
    pub surroundings: String,
}

impl Change {
    /// The paths that the change affects. There is always at least one.
    pub fn paths(&self) -> Vec<&Path> {
        match self {
            Self::Write(Write { path, .. })
            | Self::Delete { path, .. }
            | Self::CreateFolder(path) => {
                vec![path]
            }
            Self::Move { from, to } => vec![from, to],
        }
    }

    pub fn as_write(&self) -> Option<&Write> {
        if let Self::Write(write) = self { Some(write) } else { None }
    }

    /// The change as it is shown to the user for review.
    pub fn proposal(&self, project: &Project) -> Proposal {
        let name = |path: &ProjectPath| project.display(path);
        let edit = |path, before: &Option<Bytes>, after| {
            Proposal::Edit(FileEdit { path: name(path), before: before.clone(), after })
        };
        match self {
            Self::Write(write) => edit(&write.path, &write.before, Some(write.after.clone())),
            Self::Delete { path, before: before @ Some(_) } => edit(path, before, None),
            Self::Delete { path, before: None } => {
                Proposal::Other(format!("Delete {}", name(path)))
            }
            // Nobody has reviewed what is in the scratch folder.
            Self::Move { from, to }
                if project.is_scratch(from)
                    && let Ok(Some(content)) = project::read_file(from) =>
            {
                edit(to, &None, Some(content.into()))
            }
            Self::Move { from, to } => {
                Proposal::Other(format!("Move {}\n  to {}", name(from), name(to)))
            }
            Self::CreateFolder(path) => {
                Proposal::Other(format!("Create the folder {}", name(path)))
            }
        }
    }

    /// What the user should know before accepting.
    pub fn caution(&self) -> Option<String> {
        let Self::Write(Write { path, before: Some(before), after, .. }) = self else {
            return None;
        };
        if path.metadata().is_ok_and(|metadata| metadata.nlink() > 1) {
            return Some("The file has other hard links, which keep the old content".to_owned());
        }
        let [old, new] = [before, after].map(|bytes| project::lines(bytes).count());
        (old >= 20 && new * 2 < old).then(|| format!("The file shrinks from {old} to {new} lines"))
    }

    /// Makes all of `changes`, in order. If one fails, those before it are taken back.
    pub fn apply_all(changes: &[Self], project: &Project) -> Result<Outcome> {
        if let [change] = changes {
            return change.apply(project);
        }
        let (mut backups, mut outcomes) = (Vec::new(), Vec::new());
        let applied = changes.iter().try_for_each(|change| {
            let backup = Backup::take(change)?;
            outcomes.push(change.apply(project)?);
            backups.push(backup);
            anyhow::Ok(())
        });
        if let Err(error) = applied {
            return Err(match backups.iter().rev().try_for_each(Backup::restore) {
                Ok(()) => error.context("no file was changed"),
                Err(why) => error.context(format!("some files stay changed ({why})")),
            });
        }
        let output = Vec::from_iter(outcomes.iter().map(|it| it.output.as_str())).join("\n");
        let files = BTreeSet::from_iter(changes.iter().map(|change| change.paths()[0]));
        let seen = outcomes.into_iter().flat_map(|outcome| outcome.seen).collect();
        Ok(Outcome { seen, ..Outcome::ok(output, text::count(files.len(), "file")) })
    }

    /// Makes the change. Fails if the disk has changed since the review in a way that conflicts
    /// with it.
    fn apply(&self, project: &Project) -> Result<Outcome> {
        for path in self.paths() {
            let same = project.resolve_entry(path).is_ok_and(|now| *now == *path);
            let became_link = matches!(self, Self::Write(_)) && path.is_symlink();
            ensure!(same && !became_link, "{} now leads somewhere else", project.display(path));
        }
        let name = project.display(self.paths()[0]);
        let done = |verb: &str| Outcome::ok(format!("{verb} {name}."), verb.to_lowercase());
        match self {
            Self::Write(write) => write.apply(&name),
            Self::Delete { path, before } => {
                delete(path, before.as_deref()).with_context(|| format!("cannot delete {name}"))?;
                Ok(done("Deleted"))
            }
            Self::Move { from, to } => {
                rename(from, to).with_context(|| format!("cannot move {name}"))?;
                Ok(Outcome::ok(format!("Moved {name} to {}.", project.display(to)), "moved"))
            }
            Self::CreateFolder(path) => {
                fs::create_dir_all(path).with_context(|| format!("cannot create {name}"))?;
                Ok(done("Created"))
            }
        }
    }
}

impl Write {
    /// A write of content that the model neither knows nor is shown.
    pub fn new(path: ProjectPath, before: Option<Bytes>, after: Bytes) -> Self {
        let (known, discards, builds_on_earlier, surroundings) = Default::default();
        Self { path, before, after, known, discards, builds_on_earlier, surroundings }
    }

    /// Writes the file, merging in any edits that were made since `before` was read. Fails without
    /// writing if those edits conflict.
    fn apply(&self, name: &str) -> Result<Outcome> {
        let cannot = || format!("cannot write {name}");
        let now = project::read_file(&self.path).with_context(cannot)?;
        let changed_meanwhile = now.as_deref() != self.before.as_deref();
        let content = match (&self.before, &now) {
            _ if !changed_meanwhile => Some(self.after.to_vec()),
            (Some(before), Some(now)) => Some(journal::merge(before, now, &self.after))
                .filter(|m| !m.conflict)
                .map(|m| m.bytes),
            _ => None,
        };
        let Some(content) = content else {
            ensure!(
                !self.builds_on_earlier,
                "this builds on an earlier edit of {name} that was dropped or changed, so nothing was written"
            );
            bail!(
                "the user changed the same part of {name} meanwhile, so nothing was written. Read it again"
            );
        };
        project::write_file(&self.path, &content).with_context(cannot)?;

        let stat = Diff::new(now.as_deref(), Some(&content)).map(|diff| diff.stat().to_string());
        let stat = stat.unwrap_or_else(|| text::bytes(content.len() as u64));
        let verb = if now.is_some() { "Changed" } else { "Created" };
        let mut outcome = Outcome::ok(format!("{verb} {name} ({stat})."), stat);
        if changed_meanwhile {
            outcome.output += match self.builds_on_earlier {
                true => {
                    " The file was not as your earlier edits would have left it, so this was merged in."
                }
                false => " The user changed the file meanwhile, and that was kept too.",
            };
            return Ok(outcome);
        }
        outcome.seen.extend(self.known.then(|| FileRead::whole(&self.path, &content)));
        if !self.surroundings.is_empty() {
            outcome.output += &format!("\n{}", self.surroundings);
        }
        Ok(outcome)
    }

    /// Replaces the model's content with the user's `amended` version. Returns a note that tells
    /// the model what is written instead.
    pub fn amend(&mut self, amended: Bytes) -> String {
        const MAX_DIFF: usize = 8 << 10;
        let diff = Diff::new(self.before.as_deref(), Some(&amended)).unwrap_or_default().unified();
        let more = if diff.len() > MAX_DIFF { "\n[Cut: read the file for the rest]" } else { "" };
        self.after = amended;
        self.surroundings.clear();
        self.known &= more.is_empty();
        // Only whole lines are shown, as half of a secret would not be recognised.
        let fitting = text::head(&diff, MAX_DIFF);
        let shown = fitting.trim_end_matches(|c| c != '\n' && !more.is_empty());
        format!(
            "The user did not take your change as it was. What was really written:\n{shown}{more}"
        )
    }
}

fn delete(path: &Path, reviewed: Option<&[u8]>) -> Result<()> {
    let kind = path.symlink_metadata()?.file_type();
    let now = if kind.is_file() { project::read_file(path)? } else { None };
    ensure!(now.as_deref() == reviewed, "the user changed it meanwhile");
    if kind.is_dir() { Ok(fs::remove_dir(path)?) } else { Ok(fs::remove_file(path)?) }
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    ensure!(to.symlink_metadata().is_err(), "something was created in the way meanwhile");
    if let Some(folder) = to.parent() {
        fs::create_dir_all(folder)?;
    }
    Ok(fs::rename(from, to)?)
}
