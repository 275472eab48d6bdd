//! Taking ops from clients: applying those that act at once, and queueing those that are work.

use std::collections::VecDeque;

use anyhow::{Result, anyhow};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::env::Env;
use super::turn::failure_of;
use super::{command, race, replay, reports, servers, shell, side_question, undo};
use crate::pipeline::control_process;
use crate::protocol::{Event, Op, OpId, Submission};

/// How many pieces of work may wait for the one under way.
const MAX_WAITING: usize = 100;

/// The ops of all clients. Every op that it takes is acknowledged here, apart from work that starts.
pub struct OpQueue {
    ops: mpsc::Receiver<Submission>,
    env: Env,
    waiting: VecDeque<Submission>,
    is_shut_down: bool,
}

impl OpQueue {
    pub fn new(ops: mpsc::Receiver<Submission>, env: Env) -> Self {
        Self { ops, env, waiting: VecDeque::new(), is_shut_down: false }
    }

    /// Takes ops until there is work to do. `None` means that the agent is to shut down.
    pub async fn next_work(&mut self) -> Option<Submission> {
        while self.waiting.is_empty() && !self.is_shut_down {
            let next = self.ops.recv().await;
            self.take(next, None).await;
        }
        self.waiting.pop_front()
    }

    /// Takes ops until the work under way is `finished`. If that work `is_steerable`, a prompt steers
    /// it. An op that has been taken is always seen through, even if the work ends meanwhile.
    pub async fn serve_until(&mut self, finished: &CancellationToken, is_steerable: bool) {
        while !self.is_shut_down
            && let Some(next) = finished.run_until_cancelled(self.ops.recv()).await
        {
            self.take(next, is_steerable.then_some(finished)).await;
        }
    }

    /// `next` is `None` once the last client has gone. If a turn is under way, `turn` is cancelled when
    /// that is over.
    async fn take(&mut self, next: Option<Submission>, turn: Option<&CancellationToken>) {
        let Some(Submission { id, op }) = next else { return self.shut_down().await };
        let env = self.env.clone();
        let (user, selector) = (&env.user, &env.selector);
        let mut result = Ok(());
        match op {
            Op::Prompt(prompt) if turn.is_some() => result = user.inbox.steer(prompt).await,
            Op::Shell { command, background } if let Some(over) = turn => {
                result = shell::start_aside(&env, command, background, over.clone())
            }
            Op::Cancel => user.interrupts.cancel(),
            Op::StopAttempt(number) => result = race::stop_attempt(&env, number),
            Op::Answer(request, answer) => result = user.approvals.answer(request, answer),
            Op::Unqueue => user.inbox.return_steering().await,
            Op::TakeReturned => env.emit(Event::ReturnedTaken).await,
            Op::SetMode(mode) => user.approvals.set_mode(mode).await,
            Op::SetApproval(approval) => user.approvals.set_approval(approval).await,
            Op::SetModel(name) => result = selector.choose_model(&name).await,
            Op::SetEffort(effort) => result = selector.set_effort(effort).await,
            Op::Rename(title) => result = env.rename(&title).await,
            Op::NameCheckpoint(id, name) => result = undo::name_checkpoint(&env, id, name).await,
            Op::DismissFindings(numbers) => env.emit(Event::FindingsDismissed(numbers)).await,
            // These may wait for servers or the disk, and must not hold up the ops behind them.
            Op::SideQuestion(question) => {
                return self.spawn(id, async move { side_question::answer(&env, question).await });
            }
            Op::ShowPast { last, all } => {
                return self.spawn(id, async move { replay::show_past(&env, last, all).await });
            }
            Op::ListModels => {
                return self.spawn(id, async move { env.selector.list_models().await });
            }
            Op::ListCommands => return self.spawn(id, async move { command::refresh(&env).await }),
            Op::Report(topic) => {
                return self.spawn(id, async move { reports::send(&env, topic).await });
            }
            Op::RestartServers => {
                return self.spawn(id, async move { servers::restart(&env).await });
            }
            Op::BackgroundCommand => user.interrupts.move_to_background(),
            Op::Process(process, op) => {
                result = control_process(process, op, &env.services.jobs, user)
            }
            Op::View(viewing) => user.inbox.set_viewing(viewing),
            Op::Shutdown => self.shut_down().await,
            _ if self.waiting.len() >= MAX_WAITING => {
                result = Err(anyhow!("{MAX_WAITING} commands are waiting already."))
            }
            op => return self.waiting.push_back(Submission { id, op }),
        }
        acknowledge(&self.env, id, result).await;
    }

    /// Applies an op in the background, and then acknowledges it.
    fn spawn(&self, id: OpId, apply: impl Future<Output = Result<()>> + Send + 'static) {
        let env = self.env.clone();
        tokio::spawn(async move { acknowledge(&env, id, apply.await).await });
    }

    async fn shut_down(&mut self) {
        self.is_shut_down = true;
        self.env.user.interrupts.cancel();
        for Submission { id, op } in std::mem::take(&mut self.waiting) {
            if let Op::Prompt(prompt) = op {
                self.env.emit(Event::PromptReturned(prompt)).await;
            }
            acknowledge(&self.env, id, Err(anyhow!("The agent is shutting down."))).await;
        }
    }
}

async fn acknowledge(env: &Env, op: OpId, result: Result<()>) {
    env.emit(Event::Ack { op, result: result.map_err(failure_of) }).await;
}
