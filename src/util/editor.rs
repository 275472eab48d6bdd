//! Handing the terminal to the user's editor.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};

use super::text;

/// The most that is read back from an editor.
const MAX_EDITED: u64 = 20 << 20;

/// Lets the user edit `content` in a private temporary file, and returns the result. The file has
/// the last part of `name` as its name, so that the editor recognises its type.
pub fn edit(name: &str, content: &[u8], line: Option<usize>) -> Result<Vec<u8>> {
    let folder = tempfile::Builder::new().prefix("belay-edit-").tempdir()?;
    let path = folder.path().join(Path::new(name).file_name().unwrap_or("text".as_ref()));
    std::fs::write(&path, content)?;
    edit_in_place(&path, line)?;
    ensure!(
        path.metadata()?.len() <= MAX_EDITED,
        "the edited file is over {}",
        text::bytes(MAX_EDITED)
    );
    Ok(std::fs::read(path)?)
}

/// Opens `path` in `$VISUAL`, `$EDITOR` or `vi`, and blocks until the editor exits. `line` counts
/// from 1.
pub fn edit_in_place(path: &Path, line: Option<usize>) -> Result<()> {
    let variable = |name| std::env::var(name).ok().filter(|editor| !editor.is_empty());
    let editor =
        variable("VISUAL").or_else(|| variable("EDITOR")).unwrap_or_else(|| "vi".to_owned());
    // As in git, the variable holds a shell command, and the file is its last argument.
    let mut shell = std::process::Command::new("/bin/sh");
    let arguments = line.and_then(|_| arguments_with_line(&editor)).unwrap_or("\"$1\"".to_owned());
    shell.arg("-c").arg(format!("{editor} {arguments}")).arg("sh").arg(path);
    let status = shell.args(line.map(|line| line.to_string())).status()?;
    ensure!(status.success(), "`{editor}` failed ({status}). EDITOR names the editor");
    Ok(())
}

/// The arguments with which the command `editor` opens the file `$1` at the line `$2`, if known.
fn arguments_with_line(editor: &str) -> Option<String> {
    let forms: BTreeMap<String, Vec<String>> =
        toml::from_str(include_str!("../../assets/editors.toml"))
            .expect("the tests read this file");
    shlex::split(editor)?.iter().find_map(|word| {
        let name = Path::new(word).file_stem()?;
        let form = forms.iter().find(|(_, editors)| editors.iter().any(|known| name == &**known));
        form.map(|(arguments, _)| arguments.clone())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_editor_is_told_the_line_in_its_own_way() {
        for (editor, arguments) in [
            ("nvim", Some(r#"+"$2" "$1""#)),
            ("env TERM=xterm /usr/bin/vim.basic -u NONE", Some(r#"+"$2" "$1""#)),
            ("hx", Some(r#""$1:$2""#)),
            ("'/opt/VS Code/code' --wait", Some(r#"--goto "$1:$2""#)),
            ("idea.sh --wait", Some(r#"--line "$2" "$1""#)),
            ("ed", None),
        ] {
            assert_eq!(arguments_with_line(editor).as_deref(), arguments, "{editor}");
        }
    }
}
