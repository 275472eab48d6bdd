//! One background process's terminal: to watch, scroll back in, and type at.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::{Color, Modifier, Style};

use super::Pane;
use super::processes::{control, state};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::keymap::{Key, Scope};
use crate::frontend::tui::modals::{Hint, hints};
use crate::protocol::{Colour, Op, Process, ProcessId, ProcessOp, TextRun, TextStyle};
use crate::util::text;

/// The pane that shows a process's screen. It is closed while it has no process, or that is dismissed.
#[derive(Debug, Default)]
pub struct OutputPane {
    id: Option<ProcessId>,
    /// Whether keys go to the process.
    is_typing: bool,
    /// The system's id of the process that was last given a size, and that size. A restart needs it again.
    sized: Option<(u32, Size)>,
}

impl OutputPane {
    pub fn open(id: ProcessId, is_typing: bool, cx: &mut Cx) -> Self {
        let pane = Self { id: Some(id), is_typing, sized: None };
        pane.scroll_to_end(cx);
        pane
    }

    pub fn press(&self, key: Key, cx: &mut Cx) {
        let application = self.process(cx).is_some_and(|it| it.screen.application_cursor);
        self.send(ProcessOp::Input(key.sequence(application).into()), cx);
    }

    pub fn paste(&self, text: &str, cx: &mut Cx) {
        let mut text = text::strip_controls(&text.replace('\r', "\n"));
        if self.process(cx).is_some_and(|it| it.screen.bracketed_paste) {
            text = format!("\x1b[200~{text}\x1b[201~");
        }
        self.send(ProcessOp::Input(text.into()), cx);
    }

    fn process<'a>(&self, cx: &'a Cx) -> Option<&'a Process> {
        cx.status().process(self.id?)
    }

    fn send(&self, op: ProcessOp, cx: &mut Cx) {
        if let Some(id) = self.id {
            cx.send(Op::Process(id, op));
        }
    }

    fn scroll_to_end(&self, cx: &mut Cx) {
        if self.process(cx).is_some_and(|it| it.screen.scrolled_back > 0) {
            self.send(ProcessOp::Scroll(isize::MAX), cx);
        }
    }
}

fn style(text: TextStyle, has_colour: bool) -> Style {
    let colour = |colour| match colour {
        Colour::Indexed(index) if has_colour => Color::Indexed(index),
        Colour::Rgb(red, green, blue) if has_colour => Color::Rgb(red, green, blue),
        _ => Color::Reset,
    };
    let modifiers = [
        (text.bold, Modifier::BOLD),
        (text.dim, Modifier::DIM),
        (text.italic, Modifier::ITALIC),
        (text.underline, Modifier::UNDERLINED),
        (text.inverse, Modifier::REVERSED),
    ];
    let modifiers = modifiers.into_iter().filter(|&(is_set, _)| is_set).map(|(_, it)| it).collect();
    Style::new().fg(colour(text.foreground)).bg(colour(text.background)).add_modifier(modifiers)
}

impl Pane for OutputPane {
    fn title(&self, cx: &Cx) -> Option<String> {
        let process = self.process(cx)?;
        let state = match (self.is_typing, process.screen.scrolled_back) {
            (true, _) => "typing".to_owned(),
            (_, 0) => state(process),
            (_, back) => format!("↓ {}", text::count(back, "row")),
        };
        Some(format!("{} · {state}", text::one_line(&process.command, 24)))
    }

    fn scope(&self) -> Scope {
        if self.is_typing { Scope::Terminal } else { Scope::Processes }
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        match self.is_typing {
            true => hints([(Cancel, "stop typing into it")]),
            false => {
                hints([(Insert, "type"), (Stop, "stop"), (Restart, "restart"), (Hide, "close")])
            }
        }
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        let Some(&Process { id, has_terminal, .. }) = self.process(cx) else { return false };
        match command {
            Command::Cancel if self.is_typing => self.is_typing = false,
            Command::Insert | Command::Submit if !has_terminal => {
                cx.say("It began in the foreground, without input. Restart it to type into it")
            }
            Command::Insert | Command::Submit => {
                self.is_typing = true;
                self.scroll_to_end(cx);
            }
            _ => return control(id, command, cx),
        }
        true
    }

    fn move_by(&mut self, by: isize, cx: &mut Cx) {
        self.send(ProcessOp::Scroll(by), cx);
    }

    fn lay_out(&mut self, area: Rect, cx: &mut Cx) {
        let Some(size) = self.process(cx).map(|it| (it.pid, area.as_size())) else { return };
        if !area.is_empty() && self.sized.replace(size) != Some(size) {
            self.send(ProcessOp::Resize { columns: area.width, rows: area.height }, cx);
        }
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, cx: &Cx) {
        let runs = self.process(cx).into_iter().flat_map(|process| &process.screen.runs);
        // Until the process has been given this size, its screen may be larger than the pane.
        for run in runs.filter(|run| run.row < area.height && run.column < area.width) {
            let TextRun { row, column, text, .. } = run;
            let (room, style) = (area.width - column, style(run.style, cx.theme.has_colour()));
            buffer.set_stringn(area.x + column, area.y + row, text, room.into(), style);
        }
    }

    fn cursor(&self, area: Rect, cx: &Cx) -> Option<Position> {
        let (row, column) = self.process(cx).filter(|_| self.is_typing)?.screen.cursor;
        Some(Position::new(area.x + column, area.y + row)).filter(|&at| area.contains(at))
    }
}
