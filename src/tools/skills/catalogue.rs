//! Git repositories of skills, kept as shallow clones.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::config::{Folders, create_private_folder};

pub(super) fn folder(folders: &Folders) -> PathBuf {
    folders.data.join("skills")
}

/// Clones a catalogue, or updates it if it was added before.
pub fn add_catalogue(url: &str, folders: &Folders) -> Result<()> {
    let name = url
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .rsplit(['/', ':'])
        .next()
        .unwrap_or_default();
    let clone = folder(folders).join(format!(
        "{}-{:.8x}",
        name.trim_start_matches('.'),
        Sha256::digest(url)
    ));
    if clone.exists() {
        return update(&clone);
    }
    create_private_folder(&folder(folders))?;
    git(Command::new("git").args(["clone", "--depth", "1", "--", url]).arg(&clone))
        .with_context(|| format!("cannot clone {url}"))
}

/// Updates every catalogue, and gives each one's folder with how that went.
pub fn update_catalogues(folders: &Folders) -> Vec<(PathBuf, Result<()>)> {
    let clones =
        folder(folders).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    clones.map(|clone| (clone.clone(), update(&clone))).collect()
}

fn update(clone: &Path) -> Result<()> {
    // Naming the repository keeps git from finding one further up.
    let within = || {
        let mut git = Command::new("git");
        git.current_dir(clone).args(["--git-dir", ".git", "--work-tree", "."]);
        git
    };
    git(within().args(["fetch", "--depth", "1", "origin", "HEAD"]))?;
    git(within().args(["checkout", "--quiet", "--detach", "FETCH_HEAD"]))
}

/// Git shows its own progress, and its own reason for failing.
fn git(command: &mut Command) -> Result<()> {
    ensure!(command.status().context("cannot run git")?.success(), "git failed");
    Ok(())
}
