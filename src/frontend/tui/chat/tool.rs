//! A tool call in the transcript.

use ratatui::text::{Line, Span};

use super::item::Look;
use crate::frontend::tui::chrome::spinner;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::widgets::spread;
use crate::frontend::tui::wrap::{Rich, TAB};
use crate::protocol::ToolResult;
use crate::util::text::{self, strip_controls};

/// How many of the last lines of a command's output show while details are folded.
const LIVE_LINES: usize = 6;

/// One call: a row with its title and summary, and below that its output or why it failed.
#[derive(Debug)]
pub struct Call {
    pub id: String,
    pub title: String,
    stage: Stage,
    pub output: String,
    /// Why the call could not be made.
    cause: Option<String>,
    /// Whether the call is a command that ran, whose last lines stay in view.
    ran: bool,
}

#[derive(Debug)]
enum Stage {
    Waiting,
    Running,
    Finished { ok: bool, summary: String },
}

impl Call {
    pub fn new(id: &str, title: &str) -> Self {
        let (id, title) = (id.to_owned(), strip_controls(title));
        Self { id, title, stage: Stage::Waiting, output: String::new(), cause: None, ran: false }
    }

    pub fn start(&mut self) {
        (self.stage, self.ran) = (Stage::Running, true);
    }

    pub fn show(&mut self, output: &str) {
        self.output = strip_controls(output.trim_end()).replace('\t', TAB);
    }

    pub fn finish(&mut self, result: &ToolResult, summary: &str) {
        self.show(&result.output);
        self.cause = result.cause().filter(|_| !self.ran).map(strip_controls);
        self.stage = Stage::Finished { ok: result.is_ok(), summary: text::one_line(summary, 40) };
    }

    /// Ends a call whose result will not come.
    pub fn abandon(&mut self) {
        self.stage = Stage::Finished { ok: false, summary: "interrupted".to_owned() };
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running)
    }

    pub fn rows(&self, look: Look, cx: &Cx) -> Vec<Line<'static>> {
        let theme = &cx.theme;
        let (mark, style, summary) = match &self.stage {
            Stage::Waiting => ('○', theme.muted, String::new()),
            Stage::Running => {
                let started = cx.status().call(&self.id).and_then(|call| call.started);
                let elapsed = started.map(|at| cx.time().saturating_sub(at)).unwrap_or_default();
                (spinner(elapsed), theme.accent, format!("{} s", elapsed.as_secs()))
            }
            Stage::Finished { ok: true, summary } => ('✓', theme.success, summary.clone()),
            Stage::Finished { ok: false, summary } => ('✗', theme.error, summary.clone()),
        };
        let (verb, subject) = self.title.split_once(' ').unwrap_or((&self.title, ""));
        let marker = vec![Span::styled(format!("{mark} "), style), Span::raw(format!("{verb} "))];
        let summary = vec![Span::styled(summary, theme.muted)];
        let mut rows = vec![spread(marker, subject.into(), summary, look.width)];

        let margin = || Span::styled("  │ ", theme.border);
        let room = look.width.saturating_sub(4).max(1);
        let wrapped = |text| Rich::new(text, theme.muted).wrap(room);
        let detail = match &self.cause {
            _ if look.details && !self.output.is_empty() => wrapped(&self.output),
            Some(cause) => {
                wrapped(&text::one_line(cause.lines().next().unwrap_or_default(), room * 2))
            }
            None if self.ran => {
                // The summary already gives the status line that ends the output.
                let is_status =
                    |line: &&str| ["[exit code", "[process "].iter().any(|it| line.starts_with(it));
                let lines = self.output.lines().rev().skip_while(is_status);
                let cut = |line| {
                    vec![Span::styled(text::ellipsize(line, room).into_owned(), theme.muted)]
                };
                let mut last: Vec<_> = lines.take(LIVE_LINES).map(cut).collect();
                last.reverse();
                last
            }
            None => Vec::new(),
        };
        rows.extend(detail.into_iter().map(|spans| [margin()].into_iter().chain(spans).collect()));
        rows
    }
}
