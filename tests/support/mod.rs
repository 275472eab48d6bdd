//! What the tests share.

mod driver;
mod pty;
mod scratch;
mod screen;
pub mod server;
pub mod vim;

use std::time::{Duration, Instant};

pub use self::driver::{Driver, through_json};
pub use self::pty::Pty;
pub use self::scratch::{PATH, Run, Scratch};
pub use self::screen::Screen;
pub use self::server::{Server, Turn};

/// How long a test waits before it calls something hung. It measures nothing.
pub const HANG_TIMEOUT: Duration = Duration::from_secs(90);

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + HANG_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether a process is running, and is not just waiting to be reaped.
pub fn is_running(pid: &str) -> bool {
    let mut ps = std::process::Command::new("ps");
    ps.env_clear().env("PATH", &*scratch::PATH).args(["-o", "stat=", "-p", pid.trim()]);
    ps.output().unwrap().stdout.trim_ascii().first().is_some_and(|&state| state != b'Z')
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} in:\n{text}");
}

/// Turns that make the commonest calls.
pub mod call {
    use serde_json::json;

    use super::Turn;

    pub fn read(path: &str) -> Turn {
        Turn::call("read_file", json!({ "path": path }))
    }

    pub fn write(path: &str, content: &str) -> Turn {
        Turn::call("write_file", json!({ "path": path, "content": content }))
    }

    pub fn edit(path: &str, old: &str, new: &str) -> Turn {
        Turn::call("edit_file", json!({ "path": path, "old_text": old, "new_text": new }))
    }

    pub fn run(command: &str) -> Turn {
        Turn::call("run_command", json!({ "command": command }))
    }
}

/// "line 1" to "line `count`".
pub fn numbered_lines(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}

/// A dummy private key, each of whose eight lines starts with `Zq7Lm`, and then the line `after`.
pub fn with_key(after: &str) -> String {
    let lines = String::from_iter((1..=8).map(|n| format!("Zq7Lm{n}{}\n", "aB3d".repeat(14))));
    let name = "RSA PRIVATE KEY";
    format!("-----BEGIN {name}-----\n{lines}-----END {name}-----\n{after}\n")
}
