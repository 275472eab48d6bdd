//! The loop around the workspace: it waits for messages, performs effects, and draws.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::FutureExt;
use ratatui::layout::Rect;
use termina::Event as TerminalEvent;
use tokio::sync::Notify;

use super::clipboard;
use super::effect::{Effect, HighlightJob, Placement, TabId};
use super::interactive::Interactive;
use super::keyboard::{ASK_STATUS, Input, Keyboard};
use super::links::Links;
use super::pace::Pace;
use super::syntax::Parsers;
use super::tab::NewTab;
use super::terminal::{Terminal, tell};
use super::watcher::Watcher;
use super::workspace::{Msg, Opening, Workspace};
use crate::frontend::{Closing, Connection, Conversations, Parting, Target};
use crate::protocol::{Closure, Event, Failure, FailureKind};
use crate::util::{Signals, at, editor, release_memory, shell, with_action};

/// How long a burst of keys may go undrawn.
const BURST: Duration = Duration::from_millis(33);

/// How long the highlighter gets for a screenful of new code.
const COLOURING: Duration = Duration::from_millis(8);

/// A background job that takes this long may have needed much memory.
const LARGE_JOB: Duration = Duration::from_millis(100);

/// How long after a key the draft is stored at the latest.
const SAVE_DELAY: Duration = Duration::from_secs(1);

/// Asks for the colour of the background. The answer, if one comes, is input like any other.
const ASK_BACKGROUND: &str = "\x1b]11;?\x1b\\";

/// How long after a listing has changed the live conversations are read. Changes come in bursts, and
/// the lock of a killed host is released only just after its file is reported closed.
const LIVE_DELAY: Duration = Duration::from_millis(50);

struct Runtime {
    workspace: Workspace,
    terminal: Terminal,
    /// The size of the last frame.
    area: Rect,
    keyboard: Keyboard,
    conversations: Arc<dyn Conversations>,
    links: Links,
    effects: VecDeque<(TabId, Effect)>,
    job_done: Arc<Notify>,
    /// The queue of the highlighter's thread, which is started on first need. Each piece of code has at
    /// most one job in it.
    highlighter: Option<mpsc::Sender<HighlightJob>>,
    watcher: Watcher,
    signals: Signals,
    /// Whether the terminal was asked for its background. That waits until a host has answered, as the
    /// reply would otherwise reach the shell if the host could not start.
    has_asked_background: bool,
}

/// Takes over the terminal until the user quits, with a tab for each of `connections`.
pub async fn run(
    conversations: Arc<dyn Conversations>,
    connections: Vec<Connection>,
    opening: Opening,
) -> Result<Closing> {
    let mut links = Links::default();
    let tabs: Result<Vec<_>> = connections.into_iter().map(|it| links.add(it)).collect();
    let mut tabs = tabs?.into_iter();
    let mut runtime = Runtime {
        workspace: Workspace::new(
            tabs.next().context("there is no conversation")?,
            opening,
            Instant::now(),
        ),
        signals: Signals::watch(&[
            libc::SIGTERM,
            libc::SIGHUP,
            libc::SIGINT,
            libc::SIGQUIT,
            libc::SIGTSTP,
            libc::SIGCONT,
            libc::SIGWINCH,
        ])?,
        watcher: Watcher::spawn(conversations.live_folder()?),
        terminal: Terminal::enter().context("cannot take over the terminal")?,
        area: Rect::ZERO,
        keyboard: Keyboard::new()?,
        conversations,
        links,
        effects: VecDeque::new(),
        job_done: Arc::default(),
        highlighter: None,
        has_asked_background: false,
    };
    tabs.for_each(|tab| runtime.update(Msg::Connected(Ok(tab.into()), Placement::Behind)));
    let ending = runtime.serve().await;

    let Runtime { workspace, terminal, links, .. } = runtime;
    drop(terminal);
    // An error here is the window's own, such as a terminal that has gone, so the work goes on.
    let parting = ending.as_ref().map_or(Parting::LeaveRunning, |&(parting, _)| parting);
    let closing = links.close(&workspace, parting).await;
    Ok(Closing { exit_code: ending?.1, ..closing? })
}

