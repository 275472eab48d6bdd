//! Real source code for the benchmarks to read.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// The folder of each crate in Cargo's cache, sorted by path.
pub fn cached_crates() -> Result<Vec<PathBuf>> {
    let home = env::home_dir().map(|home| home.join(".cargo"));
    let cargo = env::var_os("CARGO_HOME").map(PathBuf::from).or(home).context("no home")?;
    let mut crates = Vec::new();
    for registry in cargo.join("registry/src").read_dir()? {
        crates.extend(registry?.path().read_dir()?.flatten().map(|entry| entry.path()));
    }
    crates.sort();
    Ok(crates)
}
