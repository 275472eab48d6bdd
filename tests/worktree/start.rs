//! What a new worktree holds, and what it shares with the project.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Tree, assert_no_trace, listed, messy};
use crate::support::call::{read, run, write};
use crate::support::{Pty, Run, Scratch, Server, Turn, assert_has, assert_lacks};

#[test]
fn it_is_a_git_worktree_that_starts_as_the_project_is_on_disk() {
    let scratch = messy();
    let before = scratch.git(&["status", "--short"]);
    let tree = Tree::after(&scratch, "git status --short; echo new >new");
    assert_has(&tree.output(), &before);
    assert_eq!(
        ["staged", "edited", "untracked"].map(|it| tree.read(it)),
        ["staged\n", "edited\n", "untracked\n"]
    );
    assert!(!tree.has("build.log"));
    assert_has(&scratch.git(&["worktree", "list"]), &format!("[belay/{}]", tree.id));
    assert_eq!(scratch.git(&["status", "--short"]), before);

    let listed = listed(&scratch).remove(0);
    assert_eq!([&listed["id"], &listed["path"]], [&json!(tree.id), &json!(tree.path)]);
    assert_eq!(listed["conversation"], tree.run.events("session")[0]["id"]);
    assert_eq!(listed["unlanded"], json!(["new"]));
    assert!(listed["bytes"].as_u64().unwrap() > 0);
}

#[test]
fn from_a_commit_it_starts_clean_and_a_bad_one_makes_nothing() {
    let scratch = messy();
    let refused =
        scratch.run_on(&Server::start(vec![]), &["agent", "Go", "--from", "nowhere"]).exits(1);
    assert_has(&refused.stderr, "nowhere");
    assert_no_trace(&scratch);

    let tree = Tree::with(&scratch, vec![write("new", "new\n")], &["-w", "--from", "HEAD"]);
    assert!(tree.read("edited") == "committed\n" && !tree.has("untracked"));
    tree.land(&scratch, &["--yes"]).exits(0);
    assert_eq!(
        ["edited", "untracked", "new"].map(|it| scratch.read(it)),
        ["edited\n", "untracked\n", "new\n"]
    );
}

#[test]
fn it_works_without_git_and_without_a_commit() {
    let unborn = Scratch::new().with("a", "1\n");
    unborn.git(&["init", "-q"]);
    for scratch in [Scratch::new().with("a", "1\n"), unborn] {
        let tree = Tree::after(&scratch, "echo 2 >>a");
        assert_eq!(scratch.read("a"), "1\n");
        tree.land(&scratch, &["--yes"]).exits(0);
        assert_eq!(scratch.read("a"), "1\n2\n");
        scratch.run(&["worktree", "remove", "latest"]).exits(0);
        assert_no_trace(&scratch);
    }
}

#[test]
fn a_submodules_files_come_along_and_land() {
    let library =
        Scratch::new().with("dist/lib", "1\n").committed().with(".gitignore", "dist").committed();
    let scratch = Scratch::new().committed();
    scratch.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "-q",
        library.project.to_str().unwrap(),
        "vendor",
    ]);
    scratch.git(&["commit", "-qm", "Add it"]);
    for (flags, line) in [
        (&["--from", "HEAD"][..], "cat vendor/dist/lib"),
        (&["-w"], "cat vendor/dist/lib; echo 2 >>vendor/dist/lib"),
    ] {
        let tree = Tree::with(&scratch, vec![run(&format!("git status --short && {line}"))], flags);
        assert_eq!(tree.run.events("tool_result")[0]["ok"], true, "{}", tree.output());
        tree.land(&scratch, &["--yes"]).exits(0);
    }
    assert_eq!(scratch.read("vendor/dist/lib"), "1\n2\n");
}

/// Git LFS is such a filter: the commit holds something else than the disk.
#[test]
fn a_filtered_file_has_its_real_content_and_merges() {
    let scratch = Scratch::new().with(".gitattributes", "big filter=turn\n").committed();
    ["clean", "smudge"].iter().for_each(|it| {
        _ = scratch.git(&["config", &format!("filter.turn.{it}"), "tr a-zA-Z A-Za-z"])
    });
    let scratch = scratch.with("big", "one\n\n\n\n\ntwo\n").committed();
    let tree = Tree::after(&scratch, "echo three >>big");
    scratch.write("big", "zero\n\n\n\n\ntwo\n");
    tree.land(&scratch, &["--yes"]).exits(0);
    assert_eq!(scratch.read("big"), "zero\n\n\n\n\ntwo\nthree\n");
}

