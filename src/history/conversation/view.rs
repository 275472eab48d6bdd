//! What the model reads of a branch, once masking and compaction have had their say.

use std::sync::Arc;

use super::{Entry, FileRead, Node};
use crate::protocol::{Message, Reply, ToolResult};

/// Output of up to this many bytes is hardly longer than the note that would replace it.
const SHORT: usize = 200;
const MASK: &str = "[Removed to save room. Get it again if you need it, in small parts.]";

/// Positions are indices into the branch.
#[derive(Debug, Clone, Copy)]
pub struct View<'a> {
    pub branch: &'a [Node],
    /// The latest summary and the briefing that holds it, which stands for all before `start`.
    pub summary: Option<&'a str>,
    briefing: Option<&'a str>,
    pub start: usize,
    /// Output before this is masked.
    masked: usize,
    /// Replies before this were made for a history that has since changed.
    pub settled: usize,
}

impl<'a> View<'a> {
    pub(super) fn of(branch: &'a [Node]) -> Self {
        let mut view =
            Self { branch, summary: None, briefing: None, start: 0, masked: 0, settled: 0 };
        for (index, node) in branch.iter().enumerate() {
            match &node.entry {
                Entry::Masked { kept } => {
                    view.masked = view.masked.max(index.saturating_sub(*kept))
                }
                Entry::Compacted { summary, briefing, kept } => {
                    (view.summary, view.briefing) =
                        (Some(summary.as_str()), Some(briefing.as_str()));
                    view.start = index.saturating_sub(*kept);
                }
                _ => continue,
            }
            view.settled = index;
        }
        view
    }

    /// This view as it would be with the output before `index` masked.
    pub fn masked_before(self, index: usize) -> Self {
        Self { masked: self.masked.max(index), ..self }
    }

    pub fn messages(self) -> impl Iterator<Item = Arc<Message>> {
        let briefing = self.briefing.map(|text| Arc::new(Message::user(text)));
        let rest = (self.start..self.branch.len()).filter_map(move |index| self.message(index));
        briefing.into_iter().chain(rest)
    }

    pub fn message(self, index: usize) -> Option<Arc<Message>> {
        let is_masked = |output: &str| index < self.masked && output.len() > SHORT;
        Some(Arc::new(match &self.branch[index].entry {
            Entry::Result { result, .. } if is_masked(&result.output) => {
                let (id, ok) = (result.id.clone(), result.ok);
                Message::Tool(ToolResult { id, ok, output: MASK.to_owned(), truncated: None })
            }
            Entry::Mention { path, content, .. } if is_masked(content) => {
                Message::user(format!("The file {path}:\n{MASK}"))
            }
            // A signature covers the history that it was made for.
            Entry::Reply { reply, .. } if index < self.settled => {
                Message::Assistant(Reply { opaque: None, ..reply.clone() })
            }
            entry => return entry.message(),
        }))
    }

    /// The file content that is still before the model's eyes.
    pub fn file_reads(self) -> impl Iterator<Item = &'a FileRead> {
        let visible = self.branch.iter().enumerate().skip(self.start.max(self.masked));
        visible.flat_map(move |(index, node)| match &node.entry {
            // What an edit lets the model know rests on a read, which may be gone.
            Entry::Result { changed, .. } if index < self.settled && !changed.is_empty() => &[][..],
            Entry::Result { seen, .. } | Entry::Mention { seen, .. } => seen,
            _ => &[],
        })
    }
}
