//! The workspace inside a real tmux: keys, pastes, resizing and copying.

use crate::support::call::write;
use crate::support::{Run, Scratch, Server, Turn, eventually};

/// A tmux server of the test's own.
struct Tmux<'a>(&'a Scratch);

impl Tmux<'_> {
    fn run(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        Run::of(
            tmux.args(["-u", "-f", "/dev/null", "-S"])
                .arg(self.0.root.join("tmux"))
                .args(arguments),
        )
        .stdout
    }

    #[track_caller]
    fn wait_for(&self, text: &str) {
        eventually(text, || self.run(&["capture-pane", "-p"]).contains(text));
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn keys_pastes_and_resizing_work_inside_tmux() {
    let (scratch, server) =
        (Scratch::new(), Server::start(vec![write("a", "x\n"), Turn::text("Wrote it.")]));
    let tmux = Tmux(&scratch);
    tmux.run(&[
        "new-session",
        "-d",
        env!("CARGO_BIN_EXE_belay"),
        "--yes",
        "-m",
        "m",
        "--base-url",
        &server.url(),
    ]);
    tmux.wait_for("Describe a task");
    tmux.run(&["set-buffer", "one\ntwo", ";", "paste-buffer", "-p"]);
    tmux.wait_for("  two");
    assert_eq!(server.requests().len(), 0);
    tmux.run(&["send-keys", "Enter", ";", "resize-window", "-x", "140", "-y", "30"]);
    tmux.wait_for("─ Changes 1 ─");
    tmux.wait_for("Describe a task");
    tmux.run(&["send-keys", "BTab"]);
    tmux.wait_for("ASK");
    // Two quick presses reach a program as one read.
    tmux.run(&["send-keys", "Escape", "Escape"]);
    tmux.wait_for("Timeline");
}

#[test]
#[ignore = "needs tmux"]
fn with_no_clipboard_a_copy_goes_to_the_tmux_buffer_and_says_so() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("Some **words**.")]));
    let tmux = Tmux(&scratch);
    let belay = env!("CARGO_BIN_EXE_belay");
    // Over SSH the machine's own clipboard is left alone.
    let start = ["new-session", "-d", "env", "SSH_CONNECTION=test", belay, "go", "-m", "m"];
    tmux.run(&[&start[..], &["--base-url", &server.url()]].concat());
    tmux.wait_for("Some words.");
    tmux.run(&["send-keys", "M-c", "Enter"]);
    tmux.wait_for("Put 1 line in tmux's buffer");
    assert_eq!(tmux.run(&["show-buffer"]), "Some **words**.");
}
