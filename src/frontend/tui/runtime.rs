//! The loop around the workspace: it waits for messages, performs effects, and draws.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::FutureExt;
use ratatui::layout::Rect;
use tokio::sync::Notify;

use super::effect::{Effect, HighlightJob};
use super::keyboard::Keyboard;
use super::pace::Pace;
use super::saved::Saver;
use super::syntax::Parsers;
use super::terminal::{Terminal, tell};
use super::workspace::{Msg, Opening, Workspace};
use super::{clipboard, watcher};
use crate::frontend::Closing;
use crate::history::reader::Reader;
use crate::protocol::{Client, Submission};
use crate::util::{Signals, editor};

/// How long a burst of keys may go undrawn.
const BURST: Duration = Duration::from_millis(33);

/// How long the highlighter gets for a screenful of new code.
const COLOURING: Duration = Duration::from_millis(8);

/// How long after a key the draft is stored at the latest.
const SAVE_DELAY: Duration = Duration::from_secs(1);

/// Asks for the colour of the background. The answer, if one comes, is input like any other.
const ASK_BACKGROUND: &str = "\x1b]11;?\x1b\\";

struct Runtime {
    workspace: Workspace,
    terminal: Terminal,
    /// The size of the last frame.
    area: Rect,
    keyboard: Keyboard,
    client: Client,
    reader: Reader,
    effects: VecDeque<Effect>,
    job_done: Arc<Notify>,
    /// The queue of the highlighter's thread, which is started on first need. Each piece of code has at
    /// most one job in it.
    highlighter: Option<mpsc::Sender<HighlightJob>>,
    disk_changed: Arc<Notify>,
    watcher: mpsc::Sender<BTreeSet<PathBuf>>,
    signals: Signals,
    saver: Saver,
}

/// Takes over the terminal until the user quits, and then shuts the agent down.
pub async fn run(mut client: Client, reader: Reader, opening: Opening) -> Result<Closing> {
    let (saver, saved) = Saver::open(reader.window_store())?;
    let state = std::mem::take(&mut client.state);
    let disk_changed = Arc::<Notify>::default();
    let git = reader.clone();
    let mut runtime = Runtime {
        workspace: Workspace::new(state, reader.project().clone(), saved, opening, Instant::now()),
        saver,
        signals: Signals::watch(&[
            libc::SIGTERM,
            libc::SIGHUP,
            libc::SIGINT,
            libc::SIGQUIT,
            libc::SIGTSTP,
            libc::SIGWINCH,
        ])?,
        terminal: Terminal::enter().context("cannot take over the terminal")?,
        area: Rect::ZERO,
        keyboard: Keyboard::new()?,
        client,
        reader,
        effects: VecDeque::new(),
        job_done: Arc::default(),
        highlighter: None,
        watcher: watcher::spawn(disk_changed.clone(), move || git.git_dir()),
        disk_changed,
    };
    let exit_code = runtime.serve().await;

    let Runtime { workspace, terminal, client, reader, mut saver, .. } = runtime;
    saver.save(workspace.saved_state());
    drop(terminal);
    let saved = saver.finish().await;
    client.shut_down().await;
    saved.context("cannot save the draft")?;
    let id = workspace.conversation();
    let conversation = reader.is_stored(id)?.then(|| id.to_owned());
    Ok(Closing { conversation, exit_code: exit_code? })
}

impl Runtime {
    /// The main loop. Returns the exit status.
    async fn serve(&mut self) -> Result<u8> {
        self.terminal.set_mouse(true)?;
        tell(ASK_BACKGROUND)?;
        let (mut pace, mut due) = (Pace::new(Instant::now()), Some(Instant::now()));
        let (mut save_at, mut is_colouring) = (None::<Instant>, false);
        loop {
            if due.is_some_and(|due| due <= Instant::now()) {
                if !std::mem::take(&mut is_colouring) {
                    self.take_queued_events(&mut pace);
                }
                self.draw()?;
                pace.note_frame(Instant::now());
                due = self.workspace.next_wake();
            }
            while let Some(effect) = self.effects.pop_front() {
                if matches!(effect, Effect::Quit) {
                    return Ok(0);
                }
                self.perform(effect).await?;
            }

            // Once the next frame is due soon, only a key or a signal wakes the loop before it.
            let is_calm = !is_colouring && due.is_none_or(|due| due > pace.soon());
            let mut can_wait = false;
            let msg = tokio::select! {
                biased;
                signal = self.signals.next() => match signal {
                    libc::SIGTSTP => {
                        self.effects.push_back(Effect::Suspend);
                        Msg::Wake
                    }
                    libc::SIGWINCH => Msg::Wake,
                    other => return Ok(128 + other as u8),
                },
                key = self.keyboard.next() => match key {
                    Some(event) => Msg::Terminal(event),
                    _ => return Ok(128 + libc::SIGHUP as u8),
                },
                () = self.job_done.notified(), if is_calm => {
                    can_wait = self.workspace.is_busy();
                    Msg::Wake
                }
                event = self.client.next_event(), if is_calm => Msg::Agent(event?),
                Some(()) = at(due) => {
                    if pace.is_flooded() && !is_colouring {
                        self.take_queued_events(&mut pace);
                        (is_colouring, due) = (true, Some(Instant::now() + COLOURING));
                        self.lay_out_ahead();
                        continue;
                    }
                    Msg::Wake
                }
                Some(()) = at(save_at) => {
                    save_at = None;
                    self.saver.save(self.workspace.saved_state());
                    continue;
                }
                () = self.disk_changed.notified(), if is_calm && self.workspace.heeds_disk() => Msg::Disk,
            };
            if matches!(msg, Msg::Terminal(_)) {
                save_at.get_or_insert_with(|| Instant::now() + SAVE_DELAY);
            }
            let wanted = match &msg {
                Msg::Terminal(_) if self.keyboard.has_more() => Instant::now() + BURST,
                Msg::Agent(event) => pace.note_event(event),
                Msg::Disk => pace.soon(),
                _ if can_wait => pace.at_leisure(),
                _ => Instant::now(),
            };
            due = Some(due.map_or(wanted, |due| due.min(wanted)));
            self.update(msg);
        }
    }

