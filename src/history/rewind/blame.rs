//! Why each line of a file is there.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Attribution, Attributor, History};
use crate::history::conversation;
use crate::history::journal::Mark;
use crate::project::{TextFile, read_file};

/// The lines of a file, each with the step that wrote it.
#[derive(Debug, Default)]
pub struct Blame {
    /// Each line without its ending. The step is `None` if no agent is known to have written it.
    pub lines: Vec<(String, Option<Arc<Attribution>>)>,
    /// Names the evicted steps, if some line may be theirs.
    pub caveat: Option<String>,
    /// When the file was read, in seconds since 1970.
    pub time: i64,
}

impl History {
    /// Blames the file that the user has named `given`.
    pub fn blame(&self, given: &Path) -> Result<Blame> {
        let path = self.project.resolve(given)?;
        let read = || {
            TextFile::decode(&read_file(&path)?.context("it does not exist")?)
                .context("it is a binary file")
        };
        let text =
            read().with_context(|| format!("cannot blame {}", self.project.printable(&path)))?;
        let steps = self.journal.numbered_steps()?;
        let mut authors = self.journal.blame(&steps, &path, &text)?;
        // The user may have renamed the file since the last scan.
        if authors.iter().all(Option::is_none) && !steps.all().is_empty() {
            self.journal.note_edits()?;
            authors = self.journal.blame(&steps, &path, &text)?;
        }

        let (mut attributor, mut known) = (Attributor::new(self), HashMap::new());
        let mut blame = Blame { time: conversation::now(), ..Blame::default() };
        for (line, author) in text.text().lines().zip(authors) {
            let attribution = match author.and_then(|id| steps.get(id)) {
                None => None,
                Some(step) => Some(Arc::clone(match known.entry(step.id) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(Arc::new(attributor.attribute(step)?)),
                })),
            };
            blame.lines.push((line.to_owned(), attribution));
        }
        if blame.lines.iter().any(|(_, author)| author.is_none()) {
            blame.caveat = attributor.describe_evicted(&steps, Mark::default())?;
        }
        Ok(blame)
    }
}
