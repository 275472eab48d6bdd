//! Other coding agents, run as child processes that ask before they act.
//!
//! An [`AgentProtocol`] only translates one protocol, and does no I/O. An [`AgentProcess`] runs the process.

mod acp;
mod call_log;
mod claude;
mod codex;
mod launch;
mod presets;
mod process;
mod registry;
mod rpc;
mod turn;

use std::collections::VecDeque;
use std::path::PathBuf;

use serde_json::Value;

use self::launch::Launch;
pub use self::presets::programs;
pub(crate) use self::process::AgentProcess;
pub(crate) use self::registry::{AgentRegistry, ExternalAgent, OWN};
pub(super) use self::turn::{Ending, ExternalTurn, TurnOutcome};
use crate::pipeline::RequestedAction;
use crate::protocol::{
    Failure, FailureKind, Image, PlanItem, PlanStatus, ToolCall, ToolKind, ToolResult, ToolStatus,
    Usage,
};
use crate::tools::CallLabel;

/// One protocol for driving an agent, a JSON value a line.
trait AgentProtocol: Send + Sync {
    /// What follows the program on its command line.
    fn arguments(&self) -> Vec<String>;

    /// Starts a turn, and before the first one the session.
    fn prompt(&mut self, task: Task, out: &mut Outbox);

    fn read(&mut self, message: &Value, out: &mut Outbox);

    /// `refusal` is `None` to allow it.
    fn answer(&mut self, ask: &PermissionRequest, refusal: Option<&str>, out: &mut Outbox);

    /// Whether the words of a refusal reach the agent's model.
    fn passes_reasons(&self) -> bool {
        false
    }

    fn interrupt(&mut self, out: &mut Outbox);
}

/// How a session begins.
#[derive(Debug, Clone, Default)]
pub struct Start {
    pub folder: PathBuf,
    pub read_only: bool,
    /// The project's `.mcp.json`, if the user trusts it. No other settings of a project's reach
    /// an agent, as `belay trust` shows none of them.
    pub servers: Option<PathBuf>,
    /// The agent's id of the session to go on with.
    pub resume: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Task {
    pub text: String,
    pub images: Vec<Image>,
}

/// What an agent tells of its turn.
#[derive(Debug)]
pub enum Update {
    /// It has a session, with this id.
    Opened(String),
    Text(String),
    Reasoning(String),
    /// `acts` is set for a call that can change something.
    Call {
        call: ToolCall,
        title: String,
        kind: ToolKind,
        acts: bool,
    },
    Result(ToolResult),
    Ask(PermissionRequest),
    Plan(Vec<PlanItem>),
    Usage(Usage),
    /// A request to its model failed, and it will try again.
    Retrying(Failure),
    /// It sent something by this name that Belay does not know.
    Unknown(String),
    Ended(Result<(), Failure>),
}

/// A request for permission. The agent waits for the answer.
#[derive(Debug)]
pub struct PermissionRequest {
    /// The id of the call that it is for.
    pub call: String,
    pub actions: Vec<RequestedAction>,
    /// The message that asked.
    request: Value,
}

#[derive(Default)]
struct Outbox {
    /// For the agent's standard input.
    unsent: Vec<u8>,
    updates: VecDeque<Update>,
}

impl Outbox {
    fn send(&mut self, message: Value) {
        self.unsent.extend(format!("{message}\n").bytes());
    }

    fn tell(&mut self, update: Update) {
        self.updates.push_back(update);
    }

    fn call(
        &mut self,
        id: &Value,
        name: &str,
        arguments: &Value,
        CallLabel { title, kind }: CallLabel,
        acts: bool,
    ) {
        let arguments = arguments.as_object().cloned().unwrap_or_default().into();
        let call = ToolCall { id: string(id), name: name.to_owned(), arguments };
        self.tell(Update::Call { call, title, kind, acts });
    }

    fn result(&mut self, id: &Value, ok: bool, output: String) {
        self.tell(Update::Result(ToolResult::new(string(id), ToolStatus::ok_if(ok), output)));
    }

    fn ask(&mut self, call: &Value, actions: Vec<RequestedAction>, request: &Value) {
        self.tell(Update::Ask(PermissionRequest {
            call: string(call),
            actions,
            request: request.clone(),
        }));
    }

    /// `field` is the one that holds a step's text.
    fn plan(&mut self, steps: &Value, field: &str) {
        let item = |step: &Value| PlanItem::new(string(&step[field]), status(step));
        self.tell(Update::Plan(items(steps).iter().take(100).map(item).collect()));
    }
}

fn status(step: &Value) -> PlanStatus {
    match text(&step["status"]) {
        "completed" => PlanStatus::Done,
        "in_progress" | "inProgress" => PlanStatus::InProgress,
        _ => PlanStatus::Pending,
    }
}

/// The failure that an agent's words and the HTTP status behind them stand for.
fn failure(status: Option<u64>, message: &str) -> Failure {
    let words = message.to_lowercase().replace(['_', ' '], "");
    let has = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
    let kind = match status {
        Some(401 | 403) => FailureKind::Auth,
        Some(429) => FailureKind::RateLimit,
        _ if has(&["ratelimit", "usagelimit", "toomanyrequests", "quota"]) => {
            FailureKind::RateLimit
        }
        _ if has(&["contentfilter", "usagepolic"]) => FailureKind::Refusal,
        _ if has(&["reason:maxoutputtokens"]) => FailureKind::OutputLimit,
        _ if has(&["authenticat", "unauthorized", "loggedin", "apikey"]) => FailureKind::Auth,
        _ => FailureKind::Server,
    };
    Failure::permanent(kind, message)
}

/// The failure of a turn that stopped for the vendor's `reason`, with the agent's `words` on it.
fn stopped(kind: FailureKind, reason: &str, words: Option<&str>) -> Failure {
    let words = words.unwrap_or_default();
    Failure::permanent(kind, format!("It stopped before the end: {reason}. {words}").trim_end())
}

/// The failure of an agent that does not pass on why its model said nothing.
fn unanswered() -> Failure {
    let why = "It ended without an answer, as it does when its model refuses or is cut off";
    Failure::permanent(FailureKind::EmptyReply, why)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn string(value: &Value) -> String {
    text(value).to_owned()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn count(value: &Value) -> u64 {
    // No real request is larger, and sums of such counts cannot overflow.
    value.as_u64().unwrap_or_default().min(u32::MAX.into())
}
