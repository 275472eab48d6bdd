//! The style of `belay bisect`: the result on standard output, and the runs on standard error.

use serde_json::json;
use tokio::sync::oneshot;

use super::terminal::{errln, outln};
use super::{Style, json};
use crate::protocol::{Bisection, CheckpointId, Conclusion, Culprit, Event, Status, Trial};
use crate::util::text;

/// Prints each run of the command, and then the result, as text or as one JSON object.
pub struct BisectionReport {
    as_json: bool,
    /// Gets the culprit, if one is found.
    found: Option<oneshot::Sender<Culprit>>,
}

impl BisectionReport {
    pub fn new(as_json: bool, found: oneshot::Sender<Culprit>) -> Self {
        Self { as_json, found: Some(found) }
    }

    fn finish(&mut self, conclusion: &Conclusion, runs: usize) {
        let culprit = match conclusion {
            Conclusion::Found(culprit) => culprit,
            Conclusion::NotFound { obstacle, message } => {
                errln!("belay: {message}");
                if self.as_json {
                    json::print(&json!({
                        "checkpoint": null, "title": null, "prompt": null, "files": [],
                        "outcome": obstacle, "message": message, "runs": runs,
                    }));
                }
                return;
            }
        };
        let Culprit { action, title, prompt, conversation, files, output, .. } = &**culprit;
        if self.as_json {
            json::print(&json!({
                "checkpoint": action.to_string(), "title": title, "prompt": prompt, "files": files,
                "outcome": "found", "conversation": conversation, "output": output, "runs": runs,
            }));
        } else {
            if !output.is_empty() {
                errln!("\n{}\n", text::tail(output, 1000));
            }
            outln!("{}", culprit.describe());
        }
        if let Some(found) = self.found.take() {
            _ = found.send((**culprit).clone());
        }
    }
}

impl Style for BisectionReport {
    fn print(&mut self, event: &Event, status: &Status) {
        match event {
            Event::Notice(notice) => errln!("{notice}"),
            Event::Error(failure) => errln!("belay: {failure}"),
            Event::Bisection(bisection) => match &bisection.conclusion {
                Some(conclusion) => self.finish(conclusion, bisection.trials.len()),
                None => news_of(bisection).iter().for_each(|news| errln!("{news}")),
            },
            Event::Done(_)
                if status.bisection.as_ref().is_some_and(|it| it.conclusion.is_none()) =>
            {
                errln!("The search was not finished. The project is as it was.")
            }
            _ => {}
        }
    }
}

/// The latest progress of a `bisection`, for a front end that has seen its earlier events. `None` if
/// that is not worth a line.
pub(super) fn news_of(bisection: &Bisection) -> Option<String> {
    let Bisection { command, trials, suspects, conclusion: None } = bisection else { return None };
    let Some(Trial { at, title, is_repeat, result }) = trials.last() else {
        let (steps, command) = (text::count(*suspects, "step"), text::one_line(command, 80));
        return Some(format!("Bisecting {steps} with `{command}`, in a temporary worktree."));
    };
    if *is_repeat {
        let is_first = result.is_none() && trials.iter().filter(|it| it.is_repeat).count() == 1;
        return is_first.then(|| "Running it again, to rule out chance.".to_owned());
    }
    let side = if matches!(at, CheckpointId::Before(_)) { "before" } else { "after" };
    let title = text::one_line(title, 60);
    Some(format!("It {} {side} {}, “{title}”.", result.as_ref()?.verb(), at.action()))
}
