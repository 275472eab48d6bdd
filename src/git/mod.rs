//! Reading the project's repository through the `git` program, which writes nothing and runs no
//! program that an untrusted repository names.

mod changed;
mod run;
mod status;
pub mod workflow;

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

pub use self::changed::{Changed, secret_paths, without};
pub use self::run::Git;
pub use self::status::{Entry, Status};
use crate::process::Environment;
use crate::project::Project;

/// The way to the project's repository, which need not exist yet.
#[derive(Debug, Clone)]
pub struct Reader {
    project: Arc<Project>,
    environment: Arc<[(OsString, OsString)]>,
    trusted: bool,
}

/// HEAD and the index. It changes whenever something is committed or staged.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Position {
    head: Vec<u8>,
    index: Vec<u8>,
}

impl Reader {
    /// Git gets `environment`, and nothing of Belay's own. The repository's own filters, apart
    /// from LFS, run only if it is `trusted`.
    pub fn new(project: Arc<Project>, environment: &Environment, trusted: bool) -> Self {
        // `GIT_DIR` and its kin would lead to another repository.
        let applies = |name: &str| {
            !name.starts_with("GIT_") || name.starts_with("GIT_CONFIG_") || name == "GIT_EXEC_PATH"
        };
        let environment = environment.iter().filter(|(name, _)| applies(&name.to_string_lossy()));
        Self { project, environment: environment.cloned().collect(), trusted }
    }

    /// Git for one piece of work. It is not to be kept, as the repository may gain a filter.
    pub fn open(&self) -> Result<Git> {
        self.open_until(&CancellationToken::new())
    }

    /// The same, for work that can be stopped.
    pub fn open_until(&self, cancel: &CancellationToken) -> Result<Git> {
        let mut git = Git::new(self, cancel.clone())?;
        if !self.trusted {
            git.disable_own_filters()?;
        }
        Ok(git)
    }

    /// Saves a process where no file's content is read, so that no filter can run.
    fn open_for_names(&self) -> Result<Git> {
        Git::new(self, CancellationToken::new())
    }

    /// The branch that is checked out, or the start of the commit's id.
    pub fn branch(&self) -> Option<String> {
        let git = self.open_for_names().ok()?;
        let named = git.run(["symbolic-ref", "--short", "HEAD"]);
        let name = named.or_else(|_| git.run(["rev-parse", "--short", "HEAD"])).ok()?;
        Some(String::from_utf8_lossy(name.trim_ascii()).into_owned())
    }

    /// Always the same where there is no repository.
    pub fn position(&self) -> Position {
        let Ok(git) = self.open_for_names() else { return Position::default() };
        Position {
            head: git.run(["rev-parse", "HEAD"]).unwrap_or_default(),
            index: git.head(["ls-files", "--stage"], usize::MAX).unwrap_or_default(),
        }
    }
}
