//! The loop around the state: it waits for messages, performs effects, and draws.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use ratatui::layout::Rect;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::effect::{Effect, HighlightJob};
use super::keyboard::Keyboard;
use super::pace::Pace;
use super::remembered::SavedState;
use super::state::{Msg, Opening, State};
use super::syntax::Parsers;
use super::terminal::{Terminal, tell};
use super::{clipboard, watcher};
use crate::agent::Handle;
use crate::history::rewind::History;
use crate::secrets::Redact;
use crate::util::{Signals, editor};

/// How long a burst of keys may go undrawn.
const BURST: Duration = Duration::from_millis(33);

/// How long the highlighter gets for a screenful of new code.
const COLOURING: Duration = Duration::from_millis(8);

/// How long after a key the draft is stored at the latest.
const SAVE_DELAY: Duration = Duration::from_secs(1);

/// Asks for the colour of the background. The answer, if one comes, is input like any other.
const ASK_BACKGROUND: &str = "\x1b]11;?\x1b\\";

pub struct Closing {
    /// The conversation that was open, if anything was said in it.
    pub conversation: Option<String>,
    pub exit_code: u8,
}

struct Runtime {
    state: State,
    terminal: Terminal,
    /// Of the last frame.
    area: Rect,
    keyboard: Keyboard,
    agent: Handle,
    history: History,
    effects: VecDeque<Effect>,
    job_done: Arc<Notify>,
    /// Started on first need. Each piece of code has one job in it at most.
    highlighter: Option<mpsc::Sender<HighlightJob>>,
    disk_changed: Arc<Notify>,
    watcher: mpsc::Sender<BTreeSet<PathBuf>>,
    signals: Signals,
    /// What this window last read or stored, and the job that stores it.
    saved: (SavedState, Option<JoinHandle<Result<()>>>),
}

pub async fn run(agent: Handle, history: History, opening: Opening) -> Result<Closing> {
    let remembered: SavedState = history.store.workspace(history.project.root())?;
    let disk_changed = Arc::<Notify>::default();
    let mut runtime = Runtime {
        saved: (remembered.clone(), None),
        state: State::new(opening, remembered, agent.services.clone(), Instant::now()),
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
        agent,
        history,
        effects: VecDeque::new(),
        job_done: Arc::default(),
        highlighter: None,
        watcher: watcher::spawn(disk_changed.clone()),
        disk_changed,
    };
    let exit_code = runtime.serve().await;

    runtime.save();
    let Runtime { state, terminal, agent, history, saved: (_, saving), .. } = runtime;
    drop(terminal);
    let saved = finished(saving).await;
    agent.shut_down().await;
    saved.context("cannot save the draft")?;
    let conversation = history.store.summary(&state.cx.conversation)?.map(|summary| summary.id);
    Ok(Closing { conversation, exit_code: exit_code? })
}

impl Runtime {
    async fn serve(&mut self) -> Result<u8> {
        self.terminal.set_mouse(true)?;
        tell(ASK_BACKGROUND)?;
        let (mut pace, mut due) = (Pace::new(Instant::now()), Some(Instant::now()));
        let (mut save_at, mut is_colouring) = (None::<Instant>, false);
        let mut problems = self.agent.services.problem_changes();
        let mut processes = self.agent.services.jobs.changes();
        loop {
            if due.is_some_and(|due| due <= Instant::now()) {
                if !std::mem::take(&mut is_colouring) {
                    self.take_in_events(&mut pace);
                }
                self.draw()?;
                pace.note_frame(Instant::now());
                due = self.state.next_wake();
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
                    can_wait = self.state.cx.busy;
                    Msg::Wake
                }
                event = self.agent.events.recv(), if is_calm => match event {
                    Some(event) => Msg::Agent(event),
                    None => bail!("the agent stopped unexpectedly. The conversation is saved"),
                },
                Some(()) = at(due) => {
                    if pace.is_flooded() && !is_colouring {
                        self.take_in_events(&mut pace);
                        (is_colouring, due) = (true, Some(Instant::now() + COLOURING));
                        self.lay_out_ahead();
                        continue;
                    }
                    Msg::Wake
                }
                Some(()) = at(save_at) => {
                    save_at = None;
                    self.save();
                    continue;
                }
                () = self.disk_changed.notified(), if is_calm && !self.state.outside.stale => Msg::Disk,
                Ok(()) = problems.changed(), if is_calm => {
                    Msg::Problems(self.agent.services.problems())
                }
                Ok(()) = processes.changed(), if is_calm => {
                    can_wait = true;
                    Msg::Wake
                }
            };
            if matches!(msg, Msg::Terminal(_)) {
                save_at.get_or_insert_with(|| Instant::now() + SAVE_DELAY);
            }
            let wanted = match &msg {
                Msg::Terminal(_) if self.keyboard.has_more() => Instant::now() + BURST,
                Msg::Agent(event) => pace.note_event(event),
                Msg::Disk | Msg::Problems(_) => pace.soon(),
                _ if can_wait => pace.at_leisure(),
                _ => Instant::now(),
            };
            due = Some(due.map_or(wanted, |due| due.min(wanted)));
            self.effects.extend(self.state.update(msg, Instant::now()));
        }
    }

    /// Those that are waiting, and no more: the agent may be as fast as this.
    fn take_in_events(&mut self, pace: &mut Pace) {
        for _ in 0..self.agent.events.len() {
            let Ok(event) = self.agent.events.try_recv() else { break };
            pace.note_event(&event);
            self.effects.extend(self.state.update(Msg::Agent(event), Instant::now()));
        }
    }

    /// Stores the draft and the history, after the save before. Only the last reports a failure.
    fn save(&mut self) {
        let (mut now, history) = (self.state.remembered(), self.history.clone());
        let (mut base, previous) = std::mem::replace(&mut self.saved, (now.clone(), None));
        let redactor = self.agent.services.redactor.clone();
        let store = move || {
            now.redact(&redactor);
            base.redact(&redactor);
            let root = history.project.root();
            history.store.update_workspace(root, |stored| now.merged(&base, stored))
        };
        self.saved.1 = Some(tokio::spawn(async {
            _ = finished(previous).await;
            tokio::task::spawn_blocking(store).await?
        }));
    }

    /// Starts the highlighter on the coming frame's code, which in a flood is gone by the one after.
    fn lay_out_ahead(&mut self) {
        self.effects.extend(self.state.update(Msg::Frame(self.area), Instant::now()));
    }

    fn draw(&mut self) -> Result<()> {
        Ok(self.terminal.draw(|buffer| {
            self.area = buffer.area;
            self.effects.extend(self.state.update(Msg::Frame(buffer.area), Instant::now()));
            self.state.view(buffer)
        })?)
    }

    async fn perform(&mut self, effect: Effect) -> Result<()> {
        match effect {
            Effect::Send(op) => _ = self.agent.ops.send(op).await,
            Effect::Run(job) => {
                let history = self.history.clone();
                self.in_background(move || job(&history));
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

    async fn lend<T>(&mut self, work: impl FnOnce() -> T) -> Result<T> {
        let result = self.terminal.lend(work)?;
        // What was typed meanwhile was not meant for us.
        self.signals.ignore_pending(&[libc::SIGINT, libc::SIGQUIT]).await;
        self.job_done.notify_one();
        Ok(result)
    }
}

async fn at(time: Option<Instant>) -> Option<()> {
    tokio::time::sleep_until(time?.into()).map(Some).await
}

async fn finished(saving: Option<JoinHandle<Result<()>>>) -> Result<()> {
    let Some(saving) = saving else { return Ok(()) };
    saving.await?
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
