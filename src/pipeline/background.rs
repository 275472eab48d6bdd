//! Following the processes that the agent's commands left running, so that what they change later
//! is recorded too.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use super::Pipeline;
use crate::history::journal::{Evidence, Lock, Origin};
use crate::process::Meter;
use crate::protocol::Event;
use crate::util::blocking;

/// How often the follower looks whether a scan is due.
const POLL: Duration = Duration::from_millis(100);
/// The time between two scans is at least this, and a hundred times what one takes.
const PERIOD: Duration = Duration::from_secs(2);
/// How long a Belay that is closing waits for another's lock.
const LAST_WAIT: Duration = Duration::from_secs(3);

/// What a command's text tells, and the meter of its processes.
#[derive(Debug, Clone)]
pub struct Tracker {
    pub text: Evidence,
    pub meter: Meter,
}

impl Tracker {
    /// The evidence for the time since this was last asked.
    pub fn take_evidence(&self) -> Evidence {
        self.text.clone().with_writes(self.meter.read())
    }
}

/// The commands of which some process still runs. Clones share the list.
#[derive(Debug, Clone, Default)]
pub struct Background(Arc<Mutex<Vec<Tracker>>>);

impl Background {
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    fn has_ended_process(&self) -> bool {
        self.0.lock().iter().any(|tracker| !tracker.meter.is_running())
    }

    /// The evidence of each since this was last asked.
    pub fn take_evidence(&self) -> Vec<Evidence> {
        self.0.lock().iter().map(Tracker::take_evidence).collect()
    }

    /// The same, for the last time of those that have ended.
    fn take_final_evidence(&self) -> Vec<Evidence> {
        let mut evidence = Vec::new();
        self.0.lock().retain(|tracker| {
            evidence.push(tracker.take_evidence());
            tracker.meter.is_running()
        });
        evidence
    }
}

impl Pipeline {
    /// Follows a command that has left a process running, until that ends.
    pub(super) fn follow(&self, tracker: Tracker) {
        let mut commands = self.background.0.lock();
        commands.push(tracker);
        if commands.len() == 1 {
            tokio::spawn(self.clone().keep_up());
        }
    }

    async fn keep_up(self) {
        let (request, mut due) = (self.journal.catch_up_request(), Instant::now() + PERIOD);
        while !self.background.is_empty() {
            tokio::time::sleep(POLL).await;
            let is_asked = request.exists();
            if is_asked || Instant::now() >= due || self.background.has_ended_process() {
                let began = Instant::now();
                // If a step has the lock, it catches up itself.
                if self.catch_up_if_idle().await {
                    due = Instant::now() + PERIOD.max(began.elapsed() * 100).min(PERIOD * 30);
                    if is_asked {
                        _ = std::fs::remove_file(&request);
                    }
                }
            }
        }
    }

    /// Call it once every process has been ended, on the way out.
    pub async fn catch_up_finally(&self) {
        let deadline = Instant::now() + LAST_WAIT;
        while !self.background.is_empty() && Instant::now() < deadline {
            // A daemon outlives Belay, and what it changes from now on counts as the user's.
            if self.catch_up_if_idle().await {
                _ = self.journal.note_all_ended();
                return;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Tells whether it could take the lock.
    pub(super) async fn catch_up_if_idle(&self) -> bool {
        let journal = self.journal.clone();
        match blocking(move || Ok(journal.try_lock()?)).await {
            Ok(None) => return false,
            Ok(Some(lock)) => _ = self.catch_up(lock).await,
            // The project has moved or its store is unusable, which the next step says.
            Err(_) => self.background.0.lock().clear(),
        }
        true
    }

    /// Records what the processes have changed since the last scan, as part of the latest turn.
    pub(super) async fn catch_up(&self, lock: Lock) -> Result<Lock> {
        let origin = self.turn.lock().as_ref().map(|turn| turn.origin.clone());
        let Some(origin) = origin.filter(|_| !self.background.is_empty()) else { return Ok(lock) };
        let origin =
            Origin { label: "Work of a process that was left running".to_owned(), ..origin };
        let (background, journal) = (self.background.clone(), self.journal.clone());
        let (recorded, lock) = blocking(move || {
            let recorded = lock.catch_up(origin, background.take_final_evidence())?;
            if background.is_empty() {
                journal.note_all_ended()?;
            }
            Ok((recorded, lock))
        })
        .await?;
        for change in self.name_gaps(recorded).await {
            self.link.emit(Event::FileChange(change)).await;
        }
        Ok(lock)
    }
}
