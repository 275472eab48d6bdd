//! `belay commit --by-turn`: one commit for each turn, without the user's own changes.

use super::*;
use crate::support::call::{edit, write};
use crate::support::{Pty, assert_has, assert_lacks, numbered_lines};

fn drafts() -> Server {
    Server::start((1..=9).map(|number| Turn::text(format!("Draft {number}"))).collect())
}

/// Commits, and checks that the files stay as they are.
#[track_caller]
fn commit(scratch: &Scratch) -> Run {
    let before = files(scratch);
    let run = scratch.run_on(&drafts(), &["commit", "--by-turn", "--yes"]);
    assert_eq!(files(scratch), before);
    run
}

/// The added and the removed lines of a diff that git prints.
fn lines(scratch: &Scratch, command: &[&str]) -> String {
    let diff = scratch.git(&[command, &["--no-renames"]].concat());
    let changed = diff.lines().filter(|it| {
        it.starts_with(['+', '-']) && !it.starts_with("+++") && !it.starts_with("---")
    });
    Vec::from_iter(changed).join(" ")
}

/// Those lines for each commit after the first, oldest first.
fn commits(scratch: &Scratch) -> Vec<String> {
    let ids = scratch.git(&["rev-list", "--reverse", "HEAD"]);
    ids.lines().skip(1).map(|id| lines(scratch, &["show", "--format=", id])).collect()
}

#[test]
fn each_turn_in_effect_gets_a_commit_and_the_users_changes_stay_as_they_were() {
    let scratch =
        Scratch::new().with("a.txt", numbered_lines(6)).with("staged.txt", "old\n").committed();
    user(
        &scratch,
        "sed -i 's/line 6/early/' a.txt; git add a.txt; echo new > staged.txt; git add staged.txt; echo mine > mine.txt",
    );
    turn(&scratch, "First", vec![edit("a.txt", "line 1", "one"), write("b.txt", "b\n")]);
    user(&scratch, "sed -i 's/line 2/between/' a.txt");
    turn(&scratch, "Taken back", vec![edit("a.txt", "line 4", "four")]);
    turn(&scratch, "Only talk", vec![]);
    turn(&scratch, "Last", vec![edit("a.txt", "line 3", "three"), run("rm b.txt")]);
    scratch.run(&["rewind", "--only", &checkpoint(&scratch, Some("Taken back")), "--yes"]).exits(0);

    let server = drafts();
    assert_has(&scratch.run_on(&server, &["commit", "--by-turn"]).exits(1).stderr, "--yes");
    assert_has(&server.requests()[0].to_string(), "User: First");
    assert!(commits(&scratch).is_empty());
    commit(&scratch).exits(0);
    assert_eq!(commits(&scratch), ["-line 1 +one +b", "-line 3 +three -b"]);
    assert_eq!(scratch.git(&["log", "-2", "--format=%s"]), "Draft 2\nDraft 1\n");
    assert_eq!(lines(&scratch, &["diff", "--cached"]), "-line 6 +early -old +new");
    assert_eq!(lines(&scratch, &["diff"]), "-line 2 +between");
    assert_has(&scratch.git(&["status", "--porcelain"]), "?? mine.txt");

    assert_has(&commit(&scratch).exits(1).stderr, "no turn has a change");
    turn(&scratch, "Later", vec![edit("a.txt", "three", "3")]);
    commit(&scratch).exits(0);
    assert_eq!(commits(&scratch)[2..], ["-three +3"]);
}

#[test]
fn a_rejected_draft_stops_there_and_a_second_run_goes_on() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(9)).committed();
    user(&scratch, "sed -i 's/line [5-9]/mine/' a.txt");
    for (old, new) in [("line 1", "one"), ("one", "uno"), ("uno", "eins")] {
        turn(&scratch, new, vec![edit("a.txt", old, new)]);
    }
    let server = drafts();
    let mut terminal = Pty::start(scratch.belay_on(&server, &["commit", "--by-turn"]), 100, 60);
    terminal
        .wait_for("Draft 1\n\nCommit with")
        .send("a\r")
        .wait_for("Draft 2\n\nCommit with")
        .send("r\r")
        .wait_for("after 1 commit");
    assert_eq!(terminal.exit_code(), Some(1));
    commit(&scratch).exits(0);
    assert_eq!(commits(&scratch), ["-line 1 +one", "-one +uno", "-uno +eins"]);
}

#[test]
fn what_cannot_be_told_from_the_users_work_and_secrets_are_left_out_and_named() {
    let scratch = messy().with("draft.txt", "my draft\n");
    user(&scratch, "sed -i s/one/mine/ app.py");
    let script = "sed -i s/mine/theirs/ app.py; echo more >> draft.txt; echo ok > ok.txt; echo x >> notes/plan.md
                  cp .env copy.txt; echo key = s3cr3t-value > settings.txt";
    script_turn(&scratch, script);
    let said = commit(&scratch).exits(0).stderr;
    ["app.py", "draft.txt", "copy.txt", "settings.txt"]
        .iter()
        .for_each(|it| assert_has(&said, &format!("{it} is left out")));
    assert_lacks(&said, "notes");
    assert_eq!(commits(&scratch), ["+ok"]);
}

