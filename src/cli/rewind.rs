//! `belay rewind`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::args::RewindArgs;
use super::launch::Environment;
use super::terminal::{self, Keyboard, errln, outln};
use crate::journal::{Choices, Lock, PlannedFile};
use crate::protocol::{ChangeKind, RewindScope, RewindTarget};
use crate::rewind::{self, History, Place, Preview};
use crate::{session, text};

/// How many conversations `--list` shows.
const LISTED: usize = 10;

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
    let preview = history.preview(None, target, scope)?;
    let mut skip = BTreeSet::new();
    for kept in &args.keep {
        let path = history.project.resolve_entry(kept)?;
        let below: Vec<_> =
            files(&preview).iter().filter(|file| file.path.starts_with(&*path)).collect();
        ensure!(!below.is_empty(), "--keep {}: this rewind would not change it", kept.display());
        skip.extend(below.into_iter().map(|file| file.path.clone()));
    }
    show(&history, &preview, &skip, args.dry_run)?;
    if args.dry_run {
        return Ok(0);
    }
    let Some(choices) = confirm(&history, &preview, skip, args.yes).await? else {
        errln!("Nothing was changed.");
        return Ok(1);
    };

    let report = history.perform(wait_for_lock(&history).await?, &preview, &choices)?;
    let next = if report.redoable { " Undo this with: belay rewind --redo" } else { "" };
    outln!("Restored {}.{next}", text::count(report.restored.len(), "file"));
    for left in &report.left {
        errln!("Left {} as it is: {}", name(&history, &left.path), left.reason);
    }
    if report.incomplete {
        errln!("The store no longer has all that this needed, so files may not match the chat.");
    }
    Ok(u8::from(report.incomplete || !report.left.is_empty()))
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
    skip: &BTreeSet<PathBuf>,
    with_diffs: bool,
) -> Result<()> {
    let what = match preview.scope {
        RewindScope::Both => "files and chat",
        RewindScope::Files => "the files",
        RewindScope::Chat => "the chat",
    };
    outln!("Rewind {what} to {}:", preview.destination.description);
    for file in files(preview) {
        let verb = match file.kind {
            _ if file.needs_confirmation() || skip.contains(&file.path) => "leave   ",
            ChangeKind::Created => "recreate",
            ChangeKind::Modified => "restore ",
            ChangeKind::Deleted => "delete  ",
        };
        let remark = rewind::remark(file).map(|remark| format!("  ({remark})")).unwrap_or_default();
        outln!("  {verb} {}{remark}", name(history, &file.path));
        if with_diffs && !file.overlap {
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
    skip: BTreeSet<PathBuf>,
    yes: bool,
) -> Result<Option<Choices>> {
    let mut choices = Choices { skip, ..Choices::default() };
    if yes {
        return Ok(Some(choices));
    }
    let Some(keyboard) = Keyboard::find() else {
        bail!("nothing was changed, as there is no terminal to ask on. Pass --yes to go ahead");
    };
    for file in files(preview).iter().filter(|file| file.needs_confirmation() && !file.overlap) {
        let name = name(history, &file.path);
        if keyboard.confirm(&format!("The change to {name} may be yours. Take it back?")).await {
            choices.confirm.insert(file.path.clone());
        }
    }
    Ok(keyboard.confirm("Go ahead?").await.then_some(choices))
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
            let age = text::age(session::now() - checkpoint.time);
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
