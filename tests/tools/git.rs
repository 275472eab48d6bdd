//! The git tools, on real repositories.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Caller, trusted};
use crate::support::{Scratch, assert_has, assert_lacks, numbered_lines, with_key};

fn commit(scratch: &Scratch, message: &str) {
    scratch.git(&["add", "-A"]);
    scratch.git(&["commit", "-qm", message]);
}

fn two_commits() -> Scratch {
    let scratch = Scratch::new().with("a/é.txt", "one\ntwo\n").with("b/b.txt", "b\n").committed();
    scratch.write("a/é.txt", "one\n2\n");
    commit(&scratch, "Use a digit");
    scratch
}

/// Gives the file a new time, so that git must look at its content.
fn touch(scratch: &Scratch, path: &str) {
    let file = fs::File::options().write(true).open(scratch.path(path)).unwrap();
    file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1000)).unwrap();
}

#[test]
fn the_five_tools_read_a_repository_and_leave_it_as_it_was() {
    let scratch = two_commits();
    scratch.git(&["mv", "b/b.txt", "b/c.txt"]);
    touch(&scratch, "b/c.txt");
    let scratch = scratch.with("a/é.txt", "one\n2\nthree\n").with("new/n", "");
    let index = fs::read(scratch.path(".git/index")).unwrap();
    let mut agent = Caller::new(&scratch);
    let status = agent.call("git_status", json!({}));
    assert_eq!(status, "## main\n M a/é.txt\nR  b/b.txt -> b/c.txt\n?? new/");
    let diff = agent.call("git_diff", json!({}));
    assert!(diff.starts_with("a/é.txt (+1 -0)\n\ndiff") && diff.ends_with("\n+three"), "{diff}");
    assert_has(&agent.call("git_diff", json!({ "staged": true })), "b/b.txt -> b/c.txt (+0 -0)");
    assert_has(&agent.call("git_diff", json!({ "revision": "HEAD~..HEAD" })), "-two\n+2");
    assert_has(&agent.call("git_log", json!({})), "test: (HEAD -> main) Use a digit\n");
    assert_lacks(&agent.call("git_log", json!({ "path": "b" })), "digit");
    let shown = agent.call("git_show", json!({}));
    assert_has(&shown, "Use a digit\n\na/é.txt (+1 -1)");
    assert_eq!(agent.call("git_show", json!({ "revision": "HEAD~:a/é.txt" })), "one\ntwo");
    let blame = agent.call("git_blame", json!({ "path": "a/é.txt", "offset": 2 }));
    assert!(blame.ends_with(" test: Use a digit\n2\t2\nNot committed\n3\tthree"), "{blame}");
    assert_eq!(fs::read(scratch.path(".git/index")).unwrap(), index);
}

#[test]
fn no_route_prints_a_sensitive_file() {
    let scratch =
        Scratch::new().with(".env", "marker\n").with("k/.ssh/c", "marker 1\n").committed();
    let blob = scratch.git(&["rev-parse", "HEAD:.env"]);
    scratch.git(&["mv", ".env", "plain"]);
    scratch.write("k/.ssh/c", "marker 2\n");
    scratch.write("open", "visible\n");
    commit(&scratch, "Move");
    scratch.write("k/.ssh/c", "marker 3\n");
    let mut agent = Caller::new(&scratch);
    assert_has(&agent.call("git_show", json!({})), "+visible");
    assert_has(&agent.call("git_diff", json!({})), "k/.ssh/c (sensitive, not shown)");
    let renamed = agent.call("git_diff", json!({ "revision": "HEAD~", "path": "plain" }));
    assert_has(&renamed, "plain (sensitive, not shown)");
    for (tool, arguments) in [
        ("git_show", json!({ "path": "plain" })),
        ("git_diff", json!({ "path": "k" })),
        ("git_diff", json!({ "path": "*" })),
        ("git_diff", json!({ "revision": "HEAD~" })),
        ("git_diff", json!({ "revision": "HEAD~:k/.ssh..HEAD:k/.ssh" })),
        ("git_diff", json!({ "revision": "--output=written" })),
        ("git_show", json!({ "revision": "HEAD~" })),
        ("git_show", json!({ "revision": "HEAD~:.env" })),
        ("git_show", json!({ "revision": ":k/.ssh/c" })),
        ("git_show", json!({ "revision": blob.trim() })),
        ("git_log", json!({ "revision": "-p" })),
        ("git_blame", json!({ "path": "k/.ssh/c" })),
    ] {
        agent.result(tool, arguments);
    }
    agent.0.results().iter().for_each(|result| assert_lacks(&result.output, "marker"));
    assert!(!scratch.has("written"));
}

