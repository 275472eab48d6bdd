//! A fenced code block that may still be arriving.
//!
//! The block keeps its wrapped rows between frames. Only lines that are new, or whose colours have
//! just arrived, are laid out again.

use ratatui::text::{Line, Span};

use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::syntax::{Highlights, style_at};
use crate::frontend::tui::wrap::{self, Break, Rich};

/// The lines of one fenced code block, and their rows on screen.
#[derive(Debug)]
pub struct Code {
    /// The backticks or tildes that opened the block. The string is empty once the block is closed.
    fence: String,
    /// The indentation of the opening fence, which is removed from each line.
    indent: usize,
    /// What follows the opening fence, if that is more than the name of a language.
    caption: Option<String>,
    /// The complete lines, without the fences.
    pub lines: Vec<String>,
    /// The line that is still arriving.
    partial: Option<String>,
    highlights: Highlights,
    rows: Vec<Line<'static>>,
    /// For each line that is laid out, the index of its first row.
    starts: Vec<usize>,
    /// The width and the value of [`Cx::restyles`] that `rows` were made for.
    laid_out: (usize, u32),
}

impl Code {
    /// Starts a block if `line` is an opening fence.
    pub fn open(line: &str) -> Option<Self> {
        let start = line.trim_start();
        let mark = start.chars().next().filter(|mark| ['`', '~'].contains(mark))?;
        let info = start.trim_start_matches(mark);
        let fence =
            start.strip_suffix(info).filter(|fence| fence.len() >= 3 && !info.contains('`'))?;
        Some(Self {
            fence: fence.to_owned(),
            indent: line.len() - start.len(),
            caption: caption(info).map(String::from),
            lines: Vec::new(),
            partial: None,
            highlights: Highlights::new(info.trim().split([' ', ',']).next().unwrap_or_default()),
            rows: Vec::new(),
            starts: Vec::new(),
            laid_out: (0, 0),
        })
    }

    pub fn is_open(&self) -> bool {
        !self.fence.is_empty()
    }

    /// Adds a complete line, or closes the block if the line is its closing fence.
    pub fn push_line(&mut self, line: &str) {
        let bare = line.trim();
        if bare.starts_with(&self.fence) && bare.chars().all(|c| self.fence.starts_with(c)) {
            self.fence.clear();
        } else {
            self.lines.push(self.unindented(line));
        }
    }

    pub fn set_partial(&mut self, line: &str) {
        self.invalidate_from(self.lines.len());
        self.partial = (!line.is_empty()).then(|| self.unindented(line));
    }

    fn unindented(&self, line: &str) -> String {
        let spaces =
            line.bytes().take(self.indent).take_while(|byte| b" \t".contains(byte)).count();
        line.split_at(spaces).1.to_owned()
    }

    /// Discards the rows of `line` and of all later lines.
    fn invalidate_from(&mut self, line: usize) {
        if let Some(&row) = self.starts.get(line) {
            self.rows.truncate(row);
            self.starts.truncate(line);
        }
    }

    /// Brings [`Self::rows`] up to date with the text, the colours and `width`.
    pub fn lay_out(&mut self, width: usize, cx: &mut Cx) {
        let indent = " ".repeat(self.indent.min(width / 4));
        let coloured = self.highlights.len();
        self.highlights.advance(self.lines.iter().map(String::as_str), cx);
        if std::mem::replace(&mut self.laid_out, (width, cx.restyles)) != self.laid_out {
            self.starts.clear();
            let caption = self.caption.iter().map(|it| Rich::new(it, cx.theme.muted));
            self.rows = caption.flat_map(|it| it.hang(indent.clone().into(), width)).collect();
        } else if self.highlights.len() > coloured {
            self.invalidate_from(coloured);
        }
        let room = width.saturating_sub(indent.len() + 2).max(1);
        for (index, line) in
            self.lines.iter().chain(&self.partial).enumerate().skip(self.starts.len())
        {
            self.starts.push(self.rows.len());
            let style = |offset| style_at(self.highlights.line(index), offset, &cx.theme);
            for row in wrap::rows(line, room, Break::Anywhere) {
                let bar = if row.start == 0 { '│' } else { '┆' };
                let margin = Span::styled(format!("{indent}{bar} "), cx.theme.border);
                self.rows
                    .push([margin].into_iter().chain(wrap::styled(line, row, style)).collect());
            }
        }
    }

    pub fn rows(&self) -> &[Line<'static>] {
        &self.rows
    }
}

/// What follows an opening fence, if it says more than the language, as `rust src/main.rs` does.
pub fn caption(info: &str) -> Option<&str> {
    let is_name = |letter: char| letter.is_ascii_alphanumeric() || "+#-_,".contains(letter);
    Some(info.trim()).filter(|info| !info.chars().all(is_name))
}
