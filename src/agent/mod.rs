//! The actor that owns a conversation: it takes [`Op`]s, runs turns, and tells what happens in
//! [`Event`]s.

mod briefing;
mod budget;
mod calls;
mod commit;
mod compaction;
mod context;
mod continuation;
mod control;
mod desk;
pub mod director;
mod extensions;
pub mod external;
mod handover;
mod instructions;
mod planning;
mod progress;
mod prompt;
mod relay;
mod replay;
mod reports;
mod request;
mod shell;
mod subagent;
mod turn;
mod undo;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};

pub use self::budget::Budget;
use self::budget::Spending;
pub use self::control::Control;
use self::desk::Desk;
use self::external::AgentProcess;
pub use self::handover::Crew;
pub use self::instructions::system_prompt;
use crate::history::conversation::{Conversation, Entry};
use crate::history::rewind::History;
use crate::model::{Model, Providers};
use crate::pipeline::link::{Link, Outlet};
use crate::pipeline::{Background, Pipeline};
use crate::process::Jobs;
use crate::protocol::{Done, DoneReason, Event, Failure, FailureKind, Op};
use crate::tools::{self, ReadTracker, Services, ToolEnv};

/// Everything an agent starts with.
pub struct Setup {
    pub model: Model,
    /// The models that it can change to.
    pub providers: Providers,
    pub crew: Crew,
    pub history: History,
    pub services: Services,
    /// Whether the front end has a file viewer.
    pub viewer: bool,
    pub control: Control,
    pub budget: Budget,
    /// Files that go with the first prompt.
    pub attachments: Vec<PathBuf>,
    /// Whether somebody can answer reviews and questions.
    pub attended: bool,
    /// The id of the conversation to go on with, on `model` or the agent in `crew`.
    pub resume: Option<String>,
}

/// A front end's side of a running agent.
pub struct Handle {
    pub ops: mpsc::Sender<Op>,
    pub events: mpsc::Receiver<Event>,
    /// For panes to read from. Changes go through `ops`.
    pub services: Services,
    ended: oneshot::Receiver<()>,
}

impl Handle {
    /// The handle of an agent, or of something that stands in for one.
    ///
    /// It gets a thread of its own: nothing that it does can hold up a key, and its tasks pass
    /// tokens to each other without waking another thread.
    pub fn serving<F: Future<Output = ()> + Send + 'static>(
        services: Services,
        serve: impl FnOnce(mpsc::Receiver<Op>, mpsc::Sender<Event>) -> Result<F>,
    ) -> Result<Self> {
        let ((ops, inbox), (outbox, events)) = (mpsc::channel(256), mpsc::channel(1024));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (work, (running, ended)) = (serve(inbox, outbox)?, oneshot::channel());
        std::thread::Builder::new().name("agent".into()).spawn(move || {
            _ = runtime.block_on(runtime.spawn(work));
            // A first snapshot may still be under way, and needs no finishing.
            runtime.shutdown_background();
            _ = running.send(());
        })?;
        Ok(Self { ops, events, services, ended })
    }

    /// Stops the turn, and waits until it is saved and no command is left running.
    pub async fn shut_down(self) {
        drop((self.ops, self.events));
        _ = self.ended.await;
    }
}

pub fn spawn(mut setup: Setup) -> Result<Handle> {
    Handle::serving(setup.services.clone(), |inbox, outbox| {
        let attachments = std::mem::take(&mut setup.attachments);
        Ok(assemble(setup, outbox)?.serve(inbox, attachments))
    })
}

