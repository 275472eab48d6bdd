//! A tiny process that ends Belay's commands if Belay itself is killed.

use std::io::{self, PipeWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::tree::{EnvMarker, ProcessTree};

/// Keeps a list of process groups and badges, and acts on it when the pipe closes. A line replaces
/// the list, or after a `+` adds to it.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
while read -r line; do
    case $line in
    +*) families="$families ${line#+}" ;;
    *) families=$line ;;
    esac
done
[ -n "$families" ] || exit
signal() {
    for family in $families; do
        case $family in
        [0-9]*) kill "-$1" "-$family" ;;
        *) kill "-$1" $(grep -lsF "$family" /proc/[0-9]*/environ | cut -d/ -f3) ;;
        esac
    done
}
signal TERM
sleep 1
signal KILL
"#;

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

    /// Makes the command's process add itself to the list before its program runs. If that were
    /// left to Belay, a kill just after the start would leave it running.
    pub fn expect(
        &self,
        command: &mut tokio::process::Command,
        marker: Option<EnvMarker>,
    ) -> io::Result<()> {
        let pipe = self.0.stdin.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        let mut pipe = PipeWriter::from(pipe.as_fd().try_clone_to_owned()?);
        let marker = marker.map(EnvMarker::name).unwrap_or_default();
        let enlist = move || writeln!(pipe, "+{} {marker}", std::process::id());
        // SAFETY: it takes no lock and allocates nothing, so it is safe between fork and exec.
        unsafe { command.pre_exec(enlist) };
        Ok(())
    }

    /// Replaces the list of what to end.
    pub fn watch(&mut self, families: impl Iterator<Item = ProcessTree>) {
        let words = |ProcessTree { leader, marker }| {
            [Some(leader.as_raw_pid().to_string()), marker.map(EnvMarker::name)]
        };
        let words: Vec<_> = families.flat_map(words).flatten().collect();
        if let Some(pipe) = &mut self.0.stdin {
            _ = pipe.write_all((words.join(" ") + "\n").as_bytes());
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Waiting closes its input first.
        _ = self.0.wait();
    }
}
