//! Vim's modes for the composer.
//!
//! [`Vim::press`] collects keys until `grammar` reads them as a command. `motion` and `object` find
//! the text that the command is about, and `draft` changes it. This file has what lasts from one
//! command to the next: the mode, the registers and the change that `.` repeats.

mod change;
mod draft;
mod grammar;
mod motion;
mod object;
mod registers;
mod text;

use std::ops::Range;

use self::change::{Change, Extent, Surroundings};
use self::draft::Draft;
pub use self::draft::Refusal;
pub use self::grammar::Stroke;
use self::grammar::{Action, Find, Motion, Object, Operator, Problem, Target, Verb};
use self::motion::Mover;
use self::registers::Registers;
use self::text::{Span, Text};
use super::folds::Folds;
use crate::frontend::tui::editor::Editor;

/// How many objects a selection may already cover, and still be extended by another.
const MAX_EXTENSION: usize = 100;

/// The state of vim's modes. It starts in insert mode, where it stays under other keymaps.
#[derive(Debug, Default)]
pub struct Vim {
    mode: Mode,
    /// The keys of a command that is not whole yet.
    pending: Vec<Stroke>,
    registers: Registers,
    last_find: Option<Find>,
    last_change: Option<Change>,
    /// The column to which `j` and `k` return, and the caret for which that holds.
    column: Option<(usize, usize)>,
}

#[derive(Debug)]
enum Mode {
    /// The surroundings are known if a command began the typing.
    Insert(Option<Surroundings>),
    Normal,
    Visual {
        anchor: usize,
        by_lines: bool,
    },
}

impl Default for Mode {
    fn default() -> Self {
        Self::Insert(None)
    }
}

/// What a command needs of the system's clipboard.
#[derive(Debug, PartialEq, Eq)]
pub enum ClipboardUse {
    /// `"+y`.
    Copy(String),
    /// `"+p`.
    Paste,
}

impl Vim {
    /// Whether letters are commands.
    pub fn is_normal(&self) -> bool {
        !matches!(self.mode, Mode::Insert(_))
    }

    /// Whether normal mode has no selection and no unfinished command.
    pub fn is_at_rest(&self) -> bool {
        matches!(self.mode, Mode::Normal) && self.pending.is_empty()
    }

    /// Whether the next key is the letter for `f` or `r`, or names a text object or a register.
    pub fn wants_letter(&self) -> bool {
        let is_visual = matches!(self.mode, Mode::Visual { .. });
        // No command has this name, so the key fits only where its letter counts.
        let probe = Stroke { name: '\0', letter: 'w', text: 'w' };
        let strokes = [&self.pending[..], &[probe]].concat();
        grammar::parse(&strokes, is_visual).err() != Some(Problem::Unknown)
    }

    /// The mode and the keys of an unfinished command, unless this is insert mode.
    pub fn label(&self) -> Option<String> {
        let mode = match self.mode {
            Mode::Insert(_) => return None,
            Mode::Normal => "normal",
            Mode::Visual { by_lines: false, .. } => "visual",
            Mode::Visual { by_lines: true, .. } => "visual line",
        };
        let keys: String = self.pending.iter().map(|stroke| stroke.text).collect();
        Some(format!("{keys} {mode}").trim_start().to_owned())
    }

    pub fn start_typing(&mut self, editor: &mut Editor) {
        if self.is_normal() {
            self.rest(editor);
            self.mode = Mode::Insert(None);
        }
    }

    /// Goes to normal mode, as Esc does from any other.
    pub fn escape(&mut self, editor: &mut Editor, folds: &Folds) -> Result<(), Refusal> {
        let (mut draft, mut result) = (Draft::new(editor, folds), Ok(()));
        if let Mode::Insert(around) = std::mem::replace(&mut self.mode, Mode::Normal) {
            if let Some((change, around)) = self.last_change.as_mut().zip(around) {
                change.typed = folds.unfold(around.typed(draft.editor.text()));
                result = change.type_again(&mut draft);
            }
            draft.step_back();
        }
        self.rest(editor);
        result
    }

