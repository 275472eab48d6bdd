//! `git_log` and `git_blame`: who changed what, and when.

use std::collections::HashMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    arguments, open, pathspec_arguments, repository_path, resolve_range, truncated_outcome,
};
use crate::git::SecretLines;
use crate::protocol::ToolKind;
use crate::tools::{Action, Context, Outcome, Tool, ToolEnv};
use crate::util::text;

const DEFAULT_COMMITS: usize = 20;
const DEFAULT_LINES: usize = 200;
const MAX_ROWS: usize = 2000;
const SHALLOW: &str = "\n[This is a shallow clone: older history is missing]";

/// List commits, newest first.
#[derive(Deserialize, JsonSchema)]
pub struct GitLog {
    /// Or a range
    revision: Option<String>,
    path: Option<String>,
    limit: Option<usize>,
}

impl Tool for GitLog {
    const NAME: &str = "git_log";
    const KIND: ToolKind = ToolKind::Read;

    fn is_offered(env: &ToolEnv) -> bool {
        env.services.project.is_repository()
    }

    fn title(&self) -> String {
        let words = [Some("Git log"), self.revision.as_deref(), self.path.as_deref()];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let git = open(context)?;
        let range = resolve_range(&git, self.revision.as_deref().unwrap_or(""));
        if range.is_err() && self.revision.is_none() {
            // HEAD also fails to resolve in a broken repository. This command fails only in that
            // case, and so tells it from a repository without commits.
            git.run(["rev-parse", "--git-dir"])?;
            return Ok(Action::Done(Outcome::ok("No commits yet.", "none")));
        }
        let range = range?;
        let limit = self.limit.filter(|&limit| limit > 0).unwrap_or(DEFAULT_COMMITS).min(MAX_ROWS);
        let count = format!("--max-count={}", limit + 1);
        let mut command = arguments(["log", "--format=%h %as %an:%d %s", &count, &range]);
        if self.path.as_ref().is_some_and(|path| context.project.cwd().join(path).is_file()) {
            command.push("--follow".into());
        }
        command.extend(pathspec_arguments(context, self.path.as_deref())?);
        let output = git.run(command)?;
        let output = String::from_utf8_lossy(&output);
        let mut rows: Vec<_> = output.lines().map(|line| text::one_line(line, 200)).collect();
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        let summary = text::count(rows.len(), "commit");
        let advice = "For older ones, give the last as the revision";
        let mut outcome = Outcome::listing(&rows, context.budget, summary, advice);
        if rows.is_empty() {
            outcome.output += "No commits.";
        }
        if has_more && outcome.truncated.is_none() {
            outcome = outcome.cut(format!("Only the newest {limit} are shown. {advice}"));
        } else if git.is_shallow() {
            outcome.output += SHALLOW;
        }
        Ok(Action::Done(outcome))
    }
}

/// Show which commit last changed each line of a file.
#[derive(Deserialize, JsonSchema)]
pub struct GitBlame {
    path: String,
    /// First line
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
}

impl Tool for GitBlame {
    const NAME: &str = "git_blame";
    const KIND: ToolKind = ToolKind::Read;

    fn is_offered(env: &ToolEnv) -> bool {
        env.services.project.is_repository()
    }

    fn title(&self) -> String {
        format!("Git blame {}", self.path)
    }

    fn prepare(self, context: &Context) -> Result<Action> {
        let (git, path) = (open(context)?, context.existing(&self.path)?);
        let content = crate::project::read_text(&path)?;
        let total = content.lines().count();
        let first = self.offset.unwrap_or(1).max(1);
        anyhow::ensure!(first <= total, "{} has only {}", self.path, text::count(total, "line"));
        let asked = self.limit.filter(|&limit| limit > 0);
        let count = asked.unwrap_or(DEFAULT_LINES).min(MAX_ROWS).min(total - first + 1);
        let lines = format!("-L{first},+{count}");
        let mut command = arguments(["blame", "--porcelain", "--no-textconv", &lines, "--"]);
        command.push(repository_path(context, &path.to_string_lossy())?.into());
        let secrets = SecretLines::in_file(content.as_bytes(), &context.services.redactor);
        let blame = group_by_commit(&String::from_utf8_lossy(&git.run(command)?), &secrets);

        let summary = text::count(count, "line");
        let mut outcome =
            truncated_outcome(blame.as_bytes(), context.budget, summary, "Ask for fewer lines");
        let next = first + count;
        if next <= total && asked != Some(count) && outcome.truncated.is_none() {
            outcome = outcome.cut(format!("It has {total} lines. Go on with offset {next}"));
        }
        if git.is_shallow() {
            outcome.output += SHALLOW;
        }
        Ok(Action::Done(outcome))
    }
}

/// Turns the output of `git blame --porcelain` into runs of lines, each under its commit.
fn group_by_commit(porcelain: &str, secrets: &SecretLines) -> String {
    let mut fields = HashMap::new();
    let (mut shown, mut previous, mut header) = (String::new(), "", None);
    for line in porcelain.lines() {
        let mut words = line.split(' ');
        let Some((id, number)) = header else {
            header = words.next().zip(words.nth(1));
            continue;
        };
        let Some(code) = line.strip_prefix('\t') else {
            fields.extend(line.split_once(' ').map(|(key, value)| ((id, key), value)));
            continue;
        };
        if std::mem::replace(&mut previous, id) != id {
            let field = |key| fields.get(&(id, key)).copied().unwrap_or_default();
            shown += &match id.trim_matches('0') {
                "" => "Not committed\n".to_owned(),
                _ => {
                    let (day, subject) = (day(field("author-time")), field("summary"));
                    let heading =
                        format!("{} {day} {}: {subject}", text::head(id, 9), field("author"));
                    text::one_line(&heading, 200) + "\n"
                }
            };
        }
        let code = String::from_utf8_lossy(secrets.redact(code.as_bytes()));
        shown += &format!("{number}\t{}\n", text::ellipsize(&code, 200));
        header = None;
    }
    shown
}

/// The date, in UTC, of a Unix time.
fn day(seconds: &str) -> String {
    let time = seconds.parse().ok().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    time.unwrap_or_default().strftime("%F").to_string()
}
