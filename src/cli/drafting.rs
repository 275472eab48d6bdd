//! Having a model write one text, which the user accepts, edits or rejects.

use anyhow::{Context, Result, bail, ensure};

use super::flags::WorkerArgs;
use crate::agent::Drafter;
use crate::frontend::lines::terminal::{Keyboard, errln};
use crate::git::DraftRequest;
use crate::host::{Environment, NO_MODEL};
use crate::util::{editor, text};

// The flags of every command that has a model draft a text.
#[derive(Debug, clap::Args)]
pub struct DraftArgs {
    /// Take the draft as it is, and ask nothing
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    worker: WorkerArgs,
}

impl DraftArgs {
    /// Asks a model for a draft, and returns the draft once the user has accepted it, perhaps after
    /// editing it. Fails if the user rejects the draft.
    pub async fn agree_on(
        &self,
        environment: &Environment,
        request: &DraftRequest,
        question: &str,
    ) -> Result<String> {
        let mut draft = self.write(environment, request).await?;
        loop {
            errln!("\n{}\n", text::reveal(&draft));
            if self.yes {
                return Ok(draft);
            }
            let keyboard = Keyboard::find()
                .context("nothing was done, as there is no terminal to ask on. Pass --yes")?;
            match keyboard.ask(&format!("{question}? [a]ccept, [e]dit, [r]eject ")).await.as_deref()
            {
                Some("a" | "y" | "yes") => return Ok(draft),
                Some("e") => match editor::edit("draft.md", draft.as_bytes(), None) {
                    Ok(edited) => draft = String::from_utf8_lossy(&edited).trim().to_owned(),
                    Err(error) => errln!("{error:#}"),
                },
                Some("r" | "n" | "no") | None => bail!("nothing was done"),
                Some(_) => {}
            }
            ensure!(!draft.is_empty(), "the text is empty, so nothing was done");
        }
    }

    async fn write(&self, environment: &Environment, request: &DraftRequest) -> Result<String> {
        let selection =
            &self.worker.choice().resolve(environment, None).await?.context(NO_MODEL)?;
        let (budget, jobs) = (&environment.usage_tracker()?, &environment.jobs()?);
        errln!("Asking {} for a draft…", selection.label());
        Drafter { selection, budget, jobs, folder: environment.project.cwd() }.write(request).await
    }
}