    fn update(&mut self, msg: Msg) {
        self.effects.extend(self.workspace.update(msg, Instant::now()));
    }

    /// Sends an op. Events are taken meanwhile, as an agent that cannot emit takes no ops either.
    async fn send(&mut self, submission: Submission) {
        let ops = self.client.ops.clone();
        let mut sending = pin!(ops.send(submission));
        loop {
            tokio::select! {
                biased;
                _ = &mut sending => return,
                Some(event) = self.client.events.recv() => self.update(Msg::Agent(event)),
            }
        }
    }

    /// Takes only the events that are already queued, or a fast agent would starve the drawing.
    fn take_queued_events(&mut self, pace: &mut Pace) {
        for _ in 0..self.client.events.len() {
            let Ok(event) = self.client.events.try_recv() else { break };
            pace.note_event(&event);
            self.update(Msg::Agent(event));
        }
    }

    /// Starts the highlighter on the coming frame's code, which in a flood is gone by the one after.
    fn lay_out_ahead(&mut self) {
        self.update(Msg::Frame(self.area));
    }

    fn draw(&mut self) -> Result<()> {
        Ok(self.terminal.draw(|buffer| {
            self.area = buffer.area;
            self.effects.extend(self.workspace.update(Msg::Frame(buffer.area), Instant::now()));
            self.workspace.view(buffer)
        })?)
    }

    async fn perform(&mut self, effect: Effect) -> Result<()> {
        match effect {
            Effect::Send(submission) => self.send(submission).await,
            Effect::Run(job) => {
                let reader = self.reader.clone();
                self.in_background(move || job(&reader));
            }
            Effect::Copy(text, result) => {
                self.in_background(move || _ = result.send(Ok(clipboard::copy(&text))))
            }
            Effect::Paste(result) => self.in_background(|| _ = result.send(clipboard::paste())),
            Effect::Highlight(job) => {
                let start = || highlighter(self.job_done.clone());
                _ = self.highlighter.get_or_insert_with(start).send(job);
            }
            Effect::Watch(folders) => _ = self.watcher.send(folders),
            Effect::Tell(sequence) => tell(&sequence)?,
            Effect::Mouse(taken) => self.terminal.set_mouse(taken)?,
            Effect::Edit { name, content, result } => {
                _ = result.send(self.lend(|| editor::edit(&name, &content)).await?)
            }
            Effect::Open(path, result) => {
                _ = result
                    .send(self.lend(|| editor::edit_in_place(&path).map(|()| Vec::new())).await?)
            }
            Effect::Suspend => {
                let this = rustix::process::getpid();
                self.lend(|| rustix::process::kill_process(this, rustix::process::Signal::STOP))
                    .await??;
            }
            Effect::Redraw | Effect::Quit => {
                self.terminal.redraw()?;
                self.job_done.notify_one();
            }
        }
        Ok(())
    }

    fn in_background(&self, work: impl FnOnce() + Send + 'static) {
        let done = self.job_done.clone();
        tokio::spawn(tokio::task::spawn_blocking(work).map(move |_| done.notify_one()));
    }

    /// Gives the terminal to another program while `work` runs.
    async fn lend<T>(&mut self, work: impl FnOnce() -> T) -> Result<T> {
        let result = self.terminal.lend(work)?;
        // A Ctrl+C that was typed meanwhile was meant for that program.
        self.signals.ignore_pending(&[libc::SIGINT, libc::SIGQUIT]).await;
        self.job_done.notify_one();
        Ok(result)
    }
}

/// Waits until `time`. Without one it returns `None` at once, which disables a branch of `select!`.
async fn at(time: Option<Instant>) -> Option<()> {
    tokio::time::sleep_until(time?.into()).map(Some).await
}

fn highlighter(done: Arc<Notify>) -> mpsc::Sender<HighlightJob> {
    let (sender, jobs) = mpsc::channel::<HighlightJob>();
    std::thread::spawn(move || {
        let mut parsers = Parsers::default();
        for job in jobs {
            job(&mut parsers);
            done.notify_one();
        }
    });
    sender
}
