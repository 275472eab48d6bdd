//! Finding the new files that may be copies, so that a rewind never deletes the last one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, iter};

use super::codec::path_bytes;
use super::compare::{Comparison, Observed};
use super::log::{self, Change, Logged};
use super::snapshot::{Entry, Snapshot};
use super::stamp::Stamp;
use super::state::Hash;
use super::{Doubt, Error, Evidence, GapReason, Journal, Source};

/// Sets the `source` of each change that may have made a copy. If the source is unknown and may be
/// gone, the change gets [`Doubt::MaybeMoved`].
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
    let [named, named_own] =
        [&sources, &own_sources].map(|it| NamedSources::of(it, evidence, comparison.before));
    for Observed { change, new, .. } in observed.iter_mut() {
        let Some(hash) = new_content(change) else { continue };
        let named = named.likeliest_source(&change.path, new.size);
        // Equal content elsewhere in the project may itself be only a copy of what was moved here.
        let is_from_outside = named
            .as_ref()
            .is_some_and(|named| comparison.before.entry(named).is_none() && !named.exists());
        change.source = originals.get(&hash).filter(|_| !is_from_outside).cloned().or(named);
        let source = change.source.as_deref().and_then(|source| comparison.after.entry(source));
        change.equals_source = source.is_some_and(|source| source.state.hash() == Some(hash));
    }

    let removals = Removals::among(observed, comparison, &sources);
    for Observed { change, old, new } in observed {
        if new_content(change).is_none_or(|hash| originals.contains_key(&hash)) {
            continue;
        }
        let is_agents = named_own.source(&change.path).is_some();
        let has_arrived = old.inode != new.inode && !removals.restorable.contains(&new.inode);
        if removals.identities.contains(&new.identity())
            || (removals.has_vanished && !change.transition.from.is_leaf())
            || (has_arrived && !is_agents && came_from_elsewhere(&change.path, comparison))
        {
            change.doubt = Doubt::MaybeMoved;
        }
    }
}

/// The sources that a command's text names, arranged for looking up the source of a written path.
struct NamedSources<'a> {
    /// The source of each destination.
    copied: HashMap<&'a Path, &'a Path>,
    /// The sources that have no destination.
    packed: Vec<&'a Path>,
    packed_by_name: ByName<'a>,
    /// The size of each source that is a file.
    sizes: HashMap<&'a Path, u64>,
    /// The files whose content is not in the snapshot, by their sizes.
    unseen_by_size: HashMap<u64, &'a Path>,
    evidence: &'a Evidence,
    /// The snapshot from before the command.
    before: &'a Snapshot,
}

impl<'a> NamedSources<'a> {
    fn of(sources: &[&'a Source], evidence: &'a Evidence, before: &'a Snapshot) -> Self {
        let copied =
            sources.iter().rev().filter_map(|it| Some((it.destination.as_deref()?, &*it.path)));
        let packed = sources.iter().filter(|it| it.destination.is_none()).map(|it| &*it.path);
        let sizes = sources.iter().filter_map(|it| Some((&*it.path, it.size?)));
        let is_unseen = |path: &Path| before.entry(path).is_none() && !is_new(path, before);
        let mut unseen = Vec::from_iter(sizes.clone().filter(|(path, _)| is_unseen(path)));
        // Of two files with one size, the map keeps the one that is gone.
        unseen.sort_by_cached_key(|(path, _)| !path.exists());
        Self {
            copied: copied.collect(),
            packed: packed.clone().collect(),
            packed_by_name: packed.collect(),
            sizes: sizes.collect(),
            unseen_by_size: unseen.into_iter().map(|(path, size)| (size, path)).collect(),
            evidence,
            before,
        }
    }

    /// The source of the file at `path`, which has `size`. A command can pass content on in ways
    /// that its text does not show. So where the text gives no source, or one of another size, an
    /// unseen source of this size is taken instead.
    fn likeliest_source(&self, path: &Path, size: u64) -> Option<PathBuf> {
        let named = self.earliest_source(path);
        let fits = |named: &Path| self.sizes.get(named).is_none_or(|&it| it == size);
        match self.unseen_by_size.get(&size) {
            Some(&unseen) if !named.as_deref().is_some_and(fits) => Some(unseen.to_owned()),
            _ => named,
        }
    }

    /// The source of `path` that was there before the command. A source that the command made itself
    /// is followed to its own, as in `cp ../a b; mv b c`.
    fn earliest_source(&self, path: &Path) -> Option<PathBuf> {
        let sources = iter::successors(self.source(path), |source| self.source(source));
        sources.take(self.evidence.sources.len()).find(|source| !is_new(source, self.before))
    }

    fn source(&self, path: &Path) -> Option<PathBuf> {
        let copied = path.ancestors().find_map(|destination| {
            let source = self.copied.get(destination)?;
            Some(source.iter().chain(path.strip_prefix(destination).ok()?).collect())
        });
        let any_packed = || {
            self.packed
                .iter()
                .copied()
                .rfind(|&it| it != path)
                .filter(|_| self.evidence.names(path))
        };
        copied.or_else(|| {
            self.packed_by_name.original_of(path).or_else(any_packed).map(Path::to_owned)
        })
    }
}

/// Whether the snapshot from `before` a step shows that nothing was at `path`.
fn is_new(path: &Path, before: &Snapshot) -> bool {
    before.entry(path).is_none() && path.parent().is_some_and(|it| before.covers_folder(it))
}

/// Paths by their file names.
#[derive(Default)]
pub struct ByName<'a>(HashMap<&'a [u8], Vec<&'a Path>>);

impl<'a> ByName<'a> {
    /// Another path whose file name equals the name of `copy`, or is a prefix of it. For the copy
    /// `dev.sqlite.gz`, that may be `dev.sqlite`.
    pub fn original_of(&self, copy: &Path) -> Option<&'a Path> {
        let name = copy.file_name()?.as_encoded_bytes();
        let namesakes = (1..=name.len()).rev().filter_map(|length| self.0.get(&name[..length]));
        namesakes.flatten().copied().find(|&path| path != copy)
    }
}

impl<'a> FromIterator<&'a Path> for ByName<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Path>>(paths: I) -> Self {
        let mut by_name = Self::default();
        for path in paths {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            by_name.0.entry(name).or_default().push(path);
        }
        by_name
    }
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
        change.source = new_content(change).and_then(|hash| originals.get(&hash).cloned());
        change.equals_source = change.source.is_some();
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
        Self {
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
