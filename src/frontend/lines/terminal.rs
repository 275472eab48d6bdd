//! Printing lines and reading answers outside the workspace.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use crossterm::style::{Color, Stylize};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use unicode_width::UnicodeWidthStr;

use crate::project::diff::Diff;
use crate::util::text;

/// Prints a line without control sequences. Unlike `println!`, it survives a closed pipe.
macro_rules! outln {
    ($($argument:tt)*) => { $crate::frontend::lines::terminal::out(&(format!($($argument)*) + "\n")) };
}

/// [`outln`] for standard error.
macro_rules! errln {
    ($($argument:tt)*) => { $crate::frontend::lines::terminal::err(&(format!($($argument)*) + "\n"), None) };
}

pub(crate) use errln;
pub(crate) use outln;

/// Why standard output first could not be written.
static LOSS: OnceLock<io::Error> = OnceLock::new();

fn note_loss(written: io::Result<()>) {
    _ = written.map_err(|error| LOSS.set(error));
}

/// Whether a write to standard output has failed, as when its reader has gone.
pub fn has_lost_output() -> bool {
    LOSS.get().is_some()
}

/// Fails if output was lost through a fault, such as a full disk. A closed pipe is no fault.
pub fn check_output() -> Result<()> {
    match LOSS.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        Some(error) => bail!("cannot write to standard output: {error}"),
        None => Ok(()),
    }
}

/// Prints to standard output, without control sequences.
pub fn out(text: &str) {
    note_loss(write(&mut io::stdout(), text, None));
}

/// Prints to standard error, without control sequences. `colour` applies only on a terminal.
pub fn err(text: &str, colour: Option<Color>) {
    _ = write(&mut io::stderr(), text, colour);
}

fn write(
    stream: &mut (impl Write + IsTerminal),
    text: &str,
    colour: Option<Color>,
) -> io::Result<()> {
    let text = text::strip_controls(text);
    let wanted =
        || stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|v| v.is_empty());
    match colour.filter(|_| wanted()) {
        Some(colour) => write!(stream, "{}", text.with(colour)),
        None => stream.write_all(text.as_bytes()),
    }?;
    stream.flush()
}

/// Prints two versions of a file as a unified diff.
pub fn diff(stream: &mut (impl Write + IsTerminal), before: Option<&[u8]>, after: Option<&[u8]>) {
    let Some(diff) = Diff::new(before, after) else {
        return print(stream, "(binary)\n");
    };
    if let Some(change) = diff.encoding_change() {
        print(stream, &format!("({change})\n"));
    }
    print_unified(stream, &diff.unified());
}

/// Prints to either stream, without control sequences.
pub fn print(stream: &mut (impl Write + IsTerminal), text: &str) {
    note_loss(write(stream, text, None));
}

/// Prints a unified diff. On a terminal, added and removed lines are coloured.
pub fn print_unified(stream: &mut (impl Write + IsTerminal), diff: &str) {
    for line in diff.split_inclusive('\n') {
        let colour = match line.chars().next() {
            Some('+') => Some(Color::DarkGreen),
            Some('-') => Some(Color::DarkRed),
            Some('@') => Some(Color::DarkCyan),
            _ => None,
        };
        note_loss(write(stream, line, colour));
    }
}

/// Writes a file that must not exist yet.
pub fn write_new(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(bytes));
    written.with_context(|| format!("cannot write {} as a new file", path.display()))
}

/// Prints rows with their columns aligned.
pub fn print_table<const N: usize>(rows: &[[String; N]]) {
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or_default());
    for row in rows {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width()))
            .collect();
        outln!("{}", cells.join("  ").trim_end());
    }
}

/// Fails unless the user agrees, or has said `yes` beforehand.
pub async fn confirm(question: &str, yes: bool) -> Result<()> {
    if !yes {
        let keyboard =
            Keyboard::find().context("there is no terminal to ask on. Pass --yes to go ahead")?;
        ensure!(keyboard.confirm(question).await, "you said no");
    }
    Ok(())
}

