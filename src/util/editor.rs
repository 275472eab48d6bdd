//! Handing the terminal to the user's editor.

use std::path::Path;

use anyhow::{Result, ensure};

/// Lets the user change `content`, in a private file with the same name.
pub fn edit(name: &str, content: &[u8]) -> Result<Vec<u8>> {
    let folder = tempfile::Builder::new().prefix("belay-edit-").tempdir()?;
    let path = folder.path().join(Path::new(name).file_name().unwrap_or("text".as_ref()));
    std::fs::write(&path, content)?;
    edit_in_place(&path)?;
    Ok(std::fs::read(path)?)
}

pub fn edit_in_place(path: &Path) -> Result<()> {
    let variable = |name| std::env::var(name).ok().filter(|editor| !editor.is_empty());
    let editor =
        variable("VISUAL").or_else(|| variable("EDITOR")).unwrap_or_else(|| "vi".to_owned());
    // As for git, the setting is a shell command, and the file its argument.
    let mut shell = std::process::Command::new("/bin/sh");
    let status = shell.arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg(path).status()?;
    ensure!(status.success(), "`{editor}` failed ({status}). EDITOR names the editor");
    Ok(())
}
