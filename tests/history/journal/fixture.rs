//! A scratch project with a journal, and short ways to act on it as the agent or as the user.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use belay::history::journal::{
    Choices, Evidence, Gap, GapReason, Goal, Journal, Limits, Lock, Mark, OpenStep, Origin,
    Outcome, Plan, Recorded, Scope,
};
use belay::pipeline::gate::Effects;
use belay::process::{self, WriteLog};
use belay::project::Project;
use belay::protocol::FileChange;
use tempfile::TempDir;

pub const CHAT: &str = "chat";

pub struct Fixture {
    /// Holds the project, the stores and a home folder.
    pub base: PathBuf,
    pub root: PathBuf,
    pub journal: Journal,
    pub turn: i64,
    limits: Limits,
    _temp: Option<TempDir>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Node {
    Folder(u32),
    Link(PathBuf),
    File(Vec<u8>, u32),
    Special,
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(mode) => write!(f, "{mode:o}/"),
            Self::Link(target) => write!(f, "-> {target:?}"),
            Self::File(bytes, mode) => {
                write!(f, "{mode:o} {}", bytes[..bytes.len().min(60)].escape_ascii())
            }
            Self::Special => f.write_str("special"),
        }
    }
}

/// Everything below a folder but `.git`, by relative path.
pub type Tree = BTreeMap<PathBuf, Node>;

impl Fixture {
    /// A project in which the user has run `script`.
    pub fn new(script: &str) -> Self {
        Self::limited(script, Limits::default())
    }

    /// The same, with all that is not ignored committed to a new repository.
    pub fn committed(script: &str) -> Self {
        Self::new(&format!("{script}\ngit init -q; git add -A; git commit -qm first --allow-empty"))
    }

    pub fn limited(script: &str, limits: Limits) -> Self {
        let temp = TempDir::new().unwrap();
        let base = temp.path().canonicalize().unwrap();
        fs::create_dir(base.join("project")).unwrap();
        shell(&base, script);
        let mut fixture = Self::at(&base, limits);
        fixture._temp = Some(temp);
        fixture
    }

    /// Another Belay in a project that exists.
    pub fn at(base: &Path, limits: Limits) -> Self {
        let root = base.join("project");
        let project = Project::discover(&root, &[], &[]).unwrap();
        let journal = Journal::open(&base.join("stores"), &project, limits).unwrap();
        Self { base: base.to_owned(), root, journal, turn: 1, limits, _temp: None }
    }

