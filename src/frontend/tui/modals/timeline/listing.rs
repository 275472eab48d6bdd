//! Loading the files that the right side of the timeline lists.

use anyhow::Result;

use super::detail::Subject;
use crate::frontend::tui::diff::{FileSummary, FileView};
use crate::history::reader::{Changed, Delta, Mark, Plan, PlannedFile, Reader, Story};
use crate::protocol::{ActionId, CheckpointId, RewindScope, RewindTarget};
use crate::util::text;

/// How many files get line counts. The rest are listed without counts.
const MAX_COUNTED: usize = 100;

/// The files of a subject, ready to draw.
pub struct Listing {
    pub title: String,
    pub files: Vec<(File, FileSummary)>,
    pub gaps: Vec<String>,
    /// For a rewind of files, the digest of its plan.
    pub digest: Option<u64>,
}

/// Where a listed file's diff comes from.
#[derive(Clone)]
pub enum File {
    Planned(PlannedFile),
    Past(Delta),
}

impl File {
    pub fn load(&self, reader: &Reader) -> Result<Changed> {
        match self {
            Self::Planned(file) => reader.effect_on(file),
            Self::Past(delta) => reader.changed(delta),
        }
    }

    pub fn planned(&self) -> Option<&PlannedFile> {
        if let Self::Planned(file) = self { Some(file) } else { None }
    }
}

impl Listing {
    pub fn of_rewind(
        reader: &Reader,
        conversation: &str,
        target: RewindTarget,
        scope: RewindScope,
    ) -> Result<Self> {
        let preview = reader.preview(conversation, target, scope)?;
        let title = match preview.destination.wants_part() {
            Some(_) => preview.heading(),
            None => format!("Go to {}", preview.destination.description),
        };
        let (gaps, digest) =
            (preview.uncovered(reader.project()), preview.plan.as_ref().map(Plan::digest));
        let files = preview.plan.into_iter().flat_map(|plan| plan.files).map(File::Planned);
        Ok(Self { gaps, digest, ..Self::new(reader, title, files) })
    }

    pub fn of_past(reader: &Reader, story: &Story, subject: Subject) -> Result<Self> {
        let (title, deltas) = match subject {
            Subject::Changes(action) => {
                let title = story
                    .find(action)
                    .map_or(format!("What turn {action} changed"), |(_, step)| {
                        format!("{action} · {}", text::one_line(&step.title, 200))
                    });
                (title, story.changes(action))
            }
            Subject::Between(marked, selected) => {
                let moment =
                    |id: Option<CheckpointId>| anyhow::Ok((mark_of(story, id)?, name_of(id)));
                let mut ends = [moment(Some(marked))?, moment(selected)?];
                ends.sort();
                let [(from, earlier), (to, later)] = ends;
                (format!("From {earlier} to {later}"), story.between(from, to))
            }
            Subject::Rewind(..) | Subject::Nothing(_) => Default::default(),
        };
        Ok(Self::new(reader, title, deltas.into_iter().map(File::Past)))
    }

    fn new(reader: &Reader, title: String, files: impl Iterator<Item = File>) -> Self {
        let summarise = |(index, file): (usize, File)| {
            let (path, kind) = match &file {
                File::Planned(file) => (file.path.clone(), file.kind),
                File::Past(delta) => (delta.path.clone(), delta.kind()),
            };
            let summary = match (index < MAX_COUNTED).then(|| file.load(reader)) {
                Some(Ok(changed)) => FileView::new(changed, reader.project()).summary,
                _ => FileSummary {
                    name: reader.project().printable(&path),
                    path,
                    kind,
                    stat: Some(Default::default()),
                },
            };
            (file, summary)
        };
        Self {
            title,
            files: files.enumerate().map(summarise).collect(),
            gaps: Vec::new(),
            digest: None,
        }
    }
}

pub fn mark_of(story: &Story, moment: Option<CheckpointId>) -> Result<Mark> {
    moment.map_or(Ok(Mark::END), |id| story.mark(id))
}

/// Words for a moment, of which `None` is the present.
pub fn name_of(moment: Option<CheckpointId>) -> String {
    match moment {
        None => "now".to_owned(),
        Some(CheckpointId::Before(ActionId::Turn(turn))) => format!("before prompt {turn}"),
        Some(CheckpointId::After(ActionId::Turn(turn))) => format!("after turn {turn}"),
        Some(CheckpointId::Before(action)) => format!("before {action}"),
        Some(CheckpointId::After(action)) => format!("after {action}"),
    }
}
