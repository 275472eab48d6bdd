//! What a tool is given, what it prepares, and what comes of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::builtin::command::ShellCommand;
use super::change::Change;
use super::{ReadTracker, Services};
use crate::history::conversation::FileRead;
use crate::model::{Charge, Model};
use crate::process::Jobs;
use crate::project::{PathError, Project, ProjectPath};
use crate::protocol::{FileChange, Image, PlanItem, ToolCall, Viewing};
use crate::util::text;

/// What a tool may look at while it prepares.
#[derive(Debug, Clone)]
pub struct Context {
    pub project: Arc<Project>,
    pub reads: Arc<ReadTracker>,
    pub jobs: Jobs,
    pub services: Services,
    /// The model that made the call.
    pub model: Model,
    pub viewing: Option<Viewing>,
    /// The most bytes that a result should take.
    pub budget: usize,
    pub cancel: CancellationToken,
}

/// What a call would do. The gate judges this value, and the same value is carried out.
pub enum Action {
    /// Nothing is left to do: the call only read, or only signals the loop.
    Done(Outcome),
    Change(Change),
    Command(ShellCommand),
    Ask {
        question: String,
        options: Vec<String>,
    },
    /// Work that waits but needs no consent. Stopping the turn drops it.
    Later(Work),
    /// Work beyond the project, which starts only once the gate has passed it.
    Request(Request),
}

pub type Work = BoxFuture<'static, Result<Outcome>>;

pub struct Request {
    /// All that the user is shown.
    pub description: String,
    /// What accepting all would cover: "requests to docs.rs".
    pub kind: String,
    /// Whether it may change anything. If so it is journaled, and is refused outside agent mode.
    pub writes: bool,
    /// Whether accepting it once accepts its kind until Belay exits, as with a host.
    pub lasting: bool,
    pub server: Option<ServerCall>,
    pub work: Work,
}

/// A call to an MCP server, the same whether it came by the tool's name or through `call_tool`.
pub struct ServerCall {
    /// What hooks are shown.
    pub call: ToolCall,
    /// The absolute paths among its arguments.
    pub paths: Vec<PathBuf>,
}

impl Action {
    pub fn later(work: impl Future<Output = Result<Outcome>> + Send + 'static) -> Self {
        Self::Later(Box::pin(work))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub ok: bool,
    /// For the model.
    pub output: String,
    /// For people, in a few words.
    pub summary: String,
    /// Whether it needed approval, and nobody was there to give it.
    pub unattended: bool,
    pub truncated: Option<String>,
    pub seen: Vec<FileRead>,
    pub changes: Vec<FileChange>,
    /// What another agent changed, which the user was told of as it happened.
    pub relayed: Vec<FileChange>,
    /// Not checked yet.
    pub images: Vec<Image>,
    /// What the call has cost at the model's provider.
    pub charge: Option<Charge>,
    pub signal: Option<Signal>,
}

/// How a tool steers the loop.
#[derive(Debug, Clone, PartialEq)]
pub enum Signal {
    Finish {
        answer: String,
    },
    Plan(Vec<PlanItem>),
    /// A task for a read-only copy of the agent.
    Scout(String),
    Delegate {
        agent: String,
        task: String,
    },
}

impl Outcome {
    pub fn ok(output: impl Into<String>, summary: impl Into<String>) -> Self {
        Self { ok: true, output: output.into(), summary: summary.into(), ..Self::default() }
    }

    pub fn failed(output: impl Into<String>, summary: impl Into<String>) -> Self {
        Self { ok: false, ..Self::ok(output, summary) }
    }

    pub fn error(error: &anyhow::Error) -> Self {
        Self::failed(format!("Error: {error:#}"), "failed")
    }

    pub fn interrupted() -> Self {
        Self::failed("The user stopped the turn before this ran.", "stopped")
    }

    /// Marks the output as cut. `reason` also says how to get the rest.
    pub fn cut(mut self, reason: String) -> Self {
        self.output += &format!("\n[{reason}]");
        self.truncated = Some(reason);
        self
    }

    /// With as many whole lines as fit in `budget` bytes.
    pub fn within(mut self, budget: usize, advice: &str) -> Self {
        if self.output.len() <= budget {
            return self;
        }
        let (whole, fitting) = (self.output.len(), text::head(&self.output, budget));
        // A single long line is better cut than left out.
        let end = fitting.rfind('\n').filter(|&end| end > budget / 2).unwrap_or(fitting.len());
        self.output.truncate(end);
        let [shown, whole] = [end, whole].map(|size| text::bytes(size as u64));
        self.cut(format!("Cut at {shown} of {whole}. {advice}"))
    }

    /// As many of `rows` as fit in `budget` bytes, a row a line.
    pub fn listing(rows: &[String], budget: usize, summary: String, advice: &str) -> Self {
        let mut size = 0;
        let fits = |row: &&String| {
            size += row.len() + 1;
            size <= budget
        };
        let shown = rows.iter().take_while(fits).count();
        let outcome = Self::ok(rows[..shown].join("\n"), summary);
        if shown < rows.len() {
            outcome.cut(format!("Only the first {shown} are shown. {advice}"))
        } else {
            outcome
        }
    }
}

impl Context {
    pub fn resolve(&self, path: &str) -> Result<ProjectPath> {
        self.project.resolve(path).map_err(|error| match error {
            PathError::Outside(_) => anyhow!("{error}{}", self.suggestion(path)),
            other => other.into(),
        })
    }

    /// Like [`Self::resolve`], for a path at which there must be something.
    pub fn existing(&self, path: &str) -> Result<ProjectPath> {
        let resolved = self.resolve(path)?;
        if !resolved.exists() {
            bail!("{path} does not exist{}", self.suggestion(path));
        }
        Ok(resolved)
    }

    /// Models invent leading folders, so look for the same name elsewhere.
    fn suggestion(&self, path: &str) -> String {
        let name = Path::new(path).file_name();
        let entries = self.project.walk(self.project.root()).build().take(20_000).flatten();
        let same_name = entries.filter(|entry| Some(entry.file_name()) == name).take(3);
        let found: Vec<_> = same_name.map(|entry| self.project.display(entry.path())).collect();
        if found.is_empty() {
            String::new()
        } else {
            format!(". Did you mean \"{}\"?", found.join("\" or \""))
        }
    }
}
