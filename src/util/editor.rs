//! Handing the terminal to the user's editor.

use std::path::Path;

use anyhow::{Result, ensure};

/// Lets the user edit `content` in a private temporary file, and returns the result. The file has
/// the last part of `name` as its name, so that the editor recognises its type.
pub fn edit(name: &str, content: &[u8]) -> Result<Vec<u8>> {
    let folder = tempfile::Builder::new().prefix("belay-edit-").tempdir()?;
    let path = folder.path().join(Path::new(name).file_name().unwrap_or("text".as_ref()));
    std::fs::write(&path, content)?;
    edit_in_place(&path)?;
    Ok(std::fs::read(path)?)
}

/// Opens `path` in `$VISUAL`, `$EDITOR` or `vi`, and blocks until the editor exits.
pub fn edit_in_place(path: &Path) -> Result<()> {
    let variable = |name| std::env::var(name).ok().filter(|editor| !editor.is_empty());
    let editor =
        variable("VISUAL").or_else(|| variable("EDITOR")).unwrap_or_else(|| "vi".to_owned());
    // As in git, the variable holds a shell command, and the file is its last argument.
    let mut shell = std::process::Command::new("/bin/sh");
    let status = shell.arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg(path).status()?;
    ensure!(status.success(), "`{editor}` failed ({status}). EDITOR names the editor");
    Ok(())
}
