//! Every command that Belay has started, and the list of those in the background.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::launch::{Plain, Prepared};
use super::spawn::{self, Child};
use super::tree::{EnvMarker, ProcessTree};
use super::watchdog::Watchdog;
use super::{Job, Launch};
use crate::protocol::ProcessId;
use crate::secrets::Redactor;

/// How many logs of long output are kept in the temp folder.
const MAX_LOGS: usize = 20;
/// How many background jobs are listed before ended ones are forgotten, oldest first.
const MAX_LISTED: usize = 16;

/// Starts commands, and makes sure that none outlives Belay. Clones share the list.
#[derive(Debug, Clone)]
pub struct Jobs {
    environment: Arc<[(OsString, OsString)]>,
    redactor: Redactor,
    registry: Arc<Mutex<Registry>>,
    changed: watch::Sender<()>,
}

/// The state that all clones of [`Jobs`] share.
#[derive(Debug, Default)]
struct Registry {
    alive: Vec<ProcessTree>,
    watchdog: Option<Watchdog>,
    /// The logs of jobs that have ended, oldest first.
    logs: VecDeque<PathBuf>,
    background: BTreeMap<ProcessId, Job>,
    last_id: u32,
}

impl Jobs {
    /// Creates an empty list. Commands get `environment`, and inherit no variable from Belay.
    pub fn new(environment: Vec<(OsString, OsString)>) -> Self {
        Self {
            environment: environment.into(),
            redactor: Redactor::default(),
            registry: Arc::default(),
            changed: watch::Sender::new(()),
        }
    }