    /// Drops the selection and any unfinished command of normal mode, and ends the undo step.
    pub fn rest(&mut self, editor: &mut Editor) {
        let text = Text::new(editor.text());
        editor.move_to(text.offset(text.on_letter(text.position(editor.before().len()))));
        editor.join_steps();
        editor.unmark();
        (self.mode, self.pending) = (Mode::Normal, Vec::new());
    }

    /// Takes a key of normal or visual mode.
    pub fn press(
        &mut self,
        stroke: Stroke,
        editor: &mut Editor,
        folds: &Folds,
    ) -> Result<Option<ClipboardUse>, Refusal> {
        let mut pending = std::mem::take(&mut self.pending);
        // Whatever else has changed the draft has also unmarked it.
        if editor.marked().is_none() {
            self.rest(editor);
        }
        pending.push(stroke);
        let action = match grammar::parse(&pending, matches!(self.mode, Mode::Visual { .. })) {
            Ok(action) => action,
            Err(Problem::Unknown) => return Err(Refusal::Impossible),
            Err(Problem::Unfinished) => {
                self.pending = pending;
                return Ok(None);
            }
        };
        let mut draft = Draft::new(editor, folds);
        let caret = draft.caret();
        let result = self.run(action, &mut draft).inspect_err(|_| draft.move_to(caret));
        match (&self.mode, self.selection(&draft)) {
            (Mode::Insert(_), _) => editor.unmark(),
            (_, Some(Span { range, by_lines: true })) => {
                draft.editor.mark(draft.text.bytes(draft.text.whole_lines(&range)))
            }
            (_, Some(span)) => draft.editor.mark(draft.text.bytes(span.range)),
            (_, None) => self.rest(editor),
        }
        result
    }

    fn run(&mut self, action: Action, draft: &mut Draft) -> Result<Option<ClipboardUse>, Refusal> {
        let (caret, count) = (draft.caret(), action.count.unwrap_or(1));
        if let Verb::Move(Motion::Find(find))
        | Verb::Operate(_, Target::Motion(Motion::Find(find))) = action.verb
        {
            self.last_find = Some(find);
        }
        let is_clipboard = matches!(action.register, Some('+' | '*'));
        match (action.verb, &mut self.mode) {
            (Verb::Move(motion), _) => {
                return self.move_caret(motion, action.count, draft).map(|()| None);
            }
            (Verb::Select(object), _) => self.select(object, count, draft)?,
            (Verb::Visual { by_lines }, Mode::Visual { by_lines: old, .. }) if by_lines != *old => {
                *old = by_lines
            }
            (Verb::Visual { .. }, Mode::Visual { .. }) => self.mode = Mode::Normal,
            (Verb::Visual { by_lines }, _) => {
                self.mode = Mode::Visual { anchor: caret, by_lines };
                return Ok(None);
            }
            (Verb::OtherEnd, Mode::Visual { anchor, .. }) => {
                draft.move_to(std::mem::replace(anchor, caret))
            }
            (Verb::Undo | Verb::Redo, _) => {
                let step = if action.verb == Verb::Undo { Editor::undo } else { Editor::redo };
                if let Some(origin) = (0..count).map_while(|_| step(draft.editor)).last() {
                    draft.refresh();
                    draft.move_to(draft.text.position(origin));
                }
            }
            (Verb::Put { .. }, _) if is_clipboard => return Ok(Some(ClipboardUse::Paste)),
            (Verb::Repeat, _) => self.repeat(action.count, draft)?,
            _ => {
                let extent = self.selection(draft).map(|span| Extent::of(&span, &draft.text));
                self.change(action, draft)?;
                if !matches!(action.verb, Verb::Operate(Operator::Yank, _)) {
                    self.last_change = Some(Change { action, extent, typed: String::new() });
                }
            }
        }
        self.column = None;
        let copied = self.registers.get(action.register).filter(|_| is_clipboard);
        Ok(copied.map(|clip| ClipboardUse::Copy(clip.text.clone())))
    }

