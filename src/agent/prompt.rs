//! What enters the conversation from outside the model: prompts, their files, notes and instructions.

use anyhow::{Result, ensure};
use serde_json::json;

use super::env::Env;
use super::{command, instructions, replay, system_prompt, undo};
use crate::config::HookEvent;
use crate::history::conversation::{Conversation, Entry};
use crate::history::journal::Mark;
use crate::project::attachment::{self, Attachment, Content};
use crate::protocol::{Event, Failure, FailureKind, Image, Mode, Prompt};
use crate::tools::{Outcome, mentioned_files, mentioned_resources};
use crate::util::blocking;

/// A prompt whose files have been read, and whose images fit any provider.
struct Loaded {
    text: String,
    images: Vec<Image>,
    attachments: Vec<Attachment>,
}

/// Enters the prompt that starts a turn. If it is the conversation's first, this also fixes the system
/// prompt and picks a model for the task.
pub async fn enter_first(
    env: &Env,
    conversation: &mut Conversation,
    prompt: &Prompt,
) -> Result<()> {
    run_hooks(env, conversation, prompt).await?;
    let (history, id) = (env.history.clone(), conversation.id().to_owned());
    blocking(move || {
        history.journal.check_not_moved()?;
        history.reclaim(&id)
    })
    .await?;
    undo::wait_for_unfinished_rewind(env, conversation).await?;
    replay::reload_if_rewound(env, conversation).await?;
    let prompt = load(env, prompt.clone()).await?;
    let follows_rewound_start = conversation.system().is_some() && conversation.turn().is_none();
    if conversation.system().is_none() {
        let is_image = |attached: &Attachment| matches!(attached.content, Content::Image(_));
        let has_images = !prompt.images.is_empty() || prompt.attachments.iter().any(is_image);
        env.selector.route(&prompt.text, has_images).await;
        // The server is asked about the model while git is asked about the project.
        if let Some(model) = env.selector.selection().working_model().cloned() {
            tokio::spawn(async move { model.capabilities().await });
        }
        let system = system_prompt::build(env).await?;
        let from_prompt = || Conversation::title_from(&prompt.text, &env.services.redactor);
        let title = env.title.lock().get_or_insert_with(from_prompt).clone();
        conversation.begin(env.project().clone(), &title, system).await?;
        env.emit(Event::Title(title)).await;
    }
    if let Some(model) = env.selector.selection().model {
        env.services.redactor.learn_keys(&model.endpoint().key);
    }
    // A change of model is stored before the prompt, so that a rewind to this turn keeps it. A new
    // conversation can store its model only once it has a turn, hence the second call.
    env.selector.record_in(conversation).await?;
    let (journal, git) = (env.history.journal.clone(), env.services.git.clone());
    let start = blocking(move || Ok((journal.mark()?, git.head().unwrap_or_default()))).await?;
    enter(env, conversation, prompt, Some(start)).await?;
    if follows_rewound_start {
        let (history, id) = (env.history.clone(), conversation.id().to_owned());
        blocking(move || history.update_title(&id)).await?;
        env.reload_title().await?;
    }
    env.selector.record_in(conversation).await
}

/// Enters all that has come up since the last request: notes, steering prompts, and changes of the
/// instructions or the mode. Returns whether the user has steered.
pub async fn take_inbox(env: &Env, conversation: &mut Conversation) -> Result<bool> {
    store_notes(env, conversation).await?;
    let mut is_steered = false;
    for prompt in env.user.inbox.take_steering().await {
        let loaded = async {
            let expanded = command::expand(env, conversation, prompt.clone()).await?;
            run_hooks(env, conversation, &expanded.prompt).await?;
            anyhow::Ok((load(env, expanded.prompt).await?, expanded.written, expanded.skill))
        };
        match loaded.await {
            Ok((loaded, written, skill)) => {
                enter(env, conversation, loaded, None).await?;
                if let Some(name) = skill {
                    conversation.append(Entry::Skill { name }).await?;
                }
                read_mentions(env, conversation, written).await?;
                is_steered = true;
            }
            Err(error) => {
                env.notice(format!("{error:#}")).await;
                env.emit(Event::PromptReturned(prompt)).await;
            }
        }
    }
    instructions::tell_changes(env, conversation).await?;
    let mode = env.user.approvals.mode();
    if mode != conversation.announced_mode() {
        conversation.append(Entry::Mode { mode }).await?;
    }
    if mode == Mode::Agent {
        env.pipeline.recorder.start_scan_of_turn();
    }
    Ok(is_steered)
}

