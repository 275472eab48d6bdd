//! Describing a worktree's work to the user: what each file would become, and what stands in the way.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::start;
use super::work::{Change, Work};
use crate::history::journal::{Body, Content, Incoming, Stamp, State, Version, merge};
use crate::history::rewind::{Changed, History};
use crate::project::diff::{Diff, Hunk, LineKind};
use crate::protocol::{Offer, OfferedFile};
use crate::util::text;

/// The lines around the two sides of an overlap that is left for the agent to resolve.
pub const MARKERS: [&str; 3] = ["<<<<<<< the project", "=======", ">>>>>>> this worktree"];
pub const OVERLAP: &str = "the project's own changes overlap it";
/// Once an offer holds this much content, its further files are listed without theirs.
const MAX_SHOWN: usize = 16 << 20;
/// In a file with more hunks than this, all are taken to overlap if any does.
const MAX_HUNKS_TRIED: usize = 200;
/// How many of the project's own lines are quoted for one file.
const MAX_QUOTED: usize = 40;

/// `changes` as the planner takes them for the checkout of `history`.
pub fn incoming(history: &History, changes: &[Change]) -> Vec<Incoming> {
    let incoming = |change: &Change| Incoming {
        path: history.project.root().join(&change.name),
        from: change.from.clone(),
        to: change.to.clone(),
        is_secret: change.is_secret,
    };
    changes.iter().map(incoming).collect()
}

/// Describes the part of `work` that `project` does not have yet.
pub fn offer(project: &History, work: &Work) -> Result<Offer> {
    let plan = project.journal.plan_incoming(&[incoming(project, &work.changes)])?;
    let planned = plan.files.iter().map(|file| {
        let obstacle = match file.overlap {
            true if file.path.symlink_metadata().is_err() => {
                Some("the project has no such file to change".to_owned())
            }
            true => Some(OVERLAP.to_owned()),
            false => file.needs_confirmation().then(|| file.doubt.to_string()),
        };
        (&file.path, obstacle)
    });
    let blocked =
        plan.gaps.iter().filter_map(|gap| Some((gap.path.as_ref()?, Some(gap.reason.to_string()))));
    let mut obstacles = HashMap::<&PathBuf, Option<String>>::from_iter(planned.chain(blocked));

    let (mut files, mut shown) = (Vec::new(), 0);
    for change in &work.changes {
        let path = project.project.root().join(&change.name);
        let Some(obstacle) = obstacles.remove(&path) else { continue };
        let content = |version: &Version| match &version.state {
            State::File { .. } if shown > MAX_SHOWN => Ok(Content::Unknown),
            _ => project.journal.content(&path, version, change.is_secret),
        };
        let Changed { kind, before, after, caveat, .. } =
            Changed::new(path.clone(), &content(&change.from)?, &content(&change.to)?);
        shown += [&before, &after].into_iter().flatten().map(|bytes| bytes.len()).sum::<usize>();
        let (overlapping, own_lines) =
            obstacle.as_ref().and_then(|_| overlaps(change, &path)).unwrap_or_default();
        let obstacle = obstacle.or_else(|| own_obstacle(change).map(String::from));
        files.push(OfferedFile {
            name: change.name.clone(),
            kind,
            before,
            after,
            caveat,
            obstacle,
            overlapping,
            own_lines,
        });
    }
    Ok(Offer {
        worktree: work.worktree.id.clone(),
        attempt: work.worktree.record.race.as_ref().map(|race| race.attempt.clone()),
        files,
        ignored: work.ignored.iter().map(|name| name.to_string_lossy().into_owned()).collect(),
    })
}

/// Why `change` should not land unasked, although it would merge.
fn own_obstacle(change: &Change) -> Option<&'static str> {
    match has_markers(change) {
        true => Some("it still has conflict markers"),
        false => {
            change.undoes_uncommitted.then_some("it would undo work that you had not committed")
        }
    }
}

/// The hunks of `change` that cannot be merged into the file at `path`, and that file's own changes to
/// those lines. `None` if there is no telling.
fn overlaps(change: &Change, path: &Path) -> Option<(Vec<usize>, Vec<String>)> {
    let now = start::read(path, Stamp::at(path)?).ok().filter(|_| !change.is_secret)?;
    let (base, now) = (base_text(change)?, plain_text(&now)?);
    let theirs = Diff::new(Some(base), Some(plain_text(&change.to)?))
        .filter(|it| it.hunks.len() <= MAX_HUNKS_TRIED)?;
    let overlaps = |&hunk: &usize| merge(base, now, &theirs.applying(|it| it == hunk)).conflict;
    let overlapping = Vec::from_iter((0..theirs.hunks.len()).filter(overlaps));

    let ours = Diff::new(Some(base), Some(now))?;
    let is_at_stake = |own: &&Hunk| overlapping.iter().any(|&hunk| theirs.hunks[hunk].touches(own));
    let lines = ours.hunks.iter().filter(is_at_stake).flat_map(|hunk| &hunk.lines);
    let changed = lines.filter(|line| line.kind != LineKind::Context).take(MAX_QUOTED);
    let quoted = changed
        .map(|line| format!("{}{}", line.kind.sign(), text::reveal(text::head(&line.text, 400))))
        .collect();
    Some((overlapping, quoted))
}

/// The content of a text file that is not in UTF-16.
pub fn plain_text(version: &Version) -> Option<&[u8]> {
    let Body::Memory(bytes) = &version.body else { return None };
    (!bytes.contains(&0)).then_some(bytes)
}

/// The text that `change` starts from, which is empty for a new file.
pub fn base_text(change: &Change) -> Option<&[u8]> {
    plain_text(&change.from).or(change.from.state.is_absent().then_some(&[]))
}

/// Whether `change` adds the [`MARKERS`].
pub fn has_markers(change: &Change) -> bool {
    let is_marker = |line: &[u8]| {
        [MARKERS[0], MARKERS[2]].iter().any(|it| it.as_bytes() == line.trim_ascii_end())
    };
    let has = |version| {
        plain_text(version).is_some_and(|text| text.split(|&byte| byte == b'\n').any(is_marker))
    };
    has(&change.to) && !has(&change.from)
}
