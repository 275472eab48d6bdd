//! Redacting the text inside the protocol's events and messages.

use serde_json::Value;

use super::Redactor;
use crate::protocol::{
    Attempt, Bisection, Conclusion, Culprit, Details, Event, Failure, PlanItem, Reply, Response,
    Step, Taken, ToolCall, ToolResult,
};
use crate::util::text::strip_controls;

/// A value whose text may contain secrets, and can be redacted in place.
pub trait Redact {
    fn redact(&mut self, redactor: &Redactor);
}

impl Redact for String {
    fn redact(&mut self, redactor: &Redactor) {
        *self = redactor.redact(std::mem::take(self));
    }
}

impl<T: Redact> Redact for Vec<T> {
    fn redact(&mut self, redactor: &Redactor) {
        self.iter_mut().for_each(|item| item.redact(redactor));
    }
}

impl Redact for Value {
    fn redact(&mut self, redactor: &Redactor) {
        match self {
            Self::String(text) => text.redact(redactor),
            Self::Array(items) => items.redact(redactor),
            Self::Object(fields) => fields.values_mut().for_each(|field| field.redact(redactor)),
            Self::Null | Self::Bool(_) | Self::Number(_) => {}
        }
    }
}

impl Redact for ToolCall {
    fn redact(&mut self, redactor: &Redactor) {
        self.arguments.redact(redactor);
    }
}

impl Redact for ToolResult {
    fn redact(&mut self, redactor: &Redactor) {
        self.output.redact(redactor);
    }
}

impl Redact for Details {
    fn redact(&mut self, redactor: &Redactor) {
        self.diffs.iter_mut().for_each(|diff| diff.hunks.redact(redactor));
        self.coloured.iter_mut().for_each(|output| redact_coloured(output, redactor));
        self.steps.redact(redactor);
        self.label.iter_mut().for_each(|(title, _)| title.redact(redactor));
        if let Some(Response { taken, remark }) = &mut self.response {
            remark.iter_mut().for_each(|remark| remark.redact(redactor));
            if let Taken::Command(line) = taken {
                line.redact(redactor);
            }
        }
    }
}

/// A change of colour may split a secret, as in a match of grep. So `output` loses its colours if it
/// has a secret without them.
fn redact_coloured(output: &mut String, redactor: &Redactor) {
    let plain = strip_controls(output);
    if redactor.has_secret(plain.as_bytes()) {
        *output = redactor.redact(plain);
    }
}

impl Redact for Step {
    fn redact(&mut self, redactor: &Redactor) {
        self.title.redact(redactor);
        self.result.iter_mut().for_each(|result| result.redact(redactor));
        self.summary.redact(redactor);
        self.details.redact(redactor);
    }
}

impl Redact for PlanItem {
    fn redact(&mut self, redactor: &Redactor) {
        self.text.redact(redactor);
    }
}

impl Redact for Attempt {
    fn redact(&mut self, redactor: &Redactor) {
        self.recent.redact(redactor);
        self.remark.redact(redactor);
    }
}

impl Redact for Failure {
    fn redact(&mut self, redactor: &Redactor) {
        self.message.redact(redactor);
    }
}

impl Redact for Reply {
    fn redact(&mut self, redactor: &Redactor) {
        let said = [&self.text, &self.reasoning];
        if said.iter().any(|text| redactor.has_secret(text.as_bytes())) {
            // The provider's opaque data holds a signed copy of the reasoning and byte counts of
            // the text. It cannot be redacted, so it is dropped.
            self.opaque = None;
            self.text.redact(redactor);
            self.reasoning.redact(redactor);
        }
        self.calls.redact(redactor);
    }
}

impl Redact for Bisection {
    fn redact(&mut self, redactor: &Redactor) {
        self.command.redact(redactor);
        self.trials.iter_mut().for_each(|trial| trial.title.redact(redactor));
        match &mut self.conclusion {
            Some(Conclusion::Found(culprit)) => {
                let Culprit { title, prompt, output, task, .. } = &mut **culprit;
                [title, output, task].into_iter().chain(prompt).for_each(|it| it.redact(redactor));
            }
            Some(Conclusion::NotFound { message, .. }) => message.redact(redactor),
            None => {}
        }
    }
}

impl Redact for Event {
    fn redact(&mut self, redactor: &Redactor) {
        match self {
            Self::Opened { history, .. } | Self::Past { history, .. } => history.redact(redactor),
            Self::Prompt(text)
            | Self::Text(text)
            | Self::Reasoning(text)
            | Self::Notice(text)
            | Self::Title(text)
            | Self::Summarised(text)
            | Self::Report { text, .. } => text.redact(redactor),
            Self::ToolOutput { tail, .. } => redact_coloured(tail, redactor),
            Self::Aside(step) => step.redact(redactor),
            Self::Subagent { step, .. } => step.iter_mut().for_each(|step| step.redact(redactor)),
            Self::Retry { failure, .. }
            | Self::Ack { result: Err(failure), .. }
            | Self::Error(failure) => failure.redact(redactor),
            Self::ToolCall { call, title, .. } => {
                call.redact(redactor);
                title.redact(redactor);
            }
            Self::ToolResult { result, summary, details } => {
                result.redact(redactor);
                details.redact(redactor);
                summary.redact(redactor);
            }
            Self::Question(question) => {
                question.text.redact(redactor);
                question.options.redact(redactor);
            }
            Self::Resources(resources) => resources.iter_mut().for_each(|resource| {
                resource.name.redact(redactor);
                resource.description.redact(redactor);
            }),
            Self::Plan(items) => items.redact(redactor),
            // A quote shows the user their own source code, and must match it.
            Self::Findings(findings) => {
                findings.items.iter_mut().for_each(|finding| finding.text.redact(redactor))
            }
            Self::Attempt(attempt) => attempt.redact(redactor),
            Self::Bisection(bisection) => bisection.redact(redactor),
            Self::Ranking(attempts) => attempts.redact(redactor),
            Self::Done(done) => done.answer.redact(redactor),
            // A review is not redacted: the user must see exactly what they approve, and their
            // answer is built from those bytes.
            Self::Review(_) => {}
            // This is the user's own text, on its way back to the composer.
            Self::Queued(_) | Self::PromptReturned(_) => {}
            // These show the user their own terminals and source code. They go to no model or store,
            // but for the commands, which the turn log redacts.
            Self::Process(_) | Self::Problems(_) => {}
            // A host makes these out of events that are redacted already.
            Self::Joined(_) | Self::Earlier(_) | Self::Closed(_) => {}
            Self::Ack { .. }
            | Self::Chosen(_)
            | Self::Worktree(_)
            | Self::FindingsDismissed(_)
            | Self::ReturnedTaken
            | Self::Started
            | Self::TurnEnded(_)
            | Self::SubagentEnded(_)
            | Self::ProcessRemoved(_)
            | Self::Control { .. }
            | Self::Model(_)
            | Self::Models(_)
            | Self::Commands(_)
            | Self::Sandbox(_)
            | Self::Check(_)
            | Self::Activity(_)
            | Self::Usage { .. }
            | Self::Context(_)
            | Self::FileChange(_)
            | Self::RequestClosed(_) => {}
        }
    }
}
