//! Finding the new files that may be copies, so that a rewind never deletes the last one.

mod members;
mod named;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use self::named::ByName;
use self::named::NamedSources;
use super::codec::path_bytes;
use super::compare::{Comparison, Observed};
use super::log::{self, Change, Logged};
use super::snapshot::{Entry, Snapshot};
use super::stamp::Stamp;
use super::state::Hash;
use super::{Doubt, Error, Evidence, GapReason, Journal, Source};

/// Sets the `source` and the `members` of each change that may have made a copy or an archive. The
/// change gets [`Doubt::MaybeMoved`] if its source is unknown and may be gone, or if its members
/// cannot be listed.
///
/// `made_outside` are the paths outside the project that hold nothing but the agent's own work.
pub fn trace(
    observed: &mut [Observed],
    comparison: Comparison<'_>,
    evidence: &Evidence,
    made_outside: &HashSet<PathBuf>,
) {
    let originals = originals(observed, comparison);
    let is_agents = |path: &Path| path.ancestors().any(|it| made_outside.contains(it));
    let (own_sources, sources): (Vec<_>, Vec<_>) =
        evidence.sources.iter().partition(|it| is_agents(&it.path));
    let [named, named_own] =
        [&sources, &own_sources].map(|it| NamedSources::of(it, observed, evidence, comparison));
    for file in observed.iter_mut() {
        let Some(hash) = new_content(&file.change) else { continue };
        // Equal content elsewhere in the project may itself be only a copy, so it gives way to a named
        // source that held the content too, or that was outside and is gone.
        let is_likelier = |named: &PathBuf| match comparison.before.entry(named) {
            Some(entry) => entry.state.hash() == Some(hash),
            None => !named.exists(),
        };
        let source = match named.likeliest_source(file) {
            Some(named) if is_likelier(&named) => Some(named),
            named => originals.get(&hash).cloned().or(named),
        };
        let compared = source.as_deref().filter(|source| !named.is_only_read(source, file));
        file.change.source_version = compared.and_then(|it| version_of(it, hash, comparison));
        file.change.source = source;

        let archives =
            evidence.archives.iter().filter(|it| members::holds(&file.change.path, it, evidence));
        let inputs = archives.flat_map(|it| &it.inputs).filter(|it| !is_agents(it));
        match members::list(inputs.cloned().collect(), &file.change.path, hash, comparison) {
            Some(members) => file.change.members = members,
            None => file.change.doubt = Doubt::MaybeMoved,
        }
    }

    let removals = Removals::among(observed, comparison, &sources);
    for Observed { change, old, new } in observed {
        if new_content(change).is_none_or(|hash| originals.contains_key(&hash)) {
            continue;
        }
        let is_agents = named_own.source(&change.path).is_some();
        let has_arrived = old.inode != new.inode && !removals.restorable.contains(&new.inode);
        if removals.identities.contains(&new.identity())
            || removals.has_passed_through
            || (removals.has_vanished && !change.transition.from.is_leaf())
            || (has_arrived && !is_agents && came_from_elsewhere(&change.path, comparison))
        {
            change.doubt = Doubt::MaybeMoved;
        }
    }
}

/// The `source_version` of a copy of `source` whose content has the hash `copy`.
fn version_of(source: &Path, copy: Hash, comparison: Comparison<'_>) -> Option<Hash> {
    if let Some(hash) = comparison.before.entry(source).and_then(|entry| entry.state.hash()) {
        // A rewind itself restores a source that the step changed, and git keeps one that it has.
        let is_unchanged = comparison.after.entry(source)?.state.hash() == Some(hash);
        return (is_unchanged && !is_staged(source, hash, comparison.before)).then_some(hash);
    }
    match source.metadata() {
        Ok(folder) if folder.is_dir() => None,
        Ok(file) if is_untouched(&file, comparison) => Some(Stamp::of(&file).digest()),
        // The step may have replaced the source after it made the copy.
        _ => Some(copy),
    }
}

/// Whether a file or folder has not changed since the step began.
fn is_untouched(file: &Metadata, comparison: Comparison<'_>) -> bool {
    comparison.began.is_none_or(|began| Stamp::of(file).changed < began.start_on(file.dev()))
}

/// Whether git's index had the content with `hash` for `path` at the time of `snapshot`.
fn is_staged(path: &Path, hash: Hash, snapshot: &Snapshot) -> bool {
    let rules = path.parent().and_then(|folder| snapshot.listing(folder)?.rules.as_ref());
    rules.and_then(|rules| rules.index()?.staged(path)) == Some(hash)
}

fn new_content(Change { transition, .. }: &Change) -> Option<Hash> {
    transition.to.hash().filter(|&hash| transition.from.hash() != Some(hash))
}

