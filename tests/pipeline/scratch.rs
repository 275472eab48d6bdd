//! The scratch folder, and deleting what the conversation has made itself.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use belay::protocol::{Answer, Approval, Event};
use serde_json::json;

use crate::support::call::{edit, read, write};
use crate::support::{Driver, Scratch, Server, Turn, assert_has};

/// Starts an agent that asks before every action, and returns it with the path of its scratch folder.
fn start(scratch: &Scratch) -> (Driver, PathBuf) {
    let driver = Driver::new(scratch, Vec::new());
    let folder = driver.history.project.scratch().unwrap().to_owned();
    (driver, folder)
}

fn begin(driver: &mut Driver, turns: impl IntoIterator<Item = Turn>) -> &mut Driver {
    turns.into_iter().chain([Turn::text("ok")]).for_each(|turn| driver.server.push(turn));
    driver.prompt("go")
}

fn delete(path: &str) -> Turn {
    Turn::call("delete_file", json!({ "path": path }))
}

fn rename(from: &str, to: &str) -> Turn {
    Turn::call("move_file", json!({ "from": from, "to": to }))
}

#[test]
fn file_tools_use_it_with_no_review_and_no_step() {
    // An ignore file above the folder must not hide what is in it.
    let scratch = Scratch::new().committed().with("../home/.ignore", "*");
    let (mut driver, folder) = start(&scratch);
    let file = &format!("{}/deep/try.py", folder.display());
    let turns = [
        write(file, "one\n"),
        edit(file, "one", "two"),
        read("$TMPDIR/deep/try.py"),
        Turn::call("list_files", json!({ "path": folder, "recursive": true })),
        Turn::call("grep_search", json!({ "pattern": "two", "path": folder })),
        Turn::call("run_command", json!({ "command": "ls deep", "workdir": "${TMPDIR}" })),
        delete(file),
    ];
    begin(&mut driver, turns).finish();
    let results = driver.results();
    assert!(results.iter().all(|result| result.is_ok()), "{results:#?}");
    assert_has(&results[2].output, "two");
    results[3..6].iter().for_each(|result| assert_has(&result.output, "try.py"));
    assert!(!driver.events.iter().any(|event| matches!(event, Event::FileChange(_))));
    assert!(driver.history.journal.edited_paths().unwrap().is_empty());
    assert!(!folder.starts_with(&scratch.project));
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn it_opens_no_way_to_anything_else() {
    let scratch =
        Scratch::new().with("app.py", "1\n").with(".env", "A=1").with("../home/diary", "");
    let ((mut driver, folder), (_other, others)) = (start(&scratch), start(&scratch));
    for (name, target) in [("home", &scratch.home), ("shop", &scratch.project)] {
        symlink(target, folder.join(name)).unwrap();
    }
    let path = |name: &str| format!("{}/{name}", folder.display());
    let closed = [
        read(&path("home/diary")),
        read(&path("shop/.env")),
        write(&path("home/new"), ""),
        write(&format!("{}.hosts", folder.display()), "example.com"),
        write(&format!("{}/a", others.display()), ""),
    ];
    begin(&mut driver, closed).finish();
    assert!(driver.results().iter().all(|result| !result.is_ok()), "{:#?}", driver.results());

    let into_project =
        [write(&path("a"), ""), write(&path("shop/new"), ""), rename(&path("a"), "new")];
    begin(&mut driver, into_project).answer(Answer::REJECT);
    driver.answer(Answer::REJECT);
    driver.finish();
    assert!(!scratch.has("new"));
}

#[test]
fn a_move_between_it_and_the_project_can_be_rewound() {
    let scratch = Scratch::new().with("docs/mine", "1");
    let mut driver = Driver::yolo(&scratch, Vec::new());
    let folder = driver.history.project.scratch().unwrap().display().to_string();
    let [draft, away] = ["draft", "away"].map(|name| format!("{folder}/{name}"));
    begin(&mut driver, [write(&draft, "2"), rename(&draft, "new"), rename("docs", &away)]).finish();
    assert!(scratch.has("new") && !scratch.has("docs"));
    drop(driver);
    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!((scratch.has("new"), scratch.read("docs/mine").as_str()), (false, "1"));
}

#[test]
fn no_allow_rule_runs_what_was_written_there_unreviewed() {
    let scratch = Scratch::new();
    scratch.configure("rules.allow = ['sh check.sh']");
    let (mut driver, folder) = start(&scratch);
    symlink(&folder, scratch.path("link")).unwrap();
    let relative = folder.strip_prefix(&scratch.root).unwrap().to_str().unwrap();
    for arguments in [
        json!({ "command": "sh check.sh", "workdir": folder }),
        json!({ "command": format!("cd {} && sh check.sh", folder.display()) }),
        json!({ "command": format!("sh check.sh -p{}/plugin", folder.display()) }),
        json!({ "command": "sh check.sh --plugin=link/a" }),
        json!({ "command": "sh check.sh -kflink/a" }),
        json!({ "command": format!("sh check.sh -f../{relative}/a") }),
        json!({ "command": format!("sh check.sh -C .. -f {}/a", relative.replace('/', "/./")) }),
        json!({ "command": "sh check.sh ../home" }),
    ] {
        let review =
            begin(&mut driver, [Turn::call("run_command", arguments)]).answer(Answer::REJECT);
        assert_eq!(review.rules, [""; 0]);
        driver.finish();
    }
}

#[test]
fn it_lasts_as_long_as_its_conversation() {
    let scratch = Scratch::new();
    let (mut driver, folder) = start(&scratch);
    let file = &format!("{}/notes", folder.display());
    begin(&mut driver, [write(file, "kept")]).finish();
    let id = driver.id.clone();
    drop(driver);

    let server = Server::start(vec![read(file), Turn::text("ok")]);
    let resumed = scratch.run_on(&server, &["agent", "more", "--resume", &id, "--json"]).exits(0);
    assert_has(&resumed.events("tool_result")[0]["output"].to_string(), "kept");
    scratch.run(&["conversations", "delete", &id, "--yes"]).exits(0);
    assert!(!folder.exists());

    let (driver, unused) = start(&scratch);
    drop(driver);
    assert!(!unused.exists());
}

#[test]
fn under_trusted_only_its_own_untouched_files_are_deleted_unasked() {
    let scratch = Scratch::new().with("old", "1\n").with("moved", "1\n");
    let mut driver = Driver::with(&scratch, Vec::new(), |setup| setup.approval = Approval::Trusted);
    let made = ["own", "touched", "twice"].map(|name| write(name, "1\n"));
    let changed = [edit("own", "1", "2"), edit("old", "1", "2"), rename("moved", "renamed")];
    begin(&mut driver, made.into_iter().chain(changed)).finish();
    for name in ["touched", "twice"] {
        scratch.write(name, "1\nmine\n");
    }
    begin(&mut driver, [edit("twice", "1", "2"), delete("own")]).finish();
    assert!(!scratch.has("own"));

    let away = format!("{}/old", driver.history.project.scratch().unwrap().display());
    for turn in
        ["old", "renamed", "touched", "twice"].map(delete).into_iter().chain([rename("old", &away)])
    {
        begin(&mut driver, [turn]).answer(Answer::REJECT);
        driver.finish();
    }
    begin(&mut driver, [write("own", "1\n")]).finish();
    let mut other = Driver::with(&scratch, Vec::new(), |setup| setup.approval = Approval::Trusted);
    begin(&mut other, [delete("own")]).answer(Answer::REJECT);
    other.finish();
}
