//! Telling which files are secrets, beside those whose names are closed to the agent.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::snapshot::{Entry, Snapshot};
use super::state::State;
use crate::project::{Project, is_suspected};

/// A larger file with such a name is more likely data.
const LARGEST_BY_NAME: u64 = 1 << 20;
/// A shorter secret turns up in other files by chance.
const SHORTEST: usize = 8;

/// Whether the file's name suggests a secret. That counts only for a file which git ignores.
pub fn is_suggested(entry: &Entry) -> bool {
    entry.stamp.size <= LARGEST_BY_NAME && is_suspected(entry.name.as_ref())
}

/// The files to which a link with the name of a secret leads.
pub fn linked(project: &Project, snapshot: &Snapshot) -> HashSet<PathBuf> {
    let links = snapshot.entries().filter(|(.., entry)| matches!(entry.state, State::Link(_)));
    let links = links.map(|(folder, _, entry)| folder.join(&entry.name));
    links.filter(|it| project.is_sensitive(it)).filter_map(|it| it.canonicalize().ok()).collect()
}

/// The contents of secrets, by which their copies are recognised.
pub struct Known(Vec<Arc<[u8]>>);

impl Known {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut known = Self(Vec::new());
        snapshot.entries().filter_map(|(.., it)| it.secret_content()).for_each(|it| known.add(it));
        known
    }

    pub fn add(&mut self, content: &Arc<[u8]>) {
        if content.len() >= SHORTEST {
            self.0.push(content.clone());
        }
    }

    /// Whether `new` holds the whole of a secret that the file's `old` content did not. A file that
    /// did is rather the secret's template, as `.env.example` is.
    pub fn is_gained(&self, new: &[u8], old: impl Fn() -> Option<Vec<u8>>) -> bool {
        let holds = |bytes: &[u8], secret: &[u8]| memchr::memmem::find(bytes, secret).is_some();
        self.0.iter().any(|it| holds(new, it) && old().is_none_or(|old| !holds(&old, it)))
    }
}