#[test]
fn a_rename_takes_none_of_the_users_lines_along_and_modes_and_links_are_kept() {
    let scratch =
        Scratch::new().with("a.txt", numbered_lines(6)).with("run.sh", "true\n").committed();
    user(&scratch, "echo mine >> a.txt");
    command_turn(&scratch, "mv a.txt b.txt; chmod +x run.sh; ln -s b.txt link");
    commit(&scratch).exits(0);
    assert_eq!(scratch.git(&["show", "HEAD:b.txt"]), numbered_lines(6));
    assert_eq!(
        scratch.git(&["ls-tree", "--format=%(objectmode) %(path)", "HEAD"]),
        "100644 b.txt\n120000 link\n100755 run.sh\n"
    );
    assert_eq!(scratch.git(&["status", "--porcelain"]), " M b.txt\n");
}

#[test]
fn what_the_user_has_undone_or_committed_by_hand_is_not_committed_again() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(9)).with("b.txt", "b\n").committed();
    turn(&scratch, "Committed", vec![edit("a.txt", "line 5", "five")]);
    user(&scratch, "git commit -qam mine");
    turn(
        &scratch,
        "Both ends",
        vec![
            edit("a.txt", "line 1", "one"),
            edit("a.txt", "line 9", "nine"),
            edit("b.txt", "b", "B"),
        ],
    );
    user(&scratch, "sed -i 's/nine/line 9/' a.txt; git checkout -q b.txt");
    turn(&scratch, "Stash", vec![run("git stash -q"), run("git stash pop -q")]);
    commit(&scratch).exits(0);
    assert_eq!(commits(&scratch), ["-line 5 +five", "-line 1 +one"]);
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_repository_without_a_commit_or_with_converted_line_ends_works_and_a_failing_hook_stops_it() {
    let scratch = Scratch::new();
    user(
        &scratch,
        "git init -q; git config core.autocrlf true; echo 'exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
    );
    turn(&scratch, "First", vec![write("a.txt", "one\r\ntwo\r\n")]);
    assert_has(&commit(&scratch).exits(1).stderr, "after 0 commits");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "?? a.txt\n");
    user(&scratch, "rm .git/hooks/pre-commit");
    commit(&scratch).exits(0);
    turn(&scratch, "Second", vec![edit("a.txt", "two", "2")]);
    commit(&scratch).exits(0);
    assert_eq!(
        (
            scratch.git(&["show", "HEAD:a.txt"]).as_str(),
            scratch.git(&["status", "--porcelain"]).as_str()
        ),
        ("one\n2\n", "")
    );
}

#[test]
fn work_that_the_user_has_reverted_left_on_a_branch_or_rewritten_is_not_committed() {
    for script in [
        "git commit -qam mine; git revert --no-edit HEAD; echo mine >> a.txt",
        "git checkout -q a.txt; echo mine >> a.txt",
        "git switch -qc other; git commit -qam mine; git switch -q -; echo mine >> a.txt",
        "sed -i 's/hunter2 in prod/env(PASSWORD)/' a.txt",
    ] {
        let scratch = Scratch::new().with("a.txt", numbered_lines(3)).committed();
        command_turn(&scratch, "echo hunter >> a.txt");
        command_turn(&scratch, "sed -i 's/hunter/hunter2 in prod/' a.txt");
        user(&scratch, script);
        assert_has(&commit(&scratch).exits(1).stderr, "no turn has a change");
    }
}

#[test]
fn an_edit_stays_if_the_user_only_adjusts_it_or_makes_the_opposite_one_elsewhere() {
    let text = "f:\nreturn 1\n\nh:\npass\n\ng:\nreturn 2\n";
    let scratch = Scratch::new().with("a.txt", text).committed();
    command_turn(&scratch, "sed -i '2s/1/2/; s/pass/call(one, two)/' a.txt");
    user(&scratch, "sed -i '8s/2/1/; s/two/three/; 1i top' a.txt");
    commit(&scratch).exits(0);
    assert_eq!(commits(&scratch), ["-return 1 +return 2 -pass +call(one, two)"]);
}

#[test]
fn a_file_that_a_turn_deletes_and_writes_again_takes_none_of_the_users_lines() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(6)).committed();
    user(&scratch, "echo private >> a.txt");
    let commands = ["cp a.txt a.bak", "rm a.txt", "sed 's/line 1/one/' a.bak > a.txt", "rm a.bak"];
    turn(&scratch, "Rewrite", commands.map(run).into());
    commit(&scratch).exits(0);
    assert_eq!(commits(&scratch), ["-line 1 +one"]);
}

#[test]
fn what_the_agent_staged_on_the_way_does_not_stay_in_the_index() {
    let scratch = Scratch::new().with("a.txt", numbered_lines(6)).committed();
    let commands =
        ["git mv a.txt b.txt; echo 1 > new; git add new", "echo more >> b.txt; echo 2 > new"];
    turn(&scratch, "Move", commands.map(run).into());
    user(&scratch, "touch .git/index.lock");
    assert_has(&commit(&scratch).exits(1).stderr, "index.lock");
    assert!(commits(&scratch).is_empty());
    user(&scratch, "rm .git/index.lock");
    commit(&scratch).exits(0);
    assert_eq!(scratch.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_rename_is_committed_whole_or_not_at_all_where_the_file_has_a_token() {
    let token = |letter: &str| format!("ghp_{}", format!("{letter}1B2c3D4e").repeat(4));
    let text = |letter| numbered_lines(6) + &token(letter) + "\n";
    let scratch = Scratch::new().with("a.txt", text("a")).with("b.txt", "b\nb2\nb3\n").committed();
    command_turn(
        &scratch,
        &format!("mv a.txt c.txt; mv b.txt d.txt; echo {} >> d.txt", token("z")),
    );
    assert_has(&commit(&scratch).exits(0).stderr, "d.txt is left out");
    assert_eq!(scratch.git(&["ls-tree", "--name-only", "HEAD"]), "b.txt\nc.txt\n");
}
