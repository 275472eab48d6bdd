//! TOML and JSON files that people write: errors that point at the line, and edits that keep comments.

use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use toml_edit::DocumentMut;

use super::create_private_folder;
use crate::util::text;

/// The largest file of settings. Parsed, it takes some thirty times as much.
pub const MAX_SETTINGS: u64 = 1 << 20;

/// Reads and parses a TOML file. A missing file reads as an empty one.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse_toml(&read_settings(path)?, path)
}

/// Parses `source`, the text of the file at `path`. An error names the file and the line.
pub fn parse_toml<T: DeserializeOwned>(source: &str, path: &Path) -> Result<T> {
    // A carriage return would otherwise stay in a multi-line string, such as a hook's command.
    let source = &source.replace("\r\n", "\n");
    toml::from_str(source).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text::head(source, offset).matches('\n').count() + 1;
        anyhow!("{}:{line}: {}", path.display(), with_suggestion(error.message().trim_end()))
    })
}

/// Parses JSON that may have comments and trailing commas. An empty file gives the default.
pub fn parse_json<T: DeserializeOwned + Default>(bytes: &[u8]) -> Result<T> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let parsed = jsonc_parser::parse_to_serde_value::<Option<T>>(&text, &Default::default());
    // The parser's own message may quote a value, which may be a secret.
    let parsed = parsed.map_err(|error| {
        let (line, column) = (error.line_display(), error.column_display());
        anyhow!("it is not valid JSON of this kind, on line {line} column {column}")
    });
    Ok(parsed?.unwrap_or_default())
}

/// Applies `change` to a TOML file, and keeps its comments and line endings. A missing file is
/// created, and one that is not valid TOML in UTF-8 is refused.
pub fn edit_toml(path: &Path, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    let source = read_settings(path)?;
    ensure!(
        !source.contains(char::REPLACEMENT_CHARACTER),
        "{} is not UTF-8, so changing it would damage it. Save it as UTF-8",
        path.display()
    );
    parse_toml::<toml::Table>(&source, path)?;
    let mut document = source.replace("\r\n", "\n").parse()?;
    change(&mut document)?;
    let ending = if source.contains("\r\n") { "\r\n" } else { "\n" };
    write_private(path, document.to_string().replace('\n', ending).as_bytes())
}

/// Replaces a file atomically with one that only the user can read. If `path` is a symbolic link,
/// its target is replaced.
pub fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().context("a file has a folder")?;
    let write = || -> Result<()> {
        create_private_folder(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        Ok(file.persist(&path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Reads a file of settings as text, with U+FFFD for invalid bytes. A missing file reads as an empty one.
pub fn read_settings(path: &Path) -> Result<String> {
    read_text_up_to(path, MAX_SETTINGS)
}

/// Like [`read_settings`], but the limit is `max` bytes. Unlike [`read_bytes`], this also reads a pipe.
pub fn read_text_up_to(path: &Path, max: u64) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        let file = match std::fs::File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(String::new()),
            file => file?,
        };
        let fits = file.metadata()?.len() <= max
            && file.take(max + 1).read_to_end(&mut bytes)? as u64 <= max;
        ensure!(fits, "it is over {}", text::bytes(max));
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads a plain file of at most `max` bytes. Returns `None` if it is missing.
pub fn read_bytes(path: &Path, max: u64) -> Result<Option<Vec<u8>>> {
    let read = || {
        let metadata = match path.metadata() {
            Err(e) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&e.kind()) => {
                return Ok(None);
            }
            metadata => metadata?,
        };
        ensure!(metadata.is_file(), "it is not a plain file");
        ensure!(metadata.len() <= max, "it is over {}", text::bytes(max));
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(max).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Turns serde's "unknown field `x`, expected one of `a`, `b`" into a guess at what was meant.
fn with_suggestion(message: &str) -> String {
    let what = match message.split('`').next() {
        Some("unknown field ") => "key",
        Some("unknown variant ") => "value",
        _ => return message.to_owned(),
    };
    let mut names = message.split('`').skip(1).step_by(2);
    let given = names.next().unwrap_or_default();
    match text::nearest(given, names) {
        Some(nearest) => format!("unknown {what} `{given}`; did you mean `{nearest}`?"),
        None => message.to_owned(),
    }
}
