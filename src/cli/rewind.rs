//! `belay rewind`: previewing and performing a rewind from the shell.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{checkpoints, hosts};
use crate::frontend::lines::rewind;
use crate::frontend::lines::terminal::{errln, outln};
use crate::history::journal::{Choices, Lock, PlannedFile};
use crate::history::rewind::{History, Preview};
use crate::host::Environment;
use crate::protocol::{ActionId, Holder, Op, RewindScope, RewindTarget};
use crate::util::Signals;

/// How long another Belay gets to record what its background processes have changed.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// Show the checkpoints and the size of the store
    #[arg(long, conflicts_with_all = ["to", "only", "redo", "files_only", "chat_only"])]
    list: bool,
    /// With --list, show the steps of each turn too
    #[arg(long, requires = "list", conflicts_with_all = ["to", "only", "redo"])]
    steps: bool,
    /// Go to this checkpoint, on any branch
    #[arg(long, value_name = "CHECKPOINT", conflicts_with = "redo")]
    to: Option<String>,
    /// Take back only this turn or step, and keep all that came later. One on an abandoned branch is brought over
    #[arg(long, value_name = "CHECKPOINT", conflicts_with_all = ["to", "redo", "chat_only"])]
    only: Option<String>,
    /// With --only, bring back a turn or step that was taken back
    #[arg(long, requires = "only", conflicts_with_all = ["to", "redo", "list"])]
    again: bool,
    /// Give the checkpoint of --to this name, and do not go there. An empty name removes it
    #[arg(long, requires = "to", conflicts_with_all = ["only", "redo", "list", "dry_run", "keep", "also"])]
    name: Option<String>,
    /// Undo the last rewind
    #[arg(long)]
    redo: bool,
    /// Show what would happen, as a diff, and do nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave the conversation where it is
    #[arg(long, conflicts_with = "chat_only")]
    files_only: bool,
    /// Leave the files as they are
    #[arg(long)]
    chat_only: bool,
    /// Leave this file or folder as it is; .git leaves commits, branches and the index (repeatable)
    #[arg(long, value_name = "PATH")]
    keep: Vec<PathBuf>,
    /// Restore this file or folder too, though the preview says to leave it (repeatable)
    #[arg(long, value_name = "PATH")]
    also: Vec<PathBuf>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// With --list, print JSON
    #[arg(long, requires = "list", conflicts_with_all = ["yes", "dry_run", "to", "only", "redo"])]
    json: bool,
}

impl Args {
    /// The arguments of `belay rewind --only ACTION`.
    pub fn only(action: ActionId) -> Self {
        Self { only: Some(action.to_string()), ..Self::default() }
    }
}

