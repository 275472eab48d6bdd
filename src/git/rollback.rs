//! Putting the index back after a commit that was not made.

use std::fs::{self, File};
use std::io;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Writer;
use super::launcher::run_captured;

/// The way to unstage what [`super::Commit::stage`] has staged.
#[derive(Debug)]
pub struct Rollback {
    pub(super) writer: Writer,
    /// A folder with a copy of the index as it was. `None` if nothing was staged.
    pub(super) original: Option<TempDir>,
    pub(super) head: Option<String>,
    /// The id of the tree that was staged.
    pub(super) tree: Vec<u8>,
}

impl Rollback {
    /// Does nothing if the commit was made. Fails if the index has changed since, as by a hook.
    pub fn run(self) -> Result<()> {
        self.restore().context("what was added for the commit is still staged")
    }

    fn restore(&self) -> Result<()> {
        let Some(original) = self.original.as_ref().filter(|_| self.writer.head() == self.head)
        else {
            return Ok(());
        };
        let tree = run_captured(&mut self.writer.git(&["write-tree"]))?;
        ensure!(tree == self.tree, "a hook or another program has changed the index");
        let (original, index) =
            (original.path().join("index"), self.writer.repository.index_file());
        if !original.exists() {
            return Ok(fs::remove_file(index)?);
        }
        // As in git, the lock file becomes the new index.
        let (mut original, path) = (File::open(original)?, index.with_extension("lock"));
        let mut lock = File::create_new(&path).context("the index is locked")?;
        let replaced = io::copy(&mut original, &mut lock)
            .and_then(|_| lock.set_modified(original.metadata()?.modified()?))
            .and_then(|()| fs::rename(&path, index));
        Ok(replaced.inspect_err(|_| _ = fs::remove_file(&path))?)
    }
}
