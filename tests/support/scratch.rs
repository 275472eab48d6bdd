//! A temp folder with a home and a project, and the real binary cut off from everything else.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use super::Server;

/// A folder of links to the system's programs, without the agents that Belay would find and run.
pub static PATH: LazyLock<String> = LazyLock::new(|| {
    let links = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("programs");
    fs::create_dir_all(&links).unwrap();
    let agents: Vec<_> = belay::agent::external::programs().collect();
    let folders = ["/usr/bin", "/bin", "/usr/local/bin"].into_iter().flat_map(fs::read_dir);
    for program in folders.flatten().flatten() {
        if agents.iter().all(|&agent| program.file_name() != agent) {
            // One that is there already comes first.
            _ = std::os::unix::fs::symlink(program.path(), links.join(program.file_name()));
        }
    }
    links.display().to_string()
});

pub struct Scratch {
    _folder: TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
}

impl Scratch {
    pub fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    pub fn within(parent: &Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let root = folder.path().canonicalize().unwrap();
        let [home, project, tmp] = ["home", "shop", "tmp"].map(|name| root.join(name));
        [&home, &project, &tmp].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        Self { _folder: folder, root, home, project }
    }

    pub fn with(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    /// Makes the project a repository with all its files committed.
    pub fn committed(self) -> Self {
        self.git(&["init", "-qb", "main"]);
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "Start", "--allow-empty"]);
        self
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.project.join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn belay_home(&self) -> PathBuf {
        self.home.join("belay")
    }

    pub fn configure(&self, toml: impl AsRef<[u8]>) {
        fs::create_dir_all(self.belay_home()).unwrap();
        fs::write(self.belay_home().join("config.toml"), toml).unwrap();
    }

    /// All that a child process inherits.
    pub fn environment(&self) -> Vec<(std::ffi::OsString, std::ffi::OsString)> {
        let mut variables = vec![
            ("HOME".into(), self.home.clone().into()),
            ("BELAY_HOME".into(), self.belay_home().into()),
            ("TMPDIR".into(), self.root.join("tmp").into()),
        ];
        let fixed = [
            ("PATH", PATH.as_str()),
            ("BELAY_KEYRING", "off"),
            ("BROWSER", "true"),
            ("TERM", "xterm-256color"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_AUTHOR_NAME", "test"),
            ("GIT_AUTHOR_EMAIL", "test@example.com"),
            ("GIT_COMMITTER_NAME", "test"),
            ("GIT_COMMITTER_EMAIL", "test@example.com"),
        ];
        variables.extend(fixed.map(|(name, value)| (name.into(), value.into())));
        variables
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.environment())
            .current_dir(&self.project)
            .stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let run = Run::of(self.command("git").args(arguments));
        assert_eq!(run.code, 0, "{}", run.stderr);
        run.stdout
    }

    pub fn belay(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_belay"));
        command.args(arguments);
        command
    }

    /// Belay, with `server` as its model.
    pub fn belay_on(&self, server: &Server, arguments: &[&str]) -> Command {
        let mut command = self.belay(arguments);
        command.args(["--provider", "openai", "--model", "m", "--base-url", &server.url()]);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.belay(arguments))
    }

    /// What `belay ps --json` lists.
    pub fn live(&self) -> Vec<Value> {
        serde_json::from_str(&self.run(&["ps", "--json"]).exits(0).stdout).unwrap()
    }

    /// Whether any process works in the scratch folder, where `/proc` tells.
    pub fn is_in_use(&self) -> bool {
        let mut processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        processes.any(|it| {
            it.path().join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&self.root))
        })
    }

    pub fn run_on(&self, server: &Server, arguments: &[&str]) -> Run {
        Run::of(&mut self.belay_on(server, arguments))
    }
}

/// A host outlives its window, so those that a test has left are stopped before their folder goes.
impl Drop for Scratch {
    fn drop(&mut self) {
        if self.belay_home().join("live").read_dir().is_ok_and(|mut files| files.next().is_some()) {
            _ = self.belay(&["stop", "--all"]).current_dir(&self.root).output();
        }
    }
}

/// A process that has ended.
#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Every line of `--json`.
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.lines().into_iter().filter(|line| line["type"] == kind).collect()
    }
}