    pub fn restart(&mut self) {
        self.journal = Self::at(&self.base, self.limits).journal;
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn tree(&self) -> Tree {
        tree(&self.root)
    }

    pub fn mark(&self) -> Mark {
        self.journal.mark().unwrap()
    }

    pub fn origin(&self) -> Origin {
        Origin::new(CHAT, self.turn, "Test")
    }

    pub fn lock(&self) -> Lock {
        // A killed process's lock lingers while a child that it forked has yet to exec.
        let start = Instant::now();
        loop {
            match self.journal.try_lock().unwrap() {
                Some(lock) => return lock,
                None => assert!(start.elapsed() < Duration::from_secs(60), "still locked"),
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Runs a script outside any step, and gives its output.
    pub fn user(&self, script: &str) -> String {
        shell(&self.base, script)
    }

    /// Waits until the file system's clock is past all that has been written.
    pub fn next_tick(&self) {
        let now = || tempfile::tempfile_in(&self.base).and_then(|it| it.metadata()?.modified());
        let written = now().unwrap();
        std::thread::sleep(Duration::from_millis(20));
        while now().unwrap() == written {
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn step(&self, scope: Scope, action: impl FnOnce()) -> Recorded {
        let step = self.lock().begin(self.origin(), scope).unwrap();
        action();
        step.finish().unwrap()
    }

    /// A command whose writes are not counted, so that all which changes is taken for its work.
    pub fn command(&self, script: &str) -> Recorded {
        let mut step = self.lock().begin(self.origin(), Scope::Tree).unwrap();
        step.set_evidence(Effects::of(script, &self.root, None).into_evidence(), Vec::new());
        self.user(script);
        step.finish().unwrap()
    }

    /// For a command that begins now.
    pub fn track(&self) -> Tracker {
        Tracker { evidence: Evidence::default(), folder: self.root.clone(), began: process::now() }
    }

    /// Moves the store's write-ahead log into its database, so that the next write begins a file.
    pub fn empty_log(&self) {
        let db = rusqlite::Connection::open(self.journal.folder().join("journal.db")).unwrap();
        db.pragma_update(None, "wal_checkpoint", "TRUNCATE").unwrap();
    }

    pub fn targets(&self, names: &[&str]) -> Scope {
        Scope::Paths(names.iter().map(|name| self.path(name)).collect())
    }

    /// A file tool with these targets.
    pub fn tool(&self, names: &[&str], script: &str) -> Recorded {
        self.step(self.targets(names), || _ = self.user(script))
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Recorded {
        self.step(self.targets(&[name]), || fs::write(self.path(name), bytes).unwrap())
    }

    pub fn plan(&self, mark: Mark) -> Plan {
        self.journal.plan(&at(mark)).unwrap()
    }

    pub fn apply(&self, plan: &Plan, choices: &Choices) -> Outcome {
        self.lock().apply(plan, choices, self.origin()).unwrap()
    }

    /// Rewinds with nothing skipped and nothing confirmed.
    pub fn rewind(&self, mark: Mark) -> Outcome {
        self.apply(&self.plan(mark), &Choices::default())
    }

    /// Rewinds with every question answered yes.
    pub fn force(&self, goal: &Goal) -> Outcome {
        let plan = self.journal.plan(goal).unwrap();
        let confirm = plan.files.iter().map(|file| file.path.clone()).collect();
        self.apply(&plan, &Choices { confirm, ..Choices::default() })
    }

    pub fn redo(&self, rewind: &Outcome) -> Outcome {
        let plan = self.journal.plan(&Goal::Undo(rewind.step.unwrap())).unwrap();
        self.apply(&plan, &Choices::default())
    }

    pub fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap().display().to_string()
    }

    /// "M a", "D b".
    pub fn changes(&self, changes: &[FileChange]) -> Vec<String> {
        changes.iter().map(|it| format!("{} {}", it.kind.letter(), self.name(&it.path))).collect()
    }

    /// "a: Ignored".
    pub fn gaps(&self, gaps: &[Gap]) -> Vec<String> {
        let show = |path: &Option<PathBuf>, reason: GapReason| match path {
            Some(path) => format!("{}: {reason:?}", self.name(path)),
            None => format!("{reason:?}"),
        };
        gaps.iter().map(|gap| show(&gap.path, gap.reason)).collect()
    }

    /// "a: Overlap".
    pub fn left(&self, outcome: &Outcome) -> Vec<String> {
        outcome.left.iter().map(|it| format!("{}: {:?}", self.name(&it.path), it.reason)).collect()
    }
}

/// What is known of a command that the test plays itself: parts of its text, and when it wrote.
pub struct Tracker {
    evidence: Evidence,
    folder: PathBuf,
    began: i64,
}

impl Tracker {
    pub fn read(&mut self, script: &str) {
        self.evidence.include(Effects::of(script, &self.folder, None).into_evidence());
    }

    /// Says that the command writes nothing from now on.
    pub fn set_evidence(self, step: &mut OpenStep) {
        let writes = WriteLog::unknown(self.began - 20_000_000..process::now());
        step.set_evidence(self.evidence.with_writes(writes), Vec::new());
    }
}

pub fn at(mark: Mark) -> Goal {
    Goal::At { conversation: CHAT.into(), mark }
}

fn shell(base: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(base.join("project"));
    let output = isolated(&mut shell, base).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Gives a child process nothing of this machine's environment but the way to its programs.
pub fn isolated<'a>(command: &'a mut Command, base: &Path) -> &'a mut Command {
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", base.join("home")).env("GIT_CONFIG_NOSYSTEM", "1");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "Test");
        command.env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    command
}

pub fn tree(root: &Path) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (path, metadata) = (entry.path(), entry.metadata().unwrap());
            let mode = metadata.permissions().mode() & 0o7777;
            let node = if entry.file_name() == ".git" {
                continue;
            } else if metadata.is_dir() {
                folders.push(path.clone());
                Node::Folder(mode)
            } else if metadata.is_symlink() {
                Node::Link(path.read_link().unwrap())
            } else if metadata.is_file() {
                Node::File(fs::read(&path).unwrap(), mode)
            } else {
                Node::Special
            };
            tree.insert(path.strip_prefix(root).unwrap().to_owned(), node);
        }
    }
    tree
}

pub fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Bytes that do not compress and are the same in every run.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
