//! A bare `--resume`: letting the user choose among the project's conversations.

use anyhow::{Context, Result};

use crate::frontend::lines::terminal::{Keyboard, errln};
use crate::frontend::tui::{Choice, Dialog, Interrupted};
use crate::history::conversation::{self, Summary};
use crate::host::Environment;
use crate::util::text;

const QUESTION: &str = "Which conversation do you want to go on with?";
/// How many conversations plain mode offers. `belay conversations` lists the rest.
const MAX_LINES: usize = 20;

/// The name of the conversation to resume, as `--resume` takes it. `None` if the user wants none.
pub async fn choose(environment: &Environment, is_plain: bool) -> Result<Option<String>> {
    let history = environment.history(None, None)?;
    let conversations = history.store.list(Some(history.project.root()))?;
    if conversations.len() < 2 {
        return Ok(Some("latest".to_owned()));
    }
    let choice = |summary: &Summary| Choice {
        label: summary.title.clone(),
        detail: text::age(conversation::now() - summary.updated),
    };
    let choices = Vec::from_iter(conversations.iter().map(choice));
    let chosen = match is_plain {
        true => by_number(&choices[..choices.len().min(MAX_LINES)]).await?,
        false => match Dialog::open()?.titled("Conversations").choose(QUESTION, &choices).await {
            Err(error) if error.is::<Interrupted>() => None,
            chosen => chosen?,
        },
    };
    Ok(chosen.map(|index| conversations[index].id.clone()))
}

async fn by_number(choices: &[Choice]) -> Result<Option<usize>> {
    let keyboard = Keyboard::find().context("--plain needs a terminal on standard error too")?;
    for (number, Choice { label, detail }) in (1..).zip(choices) {
        errln!("{number}: {label}, {detail}");
    }
    while let Some(typed) = keyboard.ask(&format!("{QUESTION} Its number: ")).await {
        let index = typed.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        if typed.is_empty() || index.is_some_and(|index| index < choices.len()) {
            return Ok(index);
        }
    }
    Ok(None)
}
