//! Building `git` commands. No other file starts git.
//!
//! A repository's settings can name programs for git to run, and environment variables can point
//! git at another repository. Each constructor of [`Launcher`] is one policy towards both:
//!
//! | | `read_only` | `plumbing` | `as_user` |
//! |---|---|---|---|
//! | Environment | The caller's, but few `GIT_*` | Only three variables | The caller's |
//! | Hooks | Off | Off | Run |
//! | Filters | Run, unless cleared | Run, unless cleared | Run |
//! | Fetching | Off | Off | Allowed |
//! | `safe.directory` | Applies | Does not apply | Applies |
//! | Process group | Its own | Its own | Belay's |
//!
//! Under every policy fsmonitor is off, variables such as `GIT_DIR` are not inherited, and a
//! relative entry in `PATH` cannot supply a `git` from the project.
//!
//! Commands must work with git 2.30, which is Debian 11's.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use crate::process::{Environment, find_program};
use crate::util::text;

/// The variables that point git at a repository, or at a part of one.
const LOCATION_VARIABLES: [&str; 11] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// A variable from which git is to read an empty setting.
const EMPTY_VARIABLE: &str = "BELAY_EMPTY";

/// The settings that keep the user's preferences out of output that Belay parses, and that keep
/// `git diff` from writing the index.
const READ_ONLY_SETTINGS: [&str; 5] = [
    "core.quotePath=false",
    "color.ui=false",
    "diff.autoRefreshIndex=false",
    "log.showSignature=false",
    "log.follow=false",
];

/// Builds `git` commands under one policy. The module's documentation compares the policies.
///
/// A constructor fails only if git is not installed.
#[derive(Debug, Clone)]
pub struct Launcher {
    program: PathBuf,
    /// The options that come before the subcommand.
    options: Vec<OsString>,
    /// The whole environment. Of two variables with one name, the later wins.
    environment: Vec<(OsString, OsString)>,
    folder: PathBuf,
    has_own_process_group: bool,
}

impl Launcher {
    /// For commands that read the repository in `work_tree`, and whose output Belay parses.
    pub fn read_only(work_tree: &Path, environment: &Environment) -> io::Result<Self> {
        let is_kept = |name: &str| {
            !name.starts_with("GIT_") || name.starts_with("GIT_CONFIG_") || name == "GIT_EXEC_PATH"
        };
        let kept = environment.iter().filter(|(name, _)| is_kept(&name.to_string_lossy()));
        let mut git = Self::new(work_tree, kept.cloned().collect())?.isolated();
        git.set_variable("LC_ALL", "C");
        git.add_options(READ_ONLY_SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        git.add_options(["--work-tree".as_ref(), work_tree]);
        Ok(git)
    }

    /// For the journal's reads and writes in `git_dir`, which must not depend on the environment
    /// that Belay was started in.
    pub fn plumbing(git_dir: &Path, work_tree: Option<&Path>) -> io::Result<Self> {
        let kept = ["PATH", "HOME", "XDG_CONFIG_HOME"].into_iter();
        let kept = kept.filter_map(|name| Some((name.into(), env::var_os(name)?)));
        let mut git = Self::new(work_tree.unwrap_or("/".as_ref()), kept.collect())?.isolated();
        git.set_variable("GIT_DIR", git_dir);
        Ok(git)
    }

    /// For commands that the user asked for, which run as they would in the user's shell: with
    /// hooks, signing and credentials. `environment` must not hold the providers' keys, since
    /// hooks and helpers inherit it.
    pub fn as_user(folder: &Path, environment: &Environment) -> io::Result<Self> {
        let kept = environment.iter().filter(|(name, _)| !is_location_variable(name));
        Self::new(folder, kept.cloned().collect())
    }

    fn new(folder: &Path, environment: Vec<(OsString, OsString)>) -> io::Result<Self> {
        let program = find_program("git", &environment)
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "git is not installed"))?;
        Ok(Self {
            program,
            options: ["--no-pager", "-c", "core.fsmonitor="].map(OsString::from).into(),
            environment,
            folder: folder.to_owned(),
            has_own_process_group: false,
        })
    }

    /// Turns off hooks, fetching and optional writes, and takes git out of Belay's process group,
    /// so that Ctrl+C at the terminal does not reach it.
    fn isolated(mut self) -> Self {
        self.add_options(["-c", "core.hooksPath=/dev/null"]);
        self.set_variable("GIT_NO_LAZY_FETCH", "1");
        // A git older than 2.44 ignores the variable above, but cannot fetch without a protocol.
        self.set_variable("GIT_ALLOW_PROTOCOL", "");
        self.set_variable("GIT_OPTIONAL_LOCKS", "0");
        Self { has_own_process_group: true, ..self }
    }

    /// Overrides the setting `key` with an empty value, which git takes for no command, or for
    /// false. Clearing its settings is the only way to turn off a filter.
    pub fn clear_setting(&mut self, key: &OsStr) {
        // `-c` would end the key at its first `=`, so such a key needs `--config-env`. A git older than
        // 2.31 lacks that option and fails, which is safer than running the filter.
        if key.as_bytes().contains(&b'=') {
            self.set_variable(EMPTY_VARIABLE, "");
            let parts = ["--config-env".as_ref(), key, EMPTY_VARIABLE.as_ref()];
            self.add_options([parts.join("=".as_ref())]);
        } else {
            self.add_options(["-c".into(), OsString::from_iter([key, "=".as_ref()])]);
        }
    }

    /// The command `git <arguments>`, with no input.
    pub fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut git = self.command_for(&self.program);
        git.args(&self.options).args(arguments);
        git
    }

    /// The command for a program that runs git itself, such as `gh`, in git's environment.
    pub(super) fn companion(&self, name: &str) -> Option<Command> {
        find_program(name, &self.environment).map(|program| self.command_for(&program))
    }

    fn command_for(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.environment.iter().cloned());
        command.current_dir(&self.folder).stdin(Stdio::null());
        if self.has_own_process_group {
            command.process_group(0);
        }
        command
    }

    fn add_options(&mut self, options: impl IntoIterator<Item: Into<OsString>>) {
        self.options.extend(options.into_iter().map(Into::into));
    }

    fn set_variable(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.environment.push((name.into(), value.into()));
    }
}

pub(super) fn is_location_variable(name: &OsStr) -> bool {
    LOCATION_VARIABLES.iter().any(|variable| name == *variable)
}

/// Runs `git` with `input`, and returns its output. The error is git's own message, on one line.
pub fn run_with_input(git: &mut Command, input: &[u8]) -> io::Result<Vec<u8>> {
    if !input.is_empty() {
        git.stdin(Stdio::piped());
    }
    let mut child = git.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // Git may fill its output pipe before it has read all of its input.
    let output = thread::scope(|scope| {
        if let Some(mut stdin) = child.stdin.take() {
            scope.spawn(move || stdin.write_all(input));
        }
        child.wait_with_output()
    })?;
    if !output.status.success() {
        let message = text::one_line(&String::from_utf8_lossy(&output.stderr), 300);
        return Err(io::Error::other(message));
    }
    Ok(output.stdout)
}

/// Runs `command`, and returns its output. The error has the program's whole message.
pub(super) fn run_captured(command: &mut Command) -> Result<Vec<u8>> {
    let program = program_name(command);
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let message = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed: {}", message.trim());
    Ok(output.stdout)
}

/// Runs `command` on the user's terminal, where hooks can print and signing can ask.
pub fn run_attended(command: &mut Command) -> Result<()> {
    let program = program_name(command);
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

fn program_name(command: &Command) -> String {
    Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned()
}
