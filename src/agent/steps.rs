//! The steps of a subagent: shown under its call as they happen, and kept with that call's result.

use tokio::sync::mpsc;

use super::child::observed;
use super::env::Env;
use crate::pipeline::EventSink;
use crate::protocol::{Details, Event, State, Step, ToolKind};
use crate::util::text;

/// How many steps of one subagent are kept.
const MAX_STEPS: usize = 300;
/// How many bytes are kept of a step's output.
const MAX_OUTPUT: usize = 2 << 10;

/// What one subagent has done so far.
#[derive(Debug, Default)]
pub struct StepLog {
    steps: Vec<Step>,
    pub tokens: u64,
}

impl StepLog {
    /// Takes one of the subagent's events, which must be redacted. Returns the step that it has begun
    /// or ended.
    pub fn observe(&mut self, event: Event) -> Option<&Step> {
        match event {
            Event::ToolCall { call, title, kind, .. }
                if kind != ToolKind::Answer && self.steps.len() < MAX_STEPS =>
            {
                let (title, (summary, details)) = (text::one_line(&title, 200), Default::default());
                self.steps.push(Step { id: call.id, title, kind, result: None, summary, details });
                self.steps.last()
            }
            Event::ToolResult { mut result, summary, details } => {
                let step = self.steps.iter_mut().rfind(|step| step.id == result.id)?;
                if result.output.len() > MAX_OUTPUT {
                    // The end of a command's output says how it went.
                    result.output = match step.kind {
                        ToolKind::Execute => format!("…{}", text::tail(&result.output, MAX_OUTPUT)),
                        _ => format!("{}…", text::head(&result.output, MAX_OUTPUT)),
                    };
                }
                (step.result, step.summary) = (Some(result), summary);
                step.details = Details { coloured: None, parent: None, ..*details };
                Some(step)
            }
            _ => None,
        }
    }

    pub fn add_to(self, details: &mut Details) {
        (details.steps, details.tokens) = (self.steps, self.tokens);
    }
}

/// Runs the subagent of the call `id`, and shows the user its progress. `work` must send the subagent's
/// events, and drop the sender when it ends.
pub async fn follow<F: Future>(
    env: &Env,
    id: &str,
    work: impl FnOnce(mpsc::UnboundedSender<Event>) -> F,
) -> (F::Output, StepLog) {
    let (sender, mut events) = mpsc::unbounded_channel();
    let show = async {
        let mut log = StepLog::default();
        env.emit(Event::Subagent { id: id.to_owned(), tokens: 0, step: None }).await;
        while let Some(event) = events.recv().await {
            let used = if let Event::Usage { usage, .. } = &event { usage.total() } else { 0 };
            let step = log.observe(event).cloned().map(Box::new);
            log.tokens = log.tokens.saturating_add(used);
            if step.is_some() || used > 0 {
                env.emit(Event::Subagent { id: id.to_owned(), tokens: log.tokens, step }).await;
            }
        }
        env.emit(Event::SubagentEnded(id.to_owned())).await;
        log
    };
    tokio::join!(work(sender), show)
}

/// Like [`follow`], for a subagent that runs in this agent. `work` is given the sink for its events.
pub async fn follow_own<F: Future>(
    env: &Env,
    id: &str,
    work: impl FnOnce(EventSink) -> F,
) -> (F::Output, StepLog) {
    let is_text = |event: &Event| matches!(event, Event::Text(_) | Event::Reasoning(_));
    let sink = EventSink::new(env.services.redactor.clone(), State::default()).hiding(is_text);
    let (_, mut events) = sink.subscribe().await;
    follow(env, id, |sender| observed(work(sink), &mut events, move |it| _ = sender.send(it))).await
}