impl Runtime {
    /// The main loop. Returns what becomes of the work, and the exit status.
    async fn serve(&mut self) -> Result<(Parting, u8)> {
        self.terminal.set_mouse(true)?;
        let (mut pace, mut due) = (Pace::new(Instant::now()), Some(Instant::now()));
        let (mut save_at, mut list_at, mut is_colouring) =
            (None::<Instant>, None::<Instant>, false);
        loop {
            if due.is_some_and(|due| due <= Instant::now()) {
                if !std::mem::take(&mut is_colouring) {
                    self.take_queued_events(&mut pace);
                }
                self.draw()?;
                pace.note_frame(Instant::now());
                due = self.workspace.next_wake();
            }
            while let Some((tab, effect)) = self.effects.pop_front() {
                if let Effect::Quit(parting) = effect {
                    return Ok((parting, 0));
                }
                self.perform(tab, effect).await?;
            }
            match self.workspace.closure() {
                Some(Closure::Stopped) => return Ok((Parting::Stop, 0)),
                Some(closure) => return Err(closure.clone().into()),
                None => {}
            }

            // Once the next frame is due soon, only a key or a signal wakes the loop before it.
            let is_calm = !is_colouring && due.is_none_or(|due| due > pace.soon());
            let heeds_disk = is_calm && self.workspace.heeds_disk();
            let is_starting = self.workspace.is_starting();
            let mut can_wait = false;
            let msg = tokio::select! {
                biased;
                signal = self.signals.next() => match signal {
                    libc::SIGTSTP => {
                        self.suspend().await?;
                        Msg::Wake
                    }
                    // After a SIGSTOP, the shell has had the terminal without being lent it.
                    libc::SIGCONT => {
                        self.lend(|| ()).await?;
                        Msg::Wake
                    }
                    libc::SIGWINCH => Msg::Wake,
                    other => return Ok(Parting::on_signal(other)),
                },
                key = self.keyboard.next() => match key {
                    Some(Input { event: TerminalEvent::Key(key), base: Some(base) }) => {
                        Msg::KeyWithBase(key, base)
                    }
                    Some(input) => Msg::Terminal(input.event),
                    _ => return Ok(Parting::on_signal(libc::SIGHUP)),
                },
                () = self.job_done.notified(), if is_calm => {
                    can_wait = self.workspace.is_busy();
                    Msg::Wake
                }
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
                    self.links.save(&self.workspace);
                    continue;
                }
                Some(()) = at(list_at) => {
                    list_at = None;
                    self.live()
                }
                (tab, event) = self.links.next_event(), if is_calm || is_starting => Msg::Agent(tab, event),
                () = self.watcher.live_changed.notified(), if list_at.is_none() => {
                    list_at = Some(Instant::now() + LIVE_DELAY);
                    continue;
                }
                () = self.watcher.disk_changed.notified(), if heeds_disk => Msg::Disk,
            };
            if matches!(
                msg,
                Msg::Terminal(_) | Msg::KeyWithBase(..) | Msg::Agent(_, Event::ReturnedTaken)
            ) {
                save_at.get_or_insert_with(|| Instant::now() + SAVE_DELAY);
            }
            let wanted = match &msg {
                Msg::Terminal(_) if self.keyboard.has_more() => Instant::now() + BURST,
                Msg::Agent(tab, event) if self.workspace.shows(tab) => pace.note_event(event),
                Msg::Agent(_, Event::Text(_) | Event::Reasoning(_) | Event::Process(_)) => {
                    self.update(msg);
                    continue;
                }
                Msg::Agent(..) | Msg::Disk | Msg::Live(_) => pace.soon(),
                _ if can_wait => pace.at_leisure(),
                _ => Instant::now(),
            };
            due = Some(due.map_or(wanted, |due| due.min(wanted)));
            self.update(msg);
        }
    }

    fn update(&mut self, msg: Msg) {
        if let Msg::Agent(tab, Event::Joined(_)) = &msg
            && !std::mem::replace(&mut self.has_asked_background, true)
        {
            self.effects
                .push_back((tab.clone(), Effect::Tell([ASK_BACKGROUND, ASK_STATUS].concat())));
        }
        self.effects.extend(self.workspace.update(msg, Instant::now()));
    }

    fn take_queued_events(&mut self, pace: &mut Pace) {
        for (tab, event) in self.links.queued_events() {
            if self.workspace.shows(&tab) {
                pace.note_event(&event);
            }
            self.update(Msg::Agent(tab, event));
        }
    }

    /// Reads the listings, which are a few small files.
    fn live(&self) -> Msg {
        let live = self.conversations.live();
        Msg::Live(live.inspect_err(|error| tracing::warn!("{error:#}")).unwrap_or_default())
    }

    /// Opens a conversation. No key is read meanwhile, as it may be meant for the new tab.
    async fn connect(&mut self, target: Target) -> Result<Box<NewTab>> {
        self.links.save(&self.workspace);
        self.links.wait_for_saves().await?;
        Ok(self.links.add(self.conversations.open(target)?)?.into())
    }

    async fn suspend(&mut self) -> Result<()> {
        let this = rustix::process::getpid();
        Ok(self
            .lend(|| rustix::process::kill_process(this, rustix::process::Signal::STOP))
            .await??)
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

    async fn perform(&mut self, tab: TabId, effect: Effect) -> Result<()> {
        match effect {
            Effect::Send(submission) => {
                let op = submission.id;
                if self.links.send(&tab, submission).is_err() {
                    let failure = Failure::permanent(
                        FailureKind::Other,
                        "That was not sent, as the conversation does not answer.",
                    );
                    self.update(Msg::Agent(tab, Event::Ack { op, result: Err(failure) }));
                }
            }
            Effect::Connect(target, placement) => {
                let connected = self.connect(target).await;
                self.update(Msg::Connected(connected, placement));
                self.job_done.notify_one();
            }
            Effect::Disconnect(parting, saved) => self.links.remove(&tab, parting, saved),
            Effect::ListLive => {
                self.update(self.live());
                self.job_done.notify_one();
            }
            Effect::Run(job) => {
                if let Some(reader) = self.links.reader(&tab) {
                    self.in_background(move || job(&reader));
                }
            }
            Effect::Copy(text, result) => {
                self.in_background(move || _ = result.send(Ok(clipboard::copy(&text))))
            }
            Effect::Paste(result) => self.in_background(|| _ = result.send(clipboard::paste())),
            Effect::Highlight(job) => {
                let start = || highlighter(self.job_done.clone());
                _ = self.highlighter.get_or_insert_with(start).send(job);
            }
            Effect::Watch(folders) => {
                if let Some(reader) = self.links.reader(&tab) {
                    self.watcher.watch(folders, reader);
                }
            }
            Effect::Title(title) => self.terminal.set_title(title)?,
            Effect::Tell(sequence) => tell(&sequence)?,
            Effect::Mouse(taken) => self.terminal.set_mouse(taken)?,
            Effect::Edit { name, content, line, result } => {
                _ = result.send(self.lend(|| editor::edit(&name, &content, line)).await?)
            }
            Effect::Open { path, line, result } => {
                let edited = self.lend(|| editor::edit_in_place(&path, line)).await?;
                _ = result.send(edited.map(|()| Vec::new()));
            }
            Effect::Interact(Interactive { line, is_forced }, folder, result) => {
                self.links.save(&self.workspace);
                _ = result
                    .send(self.lend(|| shell::run_on_terminal(&line, &folder, is_forced)).await?)
            }
            Effect::Suspend => self.suspend().await?,
            Effect::Redraw | Effect::Quit(_) => {
                self.terminal.redraw()?;
                self.job_done.notify_one();
            }
        }
        Ok(())
    }

    fn in_background(&self, work: impl FnOnce() + Send + 'static) {
        let done = self.job_done.clone();
        let work = || {
            let began = Instant::now();
            work();
            (began.elapsed() > LARGE_JOB).then(release_memory)
        };
        tokio::spawn(tokio::task::spawn_blocking(work).map(move |_| done.notify_one()));
    }

    /// Gives the terminal to another program while `work` runs.
    async fn lend<T>(&mut self, work: impl FnOnce() -> T) -> Result<T> {
        // Ctrl+Z must stop Belay along with that program, or the shell would never take over.
        let result = self.terminal.lend(|| with_action(libc::SIGTSTP, libc::SIG_DFL, work))?;
        // A Ctrl+C that was typed meanwhile was meant for that program.
        self.signals.ignore_pending(&[libc::SIGINT, libc::SIGQUIT, libc::SIGCONT]).await;
        self.job_done.notify_one();
        Ok(result)
    }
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
