//! `run_command`: nothing waits for a person, nothing is unbounded, nothing is left running.

use belay::protocol::{Answer, Event, Op, ProcessId, ProcessOp, Proposal};
use rustix::process::Signal;
use serde_json::json;

use super::Caller;
use crate::support::call::{read, run};
use crate::support::{
    Driver, Pty, Run, Scratch, Server, Turn, assert_has, assert_lacks, eventually, is_running,
};

/// Starts a grandchild that ignores TERM, and writes its id to `pid`.
const STUBBORN: &str =
    r#"sh -c 'sh -c "trap \"\" TERM HUP; echo \$\$ > pid; exec sleep 600"; true'; true"#;

fn stubborn_pid(scratch: &Scratch) -> String {
    eventually("the command to start", || {
        scratch.has("pid") && scratch.read("pid").ends_with('\n')
    });
    scratch.read("pid")
}

#[test]
fn pagers_editors_and_the_terminal_are_out_of_reach() {
    let scratch = Scratch::new().with("a", "x").committed();
    scratch.git(&["config", "core.pager", "sleep 600"]);
    scratch.git(&["config", "core.editor", "sleep 600"]);
    let commands = ["git -p log", "git commit --allow-empty", "read line < /dev/tty", "cat"];
    let server =
        Server::start(commands.map(run).into_iter().chain([Turn::text("Over.")]).collect());
    let mut pty = Pty::start(scratch.belay_on(&server, &["agent", "--yes", "go"]), 100, 40);
    assert_eq!(pty.exit_code(), Some(0));
    pty.wait_for("✓ Run git -p log")
        .wait_for("✗ Run git commit")
        .wait_for("✗ Run read")
        .wait_for("✓ Run cat");
}

#[test]
fn a_command_starts_as_it_would_from_a_shell() {
    let scratch = Scratch::new().with("bare", "words=(no first line); echo ${words[@]}\n");
    let scratch = scratch.with("stale", "#!/gone/python\n");
    let scratch = scratch.with("bin/ls", "#!/bin/sh\necho the first on the path\n");
    let commands =
        ["chmod +x bare stale bin/ls", "./bare", "ls", "yes | head -n 1", "./stale", "echo \0"];
    let server = Server::start(commands.map(run).into_iter().chain([Turn::text("ok")]).collect());
    let mut belay = scratch.belay_on(&server, &["agent", "go", "--yes", "--json"]);
    let ran = Run::of(belay.env("PATH", "bin:/usr/bin:/bin")).exits(0);
    let outputs = Vec::from_iter(ran.events("tool_result").iter().map(|it| it["output"].clone()));
    // With SIGPIPE ignored, `yes` would complain.
    let wanted = ["no first line", "the first on the path", "y"];
    assert_eq!(outputs[1..4], wanted.map(|it| json!(format!("{it}\n[exit code 0]"))));
    assert_has(&outputs[4].to_string(), "./stale");
    assert_has(&outputs[5].to_string(), "null character");
}

#[test]
fn returns_when_the_shell_exits_and_tells_the_model_when_the_rest_ends() {
    let scratch = Scratch::new();
    let wait = "while [ ! -e stop ]; do sleep 0.05; done; echo goodbye";
    let turns = vec![run(&format!("({wait}) & echo ok")), Turn::text("ok")];
    let mut driver = Driver::yolo(&scratch, turns);
    driver.prompt("go").finish();
    assert_has(&driver.results()[0].output, "ok\n[exit code 0]\n[Something it started still runs");
    scratch.write("stop", "");
    eventually("the model to be told", || {
        driver.server.push(Turn::text("ok"));
        driver.prompt("and?").finish();
        driver.last_request().contains("has ended: exit code 0")
    });
}

