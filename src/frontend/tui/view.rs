//! Drawing what was laid out.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::body::{Body, Focus};
use super::command::Command;
use super::effect::{Cx, ENDED};
use super::keymap::{Keymap, Scope};
use super::layout::{Areas, MAX_QUEUED, SMALLEST, is_too_small};
use super::modals::{Hint, Modal, hints};
use super::theme::Theme;
use super::widgets::{cells, draw_lines, frame, inside, spread, tabs};
use super::{chrome, panes, race};
use crate::protocol::Mode;
use crate::util::text;

/// One tab, borrowed for drawing and for telling what is where.
pub struct View<'a> {
    pub cx: &'a Cx,
    pub body: &'a Body,
    /// The modal on top.
    pub modal: Option<&'a dyn Modal>,
    pub areas: &'a Areas,
    pub keymap: &'a Keymap,
}

/// Something that can be clicked.
pub enum Target {
    /// The strip of checkpoints in the status line.
    Checkpoints,
    /// The context meter, and what follows it.
    Meter,
    /// The name of a pane, where panes take turns in the chat's frame.
    Name(Focus),
    /// A part of the body, with its frame.
    Part(Focus, Rect),
}

impl View<'_> {
    /// Whose keys apply.
    pub fn scope(&self) -> Scope {
        self.modal.map_or_else(|| self.body.scope(), |modal| modal.scope())
    }

    /// The modal or the request that has the keys, if one has.
    fn layer(&self) -> Option<&dyn Modal> {
        self.modal.or(self.body.request.modal().filter(|_| self.body.focus == Focus::Request))
    }

    /// What a click at `at` hits, if no modal is open.
    pub fn target(&self, at: Position) -> Option<Target> {
        // Which of the texts that stand in a row from the column `edge` has been hit.
        let hit = |mut edge: u16, widths: &mut dyn Iterator<Item = usize>| {
            widths.map(cells).position(|width| {
                edge = edge.saturating_add(width);
                at.x < edge
            })
        };
        let Areas { status, chat, tabbed, .. } = *self.areas;
        if status.contains(at) {
            let mut widths = self.gauges().into_iter().map(|spans| Line::from(spans).width());
            [Target::Checkpoints, Target::Meter].into_iter().nth(hit(0, &mut widths)?)
        } else if tabbed && at.y == chat.y && chat.height >= 3 {
            let (panes, names) = self.tabs();
            Some(Target::Name(panes[hit(chat.x + 1, &mut names.iter().map(Span::width))?]))
        } else {
            self.areas.at(at).map(|(focus, area)| Target::Part(focus, area))
        }
    }

    /// Draws everything, and returns where the cursor belongs.
    pub fn draw(&self, buffer: &mut Buffer) -> Option<Position> {
        let (areas, theme) = (self.areas, &self.cx.theme);
        if is_too_small(areas.screen) {
            let message = format!("Too small. Belay needs {}×{}.", SMALLEST.0, SMALLEST.1);
            Paragraph::new(message).wrap(Wrap { trim: true }).render(buffer.area, buffer);
            return None;
        }
        self.body
            .chrome
            .header(areas.header.width, &self.body.panes.files.status, self.cx)
            .render(areas.header, buffer);
        self.status_line().render(areas.status, buffer);
        self.draw_chat(buffer);
        race::draw_progress(&self.cx.status().race, areas.race, buffer, theme);
        let has_keys = |focus| self.body.focus == focus && self.modal.is_none();
        let mut cursor = None;
        for (focus, pane, title) in self.body.panes.shown(self.cx) {
            let Some(area) = areas.of(focus) else { continue };
            if !areas.tabbed {
                frame(&title, has_keys(focus), theme).render(area, buffer);
            }
            pane.view(inside(area), buffer, self.body.focus == focus, self.cx);
            cursor = cursor.or(pane.cursor(inside(area), self.cx).filter(|_| has_keys(focus)));
        }
        if let Some(request) = self.body.request.modal() {
            let caret = request.view(areas.request, buffer, has_keys(Focus::Request), theme);
            cursor = cursor.or(caret.filter(|_| has_keys(Focus::Request)));
        }
        let typing = has_keys(Focus::Composer);
        let suggestion = self
            .body
            .suggestion(self.cx)
            .map(|line| format!("Describe a task, or press Enter for {line}"));
        let placeholder = suggestion.as_deref().unwrap_or(self.placeholder());
        let caret = self.body.composer.view(areas.composer, buffer, typing, placeholder, theme);
        if typing {
            let top = areas.header.bottom();
            let above = Rect { y: top, height: areas.composer.y - top, ..areas.composer };
            self.body.composer.completion.view(above, buffer, theme);
            cursor = Some(caret);
        }
        if let Some(modal) = self.modal {
            cursor = modal.view(areas.modal.unwrap_or_default(), buffer, true, theme);
        }
        cursor
    }

    /// The panes that take turns in the chat's frame, and a span for the name of each.
    fn tabs(&self) -> (Vec<Focus>, Line<'static>) {
        let panes = self
            .body
            .panes
            .shown(self.cx)
            .map(|(focus, _, title)| (focus, title, focus == self.body.focus));
        let chat =
            (Focus::Composer, "Chat".to_owned(), self.body.panes.get(self.body.focus).is_none());
        let mut all: Vec<_> = [chat].into_iter().chain(panes).collect();
        let names = |all: &[(Focus, String, bool)]| {
            tabs(all.iter().map(|(_, name, chosen)| (name.clone(), *chosen)), &self.cx.theme)
        };
        // The name of the pane in use stays in view.
        while names(&all).width() + 2 > self.areas.chat.width.into()
            && all.iter().skip(2).any(|&(.., chosen)| chosen)
        {
            all.remove(0);
        }
        (all.iter().map(|&(focus, ..)| focus).collect(), names(&all))
    }

    fn draw_chat(&self, buffer: &mut Buffer) {
        let (areas, theme) = (self.areas, &self.cx.theme);
        if areas.chat.height < 3 {
            return;
        }
        let is_covered = areas.tabbed && self.body.panes.get(self.body.focus).is_some();
        let focused = (self.body.focus == Focus::Chat || is_covered) && self.modal.is_none();
        let mut block = match areas.tabbed && self.body.panes.shown(self.cx).next().is_some() {
            true => frame("", focused, theme).title(self.tabs().1),
            false => frame("Chat", focused, theme),
        };
        if !self.body.chat.is_following() && !is_covered {
            block =
                block.title_bottom(Line::styled(" ↓ more below ", theme.warning).right_aligned());
        }
        if self.body.panes.arrangement.zoomed {
            block = block.title_bottom(Line::styled(" zoomed ", theme.muted));
        }
        block.render(areas.chat, buffer);
        match is_covered {
            true => {}
            false if self.body.chat.is_empty() => self.draw_welcome(buffer),
            false => draw_lines(self.body.chat.visible(), areas.transcript, buffer),
        }
        let pointed = self.body.chat.cursor_row().filter(|_| self.body.focus == Focus::Chat);
        if let Some(row) = pointed.and_then(|row| areas.transcript.rows().nth(row)) {
            Span::styled("▸", theme.accent.bold())
                .render(Rect { x: row.x - 1, width: 1, ..row }, buffer);
            buffer.set_style(row, theme.selection);
        }

        let width = areas.activity.width;
        let queued = self.cx.status().queued.iter().rev().take(MAX_QUEUED).rev().map(|message| {
            let message = Span::raw(text::one_line(message, width.into()));
            spread(
                vec![Span::styled("↳ ", theme.accent)],
                message,
                vec![Span::styled("queued", theme.muted)],
                width.into(),
            )
        });
        let step = panes::step_in_progress(self.cx).filter(|_| areas.of(Focus::Plan).is_none());
        draw_lines(
            queued.chain([chrome::activity(step.as_deref(), width, self.cx)]),
            areas.activity,
            buffer,
        );
    }

    fn draw_welcome(&self, buffer: &mut Buffer) {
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
        match self.cx.status().mode {
            _ if self.cx.closure.is_some() => ENDED,
            _ if self.body.focus == Focus::Request => "Keys answer the agent now",
            _ if !self.cx.status().race.is_empty() => "/race stop NUMBER ends one attempt",
            _ if self.cx.agent.is_busy() => "Type to steer the next step",
            Mode::Ask => "Ask about the project",
            Mode::Plan => "Describe what to plan",
            Mode::Agent if self.cx.status().worktree.is_some() => {
                "Describe a task for this worktree   /land brings it over"
            }
            Mode::Agent => "Describe a task   @ files   / commands   ! shell",
        }
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        if let Some(layer) = self.layer() {
            return layer.hints();
        }
        let mut first = match (self.body.panes.get(self.body.focus), self.body.focus) {
            (Some(pane), _) if pane.scope() == Scope::Terminal => return pane.hints(),
            (Some(pane), _) => pane.hints(),
            (_, Focus::Composer) => return self.composer_hints(),
            _ => hints([
                (Toggle, "unfold"),
                (Submit, "open"),
                (PreviousCall, "previous call"),
                (Search, "find"),
                (Copy, "copy"),
                (Details, "unfold all"),
            ]),
        };
        if self.body.request.is_unseen() {
            first.insert(0, (NextPane, "go to the review".to_owned()));
        }
        first.extend(hints([(Cancel, "back"), (Zoom, "zoom"), (Help, "help")]));
        first
    }

    fn composer_hints(&self) -> Vec<Hint> {
        use Command::*;
        let mut all = if self.body.composer.completion.is_open() {
            return hints([(NextPane, "complete"), (Down, "move"), (Cancel, "close")]);
        } else if self.body.request.is_open() {
            return hints([(NextPane, "go to the review"), (Submit, "queue"), (Cancel, "stop")]);
        } else if self.cx.status().waits_for_checkout() {
            hints([(Worktree, "go on in a worktree"), (Cancel, "stop")])
        } else if !self.cx.status().queued.is_empty() {
            hints([(Cancel, "stop"), (Up, "edit the queue")])
        } else if self.cx.agent.is_busy() && self.cx.status().runs_command() {
            hints([(Cancel, "stop"), (Detach, "to background"), (Submit, "steer")])
        } else if self.cx.agent.is_busy() {
            hints([(Cancel, "stop"), (Submit, "steer"), (Details, "details")])
        } else {
            hints([(Palette, "commands"), (NextMode, "mode"), (Newline, "new line")])
        };
        if self.body.composer.has_folds() {
            all.insert(0, (Details, "unfold the paste".to_owned()));
        }
        all.extend((!self.body.chat.is_empty()).then(|| (ShowChat, "chat".to_owned())));
        all.extend(hints([(NextPane, "panes"), (Help, "help")]));
        all
    }

    /// The checkpoints, and the context meter with what follows it.
    fn gauges(&self) -> [Vec<Span<'static>>; 2] {
        let needed =
            if self.body.focus == Focus::Composer && self.layer().is_none() { 100 } else { 150 };
        self.body.chrome.gauges(self.areas.status.width >= needed, self.cx)
    }

    fn status_line(&self) -> Line<'static> {
        let (width, theme) = (usize::from(self.areas.status.width), &self.cx.theme);
        let gauges = self.gauges().concat();
        let room = width.saturating_sub(gauges.iter().map(Span::width).sum::<usize>() + 2);
        if let Some(flash) = &self.cx.flash {
            let message = Span::styled(text::one_line(flash, width - 2) + " ", theme.warning);
            let gauges = if message.width() <= room { gauges } else { Vec::new() };
            return spread(gauges, "".into(), vec![message], width);
        }
        spread(
            gauges,
            "".into(),
            hint_spans(self.hints(), self.keymap, self.scope(), room, theme),
            width,
        )
    }
}

/// As many of `hints` as fit in `room` columns, each after its key in `scope`.
pub fn hint_spans(
    hints: Vec<Hint>,
    keymap: &Keymap,
    scope: Scope,
    mut room: usize,
    theme: &Theme,
) -> Vec<Span<'static>> {
    let mut spans = Vec::new();
    for (command, label) in hints {
        let Some(key) = keymap.key(scope, command) else { continue };
        let hint = [
            Span::styled(format!(" {key}"), theme.accent),
            Span::styled(format!(" {label} "), theme.muted),
        ];
        let Some(left) = room.checked_sub(hint.iter().map(Span::width).sum()) else { break };
        room = left;
        spans.extend(hint);
    }
    spans
}
