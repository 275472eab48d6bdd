//! The real binary on a real terminal.

use rustix::process::Signal;

use crate::support::call::{edit, read, run, write};
use crate::support::{
    Pty, Scratch, Server, Turn, assert_has, assert_lacks, eventually, numbered_lines,
};

fn open(scratch: &Scratch, server: &Server, arguments: &[&str]) -> Pty {
    let mut pty = Pty::start(scratch.belay_on(server, arguments), 100, 30);
    pty.wait_for("› ");
    pty
}

#[test]
fn the_main_job_survives_a_kill_and_is_rewound() {
    let scratch = Scratch::new().with("greet.py", "print('hello')\n").committed();
    let server = Server::start(vec![
        edit("greet.py", "hello", "goodbye"),
        run("touch unwanted"),
        Turn::text("Changed the greeting."),
        Turn::text("Still here."),
    ]);
    let mut pty = open(&scratch, &server, &[]);
    pty.say("change the greeting").wait_for("- print('hello')").answer("+ print('goodbye')", "a");
    pty.answer("$ touch unwanted", "r")
        .wait_for("Changed the greeting.")
        .wait_for("Describe a task");
    assert_eq!(
        (scratch.read("greet.py").as_str(), scratch.has("unwanted")),
        ("print('goodbye')\n", false)
    );
    pty.signal(Signal::KILL);
    assert_eq!(pty.exit_code(), None);

    let mut pty = open(&scratch, &server, &["--resume", "latest"]);
    pty.wait_for("Changed the greeting.")
        .say("and now?")
        .wait_for("Still here.")
        .wait_for("2 checkpoints");
    assert_has(&server.requests()[3].to_string(), "The user rejected this");
    pty.say("/rewind")
        .wait_for("before “and now?”")
        .send("k")
        .wait_for("+ print('hello')")
        .send("\r");
    pty.wait_for("Rewound the chat and 1 file").wait_for("› change the greeting");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
    assert_eq!(server.rejections(), [""; 0]);
}

#[test]
fn hunks_are_dropped_in_the_review_and_afterwards() {
    let original = numbered_lines(30);
    let changed = |lines: &[usize]| {
        lines.iter().fold(original.clone(), |text, n| text.replace(&format!("line {n}\n"), "new\n"))
    };
    let scratch = Scratch::new().with("a", &original);
    let server = Server::start(vec![
        read("a"),
        write("a", &changed(&[2, 15, 28])),
        Turn::text("Wrote it."),
        Turn::text("Noted."),
    ]);
    let mut pty = open(&scratch, &server, &["go"]);
    pty.answer("hunk 1/3", " ")
        .wait_for("accept 2 of 3")
        .send("a")
        .wait_for("Wrote it.")
        .wait_for("Describe a task");
    assert_eq!(scratch.read("a"), changed(&[15, 28]));

    pty.say("/diff").wait_for("hunk 1/2").send("d").wait_for("hunk 1/1");
    assert_eq!(scratch.read("a"), changed(&[28]));
    pty.send("c")
        .wait_for("Comment ›")
        .send("why?")
        .wait_for("› why?")
        .send("\r")
        .wait_for("send 1 comment")
        .send("S")
        .wait_for("Noted.");
    let request = server.requests()[3].to_string();
    assert_has(&request, r"a:28 (a removed line, by its old number)\n> line 28\nwhy?");
    assert_has(&request, "the user dropped");
}

#[test]
fn the_terminal_is_restored_on_quit_and_on_signals_and_the_draft_is_kept() {
    for (signal, code) in
        [(None, 0), (Some(Signal::TERM), 143), (Some(Signal::INT), 130), (Some(Signal::HUP), 129)]
    {
        let (scratch, server) = (Scratch::new(), Server::start(vec![]));
        let mut pty = open(&scratch, &server, &[]);
        assert!(!pty.send("half a thought").wait_for("half a thought").is_restored());
        match signal {
            Some(signal) => pty.signal(signal),
            None => _ = pty.send("\x03\x03\x03"),
        }
        assert_eq!(pty.exit_code(), Some(code));
        eventually("the terminal to be restored", || pty.is_restored());
        open(&scratch, &server, &[])
            .send(if signal.is_none() { "\x1b[A" } else { "" })
            .wait_for("half a thought");
    }
}

#[test]
fn the_terminal_is_restored_while_suspended() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![]));
    let mut pty = open(&scratch, &server, &[]);
    pty.send("draft").wait_for("draft");
    for by_key in [true, false] {
        if by_key {
            _ = pty.send("\x1a")
        } else {
            pty.signal(Signal::TSTP)
        }
        eventually("the terminal to be restored", || pty.is_restored());
        let state = || {
            crate::support::Run::of(scratch.command("ps").args(["-o", "stat=", "-p", &pty.pid()]))
                .stdout
        };
        eventually("the process to stop", || state().trim().starts_with('T'));
        pty.signal(Signal::CONT);
        assert!(!pty.wait_for("› draft").is_restored());
    }
    pty.send("!").wait_for("draft!");
}

