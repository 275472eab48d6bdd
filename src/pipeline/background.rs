//! Tracking what commands write, both while they run and after they have left a process running.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::history::journal::Evidence;
use crate::process::Meter;

/// Gathers the evidence by which the journal tells one command's changes from the user's own.
#[derive(Debug, Clone)]
pub struct Tracker {
    /// What the command's text says that it will change.
    pub text: Evidence,
    /// Counts what the command's processes write.
    pub meter: Meter,
    /// Whether the command waits for another conversation that is changing the project. If not, it
    /// runs beside that one, and is no step of its own.
    pub waits: bool,
}

impl Tracker {
    /// The evidence for the time since the last call.
    pub fn take_evidence(&self) -> Evidence {
        self.text.clone().with_writes(self.meter.read())
    }
}

/// The trackers of the commands that have left a process running. Clones share the list.
#[derive(Debug, Clone, Default)]
pub struct Background(Arc<Mutex<Vec<Tracker>>>);

impl Background {
    /// Adds a tracker, and returns whether the list was empty before.
    pub fn add(&self, tracker: Tracker) -> bool {
        let mut trackers = self.0.lock();
        trackers.push(tracker);
        trackers.len() == 1
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn has_ended_process(&self) -> bool {
        self.0.lock().iter().any(|tracker| !tracker.meter.is_running())
    }

    /// Each command's evidence for the time since the last call.
    pub fn take_evidence(&self) -> Vec<Evidence> {
        self.0.lock().iter().map(Tracker::take_evidence).collect()
    }

    /// Like [`Self::take_evidence`], but also drops the commands whose processes have all ended.
    pub fn take_evidence_and_prune(&self) -> Vec<Evidence> {
        let mut evidence = Vec::new();
        self.0.lock().retain(|tracker| {
            evidence.push(tracker.take_evidence());
            tracker.meter.is_running()
        });
        evidence
    }
}
