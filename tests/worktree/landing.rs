//! `belay worktree land`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Tree, listed, long_with, messy};
use crate::support::call::{edit, read, run, write};
use crate::support::{Pty, Run, Server, Turn, assert_has, assert_lacks};

#[test]
fn all_that_differs_lands_beside_the_users_edits_and_rewinds() {
    let scratch = messy();
    let line = "sed -i 's/^line 2$/theirs/' long; git commit -qam Mine; rm untracked; mv src lib; chmod +x edited; ln -s long link; printf '\\0' >binary";
    let tree = Tree::after(&scratch, line);
    scratch.write("long", long_with(&[(20, "ours")]));
    let (status, head) = (scratch.git(&["status", "--short"]), scratch.git(&["rev-parse", "HEAD"]));

    assert_has(&tree.land(&scratch, &["--dry-run"]).exits(0).stdout, "-line 2\n+theirs\n");
    assert_has(&tree.land(&scratch, &[]).exits(1).stderr, "Pass --yes");
    assert_eq!(scratch.git(&["status", "--short"]), status);

    assert_has(
        &scratch.run(&["worktree", "land", "latest", "--yes"]).exits(0).stdout,
        "belay rewind",
    );
    assert_eq!(scratch.read("link"), long_with(&[(2, "theirs"), (20, "ours")]));
    assert!(
        scratch.has("lib/deep")
            && scratch.has("binary")
            && !scratch.has("src")
            && !scratch.has("untracked")
    );
    assert_ne!(scratch.path("edited").metadata().unwrap().permissions().mode() & 0o100, 0);
    assert_eq!(scratch.git(&["rev-parse", "HEAD"]), head);
    assert_eq!(listed(&scratch)[0]["unlanded"], json!([]));

    scratch.run(&["rewind", "--yes"]).exits(0);
    assert_eq!(
        (scratch.git(&["status", "--short"]), scratch.read("long")),
        (status, long_with(&[(20, "ours")]))
    );
    assert_has(&listed(&scratch)[0]["unlanded"].to_string(), "long");
    scratch.run(&["rewind", "--redo", "--yes"]).exits(0);
    assert_eq!(listed(&scratch)[0]["unlanded"], json!([]));
}

#[test]
fn landing_again_brings_only_what_is_new() {
    let scratch = messy();
    let tree = Tree::after(&scratch, "sed -i 's/^line 2$/theirs/' long; touch unwanted");
    tree.land(&scratch, &["--yes"]).exits(0);
    scratch.write("long", long_with(&[(2, "corrected")]));
    std::fs::remove_file(scratch.path("unwanted")).unwrap();
    assert_has(&tree.land(&scratch, &["--yes"]).exits(0).stdout, "nothing new");

    tree.write("long", long_with(&[(2, "theirs"), (20, "later")]));
    tree.land(&scratch, &["--yes"]).exits(0);
    assert_eq!(scratch.read("long"), long_with(&[(2, "corrected"), (20, "later")]));
    assert!(!scratch.has("unwanted"));
}

#[test]
fn an_overlap_is_left_and_named_until_the_agent_resolves_it() {
    let scratch = messy();
    let tree = Tree::after(&scratch, "sed -i 's/^line 2$/theirs/' long; touch clean");
    scratch.write("long", long_with(&[(2, "ours")]));
    assert_has(&tree.land(&scratch, &["--dry-run"]).exits(1).stdout, "M long  (is left");
    assert_has(&tree.land(&scratch, &["--dry-run"]).stdout, "yours: +ours");
    assert_has(&tree.land(&scratch, &["--yes"]).exits(1).stderr, "Left long as it is");
    assert!(scratch.has("clean") && scratch.read("long") == long_with(&[(2, "ours")]));

    // Markers that the agent leaves in place do not land.
    scratch
        .run_on(&Server::start(vec![Turn::text("No.")]), &["worktree", "resolve", "latest"])
        .exits(0);
    assert_has(&tree.land(&scratch, &["--yes"]).exits(1).stderr, "conflict markers");

    let marked = "<<<<<<< the project\nours\n=======\ntheirs\n>>>>>>> this worktree";
    let server =
        Server::start(vec![read("long"), edit("long", marked, "both"), Turn::text("Resolved.")]);
    scratch.run_on(&server, &["worktree", "resolve", &tree.id, "--yes"]).exits(0);
    assert_has(&server.requests()[0].to_string(), "Do it");
    tree.land(&scratch, &["--yes"]).exits(0);
    assert_eq!(scratch.read("long"), long_with(&[(2, "both")]));
}

