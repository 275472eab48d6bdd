//! Finding the step that wrote each line of a file.
//!
//! The walk starts at the file as it is, and goes back through its lineage. A line that one revision's
//! diff adds is that revision's, and every other line is followed to its place in the older version.

use std::path::Path;

use super::{Delta, Revised, Steps};
use crate::history::journal::state::Version;
use crate::history::journal::{Error, Journal, StepId};
use crate::project::TextFile;
use crate::project::diff::kept_lines;

/// A walk that is under way.
struct Walk<'a> {
    journal: &'a Journal,
    /// The version that the walk has reached.
    text: TextFile,
    /// The lines that have no author yet, in order. Each has its index in `text`, and in the file.
    open: Vec<(usize, usize)>,
    authors: Vec<Option<StepId>>,
}

impl Journal {
    /// For each line of `text`, which is what `path` holds now, the step that wrote it. `None` stands
    /// for a line that no agent is known to have written.
    pub fn blame(
        &self,
        steps: &Steps,
        path: &Path,
        text: &TextFile,
    ) -> Result<Vec<Option<StepId>>, Error> {
        let count = crate::project::lines(text.body()).count();
        let open = (0..count).map(|line| (line, line)).collect();
        let mut walk = Walk { journal: self, text: text.clone(), open, authors: vec![None; count] };
        let past = self.past_of(steps.clone(), path)?;
        let mut lineage = past.lineage(path)?;
        // The file may have been saved since the caller read it.
        if let Some(Revised { delta, .. }) = lineage.last() {
            walk.go_back(&delta.path, &delta.to, None)?;
        }
        while let Some(revised) = lineage.pop().filter(|_| !walk.open.is_empty()) {
            let author = revised.is_written().then_some(revised.revision.step);
            let Revised { revision, delta: Delta { path, from, to, .. }, .. } = revised;
            // A file that an undo, a stash or a switch of branch has brought back keeps its authors.
            let is_same = |it: &Revised| it.delta.from.state.hash() == to.state.hash();
            if author.is_none()
                && let Some(left) = lineage.iter().rposition(is_same)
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
        }
        Ok(walk.authors)
    }
}

impl Walk<'_> {
    /// Moves to the `older` version of `path`, and gives the lines that it lacks to `author`. If that
    /// version has no copy, nothing can be said of any line that is left.
    fn go_back(
        &mut self,
        path: &Path,
        older: &Version,
        author: Option<StepId>,
    ) -> Result<(), Error> {
        let bytes = match older.state.hash().map(|_| self.journal.load(path, older)) {
            None if older.state.is_known() => Some(Default::default()),
            None | Some(Err(Error::MissingCopy(_) | Error::Stale(_))) => None,
            Some(loaded) => loaded?,
        };
        let Some(bytes) = bytes else {
            self.open.clear();
            return Ok(());
        };
        let older = TextFile::decode(&bytes).unwrap_or_default();
        let mut kept = kept_lines(older.body(), self.text.body()).into_iter().peekable();
        self.open.retain_mut(|(place, line)| {
            while kept.next_if(|run| run.new.end <= *place).is_some() {}
            let run = kept.peek().filter(|run| run.new.contains(place));
            match run {
                Some(run) => *place = run.old.start + (*place - run.new.start),
                None => self.authors[*line] = author,
            }
            run.is_some()
        });
        self.text = older;
        Ok(())
    }
}
