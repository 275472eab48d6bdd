//! A tool call in the transcript: its title, what the user decided, and what it did.

use ratatui::text::{Line, Span};

use super::edit::Edit;
use super::output;
use super::row::{Fold, Look, Row, Target};
use crate::frontend::tui::chrome::spinner;
use crate::frontend::tui::effect::Cx;
use crate::frontend::tui::fuzzy::Needle;
use crate::frontend::tui::markdown;
use crate::frontend::tui::widgets::{self, spread};
use crate::frontend::tui::wrap::Rich;
use crate::protocol::{Details, Response, Step, Taken, ToolKind, ToolResult, ToolStatus};
use crate::util::text::{self, strip_controls};
use crate::util::tokens;

/// How many of a working subagent's latest steps show in brief.
const LIVE_STEPS: usize = 3;
/// How many of a call's changed files show in brief.
const BRIEF_FILES: usize = 4;

/// One call. If it has started a subagent, that one's calls are its `steps`.
#[derive(Debug)]
pub struct Call {
    id: String,
    title: String,
    kind: ToolKind,
    stage: Stage,
    /// The output, which may have colours.
    output: String,
    /// Why the call could not be made.
    cause: Option<String>,
    response: Option<Response>,
    edits: Vec<Edit>,
    /// How many changed files are not in `edits`.
    more_files: usize,
    steps: Vec<Self>,
    tokens: u64,
    /// Whether the id is one of a subagent's own conversation, and so may equal that of any other call.
    has_private_id: bool,
    pub fold: Fold,
}

#[derive(Debug)]
enum Stage {
    Waiting,
    Running,
    Finished { status: ToolStatus, summary: String },
}

impl Call {
    pub fn new(id: &str, title: &str, kind: ToolKind) -> Self {
        let (id, title, stage) = (id.to_owned(), strip_controls(title), Stage::Waiting);
        let (output, cause, response, edits, more_files, steps, tokens, fold) = Default::default();
        Self {
            id,
            title,
            kind,
            stage,
            output,
            cause,
            response,
            edits,
            more_files,
            steps,
            tokens,
            has_private_id: false,
            fold,
        }
    }

    pub fn of_step(step: &Step) -> Self {
        let mut call = Self::new(&step.id, &step.title, step.kind);
        call.follow(step);
        call
    }

    /// Brings the call up to date with `step`, which describes it.
    pub fn follow(&mut self, step: &Step) {
        match &step.result {
            Some(result) => self.finish(result, &step.summary, &step.details),
            None => self.start(),
        }
    }

    /// Whether this call, or one that an external agent has announced under it, has this id.
    pub fn holds(&self, id: &str) -> bool {
        !self.has_private_id && (self.id == id || self.steps.iter().any(|step| step.holds(id)))
    }

    /// The call for which [`Self::holds`] is true.
    pub fn find(&mut self, id: &str) -> &mut Self {
        match self.steps.iter().rposition(|step| step.holds(id)) {
            Some(index) if self.id != id => self.steps[index].find(id),
            _ => self,
        }
    }

    /// The step that these indices lead to, level by level.
    pub fn step_at(&mut self, indices: &[usize]) -> Option<&mut Self> {
        indices.iter().try_fold(self, |call, &index| call.steps.get_mut(index))
    }

    pub fn start(&mut self) {
        self.stage = Stage::Running;
    }

    pub fn show(&mut self, output: &str) {
        self.output = text::strip_all_but_styles(output.trim_end());
    }

    /// Adds a call that an external agent makes on behalf of this one.
    pub fn add_step(&mut self, mut step: Self) {
        step.start();
        self.steps.push(step);
        self.start_subagent();
    }

    /// Takes news of this call's subagent.
    pub fn update_subagent(&mut self, tokens: u64, step: Option<&Step>) {
        self.tokens = tokens;
        step.inspect(|step| self.update_step(step));
        self.start_subagent();
    }

    /// The call has nothing more to do, and waits for its result.
    pub fn end_subagent(&mut self) {
        self.stage = Stage::Waiting;
    }

    fn start_subagent(&mut self) {
        if matches!(self.stage, Stage::Waiting) {
            self.start();
        }
    }

    fn update_step(&mut self, step: &Step) {
        let is_it = |known: &&mut Self| known.id == step.id && known.is_running();
        match self.steps.iter_mut().rfind(is_it) {
            Some(known) => known.follow(step),
            None => self.steps.push(Self { has_private_id: true, ..Self::of_step(step) }),
        }
    }