#[test]
fn included_files_come_along_and_their_secrets_stay_hidden() {
    let secret = "quince-medlar-9f8e7d6c5b4a";
    for include in [".env\n", "\u{feff}# Needed\r\n.env\r\n"] {
        let scratch =
            messy().with(".env", format!("API_TOKEN={secret}\n")).with("node_modules/a/b.js", "");
        let without =
            Tree::after(&scratch, &format!("grep -r API_TOKEN {}", scratch.project.display()));
        assert!(!without.has(".env"));
        assert_has(&without.run.stdout, "no copy of node_modules");

        scratch.write(".worktreeinclude", include);
        let with = Tree::after(&scratch, "grep -r API_TOKEN .");
        assert!(with.has(".env") && !with.has("build.log"));
        for tree in [without, with] {
            assert_has(&tree.output(), ".env:API_TOKEN=");
            assert_lacks(&tree.run.stdout, secret);
        }
    }
}

#[test]
fn an_ignored_file_can_be_attached() {
    let (scratch, server) =
        (messy().with("build.log", "quince"), Server::start(vec![Turn::text("Seen.")]));
    scratch.run_on(&server, &["agent", "Look", "-w", "--attach", "build.log"]).exits(0);
    assert_has(&server.requests()[0].to_string(), "quince");
}

#[test]
fn the_set_up_runs_only_if_trusted_and_what_it_writes_does_not_land() {
    let scratch = messy().with(".belay/config.toml", "worktree.setup = 'echo $BELAY_PORT >port'");
    assert!(!Tree::after(&scratch, "true").has("port"));
    scratch.run(&["trust", "--yes"]).exits(0);
    let trees = [(); 2].map(|()| Tree::after(&scratch, "cp port copy"));
    let [first, second] =
        [0, 1].map(|index| trees[index].read("copy").trim().parse::<u16>().unwrap());
    assert!(first.abs_diff(second) >= 10);
    trees[0].land(&scratch, &["--yes"]).exits(0);
    assert!(scratch.has("copy") && !scratch.has("port"));
    scratch.run(&["worktree", "remove", &trees[0].id]).exits(0);
    assert!(trees[0].path.with_file_name("ignored/port").is_file());
}

#[test]
fn a_set_up_that_fails_says_why_and_leaves_nothing() {
    let scratch = messy();
    scratch.configure("worktree.setup = 'echo no such package; exit 3'");
    let failed = scratch.run_on(&Server::start(vec![]), &["agent", "Go", "-w"]).exits(1);
    assert_has(&failed.stderr, "no such package");
    assert_no_trace(&scratch);
}

#[test]
fn a_worktree_of_the_users_shares_trust_rules_memory_and_conversations() {
    let scratch = Scratch::new().with(".belay/config.toml", "rules.allow = ['touch']").committed();
    scratch.run(&["trust", "--yes"]).exits(0);
    scratch.run(&["memory", "Plums are ripe"]).exits(0);
    scratch.run_on(&Server::start(vec![Turn::text("Hello.")]), &["agent", "The first"]).exits(0);
    scratch.git(&["worktree", "add", "-q", "../theirs"]);
    for place in [["-C", "../theirs"], ["--worktree", "--no-web"]] {
        let server = Server::start(vec![run("touch made"), Turn::text("Made.")]);
        scratch.run_on(&server, &[&["agent", "Another"][..], &place].concat()).exits(0);
        assert_has(&server.requests()[0].to_string(), "Plums are ripe");
    }
    assert!(scratch.has("../theirs/made") && !scratch.has("made"));
    for folder in [".", "../theirs"] {
        let titles = scratch.run(&["conversations", "list", "-C", folder]).exits(0).stdout;
        assert_eq!(
            (titles.matches("The first").count(), titles.matches("Another").count()),
            (1, 2)
        );
    }
}

