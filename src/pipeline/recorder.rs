//! The snapshots around an action, which make it a step that can be rewound.
//!
//! Every change that the agent makes to files goes through the [`Recorder`], which is therefore also
//! what sends `Event::FileChange`. A command may leave a process running that goes on writing after
//! its step has ended. The recorder then scans the project now and then, and records those changes as
//! further steps of the latest turn.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::background::{Background, Tracker};
use super::gate::{self, Effects};
use super::{NotRun, User};
use crate::history::conversation::HeadWatch;
use crate::history::journal::{
    Coverage, Evidence, Extent, Gap, Journal, Lock, OpenStep, Origin, Reach, Recorded, Scope,
    Uncovered,
};
use crate::history::rewind::{History, describe_gaps};
use crate::process::{self, Jobs, Meter, WriteLog};
use crate::project::{Project, ProjectPath};
use crate::protocol::{Activity, Bytes, Event, FileChange, Holder};
use crate::tools::{Change, Outcome, Services};
use crate::util::blocking;

/// How often the recorder looks whether a scan for background changes is due.
const POLL: Duration = Duration::from_millis(100);
/// The least time between two such scans. It grows to a hundred times what one scan takes.
const SCAN_PERIOD: Duration = Duration::from_secs(2);
/// How long the holder of the lock gets to say who it is, before the user is told of the wait anyway.
const UNNAMED_WAIT: Duration = Duration::from_millis(500);
/// How long a command that cannot write keeps its step, and so holds up other conversations' writes.
const READER_HOLD: Duration = Duration::from_secs(1);
/// How long a Belay that is closing waits for another one's lock.
const LAST_WAIT: Duration = Duration::from_secs(3);
/// For how long after its start the scan of a turn can hold up that turn's first step.
const SCAN_WAIT: Duration = Duration::from_millis(500);

/// What the user is told of something that may have written outside any step.
pub const UNRECORDED: &str = "Another conversation was changing the project, so rewind does not cover anything that this changed.";

/// Records actions in the journal. Clones share all state.
#[derive(Debug, Clone)]
pub struct Recorder {
    journal: Journal,
    project: Arc<Project>,
    jobs: Jobs,
    user: User,
    /// What the first snapshot found that rewind can cover.
    coverage: Arc<OnceCell<Coverage>>,
    background: Background,
    turn: Arc<Mutex<Option<CurrentTurn>>>,
    scan: Arc<Mutex<Option<TurnScan>>>,
    /// The paths that have changed since [`Self::start_listing_changes`], if that was called.
    changed: Arc<Mutex<Option<Vec<PathBuf>>>>,
}

/// The turn that the agent is in, or was in last.
#[derive(Debug, Clone)]
pub struct CurrentTurn {
    /// Changes by background processes are recorded under this origin.
    pub origin: Origin,
    /// Tells whether another terminal has rewound the conversation.
    pub head: HeadWatch,
    /// Tells which conversation holds the project's lock.
    pub history: History,
}

/// The scan at the start of a turn.
#[derive(Debug, Clone)]
struct TurnScan {
    turn: Option<i64>,
    ended: CancellationToken,
    deadline: tokio::time::Instant,
}

/// The kind of action that a step records.
pub(super) enum Recording {
    /// A file tool. By `expected`, the content that it means to write, its write is recognised after
    /// a crash.
    Files {
        paths: Vec<PathBuf>,
        expected: Vec<(ProjectPath, Bytes)>,
    },
    Command(Tracker),
    /// A call to a server, of which nothing is known but how long it takes.
    Request,
}

/// What came of asking for the project's lock, or for a step, which holds that lock.
pub enum Claim<T> {
    Granted(T),
    /// Another conversation has the lock, and the caller chose not to wait.
    Busy,
    /// The user stopped the work.
    Stopped,
}

impl Recorder {
    pub(super) fn new(journal: Journal, services: &Services, user: User) -> Self {
        Self {
            journal,
            project: services.project.clone(),
            jobs: services.jobs.clone(),
            user,
            coverage: Arc::default(),
            background: Background::default(),
            turn: Arc::default(),
            scan: Arc::default(),
            changed: Arc::default(),
        }
    }

    pub(super) fn journal(&self) -> &Journal {
        &self.journal
    }

    /// The origin that background changes are recorded under, once there is one.
    pub(super) fn current_origin(&self) -> Option<Origin> {
        self.turn.lock().as_ref().map(|turn| turn.origin.clone())
    }

    pub fn set_turn(&self, turn: CurrentTurn) {
        *self.turn.lock() = Some(turn);
    }

