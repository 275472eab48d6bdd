//! The review of a landing, for somebody who answers line by line.

use std::io::{self, IsTerminal, Write};

use super::terminal::{self, Keyboard, errln};
use crate::frontend::picks::{is_divisible, pick};
use crate::project::diff::Diff;
use crate::protocol::{Answer, Landing, Offer, OfferedFile, Pick};
use crate::util::text;

/// Prints each file of `offer` with its diff, and says which of them are not among `picks`.
pub fn show(stream: &mut (impl Write + IsTerminal), offer: &Offer, picks: &[Pick]) {
    if offer.files.is_empty() {
        terminal::print(stream, "There is nothing new to land.\n");
    }
    for file in &offer.files {
        let remark = match (picks.iter().any(|pick| pick.name == file.name), &file.obstacle) {
            (true, None) => String::new(),
            (true, Some(obstacle)) => format!("  (lands although {obstacle})"),
            (false, None) => "  (is left out)".to_owned(),
            (false, Some(obstacle)) => format!("  (is left: {obstacle})"),
        };
        terminal::print(stream, &format!("{}{remark}\n", heading(file)));
        terminal::diff(stream, file.before.as_deref(), file.after.as_deref());
        file.own_lines.iter().for_each(|line| terminal::print(stream, &format!("yours: {line}\n")));
    }
    for name in &offer.ignored {
        terminal::print(
            stream,
            &format!("! {}  (is left, as git ignores it)\n", text::file_name(name)),
        );
    }
}

fn heading(file: &OfferedFile) -> String {
    let caveat = file.caveat.as_ref().map(|caveat| format!(" ({caveat})")).unwrap_or_default();
    format!("{} {}{caveat}", file.kind.letter(), text::file_name(&file.name.to_string_lossy()))
}

/// Shows the best offer, and asks until the user has decided. A number shows that attempt instead.
pub async fn decide(landing: &Landing, keyboard: &Keyboard) -> Answer {
    let (offers, mut index, mut picks) = (&landing.offers, 0, landing.picks.clone());
    let choices = [
        Some("[a]ccept, [h]unk by hunk"),
        landing.check.as_ref().map(|_| "[c]heck and then land"),
        landing.can_resolve.then_some("have the agent resolve [o]verlaps"),
        (offers.len() > 1).then_some("another attempt's number"),
        Some("[r]eject? "),
    ];
    let question = Vec::from_iter(choices.into_iter().flatten()).join(", ");
    loop {
        if offers.len() > 1 {
            let attempts = offers.iter().filter_map(|offer| offer.attempt.as_ref());
            attempts.for_each(|attempt| errln!("{}: {}", attempt.name(), attempt.facts()));
            errln!("The changes of {}:", offers[index].name());
        }
        show(&mut io::stderr(), &offers[index], &picks);
        index = loop {
            let Some(typed) = keyboard.ask(&question).await else { return Answer::REJECT };
            let number = |(at, offer): (usize, &Offer)| {
                offer.attempt.as_ref().map_or(at + 1, |it| it.number)
            };
            match typed.as_str() {
                "a" | "y" | "yes" => return Answer::Land { picks, checks_first: false },
                "c" if landing.check.is_some() => {
                    return Answer::Land { picks, checks_first: true };
                }
                "o" if landing.can_resolve => return Answer::Resolve,
                "r" | "n" | "no" => return Answer::REJECT,
                "h" => {
                    let Some(chosen) = choose_hunks(index, &offers[index], keyboard).await else {
                        return Answer::REJECT;
                    };
                    errln!("You have chosen changes to {}.", text::count(chosen.len(), "file"));
                    picks = chosen;
                }
                _ => {}
            }
            if let Some(other) =
                offers.iter().enumerate().position(|it| typed.parse() == Ok(number(it)))
            {
                break other;
            }
        };
        picks = offers[index].picks(index);
    }
}

/// Asks about each hunk of `offer`, which has this `index`. `None` at the end of input.
async fn choose_hunks(index: usize, offer: &Offer, keyboard: &Keyboard) -> Option<Vec<Pick>> {
    let mut picks = Vec::new();
    for file in &offer.files {
        errln!("{}", heading(file));
        let diff = Diff::new(file.before.as_deref(), file.after.as_deref()).unwrap_or_default();
        let mut ticked = Vec::new();
        if is_divisible(file) && !diff.hunks.is_empty() {
            for (number, hunk) in diff.hunks.iter().enumerate() {
                terminal::print_unified(&mut io::stderr(), &hunk.unified());
                let overlaps = file.overlapping.is_empty() || file.overlapping.contains(&number);
                ticked.push(
                    is_wanted("hunk", file.obstacle.as_ref().filter(|_| overlaps), keyboard)
                        .await?,
                );
            }
        } else {
            terminal::diff(&mut io::stderr(), file.before.as_deref(), file.after.as_deref());
            ticked.push(is_wanted("file", file.obstacle.as_ref(), keyboard).await?);
        }
        picks.extend(pick(index, file, &diff, &ticked));
    }
    Some(picks)
}

async fn is_wanted(what: &str, obstacle: Option<&String>, keyboard: &Keyboard) -> Option<bool> {
    let warning = obstacle.map(|obstacle| format!(", although {obstacle}")).unwrap_or_default();
    loop {
        match keyboard.ask(&format!("Land this {what}{warning}? [y/n] ")).await?.as_str() {
            "y" | "yes" | "a" => return Some(true),
            "n" | "no" | "r" => return Some(false),
            _ => {}
        }
    }
}
