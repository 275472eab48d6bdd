//! `!` commands in the user's own shell, and programs that get the terminal, with the real binary.

use std::os::unix::fs::PermissionsExt;

use crate::support::call::run;
use crate::support::{PATH, Pty, Scratch, Server, Turn, assert_has, assert_lacks, eventually};

/// The workspace of a user whose `shell` reads `start` from the file `name`.
fn open(scratch: &Scratch, server: &Server, shell: &str, name: &str, start: &str) -> Pty {
    let file = scratch.home.join(name);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, start).unwrap();
    let mut belay = scratch.belay_on(server, &["--yes"]);
    belay.env("SHELL", format!("{}/{shell}", *PATH));
    let mut pty = Pty::start(belay, 130, 30);
    pty.wait_for("Describe a task");
    pty
}

/// `start` prints `noise`, leaves the folder, and defines the alias `greet` and the function `twice`.
pub fn aliases_and_functions_work(shell: &str, name: &str, start: &str) {
    let scratch = Scratch::new().with("here", "in the project\n");
    let server = Server::start(vec![run("greet"), Turn::text("Over.")]);
    let mut pty = open(&scratch, &server, shell, name, start);
    pty.say("!greet 'it!s' \"$(twice ab)\"; cat here | tee -a log; missing; exit 3")
        .wait_for("exit code 3");
    pty.wait_for("Describe a task").say("go").wait_for("Over.").wait_for("Describe a task");
    let [told, result] = [0, 1].map(|index| server.requests()[index].to_string());
    assert_has(&told, r":\nhello it!s abab\nin the project\n");
    assert_has(told.split("in the project").last().unwrap(), "missing");
    assert_lacks(&told, "job control");
    assert_eq!(scratch.read("log"), "in the project\n");
    assert_has(&result, "greet: command not found");

    // The program stops itself and its job, as an editor does on Ctrl+Z.
    pty.say("!!sh -c 'kill -TSTP 0; echo back'; twice cd; head -n 1 >typed")
        .wait_for("cdcd")
        .send("by hand\r");
    pty.wait_for("Press Enter").send("\r").wait_for("Describe a task");
    assert_eq!(scratch.read("typed"), "by hand\n");
}

#[test]
fn a_command_runs_as_in_bash_but_the_models_does_not() {
    let start = "case $- in *i*) ;; *) return;; esac
        echo noise; cd /; alias greet='echo hello'; twice() { echo $1$1; }";
    aliases_and_functions_work("bash", ".bashrc", start);
}

#[test]
fn a_command_runs_even_if_the_start_up_file_never_ends_in_it() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![]));
    let mut pty = open(&scratch, &server, "bash", ".bashrc", "read -r answer; exec true");
    pty.say("!echo ran >>proof; exit 4").wait_for("exit code 4");
    assert_eq!(scratch.read("proof"), "ran\n");
}

#[test]
fn a_program_gets_the_terminal_in_mid_turn_and_the_workspace_follows_what_it_did() {
    let scratch = Scratch::new().with("a", "").committed();
    let program =
        "#!/bin/sh\nprintf 'branch? '; read -r name; git switch -qc $name; touch $name.txt";
    scratch.write(".git/lazygit", program);
    std::fs::set_permissions(scratch.path(".git/lazygit"), PermissionsExt::from_mode(0o755))
        .unwrap();
    let server = Server::start(vec![Turn::text("Still thinking about it").stall_after(2)]);
    let mut pty = open(&scratch, &server, "bash", ".bashrc", "");
    pty.say("go").wait_for("Type to steer");
    assert!(pty.say("!.git/lazygit").wait_for("branch?").is_restored());
    pty.send("topic\r").wait_for("topic.txt").wait_for("Type to steer");
    eventually("the new branch", || pty.screen().contents().matches("topic").count() == 2);
    assert!(!pty.is_restored());
}

#[test]
fn what_a_failed_program_printed_stays_until_enter() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![]));
    let mut pty = open(&scratch, &server, "sh", ".profile", "");
    pty.say("!./vim").wait_for("not found").wait_for("Press Enter").send("\r");
    pty.wait_for("`./vim` failed");
}

#[test]
fn the_editor_opens_at_the_viewers_line() {
    let scratch = Scratch::new().with("notes.txt", "one\ntwo\nthree\n");
    let server = Server::start(vec![]);
    let mut belay = scratch.belay_on(&server, &[]);
    belay.env("EDITOR", "echo >opened vim");
    let mut pty = Pty::start(belay, 130, 30);
    pty.wait_for("notes.txt").send("\t\r").wait_for("three").send("jje").wait_for("opened");
    assert_eq!(scratch.read("opened"), format!("vim +3 {}\n", scratch.path("notes.txt").display()));
}
