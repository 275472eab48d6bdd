//! The journal in a git repository: borrowing its objects, and restoring its state.

use std::fs;

use belay::history::journal::{Coverage, Scope};

use super::child;
use super::fixture::{Fixture, noise, tree};

const MEGABYTE: usize = 1 << 20;

/// A repository with one committed megabyte, in the files `0` to `3`.
fn heavy(then: &str) -> Fixture {
    let mut it = Fixture::new("git init -q");
    (0..4).for_each(|n| fs::write(it.path(n.to_string()), noise(n, MEGABYTE / 4)).unwrap());
    it.user(&format!("git add -A; git commit -qm first; {then}"));
    it.restart();
    it
}

fn is_borrowing(it: &Fixture) -> bool {
    assert_eq!(it.journal.warm().unwrap(), Coverage::Whole);
    it.journal.size().unwrap() < MEGABYTE as u64 / 4
}

#[test]
fn undoes_a_hard_reset_and_clean() {
    let it = Fixture::committed("echo 1 > dirty");
    it.user("echo 2 > dirty; mkdir d; echo 3 > d/untracked");
    let (start, before) = (it.mark(), it.tree());
    assert_eq!(it.command("git reset -q --hard && git clean -qfd").gaps, []);
    assert_eq!((it.rewind(start).left, it.tree()), (vec![], before));
}

#[test]
fn the_repository_and_other_files_are_left_untouched() {
    let it = Fixture::committed("seq 2 > a; echo 1 > b");
    it.user("echo s >> b; git stash -q; echo 3 >> a; git add a; echo 4 >> a");
    let state = || {
        let files = tree(&it.path(".git")).into_iter().map(|(name, node)| {
            (it.path(".git").join(&name).metadata().unwrap().modified().unwrap(), name, node)
        });
        (Vec::from_iter(files), it.path("a").metadata().unwrap().modified().unwrap())
    };
    let (start, before) = (it.mark(), state());
    it.command("echo 2 > b");
    it.write("b", "3\n");
    assert_eq!(it.changes(&it.rewind(start).restored), ["M b"]);
    assert!(state() == before);
    assert!(!it.journal.folder().starts_with(&it.root));
}

#[test]
fn a_rebuilt_folder_is_covered_once_git_tracks_a_file_in_it() {
    let it = Fixture::committed(
        "echo dist/ > .gitignore; mkdir -p dist/deep; echo 1 | tee dist/deep/a dist/b",
    );
    assert_eq!(it.gaps(&it.command("echo 22 > dist/deep/a").gaps), ["dist: Rebuilt"]);
    it.user("git add -f dist/deep/a");
    assert_eq!(
        it.changes(&it.command("echo 3 | tee dist/deep/a dist/b").changes),
        ["M dist/b", "M dist/deep/a"]
    );
}

#[test]
fn borrowed_content_outlives_the_repository() {
    if !child::is_ordinary_user("git::borrowed_content_outlives_the_repository") {
        return;
    }
    let prune =
        "git update-ref -d HEAD; git rm -qr --cached .; git reflog expire --expire=now --all
                 git gc -q --prune=now";
    for (packing, destroy) in
        [("", "rm -rf .git"), ("git gc -q", "rm -rf .git"), ("git gc -q", prune)]
    {
        let mut it = heavy(packing);
        assert!(is_borrowing(&it));
        it.restart();
        let (start, before) = (it.mark(), it.tree());
        it.command(&format!("{destroy}; rm 0 1"));

        it.restart();
        it.journal.warm().unwrap();
        assert_eq!(tree(&it.journal.folder().join("borrowed/objects/pack")).len(), 0);
        it.command("rm 2 3");
        it.rewind(start);
        assert_eq!(it.tree(), before);
    }
}

#[test]
fn a_repack_is_followed_and_lost_links_are_made_again() {
    if !child::is_ordinary_user("git::a_repack_is_followed_and_lost_links_are_made_again") {
        return;
    }
    let mut it = heavy("");
    assert!(is_borrowing(&it));
    it.user("git gc -q");
    assert!(it.journal.size().unwrap() > MEGABYTE as u64, "dropped objects count");
    it.restart();
    assert!(is_borrowing(&it));

    fs::remove_dir_all(it.journal.folder().join("borrowed")).unwrap();
    it.restart();
    let (start, before) = (it.mark(), it.tree());
    assert_eq!(it.command("rm 0").gaps, []);
    it.rewind(start);
    assert_eq!(it.tree(), before);
}

