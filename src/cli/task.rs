//! The task of a command: its argument, with a template filled in, and whatever is piped in.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::agent::OutputSchema;
use crate::frontend::Templates;
use crate::frontend::lines::terminal::errln;
use crate::frontend::slash::{self, Typed};
use crate::host::{Environment, LaunchSpec, UsageError};
use crate::protocol::RunTask;
use crate::util::text;

const MAX_PIPED: u64 = 4 << 20;
const MAX_SCHEMA: u64 = 1 << 20;
/// How long a pipe may stay open before the user is told that Belay waits for it.
const PIPE_HINT_DELAY: Duration = Duration::from_secs(1);

/// Reads the task. There may be none only if a conversation is resumed.
pub fn read(
    environment: &Environment,
    spec: &LaunchSpec,
    argument: Option<String>,
) -> Result<Option<RunTask>> {
    let argument = argument.map(|typed| expand(environment, typed)).transpose()?;
    let text = with_piped_input(argument.clone())?;
    if text.trim().is_empty() {
        let problem = "there is no task. Give it as an argument, or pipe it in";
        ensure!(spec.resume.is_some(), UsageError(problem.to_owned()));
        return Ok(None);
    }
    Ok(Some(RunTask { written: argument.unwrap_or_else(|| text.clone()), text }))
}

/// Reads the JSON Schema that the answer must fit, and fails unless it can be used.
pub fn read_schema(environment: &Environment, path: &Path) -> Result<Value> {
    let read = || {
        let (file, mut bytes) = (File::open(environment.project.cwd().join(path))?, Vec::new());
        file.take(MAX_SCHEMA + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_SCHEMA, "it is over {}", text::bytes(MAX_SCHEMA));
        let schema = encoding_rs::UTF_8.decode(&bytes).0.parse().context("it is not JSON")?;
        OutputSchema::new(&schema).context("it is not a valid, self-contained JSON Schema")?;
        Ok(schema)
    };
    read().map_err(|error| {
        UsageError(format!("cannot use the schema {}: {error:#}", path.display())).into()
    })
}

/// The templates in force, and a notice for each file that cannot be used as one.
pub fn templates(environment: &Environment) -> (Templates, Vec<String>) {
    let Environment { folders, project, settings, .. } = environment;
    Templates::load(Some(&folders.config), project, settings.trusted)
}

/// Fills in the template that `typed` names, or the prompt of `/init`. Any other text stays as it is.
pub fn expand(environment: &Environment, typed: String) -> Result<String> {
    if !typed.starts_with('/') {
        return Ok(typed);
    }
    let (templates, _) = templates(environment);
    match slash::interpret(&typed, &templates) {
        Ok(Typed::Message(text)) if slash::split(&typed).is_some() => Ok(text),
        _ => Ok(templates.expand(&typed)?.unwrap_or(typed)),
    }
}

/// The task with whatever is piped in, however long that takes to come.
fn with_piped_input(task: Option<String>) -> Result<String> {
    let input = io::stdin();
    if input.is_terminal() {
        return Ok(task.unwrap_or_default());
    }
    let (mut bytes, (done, waiting)) = (Vec::new(), mpsc::channel::<()>());
    let read = std::thread::scope(|scope| {
        scope.spawn(move || {
            if waiting.recv_timeout(PIPE_HINT_DELAY) == Err(RecvTimeoutError::Timeout) {
                errln!(
                    "Waiting for standard input to end. If nothing is piped in, add `</dev/null`."
                );
            }
        });
        let _done = done;
        input.take(MAX_PIPED + 1).read_to_end(&mut bytes)
    });
    read.context("cannot read standard input")?;
    let too_much = format!(
        "more than {} is piped in. Name the file in the task instead",
        text::bytes(MAX_PIPED)
    );
    ensure!(bytes.len() as u64 <= MAX_PIPED, UsageError(too_much));
    let piped = encoding_rs::UTF_8.decode(&bytes).0;
    let parts =
        task.as_deref().into_iter().chain([piped.trim_end()]).filter(|part| !part.is_empty());
    Ok(parts.collect::<Vec<_>>().join("\n\n"))
}
