//! One background process's terminal: to watch, scroll back in, and type at.

use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::{Color, Modifier, Style};

use super::Pane;
use super::processes::{control, state};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::keymap::{Key, Scope};
use crate::frontend::tui::modals::{Hint, hints};
use crate::frontend::tui::theme::Theme;
use crate::process::Job;
use crate::protocol::{Op, ProcessId, ProcessOp};
use crate::util::text;

#[derive(Debug, Default)]
pub struct OutputPane {
    process: Option<(ProcessId, Job)>,
    typing: bool,
    /// Rows scrolled back from the end.
    back: usize,
    /// How many rows lay above the screen when it was last drawn.
    scrollback: usize,
    /// The run, known by its start, that was last given a size, and that size.
    sized: Option<(Instant, Size)>,
}

impl OutputPane {
    pub fn open(id: ProcessId, typing: bool, cx: &Cx) -> Self {
        Self { process: cx.services.jobs.get(id).map(|job| (id, job)), typing, ..Self::default() }
    }

    /// Follows a restart, and closes once the process is dismissed.
    pub fn catch_up(&mut self, cx: &Cx) {
        self.process =
            self.process.take().and_then(|(id, _)| Some((id, cx.services.jobs.get(id)?)));
    }

    pub fn press(&mut self, key: Key, cx: &mut Cx) {
        let application = self.look(vt100::Screen::application_cursor).unwrap_or(false);
        self.write(key.sequence(application), cx);
    }

    pub fn paste(&mut self, text: &str, cx: &mut Cx) {
        let text = text::strip_controls(&text.replace('\r', "\n"));
        let bracketed = self.look(vt100::Screen::bracketed_paste) == Some(true);
        self.write(if bracketed { format!("\x1b[200~{text}\x1b[201~") } else { text }, cx);
    }

    fn write(&mut self, text: String, cx: &mut Cx) {
        let Some((id, _)) = self.process else { return };
        self.back = 0;
        cx.send(Op::Process(id, ProcessOp::Input(text.into())));
    }

    fn look<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> Option<T> {
        self.process.as_ref()?.1.screen(self.back, look)
    }
}

fn style(cell: &vt100::Cell, coloured: bool) -> Style {
    let colour = |colour| match colour {
        vt100::Color::Idx(index) if coloured => Color::Indexed(index),
        vt100::Color::Rgb(red, green, blue) if coloured => Color::Rgb(red, green, blue),
        _ => Color::Reset,
    };
    let modifiers = [
        (cell.bold(), Modifier::BOLD),
        (cell.dim(), Modifier::DIM),
        (cell.italic(), Modifier::ITALIC),
        (cell.underline(), Modifier::UNDERLINED),
        (cell.inverse(), Modifier::REVERSED),
    ];
    let modifiers = modifiers.into_iter().filter(|&(is_set, _)| is_set).map(|(_, it)| it).collect();
    Style::new().fg(colour(cell.fgcolor())).bg(colour(cell.bgcolor())).add_modifier(modifiers)
}

impl Pane for OutputPane {
    fn title(&self) -> Option<String> {
        let (_, job) = self.process.as_ref()?;
        let state = match (self.typing, self.back) {
            (true, _) => "typing".to_owned(),
            (_, 0) => state(job),
            (_, back) => format!("↓ {}", text::count(back, "row")),
        };
        Some(format!("{} · {state}", text::one_line(&job.launch().line, 24)))
    }

    fn scope(&self) -> Scope {
        if self.typing { Scope::Terminal } else { Scope::Processes }
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        match self.typing {
            true => hints([(Cancel, "stop typing into it")]),
            false => {
                hints([(Insert, "type"), (Stop, "stop"), (Restart, "restart"), (Hide, "close")])
            }
        }
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        let Some((id, job)) = &self.process else { return false };
        match command {
            Command::Cancel if self.typing => self.typing = false,
            Command::Insert | Command::Submit if !job.launch().terminal => {
                cx.say("It began in the foreground, without input. Restart it to type into it")
            }
            Command::Insert | Command::Submit => (self.typing, self.back) = (true, 0),
            _ => return control(*id, command, cx),
        }
        true
    }

    fn move_by(&mut self, by: isize) {
        self.back = self.back.saturating_add_signed(by.saturating_neg()).min(self.scrollback);
    }

    fn lay_out(&mut self, area: Rect, cx: &mut Cx) {
        let Some((id, job)) = &self.process else { return };
        let size = (job.started(), area.as_size());
        if !area.is_empty() && self.sized.replace(size) != Some(size) {
            cx.send(Op::Process(*id, ProcessOp::Resize { columns: area.width, rows: area.height }));
        }
        // What the user has scrolled to stays in view while more is printed.
        let scrollback = self.look(vt100::Screen::scrollback_len).unwrap_or(0);
        if self.back > 0 {
            self.back = (self.back + scrollback).saturating_sub(self.scrollback).min(scrollback);
        }
        self.scrollback = scrollback;
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, theme: &Theme) {
        self.look(|screen| {
            for at in area.positions() {
                let Some(cell) = screen.cell(at.y - area.y, at.x - area.x) else { continue };
                let text = if cell.has_contents() { cell.contents() } else { " " };
                if !cell.is_wide_continuation() {
                    let (room, style) = (area.right() - at.x, style(cell, theme.has_colour()));
                    buffer.set_stringn(at.x, at.y, text, room.into(), style);
                }
            }
        });
    }

    fn cursor(&self, area: Rect) -> Option<Position> {
        let (row, column) = self.look(vt100::Screen::cursor_position).filter(|_| self.typing)?;
        Some(Position::new(area.x + column, area.y + row)).filter(|&at| area.contains(at))
    }
}
