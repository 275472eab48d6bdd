//! `belay memory`: showing the project's memory, or adding a note to it.

use anyhow::{Context, Result};

use crate::frontend::lines::json;
use crate::frontend::lines::terminal::{errln, outln};
use crate::host::Environment;
use crate::project;

/// Adds `note` to the project's memory, or prints the memory if `note` is empty.
pub fn run(Environment { project, .. }: &Environment, note: &str, as_json: bool) -> Result<()> {
    if !note.is_empty() {
        let (path, _, content) = project.memory_with(note)?;
        return project::write_file(&path, &content).context("cannot write .belay/memory.md");
    }
    match project.memory() {
        memory if as_json => {
            json::print(&serde_json::json!({ "path": project.memory_file(), "text": memory }))
        }
        Some(memory) => outln!("{memory}"),
        None => errln!("Nothing is remembered here yet. Add a note with: belay memory NOTE"),
    }
    Ok(())
}