    pub fn start_listing_changes(&self) {
        *self.changed.lock() = Some(Vec::new());
    }

    /// The paths that have changed since [`Self::start_listing_changes`], in order and with repeats.
    pub fn finish_listing_changes(&self) -> Vec<PathBuf> {
        self.changed.lock().take().unwrap_or_default()
    }

    pub(super) fn has_first_snapshot(&self) -> bool {
        self.coverage.initialized()
    }

    /// Starts to scan the project, unless that was done in this turn. The scan notes what the user has
    /// changed since the last one. It is not waited for, so that it runs while the model thinks.
    pub fn start_scan_of_turn(&self) {
        let turn = self.current_origin().map(|origin| origin.turn);
        let mut scan = self.scan.lock();
        if scan.as_ref().is_none_or(|scan| scan.turn != turn) {
            let (recorder, ended) = (self.clone(), CancellationToken::new());
            let guard = ended.clone().drop_guard();
            *scan =
                Some(TurnScan { turn, ended, deadline: tokio::time::Instant::now() + SCAN_WAIT });
            tokio::spawn(async move {
                let _ended = guard;
                match recorder.has_first_snapshot() {
                    true => recorder.refresh(Extent::Full).await,
                    false => _ = recorder.first_snapshot().await,
                }
            });
        }
    }

    /// Gives the scan of this turn a moment to end, so that it sees the files before the turn changes them.
    async fn wait_for_scan_of_turn(&self) {
        let scan = self.scan.lock().clone();
        if let Some(TurnScan { ended, deadline, .. }) = scan {
            _ = tokio::time::timeout_at(deadline, ended.cancelled()).await;
        }
    }

    async fn first_snapshot(&self) -> &Coverage {
        let snapshot = async || {
            let journal = self.journal.clone();
            let warmed = blocking(move || Ok(journal.warm()?)).await;
            warmed.unwrap_or_else(|error| Coverage::FileToolsOnly(format!("{error:#}")))
        };
        self.coverage.get_or_init(snapshot).await
    }

    /// Waits for the first snapshot. Returns a caution if rewind cannot cover commands here at all.
    pub(super) async fn coverage_caution(&self) -> Result<Option<String>, NotRun> {
        match self.user.interrupts.unless_cancelled(self.first_snapshot()).await {
            None => Err(Outcome::interrupted().into()),
            Some(Coverage::Whole) => Ok(None),
            Some(Coverage::FileToolsOnly(why)) => {
                let caution = format!("Rewind cannot take back what commands change here: {why}");
                self.user.events.notice_once(&caution).await;
                Ok(Some(caution))
            }
        }
    }

    /// What the text of a command says that it will change, if it is run in `folder`.
    pub(super) fn effects(&self, line: &str, folder: &Path) -> Effects {
        Effects::of(line, folder, process::variable(self.jobs.environment(), "HOME"))
    }

    /// Prepares to track a command that is about to start. Its launch must be given the meter.
    pub fn track(&self, line: &str, folder: &Path) -> Tracker {
        let text = self.evidence(line, folder);
        Tracker { waits: text.may_write(), text, meter: Meter::default() }
    }

    /// What the text of a command says that it will change, as the journal takes it.
    pub(super) fn evidence(&self, line: &str, folder: &Path) -> Evidence {
        let evidence = self.effects(line, folder).into_evidence();
        match evidence.may_write() && gate::only_reads(line, folder, &self.project) {
            true => Evidence { reach: Reach::Nothing, ..evidence },
            false => evidence,
        }
    }

    /// The evidence of the processes that are still running, for the time since it was last taken.
    pub fn take_background_evidence(&self) -> Vec<Evidence> {
        self.background.take_evidence()
    }

    /// Takes a new snapshot, so that [`Journal::uncovered`] describes the present.
    pub(super) async fn refresh(&self, extent: Extent) {
        // A new snapshot would hide the changes that are yet to be recorded.
        if !self.is_behind() || self.catch_up_if_idle(extent).await {
            let journal = self.journal.clone();
            let warmed = blocking(move || Ok(journal.refresh(extent)?));
            // If this fails, so does the step that follows, and that says why.
            _ = self.user.interrupts.unless_cancelled(warmed).await;
        }
    }

    /// A caution that names the files in `uncovered`, if there are any.
    pub(super) fn describe_uncovered(&self, uncovered: &[Uncovered]) -> Option<String> {
        let gaps = Vec::from_iter(uncovered.iter().map(Gap::from));
        describe_gaps(&gaps, &self.project).map(|gaps| format!("Rewind cannot bring back {gaps}"))
    }

