//! Having a model write one text, which the user accepts, edits or rejects.

use anyhow::{Context, Result, bail, ensure};

use super::args::WorkerArgs;
use super::launch::{Environment, NO_MODEL, Workers};
use super::terminal::{Keyboard, errln};
use crate::config::Secrets;
use crate::delegate::{Session, Start};
use crate::process::Jobs;
use crate::session::Store;
use crate::workflow::Brief;
use crate::{process, text};

const MAX_DRAFT: usize = 32 << 10;

#[derive(Debug, clap::Args)]
pub struct DraftArgs {
    /// Take the draft as it is, and ask nothing
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    worker: WorkerArgs,
}

impl DraftArgs {
    /// The text that the user accepted for `deed`, which completes "Go ahead and …".
    pub async fn settle(
        &self,
        environment: &Environment,
        brief: &Brief,
        deed: &str,
    ) -> Result<String> {
        let mut draft = self.write(environment, brief).await?;
        loop {
            errln!("\n{}\n", text::reveal(&draft));
            if self.yes {
                return Ok(draft);
            }
            let keyboard = Keyboard::find()
                .context("nothing was done, as there is no terminal to ask on. Pass --yes")?;
            match keyboard.ask(&format!("{deed}? [a]ccept, [e]dit, [r]eject ")).await.as_deref() {
                Some("a" | "y" | "yes") => return Ok(draft),
                Some("e") => match process::edit("draft.md", draft.as_bytes()) {
                    Ok(edited) => draft = String::from_utf8_lossy(&edited).trim().to_owned(),
                    Err(error) => errln!("{error:#}"),
                },
                Some("r" | "n" | "no") | None => bail!("nothing was done"),
                Some(_) => {}
            }
            ensure!(!draft.is_empty(), "the text is empty, so nothing was done");
        }
    }

    async fn write(&self, environment: &Environment, brief: &Brief) -> Result<String> {
        let Workers { model, with } = environment.workers(&self.worker).await?.context(NO_MODEL)?;
        let store = Store::open(&environment.folders.data)?;
        if let Some(cap) = store.reached_cap(&environment.settings.usage)? {
            bail!(cap);
        }
        let mut secrets = Secrets::gather(&environment.settings, &environment.folders)?;
        secrets.include(model.as_ref().and_then(|model| model.endpoint().key.as_ref()));
        let brief = Brief { material: secrets.redact(brief.material.clone()), ..*brief };
        if let Some(member) = with {
            errln!("Asking {} for a draft…", member.name);
            let folder = environment.project.cwd().to_owned();
            let (start, jobs) = (
                Start { folder, read_only: true, ..Start::default() },
                Jobs::new(secrets.clean_environment()),
            );
            let draft = Session::start(member, start, &jobs)?.draft(&brief, MAX_DRAFT).await?;
            return Ok(brief.tidy(&draft));
        }
        let model = model.context(NO_MODEL)?;
        errln!("Asking {} for a draft…", model.endpoint().model);

        let drained =
            model.drain(brief.request(model.capabilities().await.window), MAX_DRAFT).await;
        if let Some(completion) = drained.completion() {
            store.record_usage(
                model.endpoint(),
                drained.usage.unwrap_or_default(),
                completion.cost,
            )?;
        }
        let draft = brief.tidy(&drained.whole_text()?);
        ensure!(!draft.is_empty(), "the model wrote nothing");
        Ok(draft)
    }
}
