//! The timeline's list: the checkpoints, and under each turn that is open, its steps.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use crate::frontend::tui::fuzzy::Needle;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{draw_list, row_at, spread, step};
use crate::history::reader::{Checkpoint, Place, StepRow, Story};
use crate::protocol::{ActionId, CheckpointId, Trial, TrialResult};
use crate::util::text;

/// One row of the list.
#[derive(Clone, Copy)]
pub enum Row<'a> {
    Checkpoint(&'a Checkpoint),
    Step(&'a StepRow),
}

impl<'a> Row<'a> {
    /// The moment that the row stands for: before a prompt, but after a step.
    pub fn checkpoint(self) -> Option<CheckpointId> {
        match self {
            Self::Checkpoint(checkpoint) => checkpoint.id,
            Self::Step(step) => Some(CheckpointId::After(step.id)),
        }
    }

    /// The turn or the step of the row. The end of a branch has none.
    pub fn action(self) -> Option<ActionId> {
        match self {
            Self::Checkpoint(checkpoint) => checkpoint.turn().map(ActionId::Turn),
            Self::Step(step) => Some(step.id),
        }
    }

    pub fn name(self) -> Option<&'a str> {
        let (Self::Checkpoint(Checkpoint { name, .. }) | Self::Step(StepRow { name, .. })) = self;
        name.as_deref()
    }

    pub fn is_now(self) -> bool {
        matches!(self, Self::Checkpoint(Checkpoint { place: Place::Now, .. }))
    }
}

/// The index of a checkpoint, and of one of the steps of its turn.
type Index = (usize, Option<usize>);

