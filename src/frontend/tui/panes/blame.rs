//! The viewer's column that says which step wrote each line.

use std::path::Path;
use std::sync::Arc;

use ratatui::text::{Line, Span};

use crate::frontend::tui::effect::{Cx, Task};
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::wrap::Rich;
use crate::history::reader::{Attribution, Blame};
use crate::util::text;

/// The most cells that the column takes.
const MAX_WIDTH: usize = 34;

/// The blame of the file in the viewer.
#[derive(Debug, Default)]
pub struct BlameColumn {
    /// `None` until it has been read.
    blame: Option<Blame>,
    loading: Task<Blame>,
}

impl BlameColumn {
    pub fn of(path: &Path, cx: &mut Cx) -> Self {
        let path = path.to_owned();
        Self { loading: cx.run(move |reader| reader.blame(&path)), ..Self::default() }
    }

    pub fn poll(&mut self, cx: &mut Cx) {
        if let Some(blame) = cx.receive(&mut self.loading) {
            blame.caveat.iter().for_each(|caveat| cx.say(caveat));
            self.blame = Some(blame);
        }
    }

    /// The step that wrote the line with this index.
    pub fn step(&self, line: usize) -> Option<&Arc<Attribution>> {
        self.blame.as_ref()?.lines.get(line)?.1.as_ref()
    }

    /// The cells that the column takes in a pane of this width.
    pub fn width(pane: u16) -> usize {
        (usize::from(pane) / 3).min(MAX_WIDTH)
    }

    /// The column's part of a row of `line`. Only the first row of a run of one step names that step.
    pub fn cell(&self, line: usize, is_first_row: bool, pane: u16, theme: &Theme) -> Span<'static> {
        let (step, width) = (self.step(line), Self::width(pane));
        let goes_on =
            !is_first_row || line.checked_sub(1).is_some_and(|above| self.step(above) == step);
        let text = match step {
            None => String::new(),
            Some(_) if goes_on => "│".to_owned(),
            Some(step) => {
                text::one_line(&format!("{} {}", step.action, step.prompt), width.saturating_sub(1))
            }
        };
        let padding = " ".repeat(width.saturating_sub(text::width(&text)));
        Span::styled(text + &padding, theme.accent)
    }

    /// The rows that say all about `line`, which stand under it while the cursor is there.
    pub fn remark(&self, line: usize, pane: u16, theme: &Theme) -> Vec<Line<'static>> {
        let Some(blame) = &self.blame else { return Vec::new() };
        let words = match self.step(line).map(Arc::as_ref) {
            None => "No agent wrote this line.".to_owned(),
            Some(Attribution { action, title, prompt, model, time, .. }) => {
                let (title, prompt) = (text::one_line(title, 60), text::one_line(prompt, 160));
                let model =
                    model.as_ref().map(|it| text::one_line(it, 40) + ", ").unwrap_or_default();
                format!("“{prompt}” · {action} {title} · {model}{}", text::age(blame.time - time))
            }
        };
        Rich::new(&words, theme.muted.italic()).hang(Span::styled("↳ ", theme.muted), pane.into())
    }
}
