//! The one way by which events reach front ends.
//!
//! Each event is redacted, folded into the [`State`], logged and sent to every client, all under one lock.
//! A client that connects takes the same lock, so its state and its first event never overlap or
//! leave a gap.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Mutex, mpsc};

use super::tally::Tally;
use crate::history::conversation::TurnLog;
use crate::protocol::{CommandInfo, Culprit, Event, Findings, State, Status};
use crate::secrets::{Redact, Redactor, Stream};

/// How many events a client may fall behind before the agent waits for it.
const CAPACITY: usize = 1024;

/// Sends events to all of an agent's clients.
#[derive(Debug, Clone)]
pub struct EventSink {
    shared: Arc<Shared>,
    /// Picks the events that this handle drops.
    is_hidden: fn(&Event) -> bool,
    /// Whether this handle is for something beside the work, whose events end no text.
    is_aside: bool,
}

#[derive(Debug)]
struct Shared {
    redactor: Redactor,
    started: Instant,
    turn_log: TurnLog,
    /// The subjects that have been mentioned once, and are not to be repeated.
    mentioned: parking_lot::Mutex<HashSet<String>>,
    output: Mutex<Output>,
}

#[derive(Debug)]
struct Output {
    state: State,
    tally: Tally,
    clients: Vec<mpsc::Sender<Event>>,
    /// Redacts the text under way. It holds back an end that may be the start of a secret.
    stream: Stream,
    /// Whether the text under way is reasoning.
    is_reasoning: bool,
}

impl EventSink {
    /// A sink without clients, whose events will be folded into `state`.
    pub fn new(redactor: Redactor, state: State) -> Self {
        let stream = Stream::new(redactor.clone());
        let (tally, clients) = Default::default();
        let output = Mutex::new(Output { state, tally, clients, stream, is_reasoning: false });
        let shared = Shared {
            redactor,
            started: Instant::now(),
            turn_log: TurnLog::default(),
            mentioned: Default::default(),
            output,
        };
        Self { shared: Arc::new(shared), is_hidden: |_| false, is_aside: false }
    }

    /// A sink that drops every event.
    pub fn silent() -> Self {
        Self::new(Redactor::default(), State::default()).hiding(|_| true)
    }

    /// A handle to the same sink that drops the events which `is_hidden` picks.
    pub fn hiding(&self, is_hidden: fn(&Event) -> bool) -> Self {
        Self { is_hidden, ..self.clone() }
    }

    /// A handle to the same sink, for what goes on beside the work and may report in mid-reply.
    pub fn aside(&self) -> Self {
        Self { is_aside: true, ..self.clone() }
    }

    /// The log of these events. It writes nothing until it is opened.
    pub fn turn_log(&self) -> &TurnLog {
        &self.shared.turn_log
    }

    /// Adds a client, and returns the state so far with a channel of all later events.
    pub async fn subscribe(&self) -> (State, mpsc::Receiver<Event>) {
        let (sender, events) = mpsc::channel(CAPACITY);
        let mut output = self.shared.output.lock().await;
        output.clients.push(sender);
        (State { now: self.shared.started.elapsed(), ..output.state.clone() }, events)
    }

    /// The findings of the latest code review that are not dismissed.
    pub async fn findings(&self) -> Findings {
        self.shared.output.lock().await.state.status.findings.clone()
    }

    /// The step that the latest bisection has found, unless there was a prompt or a rewind since.
    pub async fn culprit(&self) -> Option<Culprit> {
        self.shared.output.lock().await.state.status.bisection.as_ref()?.culprit().cloned()
    }

    /// Sends the list of commands, unless clients have that very list.
    pub async fn set_commands(&self, commands: Vec<CommandInfo>) {
        if self.shared.output.lock().await.state.status.commands.as_ref() != Some(&commands) {
            self.emit(Event::Commands(commands)).await;
        }
    }

    /// Closes every client's channel. This blocks, and so is not for async code.
    pub fn close(&self) {
        self.shared.output.blocking_lock().clients.clear();
    }

    /// Sends an event, once every client has room for it. If the future is dropped before that,
    /// neither the state nor any client gets the event.
    pub async fn emit(&self, event: Event) {
        self.emit_if(|_| true, event).await;
    }

