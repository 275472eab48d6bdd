//! How one Belay tells the others what it changes, so that their commands are not blamed for it.
//!
//! The project's lock does not keep them apart if the change is the user's `!` command, or if one
//! Belay works in a folder of the other's project. So each open step of a whole project has a file
//! in the folder `inboxes`, to which every Belay appends its evidence, as a line of JSON.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};

use super::Evidence;
use crate::config::create_private_folder;
use crate::history::journal::Journal;
use crate::history::journal::log::is_alive;

/// What a line of an inbox holds: the sender's folders, and its evidence.
type Message = (Vec<PathBuf>, Evidence);

/// A step's file, which is removed when this is dropped. Without one, a step has just less evidence.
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

    /// The evidence of those who work in one of `roots`, or around one.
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
    /// Tells every step that is open elsewhere of work that has just been done here.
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
