//! Running a command in the user's own shell, with their aliases and functions.
//!
//! Only an interactive shell reads the files that define those, so the shell is started with `-i`.
//! Each script here gets the command and its folder as arguments, as start-up files may change folder.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::with_action;

/// Starts the shell with the real output on descriptor 3 and the real input on 4, so that its start-up
/// files print nothing. `$4` and `$5` are the descriptors for its own input and errors, where 6 is none.
///
/// The shell takes the line on 5 when it reaches the command. If it never does, as when a start-up file
/// ends in `exec tmux`, a shell that is not interactive runs the command.
const QUIET_START: &str = r#"exec 3>&1 4<&0 6<>/dev/null 5<<END
unread
END
"$0" -i -c "$1" "$0" "$2" "$3" <&"$4" >/dev/null 2>&"$5" 6>&-
code=$?
read -r _ <&5 && exec "$0" -c "$2" 3>&- 4<&- 5<&- 6>&-
exit $code"#;

/// A shell whose aliases and functions Belay can load.
pub struct UserShell {
    program: PathBuf,
    is_fish: bool,
}

impl UserShell {
    /// The shell at `program`, which is `$SHELL`, if it is bash, zsh or fish.
    pub fn at(program: &Path) -> Option<Self> {
        let name = program.file_name()?.to_str()?;
        (["bash", "zsh", "fish"].contains(&name) && program.is_absolute() && program.is_file())
            .then(|| Self { program: program.to_owned(), is_fish: name == "fish" })
    }

    /// The program and arguments that run `line` in `folder`, and print only what `line` prints.
    pub fn captured(&self, line: &str, folder: &Path) -> Vec<OsString> {
        // fish reads keys and reports a wrong command on its own streams, whatever `eval` redirects.
        let (script, streams) = match self.is_fish {
            true => ("/bin/cat <&5; builtin cd $argv[3]; and eval $argv[2] >&3", ["4", "3"]),
            false => (
                r#"/bin/cat <&5; (builtin cd "$2" && eval "set --; $1") <&4 >&3 2>&3 3>&- 4<&- 5<&-"#,
                ["6", "6"],
            ),
        };
        let mut argv = Vec::from(["/bin/sh", "-c", QUIET_START].map(OsString::from));
        argv.extend([self.program.clone().into(), script.into(), line.into(), folder.into()]);
        argv.extend(streams.map(OsString::from));
        argv
    }

    /// The command that runs `line` on this terminal. A program that Ctrl+Z stops is continued at
    /// once, or it would end with the shell.
    fn on_terminal(&self, line: &str, folder: &Path) -> Command {
        let script = match self.is_fish {
            true => {
                "disown (jobs -p) 2>/dev/null; status job-control full
                builtin cd $argv[3]; and eval $argv[2]; set code $status
                while jobs -q; fg; set code $status; end; exit $code"
            }
            // A job that stops breaks a loop in bash, so this recurses.
            false => {
                r#"belay_wait() { case $1 in 14[5-8]) fg >/dev/null; belay_wait $?;; *) return $1;; esac; }
                (trap 'exit $?' INT; builtin cd "$2" && eval "set --; $1"); belay_wait $?"#
            }
        };
        let mut command = Command::new(&self.program);
        command.args(["-i", "-c", script]).arg(&self.program).arg(line).arg(folder);
        command
    }
}

/// Runs `line` in `folder` on this terminal, and blocks until it ends. If it fails or `pauses`, what
/// it printed stays until the user presses Enter.
pub fn run_on_terminal(line: &str, folder: &Path, pauses: bool) -> Result<()> {
    let shell = std::env::var_os("SHELL").and_then(|program| UserShell::at(program.as_ref()));
    let mut command = match shell {
        Some(shell) => shell.on_terminal(line, folder),
        None => {
            let mut plain = Command::new("/bin/sh");
            plain.args(["-c", "--", line]);
            plain
        }
    };
    let status = command.current_dir(folder).env("PWD", folder).status();
    let status = status.with_context(|| format!("cannot run `{line}` in {}", folder.display()))?;
    return_to_foreground();
    // The user knows why a program that they stopped with Ctrl+C has ended.
    if status.code() == Some(128 + libc::SIGINT) || status.signal() == Some(libc::SIGINT) {
        return Ok(());
    }
    if pauses || !status.success() {
        write!(io::stdout(), "\nPress Enter to return to Belay ")?;
        io::stdout().flush()?;
        io::stdin().lock().skip_until(b'\n')?;
    }
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Takes the terminal back from a shell that has ended without returning it.
fn return_to_foreground() {
    with_action(libc::SIGTTOU, libc::SIG_IGN, || {
        _ = rustix::termios::tcsetpgrp(io::stdin(), rustix::process::getpgrp());
    });
}
