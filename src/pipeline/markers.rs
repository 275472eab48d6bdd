//! Keeping a redaction from being written back over the real value.
//!
//! The model reads `API_KEY=[redacted]` where the file has the key. If it then writes the file out
//! again, the key is lost. A write that would do so is refused beforehand. What a script will write
//! cannot be known, so a file that one has spoilt is put back afterwards.

use std::path::PathBuf;
use std::sync::Arc;

use super::{EventSink, NotRun, Recorder, refusal};
use crate::history::journal::{Baseline, Content, Mark, Origin};
use crate::project::{self, Project, TextFile};
use crate::protocol::{ChangeKind, ToolStatus};
use crate::secrets::{MARKER, Redactor};
use crate::tools::{Action, Change, Outcome, Request, ServerCall, Services, Write};
use crate::util::blocking;

/// What the model is told about the marker.
const ADVICE: &str = "stands for a secret that is hidden from you, and must not take its place. \
    Change the text around it with edit_file, and leave it out of old_text. Or use the secret by \
    its variable's name. If it has to be copied, ask the user to do that.";
/// How many of the files that a command has changed are searched for the marker.
const MAX_CHECKED: usize = 1000;

/// Guards the project's secrets against the redaction marker.
#[derive(Debug, Clone)]
pub struct MarkerGuard {
    project: Arc<Project>,
    redactor: Redactor,
    recorder: Recorder,
    events: EventSink,
}

impl MarkerGuard {
    pub fn new(services: &Services, recorder: Recorder, events: EventSink) -> Self {
        let (project, redactor) = (services.project.clone(), services.redactor.clone());
        Self { project, redactor, recorder, events }
    }

    /// Refuses an action that would put the marker where a secret is, or was meant to go.
    pub fn check(&self, action: &Action) -> Result<(), NotRun> {
        let redactor = &self.redactor;
        let writes_marker = match action {
            Action::Change(changes) => {
                changes.iter().filter_map(Change::as_write).any(|write| self.writes_marker(write))
            }
            Action::Command(command) if command.line.contains(MARKER) => {
                let effects = self.recorder.effects(&command.line, command.folder(&self.project));
                let targets = effects.into_evidence().targets;
                let mut contents = targets.iter().filter_map(|it| project::read_file(it).ok()?);
                redactor.has_copied_marker(command.line.as_bytes())
                    || contents.any(|content| redactor.has_secret(&content))
            }
            Action::Request(Request { server: Some(ServerCall { call, .. }), .. }) => {
                redactor.has_copied_marker(call.arguments.to_string().as_bytes())
            }
            _ => false,
        };
        if writes_marker { Err(refusal(&format!("{MARKER} {ADVICE}"))) } else { Ok(()) }
    }

    /// Call this before a command. Returns the mark for [`Self::restore_secrets`], or `None` if the
    /// model has seen no marker that it could copy.
    pub async fn watch(&self) -> Option<Mark> {
        let journal = self.redactor.has_redacted().then(|| self.recorder.journal().clone())?;
        blocking(move || Ok(journal.mark()?)).await.ok()
    }

    /// Puts back each file in which a command that began at `since` wrote the marker over a secret,
    /// and makes its `outcome` a failure.
    pub async fn restore_secrets(&self, outcome: &mut Outcome, since: Mark, origin: &Origin) {
        let modified = outcome.changes.iter().filter(|it| it.kind == ChangeKind::Modified);
        let paths = Vec::from_iter(modified.take(MAX_CHECKED).map(|it| it.path.clone()));
        let (journal, conversation) =
            (self.recorder.journal().clone(), origin.conversation.clone());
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
            let write = Write::new(path, Some(new), old);
            let written = self.recorder.apply(vec![Change::Write(write)], origin).await;
            let sequel =
                if written.is_ok() { "so that file was put back" } else { "which needs a rewind" };
            let what = format!("The command wrote {MARKER} over a secret in {name}, {sequel}.");
            outcome.output += &format!("\n{what} {MARKER} {ADVICE}");
            outcome.status = ToolStatus::Failed;
            self.events.notice(what).await;
        }
    }

    fn writes_marker(&self, Write { before, after, .. }: &Write) -> bool {
        let (before, after) = (text_of(before.as_deref().unwrap_or_default()), text_of(after));
        let is_new = |line: &&str| line.contains(MARKER) && !before.contains(line.trim());
        let is_copied = |line: &str| self.redactor.has_copied_marker(line.as_bytes());
        after.lines().filter(is_new).any(is_copied) || self.replaces_secret(&before, &after)
    }

    /// Whether `after` has fewer secrets than `before`, and more markers.
    fn replaces_secret(&self, before: &str, after: &str) -> bool {
        let count = |text: &str| self.redactor.secrets_in(text.as_bytes()).len();
        after.matches(MARKER).count() > before.matches(MARKER).count()
            && count(after) < count(before)
    }
}

fn text_of(bytes: &[u8]) -> String {
    TextFile::decode(bytes).unwrap_or_default().text().into_owned()
}