#[test]
fn a_command_that_never_ends_streams_and_is_stopped_at_its_time_limit() {
    let scratch = Scratch::new();
    let forever = Turn::call(
        "run_command",
        json!({ "command": "while :; do echo tick; sleep 0.01; done", "timeout": 2 }),
    );
    let mut driver = Driver::yolo(&scratch, vec![forever, Turn::text("ok")]);
    driver.prompt("go").until(|e| {
        matches!(e, Event::ToolOutput { tail, .. } if tail.contains("tick")).then_some(())
    });
    driver.finish();
    assert_has(&driver.results()[0].output, "tick\n[timed out after 2 s]");
}

#[test]
fn stopping_ends_a_grandchild_that_ignores_term() {
    let scratch = Scratch::new();
    let mut driver = Driver::yolo(&scratch, vec![run(STUBBORN)]);
    driver.prompt("go");
    let pid = stubborn_pid(&scratch);
    driver.send(Op::Cancel);
    driver.finish();
    assert!(!is_running(&pid));
}

#[test]
fn a_command_does_not_outlive_a_belay_that_is_killed_as_it_starts() {
    let scratch = Scratch::new();
    let server = Server::start(vec![run("echo $$ >pid; kill -KILL $PPID; exec sleep 600")]);
    let output = scratch.belay_on(&server, &["agent", "--yes", "go"]).output().unwrap();
    assert_eq!(output.status.code(), None);
    eventually("its end", || !is_running(&scratch.read("pid")));
}

#[test]
fn nothing_outlives_its_host_however_that_ends() {
    for signal in [None, Some(Signal::TERM), Some(Signal::KILL)] {
        let scratch = Scratch::new();
        let server = Server::start(vec![run(&format!("({STUBBORN}) &")), Turn::text("Started.")]);
        let mut pty = Pty::start(scratch.belay_on(&server, &["--yes", "go"]), 80, 24);
        pty.wait_for("Started.");
        let pid = stubborn_pid(&scratch);
        match signal {
            Some(signal) => crate::host::signal_host(&scratch.live()[0], signal),
            None => _ = pty.say("/quit").wait_for("still running").send("quit\r"),
        }
        eventually("the command to end", || !is_running(&pid));
    }
}

#[test]
fn a_gigabyte_of_output_leaves_its_start_its_end_and_a_capped_log() {
    let scratch = Scratch::new();
    let flood =
        "echo first; head -c 1073741824 /dev/zero; echo; echo 'error: the last line' >&2; exit 3";
    let commands = [
        flood,
        "yes 漢 | tr -d '\\n' | head -c 10000000",
        r"printf 'a\377\033[2Jb\033]0;t\007\r\nold\rnew'",
    ];
    let server = Server::start(commands.map(run).into_iter().chain([Turn::text("ok")]).collect());
    let results =
        scratch.run_on(&server, &["agent", "--yes", "--json", "go"]).exits(0).events("tool_result");
    let output = |index: usize| results[index]["output"].as_str().unwrap();

    assert!(
        output(0).starts_with("first\n")
            && output(0).ends_with("error: the last line\n[exit code 3]")
    );
    let gap = results[0]["truncated"].as_str().unwrap();
    assert_has(gap, "the first 10 MB are in");
    assert!(!std::path::Path::new(gap.rsplit(' ').next().unwrap()).exists());
    assert!(output(1).len() < 32 << 10 && output(1).starts_with("漢漢"));
    assert_eq!(output(2), "a\u{fffd}b\nnew\n[exit code 0]");
}

#[test]
fn the_model_reads_the_log_of_a_long_output_up_to_its_cap() {
    let scratch = Scratch::new();
    let mut driver = Driver::yolo(&scratch, vec![run("seq 3000000"), Turn::text("ok")]);
    driver.prompt("go").finish();
    let gap = driver.results()[0].truncated.clone().unwrap();
    let log = gap.rsplit(' ').next().unwrap();
    assert_eq!(std::fs::metadata(log).unwrap().len(), 10 << 20);

    let services = driver.services().clone();
    let read = Turn::call("read_file", json!({ "path": log, "offset": 70_000, "limit": 1 }));
    let mut reader =
        Driver::with(&scratch, vec![read, Turn::text("ok")], |it| it.services = services);
    reader.prompt("go").finish();
    assert_eq!(reader.results()[0].output, "70000\t70000");
}

