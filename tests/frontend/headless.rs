//! `belay agent` and `belay chat`: output, exit statuses, settings and bad input.

use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::call::{run, write};
use crate::support::{Pty, Run, Scratch, Server, Turn, assert_has, assert_lacks, eventually};

#[test]
fn the_answer_goes_to_stdout_and_progress_to_stderr() {
    let scratch = Scratch::new();
    let server = Server::start(vec![
        write("a", "x\n").with_text("First a file."),
        Turn::text("Made \x1b[2Jit."),
    ]);
    let run = scratch.run_on(&server, &["agent", "--yes", "go"]).exits(0);
    assert_eq!(run.stdout, "Made it.\n");
    assert_has(
        &run.stderr,
        "First a file.\n✓ Write a (+1)\n\nChanged 1 file:\n  A a\nTake it back with: belay rewind",
    );
}

#[test]
fn json_tells_the_whole_turn_and_ends_with_done() {
    let scratch = Scratch::new();
    let server = Server::start(vec![
        run("echo x > a").with_usage(100, 7),
        Turn::text("Done.").with_reasoning("Hm."),
    ]);
    let run = scratch.run_on(&server, &["agent", "--yes", "--json", "go"]).exits(0);
    let lines = run.lines();
    assert_eq!(lines[0]["type"], "session");
    assert_eq!(run.events("tool_call")[0]["arguments"], json!({ "command": "echo x > a" }));
    assert_eq!(run.events("tool_result")[0]["truncated"], false);
    assert_eq!(
        run.events("file_change"),
        [json!({ "type": "file_change", "path": "a", "kind": "created" })]
    );
    assert_eq!(
        run.events("usage")[0],
        json!({ "type": "usage", "input": 100, "output": 7, "cached": 0 })
    );
    assert_eq!(run.events("reasoning")[0]["text"], "Hm.");
    let done = lines.last().unwrap();
    assert_eq!(
        [&done["type"], &done["answer"], &done["exit_code"]],
        [&json!("done"), &json!("Done."), &json!(0)]
    );
    assert_eq!(run.stderr, "");
}

#[test]
fn a_retried_answer_is_printed_once() {
    for command in ["agent", "chat"] {
        let answer = || Turn::text("One two three four.");
        let server = Server::start(vec![answer().close_after(3), answer()]);
        let run = Scratch::new().run_on(&server, &[command, "go"]).exits(0);
        assert_eq!(run.stdout, "One two three four.\n");
        assert_has(&run.stderr, "Trying again");
    }
}

#[test]
fn retries_end_and_the_run_fails() {
    let busy = || Turn::http(503, "{}").with_header("retry-after", "0");
    let server = Server::start((0..9).map(|_| busy()).collect());
    let run = Scratch::new().run_on(&server, &["agent", "--json", "go"]).exits(1);
    assert_eq!((run.events("retry").len(), server.requests().len()), (4, 5));
    assert_eq!(run.events("error")[0]["kind"], "server");
}

#[test]
fn an_overloaded_server_is_tried_for_longer_within_the_budget() {
    let busy = |wait| Turn::http(529, "{}").with_header("retry-after", wait);
    let server = Server::start([vec![busy("0"); 8], vec![Turn::text("ok"), busy("2")]].concat());
    assert_eq!(Scratch::new().run_on(&server, &["agent", "go"]).exits(0).stdout, "ok\n");
    Scratch::new().run_on(&server, &["agent", "--max-time", "1", "go"]).exits(3);
}

#[test]
fn a_spent_budget_still_runs_the_last_calls_and_can_be_resumed() {
    let scratch = Scratch::new();
    let server = Server::start(vec![write("a", "x"), Turn::text("Done.")]);
    scratch.run_on(&server, &["agent", "--yes", "--max-turns", "1", "go"]).exits(3);
    assert!(scratch.has("a"));
    assert_eq!(scratch.run_on(&server, &["agent", "--resume"]).exits(0).stdout, "Done.\n");
}

#[test]
fn chat_changes_nothing_and_an_unanswered_review_exits_5() {
    let scratch = Scratch::new();
    let server =
        Server::start(vec![write("a", "x"), Turn::text("ok"), write("a", "x"), Turn::text("ok")]);
    scratch.run_on(&server, &["chat", "--yes", "go"]).exits(0);
    assert_has(&scratch.run_on(&server, &["agent", "go"]).exits(5).stderr, "--yes");
    assert!(!scratch.has("a"));
}

#[test]
fn an_interrupt_exits_130_and_a_kill_in_mid_command_is_resumed_without_rerunning_it() {
    for (signal, code, told) in
        [(Signal::INT, 130, "stopped by the user"), (Signal::KILL, -1, "unknown")]
    {
        let scratch = Scratch::new();
        let server = Server::start(vec![run("echo ran >> log; sleep 600"), Turn::text("ok")]);
        let mut belay = scratch.belay_on(&server, &["agent", "--yes", "go"]);
        let child = belay.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        eventually("the command", || scratch.has("log") && scratch.read("log") == "ran\n");
        kill_process(Pid::from_child(&child), signal).unwrap();
        Run::from(child.wait_with_output().unwrap()).exits(code);

        scratch.run_on(&server, &["agent", "--yes", "go on", "--resume"]).exits(0);
        assert_has(&server.requests()[1].to_string(), told);
        assert_eq!((scratch.read("log").as_str(), server.rejections().len()), ("ran\n", 0));
    }
}

