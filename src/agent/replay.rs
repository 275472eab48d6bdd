//! Showing front ends a stored conversation, when it is opened or has moved to another branch.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;

use super::context;
use super::env::Env;
use crate::history::conversation::{Conversation, Depth, Entry, EntryId, Node, Store};
use crate::pipeline::CurrentTurn;
use crate::project::attachment::Attachment;
use crate::protocol::{Event, Status, ToolResult, ToolStatus, TurnSummary, Usage};
use crate::tools::{CallLabel, Registry};

/// About how many entries are replayed at a time.
const PAGE: usize = 400;

/// Tells front ends, and the recorder, which conversation and branch the agent is now on. The end of the
/// chat is shown before the rest of the branch is loaded.
pub async fn announce(env: &Env, conversation: &mut Conversation) -> Result<()> {
    update_recorder(env, conversation);
    let id = &*env.conversation;
    let mut page = read(env, conversation.head(), env.replays_all).await;
    // Front ends wait for `Opened`, so it comes even if the store cannot be read.
    let (mut history, earlier) = page.as_mut().map(std::mem::take).unwrap_or_default();
    let plan = conversation.plan().to_vec();
    history.extend((!plan.is_empty()).then(|| Event::Plan(plan.clone())));
    tracing::info!(conversation = id, events = history.len(), "opened");
    env.emit(Event::Opened { id: id.to_owned(), history }).await;
    if earlier.is_some() {
        env.emit(Event::Past { history: Vec::new(), earlier }).await;
    }
    page?;
    conversation.deepen(Depth::Outline).await?;
    if conversation.plan() != plan {
        env.emit(Event::Plan(conversation.plan().to_vec())).await;
    }
    context::report(env, conversation).await;
    for notice in Vec::from_iter(conversation.entries().filter_map(|entry| entry.damage(id))) {
        env.events().notice_once(&notice).await;
    }
    if conversation.is_shared() {
        let notice = "This conversation is open in another Belay. What you add here becomes a branch \
                      of its own.";
        env.notice(notice).await;
    }
    Ok(())
}

/// Replays a page or `all` of the branch up to the entry `last`, unless front ends have that already.
pub async fn show_past(env: &Env, last: EntryId, all: bool) -> Result<()> {
    let is_next = |status: &Status| status.unshown == Some(last);
    let (history, earlier) = read(env, Some(last), all).await?;
    env.events().emit_if(is_next, Event::Past { history, earlier }).await;
    Ok(())
}

/// The events of a page or `all` of the branch up to `last`, and the entry before them.
async fn read(
    env: &Env,
    last: Option<EntryId>,
    all: bool,
) -> Result<(Vec<Event>, Option<EntryId>)> {
    if last.is_none() {
        return Ok(Default::default());
    }
    let (id, registry) = (env.conversation.clone(), env.registry.clone());
    let read = move |store: &Store| {
        let page = store.page(&id, last, if all { usize::MAX } else { PAGE })?;
        Ok((events(&page.nodes, &registry), page.earlier()))
    };
    env.history.store.call(read).await
}

/// Moves to the stored head if `belay rewind` has moved it from another terminal, and returns whether
/// it had.
pub async fn reload_if_rewound(env: &Env, conversation: &mut Conversation) -> Result<bool> {
    let was_rewound = conversation.was_rewound().await?;
    if was_rewound {
        conversation.reload().await?;
        announce(env, conversation).await?;
        env.reload_title().await?;
        env.notice("This conversation was rewound from another terminal.").await;
    }
    Ok(was_rewound)
}

/// Tells the recorder of the latest turn.
pub fn update_recorder(env: &Env, conversation: &Conversation) {
    let (origin, head) = (conversation.origin(""), conversation.watch_head());
    env.pipeline.recorder.set_turn(CurrentTurn { origin, head, history: env.history.clone() });
}

