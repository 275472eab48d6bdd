//! The diffs that the chat shows under a call.
//!
//! They are stored with the conversation, so they are small, and both versions of a file are redacted
//! before they are compared.

use std::path::PathBuf;

use anyhow::Result;

use super::env::Env;
use crate::history::journal::{Content, Mark};
use crate::project::diff::{Diff, Stat};
use crate::project::{self, ProjectPath, TextFile};
use crate::protocol::{Bytes, ChangeKind, Details, FileChange, FileDiff, NetChanges};
use crate::secrets::Redactor;
use crate::util::{blocking, text};

/// How many of one call's files get a diff.
const MAX_FILES: usize = 12;
/// The most bytes in a file that is compared.
const MAX_SIZE: usize = 1 << 20;
/// The most lines that are kept of one file's diff.
const MAX_LINES: usize = 400;
/// The most cells that are kept of a line.
const MAX_WIDTH: usize = 400;

/// Where the journal stands now, for [`add_recorded`].
pub async fn mark(env: &Env) -> Option<Mark> {
    let journal = env.history.journal.clone();
    blocking(move || Ok(journal.mark()?)).await.ok()
}

/// Adds the diffs of `changes`, which the journal has recorded `since` a mark.
pub async fn add_recorded(env: &Env, since: Mark, changes: &[FileChange], details: &mut Details) {
    let mut net = NetChanges::default();
    changes.iter().for_each(|change| net.add(change));
    details.more_files = net.0.len().saturating_sub(MAX_FILES);
    details.diffs = compare_all(env, net.0.into_iter(), move |env, (path, kind)| {
        let contents = env.history.journal.net_change(&env.conversation, since, &path);
        let bytes = |content| match content {
            Content::Absent => Some(Bytes::default()),
            Content::File { bytes, .. } => Some(bytes),
            _ => None,
        };
        let versions = contents.ok().flatten().and_then(|[old, new]| bytes(old).zip(bytes(new)));
        Some((path, kind, versions))
    })
    .await;
}

/// Adds the diffs of the files that an external agent was allowed to edit. Each comes with what it
/// held then.
pub async fn add_reviewed(
    env: &Env,
    files: Vec<(ProjectPath, Option<Bytes>)>,
    details: &mut Details,
) {
    details.more_files = files.len().saturating_sub(MAX_FILES);
    details.diffs = compare_all(env, files.into_iter(), |_, (path, before)| {
        let after = project::read_file(&path).ok()?.map(Bytes::from);
        let kind = ChangeKind::between(before.as_deref(), after.as_deref())?;
        let versions = (before.unwrap_or_default(), after.unwrap_or_default());
        Some((path.to_path_buf(), kind, Some(versions)))
    })
    .await;
}

/// A changed file, with its content before and after if that may be shown.
type Loaded = (PathBuf, ChangeKind, Option<(Bytes, Bytes)>);

async fn compare_all<T: Send + 'static>(
    env: &Env,
    files: impl Iterator<Item = T>,
    load: impl Fn(&Env, T) -> Option<Loaded> + Send + 'static,
) -> Vec<FileDiff> {
    let files = Vec::from_iter(files.take(MAX_FILES));
    if files.is_empty() {
        return Vec::new();
    }
    let env = env.clone();
    let work = move || -> Result<_> {
        Ok(files.into_iter().filter_map(|it| load(&env, it)).map(|it| compare(&env, it)).collect())
    };
    blocking(work).await.unwrap_or_default()
}

fn compare(env: &Env, (path, kind, versions): Loaded) -> FileDiff {
    let versions = versions.filter(|(old, new)| old.len().max(new.len()) <= MAX_SIZE);
    let diff = versions.and_then(|(old, new)| redacted(&old, &new, &env.services.redactor));
    let diff = diff.unwrap_or_default();
    let (Stat { added, removed }, unified) = (diff.stat(), diff.unified());
    let mut lines = unified.lines().map(|line| text::ellipsize(line, MAX_WIDTH) + "\n");
    let hunks = lines.by_ref().take(MAX_LINES).collect();
    FileDiff {
        path: env.project().display(&path),
        kind,
        added,
        removed,
        hunks,
        more_lines: lines.count(),
    }
}

/// Compares two versions of a file without their secrets. `None` if either is binary.
pub fn redacted(old: &[u8], new: &[u8], redactor: &Redactor) -> Option<Diff> {
    let shown = |bytes| Some(redactor.redact_keeping_lines(TextFile::decode(bytes)?.body()));
    Diff::new(Some(&shown(old)?), Some(&shown(new)?))
}
