//! The background processes, each with its latest line.

use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Pane;
use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::{Cx, Intent};
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::modals::{Hint, hints};
use crate::frontend::tui::widgets::{cells, draw_lines, first_visible, spread, step};
use crate::protocol::{Exit, ListedProcess, Op, Process, ProcessId, ProcessOp};
use crate::util::text;

/// The fewest rows that a process gets: one for its name, and the rest for the end of its output.
const LEAST_ROWS: u16 = 3;

/// The Processes pane.
#[derive(Debug, Default)]
pub struct ProcessesPane {
    selected: usize,
}

impl ProcessesPane {
    /// The index of the first process in view, and the rows that each gets.
    fn window(&self, area: Rect, cx: &Cx) -> (usize, usize) {
        let count = cx.status().processes.len();
        let rows = (area.height / cells(count.max(1))).max(LEAST_ROWS);
        (first_visible(self.selected, count, (area.height / rows).max(1)), rows.into())
    }
}

/// When an age that is shown goes out of date. Ages are in minutes, so that is seldom.
pub fn next_change(cx: &Cx) -> Option<Instant> {
    let next = |listed: &ListedProcess| {
        Some(listed.started + Duration::from_mins(minutes(listed, cx)? + 1))
    };
    Some(cx.now + cx.status().processes.iter().filter_map(next).min()?.saturating_sub(cx.time()))
}

/// For how long a process has been running, if it still is.
fn minutes(ListedProcess { started, process }: &ListedProcess, cx: &Cx) -> Option<u64> {
    process.exit.is_none().then(|| cx.time().saturating_sub(*started).as_secs() / 60)
}

/// Stops, restarts or dismisses a process, if that is what the command is for.
pub fn control(id: ProcessId, command: Command, cx: &mut Cx) -> bool {
    let op = match command {
        Command::Stop => ProcessOp::Stop,
        Command::Restart => ProcessOp::Restart,
        Command::Dismiss if cx.status().running_processes().any(|it| it.id == id) => {
            cx.say("It is still running: stop it first");
            return true;
        }
        Command::Dismiss => ProcessOp::Dismiss,
        _ => return false,
    };
    cx.send(Op::Process(id, op));
    true
}

/// A word or two on whether a process is running, or how it ended.
pub fn state(process: &Process) -> String {
    match process.exit {
        None => "running".to_owned(),
        Some(Exit::Code(code)) => format!("exit {code}"),
        Some(Exit::Signal(signal)) if !is_stop(signal) => format!("signal {signal}"),
        Some(Exit::Signal(_)) => "stopped".to_owned(),
    }
}

/// Whether `signal` is one that is sent to stop a process. Any other means a crash.
fn is_stop(signal: i32) -> bool {
    [libc::SIGTERM, libc::SIGKILL, libc::SIGINT, libc::SIGHUP].contains(&signal)
}

impl Pane for ProcessesPane {
    fn title(&self, cx: &Cx) -> Option<String> {
        let count = cx.status().processes.len();
        (count > 0).then(|| format!("Processes {count}"))
    }

    fn height(&self, _: u16, cx: &Cx) -> usize {
        cx.status().processes.len() * usize::from(LEAST_ROWS)
    }

    fn scope(&self) -> Scope {
        Scope::Processes
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        hints([(Submit, "output"), (Stop, "stop"), (Restart, "restart"), (Dismiss, "dismiss")])
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        let Some(id) = cx.status().processes.get(self.selected).map(|it| it.process.id) else {
            return false;
        };
        match command {
            Command::Submit | Command::Insert => {
                cx.intend(Intent::ShowProcess { id, is_typing: command == Command::Insert })
            }
            _ => return control(id, command, cx),
        }
        true
    }

    fn move_by(&mut self, by: isize, cx: &mut Cx) {
        self.selected = step(self.selected, by, cx.status().processes.len());
    }

    fn click(&mut self, row: usize, area: Rect, cx: &mut Cx) {
        let (first, rows) = self.window(area, cx);
        let index = first + row / rows;
        if index < cx.status().processes.len() {
            self.selected = index;
            self.command(Command::Submit, cx);
        }
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, focused: bool, cx: &Cx) {
        let (first, height) = self.window(area, cx);
        let rows =
            cx.status().processes.iter().enumerate().skip(first).flat_map(|(index, listed)| {
                let is_selected = focused && index == self.selected;
                let style = if is_selected { cx.theme.selection } else { Style::new() };
                let mut rows = vec![heading(listed, area.width.into(), cx).style(style)];
                let (latest, room) =
                    (&listed.process.latest, usize::from(area.width).saturating_sub(2));
                let row = |line: &String| {
                    Line::styled(format!("  {}", text::one_line(line, room)), cx.theme.muted)
                };
                rows.extend(latest[latest.len().saturating_sub(height - 1)..].iter().map(row));
                rows.resize(height, Line::default());
                rows
            });
        draw_lines(rows, area, buffer);
    }
}

/// A process's first row: a mark, its command, and its age or how it ended.
fn heading(listed: &ListedProcess, width: usize, cx: &Cx) -> Line<'static> {
    let (process, theme) = (&listed.process, &cx.theme);
    let mark = match process.exit {
        None => Span::styled("● ", theme.success),
        Some(Exit::Code(1..)) => Span::styled("✗ ", theme.error),
        Some(Exit::Signal(signal)) if !is_stop(signal) => Span::styled("✗ ", theme.error),
        Some(_) => Span::styled("○ ", theme.muted),
    };
    let state = match minutes(listed, cx) {
        Some(minutes @ 60..) => format!("{} h {} min", minutes / 60, minutes % 60),
        Some(minutes @ 1..) => format!("{minutes} min"),
        _ => state(process),
    };
    let name = text::one_line(&process.command, width);
    spread(vec![mark], name.into(), vec![Span::styled(state, theme.muted)], width)
}