#[test]
fn commands_inherit_no_key_and_results_show_none() {
    const KEY: &str = "dummy-key-0123456789";
    let scratch = Scratch::new().with("notes", format!("key: {KEY}"));
    let server = Server::start(vec![run("env | rev"), read("notes"), Turn::text("ok")]);
    let mut belay = scratch.belay_on(&server, &["agent", "--yes", "--json", "go"]);
    let run = Run::of(belay.env("OPENAI_API_KEY", KEY).env("COPY_OF_IT", KEY)).exits(0);
    let everything = format!("{}{}{}", run.stdout, run.stderr, json!(server.requests()));
    assert_has(&everything, "key: [redacted]");
    assert_has(&everything, "=HTAP");
    assert_lacks(&everything, KEY);
    assert_lacks(&everything, &KEY.chars().rev().collect::<String>());
}

#[test]
fn a_background_process_has_a_terminal_takes_input_and_gives_only_what_is_new() {
    let scratch = Scratch::new();
    let script = "test -t 0 && echo ready; read name; echo hello $name; sleep 600";
    let wait = |pattern| {
        Turn::call("get_command_output", json!({ "id": 1, "pattern": pattern, "timeout": 90 }))
    };
    let turns =
        vec![Turn::call("background_command", json!({ "command": script })), Turn::text("ok")];
    let mut driver = Driver::yolo(&scratch, turns);
    driver.prompt("go").finish();
    driver.send(Op::Process(ProcessId(1), ProcessOp::Input(b"you\r".into())));
    let (stop, look) = ("kill_command", "get_command_output");
    let [stop, look] = [stop, look].map(|name| Turn::call(name, json!({ "id": 1 })));
    [wait("hello you"), stop, look, Turn::text("ok")]
        .into_iter()
        .for_each(|turn| driver.server.push(turn));
    driver.prompt("more").finish();

    let all: String = driver.results().iter().map(|result| &*result.output).collect();
    assert_eq!((all.matches("ready").count(), all.matches("hello you").count()), (1, 1), "{all}");
    eventually("its end", || driver.services().jobs.get(ProcessId(1)).unwrap().ended().is_some());
}

#[test]
fn a_foreground_command_can_be_moved_to_the_background_and_restarted() {
    let scratch = Scratch::new();
    let mut driver =
        Driver::yolo(&scratch, vec![run("echo up | tee -a log; sleep 600"), Turn::text("ok")]);
    driver.prompt("go").until(|event| matches!(event, Event::ToolOutput { .. }).then_some(()));
    driver.send(Op::BackgroundCommand);
    driver.finish();
    assert_has(&driver.results()[0].output, "still runs, as process 1");
    let job = driver.services().jobs.get(ProcessId(1)).unwrap();
    job.resize(20, 2);
    assert_eq!(job.snapshot(ProcessId(1)).unwrap().latest, ["up"]);

    driver.send(Op::Process(ProcessId(1), ProcessOp::Restart));
    eventually("the second run", || scratch.read("log") == "up\nup\n" && job.ended().is_some());
}

#[test]
fn the_users_own_command_is_told_to_the_model_unless_it_names_a_secret() {
    let scratch = Scratch::new().with(".env", "SECRET");
    let mut driver = Driver::new(&scratch, vec![Turn::text("ok")]);
    for command in ["echo $((6 * 7))", "cat .env"] {
        driver.send(Op::Shell { command: command.into(), background: false });
        driver.finish();
    }
    driver.prompt("go").finish();
    assert_has(&driver.last_request(), r"42\n[exit code 0]");
    assert_lacks(&driver.last_request(), "SECRET");
}

