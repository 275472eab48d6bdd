//! Following lines that the user has moved, or has taken out and put back later, as with a stash.

use std::collections::HashMap;
use std::ops::Range;

use crate::project::diff::{Edit, kept_lines};
use crate::project::{TextFile, lines, without_ending};

/// A line that has no author yet: its index in the version that blame has reached, and in the file.
pub type OpenLine = (usize, usize);

/// The runs of lines that the user has added, by their text. Each run has its open lines, which are
/// counted from its start.
#[derive(Default)]
pub struct Pasted(HashMap<Vec<u8>, Vec<OpenLine>>);

impl Pasted {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the edit from `older` to `newer` removed one of the runs.
    pub fn has_any_removed(&self, older: &TextFile, newer: &TextFile) -> bool {
        let removed = changed_runs(older, &kept_lines(older.body(), newer.body()), |run| &run.old);
        removed.iter().any(|(text, _)| self.0.contains_key(text))
    }

    /// Goes back over one edit by the user, which has `kept` some runs and `added` these open lines.
    /// Returns the open lines that it removed from `older`, and that came back then or later.
    pub fn go_back(
        &mut self,
        [older, newer]: [&TextFile; 2],
        kept: &[Edit],
        added: &[OpenLine],
    ) -> Vec<OpenLine> {
        for (text, place) in changed_runs(newer, kept, |run| &run.new) {
            let at = |line| added.partition_point(|&(index, _)| index < line);
            let open = &added[at(place.start)..at(place.end)];
            if !open.is_empty() {
                let from_start = open.iter().map(|&(index, line)| (index - place.start, line));
                self.0.entry(text).or_default().extend(from_start);
            }
        }
        let found =
            changed_runs(older, kept, |run| &run.old).into_iter().flat_map(|(text, place)| {
                let run = self.0.remove(&text).unwrap_or_default();
                run.into_iter().map(move |(index, line)| (place.start + index, line))
            });
        found.collect()
    }
}

/// The text and the place of each run between the `kept` ones, without the blank lines around it. A run
/// of only punctuation could come from anywhere, and is left out.
fn changed_runs(
    text: &TextFile,
    kept: &[Edit],
    side: impl Fn(&Edit) -> &Range<usize>,
) -> Vec<(Vec<u8>, Range<usize>)> {
    let all = Vec::from_iter(lines(text.body()).map(without_ending));
    let run = |pair: &[Edit]| {
        let between = side(&pair[0]).end..side(&pair[1]).start;
        let is_filled = |&line: &usize| !all[line].trim_ascii().is_empty();
        let place = between.clone().find(is_filled)?..between.rev().find(is_filled)? + 1;
        let text = all[place.clone()].join(&b'\n');
        String::from_utf8_lossy(&text).contains(char::is_alphanumeric).then_some((text, place))
    };
    kept.windows(2).filter_map(run).collect()
}
