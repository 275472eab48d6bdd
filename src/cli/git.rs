//! `belay commit`, `belay pr` and `belay branch`: git operations whose text a model drafts.

use anyhow::{Context, Result, ensure};

use super::drafting::DraftArgs;
use crate::frontend::lines::terminal::{self, errln};
use crate::git::{Background, Invocation, Writer};
use crate::history::rewind::History;
use crate::host::Environment;
use crate::util::text;

const QUESTION: &str = "Commit with this message";
/// How many bytes of a turn's prompt go with the request for its message.
const MAX_PROMPT: usize = 4 << 10;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Commit what is staged, with a drafted message
    Commit {
        /// Stage every change first, new files too
        #[arg(short, long)]
        all: bool,
        /// Make one commit for each turn that is in effect, and leave your own changes uncommitted
        #[arg(long, conflicts_with = "all")]
        by_turn: bool,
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
    let jobs = environment.jobs()?;
    let repository = Writer::open(environment.setup_reader(), jobs.clone())?;
    let history = environment.history(None, None)?;
    history.learn_secret_copies(jobs.redactor())?;
    let background = Background::default();
    match command {
        Command::Commit { all, by_turn, push, drafting } => {
            match by_turn {
                true => commit_by_turn(environment, &history, &repository, &drafting).await?,
                false => commit(environment, &repository, all, &drafting).await?,
            }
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

async fn commit(
    environment: &Environment,
    repository: &Writer,
    all: bool,
    drafting: &DraftArgs,
) -> Result<()> {
    let (edits, left_out) = if all { repository.all_changes()? } else { Default::default() };
    left_out.iter().for_each(|sentence| errln!("{sentence}"));
    let commit = repository.prepare_commit(edits)?.context(match all {
        true if left_out.is_empty() => "nothing has changed",
        true => "nothing else has changed",
        false => "nothing is staged. Stage something, or use `belay commit --all`",
    })?;
    errln!("{}", commit.stat.trim_end());
    let request = commit.draft_request(&Background::default());
    let message = drafting.agree_on(environment, &request, QUESTION).await?;
    let (commit, rollback) = commit.stage(&message)?;
    commit.run_attended().inspect_err(|_| {
        rollback.run().unwrap_or_else(|error| errln!("Note that {error:#}."));
    })
}

async fn commit_by_turn(
    environment: &Environment,
    history: &History,
    repository: &Writer,
    drafting: &DraftArgs,
) -> Result<()> {
    let git = environment.git()?.open()?;
    let (turns, mut made) = (history.commits_by_turn(&git)?, 0);
    for (number, turn) in (1..).zip(&turns) {
        let (step, head) = (&turn.step, git.resolve_commit("HEAD").ok());
        errln!("Turn {number} of {}: “{}”", turns.len(), text::one_line(&step.prompt, 70));
        turn.left_out.iter().for_each(|sentence| errln!("{sentence}"));
        let commit_turn = async {
            let (commit, secrets) = repository.prepare_separate_commit(&git, &turn.contents)?;
            for path in secrets {
                errln!("{} is left out, as it adds a secret.", history.project.printable(&path));
            }
            let Some(separate) = commit else { return anyhow::Ok(()) };
            errln!("{}", separate.commit.stat.trim_end());
            let conversation = format!("User: {}", text::head(step.prompt.trim(), MAX_PROMPT));
            let request = separate.commit.draft_request(&Background { hint: None, conversation });
            let message = drafting.agree_on(environment, &request, QUESTION).await?;
            for path in separate.make(&git, &message, |path, sides| turn.restage(path, sides))? {
                let name = history.project.printable(&path);
                errln!("What you had staged of {name} stays, and differs from this commit.");
            }
            Ok(())
        };
        let result = commit_turn.await;
        made += usize::from(git.resolve_commit("HEAD").ok() != head);
        result.with_context(|| {
            format!("stopped at turn {number}, after {}", text::count(made, "commit"))
        })?;
    }
    ensure!(made > 0, "no commit was made, as nothing else can be committed");
    errln!("Made {}. The files are as they were.", text::count(made, "commit"));
    Ok(())
}
