//! Saying where a step comes from: its prompt, its model, and its place in the conversation.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::Result;

use super::History;
use super::destination::quoted;
use super::timeline::{Turn, turns};
use crate::history::journal::{Mark, NumberedStep, Origin, Steps};
use crate::protocol::ActionId;
use crate::util::text;

/// Where one step comes from.
#[derive(Debug, Clone, PartialEq)]
pub struct Attribution {
    pub action: ActionId,
    /// The step as the user sees it, such as "Edit src/a.rs".
    pub title: String,
    /// The prompt of its turn. For a step that has no stored turn, this is the title.
    pub prompt: String,
    /// The model or agent that took it, if that is known.
    pub model: Option<String>,
    /// `None` if the step has no stored turn.
    pub conversation: Option<String>,
    /// The id of the call that made it, if that is known.
    pub call: Option<String>,
    /// Seconds since 1970.
    pub time: i64,
}

/// Attributes steps, and reads each conversation once to do so.
pub struct Attributor<'a> {
    history: &'a History,
    conversations: HashMap<String, Vec<Turn>>,
}

impl<'a> Attributor<'a> {
    pub fn new(history: &'a History) -> Self {
        Self { history, conversations: HashMap::new() }
    }

    pub fn attribute(&mut self, step: &NumberedStep) -> Result<Attribution> {
        let (Origin { conversation, turn, label, author }, found) =
            (&step.origin, self.turn_of(step)?);
        let call = found.and_then(|turn| {
            turn.calls.get(turn.calls.partition_point(|call| call.mark < step.id.mark()))
        });
        Ok(Attribution {
            action: ActionId::Step(*turn, step.number),
            title: label.clone(),
            prompt: found.map_or(label, |turn| &turn.prompt.text).clone(),
            model: author.clone().or_else(|| found?.recipient.clone()),
            conversation: found.map(|_| conversation.clone()),
            call: call.map(|call| call.id.clone()),
            time: step.id.mark().seconds(),
        })
    }

    /// A sentence that names what has been evicted of the time after `mark`. `None` if nothing has.
    pub fn describe_evicted(&mut self, steps: &Steps, mark: Mark) -> Result<Option<String>> {
        let mut evictions = self.history.journal.evictions()?;
        evictions.retain(|_, last| *last > mark);
        let has_lost_edits = evictions.remove(Origin::EDITS).is_some();
        let mut named = Vec::new();
        for conversation in evictions.keys() {
            let is_evicted = |turn: &&Turn| {
                turn.has_changes && turn.mark >= mark && steps.of_turn(turn.id).next().is_none()
            };
            let evicted = self.turns_of(conversation)?.iter().filter(is_evicted);
            named.extend(evicted.map(|turn| (turn.id, format!("{} ({})", turn.id, quoted(turn)))));
        }
        named.sort_by_key(|&(id, _)| std::cmp::Reverse(id));
        let count = text::count(named.len(), "turn");
        let names = text::some_of(named.iter().map(|(_, name)| name.clone()), 5);
        Ok(match (named.is_empty(), has_lost_edits) {
            (false, _) => Some(format!("The steps of {count} were evicted to make room: {names}.")),
            (true, true) => Some("Some of your own edits were evicted to make room.".to_owned()),
            (true, false) => None,
        })
    }

    /// The id of git's HEAD when the turn of `step` began, if that is known.
    pub fn head_at_start(&mut self, step: &NumberedStep) -> Result<Option<&str>> {
        Ok(self.turn_of(step)?.and_then(|turn| turn.commit.as_deref()))
    }

    fn turn_of(&mut self, step: &NumberedStep) -> Result<Option<&Turn>> {
        let turns = self.turns_of(&step.origin.conversation)?;
        Ok(turns
            .binary_search_by_key(&step.origin.turn, |it| it.id)
            .ok()
            .map(|index| &turns[index]))
    }

    fn turns_of(&mut self, conversation: &str) -> Result<&[Turn]> {
        Ok(match self.conversations.entry(conversation.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(turns(self.history.store.tree(conversation)?).0),
        })
    }
}
