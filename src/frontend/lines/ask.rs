//! Putting a review or a question to somebody who answers line by line.

use super::terminal::{self, Keyboard, errln};
use crate::frontend::slash::{self, Slash, Typed};
use crate::protocol::{Answer, Op, OpSender, Proposal, Question, Request, Review};
use crate::util::text;

/// Asks on the terminal, and returns the op that answers. A sentence that is typed at a review answers
/// nothing: it goes to `ops` as a message, and the review is asked again.
pub async fn answer(request: &Request, keyboard: &Keyboard, ops: &OpSender) -> Op {
    let answer = match request {
        Request::Review(review) => decide(review, keyboard, ops).await,
        Request::Question(question) => reply(question, keyboard).await,
    };
    Op::Answer(request.id(), answer)
}

async fn decide(review: &Review, keyboard: &Keyboard, ops: &OpSender) -> Answer {
    errln!("\n{}", text::reveal(&review.signed(&review.title)));
    for part in review.proposal.parts() {
        match part {
            Proposal::Several(_) => {}
            Proposal::Edit(edit) => {
                errln!("--- {}", text::reveal(&edit.path));
                terminal::diff(
                    &mut std::io::stderr(),
                    edit.before.as_deref(),
                    edit.after.as_deref(),
                );
            }
            Proposal::Landing(landing) => return super::landing::decide(landing, keyboard).await,
            Proposal::Command { command, .. } => errln!("$ {}", text::reveal(command)),
            Proposal::Plan(steps) => (1..).zip(steps).for_each(|(n, step)| errln!("{n}. {step}")),
            Proposal::Draft(description)
            | Proposal::Document(description)
            | Proposal::Other(description) => {
                errln!("{}", text::reveal(description))
            }
        }
    }
    // The diffs may have scrolled away by now.
    if let Proposal::Several(parts) = &review.proposal {
        for part in parts {
            match part {
                Proposal::Edit(edit) => errln!("- {}", text::reveal(&edit.heading())),
                Proposal::Other(description) => errln!("- {}", text::one_line(description, 500)),
                _ => {}
            }
        }
    }
    review.cautions.iter().for_each(|caution| errln!("! {caution}"));
    let all = review.kind.as_ref().map(|kind| format!(", [A]ccept all {kind}")).unwrap_or_default();
    review.rules.iter().for_each(|rule| errln!("Rule to save: {}", text::reveal(rule)));
    let save = if review.rules.is_empty() { "" } else { ", accept and [s]ave the rule" };
    loop {
        let question = format!("[a]ccept{all}{save}, [r]eject, [R]eject with a reason? ");
        match keyboard.ask(&question).await.as_deref() {
            Some("a" | "y" | "yes") => return Answer::ACCEPT,
            Some("A") => return Answer::ACCEPT_ALL,
            Some("s") if !review.rules.is_empty() => return Answer::AcceptAndSave,
            Some("r" | "n" | "no") | None => return Answer::REJECT,
            Some("R") => return Answer::Reject { reason: keyboard.ask("Reason: ").await },
            Some(command) if let Some((name, argument)) = slash::split(command) => {
                match Slash::named(name).map(|it| it.with(argument)) {
                    Some(Ok(Typed::Op(op))) if !op.is_work() => _ = ops.send(op).await,
                    _ => errln!("Answer this first, and then type {name}."),
                }
            }
            Some(message) if message.contains(char::is_whitespace) => {
                _ = ops.send(Op::Prompt(message.into())).await;
                errln!("That goes to the agent as a message, once you have answered this.");
            }
            Some(_) => {}
        }
    }
}

async fn reply(question: &Question, keyboard: &Keyboard) -> Answer {
    errln!("\n{}", question.text);
    (1..).zip(&question.options).for_each(|(number, option)| errln!("  {number}. {option}"));
    let Some(typed) = keyboard.ask("> ").await.filter(|typed| !typed.is_empty()) else {
        return Answer::REJECT;
    };
    let picked = typed.parse::<usize>().ok().and_then(|n| question.options.get(n.checked_sub(1)?));
    Answer::Text(picked.cloned().unwrap_or(typed))
}
