//! `belay review`: a second opinion on some changes, without the full screen.

use anyhow::{Context, Result};

use super::flags::{WorkerArgs, WorktreeArgs};
use super::place::Place;
use crate::frontend::lines::{FindingList, headless};
use crate::host::{self, Environment, FrontendKind, LaunchSpec, NO_MODEL};
use crate::process::Lineage;
use crate::protocol::{Comparison, Mode, Op, ReviewSpec};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Review this commit, and not the uncommitted changes
    #[arg(group = "changes")]
    revision: Option<String>,
    /// The same as naming the commit alone
    #[arg(long, value_name = "REVISION", group = "changes")]
    commit: Option<String>,
    /// Review all that has changed since the merge base with this branch
    #[arg(long, value_name = "REF", group = "changes")]
    base: Option<String>,
    /// Review only what is staged
    #[arg(long, group = "changes")]
    staged: bool,
    /// What to look at most
    #[arg(long, value_name = "TEXT")]
    focus: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    worker: WorkerArgs,
}

pub async fn run(environment: &Environment, args: Args) -> Result<u8> {
    Lineage::descend()?;
    let Args { revision, commit, base, staged, focus, json, worker } = args;
    let comparison = match (revision.or(commit), base) {
        (Some(commit), _) => Comparison::Commit(commit),
        (_, Some(base)) => Comparison::Base(base),
        _ if staged => Comparison::Staged,
        _ => Comparison::Uncommitted,
    };
    let mut spec =
        LaunchSpec { worker: worker.choice(), mode: Some(Mode::Ask), ..LaunchSpec::default() };
    let selection = spec.worker.resolve(environment, None).await?.context(NO_MODEL)?;
    let place = Place::new(environment, &WorktreeArgs::default(), &mut spec)?;
    let setup = place.setup(&spec, selection, FrontendKind::Unattended)?;
    let style = Box::new(FindingList::new(environment.project.clone(), json));
    let review = Op::Review(ReviewSpec { comparison, reviewer: None, focus });
    headless::run(host::launch(setup).await?.client, review, style, None).await
}
