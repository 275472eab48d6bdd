//! `belay commit`, `belay pr` and `belay branch`: git operations whose text a model drafts.

use anyhow::{Context, Result};

use super::drafting::DraftArgs;
use crate::frontend::lines::terminal::{self, errln};
use crate::git::{Background, Include, Invocation, Writer};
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
    let background = Background::default();
    match command {
        Command::Commit { all, push, drafting } => {
            let (include, nothing) = match all {
                true => (Include::All, "nothing has changed"),
                false => (
                    Include::These(Default::default()),
                    "nothing is staged. Stage something, or use `belay commit --all`",
                ),
            };
            let commit = repository.prepare_commit(include)?.context(nothing)?;
            commit
                .left_out
                .iter()
                .for_each(|name| errln!("{name} is a sensitive path, and is left out."));
            errln!("{}", commit.stat.trim_end());
            let request = commit.draft_request(&background);
            let message =
                drafting.agree_on(environment, &request, "Commit with this message").await?;
            commit.stage(&message)?.run_attended()?;
            if push {
                let question =
                    format!("Push {} to {}?", repository.branch()?, repository.remote()?);
                terminal::confirm(&question, drafting.yes)
                    .await
                    .context("committed, but not pushed")?;
                repository.push()?.run_attended()?;
            }
            Ok(())
        }
        Command::Pr { draft, base, drafting } => {
            let request = repository.prepare_pull_request(base, &background)?;
            let text =
                drafting.agree_on(environment, &request.draft_request, &request.question).await?;
            request.open(&text, draft)?.into_iter().try_for_each(Invocation::run_attended)
        }
        Command::Branch { purpose, drafting } => {
            let request = repository.draft_request_for_branch(purpose, &background)?;
            let name =
                drafting.agree_on(environment, &request, "Switch to this new branch").await?;
            repository.switch_to_new(&name)?.run_attended()
        }
    }
}
