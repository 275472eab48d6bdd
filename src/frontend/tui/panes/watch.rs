//! Deciding which folders are watched, and when files are read again.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::frontend::tui::effect::{Cx, Effect};

/// The least time from the start of one reading to that of the next, however busy the disk is.
const MIN_PERIOD: Duration = Duration::from_millis(400);
const MAX_PERIOD: Duration = Duration::from_secs(10);

/// How up to date the panes' picture of the disk is.
#[derive(Debug, Default)]
pub struct WatchState {
    /// The reading of the open folders and of the viewer's file.
    pub shown: Reading,
    /// The reading of git's status and of all changed files, which grows with the project.
    pub status: Reading,
    watched: BTreeSet<PathBuf>,
}

/// Something that is read again when files may have changed, but for a twentieth of the time at most.
#[derive(Debug, Default)]
pub struct Reading {
    is_stale: bool,
    started: Option<Instant>,
    /// How long the latest reading took. `None` until it has ended.
    took: Option<Duration>,
}

impl Reading {
    /// When to read again, if files may have changed and the last reading has ended.
    fn due(&self, now: Instant) -> Option<Instant> {
        let after = |started| Some(started + (self.took? * 20).clamp(MIN_PERIOD, MAX_PERIOD));
        self.started.map_or(Some(now), after).filter(|_| self.is_stale)
    }

    /// Whether to read again now. If so, the caller must do that.
    pub fn take_due(&mut self, is_under_way: bool, now: Instant) -> bool {
        if is_under_way {
            return false;
        }
        self.took = self.took.or(self.started.map(|started| now - started));
        let is_due = self.due(now).is_some_and(|due| due <= now);
        if is_due {
            *self = Self { is_stale: false, started: Some(now), took: None };
        }
        is_due
    }
}

impl WatchState {
    /// Notes that files may have changed since they were last read.
    pub fn invalidate(&mut self) {
        (self.shown.is_stale, self.status.is_stale) = (true, true);
    }

    /// Notes that another tab has had the watcher, so that nothing is watched or up to date.
    pub fn reset(&mut self) {
        *self = Self::default();
        self.invalidate();
    }

    pub fn is_stale(&self) -> bool {
        self.shown.is_stale
    }

    /// When something is to be read again.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        self.shown.due(now).into_iter().chain(self.status.due(now)).min()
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
