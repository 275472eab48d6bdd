//! Where everything goes.

use std::collections::BTreeSet;

use ratatui::layout::{Constraint, Layout, Position, Rect};
use serde::{Deserialize, Serialize};

use super::state::{Focus, State};
use super::widgets::{cells, inside};

/// Below this width the panes become tabs.
const WIDE: u16 = 110;
pub const SMALLEST: (u16, u16) = (30, 10);

/// How the user has arranged the panes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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

#[derive(Debug, Default)]
pub struct Areas {
    pub screen: Rect,
    pub header: Rect,
    pub chat: Rect,
    pub transcript: Rect,
    /// What the agent is doing, and the steering that waits.
    pub activity: Rect,
    pub request: Rect,
    pub composer: Rect,
    /// Those in view, frames included.
    pub panes: Vec<(Focus, Rect)>,
    /// Whether panes take turns in the chat's frame.
    pub tabbed: bool,
    pub modal: Rect,
    pub status: Rect,
}

impl Areas {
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
}

pub fn is_too_small(area: Rect) -> bool {
    area.width < SMALLEST.0 || area.height < SMALLEST.1
}

impl State {
    pub(super) fn lay_out(&mut self, screen: Rect) {
        // A review that cannot be seen must not be answered, nor an empty pane keep the keys.
        let unseen = is_too_small(screen) && self.focus == Focus::Request;
        if unseen || self.pane(self.focus).is_some_and(|pane| pane.title().is_none()) {
            self.focus = Focus::Composer;
        }
        if is_too_small(screen) {
            return self.areas = Areas::default();
        }
        let rows = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
        let [header, body, status] = Layout::vertical(rows).areas(screen);
        let tabbed = screen.width < WIDE || self.arrangement.zoomed;
        let placed: Vec<_> = self.panes().map(|(focus, ..)| focus).filter(|_| !tabbed).collect();
        let (main, mut panes) = self.columns(body, &placed);

        let composer =
            self.composer.lay_out(main.width, &mut self.cx).min((main.height / 3).max(3));
        let [above, composer] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(composer)]).areas(main);
        let modal = self.modals.last_mut().map_or(body, |modal| {
            let room = if modal.is_bar() { composer } else { body };
            modal.lay_out(room, &mut self.cx)
        });
        self.follow_intents();
        let request = self
            .request
            .as_mut()
            .map_or(Rect::default(), |open| open.modal.lay_out(above, &mut self.cx));
        let mut chat = Rect { height: above.height - request.height, ..above };
        if let Some(&pane) = placed.iter().find(|pane| Focus::CENTRE.contains(pane)) {
            let tenths = 6u16.saturating_add_signed(self.arrangement.viewer.into());
            let height = match chat.height {
                ..12 if self.focus == pane => chat.height,
                ..12 => 0,
                all => all / 10 * tenths + all % 10 * tenths / 10,
            };
            panes.push((pane, Rect { height, ..chat }));
            chat = Rect { y: chat.y + height, height: chat.height - height, ..chat };
        }

        let busy = self.cx.busy && self.request.is_none();
        let activity = cells(self.queued.len().min(3) + usize::from(busy));
        let [transcript, activity] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(activity)])
                .spacing(activity.min(1))
                .areas(inside(chat));
        self.chat.lay_out(transcript, &mut self.cx);
        if tabbed && self.pane(self.focus).is_some() {
            panes.push((
                self.focus,
                Rect { height: chat.height.min(transcript.height + 2), ..chat },
            ));
        }
        for &(focus, area) in &panes {
            self.with_pane(focus, |pane, cx| pane.lay_out(inside(area), cx));
        }
        self.areas = Areas {
            screen,
            header,
            chat,
            transcript,
            activity,
            request,
            composer,
            panes,
            tabbed,
            modal,
            status,
        };
    }

    /// The middle column, and the panes on either side of it.
    fn columns(&self, body: Rect, placed: &[Focus]) -> (Rect, Vec<(Focus, Rect)>) {
        let stacked: Vec<_> =
            Focus::RIGHT.into_iter().filter(|pane| placed.contains(pane)).collect();
        let width = |is_shown: bool, usual: u16, steps: i8| {
            let wanted =
                usual.saturating_add_signed(i16::from(steps) * 3).clamp(14, body.width / 3 + 14);
            Constraint::Max(if is_shown { wanted } else { 0 })
        };
        let has_files = placed.contains(&Focus::Files);
        let [left, main, right] = Layout::horizontal([
            width(has_files, (body.width / 6).clamp(24, 36), self.arrangement.left),
            Constraint::Min(SMALLEST.0),
            width(!stacked.is_empty(), (body.width / 4).clamp(32, 48), self.arrangement.right),
        ])
        .areas(body);

        // Each is as tall as it wants if all fit; the last takes what is left.
        let heights = stacked.iter().enumerate().map(|(index, &focus)| {
            let wanted = self.pane(focus).map_or(0, |pane| pane.height(inside(right).width));
            match index + 1 == stacked.len() {
                true => Constraint::Fill(1),
                false => {
                    Constraint::Length(cells(wanted + 2).min(right.height / cells(stacked.len())))
                }
            }
        });
        let rows = Layout::vertical(heights).split(right);
        let panes = stacked.into_iter().zip(rows.iter().copied());
        (main, panes.chain(has_files.then_some((Focus::Files, left))).collect())
    }
}
