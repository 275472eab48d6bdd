//! The gate decides whether an action runs, asks the user first, or is refused.
//!
//! [`decide`] takes an [`Intent`] and a [`Policy`], and returns a [`Decision`]. The gate only
//! decides: the pipeline does the asking and the running.
//!
//! A shell command is read in two ways, so that a mistake in either errs on the safe side.
//! `analysis` finds everything that the command might do, and is used to forbid. `simple_command`
//! accepts only what it fully understands, and is used to allow. So `sudo git push` matches the
//! deny rule `git push`, but not an allow rule with the same words.

mod analysis;
mod archives;
mod effects;
mod folders;
mod guard;
mod heredoc;
mod obstacles;
mod paths;
mod patterns;
mod reading;
mod rules;
mod simple_command;
mod syntax;

use std::path::{Path, PathBuf};

use self::analysis::CommandAnalysis;
pub use self::effects::Effects;
pub(crate) use self::obstacles::{downloads, writes_repository};
pub(crate) use self::patterns::{restriction, restricts_call};
pub(crate) use self::reading::only_reads;
pub use self::rules::suggest;
pub(crate) use self::rules::{Cover, DEFAULT_RULES, coverage, describe_rule, line_cover};
pub(crate) use self::simple_command::fails_if_any_part_does;
pub use self::simple_command::simple_call;
pub(crate) use self::syntax::leaves_process;
use crate::config::{Rule, Rules, Scope};
use crate::history::journal::{Reach, Uncovered};
use crate::project::Project;
use crate::protocol::{Approval, Mode, ToolCall};
use crate::util::text::among;

/// The reason given for asking about a command such as `git gc --prune=now`.
pub const DESTROYS_HISTORY: &str = "It can delete commits for good, which rewind cannot bring back";

/// What a prepared action is about to do, reduced to the facts that the gate needs.
#[derive(Debug, Clone)]
pub enum Intent<'a> {
    /// A change to files. The paths are absolute, and inside the project or the scratch folder.
    Write {
        paths: Vec<&'a Path>,
        /// Those of `paths` that are deleted, or moved to the scratch folder.
        deleted: Vec<&'a Path>,
        /// Whether files only move within the project, so that rewind needs no copy of them.
        only_moves: bool,
    },
    /// A shell command line, and the folder in which it runs.
    Command { line: &'a str, folder: &'a Path },
    /// A command that an external agent runs in order to read. If the command provably only reads,
    /// it is judged as in agent mode under `yolo`, so the mode and the approval mode do not stop
    /// it. Otherwise it is judged as any other command.
    ReadOnlyCommand(&'a str),
    /// An action that reaches beyond the project, such as a web request. `kind` names the group
    /// that "accept all" would cover, for example "requests to docs.rs". Rules are matched against
    /// the `call`.
    Request { kind: &'a str, writes: bool, call: Option<&'a ToolCall> },
    /// A call to an MCP server, which may write to any of the absolute paths that it is given.
    ServerCall { kind: &'a str, paths: &'a [PathBuf], call: &'a ToolCall },
    /// A call as such, apart from what it does. It runs unless a rule about its tool says otherwise.
    Call(&'a ToolCall),
}

impl Intent<'_> {
    /// The paths that a file tool would change.
    pub fn paths(&self) -> &[&Path] {
        if let Self::Write { paths, .. } = self { paths } else { &[] }
    }

    fn call(&self) -> Option<&ToolCall> {
        match self {
            Self::Request { call, .. } => *call,
            Self::ServerCall { call, .. } | Self::Call(call) => Some(call),
            _ => None,
        }
    }

    /// The paths in the project that the action may delete.
    pub fn deletions(&self, project: &Project, home: Option<&Path>) -> Vec<PathBuf> {
        match self {
            Self::Write { deleted, .. } => {
                deleted.iter().filter(|it| !project.is_scratch(it)).map(PathBuf::from).collect()
            }
            Self::Command { line, folder } => {
                let analysis = CommandAnalysis::with_temp(line, folder, home, project.scratch());
                paths::deleted(&analysis, project)
            }
            _ => Vec::new(),
        }
    }
}

/// The settings and facts against which the gate judges an [`Intent`].
#[derive(Debug, Clone, Copy)]
pub struct Policy<'a> {
    pub project: &'a Project,
    pub mode: Mode,
    pub approval: Approval,
    pub rules: &'a Rules,
    /// Files that decide what Belay may run, such as the scripts of hooks, and folders of such
    /// files. `.belay/` and `.mcp.json` always count, and need not be listed.
    pub permission_files: &'a [PathBuf],
    /// The files at risk that rewind could not bring back.
    pub uncovered: &'a [Uncovered],
    /// Those of the intent's [deletions](Intent::deletions) that are wholly the conversation's own work.
    pub own_files: &'a [PathBuf],
    /// The home folder that commands see.
    pub home: Option<&'a Path>,
    /// Whether there is a sandbox that works.
    pub has_sandbox: bool,
    /// Whether the user wants every command to run in the sandbox.
    pub sandbox_all: bool,
}

