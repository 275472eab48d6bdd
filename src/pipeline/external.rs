//! The requests of other agents. They act themselves, so all that Belay can give is a yes or a no.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::consent::Consent;
use super::gate::{Decision, Intent};
use super::{CallContext, Edit, Pipeline, RequestedAction, Stopped, failure, hooks, refusal};
use crate::config::HookEvent;
use crate::history::journal::{Evidence, Origin};
use crate::process::WriteLog;
use crate::project::{self, PathError, ProjectPath};
use crate::protocol::{Bytes, FileEdit, Proposal, ToolCall};
use crate::tools::ShellCommand;
use crate::tools::change::{Change, Write};

const SECRET_READS: &str = "reads of secrets";

/// A request that the gate has passed.
#[derive(Default)]
pub struct Passed {
    /// What the hooks are shown: the calls with which Belay's own agent would do the same.
    calls: Vec<ToolCall>,
    /// Each file as it was reviewed.
    reviewed: Vec<(ProjectPath, Option<Bytes>)>,
    amendment: Option<Amendment>,
    pub comments: Vec<String>,
    /// What each part of it will change.
    evidence: Vec<Evidence>,
}

impl Passed {
    /// What the request tells of the changes that the agent will now make.
    pub fn evidence(&self) -> Evidence {
        let mut all = Evidence::of_paths(Vec::new(), WriteLog::default());
        self.evidence.iter().for_each(|part| all.include(part.clone()));
        all
    }
}

/// What the user put in place of a request.
enum Amendment {
    Command(ShellCommand),
    Write(Write, String),
}

impl Pipeline {
    /// Whether this needs neither a review, a hook nor a step.
    pub fn is_harmless(&self, want: &RequestedAction) -> bool {
        let is_hooked = |event| self.has_hook(event, "read_file");
        matches!(want, RequestedAction::Read(path) if self.is_open(path))
            && ![HookEvent::PreTool, HookEvent::PostTool].into_iter().any(is_hooked)
    }

    /// The calls in a request that a `post-tool` hook is for. Each goes to [`Self::after_tool`].
    pub fn hooked_calls(&self, passed: &Passed) -> Vec<ToolCall> {
        let calls =
            passed.calls.iter().filter(|call| self.has_hook(HookEvent::PostTool, &call.name));
        calls.cloned().collect()
    }

    fn has_hook(&self, event: HookEvent, tool: &str) -> bool {
        self.permissions.hooks.iter().any(|hook| hooks::applies(hook, event, Some(tool)))
    }

    fn is_open(&self, path: &Path) -> bool {
        self.project.resolve(path).is_ok() && !self.holds_secret(path)
    }

    /// Another agent reads a file itself, so Belay cannot redact it.
    fn holds_secret(&self, path: &Path) -> bool {
        let content = project::read_file(&self.project.cwd().join(path)).ok().flatten();
        content.is_some_and(|content| self.services.redactor.has_secret(&content))
    }

    /// Puts each part of `agent`'s request for the call with this id before the gate.
    pub async fn judge(
        &self,
        agent: &str,
        call: &str,
        wants: &[RequestedAction],
    ) -> Result<Passed, Stopped> {
        // Belay cannot confine what another agent runs, so nothing may pass on that ground.
        let mut unconfined = self.clone();
        unconfined.permissions.sandbox = None;
        let mut passed = Passed::default();
        for want in wants.iter().filter(|want| !self.is_harmless(want)) {
            if passed.amendment.is_none() {
                unconfined.judge_one(agent, call, want, &mut passed).await?;
            }
        }
        Ok(passed)
    }

