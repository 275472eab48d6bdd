//! Predicting from a command's text what it will lack in the sandbox.
//!
//! A command that writes to the repository is better not started there. Git can fail silently, and the
//! rest of the line would still run: `git stash; pytest` would test the wrong code.

use std::path::Path;

use super::analysis::{CommandAnalysis, resolve};
use crate::process::PROGRAMS;
use crate::project::Project;
use crate::util::text::among;

/// Whether `line`, run in `folder`, writes to a repository that the sandbox keeps read-only.
pub fn writes_repository(line: &str, folder: &Path, project: &Project) -> bool {
    CommandAnalysis::with_temp(line, folder, None, project.scratch()).calls.iter().any(|call| {
        let words = Vec::from_iter(call.arguments());
        let verb = call.git_verb().and_then(|verb| words.iter().position(|word| *word == verb));
        let (options, words) = words.split_at(verb.unwrap_or(0));
        let changes = options.windows(2).filter(|pair| pair[0] == "-C");
        let folder = changes.fold(call.folder.clone(), |folder, pair| resolve(&folder, pair[1]));
        // After `cd $OUT` the folder is recorded with the variable unexpanded, so it does not
        // exist and does not count as the project's.
        let mut above = folder.ancestors().take_while(|it| project.contains(it) && it.exists());
        above.any(|it| it.join(".git").exists()) && is_write(call.program(), words)
    })
}

fn is_write(program: &str, words: &[&str]) -> bool {
    let operands = words.iter().skip(1).filter(|word| !word.starts_with('-')).count();
    let has = |list: &str| words.iter().any(|it| among(it.split('=').next().unwrap_or(it), list));
    match (program, words.first().copied()) {
        _ if has("--help") || PROGRAMS.read_only.contains(program, words) => false,
        ("git", Some("branch")) => operands > 0 && !has(LISTING) && !has("-a --all -vv"),
        ("git", Some("tag")) => operands > 0 && !has(LISTING),
        ("git", Some("config")) => {
            (operands > 1 || has("--unset --unset-all")) && !has(OTHER_CONFIG)
        }
        ("git", Some("apply")) => has("--index --cached --3way -3") && !has("--check"),
        _ => PROGRAMS.write_repository.contains(program, words),
    }
}

/// The options with which `git branch` and `git tag` only list, whatever their operands.
const LISTING: &str = "-l --list -v --verify -n --contains --no-contains \
    --merged --no-merged --points-at --sort --format";
/// The words with which `git config` only reads, or writes to a file that is not the repository's.
const OTHER_CONFIG: &str =
    "get list --get --get-all --get-regexp --get-urlmatch --global --system --file -f";

/// Whether `line` runs a program that is there to download. Such a program may exit with status 0
/// although all that it got is the proxy's refusal.
pub fn downloads(line: &str, folder: &Path) -> bool {
    let calls = CommandAnalysis::of(line, folder, None).calls;
    calls.iter().any(|call| among(call.program(), "curl wget"))
}