/// For each content that the changes wrote, a path that held the content before the step. Among
/// several paths, one that the same step changed is preferred, since the copy may then be a move.
fn originals(observed: &[Observed], comparison: Comparison<'_>) -> HashMap<Hash, PathBuf> {
    let content = |it: &Observed| Some((it.change.transition.to.hash()?, it.new.size));
    let written = HashMap::from_iter(observed.iter().filter_map(content).filter(|it| it.1 > 0));
    let mut originals = HashMap::from_iter(
        holders(comparison.before, &written).map(|(hash, path, _)| (hash, path)),
    );
    for Observed { change, .. } in observed {
        let replaced = change.transition.from.hash().filter(|hash| written.contains_key(hash));
        originals.extend(replaced.map(|hash| (hash, change.path.clone())));
    }
    originals
}

/// Sets the `source` of each of a file tool's `changes` that wrote what another file of the project
/// still holds, unless an agent wrote that too. The tool's own snapshots, such as that `after` it,
/// have only its targets.
pub fn trace_beyond_targets(
    journal: &Journal,
    changes: &mut [Change],
    after: &Snapshot,
) -> Result<(), Error> {
    let Some(project) = journal.cache().latest.clone() else { return Ok(()) };
    let content = |it: &Change| Some((new_content(it)?, after.entry(&it.path)?.stamp.size));
    let written = HashMap::from_iter(changes.iter().filter_map(content).filter(|it| it.1 > 0));
    let mut originals = HashMap::new();
    for (hash, path, stamp) in holders(&project.snapshot, &written) {
        if originals.contains_key(&hash) || Stamp::at(&path) != Some(stamp) {
            continue;
        }
        let logged = journal.store.read(|db| log::changes(db, "path = ?", [path_bytes(&path)]))?;
        let is_agents_own = |Logged { change, .. }: &Logged| {
            change.transition.from.is_absent()
                && new_content(change) == Some(hash)
                && change.source.is_none()
                && change.doubt == Doubt::None
        };
        originals.extend((!logged.iter().any(is_agents_own)).then_some((hash, path)));
    }
    for change in changes.iter_mut().filter(|change| change.source.is_none()) {
        let original = new_content(change).and_then(|hash| originals.get_key_value(&hash));
        let Some((&hash, source)) = original else { continue };
        change.source_version = (!is_staged(source, hash, &project.snapshot)).then_some(hash);
        change.source = Some(source.clone());
    }
    Ok(())
}

/// The files in `snapshot` that hold one of the `contents`, which are given with their sizes.
fn holders(
    snapshot: &Snapshot,
    contents: &HashMap<Hash, u64>,
) -> impl Iterator<Item = (Hash, PathBuf, Stamp)> {
    // Every file of the project is tested, and a size is quicker to look up than a hash.
    let sizes = BTreeSet::from_iter(contents.values().copied());
    let is_holder = move |entry: &Entry| {
        sizes.contains(&entry.stamp.size)
            && entry.state.hash().is_some_and(|hash| contents.contains_key(&hash))
    };
    let found = (!contents.is_empty()).then(|| snapshot.find(is_holder)).into_iter().flatten();
    found.filter_map(|(path, _, entry)| Some((entry.state.hash()?, path, entry.stamp)))
}

/// The files whose content a step removed or replaced.
struct Removals {
    /// The inodes of the files that a rewind can put back.
    restorable: HashSet<u64>,
    /// The identities of the files that a rewind cannot put back.
    identities: HashSet<(u64, i64, u64)>,
    /// Whether a file vanished that a rewind cannot put back. That is an uncaptured file, or a
    /// source outside the snapshot that the command names and that no change was traced to.
    has_vanished: bool,
    /// Whether the command brought such a source into the project, where any file that it wrote may
    /// have got the content.
    has_passed_through: bool,
}

impl Removals {
    fn among(observed: &[Observed], comparison: Comparison<'_>, sources: &[&Source]) -> Self {
        let restorable = observed.iter().filter(|it| it.change.transition.from.hash().is_some());
        let is_lost =
            |it: &&Observed| it.change.transition.from.gap().is_some_and(GapReason::may_be_needed);
        let lost = || observed.iter().filter(is_lost);
        let traced = observed.iter().filter_map(|it| it.change.source.as_deref());
        let traced = HashSet::<&Path>::from_iter(traced.flat_map(Path::ancestors));
        let is_gone_unseen = |Source { path, .. }: &&Source| {
            comparison.before.entry(path).is_none() && !path.exists() && !traced.contains(&**path)
        };
        let is_brought_in = |source: &&Source| {
            let folder = source.destination.as_deref().and_then(Path::parent);
            folder.is_some_and(|it| comparison.before.covers_folder(it))
        };
        Self {
            has_passed_through: sources.iter().any(|it| is_gone_unseen(it) && is_brought_in(it)),
            restorable: restorable.map(|it| it.old.inode).collect(),
            identities: lost().map(|it| it.old.identity()).collect(),
            has_vanished: lost().any(|it| it.change.transition.to.is_absent())
                || sources.iter().any(is_gone_unseen),
        }
    }
}

/// Whether the file is older than the step and has no other hard link. The first snapshot did not
/// have such a file, so it was moved here from outside the project or from a folder that is left
/// out.
fn came_from_elsewhere(path: &Path, comparison: Comparison<'_>) -> bool {
    comparison.predates_action(path) == Some(true)
        && fs::symlink_metadata(path).is_ok_and(|metadata| metadata.nlink() == 1)
}
