//! Which content the model has seen, so that it cannot replace what it has not.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use sha1::{Digest, Sha1};

use crate::history::conversation::FileRead;

/// For each file, the version that the model saw last, and which of its lines.
#[derive(Debug, Clone, Default)]
pub struct ReadTracker(HashMap<String, (String, Vec<Range<usize>>)>);

/// A sighting of `lines` of a file that holds `content`.
pub fn file_read(path: &Path, content: &[u8], lines: Range<usize>) -> FileRead {
    FileRead { path: path.to_string_lossy().into_owned(), hash: hash(content), lines }
}

/// A sighting of every line.
pub fn whole_file_read(path: &Path, content: &[u8]) -> FileRead {
    file_read(path, content, 0..usize::MAX)
}

impl ReadTracker {
    pub fn learn(&mut self, seen: &FileRead) {
        let (hash, ranges) = self.0.entry(seen.path.clone()).or_default();
        if *hash != seen.hash {
            (*hash, *ranges) = (seen.hash.clone(), Vec::new());
        }
        ranges.push(seen.lines.clone());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup();
    }

    /// The first line of this content that the model has not seen, counted from 0.
    /// A sighting that reached the end of the file ends at `usize::MAX`.
    pub(super) fn first_unseen(&self, path: &Path, content: &[u8]) -> Option<usize> {
        let known = self.0.get(&*path.to_string_lossy()).filter(|(seen, _)| *seen == hash(content));
        let reach = |reach: usize, range: &Range<usize>| {
            if range.start <= reach { reach.max(range.end) } else { reach }
        };
        Some(known.map_or(0, |(_, ranges)| ranges.iter().fold(0, reach)))
            .filter(|&n| n < usize::MAX)
    }
}

fn hash(content: &[u8]) -> String {
    format!("{:x}", Sha1::digest(content))
}
