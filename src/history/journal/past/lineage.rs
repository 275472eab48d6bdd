//! Working out a path's lineage from its trail.
//!
//! The walk starts at the disk, and reverses each link that is in effect, newest first. That takes a
//! merge only where a later rewind has changed the file.

use std::path::Path;

use super::trail::{Link, Trail};
use super::{Delta, Past, Revised};
use crate::history::journal::state::{State, Transition, Version};
use crate::history::journal::{Error, GapReason, merge};

impl Past {
    /// The revisions that have made `path` what it is, oldest first. Each starts from the version at
    /// which the one before it ends.
    pub fn lineage(&self, path: &Path) -> Result<Vec<Revised>, Error> {
        let Some(trail) = self.trails.get(path) else { return Ok(Vec::new()) };
        Ok(self.walk(path, trail, &self.with_carried_edits(path, &trail.links)?)?.0)
    }

    /// The lineage that the last `links` of a trail make, and the version from which it starts.
    fn walk(
        &self,
        path: &Path,
        trail: &Trail,
        links: &[Link],
    ) -> Result<(Vec<Revised>, Version), Error> {
        let (mut version, mut lineage) = (trail.now.clone(), Vec::<Revised>::new());
        for link in links.iter().rev() {
            let Some(revision) = link.revision else { continue };
            let before = match link.in_effect {
                true => self.reversed(path, trail, &version, link)?,
                // The user had undone the change by hand before a rewind took it out of effect, so the
                // two cancel out.
                false
                    if version.state == link.transition.to
                        && lineage.last().is_some_and(Revised::is_users) =>
                {
                    trail.version(&link.transition.from)
                }
                false => continue,
            };
            let to = std::mem::replace(&mut version, before.clone());
            match lineage.last_mut().filter(|later| later.revision == revision || !link.in_effect) {
                Some(later) => later.delta.from = before,
                None => {
                    let delta = Delta {
                        path: path.to_owned(),
                        from: before,
                        to,
                        is_secret: trail.is_secret,
                    };
                    lineage.push(Revised {
                        revision,
                        mark: link.mark,
                        delta,
                        follows_git: link.follows_git,
                    });
                }
            }
            lineage.pop_if(|it| it.delta.transition().is_context());
        }
        lineage.reverse();
        Ok((lineage, version))
    }

    /// `version` without the change of `link`.
    fn reversed(
        &self,
        path: &Path,
        trail: &Trail,
        version: &Version,
        link: &Link,
    ) -> Result<Version, Error> {
        let Transition { from, to } = &link.transition;
        let merged = if version.state != *to {
            self.journal.merge_into(path, version.clone(), &link.transition.reversed())
        } else if let Some((renamed, arrived)) = self.renamed_version(path, link)? {
            self.journal.merge_into(path, renamed, &Transition { from: arrived, to: from.clone() })
        } else {
            return Ok(trail.version(from));
        };
        match merged {
            Ok((_, true)) if from.is_leaf() && to.is_leaf() => {
                self.reversed_around_conflicts(path, trail, version, link)
            }
            Ok((merged, _)) => Ok(merged),
            Err(Error::MissingCopy(_)) => Ok(State::Uncaptured(GapReason::Lost).into()),
            Err(error) => Err(error),
        }
    }

    /// Reverses what is left of an edit, after a rewind has overwritten some of its lines.
    fn reversed_around_conflicts(
        &self,
        path: &Path,
        trail: &Trail,
        version: &Version,
        link: &Link,
    ) -> Result<Version, Error> {
        let load = |state| self.journal.load(path, &trail.version(state));
        let (Transition { from, to }, now) = (&link.transition, self.journal.load(path, version)?);
        Ok(match (&version.state, load(to)?, load(from)?, now) {
            (&State::File { mode, .. }, Some(to), Some(from), Some(now)) => {
                Version::in_memory(merge(&to, &from, &now).bytes, mode)
            }
            _ => version.clone(),
        })
    }

    /// If `link` renames the file away, and a rewind of one part may since have changed it under its
    /// new name: its version right after the rename as the past stands, and as it happened.
    fn renamed_version(&self, path: &Path, link: &Link) -> Result<Option<(Version, State)>, Error> {
        let may_differ = link.transition.to.is_absent() && link.mark < self.last_partial_rewind;
        let Some(revision) = link.revision.filter(|_| may_differ) else { return Ok(None) };
        let renames = self.renames(revision)?;
        let Some(new) = renames.get(path) else { return Ok(None) };
        let is_arrival =
            |it: &Link| it.revision == Some(revision) && it.transition.from.is_absent();
        let versions = self.with_trail(new, |past, trail| {
            let links = past.with_carried_edits(new, &trail.links)?;
            let Some(arrival) = links.iter().position(is_arrival) else { return Ok(None) };
            let (_, version) = past.walk(new, trail, &links[arrival + 1..])?;
            Ok(version.state.is_leaf().then(|| (version, links[arrival].transition.to.clone())))
        })?;
        Ok(versions.flatten())
    }
}