pub async fn run(environment: &Environment, args: &Args) -> Result<u8> {
    let history = environment.history(None, None)?;
    if args.list {
        return checkpoints::list(&history, args.steps, args.json).map(|()| 0);
    }
    let typed = args.to.as_ref().or(args.only.as_ref());
    let target = match typed.map(|typed| history.checkpoint(None, typed)).transpose()? {
        Some(id) if let Some(name) = &args.name => {
            history.name_checkpoint(None, id, name)?;
            match name.trim() {
                "" => outln!("Checkpoint {id} has no name now."),
                name => outln!("“{name}” now stands for checkpoint {id}."),
            }
            return Ok(0);
        }
        Some(id) if args.again => RewindTarget::Again(id.action()),
        Some(id) if args.only.is_some() => RewindTarget::Only(id.action()),
        Some(id) => RewindTarget::Checkpoint(id),
        None if args.redo => RewindTarget::Redo,
        None => RewindTarget::LastTurn,
    };
    let scope = match (args.files_only, args.chat_only) {
        (true, _) => RewindScope::Files,
        (_, true) => RewindScope::Chat,
        _ => RewindScope::Both,
    };
    if history.has_unfinished_rewind(None)? && history.journal.try_lock()?.is_some() {
        errln!(
            "The last rewind was cut short. Rewind again to finish it, or pass --redo to undo it."
        );
    }
    wait_for_background(&history).await?;
    // Taking the lock waits for any command that another Belay is running, so that the preview
    // includes all of that command's changes.
    let mut lock = if args.dry_run { None } else { Some(wait_for_lock(&history).await?) };
    let preview = history.preview(None, target, scope)?;
    let choices = Choices {
        skip: paths_for_flag(&history, &preview, "--keep", &args.keep)?,
        confirm: paths_for_flag(&history, &preview, "--also", &args.also)?,
    };
    let effect_on = |file: &_| args.dry_run.then(|| history.effect_on(file)).transpose();
    rewind::show(&history.project, &preview, &choices, effect_on)?;
    let is_held = |file: &PlannedFile| {
        file.needs_confirmation()
            && !choices.confirm.contains(&file.path)
            && !choices.skip.contains(&file.path)
    };
    if preview.files().iter().any(is_held) {
        outln!("To restore a file that is left, pass --also PATH.");
    }
    if args.dry_run {
        return Ok(0);
    }
    // The lock is released while the user is asked, so that other Belay processes can go on.
    lock.take_if(|_| !args.yes);
    let choices = match args.yes {
        true => Some(choices),
        false => rewind::confirm(&history.project, &preview, choices).await?,
    };
    let Some(choices) = choices else {
        errln!("Nothing was changed.");
        return Ok(1);
    };
    let lock = match lock {
        Some(lock) => lock,
        None => {
            let lock = wait_for_lock(&history).await?;
            let is_same = history.preview(None, target, scope)?.is_same_as(&preview);
            ensure!(
                is_same,
                "the project has changed since the preview, so nothing was rewound. Run it again"
            );
            lock
        }
    };

    // From here on the rewind must run to its end, or files and chat would disagree.
    let _deferred = Signals::watch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?;
    let report = history.perform(&lock, &preview, &choices)?;
    let next = if report.redoable { " Undo this with: belay rewind --redo" } else { "" };
    outln!("Restored {}.{next}", report.summary());
    report.shortfalls(&history.project).iter().for_each(|shortfall| errln!("{shortfall}"));
    drop(lock);
    hosts::tell(&environment.folders, &preview.destination.conversation, Op::Reload).await;
    Ok(u8::from(!report.is_complete()))
}

/// Returns the preview's paths at or below those that were given to `flag`, and the other files of
/// their groups, such as the other end of a rename.
fn paths_for_flag(
    history: &History,
    preview: &Preview,
    flag: &str,
    given: &[PathBuf],
) -> Result<BTreeSet<PathBuf>> {
    let mut chosen = BTreeSet::new();
    for path in given {
        let real = history.project.locate_entry(path)?;
        let below = preview.files().iter().filter(|file| file.path.starts_with(&real));
        let groups = BTreeSet::from_iter(below.map(|file| file.group));
        let gaps =
            preview.plan.iter().flat_map(|plan| &plan.gaps).filter_map(|gap| gap.path.as_ref());
        let files = preview
            .files()
            .iter()
            .filter(|file| groups.contains(&file.group))
            .map(|file| &file.path);
        let found = Vec::from_iter(files.chain(gaps.filter(|gap| gap.starts_with(&real))).cloned());
        // A script may always pass `--keep .git`, whether or not the turn touched git.
        ensure!(
            !found.is_empty() || real.ends_with(".git"),
            "{flag} {}: this rewind would not change it",
            path.display()
        );
        chosen.extend(found);
    }
    Ok(chosen)
}

/// Asks each Belay that has background processes in this project to record their changes, and waits
/// up to [`BACKGROUND_TIMEOUT`] for the answers.
async fn wait_for_background(history: &History) -> Result<()> {
    let (requests, deadline) =
        (history.journal.request_background_changes()?, Instant::now() + BACKGROUND_TIMEOUT);
    while requests.iter().any(|request| request.exists()) && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    requests.iter().for_each(|request| _ = std::fs::remove_file(request));
    Ok(())
}

async fn wait_for_lock(history: &History) -> Result<Lock> {
    let mut announced = false;
    loop {
        if let Some(lock) = history.journal.try_lock()? {
            return Ok(lock);
        }
        if !std::mem::replace(&mut announced, true) {
            let holder = history.lock_holder()?.unwrap_or(Holder::Other);
            errln!("Waiting for {holder}. Ctrl+C gives up.");
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
