//! The agent's changes that are still in effect, as the content before and after for each file, for
//! the user to review.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rusqlite::params;

use super::codec::path_bytes;
use super::disk::Disk;
use super::plan::{Hop, Route, Routes};
use super::state::{State, Version};
use super::{Content, Doubt, Error, Journal, Mark, log};

/// Once this much content is loaded, that of further files is [`Content::Unknown`].
const MAX_BYTES: usize = 256 << 20;

/// One file that the agent changed. The difference between `before` and `after` is the agent's
/// work.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Baseline {
    pub path: PathBuf,
    /// The current file with the agent's changes reversed. The user's own edits are therefore on
    /// both sides, except those that overlap the agent's.
    pub before: Content,
    /// The file as it is now.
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
        self.baselines(conversation, since, None)?.collect()
    }

    /// Like [`Self::baseline`], but reads one file at a time, and perhaps `only` some paths.
    pub(crate) fn baselines(
        &self,
        conversation: &str,
        since: Option<Mark>,
        only: Option<&BTreeSet<PathBuf>>,
    ) -> Result<impl Iterator<Item = Result<Baseline, Error>>, Error> {
        self.recover_if_idle()?;
        let since = since.unwrap_or_default();
        let routes = self.store.read(|db| Routes::without_since(db, conversation, since, only))?;
        let (mut disk, mut loaded) = (Disk::new(self), 0);
        let mut baseline = move |path: PathBuf, hops: Vec<Hop>| {
            let now = disk.read(&path);
            let (before, overlap) = self.without(&now, &hops)?;
            let is_same = before.state == now.state && now.state.gap().is_none();
            if is_same || !(before.state.is_leaf() || now.state.is_leaf()) {
                return Ok(None);
            }
            let secret = hops.iter().any(|hop| hop.secret) || self.project.is_secret(&path);
            let doubts = hops.iter().map(|hop| hop.doubt).filter(|&doubt| doubt != Doubt::Kept);
            let doubt = doubts.max().unwrap_or_default();
            let mut load = |version: &Version| match self.content_if_known(&path, version, secret) {
                Ok(Content::File { bytes, .. }) if loaded + bytes.len() > MAX_BYTES => {
                    Ok(Content::Unknown)
                }
                other => other.inspect(|content| {
                    if let Content::File { bytes, .. } = content {
                        loaded += bytes.len();
                    }
                }),
            };
            let (before, after) = (load(&before)?, load(&now)?);
            Ok(Some(Baseline { path, before, after, overlap, doubt }))
        };
        let files = routes.into_iter().map(|(path, route)| (path, file_hops(route)));
        let files = files.filter(|(_, hops)| !hops.is_empty());
        Ok(files.filter_map(move |(path, hops)| baseline(path, hops).transpose()))
    }

    /// What `path` held before and after the conversation's steps since a mark, if they changed it.
    pub fn net_change(
        &self,
        conversation: &str,
        since: Mark,
        path: &Path,
    ) -> Result<Option<[Content; 2]>, Error> {
        let condition = "s.conversation = ? AND c.step > ? AND path = ?";
        let values = params![conversation, since.0, path_bytes(path)];
        let logged = self.store.read(|db| log::changes(db, condition, values))?;
        let Some((first, last)) = logged.first().zip(logged.last()) else { return Ok(None) };
        let secret = logged.iter().any(|it| it.change.secret) || self.project.is_secret(path);
        let content = |state: &State| self.content(path, &state.clone().into(), secret);
        Ok(Some([content(&first.change.transition.from)?, content(&last.change.transition.to)?]))
    }

    /// Merges `hops` into `now`. Returns the result, and whether any hop conflicted.
    fn without(&self, now: &Version, hops: &[Hop]) -> Result<(Version, bool), Error> {
        let merged = hops.iter().try_fold((now.clone(), false), |(version, overlap), hop| {
            let (next, conflict) = self.merge_into(&hop.path, version, &hop.transition)?;
            Ok((next, overlap || conflict))
        });
        match merged {
            Err(Error::MissingCopy(_) | Error::Stale(_)) => Ok((
                hops.last().map_or(State::Absent, |first| first.transition.to.clone()).into(),
                true,
            )),
            merged => merged,
        }
    }
}

/// The hops of a route that take back what the agent did to a file, joined where they can be.
fn file_hops(route: Route) -> Vec<Hop> {
    let is_agents = |hop: &Hop| !hop.doubt.is_exempt() || hop.doubt == Doubt::Kept;
    let mut joined = Vec::<Hop>::new();
    for hop in route.hops.into_iter().filter(|hop| is_agents(hop) && hop.transition.is_of_file()) {
        let unjoined = match joined.last_mut() {
            Some(last) => last.join(hop),
            None => Some(hop),
        };
        joined.extend(unjoined);
    }
    joined
}
