//! Finding where the hunks of a patch belong in a file.

use std::ops::Range;

use super::indent::Reindent;
use super::{EditError, Edited, Replacement, nearest_lines, tokens};
use crate::project::diff::LineKind;
use crate::project::patch::Hunk;
use crate::project::{TextFile, lines, without_ending};
use crate::util::text;

impl TextFile {
    /// Applies the hunks of a patch. Only the lines that they remove and add change.
    ///
    /// As in Codex, a hunk goes to the first place after the previous one that has exactly its old
    /// lines. Failing that, it goes to the only place that has them apart from spacing and
    /// typographic punctuation, or to the only place earlier in the file.
    pub fn patch(&self, hunks: &[Hunk]) -> Result<Edited, EditError> {
        let file = Lines::of(self.body());
        let (mut replacements, mut next, mut anchors) = (Vec::new(), 0, &[][..]);
        for (number, hunk) in (1..).zip(hunks) {
            let place =
                file.locate(hunk, next, hunk.anchors == anchors).map_err(
                    |mismatch| match mismatch {
                        Mismatch::Missing(sought) => {
                            EditError::MissingHunk(number, nearest_lines(&self.text(), &sought))
                        }
                        Mismatch::NoAnchor(anchor) => EditError::MissingHunk(
                            number,
                            format!("No line has `{anchor}`, which its @@ quotes."),
                        ),
                        Mismatch::Ambiguous => EditError::AmbiguousHunk(number),
                    },
                )?;
            (next, anchors) = (place.end, &hunk.anchors);
            replacements.extend(file.replacements(hunk, place));
        }
        replacements.sort_by_key(|(range, _)| (range.start, range.end));
        if replacements.windows(2).any(|pair| pair[0].0.end > pair[1].0.start) {
            return Err(EditError::OverlappingHunks);
        }
        let mut added = hunks.iter().flat_map(|it| &it.lines).filter(|it| it.0 == LineKind::Added);
        added.try_for_each(|(_, line)| self.check_writable(line))?;
        Ok(self.replace(replacements))
    }
}

/// Why a hunk has no place.
enum Mismatch {
    /// The file lacks this text.
    Missing(String),
    NoAnchor(String),
    Ambiguous,
}

/// The body of a file as lines, which are counted from 0.
struct Lines<'a> {
    body: &'a [u8],
    /// Each line without its ending.
    bare: Vec<&'a [u8]>,
    /// The offset of each line, and lastly the length of the body.
    offsets: Vec<usize>,
}

impl<'a> Lines<'a> {
    fn of(body: &'a [u8]) -> Self {
        let mut offsets = vec![0];
        lines(body).for_each(|line| offsets.push(offsets[offsets.len() - 1] + line.len()));
        Self { body, bare: lines(body).map(without_ending).collect(), offsets }
    }

    /// The lines that stand for the old lines of `hunk`, if the previous hunk ended at `next`.
    /// `has_same_anchors` says whether that one quoted the same lines after `@@`.
    fn locate(
        &self,
        hunk: &Hunk,
        next: usize,
        has_same_anchors: bool,
    ) -> Result<Range<usize>, Mismatch> {
        let (mut old, count, mut anchored) = (hunk.old(), self.bare.len(), None);
        for anchor in &hunk.anchors {
            let found = self.find_anchor(anchor, anchored.map_or(next, |line| line + 1));
            // The hunk may be out of order, or be the second in one function.
            let found = found.or_else(|| self.find_anchor(anchor, anchored.unwrap_or(0)));
            anchored = Some(found.ok_or_else(|| Mismatch::NoAnchor((*anchor).to_owned()))?);
        }
        if old.is_empty() {
            let line = anchored.map(|line| line + 1).or(hunk.near).filter(|_| !hunk.ends_file);
            let line = line.unwrap_or(count).min(count);
            return Ok(line..line);
        }
        let earliest = anchored.unwrap_or(0);
        let expected = match (hunk.near, anchored) {
            (Some(near), _) => {
                let starts = self.bare.windows(old.len()).enumerate().skip(earliest);
                let exact =
                    starts.filter(|(_, lines)| lines.iter().zip(&old).all(|(a, b)| is_equal(a, b)));
                exact
                    .map(|(start, _)| start)
                    .min_by_key(|start| start.abs_diff(near))
                    .unwrap_or(next.max(earliest))
            }
            (None, Some(anchor)) if !has_same_anchors => anchor,
            (None, _) => next.max(earliest),
        };
        let mut start = self.find(&old, earliest, expected, hunk.ends_file)?;
        // Models take the file's final newline for one more, empty line.
        if start.is_none() && old.len() > 1 && hunk.lines.last() == Some(&(LineKind::Context, "")) {
            old.pop();
            start = self.find(&old, earliest, expected, hunk.ends_file)?;
        }
        let start = start.ok_or_else(|| Mismatch::Missing(old.join("\n")))?;
        Ok(start..start + old.len())
    }

