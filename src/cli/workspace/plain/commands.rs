//! Slash commands that open something on the full screen, and print here.

use anyhow::{Context, Result, bail};

use super::Plain;
use crate::cli::rewind;
use crate::cli::terminal::{self, outln};
use crate::frontend::tui::Command;
use crate::history::conversation::{self, export};
use crate::history::journal::Choices;
use crate::history::rewind::{Place, Span};
use crate::project::attachment;
use crate::protocol::{Op, ProcessId, ProcessOp, Rewind, RewindScope, RewindTarget};
use crate::util::text;

const FULL_SCREEN_ONLY: [Command; 3] = [Command::Search, Command::Copy, Command::Theme];
const HELP: &str = "\
/process: List background processes. /process ID shows one; add stop, restart or type TEXT
!COMMAND runs a shell command, in the background if it ends in &. @PATH sends a file along.
End a line with \\ to go on in the next. Control C stops the turn, and quits when idle.";

impl Plain {
    /// Says whether to go on.
    pub(super) async fn command(&mut self, command: Command, argument: &str) -> Result<bool> {
        let (history, id) = (self.history.clone(), self.narrator.conversation.clone());
        let project = &history.project;
        match (command, argument) {
            (Command::Quit, _) => return Ok(!self.may_quit()),
            (Command::Help, _) => {
                let works =
                    |name| Command::named(name).is_none_or(|it| !FULL_SCREEN_ONLY.contains(&it));
                for (name, description) in self.templates.commands().filter(|(name, _)| works(name))
                {
                    outln!("{name}: {description}");
                }
                outln!("{HELP}");
            }
            (Command::Model, _) => self.start(Op::ListModels).await?,
            (Command::Attach, "") => bail!("Name the file: /attach PATH"),
            (Command::Attach, path) => {
                let path = text::typed_path(path);
                attachment::Attachment::read(project, &path)?;
                self.draft.attachments.push(path);
                outln!("It goes with the next message.");
            }
            (Command::Export, name) => {
                let path = export::save(&history.store, &id, project.cwd(), name)?;
                outln!("Exported to {}.", project.display(&path));
            }
            (Command::Transcript, _) => outln!("{}", export::markdown(&history.store, &id)?),
            (Command::Resume, "") => {
                for it in history.store.list(Some(project.root()))?.iter().take(20) {
                    outln!(
                        "{}: {}, {}",
                        it.id,
                        it.title,
                        text::age(conversation::now() - it.updated)
                    );
                }
                outln!("Choose with: /resume ID");
            }
            (Command::Resume, name) => {
                self.start(Op::Open(Some(history.store.find(name, project.root())?.id))).await?
            }
            (Command::Changes, _) => {
                let changes = history.changes(&id, Span::Conversation)?;
                outln!("Changed: {}", text::count(changes.len(), "file"));
                for file in changes {
                    outln!("{:?}: {}", file.kind, text::file_name(&project.display(&file.path)));
                    terminal::diff(
                        &mut std::io::stdout(),
                        file.before.as_deref(),
                        file.after.as_deref(),
                    );
                }
            }
            (Command::Timeline, "") => {
                for checkpoint in history.timeline(&id)? {
                    match (checkpoint.id, checkpoint.place) {
                        (Some(id), Place::Prompt(prompt)) => {
                            outln!("{id}: before {}", text::one_line(&prompt, 70))
                        }
                        (Some(id), Place::End) => outln!("{id}: the end of an abandoned branch"),
                        _ => {}
                    }
                }
                outln!("Choose with: /rewind NUMBER, or /rewind redo");
            }
            (Command::Timeline, target) => self.rewind(&id, target).await?,
            _ if FULL_SCREEN_ONLY.contains(&command) => {
                bail!("The terminal does that in plain mode")
            }
            _ => {
                // The complaint about a wrong value lists the right ones.
                let name = command.slash().unwrap_or_default();
                self.templates.interpret(&format!("{name} ?"))?;
                bail!("{name} takes nothing after it")
            }
        }
        Ok(true)
    }

    async fn rewind(&mut self, conversation: &str, target: &str) -> Result<()> {
        let target = match target {
            "redo" => RewindTarget::Redo,
            number => RewindTarget::Checkpoint(number.parse().map_err(anyhow::Error::msg)?),
        };
        let scope = RewindScope::Both;
        let preview = self.history.preview(Some(conversation), target, scope)?;
        rewind::show(&self.history, &preview, &Choices::default(), false)?;
        let choices = tokio::select! {
            choices = rewind::confirm(&self.history, &preview, Choices::default(), false) => choices?,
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
        self.start(Op::Rewind(Rewind { target, scope, skip, confirm, previewed })).await
    }

    pub(super) async fn processes(&self, line: &str) -> Result<()> {
        let (jobs, mut words) = (&self.agent.services.jobs, line.splitn(4, ' ').skip(1));
        let Some(id) = words.next() else {
            outln!("Processes: {}", jobs.background().len());
            for (id, job) in jobs.background() {
                let state = job.ended().map_or("running".to_owned(), |exit| exit.to_string());
                outln!("Process {}, {state}: {}", id.0, job.launch().line);
            }
            return Ok(());
        };
        let found = id.parse().ok().map(ProcessId).and_then(|id| Some((id, jobs.get(id)?)));
        let (id, job) = found.context("There is no such process. /process lists them")?;
        let op = match (words.next(), words.next().unwrap_or_default()) {
            (None, _) => {
                outln!("{}", job.latest_output(4000).trim_end());
                return Ok(());
            }
            (Some("stop"), _) => ProcessOp::Stop,
            (Some("restart"), _) => ProcessOp::Restart,
            (Some("type"), text) => ProcessOp::Input(format!("{text}\r").into()),
            _ => bail!("After the id comes stop, restart or type TEXT"),
        };
        self.send(Op::Process(id, op)).await
    }
}
