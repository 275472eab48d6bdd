//! Events as JSON Lines, for `--json`.
//!
//! `docs/automation.md` is the contract. The lines are a type of their own, so that the protocol can
//! change without breaking it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::Style;
use crate::project::Project;
use crate::protocol::{
    self, Activity, Attempt, ChangeKind, Done, DoneReason, Event, Failure, FailureKind, Holder,
    PlanStatus, Stage, Status, Verdict,
};
use crate::util::json::escape_controls;
use crate::util::text::{Stripper, strip_controls};

#[derive(Serialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line<'a> {
    Session { id: &'a str },
    Text { text: String },
    Reasoning { text: String },
    ToolCall { id: &'a str, name: &'a str, arguments: &'a Value },
    ToolResult { id: &'a str, ok: bool, output: String, truncated: Value },
    FileChange { path: String, kind: ChangeKind },
    Plan { items: Vec<PlanItem> },
    Usage { input: u64, output: u64, cached: u64 },
    Retry { kind: FailureKind, wait_ms: u128, message: String },
    Waiting { conversation: Option<&'a str>, title: Option<&'a str>, message: String },
    Worktree { id: &'a str, path: String },
    Attempt(AttemptLine<'a>),
    Notice { text: String },
    Error { kind: FailureKind, message: String },
    Done { reason: DoneReason, answer: String, cost: Option<f64>, denied: bool, exit_code: u8 },
}

/// One step of a plan. In `belay run`, `text` ends with the step's agent in brackets.
#[derive(Serialize, schemars::JsonSchema)]
struct PlanItem {
    text: String,
    status: PlanStatus,
}

/// One attempt of a race, once all have ended. The best has the `rank` 1.
#[derive(Serialize, schemars::JsonSchema)]
struct AttemptLine<'a> {
    r#try: &'a str,
    number: usize,
    rank: usize,
    worktree: &'a str,
    status: Stage,
    check: Verdict,
    files: &'a [String],
    added: usize,
    removed: usize,
    changed_tests: bool,
    time_ms: u128,
    cost: Option<f64>,
    message: String,
}

impl<'a> AttemptLine<'a> {
    fn new(rank: usize, attempt: &'a Attempt) -> Self {
        let &Attempt { number, stage, check, added, removed, changed_tests, time, cost, .. } =
            attempt;
        Self {
            r#try: &attempt.entrant,
            number,
            rank,
            worktree: &attempt.worktree,
            status: stage,
            check,
            files: &attempt.files,
            added,
            removed,
            changed_tests,
            time_ms: time.as_millis(),
            cost,
            message: strip_controls(&attempt.remark),
        }
    }
}

/// The style of `--json`.
pub struct Json {
    project: Arc<Project>,
    /// Strips control sequences from text, even where one is split between two pieces.
    stream: Stripper,
}

impl Json {
    pub fn new(project: Arc<Project>) -> Self {
        Self { project, stream: Stripper::default() }
    }
}

impl Style for Json {
    fn print(&mut self, event: &Event, status: &Status) {
        if matches!(event, Event::Activity(_) | Event::ToolCall { .. } | Event::Retry { .. }) {
            self.stream = Stripper::default();
        }
        print(&match event {
            Event::Opened { id, .. } if status.conversation.as_ref() != Some(id) => {
                Line::Session { id }
            }
            Event::Text(text) => Line::Text { text: self.stream.push(text) },
            Event::Reasoning(text) => Line::Reasoning { text: self.stream.push(text) },
            Event::ToolCall { call, .. } => {
                Line::ToolCall { id: &call.id, name: &call.name, arguments: &call.arguments }
            }
            Event::ToolResult { result, .. } => Line::ToolResult {
                id: &result.id,
                ok: result.is_ok(),
                output: strip_controls(&result.output),
                truncated: result.truncated.clone().map_or(false.into(), Value::from),
            },
            Event::FileChange(change) => {
                Line::FileChange { path: self.project.display(&change.path), kind: change.kind }
            }
            Event::Plan(items) => {
                let item =
                    |it: &protocol::PlanItem| PlanItem { text: it.label(), status: it.status };
                Line::Plan { items: items.iter().map(item).collect() }
            }
            Event::Usage { usage, .. } => {
                Line::Usage { input: usage.input, output: usage.output, cached: usage.cached }
            }
            Event::Retry { failure, wait } => Line::Retry {
                kind: failure.kind,
                wait_ms: wait.as_millis(),
                message: strip_controls(&failure.message),
            },
            Event::Activity(Activity::Locked(holder)) => {
                let (conversation, title) = match holder {
                    Holder::Conversation { id, title } => (Some(&**id), Some(&**title)),
                    Holder::Other => (None, None),
                };
                Line::Waiting { conversation, title, message: format!("Waiting for {holder}") }
            }
            Event::Worktree(worktree) => Line::Worktree {
                id: &worktree.id,
                path: worktree.path.to_string_lossy().into_owned(),
            },
            Event::Ranking(attempts) => {
                return (1..)
                    .zip(attempts)
                    .for_each(|(rank, it)| print(&Line::Attempt(AttemptLine::new(rank, it))));
            }
            Event::Notice(text) => Line::Notice { text: strip_controls(text) },
            Event::Summarised(text) => {
                Line::Notice { text: format!("{}\n{}", Event::SUMMARISED, strip_controls(text)) }
            }
            Event::Error(Failure { kind, message, .. }) => {
                Line::Error { kind: *kind, message: strip_controls(message) }
            }
            Event::Done(done @ Done { reason, answer, cost, .. }) => Line::Done {
                reason: *reason,
                answer: strip_controls(answer),
                cost: *cost,
                denied: done.denied,
                exit_code: done.exit_code(),
            },
            _ => return,
        });
    }
}

/// Ends the stream properly when Belay could not even start.
pub fn print_fatal(error: &anyhow::Error, exit_code: u8) {
    let kind = error.downcast_ref::<Failure>().map_or(FailureKind::Config, |failure| failure.kind);
    print(&Line::Error { kind, message: strip_controls(&format!("{error:#}")) });
    print(&Line::Done {
        reason: DoneReason::Error,
        answer: String::new(),
        cost: None,
        denied: false,
        exit_code,
    });
}

/// The JSON Schema of one line.
pub fn schema() -> schemars::Schema {
    let settings = schemars::generate::SchemaSettings::default().for_serialize();
    settings.into_generator().into_root_schema_for::<Line>()
}

/// Prints any value as one line of JSON.
pub fn print(value: &impl Serialize) {
    super::terminal::out(
        &(escape_controls(&serde_json::to_string(value).unwrap_or_default()) + "\n"),
    );
}
