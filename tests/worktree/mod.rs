//! Worktrees from their making to their removal, and the races and subagents that work in them.

mod landing;
mod property;
mod race;
mod removal;
mod screen;
mod start;
mod subagents;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::call::run;
use crate::support::{Run, Scratch, Server, Turn, numbered_lines};

/// A repository with a long file, a staged edit, an unstaged one, an untracked file and ignored ones.
pub fn messy() -> Scratch {
    messy_in(Scratch::new())
}

pub fn messy_in(empty: Scratch) -> Scratch {
    let scratch = empty
        .with(".gitignore", "*.log\n.env\nnode_modules/\n")
        .with("long", numbered_lines(30))
        .with("staged", "committed\n")
        .with("edited", "committed\n")
        .with("src/deep", "deep\n")
        .committed();
    scratch.write("staged", "staged\n");
    scratch.git(&["add", "staged"]);
    scratch.with("edited", "edited\n").with("untracked", "untracked\n").with("build.log", "log\n")
}

/// What `belay worktree list --json` lists, the newest first.
pub fn listed(scratch: &Scratch) -> Vec<Value> {
    serde_json::from_str(&scratch.run(&["worktree", "list", "--json"]).exits(0).stdout).unwrap()
}

/// A worktree that `belay agent` has made.
pub struct Tree {
    pub id: String,
    pub path: PathBuf,
    /// The run that made it.
    pub run: Run,
}

impl Tree {
    /// Has an agent run the shell `line` in a new worktree.
    #[track_caller]
    pub fn after(scratch: &Scratch, line: &str) -> Self {
        Self::with(scratch, vec![run(line)], &["--worktree"])
    }

    #[track_caller]
    pub fn with(scratch: &Scratch, mut turns: Vec<Turn>, flags: &[&str]) -> Self {
        turns.push(Turn::text("Done."));
        let arguments = [&["agent", "Do it", "--yes", "--json"], flags].concat();
        let run = scratch.run_on(&Server::start(turns), &arguments).exits(0);
        let event = run.events("worktree").remove(0);
        Self {
            id: event["id"].as_str().unwrap().into(),
            path: event["path"].as_str().unwrap().into(),
            run,
        }
    }

    /// What the last call has printed.
    pub fn output(&self) -> String {
        self.run.events("tool_result").last().unwrap()["output"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path.join(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path.join(name).parent().unwrap()).unwrap();
        fs::write(self.path.join(name), content).unwrap();
    }

    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
    }

    pub fn land(&self, scratch: &Scratch, flags: &[&str]) -> Run {
        scratch.run(&[&["worktree", "land", &self.id], flags].concat())
    }
}

/// Fails if anything is left of a worktree, in Belay's data or in git.
#[track_caller]
pub fn assert_no_trace(scratch: &Scratch) {
    let folders = scratch.belay_home().join("worktrees").read_dir();
    assert_eq!(folders.into_iter().flatten().count(), 0);
    if scratch.has(".git") {
        assert_eq!(scratch.git(&["worktree", "list"]).lines().count(), 1);
        assert_eq!(scratch.git(&["for-each-ref", "refs/belay", "refs/heads/belay"]), "");
    }
}

/// [`numbered_lines`] of the file `long`, with some of them replaced.
pub fn long_with(replaced: &[(usize, &str)]) -> String {
    let line = |number| {
        replaced.iter().find(|it| it.0 == number).map_or(format!("line {number}"), |it| it.1.into())
    };
    (1..=30).map(|number| line(number) + "\n").collect()
}

/// Makes each entrant a profile of the mock provider, which runs its shell line and is then done.
pub fn entrants(scratch: &Scratch, lines: &[(&str, &str)]) -> String {
    let script = |line| serde_json::json!([{ "calls": [{ "name": "run_command", "arguments": { "command": line } }] }, { "text": "Done." }]);
    let config =
        String::from_iter(lines.iter().map(|(name, line)| profile(scratch, name, script(line))));
    scratch.configure(&config);
    config
}

/// The settings of a mock profile that plays `script`.
pub fn profile(scratch: &Scratch, name: &str, script: Value) -> String {
    let path = scratch.home.join(name).with_extension("json");
    fs::write(&path, script.to_string()).unwrap();
    format!("[providers.{name}]\ntype = 'mock'\nmodel = {path:?}\n")
}