    /// The first line from `from` on that is `anchor`, or else the first that contains it.
    fn find_anchor(&self, anchor: &str, from: usize) -> Option<usize> {
        let lines = || self.bare.iter().enumerate().skip(from);
        let equal = lines().find(|(_, line)| line.trim_ascii() == anchor.as_bytes());
        let containing =
            || lines().find(|(_, line)| memchr::memmem::find(line, anchor.as_bytes()).is_some());
        Some(equal.or_else(containing)?.0)
    }

    /// Where `old` starts: preferably from the line `expected` on, and never before `earliest`.
    fn find(
        &self,
        old: &[&str],
        earliest: usize,
        expected: usize,
        ends_file: bool,
    ) -> Result<Option<usize>, Mismatch> {
        let end = (self.bare.len() + 1).saturating_sub(old.len());
        let expected = if ends_file { end.saturating_sub(1) } else { expected.min(end) };
        let matches = |starts: Range<usize>, is_same: fn(&[u8], &str) -> bool| {
            starts.filter(move |&start| {
                self.bare[start..].iter().zip(old).all(|(a, b)| is_same(a, b))
            })
        };
        if let Some(start) = matches(expected..end, is_equal).next() {
            return Ok(Some(start));
        }
        for mut found in [
            matches(expected..end, is_alike),
            matches(earliest..expected, is_equal),
            matches(earliest..expected, is_alike),
        ] {
            match (found.next(), found.next()) {
                (None, _) => {}
                (only, None) => return Ok(only),
                _ => return Err(Mismatch::Ambiguous),
            }
        }
        Ok(None)
    }

    /// A replacement for each run of changed lines in `hunk`, whose old lines are at `place`.
    fn replacements(&self, hunk: &Hunk, place: Range<usize>) -> Vec<Replacement> {
        let (old, new, actual) = (hunk.old(), hunk.replacement(), &self.bare[place.clone()]);
        let old = &old[..actual.len()];
        let is_respaced =
            |(line, old): (&&[u8], &&str)| !old.trim().is_empty() && !is_equal(line, old);
        let new = match actual.iter().zip(old).any(is_respaced) {
            true => Reindent::new(old, actual, self.body).apply(&new),
            false => new.join("\n").into_bytes(),
        };
        let (mut new, mut line) = (new.split(|&byte| byte == b'\n'), place.start);
        let mut replacements = Vec::new();
        let is_context = |(kind, _): &(LineKind, &str)| *kind == LineKind::Context;
        for run in hunk.lines.chunk_by(|a, b| is_context(a) == is_context(b)) {
            let count_without = |kind| run.iter().filter(|line| line.0 != kind).count();
            let added = Vec::from_iter(new.by_ref().take(count_without(LineKind::Removed)));
            let removed = line..line + count_without(LineKind::Added);
            line = removed.end;
            if !is_context(&run[0]) {
                replacements.push(self.replacement(removed, &added));
            }
        }
        replacements
    }

    /// Puts `added` in place of the lines `removed`. A file without a final newline stays so.
    fn replacement(&self, removed: Range<usize>, added: &[&[u8]]) -> Replacement {
        let (mut start, end) = (self.offsets[removed.start], self.offsets[removed.end]);
        let mut text =
            Vec::from_iter(added.iter().flat_map(|line| line.iter().chain(b"\n")).copied());
        if end == self.body.len() && self.body.last().is_some_and(|&byte| byte != b'\n') {
            match (text.pop(), removed.start.checked_sub(1)) {
                (Some(feed), _) if removed.is_empty() => text.insert(0, feed),
                (None, Some(kept)) => start = self.offsets[kept] + self.bare[kept].len(),
                _ => {}
            }
        }
        (start..end, text)
    }
}

fn is_equal(line: &[u8], quoted: &str) -> bool {
    line == quoted.as_bytes()
}

/// Whether two lines differ at most in their spacing, or in the kind of dashes and quotes.
fn is_alike(line: &[u8], quoted: &str) -> bool {
    let plain = |text: &str| text::plain(text.trim());
    tokens(line).eq(tokens(quoted.as_bytes()))
        || (!line.is_ascii() && str::from_utf8(line).is_ok_and(|line| plain(line) == plain(quoted)))
}
