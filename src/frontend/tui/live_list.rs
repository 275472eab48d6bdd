//! The list of live conversations, in which the user sees who needs them and can answer.
//!
//! The list takes the whole screen. Below it stands the review or question of the selected
//! conversation, which is that conversation's own [`RequestBox`] and so is answered with the same care.
//! It gets no key until the user has gone to it.
//!
//! [`RequestBox`]: super::request::RequestBox

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::command::Command;
use super::keymap::{Key, Keymap, Scope};
use super::modals::{Flow, Help, Hint, Modal, hints};
use super::request::KeyUse;
use super::tab::Tab;
use super::tabs::{Tabs, mark_of};
use super::theme::Theme;
use super::view::hint_spans;
use super::widgets::{cells, draw_lines, first_visible, frame, inside, spread, step};
use crate::protocol::{Listing, LiveState};
use crate::util::{dollars, text};

/// The rows that each conversation takes.
const ROWS: u16 = 2;

/// The open list.
#[derive(Default)]
pub struct LiveList {
    /// Those that wait come first.
    listings: Vec<Listing>,
    /// The id of the selected conversation, which stays selected wherever it moves. `None` is the first.
    selected: Option<String>,
    /// Whether the keys go to the selected conversation's request.
    is_answering: bool,
    /// While this is open, it covers the list.
    help: Option<Help>,
    areas: ListAreas,
}

#[derive(Default)]
struct ListAreas {
    list: Rect,
    request: Rect,
    status: Rect,
}

/// What a key in the list asks of the window.
pub enum ListAction {
    /// Shows the conversation with this id.
    GoTo(String),
    Close,
    Run(Command),
}

impl LiveList {
    /// Takes the present listings. The state of a conversation in `tabs` is fresher than its listing.
    pub fn update(&mut self, live: &[Listing], tabs: &Tabs) {
        self.listings = live.to_vec();
        for listing in &mut self.listings {
            let status = tabs.get(&listing.id).map(|tab| tab.cx.status());
            listing.state =
                status.filter(|it| it.conversation.is_some()).map_or(listing.state, LiveState::of);
        }
        self.listings.sort_by(|a, b| a.urgency().cmp(&b.urgency()));
        self.selected.take_if(|id| self.listings.iter().all(|listing| listing.id != *id));
        self.is_answering &= self.selected.is_some() && self.asking(tabs).is_some();
    }

    pub fn is_answering(&self) -> bool {
        self.is_answering
    }

    fn index(&self) -> usize {
        self.listings
            .iter()
            .position(|listing| Some(&listing.id) == self.selected.as_ref())
            .unwrap_or(0)
    }

    pub fn selected(&self) -> Option<&Listing> {
        self.listings.get(self.index())
    }

