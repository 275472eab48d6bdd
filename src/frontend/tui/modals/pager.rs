//! Showing the text of a review. Long lines wrap and control characters are made visible, so that
//! the user can read all that they approve.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::frontend::tui::command::Command;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::markdown::{Block, Document};
use crate::frontend::tui::syntax::{Highlights, style_at};
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{draw_lines, step};
use crate::frontend::tui::wrap::{self, Break, Rich};
use crate::util::text::reveal;

/// A scrolling view of plain text, Markdown or a shell command. Call [`Self::measure`] and [`Self::fit`]
/// before drawing it.
#[derive(Default)]
pub struct Pager {
    lines: Vec<String>,
    is_command: bool,
    /// The text as Markdown, if it is shown so.
    document: Option<Document>,
    highlights: Highlights,
    rows: Vec<Line<'static>>,
    /// The width, the value of [`Cx::restyles`] and the number of coloured lines that `rows` were
    /// made for.
    laid_out: (u16, u32, usize),
    top: usize,
    height: usize,
}

impl Pager {
    pub fn new(text: &str) -> Self {
        Self { lines: reveal(text).split('\n').map(String::from).collect(), ..Self::default() }
    }

    pub fn shell(command: &str) -> Self {
        Self { is_command: true, highlights: Highlights::new("bash"), ..Self::new(command) }
    }

    pub fn markdown(text: &str) -> Self {
        Self { document: Some(Document::of(&reveal(text))), ..Self::new(text) }
    }

    pub fn lines(&self) -> usize {
        self.lines.len()
    }

    /// Carries out a command that scrolls. Returns false for any other.
    pub fn command(&mut self, command: Command) -> bool {
        command.distance(self.height).map(|by| self.scroll(by)).is_some()
    }

    pub fn fit(&mut self, height: u16) {
        self.height = height.into();
        self.scroll(0);
    }

    /// How many rows lie above and below the view.
    pub fn hidden(&self) -> (usize, usize) {
        (self.top, self.rows.len().saturating_sub(self.top + self.height))
    }

    pub fn view(&self, area: Rect, buffer: &mut Buffer) {
        draw_lines(self.rows.iter().skip(self.top), area, buffer);
    }

    pub fn scroll(&mut self, by: isize) {
        self.top = step(self.top, by, self.rows.len().saturating_sub(self.height) + 1);
    }

    /// Lays the text out for `width`, and returns the number of rows.
    pub fn measure(&mut self, width: u16, cx: &mut Cx) -> usize {
        if let Some(Document { blocks, .. }) = &mut self.document {
            blocks.iter_mut().for_each(|block| block.lay_out(width.into(), cx));
            self.rows = Vec::from_iter(blocks.iter().map(Block::rows)).join(&Line::default());
            return self.rows.len();
        }
        self.highlights.advance(self.lines.iter().map(String::as_str), cx);
        if std::mem::replace(&mut self.laid_out, (width, cx.restyles, self.highlights.len()))
            != self.laid_out
        {
            let lines = self.lines.iter().enumerate();
            self.rows = lines
                .flat_map(|(index, line)| self.rows_of(index, line, width.into(), &cx.theme))
                .collect();
        }
        self.rows.len()
    }

    fn rows_of(&self, index: usize, line: &str, width: usize, theme: &Theme) -> Vec<Line<'static>> {
        if !self.is_command {
            return Rich::new(line, Style::new()).hang("".into(), width);
        }
        let style = |offset| style_at(self.highlights.line(index), offset, theme);
        let row = |bytes: std::ops::Range<usize>| {
            let marker = match (index, bytes.start) {
                (0, 0) => "$ ",
                (_, 0) => "  ",
                _ => "┆ ",
            };
            [Span::styled(marker, theme.muted)]
                .into_iter()
                .chain(wrap::styled(line, bytes, style))
                .collect()
        };
        wrap::rows(line, width.saturating_sub(2).max(1), Break::Anywhere)
            .into_iter()
            .map(row)
            .collect()
    }
}
