//! `belay commit`, `belay pr` and `belay branch`: git operations whose text a model drafts.

use anyhow::{Context, Result};

use super::drafting::DraftArgs;
use crate::frontend::lines::terminal::{self, errln};
use crate::git::Writer;
use crate::host::Environment;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Commit what is staged, with a drafted message
    Commit {
        /// Stage every change first, new files too
        #[arg(short, long)]
        all: bool,
        /// Then push, after asking again
        #[arg(long)]
        push: bool,
        #[command(flatten)]
        drafting: DraftArgs,
    },
    /// Push this branch and open a pull request, through gh
    Pr {
        /// Open it as a draft
        #[arg(long)]
        draft: bool,
        /// The branch that it goes into
        #[arg(long, value_name = "BRANCH")]
        base: Option<String>,
        #[command(flatten)]
        drafting: DraftArgs,
    },
    /// Name a new branch after the changes, and switch to it
    Branch {
        /// Name it after this instead
        #[arg(long = "for", value_name = "PURPOSE")]
        purpose: Option<String>,
        #[command(flatten)]
        drafting: DraftArgs,
    },
}

pub async fn run(environment: &Environment, command: Command) -> Result<()> {
    let repository = Writer::open(environment.project.clone(), environment.jobs()?)?;
    match command {
        Command::Commit { all, push, drafting } => {
            let commit = repository.prepare_commit(all)?;
            commit
                .left_out
                .iter()
                .for_each(|name| errln!("{name} is a sensitive path, and is left out."));
            errln!("{}", commit.stat.trim_end());
            let message = drafting
                .agree_on(environment, &commit.draft_request, "Commit with this message")
                .await?;
            commit.make(&message)?;
            if push {
                let question =
                    format!("Push {} to {}?", repository.branch()?, repository.remote()?);
                terminal::confirm(&question, drafting.yes)
                    .await
                    .context("committed, but not pushed")?;
                repository.push()?;
            }
            Ok(())
        }
        Command::Pr { draft, base, drafting } => {
            let (base, request) = repository.draft_request_for_pull_request(base)?;
            let question = format!(
                "Push {} to {}, and open this against {base}",
                repository.branch()?,
                repository.remote()?
            );
            let text = drafting.agree_on(environment, &request, &question).await?;
            repository.push()?;
            repository.open_pull_request(&base, &text, draft)
        }
        Command::Branch { purpose, drafting } => {
            let name = drafting
                .agree_on(
                    environment,
                    &repository.draft_request_for_branch(purpose)?,
                    "Switch to this new branch",
                )
                .await?;
            repository.switch_to_new(&name)
        }
    }
}
