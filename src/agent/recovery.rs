//! Resuming a conversation whose last agent was killed, or left processes running when it stopped.
//!
//! The turn log says what was under way. That is put into the conversation once, so that the user and
//! the model both know what has stopped, and no call is taken to have run that did not.

use anyhow::Result;

use super::env::Env;
use crate::history::conversation::{
    CallStage, Conversation, Ending, Entry, EntryId, LoggedCall, LoggedTurn,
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
    let ending = if situation.is_in_turn { Some(Ending::killed()) } else { situation.ending };
    log.open(store, conversation.id(), ending, env.services.redactor.clone());

    let mut facts = Vec::new();
    if situation.is_in_turn {
        if let Some((after, reply)) = reply
            && reply != Default::default()
            && is_last_said(conversation, after)
        {
            conversation.append(Entry::Reply { reply, usage: None }).await?;
        }
        let fates = Fate::of_all(&situation.calls);
        let unanswered = Entry::unanswered_calls(conversation.entries()).into_iter();
        let results = Vec::from_iter(unanswered.map(|call| {
            let known = fates.iter().find(|(logged, _)| logged.id == call.id);
            let (printed, fate) =
                known.map_or(("", Fate::Unknown), |(call, fate)| (&call.output, *fate));
            fate.result(&call.id, printed)
        }));
        for result in results {
            conversation.append(result).await?;
        }
        facts.push("Belay was killed in the middle of the last turn.".to_owned());
        facts.extend(
            fates.iter().map(|(call, fate)| format!("“{}” {}.", call.title, fate.describe())),
        );
    }
    facts.extend(situation.processes.iter().map(|command| {
        format!("The background process `{command}` ended with the Belay that started it.")
    }));

    let mut events = Vec::new();
    if !facts.is_empty() {
        conversation.append(Entry::Note { text: facts.join(" ") }).await?;
        events.push(Event::Notice(facts.join("\n")));
    }
    if !situation.queued.is_empty() {
        let text = situation.queued.join("\n\n");
        events.push(Event::Notice(format!("This was queued, and never sent: {text}")));
        events.push(Event::PromptReturned(text.into()));
    }
    if !events.is_empty() {
        log.clear();
    }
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
    /// Calls run in order, so none had begun after the last that was running or waiting.
    fn of_all(calls: &[LoggedCall]) -> Vec<(&LoggedCall, Self)> {
        let last = calls.iter().rposition(|call| call.stage != CallStage::Announced);
        let fate = |index, call: &LoggedCall| match call.stage {
            CallStage::Running => Self::Ended,
            CallStage::Waiting => Self::Unanswered,
            CallStage::Announced if last.is_some_and(|last| index > last) => Self::NotReached,
            CallStage::Announced => Self::Unknown,
        };
        calls.iter().enumerate().map(|(index, call)| (call, fate(index, call))).collect()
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

    fn result(self, call: &str, printed: &str) -> Entry {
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
