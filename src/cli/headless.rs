//! One turn without the full screen: `belay agent`, `belay run` and `belay chat QUESTION`.

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::args::RunArgs;
use super::launch::{Environment, FrontendKind, Launched, NO_MODEL};
use super::lines::{self, Lines, Style};
use super::terminal::{self, Keyboard, errln};
use super::{Usage, json};
use crate::protocol::{Event, Op};
use crate::util::{Signals, text};

/// The task of a resumed conversation that is given none.
const GO_ON: &str = "Go on from where you stopped.";
const MAX_PIPED: u64 = 4 << 20;
/// How long a pipe may stay open before the user is told that it is waited for.
const PIPE_HINT_DELAY: Duration = Duration::from_secs(1);

/// `streams` sends text to standard output as it comes, even if that is not a terminal.
pub async fn run(
    environment: Environment,
    run: RunArgs,
    task: Option<String>,
    streams: bool,
) -> Result<u8> {
    let task = read_task(task, &run)?;
    let workers = environment.workers_for(&run).await?.context(NO_MODEL)?;
    let style = Style { streams, sums_up: true };
    perform(|front| environment.launch(workers, &run, front), task, run.json, style).await
}

/// The task in the argument and whatever is piped in. `None` goes on with a resumed conversation.
pub fn read_task(argument: Option<String>, run: &RunArgs) -> Result<Option<String>> {
    let text = Some(with_piped_input(argument)?).filter(|text| !text.trim().is_empty());
    if text.is_none() && run.resume.is_none() {
        bail!(Usage("there is no task. Give it as an argument, or pipe it in".to_owned()));
    }
    Ok(text)
}

pub async fn perform(
    launch: impl FnOnce(FrontendKind) -> Result<Launched>,
    task: Option<String>,
    as_json: bool,
    mut style: Style,
) -> Result<u8> {
    let keyboard = Keyboard::find();
    let Launched { mut agent, history, notices } =
        launch(if keyboard.is_some() { FrontendKind::Lines } else { FrontendKind::Unattended })?;
    style.streams |= io::stdout().is_terminal();
    let mut lines = Lines::new(history.project.clone(), style);
    let mut json = json::Printer::new(history.project.clone());
    let mut print = |event: &Event| if as_json { json.print(event) } else { lines.print(event) };

    let mut signals = Signals::watch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?;
    let mut notices = notices.into_iter().map(Event::Notice);
    agent.ops.send(Op::Prompt(task.as_deref().unwrap_or(GO_ON).into())).await?;
    let done = loop {
        let event = tokio::select! {
            event = agent.events.recv() => event.context("the agent stopped unexpectedly")?,
            _ = signals.next() => {
                agent.ops.send(Op::Cancel).await?;
                continue;
            }
        };
        if let Event::Done(done) = event {
            break done;
        }
        print(&event);
        // With nobody reading, the work would go on unseen.
        if terminal::has_lost_output() {
            agent.ops.send(Op::Cancel).await?;
        }
        notices.by_ref().for_each(|notice| print(&notice));
        if let Some(keyboard) = &keyboard {
            let op = tokio::select! {
                answer = lines::answer(&event, keyboard, &agent.ops) => answer,
                _ = signals.next() => Some(Op::Cancel),
            };
            if let Some(op) = op {
                agent.ops.send(op).await?;
            }
        }
    };
    agent.shut_down().await;
    let code = done.exit_code();
    print(&Event::Done(done));
    Ok(code)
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
    ensure!(bytes.len() as u64 <= MAX_PIPED, Usage(too_much));
    let piped = encoding_rs::UTF_8.decode(&bytes).0;
    let parts =
        task.as_deref().into_iter().chain([piped.trim_end()]).filter(|part| !part.is_empty());
    Ok(parts.collect::<Vec<_>>().join("\n\n"))
}
