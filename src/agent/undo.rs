//! Taking things back at the user's word: rewinds and dropped hunks.

use anyhow::{Result, ensure};

use super::Agent;
use crate::history::conversation::{self, Entry};
use crate::history::journal::{Choices, Doubt, Origin, Plan};
use crate::history::rewind::{DROPS, Preview};
use crate::protocol::{Event, FileWrite, Rewind, RewindTarget};
use crate::util::blocking;

impl Agent {
    pub(super) async fn rewind(&mut self, rewind: Rewind) -> Result<()> {
        let Some(lock) = self.pipeline.lock_for_rewind().await? else { return Ok(()) };
        let (history, id) = (self.history.clone(), self.conversation.id().to_owned());
        let Rewind { target, scope, mut skip, confirm, previewed } = rewind;
        let (Preview { destination, scope, .. }, report) = blocking(move || {
            let preview = history.preview(Some(&id), target, scope)?;
            let unchanged =
                previewed.is_none() || previewed == preview.plan.as_ref().map(Plan::digest);
            ensure!(
                unchanged,
                "Files have changed since the preview, so nothing was rewound. Look again."
            );
            if let (RewindTarget::Certain(_), Some(plan)) = (target, &preview.plan) {
                let in_doubt = plan.files.iter().filter(|file| file.doubt == Doubt::DuringCommand);
                skip.extend(in_doubt.map(|file| file.path.clone()));
            }
            let report = history.perform(&lock, &preview, &Choices { skip, confirm })?;
            Ok((preview, report))
        })
        .await?;

        self.conversation.reload()?;
        self.announce().await;
        let files = report.summary();
        let what = match (scope.has_files(), scope.has_chat()) {
            (true, true) if !report.changed_anything() => "the chat".to_owned(),
            (true, true) if !report.restored.is_empty() && !report.repositories.is_empty() => {
                format!("the chat, {files}")
            }
            (true, true) => format!("the chat and {files}"),
            (true, false) => files,
            (false, _) => "the chat".to_owned(),
        };
        // The director says it in its own words.
        if !matches!(target, RewindTarget::Certain(_)) {
            self.link.notice(format!("Rewound {what} to {}.", destination.description)).await;
        }
        for shortfall in report.shortfalls(&self.history.project) {
            self.link.notice(shortfall).await;
        }
        for change in report.restored {
            self.link.emit(Event::FileChange(change)).await;
        }
        if let Some(prompt) = destination.prompt.filter(|_| scope.has_chat()) {
            self.link.emit(Event::PromptReturned(prompt)).await;
        }
        Ok(())
    }

    /// Waits for a rewind that another terminal is making. If it was killed, the model is told.
    pub(super) async fn follow_unfinished_rewind(&mut self) -> Result<()> {
        let (history, id) = (self.history.clone(), self.conversation.id().to_owned());
        if !history.has_unfinished_rewind(Some(&id))? {
            return Ok(());
        }
        if self.pipeline.lock().await?.is_some() && history.has_unfinished_rewind(Some(&id))? {
            let text = "A rewind was cut short, so some of your changes are reverted and others \
                        are not. Read a file again before you rely on it.";
            self.conversation.append(Entry::Rewound { text: text.to_owned() })?;
            history.store.finish_rewinds(&id)?;
            self.link
                .notice(
                    "A rewind was cut short, so files may not match the chat. The model is told.",
                )
                .await;
        }
        Ok(())
    }

    /// `belay rewind` may have moved the conversation while it was open here.
    pub(super) async fn follow_outside_rewind(&mut self) -> Result<bool> {
        let rewound = self.conversation.was_rewound()?;
        if rewound {
            self.conversation.reload()?;
            self.announce().await;
            self.link.notice("This conversation was rewound from another terminal.").await;
        }
        Ok(rewound)
    }

    pub(super) async fn rewrite(&mut self, rewrite: FileWrite) -> Result<()> {
        self.follow_outside_rewind().await?;
        let name = self.history.project.display(&rewrite.path);
        let text = format!("In {name}, the user {}", rewrite.description);
        let origin = Origin {
            conversation: DROPS.to_owned(),
            turn: conversation::now(),
            label: format!("Drop from {name}"),
        };
        let outcome = self.pipeline.rewrite(rewrite, origin).await;
        ensure!(outcome.ok, "{name} was left as it is. {}", outcome.output);
        if self.conversation.turn().is_some() {
            self.conversation.append(Entry::Note { text })?;
        }
        for change in outcome.changes {
            self.link.emit(Event::FileChange(change)).await;
        }
        Ok(())
    }
}
