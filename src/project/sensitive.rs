//! The one list of names that are closed to the agent.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const NAMES: &[&str] =
    &[".git", ".ssh", ".gnupg", ".aws", ".netrc", ".git-credentials", ".pgpass", ".pypirc"];
const KEY_PREFIXES: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const KEY_SUFFIXES: &[&str] = &[".pem", ".key", ".p12", ".pfx", ".ppk", ".jks", ".keystore"];
const ENV_TEMPLATES: &[&str] = &["example", "sample", "template", "dist", "defaults", "schema"];
const CREDENTIALS: &str = ".azure .kube .docker .npmrc .yarnrc.yml .vault-token .password-store \
    .terraform.d .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml \
    .gradle/gradle.properties .config/gh .config/glab-cli .config/gcloud .config/git/credentials \
    .config/op .config/rclone .config/github-copilot .config/google-chrome .config/chromium .mozilla \
    .local/share/keyrings .local/share/opencode .claude .claude.json .codex .gemini .cursor \
    .cache/huggingface/token .bash_history .zsh_history Library/Keychains";

/// What is closed in a home folder, beside the names that are closed everywhere.
pub fn credentials_in(home: &Path) -> impl Iterator<Item = PathBuf> {
    CREDENTIALS.split(' ').map(|name| home.join(name))
}

/// Whether a file or folder of this name is closed, with everything below it.
///
/// Case is ignored, as macOS ignores it.
pub fn is_sensitive_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    if name.starts_with(".env") || name.ends_with(".env") {
        return !name.split(['.', '-', '_']).any(|part| ENV_TEMPLATES.contains(&part));
    }
    NAMES.contains(&name.as_str())
        || KEY_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || (KEY_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !name.ends_with(".pub"))
}

/// The closed names for another program to pass over. They take in the templates too.
pub fn sensitive_globs() -> impl Iterator<Item = String> {
    let starts = KEY_PREFIXES.iter().chain(&[".env"]).map(|start| format!("{start}*"));
    let ends = KEY_SUFFIXES.iter().chain(&[".env"]).map(|end| format!("*{end}"));
    NAMES.iter().map(|&name| name.to_owned()).chain(starts).chain(ends)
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
}
