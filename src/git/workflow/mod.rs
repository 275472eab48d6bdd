//! Commits, branches and pull requests: what a model is shown to draft one, and making it.
//!
//! Unlike the tools, this runs git as the user would, with their hooks and their signing.

mod commit;
mod publish;

use std::io::{Seek, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

pub use self::commit::Commit;
use super::{Changed, Git, secret_paths, without};
use crate::model::Request;
use crate::process::Jobs;
use crate::project::Project;
use crate::protocol::Message;
use crate::secrets::Redactor;
use crate::util::text;

#[derive(Debug, Clone)]
pub struct Repository {
    project: Arc<Project>,
    /// For the environment of git, and the redactor.
    jobs: Jobs,
}

/// What a model needs to write one text.
#[derive(Debug, Clone)]
pub struct DraftRequest {
    pub instructions: &'static str,
    /// What the text is about, with its secrets redacted.
    material: String,
    redactor: Redactor,
    /// Brings a reply into the form that was asked for, as far as that takes no judgement.
    shape: fn(String) -> String,
}

impl DraftRequest {
    /// It blocks while `redactor` reads the project's secrets.
    pub fn new(
        instructions: &'static str,
        material: String,
        shape: fn(String) -> String,
        redactor: &Redactor,
    ) -> Self {
        redactor.refresh();
        Self {
            instructions,
            material: redactor.redact(material),
            redactor: redactor.clone(),
            shape,
        }
    }

    pub fn material(&self) -> &str {
        &self.material
    }

    pub fn tidy(&self, reply: &str) -> String {
        (self.shape)(self.redactor.redact(bare_draft(reply)))
    }

    /// The material is cut to about half of `window`.
    pub fn request(&self, window: u64) -> Request {
        let material = text::head(&self.material, (window as usize * 2).min(100 << 10));
        let cut =
            if material.len() < self.material.len() { "\n[The rest is left out]" } else { "" };
        let messages = vec![Arc::new(Message::user(format!("{material}{cut}")))];
        Request { system: self.instructions.into(), tools: [].into(), messages }
    }
}

/// A model's reply without the fence that it may have put round it, or its signature at the end.
fn bare_draft(reply: &str) -> String {
    let reply = text::strip_controls(reply.trim());
    let inside =
        reply.strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
    let mut lines: Vec<_> = inside.unwrap_or(&reply).trim().lines().collect();
    let is_signature = |line: &mut &str| {
        let words = line.trim_start_matches(|c: char| !c.is_alphabetic()).to_lowercase();
        line.is_empty()
            || words.starts_with("co-authored-by:")
            || words.starts_with("generated with [")
            || (words.starts_with("generated with") && line.starts_with('🤖'))
    };
    while lines.pop_if(is_signature).is_some() {}
    lines.join("\n")
}

impl Repository {
    pub fn open(project: Arc<Project>, jobs: Jobs) -> Result<Self> {
        ensure!(project.is_repository(), "{} is not a git repository", project.root().display());
        Ok(Self { project, jobs })
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.jobs.environment().iter().cloned())
            .current_dir(self.project.root());
        command.stdin(Stdio::null());
        command
    }

    fn git(&self, arguments: &[&str]) -> Command {
        let mut git = self.command("git");
        git.args(["--no-pager", "-c", "core.fsmonitor=false"]).args(arguments);
        git
    }

    fn read(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(output(&mut self.git(arguments))?.trim_ascii_end()).into_owned())
    }

    /// The diff that `git` makes with these arguments, without any sensitive file.
    fn diff(&self, git: impl Fn(&[&str]) -> Command, range: &str) -> Result<String> {
        let plain = [&["diff", range][..], &Git::PLAIN_DIFF].concat();
        let changed = Changed::parse(&output(git(&plain).args(Changed::LISTING))?);
        let mut shown = git(&plain);
        shown.args(["--no-renames", "--patch-with-stat", "--", "."]);
        shown.args(secret_paths(&changed, &self.project).into_iter().map(|path| without(path)));
        Ok(String::from_utf8_lossy(&output(&mut shown)?).into_owned())
    }
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

/// Runs a command on the user's terminal, where hooks can print and signing can ask.
fn attended(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

fn file_of(bytes: &[u8]) -> Result<tempfile::NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("belay-").tempfile()?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}
