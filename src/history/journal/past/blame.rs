//! Finding the step that wrote each line of a file.
//!
//! The walk starts at the file as it is, and goes back through its lineage. A line that one revision's
//! diff adds is that revision's, and every other line is followed to its place in the older version.

use std::collections::HashMap;
use std::path::Path;

use super::pasted::{OpenLine, Pasted};
use super::{Delta, Revised, Steps};
use crate::history::journal::state::{Hash, Version};
use crate::history::journal::{Error, Journal, StepId};
use crate::project::TextFile;
use crate::project::diff::kept_lines;

/// How many bytes of older versions are read at a time.
const READ_AHEAD: usize = 256 << 10;

/// A walk that is under way.
struct Walk<'a> {
    journal: &'a Journal,
    /// The version that the walk has reached.
    text: TextFile,
    /// The lines of `text` that have no author yet, in order.
    open: Vec<OpenLine>,
    pasted: Pasted,
    authors: Vec<Option<StepId>>,
    /// The content of the next few versions.
    ahead: HashMap<Hash, Vec<u8>>,
}

impl Journal {
    /// For each line of `text`, which is what `path` holds now, the step that wrote it. `None` stands
    /// for a line that no agent is known to have written. `found` is told of each author at once.
    pub fn blame(
        &self,
        steps: &Steps,
        path: &Path,
        text: &TextFile,
        found: impl Fn(StepId),
    ) -> Result<Vec<Option<StepId>>, Error> {
        let count = crate::project::lines(text.body()).count();
        let open = (0..count).map(|line| (line, line)).collect();
        let (text, authors, ahead) = (text.clone(), vec![None; count], HashMap::new());
        let mut walk =
            Walk { journal: self, text, open, pasted: Pasted::default(), authors, ahead };
        let past = self.past_of(steps.clone(), path)?;
        let mut lineage = past.lineage(path)?;
        // The file may have been saved since the caller read it.
        if let Some(Revised { delta, .. }) = lineage.last() {
            walk.go_back(&delta.path, &delta.to, None)?;
        }
        while let Some(revised) = lineage.pop().filter(|_| !walk.is_done()) {
            walk.read_ahead(&revised, &lineage)?;
            let open_before = walk.open.len();
            let author = revised.is_written().then_some(revised.revision.step);
            let Revised { revision, delta: Delta { path, from, to, .. }, .. } = revised;
            // A file that an undo, a stash or a switch of branch has brought back keeps its authors.
            let is_same = |it: &Revised| it.delta.from.state.hash() == to.state.hash();
            if author.is_none()
                && let Some(left) = lineage.iter().rposition(is_same)
                && !walk.has_pasted_from(&path, &from)?
            {
                lineage.truncate(left);
            } else if !from.state.is_leaf()
                && let Some((source, _)) =
                    past.renames(revision)?.iter().find(|(_, new)| **new == path)
            {
                lineage = self.past_of(steps.clone(), source)?.lineage(source)?;
                lineage.retain(|it| it.revision <= revision);
                let removal = lineage.pop_if(|it| it.revision == revision);
                walk.go_back(source, &removal.map_or(from, |it| it.delta.from), author)?;
            } else {
                walk.go_back(&path, &from, author)?;
            }
            if let Some(author) = author.filter(|_| walk.open.len() < open_before) {
                found(author);
            }
        }
        Ok(walk.authors)
    }
}

impl Walk<'_> {
    fn is_done(&self) -> bool {
        self.open.is_empty() && self.pasted.is_empty()
    }

    /// Whether the user has since put back lines that `older` has, and the present version lacks.
    fn has_pasted_from(&self, path: &Path, older: &Version) -> Result<bool, Error> {
        Ok(self.read(path, older)?.is_some_and(|it| self.pasted.has_any_removed(&it, &self.text)))
    }

    /// Reads the version before `next` together with the `older` ones, unless it has been read.
    fn read_ahead(&mut self, next: &Revised, older: &[Revised]) -> Result<(), Error> {
        let hash = |it: &Revised| it.delta.from.state.hash();
        if hash(next).is_some_and(|next| !self.ahead.contains_key(&next)) {
            let hashes = [next].into_iter().chain(older.iter().rev()).filter_map(hash);
            self.ahead = self.journal.store.unchecked_blobs(hashes, READ_AHEAD)?;
        }
        Ok(())
    }

    /// The text of a version, which is empty for anything but a text file. `None` if it has no copy.
    fn read(&self, path: &Path, version: &Version) -> Result<Option<TextFile>, Error> {
        let decode = |bytes: &[u8]| TextFile::decode(bytes).unwrap_or_default();
        let Some(hash) = version.state.hash() else {
            return Ok(version.state.is_known().then(TextFile::default));
        };
        if let Some(bytes) = self.ahead.get(&hash) {
            return Ok(Some(decode(bytes)));
        }
        match self.journal.load(path, version) {
            Err(Error::MissingCopy(_) | Error::Stale(_)) => Ok(None),
            loaded => Ok(loaded?.as_deref().map(decode)),
        }
    }

    /// Moves to the `older` version of `path`, and gives the lines that it lacks to `author`. If that
    /// version has no copy, nothing can be said of any line that is left.
    fn go_back(
        &mut self,
        path: &Path,
        older: &Version,
        author: Option<StepId>,
    ) -> Result<(), Error> {
        let Some(older) = self.read(path, older)? else {
            (self.open, self.pasted) = Default::default();
            return Ok(());
        };
        let (kept, mut added) = (kept_lines(older.body(), self.text.body()), Vec::new());
        let mut runs = kept.iter().peekable();
        self.open.retain_mut(|(place, line)| {
            while runs.next_if(|run| run.new.end <= *place).is_some() {}
            let run = runs.peek().filter(|run| run.new.contains(place));
            match run {
                Some(run) => *place = run.old.start + (*place - run.new.start),
                None => added.push((*place, *line)),
            }
            run.is_some()
        });
        if author.is_some() {
            added.iter().for_each(|&(_, line)| self.authors[line] = author);
        } else {
            self.open.extend(self.pasted.go_back([&older, &self.text], &kept, &added));
            self.open.sort_unstable();
        }
        self.text = older;
        Ok(())
    }
}
