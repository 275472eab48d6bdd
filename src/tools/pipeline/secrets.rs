//! Keeping secrets from another agent's searches, and a redaction from being written back.

use std::path::Path;
use std::time::Duration;

use super::{Pipeline, Stopped, blocking, refusal};
use crate::process::Launch;
use crate::project::{self, TextFile};
use crate::secrets::MARKER;
use crate::tools::change::{Change, Write};
use crate::tools::{Action, Request, ServerCall};

/// A trial of a reading command that takes longer, or prints more, tells nothing.
const TRIAL_TIME: Duration = Duration::from_secs(10);
const TRIAL_BYTES: usize = 16 << 20;

impl Pipeline {
    /// Learns the secrets that have appeared in the project's files.
    pub async fn refresh_secrets(&self) {
        let redactor = self.services.redactor.clone();
        _ = blocking(move || {
            redactor.refresh();
            Ok(())
        })
        .await;
    }

    /// Whether a command that can only read may print a secret, or a line of a closed file. The
    /// words of `rg token` do not say which files it will show, so the command is tried.
    pub(super) async fn may_print_secret(&self, line: &str) -> bool {
        let Some(output) = self.try_reading(line).await else { return true };
        let is_from_closed_file = |line: &str| {
            line.split_once(':').is_some_and(|(file, _)| {
                let file = Path::new(file);
                self.project.names_sensitive(file) && self.project.cwd().join(file).is_file()
            })
        };
        !self.services.redactor.secrets_in(&output).is_empty()
            || String::from_utf8_lossy(&output).lines().any(is_from_closed_file)
    }

    /// All that `line` prints, unredacted.
    async fn try_reading(&self, line: &str) -> Option<Vec<u8>> {
        let file = tempfile::Builder::new().prefix("belay-trial-").tempfile().ok()?;
        let script = format!("{{ {line}\n}} 2>&1 | head -c {TRIAL_BYTES} >\"$1\"");
        let mut launch = Launch::shell(&script, self.project.cwd());
        launch.argv.extend(["trial".into(), file.path().into()]);
        let job = self.jobs.start(launch).ok()?;
        let in_time = tokio::time::timeout(TRIAL_TIME, job.exited());
        if !matches!(self.link.cancellation().run_until_cancelled(in_time).await, Some(Ok(_))) {
            job.stop().await;
            return None;
        }
        std::fs::read(file.path()).ok().filter(|output| output.len() < TRIAL_BYTES)
    }

    /// Refuses an action that would put the marker where a secret is, or was meant to go.
    pub(super) fn check_markers(&self, action: &Action) -> Result<(), Stopped> {
        let redactor = &self.services.redactor;
        let writes_marker = match action {
            Action::Change(Change::Write(write)) => self.writes_marker(write),
            Action::Command(command) if command.line.contains(MARKER) => {
                let targets =
                    self.effects(&command.line, self.project.cwd()).into_evidence().targets;
                let mut contents = targets.iter().filter_map(|it| project::read_file(it).ok()?);
                redactor.has_copied_marker(command.line.as_bytes())
                    || contents.any(|content| !redactor.secrets_in(&content).is_empty())
            }
            Action::Request(Request { server: Some(ServerCall { call, .. }), .. }) => {
                redactor.has_copied_marker(call.arguments.to_string().as_bytes())
            }
            _ => false,
        };
        if !writes_marker {
            return Ok(());
        }
        Err(refusal(&format!(
            "{MARKER} stands for a secret that is hidden from you, and must not take its place. \
             Leave a line that has it exactly as it is, or use the secret by its variable's name. \
             If it has to be copied, ask the user to do that."
        )))
    }

    fn writes_marker(&self, Write { before, after, .. }: &Write) -> bool {
        let redactor = &self.services.redactor;
        let [before, after] = [before.as_deref().unwrap_or_default(), after]
            .map(|bytes| TextFile::decode(bytes).unwrap_or_default());
        let (before, after) = (before.text(), after.text());
        let count = |text: &str| redactor.secrets_in(text.as_bytes()).len();
        let is_new = |line: &&str| line.contains(MARKER) && !before.contains(line.trim());
        let added = Vec::from_iter(after.lines().filter(is_new));
        added.iter().any(|line| redactor.has_copied_marker(line.as_bytes()))
            || (after.matches(MARKER).count() > before.matches(MARKER).count()
                && count(&after) < count(&before))
    }
}