/// The gate's answer for one action.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// Runs without asking, outside the sandbox.
    Run,
    /// Runs without asking, in the sandbox.
    Confine,
    /// Asks, unless the user has accepted all of this kind for the turn.
    Ask {
        kind: String,
        /// Whether the command runs in the sandbox once it is approved.
        confined: bool,
    },
    /// Asks even if a rule, the approval mode or "accept all" would allow the action. The string is
    /// the reason shown to the user.
    AlwaysAsk(String),
    /// Asks as [`Self::AlwaysAsk`] does, because of an ask rule. Such a rule only restricts, so it
    /// takes no command out of the sandbox.
    AskByRule { reason: String, confined: bool },
    /// Does not run and does not ask. The string is the reason.
    Refuse(String),
}

impl Decision {
    /// Whether the command, if it runs, runs in the sandbox.
    pub fn confines(&self) -> bool {
        matches!(
            self,
            Self::Confine
                | Self::Ask { confined: true, .. }
                | Self::AskByRule { confined: true, .. }
        )
    }

    /// Whether the user is asked, whatever they have accepted for the turn.
    pub fn insists(&self) -> bool {
        matches!(self, Self::AlwaysAsk(_) | Self::AskByRule { .. })
    }

    fn denied_by(rule: &Rule) -> Self {
        Self::Refuse(format!("the deny rule `{rule}` ({}) forbids it.", rule.source))
    }

    /// This decision, or a question if an ask `rule` matches the action.
    fn or_ask(self, rule: Option<&Rule>) -> Self {
        let Some(rule) = rule else { return self };
        let reason = format!("The ask rule `{rule}` ({}) matches it", rule.source);
        Self::AskByRule { reason, confined: self.confines() }
    }
}

/// Judges an action. The checks run in this order: the guard, the mode, deny rules, sensitive paths
/// and permission files, files that rewind does not cover, ask rules, allow rules, and the approval
/// mode.
pub fn decide(intent: &Intent, policy: &Policy) -> Decision {
    let Policy { rules, project, .. } = *policy;
    let restriction = |rules| restriction(intent, rules, project);
    match decide_by_kind(intent, policy) {
        refusal @ Decision::Refuse(_) => refusal,
        _ if let Some(rule) = restriction(&rules.deny) => Decision::denied_by(rule),
        decision if decision.insists() => decision,
        decision if let Some(rule) = restriction(&rules.ask) => decision.or_ask(Some(rule)),
        Decision::Ask { .. } if patterns::are_allowing(intent, &rules.allow, project) => {
            Decision::Run
        }
        decision => decision,
    }
}

