//! Finding the file that was meant by a path that does not exist.

use std::path::{Path, PathBuf};

use super::Project;
use crate::util::text;

/// How many entries are looked at for a suggestion.
const MAX_SEARCHED: usize = 20_000;
const MAX_SUGGESTED: usize = 3;

impl Project {
    /// `path` as it is spelt on disk, where a name differs from the given one only in ways that do
    /// not show. For example, macOS puts a narrow space before "PM" in the name of a screenshot.
    pub fn respell(&self, path: &str) -> PathBuf {
        let mut spelt = PathBuf::new();
        for name in Path::new(path) {
            let folder = self.cwd().join(&spelt);
            let twin = || {
                let plain = text::plain(name.to_str()?);
                let names = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name());
                let mut twins =
                    names.filter(|it| it.to_str().is_some_and(|it| text::plain(it) == plain));
                twins.next().filter(|_| twins.next().is_none())
            };
            let is_missing = folder.join(name).symlink_metadata().is_err();
            spelt.push(is_missing.then(twin).flatten().as_deref().unwrap_or(name));
        }
        spelt
    }

    /// The paths that may have been meant by `path`: those of the same name in other folders, since
    /// models often invent leading folders, or else those whose name is nearly the same.
    pub fn suggestions(&self, path: &str) -> Vec<String> {
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let wanted = name(path.as_ref());
        let entries = self.walk(self.root()).build().take(MAX_SEARCHED).flatten().skip(1);
        let distance = |entry: &Path| strsim::osa_distance(&name(entry), &wanted);
        let scored = entries.map(|entry| (distance(entry.path()), entry.into_path()));
        let mut near =
            Vec::from_iter(scored.filter(|&(distance, _)| distance <= (wanted.len() / 5).min(3)));
        near.sort();
        let nearest = near.iter().take_while(|(distance, _)| *distance == near[0].0);
        nearest.take(MAX_SUGGESTED).map(|(_, path)| self.display(path)).collect()
    }
}
