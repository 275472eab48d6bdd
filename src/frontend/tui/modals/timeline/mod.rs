//! The timeline modal, in which the user selects a checkpoint, previews a rewind to it, and
//! confirms the rewind.

mod view;

use std::collections::BTreeSet;
use std::path::PathBuf;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Flow, Hint, Modal, hints};
use crate::frontend::tui::command::Command;
use crate::frontend::tui::diff::{FileSummary, FileView};
use crate::frontend::tui::effect::{Cx, Intent, Task};
use crate::frontend::tui::keymap::Scope;
use crate::frontend::tui::theme::Theme;
use crate::frontend::tui::widgets::{inside, row_at, step};
use crate::history::reader::{Checkpoint, Place, Plan, PlannedFile, Reader};
use crate::protocol::{CheckpointId, Op, Rewind, RewindScope, RewindTarget};
use crate::util::text;

/// How many files of a preview get line counts. The rest are listed without counts.
const MAX_COUNTED: usize = 100;

/// The checkpoints beside the preview of a rewind to the selected one. `/rewind` opens it.
#[derive(Default)]
pub struct Timeline {
    /// The checkpoint to select once the checkpoints have been loaded.
    wanted: Option<CheckpointId>,
    checkpoints: Vec<Checkpoint>,
    loading: Task<Vec<Checkpoint>>,
    selected: usize,
    /// Whether the preview is of undoing the last rewind, and not of the selected checkpoint.
    redo: bool,
    scope: RewindScope,
    /// The preview, or a message that says why there is none.
    preview: Option<Result<Preview, String>>,
    previewing: Task<Preview>,
    /// Whether keys go to the files, and not to the checkpoints.
    in_files: bool,
    file: usize,
    /// The files whose tick the user changed.
    toggled: BTreeSet<PathBuf>,
    diff: Option<FileView>,
    comparing: Task<FileView>,
    split: bool,
}

/// What a rewind to a target would do, ready to draw.
struct Preview {
    description: String,
    files: Vec<(PlannedFile, FileSummary)>,
    gaps: Vec<String>,
    digest: Option<u64>,
}

impl Preview {
    fn load(
        reader: &Reader,
        conversation: &str,
        target: RewindTarget,
        scope: RewindScope,
    ) -> anyhow::Result<Self> {
        let preview = reader.preview(conversation, target, scope)?;
        let (gaps, digest) =
            (preview.uncovered(reader.project()), preview.plan.as_ref().map(Plan::digest));
        let (destination, files) =
            (preview.destination, preview.plan.map(|plan| plan.files).unwrap_or_default());
        let summarise = |(index, file): (usize, PlannedFile)| {
            let name = reader.project().printable(&file.path);
            let summary = match (index < MAX_COUNTED).then(|| reader.effect_on(&file)) {
                Some(Ok(changed)) => FileView::new(changed, reader.project()).summary,
                _ => FileSummary {
                    path: file.path.clone(),
                    name,
                    kind: file.kind,
                    stat: Some(Default::default()),
                },
            };
            (file, summary)
        };
        Ok(Self {
            description: destination.description,
            files: files.into_iter().enumerate().map(summarise).collect(),
            gaps,
            digest,
        })
    }
}

impl Timeline {
    /// Opens with the preview of going to `target`, or by default of taking back the last turn.
    pub fn new(target: Option<RewindTarget>, cx: &mut Cx) -> Self {
        let mut timeline = Self::default();
        match target {
            Some(RewindTarget::Checkpoint(id)) => timeline.wanted = Some(id),
            target => timeline.redo = target == Some(RewindTarget::Redo),
        }
        timeline.refresh(cx);
        timeline
    }

    fn target(&self) -> Option<RewindTarget> {
        match self.redo {
            true => Some(RewindTarget::Redo),
            false => self.checkpoints.get(self.selected)?.id.map(RewindTarget::Checkpoint),
        }
    }

