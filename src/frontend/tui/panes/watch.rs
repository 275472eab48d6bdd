//! Deciding which folders are watched, and when files are read again.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::frontend::tui::effect::{Cx, Effect};

/// The tree and git are read this often at most, however busy the disk is.
const RELOAD: Duration = Duration::from_millis(400);

/// How up to date the panes' picture of the disk is.
#[derive(Debug, Default)]
pub struct WatchState {
    is_stale: bool,
    reloaded: Option<Instant>,
    watched: BTreeSet<PathBuf>,
}

impl WatchState {
    /// Notes that files may have changed since they were last read.
    pub fn invalidate(&mut self) {
        self.is_stale = true;
    }

    /// Notes that another tab has had the watcher, so that nothing is watched or up to date.
    pub fn reset(&mut self) {
        *self = Self { is_stale: true, ..Self::default() };
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// When files are to be read again, if they may have changed.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        self.is_stale.then(|| self.reloaded.map_or(now, |last| last + RELOAD))
    }

    /// Whether files are to be read again now. If so, the caller must do that.
    pub fn take_due(&mut self, now: Instant) -> bool {
        let is_due = self.due(now).is_some_and(|due| due <= now);
        if is_due {
            (self.is_stale, self.reloaded) = (false, Some(now));
        }
        is_due
    }

    /// Has the runtime watch the project's root and the `shown` folders, and no others.
    pub fn watch(&mut self, shown: impl Iterator<Item = PathBuf>, cx: &mut Cx) {
        let folders = BTreeSet::from_iter(shown.chain([cx.project.root().to_owned()]));
        if folders != self.watched {
            self.watched.clone_from(&folders);
            cx.push(Effect::Watch(folders));
        }
    }
}
