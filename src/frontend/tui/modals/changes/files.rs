//! Which changes the modal shows, and loading them with their staging and their findings.

use anyhow::Result;

use super::comments::Anchor;
use crate::frontend::tui::diff::FileView;
use crate::history::reader::{Reader, Span, Staging};
use crate::protocol::{Comparison, Findings};
use crate::util::text;

/// Which changes are shown.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Extent {
    /// What the agent has changed, and nobody has committed.
    Agent(Span),
    /// What git sees, whoever changed it.
    Git(Comparison),
}

impl Default for Extent {
    fn default() -> Self {
        Self::Agent(Span::Conversation)
    }
}

impl Extent {
    pub fn name(&self) -> String {
        match self {
            Self::Agent(Span::Turn) => "this turn".to_owned(),
            Self::Agent(Span::Conversation) => "conversation".to_owned(),
            Self::Git(Comparison::Uncommitted) => "against HEAD".to_owned(),
            Self::Git(Comparison::Staged) => "staged".to_owned(),
            Self::Git(Comparison::Base(base)) => format!("against {}", text::one_line(base, 20)),
            Self::Git(Comparison::Commit(commit)) => {
                format!("commit {}", text::one_line(commit, 12))
            }
        }
    }

    /// Whether the new side of the diffs is the files on disk.
    pub fn is_on_disk(&self) -> bool {
        !matches!(self, Self::Git(Comparison::Staged | Comparison::Commit(_)))
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        if let Self::Git(comparison) = self { Some(comparison) } else { None }
    }
}

/// One file in the modal.
pub struct File {
    pub shown: FileView,
    /// The name that it was renamed from.
    pub source: Option<String>,
    /// `None` if git has nothing of it to stage or unstage.
    pub staging: Option<Staging>,
    /// Where the reviewer's findings are in it.
    pub anchors: Vec<Anchor>,
}

/// The files of one extent.
#[derive(Default)]
pub struct Loaded {
    pub files: Vec<File>,
    /// Whether anything is staged, in these files or in others.
    pub has_staged: bool,
}

/// Loads the files of `extent`. If `findings` are of the same changes, every line that they are on
/// is shown, even in a file that has not changed.
pub fn load(
    reader: &Reader,
    conversation: &str,
    extent: &Extent,
    findings: &Findings,
) -> Result<Loaded> {
    let (mut changes, comparer) = match extent {
        Extent::Agent(span) => (reader.changes(conversation, *span)?, reader.comparer().ok()),
        Extent::Git(comparison) => {
            let comparer = reader.comparer()?;
            (comparer.compare(comparison)?.files, Some(comparer))
        }
    };
    let is_reviewed = extent.comparison() == Some(&findings.comparison);
    for finding in findings.items.iter().filter(|_| is_reviewed) {
        if changes.iter().all(|changed| changed.path != finding.path) {
            let unchanged =
                comparer.as_ref().map(|it| it.unchanged(&findings.comparison, &finding.path));
            changes.extend(unchanged.flatten());
        }
    }
    let project = reader.project();
    let files = changes.into_iter().map(|changed| {
        let source = changed.source.as_ref().map(|path| project.printable(path));
        let mut shown = FileView::new(changed, project);
        let own = findings.items.iter().filter(|finding| finding.path == shown.changed.path);
        let anchors = Anchor::all(own.collect(), &mut shown.view.diff, is_reviewed);
        let staging = comparer
            .as_ref()
            .and_then(|it| it.staging(&shown.changed, &shown.view.diff, extent.comparison()));
        File { shown, source, staging, anchors }
    });
    Ok(Loaded { files: files.collect(), has_staged: comparer.is_some_and(|it| it.has_staged()) })
}