/// The rows, with the selection and all that decides which are shown.
#[derive(Default)]
pub struct Rows {
    checkpoints: Vec<Checkpoint>,
    story: Option<Arc<Story>>,
    /// The turns whose steps are shown.
    open: HashSet<i64>,
    /// Only the rows that have this phrase are shown, unless it is empty.
    phrase: String,
    /// What a bisection has found after each step. `None` while the command runs there.
    trials: HashMap<ActionId, Option<TrialResult>>,
    shown: Vec<Index>,
    selected: usize,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.shown.len()
    }

    pub fn story(&self) -> Option<&Arc<Story>> {
        self.story.as_ref()
    }

    pub fn phrase(&self) -> &str {
        &self.phrase
    }

    pub fn is_filtered(&self) -> bool {
        !self.phrase.is_empty()
    }

    pub fn selected(&self) -> Option<Row<'_>> {
        self.shown.get(self.selected).map(|&index| self.row(index))
    }

    fn row(&self, (checkpoint, step): Index) -> Row<'_> {
        let checkpoint = &self.checkpoints[checkpoint];
        step.map_or(Row::Checkpoint(checkpoint), |step| Row::Step(&self.steps_of(checkpoint)[step]))
    }

    fn steps_of(&self, checkpoint: &Checkpoint) -> &[StepRow] {
        self.story.as_ref().zip(checkpoint.turn()).map_or(&[], |(story, turn)| story.rows(turn))
    }

    /// The first checkpoints that are set come with the last turn selected.
    pub fn set_checkpoints(&mut self, checkpoints: Vec<Checkpoint>) {
        let is_first = self.checkpoints.is_empty();
        self.change(|rows| rows.checkpoints = checkpoints);
        if is_first {
            let is_last_turn = |it: &Checkpoint| it.depth == 0 && it.place != Place::Now;
            let last = self
                .shown
                .iter()
                .rposition(|&(at, step)| step.is_none() && is_last_turn(&self.checkpoints[at]));
            self.selected = last.unwrap_or(self.len().saturating_sub(1));
        }
    }

    pub fn set_story(&mut self, story: Arc<Story>) {
        self.change(|rows| rows.story = Some(story));
    }

    pub fn filter(&mut self, phrase: &str) {
        if self.phrase != phrase.trim() {
            self.change(|rows| phrase.trim().clone_into(&mut rows.phrase));
        }
    }

    /// Marks the steps that a bisection has tested, and shows them.
    pub fn show_trials(&mut self, trials: &[Trial]) {
        let after = trials.iter().filter(|trial| matches!(trial.at, CheckpointId::After(_)));
        self.trials = after.map(|trial| (trial.at.action(), trial.result)).collect();
        let turns = Vec::from_iter(self.trials.keys().filter_map(|&action| self.turn_over(action)));
        self.change(|rows| rows.open.extend(turns));
    }

    /// Whether the selected row is a turn with steps that are not shown.
    pub fn can_open(&self) -> bool {
        let Some(Row::Checkpoint(checkpoint)) = self.selected() else { return false };
        !checkpoint.files.is_empty()
            && checkpoint.turn().is_some_and(|turn| !self.open.contains(&turn))
    }

    /// Shows or hides the steps of the turn that the selected row belongs to.
    pub fn set_open(&mut self, is_open: bool) {
        let checkpoint = self.shown.get(self.selected).map(|&(at, _)| &self.checkpoints[at]);
        if let Some(turn) = checkpoint.and_then(Checkpoint::turn) {
            self.change(|rows| {
                _ = if is_open { rows.open.insert(turn) } else { rows.open.remove(&turn) }
            });
        }
    }

    pub fn move_by(&mut self, by: isize) {
        self.selected = step(self.selected, by, self.len());
    }

    /// Selects the row at a position in `area`. Returns false if there is none.
    pub fn click(&mut self, at: Position, area: Rect) -> bool {
        row_at(at, self.len(), self.selected, area).map(|index| self.selected = index).is_some()
    }

    pub fn has_checkpoint(&self, id: CheckpointId) -> bool {
        self.checkpoints.iter().any(|checkpoint| checkpoint.id == Some(id))
    }

    /// Selects the row that stands for exactly this moment. Returns false if none does.
    pub fn select_checkpoint(&mut self, id: CheckpointId) -> bool {
        self.select(id.action(), |row| row.checkpoint() == Some(id))
    }

    /// Selects the row of a turn or a step. Returns false if it has none.
    pub fn select_action(&mut self, action: ActionId) -> bool {
        self.select(action, |row| row.action() == Some(action))
    }

    fn select(&mut self, action: ActionId, is_meant: impl Fn(Row) -> bool) -> bool {
        let turn = self.turn_over(action);
        self.change(|rows| {
            rows.open.extend(turn);
            rows.phrase.clear();
        });
        let found = self.shown.iter().position(|&index| is_meant(self.row(index)));
        found.map(|index| self.selected = index).is_some()
    }

    /// The turn under which a step is listed.
    fn turn_over(&self, action: ActionId) -> Option<i64> {
        Some(self.story.as_ref()?.find(action)?.0)
    }

    pub fn is_taken_back(&self, action: ActionId) -> bool {
        self.story.as_ref().is_some_and(|story| match action {
            ActionId::Turn(turn) => story.is_taken_back(turn),
            _ => story.find(action).is_some_and(|(_, step)| !step.in_effect),
        })
    }

    /// Makes a change that may affect which rows are shown. The selection stays on its row, or else goes
    /// to that row's turn, or to the last row.
    fn change(&mut self, change: impl FnOnce(&mut Self)) {
        let key = |rows: &Self, index| (rows.row(index).checkpoint(), rows.row(index).is_now());
        let selected = self
            .shown
            .get(self.selected)
            .map(|&(at, step)| [(at, step), (at, None)].map(|it| key(self, it)));
        change(self);
        let needle = Needle::new(&self.phrase);
        let rows_of = |(at, checkpoint): (usize, &Checkpoint)| {
            let steps = self.steps_of(checkpoint).iter().enumerate();
            let is_open = checkpoint.turn().is_some_and(|turn| self.open.contains(&turn));
            let is_listed = |step| needle.as_ref().map_or(is_open, |it| step_has(step, it));
            let steps = Vec::from_iter(
                steps.filter(|(_, step)| is_listed(step)).map(|(index, _)| Some(index)),
            );
            let is_shown = !steps.is_empty()
                || needle.as_ref().is_none_or(|it| checkpoint_has(checkpoint, it));
            is_shown.then_some(None).into_iter().chain(steps).map(move |step| (at, step))
        };
        self.shown = self.checkpoints.iter().enumerate().flat_map(rows_of).collect();
        let position = |wanted| self.shown.iter().position(|&index| key(self, index) == wanted);
        let found = selected.into_iter().flatten().find_map(position);
        self.selected = found.unwrap_or(self.len().saturating_sub(1));
    }

    pub fn draw(
        &self,
        marked: Option<CheckpointId>,
        area: Rect,
        buffer: &mut Buffer,
        theme: &Theme,
    ) {
        let needle = Needle::new(&self.phrase);
        let line = |index: usize, pointer: Span<'static>| {
            let (checkpoint, row) =
                (&self.checkpoints[self.shown[index].0], self.row(self.shown[index]));
            let is_marked =
                marked.is_some() && row.checkpoint() == marked && index != self.selected;
            let pointer = if is_marked { Span::styled("◆ ", theme.warning) } else { pointer };
            let (mut marker, label, facts) = match row {
                Row::Checkpoint(_) => self.checkpoint_parts(checkpoint, area.width, theme),
                Row::Step(step) => self.step_parts(step, checkpoint.depth, area.width, theme),
            };
            marker.insert(0, pointer);
            marker.extend(row.name().map(|name| Span::styled(format!("«{name}» "), theme.heading)));
            let mut line = spread(marker, label, facts, area.width.into());
            needle.iter().for_each(|needle| needle.mark(&mut line, theme.found));
            line
        };
        draw_list(self.len(), Some(self.selected), line, area, buffer, theme);
    }

    fn checkpoint_parts(&self, checkpoint: &Checkpoint, width: u16, theme: &Theme) -> Parts {
        let in_use = checkpoint.depth == 0;
        let graph = vec![Span::styled(
            checkpoint.graph() + " ",
            if in_use { theme.accent } else { theme.muted },
        )];
        let (prompt, turn) = match (&checkpoint.place, checkpoint.turn()) {
            (Place::Prompt(prompt), Some(turn)) => (prompt, turn),
            (Place::Now, _) => {
                return (graph, Span::styled("now", theme.accent.bold()), Vec::new());
            }
            _ => {
                return (
                    graph,
                    Span::styled("the end of this branch", theme.muted.italic()),
                    Vec::new(),
                );
            }
        };
        let (story, is_taken_back) =
            (self.story.as_deref(), self.is_taken_back(ActionId::Turn(turn)));
        let files = match checkpoint.files.len() {
            _ if story.is_some_and(|story| story.is_evicted(turn)) => "evicted · ".to_owned(),
            0 => String::new(),
            _ if checkpoint.files.iter().all(|path| path.ends_with(".git")) => "git · ".to_owned(),
            _ if in_use && is_taken_back => "taken back · ".to_owned(),
            _ if !in_use && story.is_some() && !is_taken_back => "in effect · ".to_owned(),
            count => text::count(count, "file") + " · ",
        };
        let now = self.checkpoints.last().map_or(0, |last| last.time);
        let mut facts = check(story.and_then(|story| story.check(turn)), theme);
        facts.push(Span::styled(files + &text::age(now - checkpoint.time), theme.muted));
        let style = if in_use && !is_taken_back { Style::new() } else { theme.muted };
        (graph, Span::styled(text::one_line(prompt, width.into()), style), facts)
    }

    fn step_parts(&self, step: &StepRow, depth: usize, width: u16, theme: &Theme) -> Parts {
        let (is_users, lines) = (matches!(step.id, ActionId::Edits(..)), "│ ".repeat(depth + 1));
        let marker = vec![Span::styled(format!("{lines}{} ", step.id), theme.muted)];
        let style = if step.in_effect { Style::new() } else { theme.muted };
        let style = if is_users { style.italic() } else { style };
        let mut facts = match self.trials.get(&step.id) {
            None => check(step.check, theme),
            Some(None) => vec![Span::styled("running · ", theme.accent)],
            Some(Some(result)) => {
                let style = match result {
                    TrialResult::Passed => theme.success,
                    TrialResult::Skipped => theme.muted,
                    TrialResult::Failed | TrialResult::TimedOut => theme.error,
                };
                vec![Span::styled(format!("{} · ", result.verb()), style)]
            }
        };
        let files = match step.files.len() {
            _ if !step.in_effect => "taken back".to_owned(),
            0 => String::new(),
            count => text::count(count, "file"),
        };
        facts.push(Span::styled(files, theme.muted));
        (marker, Span::styled(text::one_line(&step.title, width.into()), style), facts)
    }
}

/// What stands before a row's label, the label, and what stands at the right.
type Parts = (Vec<Span<'static>>, Span<'static>, Vec<Span<'static>>);

/// The sign for the result of the check, if it ran.
fn check(passed: Option<bool>, theme: &Theme) -> Vec<Span<'static>> {
    let sign = |passed| {
        if passed { Span::styled("✓ ", theme.success) } else { Span::styled("✗ ", theme.error) }
    };
    passed.map(sign).into_iter().collect()
}

fn checkpoint_has(checkpoint: &Checkpoint, needle: &Needle) -> bool {
    let prompt = if let Place::Prompt(prompt) = &checkpoint.place { Some(prompt) } else { None };
    prompt.into_iter().chain(&checkpoint.name).any(|text| needle.is_in(text))
}

fn step_has(step: &StepRow, needle: &Needle) -> bool {
    [&step.title]
        .into_iter()
        .chain(&step.name)
        .chain(&step.file_names)
        .any(|text| needle.is_in(text))
}
