//! What follows from a stored conversation when it is opened.

use crate::history::conversation::{Conversation, Entry};
use crate::project::attachment::Attachment;
use crate::protocol::{Event, ToolResult};
use crate::tools::{ReadTracker, Registry};

/// The events that a front end would have seen on this branch.
pub fn events(conversation: &Conversation, registry: &Registry) -> Vec<Event> {
    let mut events = Vec::new();
    let mut unanswered: Vec<String> = Vec::new();
    let abandon = |id| {
        let output =
            "Belay stopped before this had a result. It may or may not have run.".to_owned();
        let result = ToolResult { id, ok: false, output, truncated: None };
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
                    unanswered.push(call.id.clone());
                    events
                        .push(Event::ToolCall { call: call.clone(), title: registry.title(call) });
                }
            }
            Entry::Result { result, summary, .. } => {
                unanswered.retain(|id| *id != result.id);
                events.push(Event::ToolResult { result: result.clone(), summary: summary.clone() });
            }
            Entry::Answer { text } => events.push(Event::Text(text.clone())),
            Entry::Attachment(attachment) => events.push(attached(attachment)),
            Entry::Compacted { summary, .. } => events.push(compaction(summary)),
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

pub fn attached(attachment: &Attachment) -> Event {
    Event::Notice(format!("Attached {}.", attachment.path.display()))
}

pub fn compaction(summary: &str) -> Event {
    Event::Notice(format!(
        "The conversation was summarised. The model keeps your requests, the plan, the list of \
         changed files, and this:\n{summary}"
    ))
}

pub fn reads(conversation: &Conversation) -> ReadTracker {
    let mut reads = ReadTracker::default();
    conversation.view().file_reads().for_each(|seen| reads.learn(seen));
    reads
}
