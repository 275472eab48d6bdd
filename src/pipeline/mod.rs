//! The one way from a call to its result: prepare, gate, hook, snapshot, recheck, run, snapshot, hook.

mod background;
mod blocked;
mod command;
mod consent;
mod external;
pub mod gate;
mod hooks;
pub mod link;
mod recording;
mod requested;
mod secrets;
mod trial;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub use self::background::{Background, Tracker};
pub use self::external::Passed;
use self::gate::Intent;
use self::link::{Link, Unanswered};
use self::recording::Recording;
pub use self::recording::Turn;
pub use self::requested::{Edit, RequestedAction};
use crate::config::{Grants, Hook, Rules};
use crate::history::journal::{Coverage, Journal, Origin};
use crate::process::Jobs;
use crate::process::sandbox::Sandbox;
use crate::project::Project;
use crate::protocol::{Answer, Approval, Event, FileWrite, Proposal, Question, ToolCall};
use crate::secrets::Redact;
use crate::tools::change::{Change, Write};
use crate::tools::{Action, Context, Outcome, Registry, Request, Services, Work};
use crate::util::{blocking, text};

/// No result is larger, whatever its tool does.
const MAX_OUTPUT: usize = 128 << 10;
/// In a rejection, what comes before the user's own words.
pub const THEIR_REASON: &str = "Their reason:";

#[derive(Debug, Clone)]
pub struct Pipeline {
    pub registry: Registry,
    pub project: Arc<Project>,
    pub journal: Journal,
    pub jobs: Jobs,
    pub services: Services,
    pub permissions: Permissions,
    pub link: Link,
    /// What the first snapshot found that rewind can cover.
    pub coverage: Arc<OnceCell<Coverage>>,
    pub background: Background,
    /// The conversation's latest turn, once it has one.
    pub turn: Arc<Mutex<Option<Turn>>>,
}

/// What stands between a call and its running.
#[derive(Debug, Clone, Default)]
pub struct Permissions {
    /// A rule that is saved in a review joins these.
    pub rules: Arc<Mutex<Rules>>,
    /// Where such a rule is kept for later runs.
    pub grants: Option<Grants>,
    pub hooks: Vec<Hook>,
    pub permission_files: Vec<PathBuf>,
    pub sandbox: Option<Sandbox>,
    /// Whether every command runs in the sandbox, and not just those that `trusted` lets through.
    pub confines_all: bool,
}

/// What an action is carried out for.
#[derive(Clone, Copy)]
struct CallContext<'a> {
    /// Ties events to it.
    id: &'a str,
    origin: &'a Origin,
    /// `None` for the check, which no model asked for.
    call: Option<&'a ToolCall>,
}

/// The outcome of a call that did not get to run.
type Stopped = Box<Outcome>;

impl Pipeline {
    /// Always gives an outcome: whatever goes wrong is the model's to know.
    pub async fn call(&self, call: &ToolCall, context: Context, origin: Origin) -> Outcome {
        let action = match self.prepare(call, context).await {
            Ok(action) => action,
            Err(stopped) => return self.fit_to_show(*stopped),
        };
        let meant = match &action {
            Action::Request(Request { server: Some(server), .. }) => &server.call.clone(),
            _ => call,
        };
        let occasion = CallContext { id: &call.id, origin: &origin, call: Some(meant) };
        match self.perform(action, occasion).await {
            Ok(outcome) => self.after_tool(meant, self.fit_to_show(outcome), &origin).await,
            Err(stopped) => self.fit_to_show(*stopped),
        }
    }

    /// The output is redacted before it is cut, as half of a secret would not be recognised.
    fn fit_to_show(&self, mut outcome: Outcome) -> Outcome {
        outcome.output.redact(&self.services.redactor);
        outcome.within(MAX_OUTPUT, "Ask for less")
    }

    async fn prepare(&self, call: &ToolCall, context: Context) -> Result<Action, Stopped> {
        let tool = self.registry.find(&call.name).map_err(failure)?;
        if let Some(reason) = gate::refusal_in(self.link.mode()).filter(|_| tool.writes) {
            return Err(refusal(&reason));
        }
        let (call, cancel) = (call.clone(), context.cancel.clone());
        cancel.run_until_cancelled(self.confine_language_servers()).await;
        let prepared = cancel.run_until_cancelled(blocking(move || tool.prepare(&call, &context)));
        match prepared.await {
            Some(action) if !cancel.is_cancelled() => action.map_err(failure),
            _ => Err(Outcome::interrupted().into()),
        }
    }

    /// Any call may start one, and it runs the project's build scripts unasked.
    async fn confine_language_servers(&self) {
        let Permissions { sandbox, confines_all, .. } = &self.permissions;
        let wanted = *confines_all || self.link.approval() == Approval::Trusted;
        let sandbox = match sandbox.as_ref().filter(|_| wanted && self.services.trusted) {
            // A sandbox that has failed its probe starts nothing.
            Some(sandbox) if sandbox.probe().await.is_ok() || *confines_all => {
                Some(sandbox.clone())
            }
            _ => None,
        };
        self.services.servers.confine(sandbox);
    }

