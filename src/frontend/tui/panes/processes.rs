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
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{cells, draw_lines, first_visible, spread, step};
use crate::process::{Exit, Job};
use crate::protocol::{Op, ProcessId, ProcessOp};
use crate::util::text;

/// For its name and the last of its output, where there is no more room.
const LEAST_ROWS: u16 = 3;

#[derive(Debug, Default)]
pub struct ProcessesPane {
    jobs: Vec<(ProcessId, Job)>,
    /// When it last caught up.
    now: Option<Instant>,
    selected: usize,
}

impl ProcessesPane {
    pub fn catch_up(&mut self, cx: &Cx) {
        (self.jobs, self.now) = (cx.services.jobs.background(), Some(cx.now));
        self.move_by(0);
    }

    /// When an age that is shown goes out of date. They are in minutes, so that is seldom.
    pub fn next_change(&self) -> Option<Instant> {
        let next = |job: &Job| Some(job.started() + Duration::from_mins(self.minutes_of(job)? + 1));
        self.jobs.iter().filter_map(|(_, job)| next(job)).min()
    }

    /// For how long it has been running, if it still is.
    fn minutes_of(&self, job: &Job) -> Option<u64> {
        let now = self.now.filter(|_| job.ended().is_none())?;
        Some(now.saturating_duration_since(job.started()).as_secs() / 60)
    }

    fn rows_each(&self, area: Rect) -> u16 {
        (area.height / cells(self.jobs.len().max(1))).max(LEAST_ROWS)
    }

    fn first(&self, area: Rect) -> usize {
        first_visible(self.selected, self.jobs.len(), (area.height / self.rows_each(area)).max(1))
    }
}

/// Stops, restarts or dismisses a process, if that is what the command is for.
pub fn control(id: ProcessId, command: Command, cx: &mut Cx) -> bool {
    let op = match command {
        Command::Stop => ProcessOp::Stop,
        Command::Restart => ProcessOp::Restart,
        Command::Dismiss if cx.services.jobs.get(id).is_some_and(|job| job.ended().is_none()) => {
            cx.say("It is still running: stop it first");
            return true;
        }
        Command::Dismiss => ProcessOp::Dismiss,
        _ => return false,
    };
    cx.send(Op::Process(id, op));
    true
}

pub fn state(job: &Job) -> String {
    match job.ended() {
        None => "running".to_owned(),
        Some(Exit::Code(code)) => format!("exit {code}"),
        Some(Exit::Signal(signal)) if !is_stop(signal) => format!("signal {signal}"),
        Some(Exit::Signal(_)) => "stopped".to_owned(),
    }
}

/// Whether somebody sent the signal to end a process, which otherwise crashed.
fn is_stop(signal: i32) -> bool {
    [libc::SIGTERM, libc::SIGKILL, libc::SIGINT, libc::SIGHUP].contains(&signal)
}

/// The last lines on its screen that are not blank.
fn latest(job: &Job, count: usize) -> Vec<String> {
    let contents = job.screen(0, vt100::Screen::contents).unwrap_or_default();
    let lines: Vec<_> = contents.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(count)..].iter().map(|&line| line.to_owned()).collect()
}

impl Pane for ProcessesPane {
    fn title(&self) -> Option<String> {
        (!self.jobs.is_empty()).then(|| format!("Processes {}", self.jobs.len()))
    }

    fn height(&self, _: u16) -> usize {
        self.jobs.len() * usize::from(LEAST_ROWS)
    }

    fn scope(&self) -> Scope {
        Scope::Processes
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        hints([(Submit, "output"), (Stop, "stop"), (Restart, "restart"), (Dismiss, "dismiss")])
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> bool {
        let Some(&(id, _)) = self.jobs.get(self.selected) else { return false };
        match command {
            Command::Submit | Command::Insert => {
                cx.intend(Intent::Watch(id, command == Command::Insert))
            }
            _ => return control(id, command, cx),
        }
        true
    }

    fn move_by(&mut self, by: isize) {
        self.selected = step(self.selected, by, self.jobs.len());
    }

    fn click(&mut self, row: usize, area: Rect, cx: &mut Cx) {
        let index = self.first(area) + row / usize::from(self.rows_each(area));
        if index < self.jobs.len() {
            self.selected = index;
            self.command(Command::Submit, cx);
        }
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, focused: bool, theme: &Theme) {
        let (width, lines) = (usize::from(area.width), usize::from(self.rows_each(area) - 1));
        let rows =
            self.jobs.iter().enumerate().skip(self.first(area)).flat_map(|(index, (_, job))| {
                let mark = match job.ended() {
                    None => Span::styled("● ", theme.success),
                    Some(Exit::Code(1..)) => Span::styled("✗ ", theme.error),
                    Some(Exit::Signal(signal)) if !is_stop(signal) => {
                        Span::styled("✗ ", theme.error)
                    }
                    Some(_) => Span::styled("○ ", theme.muted),
                };
                let name = text::one_line(&job.launch().line, width);
                let state = match self.minutes_of(job) {
                    Some(minutes @ 60..) => format!("{} h {} min", minutes / 60, minutes % 60),
                    Some(minutes @ 1..) => format!("{minutes} min"),
                    _ => state(job),
                };
                let style =
                    if focused && index == self.selected { theme.selection } else { Style::new() };
                let head =
                    spread(vec![mark], name.into(), vec![Span::styled(state, theme.muted)], width);
                let line =
                    |line: &String| format!("  {}", text::one_line(line, width.saturating_sub(2)));
                let mut rows = vec![head.style(style)];
                rows.extend(
                    latest(job, lines).iter().map(|it| Line::styled(line(it), theme.muted)),
                );
                rows.resize(lines + 1, Line::default());
                rows
            });
        draw_lines(rows, area, buffer);
    }
}
