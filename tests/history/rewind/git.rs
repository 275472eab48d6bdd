//! Git moves with the files.

use super::{command_turn, files, redo, rewind, rewind_to, script_turn, turn, user};
use crate::support::call::{edit, run};
use crate::support::{Scratch, assert_has, assert_lacks};

/// A clone with uncommitted, staged and stashed work, a second branch, and a remote that is ahead.
fn busy() -> Scratch {
    let scratch =
        Scratch::new().with("a", "1\n2\n3\n").with("b", "b\n").with("c", "c\n").committed();
    user(
        &scratch,
        "git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q
         git branch -qu origin/main; git config pull.ff only
         git clone -q ../remote ../team; cd ../team; echo theirs > team.txt; git add .
         git commit -qm Team; git push -q; cd ../shop
         git switch -qc other; printf 'other\\n2\\n3\\n' > a; echo o > only-other; git add .
         git commit -qm Other; git switch -q main
         printf 'main\\n2\\n3\\n' > a; git commit -qam Main; git push -q origin main:mine
         echo first > c; git stash -qm first; echo stashed > b; git stash -qm second",
    );
    scratch
}

/// All that a user can see of the repository.
fn state(scratch: &Scratch) -> String {
    let script = "git status --porcelain=v2 --branch | grep -v branch.ab; git ls-files --stage -v
                  git for-each-ref refs/heads refs/tags refs/bisect; git stash list --format='%H %gs'
                  ls .git | grep -E '^(BISECT|MERGE|CHERRY|REVERT|rebase|sequencer)' || true";
    user(scratch, script)
}

#[test]
fn whatever_the_agent_did_in_git_goes_back_and_can_be_redone() {
    for (prepare, command) in [
        ("echo new > new; echo 2 >> b", "git add -A"),
        ("echo 2 >> b; git add b; echo 3 >> b", "git commit -qam Work"),
        ("echo new > new; git add -N new", "git commit -qam Work"),
        ("", "echo x > x; git add x; git commit -q --amend -m Amended"),
        ("", "git stash pop"),
        ("", "git stash drop 'stash@{1}'"),
        ("", "git stash clear"),
        ("echo 2 >> c; echo new > new", "git stash -u"),
        ("", "git merge other"),
        ("", "git rebase other"),
        ("", "git cherry-pick other"),
        ("", "git merge -X ours -m Merged other"),
        ("git merge other || true", "git merge --abort"),
        ("echo dirty >> c", "git reset --hard HEAD~"),
        ("git commit -qm Third --allow-empty", "git bisect start HEAD HEAD~2"),
        ("", "git switch other"),
        ("", "git checkout --detach other"),
        ("", "git switch -c feature; echo x > x; git add x; git commit -qm X; git tag v1"),
        ("", "git branch -D other; git branch -m main trunk"),
        ("", "git rm -q b; git mv c d"),
        ("git reset -q --hard origin/main", "git pull"),
    ] {
        let scratch = busy();
        user(&scratch, prepare);
        let before = (state(&scratch), files(&scratch));
        command_turn(&scratch, command);
        let after = (state(&scratch), files(&scratch));
        assert_ne!(after.0, before.0, "{command}");
        assert_has(&rewind(&scratch).exits(0).stdout, "restore  .git  (");
        assert_eq!((state(&scratch), files(&scratch)), before, "{command}");

        user(
            &scratch,
            "git reflog expire --expire-unreachable=now HEAD main; git gc -q --prune=now || true",
        );
        redo(&scratch).exits(0);
        assert_eq!((state(&scratch), files(&scratch)), after, "{command}");
        user(&scratch, "git fsck --no-dangling 2>&1");
    }
}

#[test]
fn a_script_that_runs_git_is_followed_too() {
    let scratch = busy();
    let before = state(&scratch);
    script_turn(&scratch, "echo x > x; git add x; git commit -qm X");
    rewind(&scratch).exits(0);
    assert_eq!(state(&scratch), before);
}

