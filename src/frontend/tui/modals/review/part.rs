//! One part of a review: a file's diff or a text, with what the user has done to it.

use ratatui::text::{Line, Span};

use crate::frontend::tui::diff::DiffView;
use crate::frontend::tui::effect::{Cx, Task};
use crate::frontend::tui::modals::pager::Pager;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{self, spread};
use crate::project::diff::Diff;
use crate::protocol::{Bytes, FileEdit, PartChoice, Proposal};
use crate::util::text::{self, reveal};

/// A proposal that has no parts of its own, as the review shows it.
pub struct Part {
    /// This is updated when the user edits the content.
    pub proposal: Proposal,
    pub is_edited: bool,
    pub body: Body,
    /// For each hunk, whether it is ticked. A part without hunks has one tick.
    pub kept: Vec<bool>,
    comparing: Task<Option<Diff>>,
    editing: Task<Vec<u8>>,
}

pub enum Body {
    Diff(Box<DiffView>),
    Text(Box<Pager>),
}

impl Part {
    pub fn new(proposal: Proposal, cx: &mut Cx) -> Self {
        let mut comparing = Task::default();
        let body = match proposal.clone() {
            Proposal::Edit(FileEdit { before, after, .. }) => {
                comparing = cx.run(move |_| Ok(Diff::new(before.as_deref(), after.as_deref())));
                Body::text("Comparing…")
            }
            Proposal::Command { command, .. } => Body::Text(Pager::shell(&command).into()),
            Proposal::Plan(steps) => Body::Text(Pager::markdown(&numbered(&steps)).into()),
            Proposal::Document(text) => Body::Text(Pager::markdown(&text).into()),
            Proposal::Draft(text) | Proposal::Other(text) => Body::text(&text),
            // These never come here: a landing has a modal of its own, and `Several` is split first.
            Proposal::Landing(_) | Proposal::Several(_) => Body::text(""),
        };
        Self {
            proposal,
            is_edited: false,
            body,
            kept: vec![true],
            comparing,
            editing: Task::default(),
        }
    }

    /// Whether the diff has yet to be on the screen.
    pub fn is_pending(&self) -> bool {
        self.comparing.is_pending()
    }

    /// Takes in the user's edit and the diff, if they have arrived. Returns a caution about the diff.
    pub fn receive(&mut self, cx: &mut Cx) -> Option<String> {
        if let Some(content) = cx.receive(&mut self.editing) {
            *self = Self { is_edited: true, ..Self::new(edited(&self.proposal, content), cx) };
        }
        let (diff, Proposal::Edit(edit)) = (cx.receive(&mut self.comparing)?, &self.proposal)
        else {
            return None;
        };
        let caution = diff.as_ref().and_then(Diff::encoding_change);
        let size = edit.after.as_ref().or(edit.before.as_ref()).map_or(0, |bytes| bytes.len());
        self.body = match diff {
            None => Body::text(&format!("A binary file of {}.", text::bytes(size as u64))),
            Some(diff) if diff.hunks.is_empty() => Body::text("No line changes."),
            Some(diff) => {
                self.kept = vec![self.kept[0]; diff.hunks.len()];
                Body::Diff(DiffView::new(&edit.path, diff).into())
            }
        };
        caution
    }

    /// The index in `kept` of the hunk that the cursor is in.
    pub fn hunk(&self) -> usize {
        if let Body::Diff(view) = &self.body { view.hunk() } else { 0 }
    }

    /// About how many rows the body takes if no line wraps.
    pub fn lines(&self) -> usize {
        match &self.body {
            Body::Diff(view) => view.diff.hunks.iter().map(|hunk| hunk.lines.len() + 1).sum(),
            Body::Text(text) => text.lines(),
        }
    }

    pub fn can_be_edited(&self) -> bool {
        !matches!(self.proposal, Proposal::Other(_) | Proposal::Edit(FileEdit { after: None, .. }))
    }

