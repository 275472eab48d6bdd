//! Finding the agents' edits that the user has since undone, which must not be committed.
//!
//! An edit is undone if the user put its old lines back, as by dropping its hunk, or replaced its lines
//! with others that keep less than half of the words that it brought. An edit that the user has only
//! adjusted is committed as the agent made it.

use std::collections::HashSet;
use std::ops::Range;

use super::file::Change;
use crate::project::diff::{Diff, Edit};
use crate::project::{self, TextFile};

/// One run of changed lines, with their text.
struct Replacement {
    place: Edit,
    removed: Vec<String>,
    added: Vec<String>,
}

/// Takes the undone edits out of the agents' `changes`.
pub fn leave_out_undone_edits(changes: &mut [Change]) {
    // The user's later replacements. Their old lines are counted in the version that the loop has reached.
    let mut later = Vec::<Replacement>::new();
    for change in changes.iter_mut().rev() {
        if change.is_agents() && later.is_empty() {
            continue;
        }
        let Some((diff, edits)) = replacements(change) else {
            later.clear();
            continue;
        };
        if change.is_agents()
            && let Ok(Some(to)) = &mut change.to
        {
            let kept = Vec::from_iter(edits.iter().filter(|it| !it.is_undone_by(&later)));
            to.bytes = diff.applying_edits(|edit| kept.iter().any(|it| it.place == *edit)).into();
            // An edit that stays may build on earlier ones, so those stay too.
            later.retain(|users| !kept.iter().any(|it| it.place.touches(&users.place.old)));
        }
        later.iter_mut().for_each(|it| it.place.old = place_before(&edits, &it.place.old));
        if !change.is_agents() {
            later.extend(edits);
        }
    }
}

/// `None` unless `change` edits a text file.
fn replacements(change: &Change) -> Option<(Diff, Vec<Replacement>)> {
    let (Ok(Some(from)), Ok(Some(to))) = (&change.from, &change.to) else { return None };
    let diff = Diff::new(Some(&from.bytes), Some(&to.bytes))?;
    let (from, to) = (TextFile::decode(&from.bytes)?, TextFile::decode(&to.bytes)?);
    let [old, new] = [&from, &to].map(|text| Vec::from_iter(project::lines(text.body())));
    let text =
        |lines: &[&[u8]]| lines.iter().map(|it| String::from_utf8_lossy(it).into()).collect();
    let replacement = |place: Edit| Replacement {
        removed: text(&old[place.old.clone()]),
        added: text(&new[place.new.clone()]),
        place,
    };
    let replacements = diff.edits().into_iter().map(replacement).collect();
    Some((diff, replacements))
}

impl Replacement {
    fn is_undone_by(&self, later: &[Self]) -> bool {
        let later = Vec::from_iter(later.iter().filter(|it| self.place.touches(&it.place.old)));
        let brought = &words(&self.added) - &words(&self.removed);
        if brought.is_empty() {
            let restores = |it: &&Self| {
                self.removed.iter().all(|line| it.added.contains(line))
                    && self.added.iter().all(|line| it.removed.contains(line))
            };
            return later.iter().any(restores);
        }
        let is_left = |number: &usize| !later.iter().any(|it| it.place.old.contains(number));
        let left = self.place.new.clone().zip(&self.added).filter(|(number, _)| is_left(number));
        let rewritten = words(later.iter().flat_map(|it| &it.added));
        brought.is_disjoint(&words(left.map(|(_, line)| line)))
            && 2 * brought.intersection(&rewritten).count() < brought.len()
    }
}

fn words<'a>(lines: impl IntoIterator<Item = &'a String>) -> HashSet<&'a str> {
    let pieces = lines.into_iter().flat_map(|line| line.split(|c: char| !c.is_alphanumeric()));
    pieces.filter(|word| !word.is_empty()).collect()
}

/// Where `lines` were before the `edits`. An end that lies in an edit moves to that edit's edge.
fn place_before(edits: &[Replacement], lines: &Range<usize>) -> Range<usize> {
    let last_before = |line| edits.iter().map(|it| &it.place).rfind(|it| it.new.start < line);
    let start = match last_before(lines.start + 1) {
        None => lines.start,
        Some(edit) if lines.start < edit.new.end => edit.old.start,
        Some(edit) => edit.old.end + (lines.start - edit.new.end),
    };
    let end = last_before(lines.end)
        .map_or(lines.end, |edit| edit.old.end + lines.end.saturating_sub(edit.new.end));
    start.min(end)..end
}
