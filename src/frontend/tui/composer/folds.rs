//! Large pastes, for which a label stands in the draft.

use crate::util::text;

const MAX_LINES: usize = 20;
const MAX_BYTES: usize = 4 << 10;

/// Each label with its text.
#[derive(Debug, Default)]
pub struct Folds(Vec<(String, String)>);

impl Folds {
    /// What to put in the draft for `text`.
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

    pub fn unfold(&self, draft: &str) -> String {
        let (mut whole, mut rest) = (String::new(), draft);
        // One pass, as a paste may itself hold what looks like a label.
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

    pub fn are_in(&self, draft: &str) -> bool {
        self.0.iter().any(|(label, _)| draft.contains(label))
    }

    /// Whether an edit changed part of a label, which then stands for nothing.
    pub fn are_spoilt(&self, before: &str, after: &str) -> bool {
        let same = |(a, b): &(u8, u8)| a == b;
        let start = before.bytes().zip(after.bytes()).take_while(same).count();
        let end =
            before.len() - before.bytes().rev().zip(after.bytes().rev()).take_while(same).count();
        let mut gone = self.0.iter().filter(|(label, _)| !after.contains(label));
        gone.any(|(label, _)| {
            before.find(label).is_some_and(|at| start > at || end < at + label.len())
        })
    }

    /// The length of the label with which `text` ends, if it does.
    pub fn ending(&self, text: &str) -> Option<usize> {
        self.0.iter().find(|(label, _)| text.ends_with(label)).map(|(label, _)| label.len())
    }
}
