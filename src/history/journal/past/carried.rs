//! Following a file that a rewind has renamed.
//!
//! A rewind that takes back a rename, or makes it again, keeps the edits that came after it. As the
//! past stands, those edits were made under the name that the file has now:
//!
//! ```text
//! as it happened    1 renames a to b,  2 edits b,  a rewind of 1 renames b to a
//! as it stands      2 edits a
//! ```

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use super::{Link, Past};
use crate::history::journal::plan::{Hop, renames};
use crate::history::journal::{Error, StepId, log};

/// For each file that one rewind renamed, its new path by its old one, and its old by its new one.
pub type Counterparts = HashMap<PathBuf, PathBuf>;

impl Past {
    /// The `links` of `path`, without the edits that rewinds have carried off to another name, and
    /// with those that they have brought.
    pub(super) fn with_carried_edits(
        &self,
        path: &Path,
        links: &[Link],
    ) -> Result<Vec<Link>, Error> {
        let (mut rest, mut found) = (links, Vec::new());
        while let Some((link, earlier)) = rest.split_last() {
            let Some(other) = self.counterpart(path, link)? else {
                found.push(link.clone());
                rest = earlier;
                continue;
            };
            let rename = earlier.iter().rposition(|it| it.rewind.is_none() && !it.is_edit());
            rest = &earlier[..rename.map_or(0, |index| index + 1)];
            if link.transition.from.is_absent() {
                let since = rest.last().map(|rename| rename.mark);
                let brought = self.with_trail(&other, |past, trail| {
                    let end = trail.links.partition_point(|it| it.mark < link.mark);
                    past.with_carried_edits(&other, &trail.links[..end])
                })?;
                let brought = brought.into_iter().flatten().rev();
                found.extend(brought.filter(|it| it.is_edit() && Some(it.mark) > since));
            }
        }
        found.reverse();
        Ok(found)
    }

    /// The new path of the file, if the last thing that happened to `path` is a rename by a rewind.
    pub fn carried_to(&self, path: &Path) -> Result<Option<PathBuf>, Error> {
        let last = self.trails.get(path).and_then(|trail| trail.links.last());
        let removal = last.filter(|link| link.transition.to.is_absent());
        removal.map_or(Ok(None), |link| self.counterpart(path, link))
    }

    /// If `link` is one end of a rename by a rewind, the path at the other end.
    fn counterpart(&self, path: &Path, link: &Link) -> Result<Option<PathBuf>, Error> {
        let Some(rewind) = link.rewind.filter(|_| !link.is_edit()) else { return Ok(None) };
        let mut known = self.counterparts.lock();
        if let Entry::Vacant(new) = known.entry(rewind) {
            new.insert(self.find_counterparts(rewind)?);
        }
        Ok(known[&rewind].get(path).cloned())
    }

    fn find_counterparts(&self, rewind: StepId) -> Result<Counterparts, Error> {
        let changes = self.journal.store.read(|db| log::changes(db, "s.id = ?", [rewind]))?;
        let hops =
            changes.into_iter().map(|it| Hop::unlogged(it.change.path, it.change.transition, 0));
        let pairs = renames(&self.journal, hops.collect()).into_iter();
        Ok(pairs.flat_map(|(old, new)| [(old.clone(), new.clone()), (new, old)]).collect())
    }
}
