//! The open review or question, and the care that is taken over the keys that answer it.

use std::time::{Duration, Instant};

use super::command::Command;
use super::effect::{Cx, Intent};
use super::keymap::Key;
use super::letters::{Letters, Reading};
use super::modals::{Flow, LandingModal, Modal, Need, QuestionModal, ReviewModal};
use crate::protocol::{Proposal, Request, RequestId, Review};

/// A request ignores answers for this long, as the key was meant for what was there before.
pub const GRACE: Duration = Duration::from_millis(300);

/// The place above the composer in which the agent's request is shown.
#[derive(Default)]
pub struct RequestBox {
    open: Option<Open>,
    /// The letters outlast the request, since they may still turn out to begin a message.
    letters: Letters,
}

struct Open {
    id: RequestId,
    modal: Box<dyn Modal>,
    /// Whether the request has had the keys.
    is_seen: bool,
    /// When it last came into view.
    shown: Instant,
}

/// What a request has made of a key.
pub enum KeyUse {
    Used,
    /// The key is part of a message, and belongs in the composer.
    Typed(char),
    Ignored,
}

impl RequestBox {
    pub fn open(&mut self, request: Request, cx: &mut Cx) {
        let id = request.id();
        let modal: Box<dyn Modal> = match request {
            Request::Review(Review {
                title,
                cautions,
                proposal: Proposal::Landing(landing),
                ..
            }) => Box::new(LandingModal::new(id, title, cautions, *landing, cx)),
            Request::Review(review) => Box::new(ReviewModal::new(review, cx)),
            Request::Question(question) => Box::new(QuestionModal::new(question)),
        };
        self.open = Some(Open { id, modal, is_seen: false, shown: cx.now });
        self.letters.withdraw();
    }

    /// Closes the request, if it is still the one with this `id`.
    pub fn close(&mut self, id: RequestId) {
        if self.open.take_if(|open| open.id == id).is_some() {
            self.letters.withdraw();
        }
    }

    pub fn id(&self) -> Option<RequestId> {
        self.open.as_ref().map(|open| open.id)
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn need(&self) -> Need {
        self.modal().map_or(Need::Little, Modal::need)
    }

    pub fn modal(&self) -> Option<&dyn Modal> {
        Some(&*self.open.as_ref()?.modal)
    }

    pub fn modal_mut(&mut self) -> Option<&mut dyn Modal> {
        Some(&mut *self.open.as_mut()?.modal)
    }

    /// Whether a request is open that has never had the keys.
    pub fn is_unseen(&self) -> bool {
        self.open.as_ref().is_some_and(|open| !open.is_seen)
    }

    pub fn mark_seen(&mut self) {
        self.open.iter_mut().for_each(|open| open.is_seen = true);
    }

    pub fn restart_grace(&mut self, now: Instant) {
        self.open.iter_mut().for_each(|open| open.shown = now);
    }

    /// Takes a key that is bound to `command`.
    pub fn on_key(&mut self, key: Key, command: Command, cx: &mut Cx) -> KeyUse {
        let Some(open) = &self.open else { return KeyUse::Ignored };
        let (is_early, is_holding) =
            (cx.now - open.shown < GRACE, self.letters.pending().is_some());
        match (key.text(), command) {
            (_, Command::Newline) if is_holding => return KeyUse::Typed('\n'),
            (None, Command::Submit) if is_early => {}
            (None, Command::Submit) if is_holding => self.answer(cx),
            (None, Command::Submit) => return self.command(command, cx),
            (None, _) => {
                // A letter answers only if nothing at all follows it.
                self.forget_letters();
                return self.command(command, cx);
            }
            (Some(letter), _) => match self.letters.take(key, command, is_early, cx.now) {
                Reading::Harmless => return self.command(command, cx),
                Reading::Typing => return KeyUse::Typed(letter),
                Reading::Held => match self.letters.announcement() {
                    Some(announcement) => cx.say(announcement),
                    None if is_early => {}
                    None if open.modal.hints().iter().all(|(offered, _)| *offered != command) => {
                        cx.say("There is no rule to save for this")
                    }
                    None => cx.say("Press it again to accept, and save the rule shown"),
                },
            },
        }
        KeyUse::Used
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> KeyUse {
        let Some(Open { id, modal, .. }) = &mut self.open else { return KeyUse::Ignored };
        match (modal.command(command, cx), *id) {
            (Flow::Ignored, _) => return KeyUse::Ignored,
            (Flow::Close, id) => self.close(id),
            (Flow::Handled, _) => {}
        }
        KeyUse::Used
    }

    /// When the letter that is held takes effect, unless another key comes first.
    pub fn due(&self) -> Option<Instant> {
        self.letters.due()
    }

    pub fn answer_if_due(&mut self, cx: &mut Cx) {
        if self.due().is_some_and(|due| due <= cx.now) {
            self.answer(cx);
        }
    }

    /// Carries out the letter that is held.
    fn answer(&mut self, cx: &mut Cx) {
        cx.flash = None;
        if let Some(command) = self.letters.confirm()
            && let KeyUse::Ignored = self.command(command, cx)
        {
            cx.intend(Intent::Run(command));
        }
    }

    /// Types into the request's own field, starting with the letters that it has lately taken.
    pub fn insert(&mut self, text: &str, cx: &mut Cx) {
        let (start, _) = self.reclaim(cx);
        self.modal_mut().into_iter().for_each(|modal| modal.insert(&format!("{start}{text}")));
    }

    /// Returns the letters that were lately taken, as the start of a message, and undoes their ticks.
    pub fn return_letters(&mut self, cx: &mut Cx) -> String {
        let (start, toggles) = self.reclaim(cx);
        (0..toggles).for_each(|_| _ = self.command(Command::Undo, cx));
        start
    }

    fn reclaim(&mut self, cx: &mut Cx) -> (String, usize) {
        cx.flash.take_if(|_| self.letters.pending().is_some());
        self.letters.reclaim(cx.now)
    }

    pub fn forget_letters(&mut self) {
        self.letters = Letters::default();
    }
}