/// The test binary runs itself on a terminal, and there it panics.
#[test]
fn the_terminal_is_restored_on_a_panic() {
    if std::env::var_os("PANIC_ON_THE_FULL_SCREEN").is_some() {
        std::mem::forget(belay::frontend::tui::Terminal::enter().unwrap());
        panic!("on purpose");
    }
    let scratch = Scratch::new();
    let mut command = scratch.command(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        "--nocapture",
        "frontend::terminal::the_terminal_is_restored_on_a_panic",
    ]);
    command.env("PANIC_ON_THE_FULL_SCREEN", "1");
    let mut pty = Pty::start(command, 80, 40);
    assert_eq!(pty.exit_code(), Some(101));
    assert!(pty.wait_for("on purpose").is_restored() && pty.raw().contains("\x1b[?1049h"));
}

#[test]
fn no_control_sequence_from_a_model_or_a_file_reaches_the_terminal() {
    const EVIL: &str = "\x1b]52;c;aGk=\x07";
    let scratch = Scratch::new();
    let reply = write(&format!("a{EVIL}"), EVIL)
        .with_text(format!("x{EVIL} &#27;]52;"))
        .with_reasoning(EVIL);
    let server = Server::start(vec![reply, run("cat a*"), Turn::text("Over.")]);
    let mut pty = open(&scratch, &server, &["go"]);
    pty.answer("+ <U+001B>]52", "a")
        .answer("$ cat a*", "a")
        .wait_for("Over.")
        .wait_for("Describe a task");
    pty.send("\x0f").say("/diff").wait_for("hunk 1/1");
    assert_lacks(&pty.raw(), "\x1b]52");
}

#[test]
fn the_editor_gets_the_terminal_and_gives_it_back() {
    let scratch = Scratch::new();
    let server = Server::start(vec![write("a", "theirs\n"), Turn::text("Over.")]);
    let mut belay = scratch.belay_on(&server, &["go"]);
    belay.env("EDITOR", "printf 'type: '; head -n 1 >");
    let mut pty = Pty::start(belay, 100, 30);
    pty.answer("+ theirs", "e")
        .wait_for("type:")
        .send("mine\r")
        .answer("+ mine", "a")
        .wait_for("Over.");
    assert_eq!(scratch.read("a"), "mine\n");
    assert_has(
        &server.requests()[1].to_string(),
        r"What was really written:\n@@ -0,0 +1,1 @@\n+mine",
    );
}

#[test]
fn the_demo_fixes_its_tests_goes_on_to_a_race_and_leaves_nothing_behind() {
    let scratch = Scratch::new();
    let mut pty = Pty::start(scratch.belay(&["demo"]), 120, 40);
    pty.wait_for("The model is a script")
        .send("\r")
        .answer("$ sh test.sh", "A")
        .answer("hunk 2/2", "a");
    pty.wait_for("All four tests pass.")
        .wait_for("press Enter for /race")
        .send("\r")
        .answer(": Edit discount.sh", "A");
    pty.wait_for("a land 3 careful").wait_for("changed tests").wait_for("✗ check failed");
    std::thread::sleep(belay::frontend::tui::GRACE);
    pty.send("a").wait_for("Landed 1 file").wait_for("Describe a task").say("/quit");
    assert_eq!(pty.exit_code(), Some(0));
    assert!(
        !scratch.belay_home().exists()
            && scratch.root.join("tmp").read_dir().unwrap().next().is_none()
    );
}

#[test]
fn a_light_background_is_heeded_when_the_terminal_answers_and_no_color_always() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![write("a", "x\n")]));
    let mut pty = open(&scratch, &server, &[]);
    let colour = |pty: &Pty| pty.screen().cell(0, 1).unwrap().fgcolor();
    let dark = colour(&pty);
    eventually("the question", || pty.raw().contains("\x1b]11;?"));
    pty.send("\x1b]11;rgb:ffff/ffff/ffff\x07ok").wait_for("› ok");
    assert_ne!(colour(&pty), dark);

    let mut belay = scratch.belay_on(&server, &["go"]);
    belay.env("NO_COLOR", "1");
    assert_lacks(&Pty::start(belay, 100, 30).wait_for("+ x").raw(), "38;");
}

#[test]
fn a_new_line_is_entered_with_or_without_the_kitty_protocol() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("Over.")]));
    let mut pty = open(&scratch, &server, &[]);
    pty.wait_for("ctrl+j new line").send("a\x1b[13;2ub\nc\x1b\rd").wait_for("  d").send("\r");
    pty.wait_for("Over.");
    assert_has(&server.requests()[0].to_string(), r"a\nb\nc\nd");
}

#[test]
fn the_tree_is_live_and_a_key_redraws_only_its_cell() {
    let (scratch, server) = (Scratch::new().with("first", ""), Server::start(vec![]));
    let mut pty = open(&scratch, &server, &[]);
    pty.send("\t").wait_for("first");
    scratch.write("second", "");
    let before = pty.wait_for("second").send("a").wait_for("› a").raw().len();
    let raw = pty.send("b").wait_for("› ab").raw();
    assert_has(raw.split_at(before).1, "\x1b[?2026h");
    assert_lacks(raw.split_at(before).1, "belay");
}

