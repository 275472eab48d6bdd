//! The agent's changes as they stand, for review.

use std::path::{Path, PathBuf};

use super::disk::Disk;
use super::goal::{Route, Routes};
use super::state::{State, Version};
use super::{Content, Doubt, Error, Journal, Mark};

/// Once this much content is loaded, that of further files is [`Content::Unknown`].
const MAX_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Baseline {
    pub path: PathBuf,
    /// The file now with the agent's changes reversed, so that the user's own edits are on both
    /// sides, but for those that overlap.
    pub before: Content,
    pub after: Content,
    /// Whether a later edit lies within the agent's change, and so shows as part of it.
    pub overlap: bool,
    pub doubt: Doubt,
}

impl Journal {
    /// Each file or link that differs because of the conversation's actions after `since`.
    pub fn baseline(
        &self,
        conversation: &str,
        since: Option<Mark>,
    ) -> Result<Vec<Baseline>, Error> {
        self.recover_if_idle()?;
        let since = since.unwrap_or_default();
        let routes = self.store.read(|db| Routes::without_since(db, conversation, since))?;
        let (mut disk, mut loaded, mut baselines) = (Disk::new(self), 0, Vec::new());
        for (path, route) in routes.paths {
            let now = disk.look(&path);
            let (before, overlap) = self.without(&path, &now, &route)?;
            let is_same = before.state == now.state && now.state.gap().is_none();
            if is_same || !(before.state.is_leaf() || now.state.is_leaf()) {
                continue;
            }
            let mut load = |version: &Version| match self.content(&path, version) {
                Ok(Content::File { bytes, .. }) if loaded + bytes.len() > MAX_BYTES => {
                    Ok(Content::Unknown)
                }
                Err(Error::MissingCopy(_)) => Ok(Content::Unknown),
                other => other.inspect(|content| {
                    if let Content::File { bytes, .. } = content {
                        loaded += bytes.len();
                    }
                }),
            };
            let (before, after) = (load(&before)?, load(&now)?);
            baselines.push(Baseline { path, before, after, overlap, doubt: route.doubt });
        }
        Ok(baselines)
    }

    fn without(&self, path: &Path, now: &Version, route: &Route) -> Result<(Version, bool), Error> {
        match self.follow(path, now.clone(), &route.transitions) {
            Err(Error::MissingCopy(_)) => {
                let first =
                    route.transitions.last().map_or(State::Absent, |first| first.to.clone());
                Ok((first.into(), true))
            }
            merged => merged,
        }
    }
}
