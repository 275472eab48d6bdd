//! A tiny process that ends Belay's commands if Belay itself is killed.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::family::Family;

/// Remembers the last line it read, and acts on it when the pipe closes.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
while read -r line; do groups=$line; done
[ -n "$groups" ] || exit
for group in $groups; do kill -TERM "-$group"; done
sleep 1
for group in $groups; do kill -KILL "-$group"; done
"#;

#[derive(Debug)]
pub struct Guardian(Child);

impl Guardian {
    pub fn start() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.process_group(0).spawn().map(Self)
    }

    /// Replaces the list of what to end.
    pub fn watch(&mut self, families: impl Iterator<Item = Family>) {
        let groups: Vec<_> = families.map(|family| family.0.as_raw_pid().to_string()).collect();
        if let Some(pipe) = &mut self.0.stdin {
            _ = pipe.write_all((groups.join(" ") + "\n").as_bytes());
        }
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        // Waiting closes its input first.
        _ = self.0.wait();
    }
}