    fn files(&self) -> &[(PlannedFile, FileSummary)] {
        self.preview.iter().flatten().next().map_or(&[], |preview| &preview.files)
    }

    fn is_ticked(&self, file: &PlannedFile) -> bool {
        file.needs_confirmation() == self.toggled.contains(&file.path)
    }

    fn load_preview(&mut self, cx: &mut Cx) {
        (self.file, self.in_files) = (0, false);
        self.toggled.clear();
        let (conversation, scope) = (cx.conversation(), self.scope);
        self.previewing = match self.target() {
            Some(target) => {
                cx.run(move |reader| Preview::load(reader, &conversation, target, scope))
            }
            None => {
                self.preview = Some(Err("You are here. Nothing lies before this yet.".to_owned()));
                self.load_diff(cx);
                Task::default()
            }
        };
    }

    fn load_diff(&mut self, cx: &mut Cx) {
        self.comparing = match self.files().get(self.file).map(|(file, _)| file.clone()) {
            Some(file) => {
                cx.run(move |reader| Ok(FileView::new(reader.effect_on(&file)?, reader.project())))
            }
            None => {
                self.diff = None;
                Task::default()
            }
        };
    }

    fn send_rewind(&self, cx: &mut Cx) -> Flow {
        // A rewind is sent only once its preview is on the screen.
        let (Some(target), Some(Ok(preview)), false) =
            (self.target(), &self.preview, self.previewing.is_pending())
        else {
            return Flow::Handled;
        };
        let is_here = !self.redo && self.checkpoints[self.selected].place == Place::Now;
        if is_here && self.files().is_empty() {
            return Flow::Close;
        }
        if !cx.require_idle() {
            return Flow::Handled;
        }
        let (mut skip, mut confirm) = (BTreeSet::new(), BTreeSet::new());
        for (file, _) in self.files().iter().filter(|(file, _)| self.toggled.contains(&file.path)) {
            if file.needs_confirmation() { &mut confirm } else { &mut skip }
                .insert(file.path.clone());
        }
        cx.send(Op::Rewind(Rewind {
            target,
            scope: self.scope,
            skip,
            confirm,
            previewed: preview.digest,
        }));
        Flow::Close
    }

    /// Goes to before the selected prompt, so that a race can try that prompt again.
    fn race(&self, cx: &mut Cx) -> Flow {
        let is_at_prompt = self
            .checkpoints
            .get(self.selected)
            .is_some_and(|it| matches!(it.place, Place::Prompt(_)));
        if self.redo || !is_at_prompt || self.scope != RewindScope::Both {
            cx.say("To race a prompt again, select it, with files and chat");
            return Flow::Handled;
        }
        let flow = self.send_rewind(cx);
        if flow == Flow::Close {
            cx.intend(Intent::RaceAfterRewind);
        }
        flow
    }
}

impl Modal for Timeline {
    fn scope(&self) -> Scope {
        Scope::Timeline
    }

    fn hints(&self) -> Vec<Hint> {
        use Command::*;
        let mut all = match self.redo {
            true => hints([(Submit, "redo"), (Redo, "back")]),
            false => hints([(Submit, "go"), (Redo, "redo")]),
        };
        if !self.files().is_empty() {
            all.extend(hints([
                (NextPane, if self.in_files { "checkpoints" } else { "files" }),
                (Toggle, "tick"),
            ]));
        }
        all.extend(hints([
            (NextScope, "files/chat"),
            (Cancel, "close"),
            (Race, "race"),
            (PageDown, "diff"),
            (Split, "split"),
        ]));
        all
    }

