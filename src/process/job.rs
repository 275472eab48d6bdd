//! One running command: reading its output, waiting for its end, and stopping it.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::watch;

use super::Launch;
use super::output::{Captured, Output, Styles};
use super::screen::Emulator;
use super::spawn::Child;
use super::tree::ProcessTree;
use crate::protocol::{Exit, Process, ProcessId};
use crate::secrets::{Redactor, Stream};

/// The columns and rows of a background job's terminal, until a front end sets its size.
pub(super) const FIRST_SIZE: (u16, u16) = (120, 30);

/// A command with all the processes that it starts. Clones refer to the same job, and dropping one
/// does not stop it.
#[derive(Clone)]
pub struct Job(Arc<Shared>);

struct Shared {
    launch: Launch,
    tree: ProcessTree,
    /// The pipe or terminal from which the job's output is read.
    channel: AsyncFd<OwnedFd>,
    /// Redacts output on its way to `output` and `unread`. Only `screen` gets it unredacted.
    redacting: Mutex<Stream>,
    output: Mutex<Output>,
    /// How many bytes have been read, less the carriage returns that a terminal adds.
    received: AtomicU64,
    /// The output since the last [`Job::take_unread`].
    unread: Mutex<Output>,
    /// The pattern last given to [`Job::is_first_reminder`].
    reminded_of: Mutex<Option<String>>,
    /// The emulated terminal, which only a job in the background has.
    screen: Mutex<Option<Emulator>>,
    /// Counts the changes to what [`Job::snapshot`] returns.
    version: AtomicU64,
    /// The job's state. Its receivers are also woken whenever a background job prints.
    state: watch::Sender<State>,
    /// Wakes the receivers of [`super::Jobs::changes`].
    changed: watch::Sender<()>,
}

/// How far a job is from its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    /// The shell has exited, but something that it started has not.
    Lingering(Exit),
    /// The shell and everything that it started have exited.
    Over(Exit),
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Job").field(&self.0.launch.line).finish()
    }
}

impl Job {
    pub(super) fn new(
        launch: Launch,
        tree: ProcessTree,
        channel: OwnedFd,
        redactor: Redactor,
        changed: watch::Sender<()>,
    ) -> std::io::Result<Self> {
        // SAFETY: the `AsyncFd` owns the descriptor, which therefore stays open and the same.
        let channel = unsafe { AsyncFd::register_with_interest(channel, Interest::READABLE) }?;
        Ok(Self(Arc::new(Shared {
            launch,
            tree,
            channel,
            redacting: Mutex::new(Stream::new(redactor)),
            output: Mutex::new(Output::logged()),
            received: AtomicU64::new(0),
            unread: Mutex::default(),
            reminded_of: Mutex::default(),
            screen: Mutex::default(),
            version: AtomicU64::new(0),
            state: watch::Sender::new(State::Running),
            changed,
        })))
    }