#[test]
fn a_deletion_and_a_rival_new_file_never_overwrite_the_users_work() {
    let scratch = messy();
    let tree = Tree::after(&scratch, "rm -r edited src; echo theirs >new; echo theirs >>untracked");
    let scratch = scratch.with("edited", "again\n").with("new", "ours\n").with("src/ours", "");
    std::fs::remove_file(scratch.path("untracked")).unwrap();
    let landed = tree.land(&scratch, &["--yes"]).exits(1);
    ["edited", "new", "untracked"]
        .iter()
        .for_each(|name| assert_has(&landed.stderr, &format!("Left {name} ")));
    assert_eq!([scratch.read("edited"), scratch.read("new")], ["again\n", "ours\n"]);
    assert!(scratch.has("src/ours") && !scratch.has("src/deep"));
}

#[test]
fn paths_can_be_left_out_or_forced() {
    let scratch = messy();
    let tree = Tree::after(&scratch, "sed -i 's/^line 2$/theirs/' long; touch a; echo x >run.log");
    scratch.write("long", long_with(&[(2, "ours"), (20, "ours")]));
    assert_has(&tree.land(&scratch, &["--yes", "--keep", "typo"]).exits(1).stderr, "--keep typo");
    assert_has(&tree.land(&scratch, &["--yes", "--keep", "long"]).exits(0).stderr, "run.log");
    assert!(scratch.has("a") && !scratch.has("run.log"));
    tree.land(&scratch, &["--yes", "--also", "long", "--also", "run.log"]).exits(0);
    assert_eq!(
        [scratch.read("long"), scratch.read("run.log")],
        [long_with(&[(2, "theirs"), (20, "ours")]), "x\n".into()]
    );
}

#[test]
fn an_ignored_file_that_the_agent_wrote_lands() {
    let scratch = messy();
    Tree::with(&scratch, vec![write("notes.log", "kept\n")], &["-w"])
        .land(&scratch, &["--yes"])
        .exits(0);
    assert_eq!(scratch.read("notes.log"), "kept\n");
}

#[test]
fn the_check_sees_the_merged_result_and_the_project_does_not_until_it_passes() {
    let scratch = messy();
    let tree = Tree::after(&scratch, "touch theirs");
    let flags = ["--yes", "--verify", "touch litter; ls ours theirs"];
    assert_has(&tree.land(&scratch, &flags).exits(4).stderr, "Nothing was landed");
    assert!(!scratch.has("theirs"));
    scratch.write("ours", "");
    tree.land(&scratch, &flags).exits(0);
    assert!(scratch.has("theirs") && !scratch.has("litter") && listed(&scratch).len() == 1);
}

#[test]
fn on_a_terminal_hunks_are_chosen_one_by_one_and_the_rest_stays_on_offer() {
    let scratch = messy();
    let tree = Tree::after(&scratch, "sed -i 's/^line 2$/first/; s/^line 20$/second/' long");
    let mut pty = Pty::start(scratch.belay(&["worktree", "land", "latest"]), 120, 80);
    pty.wait_for("[h]unk by hunk").send("h\r").wait_for("Land this hunk? [y/n] ").send("n\r");
    crate::support::eventually("the second hunk", || {
        pty.raw().matches("Land this hunk").count() == 2
    });
    pty.send("y\r");
    crate::support::eventually("the question", || pty.raw().matches("[a]ccept").count() == 2);
    assert_eq!(pty.send("a\r").exit_code(), Some(0));
    assert_eq!(scratch.read("long"), long_with(&[(20, "second")]));
    let rest = tree.land(&scratch, &["--dry-run"]).exits(0).stdout;
    assert_has(&rest, "+first");
    assert_lacks(&rest, "+second");
}

