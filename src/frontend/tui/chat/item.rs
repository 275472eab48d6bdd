//! One item of the transcript, such as a prompt, an answer or a tool call, and its rows on screen.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::tool::Call;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::fuzzy::Needle;
use crate::frontend::tui::markdown::Document;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::spread;
use crate::frontend::tui::wrap::Rich;
use crate::util::text;

/// How many lines of a prompt show while it is folded. A longer prompt is usually a paste.
const PROMPT_LINES: usize = 12;

/// What an item holds, without control sequences.
#[derive(Debug)]
pub enum Content {
    Prompt(String),
    Reasoning(String),
    Answer(Document),
    Report(Document),
    Call(Box<Call>),
    Notice(String),
    Error(String),
}

/// An item of the chat, with its rows as they were last laid out.
#[derive(Debug)]
pub struct Item {
    pub content: Content,
    rows: Vec<Line<'static>>,
    /// The options that `rows` were made for, or `None` if the rows are out of date.
    laid_out: Option<Look>,
    /// Whether the item is shown in full because a search found a match in it.
    unfolded: bool,
}

/// All that an item's rows depend on, apart from its content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Look {
    pub width: usize,
    pub details: bool,
    pub restyles: u32,
}

impl Item {
    pub fn new(content: Content) -> Self {
        Self { content, rows: Vec::new(), laid_out: None, unfolded: false }
    }

    pub fn is_report(&self) -> bool {
        matches!(self.content, Content::Report(_))
    }

    /// Returns the content for changing, and marks the rows as out of date.
    pub fn edit(&mut self) -> &mut Content {
        self.laid_out = None;
        &mut self.content
    }

    /// Returns the number of parts, each of which is laid out separately. An answer has a part for
    /// each block, so that only the visible blocks of a long answer are laid out.
    pub fn parts(&self) -> usize {
        match &self.content {
            Content::Answer(document) | Content::Report(document) => document.blocks.len().max(1),
            _ => 1,
        }
    }

    pub fn has(&self, part: usize, needle: &Needle) -> bool {
        match &self.content {
            Content::Answer(document) | Content::Report(document) => {
                document.blocks.get(part).is_some_and(|it| it.has(needle))
            }
            Content::Call(call) => needle.is_in(&call.title) || needle.is_in(&call.output),
            Content::Prompt(text)
            | Content::Reasoning(text)
            | Content::Notice(text)
            | Content::Error(text) => needle.is_in(text),
        }
    }

    pub fn set_unfolded(&mut self, unfolded: bool) {
        self.unfolded = unfolded;
    }

    pub fn rows(&mut self, part: usize, look: Look, cx: &mut Cx) -> &[Line<'static>] {
        let look = Look { details: look.details || self.unfolded, ..look };
        let (theme, width) = (&cx.theme, look.width);
        let marked = |marker, text: &str, style| {
            Rich::new(text, style).hang(Span::styled(marker, style), width)
        };
        let animated = matches!(&self.content, Content::Call(call) if call.is_running());
        if self.laid_out.replace(look) != Some(look) || animated {
            self.rows = match &self.content {
                Content::Prompt(text) => prompt(text, look, theme),
                Content::Reasoning(text) => reasoning(text.trim(), look, theme),
                Content::Call(call) => call.rows(look, cx),
                Content::Notice(text) => marked("· ", text, theme.muted),
                Content::Error(text) => marked("✗ ", text, theme.error),
                Content::Answer(_) | Content::Report(_) => Vec::new(),
            };
        }
        match &mut self.content {
            Content::Answer(document) | Content::Report(document) => {
                document.blocks.get_mut(part).map_or(&[], |block| {
                    block.lay_out(width, cx);
                    block.rows()
                })
            }
            _ => &self.rows,
        }
    }
}

fn prompt(text: &str, look: Look, theme: &Theme) -> Vec<Line<'static>> {
    let lines: Vec<_> = text.trim_end().split('\n').collect();
    let shown = if look.details { lines.len() } else { lines.len().min(PROMPT_LINES) };
    let mut rich = Rich::new(&lines[..shown].join("\n"), Style::new());
    if shown < lines.len() {
        rich.push(&format!("\n… {}", text::count(lines.len() - shown, "more line")), theme.muted);
    }
    let rows = rich.hang(Span::styled("› ", theme.accent.bold()), look.width);
    rows.into_iter().map(|row| row.style(theme.prompt)).collect()
}

fn reasoning(text: &str, look: Look, theme: &Theme) -> Vec<Line<'static>> {
    let style = theme.muted.italic();
    if look.details {
        return Rich::new(text, style).hang(Span::styled("▾ ", theme.muted), look.width);
    }
    let latest = text::one_line(text.lines().next_back().unwrap_or_default(), look.width);
    vec![spread(
        vec![Span::styled("▸ Thinking: ", theme.muted)],
        Span::styled(latest, style),
        vec![],
        look.width,
    )]
}
