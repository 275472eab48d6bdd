//! A tiny process that ends Belay's commands if Belay itself is killed.

use std::io::{self, PipeWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::tree::{EnvMarker, ProcessTree};

/// The watchdog's program. It keeps a list of sessions and marker variables, and ends their
/// processes when its input closes. A line of input replaces the list, or adds to the list if the
/// line starts with `+`.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
while read -r line; do
    case $line in
    +*) trees="$trees ${line#+}" ;;
    *) trees=$line ;;
    esac
done
[ -n "$trees" ] || exit
signal() {
    for tree in $trees; do
        case $tree in
        [0-9]*)
            kill "-$1" "-$tree"
            kill "-$1" $(grep -lsE "\) . [0-9]+ [0-9]+ $tree " /proc/[0-9]*/stat | cut -d/ -f3) ;;
        *) kill "-$1" $(grep -lsF "$tree" /proc/[0-9]*/environ | cut -d/ -f3) ;;
        esac
    done
}
signal TERM
sleep 1
signal KILL
"#;

/// A shell that reads a pipe from Belay. The pipe closes however Belay ends, and the shell then
/// ends the processes on its list.
#[derive(Debug)]
pub struct Watchdog(Child);

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.process_group(0).spawn().map(Self)
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }

    /// Makes the command's process add itself to the list before its program runs. If Belay added
    /// the process after starting it, killing Belay in between would leave the process running.
    pub fn expect(
        &self,
        command: &mut tokio::process::Command,
        marker: Option<EnvMarker>,
    ) -> io::Result<()> {
        let pipe = self.0.stdin.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut pipe = PipeWriter::from(pipe.as_fd().try_clone_to_owned()?);
        let marker = marker.map(EnvMarker::name).unwrap_or_default();
        let register = move || writeln!(pipe, "+{} {marker}", std::process::id());
        // SAFETY: the closure takes no lock and allocates nothing, so it is safe between fork and
        // exec.
        unsafe { command.pre_exec(register) };
        Ok(())
    }

    /// Like [`Self::expect`], for a process that cannot add itself, and will have `marker`.
    pub fn expect_marked(&mut self, marker: EnvMarker) {
        self.send(format!("+{}", marker.name()));
    }

    /// Replaces the list of process trees that the watchdog would end.
    pub fn watch(&mut self, trees: impl Iterator<Item = ProcessTree>) {
        let words = |ProcessTree { leader, marker, .. }| {
            [Some(leader.as_raw_pid().to_string()), marker.map(EnvMarker::name)]
        };
        let words: Vec<_> = trees.flat_map(words).flatten().collect();
        self.send(words.join(" "));
    }

    fn send(&mut self, line: String) {
        if let Some(pipe) = &mut self.0.stdin {
            _ = pipe.write_all((line + "\n").as_bytes());
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // `wait` first closes the watchdog's input, which makes the watchdog finish.
        _ = self.0.wait();
    }
}
