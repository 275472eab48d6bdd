//! Listing the files that a command packed into an archive.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::{is_staged, is_untouched, version_of};
use crate::history::journal::compare::Comparison;
use crate::history::journal::log::Original;
use crate::history::journal::rebuilt::is_rebuilt;
use crate::history::journal::rules::Tracking;
use crate::history::journal::state::{Hash, State};
use crate::history::journal::{Archive, Evidence, GapReason};

/// An archive with more members than this always needs confirmation.
const MAX_MEMBERS: usize = 10_000;

/// Whether the file that a command wrote at `path` may be `archive`. The command may have gone on to
/// compress the archive or to rename it.
pub fn holds(path: &Path, archive: &Archive, evidence: &Evidence) -> bool {
    let is_another = || evidence.archives.iter().any(|it| it.path == path);
    path == archive.path
        || path.with_extension("") == archive.path
        || (evidence.targets.contains(path) && !archive.path.exists() && !is_another())
}

/// The files at or below `inputs` of which `archive`, whose content has `hash`, may become the last
/// copy. That leaves out what git has staged and what tools rebuild. `None` if they cannot be
/// listed, or are too many.
pub fn list(
    inputs: Vec<PathBuf>,
    archive: &Path,
    hash: Hash,
    comparison: Comparison<'_>,
) -> Option<Vec<Original>> {
    let (mut pending, mut files) = (inputs, Vec::new());
    while let Some(path) = pending.pop() {
        let known = comparison.before.entry(&path);
        let known = known.map(|it| (it.state.gap(), it.listing.as_ref(), it.state.hash()));
        match known.unwrap_or_default() {
            (Some(GapReason::Rebuilt), ..) => {}
            (Some(GapReason::Repository), ..) => files.push(path),
            (None, Some(listing), _) => {
                let kept =
                    listing.entries().iter().filter(|it| !matches!(it.state, State::Link(_)));
                pending.extend(kept.map(|it| path.join(&it.name)));
            }
            (None, _, Some(hash)) if is_staged(&path, hash, comparison.before) => {}
            (None, _, Some(_)) => files.push(path),
            _ => files.extend(unscanned_files(&path, comparison)?),
        }
        if files.len() > MAX_MEMBERS {
            return None;
        }
    }
    files.retain(|path| path != archive);
    let member = |path: PathBuf| Original { version: version_of(&path, hash, comparison), path };
    Some(files.into_iter().map(member).collect())
}

/// The files at or below `path`, which the snapshots do not show. `None` if the step has changed a
/// folder there, since it may then have removed a file that it packed.
fn unscanned_files(path: &Path, comparison: Comparison<'_>) -> Option<Vec<PathBuf>> {
    let mut walk = WalkBuilder::new(path);
    walk.standard_filters(false).filter_entry(|it| !is_rebuilt(it.path(), Tracking::Untracked));
    let mut files = Vec::new();
    for (count, entry) in walk.build().enumerate() {
        let entry = entry.ok().filter(|_| count < MAX_MEMBERS)?;
        let metadata = entry.metadata().ok()?;
        if metadata.is_file() {
            files.push(entry.into_path());
        } else if metadata.is_dir() && !is_untouched(&metadata, comparison) {
            return None;
        }
    }
    Some(files)
}
