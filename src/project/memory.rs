//! A project's instructions for agents: `AGENTS.md` or `CLAUDE.md`, and the notes in
//! `.belay/memory.md`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Project, ProjectPath, TextFile, read_file, read_text_lf};
use crate::util::text;

const MEMORY: &str = ".belay/memory.md";
/// How many bytes of one file are sent to a model at most.
const MAX_INSTRUCTIONS: usize = 32 << 10;

impl Project {
    /// The `AGENTS.md` of a folder, or else its `CLAUDE.md`.
    pub fn instructions_in(&self, folder: &Path) -> Option<(PathBuf, String)> {
        let read = |name| Some((folder.join(name), self.read_instructions(&folder.join(name))?));
        ["AGENTS.md", "CLAUDE.md"].into_iter().find_map(read)
    }

    /// The folders from just below the root down to `folder`, each of which may have instructions.
    pub fn nested_folders<'a>(&self, folder: &'a Path) -> Vec<&'a Path> {
        let below_root = |path: &&Path| path.starts_with(self.root()) && *path != self.root();
        let mut folders: Vec<_> = folder.ancestors().take_while(below_root).collect();
        folders.reverse();
        folders
    }

    /// The file that gets new notes. All checkouts of a repository share it.
    pub fn memory_file(&self) -> PathBuf {
        self.main_root().join(MEMORY)
    }

    /// The notes in [`Self::memory_file`], and then those that only this checkout's own file has.
    pub fn memory(&self) -> Option<String> {
        let shared = self.read_instructions(&self.memory_file());
        let own = self.read_instructions(&self.root().join(MEMORY));
        let (Some(shared), Some(own)) = (&shared, &own) else { return shared.or(own) };
        let more = own.lines().filter(|line| !shared.lines().any(|known| known == *line));
        Some(more.fold(shared.clone(), |all, line| all + "\n" + line))
    }

    /// Prepares adding `note` to the memory file, without writing. Returns the file's path, its
    /// current content if it exists, and its new content.
    pub fn memory_with(&self, note: &str) -> Result<(ProjectPath, Option<Vec<u8>>, Vec<u8>)> {
        ensure!(!note.trim().is_empty(), "the note is empty");
        let path = self.resolve(self.memory_file())?;
        let before = read_file(&path).context("cannot read .belay/memory.md")?;
        let file = TextFile::decode(before.as_deref().unwrap_or_default())
            .context(".belay/memory.md is not text")?;
        let ending = if file.text().contains("\r\n") { "\r\n" } else { "\n" };
        let gap = if file.body().is_empty() || file.body().ends_with(b"\n") { "" } else { ending };
        let item = note.trim().lines().collect::<Vec<_>>().join(&format!("{ending}  "));
        let body = [file.body(), format!("{gap}- {item}{ending}").as_bytes()].concat();
        ensure!(
            body.len() <= MAX_INSTRUCTIONS,
            ".belay/memory.md is full, at 32 KB. Remove what is out of date"
        );
        Ok((path, before, file.with_body(body).encode()))
    }

    fn read_instructions(&self, path: &Path) -> Option<String> {
        let whole = read_text_lf(&self.resolve(path).ok()?).ok()?;
        let whole = whole.trim();
        let more = if whole.len() > MAX_INSTRUCTIONS {
            "\n[Cut at 32 KB: read the file for the rest]"
        } else {
            ""
        };
        Some(format!("{}{more}", text::head(whole, MAX_INSTRUCTIONS)))
            .filter(|text| !text.is_empty())
    }
}
