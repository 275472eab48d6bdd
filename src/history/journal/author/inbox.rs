//! How one Belay tells the others what it changes, so that they do not attribute those changes to
//! their own commands.
//!
//! The project's lock does not hold back the user's `!` command, or a Belay that works in a
//! subfolder of the project. So each open step that scans a whole project has a file in the folder
//! `inboxes`. Every Belay appends its evidence to those files, as a line of JSON.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};

use super::Evidence;
use crate::config::create_private_folder;
use crate::history::journal::Journal;
use crate::history::journal::log::is_alive;

/// What a line of an inbox holds: the sender's folders, and its evidence.
type Message = (Vec<PathBuf>, Evidence);

/// The file in which an open step receives evidence. Dropping the `Inbox` removes the file. If the
/// file cannot be created, the step goes on with less evidence.
#[derive(Debug)]
pub struct Inbox {
    path: PathBuf,
}

impl Inbox {
    pub fn open(journal: &Journal) -> Self {
        let folder = journal.inboxes();
        let path = folder.join(format!("{}-{:x}", std::process::id(), fastrand::u64(..)));
        _ = create_private_folder(&folder).and_then(|()| File::create(&path));
        Self { path }
    }

    /// The evidence from senders whose folders are inside one of `roots`, or contain one.
    pub fn read(&self, roots: &[PathBuf]) -> Vec<Evidence> {
        let overlaps = |a: &PathBuf| roots.iter().any(|b| a.starts_with(b) || b.starts_with(a));
        let text = fs::read_to_string(&self.path).unwrap_or_default();
        let messages = text.lines().filter_map(|line| serde_json::from_str::<Message>(line).ok());
        messages.filter(|(theirs, _)| theirs.iter().any(overlaps)).map(|(_, it)| it).collect()
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

impl Journal {
    /// Sends `evidence` of work that this process has just done to the inbox of every open step.
    pub fn announce(&self, evidence: &Evidence) {
        self.announce_to_all_but(None, evidence);
    }

    pub(in crate::history::journal) fn announce_to_all_but(
        &self,
        own: Option<&Inbox>,
        evidence: &Evidence,
    ) {
        let inboxes = fs::read_dir(self.inboxes()).into_iter().flatten().flatten();
        for inbox in inboxes.map(|it| it.path()).filter(|it| own.is_none_or(|own| own.path != *it))
        {
            if !owner(&inbox).is_some_and(is_alive) {
                _ = fs::remove_file(inbox);
            } else if let Ok(line) = serde_json::to_string(&(self.project.roots(), evidence))
                && let Ok(mut file) = File::options().append(true).open(inbox)
            {
                _ = file.write_all((line + "\n").as_bytes());
            }
        }
    }

    fn inboxes(&self) -> PathBuf {
        self.store.stores().join("inboxes")
    }
}

fn owner(inbox: &Path) -> Option<i32> {
    inbox.file_name()?.to_str()?.split_once('-')?.0.parse().ok()
}
