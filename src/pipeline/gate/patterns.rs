//! Matching writes, calls and the files that a command names against rules such as `Edit(src/**)`
//! and `WebFetch(domain:docs.rs)`.

use std::path::{Path, PathBuf};

use super::analysis::{Call, CommandAnalysis, resolve};
use super::paths::{expand_wildcards, may_open, pieces};
use super::syntax::Word;
use super::{Intent, rules};
use crate::config::{Dialect, ForeignCall, PathPattern, Rule, Scope};
use crate::project::Project;
use crate::protocol::ToolCall;
use crate::util::json::Lenient;
use crate::util::text::among;

/// Programs that show or copy the content of the files that they are given.
const FILE_READERS: &str = "cat head tail sed awk grep rg less more nl tac od xxd strings base64 sort \
    uniq cut diff jq cp mv source .";
/// Programs that change each file that they are given.
const FILE_WRITERS: &str = "tee rm unlink shred rmdir mv touch truncate chmod";

/// The first of `rules` that restricts an `intent` other than a command.
pub fn restriction<'a>(intent: &Intent, rules: &'a [Rule], project: &Project) -> Option<&'a Rule> {
    let calls = intent.call().map(|call| restate(call, project)).unwrap_or_default();
    rules.iter().find(|rule| match (&rule.scope, intent) {
        (Scope::Edit(pattern), Intent::Write { paths, .. }) => {
            paths.iter().any(|path| reaches(pattern, path, project))
        }
        // Claude Code deletes only through its shell, so its rules against deleting are about `rm`.
        (Scope::Command(_), Intent::Write { deleted, .. }) => {
            let mut deleted = deleted.iter().filter(|path| !project.is_scratch(path));
            deleted.any(|path| {
                let program = if path.is_dir() { "rm -rf" } else { "rm" };
                let name = project.display(path);
                let name = shlex::try_quote(&name).unwrap_or_default();
                restricts_line(rule, &format!("{program} {name}"), project)
            })
        }
        (Scope::Read(_) | Scope::Call(_), _) => {
            calls.iter().any(|call| restricts_call(rule, call, project))
        }
        _ => false,
    })
}

/// Whether `rule`, read widely, matches a `call` in Claude Code's words.
pub fn restricts_call(rule: &Rule, call: &ForeignCall, project: &Project) -> bool {
    let (tool, input) = (call.names[0].as_str(), &call.input);
    let path = ["file_path", "notebook_path", "path"].iter().find_map(|key| input[key].as_str());
    let path = path.map_or(project.cwd(), Path::new);
    match (&rule.scope, tool) {
        (Scope::Call(pattern), _) => pattern.restricts(call),
        (Scope::Read(pattern), "Read") => project.is_restricted_by(pattern, path),
        (Scope::Read(pattern), "Grep") => {
            let mut found = project.walk_named(path, input["no_ignore"] == true).build().flatten();
            found.any(|entry| project.is_restricted_by(pattern, entry.path()))
        }
        (Scope::Edit(pattern), "Edit" | "Write" | "NotebookEdit") => {
            project.is_restricted_by(pattern, path)
        }
        (Scope::Words(_) | Scope::Command(_), "Bash") => {
            restricts_line(rule, input["command"].text(), project)
        }
        _ => false,
    }
}

/// Whether `rule` matches `line`, or may do so once the line runs.
fn restricts_line(rule: &Rule, line: &str, project: &Project) -> bool {
    let analysis = CommandAnalysis::of(line, project.cwd(), project.anchors().home);
    rules::restricts(rule, line, &analysis)
        || rules::possible_denial(&analysis, std::slice::from_ref(rule)).is_some()
        || analysis.incomplete
}

/// Whether the `allow` rules cover all of an `intent` other than a command.
pub fn are_allowing(intent: &Intent, allow: &[Rule], project: &Project) -> bool {
    if let Intent::Write { paths, deleted, only_moves } = intent {
        let is_edit = deleted.is_empty() && !only_moves && !paths.is_empty();
        return is_edit && paths.iter().all(|path| allows_edit(path, allow, project));
    }
    let allows = |call: &ForeignCall| {
        let path = Path::new(call.input["file_path"].text());
        allow.iter().any(|rule| match (&rule.scope, call.names[0].as_str()) {
            // The author of such a rule meant a subagent, and not another agent's program.
            (_, "Agent") => false,
            (Scope::Call(pattern), _) => pattern.allows(call),
            (Scope::Read(pattern), "Read") => project.is_allowed_by(pattern, path),
            _ => false,
        })
    };
    let calls = intent.call().map(|call| restate(call, project)).unwrap_or_default();
    !calls.is_empty() && calls.iter().all(allows)
}

