//! Rewind as users meet it, through the real binary. `journal/` tests the files alone, in depth.

mod authors;
mod bisect;
mod blame;
mod by_turn;
mod copies;
mod coverage;
mod damage;
mod git;
mod interruptions;
mod moving;
mod only;
mod property;
mod steps;
mod turns;

use serde_json::Value;

use crate::history::journal::fixture::{Tree, tree};
use crate::support::call::run;
use crate::support::{Run, Scratch, Server, Turn};

/// One turn of the real binary, going on with the conversation if there is one. Gives its last request.
#[track_caller]
fn turn(scratch: &Scratch, prompt: &str, calls: Vec<Turn>) -> String {
    let server = Server::start(calls.into_iter().chain([Turn::text("ok")]).collect());
    let mut belay = scratch.belay_on(&server, &["agent", "--yes", prompt]);
    belay.args(scratch.belay_home().join("conversations.db").exists().then_some("--resume"));
    Run::of(&mut belay).exits(0);
    server.requests().last().unwrap()["messages"].to_string()
}

/// A turn that runs `script`, which is also its prompt. The script is in a file, so that neither the
/// gate nor the journal can read what it does.
#[track_caller]
fn script_turn(scratch: &Scratch, script: &str) {
    scratch.write("../script.sh", script);
    turn(scratch, script, vec![run("sh -e ../script.sh")]);
}

/// A turn that runs `command`, which is also its prompt.
#[track_caller]
fn command_turn(scratch: &Scratch, command: &str) {
    turn(scratch, command, vec![run(command)]);
}

/// The id of the first checkpoint that has this prompt, or with none, that ends a branch.
fn checkpoint(scratch: &Scratch, prompt: Option<&str>) -> String {
    let list = &scratch.run(&["rewind", "--list", "--json"]).exits(0).lines()[0];
    let found =
        list["checkpoints"].as_array().unwrap().iter().find(|c| c["prompt"].as_str() == prompt);
    found.unwrap()["id"].as_str().unwrap().to_owned()
}

/// The steps of every turn and the user's edits, as `belay rewind --list --steps --json` gives them.
fn steps(scratch: &Scratch) -> Vec<Value> {
    let list = &scratch.run(&["rewind", "--list", "--steps", "--json"]).exits(0).lines()[0];
    let turns = list["checkpoints"].as_array().unwrap().iter();
    turns.filter_map(|turn| turn["steps"].as_array()).flatten().cloned().collect()
}

/// The id of the first step with this title.
fn step(scratch: &Scratch, title: &str) -> String {
    let found = steps(scratch).into_iter().find(|step| step["title"] == title);
    found.expect(title)["id"].as_str().unwrap().to_owned()
}

fn rewind(scratch: &Scratch) -> Run {
    scratch.run(&["rewind", "--yes"])
}

fn redo(scratch: &Scratch) -> Run {
    scratch.run(&["rewind", "--redo", "--yes"])
}

/// Goes to the moment before the first turn with this prompt.
fn rewind_to(scratch: &Scratch, prompt: &str) -> Run {
    scratch.run(&["rewind", "--yes", "--to", &checkpoint(scratch, Some(prompt))])
}

/// Runs a script as the user, and gives its output.
#[track_caller]
fn user(scratch: &Scratch, script: &str) -> String {
    Run::of(scratch.command("sh").args(["-ec", script])).exits(0).stdout
}

/// Everything in the project but `.git`.
fn files(scratch: &Scratch) -> Tree {
    tree(&scratch.project)
}

/// A repository as people have them, with secrets, a database, notes, data and build output.
fn messy() -> Scratch {
    let scratch = Scratch::new()
        .with(".gitignore", ".env\n*.sqlite*\nnotes/\ndata/\ndist/\nnode_modules/\n")
        .with(".env.example", "TOKEN=\n")
        .with("app.py", "one\ntwo\nthree\nfour\n")
        .committed();
    scratch
        .with(".env", "TOKEN=s3cr3t-value\n")
        .with("dev.sqlite", "rows\0")
        .with("notes/plan.md", "my plan\n")
        .with("dist/app.js", "built\n")
}
