//! History follows the project, when its folder moves or its root does.

use std::fs;

use belay::protocol::DoneReason;

use super::{command_turn, redo, rewind, turn, user};
use crate::support::call::{edit, run, write};
use crate::support::{Driver, Scratch, Turn, assert_has};

#[test]
fn a_conversation_follows_its_folder_into_a_repository_that_the_agent_made() {
    let mut scratch = Scratch::new().with("pkg/a", "old\n").committed();
    scratch.project.push("pkg");
    turn(&scratch, "first", vec![edit("a", "old", "new")]);
    turn(
        &scratch,
        "second",
        vec![run("git init -q; git add a; git commit -qm First"), write("b", "1")],
    );
    assert_has(&turn(&scratch, "third", vec![write("c", "1")]), "first");

    rewind(&scratch).exits(0);
    rewind(&scratch).exits(0);
    assert_eq!(user(&scratch, "ls -A; cat a"), "a\nnew\n");
    redo(&scratch).exits(0);
    assert_eq!(user(&scratch, "ls -A; git log --format=%s"), ".git\na\nb\nFirst\n");
    rewind(&scratch).exits(0);
    rewind(&scratch).exits(0);
    assert_eq!(user(&scratch, "git status --short"), "");
}

#[test]
fn a_conversation_that_is_open_during_that_goes_on_being_recorded() {
    let mut scratch = Scratch::new().with("pkg/a", "old\n").committed();
    scratch.project.push("pkg");
    let turns = vec![run("git init -q"), Turn::text("ok"), write("b", "1"), Turn::text("ok")];
    let mut driver = Driver::yolo(&scratch, turns);
    driver.prompt("first").finish();
    assert_has(&scratch.run(&["rewind", "--list"]).exits(0).stdout, "first");
    driver.prompt("second").finish();
    rewind(&scratch).exits(0);
    rewind(&scratch).exits(0);
    assert_eq!(user(&scratch, "ls -A"), "a\n");
}

#[test]
fn a_fresh_clone_in_the_old_place_does_not_get_the_history() {
    for (old, is_clone_first) in [("old", true), ("old", false), ("archive/2025/shop", true)] {
        let mut scratch = Scratch::new().with("a", "old\n").committed();
        turn(&scratch, "first", vec![edit("a", "old", "new")]);
        let script = format!(
            "git commit -qam New; cd ..; mkdir -p archive/2025; mv shop {old}; git clone -q {old} shop"
        );
        user(&scratch, &script);
        let check_clone = |scratch: &Scratch| {
            assert_has(&rewind(scratch).exits(1).stderr, "nothing to rewind");
            assert_eq!(scratch.read("a"), "new\n");
        };
        is_clone_first.then(|| check_clone(&scratch));
        let clone = std::mem::replace(&mut scratch.project, scratch.root.join(old));
        assert_has(&turn(&scratch, "second", vec![]), "first");
        rewind(&scratch).exits(0);
        assert_eq!(scratch.read("a"), "old\n");
        scratch.project = clone;
        check_clone(&scratch);
    }
}

#[test]
fn the_files_in_an_archive_are_looked_for_in_the_projects_new_place() {
    for (users, status) in [("true", 0), ("rm dir/a", 1)] {
        let mut scratch = Scratch::new().with("dir/a", "1\n").with("dir/b", "2\n");
        user(&scratch, "git init -q");
        command_turn(&scratch, "tar cf out dir");
        user(&scratch, &format!("{users}; cd ..; mv shop moved"));
        scratch.project = scratch.root.join("moved");
        rewind(&scratch).exits(status);
        assert_eq!(scratch.has("out"), status == 1);
    }
}

#[test]
fn a_project_that_is_put_back_from_a_copy_keeps_its_history() {
    let scratch = Scratch::new();
    command_turn(&scratch, "touch a");
    user(&scratch, "cd ..; cp -R shop backup; rm -r shop; mv backup shop");
    rewind(&scratch).exits(0);
    assert!(!scratch.has("a"));
}

#[test]
fn after_a_rename_an_open_workspace_writes_nothing_at_the_old_place() {
    let mut scratch = Scratch::new();
    let turns = vec![write("a", "1"), Turn::text("ok"), write("b", "1"), Turn::text("ok")];
    let mut driver = Driver::yolo(&scratch, turns);
    driver.prompt("first").finish();
    scratch.run(&["rewind", "--list"]).exits(0);
    let renamed = scratch.root.join("renamed");
    fs::rename(&scratch.project, &renamed).unwrap();
    assert_eq!(driver.prompt("second").finish().reason, DoneReason::Error);
    assert_has(&driver.remarks(), &format!("run `belay --resume` in {}", renamed.display()));
    drop(driver);
    assert!(!scratch.project.exists());

    scratch.project = renamed;
    assert_has(&turn(&scratch, "third", vec![]), "first");
    rewind(&scratch).exits(0);
    assert!(!scratch.has("a"));
}
