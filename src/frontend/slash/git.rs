//! The arguments of the slash commands for git, which are those of the `belay` commands.

use anyhow::{Result, bail, ensure};

use crate::frontend::flags::Flagged;
use crate::protocol::{CommitScope, CommitSpec, Comparison, Op, ReviewSpec};

/// Reads the argument of `/diff`. `None` stands for the agent's own changes.
pub fn diff_comparison(argument: &str) -> Result<Option<Comparison>> {
    let usage = "/diff [REF | --staged | --commit COMMIT]";
    let line = parse(argument, &["--base ", "--commit ", "--staged"], usage)?;
    ensure!(!line.task.contains(char::is_whitespace), "Type {usage}");
    let named = words(&line).map(|name| match &*name {
        "HEAD" => Comparison::Uncommitted,
        _ => Comparison::Base(name),
    });
    comparison(&line, named, usage)
}

/// Reads the argument of `/review`. One word is a commit, and several say what to look at most.
pub fn review_spec(argument: &str) -> Result<ReviewSpec> {
    let usage = "/review [COMMIT | --base REF | --staged] [--with AGENT] [--focus TEXT]";
    let flags = ["--base ", "--commit ", "--staged", "--with ", "--focus "];
    let line = parse(argument, &flags, usage)?;
    let (word, sentence) = word_or_sentence(&line);
    Ok(ReviewSpec {
        comparison: comparison(&line, word.map(Comparison::Commit), usage)?.unwrap_or_default(),
        reviewer: line.last("--with"),
        focus: line.all("--focus").into_iter().chain(sentence).reduce(|all, it| all + "; " + &it),
    })
}

pub fn commit_op(argument: &str) -> Result<Op> {
    let line = parse(argument, &["--all", "-a", "--staged"], "/commit [--all | --staged] [HINT]")?;
    let scope = match (line.last("--all").or(line.last("-a")), line.last("--staged")) {
        (None, None) => CommitScope::Ask,
        (Some(_), None) => CommitScope::All,
        (None, Some(_)) => CommitScope::Staged,
        (Some(_), Some(_)) => bail!("Give --all or --staged, and not both"),
    };
    Ok(Op::Commit(CommitSpec { scope, hint: words(&line) }))
}

/// One word is the branch's name, and several say what it is for.
pub fn branch_op(argument: &str) -> Result<Op> {
    let line = parse(argument, &["--for"], "/branch [NAME | --for PURPOSE]")?;
    let (name, purpose) = match line.last("--for") {
        Some(_) => (None, words(&line)),
        None => word_or_sentence(&line),
    };
    Ok(Op::Branch { name, purpose })
}

pub fn pull_request_op(argument: &str) -> Result<Op> {
    let line = parse(argument, &["--base ", "--draft"], "/pr [--draft] [--base BRANCH] [HINT]")?;
    let (base, is_draft) = (line.last("--base"), line.last("--draft").is_some());
    Ok(Op::PullRequest { base, is_draft, hint: words(&line) })
}

/// Like [`Flagged::parse`], but a flag that is unknown or lacks its value is not taken for words.
fn parse<'a>(argument: &'a str, flags: &[&str], usage: &str) -> Result<Flagged<'a>> {
    let line = Flagged::parse(argument, flags);
    ensure!(!line.task.starts_with('-'), "Type {usage}");
    Ok(line)
}

fn words(line: &Flagged) -> Option<String> {
    Some(line.task.to_owned()).filter(|words| !words.is_empty())
}

fn word_or_sentence(line: &Flagged) -> (Option<String>, Option<String>) {
    match line.task.contains(char::is_whitespace) {
        true => (None, words(line)),
        false => (words(line), None),
    }
}

/// The one comparison that is `named`, or given by a flag.
fn comparison(
    line: &Flagged,
    named: Option<Comparison>,
    usage: &str,
) -> Result<Option<Comparison>> {
    let flagged = [
        line.last("--base").map(Comparison::Base),
        line.last("--commit").map(Comparison::Commit),
        line.last("--staged").map(|_| Comparison::Staged),
    ];
    let mut given = flagged.into_iter().flatten().chain(named);
    let first = given.next();
    ensure!(given.next().is_none(), "Type {usage}");
    Ok(first)
}