#[test]
fn no_program_that_the_repository_names_is_run() {
    let scratch = two_commits().with(".gitattributes", "*.txt diff=own filter=own\n");
    let program = scratch.root.join("program");
    fs::write(&program, "#!/bin/sh\ntouch \"$0.ran\"\n").unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let keys = "core.pager core.fsmonitor diff.external diff.own.command diff.own.textconv \
        filter.own.clean filter.own.process";
    keys.split(' ').for_each(|key| _ = scratch.git(&["config", key, program.to_str().unwrap()]));
    scratch.git(&["config", "filter.own.required", "true"]);
    scratch.write("a/é.txt", "one\n3\n");
    let mut agent = Caller::new(&scratch);
    for tool in ["git_status", "git_diff", "git_log", "git_show", "git_blame"] {
        agent.call(tool, json!({ "path": "a/é.txt" }));
    }
    assert!(!scratch.root.join("program.ran").exists());
}

#[test]
fn a_filtered_file_is_not_taken_for_changed() {
    let scratch = Scratch::new().committed().with(".gitattributes", "big filter=store\n");
    scratch.git(&["config", "--global", "filter.store.clean", "git hash-object --stdin"]);
    scratch.write("big", "content\n");
    commit(&scratch, "Add");
    touch(&scratch, "big");
    let mut agent = Caller::new(&scratch);
    assert_eq!(agent.call("git_status", json!({})), "## main\nNothing has changed.");
    assert_eq!(agent.call("git_diff", json!({})), "No differences.");

    scratch.git(&["config", "--global", "--unset", "filter.store.clean"]);
    scratch.git(&["config", "filter.store.clean", "git hash-object --stdin"]);
    let mut agent = Caller::configured(&scratch, trusted(""));
    assert_has(&agent.call("git_status", json!({})), "Nothing has changed.");
}

#[test]
fn sparse_shallow_and_linked_checkouts_are_read_rightly() {
    let mut scratch = two_commits();
    let url = format!("file://{}", scratch.project.display());
    scratch.git(&["clone", "-q", "--depth=1", &url, "../shallow"]);
    scratch.git(&["worktree", "add", "-qb", "side", "../linked", "HEAD~"]);
    scratch.git(&["sparse-checkout", "set", "--sparse-index", "a"]);
    let mut agent = Caller::new(&scratch);
    assert_has(&agent.call("git_status", json!({})), "Nothing has changed.");
    assert_eq!(agent.call("git_show", json!({ "revision": "HEAD:b/b.txt" })), "b");

    scratch.project = scratch.root.join("linked");
    scratch.write("b/b.txt", "c\n");
    assert_eq!(Caller::new(&scratch).call("git_status", json!({})), "## side\n M b/b.txt");

    scratch.project = scratch.root.join("shallow");
    let mut agent = Caller::new(&scratch);
    for tool in ["git_log", "git_show", "git_blame"] {
        assert_has(&agent.call(tool, json!({ "path": "b/b.txt" })), "shallow clone");
    }
    assert_has(&agent.error("git_diff", json!({ "revision": "HEAD~" })), "shallow clone");
}

#[test]
fn a_repository_without_commits_is_no_error() {
    let scratch = Scratch::new().with("a", "a\n");
    scratch.git(&["init", "-qb", "main"]);
    scratch.git(&["add", "a"]);
    let mut agent = Caller::new(&scratch);
    assert_eq!(agent.call("git_log", json!({})), "No commits yet.");
    assert_has(&agent.call("git_diff", json!({ "staged": true })), "\n+a");
}

#[test]
fn long_answers_are_cut_and_say_how_to_go_on() {
    let scratch = two_commits().with("long", numbered_lines(30_000));
    commit(&scratch, "Add");
    (0..300).for_each(|n| scratch.write(&format!("{n:0200}"), ""));
    for (tool, arguments, advice) in [
        ("git_status", json!({}), "300 changes"),
        ("git_diff", json!({ "revision": "HEAD~" }), "Give a path"),
        ("git_show", json!({}), "Give a path"),
        ("git_show", json!({ "revision": "HEAD:long" }), "Cut at"),
        ("git_log", json!({ "limit": 2 }), "newest 2"),
        ("git_blame", json!({ "path": "long" }), "offset 201"),
    ] {
        assert_has(&Caller::new(&scratch).cut(tool, arguments), advice);
    }
}

#[test]
fn the_end_of_a_private_key_is_hidden_where_its_start_is_not_shown() {
    let scratch = Scratch::new().with("k.py", with_key("after=1")).committed();
    scratch.write("k.py", with_key("after=2"));
    commit(&scratch, "Two");
    scratch.write("k.py", with_key("after=3").replace("Zq7Lm8", "Zq7Lm9"));
    let mut agent = Caller::new(&scratch);
    for (tool, arguments) in [
        ("git_diff", json!({})),
        ("git_show", json!({})),
        ("git_blame", json!({ "path": "k.py", "offset": 5 })),
    ] {
        let output = agent.call(tool, arguments);
        assert_has(&output, "after=");
        assert_lacks(&output, "Zq7Lm");
    }
}
