//! Whether an action runs, asks or is refused. It only decides: the pipeline does the asking.

mod analysis;
mod effects;
mod folders;
mod guard;
mod obstacles;
mod paths;
mod reading;
mod rules;
mod simple_command;
mod syntax;

use std::path::{Path, PathBuf};

use self::analysis::CommandAnalysis;
pub use self::effects::Effects;
pub use self::obstacles::obstacle;
pub use self::rules::{Cover, DEFAULT_RULES, coverage, describe_rule, suggest};
pub use self::simple_command::simple_call;
use crate::config::Rules;
use crate::history::journal::{Reach, Uncovered};
use crate::project::Project;
use crate::protocol::{Approval, Mode};

pub const DESTROYS_HISTORY: &str = "It can delete commits for good, which rewind cannot bring back";

/// A prepared action, as far as the gate cares.
#[derive(Debug, Clone)]
pub enum Intent<'a> {
    /// Paths are absolute and confined. `destroys` is set for a deletion.
    Write {
        paths: Vec<&'a Path>,
        destroys: bool,
    },
    Command(&'a str),
    /// A command with which another agent means to read. If that is all it can do, only the guard,
    /// the deny rules and sensitive paths can stop it.
    ReadOnlyCommand(&'a str),
    /// Something that reaches beyond the project, such as a web request. `kind` is what accepting
    /// all would cover: "requests to docs.rs".
    Request {
        kind: &'a str,
        writes: bool,
    },
    /// A call to an MCP server, which may write to any of the absolute paths that it is given.
    ServerCall {
        kind: &'a str,
        paths: &'a [PathBuf],
    },
}

impl Intent<'_> {
    /// The paths that a file tool would change.
    pub fn paths(&self) -> &[&Path] {
        if let Self::Write { paths, .. } = self { paths } else { &[] }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Policy<'a> {
    pub project: &'a Project,
    pub mode: Mode,
    pub approval: Approval,
    pub rules: &'a Rules,
    /// Those beside `.belay/` and `.mcp.json`, such as the scripts of hooks.
    pub permission_files: &'a [PathBuf],
    /// What rewind could not bring back.
    pub uncovered: &'a [Uncovered],
    /// The home folder that commands see.
    pub home: Option<&'a Path>,
    /// Whether there is a sandbox that works.
    pub has_sandbox: bool,
    /// Whether the user wants every command in it.
    pub confines_all: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    Run,
    /// Runs, but only in the sandbox.
    Confine,
    /// Asks, unless the user has accepted all of this kind for the turn.
    Ask {
        kind: String,
        /// Whether it then runs in the sandbox.
        confined: bool,
    },
    /// Asks whatever else was allowed, for this reason.
    AlwaysAsk(String),
    Refuse(String),
}

impl Decision {
    /// Whether the command, if it runs, runs in the sandbox.
    pub fn confines(&self) -> bool {
        matches!(self, Self::Confine | Self::Ask { confined: true, .. })
    }
}

/// The order is: the guard, the mode, deny rules, sensitive and permission files, what rewind does
/// not cover, allow rules, and the approval mode.
pub fn decide(intent: &Intent, policy: &Policy) -> Decision {
    let ask = |kind: &str| Decision::Ask { kind: kind.to_owned(), confined: false };
    match (intent, refusal_in(policy.mode)) {
        (Intent::ReadOnlyCommand(line), _) if reading::only_reads(line, policy.project) => {
            let (mode, approval) = (Mode::Agent, Approval::Yolo);
            decide_command(line, &Policy { mode, approval, confines_all: false, ..*policy })
        }
        (Intent::Command(line) | Intent::ReadOnlyCommand(line), _) => decide_command(line, policy),
        (Intent::Write { .. } | Intent::Request { writes: true, .. }, Some(refusal)) => {
            Decision::Refuse(refusal)
        }
        (Intent::ServerCall { kind, paths }, refusal) => {
            let real = |path: &PathBuf| {
                path.canonicalize().unwrap_or_else(|_| analysis::resolve(path, "."))
            };
            // A server is often told of the project as a whole.
            let mut parts =
                paths.iter().map(real).filter(|it| !policy.project.root().starts_with(it));
            match parts.find(|path| refusal.is_none() && policy.touches_permissions(path)) {
                Some(path) => policy.insist_on(&path),
                None => decide(&Intent::Request { kind, writes: true }, policy),
            }
        }
        (Intent::Request { .. }, _) if policy.approval == Approval::Yolo => Decision::Run,
        (Intent::Request { kind, .. }, _) => ask(kind),
        (Intent::Write { paths, destroys }, None) => {
            let granting = paths.iter().find(|path| policy.touches_permissions(path));
            match (granting, policy.approval, destroys) {
                (Some(path), ..) => policy.insist_on(path),
                (_, Approval::Yolo, _) => Decision::Run,
                _ if let Some(file) = policy.uncovered.first() => policy.insist_on_loss_of(file),
                (_, Approval::Trusted, false) => Decision::Run,
                _ => ask("writes"),
            }
        }
    }
}

fn decide_command(line: &str, policy: &Policy) -> Decision {
    let Policy { project, rules, approval, .. } = *policy;
    let analysis = CommandAnalysis::of(line, project.cwd(), policy.home);
    if let Some(harm) = guard::catastrophe(&analysis) {
        return Decision::Refuse(format!("it would {harm}, which the guard never allows."));
    }
    if let Some(refusal) = refusal_in(policy.mode) {
        return Decision::Refuse(refusal);
    }
    if let Some(rule) = rules::denial(&analysis, &rules.deny) {
        return Decision::Refuse(format!("the deny rule `{rule}` ({}) forbids it.", rule.source));
    }
    if let Some(target) = guard::unset_variable_target(&analysis) {
        return Decision::AlwaysAsk(format!(
            "With its variable empty, {target} is a system folder"
        ));
    }
    let effects =
        (approval != Approval::Yolo).then(|| Effects::of(line, project.cwd(), policy.home));
    if effects.as_ref().is_some_and(Effects::destroys_history) {
        return Decision::AlwaysAsk(DESTROYS_HISTORY.to_owned());
    }
    if let Some(word) = paths::sensitive(&analysis, project) {
        return Decision::AlwaysAsk(format!("It names the sensitive path {word}"));
    }
    if let Some(path) = paths::possibly_written(&analysis).find(|p| policy.is_permission_file(p)) {
        return policy.insist_on(&path);
    }
    if let Some(rule) = rules::possible_denial(&analysis, &rules.deny) {
        return Decision::AlwaysAsk(format!("It computes what it runs, which may be `{rule}`"));
    }
    if analysis.obscure {
        return Decision::AlwaysAsk("It cannot be parsed, so no rule can be checked".to_owned());
    }
    if let Some(file) =
        effects.and_then(|it| policy.uncovered.iter().find(|file| it.destroys(file)))
    {
        return policy.insist_on_loss_of(file);
    }

    let parts = coverage(line, &rules.allow, project);
    let all = |is: fn(Option<Cover>) -> bool| {
        parts.as_ref().is_some_and(|parts| parts.iter().all(|(_, cover)| is(*cover)))
    };
    let passes = approval == Approval::Yolo || all(|cover| cover.is_some());
    let is_default = all(|cover| cover == Some(Cover::Default));
    match (policy.has_sandbox, policy.confines_all) {
        (true, true) if passes => Decision::Confine,
        // A rule for a test runner must not let tests that the model wrote out of the sandbox.
        (true, _) if passes && approval == Approval::Trusted && !is_default => Decision::Confine,
        (_, false) if passes => Decision::Run,
        // Rewind does not bring back the folders that tools rebuild.
        (true, _) if approval == Approval::Trusted && paths::deletes(&analysis, project) => {
            Decision::Ask { kind: "commands that delete".to_owned(), confined: true }
        }
        (true, _) if approval == Approval::Trusted => Decision::Confine,
        _ if is_default => Decision::Run,
        _ => Decision::Ask { kind: "commands".to_owned(), confined: false },
    }
}

/// Why nothing but reading is possible in `mode`, if so.
pub fn refusal_in(mode: Mode) -> Option<String> {
    let instead = match mode {
        Mode::Ask => "Answer from what you can read",
        Mode::Plan => "Propose a plan of numbered steps",
        Mode::Agent => return None,
    };
    Some(format!("{} mode allows no writes and no commands. {instead}.", mode.name()))
}

/// Whether a command, going by its text, only reads.
pub fn changes_nothing(line: &str, project: &Project) -> bool {
    reading::only_reads(line, project)
        || Effects::of(line, project.cwd(), None).into_evidence().reach == Reach::Nothing
}

/// The first word of a command that names a sensitive path.
pub fn sensitive_word(command: &str, project: &Project) -> Option<String> {
    paths::sensitive(
        &CommandAnalysis::of(command, project.cwd(), std::env::home_dir().as_deref()),
        project,
    )
}

impl Policy<'_> {
    fn is_permission_file(&self, path: &Path) -> bool {
        let below = self.project.roots().iter().find_map(|root| path.strip_prefix(root).ok());
        let has = |name| below.unwrap_or(path).iter().any(|part| part.eq_ignore_ascii_case(name));
        let is_it = |file: &PathBuf| file.as_os_str().eq_ignore_ascii_case(path);
        (has(".belay") && !path.ends_with(".belay/memory.md"))
            || has(".mcp.json")
            || self.permission_files.iter().any(is_it)
    }

    /// Moving a folder moves the scripts in it.
    fn touches_permissions(&self, path: &Path) -> bool {
        self.is_permission_file(path) || self.permission_files.iter().any(|it| it.starts_with(path))
    }

    fn insist_on_loss_of(&self, file: &Uncovered) -> Decision {
        let name = self.project.display(&file.path);
        Decision::AlwaysAsk(format!("It would destroy {name}, of which rewind has no copy"))
    }

    fn insist_on(&self, path: &Path) -> Decision {
        Decision::AlwaysAsk(format!("{} decides what Belay may run", self.project.display(path)))
    }
}
