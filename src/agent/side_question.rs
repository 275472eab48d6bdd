//! `/btw`: a question about the conversation that leaves the turn and its context alone.

use anyhow::Result;

use super::Drafter;
use super::compaction::texts;
use super::env::Env;
use crate::git::DraftRequest;
use crate::history::conversation::{Store, View};
use crate::model::ASSUMED_WINDOW;
use crate::protocol::Event;
use crate::util::text;

const INSTRUCTIONS: &str = "A user is working with a coding agent, and asks you a side question. \
    Answer it briefly, from the record of their conversation and from what you know. You have no \
    tools, and the agent will see neither the question nor your answer.";
/// The most bytes of the conversation that go with a question.
const MAX_RECORD: usize = 80 << 10;

/// Asks whoever does the work, in a request of its own, and sends the answer as a report.
///
/// The turn may be changing the conversation meanwhile, so this reads what is stored of it.
pub async fn answer(env: &Env, question: String) -> Result<()> {
    let selection = env.selector.selection();
    let window = match selection.working_model() {
        Some(model) => model.capabilities().await.window,
        None => ASSUMED_WINDOW,
    };
    let (id, redactor, asked) =
        (env.conversation.clone(), env.services.redactor.clone(), question.clone());
    let gather = move |store: &Store| {
        let (branch, size) = (store.branch(&id)?, (window as usize).min(MAX_RECORD));
        let view = View::of(&branch);
        let record = texts::record(view, branch.len(), size).join("\n\n");
        let (summary, record) = (view.summary.unwrap_or_default(), text::tail(&record, size));
        let material = format!(
            "# The question\n\n{asked}\n\n# The conversation so far\n\n{summary}\n\n{record}"
        );
        Ok(DraftRequest::new(INSTRUCTIONS, material, std::convert::identity, &redactor)
            .keeping_fence())
    };
    let request = env.history.store.call(gather).await?;
    let (budget, jobs, folder) = (&env.budget.aside(), &env.services.jobs, env.project().cwd());
    let answer = Drafter { selection: &selection, budget, jobs, folder }.write(&request).await?;
    let text = format!("> {}\n\n{answer}", env.services.redactor.one_line(&question, 300));
    env.emit(Event::Report { title: "Side question".to_owned(), text }).await;
    Ok(())
}
