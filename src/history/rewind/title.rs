//! Keeping a conversation's title in step with its first prompt, which a rewind can take back.

use anyhow::Result;

use super::History;
use super::timeline::turns;
use crate::history::conversation::Conversation;
use crate::protocol::name_for;

impl History {
    /// Names a conversation after the first prompt of the branch in use. A title that no first prompt
    /// has given it is the user's own, and stays.
    pub fn update_title(&self, conversation: &str) -> Result<()> {
        let Some(summary) = self.store.summary(conversation)? else { return Ok(()) };
        // Stored prompts are redacted already.
        let title_of = |text: &str| Conversation::title_from(text, &Default::default());
        let (turns, _) = turns(self.store.tree(conversation)?);
        let mut firsts = turns.iter().filter(|turn| turn.turn_before.is_none());
        let is_given = summary.title == name_for("")
            || firsts.any(|turn| title_of(&turn.prompt.text) == summary.title);
        if !is_given {
            return Ok(());
        }
        let title = self.branch(conversation)?.first().map(|turn| title_of(&turn.prompt.text));
        self.store.rename(conversation, name_for(&title.unwrap_or_default()))
    }
}
