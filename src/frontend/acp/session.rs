//! One conversation, with a task that carries its events to the editor.

use std::sync::Arc;

use agent_client_protocol::v1::{ConnectionTo, schema as acp};
use agent_client_protocol::{Client, Error};
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::updates::{Translator, message};
use super::{content, permission};
use crate::agent::Handle;
use crate::history::rewind::History;
use crate::protocol::{DoneReason, Event, Failure, FailureKind, Mode, Op};

pub type Connection = ConnectionTo<Client>;
type Ending = Result<acp::StopReason>;

pub struct Session {
    pub id: acp::SessionId,
    connection: Connection,
    history: History,
    /// Weak, so that the agent stops when its handle is shut down.
    ops: mpsc::WeakSender<Op>,
    mode: Mutex<Mode>,
    notices: Mutex<Vec<String>>,
    /// Who waits for the running turn.
    turn: Mutex<Option<oneshot::Sender<Ending>>>,
    closing: CancellationToken,
    closed: CancellationToken,
}

impl Session {
    /// Returns once the conversation so far has been replayed to the editor.
    pub async fn start(
        mut agent: Handle,
        history: History,
        mut notices: Vec<String>,
        connection: Connection,
    ) -> Result<Arc<Self>> {
        let (mut id, mut past) = Default::default();
        let mode = loop {
            match agent.events.recv().await.context("the agent stopped unexpectedly")? {
                Event::Opened { id: opened, history } => (id, past) = (opened, history),
                Event::Notice(notice) => notices.push(notice),
                Event::Control { mode, .. } => break mode,
                _ => {}
            }
        };
        let mut translator = Translator::new(history.clone(), id.clone());
        let session = Arc::new(Self {
            id: id.into(),
            connection,
            history,
            ops: agent.ops.downgrade(),
            mode: Mutex::new(mode),
            notices: Mutex::new(notices),
            turn: Mutex::default(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
        });
        for update in past.into_iter().filter_map(|event| translator.retell(event)) {
            session.tell(update)?;
        }
        tokio::spawn(session.clone().relay(agent, translator));
        Ok(session)
    }

    async fn relay(self: Arc<Self>, mut agent: Handle, mut translator: Translator) {
        let mut failure = None;
        while let Some(Some(event)) = self.closing.run_until_cancelled(agent.events.recv()).await {
            match event {
                Event::Review(_) | Event::Question(_) => {
                    let (session, call) = (self.clone(), translator.call_behind(&event));
                    tokio::spawn(async move {
                        let answer = permission::ask(
                            event,
                            call,
                            &session.id,
                            &session.history.project,
                            &session.connection,
                        )
                        .await;
                        answer.into_iter().for_each(|op| _ = session.send(op));
                    });
                }
                Event::Report { text, .. } => {
                    _ = self.tell(message(text));
                    self.end_turn(Ok(acp::StopReason::EndTurn));
                }
                Event::Error(error) => failure = Some(error),
                Event::Done(done) => {
                    let ending = match (done.reason, failure.take()) {
                        (DoneReason::Error, Some(failure)) => self.stop_for(failure),
                        (DoneReason::Interrupted, _) => Ok(acp::StopReason::Cancelled),
                        (DoneReason::Budget, _) => Ok(acp::StopReason::MaxTurnRequests),
                        _ => Ok(acp::StopReason::EndTurn),
                    };
                    self.end_turn(ending);
                }
                event => {
                    if let Event::Control { mode, .. } = event {
                        *self.mode.lock() = mode;
                    }
                    translator
                        .translate(event)
                        .await
                        .into_iter()
                        .for_each(|update| _ = self.tell(update));
                }
            }
        }
        self.turn.lock().take();
        agent.shut_down().await;
        self.closed.cancel();
    }

    /// The protocol has reasons of its own for a refusal and a cut answer. They carry no text.
    fn stop_for(&self, failure: Failure) -> Ending {
        let reason = match failure.kind {
            FailureKind::Refusal => acp::StopReason::Refusal,
            FailureKind::OutputLimit => acp::StopReason::MaxTokens,
            _ => return Err(failure.into()),
        };
        _ = self.tell(message(format!("\n\n*{failure}*\n\n")));
        Ok(reason)
    }

    fn end_turn(&self, ending: Ending) {
        if let Some(waiting) = self.turn.lock().take() {
            _ = waiting.send(ending);
        }
    }

    fn tell(&self, update: acp::SessionUpdate) -> Result<(), Error> {
        self.connection.send_notification(acp::SessionNotification::new(self.id.clone(), update))
    }

    fn send(&self, op: Op) -> Result<()> {
        Ok(self.ops.upgrade().context("the conversation was closed")?.try_send(op)?)
    }

    /// What can be said only once the editor knows the session's id.
    pub fn greet(&self) -> Result<(), Error> {
        let commands = content::COMMANDS
            .map(|(name, description, _)| acp::AvailableCommand::new(name, description));
        self.tell(acp::SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(
            commands.into(),
        )))
    }

    pub fn modes(&self) -> acp::SessionModeState {
        let describe = |mode: &Mode| {
            let help =
                mode.to_possible_value().and_then(|value| Some(value.get_help()?.to_string()));
            acp::SessionMode::new(mode.name(), format!("{mode:?}")).description(help)
        };
        acp::SessionModeState::new(
            self.mode.lock().name(),
            Mode::value_variants().iter().map(describe).collect(),
        )
    }

    pub fn set_mode(&self, name: &str) -> Result<()> {
        self.send(Op::SetMode(
            Mode::from_str(name, false)
                .map_err(|_| anyhow!("the modes are ask, plan and agent"))?,
        ))
    }

    /// Starts a turn, and gives the way to wait for its end.
    pub fn prompt(&self, blocks: Vec<acp::ContentBlock>) -> Result<oneshot::Receiver<Ending>> {
        let mut turn = self.turn.lock();
        ensure!(turn.is_none(), "a turn is running. Cancel it first");
        let (op, left_out) = content::op(blocks, &self.history.project);
        for notice in self.notices.lock().drain(..).chain(left_out) {
            self.tell(message(format!("*{notice}*\n\n")))?;
        }
        if matches!(&op, Op::Prompt(prompt) if prompt.text.is_empty() && prompt.images.is_empty()) {
            bail!("the message is empty");
        }
        let (ended, ending) = oneshot::channel();
        match op {
            // Nothing marks its end.
            Op::SetModel(_) => _ = ended.send(Ok(acp::StopReason::EndTurn)),
            _ => *turn = Some(ended),
        }
        self.send(op).inspect_err(|_| *turn = None)?;
        Ok(ending)
    }

    pub fn cancel(&self) {
        _ = self.send(Op::Cancel);
    }

    pub async fn close(&self) {
        self.closing.cancel();
        self.closed.cancelled().await;
    }
}