#[test]
fn a_deleted_worktree_lands_no_deletions() {
    let scratch = messy();
    let tree = Tree::after(&scratch, "touch a");
    std::fs::remove_dir_all(&tree.path).unwrap();
    assert_eq!(listed(&scratch)[0]["state"], "missing");
    assert_has(
        &scratch
            .run_on(&Server::start(vec![]), &["agent", "Go", "--resume", "latest"])
            .exits(1)
            .stderr,
        "was deleted",
    );
    for is_remade in [false, true] {
        if is_remade {
            tree.write("late", "");
        }
        assert_has(&tree.land(&scratch, &["--yes"]).exits(1).stderr, "was deleted");
    }
    assert!(scratch.has("long") && scratch.has("untracked"));
}

#[test]
fn a_stash_or_a_restore_in_the_worktree_does_not_undo_the_users_uncommitted_work() {
    let as_in_git_2_30 = r#"branch=$(git branch --show-current)
        git stash store -m "WIP on ${branch##*/}: x" "$(git stash create)"
        git reset -q --hard; echo more >>edited"#;
    for line in [
        "git stash -uq; echo more >>edited",
        as_in_git_2_30,
        "git checkout -q HEAD -- edited staged",
    ] {
        let scratch = messy();
        let tree = Tree::after(&scratch, &format!("{line}; echo more >>long"));
        assert_has(
            &tree.land(&scratch, &["--yes"]).exits(1).stderr,
            "Left edited as it is: it would undo work",
        );
        assert_eq!(
            ["staged", "edited", "untracked"].map(|it| scratch.read(it)),
            ["staged\n", "edited\n", "untracked\n"]
        );
        assert!(scratch.read("long").ends_with("more\n"));
    }
}

#[test]
fn a_secret_and_its_copy_land_unshown_and_are_in_no_database() {
    let secret = "quince-medlar-9f8e7d6c5b4a";
    for is_removed in [false, true] {
        let scratch = messy()
            .with(".env", format!("API_TOKEN={secret}\n"))
            .with(".worktreeinclude", ".env")
            .with("copy.sh", "cp .env copy");
        let tree = Tree::after(&scratch, "sh copy.sh");
        if is_removed {
            scratch.run(&["worktree", "remove", "latest", "--yes"]).exits(0);
        }
        assert_lacks(&tree.land(&scratch, &["--dry-run"]).exits(0).stdout, secret);
        scratch.run(&["worktree", "land", "latest", "--yes"]).exits(0);
        assert_has(&scratch.read("copy"), secret);
        assert_lacks(&scratch.run(&["rewind", "--dry-run"]).exits(0).stdout, secret);
        Run::of(
            scratch
                .command("grep")
                .args(["-rl", "--include=*.db*", secret])
                .arg(scratch.belay_home()),
        )
        .exits(1);
    }
}

#[test]
fn an_absolute_link_leads_into_the_checkout_that_it_is_in() {
    let scratch = messy();
    std::os::unix::fs::symlink(scratch.path("src"), scratch.path("current")).unwrap();
    let scratch = scratch.committed();
    for flags in [&["--from", "HEAD"][..], &["-w"]] {
        let tree = Tree::with(
            &scratch,
            vec![run("echo more >>current/deep; ln -s \"$PWD/long\" new")],
            flags,
        );
        assert_eq!(
            (scratch.read("src/deep").as_str(), &listed(&scratch)[0]["unlanded"]),
            ("deep\n", &json!(["new", "src/deep"]))
        );
        tree.land(&scratch, &["--yes"]).exits(0);
        assert_eq!(scratch.path("new").read_link().unwrap(), scratch.path("long"));
        assert_has(
            &scratch.run(&["rewind", "--list"]).exits(0).stdout,
            &format!("Land worktree {}: Do it", tree.id),
        );
        scratch.run(&["rewind", "--yes"]).exits(0);
    }
}

#[test]
fn a_worktree_cannot_be_removed_while_its_landing_is_reviewed() {
    let scratch = messy();
    Tree::after(&scratch, "touch new");
    let mut pty = Pty::start(scratch.belay(&["worktree", "land", "latest"]), 120, 40);
    pty.wait_for("[a]ccept");
    assert_has(&scratch.run(&["worktree", "remove", "latest", "--yes"]).exits(1).stderr, "in use");
    assert_eq!(pty.send("a\r").exit_code(), Some(0));
    assert!(scratch.has("new"));
}