    /// Reads the output until no process of the job is left. The caller then calls [`Self::close`].
    pub(super) async fn read_to_end(&self, mut child: Child) -> Exit {
        let mut buffer = vec![0; 64 << 10];
        let status = tokio::select! {
            status = &mut child.exit => status,
            () = self.read(&mut buffer) => child.exit.await,
        };
        let exit = match status.map(|status| (status.code(), status.signal())) {
            Ok((None, Some(signal))) => Exit::Signal(signal),
            Ok((Some(code), _)) => Exit::Code(code),
            _ => Exit::Code(-1),
        };
        // All that the shell wrote is in the pipe by now. The reads are limited, because a process
        // that the shell left running may never stop writing.
        for _ in 0..32 {
            let Ok(size @ 1..) = rustix::io::read(&self.0.channel, &mut buffer) else { break };
            self.receive(&buffer[..size]);
        }
        self.store_output(&self.0.redacting.lock().finish());
        if self.0.tree.lingers().await {
            self.0.state.send_replace(State::Lingering(exit));
            self.read(&mut buffer).await;
            self.store_output(&self.0.redacting.lock().finish());
            while self.0.tree.is_alive() {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
        exit
    }

    /// Marks the job as over, and wakes those who wait for that.
    pub(super) fn close(&self, exit: Exit) {
        self.0.state.send_replace(State::Over(exit));
        if self.is_in_background() {
            self.mark_changed();
        }
    }

    fn mark_changed(&self) {
        self.0.version.fetch_add(1, Ordering::Relaxed);
        self.0.changed.send_replace(());
    }

    async fn read(&self, buffer: &mut [u8]) {
        let channel = &self.0.channel;
        while let Ok(size @ 1..) =
            channel.async_io(Interest::READABLE, |fd| Ok(rustix::io::read(fd, &mut *buffer)?)).await
        {
            self.receive(&buffer[..size]);
            // Yield, so that a command that prints without pause cannot starve other tasks.
            tokio::task::yield_now().await;
        }
    }

    fn receive(&self, bytes: &[u8]) {
        let added =
            if self.0.launch.terminal { memchr::memchr_iter(b'\n', bytes).count() } else { 0 };
        self.0.received.fetch_add((bytes.len() - added) as u64, Ordering::Relaxed);
        self.store_output(&self.0.redacting.lock().push(bytes));
        if let Some(screen) = &mut *self.0.screen.lock() {
            self.print(screen, bytes);
            self.mark_changed();
        }
    }

    fn store_output(&self, redacted: &[u8]) {
        self.0.output.lock().push(redacted);
        if self.is_in_background() {
            self.0.unread.lock().push(redacted);
            self.0.state.send_modify(|_| ());
        }
    }

    fn print(&self, screen: &mut Emulator, bytes: &[u8]) {
        if self.0.launch.terminal { screen.print(bytes) } else { screen.print_piped(bytes) }
    }

    /// Gives the job a screen, and starts keeping its unread output.
    pub(super) fn go_to_background(&self) {
        let mut slot = self.0.screen.lock();
        let screen = slot.insert(Emulator::new(FIRST_SIZE.0, FIRST_SIZE.1));
        self.print(screen, self.capture().text.as_bytes());
    }

    pub(super) fn is_in_background(&self) -> bool {
        self.0.screen.lock().is_some()
    }

    pub(super) fn tree(&self) -> ProcessTree {
        self.0.tree
    }

    pub(super) fn log_path(&self) -> Option<PathBuf> {
        self.0.output.lock().log_path().cloned()
    }

    pub fn launch(&self) -> &Launch {
        &self.0.launch
    }

    pub fn started(&self) -> Instant {
        self.0.tree.started
    }

    /// How the shell ended, once nothing that it started is left.
    pub fn ended(&self) -> Option<Exit> {
        match *self.0.state.borrow() {
            State::Over(exit) => Some(exit),
            _ => None,
        }
    }

    /// Waits for the shell, but not for what it left running.
    pub async fn exited(&self) -> Exit {
        match self.0.state.subscribe().wait_for(|&now| now != State::Running).await.as_deref() {
            Ok(&(State::Lingering(exit) | State::Over(exit))) => exit,
            _ => Exit::Code(-1),
        }
    }

    /// Waits until nothing that the command started is left.
    pub async fn over(&self) -> Exit {
        _ = self.0.state.subscribe().wait_for(|now| matches!(now, State::Over(_))).await;
        self.exited().await
    }

    /// Waits until the unread output satisfies `is_enough`, or the job is over.
    pub async fn wait_for_unread(&self, is_enough: impl Fn(&str) -> bool) {
        let mut state = self.0.state.subscribe();
        while self.ended().is_none() && !is_enough(&self.peek_unread().text) {
            _ = state.changed().await;
            // Pause, so that fast output is not searched again after every read.
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Ends the command and all that it started.
    pub async fn stop(&self) {
        if self.ended().is_none() {
            self.0.tree.end().await;
        }
    }

    /// How many bytes the job has printed.
    pub fn printed(&self) -> u64 {
        self.0.output.lock().total()
    }

    /// How many bytes the job has written to its output, whether or not they have been read yet.
    pub(super) fn output_written(&self) -> u64 {
        let received = self.0.received.load(Ordering::Relaxed);
        received + rustix::io::ioctl_fionread(&self.0.channel).unwrap_or(0)
    }

    /// About the last `max` bytes that the job has printed, redacted.
    pub fn latest_output(&self, max: usize) -> String {
        self.0.output.lock().latest(max, Styles::Strip)
    }

    /// The start and the end of all that the job has printed, redacted.
    pub fn capture(&self) -> Captured {
        self.0.output.lock().capture(Styles::Strip)
    }

    /// Like [`Self::latest_output`], with the output's colours.
    pub fn latest_in_colour(&self, max: usize) -> String {
        self.0.output.lock().latest(max, Styles::Keep)
    }

    /// The text of [`Self::capture`] with the output's colours, if it has any.
    pub fn capture_in_colour(&self) -> Option<String> {
        let output = self.0.output.lock();
        output
            .has_escapes()
            .then(|| output.capture(Styles::Keep).text)
            .filter(|text| text.contains('\x1b'))
    }

    /// What [`Self::take_unread`] would return.
    pub fn peek_unread(&self) -> Captured {
        self.0.unread.lock().capture(Styles::Strip)
    }

    /// Records that the reader is told of an old match of `pattern`. Returns false if the last such
    /// reminder was of the same pattern.
    pub fn is_first_reminder(&self, pattern: String) -> bool {
        self.0.reminded_of.lock().replace(pattern.clone()) != Some(pattern)
    }

    /// What the job has printed in the background since this was last called.
    pub fn take_unread(&self) -> Captured {
        std::mem::take(&mut *self.0.unread.lock()).capture(Styles::Strip)
    }

    /// A number that changes whenever the result of [`Self::snapshot`] does, apart from the job's
    /// age.
    pub fn version(&self) -> u64 {
        self.0.version.load(Ordering::Relaxed)
    }

    /// The job as front ends see it. `None` unless it is in the background.
    pub fn snapshot(&self, id: ProcessId) -> Option<Process> {
        let mut slot = self.0.screen.lock();
        let screen = slot.as_mut()?;
        Some(Process {
            id,
            pid: self.0.tree.leader.as_raw_pid().cast_unsigned(),
            command: self.0.launch.line.clone(),
            has_terminal: self.0.launch.terminal,
            age: self.0.tree.started.elapsed(),
            exit: self.ended(),
            latest: screen.latest_lines(),
            screen: screen.screen(),
        })
    }

    /// Types `bytes` at the job's terminal, if it has one. Input that the terminal has no room for
    /// is dropped.
    pub fn type_in(&self, bytes: &[u8]) {
        if self.0.launch.terminal {
            self.scroll(isize::MAX);
            _ = rustix::io::write(&self.0.channel, bytes);
        }
    }

    /// Scrolls a background job's screen: back if `by` is negative.
    pub fn scroll(&self, by: isize) {
        if let Some(screen) = &mut *self.0.screen.lock() {
            screen.scroll(by);
            self.mark_changed();
        }
    }

    /// Sets the size of a background job's terminal.
    pub fn resize(&self, columns: u16, rows: u16) {
        if let Some(screen) = &mut *self.0.screen.lock() {
            let [ws_col, ws_row] = screen.resize(columns, rows);
            let size = rustix::termios::Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
            _ = rustix::termios::tcsetwinsize(&self.0.channel, size);
            self.mark_changed();
        }
    }
}