    fn mover<'a>(&self, draft: &'a Draft, count: Option<usize>) -> Mover<'a> {
        let (text, caret) = (&draft.text, draft.caret());
        let kept = self.column.filter(|&(_, at)| at == caret).map(|(column, _)| column);
        let column = kept.unwrap_or_else(|| text.column(caret));
        Mover { text, caret, count, column, last_find: self.last_find }
    }

    fn move_caret(
        &mut self,
        motion: Motion,
        count: Option<usize>,
        draft: &mut Draft,
    ) -> Result<(), Refusal> {
        let mover = self.mover(draft, count);
        let to = mover.destination(motion).ok_or(Refusal::Impossible)?;
        // Only a selection can take in the end of a line.
        let reaches_end =
            matches!(self.mode, Mode::Visual { .. }) && !matches!(motion, Motion::Paragraph { .. });
        let to = if reaches_end { to } else { draft.text.on_letter(to) };
        self.column = match motion {
            Motion::Up | Motion::Down => Some((mover.column, to)),
            Motion::LineEnd => Some((usize::MAX, to)),
            _ => None,
        };
        draft.move_to(to);
        Ok(())
    }

    fn selection(&self, draft: &Draft) -> Option<Span> {
        let Mode::Visual { anchor, by_lines } = self.mode else { return None };
        let (start, last) = (anchor.min(draft.caret()), anchor.max(draft.caret()));
        Some(Span { range: start..(last + usize::from(!by_lines)).min(draft.text.end()), by_lines })
    }

    /// Selects an object. If that adds nothing to the selection, the next object is added.
    fn select(&mut self, object: Object, count: usize, draft: &mut Draft) -> Result<(), Refusal> {
        let old = self.selection(draft).ok_or(Refusal::Impossible)?.range;
        let is_new = |span: &Span| {
            let Range { start, end } = span.range;
            old.len() <= 1 || start < old.start || end > old.end
        };
        let mut spans = (count..count + MAX_EXTENSION)
            .map_while(|count| object::span(&draft.text, old.start, object, count));
        let Span { range, by_lines } = spans.find(is_new).ok_or(Refusal::Impossible)?;
        self.mode = Mode::Visual { anchor: range.start, by_lines };
        draft.move_to(range.end.saturating_sub(usize::from(!by_lines)).max(range.start));
        Ok(())
    }

    /// Carries out a command that yanks or changes text.
    fn change(&mut self, action: Action, draft: &mut Draft) -> Result<(), Refusal> {
        let (text, caret, count) = (&draft.text, draft.caret(), action.count.unwrap_or(1));
        let ahead = (caret + count).min(text.line_end(caret));
        match action.verb {
            Verb::Operate(operator, target) => {
                let span = self.span(operator, target, action.count, draft);
                self.mode = Mode::Normal;
                self.operate(operator, span.ok_or(Refusal::Impossible)?, action, draft)?;
            }
            Verb::Put { is_before } => draft.put(
                self.registers.get(action.register).ok_or(Refusal::Impossible)?,
                count,
                is_before,
            )?,
            Verb::SwitchCase if ahead > caret => {
                draft.operate(Operator::SwitchCase, &Span::of(caret..ahead), 1)?;
                draft.move_to(ahead);
            }
            Verb::Insert(letter) => {
                let at = match letter {
                    'a' => (caret + 1).min(text.line_end(caret)),
                    'I' => text.first_word(caret),
                    'A' | 'o' => text.line_end(caret),
                    'O' => text.line_start(caret),
                    _ => caret,
                };
                if matches!(letter, 'o' | 'O') {
                    draft.replace(at..at, "\n")?;
                }
                draft.move_to(at + usize::from(letter == 'o'));
                self.mode = Mode::Insert(Some(Surroundings::of(draft)));
            }
            _ => return Err(Refusal::Impossible),
        }
        Ok(())
    }

    /// The text that `operator` is to act on.
    fn span(
        &self,
        operator: Operator,
        target: Target,
        count: Option<usize>,
        draft: &Draft,
    ) -> Option<Span> {
        let (mover, count) = (self.mover(draft, count), count.unwrap_or(1));
        let Mover { text, caret, .. } = mover;
        let mut span = match target {
            Target::Selection { by_lines } => {
                let Mode::Visual { anchor, by_lines: is_whole } = self.mode else { return None };
                let start = caret.min(if is_whole { text.line_start(anchor) } else { anchor });
                return match by_lines || is_whole || operator.takes_lines() {
                    true => Some(Span::lines(start..anchor.max(caret))),
                    false => self.selection(draft),
                };
            }
            Target::Lines => {
                let last = text.first_word(mover.line_below(count - 1)?);
                let start = if operator == Operator::Yank { caret } else { caret.min(last) };
                Span::lines(start..caret.max(last))
            }
            Target::Motion(motion) => mover.span(motion, operator)?,
            Target::Object(object) => object::span(text, caret, object, count)?,
        };
        let Range { start, end } = span.range;
        // A deletion over several lines takes them whole if only spaces would be left of them.
        span.by_lines |= operator == Operator::Delete
            && end > text.line_end(start)
            && start <= text.first_word(start)
            && text.is_line_end(text.skip(end, |at| text.is_space(at)));
        let is_short = matches!(operator, Operator::Replace(_)) && span.range.len() < count;
        (!is_short).then_some(span)
    }

    fn operate(
        &mut self,
        operator: Operator,
        span: Span,
        action: Action,
        draft: &mut Draft,
    ) -> Result<(), Refusal> {
        let (clip, count) = (draft.clip(&span), action.count.unwrap_or(1));
        let is_visual = matches!(action.verb, Verb::Operate(_, Target::Selection { .. }));
        draft.move_to(span.range.start);
        match operator {
            Operator::PutOver { .. } => draft.put_over(
                &span,
                self.registers.get(action.register).ok_or(Refusal::Impossible)?,
                count,
            )?,
            Operator::Replace('\n') if !is_visual => draft.replace(span.range.clone(), "\n")?,
            _ => draft.operate(operator, &span, if is_visual { count } else { 1 })?,
        }
        let is_empty = clip.text.is_empty() && !clip.by_lines;
        match operator {
            Operator::Yank => self.registers.store(action.register, clip, true),
            Operator::Delete | Operator::Change if !is_empty => {
                self.registers.store(action.register, clip, false)
            }
            Operator::PutOver { keeps_register: false } => self.registers.store(None, clip, false),
            Operator::Replace(letter) if !is_visual && letter != '\n' => {
                draft.move_to(span.range.end - 1)
            }
            _ => {}
        }
        if operator == Operator::Change {
            self.mode = Mode::Insert(Some(Surroundings::of(draft)));
        }
        Ok(())
    }

    /// Makes the last change again, with a new count if one is given.
    fn repeat(&mut self, count: Option<usize>, draft: &mut Draft) -> Result<(), Refusal> {
        let last = self.last_change.as_mut().ok_or(Refusal::Impossible)?;
        last.action.count = count.filter(|_| last.extent.is_none()).or(last.action.count);
        let change = last.clone();
        if let Some(extent) = change.extent {
            self.mode = Mode::Visual { anchor: draft.caret(), by_lines: extent.by_lines };
            draft.move_to(extent.end(&draft.text, draft.caret()));
        }
        self.change(change.action, draft)?;
        if let Mode::Insert(_) = std::mem::replace(&mut self.mode, Mode::Normal) {
            draft.replace(draft.caret()..draft.caret(), &change.typed)?;
            change.type_again(draft)?;
            draft.step_back();
        }
        Ok(())
    }
}