    /// Opens the content in the user's editor.
    pub fn edit(&mut self, cx: &mut Cx) {
        let line = if let Body::Diff(view) = &self.body { view.line() } else { None };
        let line = line.and_then(|line| line.new_number.or(line.old_number));
        match self.content() {
            Some((name, content)) => self.editing = cx.edit(name, content.to_vec(), line),
            None => cx.say("There is nothing to edit here"),
        }
    }

    /// Returns a file name to edit the proposal under, and the content that accepting would write
    /// or run. A deletion and a [`Proposal::Other`] have no such content.
    fn content(&self) -> Option<(&str, Bytes)> {
        match (&self.proposal, &self.body) {
            (Proposal::Edit(FileEdit { after: None, .. }), _) => None,
            (Proposal::Edit(edit), Body::Diff(view)) if self.kept.contains(&false) => {
                Some((&edit.path, view.diff.applying(|hunk| self.kept[hunk]).into()))
            }
            (Proposal::Edit(edit), _) => Some((&edit.path, edit.after.clone()?)),
            (Proposal::Command { command, .. }, _) => {
                Some(("command.sh", command.as_bytes().into()))
            }
            (Proposal::Draft(text) | Proposal::Document(text), _) => {
                Some(("draft.md", text.as_bytes().into()))
            }
            (Proposal::Plan(steps), _) => Some(("plan.md", numbered(steps).as_bytes().into())),
            (Proposal::Other(_) | Proposal::Landing(_) | Proposal::Several(_), _) => None,
        }
    }

    /// What accepting the review means for this part.
    pub fn choice(&self) -> PartChoice {
        let is_changed = self.is_edited || self.kept.contains(&false);
        match self.content().filter(|_| is_changed) {
            _ if !self.kept.contains(&true) => PartChoice::Reject,
            Some((_, content)) => PartChoice::Amend(content),
            None => PartChoice::Accept,
        }
    }

    /// What is done to which file, if the part is about one.
    pub fn heading(&self) -> Option<String> {
        if let Proposal::Edit(edit) = &self.proposal { Some(edit.heading()) } else { None }
    }

    /// The numbers of added and removed lines.
    pub fn stat(&self, theme: &Theme) -> Vec<Span<'static>> {
        if let Body::Diff(view) = &self.body {
            widgets::stat(view.diff.stat(), theme)
        } else {
            Vec::new()
        }
    }

    /// The part's row in the list of a review that has several.
    pub fn row(&self, pointer: Span<'static>, width: u16, theme: &Theme) -> Line<'static> {
        let tick = match (self.kept.contains(&true), self.kept.contains(&false)) {
            (true, false) => Span::styled("[x] ", theme.accent),
            (true, true) => Span::styled("[-] ", theme.accent),
            (false, _) => Span::styled("[ ] ", theme.muted),
        };
        let name = self.proposal.name();
        spread(
            vec![pointer, tick],
            reveal(&name).into_owned().into(),
            self.stat(theme),
            width.into(),
        )
    }
}

impl Body {
    fn text(text: &str) -> Self {
        Self::Text(Pager::new(text).into())
    }
}

/// `proposal` with the `content` that the user has written for it.
fn edited(proposal: &Proposal, content: Vec<u8>) -> Proposal {
    let (mut proposal, text) =
        (proposal.clone(), String::from_utf8_lossy(&content).trim().to_owned());
    match &mut proposal {
        Proposal::Edit(edit) => edit.after = Some(content.into()),
        Proposal::Command { command: old, .. } | Proposal::Draft(old) | Proposal::Document(old) => {
            *old = text
        }
        Proposal::Plan(steps) => {
            let lines = text.lines().filter(|line| !line.trim().is_empty());
            *steps = lines.map(|line| text::list_item(line).unwrap_or(line).to_owned()).collect();
        }
        Proposal::Other(_) | Proposal::Landing(_) | Proposal::Several(_) => {}
    }
    proposal
}

fn numbered(steps: &[String]) -> String {
    Vec::from_iter((1..).zip(steps).map(|(number, step)| format!("{number}. {step}"))).join("\n")
}