    /// Like [`Self::emit`], if the status that the event would follow `is_due`.
    pub async fn emit_if(&self, is_due: impl FnOnce(&Status) -> bool, event: Event) {
        if (self.is_hidden)(&event) {
            return;
        }
        let mut output = self.shared.output.lock().await;
        if !is_due(&output.state.status) {
            return;
        }
        output.wait_for_room().await;
        let now = self.shared.started.elapsed();
        for event in
            output.redact(event, self.is_aside, &self.shared.redactor).into_iter().flatten()
        {
            output.state.apply(&event, now);
            output.tally.add(&event, now);
            self.shared.turn_log.note(&event, &output.state.status);
            output.broadcast(event);
        }
    }

    /// Sends the summary of the turn that has just ended.
    pub async fn end_turn(&self) {
        let summary = self.shared.output.lock().await.tally.summary(self.shared.started.elapsed());
        self.emit(Event::TurnEnded(summary)).await;
    }

    /// Whether every client's channel is at least half empty.
    pub async fn are_clients_keeping_up(&self) -> bool {
        let output = self.shared.output.lock().await;
        output.clients.iter().all(|client| client.is_closed() || client.capacity() >= CAPACITY / 2)
    }

    pub async fn notice(&self, text: impl Into<String>) {
        self.emit(Event::Notice(text.into())).await;
    }

    /// Sends a notice, unless the same one has been sent before.
    pub async fn notice_once(&self, text: &str) {
        if self.is_first_mention(text) {
            self.notice(text).await;
        }
    }

    /// Returns true the first time that it is called with `subject`.
    pub fn is_first_mention(&self, subject: &str) -> bool {
        self.shared.mentioned.lock().insert(subject.to_owned())
    }
}

impl Output {
    /// Waits until each client can take the two events that [`Self::redact`] may return. The room
    /// stays free, as only the holder of the lock sends.
    async fn wait_for_room(&mut self) {
        self.clients.retain(|client| !client.is_closed());
        for client in &self.clients {
            _ = client.reserve_many(2).await;
        }
    }

    fn broadcast(&self, event: Event) {
        let copies = std::iter::repeat_n(event, self.clients.len());
        self.clients.iter().zip(copies).for_each(|(client, event)| _ = client.try_send(event));
    }

    /// Returns the held-back end of the text that `event` ends, if any, and then `event` redacted.
    fn redact(
        &mut self,
        mut event: Event,
        is_aside: bool,
        redactor: &Redactor,
    ) -> [Option<Event>; 2] {
        let held_back = match &event {
            Event::Text(piece) | Event::Reasoning(piece) => {
                let is_reasoning = matches!(event, Event::Reasoning(_));
                let held_back = (is_reasoning != self.is_reasoning).then(|| self.end_text());
                self.is_reasoning = is_reasoning;
                let safe = self.stream.push(piece.as_bytes());
                return [held_back.flatten(), self.text_event(&safe)];
            }
            // The user and background work cause these at any time, so they do not end a text.
            Event::Ack { .. }
            | Event::Past { .. }
            | Event::Queued(_)
            | Event::PromptReturned(_)
            | Event::ReturnedTaken
            | Event::Control { .. }
            | Event::Chosen(_)
            | Event::Title(_)
            | Event::Model(_)
            | Event::Models(_)
            | Event::Commands(_)
            | Event::FindingsDismissed(_)
            | Event::Report { .. }
            | Event::Notice(_)
            | Event::FileChange(_)
            | Event::Process(_)
            | Event::ProcessRemoved(_)
            | Event::Resources(_)
            | Event::Problems(_) => None,
            _ if is_aside => None,
            _ => self.end_text(),
        };
        event.redact(redactor);
        [held_back, Some(event)]
    }

    fn end_text(&mut self) -> Option<Event> {
        let rest = self.stream.finish();
        self.text_event(&rest)
    }

    fn text_event(&self, piece: &[u8]) -> Option<Event> {
        let kind = if self.is_reasoning { Event::Reasoning } else { Event::Text };
        (!piece.is_empty()).then(|| kind(String::from_utf8_lossy(piece).into_owned()))
    }
}