#[test]
fn turns_go_back_one_by_one_and_forward_again() {
    let scratch = busy();
    let mut states = vec![state(&scratch)];
    for command in ["echo x > x", "git add x", "git commit -qm X", "git switch other"] {
        command_turn(&scratch, command);
        states.push(state(&scratch));
    }
    for expected in states.iter().rev().skip(1) {
        rewind(&scratch).exits(0);
        assert_eq!(state(&scratch), *expected);
    }
    rewind_to(&scratch, "git switch other").exits(0);
    assert_eq!(state(&scratch), states[3]);
}

#[test]
fn a_pushed_commit_stays_and_its_files_go_back_uncommitted() {
    let scratch = busy();
    user(&scratch, "git reset -q --hard origin/main");
    let pull_and_push = "git pull -q; echo agent > b; git commit -qam Work; git push -q";
    command_turn(&scratch, pull_and_push);
    assert_has(&rewind(&scratch).exits(1).stderr, "was pushed");
    assert_eq!(user(&scratch, "git log -1 --format=%s; git status --short"), "Work\n M b\n");
    assert_eq!(scratch.read("b"), "b\n");
}

#[test]
fn links_and_folders_stay_with_a_pushed_commit_only_if_git_wrote_them() {
    let scratch = busy();
    let upstream = "git reset -q --hard origin/main; git pull -q; mkdir pulled; ln -s a pulled/link
                    git add pulled; git commit -qm Link; git push -q; git reset -q --hard HEAD~";
    user(&scratch, upstream);
    let work = "git pull -q; mkdir own; ln -s a link; echo agent > b; git commit -qam Work";
    command_turn(&scratch, &format!("{work}; git push -q"));
    assert_has(&rewind(&scratch).exits(1).stderr, "was pushed");
    let is_there = |name| scratch.project.join(name).symlink_metadata().is_ok();
    assert_eq!(["pulled/link", "own", "link"].map(is_there), [true, false, false]);
}

#[test]
fn what_a_pull_brought_stays_with_it_whatever_else_the_command_did() {
    let pulled = "sed -i 1s/.*/upstream/ a; echo '*.bat eol=crlf' > .gitattributes; echo 1 > x.bat
                  git add .; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub";
    for command in [
        "git stash -q && git pull -q && git stash pop -q",
        "git checkout -q a; git pull -q; echo agent | tee -a a >> team.txt; git commit -qam Work",
    ] {
        let scratch = busy();
        let upstream = format!("cd ../team; {pulled}; git commit -qm Up; git push -q");
        user(&scratch, &format!("git reset -q --hard origin/main; echo mine >> a; {upstream}"));
        command_turn(&scratch, command);
        user(&scratch, "git commit -qm Mine --allow-empty");
        rewind(&scratch).exits(1);
        assert!(scratch.read("a").starts_with("upstream\n"), "{command}");
        assert_eq!(["team.txt", "x.bat", "sub"].map(|it| scratch.has(it)), [true; 3], "{command}");
    }
}

#[test]
fn a_pop_accounts_only_for_the_files_in_the_stash() {
    let scratch = busy();
    user(&scratch, "git reset -q --hard origin/main; git pull -q");
    let work = "git stash pop -q; echo agent > c; chmod +x a; git commit -qm Work c; git push -q";
    command_turn(&scratch, work);
    assert_has(&rewind(&scratch).exits(1).stderr, "was pushed");
    assert_eq!(scratch.read("c"), "c\n");
    assert_lacks(&user(&scratch, "git diff"), "new mode");
}