pub fn allows_edit(path: &Path, allow: &[Rule], project: &Project) -> bool {
    allow.iter().any(|it| matches!(&it.scope, Scope::Edit(own) if project.is_allowed_by(own, path)))
}

fn restate(call: &ToolCall, project: &Project) -> Vec<ForeignCall> {
    Dialect::ClaudeCode.restate(call, |path| project.locate(path))
}

/// Whether `pattern` restricts `path`, or something in it.
fn reaches(pattern: &PathPattern, path: &Path, project: &Project) -> bool {
    let inside = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
    project.is_restricted_by(pattern, path)
        || (project.contains(path)
            && inside.into_iter().any(|entry| project.is_restricted_by(pattern, entry.path())))
}

/// Whether a command surely reads or changes a path that `rule` is about.
pub fn restricts_files(rule: &Rule, analysis: &CommandAnalysis, project: &Project) -> bool {
    let (Scope::Read(pattern) | Scope::Edit(pattern)) = &rule.scope else { return false };
    // A rule against every edit is about the file tools.
    if rule.scope == Scope::Edit(PathPattern::everything()) {
        return false;
    }
    let readers = analysis.calls.iter().filter(|call| among(call.program(), FILE_READERS));
    let redirected = analysis.other_words.iter().flat_map(|(word, folder)| paths_of(word, folder));
    let redirected = redirected.filter(|path| path.is_file());
    let mut read = readers.flat_map(opened).filter(|path| path.exists()).chain(redirected);
    let mut changed =
        analysis.calls.iter().flat_map(changed).chain(analysis.written_paths().cloned());
    changed.any(|path| !path.starts_with("/dev") && reaches(pattern, &path, project))
        || (matches!(rule.scope, Scope::Read(_))
            && read.any(|path| project.is_restricted_by(pattern, &path)))
}

/// A file that a rule closes, and that a command names in any way, as `python -c "open('a')"` does.
pub fn closed_file(analysis: &CommandAnalysis, project: &Project) -> Option<PathBuf> {
    let mut named = analysis.calls.iter().flat_map(|call| {
        let pieces = operands(call).flat_map(|word| pieces(&word.text));
        pieces.map(|piece| resolve(&call.folder, piece)).chain(opened(call))
    });
    named.find(|path| project.has_denials() && path.is_file() && project.names_denied(path))
}

/// The arguments of `call` that it may open.
fn operands(call: &Call) -> impl Iterator<Item = &Word> {
    (1..call.words.len()).filter(|&index| may_open(call, index)).map(|index| &call.words[index])
}

fn opened(call: &Call) -> impl Iterator<Item = PathBuf> {
    let words = operands(call).filter(|word| !word.text.starts_with('-'));
    words.flat_map(|word| paths_of(word, &call.folder))
}

fn changed(call: &Call) -> Vec<PathBuf> {
    let in_place = || call.arguments().any(|it| it.starts_with("-i") || it.starts_with("--in-"));
    match call.program() {
        "cp" | "ln" | "install" => {
            let (mut sources, Some(to)) = (Vec::from_iter(opened(call)), opened(call).last())
            else {
                return Vec::new();
            };
            sources.pop();
            let names = sources.iter().filter_map(|source| source.file_name());
            if to.is_dir() { names.map(|name| to.join(name)).collect() } else { vec![to] }
        }
        "sed" if in_place() => opened(call).filter(|path| path.is_file()).collect(),
        program if among(program, FILE_WRITERS) => opened(call).collect(),
        _ => Vec::new(),
    }
}

fn paths_of(word: &Word, folder: &Path) -> Vec<PathBuf> {
    let mut paths = expand_wildcards(word, folder);
    paths.extend((paths.is_empty() && !word.text.is_empty()).then(|| resolve(folder, &word.text)));
    paths
}
