//! Finding the new files that may be copies, so that a rewind never deletes the last one.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::compare::{Comparison, Observed};
use super::log::Change;
use super::state::Hash;
use super::{Doubt, Evidence, GapReason, Source};

/// Gives each change that may have made a copy its source. Where the source is unknown and may
/// have gone, the change gets [`Doubt::MaybeMoved`].
///
/// `made_outside` are the paths outside the project that hold nothing but the agent's own work.
pub fn trace(
    observed: &mut [Observed],
    comparison: Comparison<'_>,
    evidence: &Evidence,
    made_outside: &HashSet<PathBuf>,
) {
    let originals = originals(observed, comparison);
    let is_agents = |source: &&Source| source.path.ancestors().any(|it| made_outside.contains(it));
    let (own_sources, sources): (Vec<_>, Vec<_>) = evidence.sources.iter().partition(is_agents);
    for Observed { change, .. } in observed.iter_mut() {
        let Some(hash) = new_content(change) else { continue };
        let told = told_source(&change.path, &sources, evidence);
        // Equal content elsewhere in the project may itself be only a copy of what was moved here.
        let is_from_outside = told
            .as_ref()
            .is_some_and(|told| comparison.before.entry(told).is_none() && !told.exists());
        change.source = originals.get(&hash).filter(|_| !is_from_outside).cloned().or(told);
    }

    let losses = Losses::among(observed, comparison, &sources);
    for Observed { change, old, new } in observed {
        if new_content(change).is_none_or(|hash| originals.contains_key(&hash)) {
            continue;
        }
        let is_agents = told_source(&change.path, &own_sources, evidence).is_some();
        let has_arrived = old.inode != new.inode && !losses.restorable.contains(&new.inode);
        if losses.identities.contains(&new.identity())
            || (losses.has_vanished && !change.transition.from.is_leaf())
            || (has_arrived && !is_agents && came_from_elsewhere(&change.path, comparison))
        {
            change.doubt = Doubt::MaybeMoved;
        }
    }
}

/// Where the content of `path` came from, by the command's text.
fn told_source(path: &Path, sources: &[&Source], evidence: &Evidence) -> Option<PathBuf> {
    let copied = sources.iter().find_map(|source| {
        let below = path.strip_prefix(source.destination.as_ref()?).ok()?;
        Some(source.path.iter().chain(below).collect())
    });
    let packed =
        sources.iter().filter(|it| it.destination.is_none() && it.path != path).map(|it| &it.path);
    let packed = packed.filter(|source| evidence.names(path) || is_named_after(path, source));
    copied.or_else(|| packed.max_by_key(|source| is_named_after(path, source)).cloned())
}

fn new_content(Change { transition, .. }: &Change) -> Option<Hash> {
    transition.to.hash().filter(|&hash| transition.from.hash() != Some(hash))
}

/// Whether `copy` has the name of `original` or a longer one, as `dev.sqlite.gz` has.
pub fn is_named_after(copy: &Path, original: &Path) -> bool {
    let [copy, original] = [copy, original].map(|path| path.file_name().unwrap_or_default());
    copy.as_encoded_bytes().starts_with(original.as_encoded_bytes())
}

/// Where the content that the changes wrote was before. Of several places, one that the same step
/// changed is preferred, as the copy may then be a move.
fn originals(observed: &[Observed], comparison: Comparison<'_>) -> HashMap<Hash, PathBuf> {
    let written = observed.iter().filter(|it| it.new.size > 0);
    let written =
        HashSet::<Hash>::from_iter(written.filter_map(|it| it.change.transition.to.hash()));
    let mut originals = HashMap::new();
    for (folder, _, entry) in comparison.before.entries().take_while(|_| !written.is_empty()) {
        if let Some(hash) = entry.state.hash().filter(|hash| written.contains(hash)) {
            originals.insert(hash, folder.join(&entry.name));
        }
    }
    for Observed { change, .. } in observed {
        let replaced = change.transition.from.hash().filter(|hash| written.contains(hash));
        originals.extend(replaced.map(|hash| (hash, change.path.clone())));
    }
    originals
}

/// What a step took away.
struct Losses {
    /// The inodes of the files that a rewind can put back.
    restorable: HashSet<u64>,
    /// The identities of the files that it cannot.
    identities: HashSet<(u64, i64, u64)>,
    /// Whether one of those has gone, or a file outside the project that the command read and that
    /// no change was traced to.
    has_vanished: bool,
}

impl Losses {
    fn among(observed: &[Observed], comparison: Comparison<'_>, sources: &[&Source]) -> Self {
        let restorable = observed.iter().filter(|it| it.change.transition.from.hash().is_some());
        let is_lost =
            |it: &&Observed| it.change.transition.from.gap().is_some_and(GapReason::is_precious);
        let lost = || observed.iter().filter(is_lost);
        let is_gone_unseen = |Source { path, .. }: &&Source| {
            let mut traced = observed.iter().filter_map(|it| it.change.source.as_ref());
            comparison.before.entry(path).is_none()
                && !path.exists()
                && !traced.any(|it| it.starts_with(path))
        };
        Self {
            restorable: restorable.map(|it| it.old.inode).collect(),
            identities: lost().map(|it| it.old.identity()).collect(),
            has_vanished: lost().any(|it| it.change.transition.to.is_absent())
                || sources.iter().any(is_gone_unseen),
        }
    }
}

/// Whether the file is older than the step and has no other name. As the step did not find it, it
/// was moved here from outside the project, or from a folder that is left out.
fn came_from_elsewhere(path: &Path, comparison: Comparison<'_>) -> bool {
    comparison.predates_action(path) == Some(true)
        && fs::symlink_metadata(path).is_ok_and(|metadata| metadata.nlink() == 1)
}
