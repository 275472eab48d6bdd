//! What the agent's events do to the workspace.

use super::chat::Chat;
use super::effect::Effect;
use super::input::Request;
use super::modals::{Modal, QuestionModal, ReviewModal};
use super::state::{Focus, State};
use crate::protocol::{DoneReason, Event, RequestId};

impl State {
    pub(super) fn on_event(&mut self, event: Event) {
        self.chat.apply(&event, self.cx.now);
        self.status.apply(&event, &mut self.cx);
        self.modals.iter_mut().for_each(|modal| modal.hear(&event, &mut self.cx));
        match event {
            Event::Opened { id, history } => self.open_conversation(id, history),
            Event::Prompt(_) => (self.cx.busy, self.has_begun) = (true, true),
            Event::ToolCall { .. } => self.cx.busy = true,
            Event::Queued(queued) => self.queued = queued,
            Event::PromptReturned(prompt) => self.composer.restore(prompt),
            Event::Plan(items) => self.plan.set(items),
            // A modal covers the chat, where this is shown.
            Event::Error(failure) if !self.modals.is_empty() => self.cx.say(failure.message),
            Event::FileChange(_) => {
                self.changes.invalidate();
                self.outside.stale = true;
            }
            Event::Review(review) => {
                let (id, modal) = (review.id, ReviewModal::new(review, &mut self.cx));
                self.open_request(id, Box::new(modal));
            }
            Event::Question(question) => {
                self.open_request(question.id, Box::new(QuestionModal::new(question)))
            }
            Event::RequestClosed(id) if self.request.as_ref().is_some_and(|open| open.id == id) => {
                self.close_request()
            }
            Event::Done(done) => {
                (self.cx.busy, self.outside.stale) = (false, true);
                match done.reason {
                    DoneReason::Interrupted => self.chat.notice("Stopped."),
                    DoneReason::Finished => self.notify("Belay has finished"),
                    _ => self.notify("Belay has stopped"),
                }
            }
            _ => {}
        }
    }

    fn open_conversation(&mut self, id: String, history: Vec<Event>) {
        if id != self.cx.conversation {
            self.swap_drafts(&id, !history.is_empty());
        }
        self.cx.conversation = id;
        self.chat = Chat::default();
        self.plan.set(Vec::new());
        self.changes.invalidate();
        self.outside.stale = true;
        self.status.reload(&mut self.cx);
        for event in history {
            match event {
                Event::Plan(items) => self.plan.set(items),
                event => self.chat.apply(&event, self.cx.now),
            }
        }
        self.chat.end_stream();
        self.notices.drain(..).for_each(|notice| self.chat.notice(&notice));
    }

    /// Puts the draft away with its conversation, and takes out that of `next`. What was typed before
    /// the first conversation opened stays.
    fn swap_drafts(&mut self, next: &str, has_begun: bool) {
        if !self.cx.conversation.is_empty() {
            let owner = self.draft_owner().map(String::from);
            self.remembered.set_draft(owner.as_deref(), self.composer.take_draft());
        }
        let mut draft = self.remembered.take_draft(Some(next));
        if draft.is_empty() && !has_begun {
            draft = self.remembered.take_draft(None);
        }
        self.composer.put_before_draft(&draft);
        self.has_begun = has_begun;
    }

    /// It takes the keys only if they are not in use elsewhere.
    fn open_request(&mut self, id: RequestId, modal: Box<dyn Modal>) {
        let is_free =
            self.modals.is_empty() && matches!(self.focus, Focus::Composer | Focus::Request);
        let mut request = Request::new(id, modal, self.cx.now);
        if !is_free {
            self.cx.say("The agent is waiting for you");
        } else if self.composer.editor.is_empty() {
            (self.focus, request.seen, self.cx.flash) = (Focus::Request, true, None);
        }
        self.request = Some(request);
        self.letters.withdraw();
        self.notify("Belay is waiting for you");
    }

    /// A desktop notification where the terminal has them, and the bell.
    fn notify(&mut self, message: &'static str) {
        if self.away && self.preferences.notify {
            self.cx.push(Effect::Tell(format!("\x1b]9;{message}\x07\x07")));
        }
    }

    pub(super) fn close_request(&mut self) {
        self.request = None;
        self.letters.withdraw();
        if self.focus == Focus::Request {
            self.focus = Focus::Composer;
        }
    }
}