/// Judges a command in full, and any other action as if there were no rules.
fn decide_by_kind(intent: &Intent, policy: &Policy) -> Decision {
    let ask = |kind: &str| Decision::Ask { kind: kind.to_owned(), confined: false };
    let cwd = policy.project.cwd();
    match (intent, refusal_in(policy.mode)) {
        (Intent::ReadOnlyCommand(line), _) if only_reads(line, cwd, policy.project) => {
            let (mode, approval) = (Mode::Agent, Approval::Yolo);
            decide_command(line, cwd, &Policy { mode, approval, sandbox_all: false, ..*policy })
        }
        (Intent::ReadOnlyCommand(line), _) => decide_command(line, cwd, policy),
        (Intent::Command { line, folder }, _) => decide_command(line, folder, policy),
        (Intent::Write { .. } | Intent::Request { writes: true, .. }, Some(refusal)) => {
            Decision::Refuse(refusal)
        }
        (Intent::Call(_), _) => Decision::Run,
        (Intent::ServerCall { kind, paths, .. }, refusal) => {
            let real = |path: &PathBuf| {
                path.canonicalize().unwrap_or_else(|_| analysis::resolve(path, "."))
            };
            // A server is often given the project's root. The root contains the permission files,
            // but naming it or a folder above it does not count as touching them.
            let mut parts =
                paths.iter().map(real).filter(|it| !policy.project.root().starts_with(it));
            match parts.find(|path| refusal.is_none() && policy.touches_permissions(path)) {
                Some(path) => policy.ask_about_permission_file(&path),
                None => decide_by_kind(&Intent::Request { kind, writes: true, call: None }, policy),
            }
        }
        (Intent::Request { .. }, _) if policy.approval == Approval::Yolo => Decision::Run,
        (Intent::Request { kind, .. }, _) => ask(kind),
        (Intent::Write { paths, .. }, None)
            if paths.iter().all(|it| policy.project.is_scratch(it)) && !paths.is_empty() =>
        {
            Decision::Run
        }
        (Intent::Write { paths, .. }, None) => {
            let destroys = policy.has_others_work(&intent.deletions(policy.project, policy.home));
            let granting = paths.iter().find(|path| policy.touches_permissions(path));
            match (granting, policy.approval, destroys) {
                (Some(path), ..) => policy.ask_about_permission_file(path),
                (_, Approval::Yolo, _) => Decision::Run,
                _ if let Some(file) = policy.uncovered.first() => policy.ask_about_loss_of(file),
                (_, Approval::Trusted, false) => Decision::Run,
                _ => ask("writes"),
            }
        }
    }
}

fn decide_command(line: &str, folder: &Path, policy: &Policy) -> Decision {
    let Policy { project, rules, approval, .. } = *policy;
    let temp = project.scratch().filter(|_| policy.has_sandbox);
    let analysis = CommandAnalysis::with_temp(line, folder, policy.home, temp);
    if let Some(harm) = guard::violation(&analysis) {
        return Decision::Refuse(format!("it would {harm}, which the guard never allows."));
    }
    if let Some(refusal) = refusal_in(policy.mode) {
        return Decision::Refuse(refusal);
    }
    let restricts = |rule: &&Rule| {
        rules::restricts(rule, line, &analysis)
            || patterns::restricts_files(rule, &analysis, project)
    };
    if let Some(rule) = rules.deny.iter().find(restricts) {
        return Decision::denied_by(rule);
    }
    if let Some(target) = guard::unset_variable_target(&analysis) {
        return Decision::AlwaysAsk(format!(
            "With its variable empty, {target} is a system folder"
        ));
    }
    let effects = (approval != Approval::Yolo).then(|| Effects::of(line, folder, policy.home));
    if effects.as_ref().is_some_and(Effects::destroys_history) {
        return Decision::AlwaysAsk(DESTROYS_HISTORY.to_owned());
    }
    if let Some(word) = paths::sensitive(&analysis, folder, project) {
        return Decision::AlwaysAsk(format!("It names the sensitive path {word}"));
    }
    if let Some(path) = patterns::closed_file(&analysis, project) {
        let name = project.display(&path);
        return Decision::AlwaysAsk(format!("It names {name}, which a deny rule closes"));
    }
    if let Some(path) = paths::possibly_written(&analysis).find(|p| policy.is_permission_file(p)) {
        return policy.ask_about_permission_file(&path);
    }
    if let Some(rule) = rules::possible_denial(&analysis, &rules.deny) {
        return Decision::AlwaysAsk(format!("It computes what it runs, which may be `{rule}`"));
    }
    if analysis.incomplete {
        return Decision::AlwaysAsk("It cannot be parsed, so no rule can be checked".to_owned());
    }
    if let Some(file) =
        effects.and_then(|it| policy.uncovered.iter().find(|file| it.destroys(file)))
    {
        return policy.ask_about_loss_of(file);
    }

    let parts = coverage(line, folder, &rules.allow, project);
    let all = |is: fn(Option<Cover>) -> bool| {
        parts.as_ref().is_some_and(|parts| parts.iter().all(|(_, cover)| is(*cover)))
    };
    // A rule for a command does not cover where its output goes, unless it spells that out.
    let may_write = |path: &PathBuf| {
        path.to_str().is_some_and(|it| among(it, "/dev/null /dev/stdout /dev/stderr"))
            || (project.contains(path) && patterns::allows_edit(path, &rules.allow, project))
    };
    let is_covered_whole = line_cover(line, &rules.allow).is_some_and(|rule| {
        matches!(&rule.scope, Scope::Command(it) if it.is_exact())
            || analysis.written_paths().all(may_write)
    });
    let passes = approval == Approval::Yolo || is_covered_whole || all(|cover| cover.is_some());
    let is_default = all(|cover| cover == Some(Cover::Default));
    let decision = match (policy.has_sandbox, policy.sandbox_all) {
        (true, true) if passes => Decision::Confine,
        // A rule for a test runner must not let tests that the model wrote out of the sandbox.
        (true, _) if passes && approval == Approval::Trusted && !is_default => Decision::Confine,
        (_, false) if passes => Decision::Run,
        // A deletion asks even in the sandbox, because rewind does not bring back the folders that
        // build tools generate.
        (true, _)
            if approval == Approval::Trusted
                && policy.has_others_work(&paths::deleted(&analysis, project)) =>
        {
            Decision::Ask { kind: "commands that delete".to_owned(), confined: true }
        }
        (true, _) if approval == Approval::Trusted => Decision::Confine,
        _ if is_default => Decision::Run,
        _ => Decision::Ask { kind: "commands".to_owned(), confined: false },
    };
    let asking = rules.ask.iter().find(restricts);
    decision.or_ask(asking.or_else(|| rules::possible_denial(&analysis, &rules.ask)))
}

