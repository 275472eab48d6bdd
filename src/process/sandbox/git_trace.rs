//! Reading git's own trace of the commands that it ran in the sandbox.
//!
//! With `.git` read-only, `git stash` fails silently. If a script then carries on, the trace is the
//! only sign of the failure.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use crate::process::PROGRAMS;

/// The first command that failed to write to the repository at `root`, such as `git stash`.
/// `trace` is in the format of `GIT_TRACE2_EVENT`.
pub fn failed_write(trace: &[u8], root: &Path) -> Option<String> {
    // For each process: whether it works in that repository, and its subcommand.
    let mut processes = HashMap::<String, (bool, String)>::new();
    for event in
        serde_json::Deserializer::from_slice(trace).into_iter::<Value>().map_while(Result::ok)
    {
        let text = |field: &str| event[field].as_str().unwrap_or_default();
        let (is_here, verb) = processes.entry(text("sid").to_owned()).or_default();
        match text("event") {
            "def_repo" => *is_here |= root == Path::new(text("worktree")),
            "cmd_name" => text("name").clone_into(verb),
            // `git branch` and `git tag` write only with some arguments.
            "error" if *is_here && text("msg").contains("Read-only file system") => {
                return Some(format!("git {verb}"));
            }
            "exit"
                if *is_here
                    && event["code"] != 0
                    && PROGRAMS.write_repository.contains("git", &[verb]) =>
            {
                return Some(format!("git {verb}"));
            }
            _ => {}
        }
    }
    None
}
