//! Matching the files that a command wrote with the sources that its text names.

use std::collections::HashMap;
use std::iter;
use std::path::{Path, PathBuf};

use super::new_content;
use crate::history::journal::compare::{Comparison, Observed};
use crate::history::journal::state::Hash;
use crate::history::journal::{Evidence, Source};

/// The sources that a command's text names, arranged for looking up the source of a written path.
pub struct NamedSources<'a> {
    /// The source of each destination.
    copied: HashMap<&'a Path, &'a Path>,
    /// The sources that have no destination.
    packed: Vec<&'a Path>,
    packed_by_name: ByName<'a>,
    /// The size of each source that is a file.
    sizes: HashMap<&'a Path, u64>,
    /// For each size, a source that the snapshots do not cover, with the hash of its content if a
    /// destination shows that.
    outside_by_size: HashMap<u64, (&'a Path, Option<Hash>)>,
    evidence: &'a Evidence,
    comparison: Comparison<'a>,
}

impl<'a> NamedSources<'a> {
    pub fn of(
        sources: &[&'a Source],
        observed: &[Observed],
        evidence: &'a Evidence,
        comparison: Comparison<'a>,
    ) -> Self {
        let copied =
            sources.iter().rev().filter_map(|it| Some((it.destination.as_deref()?, &*it.path)));
        let packed = sources.iter().filter(|it| it.destination.is_none()).map(|it| &*it.path);
        let mut named = Self {
            copied: copied.collect(),
            packed: packed.clone().collect(),
            packed_by_name: packed.collect(),
            sizes: sources.iter().filter_map(|it| Some((&*it.path, it.size?))).collect(),
            outside_by_size: HashMap::new(),
            evidence,
            comparison,
        };
        let written = HashMap::<_, _>::from_iter(observed.iter().map(|it| (&it.change.path, it)));
        for Source { path, destination, size } in sources {
            let is_outside = comparison.before.entry(path).is_none() && !named.is_new(path);
            let Some(size) = size.filter(|_| is_outside) else { continue };
            let copy = destination.as_ref().and_then(|it| written.get(it));
            let hash = copy.filter(|it| it.new.size == size).and_then(|it| new_content(&it.change));
            // Of two sources with one size, one that is gone matters more.
            if !named.outside_by_size.contains_key(&size) || !path.exists() {
                named.outside_by_size.insert(size, (path, hash));
            }
        }
        named
    }

    /// The source of a file that the command wrote.
    ///
    /// A command can pass content on in ways that its text does not show. So where the text gives no
    /// source, or one of another size, a source from outside is taken that has this file's size.
    pub fn likeliest_source(&self, file: &Observed) -> Option<PathBuf> {
        let (named, size) = (self.earliest_source(&file.change.path), file.new.size);
        let fits = |named: &Path| self.sizes.get(named).is_none_or(|&it| it == size);
        let may_equal = |hash: Option<Hash>| hash.is_none() || hash == new_content(&file.change);
        match self.outside_by_size.get(&size) {
            Some(&(outside, hash)) if may_equal(hash) && !named.as_deref().is_some_and(fits) => {
                Some(outside.to_owned())
            }
            _ => named.or_else(|| self.archive_of(file)),
        }
    }

    /// Whether `source` is only one of the files that the command read, as in `cat log; sed -i … a`,
    /// and neither the name nor the size of `file` suggests that it came from there.
    pub fn is_only_read(&self, source: &Path, file: &Observed) -> bool {
        self.packed_by_name.original_of(&file.change.path) != Some(source)
            && self.sizes.get(source) != Some(&file.new.size)
            && self.packed.contains(&source)
    }

    /// The archive from which `file` may have been unpacked. Unpacking gives a file its old mtime.
    fn archive_of(&self, file: &Observed) -> Option<PathBuf> {
        let is_backdated = file.new.modified < self.comparison.began?.start();
        let archive = self.packed.iter().find(|&it| is_backdated && self.sizes.contains_key(it));
        archive.map(|&it| it.to_owned())
    }

    /// The source of `path` that was there before the command. A source that the command made itself
    /// is followed to its own, as in `cp ../a b; mv b c`.
    fn earliest_source(&self, path: &Path) -> Option<PathBuf> {
        let sources = iter::successors(self.source(path), |source| self.source(source));
        sources.take(self.evidence.sources.len()).find(|source| !self.is_new(source))
    }

    pub fn source(&self, path: &Path) -> Option<PathBuf> {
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

    /// Whether the snapshot from before the command shows that nothing was at `path`.
    fn is_new(&self, path: &Path) -> bool {
        let before = self.comparison.before;
        before.entry(path).is_none() && path.parent().is_some_and(|it| before.covers_folder(it))
    }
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
