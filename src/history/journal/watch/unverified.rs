//! The commands that only the watcher has followed. Any of them may have written without an event.

use std::ops::Range;

use crate::history::journal::Origin;
use crate::history::journal::clock::Clock;
use crate::history::journal::compare::Observed;
use crate::process::{self, Nanos, WriteLog};

/// The commands since the last full scan.
#[derive(Debug, Clone)]
pub struct Unverified {
    /// The origin of the first.
    pub origin: Origin,
    /// The times that a file can have if one of them wrote it.
    periods: Vec<Range<Nanos>>,
}

impl Unverified {
    pub fn new(origin: Origin) -> Self {
        Self { origin, periods: Vec::new() }
    }

    /// Adds a command that has just ended.
    pub fn add(&mut self, began: &Clock, writes: &WriteLog) {
        let (start, end) = (began.start(), process::now());
        let clip = |it: Range<Nanos>| (it.start - Clock::LAG).max(start)..it.end.min(end);
        self.periods.extend(writes.periods().map(clip));
    }

    /// Whether a file was written in place while one of the commands was writing.
    pub fn may_have_made(&self, change: &Observed) -> bool {
        change.is_in_place() && self.periods.iter().any(|it| it.contains(&change.new.changed))
    }
}