/// Whether the full screen can be used.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// The keyboard of somebody who sees what is printed on standard error.
#[derive(Debug)]
pub struct Keyboard(File);

impl Keyboard {
    /// `None` if nobody is there. Input that is piped in leaves the terminal free for answers; input from `/dev/null` is how
    /// scripts say that nobody is there.
    pub fn find() -> Option<Self> {
        use rustix::fs::FileType;
        let input =
            rustix::fs::fstat(io::stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode));
        let file = match input.ok().filter(|_| io::stderr().is_terminal())? {
            _ if io::stdin().is_terminal() => rustix::io::dup(io::stdin()).ok()?.into(),
            FileType::Fifo | FileType::RegularFile => File::open("/dev/tty").ok()?,
            _ => return None,
        };
        Some(Self(file))
    }

    /// Returns the line that is typed after the question has appeared. `None` at the end of input.
    pub async fn ask(&self, question: &str) -> Option<String> {
        _ = rustix::termios::tcflush(&self.0, rustix::termios::QueueSelector::IFlush);
        err(question, Some(Color::DarkYellow));
        let (file, asking) = (self.0.try_clone().ok()?, Arc::new(()));
        // A question that was dropped must not take the next line that is typed.
        let asker = Arc::downgrade(&asking);
        let read = move || {
            while readiness(&file, 100).is_empty() && asker.strong_count() > 0 {}
            asker.upgrade()?;
            Some(read_lines(&file)?.trim().to_owned())
        };
        tokio::task::spawn_blocking(read).await.ok()?
    }

    /// Whether the terminal has gone, as when its window was closed.
    pub fn has_hung_up(&self) -> bool {
        rustix::termios::tcgetattr(&self.0).is_err()
    }

    pub async fn confirm(&self, question: &str) -> bool {
        let answer = self.ask(&format!("{question} [y/N] ")).await.unwrap_or_default();
        ["y", "yes"].contains(&answer.to_lowercase().as_str())
    }
}

/// The events that `poll` reports `within` so many milliseconds. On macOS, `/dev/tty` always gives
/// `POLLNVAL`, so a caller that waits for any event then reads at once.
fn readiness(terminal: impl AsFd, within: u16) -> PollFlags {
    let soon = Timespec { tv_sec: 0, tv_nsec: i64::from(within) * 1_000_000 };
    let mut polled = [PollFd::new(&terminal, PollFlags::IN)];
    poll(&mut polled, Some(&soon)).map_or(PollFlags::empty(), |_| polled[0].revents())
}

/// Whether a read would return at once.
pub fn has_input(terminal: impl AsFd) -> bool {
    readiness(terminal, 10).intersects(PollFlags::IN | PollFlags::HUP)
}

/// Whether the terminal holds the start of a line, as after a paste that ends without a line feed.
pub fn has_unfinished_line(terminal: impl AsFd) -> bool {
    use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
    // A terminal gives up such a line only while it is not in canonical mode.
    let Ok(usual) = tcgetattr(&terminal) else { return false };
    let mut raw = usual.clone();
    raw.local_modes.remove(LocalModes::ICANON);
    let has = tcsetattr(&terminal, OptionalActions::Now, &raw).is_ok() && has_input(&terminal);
    _ = tcsetattr(&terminal, OptionalActions::Now, &usual);
    has
}

/// Reads the next line and those that wait behind it, as one text: a paste is one message, and never the
/// answer `a`. `None` at the end of input.
pub fn read_lines(terminal: impl AsFd) -> Option<String> {
    let (mut text, mut buffer) = (Vec::new(), [0; 4096]);
    while text.is_empty() || (text.len() < 4 << 20 && has_input(&terminal)) {
        match rustix::io::read(&terminal, &mut buffer) {
            Ok(size @ 1..) => text.extend(&buffer[..size]),
            _ if text.is_empty() => return None,
            _ => break,
        }
    }
    Some(String::from_utf8_lossy(&text).into_owned())
}
