//! The paths that may have changed, as a tree of names.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// What may have changed below one path. At the top, that path is the empty one.
#[derive(Debug)]
pub enum Suspects {
    /// These entries, each with what may have changed below it.
    Among(BTreeMap<OsString, Suspects>),
    Anything,
}

static NOTHING: Suspects = Suspects::Among(BTreeMap::new());

impl Default for Suspects {
    fn default() -> Self {
        Self::Among(BTreeMap::new())
    }
}

impl Suspects {
    /// Adds `path`, and so the folders above it.
    pub fn add(&mut self, path: &Path) {
        self.reach(path);
    }

    /// Adds `path` and all that is below it.
    pub fn add_tree(&mut self, path: &Path) {
        *self.reach(path) = Self::Anything;
    }

    fn reach(&mut self, path: &Path) -> &mut Self {
        path.iter().fold(self, |suspects, name| match suspects {
            Self::Among(entries) => entries.entry(name.to_owned()).or_default(),
            anything => anything,
        })
    }

    /// What may have changed below `path`, which is relative to this one.
    pub fn below(&self, path: impl AsRef<Path>) -> &Self {
        path.as_ref().iter().fold(self, |suspects, name| match suspects {
            Self::Among(entries) => entries.get(name).unwrap_or(&NOTHING),
            Self::Anything => suspects,
        })
    }

    /// Whether the entry `name` may have changed.
    pub fn has(&self, name: &OsStr) -> bool {
        match self {
            Self::Among(entries) => entries.contains_key(name),
            Self::Anything => true,
        }
    }
}
