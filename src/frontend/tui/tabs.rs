//! The window's tabs, and the strip that shows them.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::keymap::Key;
use super::tab::Tab;
use super::theme::Theme;
use super::widgets::spread;
use crate::protocol::{DoneReason, LiveState};
use crate::util::text;

/// The columns that one tab gets in the strip.
const WIDTHS: Range<usize> = 12..32;

/// At least one tab, of which one is shown.
pub struct Tabs {
    open: Vec<Tab>,
    shown: usize,
    /// A conversation that is in no tab, and is joined so that the live list can show its review.
    pub preview: Option<Tab>,
}

impl Tabs {
    pub fn new(first: Tab) -> Self {
        Self { open: vec![first], shown: 0, preview: None }
    }

    pub fn open(&self) -> &[Tab] {
        &self.open
    }

    pub fn open_mut(&mut self) -> &mut [Tab] {
        &mut self.open
    }

    pub fn shown(&self) -> &Tab {
        &self.open[self.shown]
    }

    pub fn shown_mut(&mut self) -> &mut Tab {
        &mut self.open[self.shown]
    }

    /// The tabs, and then the preview.
    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Tab> {
        self.open.iter_mut().chain(&mut self.preview)
    }

    /// The tab or the preview of the conversation `id`.
    pub fn get(&self, id: &str) -> Option<&Tab> {
        self.open.iter().chain(&self.preview).find(|tab| *tab.cx.id == *id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Tab> {
        self.all_mut().find(|tab| *tab.cx.id == *id)
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.open.iter().position(|tab| *tab.cx.id == *id)
    }

    pub fn push(&mut self, tab: Tab) {
        self.open.push(tab);
    }

    /// Shows the conversation `id`. If that is the preview, it gets a tab.
    pub fn show(&mut self, id: &str) {
        self.open.extend(self.preview.take_if(|tab| *tab.cx.id == *id));
        if let Some(index) = self.position(id) {
            self.show_at(index);
        }
    }

    pub fn show_at(&mut self, index: usize) {
        self.shown = index;
        self.shown_mut().on_shown();
    }

    /// Shows the tab `by` places to the right, going round at the ends.
    pub fn show_next(&mut self, by: isize) {
        let count = self.open.len().cast_signed();
        self.show_at((self.shown.cast_signed() + by).rem_euclid(count).cast_unsigned());
    }

    /// Takes a tab out, unless it is the only one.
    pub fn remove(&mut self, id: &str) -> Option<Tab> {
        let index = self.position(id).filter(|_| self.open.len() > 1)?;
        let tab = self.open.remove(index);
        self.show_at(if index <= self.shown { self.shown.saturating_sub(1) } else { self.shown });
        Some(tab)
    }
}

/// The row above the tabs, as it was laid out.
#[derive(Default)]
pub struct Strip {
    pub line: Line<'static>,
    /// The index of each tab in view, with the column at which its label ends.
    ends: Vec<(usize, usize)>,
}

impl Strip {
    /// `waiting` counts the conversations that wait out of sight, and `key` opens their list.
    pub fn new(tabs: &Tabs, waiting: usize, key: Option<Key>, width: usize, theme: &Theme) -> Self {
        let mut right = Vec::new();
        right.extend(
            (waiting > 0)
                .then(|| Span::styled(format!(" {waiting} waiting "), theme.warning.bold())),
        );
        if let Some(key) = key.filter(|_| width >= 60) {
            right.push(Span::styled(format!(" {key} "), theme.accent));
            right.extend((waiting == 0).then(|| Span::styled("list ", theme.muted)));
        }
        let room = width.saturating_sub(right.iter().map(Span::width).sum::<usize>() + 2);
        let each = (room / tabs.open.len()).clamp(WIDTHS.start, WIDTHS.end);
        let count = (room / each).clamp(1, tabs.open.len());
        let first = tabs.shown.saturating_sub(count / 2).min(tabs.open.len() - count);

        let (mut spans, mut ends) =
            (Vec::from_iter((first > 0).then(|| Span::styled("‹", theme.muted))), Vec::new());
        for (index, tab) in tabs.open.iter().enumerate().skip(first).take(count) {
            let ((mark, colour), name) = (mark(tab, theme), text::one_line(tab.name(), each - 5));
            let (style, [open, close]) = match index == tabs.shown {
                true => (theme.selection.bold(), ['[', ']']),
                false => (theme.muted, [' ', ' ']),
            };
            spans.extend([
                Span::styled(open.to_string(), style),
                Span::styled(format!("{mark} "), style.patch(colour)),
                Span::styled(format!("{name}{close}"), style),
                Span::raw(" "),
            ]);
            ends.push((index, spans.iter().map(Span::width).sum()));
        }
        spans.extend((first + count < tabs.open.len()).then(|| Span::styled("›", theme.muted)));
        Self { line: spread(spans, "".into(), right, width), ends }
    }

    /// The index of the tab whose label is at `column`.
    pub fn tab_at(&self, column: u16) -> Option<usize> {
        self.ends.iter().find(|&&(_, end)| usize::from(column) < end).map(|&(index, _)| index)
    }
}

/// The sign of a state, which does not depend on colour.
pub fn mark_of(state: LiveState, theme: &Theme) -> (char, Style) {
    match state {
        LiveState::Waiting => ('!', theme.warning.bold()),
        LiveState::Working => ('◐', theme.accent),
        LiveState::Idle => ('○', theme.muted),
    }
}

fn mark(tab: &Tab, theme: &Theme) -> (char, Style) {
    match (LiveState::of(tab.cx.status()), tab.unseen_end) {
        _ if tab.cx.closure.is_some() => ('✗', theme.error),
        (LiveState::Idle, Some(DoneReason::Finished)) => ('✓', theme.success),
        (LiveState::Idle, Some(_)) => ('✗', theme.error),
        (state, _) => mark_of(state, theme),
    }
}
