//! One running command.

use std::num::NonZeroU16;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::process::Child;
use tokio::sync::watch;

use super::Launch;
use super::output::{Captured, Output};
use super::tree::ProcessTree;
use crate::secrets::{Redactor, Stream};

/// Columns and rows, until somebody looks at it.
pub(super) const FIRST_SIZE: (u16, u16) = (120, 30);
const SCROLLBACK: usize = 2000;

#[derive(Clone)]
pub struct Job(Arc<Shared>);

struct Shared {
    launch: Launch,
    started: Instant,
    tree: ProcessTree,
    channel: AsyncFd<OwnedFd>,
    /// What is read passes this on its way to `output` and `unread`. Only `screen` has it as it came.
    redacting: Mutex<Stream>,
    output: Mutex<Output>,
    /// How many bytes have been read, less the carriage returns that a terminal adds.
    received: AtomicU64,
    /// What has come since [`Job::take_unread`].
    unread: Mutex<Output>,
    /// Only a job in the background has one.
    screen: Mutex<Option<vt100::Parser>>,
    /// Sent on whenever there is output, too.
    progress: watch::Sender<Progress>,
    /// Tells whoever shows the background jobs.
    changed: watch::Sender<()>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Progress {
    Running,
    /// The shell has exited, but something that it started has not.
    Lingering(Exit),
    Over(Exit),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
        }
    }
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
        // SAFETY: it owns the descriptor, which therefore stays open and the same.
        let channel = unsafe { AsyncFd::register_with_interest(channel, Interest::READABLE) }?;
        Ok(Self(Arc::new(Shared {
            launch,
            started: Instant::now(),
            tree,
            channel,
            redacting: Mutex::new(Stream::new(redactor)),
            output: Mutex::new(Output::logged()),
            received: AtomicU64::new(0),
            unread: Mutex::default(),
            screen: Mutex::default(),
            progress: watch::Sender::new(Progress::Running),
            changed,
        })))
    }

    /// Reads the output for as long as anything in the family lives. Then [`Self::close`] is due.
    pub(super) async fn attend(&self, mut child: Child) -> Exit {
        let mut buffer = vec![0; 64 << 10];
        let status = tokio::select! {
            status = child.wait() => status,
            () = self.read(&mut buffer) => child.wait().await,
        };
        let exit = match status.map(|status| (status.code(), status.signal())) {
            Ok((None, Some(signal))) => Exit::Signal(signal),
            Ok((Some(code), _)) => Exit::Code(code),
            _ => Exit::Code(-1),
        };
        // All that the shell wrote is in the pipe by now. What it left running may write on and on.
        for _ in 0..32 {
            let Ok(size @ 1..) = rustix::io::read(&self.0.channel, &mut buffer) else { break };
            self.take_in(&buffer[..size]);
        }
        self.keep(&self.0.redacting.lock().finish());
        if self.0.tree.lingers().await {
            self.0.progress.send_replace(Progress::Lingering(exit));
            self.read(&mut buffer).await;
            self.keep(&self.0.redacting.lock().finish());
            while self.0.tree.is_alive() {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
        exit
    }

    pub(super) fn close(&self, exit: Exit) {
        self.0.progress.send_replace(Progress::Over(exit));
        if self.0.screen.lock().is_some() {
            self.0.changed.send_replace(());
        }
    }

    async fn read(&self, buffer: &mut [u8]) {
        let channel = &self.0.channel;
        while let Ok(size @ 1..) =
            channel.async_io(Interest::READABLE, |fd| Ok(rustix::io::read(fd, &mut *buffer)?)).await
        {
            self.take_in(&buffer[..size]);
            // A flood must leave the thread to others now and then.
            tokio::task::yield_now().await;
        }
    }

    fn take_in(&self, bytes: &[u8]) {
        let added =
            if self.0.launch.terminal { memchr::memchr_iter(b'\n', bytes).count() } else { 0 };
        self.0.received.fetch_add((bytes.len() - added) as u64, Ordering::Relaxed);
        self.keep(&self.0.redacting.lock().push(bytes));
        if let Some(screen) = &mut *self.0.screen.lock() {
            self.paint(screen, bytes);
            self.0.changed.send_replace(());
        }
    }

    fn keep(&self, redacted: &[u8]) {
        self.0.output.lock().push(redacted);
        if self.0.screen.lock().is_some() {
            self.0.unread.lock().push(redacted);
            self.0.progress.send_modify(|_| ());
        }
    }

    fn paint(&self, screen: &mut vt100::Parser, bytes: &[u8]) {
        if self.0.launch.terminal {
            return screen.process(bytes);
        }
        // A terminal would have added the carriage returns.
        for line in crate::project::lines(bytes) {
            screen.process(line);
            screen.process(if line.ends_with(b"\n") { b"\r" } else { b"" });
        }
    }

    /// From now on it has a screen, and keeps what is unread.
    pub(super) fn go_to_background(&self) {
        let [columns, rows] = [FIRST_SIZE.0, FIRST_SIZE.1].map(at_least_two);
        let mut slot = self.0.screen.lock();
        let screen = slot.insert(vt100::Parser::new(rows, columns, SCROLLBACK));
        self.paint(screen, self.capture().text.as_bytes());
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
        self.0.started
    }

    /// How the shell ended, once nothing that it started is left.
    pub fn ended(&self) -> Option<Exit> {
        match *self.0.progress.borrow() {
            Progress::Over(exit) => Some(exit),
            _ => None,
        }
    }

    /// Waits for the shell, but not for what it left running.
    pub async fn exited(&self) -> Exit {
        match self.0.progress.subscribe().wait_for(|&now| now != Progress::Running).await.as_deref()
        {
            Ok(&(Progress::Lingering(exit) | Progress::Over(exit))) => exit,
            _ => Exit::Code(-1),
        }
    }

    /// Waits until nothing that the command started is left.
    pub async fn over(&self) -> Exit {
        _ = self.0.progress.subscribe().wait_for(|now| matches!(now, Progress::Over(_))).await;
        self.exited().await
    }

    /// Waits until the unread output satisfies `is_enough`, or the job is over.
    pub async fn wait_for_unread(&self, is_enough: impl Fn(&str) -> bool) {
        let mut progress = self.0.progress.subscribe();
        while self.ended().is_none() && !is_enough(&{ self.0.unread.lock().capture() }.text) {
            _ = progress.changed().await;
            // A flood is looked at now and then, and not at every read.
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Ends the command and all that it started.
    pub async fn stop(&self) {
        if self.ended().is_none() {
            self.0.tree.end().await;
        }
    }

    /// How many bytes it has printed.
    pub fn printed(&self) -> u64 {
        self.0.output.lock().total()
    }

    /// How many bytes it has written to its output, whether or not they have been read yet.
    pub(super) fn output_written(&self) -> u64 {
        let received = self.0.received.load(Ordering::Relaxed);
        received + rustix::io::ioctl_fionread(&self.0.channel).unwrap_or(0)
    }

    pub fn latest_output(&self, max: usize) -> String {
        self.0.output.lock().latest(max)
    }

    pub fn capture(&self) -> Captured {
        self.0.output.lock().capture()
    }

    /// What it has printed in the background since this was last called.
    pub fn take_unread(&self) -> Captured {
        std::mem::take(&mut *self.0.unread.lock()).capture()
    }

    /// Looks at a background job's screen, scrolled back by `back` rows at most.
    pub fn screen<T>(&self, back: usize, look: impl FnOnce(&vt100::Screen) -> T) -> Option<T> {
        let mut parser = self.0.screen.lock();
        let screen = parser.as_mut()?.screen_mut();
        screen.set_scrollback(back);
        let seen = look(screen);
        screen.set_scrollback(0);
        Some(seen)
    }

    /// Types at its terminal, if it has one. What it is too busy to take is dropped.
    pub fn type_in(&self, bytes: &[u8]) {
        if self.0.launch.terminal {
            _ = rustix::io::write(&self.0.channel, bytes);
        }
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        let [columns, rows] = [columns, rows].map(at_least_two);
        if let Some(parser) = &mut *self.0.screen.lock() {
            // A narrower screen cuts long lines off. Printed afresh they wrap, but lose their colours.
            let (screen, width) = (parser.screen(), usize::from(columns.get()));
            let narrows =
                columns < at_least_two(screen.size().1.into()) && !screen.alternate_screen();
            let printed = if narrows { self.capture().text } else { String::new() };
            if printed.lines().any(|line| line.chars().count() > width) {
                *parser = vt100::Parser::new(rows, columns, SCROLLBACK);
                parser.process(printed.replace('\n', "\r\n").as_bytes());
            }
            let screen = parser.screen();
            // Shrinking drops rows from the foot, where the latest output is: scroll it up first.
            let (row, column) = screen.cursor_position();
            if let Some(excess @ 1..) =
                (row + 1).checked_sub(rows.get()).filter(|_| !screen.alternate_screen())
            {
                parser.process(format!("\x1b[{excess}S\x1b[{rows};{}H", column + 1).as_bytes());
            }
            parser.screen_mut().set_size(rows, columns);
        }
        let size = rustix::termios::Winsize {
            ws_row: rows.get(),
            ws_col: columns.get(),
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        _ = rustix::termios::tcsetwinsize(&self.0.channel, size);
        self.0.changed.send_replace(());
    }
}

/// A wide character needs two cells.
fn at_least_two(cells: u16) -> NonZeroU16 {
    NonZeroU16::MIN.saturating_add(cells.max(2) - 1)
}
