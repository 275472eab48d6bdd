//! Whose a change is: the saves that the user makes while a command runs, and what a process writes
//! after its command has returned.

use std::fs::File;
use std::io::Write;
use std::thread;
use std::time::Duration;

use belay::history::journal::Reach;
use belay::pipeline::gate::Effects;
use belay::protocol::{Event, Op};
use serde_json::json;

use super::{messy, rewind, turn, user};
use crate::support::call::{run, write};
use crate::support::{Driver, Run, Scratch, Server, Turn, assert_has, assert_lacks, eventually};

/// A line of shell that waits for [`during`], and writes nothing.
const PAUSE: &str = "read -r _ < ../gate";

/// Runs `command` as a turn, and `meanwhile` while that waits at `../gate`.
fn during(scratch: &Scratch, command: &str, meanwhile: impl FnOnce() + Send) {
    user(scratch, "mkfifo ../gate");
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut gate = File::create(scratch.path("../gate")).unwrap();
            // The command's own writes must not fall into the same moment.
            thread::sleep(Duration::from_millis(400));
            meanwhile();
            thread::sleep(Duration::from_millis(400));
            gate.write_all(b"go\n").unwrap();
        });
        turn(scratch, command, vec![write("agents.txt", "1\n"), run(command)]);
    });
}

/// Saves a file in place, saves one as editors do that rename, and makes a new one.
fn save(scratch: &Scratch) {
    scratch.write("app.py", "one\ntwo\nthree\nmine\n");
    scratch.write("notes/plan.md~", "my better plan\n");
    std::fs::rename(scratch.path("notes/plan.md~"), scratch.path("notes/plan.md")).unwrap();
    scratch.write("ideas/new.txt", "my idea\n");
}

#[track_caller]
fn assert_saves_stay(scratch: &Scratch) {
    let saved = ["app.py", "notes/plan.md", "ideas/new.txt"].map(|name| scratch.read(name));
    assert_eq!(saved, ["one\ntwo\nthree\nmine\n", "my better plan\n", "my idea\n"]);
    assert!(!scratch.has("agents.txt"));
}