/// The message that refuses a write or a command in `mode`, or `None` if the mode allows them.
pub fn refusal_in(mode: Mode) -> Option<String> {
    let instead = match mode {
        Mode::Ask => "Answer from what you can read",
        Mode::Plan => "Propose a plan of numbered steps",
        Mode::Agent => return None,
    };
    Some(format!("{} mode allows no writes and no commands. {instead}.", mode.name()))
}

/// Whether a command, going by its text, only reads.
pub fn changes_nothing(line: &str, folder: &Path, project: &Project) -> bool {
    only_reads(line, folder, project)
        || Effects::of(line, folder, None).into_evidence().reach == Reach::Nothing
}

/// Whether a command ends by changing the state of its shell, as `cd` does, which is then lost.
pub fn ends_by_changing_shell(line: &str) -> bool {
    let last = line.trim_end_matches([';', ' ', '\n']).rsplit(['\n', ';', '&']).next();
    let program =
        last.filter(|it| !it.contains(['|', ')'])).and_then(|it| it.split_whitespace().next());
    program.is_some_and(|program| among(program, "cd pushd export source . unset alias"))
}

/// The first word of a command that names a sensitive path.
pub fn sensitive_word(command: &str, project: &Project) -> Option<String> {
    paths::sensitive(
        &CommandAnalysis::of(command, project.cwd(), std::env::home_dir().as_deref()),
        project.cwd(),
        project,
    )
}

impl Policy<'_> {
    /// Whether any of the `deleted` paths is not wholly this conversation's own work.
    fn has_others_work(&self, deleted: &[PathBuf]) -> bool {
        deleted.iter().any(|path| !self.own_files.contains(path))
    }

    fn is_permission_file(&self, path: &Path) -> bool {
        let roots = self.project.roots().iter().map(AsRef::as_ref);
        let below = self
            .project
            .scratch()
            .into_iter()
            .chain(roots)
            .find_map(|root| path.strip_prefix(root).ok());
        let has = |name| below.unwrap_or(path).iter().any(|part| part.eq_ignore_ascii_case(name));
        let is_it =
            |file: &PathBuf| path.ancestors().any(|it| file.as_os_str().eq_ignore_ascii_case(it));
        (has(".belay") && !path.ends_with(".belay/memory.md"))
            || has(".mcp.json")
            || self.permission_files.iter().any(is_it)
    }

    /// Whether `path` is a permission file, or a folder above one of `permission_files`. Moving
    /// such a folder would move the scripts in it.
    fn touches_permissions(&self, path: &Path) -> bool {
        self.is_permission_file(path) || self.permission_files.iter().any(|it| it.starts_with(path))
    }

    fn ask_about_loss_of(&self, file: &Uncovered) -> Decision {
        let name = self.project.display(&file.path);
        Decision::AlwaysAsk(format!("It would destroy {name}, of which rewind has no copy"))
    }

    fn ask_about_permission_file(&self, path: &Path) -> Decision {
        Decision::AlwaysAsk(format!("{} decides what Belay may run", self.project.display(path)))
    }
}
