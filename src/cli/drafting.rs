//! Having a model write one text, which the user accepts, edits or rejects.

use anyhow::{Context, Result, bail, ensure};

use super::args::WorkerArgs;
use super::launch::{Environment, NO_MODEL, Workers};
use super::terminal::{Keyboard, errln};
use crate::agent::external::{AgentProcess, Start};
use crate::git::DraftRequest;
use crate::history::conversation::{Spender, Store};
use crate::model::{Capabilities, Request};
use crate::protocol::Message;
use crate::util::{editor, text};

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
        brief: &DraftRequest,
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
                Some("e") => match editor::edit("draft.md", draft.as_bytes()) {
                    Ok(edited) => draft = String::from_utf8_lossy(&edited).trim().to_owned(),
                    Err(error) => errln!("{error:#}"),
                },
                Some("r" | "n" | "no") | None => bail!("nothing was done"),
                Some(_) => {}
            }
            ensure!(!draft.is_empty(), "the text is empty, so nothing was done");
        }
    }

    async fn write(&self, environment: &Environment, brief: &DraftRequest) -> Result<String> {
        let Workers { model, with } = environment.workers(&self.worker).await?.context(NO_MODEL)?;
        let store = Store::open(&environment.folders.data)?;
        let caps = &environment.settings.usage;
        if let Some(member) = with {
            store.check_caps(caps, Spender::Agent(&member.name))?;
            errln!("Asking {} for a draft…", member.name);
            let folder = environment.project.cwd().to_owned();
            let start = Start { folder, read_only: true, ..Start::default() };
            let (mut session, mut used) =
                (AgentProcess::start(member, start, &environment.jobs()?)?, Vec::new());
            let draft = session.draft(brief, MAX_DRAFT, &mut used).await;
            for usage in used {
                store.record_usage(&session.member.as_endpoint(), usage, None)?;
            }
            return Ok(brief.tidy(&draft?));
        }
        let model = model.context(NO_MODEL)?;
        let Capabilities { window, price, .. } = model.capabilities().await;
        store.check_caps(caps, Spender::Model(&model.endpoint().model, price))?;
        errln!("Asking {} for a draft…", model.endpoint().model);
        let messages = vec![Message::user(brief.material_within(window)).into()];
        let request = Request { system: brief.instructions.into(), tools: [].into(), messages };
        let collected = model.collect(request, MAX_DRAFT).await;
        if let Some(completion) = collected.completion() {
            store.record_usage(
                model.endpoint(),
                collected.usage.unwrap_or_default(),
                completion.cost,
            )?;
        }
        let draft = brief.tidy(&collected.whole_text()?);
        ensure!(!draft.is_empty(), "the model wrote nothing");
        Ok(draft)
    }
}
