//! Plain mode: the workspace as lines that are only ever added, for screen readers and dumb terminals.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::labelled::Labelled;
use super::terminal::{self, Keyboard, has_input, has_unfinished_line, out, outln, read_lines};
use super::{Printer, ask, rewind};
use crate::frontend::slash::{self, Typed};
use crate::frontend::{Closing, Connection, Conversations, Parent, Parting, Target};
use crate::history::reader::{self, Choices, Place, Reader, Span};
use crate::project::attachment::Attachment;
use crate::protocol::{
    AgentGone, Client, Closure, Comparison, Event, Listing, Op, Prompt, Reach, Request, Rewind,
    RewindScope, RewindTarget, Slash, Status,
};
use crate::util::{Signals, text};

const HELP: &str = "\
!COMMAND runs a shell command, in the background if it ends in &. @PATH sends a file along.
End a line with \\ to go on in the next. Control C stops the turn, and quits when idle.";

/// How plain mode opens.
pub struct Opening {
    /// A message to send at once.
    pub prompt: Option<String>,
    /// What the user is told first.
    pub notices: Vec<String>,
    /// Whether the bell rings when the agent asks or is done.
    pub rings_bell: bool,
}

/// Plain mode shows one conversation at a time. Going to another leaves the work of the last running.
struct Plain {
    conversations: Arc<dyn Conversations>,
    open: Connection,
    printer: Printer,
    keyboard: Keyboard,
    signals: Signals,
    /// The next message so far: lines that ended in a backslash, and attachments.
    draft: Prompt,
    rings_bell: bool,
    closing: Closing,
}

/// Whether plain mode goes on, or ends with this parting and exit status.
type Flow = ControlFlow<(Parting, u8)>;

const GO_ON: Flow = ControlFlow::Continue(());

/// Runs until the user quits, or the conversation ends.
pub async fn run(
    conversations: Arc<dyn Conversations>,
    first: Connection,
    opening: Opening,
) -> Result<Closing> {
    let Opening { prompt, notices, rings_bell } = opening;
    outln!("Belay. Type a message, or /help.");
    notices.iter().for_each(|notice| outln!("Notice: {notice}"));
    let mut plain = Plain {
        keyboard: Keyboard::find().context("--plain needs a terminal on standard error too")?,
        signals: Signals::watch(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP])?,
        printer: printer_for(&first),
        draft: Prompt::default(),
        closing: Closing::default(),
        open: first,
        conversations,
        rings_bell,
    };
    let (parting, exit_code) = plain.serve(prompt).await?;
    let Plain { open, printer, mut closing, .. } = plain;
    part(open, &printer, parting, &mut closing).await?;
    Ok(Closing { exit_code, ..closing })
}

fn printer_for(connection: &Connection) -> Printer {
    connection.notices.iter().for_each(|notice| outln!("Notice: {notice}"));
    Printer::new(Status::default(), Box::new(Labelled::new(connection.reader.project().clone())))
}

/// Leaves a conversation. An idle one is never stopped, as another window may be using it.
async fn part(
    open: Connection,
    printer: &Printer,
    parting: Parting,
    closing: &mut Closing,
) -> Result<()> {
    let work = printer.agent.has_work().then_some(parting);
    work.unwrap_or(Parting::LeaveRunning).part(open.client).await;
    closing.add(&open.id, work, &open.reader)
}

fn on_signal(signal: i32) -> Flow {
    ControlFlow::Break(Parting::on_signal(signal))
}

