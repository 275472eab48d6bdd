//! The modal for changes that are already on disk. The user can stage or drop a hunk, comment on lines,
//! go through a reviewer's findings, and commit.

mod comments;
mod files;
mod view;

use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use self::comments::{Comment, Comments};
use self::files::{Extent, File, Loaded};
use super::field::Field;
use super::{Flow, Hint, Modal, hints};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::diff::FileView;
use crate::frontend::tui::effect::{Cx, Task};
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{inside, row_at, step};
use crate::history::reader::{Risk, Span, Staged, Toggle};
use crate::protocol::{
    ChangeKind, CommitScope, CommitSpec, Comparison, Event, FileWrite, Op, ReviewSpec, Rewind,
    RewindTarget,
};
use crate::util::text;

/// How many bytes of a dropped hunk are quoted to the model.
const MAX_QUOTE: usize = 4 << 10;

/// The changed files beside the diff of the selected one. `/diff` opens it.
#[derive(Default)]
pub struct ChangesModal {
    extent: Extent,
    /// The branch or commit that was named, which is one more extent to choose.
    named: Option<Extent>,
    files: Vec<File>,
    has_staged: bool,
    loading: Task<Loaded>,
    /// Where the cursor goes once the files are loaded.
    wanted: Option<Wanted>,
    /// Why there is nothing to show.
    problem: Option<String>,
    selected: usize,
    split: bool,
    comments: Comments,
    /// The comments on the cursor's line, ready to draw.
    remarks: Vec<Line<'static>>,
    /// How many rows the selected file's diff has.
    rows: usize,
    field: Option<Field>,
    /// The command that the user was just warned about. Repeating the command confirms it.
    warned: Option<Command>,
    /// What this modal has the agent do, until that is idle again.
    work: Option<Work>,
    is_in_editor: bool,
    /// Whether it has opened on a branch or a commit that may yet turn out not to exist.
    is_unverified: bool,
}

enum Wanted {
    File(PathBuf),
    FirstComment,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    Staging,
    Reviewing,
}

impl ChangesModal {
    /// Opens on `comparison`. Without one, it opens on the findings of a review if there are any, and
    /// else on the agent's changes.
    pub fn new(comparison: Option<Comparison>, file: Option<PathBuf>, cx: &mut Cx) -> Self {
        let findings = &cx.status().findings;
        let reviewed = Some(findings.comparison.clone()).filter(|_| !findings.items.is_empty());
        let wanted = Some(file.map_or(Wanted::FirstComment, Wanted::File));
        let mut modal = Self { wanted, ..Self::default() };
        modal.comments.findings.clone_from(&findings.items);
        modal.show(comparison.or(reviewed).map_or_else(Extent::default, Extent::Git), cx);
        modal.is_unverified = modal.named.is_some();
        modal
    }

    /// Has some changes reviewed, and opens on them meanwhile.
    pub fn reviewing(spec: ReviewSpec, cx: &mut Cx) -> Self {
        let mut modal = Self::default();
        modal.review(spec, cx);
        modal.is_unverified = modal.named.is_some();
        modal
    }

    fn show(&mut self, extent: Extent, cx: &mut Cx) {
        if matches!(extent, Extent::Git(Comparison::Base(_) | Comparison::Commit(_))) {
            self.named = Some(extent.clone());
        }
        self.extent = extent;
        self.refresh(cx);
    }

    /// The extents that the user can go through.
    fn extents(&self) -> Vec<Extent> {
        let staged = Extent::Git(Comparison::Staged);
        let staged = (self.has_staged || self.extent == staged).then_some(staged);
        let (turn, all) = (Extent::Agent(Span::Turn), Extent::Git(Comparison::Uncommitted));
        [turn, Extent::default(), all].into_iter().chain(staged).chain(self.named.clone()).collect()
    }

    fn file(&self) -> Option<&File> {
        self.files.get(self.selected)
    }

