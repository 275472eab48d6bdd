//! The modal for a question from the model. The user picks an answer or writes one.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::field::Field;
use super::{Flow, Hint, Modal, bottom_rows, hints};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{cover, draw_lines, frame, inside, step};
use crate::frontend::tui::wrap::Rich;
use crate::protocol::{Answer, Op, Question};
use crate::util::text::strip_controls;

/// A question with its numbered options, above a field for any other answer.
pub struct QuestionModal {
    question: Question,
    chosen: usize,
    field: Field,
    rows: Vec<Line<'static>>,
    /// Rows scrolled back from the end.
    back: usize,
}

impl QuestionModal {
    pub fn new(question: Question) -> Self {
        Self { question, chosen: 0, field: Field::new("› ", ""), rows: Vec::new(), back: 0 }
    }

    fn answer(&self) -> Option<String> {
        let options = &self.question.options;
        let Some(typed) = self.field.text() else { return options.get(self.chosen).cloned() };
        let numbered = typed.parse::<usize>().ok().and_then(|n| options.get(n.checked_sub(1)?));
        Some(numbered.cloned().unwrap_or(typed))
    }
}

impl Modal for QuestionModal {
    fn scope(&self) -> Scope {
        Scope::Text
    }

    fn hints(&self) -> Vec<Hint> {
        let mut all = hints([(Command::Submit, "answer"), (Command::Cancel, "stop")]);
        if !self.question.options.is_empty() {
            all.insert(1, (Command::Down, "choose, or type your own".to_owned()));
        }
        all
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> Flow {
        match (command, command.distance(8)) {
            (Command::Submit, _) => {
                if let Some(answer) = self.answer() {
                    cx.send(Op::Answer(self.question.id, Answer::Text(answer)));
                    return Flow::Close;
                }
            }
            _ if self.field.editor.command(command) => {}
            (Command::PageUp | Command::PageDown, Some(by)) => self.scroll(by),
            (_, Some(by)) => self.chosen = step(self.chosen, by, self.question.options.len()),
            _ => return Flow::Ignored,
        }
        Flow::Handled
    }

    fn insert(&mut self, text: &str) {
        self.field.editor.insert(text);
    }

    fn scroll(&mut self, by: isize) {
        self.back = step(self.back, by.saturating_neg(), self.rows.len());
    }

    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect {
        let width = inside(room).width;
        let wrapped = |text: &str, marker, style| {
            Rich::new(&strip_controls(text), style).hang(marker, width.into())
        };
        self.rows = wrapped(&self.question.text, Span::raw(""), Style::new().bold());
        for (index, option) in self.question.options.iter().enumerate() {
            let chosen = index == self.chosen && self.field.editor.is_empty();
            let (pointer, style) =
                if chosen { ('▸', cx.theme.accent) } else { (' ', Style::new()) };
            self.rows.extend(wrapped(
                option,
                Span::styled(format!("{pointer} {}. ", index + 1), style),
                style,
            ));
        }
        bottom_rows(room, self.rows.len() + usize::from(self.field.lay_out(width)))
    }

    fn view(
        &self,
        area: Rect,
        buffer: &mut Buffer,
        focused: bool,
        theme: &Theme,
    ) -> Option<Position> {
        let title = if self.question.call.is_empty() { "Belay asks" } else { "The agent asks" };
        cover(frame(title, focused, theme), area, buffer);
        let rows = [Constraint::Fill(1), Constraint::Length(self.field.height())];
        let [text, field] = Layout::vertical(rows).areas(inside(area));
        let first = self.rows.len().saturating_sub(usize::from(text.height) + self.back);
        draw_lines(&self.rows[first..], text, buffer);
        Some(self.field.view(field, buffer, theme))
    }
}