#[test]
fn what_the_user_did_in_git_since_stays() {
    let scratch = busy();
    command_turn(&scratch, "echo agent > b; git commit -qam Agent");
    user(&scratch, "echo mine > c; git commit -qam Mine");
    assert_has(&rewind(&scratch).exits(1).stderr, "git has moved on");
    assert_eq!(user(&scratch, "git log -1 --format=%s; git status --short"), "Mine\n M b\n");

    let scratch = busy();
    command_turn(&scratch, "echo agent > b; git commit -qam Agent; git stash drop -q");
    user(
        &scratch,
        "echo later > a; git stash -qm later; echo mine > c; git add c; git branch mine",
    );
    rewind(&scratch).exits(0);
    let shown =
        "git log -1 --format=%s; git status --short; git stash list --format=%s; git branch";
    let stashes = "On main: later\nOn main: second\nOn main: first\n";
    assert_eq!(user(&scratch, shown), format!("Main\nM  c\n{stashes}* main\n  mine\n  other\n"));
}

#[test]
fn a_teammates_file_stays_under_a_commit_that_the_user_made_on_top() {
    let scratch = busy();
    user(&scratch, "git reset -q --hard origin/main");
    command_turn(&scratch, "git pull -q; echo agent > b");
    user(&scratch, "echo mine > c; git commit -qm Mine c");
    rewind(&scratch).exits(1);
    assert_eq!(user(&scratch, "git status --short; cat team.txt"), "theirs\n");
}

#[test]
fn what_the_agent_staged_and_the_user_committed_goes_back_uncommitted() {
    let scratch = busy();
    command_turn(&scratch, "echo agent > b; git add b");
    user(&scratch, "git commit -qm Mine");
    rewind(&scratch).exits(0);
    assert_eq!(user(&scratch, "git log -1 --format=%s; git status --short"), "Mine\n M b\n");
}

#[test]
fn keeping_git_takes_back_the_files_alone() {
    let scratch = busy();
    command_turn(&scratch, "echo first > c");
    command_turn(&scratch, "echo agent > b; git commit -qm Agent b");
    let keep = ["rewind", "--yes", "--keep", ".git"];
    assert_has(&scratch.run(&keep).exits(0).stdout, "leave    .git");
    assert_eq!(user(&scratch, "git log -1 --format=%s; git status --short"), "Agent\n M b\n M c\n");
    scratch.run(&keep).exits(0);
    assert_eq!(user(&scratch, "git log -1 --format=%s; git status --short"), "Agent\n M b\n");
}

#[test]
fn on_another_branch_nothing_changes_and_the_right_one_is_named() {
    for calls in [vec![edit("b", "b", "agent"), run("rm c")], vec![run("git rm -q c")]] {
        let scratch = busy();
        user(&scratch, "git switch -qc bare; git rm -q c; git commit -qm Bare; git switch -q main");
        turn(&scratch, "go", calls);
        user(&scratch, "git commit -qam Turn; git switch -q bare");
        let elsewhere = files(&scratch);
        assert_has(&rewind(&scratch).exits(1).stderr, "git switch main");
        assert_eq!(files(&scratch), elsewhere);

        user(&scratch, "git switch -q main");
        rewind(&scratch).exits(0);
        assert_eq!([scratch.read("b"), scratch.read("c")], ["b\n", "c\n"]);
    }
}

#[test]
fn work_that_came_along_to_a_new_branch_goes_back_there() {
    let scratch = busy();
    turn(&scratch, "go", vec![edit("b", "b", "agent")]);
    user(&scratch, "git switch -qc feature");
    rewind(&scratch).exits(0);
    assert_eq!(user(&scratch, "git status --short --branch"), "## feature\n");
}

#[test]
fn while_another_git_holds_the_index_no_file_goes_back_either() {
    let scratch = busy();
    command_turn(&scratch, "git stash pop -q; git add b");
    scratch.write(".git/index.lock", "");
    assert_has(&rewind(&scratch).exits(1).stderr, "index.lock");
    assert_eq!(scratch.read("b"), "stashed\n");

    user(&scratch, "rm .git/index.lock");
    rewind(&scratch).exits(0);
    assert_eq!(user(&scratch, "git status --short; git stash list | wc -l").trim(), "2");
}

