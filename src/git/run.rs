//! Starting `git` so that it only reads, and ending it when it has said enough or taken too long.

use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio_util::sync::CancellationToken;

use super::Reader;
use crate::process::find_program;
use crate::project::Project;
use crate::util::text;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: usize = 16 << 20;

const SETTINGS: [(&str, &str); 7] = [
    ("core.fsmonitor", ""),
    ("core.hooksPath", "/dev/null"),
    ("core.quotePath", "false"),
    ("color.ui", "false"),
    ("diff.autoRefreshIndex", "false"),
    ("log.showSignature", "false"),
    ("log.follow", "false"),
];
/// The settings that name a filter, or a program that the LFS filter would run.
const PROGRAMS: [&str; 6] = [
    "filter.",
    "lfs.extension.",
    "lfs.customtransfer.",
    "credential.",
    "core.askpass",
    "core.sshcommand",
];
const LFS_FILTERS: [&str; 3] =
    ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"];

/// Made by a [`Reader`].
#[derive(Debug)]
pub struct Git {
    pub(super) project: Arc<Project>,
    environment: Arc<[(OsString, OsString)]>,
    settings: Vec<(OsString, &'static str)>,
    cancel: CancellationToken,
}

impl Git {
    /// Options for any command that makes a diff, which no setting can stand in for.
    pub const PLAIN_DIFF: [&str; 6] = [
        "--no-ext-diff",
        "--no-textconv",
        "--no-color",
        "--no-relative",
        "--submodule=short",
        // Looking inside a submodule would run git there, under that repository's settings.
        "--ignore-submodules=dirty",
    ];

    pub(super) fn new(reader: &Reader, cancel: CancellationToken) -> Result<Self> {
        ensure!(reader.project.is_repository(), "the project is not a git repository");
        Ok(Self {
            project: reader.project.clone(),
            environment: reader.environment.clone(),
            settings: SETTINGS.map(|(key, value)| (key.into(), value)).into(),
            cancel,
        })
    }

    pub(super) fn disable_own_filters(&mut self) -> Result<()> {
        let listing = self.run(["config", "--list", "--show-scope", "-z"])?;
        let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
        for [scope, entry] in fields.as_chunks().0 {
            let mut parts = entry.splitn(2, |&byte| byte == b'\n');
            let (key, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            let is_own = matches!(*scope, b"local" | b"worktree");
            let is_lfs = LFS_FILTERS.iter().any(|filter| filter.as_bytes() == value);
            let names_program = PROGRAMS.iter().any(|start| key.starts_with(start.as_bytes()));
            if is_own && names_program && !is_lfs {
                // To git, an empty command is none, and an empty `required` is false.
                self.settings.push((OsStr::from_bytes(key).to_owned(), ""));
            }
        }
        Ok(())
    }

    /// All that git prints. If it fails, the error is what it said.
    pub fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Vec<u8>> {
        let output = self.head(arguments, MAX_OUTPUT + 1)?;
        let limit = text::bytes(MAX_OUTPUT as u64);
        ensure!(output.len() <= MAX_OUTPUT, "git printed over {limit}. Ask for less");
        Ok(output)
    }

    /// The first `limit` bytes that git prints. It is ended once it has printed those.
    pub fn head(
        &self,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
        limit: usize,
    ) -> Result<Vec<u8>> {
        let mut complaints = tempfile::tempfile()?;
        let mut command = self.command()?;
        command.args(arguments).stderr(complaints.try_clone()?);
        let mut child = command.spawn().context("cannot run git")?;
        let (group, started) = (Pid::from_child(&child), Instant::now());
        let stdout = child.stdout.take().context("git has no output")?;
        let is_wanted = || started.elapsed() < TIMEOUT && !self.cancel.is_cancelled();
        let mut output = Vec::new();
        let read = std::thread::scope(|scope| {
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
        let mut said = Vec::new();
        complaints.rewind()?;
        complaints.take(2000).read_to_end(&mut said)?;
        ensure!(status.success() || is_full, "git: {}", String::from_utf8_lossy(&said).trim());
        Ok(output)
    }

    /// The id of the commit that `revision` names. Neither an option nor a file gets through.
    pub fn commit(&self, revision: &str) -> Result<String> {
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
        self.run(["rev-parse", "--is-shallow-repository"]).is_ok_and(|said| said == b"true\n")
    }

    fn command(&self) -> Result<Command> {
        let program = find_program("git", &self.environment).context("git is not installed")?;
        let mut git = Command::new(program);
        git.env_clear().envs(self.environment.iter().cloned());
        git.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", ""), ("LC_ALL", "C")]);
        // Unlike `-c`, these take a key with `=` in it. They follow any that the user has set.
        let given = self.environment.iter().find(|(name, _)| name == "GIT_CONFIG_COUNT");
        let given: usize = given.and_then(|(_, count)| count.to_str()?.parse().ok()).unwrap_or(0);
        for (index, (key, value)) in (given..).zip(&self.settings) {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key);
            git.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        git.env("GIT_CONFIG_COUNT", (given + self.settings.len()).to_string());
        let root = self.project.root();
        git.args(["--no-pager", "--no-optional-locks", "--work-tree"]).arg(root);
        git.current_dir(root).process_group(0).stdin(Stdio::null()).stdout(Stdio::piped());
        Ok(git)
    }
}
