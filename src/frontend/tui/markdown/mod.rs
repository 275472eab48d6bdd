//! Rendering Markdown that arrives in pieces. The text is split into blocks, and only the last
//! block ever changes, so earlier blocks keep their rows.

mod code;
mod literal;
mod mask;
mod prose;
mod table;
#[cfg(test)]
mod tests;

use ratatui::style::Style;
use ratatui::text::Line;

use self::code::Code;
pub use self::prose::render;
use super::effect::Cx;
use super::fuzzy::Needle;
use super::theme::Theme;
use super::wrap::Rich;
use crate::util::text::strip_controls;

/// Renders a few sentences of Markdown onto the end of `rich`, in `style`, for the caller to wrap.
pub fn append(rich: &mut Rich, markdown: &str, style: Style, theme: &Theme) {
    for (index, row) in render(markdown, markdown.len() + 40, theme).iter().enumerate() {
        rich.push(if index > 0 { "\n" } else { "" }, style);
        row.iter().for_each(|span| rich.push(&span.content, style.patch(span.style)));
    }
}

/// A part of a [`Document`] that is laid out separately from the others.
#[derive(Debug)]
pub enum Block {
    Prose(Prose),
    Code(Box<Code>),
}

/// A block of Markdown other than fenced code, and its rows on screen.
#[derive(Debug, Default)]
pub struct Prose {
    /// The complete lines.
    source: String,
    /// A line that is still arriving.
    partial: String,
    rows: Vec<Line<'static>>,
    /// The width and the value of [`Cx::restyles`] that `rows` were made for, or `None` if the rows
    /// are out of date.
    laid_out: Option<(usize, u32)>,
}

impl Block {
    /// Brings [`Self::rows`] up to date.
    pub fn lay_out(&mut self, width: usize, cx: &mut Cx) {
        match self {
            Self::Code(code) => code.lay_out(width, cx),
            Self::Prose(prose) if prose.laid_out != Some((width, cx.restyles)) => {
                prose.rows =
                    prose::render(&format!("{}{}", prose.source, prose.partial), width, &cx.theme);
                prose.laid_out = Some((width, cx.restyles));
            }
            Self::Prose(_) => {}
        }
    }

    pub fn rows(&self) -> &[Line<'static>] {
        match self {
            Self::Code(code) => code.rows(),
            Self::Prose(prose) => &prose.rows,
        }
    }

    pub fn has(&self, needle: &Needle) -> bool {
        match self {
            Self::Code(code) => code.lines.iter().any(|line| needle.is_in(line)),
            Self::Prose(prose) => needle.is_in(&prose.source) || needle.is_in(&prose.partial),
        }
    }

    fn set_partial(&mut self, line: &str) {
        match self {
            Self::Code(code) => code.set_partial(line),
            Self::Prose(prose) => (prose.partial, prose.laid_out) = (line.to_owned(), None),
        }
    }
}

/// One message's Markdown.
#[derive(Debug, Default)]
pub struct Document {
    pub blocks: Vec<Block>,
    pub source: String,
    /// The line that is still arriving.
    line: String,
}

impl Document {
    pub fn of(markdown: &str) -> Self {
        let mut document = Self::default();
        document.push(&strip_controls(markdown));
        document.finish();
        document
    }

    /// Appends `piece`, which must be free of control characters.
    pub fn push(&mut self, piece: &str) {
        self.source += piece;
        for part in piece.split_inclusive('\n') {
            self.line += part;
            if part.ends_with('\n') {
                let line = std::mem::take(&mut self.line);
                self.end_line(line.trim_end_matches('\n'));
            }
        }
        // A partial line that may yet become a fence is held back, so that a fence never flashes up
        // as text.
        let start = self.line.trim_start();
        let may_be_fence =
            ["```", "~~~"].iter().any(|f| f.starts_with(start) || start.starts_with(f));
        let shown = if may_be_fence { String::new() } else { self.line.clone() };
        if !shown.is_empty() {
            self.block_for(&shown).set_partial(&shown);
        }
    }

    /// Ends the document, and shows any partial line that was held back.
    pub fn finish(&mut self) {
        if !self.line.is_empty() {
            self.push("\n");
        }
    }

    fn end_line(&mut self, line: &str) {
        if let Some(block) = self.blocks.last_mut() {
            block.set_partial("");
        }
        let in_code = matches!(self.blocks.last(), Some(Block::Code(code)) if code.is_open());
        match Code::open(line).filter(|_| !in_code) {
            Some(code) => self.blocks.push(Block::Code(code.into())),
            None if line.trim().is_empty()
                && !in_code
                && !matches!(self.blocks.last(), Some(Block::Prose(_))) => {}
            None => match self.block_for(line) {
                Block::Code(code) => code.push_line(line),
                Block::Prose(prose) => prose.source.extend([line, "\n"]),
            },
        }
    }

    /// Returns the block that `line` belongs to, starting a new one if need be. After a blank line,
    /// a line that is not indented starts a new block of prose.
    fn block_for(&mut self, line: &str) -> &mut Block {
        let continues = match self.blocks.last() {
            Some(Block::Code(code)) => code.is_open(),
            Some(Block::Prose(prose)) => {
                !prose.source.ends_with("\n\n") || line.is_empty() || line.starts_with([' ', '\t'])
            }
            None => false,
        };
        if !continues {
            self.blocks.push(Block::Prose(Prose::default()));
        }
        let last = self.blocks.len() - 1;
        &mut self.blocks[last]
    }
}
