//! Taking things back at the user's word: rewinds and dropped hunks.

use anyhow::{Result, ensure};

use super::Agent;
use crate::journal::{Choices, Origin, Plan};
use crate::protocol::{Event, Rewind, RewindTarget, Rewrite};
use crate::rewind::{DROPS, Preview};
use crate::session::{self, Entry};
use crate::text;
use crate::tools::blocking;

impl Agent {
    pub(super) async fn rewind(&mut self, rewind: Rewind) -> Result<()> {
        let Some(lock) = self.pipeline.lock().await? else { return Ok(()) };
        let (history, id) = (self.history.clone(), self.conversation.id().to_owned());
        let Rewind { target, scope, skip, confirm, previewed } = rewind;
        let (Preview { destination, scope, .. }, report) = blocking(move || {
            let preview = history.preview(Some(&id), target, scope)?;
            let unchanged =
                previewed.is_none() || previewed == preview.plan.as_ref().map(Plan::digest);
            ensure!(
                unchanged,
                "Files have changed since the preview, so nothing was rewound. Look again."
            );
            let report = history.perform(lock, &preview, &Choices { skip, confirm })?;
            Ok((preview, report))
        })
        .await?;

        self.conversation.reload()?;
        self.announce().await;
        let files = text::count(report.restored.len(), "file");
        let what = match (scope.has_files(), scope.has_chat()) {
            (true, true) if report.restored.is_empty() => "the chat".to_owned(),
            (true, true) => format!("the chat and {files}"),
            (true, false) => files,
            (false, _) => "the chat".to_owned(),
        };
        // The director says it in its own words.
        if !matches!(target, RewindTarget::Calls(_)) {
            self.link.notice(format!("Rewound {what} to {}.", destination.description)).await;
        }
        if report.incomplete {
            self.link.notice("The store no longer has all that this needed, so files may not match the chat.").await;
        }
        for left in report.left {
            let name = self.history.project.display(&left.path);
            self.link.notice(format!("Left {name} as it is: {}", left.reason)).await;
        }
        for change in report.restored {
            self.link.emit(Event::FileChange(change)).await;
        }
        if let Some(prompt) = destination.prompt.filter(|_| scope.has_chat()) {
            self.link.emit(Event::Returned(prompt)).await;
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

    pub(super) async fn rewrite(&mut self, rewrite: Rewrite) -> Result<()> {
        self.follow_outside_rewind().await?;
        let name = self.history.project.display(&rewrite.path);
        let text = format!("In {name}, the user {}", rewrite.description);
        let origin = Origin {
            conversation: DROPS.to_owned(),
            turn: session::now(),
            label: format!("Drop from {name}"),
        };
        let outcome = self.pipeline.rewrite(rewrite, origin).await;
        ensure!(outcome.ok, "{name} was left as it is. {}", outcome.output);
        if self.conversation.turn().is_some() {
            self.conversation.append(Entry::Note { text: self.pipeline.secrets.redact(text) })?;
        }
        for change in outcome.changes {
            self.link.emit(Event::FileChange(change)).await;
        }
        Ok(())
    }
}
