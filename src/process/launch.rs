//! Turning a command into a process that leads a session of its own.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use tokio::process::Command;

use super::Meter;
use super::sandbox::Loopback;
use super::tree::EnvMarker;
use crate::util::shell::UserShell;

/// Variables that make common tools finish, or fail at once, where they would wait for a person.
const UNATTENDED: [(&str, &str); 8] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "false"),
    ("GIT_SEQUENCE_EDITOR", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

/// A full description of a command to start.
#[derive(Debug, Clone)]
pub struct Launch {
    /// The command as people read it.
    pub line: String,
    /// The program and its arguments.
    pub argv: Vec<OsString>,
    pub folder: PathBuf,
    /// Whether the command gets a terminal of its own. Otherwise it has no terminal and no input.
    pub terminal: bool,
    /// The meter that counts the command's writes from its start, if they are to be counted.
    pub meter: Option<Meter>,
    /// The sandbox's loopback, if the command is to start on it.
    pub loopback: Option<Arc<Loopback>>,
    /// The folder to set as `TMPDIR`, in place of the user's.
    pub temp: Option<PathBuf>,
}

impl Launch {
    /// A launch that runs `line` in a shell.
    pub fn shell(line: &str, folder: &Path) -> Self {
        // Models write for bash, so it is used where there is one.
        let bash = ["/bin/bash", "/usr/bin/bash"].into_iter().find(|path| Path::new(path).exists());
        let argv = [bash.unwrap_or("/bin/sh"), "-c", "--", line].map(OsString::from).into();
        Self {
            line: line.to_owned(),
            argv,
            folder: folder.to_owned(),
            terminal: false,
            meter: None,
            loopback: None,
            temp: None,
        }
    }

    /// A launch that runs `line` in the user's `$SHELL`, with their aliases and functions. If that
    /// is none that Belay knows, this is like [`Self::shell`].
    pub fn user_shell(line: &str, folder: &Path, environment: &Environment) -> Self {
        let plain = Self::shell(line, folder);
        match variable(environment, "SHELL").and_then(UserShell::at) {
            Some(shell) => Self { argv: shell.captured(line, folder), ..plain },
            None => plain,
        }
    }

    /// A launch for `line`, whose parsed form is `words`. If the first word names a compiled program, that
    /// program is started directly. Anything else runs in a shell, which has the built-ins, knows how to
    /// run a script, and gives its usual errors.
    pub fn call(line: &str, words: &[String], folder: &Path, environment: &Environment) -> Self {
        let shell = Self::shell(line, folder);
        let locate = |name: &String| match name.contains('/') {
            true => Some(folder.join(name)).filter(|path| is_program(path)),
            false => find_program(name, environment).filter(|_| name != "time"),
        };
        match words.first().and_then(locate).is_some_and(|program| is_compiled(&program)) {
            true => Self { argv: words.iter().map(OsString::from).collect(), ..shell },
            false => shell,
        }
    }

    /// Builds the command with its output connected to a pipe or a terminal. Also returns Belay's
    /// end of that connection, which is non-blocking.
    pub(super) fn connect(&self, environment: &Environment) -> io::Result<(Prepared, OwnedFd)> {
        let mut command = self.command(environment)?;
        let (ours, theirs) = match self.terminal {
            true => open_terminal()?,
            false => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        rustix::io::ioctl_fionbio(&ours, true)?;
        command.envs(UNATTENDED).env("PWD", &self.folder);
        command.env("TERM", if self.terminal { "xterm-256color" } else { "dumb" });
        command.stdin(if self.terminal { theirs.try_clone()?.into() } else { Stdio::null() });
        command.stdout(theirs.try_clone()?).stderr(theirs.try_clone()?);
        let is_plain = !self.terminal && self.loopback.is_none();
        let plain = self.meter.as_ref().filter(|_| is_plain);
        let plain = plain.map(|meter| Plain { output: theirs, marker: meter.marker });
        Ok((Prepared { command, plain }, ours))
    }

    /// Builds the command, leaving its standard streams for the caller to set.
    pub(super) fn command(&self, environment: &Environment) -> io::Result<Command> {
        let (program, arguments) = self.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        if !self.folder.is_dir() {
            let message = format!("the folder {} no longer exists", self.folder.display());
            return Err(io::Error::new(io::ErrorKind::NotFound, message));
        }
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.folder)
            .env_clear()
            .envs(environment.iter().cloned());
        command.envs(self.meter.as_ref().map(|meter| (meter.marker.name(), "1")));
        command.envs(self.temp.as_ref().map(|temp| ("TMPDIR", temp)));
        self.loopback.as_ref().inspect(|loopback| loopback.attach(command.as_std_mut()));
        let terminal = self.terminal;
        let start_session = move || {
            rustix::process::setsid()?;
            if terminal {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            Ok(())
        };
        // SAFETY: plain system calls, which are safe between fork and exec.
        unsafe { command.pre_exec(start_session) };
        Ok(command)
    }
}

/// A command that is ready to start.
pub(super) struct Prepared {
    pub command: Command,
    /// Given if the command needs nothing that takes a fork.
    pub plain: Option<Plain>,
}

/// What it takes to start a command without a fork.
pub(super) struct Plain {
    /// The command's end of its pipe.
    pub output: OwnedFd,
    /// The marker in its environment.
    pub marker: EnvMarker,
}

/// Environment variables, as pairs of a name and a value.
pub type Environment = [(OsString, OsString)];

/// The last value of the variable `name` that is not empty, as a path.
pub fn variable<'a>(environment: &'a Environment, name: &str) -> Option<&'a Path> {
    let found = environment.iter().rfind(|(key, value)| key == name && !value.is_empty());
    found.map(|(_, value)| Path::new(value))
}

/// The absolute folders in `PATH`.
pub fn search_path(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let folders = variable(environment, "PATH").into_iter().flat_map(std::env::split_paths);
    folders.filter(|folder| folder.is_absolute())
}

/// Finds a program on `PATH`. Relative entries are skipped, because they would lead into the
/// project.
pub fn find_program(name: &str, environment: &Environment) -> Option<PathBuf> {
    search_path(environment).map(|folder| folder.join(name)).find(|program| is_program(program))
}

pub fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Whether a program starts with a null byte among its first few, as every format but a script does.
fn is_compiled(program: &Path) -> bool {
    let mut start = [0; 16];
    File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.contains(&0)
}

fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let name = pty::ptsname(&master, Vec::new())?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave =
        rustix::fs::open(std::ffi::OsStr::from_bytes(name.as_bytes()), flags, Mode::empty())?;
    let (ws_col, ws_row) = super::job::FIRST_SIZE;
    let size = rustix::termios::Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
    rustix::termios::tcsetwinsize(&slave, size)?;
    Ok((master, slave))
}