    /// The comments on the cursor's line.
    fn comments_here(&self) -> Vec<Comment<'_>> {
        let here =
            self.file().and_then(|file| Some(self.comments.on(file, file.shown.view.line()?)));
        here.unwrap_or_default()
    }

    /// Replaces the files with newly loaded ones, keeping the cursor in its place where possible.
    fn set_files(&mut self, Loaded { files, has_staged }: Loaded, room: Rect) {
        let old = std::mem::replace(&mut self.files, files).into_iter().nth(self.selected);
        let (wanted, old) = (self.wanted.take(), old.map(|file| file.shown));
        let path = match &wanted {
            Some(Wanted::File(path)) => Some(path),
            _ => old.as_ref().map(|old| &old.changed.path),
        };
        let index = self.files.iter().position(|new| Some(&new.shown.changed.path) == path);
        self.selected = index.unwrap_or(step(self.selected, 0, self.files.len()));
        self.has_staged = has_staged;
        let width = self.areas(room).diff.width;
        if let Some((index, old)) = index.zip(old) {
            self.files[index].shown.view.take_place_of(old.view, width);
        }
        if matches!(wanted, Some(Wanted::FirstComment)) {
            self.go_to_comment(|places, _| places.first());
        }
    }

    /// Goes to the line that `pick` chooses among those with a comment, given the cursor's place.
    /// A place is the indices of a file, a hunk and a line. Returns whether there is such a line.
    fn go_to_comment(&mut self, pick: fn(&[Place], Place) -> Option<&Place>) -> bool {
        let mut places = Vec::new();
        for (index, file) in
            self.files.iter().enumerate().filter(|it| self.comments.count_in(it.1) > 0)
        {
            for (hunk, lines) in file.shown.view.diff.hunks.iter().map(|it| &it.lines).enumerate() {
                let has_comment = |&line: &usize| !self.comments.on(file, &lines[line]).is_empty();
                places.extend(
                    (0..lines.len()).filter(has_comment).map(|it| (index, (hunk, Some(it)))),
                );
            }
        }
        let here = self.file().map(|file| file.shown.view.position()).unwrap_or_default();
        let Some(&(file, position)) = pick(&places, (self.selected, here)) else { return false };
        self.selected = file;
        self.files[file].shown.view.go_to(position);
        true
    }

    fn go_to_next_comment(&mut self) -> bool {
        self.go_to_comment(|places, here| places.iter().find(|&&it| it > here).or(places.first()))
    }

    /// Removes the first comment on the cursor's line, and goes on to the next.
    fn dismiss(&mut self, cx: &mut Cx) {
        match self.comments_here().first() {
            None => return cx.say("There is no comment on this line"),
            Some(Comment::Found(finding, _)) => self.dismiss_findings(vec![finding.number], cx),
            Some(Comment::Own(_)) => self.set_own_comment(None),
        }
        if self.comments_here().is_empty() {
            self.go_to_next_comment();
        }
    }

    fn dismiss_findings(&mut self, numbers: Vec<usize>, cx: &mut Cx) {
        self.comments.findings.retain(|finding| !numbers.contains(&finding.number));
        if !numbers.is_empty() {
            cx.send(Op::DismissFindings(numbers));
        }
    }

    fn dismiss_all_findings(&mut self, cx: &mut Cx) {
        self.dismiss_findings(self.comments.findings.iter().map(|it| it.number).collect(), cx);
    }

    fn set_own_comment(&mut self, comment: Option<String>) {
        if let Some(file) = self.files.get(self.selected)
            && let Some(line) = file.shown.view.line()
        {
            self.comments.set_own(file, line, comment);
        }
    }

    fn review(&mut self, spec: ReviewSpec, cx: &mut Cx) {
        self.work = Some(Work::Reviewing);
        self.show(Extent::Git(spec.comparison.clone()), cx);
        cx.send(Op::Review(spec));
    }

    /// Stages or unstages the cursor's hunk, its file or all files, as `command` says.
    fn stage(&mut self, command: Command, is_confirmed: bool, cx: &mut Cx) {
        let toggles = match command {
            Command::StageAll => self.toggle_all(),
            _ => Vec::from_iter(self.file().and_then(|File { shown, staging, .. }| {
                let hunk = (command == Command::StageHunk).then(|| shown.view.hunk());
                Some((self.selected, staging.as_ref()?.toggle(&shown.view.diff, hunk)?))
            })),
        };
        if toggles.is_empty() {
            return cx.say(match cx.project.is_repository() {
                true => "Nothing to stage: this is committed, ignored or unchanged",
                false => "The project is not a git repository",
            });
        }
        // What is risky is done only by itself, and after a warning.
        let is_allowed = |(_, toggle): &(usize, Toggle)| {
            toggle.risk.is_none() || (is_confirmed && command != Command::StageAll)
        };
        let (allowed, held): (Vec<_>, Vec<_>) = toggles.into_iter().partition(is_allowed);
        if let Some((index, Toggle { risk: Some(risk), .. })) = held.first() {
            let verb = if *risk == Risk::Loss { "unstage" } else { "stage" };
            self.warned = Some(command);
            cx.say(match (command, &self.files[*index].shown.summary.name, held.len()) {
                (Command::StageAll, name, 1) => format!("Not {verb}d: {name}, which {risk}"),
                (Command::StageAll, name, count) => {
                    format!("{count} are not {verb}d, such as {name}, which {risk}")
                }
                _ => format!("Careful: this {risk}. Press it again to {verb}"),
            });
        }
        let mut changes = Vec::new();
        for (index, toggle) in allowed {
            // The next key must go on from this, even before the agent has done it.
            self.has_staged |= toggle.result.file().is_some_and(|it| it != Staged::No);
            self.files[index].staging = Some(toggle.result);
            changes.extend(toggle.changes);
        }
        if !changes.is_empty() {
            (self.work, self.loading) = (Some(Work::Staging), Task::default());
            cx.send(Op::Stage(changes));
        }
    }

    /// The way to stage each file. If only risky ones are left and some are staged, the way to unstage each.
    fn toggle_all(&self) -> Vec<(usize, Toggle)> {
        let files = || {
            let all = self.files.iter().enumerate();
            all.filter_map(|(index, it)| Some((index, it.staging.as_ref()?, &it.shown.view.diff)))
        };
        let stages = files().filter_map(|(index, it, diff)| Some((index, it.stage(diff, None)?)));
        let stages = Vec::from_iter(stages);
        if stages.iter().any(|(_, toggle)| toggle.risk.is_none()) {
            return stages;
        }
        let unstages =
            files().filter_map(|(index, it, diff)| Some((index, it.unstage(diff, None)?)));
        Some(Vec::from_iter(unstages)).filter(|it| !it.is_empty()).unwrap_or(stages)
    }

    fn drop_hunk(&mut self, confirmed: bool, cx: &mut Cx) {
        let Some(File { shown: FileView { changed, view, .. }, staging, .. }) = self.file() else {
            return;
        };
        let current = view.hunk();
        let is_unchanged = view.diff.hunks.get(current).is_some_and(|it| it.edits().is_empty());
        if !self.extent.is_on_disk() || is_unchanged {
            return cx.say("Only a change on disk can be dropped");
        }
        if let Some(caveat) = &changed.caveat {
            let advice =
                if self.extent.comparison().is_none() { ". Rewind it instead" } else { "" };
            return cx.say(format!("This cannot be dropped here ({caveat}){advice}"));
        }
        // A hunk that stayed in the index would be out of sight, and yet be committed.
        let unstaging = staging.as_ref().and_then(|it| it.unstage(&view.diff, Some(current)));
        let risk = unstaging.as_ref().and_then(|it| it.risk).map(|risk| format!("this {risk}"));
        if let Some(doubt) = changed.doubt.clone().or(risk).filter(|_| !confirmed) {
            cx.say(format!("Careful: {doubt}. Press it again to drop"));
            return self.warned = Some(Command::DropHunk);
        }
        let (after, what) = match &view.diff.hunks[..] {
            [] => (changed.before.clone(), "the change".to_owned()),
            hunks => {
                let rest =
                    (hunks.len() > 1).then(|| view.diff.applying(|hunk| hunk != current).into());
                let quote = text::head(&hunks[current].unified(), MAX_QUOTE).to_owned();
                (rest.or(changed.before.clone()), format!("this hunk:\n{quote}"))
            }
        };
        let (path, before) = (changed.path.clone(), changed.after.clone());
        let description = format!("dropped, and so reverted, {what}");
        if let Some(Toggle { changes, .. }) = unstaging {
            cx.send(Op::Stage(changes));
        }
        cx.send(Op::WriteFile(FileWrite { path, before, after, description }));
    }

    fn edit(&mut self, cx: &mut Cx) {
        let Some(File { shown: FileView { changed, view, .. }, .. }) = self.file() else { return };
        if changed.kind == ChangeKind::Deleted {
            return cx.say("That file is deleted");
        }
        cx.open_in_editor(&changed.path, view.new_number());
        self.is_in_editor = true;
    }

    /// Moves by `by` hunks. Past the first or last hunk, selects the previous or next file.
    fn step_hunk(&mut self, by: isize) {
        let Some(view) = self.files.get_mut(self.selected).map(|it| &mut it.shown.view) else {
            return;
        };
        match view.hunk().checked_add_signed(by).filter(|&hunk| hunk < view.diff.hunks.len()) {
            Some(hunk) => view.go_to_hunk(hunk),
            None => self.selected = step(self.selected, by, self.files.len()),
        }
    }

    fn field_command(&mut self, command: Command) -> Flow {
        match (command, self.field.take()) {
            (Command::Submit, Some(field)) => self.set_own_comment(field.text()),
            (Command::Cancel | Command::Interrupt, _) | (_, None) => {}
            (_, Some(field)) => return self.field.insert(field).editor.command(command).into(),
        }
        Flow::Handled
    }
}

