//! The user's hooks. `docs/hooks.md` describes them.
//!
//! Each run of a hook is a step of its own, so that what a formatter changes can be rewound. A hook
//! that can veto fails closed: if it cannot run, the action needs the user's approval.

mod run;

use std::sync::Arc;

use serde_json::{Value, json};

use self::run::HookAnswer;
use super::recorder::Recording;
use super::{CallContext, NotRun, Recorder, Ruling, Unanswered, User, refusal};
use crate::config::{Hook, HookEvent};
use crate::history::journal::Origin;
use crate::process::Jobs;
use crate::project::Project;
use crate::protocol::{Answer, Event, FileChange, Proposal, Review, ToolCall, ToolSpec};
use crate::tools::{Outcome, Services};
use crate::util::text;

/// Runs the hooks that apply to an event.
#[derive(Debug, Clone)]
pub struct HookRunner {
    hooks: Arc<[Hook]>,
    project: Arc<Project>,
    jobs: Jobs,
    recorder: Recorder,
    user: User,
}

/// What came of running all the hooks for one event.
#[derive(Default)]
struct Ran {
    changes: Vec<FileChange>,
    /// The reason for the veto that ended the run, if there was one.
    veto: Option<String>,
}

/// What hooks are run for. Only those that follow a write, as a formatter does, wait for another
/// conversation that is changing the project. Otherwise a hook on every call would make reading wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Write,
    Other,
}

impl HookRunner {
    pub(super) fn new(
        hooks: Vec<Hook>,
        services: &Services,
        recorder: Recorder,
        user: User,
    ) -> Self {
        let (project, jobs) = (services.project.clone(), services.jobs.clone());
        Self { hooks: hooks.into(), project, jobs, recorder, user }
    }

    /// Whether any hook would run for `event` on a call of `tool`.
    pub(super) fn has(&self, event: HookEvent, tool: &str) -> bool {
        self.hooks.iter().any(|hook| run::applies(hook, event, Some(tool)))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.hooks.is_empty()
    }

    /// Warns of each hook that matches a misspelt tool name, as it would silently guard nothing.
    pub async fn warn_of_misspellings(&self, tools: impl Fn() -> Arc<[ToolSpec]>) {
        let patterns = self.hooks.iter().filter_map(|hook| hook.tools.as_ref());
        for name in patterns.flat_map(|it| it.names()).filter(|name| !name.contains('*')) {
            let tools = tools();
            let distance = |tool: &&ToolSpec| strsim::damerau_levenshtein(name, &tool.name);
            let nearest = tools.iter().min_by_key(distance);
            if let Some(ToolSpec { name: meant, .. }) =
                nearest.filter(|it| matches!(distance(it), 1 | 2))
            {
                let notice =
                    format!("A hook matches `{name}`, which is no tool. Did you mean `{meant}`?");
                self.user.events.notice(notice).await;
            }
        }
    }

    /// Runs the hooks for an event that is not about a call. `details` holds the event's own fields.
    /// The error is the reason for a veto.
    pub async fn run(
        &self,
        event: HookEvent,
        details: Value,
        origin: &Origin,
    ) -> Result<(), String> {
        let Ran { veto, .. } = self.run_all(None, event, details, origin, Cause::Other, &[]).await;
        // A hook that the user stopped has not allowed anything.
        let is_guarded =
            event.can_veto() && self.hooks.iter().any(|it| run::applies(it, event, None));
        if is_guarded && self.user.interrupts.is_cancelled() {
            return Err("it was stopped before it had answered".to_owned());
        }
        veto.map_or(Ok(()), Err)
    }

    /// Runs the `pre-tool` hooks. `edited` is the command that the user put in place of the model's.
    pub(super) async fn before_tool(
        &self,
        cx: CallContext<'_>,
        edited: Option<&str>,
    ) -> Result<(), NotRun> {
        for (call, parts) in with_parts(cx.hooked) {
            let mut arguments = call.arguments.clone();
            if let Some((fields, line)) = arguments.as_object_mut().zip(edited) {
                fields.insert("command".to_owned(), line.into());
            }
            let details = json!({ "tool": call.name, "arguments": arguments });
            let Ran { veto, .. } = self
                .run_all(cx.id, HookEvent::PreTool, details, cx.origin, Cause::Other, parts)
                .await;
            // A hook that the user stopped has not allowed anything.
            if self.user.interrupts.is_cancelled() {
                return Err(Outcome::interrupted().into());
            }
            if let Some(reason) = veto {
                self.user.approvals.record(Ruling::Denied);
                return Err(refusal(&format!("a hook vetoed this: {reason}")));
            }
        }
        Ok(())
    }

    /// Runs the `post-tool` hooks for a call, and adds what they changed to its outcome. The call is
    /// the last of `calls`, and any others are the plain calls that it stands for.
    pub async fn after_tool(
        &self,
        calls: &[ToolCall],
        mut outcome: Outcome,
        origin: &Origin,
    ) -> Outcome {
        let (ok, output, mut changes) = (outcome.is_ok(), &outcome.output, Vec::new());
        for (ToolCall { name, arguments, .. }, parts) in with_parts(calls) {
            let details =
                json!({ "tool": name, "arguments": arguments, "ok": ok, "output": output });
            let has_written =
                !outcome.changes.is_empty() || ["write_file", "edit_file"].contains(&&**name);
            let cause = if has_written { Cause::Write } else { Cause::Other };
            changes.extend(
                self.run_all(None, HookEvent::PostTool, details, origin, cause, parts)
                    .await
                    .changes,
            );
        }
        let names =
            Vec::from_iter(changes.iter().take(20).map(|it| self.project.display(&it.path)));
        if !names.is_empty() {
            outcome.output += &format!("\nA hook then changed {}.", names.join(", "));
        }
        outcome.changes.extend(changes);
        outcome
    }

