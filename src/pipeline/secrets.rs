//! Keeping a redaction from being written back over the real value.

use std::path::PathBuf;

use super::{Pipeline, Stopped, refusal};
use crate::history::journal::{Baseline, Content, Mark, Origin};
use crate::project::{self, TextFile};
use crate::protocol::ChangeKind;
use crate::secrets::MARKER;
use crate::tools::change::{Change, Write};
use crate::tools::{Action, Outcome, Request, ServerCall};
use crate::util::blocking;

/// What the model is told after the marker.
const ADVICE: &str = "stands for a secret that is hidden from you, and must not take its place. \
    Change the text around it with edit_file, and leave it out of old_text. Or use the secret by \
    its variable's name. If it has to be copied, ask the user to do that.";
/// How many of the files that a command has changed are read for the marker.
const MAX_CHECKED: usize = 1000;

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
                    || contents.any(|content| redactor.has_secret(&content))
            }
            Action::Request(Request { server: Some(ServerCall { call, .. }), .. }) => {
                redactor.has_copied_marker(call.arguments.to_string().as_bytes())
            }
            _ => false,
        };
        if !writes_marker {
            return Ok(());
        }
        Err(refusal(&format!("{MARKER} {ADVICE}")))
    }

    /// Puts back each file in which a command that began at `since` has written the marker over a
    /// secret. The text of a script cannot tell that beforehand.
    pub(super) async fn restore_secrets(
        &self,
        outcome: &mut Outcome,
        since: Mark,
        origin: &Origin,
    ) {
        let modified = outcome.changes.iter().filter(|it| it.kind == ChangeKind::Modified);
        let paths = Vec::from_iter(modified.take(MAX_CHECKED).map(|it| it.path.clone()));
        let (journal, conversation) = (self.journal.clone(), origin.conversation.clone());
        let baselines = blocking(move || {
            let has_marker =
                |path: &PathBuf| project::read_text(path).is_ok_and(|it| it.contains(MARKER));
            Ok(match paths.iter().any(has_marker) {
                true => journal.baseline(&conversation, Some(since))?,
                false => Vec::new(),
            })
        });
        for Baseline { path, before, after, .. } in baselines.await.unwrap_or_default() {
            let (Content::File { bytes: old, .. }, Content::File { bytes: new, .. }, Ok(path)) =
                (before, after, self.project.resolve(&path))
            else {
                continue;
            };
            if !self.replaces_secret(&text_of(&old), &text_of(&new)) {
                continue;
            }
            let name = self.project.display(&path);
            let origin =
                Origin { label: format!("Put back the secret in {name}"), ..origin.clone() };
            let write = Write { path, before: Some(new), after: old, known: false };
            let written = self.write(Change::Write(write), origin).await;
            let sequel =
                if written.ok { "so that file was put back" } else { "which needs a rewind" };
            let what = format!("The command wrote {MARKER} over a secret in {name}, {sequel}.");
            outcome.output += &format!("\n{what} {MARKER} {ADVICE}");
            outcome.ok = false;
            self.link.notice(what).await;
        }
    }

    fn writes_marker(&self, Write { before, after, .. }: &Write) -> bool {
        let (before, after) = (text_of(before.as_deref().unwrap_or_default()), text_of(after));
        let is_new = |line: &&str| line.contains(MARKER) && !before.contains(line.trim());
        let is_copied = |line: &str| self.services.redactor.has_copied_marker(line.as_bytes());
        after.lines().filter(is_new).any(is_copied) || self.replaces_secret(&before, &after)
    }

    /// Whether a secret has gone, and a marker has come.
    fn replaces_secret(&self, before: &str, after: &str) -> bool {
        let count = |text: &str| self.services.redactor.secrets_in(text.as_bytes()).len();
        after.matches(MARKER).count() > before.matches(MARKER).count()
            && count(after) < count(before)
    }
}

fn text_of(bytes: &[u8]) -> String {
    TextFile::decode(bytes).unwrap_or_default().text().into_owned()
}