    /// The selected conversation, if it is joined and has a request open.
    pub fn asking<'a>(&self, tabs: &'a Tabs) -> Option<&'a Tab> {
        tabs.get(&self.selected()?.id).filter(|tab| tab.body.request.is_open())
    }

    pub fn asking_mut<'a>(&self, tabs: &'a mut Tabs) -> Option<&'a mut Tab> {
        tabs.get_mut(&self.selected()?.id).filter(|tab| tab.body.request.is_open())
    }

    pub fn scope(&self, tabs: &Tabs) -> Scope {
        let request = self.asking(tabs).and_then(|tab| tab.body.request.modal());
        request.filter(|_| self.is_answering).map_or(Scope::List, |request| request.scope())
    }

    fn select(&mut self, index: usize) {
        (self.selected, self.is_answering) =
            (self.listings.get(index).map(|it| it.id.clone()), false);
    }

    pub fn on_key(&mut self, key: Key, keymap: &Keymap, tabs: &mut Tabs) -> Option<ListAction> {
        let command = keymap.command(self.scope(tabs), key);
        if let Some(help) = &mut self.help {
            if help.command(command?, &mut tabs.shown_mut().cx) != Flow::Handled {
                self.help = None;
            }
            return None;
        }
        if command == Some(Command::Help) && !self.is_answering {
            self.help = Some(Help::new(keymap, Scope::List, self.hints(tabs)));
            return None;
        }
        let asking = self.asking_mut(tabs);
        if self.is_answering {
            let Tab { body, cx, .. } = asking?;
            cx.flash = None;
            match command.map(|command| body.request.on_key(key, command, cx)) {
                Some(KeyUse::Used) => {}
                Some(KeyUse::Ignored)
                    if matches!(
                        command,
                        Some(Command::Cancel | Command::Interrupt | Command::NextPane)
                    ) =>
                {
                    self.is_answering = false
                }
                // There is no composer here, so typing that answers nothing is dropped.
                _ => match key
                    .text()
                    .filter(|_| body.request.modal().is_some_and(|it| it.scope() == Scope::Text))
                {
                    Some(letter) => body.request.insert(&letter.to_string(), cx),
                    None => _ = body.request.return_letters(cx),
                },
            }
            return None;
        }
        match (command?, command?.distance((inside(self.areas.list).height / ROWS).into())) {
            (Command::Submit, _) => return Some(ListAction::GoTo(self.selected()?.id.clone())),
            (Command::Cancel | Command::Interrupt | Command::Live, _) => {
                return Some(ListAction::Close);
            }
            (command @ (Command::New | Command::Suspend | Command::Redraw), _) => {
                return Some(ListAction::Run(command));
            }
            (Command::NextPane, _) => {
                let Tab { body, cx, .. } = asking?;
                body.request.forget_letters();
                body.request.restart_grace(cx.now);
                self.select(self.index());
                self.is_answering = true;
            }
            (_, by) => self.select(step(self.index(), by?, self.listings.len())),
        }
        None
    }

    pub fn on_paste(&self, text: &str, tabs: &mut Tabs) {
        if self.scope(tabs) == Scope::Text
            && let Some(Tab { body, cx, .. }) = self.asking_mut(tabs)
        {
            body.request.insert(text, cx);
        }
    }

    pub fn on_wheel(&mut self, at: Position, by: isize, tabs: &mut Tabs) {
        match self.asking_mut(tabs).and_then(|tab| tab.body.request.modal_mut()) {
            Some(request) if self.areas.request.contains(at) => request.scroll(by),
            _ => self.select(step(self.index(), by.signum(), self.listings.len())),
        }
    }

    pub fn on_click(&mut self, at: Position) {
        let rows = inside(self.areas.list);
        let index = self.first_shown() + usize::from(at.y.saturating_sub(rows.y) / ROWS);
        if rows.contains(at) && index < self.listings.len() {
            self.select(index);
        }
    }

    fn first_shown(&self) -> usize {
        first_visible(
            self.index(),
            self.listings.len(),
            (inside(self.areas.list).height / ROWS).max(1),
        )
    }

    pub fn lay_out(&mut self, screen: Rect, tabs: &mut Tabs) {
        let [mut list, status] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(screen);
        self.help.iter_mut().for_each(|help| _ = help.lay_out(list, &mut tabs.shown_mut().cx));
        let least = cells(self.listings.len()).min(list.height / 3 / ROWS).max(1) * ROWS + 2;
        let room = Rect { y: list.y + least, height: list.height.saturating_sub(least), ..list };
        let request = self
            .asking_mut(tabs)
            .and_then(|Tab { body, cx, .. }| Some(body.request.modal_mut()?.lay_out(room, cx)));
        let request = request.unwrap_or_default();
        list.height -= request.height;
        self.areas = ListAreas { list, request, status };
    }

    fn hints(&self, tabs: &Tabs) -> Vec<Hint> {
        let mut keys = hints([
            (Command::Submit, "go there"),
            (Command::Down, "move"),
            (Command::New, "new"),
            (Command::Cancel, "close"),
        ]);
        match self.asking(tabs).and_then(|tab| tab.body.request.modal()) {
            Some(modal) if self.is_answering => {
                keys = modal.hints();
                keys.retain(|(command, _)| *command != Command::Cancel);
                keys.insert(keys.len().min(3), (Command::Cancel, "back".to_owned()));
            }
            Some(_) => keys.insert(0, (Command::NextPane, "answer here".to_owned())),
            None => {}
        }
        keys
    }

    /// Draws the list, and returns where the cursor belongs.
    pub fn view(&self, buffer: &mut Buffer, tabs: &Tabs, keymap: &Keymap) -> Option<Position> {
        let (ListAreas { list, request, status }, theme) = (&self.areas, &tabs.shown().cx.theme);
        let waiting = self.listings.iter().filter(|it| it.state == LiveState::Waiting).count();
        let count = format!(" {waiting} of {} waiting ", self.listings.len());
        let count = Line::styled(count, theme.muted).right_aligned();
        frame("Who needs me", !self.is_answering, theme).title_bottom(count).render(*list, buffer);
        let (rows, selected) = (inside(*list), self.index());
        let listed = self.listings.iter().enumerate().skip(self.first_shown());
        let lines = listed.flat_map(|(index, it)| {
            describe(it, index == selected, tabs.position(&it.id), rows.width.into(), theme)
        });
        draw_lines(lines, rows, buffer);

        let asking = self.asking(tabs);
        let modal = asking.and_then(|tab| tab.body.request.modal());
        let keys = self.help.as_ref().map_or_else(|| self.hints(tabs), Help::hints);
        let width = usize::from(status.width);
        let spans =
            match asking.filter(|_| self.is_answering).unwrap_or(tabs.shown()).cx.flash.as_ref() {
                Some(flash) => {
                    vec![Span::styled(text::one_line(flash, width - 1) + " ", theme.warning)]
                }
                None => hint_spans(keys, keymap, self.scope(tabs), width, theme),
            };
        spread(Vec::new(), "".into(), spans, width).render(*status, buffer);
        if let Some(help) = &self.help {
            return help.view(Rect { height: status.y - list.y, ..*list }, buffer, true, theme);
        }
        modal?.view(*request, buffer, self.is_answering, theme).filter(|_| self.is_answering)
    }
}

/// The rows of one conversation. `tab` is its index among this window's tabs.
fn describe(
    listing: &Listing,
    is_selected: bool,
    tab: Option<usize>,
    width: usize,
    theme: &Theme,
) -> [Line<'static>; ROWS as usize] {
    let (mark, style) = mark_of(listing.state, theme);
    let pointer = Span::styled(if is_selected { "▸ " } else { "  " }, theme.accent);
    let marker = vec![pointer, Span::styled(format!("{mark} {:<8}", listing.state.name()), style)];
    let project = listing.project.file_name().unwrap_or("/".as_ref()).to_string_lossy();
    let facts = [
        Some(text::one_line(&project, 24)),
        tab.map(|index| format!("tab {}", index + 1)),
        (listing.processes > 0).then(|| format!("{} running", listing.processes)),
        listing.cost.filter(|&cost| cost > 0.0).map(|cost| dollars(Some(cost))),
    ];
    let facts = text::one_line(&Vec::from_iter(facts.into_iter().flatten()).join(" · "), width / 2);
    let head = spread(
        marker,
        text::one_line(listing.name(), width).into(),
        vec![Span::styled(facts, theme.muted)],
        width,
    );
    let last_line = Span::styled(text::one_line(&listing.last_line, width), theme.muted);
    let rows = [head, spread(vec![Span::raw(" ".repeat(12))], last_line, Vec::new(), width)];
    rows.map(|row| if is_selected { row.style(theme.selection) } else { row })
}
