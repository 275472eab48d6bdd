//! `belay worktree remove`.

use std::process::Stdio;

use super::{Tree, assert_no_trace, listed, messy};
use crate::support::call::run;
use crate::support::{Server, Turn, assert_has, eventually};

#[test]
fn unlanded_work_is_refused_and_then_kept_and_can_still_land() {
    let scratch = messy();
    let tree = Tree::after(
        &scratch,
        "echo more >>long; git commit -qam More; echo new >src/new; rm untracked; echo x >run.log",
    );
    assert_has(&scratch.run(&["worktree", "remove", &tree.id]).exits(1).stderr, "src/new");
    assert!(tree.has("src/new"));

    let removed = scratch.run(&["worktree", "remove", &tree.id, "--yes"]).exits(0).stdout;
    assert!(!tree.path.exists() && listed(&scratch).is_empty());
    assert_has(&removed, &format!("branch belay/{}", tree.id));
    assert_has(&scratch.git(&["log", "--oneline", &format!("belay/{}", tree.id)]), "More");
    assert!(tree.path.with_file_name("ignored/run.log").is_file());
    assert_has(
        &scratch.run(&["worktree", "list", "--all"]).exits(0).stdout,
        "removed, 3 files to land",
    );

    tree.land(&scratch, &["--yes"]).exits(0);
    assert!(
        scratch.read("long").ends_with("more\n")
            && scratch.has("src/new")
            && !scratch.has("untracked")
    );
    scratch.run(&["worktree", "remove", &tree.id, "--yes", "--purge"]).exits(0);
    assert!(!tree.path.parent().unwrap().exists());
}

#[test]
fn one_that_has_landed_leaves_no_trace_and_its_conversation_goes_on_in_the_project() {
    let scratch = messy();
    Tree::after(&scratch, "touch a").land(&scratch, &["--yes"]).exits(0);
    scratch.run(&["worktree", "remove", "--all"]).exits(0);
    assert_no_trace(&scratch);
    let server = Server::start(vec![run("touch b"), Turn::text("Done.")]);
    scratch.run_on(&server, &["agent", "More", "--yes", "--resume", "latest"]).exits(0);
    assert!(scratch.has("b"));
    for name in ["b", "a"] {
        scratch.run(&["rewind", "--yes"]).exits(0);
        assert!(!scratch.has(name));
    }
}

#[test]
fn one_in_use_and_one_of_the_users_are_never_touched() {
    let scratch = messy();
    scratch.git(&["worktree", "add", "-q", "../theirs"]);
    for name in ["../theirs", "theirs", "..", "."] {
        scratch.run(&["worktree", "remove", name, "--yes"]).exits(1);
    }
    let server = Server::start(vec![run("touch begun; sleep 600")]);
    let id = scratch.run_on(&server, &["agent", "Go", "--yes", "--detach", "-w"]).exits(0).stdout;
    eventually("the command", || listed(&scratch)[0]["unlanded"][0] == "begun");
    let remove = || scratch.run(&["worktree", "remove", "--all", "--yes", "--purge"]);
    assert_has(&remove().exits(1).stderr, "in use");
    scratch.run(&["stop", id.trim()]).exits(0);

    let path = listed(&scratch)[0]["path"].as_str().unwrap().to_owned();
    let mut shell = scratch.command("cat").current_dir(path).stdin(Stdio::piped()).spawn().unwrap();
    if cfg!(target_os = "linux") {
        assert_has(&remove().exits(1).stderr, "(cat)");
    }
    shell.wait().unwrap();
    remove().exits(0);
    assert!(scratch.has("../theirs/long"));
    assert_has(&scratch.git(&["worktree", "list"]), "theirs");
}

#[test]
fn one_whose_folder_was_deleted_is_forgotten() {
    let scratch = messy();
    std::fs::remove_dir_all(Tree::after(&scratch, "touch a").path).unwrap();
    scratch.run(&["worktree", "remove", "latest"]).exits(0);
    assert_no_trace(&scratch);
}

#[test]
fn a_removal_that_fails_loses_nothing_when_it_is_tried_again() {
    let scratch = messy();
    let tree =
        Tree::after(&scratch, "git checkout -q --detach; git commit -qm Mine; echo x >run.log");
    let lock = format!(".git/refs/heads/belay/{}-detached.lock", tree.id);
    scratch.write(&lock, "");
    scratch.run(&["worktree", "remove", "latest", "--yes"]).exits(1);
    std::fs::remove_file(scratch.path(&lock)).unwrap();
    assert_has(
        &scratch.run(&["worktree", "remove", "latest"]).exits(1).stderr,
        "that git ignores: run.log",
    );
    scratch.run(&["worktree", "remove", "latest", "--yes"]).exits(0);
    assert!(tree.path.with_file_name("ignored/run.log").is_file());
    assert_has(&scratch.git(&["log", "--oneline", &format!("belay/{}-detached", tree.id)]), "Mine");
}