#[test]
fn a_linked_worktree_borrows_too() {
    if !child::is_ordinary_user("git::a_linked_worktree_borrows_too") {
        return;
    }
    let it = heavy("cd ..; mv project main; git -C main worktree add -q ../project");
    assert!(is_borrowing(&it));
    let start = it.mark();
    it.command("git commit -qm next --allow-empty; git -C ../main commit -qm theirs --allow-empty");
    it.rewind(start);
    assert_eq!(
        it.user("git log -1 --format=%s; git -C ../main log -1 --format=%s"),
        "first\ntheirs\n"
    );
}

#[test]
fn objects_that_can_be_written_to_are_not_borrowed() {
    if !child::is_ordinary_user("git::objects_that_can_be_written_to_are_not_borrowed") {
        return;
    }
    let mut it = heavy("");
    assert!(is_borrowing(&it));
    it.user("chmod -R u+w .git/objects");
    it.restart();
    assert!(!is_borrowing(&it));
    let (start, before) = (it.mark(), it.tree());
    it.command("for f in $(find . -type f); do echo x > $f; done");
    it.rewind(start);
    assert_eq!(it.tree(), before);
}

#[test]
fn bytes_come_back_as_they_were_whatever_git_would_make_of_them() {
    for init in ["git init -q", "git init -q --object-format=sha256"] {
        let it = Fixture::committed(&format!(
            "{init}; git config filter.up.clean 'tr a-z A-Z'; git config core.safecrlf false
             printf 'crlf text\\nup filter=up\\n' > .gitattributes
             printf 'a\\r\\nb\\r\\n' > crlf; echo lower > up; echo plain > plain"
        ));
        let (start, before) = (it.mark(), it.tree());
        it.command("rm crlf up plain");
        it.rewind(start);
        assert_eq!(it.tree(), before);
    }
}

#[test]
fn git_goes_back_whatever_the_format_of_the_repository() {
    for options in ["", "--object-format=sha256", "--ref-format=reftable"] {
        // An older git lacks some formats.
        let it = Fixture::committed(&format!("git init -q {options} || true; echo 1 > a"));
        assert_eq!(it.command("git status; git pack-refs --all; git add -A").step, None);
        let state = || it.user("git status --porcelain=v2 --branch; git branch; git stash list");
        let (start, before) = (it.mark(), state());
        for script in
            ["echo 2 > a; git commit -qam second", "git checkout -qb other; echo 3 > a; git stash"]
        {
            assert_eq!(it.command(script).gaps, []);
        }
        assert_eq!(it.rewind(start).repositories, [it.path(".git")]);
        assert_eq!(state(), before);
    }
}

#[test]
fn no_program_that_the_repository_names_is_run() {
    if !child::is_ordinary_user("git::no_program_that_the_repository_names_is_run") {
        return;
    }
    let it = heavy(
        "printf '#!/bin/sh\\ntouch %s/../ran\\n' \"$PWD\" > .git/spy; chmod +x .git/spy
         git config core.fsmonitor \"$PWD/.git/spy\"",
    );
    assert!(is_borrowing(&it));
    it.command("rm 0");
    assert!(!it.base.join("ran").exists());
}

fn survives_deletion(it: &Fixture) {
    let (start, before) = (it.mark(), it.tree());
    it.step(Scope::Tree, || fs::remove_file(it.path("0")).unwrap());
    it.rewind(start);
    assert_eq!(it.tree(), before);
}

#[test]
fn works_in_a_repository_with_no_git_installed() {
    if let Some(it) = child::fixture() {
        assert!(!is_borrowing(&it));
        return survives_deletion(&it);
    }
    let it = heavy("");
    it.journal.warm().unwrap();
    let mut command = child::command(&it, "git::works_in_a_repository_with_no_git_installed");
    child::passes(command.env("PATH", it.base.join("nothing")));
}

