//! Showing front ends a stored conversation, when it is opened or has moved to another branch.

use anyhow::Result;

use super::context;
use super::env::Env;
use crate::history::conversation::{Conversation, Entry};
use crate::pipeline::CurrentTurn;
use crate::project::attachment::Attachment;
use crate::protocol::{Event, ToolResult, ToolStatus};
use crate::tools::{CallLabel, Registry};

/// Tells front ends, and the recorder, which conversation and branch the agent is now on.
pub async fn announce(env: &Env, conversation: &Conversation) {
    update_recorder(env, conversation);
    let (id, history) = (conversation.id(), events(conversation, &env.registry));
    tracing::info!(conversation = id, events = history.len(), "opened");
    env.emit(Event::Opened { id: id.to_owned(), history }).await;
    context::report(env, conversation).await;
    for notice in Vec::from_iter(conversation.entries().filter_map(|entry| entry.damage(id))) {
        env.events().notice_once(&notice).await;
    }
    if conversation.is_shared() {
        let notice = "This conversation is open in another Belay. What you add here becomes a branch \
                      of its own.";
        env.notice(notice).await;
    }
}

/// Moves to the stored head if `belay rewind` has moved it from another terminal, and returns whether
/// it had.
pub async fn reload_if_rewound(env: &Env, conversation: &mut Conversation) -> Result<bool> {
    let was_rewound = conversation.was_rewound().await?;
    if was_rewound {
        conversation.reload().await?;
        announce(env, conversation).await;
        env.notice("This conversation was rewound from another terminal.").await;
    }
    Ok(was_rewound)
}

/// Tells the recorder of the latest turn.
pub fn update_recorder(env: &Env, conversation: &Conversation) {
    let (origin, head) = (conversation.origin(""), conversation.watch_head());
    env.pipeline.recorder.set_turn(CurrentTurn { origin, head, history: env.history.clone() });
}

/// The events that a front end would have seen on this branch.
fn events(conversation: &Conversation, registry: &Registry) -> Vec<Event> {
    let mut events = Vec::new();
    let mut unanswered: Vec<&String> = Vec::new();
    let abandon = |id: &String| {
        let output = "Belay stopped before this had a result. It may or may not have run.";
        let result = ToolResult::new(id, ToolStatus::Interrupted, output);
        Event::ToolResult { result, summary: "interrupted".to_owned() }
    };
    for entry in conversation.entries() {
        match entry {
            Entry::Prompt { text, .. } => {
                events.extend(unanswered.drain(..).map(abandon));
                events.push(Event::Prompt(text.clone()));
            }
            Entry::Reply { reply, .. } => {
                let said = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
                events.extend(said(&reply.reasoning).map(Event::Reasoning));
                events.extend(said(&reply.text).map(Event::Text));
                for call in &reply.calls {
                    unanswered.push(&call.id);
                    let call = registry.translate(call);
                    let CallLabel { title, kind } = registry.label(&call);
                    events.push(Event::ToolCall { call, title, kind });
                }
            }
            Entry::Result { result, summary, .. } => {
                unanswered.retain(|&id| *id != result.id);
                events.push(Event::ToolResult { result: result.clone(), summary: summary.clone() });
            }
            Entry::Answer { text } => events.push(Event::Text(text.clone())),
            Entry::Attachment(attachment) => events.push(attached(attachment)),
            Entry::Compacted { summary, .. } => events.push(compacted(summary)),
            Entry::Note { .. }
            | Entry::Instructions { .. }
            | Entry::Pictures { .. }
            | Entry::Offer { .. }
            | Entry::Model { .. }
            | Entry::Delegated { .. }
            | Entry::Masked { .. }
            | Entry::Mention { .. }
            | Entry::Rewound { .. }
            | Entry::Damaged { .. }
            | Entry::Plan { .. }
            | Entry::Mode { .. } => {}
        }
    }
    events.extend(unanswered.into_iter().map(abandon));
    if !conversation.plan().is_empty() {
        events.push(Event::Plan(conversation.plan().to_vec()));
    }
    events
}

/// The notice of an attachment, which is the same live and in a replay.
pub fn attached(attachment: &Attachment) -> Event {
    Event::Notice(format!("Attached {}.", attachment.path.display()))
}

/// The notice of a compaction, which is the same live and in a replay.
pub fn compacted(summary: &str) -> Event {
    Event::Notice(format!(
        "The conversation was summarised. The model keeps your requests, the plan, the list of \
         changed files, and this:\n{summary}"
    ))
}
