//! Conversations in hosts of their own, through the real binary.

mod access;
mod detached;
mod faults;
mod sharing;
mod tabs;
mod terminals;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Pty, Scratch, Server, Turn, eventually};

/// A command that runs until the test creates the file `go`.
pub const UNTIL_GO: &str = "echo begun; until test -e go; do sleep 0.05; done; echo over";

fn open(scratch: &Scratch, server: &Server, arguments: &[&str]) -> Pty {
    let mut pty = Pty::start(scratch.belay_on(server, arguments), 100, 30);
    pty.wait_for("› ");
    pty
}

fn attach(scratch: &Scratch, arguments: &[&str]) -> Pty {
    Pty::start(scratch.belay(&[&["attach"], arguments].concat()), 100, 30)
}

/// Starts a task with `--detach`, and returns its id.
#[track_caller]
pub fn detach(scratch: &Scratch, server: &Server, arguments: &[&str]) -> String {
    let run = scratch.run_on(server, &[&["agent", "--detach"], arguments].concat()).exits(0);
    assert_eq!(run.stdout.len(), 13, "{}", run.stdout);
    run.stdout.trim().to_owned()
}

/// Waits until the live conversations are in these states, in the order of `belay ps`.
#[track_caller]
fn wait_for_states(scratch: &Scratch, states: &[&str]) -> Vec<Value> {
    let mut live = Vec::new();
    eventually(&format!("the states {states:?}"), || {
        live = scratch.live();
        live.iter().map(|it| it["state"].as_str().unwrap()).eq(states.iter().copied())
    });
    live
}

pub fn signal_host(listing: &Value, signal: Signal) {
    _ = kill_process(Pid::from_raw(listing["pid"].as_i64().unwrap() as i32).unwrap(), signal);
}

pub fn in_background(command: &str) -> Turn {
    Turn::call("background_command", json!({ "command": command }))
}

#[track_caller]
pub fn assert_nothing_is_left(scratch: &Scratch) {
    eventually("every process to end", || !scratch.is_in_use());
    // A dying process loses its working folder a moment before its locks.
    eventually("no host to be listed", || scratch.live().is_empty());
    assert_eq!(scratch.belay_home().join("live").read_dir().unwrap().count(), 0);
}