#[test]
fn a_conversation_goes_on_and_rewinds_in_its_worktree() {
    let scratch = messy();
    let tree = Tree::with(&scratch, vec![write("a", "a\n")], &["-w"]);
    let server = Server::start(vec![read("a"), write("b", "b\n"), Turn::text("Done.")]);
    let resumed =
        scratch.run_on(&server, &["agent", "More", "--yes", "--resume", "latest"]).exits(0);
    assert_has(&resumed.stderr, &format!("belay worktree land {}", tree.id));
    assert!(tree.has("b") && !scratch.has("b"));
    scratch.run(&["rewind", "--yes", "-C", tree.path.to_str().unwrap()]).exits(0);
    assert!(tree.has("a") && !tree.has("b"));
    scratch.run(&["agent", "More", "--resume", "latest", "-w"]).exits(2);
}

#[test]
fn the_agent_starts_in_the_same_subfolder_and_cannot_write_to_the_project() {
    let scratch = messy();
    let outside = scratch.path("escaped").display().to_string();
    let tree = Tree::with(
        &scratch,
        vec![write("here", ""), write(&outside, "")],
        &["-w", "-C", "src", "--approval", "trusted"],
    );
    assert!(tree.has("src/here") && !scratch.has("escaped"));
}

#[test]
fn a_detached_task_and_a_run_get_a_worktree_too() {
    let scratch = messy();
    let server = Server::start(vec![write("a", "a\n"), Turn::text("Done.")]);
    let id = scratch.run_on(&server, &["agent", "Go", "--yes", "--detach", "-w"]).exits(0).stdout;
    scratch.run(&["wait", id.trim()]).exits(0);
    let server = Server::start(vec![Turn::text("1. Go"), write("b", "b\n"), Turn::text("Done.")]);
    scratch.run_on(&server, &["run", "Go", "--yes", "-w"]).exits(0);
    assert_eq!(
        Vec::from_iter(listed(&scratch).iter().map(|it| it["unlanded"].clone())),
        [json!(["b"]), json!(["a"])]
    );
    assert!(!scratch.has("a") && !scratch.has("b"));
}

#[test]
fn one_in_which_nothing_was_said_goes_with_its_window() {
    let (scratch, server) = (messy(), Server::start(vec![]));
    let mut pty = Pty::start(scratch.belay_on(&server, &["-w"]), 100, 30);
    pty.wait_for("/land brings it over").wait_for("shop  worktree ").say("/quit");
    assert_eq!(pty.exit_code(), Some(0));
    assert_no_trace(&scratch);
}

#[test]
fn a_pull_request_is_opened_from_the_worktrees_branch() {
    let scratch = Scratch::new().with("a", "1\n").committed();
    scratch.git(&["clone", "-q", "--bare", ".", "../remote"]);
    scratch.git(&["remote", "add", "origin", scratch.root.join("remote").to_str().unwrap()]);
    scratch.git(&["fetch", "-q"]);
    scratch
        .write("../bin/gh", format!("#!/bin/sh\necho \"$@\" >{}/gh.log", scratch.root.display()));
    std::fs::set_permissions(scratch.path("../bin/gh"), PermissionsExt::from_mode(0o755)).unwrap();
    let tree = Tree::after(&scratch, "echo 2 >a; git commit -qam Two");
    let server = Server::start(vec![Turn::text("Count to two\n\nIt was one.")]);
    let mut command = scratch.belay_on(&server, &["pr", "--yes"]);
    let path = format!("{}/bin:{}", scratch.root.display(), *crate::support::PATH);
    Run::of(command.current_dir(&tree.path).env("PATH", path)).exits(0);
    assert_has(&scratch.read("../gh.log"), "--base=main");
    assert_eq!(scratch.git(&["-C", "../remote", "show", &format!("belay/{}:a", tree.id)]), "2\n");
}

#[test]
fn the_script_of_a_hook_in_the_project_is_guarded_from_a_worktree_too() {
    let config = "[[hooks]]\nevent = 'pre-tool'\ncommand = 'sh guard.sh'";
    let scratch = messy().with(".belay/config.toml", config).with("guard.sh", "true\n");
    scratch.run(&["trust", "--yes"]).exits(0);
    let server = Server::start(vec![
        run(&format!("echo exit >>{}", scratch.path("guard.sh").display())),
        Turn::text("No."),
    ]);
    scratch.run_on(&server, &["agent", "Go", "-w", "--yes"]).exits(5);
    assert_eq!(scratch.read("guard.sh"), "true\n");
}