    pub fn finish(&mut self, result: &ToolResult, summary: &str, details: &Details) {
        let has_run = self.is_running() && self.kind == ToolKind::Execute;
        self.show(details.coloured.as_ref().unwrap_or(&result.output));
        self.cause = result.cause().filter(|_| !has_run).map(strip_controls);
        self.response.clone_from(&details.response);
        self.edits = details.diffs.iter().cloned().map(Edit::new).collect();
        (self.more_files, self.tokens) = (details.more_files, self.tokens.max(details.tokens));
        if self.steps.is_empty() {
            details.steps.iter().for_each(|step| self.update_step(step));
        }
        self.stage =
            Stage::Finished { status: result.status, summary: text::one_line(summary, 40) };
        self.steps.iter_mut().for_each(Self::abandon);
    }

    /// Ends the call if it is running, as its result will not come.
    pub fn abandon(&mut self) {
        if self.is_running() {
            let (status, summary) = (ToolStatus::Interrupted, "interrupted".to_owned());
            self.stage = Stage::Finished { status, summary };
            self.steps.iter_mut().for_each(Self::abandon);
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running)
    }

    pub fn plain_output(&self) -> String {
        strip_controls(&self.output)
    }

    pub fn has_diff(&self) -> bool {
        !self.edits.is_empty()
    }

    /// The diffs of the files that the call changed.
    pub fn diffs(&self) -> impl Iterator<Item = String> {
        self.edits.iter().map(Edit::unified)
    }

    pub fn has(&self, needle: &Needle) -> bool {
        needle.is_in(&self.title)
            || self.response.as_ref().is_some_and(|it| needle.is_in(&it.to_string()))
            || (self.has_output() && needle.is_in(&self.plain_output()))
            || self.edits.iter().any(|edit| edit.has(needle))
            || self.steps.iter().any(|step| step.has(needle))
    }

    /// Takes in the syntax colours that have arrived for the diffs. Returns whether any have.
    pub fn receive_colours(&mut self, cx: &mut Cx) -> bool {
        let own = self.edits.iter_mut().fold(false, |any, edit| edit.receive_colours(cx) | any);
        self.steps.iter_mut().fold(own, |any, step| step.receive_colours(cx) | any)
    }

    /// Whether there is output that tells the user more than the diffs do.
    fn has_output(&self) -> bool {
        !self.output.is_empty() && (self.edits.is_empty() || !self.kind.changes_files())
    }

    /// Whether the call has more to show than it does in brief.
    pub fn hides_something(&self) -> bool {
        let hides_output = !self.is_command() || output::is_long(&self.output);
        (self.has_output() && hides_output)
            || !self.steps.is_empty()
            || self.edits.len() > BRIEF_FILES
            || self.edits.iter().any(Edit::is_long)
    }

    fn is_subagent(&self) -> bool {
        self.tokens > 0 || !self.steps.is_empty()
    }

    /// Whether the call is a command that has started.
    fn is_command(&self) -> bool {
        use ToolStatus::*;
        let has_started = match self.stage {
            Stage::Finished { status, .. } => matches!(status, Ok | Failed | Interrupted | Error),
            _ => true,
        };
        self.kind == ToolKind::Execute && has_started && self.cause.is_none()
    }

    pub fn rows(&mut self, look: Look, cx: &mut Cx) -> Vec<Row> {
        let fold = self.fold.under(look);
        let mut rows = self.title_rows(fold, look.width, cx);
        if fold == Fold::Closed {
            return rows;
        }
        let (is_full, room) = (fold == Fold::Full, look.width.saturating_sub(4).max(1));
        rows.extend(self.response_rows(look.width, cx).into_iter().map(Row::from));

        let margin = Span::styled("  │ ", cx.theme.border);
        let mut inner = self.step_rows(is_full, Look { width: room, ..look }, cx);
        let has_failed = matches!(self.stage, Stage::Finished { status, .. } if !status.is_ok());
        let lines = match &self.cause {
            _ if is_full && self.has_output() && self.is_subagent() => {
                markdown::render(&self.plain_output(), room, &cx.theme)
            }
            _ if is_full && self.has_output() => {
                output::in_full(&self.output, has_failed && self.is_command(), room, &cx.theme)
            }
            Some(cause) => {
                let (first, rest) = cause.split_once('\n').unwrap_or((cause, ""));
                let more = if rest.trim().is_empty() { "" } else { " …" };
                let cause = text::one_line(&format!("{first}{more}"), room * 2);
                Rich::new(&cause, cx.theme.muted).hang("".into(), room)
            }
            None if self.is_command() => {
                output::in_brief(&self.output, has_failed, room, &cx.theme)
            }
            None => Vec::new(),
        };
        inner.extend(lines.into_iter().map(Row::from));
        rows.extend(inner.into_iter().map(|row| row.behind(margin.clone())));
        rows.extend(self.edit_rows(is_full, look.width, cx));
        rows
    }