    /// Makes changes that need no further consent, as one step. The scratch folder is not recorded.
    pub async fn apply(&self, changes: Vec<Change>, origin: Origin) -> Outcome {
        let is_recorded = |path: &Path| !self.project.is_scratch(path);
        let paths = changes.iter().flat_map(Change::paths).filter(|path| is_recorded(path));
        let paths = Vec::from_iter(paths.map(PathBuf::from));
        let writes = changes.iter().filter_map(Change::as_write).filter(|it| is_recorded(&it.path));
        let expected = writes.map(|write| (write.path.clone(), write.after.clone())).collect();
        let project = self.project.clone();
        let work = blocking(move || Change::apply_all(&changes, &project));
        if paths.is_empty() {
            return work.await.unwrap_or_else(|error| Outcome::error(&error));
        }
        self.record(origin, Recording::Files { paths, expected }, work).await
    }

    /// Runs `work` between two snapshots. If the first cannot be saved, nothing runs.
    pub(super) async fn record(
        &self,
        origin: Origin,
        recording: Recording,
        work: impl Future<Output = Result<Outcome>>,
    ) -> Outcome {
        let (scope, expected) = match &recording {
            Recording::Files { paths, expected } => (Scope::Paths(paths.clone()), expected.clone()),
            Recording::Command(_) | Recording::Request => (Scope::Tree, Vec::new()),
        };
        let mut work = pin!(async {
            match self.user.interrupts.is_cancelled() {
                true => Outcome::interrupted(),
                false => work.await.unwrap_or_else(|error| Outcome::error(&error)),
            }
        });
        if let Recording::Command(tracker) = &recording {
            self.journal.recheck(&tracker.text.targets);
        }
        let waits = !matches!(recording, Recording::Command(Tracker { waits: false, .. }));
        let mut step = match self.begin_step(origin, scope, expected, waits).await {
            Ok(Claim::Granted(step)) => step,
            Ok(Claim::Busy) => return self.run_unrecorded(&recording, work).await,
            Ok(Claim::Stopped) => return Outcome::interrupted(),
            Err(error) => return Outcome::error(&error),
        };
        let began = process::now();
        let mut outcome = match &recording {
            Recording::Command(tracker) if !tracker.text.may_write() => {
                let Ok(outcome) = tokio::time::timeout(READER_HOLD, &mut work).await else {
                    step.set_evidence(tracker.take_evidence(), self.background.take_evidence());
                    return tokio::join!(
                        self.finish_step(step),
                        self.run_unrecorded(&recording, work)
                    )
                    .1;
                };
                outcome
            }
            _ => work.await,
        };
        match recording {
            Recording::Files { .. } => {}
            Recording::Request => {
                let own = Evidence::default().with_writes(WriteLog::unknown(began..process::now()));
                step.set_evidence(own, self.background.take_evidence());
            }
            Recording::Command(tracker) => {
                step.set_evidence(tracker.take_evidence(), self.background.take_evidence());
                if self.follow_if_running(tracker) {
                    step.note_running();
                }
            }
        }
        outcome.changes = self.finish_step(step).await;
        outcome
    }

    /// Goes on recording the changes of a command, if it has left a process running. Returns whether it has.
    fn follow_if_running(&self, tracker: Tracker) -> bool {
        let is_running = tracker.meter.is_running();
        if is_running && self.background.add(tracker) {
            tokio::spawn(self.clone().record_background_periodically());
        }
        is_running
    }

    /// Runs `work` outside any step. What a command writes is announced to the journal, so that a step of
    /// another conversation does not record those changes as its own.
    async fn run_unrecorded(
        &self,
        recording: &Recording,
        work: impl Future<Output = Outcome>,
    ) -> Outcome {
        let outcome = work.await;
        self.jobs.redactor().refresh_async().await;
        if let Recording::Command(tracker) = recording {
            self.journal.announce(&tracker.take_evidence());
            if tracker.text.may_write() {
                self.user.events.notice_once(&format!("A hook has run. {UNRECORDED}")).await;
                self.follow_if_running(tracker.clone());
            }
        }
        outcome
    }

    /// Begins a step in which another agent may change anything. Unless the caller `waits`, there is
    /// no step while another conversation has one.
    pub async fn begin_external_step(
        &self,
        origin: Origin,
        waits: bool,
    ) -> Result<Claim<OpenStep>> {
        match self.coverage_caution().await {
            Ok(_) => self.begin_step(origin, Scope::Tree, Vec::new(), waits).await,
            Err(_interrupted) => Ok(Claim::Stopped),
        }
    }

