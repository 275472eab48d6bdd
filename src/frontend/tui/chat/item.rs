//! One item of the transcript, such as a prompt, an answer or a tool call, and its rows on screen.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::call::Call;
use super::row::{Look, Target};
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::fuzzy::Needle;
use crate::frontend::tui::markdown::Document;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::spread;
use crate::frontend::tui::wrap::Rich;
use crate::protocol::{Check, TurnSummary};
use crate::util::{dollars, text, tokens};

/// How many lines of a prompt show while it is folded. A longer prompt is usually a paste.
const PROMPT_LINES: usize = 12;

/// What an item holds. No text in it has control sequences, apart from the colours of output.
#[derive(Debug)]
pub enum Content {
    Prompt(String),
    Reasoning(String),
    Answer(Document),
    Report(Document),
    Call(Box<Call>),
    Notice(String),
    Error(String),
    TurnEnd(TurnSummary),
}

/// An item of the chat, with its rows as they were last laid out.
#[derive(Debug)]
pub struct Item {
    pub content: Content,
    /// Whether the item came beside the reply, which then goes on above it.
    pub is_aside: bool,
    rows: Vec<Line<'static>>,
    /// For a call, what choosing each of the rows does.
    targets: Vec<Target>,
    /// The options that `rows` were made for, or `None` if the rows are out of date.
    laid_out: Option<Look>,
    /// Whether the user or a search has unfolded the item. For a call only a search sets this, as the
    /// user's choice is kept in [`Call::fold`].
    unfolded: bool,
}

impl Item {
    pub fn new(content: Content) -> Self {
        let (rows, targets) = Default::default();
        Self { content, is_aside: false, rows, targets, laid_out: None, unfolded: false }
    }

    pub fn aside(content: Content) -> Self {
        Self { is_aside: true, ..Self::new(content) }
    }

    pub fn as_call(&self) -> Option<&Call> {
        if let Content::Call(call) = &self.content { Some(call) } else { None }
    }

    /// What choosing this one of the item's rows does.
    pub fn target(&self, row: usize) -> Target {
        self.targets.get(row).cloned().unwrap_or(Target::Fold(Vec::new()))
    }

    /// Folds or unfolds the item, or the step of it that `indices` lead to. Everything is unfolded
    /// already if the user has asked for `details`.
    pub fn toggle(&mut self, indices: &[usize], details: bool) {
        let was_unfolded = self.unfolded;
        match self.edit() {
            Content::Call(_) if was_unfolded && indices.is_empty() => self.unfolded = false,
            Content::Call(call) => {
                if let Some(call) = call.step_at(indices) {
                    call.fold.toggle(call.hides_something() && !details && !was_unfolded);
                }
            }
            _ => self.unfolded ^= true,
        }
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
            Content::Call(call) => call.has(needle),
            Content::TurnEnd(_) => false,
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
        let is_stale = self.laid_out.replace(look) != Some(look);
        if let Content::Call(call) = &mut self.content {
            if call.receive_colours(cx) || call.is_running() || is_stale {
                let rows = call.rows(look, cx).into_iter();
                (self.rows, self.targets) = rows.map(|row| (row.line, row.target)).unzip();
            }
            return &self.rows;
        }
        let (theme, width) = (&cx.theme, look.width);
        let marked = |marker, text: &str, style| {
            Rich::new(text, style).hang(Span::styled(marker, style), width)
        };
        if is_stale {
            self.rows = match &self.content {
                Content::Prompt(text) => prompt(text, look, theme),
                Content::Reasoning(text) => reasoning(text.trim(), look, theme),
                Content::TurnEnd(summary) => vec![turn_end(summary, width, theme)],
                Content::Notice(text) => marked("· ", text, theme.muted),
                Content::Error(text) => marked("✗ ", text, theme.error),
                Content::Answer(_) | Content::Report(_) | Content::Call(_) => Vec::new(),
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
    let mut rows = rich.hang(Span::styled("› ", theme.accent.bold()), look.width);
    if !look.details && rows.len() > PROMPT_LINES + 1 {
        rows.splice(PROMPT_LINES / 2.., [Line::styled("  …", theme.muted)]);
    }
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

/// The line under a turn: its time, its files, its cost or else its tokens, and its check.
fn turn_end(summary: &TurnSummary, width: usize, theme: &Theme) -> Line<'static> {
    let TurnSummary { time, files, cost, check, .. } = *summary;
    let time = match time.as_secs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    };
    let spent = match cost.filter(|&cost| cost > 0.0) {
        Some(cost) => Some(dollars(Some(cost))),
        None => (summary.tokens > 0).then(|| format!("{} tokens", tokens(summary.tokens))),
    };
    let facts = [Some(time), (files > 0).then(|| text::count(files, "file") + " changed"), spent];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join(" · ");
    let mut line =
        Line::from(vec![Span::styled("── ", theme.border), Span::styled(facts, theme.muted)]);
    line.extend(check.into_iter().flat_map(|check| {
        let (words, style) = match check {
            Check::Passed => ("check passed", theme.success),
            _ => ("check failed", theme.error),
        };
        [Span::styled(" · ", theme.muted), Span::styled(words, style)]
    }));
    let rule = "─".repeat(width.saturating_sub(line.width() + 1));
    line.push_span(Span::styled(format!(" {rule}"), theme.border));
    line
}
