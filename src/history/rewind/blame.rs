//! Why each line of a file is there.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::{panic, thread};

use anyhow::{Context, Result};

use super::{Attribution, Attributor, History};
use crate::history::conversation;
use crate::history::journal::{Mark, Steps};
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
        let mut attributor = Attributor::new(self);
        let mut authors = self.authors(&steps, &path, &text, &mut attributor)?;
        // The user may have renamed the file since the last scan.
        if authors.iter().all(Option::is_none) && !steps.all().is_empty() {
            self.journal.note_edits()?;
            authors = self.authors(&steps, &path, &text, &mut attributor)?;
        }
        let lines = text.text().lines().map(str::to_owned).zip(authors).collect();
        let mut blame = Blame { lines, caveat: None, time: conversation::now() };
        if blame.lines.iter().any(|(_, author)| author.is_none()) {
            blame.caveat = attributor.describe_evicted(&steps, Mark::default())?;
        }
        Ok(blame)
    }

    /// The author of each line. Their conversations are read on a second thread, while the journal
    /// walks on through the file's past.
    fn authors(
        &self,
        steps: &Steps,
        path: &Path,
        text: &TextFile,
        attributor: &mut Attributor<'_>,
    ) -> Result<Vec<Option<Arc<Attribution>>>> {
        let (found, authors) = mpsc::channel();
        let attribute =
            |id| Ok((id, Arc::new(attributor.attribute(steps.get(id).context("no such step")?)?)));
        let (lines, known) = thread::scope(|scope| {
            let known = scope
                .spawn(|| authors.into_iter().map(attribute).collect::<Result<HashMap<_, _>>>());
            let lines = self.journal.blame(steps, path, text, move |id| _ = found.send(id));
            (lines, known.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
        });
        let (lines, known) = (lines?, known?);
        Ok(lines.into_iter().map(|author| known.get(&author?).cloned()).collect())
    }
}
