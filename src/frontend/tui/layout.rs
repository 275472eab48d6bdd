//! Dividing the screen among the parts of the workspace.

use std::collections::BTreeSet;

use ratatui::layout::{Constraint, Layout, Position, Rect};
use serde::{Deserialize, Serialize};

use super::body::{Body, Focus};
use super::effect::Cx;
use super::modals::{Modal, Need};
use super::panes::Panes;
use super::race;
use super::widgets::{cells, inside};

/// Below this width the panes become tabs.
const WIDE: u16 = 110;
/// Below this height, rows are scarce.
const TALL: u16 = 30;
/// From this width on, a tall review stands beside the chat.
const SIDE_BY_SIDE: u16 = 150;
/// The fewest columns and rows in which the workspace is drawn.
pub const SMALLEST: (u16, u16) = (30, 10);

/// The most queued prompts that are shown.
pub const MAX_QUEUED: usize = 3;

/// How the user has arranged the panes. It is stored, so change it compatibly.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Arrangement {
    pub hidden: BTreeSet<Focus>,
    /// Whether the pane in use has the whole width, and the others are tabs.
    pub zoomed: bool,
    /// Steps by which the left and right columns, and the viewer, differ from their usual size.
    left: i8,
    right: i8,
    viewer: i8,
}

impl Arrangement {
    pub fn grow(&mut self, pane: Focus, by: i8) {
        let step = |size: &mut i8, by: i8| *size = size.saturating_add(by).clamp(-4, 12);
        match pane {
            Focus::Files => step(&mut self.left, by),
            Focus::Plan | Focus::Changes | Focus::Processes => step(&mut self.right, by),
            Focus::Viewer | Focus::Output => {
                self.viewer = self.viewer.saturating_add(by).clamp(-4, 2)
            }
            Focus::Chat | Focus::Composer | Focus::Request => {
                step(&mut self.left, -by);
                step(&mut self.right, -by);
            }
        }
    }
}

/// Where each part is in one frame. All are empty if the screen is too small.
#[derive(Debug, Default)]
pub struct Areas {
    pub screen: Rect,
    pub header: Rect,
    /// The chat with its frame, which holds `transcript` and `activity`.
    pub chat: Rect,
    pub transcript: Rect,
    /// What the agent is doing, and the steering that waits.
    pub activity: Rect,
    /// The progress of a race.
    pub race: Rect,
    pub request: Rect,
    pub composer: Rect,
    /// The panes that are in view, with their frames.
    pub panes: Vec<(Focus, Rect)>,
    /// Whether panes take turns in the chat's frame.
    pub tabbed: bool,
    /// The place of the modal on top, if one is open.
    pub modal: Option<Rect>,
    pub status: Rect,
}

impl Areas {
    /// The part at `position`, and its frame.
    pub fn at(&self, position: Position) -> Option<(Focus, Rect)> {
        let main = [
            (Focus::Request, self.request),
            (Focus::Composer, self.composer),
            (Focus::Chat, self.chat),
        ];
        self.panes.iter().copied().chain(main).find(|(_, area)| area.contains(position))
    }

    pub fn of(&self, pane: Focus) -> Option<Rect> {
        self.panes.iter().find(|(placed, _)| *placed == pane).map(|&(_, area)| area)
    }

    /// The first half of laying out a frame: the columns, the composer and the modal. All the room above
    /// the composer is left in `chat`, for [`Self::fill`] to divide.
    pub fn outline(
        screen: Rect,
        body: &mut Body,
        modal: Option<&mut dyn Modal>,
        cx: &mut Cx,
    ) -> Self {
        // A review that cannot be seen must not be answered, nor an empty pane keep the keys.
        let is_unseen = is_too_small(screen) && body.focus == Focus::Request;
        if is_unseen || body.panes.get(body.focus).is_some_and(|pane| pane.title(cx).is_none()) {
            body.focus = Focus::Composer;
        }
        if is_too_small(screen) {
            return Self::default();
        }
        let rows = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
        let [header, middle, status] = Layout::vertical(rows).areas(screen);
        // The side panes give their room to a review, unless the user goes to one of them.
        let is_covered = match body.request.need() {
            Need::Little => false,
            Need::Wide(_) => body.panes.get(body.focus).is_none(),
            Need::All => body.focus == Focus::Request,
        };
        let tabbed = screen.width < WIDE
            || body.panes.arrangement.zoomed
            || is_covered
            || !cx.status().race.is_empty();
        let (main, panes) =
            if tabbed { (middle, Vec::new()) } else { columns(middle, &body.panes, cx) };

        // Where rows are scarce, a review also takes those of the empty composer.
        let is_spared = is_covered
            && screen.height < TALL
            && body.focus == Focus::Request
            && body.composer.editor.is_empty();
        let most = if is_spared && modal.is_none() { 0 } else { (main.height / 3).max(3) };
        let height = body.composer.lay_out(main.width, cx).min(most);
        let [chat, composer] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(main);
        let modal =
            modal.map(|modal| modal.lay_out(if modal.is_bar() { composer } else { middle }, cx));
        Self { screen, header, chat, composer, panes, tabbed, modal, status, ..Self::default() }
    }

