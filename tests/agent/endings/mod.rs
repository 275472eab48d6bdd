//! Nothing counts as done, or as free, that was not.

mod costs;
mod stops;

use serde_json::Value;

use crate::support::{Run, Scratch, Server, Turn};

/// A reply of these server-sent events.
fn events(events: impl IntoIterator<Item = Value>) -> Turn {
    Turn::raw(events.into_iter().map(|event| format!("data: {event}\n\n")).collect::<String>())
}

/// Belay, with the model `model` of a server of type `kind`.
fn run_as(scratch: &Scratch, kind: &str, model: &str, server: &Server, arguments: &[&str]) -> Run {
    scratch.run(
        &[arguments, &["--provider", kind, "--model", model, "--base-url", &server.url()]].concat(),
    )
}
