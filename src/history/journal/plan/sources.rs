//! Telling whether the source of a copy has been replaced, so that the copy may be the last one.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::Hop;
use super::last_copies::line_hashes;
use super::simulation::Target;
use crate::history::journal::Journal;
use crate::history::journal::log::Original;
use crate::history::journal::stamp::Stamp;
use crate::history::journal::state::{Hash, Version};

/// Compares copies with their sources. It keeps the source that it read last, which often has many
/// copies.
#[derive(Clone)]
pub struct Sources<'a> {
    journal: &'a Journal,
    last: Option<Loaded>,
}

#[derive(Clone)]
struct Loaded {
    path: PathBuf,
    hash: Option<Hash>,
    lines: HashSet<Hash>,
}

impl<'a> Sources<'a> {
    pub fn new(journal: &'a Journal) -> Self {
        Self { journal, last: None }
    }

    /// Whether a `source` of the content that `hop` removes has changed since the step, and lacks
    /// over half the lines of that content. A source that lacks fewer counts as edited. A file too
    /// large to compare counts as replaced.
    ///
    /// `targets` are the paths of the rewind, as the hops before this one have left them.
    pub fn is_replaced(
        &mut self,
        source: &Original,
        hop: &Hop,
        targets: &BTreeMap<PathBuf, Target>,
    ) -> bool {
        let Original { path: source, version: Some(version) } = source else { return false };
        let (journal, copy, version) = (self.journal, &hop.transition.from, *version);
        let is_intact = |hash: Option<Hash>| hash == Some(version) || hash == copy.hash();
        let now = match (targets.get(source), source.canonicalize()) {
            (Some(target), _) if is_intact(target.version.state.hash()) => return false,
            (Some(target), _) => self.load(source, Some(&target.version)),
            (None, Ok(real)) if Stamp::at(&real).map(Stamp::digest) == Some(version) => {
                return false;
            }
            // A link to a path of the rewind, such as to the copy itself, is no second copy.
            (None, Ok(real)) if !targets.contains_key(&real) => self.load(&real, None),
            (None, _) => return true,
        };
        let is_missed =
            |copied: HashSet<_>| copied.difference(&now.lines).count() * 2 > copied.len();
        let copied = || journal.load(&hop.path, &copy.clone().into()).ok().flatten();
        !is_intact(now.hash) && copied().is_none_or(|bytes| is_missed(line_hashes(&bytes)))
    }

    /// The `simulated` version of `path`, or else the one on the disk.
    fn load(&mut self, path: &Path, simulated: Option<&Version>) -> &Loaded {
        let is_stale = |last: &mut Loaded| {
            last.path != path || simulated.is_some_and(|it| it.state.hash() != last.hash)
        };
        self.last.take_if(is_stale);
        self.last.get_or_insert_with(|| {
            let version = simulated.cloned().unwrap_or_else(|| self.journal.read_path(path));
            let (hash, lines) = (version.state.hash(), self.journal.lines(path, &version));
            Loaded { path: path.to_owned(), hash, lines }
        })
    }
}