#[test]
fn a_command_runs_in_its_workdir_or_is_told_why_not() {
    let scratch = Scratch::new().with("web/a", "").with(".git/x", "");
    std::os::unix::fs::symlink(&scratch.home, scratch.path("out")).unwrap();
    let mut caller = Caller::new(&scratch);
    for tool in ["run_command", "background_command"] {
        let output =
            caller.call(tool, json!({ "command": "touch made-$$ && pwd", "workdir": "web" }));
        let waited = match tool {
            "run_command" => String::new(),
            _ => caller.call("get_command_output", json!({ "id": 1, "timeout": 60 })),
        };
        assert_has(&(output + &waited), "shop/web");
        for (workdir, why) in [
            ("gone", "gone does not exist"),
            ("web/a", "web/a is not a folder"),
            ("..", "outside the project"),
            ("out", "outside the project"),
            (".git", "sensitive"),
        ] {
            assert_has(&caller.error(tool, json!({ "command": "pwd", "workdir": workdir })), why);
        }
    }
}

#[test]
fn the_review_the_saved_rule_hooks_and_rewind_all_know_the_workdir() {
    let scratch = Scratch::new().with("web/a", "old");
    scratch.configure("[[hooks]]\nevent = 'pre-tool'\ncommand = 'cat >> ../seen'");
    let within =
        |workdir| Turn::call("run_command", json!({ "command": "rm a", "workdir": workdir }));
    let mut driver = Driver::new(
        &scratch,
        vec![within("web"), run("cd web && rm a"), within("."), Turn::text("ok")],
    );
    let review = driver.prompt("go").answer(Answer::AcceptAndSave);
    let folder = scratch.path("web").display().to_string();
    assert_eq!(
        review.proposal,
        Proposal::Command { command: "rm a".into(), folder: folder.clone() }
    );
    assert_eq!((&*review.title, &*review.rules[0]), ("Run a command in web", "env -C web rm a"));
    assert_eq!(driver.answer(Answer::REJECT).rules, ["rm a"]);
    driver.finish();
    drop(driver);
    assert_has(scratch.read("../seen").lines().next().unwrap(), &format!(r#""cwd":"{folder}""#));
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!(scratch.read("web/a"), "old");
}

#[test]
fn the_model_is_told_that_a_shells_state_does_not_last() {
    let scratch = Scratch::new().with("sub/a", "");
    let mut caller = Caller::new(&scratch);
    for (line, is_told) in [
        ("cd sub", true),
        ("ls && export A=1;", true),
        (". sub/a", true),
        ("cd sub && ls", false),
        ("(ls; cd sub)", false),
    ] {
        let output = caller.call("run_command", json!({ "command": line }));
        assert_eq!(output.contains("does not last"), is_told, "{line}");
    }
}

#[test]
fn a_working_folder_that_was_deleted_is_named_and_another_can_be_given() {
    let scratch = Scratch::new().with("sub/a", "").committed();
    let elsewhere = Turn::call("run_command", json!({ "command": "pwd", "workdir": ".." }));
    let server = Server::start(vec![run("rm -r ../sub"), run("pwd"), elsewhere, Turn::text("ok")]);
    let mut belay = scratch.belay_on(&server, &["agent", "go", "--yes", "--json"]);
    let results = Run::of(belay.current_dir(scratch.path("sub"))).events("tool_result");
    assert_has(&results[1]["output"].to_string(), "shop/sub no longer exists");
    assert_eq!(results[2]["ok"], true, "{results:?}");
}

#[test]
fn a_pattern_that_was_already_shown_is_not_waited_for_unless_asked_again() {
    let scratch = Scratch::new();
    let mut caller = Caller::new(&scratch);
    let line = "echo built; until test -e go; do sleep 0.02; done; echo built again; sleep 600";
    caller.call("background_command", json!({ "command": line }));
    let wait = |pattern| json!({ "id": 1, "pattern": pattern, "timeout": 600 });
    caller.call("get_command_output", wait("bui"));
    assert_has(&caller.call("get_command_output", wait("^built")), "output that you have seen");
    let driver = caller.start("get_command_output", wait("^built"));
    driver.until(|event| matches!(event, Event::ToolCall { .. }).then_some(()));
    scratch.write("go", "");
    driver.finish();
    assert_has(&driver.results().last().unwrap().output, "built again");
}