fn assemble(setup: Setup, outbox: mpsc::Sender<Event>) -> Result<Agent> {
    let Setup {
        model,
        providers,
        crew,
        history,
        services,
        viewer,
        control,
        budget,
        attachments: _,
        attended,
        resume,
    } = setup;
    let link = Link::new(
        Outlet::new(outbox, services.redactor.clone()),
        attended,
        control.mode,
        control.approval,
    );
    let pipeline = Pipeline {
        registry: tools::builtin(ToolEnv { services: services.clone(), viewer }),
        project: history.project.clone(),
        journal: history.journal.clone(),
        jobs: services.jobs.clone(),
        services: services.clone(),
        link: link.clone(),
        permissions: control.permissions.clone(),
        coverage: Arc::default(),
        background: Background::default(),
        turn: Arc::default(),
    };
    let conversation = open(&history, &services, resume.as_deref())?;
    let (spending, reads) = (Spending::new(budget), Arc::default());
    let registry = pipeline.registry.clone();
    let desk =
        Desk::new(model.clone(), providers, crew, history.clone(), registry, link.clone()).into();
    let mut agent = Agent {
        model,
        desk,
        history,
        pipeline,
        link,
        conversation,
        reads,
        spending,
        control,
        session: None,
    };
    agent.restore_budget()?;
    Ok(agent)
}

fn open(history: &History, services: &Services, id: Option<&str>) -> Result<Conversation> {
    let (store, redactor) = (history.store.clone(), services.redactor.clone());
    match id {
        Some(id) => Conversation::resume(store, redactor, id),
        None => Ok(Conversation::new(store, redactor)),
    }
}

struct Agent {
    /// The model of the step under way. The desk has that of the next.
    model: Model,
    desk: Arc<Desk>,
    history: History,
    pipeline: Pipeline,
    link: Link,
    conversation: Conversation,
    reads: Arc<ReadTracker>,
    spending: Spending,
    control: Control,
    /// Another agent's process, kept from its last turn.
    session: Option<AgentProcess>,
}

impl Agent {
    /// Does one piece of work at a time, and listens all the while.
    async fn serve(mut self, mut inbox: mpsc::Receiver<Op>, mut attachments: Vec<PathBuf>) {
        let (link, jobs) = (self.link.clone(), self.pipeline.jobs.clone());
        let desk = self.desk.clone();
        self.announce().await;
        desk.announce_model().await;
        link.set_control(self.control.mode, self.control.approval).await;
        self.check_hook_patterns().await;
        let watchers = self.watch_servers();
        let mut backlog = VecDeque::new();
        loop {
            let op = match backlog.pop_front() {
                Some(op) => op,
                None => match inbox.recv().await {
                    Some(op) => op,
                    None => break,
                },
            };
            let Some(mut op) = act_at_once(&link, &jobs, &desk, op).await else { continue };
            if let Op::Prompt(prompt) = &mut op {
                prompt.attachments.append(&mut attachments);
            }
            let steerable = matches!(op, Op::Prompt(_));
            link.begin_turn();
            let listen = async {
                while let Some(op) = inbox.recv().await {
                    match act_at_once(&link, &jobs, &desk, op).await {
                        Some(Op::Prompt(prompt)) if steerable => link.steer(prompt).await,
                        work => backlog.extend(work),
                    }
                }
                backlog.clear();
                link.cancellation().cancel();
            };
            let mut work = pin!(self.work(op));
            let done = tokio::select! {
                done = &mut work => done,
                () = listen => work.await,
            };
            link.return_steering().await;
            link.emit(Event::Done(done)).await;
        }
        drop(watchers);
        link.begin_turn();
        // A last change of model is worth keeping, but nobody is left to hear of a failure.
        if desk.has_chosen() {
            _ = self.follow_model();
        }
        self.dismiss().await;
        self.leave().await;
        self.history.journal.stop();
        self.pipeline.services.shut_down().await;
        self.pipeline.catch_up_finally().await;
    }