#[test]
fn gits_variables_do_not_lead_it_elsewhere() {
    if let Some(it) = child::fixture() {
        assert_eq!(is_borrowing(&it), !rustix::process::geteuid().is_root());
        let start = it.mark();
        it.command("git rm -q --cached 1");
        assert_eq!(it.rewind(start).repositories.len(), 1);
        return survives_deletion(&it);
    }
    let it = heavy("");
    let variables = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_WORK_TREE"];
    let mut command = child::command(&it, "git::gits_variables_do_not_lead_it_elsewhere");
    child::passes(command.envs(variables.map(|name| (name, it.base.join("elsewhere")))));
}

#[test]
fn content_is_copied_where_objects_cannot_be_linked() {
    if !child::is_ordinary_user("git::content_is_copied_where_objects_cannot_be_linked") {
        return;
    }
    let it = heavy("cd ..; mv project lender; git clone -q --shared lender project");
    assert!(!is_borrowing(&it));
    it.user("rm -rf ../lender");
    survives_deletion(&it);
}

/// Commits, switches and stashes as the agent, and checks that a rewind takes all of it back.
fn git_goes_back(it: &Fixture, folder: &str) {
    let state = || {
        it.user(&format!(
            "cd {folder}; git -c safe.directory='*' status --porcelain=v2 --branch --show-stash
             git --git-dir=.git for-each-ref refs/heads; git --git-dir=.git ls-files -t --stage"
        ))
    };
    let (start, before) = (it.mark(), state());
    for script in [
        "echo 2 > a; git add a; git commit -qm two",
        "git checkout -qb other; echo 3 > a; git stash",
    ] {
        assert_eq!(it.command(&format!("cd {folder}; export GIT_DIR=.git; {script}")).gaps, []);
    }
    assert_eq!(it.rewind(start).repositories, [it.path(folder).join(".git")]);
    assert_eq!(state(), before);
}

#[test]
fn git_goes_back_whatever_the_state_of_the_checkout() {
    for setup in [
        "git checkout -q --detach",
        "git checkout -q --orphan unborn",
        "git update-index --split-index",
        "git sparse-checkout set --sparse-index kept",
        "git config core.repositoryFormatVersion 1; git config extensions.partialClone origin",
        #[cfg(target_os = "linux")]
        r#"git checkout -qb "$(printf 'caf\351')""#,
    ] {
        let it = Fixture::committed("echo 1 > a; mkdir kept left; echo 1 | tee kept/a left/a");
        it.user(setup);
        git_goes_back(&it, ".");
    }
}

#[test]
fn a_stash_entry_that_libgit2_cannot_parse_outlives_a_rewind() {
    let it = Fixture::committed("echo 1 > a");
    it.user("echo mine > a; GIT_COMMITTER_EMAIL= git stash -qm 'é <b>'");
    git_goes_back(&it, ".");
    assert_eq!(it.user("git show stash:a"), "mine\n");
}

#[test]
fn git_goes_back_in_a_submodule() {
    let it = Fixture::committed(
        "git init -q ../lib; (cd ../lib; echo 1 > a; git add a; git commit -qm first)
         git init -q; git -c protocol.file.allow=always submodule add -q ../lib",
    );
    git_goes_back(&it, "lib");
}

#[test]
fn git_goes_back_in_another_users_repository() {
    // Only root can give files away.
    if rustix::process::geteuid().is_root() {
        let it = Fixture::committed("echo 1 > a");
        it.user("chown -R 65534 .");
        git_goes_back(&it, ".");
    }
}

#[test]
fn a_format_that_only_git_knows_leaves_a_gap_when_git_is_used() {
    let it = Fixture::committed("echo 1 > a; echo 'git commit -qam two' > commit.sh");
    it.user("git config core.repositoryFormatVersion 1; git config extensions.noop-v1 true");
    assert_eq!(it.command("echo 2 > a").gaps, []);
    for script in ["git add a", "sh commit.sh"] {
        assert_eq!(it.gaps(&it.command(script).gaps), [".git: Repository"]);
    }
}

#[test]
fn damaging_a_repository_leaves_a_gap() {
    for damage in ["rm .git/HEAD", "echo '[' > .git/config"] {
        let it = Fixture::committed("echo 1 > a");
        assert_eq!(it.gaps(&it.command(damage).gaps), [".git: Repository"], "{damage}");
    }
}
