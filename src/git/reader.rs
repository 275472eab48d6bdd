//! Reading the project's repository for the git tools and the workspace.
//!
//! A [`Reader`] lasts as long as the project, and opens a [`Git`] for each piece of work. Neither
//! writes anything, or runs a program that an untrusted repository names.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio_util::sync::CancellationToken;

use super::refs::branch_name;
use super::{HeadTarget, Launcher, Repository};
use crate::process::Environment;
use crate::project::Project;
use crate::util::text;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: usize = 16 << 20;

/// The prefixes of the settings that name a filter, or a program that the LFS filter would run.
const PROGRAM_SETTINGS: [&str; 6] = [
    "filter.",
    "lfs.extension.",
    "lfs.customtransfer.",
    "credential.",
    "core.askpass",
    "core.sshcommand",
];
/// The filter commands that `git lfs install` writes, which run even in an untrusted repository.
const LFS_FILTERS: [&str; 3] =
    ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"];

/// Read access to the project's repository, which need not exist yet.
///
/// Making a reader costs nothing. Its other methods block, so keep them off the thread that draws.
#[derive(Debug, Clone)]
pub struct Reader {
    project: Arc<Project>,
    environment: Arc<Environment>,
    trusted: bool,
}

/// HEAD's commit and the index. Two positions differ if something was committed or staged between.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Position {
    head: Option<String>,
    index: Vec<u8>,
}

impl Reader {
    /// Git gets `environment`, and nothing of Belay's own. The repository's own filters, apart
    /// from LFS, run only if it is `trusted`.
    pub fn new(project: Arc<Project>, environment: &Environment, trusted: bool) -> Self {
        Self { project, environment: environment.into(), trusted }
    }

    /// A reader under the same terms for another checkout, or for a submodule.
    pub fn of(&self, project: Project) -> Self {
        Self { project: project.into(), ..self.clone() }
    }

    /// Git for one piece of work. Do not keep it, as the repository may gain a filter.
    pub fn open(&self) -> Result<Git> {
        self.open_until(&CancellationToken::new())
    }

    /// Like [`Self::open`], but `cancel` ends any command that is running.
    pub fn open_until(&self, cancel: &CancellationToken) -> Result<Git> {
        let mut git = self.open_with_filters(cancel.clone())?;
        if !self.trusted {
            git.disable_own_filters()?;
        }
        Ok(git)
    }

    /// The branch that is checked out, or the start of the commit's id if HEAD is detached.
    pub fn branch(&self) -> Option<String> {
        Some(match self.repository()?.head().ok()? {
            HeadTarget::Branch(name) => branch_name(&name),
            HeadTarget::Detached(commit) => text::head(&commit, 7).to_owned(),
        })
    }

    /// The folder in which git writes this checkout's HEAD and index, and so the one to watch for
    /// commits and switches. In a linked worktree or a submodule it is outside the project.
    pub fn git_dir(&self) -> Option<PathBuf> {
        self.repository().map(|repository| repository.git_dir)
    }

    /// The id of HEAD's commit. `None` before the first commit, and without a repository.
    pub fn head(&self) -> Option<String> {
        self.repository()?.refs().ok()?.resolve("HEAD")
    }

    /// The current position, which never changes in a project without a repository.
    pub fn position(&self) -> Position {
        let head = self.head();
        // Listing the index reads no file's content, so no filter can run.
        let git = self.open_with_filters(CancellationToken::new());
        let index = git.and_then(|git| git.run_truncated(["ls-files", "--stage"], usize::MAX));
        Position { head, index: index.unwrap_or_default() }
    }

    pub fn repository(&self) -> Option<Repository> {
        Repository::at(self.project.root()).filter(|_| self.project.is_repository())
    }

    fn open_with_filters(&self, cancel: CancellationToken) -> Result<Git> {
        ensure!(self.project.is_repository(), "the project is not a git repository");
        let launcher = Launcher::read_only(self.project.root(), &self.environment)?;
        Ok(Git { project: self.project.clone(), launcher, cancel, disabled_filters: Vec::new() })
    }
}

/// Runs read-only git commands in the project, each with a limit on its time and its output.
#[derive(Debug)]
pub struct Git {
    pub(super) project: Arc<Project>,
    pub(super) launcher: Launcher,
    cancel: CancellationToken,
    /// The names of the filters that are turned off.
    pub(super) disabled_filters: Vec<Vec<u8>>,
}