    async fn judge_one(
        &self,
        agent: &str,
        call: &str,
        want: &RequestedAction,
        passed: &mut Passed,
    ) -> Result<(), Stopped> {
        let (name, arguments, consent) = match want {
            RequestedAction::Command { line, folder } => {
                let line = self.line_from_here(line, folder.as_deref()).map_err(failure)?;
                let folder = self.project.cwd().display().to_string();
                let proposal = Proposal::Command { command: line.clone(), folder };
                let outside = || "It will run outside Belay's sandbox".to_owned();
                let caution = self.permissions.confines_all.then(outside);
                let caution = caution.or(self.command_caution(&line).await?);
                let title = format!("{agent}: run a command");
                let consent =
                    self.gate(&Intent::Command(&line), call, &title, proposal, caution).await?;
                let amended = consent.amended.as_deref().map(String::from_utf8_lossy);
                let own =
                    amended.map(|own| own.trim().to_owned()).filter(|own| *own != line.trim());
                let command = own.clone().map(|own| ShellCommand::new(own, None)).transpose();
                passed.amendment = command.map_err(failure)?.map(Amendment::Command);
                passed.evidence.push(self.effects(&line, self.project.cwd()).into_evidence());
                ("run_command", json!({ "command": own.unwrap_or(line) }), consent)
            }
            RequestedAction::ReadOnlyCommand { line, folder } => {
                let line = self.line_from_here(line, folder.as_deref()).map_err(failure)?;
                let (title, proposal) =
                    (format!("{agent}: run a command"), Proposal::Other(line.clone()));
                let (mut intent, mut caution) = (Intent::ReadOnlyCommand(&line), None);
                if self.decide(&intent).await == Decision::Run && self.may_print_secret(&line).await
                {
                    intent = Intent::Request { kind: SECRET_READS, writes: false };
                    caution = Some(format!("It may print a secret, which {agent} would see"));
                }
                let consent = self.gate(&intent, call, &title, proposal, caution).await?;
                passed.evidence.push(self.effects(&line, self.project.cwd()).into_evidence());
                ("run_command", json!({ "command": line }), consent)
            }
            RequestedAction::Edit(path, edit) => {
                let path =
                    self.project.resolve(path).map_err(|error| refusal(&error.to_string()))?;
                let (name, destroys) = (self.project.display(&path), *edit == Edit::Delete);
                let before = project::read_file(&path).map_err(|error| failure(error.into()))?;
                let before = before.map(Bytes::from);
                let outcome =
                    edit.applied_to(before.as_deref()).map(|after| after.map(Bytes::from));
                let proposal = match outcome.clone() {
                    Ok(after) => Proposal::Edit(FileEdit {
                        path: name.clone(),
                        before: before.clone(),
                        after,
                    }),
                    Err(description) => Proposal::Other(description),
                };
                let title = format!("{agent}: {} {name}", if destroys { "delete" } else { "edit" });
                let intent = Intent::Write { paths: vec![&path], destroys };
                let consent = self.gate(&intent, call, &title, proposal, None).await?;
                if let (Ok(Some(after)), Some(own)) = (outcome, consent.amended.clone())
                    && own != after
                {
                    let mut write =
                        Write { path: path.clone(), before: before.clone(), after, known: false };
                    let remark = write.amend(own);
                    passed.amendment = Some(Amendment::Write(write, remark));
                }
                // The agent's own hooks, such as a formatter, may change more.
                passed
                    .evidence
                    .push(Evidence { targets: [path.to_path_buf()].into(), ..Evidence::default() });
                passed.reviewed.push((path, before));
                (
                    if destroys { "delete_file" } else { "write_file" },
                    json!({ "path": name }),
                    consent,
                )
            }
            RequestedAction::Read(path) if self.is_open(path) => {
                ("read_file", json!({ "path": path.to_string_lossy() }), Consent::default())
            }
            RequestedAction::Read(path) => {
                let (resolved, holds_secret) =
                    (self.project.resolve(path), self.holds_secret(path));
                if self.project.names_sensitive(path)
                    || matches!(resolved, Err(PathError::Sensitive(_)))
                    || (holds_secret && project::is_suspected(path))
                {
                    return Err(refusal(
                        &PathError::Sensitive(path.display().to_string()).to_string(),
                    ));
                }
                let kind =
                    if resolved.is_ok() { SECRET_READS } else { "reads outside the project" };
                let (intent, title) =
                    (Intent::Request { kind, writes: false }, format!("{agent}: read a file"));
                let proposal = Proposal::Other(format!("Read {}", path.display()));
                let caution =
                    holds_secret.then(|| format!("It holds a secret, which {agent} would see"));
                let consent = self.gate(&intent, call, &title, proposal, caution).await?;
                ("read_file", json!({ "path": path.to_string_lossy() }), consent)
            }
            RequestedAction::Other { tool, details, writes } => {
                passed.evidence.extend(writes.then(Evidence::default));
                let intent =
                    Intent::Request { kind: &format!("{tool} calls of {agent}"), writes: *writes };
                let (title, proposal) =
                    (format!("{agent}: {tool}"), Proposal::Other(details.clone()));
                (
                    tool.as_str(),
                    json!({ "details": details }),
                    self.gate(&intent, call, &title, proposal, None).await?,
                )
            }
        };
        passed.calls.push(ToolCall { id: String::new(), name: name.to_owned(), arguments });
        passed.comments.extend(consent.comment);
        Ok(())
    }

    /// The gate reads a command as run in the working folder.
    fn line_from_here(&self, line: &str, folder: Option<&Path>) -> Result<String> {
        let folder: Option<PathBuf> = folder.map(|folder| self.project.cwd().join(folder));
        Ok(match folder.filter(|folder| folder != self.project.cwd()) {
            Some(folder) => {
                format!("cd {} && {line}", shlex::try_quote(&folder.to_string_lossy())?)
            }
            None => line.to_owned(),
        })
    }

    /// Whether [`Self::release`] may make a step of its own.
    pub fn release_needs_lock(&self, passed: &Passed) -> bool {
        passed.amendment.is_some() || !self.permissions.hooks.is_empty()
    }

    /// The last look before the agent may go ahead. What the user amended Belay does itself, and
    /// the error then tells the agent so.
    pub async fn release(&self, passed: Passed, origin: &Origin) -> Result<(), Stopped> {
        for call in &passed.calls {
            self.before_tool(CallContext { id: "", origin, call: Some(call) }, None).await?;
        }
        let (mut done, remark) = match passed.amendment {
            None => return self.recheck(&passed.reviewed),
            Some(Amendment::Write(write, remark)) => {
                (self.write(Change::Write(write), origin.clone()).await, remark)
            }
            Some(Amendment::Command(mut command)) => {
                let own = std::mem::take(&mut command.line);
                let remark = self.amend(&mut command, Some(own.as_bytes())).await?;
                let occasion = CallContext { id: "", origin, call: None };
                let ran = self.run(&command, self.must_confine().await, occasion).await?;
                (ran, remark.unwrap_or_default())
            }
        };
        done.output = format!("Your request was not carried out. {remark}\n{}", done.output);
        done.summary = "changed by you".to_owned();
        Err(self.fit_to_show(done).into())
    }

    /// The agent may hold the old content, and would write over what the user did meanwhile.
    fn recheck(&self, reviewed: &[(ProjectPath, Option<Bytes>)]) -> Result<(), Stopped> {
        let has_changed = |(path, before): &&(ProjectPath, Option<Bytes>)| {
            !project::read_file(path).is_ok_and(|now| now.as_deref() == before.as_deref())
        };
        let Some((path, _)) = reviewed.iter().find(has_changed) else { return Ok(()) };
        let name = self.project.display(path);
        Err(refusal(&format!("the user changed {name} meanwhile. Read it, and try again.")))
    }
}
