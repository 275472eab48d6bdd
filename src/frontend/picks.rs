//! Turning the hunks that the user has ticked in a landing into what the agent is told.

use crate::project::diff::Diff;
use crate::protocol::{ChangeKind, OfferedFile, Part, Pick};

/// Whether single hunks of `file` can land. If not, it lands whole or not at all.
pub fn is_divisible(file: &OfferedFile) -> bool {
    file.kind == ChangeKind::Modified && file.caveat.is_none()
}

/// The pick of the `ticked` hunks of `file`, which is in the offer at the index `offer` and whose
/// changes are `diff`. `None` if none is ticked.
pub fn pick(offer: usize, file: &OfferedFile, diff: &Diff, ticked: &[bool]) -> Option<Pick> {
    let part =
        || Part { hunks: ticked.to_vec(), content: diff.applying(|hunk| ticked[hunk]).into() };
    let overlaps = file.overlapping.is_empty()
        || file.overlapping.iter().any(|&hunk| ticked.get(hunk) == Some(&true));
    ticked.contains(&true).then(|| Pick {
        offer,
        name: file.name.clone(),
        part: ticked.contains(&false).then(part),
        overrides: file.obstacle.is_some() && overlaps,
    })
}