/// Moves the notes in the inbox into the conversation.
pub async fn store_notes(env: &Env, conversation: &mut Conversation) -> Result<()> {
    for text in env.user.inbox.take_notes() {
        conversation.append(Entry::Note { text }).await?;
    }
    Ok(())
}

/// Enters the files and resources that `prompt` points at with `@`.
pub async fn read_mentions(
    env: &Env,
    conversation: &mut Conversation,
    prompt: String,
) -> Result<()> {
    let selection = env.selector.selection();
    let model = selection.working_model();
    let context = env.tool_context(conversation, model).await;
    if context.cancel.is_cancelled() {
        return Ok(());
    }
    let is_weak = match model {
        Some(model) => !model.capabilities().await.tool_calling,
        None => false,
    };
    let resources = mentioned_resources(&prompt, &context).await;
    let files = blocking(move || Ok(mentioned_files(&prompt, is_weak, &context))).await?;
    for (path, read) in files.into_iter().chain(resources) {
        if let Some(image) = read.images.first().cloned() {
            let attachment = Attachment { path: path.into(), content: Content::Image(image) };
            conversation.append(Entry::Attachment(attachment)).await?;
        } else if read.is_ok() {
            let Outcome { output: content, seen, .. } = read;
            conversation.append(Entry::Mention { path, content, seen }).await?;
        } else {
            env.notice(format!("{path} was not sent. {}", read.output)).await;
        }
    }
    Ok(())
}

/// Runs the `prompt-submit` hooks, and fails if one vetoes the prompt.
async fn run_hooks(env: &Env, conversation: &Conversation, prompt: &Prompt) -> Result<(), Failure> {
    let (details, origin) = (json!({ "prompt": prompt.text }), conversation.origin(""));
    env.pipeline.hooks.run(HookEvent::PromptSubmit, details, &origin).await.map_err(|reason| {
        Failure::permanent(
            FailureKind::InvalidRequest,
            format!("A hook vetoed the prompt: {reason}"),
        )
    })
}

async fn load(env: &Env, Prompt { text, images, attachments, .. }: Prompt) -> Result<Loaded> {
    let (project, redactor) = (env.project().clone(), env.services.redactor.clone());
    let loaded = blocking(move || {
        // The prompt may quote a secret from a file that is new since the last turn.
        redactor.refresh();
        let most = attachment::MAX_COUNT;
        ensure!(images.len() + attachments.len() <= most, "attach at most {most} files at once");
        let images = images.iter().map(attachment::fit_pasted).collect::<Result<_>>()?;
        let attachments = attachments.iter().map(|path| Attachment::read(&project, path));
        Ok(Loaded { text, images, attachments: attachments.collect::<Result<_>>()? })
    });
    let refuse = |error| Failure::permanent(FailureKind::InvalidRequest, format!("{error:#}"));
    Ok(loaded.await.map_err(refuse)?)
}

/// Stores a prompt. With the journal's mark and git's HEAD as its `start` it begins a turn, and without
/// them it steers.
async fn enter(
    env: &Env,
    conversation: &mut Conversation,
    Loaded { text, images, attachments }: Loaded,
    start: Option<(Mark, String)>,
) -> Result<()> {
    let (mark, commit) = start.unzip();
    conversation.append(Entry::Prompt { text: text.clone(), images, mark, commit }).await?;
    replay::update_recorder(env, conversation);
    let has_secret = env.services.redactor.has_secret(text.as_bytes());
    env.emit(Event::Prompt(text)).await;
    if has_secret {
        env.notice("Your message held a secret, which is hidden from the model.").await;
    }
    for attachment in attachments {
        let notice = replay::attached(&attachment);
        conversation.append(Entry::Attachment(attachment)).await?;
        env.emit(notice).await;
    }
    Ok(())
}
