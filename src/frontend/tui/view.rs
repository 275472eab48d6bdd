//! Drawing what was laid out.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::command::Command;
use super::keymap::Scope;
use super::layout::{SMALLEST, is_too_small};
use super::modals::{Hint, hints};
use super::state::{Focus, State};
use super::widgets::{cells, draw_lines, frame, inside, spread, tabs};
use crate::protocol::Mode;
use crate::util::text;

impl State {
    /// Draws the frame that the last [`super::Msg::Frame`] laid out, and gives the cursor's place.
    pub fn view(&self, buffer: &mut Buffer) -> Option<Position> {
        let (areas, theme) = (&self.areas, &self.cx.theme);
        if is_too_small(buffer.area) {
            let message = format!("Too small. Belay needs {}×{}.", SMALLEST.0, SMALLEST.1);
            Paragraph::new(message).wrap(Wrap { trim: true }).render(buffer.area, buffer);
            return None;
        }
        self.status
            .header(areas.header.width, &self.files.status, theme)
            .render(areas.header, buffer);
        self.status_line().render(areas.status, buffer);
        self.view_chat(buffer);
        let has_keys = |focus| self.focus == focus && self.modals.is_empty();
        let mut cursor = None;
        for (focus, pane, title) in self.panes() {
            let Some(area) = areas.of(focus) else { continue };
            if !areas.tabbed {
                frame(&title, has_keys(focus), theme).render(area, buffer);
            }
            pane.view(inside(area), buffer, self.focus == focus, theme);
            cursor = cursor.or(pane.cursor(inside(area)).filter(|_| has_keys(focus)));
        }
        if let Some(request) = &self.request {
            let caret = request.modal.view(areas.request, buffer, has_keys(Focus::Request), theme);
            cursor = cursor.or(caret.filter(|_| has_keys(Focus::Request)));
        }
        let typing = has_keys(Focus::Composer);
        let caret = self.composer.view(areas.composer, buffer, typing, self.placeholder(), theme);
        if typing {
            let top = areas.header.bottom();
            let above = Rect { y: top, height: areas.composer.y - top, ..areas.composer };
            self.composer.completion.view(above, buffer, theme);
            cursor = Some(caret);
        }
        if let Some(modal) = self.modals.last() {
            cursor = modal.view(areas.modal, buffer, true, theme);
        }
        for row in self.selection.into_iter().flat_map(|selection| selection.rows()) {
            buffer.set_style(row, Style::new().reversed());
        }
        cursor
    }

    /// The panes that take turns in the chat's frame, and a span for the name of each.
    pub(super) fn tabs(&self) -> (Vec<Focus>, Line<'static>) {
        let panes = self.panes().map(|(focus, _, title)| (focus, title, focus == self.focus));
        let chat = (Focus::Composer, "Chat".to_owned(), self.pane(self.focus).is_none());
        let mut all: Vec<_> = [chat].into_iter().chain(panes).collect();
        let names = |all: &[(Focus, String, bool)]| {
            tabs(all.iter().map(|(_, name, chosen)| (name.clone(), *chosen)), &self.cx.theme)
        };
        // The one in use stays in view.
        while names(&all).width() + 2 > self.areas.chat.width.into()
            && all.iter().skip(2).any(|&(.., chosen)| chosen)
        {
            all.remove(0);
        }
        (all.iter().map(|&(focus, ..)| focus).collect(), names(&all))
    }

    fn view_chat(&self, buffer: &mut Buffer) {
        let (areas, theme) = (&self.areas, &self.cx.theme);
        if areas.chat.height < 3 {
            return;
        }
        let is_covered = areas.tabbed && self.pane(self.focus).is_some();
        let focused = (self.focus == Focus::Chat || is_covered) && self.modals.is_empty();
        let mut block = match areas.tabbed && self.panes().next().is_some() {
            true => frame("", focused, theme).title(self.tabs().1),
            false => frame("Chat", focused, theme),
        };
        if !self.chat.is_following() && !is_covered {
            block =
                block.title_bottom(Line::styled(" ↓ more below ", theme.warning).right_aligned());
        }
        if self.arrangement.zoomed {
            block = block.title_bottom(Line::styled(" zoomed ", theme.muted));
        }
        block.render(areas.chat, buffer);
        match is_covered {
            true => {}
            false if self.chat.is_empty() => self.view_welcome(buffer),
            false => draw_lines(self.chat.visible(), areas.transcript, buffer),
        }

        let width = areas.activity.width;
        let queued = self.queued.iter().rev().take(3).rev().map(|message| {
            let message = Span::raw(text::one_line(message, width.into()));
            spread(
                vec![Span::styled("↳ ", theme.accent)],
                message,
                vec![Span::styled("queued", theme.muted)],
                width.into(),
            )
        });
        let step = self.plan.in_progress().filter(|_| areas.of(Focus::Plan).is_none());
        draw_lines(
            queued.chain([self.status.activity(step, width, &self.cx)]),
            areas.activity,
            buffer,
        );
    }