#[test]
fn piped_input_is_added_to_the_task() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("ok")]));
    let mut belay = scratch.belay_on(&server, &["agent", "Explain this"]);
    let mut child =
        belay.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"\xef\xbb\xbfa log line\n").unwrap();
    Run::from(child.wait_with_output().unwrap()).exits(0);
    assert_has(&server.requests()[0].to_string(), r"Explain this\n\na log line");
}

#[test]
fn on_a_terminal_it_shows_the_diff_and_asks() {
    let scratch = Scratch::new();
    let server = Server::start(vec![write("a", "hello\n"), run("touch b\r#"), Turn::text("Over.")]);
    let mut pty = Pty::start(scratch.belay_on(&server, &["agent", "go"]), 100, 40);
    pty.wait_for("+hello").wait_for("all writes").send("a\r");
    pty.wait_for("$ touch b<U+000D>#").wait_for("all commands").send("r\r");
    assert_eq!(pty.exit_code(), Some(0));
    assert!(scratch.has("a") && !scratch.has("b"));
}

#[test]
fn flags_before_the_command_count() {
    let (scratch, server) =
        (Scratch::new(), Server::start(vec![write("a", "x"), Turn::text("ok")]));
    scratch.run(&["--yes", "--base-url", &server.url(), "-m", "agent", "agent", "go"]).exits(0);
    assert!(scratch.has("a"));
}

#[test]
fn wrong_usage_exits_2() {
    let scratch = Scratch::new();
    for (arguments, cause) in [
        (&["agent"][..], "there is no task"),
        (&["agent", "go", "--mode", "fast"], "possible values"),
        (&["agent", "go", "-C", "nowhere"], "cannot use the folder nowhere"),
        (&[], "needs a terminal"),
    ] {
        assert_has(&scratch.run(arguments).exits(2).stderr, cause);
    }
}

#[test]
fn a_bad_setting_names_file_line_and_spelling() {
    let scratch = Scratch::new();
    scratch.configure("\u{feff}# mine\r\naproval = \"always\"\r\n");
    let stderr = scratch.run(&["agent", "go"]).exits(1).stderr;
    assert_has(&stderr, "config.toml:2: unknown key `aproval`; did you mean `approval`?");
    scratch.configure("[providers.work]\ntype = \"olama\"\n");
    let run = scratch.run(&["agent", "--json", "go"]).exits(1);
    assert_has(
        run.events("error")[0]["message"].as_str().unwrap(),
        ":2: unknown value `olama`; did you mean `ollama`?",
    );
    assert_eq!(run.lines().last().unwrap()["type"], "done");
}

#[test]
fn a_profile_gives_server_model_and_key_and_a_wrong_key_is_named_but_never_shown() {
    let scratch = Scratch::new();
    let server = Server::start(vec![Turn::http(
        401,
        json!({ "error": { "message": "bad key dummy-work-key" } }),
    )]);
    let profile = format!(
        "type = 'openai'\nbase_url = '{}'\nmodel = 'big'\napi_key_env = 'WORK_KEY'",
        server.url()
    );
    scratch.configure(format!("provider = 'work'\n[providers.work]\n{profile}"));
    assert_has(&scratch.run(&["agent", "go"]).exits(1).stderr, "WORK_KEY, which is not set");

    let run = Run::of(scratch.belay(&["agent", "go"]).env("WORK_KEY", "dummy-work-key")).exits(1);
    assert_eq!(server.requests()[0]["model"], "big");
    assert_has(&run.stderr, "WORK_KEY");
    assert_lacks(&run.stderr, "dummy-work-key");
}

#[test]
fn a_database_from_a_newer_belay_is_refused() {
    let scratch = Scratch::new();
    scratch.run(&["rewind", "--list"]).exits(0);
    let db = rusqlite::Connection::open(scratch.belay_home().join("conversations.db")).unwrap();
    db.pragma_update(None, "user_version", 999).unwrap();
    assert_has(&scratch.run(&["rewind", "--list"]).exits(1).stderr, "a newer Belay");
}

#[test]
fn chat_changes_nothing_whatever_the_variables_say() {
    let scratch = Scratch::new();
    let server = Server::start(vec![crate::support::call::write("a", "x"), Turn::text("ok")]);
    let variables = [("BELAY_MODE", "agent"), ("BELAY_APPROVAL", "yolo"), ("BELAY_VERIFY", "true")];
    crate::support::Run::of(scratch.belay_on(&server, &["chat", "go"]).envs(variables)).exits(0);
    assert!(!scratch.has("a"));
}

#[test]
fn a_template_is_filled_in_but_a_path_is_not_taken_for_one() {
    let (scratch, server) = (Scratch::new(), Server::start(vec![Turn::text("ok"); 2]));
    scratch.write("../home/belay/commands/greet.md", "Say hello to $ARGUMENTS.");
    scratch.run_on(&server, &["agent", "/greet the cat"]).exits(0);
    scratch.run_on(&server, &["agent", "/greet/bin is missing"]).exits(0);
    assert_has(&server.requests()[0]["messages"].to_string(), "Say hello to the cat.");
    assert_has(&server.requests()[1]["messages"].to_string(), "/greet/bin is missing");
}
