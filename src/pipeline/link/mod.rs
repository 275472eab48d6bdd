//! The working side's line to the user: events go out, and answers, steering and stops come in.

mod outlet;
mod setbacks;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, oneshot, watch};
use tokio_util::sync::CancellationToken;

pub use self::outlet::Outlet;
use self::setbacks::Setbacks;
pub use self::setbacks::Verdict;
use crate::protocol::{Answer, Approval, Done, Event, Mode, Prompt, RequestId, Viewing};

#[derive(Debug, Clone)]
pub struct Link {
    events: Outlet,
    /// Whether anybody is there to answer.
    attended: bool,
    detach: Arc<Notify>,
    control_changed: watch::Sender<()>,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Debug, Default)]
struct Shared {
    mode: Mode,
    approval: Approval,
    requests: u64,
    pending: Option<(RequestId, oneshot::Sender<Answer>)>,
    steering: Vec<Prompt>,
    notes: Vec<String>,
    viewing: Option<Viewing>,
    said: HashSet<String>,
    lasting_kinds: HashSet<String>,
    turn: Turn,
}

/// What is forgotten when a turn ends.
#[derive(Debug, Default)]
struct Turn {
    cancel: CancellationToken,
    accepted_kinds: HashSet<String>,
    setbacks: Setbacks,
}

/// Why a request got no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unanswered {
    Unattended,
    Cancelled,
}

impl Link {
    pub fn new(events: Outlet, attended: bool, mode: Mode, approval: Approval) -> Self {
        let shared = Shared { mode, approval, ..Shared::default() };
        let (shared, control_changed) = (Arc::new(Mutex::new(shared)), watch::Sender::new(()));
        Self { events, attended, detach: Arc::default(), control_changed, shared }
    }

    /// Waits while the front end is behind. A front end that is gone misses nothing it needs.
    pub async fn emit(&self, event: Event) {
        self.events.send(event).await;
    }

    pub async fn notice(&self, text: impl Into<String>) {
        self.emit(Event::Notice(text.into())).await;
    }

    /// Whether `subject` has not come up before.
    pub fn is_first_time(&self, subject: &str) -> bool {
        self.shared.lock().said.insert(subject.to_owned())
    }

    pub async fn notice_once(&self, text: &str) {
        if self.is_first_time(text) {
            self.notice(text).await;
        }
    }

    /// Sends the review or question that `request` builds, and waits for its answer.
    pub async fn ask(
        &self,
        request: impl FnOnce(RequestId) -> Event,
    ) -> Result<Answer, Unanswered> {
        self.ask_until(request, std::future::pending()).await?.ok_or(Unanswered::Cancelled)
    }

    /// Like [`Self::ask`], but withdraws the request and gives `None` if `moot` comes first.
    pub async fn ask_until(
        &self,
        request: impl FnOnce(RequestId) -> Event,
        moot: impl Future<Output = ()>,
    ) -> Result<Option<Answer>, Unanswered> {
        if !self.attended {
            return Err(Unanswered::Unattended);
        }
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut shared = self.shared.lock();
            shared.requests += 1;
            let id = RequestId(shared.requests);
            shared.pending.insert((id, sender)).0
        };
        self.emit(request(id)).await;
        let cancel = self.cancellation();
        let answer = tokio::select! {
            biased;
            () = cancel.cancelled() => Err(Unanswered::Cancelled),
            answer = answer => answer.map(Some).or(Err(Unanswered::Cancelled)),
            () = moot => Ok(None),
        };
        self.emit(Event::RequestClosed(id)).await;
        answer
    }

    /// An answer to anything but the open request is dropped.
    pub fn answer(&self, id: RequestId, answer: Answer) {
        if let Some((_, sender)) = self.shared.lock().pending.take_if(|(open, _)| *open == id) {
            _ = sender.send(answer);
        }
    }

    pub fn begin_turn(&self) {
        self.shared.lock().turn = Turn::default();
    }

    /// Fires when the user stops the running turn.
    pub fn cancellation(&self) -> CancellationToken {
        self.shared.lock().turn.cancel.clone()
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancellation().is_cancelled()
    }

    /// Fires when the user next moves the running command to the background.
    pub fn detachment(&self) -> Notified<'_> {
        self.detach.notified()
    }

    pub fn detach(&self) {
        self.detach.notify_waiters();
    }

    pub fn viewing(&self) -> Option<Viewing> {
        self.shared.lock().viewing.clone()
    }

    pub fn set_viewing(&self, viewing: Option<Viewing>) {
        self.shared.lock().viewing = viewing;
    }

    pub fn accept_all(&self, kind: &str) {
        self.shared.lock().turn.accepted_kinds.insert(kind.to_owned());
    }

    /// Like [`Self::accept_all`], but until Belay exits.
    pub fn accept_lastingly(&self, kind: &str) {
        self.shared.lock().lasting_kinds.insert(kind.to_owned());
    }

    pub fn accepts_all(&self, kind: &str) -> bool {
        let shared = self.shared.lock();
        shared.turn.accepted_kinds.contains(kind) || shared.lasting_kinds.contains(kind)
    }

    pub fn is_attended(&self) -> bool {
        self.attended
    }

    pub fn record(&self, verdict: Verdict) {
        self.shared.lock().turn.setbacks.record(verdict);
    }

    /// Notes in `done` what this turn was kept from doing.
    pub fn report_setbacks(&self, done: &mut Done) {
        self.shared.lock().turn.setbacks.report(done);
    }

    pub fn mode(&self) -> Mode {
        self.shared.lock().mode
    }

    pub fn approval(&self) -> Approval {
        self.shared.lock().approval
    }

    /// Changes whenever the mode or the approval mode is set.
    pub fn control_changes(&self) -> watch::Receiver<()> {
        self.control_changed.subscribe()
    }

    /// Takes effect at once, on an open review too.
    pub async fn set_control(&self, mode: Mode, approval: Approval) {
        {
            let mut shared = self.shared.lock();
            (shared.mode, shared.approval) = (mode, approval);
        }
        self.emit(Event::Control { mode, approval }).await;
        self.control_changed.send_replace(());
    }

    /// Queues a prompt for the next step.
    pub async fn steer(&self, prompt: Prompt) {
        let queued = {
            let steering = &mut self.shared.lock().steering;
            steering.push(prompt);
            steering.iter().map(|prompt| prompt.text.clone()).collect()
        };
        self.emit(Event::Queued(queued)).await;
    }

    pub fn is_steered(&self) -> bool {
        !self.shared.lock().steering.is_empty()
    }

    pub async fn take_steering(&self) -> Vec<Prompt> {
        let steering = std::mem::take(&mut self.shared.lock().steering);
        if !steering.is_empty() {
            self.emit(Event::Queued(Vec::new())).await;
        }
        steering
    }

    /// Hands unused steering back to the user.
    pub async fn return_steering(&self) {
        let join = |mut all: Prompt, mut next: Prompt| {
            all.text += &format!("\n\n{}", next.text);
            all.images.append(&mut next.images);
            all.attachments.append(&mut next.attachments);
            all
        };
        if let Some(all) = self.take_steering().await.into_iter().reduce(join) {
            self.emit(Event::PromptReturned(all)).await;
        }
    }

    /// Tells the model something with the next request.
    pub fn note(&self, text: String) {
        self.shared.lock().notes.push(text);
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.lock().notes)
    }
}
