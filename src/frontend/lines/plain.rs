//! Plain mode: the workspace as lines that are only ever added, for screen readers and dumb terminals.

use std::io;
use std::ops::ControlFlow;

use anyhow::{Context, Result, bail};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::labelled::Labelled;
use super::terminal::{self, Keyboard, has_input, has_unfinished_line, out, outln, read_lines};
use super::{Printer, ask, rewind};
use crate::frontend::slash::{self, Reach, Slash, Typed};
use crate::frontend::{Closing, Templates};
use crate::history::reader::{self, Choices, Place, Reader, Span};
use crate::project::attachment::Attachment;
use crate::protocol::{Client, Event, Op, Prompt, Rewind, RewindScope, RewindTarget};
use crate::util::{Signals, text};

const HELP: &str = "\
!COMMAND runs a shell command, in the background if it ends in &. @PATH sends a file along.
End a line with \\ to go on in the next. Control C stops the turn, and quits when idle.";

/// How plain mode opens.
pub struct Opening {
    /// A message to send at once.
    pub prompt: Option<String>,
    pub templates: Templates,
    /// What the user is told first.
    pub notices: Vec<String>,
    /// Whether the bell rings when the agent asks or is done.
    pub rings_bell: bool,
}

struct Plain {
    client: Client,
    reader: Reader,
    printer: Printer,
    keyboard: Keyboard,
    signals: Signals,
    /// The signal that has cut a question short, until the main loop has seen it.
    interruption: Option<i32>,
    templates: Templates,
    /// The next message so far: lines that ended in a backslash, and attachments.
    draft: Prompt,
    rings_bell: bool,
    /// Whether the user was just told that quitting stops the processes.
    was_warned: bool,
}

/// Runs until the user quits, and then shuts the agent down.
pub async fn run(mut client: Client, reader: Reader, opening: Opening) -> Result<Closing> {
    let Opening { prompt, templates, notices, rings_bell } = opening;
    let state = std::mem::take(&mut client.state);
    outln!("Belay, with {}. Type a message, or /help.", state.status.model);
    notices.iter().for_each(|notice| outln!("Notice: {notice}"));
    let mut plain = Plain {
        keyboard: Keyboard::find().context("--plain needs a terminal on standard error too")?,
        signals: Signals::watch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?,
        printer: Printer::new(state, Box::new(Labelled::new(reader.project().clone()))),
        draft: Prompt::default(),
        interruption: None,
        was_warned: false,
        client,
        reader,
        templates,
        rings_bell,
    };
    let exit_code = plain.serve(prompt).await;
    let Plain { client, reader, printer, .. } = plain;
    client.shut_down().await;
    let id = printer.agent.conversation();
    let conversation = reader.is_stored(id)?.then(|| id.to_owned());
    Ok(Closing { conversation, exit_code: exit_code? })
}