impl Plain {
    /// The main loop. Returns how it ended.
    async fn serve(&mut self, prompt: Option<String>) -> Result<(Parting, u8)> {
        if let Some(text) = prompt {
            self.send_message(Prompt::typed(text)).await?;
        }
        // SAFETY: Belay never closes or replaces its standard input.
        let input = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }?;
        loop {
            let flow = tokio::select! {
                biased;
                signal = self.signals.next() => match signal {
                    libc::SIGINT if self.printer.agent.is_busy() => {
                        ControlFlow::Continue(self.send(Op::Cancel).await?)
                    }
                    libc::SIGINT => self.quit().await,
                    other => on_signal(other),
                },
                event = self.open.client.next_event() => self.on_event(event?).await?,
                line = next_lines(&input) => match line {
                    Some(line) => self.on_line(&line).await.unwrap_or_else(|error| {
                        outln!("Error: {error:#}");
                        GO_ON
                    }),
                    None => self.quit().await,
                },
            };
            if let ControlFlow::Break(ending) = flow {
                return Ok(ending);
            }
        }
    }

    async fn send(&mut self, op: Op) -> Result<()> {
        Ok(self.open.client.ops.send(self.printer.agent.submit(op)).await?)
    }

    async fn send_message(&mut self, Prompt { text, command, .. }: Prompt) -> Result<()> {
        let prompt = Prompt { text, command, ..std::mem::take(&mut self.draft) };
        self.send(Op::Prompt(prompt)).await
    }

    async fn on_event(&mut self, event: Event) -> Result<Flow> {
        let asks = matches!(event, Event::Review(_) | Event::Question(_) | Event::Joined(_));
        let flow = show(&mut self.printer, event, self.rings_bell)?;
        if !std::mem::take(&mut self.printer.agent.status.returned).is_empty() {
            self.send(Op::TakeReturned).await?;
        }
        if asks { self.answer_request().await } else { Ok(flow) }
    }

    /// Asks the user the open review or question, until there is none. Another window may be first to
    /// answer it.
    async fn answer_request(&mut self) -> Result<Flow> {
        while let Some(request) = self.printer.agent.status.request.clone() {
            let Client { ops, events, .. } = &mut self.open.client;
            let is_open = |printer: &Printer| {
                printer.agent.status.request.as_ref().map(Request::id) == Some(request.id())
            };
            let closed = async {
                let mut flow = GO_ON;
                while is_open(&self.printer) {
                    flow = show(
                        &mut self.printer,
                        events.recv().await.ok_or(AgentGone)?,
                        self.rings_bell,
                    )?;
                }
                anyhow::Ok(flow)
            };
            let op = tokio::select! {
                biased;
                signal = self.signals.next() => match signal {
                    libc::SIGINT => Op::Cancel,
                    other => return Ok(on_signal(other)),
                },
                answer = ask::answer(&request, &self.keyboard, ops) => match self.keyboard.has_hung_up() {
                    true => return Ok(on_signal(libc::SIGHUP)),
                    false => answer,
                },
                flow = closed => match flow? {
                    ControlFlow::Continue(()) => {
                        outln!("\nThat was settled in another window.");
                        continue;
                    }
                    ending => return Ok(ending),
                },
            };
            self.send(op).await?;
            break;
        }
        Ok(GO_ON)
    }

    async fn on_line(&mut self, line: &str) -> Result<Flow> {
        let line = line.trim_end();
        if let Some(start) = line.strip_suffix('\\') {
            self.draft.text.extend([start, "\n"]);
            out("More: ");
            return Ok(GO_ON);
        }
        let whole = std::mem::take(&mut self.draft.text) + line;
        // Several lines come at once only from a paste, which is never a command.
        let is_pasted = line.contains('\n') && whole == line;
        match slash::interpret(&whole, self.printer.agent.status.commands.as_deref()) {
            _ if whole.trim().is_empty() => {}
            _ if is_pasted => self.send_message(whole.trim().into()).await?,
            Ok(Typed::Message(prompt)) => self.send_message(prompt).await?,
            Ok(Typed::Op(op)) => self.send(op).await?,
            Ok(Typed::Command(Slash::Quit, _)) => return Ok(self.quit().await),
            Ok(Typed::Command(command, argument)) => return self.command(command, &argument).await,
            Err(error) => return Err(error),
        }
        Ok(GO_ON)
    }

    /// The commands that open something on the full screen print it here.
    async fn command(&mut self, command: Slash, argument: &str) -> Result<Flow> {
        let (reader, id) = (self.open.reader.clone(), self.open.id.clone());
        match (command, argument) {
            _ if command.reach() == Reach::FullScreen => {
                bail!("The terminal does that in plain mode")
            }
            (Slash::Help, _) => {
                let added = self.printer.agent.status.commands.as_deref();
                for command in slash::offered(Reach::Terminal, added) {
                    outln!("{}: {}", command.name, command.about());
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
            (Slash::Resume, name) => {
                self.switch(|parent| Target::Resume(name.to_owned(), parent))?
            }
            (Slash::New | Slash::Clear, _) => self.switch(Target::New)?,
            (Slash::Fork, _) => self.switch(Target::Fork)?,
            (Slash::Worktree, argument) => {
                let mut worktree = slash::worktree_spec(argument);
                if worktree.take_over_waiting_turn(&self.printer.agent.status) {
                    self.send(Op::Cancel).await?;
                }
                self.switch(|parent| Target::Worktree(parent, worktree))?
            }
            (Slash::Live, _) => list_live(&*self.conversations)?,
            (Slash::Diff, argument) => {
                list_changes(&reader, &id, slash::diff_comparison(argument)?)?
            }
            (Slash::Review, argument) => {
                self.send(Op::Review(slash::review_spec(argument)?)).await?
            }
            (Slash::Rewind, "") => list_checkpoints(&reader, &id)?,
            (Slash::Rewind, target) => {
                let target = slash::rewind_target(target, |typed| reader.checkpoint(&id, typed))?;
                return self.rewind(&id, target).await;
            }
            (Slash::Bisect, argument) => {
                self.send(Op::Bisect(slash::bisect_spec(argument)?)).await?
            }
            (Slash::Redo, _) => return self.rewind(&id, RewindTarget::Redo).await,
            _ => return Err(slash::needs_argument(command)),
        }
        Ok(GO_ON)
    }

    /// Shows the preview of a rewind, and sends it if the user agrees.
    async fn rewind(&mut self, conversation: &str, target: RewindTarget) -> Result<Flow> {
        let (project, scope) = (self.open.reader.project(), RewindScope::Both);
        let preview = self.open.reader.preview(conversation, target, scope)?;
        rewind::show(project, &preview, &Choices::default(), |_| Ok(None))?;
        let choices = tokio::select! {
            choices = rewind::confirm(project, &preview, Choices::default()) => choices?,
            signal = self.signals.next() => match signal {
                libc::SIGINT => None,
                other => return Ok(on_signal(other)),
            },
        };
        let Some(Choices { skip, confirm }) = choices else {
            outln!("Nothing was changed.");
            return Ok(GO_ON);
        };
        let previewed = preview.plan.as_ref().map(|plan| plan.digest());
        self.send(Op::Rewind(Rewind { target, scope, skip, confirm, previewed })).await?;
        Ok(GO_ON)
    }

    /// Goes to another conversation.
    fn switch(&mut self, target: impl FnOnce(Parent) -> Target) -> Result<()> {
        let next = self
            .conversations
            .open(target(Parent::of(&self.open.id, &self.printer.agent.status)))?;
        if self.printer.agent.has_work() && next.id != self.open.id {
            outln!("Its work goes on. Come back with: /resume {}", self.open.id);
        }
        let printer = std::mem::replace(&mut self.printer, printer_for(&next));
        let last = std::mem::replace(&mut self.open, next);
        self.closing.running.retain(|id| *id != self.open.id);
        if printer.agent.has_work() && last.id != self.open.id {
            self.closing.running.push(last.id);
        }
        tokio::spawn(Parting::LeaveRunning.part(last.client));
        Ok(())
    }

    /// Quits, after asking what becomes of any work under way.
    async fn quit(&mut self) -> Flow {
        if self.keyboard.has_hung_up() {
            return on_signal(libc::SIGHUP);
        }
        if !self.printer.agent.has_work() {
            return ControlFlow::Break((Parting::LeaveRunning, 0));
        }
        let question = "Work is still running. [l]eave it running, [s]top it, or Enter to stay? ";
        let answer = tokio::select! {
            biased;
            signal = self.signals.next() => return on_signal(signal),
            answer = self.keyboard.ask(question) => answer,
        };
        match answer.as_deref() {
            Some("l") | None => ControlFlow::Break((Parting::LeaveRunning, 0)),
            Some("s" | "/quit") => ControlFlow::Break((Parting::Stop, 0)),
            Some(_) => GO_ON,
        }
    }
}

/// Prints an event. One that ends the connection ends plain mode too.
fn show(printer: &mut Printer, event: Event, rings_bell: bool) -> Result<Flow> {
    printer.print(&event);
    match event {
        Event::Closed(Closure::Stopped) => {
            outln!("Notice: The conversation was stopped from elsewhere.");
            return Ok(ControlFlow::Break((Parting::Stop, 0)));
        }
        Event::Closed(closure) => return Err(closure.into()),
        Event::Review(_) | Event::Question(_) | Event::Done(_) if rings_bell => {
            _ = rustix::io::write(io::stdout(), b"\x07")
        }
        _ => {}
    }
    Ok(GO_ON)
}

fn list_live(conversations: &dyn Conversations) -> Result<()> {
    for listing in conversations.live()? {
        let (Listing { id, state, project, last_line, .. }, title) = (&listing, listing.name());
        outln!("{id}: {}, {title}, in {}. {last_line}", state.name(), project.display());
    }
    outln!("Go to one with: /resume ID");
    Ok(())
}

fn list_conversations(reader: &Reader) -> Result<()> {
    for it in reader.conversations()?.iter().take(20) {
        outln!("{}: {}, {}", it.id, it.title, text::age(reader::now() - it.updated));
    }
    outln!("Choose with: /resume ID");
    Ok(())
}

/// Prints the diff of `comparison`, or without one of the agent's changes.
fn list_changes(reader: &Reader, conversation: &str, comparison: Option<Comparison>) -> Result<()> {
    let changes = match comparison {
        Some(comparison) => reader.comparer()?.compare(&comparison)?.files,
        None => reader.changes(conversation, Span::Conversation)?,
    };
    outln!("Changed: {}", text::count(changes.len(), "file"));
    let name = |path| reader.project().printable(path);
    for file in &changes {
        match &file.source {
            Some(source) => outln!("Renamed: {} to {}", name(source), name(&file.path)),
            None => outln!("{:?}: {}", file.kind, name(&file.path)),
        }
        terminal::diff(&mut io::stdout(), file.before.as_deref(), file.after.as_deref());
    }
    Ok(())
}

fn list_checkpoints(reader: &Reader, conversation: &str) -> Result<()> {
    let story = reader.story(conversation)?;
    for checkpoint in reader.timeline(conversation)? {
        match (checkpoint.id, &checkpoint.place) {
            (Some(id), Place::Prompt(prompt)) => {
                outln!("{id}: before {}", text::one_line(prompt, 70))
            }
            (Some(id), Place::End) => outln!("{id}: the end of an abandoned branch"),
            _ => {}
        }
        for step in checkpoint.turn().into_iter().flat_map(|turn| story.rows(turn)) {
            outln!("{}: before the step {}", step.id, text::one_line(&step.title, 70));
        }
    }
    outln!("Choose with: /rewind NUMBER, /rewind --only NUMBER, or /rewind redo");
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
