//! `/commit`: draft a message for what is staged, and commit once the user accepts it.

use anyhow::{Result, bail, ensure};

use super::Drafter;
use super::env::Env;
use crate::git::Writer;
use crate::protocol::{Answer, Exit, Mode, Proposal};
use crate::util::blocking;

pub async fn run(env: &Env) -> Result<()> {
    let (user, jobs) = (&env.user, &env.services.jobs);
    ensure!(user.approvals.mode() == Mode::Agent, "Committing needs agent mode.");
    let repository = Writer::open(env.project().clone(), jobs.clone())?;
    let commit = blocking(move || repository.prepare_commit(false)).await?;

    let selection = &env.selector.selection();
    let drafter = Drafter { selection, budget: &env.budget, jobs, folder: env.project().cwd() };
    let Some(draft) = user.interrupts.unless_cancelled(drafter.write(&commit.draft_request)).await
    else {
        return Ok(());
    };
    let draft = draft?;
    env.notice(commit.stat.trim_end()).await;
    let review = user.approvals.review("Commit with this message?", Proposal::Draft(draft.clone()));
    let Ok(Answer::Accept { amended, .. }) = review.await else {
        env.notice("Nothing was committed.").await;
        return Ok(());
    };
    let message = amended.map_or(draft, |text| String::from_utf8_lossy(&text).into_owned());

    // Git runs as a job, so that the user can stop a slow hook.
    let (launch, _message_file) = {
        let message = message.clone();
        blocking(move || commit.launch(&message)).await?
    };
    let job = jobs.start(launch)?;
    let Some(exit) = user.interrupts.unless_cancelled(job.exited()).await else {
        job.stop().await;
        return Ok(());
    };
    let said = job.capture().text;
    if exit != Exit::Code(0) {
        bail!("git did not commit ({exit}). {}\nThe message was:\n{message}", said.trim());
    }
    env.notice(said.trim()).await;
    Ok(())
}
