//! Taking things back: rewinds, and hunks that the user drops.

use anyhow::{Result, ensure};

use super::env::Env;
use super::git::Overlaps;
use super::replay;
use crate::history::conversation::{self, Conversation, Entry};
use crate::history::journal::{Choices, Doubt, Origin, Plan};
use crate::history::rewind::{Preview, Report};
use crate::protocol::{CheckpointId, DoneReason, Event, FileWrite, Rewind, RewindTarget};
use crate::tools::{Change, Write};
use crate::util::blocking;

/// Rewinds at the user's word, and tells them what was taken back.
pub async fn rewind(
    env: &Env,
    conversation: &mut Conversation,
    rewind: Rewind,
) -> Result<DoneReason> {
    let findings = Overlaps::now(env).await;
    let Some((Preview { target, destination, scope, .. }, report)) =
        perform(env, conversation, rewind).await?
    else {
        return Ok(DoneReason::Interrupted);
    };
    let files = report.summary();
    let what = match (scope.has_files(), scope.has_chat()) {
        (true, true) if !report.changed_anything() => "the chat".to_owned(),
        (true, true) if !report.restored.is_empty() && !report.repositories.is_empty() => {
            format!("the chat, {files}")
        }
        (true, true) => format!("the chat and {files}"),
        (true, false) => files,
        (false, _) => "the chat".to_owned(),
    };
    // `/undo` has no preview, so the way back is named.
    let way_back = if target == RewindTarget::LastPrompt { " /redo undoes that." } else { "" };
    let description = &destination.description;
    env.notice(match destination.wants_part() {
        Some(true) => format!("Brought back {description}, in {what}. /redo undoes that."),
        Some(false) => format!("Took back {description}, in {what}. /redo undoes that."),
        None if target == RewindTarget::Redo => format!("Undid the last rewind, in {what}."),
        None => format!("Rewound {what} to {description}.{way_back}"),
    })
    .await;
    announce(env, &report).await;
    findings.dismiss_rewound(env).await;
    if let Some(prompt) = destination.prompt.filter(|_| scope.has_chat()) {
        env.emit(Event::PromptReturned(prompt)).await;
    }
    Ok(DoneReason::Finished)
}

/// Does a rewind, and replays the conversation. Returns what was planned and what was done, or `None`
/// if the user stopped waiting for the project's lock.
pub async fn perform(
    env: &Env,
    conversation: &mut Conversation,
    Rewind { target, scope, mut skip, confirm, previewed }: Rewind,
) -> Result<Option<(Preview, Report)>> {
    let Some(lock) = env.pipeline.recorder.lock_for_rewind().await? else { return Ok(None) };
    let (history, id) = (env.history.clone(), conversation.id().to_owned());
    let rewound = blocking(move || {
        let preview = history.preview(Some(&id), target, scope)?;
        ensure!(
            previewed.is_none() || previewed == preview.plan.as_ref().map(Plan::digest),
            "Files have changed since the preview, so nothing was rewound. Look again."
        );
        // Nobody has seen a preview of the director's rewind, so it leaves what may be the user's.
        if let (RewindTarget::TurnAlone(_), Some(plan)) = (target, &preview.plan) {
            let in_doubt = plan.files.iter().filter(|file| file.doubt == Doubt::DuringCommand);
            skip.extend(in_doubt.map(|file| file.path.clone()));
        }
        let report = history.perform(&lock, &preview, &Choices { skip, confirm })?;
        Ok((preview, report))
    })
    .await?;
    conversation.reload().await?;
    replay::announce(env, conversation).await?;
    env.reload_title().await?;
    Ok(Some(rewound))
}

/// Tells the user which files a rewind has changed, and what it could not bring back.
pub async fn announce(env: &Env, report: &Report) {
    for shortfall in report.shortfalls(env.project()) {
        env.notice(shortfall).await;
    }
    for change in &report.restored {
        env.emit(Event::FileChange(change.clone())).await;
    }
}

/// Gives a checkpoint of the conversation a name, or with an empty one takes its name away.
pub async fn name_checkpoint(env: &Env, id: CheckpointId, name: String) -> Result<()> {
    let (history, conversation) = (env.history.clone(), env.conversation.clone());
    let name = env.services.redactor.redact(name);
    blocking(move || history.name_checkpoint(Some(&conversation), id, &name)).await
}

/// Waits for a rewind that another terminal is making. If that one was killed, the model is told that
/// the files may not be as it remembers.
pub async fn wait_for_unfinished_rewind(env: &Env, conversation: &mut Conversation) -> Result<()> {
    let id = conversation.id().to_owned();
    let is_unfinished = || {
        let (history, id) = (env.history.clone(), id.clone());
        blocking(move || history.has_unfinished_rewind(Some(&id)))
    };
    // A rewind that is still running holds the lock, so one that is unfinished after that was killed.
    if is_unfinished().await?
        && env.pipeline.recorder.lock().await?.is_some()
        && is_unfinished().await?
    {
        let text = "A rewind was cut short, so some of your changes are reverted and others are not. \
                    Read a file again before you rely on it.";
        conversation.append(Entry::Rewound { text: text.to_owned() }).await?;
        env.history.store.call(move |store| store.finish_rewinds(&id)).await?;
        env.notice("A rewind was cut short, so files may not match the chat. The model is told.")
            .await;
    }
    Ok(())
}

/// Makes a change that the user asked for, such as dropping a hunk, and tells the model of it.
pub async fn write_file(
    env: &Env,
    conversation: &mut Conversation,
    write: FileWrite,
) -> Result<()> {
    replay::reload_if_rewound(env, conversation).await?;
    let FileWrite { path, before, after, description } = write;
    let (name, path) = (env.project().display(&path), env.project().resolve_entry(&path)?);
    let change = match after {
        Some(after) => Change::Write(Write::new(path, before, after)),
        None => Change::Delete { path, before },
    };
    let label = format!("Drop from {name}");
    let origin = Origin::of_drop(conversation::now(), label);
    let outcome = env.pipeline.recorder.apply(vec![change], origin).await;
    ensure!(outcome.is_ok(), "{name} was left as it is. {}", outcome.output);
    if conversation.turn().is_some() {
        conversation
            .append(Entry::Note { text: format!("In {name}, the user {description}") })
            .await?;
    }
    Ok(())
}