    async fn work(&mut self, op: Op) -> Done {
        let finished = |()| Done::because(DoneReason::Finished);
        let result = match op {
            Op::Prompt(prompt) => self.turn(prompt).await,
            Op::Open(id) => self.switch_to(id.as_deref()).await.map(finished),
            Op::Rewind(rewind) => self.rewind(rewind).await.map(finished),
            Op::WriteFile(rewrite) => self.rewrite(rewrite).await.map(finished),
            Op::SetAgent(name) => self.choose_agent(name).await.map(finished),
            Op::Commit => self.commit().await.map(finished),
            Op::Compact(focus) => self.compact(focus).await.map(finished),
            Op::EditSummary => self.edit_summary().await.map(finished),
            Op::Shell { command, background } => {
                self.shell(command, background).await.map(finished)
            }
            _ => Ok(finished(())),
        };
        let kept = self.keep_notes();
        let mut done = match result.and_then(|done| kept.map(|()| done)) {
            Ok(done) => done,
            Err(error) => {
                self.link.emit(Event::Error(failure_of(error))).await;
                Done::because(DoneReason::Error)
            }
        };
        done.cost = self.spending.total_cost();
        self.link.report_setbacks(&mut done);
        done
    }

    /// Stores the notes where they belong: before the next prompt, and on this branch alone.
    fn keep_notes(&mut self) -> Result<()> {
        if self.conversation.turn().is_some() && !self.conversation.was_rewound()? {
            self.store_notes()?;
        }
        Ok(())
    }

    fn store_notes(&mut self) -> Result<()> {
        for text in self.link.take_notes() {
            self.conversation.append(Entry::Note { text })?;
        }
        Ok(())
    }

    async fn switch_to(&mut self, id: Option<&str>) -> Result<()> {
        if id != Some(self.conversation.id()) {
            let next = open(&self.history, &self.pipeline.services, id)?;
            self.recall_recipient(next.id()).await?;
            self.leave().await;
            self.link.take_notes();
            self.conversation = next;
            self.restore_budget()?;
            self.announce().await;
        }
        Ok(())
    }

    /// Tells the front end which conversation and branch this is now.
    async fn announce(&mut self) {
        self.reads = Arc::new(replay::reads(&self.conversation));
        self.note_turn();
        let history = replay::events(&self.conversation, &self.pipeline.registry);
        self.link.emit(Event::Opened { id: self.conversation.id().to_owned(), history }).await;
        self.report_context().await;
        let damage = self.conversation.entries().filter_map(|it| it.damage(self.conversation.id()));
        for notice in Vec::from_iter(damage) {
            self.link.notice_once(&notice).await;
        }
        if self.conversation.is_shared() {
            let notice = "This conversation is open in another Belay. What you add here becomes a \
                          branch of its own.";
            self.link.notice(notice).await;
        }
    }
}

/// The error with which a piece of work ended, as front ends hear it.
pub fn failure_of(error: anyhow::Error) -> Failure {
    let is_storage = error.chain().any(|cause| {
        cause.is::<std::io::Error>()
            || cause.is::<rusqlite::Error>()
            || cause.is::<crate::history::journal::Error>()
    });
    let kind = if is_storage { FailureKind::Storage } else { FailureKind::Other };
    error.downcast().unwrap_or_else(|error| Failure::permanent(kind, format!("{error:#}")))
}

/// Acts on an op that takes effect at once, or gives it back if it is work.
async fn act_at_once(link: &Link, jobs: &Jobs, desk: &Arc<Desk>, op: Op) -> Option<Op> {
    match op {
        Op::Cancel => link.cancellation().cancel(),
        Op::Answer(id, answer) => link.answer(id, answer),
        Op::Note(text) => link.note(text),
        Op::Unqueue => link.return_steering().await,
        Op::SetMode(mode) => link.set_control(mode, link.approval()).await,
        Op::SetApproval(approval) => link.set_control(link.mode(), approval).await,
        Op::BackgroundCommand => link.detach(),
        Op::Process(id, op) => tools::control_process(id, op, jobs, link),
        Op::View(viewing) => link.set_viewing(viewing),
        other => return desk.attend(other).await,
    }
    None
}