impl Git {
    /// The options that keep a diff from running programs or changing its format. Every command
    /// that makes a diff needs them, as no setting has the same effect.
    pub const PLAIN_DIFF: [&str; 6] = [
        "--no-ext-diff",
        "--no-textconv",
        "--no-color",
        "--no-relative",
        "--submodule=short",
        // Looking inside a submodule would run git there, under that repository's settings.
        "--ignore-submodules=dirty",
    ];

    pub fn project(&self) -> &Project {
        &self.project
    }

    /// Turns off the programs that the repository's own settings name. Those in the user's
    /// global settings still run.
    fn disable_own_filters(&mut self) -> Result<()> {
        let listing = self.run(["config", "--list", "--show-scope", "-z"])?;
        let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
        for [scope, entry] in fields.as_chunks().0 {
            let mut parts = entry.splitn(2, |&byte| byte == b'\n');
            let (key, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            let is_own = matches!(*scope, b"local" | b"worktree");
            let is_lfs = LFS_FILTERS.iter().any(|filter| filter.as_bytes() == value);
            let names_program =
                PROGRAM_SETTINGS.iter().any(|start| key.starts_with(start.as_bytes()));
            if is_own && names_program && !is_lfs {
                self.launcher.clear_setting(OsStr::from_bytes(key));
                let commands = [".clean", ".smudge", ".process"].map(str::as_bytes);
                let filter =
                    commands.iter().find_map(|it| key.strip_prefix(b"filter.")?.strip_suffix(*it));
                self.disabled_filters.extend(filter.map(Vec::from));
            }
        }
        Ok(())
    }

    /// The whole output of `git <arguments>`. If git fails, the error has git's message.
    pub fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Vec<u8>> {
        let output = self.run_truncated(arguments, MAX_OUTPUT + 1)?;
        let limit = text::bytes(MAX_OUTPUT as u64);
        ensure!(output.len() <= MAX_OUTPUT, "git printed over {limit}. Ask for less");
        Ok(output)
    }

    /// The first `limit` bytes of the output. Git is ended once it has printed that many.
    pub fn run_truncated(
        &self,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
        limit: usize,
    ) -> Result<Vec<u8>> {
        let mut stderr = tempfile::tempfile()?;
        let mut command = self.launcher.command(arguments);
        command.stdout(Stdio::piped()).stderr(stderr.try_clone()?);
        let mut child = command.spawn().context("cannot run git")?;
        let (group, started) = (Pid::from_child(&child), Instant::now());
        let stdout = child.stdout.take().context("git has no output")?;
        let is_wanted = || started.elapsed() < TIMEOUT && !self.cancel.is_cancelled();
        let mut output = Vec::new();
        let read = std::thread::scope(|scope| {
            // Dropping the sender when the read ends wakes the thread that enforces the limits.
            let (_reading, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                while done.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout)
                {
                    if !is_wanted() {
                        _ = kill_process_group(group, Signal::KILL);
                    }
                }
            });
            stdout.take(limit as u64).read_to_end(&mut output)
        });
        let is_full = output.len() == limit;
        if is_full {
            _ = kill_process_group(group, Signal::KILL);
        }
        let status = child.wait()?;
        read?;
        ensure!(is_wanted(), "git was stopped after {} s", started.elapsed().as_secs());
        let mut message = Vec::new();
        stderr.rewind()?;
        stderr.take(2000).read_to_end(&mut message)?;
        ensure!(status.success() || is_full, "git: {}", String::from_utf8_lossy(&message).trim());
        Ok(output)
    }

    /// The id of the commit that `revision` names. An option, a range or a file is an error, so the
    /// result is safe to pass to another command.
    pub fn resolve_commit(&self, revision: &str) -> Result<String> {
        let verify = |name: &str| {
            let id = self.run(["rev-parse", "--verify", "--end-of-options", name]).ok()?;
            String::from_utf8(id.trim_ascii().to_vec()).ok().filter(|id| !id.starts_with('^'))
        };
        verify(revision).and_then(|id| verify(&format!("{id}^{{commit}}"))).with_context(|| {
            let shallow = if self.is_shallow() { " in this shallow clone" } else { "" };
            format!("`{}` names no commit{shallow}", text::one_line(revision, 80))
        })
    }

    pub fn is_shallow(&self) -> bool {
        self.run(["rev-parse", "--is-shallow-repository"]).is_ok_and(|output| output == b"true\n")
    }
}