    /// `call` is the id of the call that waits for the hooks, if one does. A hook that matches all of
    /// `parts`, if there are any, has seen this change already and is left out.
    async fn run_all(
        &self,
        call: Option<&str>,
        event: HookEvent,
        mut details: Value,
        origin: &Origin,
        cause: Cause,
        parts: &[ToolCall],
    ) -> Ran {
        details["event"] = event.name().into();
        details["conversation"] = origin.conversation.as_str().into();
        let is_command =
            matches!(details["tool"].as_str(), Some("run_command" | "background_command"));
        let workdir = details["arguments"]["workdir"].as_str().filter(|_| is_command);
        let workdir = workdir.and_then(|workdir| self.project.resolve(workdir).ok());
        details["cwd"] = workdir.as_deref().unwrap_or(self.project.cwd()).to_string_lossy().into();
        let (tool, cancel) = (details["tool"].as_str(), self.user.interrupts.token());
        let (root, mut ran) = (self.project.root(), Ran::default());
        let has_seen = |hook| {
            !parts.is_empty() && parts.iter().all(|it| run::applies(hook, event, Some(&it.name)))
        };
        for hook in
            self.hooks.iter().filter(|hook| run::applies(hook, event, tool) && !has_seen(hook))
        {
            if ran.veto.is_some() || self.recorder.coverage_caution().await.is_err() {
                break;
            }
            let name = format!("{} hook `{}`", event.name(), text::one_line(&hook.command, 60));
            if let Some(script) = hook.changed_script() {
                let script = self.project.display(script);
                let notice = format!(
                    "{script} has changed, so the {name} cannot run. Run `belay trust`, and start again."
                );
                self.user.events.notice_once(&notice).await;
                // Changing a guard's script must not be a way past the guard.
                ran.veto = event.can_veto().then_some(notice);
                continue;
            }
            let mut tracker = self.recorder.track(&hook.command, root);
            tracker.waits &= cause == Cause::Write;
            let meter = tracker.meter.clone();
            let work = async {
                if let HookAnswer::Veto(reason) =
                    run::run(hook, &details, root, &self.jobs, meter, &cancel).await?
                {
                    ran.veto = Some(reason);
                }
                Ok(Outcome::default())
            };
            let origin = Origin { label: format!("Run the {name}"), ..origin.clone() };
            let outcome = self.recorder.record(origin, Recording::Command(tracker), work).await;
            if !outcome.is_ok() && !cancel.is_cancelled() {
                let why = outcome.status.cause(&outcome.output).unwrap_or(&outcome.output);
                let failure = format!("The {name} failed: {}", why.trim_end_matches('.'));
                self.user.events.notice(&failure).await;
                if event.can_veto() {
                    ran.veto = self.go_on_without(&name, failure, &details, call).await.err();
                }
            }
            ran.changes.extend(outcome.changes);
        }
        ran
    }

    /// Asks the user in place of a hook that has failed. The error is the reason for a veto.
    async fn go_on_without(
        &self,
        hook: &str,
        failure: String,
        details: &Value,
        call: Option<&str>,
    ) -> Result<(), String> {
        let (approvals, kind) = (&self.user.approvals, format!("without the {hook}"));
        if approvals.accepts_all(&kind) {
            return Ok(());
        }
        let subject = match details["prompt"].as_str() {
            Some(prompt) => prompt.to_owned(),
            None => format!(
                "{} {:#}",
                details["tool"].as_str().unwrap_or_default(),
                details["arguments"]
            ),
        };
        let review = |id| {
            Event::Review(Review {
                call: call.map(String::from),
                cautions: vec![failure.clone()],
                kind: Some(kind.clone()),
                ..Review::plain(id, "Go on without the hook?", Proposal::Other(subject))
            })
        };
        match approvals.ask(review).await {
            Ok(Answer::Accept { all, .. }) => {
                if all {
                    approvals.accept_for_turn(&kind);
                }
                Ok(())
            }
            Err(Unanswered::Unattended) => {
                approvals.record(Ruling::NobodyToAsk);
                Err(format!("{failure}. Nobody is here to approve going on without it."))
            }
            Ok(Answer::Reject { reason: Some(reason) }) => {
                Err(format!("{failure}. Their reason: {reason}"))
            }
            _ => Err(format!("{failure}. The user does not go on without it.")),
        }
    }
}

/// Each of `calls`, with the plain calls that it stands for. Only the last has any: all the others.
fn with_parts(calls: &[ToolCall]) -> impl Iterator<Item = (&ToolCall, &[ToolCall])> {
    let parts = calls.split_last().map_or(calls, |(_, parts)| parts);
    parts.iter().map(|part| (part, &[][..])).chain(calls.last().map(|whole| (whole, parts)))
}