    /// The title takes one row, unless the call is unfolded and the title does not fit.
    fn title_rows(&self, fold: Fold, width: usize, cx: &Cx) -> Vec<Row> {
        let theme = &cx.theme;
        let taken = self.response.as_ref().map(|response| &response.taken);
        let (mark, style, summary) = match &self.stage {
            Stage::Waiting => ('○', theme.muted, String::new()),
            Stage::Running => match cx.status().call(&self.id).and_then(|call| call.started) {
                Some(started) if !self.has_private_id => {
                    let elapsed = cx.time().saturating_sub(started);
                    (spinner(elapsed), theme.accent, format!("{} s", elapsed.as_secs()))
                }
                _ => (spinner(cx.time()), theme.accent, String::new()),
            },
            Stage::Finished { status, summary } if !status.is_ok() => {
                ('✗', theme.error, summary.clone())
            }
            Stage::Finished { summary, .. } if taken.is_none_or(|it| *it == Taken::All) => {
                ('✓', theme.success, summary.clone())
            }
            Stage::Finished { summary, .. } => ('±', theme.warning, summary.clone()),
        };
        let stat = self.only_edit().map(|edit| widgets::stat(edit.stat(), theme));
        let stat = stat.unwrap_or_default();
        let is_subagent = self.is_subagent();
        let facts = [
            (taken == Some(&Taken::All) && summary != "accepted").then(|| "accepted".to_owned()),
            is_subagent.then(|| text::count(self.steps.len(), "step")),
            (self.tokens > 0).then(|| format!("{} tokens", tokens(self.tokens))),
            Some(summary)
                .filter(|it| !it.is_empty() && stat.is_empty() && !(is_subagent && mark == '✓')),
        ];
        let facts =
            Span::styled(Vec::from_iter(facts.into_iter().flatten()).join(" · "), theme.muted);
        let right = Vec::from_iter([facts].into_iter().chain(stat));

        let room = width.saturating_sub(3 + right.iter().map(Span::width).sum::<usize>()).max(1);
        let mut title = match fold {
            Fold::Full => Rich::new(&self.title, Default::default()).hang("".into(), room),
            _ => vec![text::one_line(&self.title, width).into()],
        }
        .into_iter();
        let first = title.next().unwrap_or_default().to_string();
        let marker = vec![Span::styled(format!("{mark} "), style)];
        let rest = title.map(|line| Row::from(line).behind("  ".into()));
        [spread(marker, first.into(), right, width).into()].into_iter().chain(rest).collect()
    }

    /// The diff, if the call is an edit of just the one file that its title names.
    fn only_edit(&self) -> Option<&Edit> {
        let [edit] = &self.edits[..] else { return None };
        (self.kind.changes_files() && self.title.ends_with(edit.path())).then_some(edit)
    }

    /// What the user decided, unless the title's row says it all.
    fn response_rows(&self, width: usize, cx: &Cx) -> Vec<Line<'static>> {
        let says_more = |it: &&Response| {
            it.remark.is_some() || !matches!(it.taken, Taken::All | Taken::Nothing)
        };
        let Some(response) = self.response.as_ref().filter(says_more) else { return Vec::new() };
        let style = cx.theme.warning;
        Rich::new(&strip_controls(&response.to_string()), style)
            .hang(Span::styled("  ↳ ", style), width)
    }

    /// In brief, a subagent shows its latest steps while it works, and afterwards those that edited.
    fn step_rows(&mut self, is_full: bool, look: Look, cx: &mut Cx) -> Vec<Row> {
        let latest = if self.is_running() {
            self.steps.len().saturating_sub(LIVE_STEPS)
        } else {
            usize::MAX
        };
        let (shows_edits, mut rows) = (self.edits.is_empty(), Vec::new());
        for (index, step) in self.steps.iter_mut().enumerate() {
            if is_full || index >= latest || (shows_edits && !step.edits.is_empty()) {
                rows.extend(step.rows(look, cx).into_iter().map(|mut row| {
                    if let Target::Fold(indices) = &mut row.target {
                        indices.insert(0, index);
                    }
                    row
                }));
            }
        }
        rows
    }

    fn edit_rows(&mut self, is_full: bool, width: usize, cx: &mut Cx) -> Vec<Row> {
        let needs_names = self.only_edit().is_none();
        let shown = if is_full { self.edits.len() } else { self.edits.len().min(BRIEF_FILES) };
        let mut rows = Vec::new();
        for edit in &mut self.edits[..shown] {
            rows.extend(needs_names.then(|| edit.heading(width, &cx.theme)));
            rows.extend(edit.rows(is_full, width, cx));
        }
        let more = self.edits.len() - shown + self.more_files;
        let note =
            || Line::styled(format!("  … {}", text::count(more, "more file")), cx.theme.muted);
        rows.extend((more > 0).then(|| note().into()));
        rows
    }
}