    /// Takes a prepared action through the gate and carries it out.
    async fn perform(&self, action: Action, occasion: CallContext<'_>) -> Result<Outcome, Stopped> {
        self.check_markers(&action)?;
        let unvetoed = self.before_tool(occasion, None);
        match action {
            Action::Done(outcome) => unvetoed.await.map(|()| outcome),
            Action::Ask { question, options } => {
                unvetoed.await?;
                Ok(self.ask(occasion.id.to_owned(), question, options).await)
            }
            Action::Later(work) => {
                unvetoed.await?;
                let outcome = self.until_stopped(work).await;
                self.refresh_secrets().await;
                Ok(outcome)
            }
            Action::Request(request) => self.request(request, occasion).await,
            Action::Change(change) => self.change(change, occasion).await,
            Action::Command(command) => self.command(command, occasion).await,
        }
    }

    async fn ask(&self, call: String, text: String, options: Vec<String>) -> Outcome {
        match self.link.ask(|id| Event::Question(Question { id, call, text, options })).await {
            Ok(Answer::Text(answer)) => {
                Outcome::ok(format!("The user answered: {answer}"), text::one_line(&answer, 40))
            }
            Ok(_) => Outcome::failed("The user chose not to answer.", "no answer"),
            Err(Unanswered::Cancelled) => Outcome::interrupted(),
            Err(Unanswered::Unattended) => Outcome::failed(
                "Nobody is here to answer. Choose what is most sensible, and say what you assumed.",
                "nobody to ask",
            ),
        }
    }

    async fn until_stopped(&self, work: Work) -> Outcome {
        match self.link.cancellation().run_until_cancelled(work).await {
            Some(done) => done.unwrap_or_else(|error| Outcome::error(&error)),
            None => Outcome::failed("The user stopped this before it was done.", "stopped"),
        }
    }

    async fn request(
        &self,
        request: Request,
        occasion: CallContext<'_>,
    ) -> Result<Outcome, Stopped> {
        let origin = occasion.origin.clone();
        let Request { description, kind, writes, lasting, server, work } = request;
        let caution = if writes { self.coverage_caution().await? } else { None };
        let intent = match &server {
            Some(server) => Intent::ServerCall { kind: &kind, paths: &server.paths },
            None => Intent::Request { kind: &kind, writes },
        };
        let consent = self
            .gate(&intent, occasion.id, &origin.label, Proposal::Other(description), caution)
            .await?;
        if lasting && consent.asked {
            self.link.accept_lastingly(&kind);
        }
        self.before_tool(occasion, None).await?;
        let outcome = match writes {
            true => {
                self.journaled(origin, Recording::Request, async {
                    Ok(self.until_stopped(work).await)
                })
                .await
            }
            false => self.until_stopped(work).await,
        };
        Ok(with_remarks(outcome, None, consent.comment))
    }

    async fn change(
        &self,
        mut change: Change,
        occasion: CallContext<'_>,
    ) -> Result<Outcome, Stopped> {
        let origin = occasion.origin.clone();
        let destroys = matches!(change, Change::Delete { .. });
        let intent = Intent::Write { paths: change.paths(), destroys };
        let (proposal, caution) = (change.proposal(&self.project), change.caution());
        let consent =
            self.gate(&intent, occasion.id, &origin.label, proposal, caution.clone()).await?;
        let remark = match (&mut change, consent.amended) {
            (Change::Write(write), Some(amended)) if amended != write.after => {
                if write.before.as_ref() == Some(&amended) {
                    return Err(self.rejection(consent.comment, &[&write.path]));
                }
                Some(write.amend(amended))
            }
            _ => caution,
        };
        self.before_tool(occasion, None).await?;
        let written = if let Change::Write(write) = &change { Some(write.clone()) } else { None };
        let outcome = self.write(change, origin).await;
        let mut outcome = with_remarks(outcome, remark, consent.comment);
        if let Some(write) = written.filter(|_| outcome.ok) {
            let (cancel, problems) = (self.link.cancellation(), self.services.after_write(&write));
            outcome =
                with_remarks(outcome, cancel.run_until_cancelled(problems).await.flatten(), None);
        }
        Ok(outcome)
    }

    /// Makes a change that needs no further consent, as a step that can be rewound.
    async fn write(&self, change: Change, origin: Origin) -> Outcome {
        let paths = change.paths().into_iter().map(Into::into).collect();
        let project = self.project.clone();
        let expected = match &change {
            Change::Write(write) => Some((write.path.clone(), write.after.clone())),
            _ => None,
        };
        self.journaled(
            origin,
            Recording::Files { paths, expected },
            blocking(move || change.apply(&project)),
        )
        .await
    }

    /// Makes a change that the user asked for by hand.
    pub async fn rewrite(&self, rewrite: FileWrite, origin: Origin) -> Outcome {
        let path = match self.project.resolve_entry(&rewrite.path) {
            Ok(path) => path,
            Err(error) => return Outcome::error(&error.into()),
        };
        let change = match (rewrite.before, rewrite.after) {
            (before, Some(after)) => Change::Write(Write { path, before, after, known: false }),
            (before, None) => Change::Delete { path, before },
        };
        self.write(change, origin).await
    }
}

fn failure(error: anyhow::Error) -> Stopped {
    Outcome::error(&error).into()
}

fn refusal(reason: &str) -> Stopped {
    Outcome::failed(format!("Refused: {reason}"), "refused").into()
}

fn with_remarks(mut outcome: Outcome, remark: Option<String>, comment: Option<String>) -> Outcome {
    let comment = comment.map(|comment| format!("The user comments: {comment}"));
    for remark in remark.into_iter().chain(comment) {
        outcome.output += &format!("\n{remark}");
    }
    outcome
}