    fn command(&mut self, command: Command, cx: &mut Cx) -> Flow {
        match (command, command.distance(0)) {
            (Command::Submit, _) => return self.send_rewind(cx),
            (Command::Race, _) => return self.race(cx),
            (Command::NextPane, _) => self.in_files = !self.in_files && !self.files().is_empty(),
            (Command::Toggle, _) if self.previewing.is_pending() => {}
            (Command::Toggle, _) => {
                if let Some((file, _)) = self.files().get(self.file) {
                    // Both ends of a rename are ticked together.
                    let is_alike = |other: &&PlannedFile| {
                        other.group == file.group
                            && other.needs_confirmation() == file.needs_confirmation()
                    };
                    let alike = self.files().iter().map(|(other, _)| other).filter(is_alike);
                    let paths = BTreeSet::from_iter(alike.map(|other| other.path.clone()));
                    (self.toggled, self.in_files) = (&self.toggled ^ &paths, true);
                }
            }
            (Command::NextScope, _) => {
                self.scope = match self.scope {
                    RewindScope::Both => RewindScope::Files,
                    RewindScope::Files => RewindScope::Chat,
                    RewindScope::Chat => RewindScope::Both,
                };
                self.load_preview(cx);
            }
            (Command::Redo, _) => {
                self.redo ^= true;
                self.load_preview(cx);
            }
            (Command::Split, _) => self.split ^= true,
            (Command::PageUp | Command::PageDown, _) => {
                self.diff.iter_mut().for_each(|file| _ = file.view.command(command));
            }
            (_, Some(by)) if self.in_files => {
                self.file = step(self.file, by, self.files().len());
                self.load_diff(cx);
            }
            (_, Some(by)) => {
                (self.selected, self.redo) =
                    (step(self.selected, by, self.checkpoints.len()), false);
                self.load_preview(cx);
            }
            _ => return Flow::Ignored,
        }
        Flow::Handled
    }

    fn scroll(&mut self, by: isize) {
        self.diff.iter_mut().for_each(|file| file.view.scroll(by));
    }

    fn click(&mut self, at: Position, area: Rect, cx: &mut Cx) -> Flow {
        let (areas, file) = (self.areas(area), if self.in_files { self.file } else { 0 });
        if let Some(index) = row_at(at, self.checkpoints.len(), self.selected, inside(areas.graph))
        {
            (self.selected, self.redo, self.in_files) = (index, false, false);
            self.load_preview(cx);
        } else if let Some(index) = row_at(at, self.files().len(), file, areas.files) {
            (self.file, self.in_files) = (index, true);
            self.load_diff(cx);
        }
        Flow::Handled
    }

    fn refresh(&mut self, cx: &mut Cx) {
        let conversation = cx.conversation();
        self.loading = cx.run(move |reader| reader.timeline(&conversation));
    }

    fn lay_out(&mut self, room: Rect, cx: &mut Cx) -> Rect {
        if let Some(checkpoints) = cx.receive(&mut self.loading) {
            let wanted = self
                .wanted
                .take()
                .map(|id| checkpoints.iter().position(|it| it.id == Some(id)).ok_or(id));
            let last_turn = checkpoints.iter().rposition(|c| c.depth == 0 && c.place != Place::Now);
            self.selected = match wanted {
                Some(Ok(index)) => index,
                Some(Err(id)) => {
                    cx.say(format!("This conversation has no checkpoint {id}"));
                    checkpoints.len().saturating_sub(1)
                }
                None => last_turn.unwrap_or(checkpoints.len().saturating_sub(1)),
            };
            self.checkpoints = checkpoints;
            self.load_preview(cx);
        }
        if let Some(preview) = self.previewing.take() {
            self.preview =
                Some(preview.map_err(|error| text::strip_controls(&format!("{error:#}"))));
            self.load_diff(cx);
        }
        if let Some(diff) = self.comparing.take() {
            self.diff = diff.map_err(|error| cx.say(format!("{error:#}"))).ok();
        }
        let area = self.areas(room).diff;
        if let Some(file) = &mut self.diff {
            file.view.split = self.split;
            file.view.lay_out(area, cx);
        }
        room
    }

    fn view(&self, area: Rect, buffer: &mut Buffer, _: bool, theme: &Theme) -> Option<Position> {
        self.draw(area, buffer, theme);
        None
    }
}
