//! Finding real repositories, reading their refs, and starting git in them.

mod launcher;
mod repository;

use std::process::Command;
use std::sync::Arc;

use belay::git::Reader;
use belay::project::Project;

use crate::support::{Run, Scratch};

/// A shell that finds the same git as the library does, which may be newer than the system's.
fn shell(scratch: &Scratch, script: &str) -> Command {
    let mut shell = scratch.command("sh");
    shell.args(["-ec", script]).env("PATH", std::env::var_os("PATH").unwrap());
    shell
}

/// Runs `script` in the project, and returns its output without the last newline.
#[track_caller]
fn sh(scratch: &Scratch, script: &str) -> String {
    Run::of(&mut shell(scratch, script)).exits(0).stdout.trim_end().to_owned()
}

fn project(scratch: &Scratch) -> Arc<Project> {
    Arc::new(Project::discover(&scratch.project, &[], &[]).unwrap())
}

fn reader(scratch: &Scratch) -> Reader {
    Reader::new(project(scratch), &scratch.environment(), false)
}