/// The index of a file, and a position in its diff.
type Place = (usize, (usize, Option<usize>));

impl Modal for ChangesModal {
    fn scope(&self) -> Scope {
        if self.field.is_some() { Scope::Text } else { Scope::Changes }
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        if self.field.is_some() {
            return hints([(Submit, "keep the comment"), (Cancel, "back")]);
        }
        let staged = self.file().and_then(|it| it.staging.as_ref()?.hunk(it.shown.view.hunk()));
        let (count, is_on_comment) = (self.comments.len(), !self.remarks.is_empty());
        let send = format!("send {}", text::count(count, "comment"));
        let all = [
            (self.work == Some(Work::Reviewing), Interrupt, "stop the review"),
            (self.files.is_empty(), NextScope, "scope"),
            (count > 0, SendComments, &send),
            (is_on_comment, DismissComment, "dismiss"),
            (count > usize::from(is_on_comment), NextComment, "next"),
            (
                staged.is_some(),
                StageHunk,
                if staged == Some(Staged::Wholly) { "unstage" } else { "stage" },
            ),
            (staged.is_some() || self.has_staged, Commit, "commit"),
            (true, Help, "keys"),
            (true, Cancel, "close"),
            (self.extent.is_on_disk(), DropHunk, "drop hunk"),
            (true, Comment, "comment"),
            (true, EditExternally, "edit"),
            (true, NextHunk, "next hunk"),
            (!self.files.is_empty(), NextScope, "scope"),
            (true, Review, "review"),
            (true, Split, "split"),
        ];
        let fitting = all.into_iter().filter(|(fits, ..)| *fits);
        fitting.map(|(_, command, label)| (command, label.to_owned())).collect()
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> Flow {
        use Command::*;
        if self.field.is_some() {
            return self.field_command(command);
        }
        let is_confirmed = self.warned.take() == Some(command);
        match command {
            Interrupt if self.work == Some(Work::Reviewing) => cx.send(Op::Cancel),
            Cancel | Interrupt | Commit if self.comments.has_own() && !is_confirmed => {
                self.warned = Some(command);
                cx.say("Your comments are not sent yet. Press it again to discard them");
            }
            // The agent does these in order, so they need not wait for the last staging.
            StageHunk | StageFile | StageAll | Commit | Review
                if self.work != Some(Work::Staging) && !cx.require_idle() => {}
            StageHunk | StageFile | StageAll => self.stage(command, is_confirmed, cx),
            Commit => {
                let scope = if self.has_staged { CommitScope::Staged } else { CommitScope::Ask };
                cx.send(Op::Commit(CommitSpec { scope, hint: None }));
                return Flow::Close;
            }
            Review => {
                let comparison = self.extent.comparison().cloned().unwrap_or_default();
                self.review(ReviewSpec { comparison, ..ReviewSpec::default() }, cx)
            }
            // The diff on screen is out of date until the files have been reloaded after the last
            // drop.
            DropHunk | Undo if !cx.require_idle() || self.loading.is_pending() => {}
            DropHunk => self.drop_hunk(is_confirmed, cx),
            Undo => {
                cx.send(Op::Rewind(Rewind { target: RewindTarget::LastDrop, ..Rewind::default() }))
            }
            EditExternally => self.edit(cx),
            Comment | Submit => {
                let own =
                    self.file().and_then(|it| Some(self.comments.own(it, it.shown.view.line()?)));
                self.field = own.map(|own| Field::new("Comment › ", own.unwrap_or_default()));
            }
            DismissComment => self.dismiss(cx),
            DismissFindings => self.dismiss_all_findings(cx),
            NextComment | PreviousComment => {
                let has_moved = match command {
                    NextComment => self.go_to_next_comment(),
                    _ => self.go_to_comment(|all, here| {
                        all.iter().rfind(|&&it| it < here).or(all.last())
                    }),
                };
                if !has_moved {
                    cx.say("There is no comment on these changes");
                }
            }
            SendComments if self.comments.len() == 0 => cx.say("There are no comments to send"),
            SendComments => {
                cx.send(Op::Prompt(self.comments.message(&self.files, &cx.project).into()));
                self.dismiss_all_findings(cx);
                return Flow::Close;
            }
            NextScope => {
                let extents = self.extents();
                let current = extents.iter().position(|it| *it == self.extent).unwrap_or(0);
                self.show(extents[(current + 1) % extents.len()].clone(), cx);
            }
            Split => self.split ^= true,
            NextHunk => self.step_hunk(1),
            PreviousHunk => self.step_hunk(-1),
            NextFile => self.selected = step(self.selected, 1, self.files.len()),
            NextPane => self.selected = (self.selected + 1) % self.files.len().max(1),
            PreviousFile => self.selected = step(self.selected, -1, self.files.len()),
            _ => {
                let file = self.files.get_mut(self.selected);
                return file.is_some_and(|file| file.shown.view.command(command)).into();
            }
        }
        Flow::Handled
    }

    fn insert(&mut self, text: &str) {
        self.field.iter_mut().for_each(|field| field.editor.insert(text));
    }

    fn scroll(&mut self, by: isize) {
        if let Some(file) = self.files.get_mut(self.selected).filter(|_| self.field.is_none()) {
            file.shown.view.scroll(by);
        }
    }

    fn click(&mut self, at: Position, area: Rect, _: &mut Cx) -> Flow {
        let clicked = row_at(at, self.files.len(), self.selected, inside(self.areas(area).list));
        self.selected = clicked.filter(|_| self.field.is_none()).unwrap_or(self.selected);
        Flow::Handled
    }

    fn refresh(&mut self, cx: &mut Cx) {
        let (conversation, extent) = (cx.conversation(), self.extent.clone());
        let findings = cx.status().findings.clone();
        self.loading = cx.run(move |reader| files::load(reader, &conversation, &extent, &findings));
    }

    fn on_event(&mut self, event: &Event, cx: &mut Cx) {
        match event {
            // What is read while more staging waits would undo its marks.
            Event::Done(_) if self.work == Some(Work::Staging) && cx.agent.is_busy() => {}
            Event::Done(_) | Event::Joined(_) => {
                self.work.take_if(|_| !cx.agent.is_busy());
                self.refresh(cx);
            }
            Event::Findings(findings) => {
                cx.say(view::outcome(findings));
                self.wanted = Some(Wanted::FirstComment);
                self.loading = Task::default();
                self.files.iter_mut().for_each(|file| file.anchors.clear());
            }
            _ => {}
        }
        if matches!(event, Event::Findings(_) | Event::FindingsDismissed(_) | Event::Joined(_)) {
            self.comments.findings.clone_from(&cx.status().findings.items);
        }
    }

    fn poll(&mut self, cx: &mut Cx) -> Flow {
        if self.is_unverified
            && let Some(loaded) = self.loading.take()
        {
            self.is_unverified = false;
            match loaded {
                Ok(loaded) => self.set_files(loaded, Rect::default()),
                Err(error) => {
                    cx.say(text::one_line(&format!("{error:#}"), 200));
                    return Flow::Close;
                }
            }
        }
        Flow::Handled
    }

    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect {
        if self.is_in_editor && !cx.editing.is_pending() {
            self.is_in_editor = false;
            self.refresh(cx);
        }
        // The line that is being commented on must not move under the field.
        if self.field.is_none()
            && !self.is_unverified
            && let Some(loaded) = self.loading.take()
        {
            self.problem =
                loaded.as_ref().err().map(|error| text::one_line(&format!("{error:#}"), 200));
            self.set_files(loaded.unwrap_or_default(), room);
        }
        let width = self.areas(room).diff.width;
        self.field.iter_mut().for_each(|field| _ = field.lay_out(width));
        if let Some(file) = self.files.get_mut(self.selected) {
            file.shown.view.split = self.split;
            self.rows = file.shown.view.measure(width);
        }
        self.remarks = view::remarks(&self.comments_here(), width, &cx.theme);
        let area = self.areas(room).diff;
        if let Some(file) = self.files.get_mut(self.selected) {
            file.shown.view.lay_out(area, cx);
        }
        room
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, theme: &Theme) -> Option<Position> {
        self.draw(area, buffer, theme)
    }
}