    /// The second half: the request, the viewer or a process's output, and the chat share the middle
    /// column. Then each part lays out its own content.
    pub fn fill(&mut self, body: &mut Body, cx: &mut Cx) {
        if is_too_small(self.screen) {
            return;
        }
        self.place_request(body, cx);
        let chat = &mut self.chat;
        let height = race::height(cx.status().race.len(), *chat);
        chat.height -= height;
        self.race = Rect { y: chat.bottom(), height, ..*chat };
        let centre =
            body.panes.shown(cx).map(|(pane, ..)| pane).find(|it| Focus::CENTRE.contains(it));
        if let Some(pane) = centre.filter(|_| !self.tabbed) {
            let tenths = 6u16.saturating_add_signed(body.panes.arrangement.viewer.into());
            let height = match chat.height {
                ..12 if body.focus == pane => chat.height,
                ..12 => 0,
                all => all / 10 * tenths + all % 10 * tenths / 10,
            };
            self.panes.push((pane, Rect { height, ..*chat }));
            (chat.y, chat.height) = (chat.y + height, chat.height - height);
        }

        let is_working = cx.agent.is_busy() && !body.request.is_open();
        let rows = cells(cx.status().queued.len().min(MAX_QUEUED) + usize::from(is_working));
        [self.transcript, self.activity] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(rows)])
                .spacing(rows.min(1))
                .areas(inside(*chat));
        body.chat.lay_out(self.transcript, cx);
        let is_covered = self.tabbed && body.panes.get(body.focus).is_some();
        // The activity stands right under the last row, where the user is reading.
        if !body.chat.is_empty() && !is_covered {
            self.activity.y -=
                self.transcript.height.saturating_sub(cells(body.chat.visible().len()));
        }
        if is_covered {
            let height = chat.height.min(self.transcript.height + 2);
            self.panes.push((body.focus, Rect { height, ..*chat }));
        }
        for &(focus, area) in &self.panes {
            body.panes.get_mut(focus).into_iter().for_each(|pane| pane.lay_out(inside(area), cx));
        }
    }

    /// Gives the open request its part of `chat`. The chat keeps enough to show the model's reason.
    fn place_request(&mut self, body: &mut Body, cx: &mut Cx) {
        let (chat, need) = (&mut self.chat, body.request.need());
        let Some(request) = body.request.modal_mut() else { return };
        let is_tall = matches!(need, Need::Wide(rows) if cells(rows) > chat.height / 2);
        if is_tall && chat.width >= SIDE_BY_SIDE {
            [*chat, self.request] =
                Layout::horizontal([Constraint::Fill(2), Constraint::Fill(3)]).areas(*chat);
            request.lay_out(self.request, cx);
            return;
        }
        let kept = match (need, chat.height) {
            (Need::All, _) if body.focus == Focus::Request => 0,
            (Need::All, all) => all / 2,
            (_, ..14) => 0,
            (_, all) => (all / 3).clamp(5, 12),
        };
        self.request =
            request.lay_out(Rect { y: chat.y + kept, height: chat.height - kept, ..*chat }, cx);
        chat.height -= self.request.height;
    }
}

pub fn is_too_small(area: Rect) -> bool {
    area.width < SMALLEST.0 || area.height < SMALLEST.1
}

/// The middle column, and the panes on either side of it.
fn columns(body: Rect, panes: &Panes, cx: &Cx) -> (Rect, Vec<(Focus, Rect)>) {
    let placed = Vec::from_iter(panes.shown(cx).map(|(focus, ..)| focus));
    let stacked: Vec<_> = Focus::RIGHT.into_iter().filter(|pane| placed.contains(pane)).collect();
    let width = |is_shown: bool, usual: u16, steps: i8| {
        let wanted =
            usual.saturating_add_signed(i16::from(steps) * 3).clamp(14, body.width / 3 + 14);
        Constraint::Max(if is_shown { wanted } else { 0 })
    };
    let has_files = placed.contains(&Focus::Files);
    let [left, main, right] = Layout::horizontal([
        width(has_files, (body.width / 6).clamp(24, 36), panes.arrangement.left),
        Constraint::Min(SMALLEST.0),
        width(!stacked.is_empty(), (body.width / 4).clamp(32, 48), panes.arrangement.right),
    ])
    .areas(body);

    // Each pane is as tall as it wants if all fit; the last takes what is left.
    let heights = stacked.iter().enumerate().map(|(index, &focus)| {
        let wanted = panes.get(focus).map_or(0, |pane| pane.height(inside(right).width, cx));
        match index + 1 == stacked.len() {
            true => Constraint::Fill(1),
            false => Constraint::Length(cells(wanted + 2).min(right.height / cells(stacked.len()))),
        }
    });
    let rows = Layout::vertical(heights).split(right);
    let panes = stacked.into_iter().zip(rows.iter().copied());
    (main, panes.chain(has_files.then_some((Focus::Files, left))).collect())
}
