//! `belay update`: installing again from where this binary came.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use serde::Deserialize;

use super::reference::VERSION;
use crate::config::read_toml;
use crate::frontend::lines::terminal::{self, outln};

const PACKAGE: &str = env!("CARGO_PKG_NAME");
/// The page of releases, in a binary that the release workflow built.
const RELEASES: Option<&str> = option_env!("BELAY_RELEASES");

/// Cargo's `.crates.toml`, which maps "name version (source)" to the programs that the package
/// installed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Installed {
    v1: BTreeMap<String, Vec<String>>,
}

pub async fn run(yes: bool) -> Result<()> {
    let binary = std::env::current_exe().and_then(|path| path.canonicalize())?;
    let Some(arguments) = install_arguments(&binary)? else {
        let advice = match RELEASES {
            Some(page) => {
                format!("It came from an archive. Put the latest from {page} in its place")
            }
            None => "Build or download it again from where you got it".to_owned(),
        };
        bail!(
            "cargo did not install {} (belay {VERSION}), and cannot update it. {advice}",
            binary.display()
        );
    };
    let line = shlex::try_join(arguments.iter().map(String::as_str))?;
    outln!("This is belay {VERSION}. To update it:\n  cargo {line}");
    terminal::confirm("Run that now?", yes).await?;
    let status = Command::new("cargo").args(arguments).status();
    let status = status.context("cannot run cargo. Install Rust first")?;
    ensure!(status.success(), "cargo failed ({status})");
    Ok(())
}

/// Returns the arguments with which cargo would install `binary` again, or `None` if cargo has no
/// record of installing it.
fn install_arguments(binary: &Path) -> Result<Option<Vec<String>>> {
    let Some(root) = binary.parent().filter(|it| it.ends_with("bin")).and_then(Path::parent) else {
        return Ok(None);
    };
    let Installed { v1 } = read_toml(&root.join(".crates.toml"))?;
    let source = v1.iter().find_map(|(package, programs)| {
        // A record of another version is ignored, as it describes a binary that this one has
        // replaced.
        let source = package.strip_prefix(&format!("{PACKAGE} {VERSION} ("))?.strip_suffix(')');
        source.filter(|_| programs.iter().any(|program| binary.ends_with(program)))
    });
    let Some(source) = source else { return Ok(None) };
    let from = source_arguments(source)
        .with_context(|| format!("cargo's source `{source}` is not known"))?;
    // A program that the release workflow built, and that cargo knows of, came by `cargo binstall`.
    let start =
        if RELEASES.is_some() { ["binstall", "--no-confirm"] } else { ["install", "--locked"] };
    let start = start.map(String::from);
    Ok(Some([&start, &from[..], &["--root".to_owned(), root.display().to_string()]].concat()))
}

/// Returns the arguments of `cargo install` that select `source`, which looks like
/// `git+https://host/belay?branch=next#1a2b3c`.
fn source_arguments(source: &str) -> Option<Vec<String>> {
    let (kind, address) = source.split_once('+')?;
    let mut url: Url = address.parse().ok()?;
    let arguments = match kind {
        "path" => {
            return Some(vec!["--path".into(), url.to_file_path().ok()?.display().to_string()]);
        }
        "git" => {
            let pairs =
                url.query_pairs().flat_map(|(name, value)| [format!("--{name}"), value.into()]);
            let reference = Vec::from_iter(pairs);
            url.set_query(None);
            url.set_fragment(None);
            [vec!["--git".into(), url.into()], reference].concat()
        }
        "registry" if url.path() == "/rust-lang/crates.io-index" => Vec::new(),
        "registry" => vec!["--index".into(), address.into()],
        "sparse" => vec!["--index".into(), source.into()],
        _ => return None,
    };
    Some([arguments, vec![PACKAGE.into()]].concat())
}