#[test]
fn all_that_changes_during_a_command_that_cannot_write_is_the_users() {
    let scratch = messy();
    during(&scratch, "cat ../gate | head -1 2>&1", || {
        save(&scratch);
        user(&scratch, "rm .env.example; chmod 600 dev.sqlite; git commit -qam Mine");
    });
    assert_lacks(&rewind(&scratch).exits(0).stdout, "app.py");
    assert_saves_stay(&scratch);
    assert!(!scratch.has(".env.example"));
    assert_eq!(user(&scratch, "git log -1 --format=%s"), "Mine\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_save_while_a_command_is_not_writing_stays_and_the_commands_own_writes_go() {
    let scratch = messy().with("old.txt", "old\n");
    let script =
        format!("echo 1 > early; echo printed; {PAUSE}; echo 2 >> early; touch late; rm old.txt");
    scratch.write("../work.sh", script);
    during(&scratch, "sh ../work.sh", || {
        save(&scratch);
        user(&scratch, "git commit -qm Mine app.py");
    });
    let shown = rewind(&scratch).exits(0).stdout;
    assert_has(&shown, "leave    app.py  (not written by the command");
    assert_has(&shown, "delete   early\n");
    assert_saves_stay(&scratch);
    assert_eq!(["early", "late", "old.txt"].map(|name| scratch.has(name)), [false, false, true]);
    assert_eq!(user(&scratch, "git log -1 --format=%s"), "Mine\n");
}

#[test]
#[cfg(target_os = "linux")]
fn writes_that_are_easy_to_miss_are_still_the_commands() {
    let scratch = messy().with("../old", "from long ago\n");
    // A file system in memory counts no pages, so there only a binary file is recognised.
    let is_in_memory = rustix::fs::statfs(&scratch.project).unwrap().f_type == libc::TMPFS_MAGIC;
    scratch.write("mapped.bin", if is_in_memory { "01234\0" } else { "01234\n" });
    let map = "import mmap; f = open('mapped.bin', 'r+b'); mmap.mmap(f.fileno(), 0)[:3] = b'abc'";
    let ways = [
        "for n in 1 2 3; do echo line $n; sleep 0.1; done > slow.txt".to_owned(),
        "setsid sh -c 'sleep 0.2; echo by a daemon > daemon.txt' & sleep 0.4".to_owned(),
        "cp -p ../old copied.txt".to_owned(),
        "ln ../old linked.txt".to_owned(),
        "truncate -s 4 app.py".to_owned(),
        "truncate -s 5000 sparse.bin".to_owned(),
        format!("python3 -c \"{map}\""),
    ];
    let before = super::files(&scratch);
    super::script_turn(&scratch, &format!("sleep 0.1\n{}\nsleep 0.1", ways.join("\nsleep 0.1\n")));
    rewind(&scratch).exits(0);
    assert_eq!(super::files(&scratch), before);
}

#[test]
#[cfg(target_os = "linux")]
fn a_test_runner_that_never_stops_writing_is_not_blamed_for_a_source_file() {
    let noise = "(while :; do echo noise noise noise > ../tmp/noise; done) & trap 'kill $!' EXIT";
    let pytest = format!("#!/bin/sh\n{noise}\n{PAUSE}; echo new > golden.txt");
    for (command, stays) in [
        ("../bin/pytest -q", true),
        ("sh -c 'sh ../test.sh'", true),
        ("../bin/pytest --snapshot-update", false),
        ("UPDATE_EXPECT=1 sh ../test.sh", false),
    ] {
        let scratch = messy().with("golden.txt", "old\n").with("../bin/pytest", &pytest);
        user(&scratch, "chmod +x ../bin/pytest; echo '../bin/pytest; true' > ../test.sh");
        during(&scratch, command, || scratch.write("app.py", "mine\n"));
        // On a busy machine the save cannot be told from the runner's writes, and is then asked about.
        let rewound = rewind(&scratch);
        let is_in_doubt =
            stays && rewound.stdout.contains("app.py  (changed by you or by the tests");
        rewound.exits(is_in_doubt.into());
        assert_eq!(scratch.read("app.py") == "mine\n", stays, "{command}");
        assert_eq!(scratch.read("golden.txt"), "old\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_both_wrote_is_left_and_named() {
    let scratch = messy();
    during(&scratch, &format!("echo agent >> app.py; {PAUSE}"), || {
        _ = user(&scratch, "echo mine >> app.py")
    });
    assert_has(&rewind(&scratch).exits(1).stderr, "and then by somebody else");
    assert_has(&scratch.read("app.py"), "mine");
}

/// A command that waits at the gate, and of which nothing can be counted or read.
const OPAQUE: &str = "nohup cat ../gate";

#[test]
fn a_change_that_is_really_in_doubt_is_marked() {
    let scratch = messy();
    during(&scratch, &format!("sleep 0.3; {OPAQUE}; echo 1 > named"), || {
        scratch.write("app.py", "?\n")
    });
    let preview = scratch.run(&["rewind", "--dry-run"]).exits(0).stdout;
    assert_has(&preview, "restore  app.py  (changed while a command ran, so it may be yours)");
    assert_has(&preview, "delete   named\n");
}

#[test]
fn what_is_done_through_another_belay_is_not_this_turns() {
    let scratch = Scratch::new().with("sub/old.txt", "old\n");
    during(&scratch, OPAQUE, || {
        let mut second = Driver::yolo(&scratch, Vec::new());
        second.send(Op::Shell { command: "echo mine > by-hand.txt".into(), background: false });
        second.finish();
        let server =
            Server::start(vec![write("new.txt", "theirs\n"), run("rm old.txt"), Turn::text("ok")]);
        let mut inner = scratch.belay_on(&server, &["agent", "--yes", "go"]);
        Run::of(inner.current_dir(scratch.path("sub"))).exits(0);
    });
    rewind(&scratch).exits(0);
    let found =
        ["by-hand.txt", "sub/new.txt", "sub/old.txt", "agents.txt"].map(|it| scratch.has(it));
    assert_eq!(found, [true, true, false, false]);
}

/// An agent that has started `command` in the background, and has ended its turn.
fn with_process(scratch: &Scratch, command: &str) -> Driver {
    user(scratch, "mkfifo ../gate");
    let start = Turn::call("background_command", json!({ "command": command }));
    let mut driver = Driver::yolo(scratch, vec![start, Turn::text("ok")]);
    driver.prompt("start").finish();
    driver
}

fn open_gate(scratch: &Scratch) {
    std::fs::write(scratch.path("../gate"), "go\n").unwrap();
}

#[test]
fn what_a_background_process_says_it_writes_is_taken_back() {
    for then in ["", "; sleep 600"] {
        let scratch = messy();
        let _driver = with_process(&scratch, &format!("{PAUSE}; echo agent >> app.py{then}"));
        scratch.write("notes/plan.md", "mine\n");
        thread::sleep(Duration::from_millis(200));
        open_gate(&scratch);
        eventually("the write", || scratch.read("app.py").contains("agent"));
        rewind(&scratch).exits(0);
        assert_eq!(
            [scratch.read("app.py"), scratch.read("notes/plan.md")],
            ["one\ntwo\nthree\nfour\n", "mine\n"]
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn what_else_it_may_have_done_is_named() {
    let scratch = messy().with("../later.sh", format!("{PAUSE}; rm app.py"));
    let mut driver = with_process(&scratch, "sh ../later.sh");
    open_gate(&scratch);
    driver.until(|event| matches!(event, Event::FileChange(_)).then_some(()));
    drop(driver);
    assert_has(
        &rewind(&scratch).exits(1).stderr,
        "Left app.py as it is: changed by you or by a process",
    );
    scratch.run(&["rewind", "--yes", "--also", "app.py"]).exits(0);
    assert!(scratch.has("app.py"));
}

#[test]
fn an_edit_by_a_file_tool_is_not_counted_again_for_a_background_process() {
    let scratch = messy();
    let start = Turn::call("background_command", json!({ "command": "sleep 600; rm new.txt" }));
    turn(&scratch, "start", vec![start, write("new.txt", "1\n")]);
    rewind(&scratch).exits(0);
    assert!(!scratch.has("new.txt"));
    assert_has(&rewind(&scratch).exits(1).stderr, "nothing to rewind");
}

#[test]
#[cfg(target_os = "linux")]
fn ignored_files_that_it_destroys_are_named_and_its_log_is_not() {
    let script = format!("{PAUSE}; echo 2 >> data/log; echo 0 > dev.sqlite; rm -r .env notes");
    let scratch = messy().with("data/log", "1\n").with("../later.sh", script);
    let driver = with_process(&scratch, "sh ../later.sh; sleep 600");
    open_gate(&scratch);
    eventually("the removal", || !scratch.has("notes"));
    // Another Belay takes a snapshot first, which must hide nothing.
    let server = Server::start(vec![run("true"), Turn::text("ok")]);
    scratch.run_on(&server, &["agent", "--yes", "other"]).exits(0);
    drop(driver);
    let back = ["rewind", "--yes", "--to", &super::checkpoint(&scratch, Some("start"))];
    let named = scratch.run(&back).exits(1).stderr;
    [".env", "dev.sqlite", "notes/plan.md"].iter().for_each(|name| assert_has(&named, name));
    assert_lacks(&named, "data/log");
    scratch
        .run(&[&back[..], &["--also", "notes", "--also", ".env", "--keep", "dev.sqlite"]].concat())
        .exits(0);
    assert_eq!(
        [scratch.read(".env"), scratch.read("notes/plan.md")],
        ["TOKEN=s3cr3t-value\n", "my plan\n"]
    );
}

#[test]
fn a_write_through_another_name_of_a_source_file_is_the_commands() {
    for link in ["ln -s app.py other", "ln app.py other"] {
        let scratch = messy();
        user(&scratch, link);
        super::command_turn(&scratch, "echo five >> other");
        rewind(&scratch).exits(0);
        assert_eq!(scratch.read("app.py"), "one\ntwo\nthree\nfour\n", "{link}");
    }
}

#[test]
fn a_package_script_counts_as_what_it_runs() {
    let scratch = Scratch::new();
    let reach = |scripts, line| {
        scratch.write("package.json", json!({ "scripts": scripts }).to_string());
        Effects::of(line, &scratch.project, None).into_evidence().reach
    };
    assert_eq!(reach(json!({ "test": "vitest run" }), "npm test -- a.ts"), Reach::NoSources);
    assert_eq!(
        reach(json!({ "test": "npm run unit", "unit": "jest" }), "yarn test"),
        Reach::NoSources
    );
    for (scripts, line) in [
        (json!({ "pretest": "prettier -w .", "test": "jest" }), "npm test"),
        (json!({ "test": "jest -u" }), "pnpm test"),
        (json!({ "test": "npm test" }), "npm run test"),
        (json!({ "test": "jest" }), "npm test -w other"),
        (json!({}), "npm test"),
    ] {
        assert_eq!(reach(scripts, line), Reach::Anything, "{line}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_source_file_that_a_test_runner_may_have_written_is_named() {
    let script = "#!/bin/sh\nsleep 0.1; echo 'X = 2' > app.py; sleep 0.1";
    let scratch = messy().with("../bin/pytest", script);
    user(&scratch, "chmod +x ../bin/pytest");
    super::command_turn(&scratch, "../bin/pytest");
    assert_has(&rewind(&scratch).exits(1).stderr, "by you or by the tests");
}

#[test]
#[cfg(target_os = "linux")]
fn a_source_file_that_is_made_while_tests_write_stays() {
    let noise = "(while :; do seq 1000 >> ../tmp/noise; sleep 0.002; done) & trap 'kill $!' EXIT";
    let scratch = messy().with("../bin/pytest", format!("#!/bin/sh\n{noise}\n{PAUSE}"));
    user(&scratch, "chmod +x ../bin/pytest");
    during(&scratch, "../bin/pytest", || scratch.write("new.py", "mine\n"));
    rewind(&scratch);
    assert_eq!(scratch.read("new.py"), "mine\n");
}

#[test]
fn a_deletion_during_a_long_command_is_marked() {
    let scratch = messy().with("../work.sh", format!("sleep 0.3; {PAUSE}; touch made"));
    during(&scratch, "sh ../work.sh", || _ = user(&scratch, "rm app.py"));
    let preview = scratch.run(&["rewind", "--dry-run"]).exits(0).stdout;
    assert_has(&preview, "app.py  (changed while a command ran, so it may be yours)");
}

#[test]
fn a_save_that_gives_the_watcher_no_event_stays() {
    let saves = ["ln d/a ../link; echo mine >>../link", "ln d/a link; echo mine >>link; rm link"];
    for (save, next) in saves.into_iter().flat_map(|it| [(it, "git add b"), (it, "echo 2 >>d/a")]) {
        let scratch = Scratch::new().with("d/a", "1\n");
        (0..600).for_each(|number| scratch.write(&format!("many/{number}"), ""));
        let scratch = scratch.committed();
        user(&scratch, "mkfifo ../gate");
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut gate = File::create(scratch.path("../gate")).unwrap();
                thread::sleep(Duration::from_millis(400));
                user(&scratch, save);
                thread::sleep(Duration::from_millis(400));
                gate.write_all(b"go\n").unwrap();
            });
            turn(&scratch, "go", vec![run("echo 1 >b"), run(PAUSE), run(next)]);
        });
        rewind(&scratch).exits(0);
        assert_eq!(
            (scratch.read("d/a"), scratch.has("b")),
            ("1\nmine\n".into(), false),
            "{save}; {next}"
        );
    }
}

#[test]
fn a_file_that_is_made_in_a_folder_just_renamed_is_no_last_copy() {
    let scratch = Scratch::new().with("old/a", "1\n");
    let before = super::files(&scratch);
    turn(&scratch, "go", vec![run("mv old new; echo 2 >new/b; touch new/__init__.py")]);
    rewind(&scratch).exits(0);
    assert_eq!(super::files(&scratch), before);
}
