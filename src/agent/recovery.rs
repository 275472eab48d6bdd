//! Resuming a conversation whose last agent was killed, or left processes running when it stopped.
//!
//! The turn log says what was under way. That is put into the conversation once, so that the user and
//! the model both know what has stopped, and which tool calls never ran.

use anyhow::Result;

use super::env::Env;
use crate::history::conversation::{
    CallStage, Conversation, Entry, EntryId, LoggedCall, LoggedTurn,
};
use crate::protocol::Event;

/// Opens the turn log, and deals with what the last agent left in it. Returns what to tell the user.
pub async fn recover(env: &Env, conversation: &mut Conversation) -> Result<Vec<Event>> {
    // The log belongs to the Belay that had the conversation open first.
    if conversation.is_shared() {
        return Ok(Vec::new());
    }
    let (store, id, log) = (&env.history.store, env.conversation.clone(), env.events().turn_log());
    let logged = match conversation.system() {
        Some(_) => store.call(move |store| store.logged_turn(&id)).await?,
        None => None,
    };
    let LoggedTurn { situation, reply } = logged.unwrap_or_default();
    log.open(store, conversation.id(), situation.final_ending(), env.services.redactor.clone());

    let mut facts = Vec::new();
    if situation.is_in_turn {
        facts.push("Belay was killed in the middle of the last turn.".to_owned());
        if let Some((after, reply)) = reply
            && reply != Default::default()
            && is_last_said(conversation, after)
        {
            conversation.append(Entry::Reply { reply, usage: None }).await?;
        }
    } else if !situation.calls.is_empty() {
        facts.push("Belay was killed.".to_owned());
    }
    let unanswered = Entry::unanswered_calls(conversation.entries()).into_iter();
    let unanswered = Vec::from_iter(unanswered.map(|call| call.id.clone()));
    for (index, call) in situation.calls.iter().enumerate() {
        // Only the calls of Belay's own model are stored before they run, and only they run in order.
        let is_own = unanswered.contains(&call.id);
        let fate = Fate::of(&situation.calls, index, is_own);
        if is_own {
            conversation.append(fate.result(call)).await?;
        }
        facts.push(format!("“{}” {}.", call.title, fate.describe()));
    }
    facts.extend(situation.processes.iter().map(|command| {
        format!("The background process `{command}` ended with the Belay that started it.")
    }));
    if !facts.is_empty() {
        conversation.append(Entry::Note { text: facts.join(" ") }).await?;
    }

    // The model was told of these when they ended.
    facts.extend(situation.failed.iter().map(|(command, code)| {
        format!("The background process `{command}` had failed, with exit code {code}.")
    }));
    let mut events = Vec::new();
    if !facts.is_empty() {
        events.push(Event::Notice(facts.join("\n")));
        log.clear();
    }
    let unsent = [situation.returned, situation.queued].concat();
    events.extend((!unsent.is_empty()).then(|| Event::PromptReturned(unsent.join("\n\n").into())));
    Ok(events)
}

/// Whether nothing was said after the entry `id`, so that the reply which followed it is not stored.
fn is_last_said(conversation: &Conversation, id: Option<EntryId>) -> bool {
    let mut backwards = conversation.view().branch.iter().rev();
    let last =
        backwards.find(|node| Some(node.id) == id || !matches!(node.entry, Entry::Plan { .. }));
    last.map(|node| node.id) == id
}

/// What became of a call that had no result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Unknown,
    Ended,
    Unanswered,
    NotReached,
}

impl Fate {
    /// The fate of `calls[index]`. If calls `run_in_order`, none had begun after the last that was
    /// running or waiting.
    fn of(calls: &[LoggedCall], index: usize, run_in_order: bool) -> Self {
        let last = calls.iter().rposition(|call| call.stage != CallStage::Announced);
        match calls[index].stage {
            CallStage::Running => Self::Ended,
            CallStage::Waiting => Self::Unanswered,
            CallStage::Announced if run_in_order && last.is_some_and(|last| index > last) => {
                Self::NotReached
            }
            CallStage::Announced => Self::Unknown,
        }
    }

    /// Words that follow the call's name.
    fn describe(self) -> &'static str {
        match self {
            Self::Unknown => "may not have run, or only in part",
            Self::Ended => "had started, and was ended if it was still running",
            Self::Unanswered => "was waiting for an answer, and did not run",
            Self::NotReached => "did not run",
        }
    }

    fn result(self, LoggedCall { id: call, output: printed, .. }: &LoggedCall) -> Entry {
        let what = format!("Belay was killed, and this call {}.", self.describe());
        match self {
            Self::Unknown | Self::Ended => {
                let output = format!(
                    "{}\nInterrupted, outcome unknown: {what} Check before you repeat it.",
                    printed.trim_end()
                );
                Entry::interrupted(call, output.trim_start(), "interrupted")
            }
            Self::Unanswered | Self::NotReached => Entry::interrupted(call, &what, "not run"),
        }
    }
}