    async fn begin_step(
        &self,
        origin: Origin,
        scope: Scope,
        expected: Vec<(ProjectPath, Bytes)>,
        waits: bool,
    ) -> Result<Claim<OpenStep>> {
        let begin = async {
            self.wait_for_scan_of_turn().await;
            let lock = match self.claim_lock(waits).await? {
                Claim::Granted(lock) => self.catch_up(lock, Extent::Changed).await?,
                Claim::Busy => return Ok(Claim::Busy),
                Claim::Stopped => return Ok(Claim::Stopped),
            };
            let head = self.turn.lock().as_ref().map(|turn| turn.head.clone());
            let interrupts = self.user.interrupts.clone();
            blocking(move || {
                // Another terminal may have rewound the turn during a review or the wait for the lock.
                if let Some(head) = head
                    && head.has_moved()?
                {
                    interrupts.cancel();
                    return Ok(Claim::Stopped);
                }
                let step = lock.begin(origin, scope)?;
                expected.iter().try_for_each(|(path, bytes)| step.expect(path, bytes))?;
                Ok(Claim::Granted(step))
            })
            .await
        };
        begin.await.context("nothing was done, as rewind could not save the old state")
    }

    /// Ends a step and begins the next without releasing the lock. Returns the first one's changes.
    pub async fn split_step(&self, step: OpenStep) -> Result<(Vec<FileChange>, OpenStep)> {
        let split = blocking(move || Ok(step.split()?)).await;
        let (recorded, next) = split.context("rewind could not record the agent's work")?;
        Ok((self.announce(recorded).await, next))
    }

    /// Ends a step, and returns its changes. The redactor learns the secrets that a command has written.
    pub async fn finish_step(&self, step: OpenStep) -> Vec<FileChange> {
        let (journal, redactor) = (self.journal.clone(), self.jobs.redactor().clone());
        let finish = move || {
            let (spans_project, recorded) = (step.spans_project(), step.finish());
            if spans_project {
                let changed = recorded.is_ok().then(|| journal.take_changed_folders());
                redactor.refresh_in(changed.flatten().as_ref());
            }
            Ok(recorded?)
        };
        match blocking(finish).await {
            Ok(recorded) => self.announce(recorded).await,
            Err(error) => {
                tracing::error!("a step could not be recorded: {error:#}");
                self.user.events.notice(format!("Rewind could not record this: {error:#}")).await;
                Vec::new()
            }
        }
    }

    /// Tells the user what a step has changed, and what of that rewind cannot bring back.
    async fn announce(&self, Recorded { changes, mut gaps, .. }: Recorded) -> Vec<FileChange> {
        gaps.retain(|gap| gap.reason.is_loss());
        if let Some(gaps) = describe_gaps(&gaps, &self.project) {
            self.user.events.notice(format!("Rewind will not cover {gaps}")).await;
        }
        if let Some(changed) = &mut *self.changed.lock() {
            changed.extend(changes.iter().map(|change| change.path.clone()));
        }
        for change in &changes {
            self.user.events.emit(Event::FileChange(change.clone())).await;
        }
        changes
    }

    /// Takes the project's lock, and records what background processes have changed so far.
    pub async fn lock_for_rewind(&self) -> Result<Option<Lock>> {
        let Some(lock) = self.lock().await? else { return Ok(None) };
        self.catch_up(lock, Extent::Full).await.map(Some)
    }

    /// Waits for the project's lock. `None` if the user stopped waiting.
    pub async fn lock(&self) -> Result<Option<Lock>> {
        let Claim::Granted(lock) = self.claim_lock(true).await? else { return Ok(None) };
        Ok(Some(lock))
    }

