//! The agent: it owns one conversation, takes [`Op`]s, runs turns, and reports in [`Event`]s.
//!
//! Start reading at `actor.rs`, which takes the ops, and then `turn.rs`, which has the one loop. The
//! loop asks a *worker* for each step: Belay's own model, or an external agent. A subagent is the same
//! loop on a conversation of its own, and the director is a series of turns. A *child* is a whole
//! further agent in a worktree, which this one drives: an entrant of a race, or a writing subagent.
//!
//! State is held in two places. `Env` has what all work shares, each part of which looks after its
//! own data. The `Conversation` is borrowed mutably by the one piece of work that is running. Most
//! functions here take just those two.
//!
//! [`Op`]: crate::protocol::Op
//! [`Event`]: crate::protocol::Event

mod actor;
mod backoff;
mod bisect;
mod budget;
mod check;
mod child;
mod code_review;
mod command;
mod compaction;
mod context;
mod diffs;
mod director;
mod draft;
mod env;
pub mod external;
mod git;
mod instructions;
mod landing;
mod loops;
mod monitors;
mod ops;
mod output_schema;
mod planner;
mod prompt;
mod race;
mod recovery;
mod replay;
mod reports;
mod request;
mod selection;
mod servers;
mod shell;
mod side_question;
mod situation;
mod specialist;
mod steps;
mod subagent;
mod system_prompt;
mod turn;
mod undo;
mod worker;
mod worktree;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use tokio::sync::mpsc;

use self::actor::Agent;
pub use self::budget::Budget;
pub(crate) use self::budget::BudgetTracker;
pub use self::check::CheckCommand;
pub(crate) use self::check::CheckOptions;
pub use self::child::Children;
pub(crate) use self::draft::Drafter;
use self::external::AgentRegistry;
pub(crate) use self::output_schema::OutputSchema;
pub(crate) use self::selection::Selection;
pub(crate) use self::situation::Situation;
pub(crate) use self::system_prompt::{Facts, system_prompt};
use crate::history::rewind::History;
use crate::history::worktree::{Lease, Worktree};
use crate::model::Providers;
use crate::pipeline::{EventSink, Permissions};
use crate::protocol::{AgentGone, Approval, Client, Mode, OpSender, State, Status, Submission};
use crate::tools::Services;

/// Everything that an agent starts with. `host::LaunchSpec::setup` builds one from the settings.
pub struct Setup {
    /// Who does the work at first.
    pub selection: Selection,
    /// Whether the user picked `selection` in an earlier run, or in the conversation that this takes after.
    pub is_picked: bool,
    /// The models that the user can switch to.
    pub providers: Providers,
    /// The external agents that the user can switch to.
    pub agents: AgentRegistry,
    pub history: History,
    pub services: Services,
    pub mode: Mode,
    pub approval: Approval,
    pub permissions: Permissions,
    pub check: CheckOptions,
    /// What each turn's answer must fit.
    pub output_schema: Option<Arc<OutputSchema>>,
    pub budget: Budget,
    /// Whether a complex task starts in plan mode.
    pub plans_complex_tasks: bool,
    /// Whether the front end has a file viewer. This decides which tools there are, and so is fixed.
    pub has_viewer: bool,
    /// Whether a stored conversation is replayed whole, for a front end that cannot ask for more.
    pub replays_all: bool,
    /// Whether somebody can answer reviews and questions.
    pub is_attended: bool,
    /// The id of a stored conversation to go on with.
    pub resume: Option<String>,
    /// The id that the conversation gets if it is a new one.
    pub new_id: String,
    /// Files that go with the first prompt.
    pub attachments: Vec<PathBuf>,
    /// What the user is told as soon as the conversation is open.
    pub notices: Vec<String>,
    /// The worktree that the project is, if Belay has made it, and the lease on it.
    pub worktree: Option<(Worktree, Lease)>,
    pub children: Children,
}

/// Connects further clients to a running agent. It does not keep the agent alive.
#[derive(Debug, Clone)]
pub struct Handle {
    ops: mpsc::WeakSender<Submission>,
    events: EventSink,
    has_crashed: Arc<AtomicBool>,
}

impl Handle {
    /// Connects a client, which may be in the middle of a turn.
    pub async fn connect(&self) -> Result<Client, AgentGone> {
        let (state, events) = self.events.subscribe().await;
        let ops = self.ops.upgrade().filter(|ops| !ops.is_closed()).ok_or(AgentGone)?;
        Ok(Client { state, ops: OpSender::new(ops), events })
    }

    /// Whether the agent has ended in a panic. Ask once a client's events have ended.
    pub fn has_crashed(&self) -> bool {
        self.has_crashed.load(Ordering::Relaxed)
    }
}

/// Starts an agent, and returns its first `N` clients, which miss no event. The agent runs until it gets
/// `Op::Shutdown`, or its last client is dropped.
///
/// The agent has a thread and a runtime of its own. So nothing that it does can hold up a key, and
/// its tasks pass tokens to each other without waking another thread.
pub async fn spawn<const N: usize>(setup: Setup) -> Result<([Client; N], Handle)> {
    let (mode, approval, model) = (setup.mode, setup.approval, setup.selection.heading());
    let commands = Some(setup.services.commands());
    let status = Status { mode, approval, model, commands, ..Status::default() };
    let events =
        EventSink::new(setup.services.redactor.clone(), State { status, ..State::default() });
    let agent = Agent::new(setup, events.clone())?;

    let (sender, ops) = mpsc::channel(256);
    let has_crashed = Arc::<AtomicBool>::default();
    let handle = Handle {
        ops: sender.downgrade(),
        events: events.clone(),
        has_crashed: has_crashed.clone(),
    };
    let mut clients = Vec::new();
    for _ in 0..N {
        clients.push(handle.connect().await?);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // The agent polls its children within its own future, which nests deeper than the usual stack allows.
    std::thread::Builder::new().name("agent".into()).stack_size(16 << 20).spawn(move || {
        if let Err(panic) = runtime.block_on(runtime.spawn(agent.serve(ops))) {
            tracing::error!("the agent has crashed: {panic}");
            has_crashed.store(true, Ordering::Relaxed);
        }
        // A first snapshot may still be under way, and needs no finishing.
        runtime.shutdown_background();
        events.close();
    })?;
    Ok((clients.try_into().expect("there are N of them"), handle))
}
