//! Where the user writes: the draft, what goes along with it, and earlier prompts.

mod completion;
mod folds;

use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use self::completion::Completion;
use self::folds::Folds;
use super::clipboard::Pasted;
use super::command::Command;
use super::editor::{self, Editor};
use super::effect::{Cx, Effect, Task};
use super::slash::Templates;
use super::theme::Theme;
use super::widgets::{draw_lines, frame, inside};
use crate::project::attachment;
use crate::protocol::{Image, Prompt};
use crate::util::text;

pub const MAX_HISTORY: usize = 200;
pub const MAX_PASTE: usize = 4 << 20;

#[derive(Debug, Default)]
pub struct Composer {
    pub editor: Editor,
    /// Earlier prompts, oldest first.
    pub history: Vec<String>,
    pub completion: Completion,
    pub templates: Templates,
    pub attachments: Vec<PathBuf>,
    /// Whether letters are commands, as in vi.
    pub normal: bool,
    images: Vec<Image>,
    folds: Folds,
    /// Which earlier prompt is shown, and the draft that it stands in for.
    recalled: Option<(usize, String)>,
    external: Task<Vec<u8>>,
    pasting: Task<Pasted>,
}

impl Composer {
    pub fn new(draft: &str, history: Vec<String>) -> Self {
        let mut composer = Self { history, ..Self::default() };
        composer.editor.set(draft);
        composer
    }

    /// With its pastes unfolded.
    pub fn text(&self) -> String {
        self.folds.unfold(self.editor.text())
    }

    pub fn has_folds(&self) -> bool {
        self.folds.are_in(self.editor.text())
    }

    pub fn has_extras(&self) -> bool {
        !self.images.is_empty() || !self.attachments.is_empty()
    }

    /// Like [`Self::insert`], but the text does not become a command.
    pub fn paste(&mut self, text: &str) {
        let text = editor::clean(text);
        self.insert(&if self.editor.before().is_empty() { as_message(&text) } else { text });
    }

    pub fn insert(&mut self, text: &str) {
        let text = self.folds.fold(editor::clean(text));
        if self.edit(|editor| editor.insert(&text)).is_none() {
            self.editor.insert(&text);
        }
    }

    /// A change that would spoil the label of a paste unfolds the pastes instead, and gives `None`.
    fn edit<T>(&mut self, change: impl FnOnce(&mut Editor) -> T) -> Option<T> {
        let before = self.has_folds().then(|| self.editor.text().to_owned());
        let outcome = change(&mut self.editor);
        match before.filter(|before| self.folds.are_spoilt(before, self.editor.text())) {
            Some(before) => self.editor.set(&self.folds.unfold(&before)),
            None => return Some(outcome),
        }
        None
    }

    /// The history, and then the draft that a recalled prompt stands in for.
    pub fn earlier(&self) -> Vec<String> {
        let hidden = self.recalled.iter().map(|(_, draft)| self.folds.unfold(draft));
        self.history.iter().cloned().chain(hidden.filter(|draft| !draft.is_empty())).collect()
    }

    /// Adds a word or a phrase at the caret, with a space on either side.
    pub fn add(&mut self, phrase: &str) {
        let gap = if self.editor.word().is_empty() { "" } else { " " };
        self.editor.insert(&format!("{gap}{phrase} "));
    }

    /// Puts a prompt back without losing the draft.
    pub fn restore(&mut self, prompt: Prompt) {
        self.put_before_draft(&as_message(&prompt.text));
        self.images.splice(..0, prompt.images);
        self.attachments.splice(..0, prompt.attachments);
    }

    pub fn put_before_draft(&mut self, text: &str) {
        if !text.is_empty() {
            let gap = if self.editor.is_empty() { "" } else { "\n\n" };
            self.editor.set(&format!("{text}{gap}{}", self.editor.text()));
        }
    }

    /// Takes the draft out, for its conversation to keep.
    pub fn take_draft(&mut self) -> String {
        let draft = self.text();
        self.editor.take();
        self.clear();
        draft
    }

    /// Empties the draft. It stays in the history, so nothing typed is lost.
    pub fn clear(&mut self) {
        let drafts = self.recalled.take().map(|(_, draft)| draft).into_iter();
        for kept in drafts.chain([self.editor.take()]).map(|draft| self.folds.unfold(&draft)) {
            self.history.retain(|earlier| *earlier != kept);
            self.history.extend(Some(kept).filter(|kept| !kept.trim().is_empty()));
        }
        self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
        if !std::mem::take(&mut self.folds).is_empty() {
            // Undoing would bring back labels that stand for nothing.
            self.editor = Editor::default();
        }
    }

    /// `text` with the images and files that wait to go along.
    pub fn prompt(&mut self, text: String) -> Prompt {
        let mut prompt = Prompt::from(text);
        prompt.images.append(&mut self.images);
        prompt.attachments.append(&mut self.attachments);
        prompt
    }

    pub fn follow_caret(&mut self, cx: &mut Cx) {
        let word = self.editor.word();
        let is_shell = self.editor.text().starts_with('!');
        let completes = !is_shell && (word.starts_with('@') || word == self.editor.text());
        let is_recalled = self.recalled.as_ref().is_some_and(|&(index, _)| {
            self.history.get(index).is_some_and(|earlier| earlier == self.editor.text())
        });
        let word = if completes && !is_recalled && !self.normal { word } else { "" };
        self.completion.follow(word, &self.templates, cx);
    }

