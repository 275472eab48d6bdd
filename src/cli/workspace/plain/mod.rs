//! The workspace as lines that are only ever added: for screen readers and dumb terminals.

mod commands;
mod narrator;

use std::io;

use anyhow::{Context, Result};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use self::narrator::Narrator;
use crate::agent::Handle;
use crate::cli::lines;
use crate::cli::terminal::{Keyboard, has_input, has_unfinished_line, out, outln, read_lines};
use crate::frontend::tui::{Closing, Opening, Templates, Typed};
use crate::history::rewind::History;
use crate::protocol::{Event, Op, Prompt};
use crate::util::Signals;

struct Plain {
    agent: Handle,
    history: History,
    keyboard: Keyboard,
    signals: Signals,
    /// The signal that cut a question short.
    interruption: Option<i32>,
    templates: Templates,
    narrator: Narrator,
    /// The next message so far: lines that ended in a backslash, and attachments.
    draft: Prompt,
    busy: bool,
    bell: bool,
    /// Whether the user was just told that quitting stops processes.
    warned: bool,
}

pub async fn run(agent: Handle, history: History, opening: Opening) -> Result<Closing> {
    let Opening { model, notices, prompt, preferences, .. } = opening;
    let config = preferences.folders.as_ref().map(|folders| folders.config.as_path());
    let (templates, problems) = Templates::load(config, &history.project, preferences.trusted);
    outln!("Belay, with {model}. Type a message, or /help.");
    notices.iter().chain(&problems).for_each(|notice| outln!("Notice: {notice}"));
    let mut plain = Plain {
        keyboard: Keyboard::find().context("--plain needs a terminal on standard error too")?,
        signals: Signals::watch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?,
        narrator: Narrator::new(history.project.clone()),
        draft: Prompt::default(),
        busy: false,
        interruption: None,
        bell: preferences.notify,
        warned: false,
        agent,
        history,
        templates,
    };
    let exit_code = plain.serve(prompt).await;
    plain.agent.shut_down().await;
    let stored = plain.history.store.summary(&plain.narrator.conversation)?;
    Ok(Closing { conversation: stored.map(|summary| summary.id), exit_code: exit_code? })
}

impl Plain {
    async fn serve(&mut self, prompt: Option<String>) -> Result<u8> {
        if let Some(text) = prompt {
            self.say(text).await?;
        }
        // SAFETY: Belay never closes or replaces its standard input.
        let input = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }?;
        loop {
            let goes_on = tokio::select! {
                biased;
                signal = self.signals.next() => match signal {
                    libc::SIGINT if self.busy => self.send(Op::Cancel).await.map(|()| true)?,
                    libc::SIGINT => !self.may_quit(),
                    other => return Ok(128 + other as u8),
                },
                event = self.agent.events.recv() => {
                    self.hear(event.context("the agent stopped unexpectedly")?).await?;
                    true
                }
                line = next_lines(&input) => match line {
                    Some(line) => self.obey(&line).await.unwrap_or_else(|error| {
                        outln!("Error: {error:#}");
                        true
                    }),
                    None => false,
                },
            };
            if let Some(signal) = self.interruption.take().filter(|&it| it != libc::SIGINT) {
                return Ok(128 + signal as u8);
            }
            if !goes_on {
                return Ok(0);
            }
        }
    }

    async fn send(&self, op: Op) -> Result<()> {
        self.agent.ops.send(op).await.ok().context("the agent stopped unexpectedly")
    }

    async fn start(&mut self, op: Op) -> Result<()> {
        self.busy |= op.is_work();
        self.send(op).await
    }

    async fn say(&mut self, text: String) -> Result<()> {
        let prompt = Prompt { text, ..std::mem::take(&mut self.draft) };
        self.start(Op::Prompt(prompt)).await
    }

    async fn hear(&mut self, event: Event) -> Result<()> {
        self.narrator.tell(&event);
        if self.bell && matches!(event, Event::Review(_) | Event::Question(_) | Event::Done(_)) {
            _ = rustix::io::write(io::stdout(), b"\x07");
        }
        match event {
            Event::Prompt(_) | Event::ToolCall { .. } => self.busy = true,
            Event::Done(_) => self.busy = false,
            _ => {}
        }
        let op = tokio::select! {
            biased;
            answer = lines::answer(&event, &self.keyboard, &self.agent.ops) => answer,
            signal = self.signals.next() => {
                self.interruption = Some(signal);
                Some(Op::Cancel)
            }
        };
        match op {
            Some(op) => self.send(op).await,
            None => Ok(()),
        }
    }

    /// Says whether to go on.
    async fn obey(&mut self, line: &str) -> Result<bool> {
        let line = line.trim_end();
        if let Some(start) = line.strip_suffix('\\') {
            self.draft.text.extend([start, "\n"]);
            out("More: ");
            return Ok(true);
        }
        let whole = std::mem::take(&mut self.draft.text) + line;
        // Several lines come at once only from a paste, which is never a command.
        let is_pasted = line.contains('\n') && whole == line;
        match self.templates.interpret(&whole) {
            _ if whole.trim().is_empty() => {}
            _ if is_pasted => self.say(whole.trim().to_owned()).await?,
            Ok(Typed::Message(text)) => self.say(text).await?,
            Ok(Typed::Op(op)) => self.start(op).await?,
            Ok(Typed::Command(command, argument)) => return self.command(command, &argument).await,
            Err(_) if whole.starts_with("/process") => self.processes(&whole).await?,
            Err(error) => return Err(error),
        }
        self.warned = false;
        Ok(true)
    }

    fn may_quit(&mut self) -> bool {
        let jobs = self.agent.services.jobs.background();
        if jobs.iter().all(|(_, job)| job.ended().is_some()) || self.warned {
            return true;
        }
        outln!("Processes are still running. Quit again to stop them.");
        self.warned = true;
        false
    }
}

/// `None` at the end of input.
///
/// Nothing is read until the terminal has a whole line, so a review can have it meanwhile.
async fn next_lines(input: &AsyncFd<io::Stdin>) -> Option<String> {
    loop {
        let mut ready = input.readable().await.ok()?;
        if has_input(input) {
            let lines = read_lines(input)?;
            // The last line of a paste may lack its line feed, and must not leave the first alone.
            let rest =
                (lines.starts_with('!') && has_unfinished_line(input)).then(|| read_lines(input));
            return Some(lines + &rest.flatten().unwrap_or_default());
        }
        ready.clear_ready();
    }
}