/// The events that a front end would have seen in these turns.
fn events(turns: &[Node], registry: &Registry) -> Vec<Event> {
    let mut events = Vec::new();
    for turn in turns.chunk_by(|_, next| !next.entry.starts_turn()) {
        events.extend(events_of(turn, registry));
        events.extend(summary_of(turn).map(Event::TurnEnded));
    }
    events
}

fn events_of(turn: &[Node], registry: &Registry) -> Vec<Event> {
    let mut events = Vec::new();
    let mut unanswered: Vec<&String> = Vec::new();
    let abandon = |id: &String| {
        let output = "Belay stopped before this had a result. It may or may not have run.";
        let result = ToolResult::new(id, ToolStatus::Interrupted, output);
        Event::ToolResult { result, summary: "interrupted".to_owned(), details: Box::default() }
    };
    for Node { entry, .. } in turn {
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
                    events.push(Event::ToolCall { call, title, kind, parent: None });
                }
            }
            Entry::Result { result, summary, details, .. } => {
                unanswered.retain(|&id| *id != result.id);
                // An external agent's call is stored right before its result.
                if let Some(Event::ToolCall { parent, title, kind, .. }) = events.last_mut() {
                    parent.clone_from(&details.parent);
                    if let Some(label) = details.label.clone() {
                        (*title, *kind) = label;
                    }
                }
                let (result, summary, details) = (result.clone(), summary.clone(), details.clone());
                events.push(Event::ToolResult { result, summary, details });
            }
            Entry::Answer { text } => events.push(Event::Text(text.clone())),
            Entry::Attachment(attachment) => events.push(attached(attachment)),
            Entry::Compacted { summary, .. } => events.push(Event::Summarised(summary.clone())),
            Entry::Note { .. }
            | Entry::Instructions { .. }
            | Entry::Skill { .. }
            | Entry::Pictures { .. }
            | Entry::Offer { .. }
            | Entry::Model { .. }
            | Entry::Delegated { .. }
            | Entry::Measured(_)
            | Entry::Masked { .. }
            | Entry::Mention { .. }
            | Entry::Rewound { .. }
            | Entry::Damaged { .. }
            | Entry::Plan { .. }
            | Entry::Mode { .. } => {}
        }
    }
    events.extend(unanswered.into_iter().map(abandon));
    announce_parents_first(&mut events);
    events
}

/// An external agent's call is stored when it ends, and so after those that its subagent made. This
/// moves it before the first of them.
fn announce_parents_first(events: &mut [Event]) {
    let mut first_child = HashMap::new();
    for index in 0..events.len() {
        let Event::ToolCall { call, parent, .. } = &events[index] else { continue };
        let place = first_child.remove(&call.id).unwrap_or(index);
        let parent = parent.clone();
        if place < index {
            events[place..=index].rotate_right(1);
            first_child.values_mut().filter(|at| **at >= place).for_each(|at| *at += 1);
        }
        if let Some(parent) = parent {
            first_child.entry(parent).and_modify(|at| *at = place.min(*at)).or_insert(place);
        }
    }
}

/// What the store knows of a turn as a whole: neither its cost nor its check. `None` if nothing was
/// answered.
fn summary_of(turn: &[Node]) -> Option<TurnSummary> {
    let (mut files, mut tokens, mut ended) = (HashSet::new(), 0u64, None);
    for Node { entry, time, .. } in turn {
        match entry {
            Entry::Reply { usage, .. } => {
                tokens = tokens.saturating_add(usage.map_or(0, Usage::total))
            }
            Entry::Result { changed, .. } | Entry::Delegated { changed, .. } => {
                files.extend(changed)
            }
            _ => continue,
        }
        ended = Some(time);
    }
    let time = Duration::from_secs(ended?.abs_diff(turn[0].time));
    Some(TurnSummary { time, files: files.len(), tokens, ..TurnSummary::default() })
}

/// The notice of an attachment, which is the same live and in a replay.
pub fn attached(attachment: &Attachment) -> Event {
    Event::Notice(format!("Attached {}.", attachment.path.display()))
}
