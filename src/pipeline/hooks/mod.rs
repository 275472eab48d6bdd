//! The user's hooks, each as a step that can be rewound.

mod run;

use serde_json::{Value, json};

use self::run::Verdict;
pub(super) use self::run::applies;
use super::link::{self, Unanswered};
use super::{CallContext, Pipeline, Recording, Stopped, THEIR_REASON, refusal};
use crate::config::HookEvent;
use crate::history::journal::Origin;
use crate::protocol::{Answer, Event, FileChange, Proposal, Review, ToolCall};
use crate::tools::Outcome;
use crate::util::text;

impl Pipeline {
    /// Runs the hooks for `event`, whose own fields are in `details`. The error is a veto's reason.
    pub async fn hooks(
        &self,
        event: HookEvent,
        details: Value,
        origin: &Origin,
    ) -> Result<(), String> {
        self.hooks_for(None, event, details, origin).await
    }

    /// `call` is the id of the call that the event is about, if it is about one.
    async fn hooks_for(
        &self,
        call: Option<&str>,
        event: HookEvent,
        details: Value,
        origin: &Origin,
    ) -> Result<(), String> {
        let (changes, veto) = self.run_hooks(call, event, details, origin).await;
        for change in changes {
            self.link.emit(Event::FileChange(change)).await;
        }
        veto.map_or(Ok(()), Err)
    }

    /// `edited` is the command that the user put in place of the model's.
    pub(super) async fn before_tool(
        &self,
        occasion: CallContext<'_>,
        edited: Option<&str>,
    ) -> Result<(), Stopped> {
        let Some(call) = occasion.call else { return Ok(()) };
        let mut arguments = call.arguments.clone();
        if let Some((fields, line)) = arguments.as_object_mut().zip(edited) {
            fields.insert("command".to_owned(), line.into());
        }
        let details = json!({ "tool": call.name, "arguments": arguments });
        let hooked =
            self.hooks_for(Some(occasion.id), HookEvent::PreTool, details, occasion.origin).await;
        // A hook that was stopped has not had its say.
        if self.link.is_cancelled() {
            return Err(Outcome::interrupted().into());
        }
        hooked.map_err(|reason| {
            self.link.record(link::Verdict::Denied);
            refusal(&format!("a hook vetoed this: {reason}"))
        })
    }

    /// Runs the `post-tool` hooks for a call, and adds what they changed to its outcome.
    pub async fn after_tool(
        &self,
        call: &ToolCall,
        mut outcome: Outcome,
        origin: &Origin,
    ) -> Outcome {
        let Outcome { ok, output, .. } = &outcome;
        let details =
            json!({ "tool": call.name, "arguments": call.arguments, "ok": ok, "output": output });
        let (changes, _) = self.run_hooks(None, HookEvent::PostTool, details, origin).await;
        let names: Vec<_> =
            changes.iter().take(20).map(|c| self.project.display(&c.path)).collect();
        if !names.is_empty() {
            outcome.output += &format!("\nA hook then changed {}.", names.join(", "));
        }
        outcome.changes.extend(changes);
        outcome
    }

    /// Gives what they changed, and the veto that ended them, if any.
    async fn run_hooks(
        &self,
        call: Option<&str>,
        event: HookEvent,
        mut details: Value,
        origin: &Origin,
    ) -> (Vec<FileChange>, Option<String>) {
        details["event"] = event.name().into();
        details["conversation"] = origin.conversation.as_str().into();
        details["cwd"] = self.project.cwd().to_string_lossy().into();
        let (tool, cancel) = (details["tool"].as_str(), self.link.cancellation());
        let (mut changes, mut veto) = (Vec::new(), None);
        for hook in self.permissions.hooks.iter().filter(|hook| applies(hook, event, tool)) {
            if veto.is_some() || self.coverage_caution().await.is_err() {
                break;
            }
            let name = format!("{} hook `{}`", event.name(), text::one_line(&hook.command, 60));
            if let Some(script) = hook.changed_script() {
                let script = self.project.display(script);
                let notice = format!(
                    "{script} has changed, so the {name} cannot run. Run `belay trust`, and start again."
                );
                self.link.notice_once(&notice).await;
                // Changing a guard must not be a way past it.
                veto = event.can_veto().then_some(notice);
                continue;
            }
            let tracker = self.track(&hook.command, self.project.root());
            let meter = tracker.meter.clone();
            let run = async {
                match run::run(hook, &details, self.project.root(), &self.jobs, meter, &cancel)
                    .await?
                {
                    Verdict::Pass => {}
                    Verdict::Veto(reason) => veto = Some(reason),
                }
                Ok(Outcome::ok("", ""))
            };
            let origin = Origin { label: format!("Run the {name}"), ..origin.clone() };
            let outcome = self.journaled(origin, Recording::Command(tracker), run).await;
            if !outcome.ok && !cancel.is_cancelled() {
                let why = outcome.output.trim_start_matches("Error: ");
                let failure = format!("The {name} failed: {}", why.trim_end_matches('.'));
                self.link.notice(&failure).await;
                if event.can_veto() {
                    veto = self.go_on_without(&name, failure, &details, call).await.err();
                }
            }
            changes.extend(outcome.changes);
        }
        (changes, veto)
    }

    /// Asks the user in the place of a guard that has failed. The error is a veto's reason.
    async fn go_on_without(
        &self,
        hook: &str,
        failure: String,
        details: &Value,
        call: Option<&str>,
    ) -> Result<(), String> {
        let kind = format!("without the {hook}");
        if self.link.accepts_all(&kind) {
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
        match self.link.ask(review).await {
            Ok(Answer::Accept { all, .. }) => {
                if all {
                    self.link.accept_all(&kind);
                }
                Ok(())
            }
            Err(Unanswered::Unattended) => {
                self.link.record(link::Verdict::NobodyToAsk);
                Err(format!("{failure}. Nobody is here to approve going on without it."))
            }
            Ok(Answer::Reject { reason: Some(reason) }) => {
                Err(format!("{failure}. {THEIR_REASON} {reason}"))
            }
            _ => Err(format!("{failure}. The user does not go on without it.")),
        }
    }
}
