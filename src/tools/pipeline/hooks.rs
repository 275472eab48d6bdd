//! The user's hooks, each as a step that can be rewound.

use serde_json::{Value, json};

use super::{Occasion, Pipeline, Recording, Stopped, refusal};
use crate::config::HookEvent;
use crate::hooks::{self, Verdict};
use crate::journal::Origin;
use crate::protocol::{Event, FileChange, ToolCall};
use crate::text;
use crate::tools::Outcome;

impl Pipeline {
    /// Runs the hooks for `event`, whose own fields are in `details`. The error is a veto's reason.
    pub async fn hooks(
        &self,
        event: HookEvent,
        details: Value,
        origin: &Origin,
    ) -> Result<(), String> {
        let (changes, veto) = self.run_hooks(event, details, origin).await;
        for change in changes {
            self.link.emit(Event::FileChange(change)).await;
        }
        veto.map_or(Ok(()), Err)
    }

    /// `edited` is the command that the user put in place of the model's.
    pub(super) async fn before_tool(
        &self,
        occasion: Occasion<'_>,
        edited: Option<&str>,
    ) -> Result<(), Stopped> {
        let Some(call) = occasion.call else { return Ok(()) };
        let mut arguments = call.arguments.clone();
        if let Some((fields, line)) = arguments.as_object_mut().zip(edited) {
            fields.insert("command".to_owned(), line.into());
        }
        let details = json!({ "tool": call.name, "arguments": arguments });
        let hooked = self.hooks(HookEvent::PreTool, details, occasion.origin).await;
        hooked.map_err(|reason| refusal(&format!("a hook vetoed this: {reason}")))?;
        // A hook that was stopped has not had its say.
        if self.link.is_cancelled() { Err(Outcome::interrupted().into()) } else { Ok(()) }
    }

    pub(super) async fn after_tool(
        &self,
        call: &ToolCall,
        mut outcome: Outcome,
        origin: &Origin,
    ) -> Outcome {
        let Outcome { ok, output, .. } = &outcome;
        let details =
            json!({ "tool": call.name, "arguments": call.arguments, "ok": ok, "output": output });
        let (changes, _) = self.run_hooks(HookEvent::PostTool, details, origin).await;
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
        event: HookEvent,
        mut details: Value,
        origin: &Origin,
    ) -> (Vec<FileChange>, Option<String>) {
        details["event"] = event.name().into();
        details["conversation"] = origin.conversation.as_str().into();
        details["cwd"] = self.project.cwd().to_string_lossy().into();
        let (tool, cancel) = (details["tool"].as_str(), self.link.cancellation());
        let (mut changes, mut veto) = (Vec::new(), None);
        for hook in self.safeguards.hooks.iter().filter(|hook| hooks::applies(hook, event, tool)) {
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
                match hooks::run(hook, &details, self.project.root(), &self.jobs, meter, &cancel)
                    .await?
                {
                    Verdict::Pass => {}
                    Verdict::Veto(reason) => veto = Some(self.secrets.redact(reason)),
                }
                Ok(Outcome::ok("", ""))
            };
            let origin = Origin { label: format!("Run the {name}"), ..origin.clone() };
            let outcome = self.journaled(origin, Recording::Command(tracker), run).await;
            if !outcome.ok && !cancel.is_cancelled() {
                let why = outcome.output.trim_start_matches("Error: ");
                self.link.notice(self.secrets.redact(format!("The {name} failed: {why}"))).await;
            }
            changes.extend(outcome.changes);
        }
        (changes, veto)
    }
}
