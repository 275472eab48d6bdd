//! Which file content the model has seen, so that it cannot overwrite what it has not.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

/// Part of one version of a file that the model has been shown. It is stored with the conversation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRead {
    pub path: String,
    /// The hash of the whole file at the time.
    pub hash: String,
    /// The lines, counted from 0. A read that reached the end of the file ends at `usize::MAX`.
    pub lines: Range<usize>,
}

/// For each file, the version that the model saw last, and which of that version's lines.
#[derive(Debug, Clone, Default)]
pub struct ReadTracker(HashMap<String, (String, Vec<Range<usize>>)>);

impl FileRead {
    /// A read of `lines` of a file that holds `content`.
    pub fn new(path: &Path, content: &[u8], lines: Range<usize>) -> Self {
        Self { path: path.to_string_lossy().into_owned(), hash: hash(content), lines }
    }

    pub fn whole(path: &Path, content: &[u8]) -> Self {
        Self::new(path, content, 0..usize::MAX)
    }
}

impl ReadTracker {
    /// Adds a read. One of another version makes the earlier reads of that file void.
    pub(super) fn add(&mut self, read: &FileRead) {
        let (hash, ranges) = self.0.entry(read.path.clone()).or_default();
        if *hash != read.hash {
            (*hash, *ranges) = (read.hash.clone(), Vec::new());
        }
        ranges.push(read.lines.clone());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup();
    }

    /// The first line of `content` that the model has not seen, counted from 0. `None` if it has seen
    /// them all.
    pub fn first_unseen(&self, path: &Path, content: &[u8]) -> Option<usize> {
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