    /// Sets the redactor that all output passes through before it is cut or logged.
    pub fn with_redactor(self, redactor: Redactor) -> Self {
        Self { redactor, ..self }
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    pub fn environment(&self) -> &[(OsString, OsString)] {
        &self.environment
    }

    /// Starts a command in the foreground.
    pub fn start(&self, launch: Launch) -> io::Result<Job> {
        self.start_with(launch, |_| {})
    }

    /// Starts a command on a terminal of its own, under a new id or in place of an earlier job.
    pub fn start_in_background(
        &self,
        launch: Launch,
        id: Option<ProcessId>,
    ) -> io::Result<(ProcessId, Job)> {
        let job = self.start_with(Launch { terminal: true, ..launch }, Job::go_to_background)?;
        Ok((self.add_to_background(job.clone(), id), job))
    }

    /// Starts a command, and calls `prepare` on its job before any output is read.
    fn start_with(&self, launch: Launch, prepare: impl FnOnce(&Job)) -> io::Result<Job> {
        let (command, channel) = launch.connect(&self.environment)?;
        self.spawn(launch, command, channel, None, prepare)
    }

    pub(super) fn spawn(
        &self,
        mut launch: Launch,
        command: Prepared,
        channel: OwnedFd,
        marker: Option<EnvMarker>,
        prepare: impl FnOnce(&Job),
    ) -> io::Result<Job> {
        let started = super::now();
        let (child, tree) = self.registry.lock().spawn(command, marker)?;
        let meter = launch.meter.take();
        let job = Job::new(launch, tree, channel, self.redactor.clone(), self.changed.clone())?;
        meter.inspect(|meter| meter.follow(&job, started));
        job.launch().loopback.as_ref().inspect(|loopback| loopback.follow(&job));
        prepare(&job);

        let (registry, running) = (self.registry.clone(), job.clone());
        tokio::spawn(async move {
            let exit = running.read_to_end(child).await;
            let mut registry = registry.lock();
            registry.release(running.tree());
            registry.keep_log(running.log_path());
            running.close(exit);
        });
        Ok(job)
    }

    /// Lets a job that was started in the foreground go on in the background.
    pub fn move_to_background(&self, job: &Job) -> ProcessId {
        job.go_to_background();
        self.add_to_background(job.clone(), None)
    }

    /// Lists `job` under `id`, or under a new id if that is `None`.
    fn add_to_background(&self, job: Job, id: Option<ProcessId>) -> ProcessId {
        let mut registry = self.registry.lock();
        registry.last_id += u32::from(id.is_none());
        let id = id.unwrap_or(ProcessId(registry.last_id));
        let excess = (registry.background.len() + 1).saturating_sub(MAX_LISTED);
        registry
            .background
            .extract_if(.., |_, job| job.ended().is_some())
            .take(excess)
            .for_each(drop);
        registry.background.insert(id, job);
        self.changed.send_replace(());
        id
    }

    /// Removes a job from the background list, without stopping it.
    pub fn forget(&self, id: ProcessId) {
        self.registry.lock().background.remove(&id);
        self.changed.send_replace(());
    }

    /// The background jobs, oldest first, including those that have ended.
    pub fn background(&self) -> Vec<(ProcessId, Job)> {
        self.registry.lock().background.iter().map(|(&id, job)| (id, job.clone())).collect()
    }

    pub fn get(&self, id: ProcessId) -> Option<Job> {
        self.registry.lock().background.get(&id).cloned()
    }

    /// A receiver that is woken whenever a background job starts, prints or ends.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Whether `path` is the log of a command's long output.
    pub fn has_log(&self, path: &Path) -> bool {
        let registry = self.registry.lock();
        registry.logs.iter().any(|log| log == path)
            || registry.background.values().any(|job| job.log_path().is_some_and(|log| log == path))
    }

    /// Ends everything that is still running, and removes the logs.
    pub async fn end_all(&self) {
        let alive = self.registry.lock().alive.clone();
        futures::future::join_all(alive.iter().map(|tree| tree.end())).await;
        let mut registry = self.registry.lock();
        alive.into_iter().for_each(|tree| registry.release(tree));
        let running = registry.background.values().filter_map(Job::log_path);
        running.chain(registry.logs.clone()).for_each(|log| _ = std::fs::remove_file(log));
    }
}

impl Registry {
    fn spawn(
        &mut self,
        command: Prepared,
        marker: Option<EnvMarker>,
    ) -> io::Result<(Child, ProcessTree)> {
        let spawned = self.start_watched(command, marker).map(|child| {
            let tree = ProcessTree { leader: child.pid, marker, started: Instant::now() };
            (child, tree)
        });
        self.alive.extend(spawned.as_ref().map(|&(_, tree)| tree));
        // The watchdog is updated after a failure too, because it is told of a child before the
        // exec that may fail.
        self.update_watchdog();
        spawned
    }

    /// Starts a process that the watchdog knows of from its first moment.
    fn start_watched(
        &mut self,
        Prepared { mut command, plain }: Prepared,
        marker: Option<EnvMarker>,
    ) -> io::Result<Child> {
        if !self.watchdog.as_mut().is_some_and(Watchdog::is_alive) {
            self.watchdog = Watchdog::start().ok();
        }
        if let Some(Plain { output, marker }) = plain {
            self.watchdog.iter_mut().for_each(|watchdog| watchdog.expect_marked(marker));
            if let Some(child) = spawn::without_fork(command.as_std(), output.as_fd()) {
                return Ok(child);
            }
        }
        if let Some(watchdog) = &self.watchdog {
            watchdog.expect(&mut command, marker)?;
        }
        spawn::by_forking(command)
    }

    fn release(&mut self, tree: ProcessTree) {
        self.alive.retain(|&other| other != tree);
        self.update_watchdog();
    }

    fn update_watchdog(&mut self) {
        if let Some(watchdog) = &mut self.watchdog {
            watchdog.watch(self.alive.iter().copied());
        }
    }

    /// Records the log of a job that has ended, and deletes the oldest logs beyond [`MAX_LOGS`].
    fn keep_log(&mut self, log: Option<PathBuf>) {
        self.logs.extend(log);
        for old in self.logs.drain(..self.logs.len().saturating_sub(MAX_LOGS)) {
            _ = std::fs::remove_file(old);
        }
    }
}