#[test]
fn plain_mode_only_adds_labelled_lines_and_has_every_action() {
    for (arguments, term) in [(&["--plain"][..], "xterm"), (&[], "dumb")] {
        let scratch = Scratch::new();
        let server = Server::start(vec![write("a", "x\n"), Turn::text("Wrote it.")]);
        let mut belay = scratch.belay_on(&server, arguments);
        belay.env("TERM", term).env("NO_COLOR", "1");
        let mut pty = Pty::start(belay, 100, 90);
        pty.wait_for("Mode: agent").send("go\r").wait_for("[r]eject").send("a\r");
        pty.wait_for("Created: a").wait_for("Belay: Wrote it.\nReady.");
        pty.send("/rewind\r").wait_for("1: before go").send("/rewind 1\r").wait_for("Go ahead?");
        pty.send("y\r").wait_for("Not sent: go");
        assert!(!scratch.has("a"));
        pty.send("!sleep 600 &\r").wait_for("[process 1").send("/quit\r").wait_for("still running");
        assert_eq!(pty.send("s\r").exit_code(), Some(0));
        let raw = pty.raw();
        assert!(
            !raw.contains(['│', '─', '✓']) && raw.contains('\x07') && !raw.contains('\x1b'),
            "{raw}"
        );
    }
}

#[test]
fn in_plain_mode_a_pasted_cell_does_not_run_though_its_last_line_is_unfinished() {
    let scratch = Scratch::new().with("data", "x");
    let server = Server::start(vec![Turn::text("Heard you.")]);
    let mut pty = Pty::start(scratch.belay_on(&server, &["--plain"]), 100, 90);
    pty.wait_for("Mode: agent").send("!rm data\rwhy does this fail?").wait_for("Heard you.");
    assert_has(&server.requests()[0].to_string(), r"!rm data\nwhy does this fail?");
    assert!(scratch.has("data"));
}

#[test]
fn in_plain_mode_a_paste_is_no_answer_and_a_stopped_review_takes_no_line() {
    let scratch = Scratch::new();
    let server = Server::start(vec![write("a", "x\n"), Turn::text("Heard you.")]);
    let mut pty = Pty::start(scratch.belay_on(&server, &["--plain"]), 100, 90);
    pty.wait_for("Mode: agent").send("go\r").wait_for("[r]eject");
    pty.send("a\rpasted\r").wait_for("answered this.\n[a]ccept").send("\x03");
    pty.wait_for("Not sent: a\npasted").wait_for("Stopped. Ready.");
    pty.send("next\r").wait_for("Heard you.");
    assert!(!scratch.has("a"));
}

#[test]
fn a_draft_survives_a_kill_and_another_window() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![]));
    let mut other = open(&scratch, &server, &[]);
    other.wait_for("Describe a task");
    let mut pty = open(&scratch, &server, &[]);
    pty.send("half a thought").wait_for("half a thought");
    let store = belay::history::conversation::Store::open(&scratch.belay_home()).unwrap();
    let stored = || store.workspace::<serde_json::Value>(&scratch.project).unwrap();
    eventually("the draft to be stored", || stored()["draft"] == "half a thought");
    pty.signal(Signal::KILL);
    other.signal(Signal::TERM);
    other.exit_code();
    open(&scratch, &server, &[]).wait_for("half a thought");
}

#[test]
fn plain_mode_takes_a_reply_hunk_by_hunk() {
    let old = crate::support::numbered_lines(30);
    let scratch = Scratch::new().with("a.txt", &old);
    let edits = [("line 2\n", "two\n"), ("line 29", "last")]
        .map(|(old, new)| serde_json::json!({ "old_text": old, "new_text": new }));
    let reply = Turn::call("edit_file", serde_json::json!({ "path": "a.txt", "edits": edits }))
        .and_call("write_file", serde_json::json!({ "path": "b.txt", "content": "b" }));
    let server = Server::start(vec![reply, Turn::text("All set.")]);
    let mut pty = Pty::start(scratch.belay_on(&server, &["--plain", "go"]), 100, 100);
    pty.wait_for("pick [h]unks").send("h\r").wait_for("1 of 2: Edit a.txt, hunk 1 of 2");
    for (last_line, key) in [(" line 5", "n\r"), (" line 30", "y\r"), ("[no newline]", "n\r")] {
        pty.wait_for(&format!("{last_line}\nKeep it?")).send(key);
    }
    pty.wait_for("All set.");
    assert_eq!(scratch.read("a.txt"), old.replace("line 29", "last"));
    assert!(!scratch.has("b.txt"));
}

#[test]
fn keys_and_pastes_arrive_as_other_layouts_and_tmux_send_them() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("Over.")]));
    let mut pty = open(&scratch, &server, &[]);
    pty.send("draft\x1b[3649::99;5u").wait_for("Draft cleared");
    pty.send("\x1b").wait_for("Press esc again");
    pty.send("\x1b[200~one\x1b[106;5utwo\x1b[27;5;105~three\x1b[201~\r").wait_for("Over.");
    assert_has(&server.requests()[0].to_string(), r"one\ntwo\tthree");
}