impl Plain {
    /// The main loop. Returns the exit status.
    async fn serve(&mut self, prompt: Option<String>) -> Result<u8> {
        if let Some(text) = prompt {
            self.send_message(text).await?;
        }
        self.answer_request().await?;
        // SAFETY: Belay never closes or replaces its standard input.
        let input = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }?;
        loop {
            let flow = tokio::select! {
                biased;
                signal = self.signals.next() => match signal {
                    libc::SIGINT if self.printer.agent.is_busy() => {
                        ControlFlow::Continue(self.send(Op::Cancel).await?)
                    }
                    libc::SIGINT => self.quit(),
                    other => return Ok(128 + other as u8),
                },
                event = self.client.next_event() => ControlFlow::Continue(self.on_event(event?).await?),
                line = next_lines(&input) => match line {
                    Some(line) => self.on_line(&line).await.unwrap_or_else(|error| {
                        outln!("Error: {error:#}");
                        ControlFlow::Continue(())
                    }),
                    None => ControlFlow::Break(()),
                },
            };
            if let Some(signal) = self.interruption.take().filter(|&it| it != libc::SIGINT) {
                return Ok(128 + signal as u8);
            }
            if flow.is_break() {
                return Ok(0);
            }
        }
    }

    async fn send(&mut self, op: Op) -> Result<()> {
        Ok(self.client.ops.send(self.printer.agent.submit(op)).await?)
    }

    async fn send_message(&mut self, text: String) -> Result<()> {
        let prompt = Prompt { text, ..std::mem::take(&mut self.draft) };
        self.send(Op::Prompt(prompt)).await
    }

    async fn on_event(&mut self, event: Event) -> Result<()> {
        self.printer.print(&event);
        let asks = matches!(event, Event::Review(_) | Event::Question(_));
        if self.rings_bell && (asks || matches!(event, Event::Done(_))) {
            _ = rustix::io::write(io::stdout(), b"\x07");
        }
        if asks { self.answer_request().await } else { Ok(()) }
    }

    /// Asks the user the open review or question, if there is one.
    async fn answer_request(&mut self) -> Result<()> {
        let Some(request) = &self.printer.agent.status.request else { return Ok(()) };
        let op = tokio::select! {
            biased;
            answer = ask::answer(request, &self.keyboard, &self.client.ops) => answer,
            signal = self.signals.next() => {
                self.interruption = Some(signal);
                Op::Cancel
            }
        };
        self.send(op).await
    }

    async fn on_line(&mut self, line: &str) -> Result<ControlFlow<()>> {
        let line = line.trim_end();
        if let Some(start) = line.strip_suffix('\\') {
            self.draft.text.extend([start, "\n"]);
            out("More: ");
            return Ok(ControlFlow::Continue(()));
        }
        let whole = std::mem::take(&mut self.draft.text) + line;
        // Several lines come at once only from a paste, which is never a command.
        let is_pasted = line.contains('\n') && whole == line;
        match slash::interpret(&whole, &self.templates) {
            _ if whole.trim().is_empty() => {}
            _ if is_pasted => self.send_message(whole.trim().to_owned()).await?,
            Ok(Typed::Message(text)) => self.send_message(text).await?,
            Ok(Typed::Op(op)) => self.send(op).await?,
            Ok(Typed::Command(Slash::Quit, _)) => return Ok(self.quit()),
            Ok(Typed::Command(command, argument)) => self.command(command, &argument).await?,
            Err(error) => return Err(error),
        }
        self.was_warned = false;
        Ok(ControlFlow::Continue(()))
    }

    /// The commands that open something on the full screen print it here.
    async fn command(&mut self, command: Slash, argument: &str) -> Result<()> {
        let (reader, id) = (self.reader.clone(), self.printer.agent.conversation().to_owned());
        match (command, argument) {
            _ if command.reach() == Reach::FullScreen => {
                bail!("The terminal does that in plain mode")
            }
            (Slash::Help, _) => {
                for (name, description) in slash::offered(Reach::Terminal, &self.templates) {
                    outln!("{name}: {description}");
                }
                outln!("{HELP}");
            }
            (Slash::Model, _) => self.send(Op::ListModels).await?,
            (Slash::Attach, "") => bail!("Name the file: /attach PATH"),
            (Slash::Attach, path) => {
                let path = text::typed_path(path);
                Attachment::read(reader.project(), &path)?;
                self.draft.attachments.push(path);
                outln!("It goes with the next message.");
            }
            (Slash::Export, name) => {
                outln!("Exported to {}.", reader.project().display(&reader.export(&id, name)?))
            }
            (Slash::Transcript, _) => outln!("{}", reader.markdown(&id)?),
            (Slash::Resume, "") => list_conversations(&reader)?,
            (Slash::Resume, name) => self.send(Op::Resume(reader.find(name)?.id)).await?,
            (Slash::Diff, _) => list_changes(&reader, &id)?,
            (Slash::Rewind, "") => list_checkpoints(&reader, &id)?,
            (Slash::Rewind, target) => self.rewind(&id, slash::rewind_target(target)?).await?,
            (Slash::Redo, _) => self.rewind(&id, RewindTarget::Redo).await?,
            _ => return Err(command.needs_argument()),
        }
        Ok(())
    }

    /// Shows the preview of a rewind, and sends it if the user agrees.
    async fn rewind(&mut self, conversation: &str, target: RewindTarget) -> Result<()> {
        let (project, scope) = (self.reader.project(), RewindScope::Both);
        let preview = self.reader.preview(conversation, target, scope)?;
        rewind::show(project, &preview, &Choices::default(), |_| Ok(None))?;
        let choices = tokio::select! {
            choices = rewind::confirm(project, &preview, Choices::default()) => choices?,
            signal = self.signals.next() => {
                self.interruption = Some(signal);
                None
            }
        };
        let Some(Choices { skip, confirm }) = choices else {
            outln!("Nothing was changed.");
            return Ok(());
        };
        let previewed = preview.plan.as_ref().map(|plan| plan.digest());
        self.send(Op::Rewind(Rewind { target, scope, skip, confirm, previewed })).await
    }

    /// Quits, unless processes are running and the user has yet to be warned of that.
    fn quit(&mut self) -> ControlFlow<()> {
        if self.printer.agent.status.running_processes().next().is_none() || self.was_warned {
            return ControlFlow::Break(());
        }
        outln!("Processes are still running. Quit again to stop them.");
        self.was_warned = true;
        ControlFlow::Continue(())
    }
}

fn list_conversations(reader: &Reader) -> Result<()> {
    for it in reader.conversations()?.iter().take(20) {
        outln!("{}: {}, {}", it.id, it.title, text::age(reader::now() - it.updated));
    }
    outln!("Choose with: /resume ID");
    Ok(())
}

fn list_changes(reader: &Reader, conversation: &str) -> Result<()> {
    let changes = reader.changes(conversation, Span::Conversation)?;
    outln!("Changed: {}", text::count(changes.len(), "file"));
    for file in changes {
        outln!("{:?}: {}", file.kind, text::file_name(&reader.project().display(&file.path)));
        terminal::diff(&mut io::stdout(), file.before.as_deref(), file.after.as_deref());
    }
    Ok(())
}

fn list_checkpoints(reader: &Reader, conversation: &str) -> Result<()> {
    for checkpoint in reader.timeline(conversation)? {
        match (checkpoint.id, checkpoint.place) {
            (Some(id), Place::Prompt(prompt)) => {
                outln!("{id}: before {}", text::one_line(&prompt, 70))
            }
            (Some(id), Place::End) => outln!("{id}: the end of an abandoned branch"),
            _ => {}
        }
    }
    outln!("Choose with: /rewind NUMBER, or /rewind redo");
    Ok(())
}

/// The next line, or all the lines of a paste. `None` at the end of input.
///
/// Nothing is read until the terminal has a whole line, so a review can have the terminal meanwhile.
async fn next_lines(input: &AsyncFd<io::Stdin>) -> Option<String> {
    loop {
        let mut ready = input.readable().await.ok()?;
        if has_input(input) {
            let lines = read_lines(input)?;
            // The last line of a paste may lack its line feed. Without it, a first line that starts
            // with `!` would look typed, and would run.
            let rest =
                (lines.starts_with('!') && has_unfinished_line(input)).then(|| read_lines(input));
            return Some(lines + &rest.flatten().unwrap_or_default());
        }
        ready.clear_ready();
    }
}
