//! Recognising the secrets that [`Project::is_secret`] does not name: ignored files with
//! suspicious names, the targets of links with sensitive names, and copies of other secrets.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::snapshot::{Entry, Rare, Snapshot};
use crate::project::{Project, is_suspected};

/// The largest file that counts as a secret because of a suspicious name. A larger file is more
/// likely data.
const LARGEST_BY_NAME: u64 = 1 << 20;
/// The length of the shortest secret that is searched for in other files. A shorter one would match
/// by chance.
const SHORTEST: usize = 8;

/// Whether the file's name suggests a secret. That counts only for a file which git ignores.
pub fn is_suggested(entry: &Entry) -> bool {
    entry.stamp.size <= LARGEST_BY_NAME && is_suspected(entry.name.as_ref())
}

/// The files to which a link with the name of a secret leads.
pub fn linked(project: &Project, snapshot: &Snapshot) -> HashSet<PathBuf> {
    let links = snapshot.find_rare(Rare::Link).map(|(path, ..)| path);
    links.filter(|it| project.is_secret(it)).filter_map(|it| it.canonicalize().ok()).collect()
}

/// The contents of secrets, by which their copies are recognised.
pub struct Known(Vec<Arc<[u8]>>);

impl Known {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut known = Self(Vec::new());
        let secrets = snapshot.find_rare(Rare::Secret);
        secrets.filter_map(|(.., it)| it.secret_content()).for_each(|it| known.add(it));
        known
    }

    pub fn add(&mut self, content: &Arc<[u8]>) {
        if content.len() >= SHORTEST {
            self.0.push(content.clone());
        }
    }

    /// Whether the content `new` contains a whole secret that the file's `old` content did not. A
    /// file that already contained the secret is more likely its template, as `.env.example` is.
    pub fn is_gained(&self, new: &[u8], old: impl Fn() -> Option<Vec<u8>>) -> bool {
        let holds = |bytes: &[u8], secret: &[u8]| memchr::memmem::find(bytes, secret).is_some();
        self.0.iter().any(|it| holds(new, it) && old().is_none_or(|old| !holds(&old, it)))
    }
}