    /// Takes the project's lock. If another Belay has it and the caller `waits`, the user is told for
    /// whom. The lock is always waited for during a mere scan, which is brief.
    async fn claim_lock(&self, waits: bool) -> Result<Claim<Lock>> {
        let (began, mut announced) = (Instant::now(), None);
        while !self.user.interrupts.is_cancelled() {
            if let Some(lock) = self.try_lock().await? {
                if announced.is_some() {
                    self.user.events.emit(Event::Activity(Activity::Unlocked)).await;
                }
                return Ok(Claim::Granted(lock));
            }
            let unnamed = announced.is_none() && began.elapsed() > UNNAMED_WAIT;
            let holder = self.other_holder().await?;
            if holder.is_some() && !waits {
                return Ok(Claim::Busy);
            }
            match holder.or(unnamed.then_some(Holder::Other)) {
                Some(holder) if announced.as_ref() != Some(&holder) => {
                    announced = Some(holder.clone());
                    self.user.events.emit(Event::Activity(Activity::Locked(holder))).await;
                }
                _ => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        }
        Ok(Claim::Stopped)
    }

    /// Who has a step open, unless that is this conversation.
    async fn other_holder(&self) -> Result<Option<Holder>> {
        let Some(CurrentTurn { origin, history, .. }) = self.turn.lock().clone() else {
            return Ok(None);
        };
        let is_own = |it: &Holder| matches!(it, Holder::Conversation { id, .. } if *id == origin.conversation);
        Ok(blocking(move || history.lock_holder()).await?.filter(|holder| !is_own(holder)))
    }

    async fn try_lock(&self) -> Result<Option<Lock>> {
        let journal = self.journal.clone();
        blocking(move || Ok(journal.try_lock()?)).await
    }

    /// Runs for as long as any background process does. `belay rewind` in another terminal asks for a
    /// scan at once by creating a file, and learns that it is done when the file is gone.
    async fn record_background_periodically(self) {
        let (request, mut due) = (self.journal.catch_up_request(), Instant::now() + SCAN_PERIOD);
        while !self.background.is_empty() {
            tokio::time::sleep(POLL).await;
            let is_asked = request.exists();
            if is_asked || Instant::now() >= due || self.background.has_ended_process() {
                let began = Instant::now();
                // If a step holds the lock, that step records the background changes itself.
                if self.catch_up_if_idle(Extent::Full).await {
                    due = Instant::now()
                        + (began.elapsed() * 100).clamp(SCAN_PERIOD, SCAN_PERIOD * 30);
                    if is_asked {
                        _ = std::fs::remove_file(&request);
                    }
                }
            }
        }
    }

    /// Records the last changes of commands and their processes. Call this after ending them, on the way out.
    pub async fn finish(&self) {
        let deadline = Instant::now() + LAST_WAIT;
        while self.is_behind() && Instant::now() < deadline {
            if self.catch_up_if_idle(Extent::Full).await {
                // A daemon may outlive Belay. What it changes from now on counts as the user's.
                let journal = self.journal.clone();
                _ = blocking(move || Ok(journal.clear_running_gaps()?)).await;
                return;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Checks with a full scan that the watcher has missed no write of a command. Call this when a turn
    /// ends. A user who has stopped the turn is not kept waiting.
    pub async fn verify_commands(&self) {
        if self.journal.unverified_command().is_some() {
            let recorder = self.clone();
            let scan = tokio::spawn(async move { recorder.catch_up_if_idle(Extent::Full).await });
            self.user.interrupts.unless_cancelled(scan).await;
        }
    }

    /// Whether a scan may find changes of the agent's that no step has.
    fn is_behind(&self) -> bool {
        !self.background.is_empty() || self.journal.unverified_command().is_some()
    }

    /// Returns false, having done nothing, if somebody else holds the lock.
    async fn catch_up_if_idle(&self, extent: Extent) -> bool {
        match self.try_lock().await {
            Ok(None) => return false,
            Ok(Some(lock)) => {
                if let Err(error) = self.catch_up(lock, extent).await {
                    tracing::warn!("background changes could not be recorded: {error:#}");
                }
            }
            // The project has moved, or its journal is unusable. The next action tells the user so.
            Err(_) => self.background.clear(),
        }
        true
    }

    /// Records what background processes have changed since the last scan, and what the watcher has
    /// missed.
    async fn catch_up(&self, lock: Lock, extent: Extent) -> Result<Lock> {
        let (origin, label) = match self.background.is_empty() {
            true => {
                (self.journal.unverified_command(), "Writes through a hard link or a memory map")
            }
            false => (self.current_origin(), "Work of a process that was left running"),
        };
        let Some(origin) = origin else { return Ok(lock) };
        let origin = Origin { label: label.to_owned(), ..origin };
        let (background, journal) = (self.background.clone(), self.journal.clone());
        let (recorded, lock) = blocking(move || {
            let processes = background.take_evidence_and_prune();
            let had_processes = !processes.is_empty();
            let recorded = lock.catch_up(origin, processes, extent)?;
            if had_processes && background.is_empty() {
                journal.clear_running_gaps()?;
            }
            Ok((recorded, lock))
        })
        .await?;
        self.announce(recorded).await;
        Ok(lock)
    }
}