    /// Fills in the chosen completion, and says whether that changed the word.
    pub fn complete(&mut self) -> bool {
        let Some(chosen) = self.completion.chosen() else { return false };
        let word = self.editor.word();
        let (length, changes) = (word.len(), word != chosen);
        let chosen = match chosen.strip_prefix('@') {
            Some(path) => crate::protocol::mention(path, &mut self.attachments),
            None => chosen.to_owned(),
        };
        self.editor.replace_before(length, &format!("{chosen} "));
        changes
    }

    pub fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        let by = if command == Command::Up { -1 } else { 1 };
        let (offers, label) = (self.completion.is_open(), self.folds.ending(self.editor.before()));
        match (command, label) {
            (Command::Up | Command::Down, _) if offers => self.completion.move_by(by),
            (Command::Cancel | Command::NormalMode, _) if offers => self.completion.dismiss(),
            (Command::NextPane, _) if offers => _ = self.complete(),
            (Command::NormalMode, _) => self.normal = true,
            (Command::Insert, _) => self.normal = false,
            (Command::Append, _) => self.insert_after(Command::Right),
            (Command::AppendAtEnd, _) => self.insert_after(Command::LineEnd),
            (Command::InsertAtStart, _) => self.insert_after(Command::LineStart),
            (Command::ChangeToEnd, _) => self.insert_after(Command::DeleteToEnd),
            (Command::Details, _) if self.has_folds() => self.editor.set(&self.text()),
            (Command::DeleteLeft | Command::DeleteWordLeft, Some(length)) => {
                self.editor.replace_before(length, "")
            }
            (Command::DeleteLeft, _) if self.editor.is_empty() => {
                _ = self.attachments.pop().is_some() || self.images.pop().is_some()
            }
            (Command::Paste, _) => self.pasting = cx.ask(Effect::Paste),
            (Command::EditExternally, _) => {
                self.external = cx.edit("prompt.md", self.text().into())
            }
            _ if self.edit(|editor| editor.command(command)) != Some(false) => {}
            (Command::Up | Command::Down, _) => self.recall(by),
            _ => return false,
        }
        true
    }

    fn insert_after(&mut self, command: Command) {
        self.editor.command(command);
        self.normal = false;
    }

    fn recall(&mut self, by: isize) {
        let (mut index, draft) = self
            .recalled
            .take()
            .unwrap_or_else(|| (self.history.len(), self.editor.text().to_owned()));
        if self.history.get(index).is_some_and(|recalled| *recalled != self.text()) {
            index += 1;
            self.history.insert(index, self.text());
        }
        let index = index.saturating_add_signed(by);
        match self.history.get(index) {
            Some(earlier) => {
                self.editor.set(earlier);
                self.recalled = Some((index, draft));
            }
            None if draft != self.editor.text() => self.editor.set(&draft),
            None => {}
        }
    }

    /// Gives the height that it wants.
    pub fn lay_out(&mut self, width: u16, cx: &mut Cx) -> u16 {
        if let Some(edited) = cx.receive(&mut self.external) {
            let (edited, was_shell) =
                (String::from_utf8_lossy(&edited), self.editor.text().starts_with('!'));
            self.editor.set(&if was_shell {
                edited.trim_end().to_owned()
            } else {
                as_message(edited.trim_end())
            });
        }
        match cx.receive(&mut self.pasting) {
            Some(Pasted::Image(image)) if self.images.len() < attachment::MAX_COUNT => {
                self.images.push(image)
            }
            Some(Pasted::Text(text)) if text.len() <= MAX_PASTE => self.paste(&text),
            Some(_) => cx.say("That is more than one message can hold"),
            None => {}
        }
        self.follow_caret(cx);
        self.editor.lay_out(width.saturating_sub(6)).saturating_add(2)
    }

    pub fn view(
        &self,
        area: Rect,
        buffer: &mut Buffer,
        focused: bool,
        placeholder: &str,
        theme: &Theme,
    ) -> Position {
        let images = (!self.images.is_empty()).then(|| text::count(self.images.len(), "image"));
        let names = self.attachments.iter().filter_map(|path| path.file_name());
        let names = names.map(|name| text::file_name(&name.to_string_lossy()));
        let extras: Vec<_> = images.into_iter().chain(names).map(|it| format!("+ {it}")).collect();
        let state = match self.editor.text().starts_with('!') {
            _ if self.normal => " normal ",
            true => " shell · end with & to keep it running ",
            false => "",
        };
        let state = Line::styled(state, theme.warning).right_aligned();
        frame(&extras.join("  "), focused, theme).title_bottom(state).render(area, buffer);

        let room = inside(area);
        let placeholder = if self.editor.is_empty() { placeholder } else { "" };
        let marker = Span::styled("› ", if focused { theme.accent } else { theme.muted });
        let first = Line::from(vec![marker, Span::styled(placeholder, theme.muted)]);
        draw_lines([first], room, buffer);
        self.editor
            .view(Rect { x: room.x + 2, width: room.width.saturating_sub(2), ..room }, buffer)
    }
}

/// A draft is a shell command only if its very first character is `!`. So a text that was not typed
/// gets a space before a leading `!`, which stays with it in the history too.
pub fn as_message(text: &str) -> String {
    if text.starts_with('!') { format!(" {text}") } else { text.to_owned() }
}