    fn view_welcome(&self, buffer: &mut Buffer) {
        let theme = &self.cx.theme;
        let lines = [
            Line::styled("belay", theme.accent.bold()),
            Line::default(),
            Line::raw("Say what you want done."),
            Line::styled("You can review every change, and take any of it back.", theme.muted),
        ];
        let area =
            self.areas.transcript.centered_vertically(Constraint::Length(cells(lines.len())));
        draw_lines(lines.map(Line::centered), area, buffer);
    }

    fn placeholder(&self) -> &'static str {
        match self.status.mode {
            _ if self.focus == Focus::Request => "Keys answer the agent now",
            _ if self.cx.busy => "Type to steer the next step",
            Mode::Ask => "Ask about the project",
            Mode::Plan => "Describe what to plan",
            Mode::Agent => "Describe a task   @ files   / commands   ! shell",
        }
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        if let Some(layer) = self.layer() {
            return layer.hints();
        }
        let mut first = match (self.pane(self.focus), self.focus) {
            (Some(pane), _) if pane.scope() == Scope::Terminal => return pane.hints(),
            (Some(pane), _) => pane.hints(),
            (_, Focus::Composer) => return self.composer_hints(),
            _ => hints([(Search, "find"), (Copy, "copy"), (Details, "details")]),
        };
        if self.request.as_ref().is_some_and(|request| !request.seen) {
            first.insert(0, (NextPane, "go to the review".to_owned()));
        }
        first.extend(hints([(Cancel, "back"), (Zoom, "zoom"), (Help, "help")]));
        first
    }

    fn composer_hints(&self) -> Vec<Hint> {
        use Command::*;
        let mut all = if self.composer.completion.is_open() {
            return hints([(NextPane, "complete"), (Down, "move"), (Cancel, "close")]);
        } else if self.request.is_some() {
            return hints([(NextPane, "go to the review"), (Submit, "queue"), (Cancel, "stop")]);
        } else if !self.queued.is_empty() {
            hints([(Cancel, "stop"), (Up, "edit the queue")])
        } else if self.cx.busy && self.status.runs_command {
            hints([(Cancel, "stop"), (Detach, "to background"), (Submit, "steer")])
        } else if self.cx.busy {
            hints([(Cancel, "stop"), (Submit, "steer"), (Details, "details")])
        } else {
            hints([(Palette, "commands"), (NextMode, "mode"), (Newline, "new line")])
        };
        if self.composer.has_folds() {
            all.insert(0, (Details, "unfold the paste".to_owned()));
        }
        all.extend(hints([(NextPane, "panes"), (Help, "help")]));
        all
    }

    /// The checkpoints, and the context meter with what follows it.
    fn gauges(&self) -> [Vec<Span<'static>>; 2] {
        let needed =
            if self.focus == Focus::Composer && self.layer().is_none() { 100 } else { 150 };
        self.status.gauges(self.areas.status.width >= needed, &self.cx.theme)
    }

    /// The columns at which the checkpoints end, and the meter.
    pub(super) fn gauge_widths(&self) -> [u16; 2] {
        let [first, second] = self.gauges().map(|spans| cells(Line::from(spans).width()));
        [first, first + second]
    }

    fn status_line(&self) -> Line<'static> {
        let (width, theme) = (usize::from(self.areas.status.width), &self.cx.theme);
        let gauges = self.gauges().concat();
        let mut room = width.saturating_sub(gauges.iter().map(Span::width).sum::<usize>() + 2);
        if let Some(flash) = &self.cx.flash {
            let message = Span::styled(text::one_line(flash, width - 2) + " ", theme.warning);
            let gauges = if message.width() <= room { gauges } else { Vec::new() };
            return spread(gauges, "".into(), vec![message], width);
        }
        let mut spans = Vec::new();
        for (command, label) in self.hints() {
            let Some(key) = self.preferences.keymap.key(self.scope(), command) else { continue };
            let hint = [
                Span::styled(format!(" {key}"), theme.accent),
                Span::styled(format!(" {label} "), theme.muted),
            ];
            let Some(left) = room.checked_sub(hint.iter().map(Span::width).sum()) else { break };
            room = left;
            spans.extend(hint);
        }
        spread(gauges, "".into(), spans, width)
    }
}
