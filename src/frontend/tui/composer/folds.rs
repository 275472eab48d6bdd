//! Folded pastes. A short label such as `[Paste 1: 30 lines]` stands for a large paste in the
//! draft, and is replaced with the pasted text when the draft is sent.

use std::ops::Range;

use crate::util::text;

const MAX_LINES: usize = 20;
const MAX_BYTES: usize = 4 << 10;

/// The folded pastes of one draft, each as its label and its text. A paste stays here after its
/// label is deleted, since undo or yank may bring the label back.
#[derive(Debug, Default)]
pub struct Folds(Vec<(String, String)>);

impl Folds {
    /// Returns what to put in the draft: a new label if `text` is large, else `text` itself.
    pub fn fold(&mut self, text: String) -> String {
        let size = match text.lines().count() {
            lines if lines > MAX_LINES => text::count(lines, "line"),
            _ if text.len() > MAX_BYTES => text::bytes(text.len() as u64),
            _ => return text,
        };
        let label = format!("[Paste {}: {size}]", self.0.len() + 1);
        self.0.push((label.clone(), text));
        label
    }

    /// Replaces each label in `draft` with its pasted text.
    pub fn unfold(&self, draft: &str) -> String {
        let (mut whole, mut rest) = (String::new(), draft);
        // Pasted text is never searched, as it may itself hold what looks like a label.
        while let Some((at, (label, text))) =
            self.0.iter().filter_map(|fold| Some((rest.find(&fold.0)?, fold))).min()
        {
            whole.extend([rest.split_at(at).0, text]);
            rest = rest.split_at(at + label.len()).1;
        }
        whole + rest
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `draft` holds any label.
    pub fn are_in(&self, draft: &str) -> bool {
        self.0.iter().any(|(label, _)| draft.contains(label))
    }

    /// Widens `range` of `draft` so that neither of its ends is inside a label.
    pub fn widen_to_labels(&self, draft: &str, mut range: Range<usize>) -> Range<usize> {
        for (start, label) in self.0.iter().flat_map(|(label, _)| draft.match_indices(label)) {
            let end = start + label.len();
            if range.start < end && start < range.end {
                range = range.start.min(start)..range.end.max(end);
            }
        }
        range
    }

    /// The length of the label with which `text` ends, or 0.
    pub fn trailing_label_length(&self, text: &str) -> usize {
        self.0.iter().find(|(label, _)| text.ends_with(label)).map_or(0, |(label, _)| label.len())
    }
}
