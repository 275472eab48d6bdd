//! `belay rewind`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::args::RewindArgs;
use super::launch::Environment;
use super::terminal::{self, Keyboard, errln, outln};
use crate::history::conversation;
use crate::history::journal::{Choices, Lock, PlannedFile};
use crate::history::rewind::{self, History, Place, Preview};
use crate::protocol::{ChangeKind, RewindScope, RewindTarget};
use crate::util::{Signals, text};

/// How many conversations `--list` shows.
const LISTED: usize = 10;
const CATCHING_UP: Duration = Duration::from_secs(5);

pub async fn run(environment: &Environment, args: &RewindArgs) -> Result<u8> {
    let history = environment.history(None, None)?;
    if args.list {
        return list(&history, args.json).map(|()| 0);
    }
    let target = match args.to {
        Some(checkpoint) => RewindTarget::Checkpoint(checkpoint),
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
    // With the lock, the preview has all of a command that is running in another Belay.
    let mut lock = if args.dry_run { None } else { Some(wait_for_lock(&history).await?) };
    let preview = history.preview(None, target, scope)?;
    let choices = Choices {
        skip: chosen(&history, &preview, "--keep", &args.keep)?,
        confirm: chosen(&history, &preview, "--also", &args.also)?,
    };
    show(&history, &preview, &choices, args.dry_run)?;
    if args.dry_run {
        return Ok(0);
    }
    // Other Belays are not held up while the user thinks.
    lock.take_if(|_| !args.yes);
    let Some(choices) = confirm(&history, &preview, choices, args.yes).await? else {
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

    // From here on it goes to the end, or files and chat would disagree.
    let _deferred = Signals::watch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?;
    let report = history.perform(&lock, &preview, &choices)?;
    let next = if report.redoable { " Undo this with: belay rewind --redo" } else { "" };
    outln!("Restored {}.{next}", report.summary());
    report.shortfalls(&history.project).iter().for_each(|shortfall| errln!("{shortfall}"));
    Ok(u8::from(!report.is_complete()))
}

/// The preview's paths at or below those that were given to `flag`, and all that goes with them.
fn chosen(
    history: &History,
    preview: &Preview,
    flag: &str,
    given: &[PathBuf],
) -> Result<BTreeSet<PathBuf>> {
    let mut chosen = BTreeSet::new();
    for path in given {
        let real = history.project.locate_entry(path)?;
        let below = files(preview).iter().filter(|file| file.path.starts_with(&real));
        let groups = BTreeSet::from_iter(below.map(|file| file.group));
        let gaps =
            preview.plan.iter().flat_map(|plan| &plan.gaps).filter_map(|gap| gap.path.as_ref());
        let files = files(preview)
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

fn name(history: &History, path: &std::path::Path) -> String {
    text::file_name(&history.project.display(path))
}

fn files(preview: &Preview) -> &[PlannedFile] {
    preview.plan.as_ref().map_or(&[], |plan| &plan.files)
}

pub fn show(
    history: &History,
    preview: &Preview,
    choices: &Choices,
    with_diffs: bool,
) -> Result<()> {
    let what = match preview.scope {
        RewindScope::Both => "files and chat",
        RewindScope::Files => "the files",
        RewindScope::Chat => "the chat",
    };
    outln!("Rewind {what} to {}:", preview.destination.description);
    for file in files(preview) {
        let is_held = file.needs_confirmation() && !choices.confirm.contains(&file.path);
        let is_left = choices.skip.contains(&file.path) || (is_held && !file.goes_partly);
        let verb = match file.kind {
            _ if is_left => "leave   ",
            _ if is_held => "in part ",
            ChangeKind::Created => "recreate",
            ChangeKind::Modified => "restore ",
            ChangeKind::Deleted => "delete  ",
        };
        let remark = rewind::remark(file).map(|remark| format!("  ({remark})")).unwrap_or_default();
        outln!("  {verb} {}{remark}", name(history, &file.path));
        if with_diffs && !is_left && !is_held {
            let effect = history.effect_on(file)?;
            terminal::diff(
                &mut std::io::stdout(),
                effect.before.as_deref(),
                effect.after.as_deref(),
            );
        }
    }
    if files(preview).is_empty() {
        outln!("  no file changes");
    }
    preview.uncovered(&history.project).iter().for_each(|gap| outln!("  not covered: {gap}"));
    Ok(())
}

/// `None` if the user says no.
pub async fn confirm(
    history: &History,
    preview: &Preview,
    mut choices: Choices,
    yes: bool,
) -> Result<Option<Choices>> {
    if yes {
        return Ok(Some(choices));
    }
    let Some(keyboard) = Keyboard::find() else {
        bail!("nothing was changed, as there is no terminal to ask on. Pass --yes to go ahead");
    };
    let mut asked = BTreeSet::new();
    for file in files(preview)
        .iter()
        .filter(|file| file.doubt.needs_confirmation() && !file.doubt.is_exempt())
    {
        let is_decided = choices.skip.contains(&file.path) || choices.confirm.contains(&file.path);
        let question = format!("{}: {}. Take it back?", name(history, &file.path), file.doubt);
        if !is_decided && asked.insert(file.group) && keyboard.confirm(&question).await {
            choices.confirm.insert(file.path.clone());
        }
    }
    Ok(keyboard.confirm("Go ahead?").await.then_some(choices))
}

/// Gives a Belay that has left a process running here a moment to record what that has changed.
async fn wait_for_background(history: &History) -> Result<()> {
    let (requests, deadline) = (history.journal.request_catch_up()?, Instant::now() + CATCHING_UP);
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
            errln!("Waiting for another Belay in this project. Ctrl+C gives up.");
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn list(history: &History, as_json: bool) -> Result<()> {
    let (size, folder) = (history.journal.size()?, history.journal.folder().display());
    let conversations = history.store.list(Some(history.project.root()))?;
    let mut listed = Vec::new();
    for summary in conversations.iter().take(if as_json { usize::MAX } else { LISTED }).rev() {
        if !as_json {
            outln!("Conversation {}", summary.id);
        }
        history.store.damage(&summary.id)?.iter().for_each(|damage| errln!("{damage}"));
        for checkpoint in history.timeline(&summary.id)? {
            let id = checkpoint.id.map(|id| id.to_string());
            let (prompt, label) = match &checkpoint.place {
                Place::Prompt(prompt) => (Some(prompt), text::one_line(prompt, 60)),
                Place::End => (None, "(the end of this branch)".to_owned()),
                Place::Now => (None, "(now)".to_owned()),
            };
            let files: Vec<_> =
                checkpoint.files.iter().map(|f| history.project.display(f)).collect();
            if as_json {
                listed.push(json!({
                    "id": id, "conversation": summary.id, "prompt": prompt, "time": checkpoint.time,
                    "files": files, "abandoned": checkpoint.depth > 0,
                }));
                continue;
            }
            let age = text::age(conversation::now() - checkpoint.time);
            let facts = prompt.map(|_| format!("  [{age}, {}]", text::count(files.len(), "file")));
            let (id, graph) = (id.unwrap_or_default(), checkpoint.graph());
            outln!("{id:>7}  {graph} {label}{}", facts.unwrap_or_default());
        }
    }
    if as_json {
        super::json::print(&json!({ "checkpoints": listed, "store_bytes": size }));
    } else if conversations.is_empty() {
        outln!("There are no checkpoints in this project yet.");
    } else {
        outln!(
            "A number is the moment before that prompt. Go there with: belay rewind --to NUMBER"
        );
        outln!("The store holds {} in {folder}", text::bytes(size));
    }
    Ok(())
}
