//! Hiding secrets in what git prints of a file.
//!
//! A hunk or a blame may hold only the middle of a private key, which nothing in it gives away. So
//! secrets are found in whole files, and their lines are then recognised wherever they are printed.

use std::collections::HashMap;

use memchr::memmem;

use crate::project::{lines, without_ending};
use crate::secrets::{MARKER, Redactor};
use crate::util::parallel;

/// The lines of some files that hold a secret, each with what is shown in its place.
#[derive(Default)]
pub struct SecretLines(HashMap<Vec<u8>, Vec<u8>>);

impl SecretLines {
    pub fn in_file(content: &[u8], redactor: &Redactor) -> Self {
        let secrets = redactor.secrets_in(content);
        let (mut found, mut start) = (HashMap::new(), 0);
        for whole in lines(content) {
            let (line, mut shown, mut copied) = (without_ending(whole), Vec::new(), start);
            let (end, first) = (start + line.len(), secrets.partition_point(|it| it.end <= start));
            for secret in secrets[first..].iter().take_while(|it| it.start < end) {
                shown.extend(
                    [&content[copied..secret.start.max(start)], MARKER.as_bytes()].concat(),
                );
                copied = secret.end.min(end);
            }
            if copied > start {
                shown.extend(&content[copied..end]);
                redactor.adopt_markers(&String::from_utf8_lossy(&shown));
                found.insert(line.to_vec(), shown);
            }
            start += whole.len();
        }
        Self(found)
    }

    /// Those of the blobs that `patch` shows a part of. `read` gives the content for an id, which it
    /// cannot for a version that is only on disk.
    pub fn behind(
        patch: &[u8],
        read: impl Fn(&str) -> Option<Vec<u8>> + Sync,
        redactor: &Redactor,
    ) -> Self {
        let (patch, mut ids) = (String::from_utf8_lossy(patch), Vec::new());
        let rows = Vec::from_iter(patch.lines());
        for pair in rows.windows(2).filter(|pair| pair[1].starts_with("--- ")) {
            let versions = pair[0].strip_prefix("index ").and_then(|it| it.split(' ').next());
            let all = versions.unwrap_or_default().split(['.', ',']);
            ids.extend(all.filter(|id| !id.trim_matches('0').is_empty()));
        }
        let found = parallel::filter_map(&ids, |id| Some(Self::in_file(&read(id)?, redactor)));
        Self(found.into_iter().flat_map(|it| it.0).collect())
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Whether one of these lines is not in the content that `old` gives.
    pub fn has_new(mut self, old: impl FnOnce() -> Vec<u8>) -> bool {
        if !self.0.is_empty() {
            lines(&old()).for_each(|line| _ = self.0.remove(without_ending(line)));
        }
        !self.0.is_empty()
    }

    /// A `line` without its ending, as it may be shown.
    pub fn redact<'a>(&'a self, line: &'a [u8]) -> &'a [u8] {
        self.0.get(line).map_or(line, Vec::as_slice)
    }

    pub fn redact_patch(&self, patch: &[u8]) -> Vec<u8> {
        // A line has one sign for each version that it is compared with.
        let (mut shown, mut signs) = (Vec::new(), 1);
        for whole in lines(patch) {
            let row = without_ending(whole);
            if row.starts_with(b"@@") {
                signs = row.iter().take_while(|&&byte| byte == b'@').count() - 1;
                shown.extend(self.redact_header(row));
            } else if let Some((sign @ [b' ' | b'+' | b'-', ..], line)) =
                row.split_at_checked(signs)
            {
                shown.extend([sign, self.redact(line)].concat());
            } else {
                signs = if row.starts_with(b"diff ") { 1 } else { signs };
                shown.extend(row);
            }
            shown.extend(&whole[row.len()..]);
        }
        shown
    }

    /// Git ends a hunk's header with a part of some line above the hunk, which may be a secret's.
    fn redact_header<'a>(&self, header: &'a [u8]) -> &'a [u8] {
        let end = memmem::find(header, b" @")
            .and_then(|at| Some(at + 1 + header[at + 1..].iter().position(|&byte| byte == b' ')?));
        let is_secret = |&end: &usize| {
            self.0.keys().any(|line| memmem::find(line, header[end..].trim_ascii()).is_some())
        };
        end.filter(is_secret).map_or(header, |end| &header[..end])
    }
}