#[test]
fn a_repository_that_the_agent_made_goes_unless_the_user_has_used_it() {
    let scratch = busy();
    command_turn(&scratch, "git clone -q ../remote vendor/lib");
    rewind(&scratch).exits(0);
    assert!(!scratch.has("vendor"));
    redo(&scratch).exits(0);

    user(&scratch, "git -C vendor/lib branch mine");
    rewind(&scratch).exits(1);
    assert_has(&user(&scratch, "git -C vendor/lib branch"), "mine");
}

#[test]
fn no_hook_or_filter_of_the_repository_runs_and_a_change_of_settings_is_named() {
    let scratch = busy();
    command_turn(&scratch, "echo agent > b; git commit -qam Agent; git config user.name Agent");
    user(
        &scratch,
        "printf '#!/bin/sh\\ntouch ../ran; cat' > .git/hooks/reference-transaction; chmod +x .git/hooks/*
         git config filter.spy.clean .git/hooks/reference-transaction; echo '* filter=spy' > .git/info/attributes",
    );
    let run = rewind(&scratch).exits(1);
    assert_has(&run.stderr, "git's settings, hooks or worktrees changed");
    assert_lacks(&run.stderr, "Left");
    assert!(!scratch.has("../ran"));
}

#[test]
fn a_stash_entry_stays_while_one_of_its_files_does_not_come_back() {
    for (flags, status) in [(&[][..], 1), (&["--keep", "c"], 0)] {
        let scratch = busy().with("c", "uncommitted\n");
        command_turn(&scratch, "git stash -q");
        scratch.write("c", "later\n");
        scratch.run(&[&["rewind", "--yes"], flags].concat()).exits(status);
        assert_eq!(user(&scratch, "cat c; git show stash:c"), "later\nuncommitted\n");
    }
}

#[test]
fn a_change_that_the_user_has_stashed_is_taken_back_once_it_is_popped() {
    let scratch = busy();
    command_turn(&scratch, "echo agent >> c");
    user(&scratch, "git stash -q");
    assert_has(&rewind(&scratch).exits(1).stderr, "the change is in git's stash");
    user(&scratch, "git stash pop -q");
    rewind(&scratch).exits(0);
    assert_eq!(scratch.read("c"), "c\n");
}

#[test]
fn a_change_that_the_user_has_staged_is_said_to_stay_staged() {
    let scratch = Scratch::new().with("a", "a\n").with("b", "b\n").with("c", "c\n").committed();
    user(&scratch, "echo mine >> c; git add c");
    command_turn(&scratch, "echo agent >> a; rm b; echo agent >> c");
    user(&scratch, "git add a b");
    assert_has(&rewind(&scratch).exits(0).stderr, "What you staged of a, b is still staged");
    assert_eq!(scratch.git(&["status", "--porcelain"]), "MM a\nD  b\nM  c\n?? b\n");
    assert_lacks(&redo(&scratch).exits(0).stderr, "still staged");

    user(&scratch, "git commit -qam Work");
    assert_lacks(&rewind(&scratch).exits(0).stderr, "still staged");
}

#[test]
fn while_another_git_holds_the_branch_the_index_stays_too() {
    let scratch = busy();
    command_turn(&scratch, "echo agent >> c; git commit -qam Work");
    let after = state(&scratch);
    scratch.write(".git/refs/heads/main.lock", "");
    assert_has(&rewind(&scratch).exits(1).stderr, "main.lock");
    assert_eq!(state(&scratch), after);
}

#[test]
fn what_git_cannot_get_back_is_named() {
    for (command, named) in [
        ("git stash clear; git gc -q --prune=now", "git has deleted the commits"),
        ("git worktree add -q ../second other", "worktrees changed"),
    ] {
        let scratch = busy();
        command_turn(&scratch, command);
        assert_has(&rewind(&scratch).exits(1).stderr, named);
    }
}
