//! The names of the files that hold secrets. The data is `assets/sensitive-paths.toml`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/sensitive-paths.toml"))
        .expect("the tests read this file")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists {
    closed: Closed,
    suspected: Suspected,
}

/// The names that are always closed to the agent.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Closed {
    names: Vec<String>,
    endings: Vec<String>,
    starts: Vec<String>,
    templates: Vec<String>,
    in_home: Vec<String>,
    virtualenv: Vec<String>,
}

/// The names of files that may hold secrets, and are closed only if git ignores them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Suspected {
    parts: Vec<String>,
    folders: Vec<String>,
    endings: Vec<String>,
    sources: Vec<String>,
}

/// The paths that are closed in a home folder, in addition to the names that are closed everywhere.
pub fn credentials_in(home: &Path) -> impl Iterator<Item = PathBuf> {
    LISTS.closed.in_home.iter().map(|name| home.join(name))
}

/// Whether a file or folder of this name is closed, with everything below it.
///
/// Case is ignored, as macOS ignores it.
pub fn is_sensitive_name(name: &OsStr) -> bool {
    let (name, closed) = (name.to_string_lossy().to_ascii_lowercase(), &LISTS.closed);
    if name.starts_with(".env") || name.ends_with(".env") {
        return !is_template(&name);
    }
    closed.names.contains(&name)
        || closed.endings.iter().any(|ending| name.ends_with(ending))
        || (closed.starts.iter().any(|start| name.starts_with(start)) && !name.ends_with(".pub"))
}

/// Whether the last component of `path` closes it. A Python environment that is named like a file of
/// variables, such as `.env`, is open while it holds nothing else.
pub fn has_sensitive_name(path: &Path) -> bool {
    path.file_name().is_some_and(is_sensitive_name) && !is_only_virtualenv(path)
}

fn is_virtualenv(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.contains("env") && folder.join("pyvenv.cfg").exists()
}

fn is_only_virtualenv(folder: &Path) -> bool {
    let is_own = |name: &OsStr| LISTS.closed.virtualenv.iter().any(|it| name == &**it);
    is_virtualenv(folder)
        && folder.read_dir().is_ok_and(|all| all.flatten().all(|it| is_own(&it.file_name())))
}

/// Whether a file of this name often holds secrets, but may also be an ordinary one:
/// `credentials.json`, `.npmrc`, `secrets.py`, `secrets/stripe`.
pub fn is_suspected(path: &Path) -> bool {
    let (name, folder) =
        (path.file_name().unwrap_or_default(), path.parent().and_then(Path::file_name));
    let (lower, suspected) = (name.to_string_lossy().to_ascii_lowercase(), &LISTS.suspected);
    let ending = Path::new(&lower).extension();
    let holds_settings =
        ending.is_none_or(|it| suspected.endings.iter().any(|known| it == &**known));
    let has_part = || {
        suspected.parts.iter().any(|part| has_word(&lower, part))
            || folder.is_some_and(|folder| {
                suspected.folders.iter().any(|it| folder.eq_ignore_ascii_case(it))
            })
    };
    (holds_settings && has_part() && !is_template(&lower)) || is_suspected_source(name)
}

/// Whether a suspected file of this name is source code, as `secrets.py` is.
pub fn is_suspected_source(name: &OsStr) -> bool {
    LISTS.suspected.sources.iter().any(|source| name.eq_ignore_ascii_case(source))
}

/// Whether a word of `name` ends in `part`, optionally followed by `s` or `key`. So `token` matches
/// `api_tokens.json`, but not `tokenizer.json`.
fn has_word(name: &str, part: &str) -> bool {
    let ends_word = |after: &str| {
        let after = after.strip_prefix("key").or(after.strip_prefix('s')).unwrap_or(after);
        !after.starts_with(char::is_alphabetic)
    };
    name.split(part).skip(1).any(ends_word)
}

fn is_template(name: &str) -> bool {
    name.split(['.', '-', '_']).any(|word| LISTS.closed.templates.iter().any(|it| it == word))
}

/// The closed names as globs, for telling another program which files to skip. The globs also match
/// templates such as `.env.example`.
pub fn sensitive_globs() -> impl Iterator<Item = String> {
    let Closed { names, starts, endings, .. } = &LISTS.closed;
    let with_env = |list: &'static [String]| list.iter().map(String::as_str).chain([".env"]);
    let starts = with_env(starts).map(|start| format!("{start}*"));
    let ends = with_env(endings).map(|end| format!("*{end}"));
    names.iter().cloned().chain(starts).chain(ends)
}

/// Whether `folder` holds dependencies or build output, which a search for secrets skips. Such
/// folders are large, and the certificates in them are not secrets.
///
/// A marker file such as `CACHEDIR.TAG` is not enough, because a command could create one anywhere.
/// The folder's name must fit too.
pub fn is_dependency_folder(folder: &Path) -> bool {
    match folder.file_name().and_then(|name| name.to_str()) {
        Some("node_modules" | "site-packages") => true,
        Some("target") => folder.join("CACHEDIR.TAG").exists(),
        Some(".venv" | "venv") => is_virtualenv(folder),
        Some(name) => is_sensitive_name(name.as_ref()) && is_only_virtualenv(folder),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closes_secrets_but_not_their_templates() {
        for name in [".env", ".ENV.local", ".envrc", "id_ed25519", "server.key", ".ssh", ".git"] {
            assert!(is_sensitive_name(name.as_ref()), "{name}");
        }
        for name in [".env.example", ".env.local.sample", "id_rsa.pub", ".gitignore", "env.rs"] {
            assert!(!is_sensitive_name(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn suspects_settings_but_not_code_or_templates() {
        for name in [".npmrc", "serviceAccountKey.json", "terraform.tfstate.backup", "secrets.py"] {
            assert!(is_suspected(name.as_ref()), "{name}");
        }
        for name in ["tokenizer.json", "password_reset.py", "secrets.example.yml", "token.rs"] {
            assert!(!is_suspected(name.as_ref()), "{name}");
        }
    }
}
